// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-skip-padded-taps %s | FileCheck %s

// CHECK-LABEL: @dilated
// An infinite weight still gives NaN where it meets the padding.
// CHECK: ins(%arg1 : tensor<64x64x3x1xf32>) outs(%{{.*}} : tensor<64x3xf32>)
// The outer taps meet 8 of the 20 rows.
// CHECK: tensor.extract_slice %arg0[0, 0, 0, 0] [1, 64, 8, 20]
// CHECK: tensor.pad {{.*}} low[0, 0, 12, 0] high[0, 0, 0, 0]
// CHECK: tensor.extract_slice %arg0[0, 0, 12, 0] [1, 64, 8, 20]
// CHECK: tensor.pad {{.*}} low[0, 0, 0, 0] high[0, 0, 12, 0]
func.func @dilated(%x: tensor<1x64x20x20xf32>, %w: tensor<64x64x3x1xf32>) -> tensor<1x64x20x20xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {pad = [[12, 12], [0, 0]], rhs_dilate = [12, 1]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x64x20x20xf32>, tensor<64x64x3x1xf32>) -> tensor<1x64x20x20xf32>
  return %0 : tensor<1x64x20x20xf32>
}

// CHECK-LABEL: @little_padding
// CHECK-NOT: tensor.extract_slice
// CHECK: return
func.func @little_padding(%x: tensor<1x64x20x20xf32>, %w: tensor<64x64x3x3xf32>) -> tensor<1x64x20x20xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {pad = [[1, 1], [1, 1]]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x64x20x20xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x20x20xf32>
  return %0 : tensor<1x64x20x20xf32>
}

// CHECK-LABEL: @filter_with_a_diagonal
// CHECK-NOT: tensor.extract_slice
// CHECK: return
func.func @filter_with_a_diagonal(%x: tensor<256x64xf32>, %w: tensor<3x64x64x64xf32>) -> tensor<256x64xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros = arith.constant dense<0.0> : tensor<256x64xf32>
  %padded = tensor.pad %x low[200, 0] high[200, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<256x64xf32> to tensor<656x64xf32>
  %y = linalg.generic {
    indexing_maps = [affine_map<(p, f, t, c) -> (p + 200 * t, c)>, affine_map<(p, f, t, c) -> (t, c, c, f)>, affine_map<(p, f, t, c) -> (p, f)>],
    iterator_types = ["parallel", "parallel", "reduction", "reduction"]
  } ins(%padded, %w : tensor<656x64xf32>, tensor<3x64x64x64xf32>) outs(%zeros : tensor<256x64xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<256x64xf32>
  return %y : tensor<256x64xf32>
}
