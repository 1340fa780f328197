// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-choose-layouts %s | FileCheck %s

module attributes {tenon.target = {vector_bytes = 32, accumulators = 8, panel_vectors = 2, tile_rows = 6, fused_multiply_add = 1, near_cache_bytes = 16384, far_cache_bytes = 262144, tile_work = 8192}} {
// Between two convolutions nothing is transposed.
// CHECK-LABEL: @main
// CHECK: } -> tensor<1x6x6x16xf32>
// CHECK-NOT: tensor<1x16x6x6xf32>) outs
// CHECK: math.tanh
// CHECK: tensor.pad {{.*}} low[0, 1, 1, 0]
// CHECK: } -> tensor<1x6x6x32xf32>
// CHECK: } -> tensor<1x32x6x6xf32>
// CHECK-NEXT: return
func.func @main(%x: tensor<1x3x8x8xf32>, %w: tensor<16x3x3x3xf32>, %v: tensor<32x16x3x3xf32>) -> tensor<1x32x6x6xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x3x8x8xf32>, tensor<16x3x3x3xf32>) -> tensor<1x16x6x6xf32>
  %1 = stablehlo.tanh %0 : tensor<1x16x6x6xf32>
  %2 = stablehlo.convolution(%1, %v) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {pad = [[1, 1], [1, 1]]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x16x6x6xf32>, tensor<32x16x3x3xf32>) -> tensor<1x32x6x6xf32>
  return %2 : tensor<1x32x6x6xf32>
}

// Keys that a product writes and another reads are scaled in the first one's order.
// CHECK-LABEL: @keys
// CHECK: ins({{.*}}) outs(%{{.*}} : tensor<9x32xf32>)
// CHECK: math.tanh
// CHECK-NOT: tensor<32x9xf32>
// CHECK: return
func.func @keys(%x: tensor<9x16xf32>, %w: tensor<16x32xf32>, %q: tensor<5x32xf32>) -> tensor<5x9xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<9x16xf32>, tensor<16x32xf32>) -> tensor<9x32xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<9x32xf32>) -> tensor<32x9xf32>
  %2 = stablehlo.tanh %1 : tensor<32x9xf32>
  %3 = stablehlo.dot %q, %2 : (tensor<5x32xf32>, tensor<32x9xf32>) -> tensor<5x9xf32>
  return %3 : tensor<5x9xf32>
}

// The reshapes around a depthwise convolution keep the order, although the batch is dynamic.
// CHECK-LABEL: @dynamic_batch
// CHECK: } -> tensor<?x6x6x16xf32>
// CHECK: tenon.reshape {{.*}} -> tensor<?x4x4x16xf32>
func.func @dynamic_batch(%x: tensor<?x3x8x8xf32>, %w: tensor<16x3x3x3xf32>, %v: tensor<16x1x3x3xf32>) -> tensor<?x16x4x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<?x3x8x8xf32>, tensor<16x3x3x3xf32>) -> tensor<?x16x6x6xf32>
  %1 = stablehlo.convolution(%0, %v) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 16 : i64}
    : (tensor<?x16x6x6xf32>, tensor<16x1x3x3xf32>) -> tensor<?x16x4x4xf32>
  return %1 : tensor<?x16x4x4xf32>
}

// Groups of 4 features become one loop of 16, which fills the vectors.
// CHECK-LABEL: @small_groups
// CHECK: ins({{.*}} : tensor<1x6x6x4x4xf32>, tensor<16x4x3x3xf32>) outs(%{{.*}} : tensor<1x4x4x16xf32>)
func.func @small_groups(%x: tensor<1x3x8x8xf32>, %w: tensor<16x3x3x3xf32>, %v: tensor<16x4x3x3xf32>) -> tensor<1x16x4x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x3x8x8xf32>, tensor<16x3x3x3xf32>) -> tensor<1x16x6x6xf32>
  %1 = stablehlo.convolution(%0, %v) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 4 : i64}
    : (tensor<1x16x6x6xf32>, tensor<16x4x3x3xf32>) -> tensor<1x16x4x4xf32>
  return %1 : tensor<1x16x4x4xf32>
}

// The order goes on through a slice, and through a reshape that joins channels with pixels.
// CHECK-LABEL: @flattened
// CHECK: tensor.extract_slice %{{.*}}[0, 0, 0, 8] [1, 6, 6, 8]
// CHECK: ins(%{{.*}} : tensor<1x6x6x4x2xf32>) outs(%{{.*}} : tensor<1x4xf32>)
func.func @flattened(%x: tensor<1x3x8x8xf32>, %w: tensor<16x3x3x3xf32>, %init: tensor<f32>) -> tensor<1x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x3x8x8xf32>, tensor<16x3x3x3xf32>) -> tensor<1x16x6x6xf32>
  %1 = stablehlo.slice %0 [0:1, 8:16, 0:6, 0:6] : (tensor<1x16x6x6xf32>) -> tensor<1x8x6x6xf32>
  %2 = stablehlo.reshape %1 : (tensor<1x8x6x6xf32>) -> tensor<1x4x72xf32>
  %3 = stablehlo.reduce(%2 init: %init) applies stablehlo.add across dimensions = [2] : (tensor<1x4x72xf32>, tensor<f32>) -> tensor<1x4xf32>
  return %3 : tensor<1x4xf32>
}

// And through a padded depthwise convolution of an image of any size.
// CHECK-LABEL: @dynamic_image
// CHECK: ins({{.*}} : tensor<1x1x?x?x16xf32>, {{.*}}) outs(%{{.*}} : tensor<1x1x?x?x16xf32>)
func.func @dynamic_image(%x: tensor<1x3x?x?xf32>, %w: tensor<16x3x1x1xf32>, %v: tensor<16x1x3x3xf32>) -> tensor<1x16x?x?xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x3x?x?xf32>, tensor<16x3x1x1xf32>) -> tensor<1x16x?x?xf32>
  %1 = stablehlo.convolution(%0, %v) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {pad = [[1, 1], [1, 1]]}
    {batch_group_count = 1 : i64, feature_group_count = 16 : i64}
    : (tensor<1x16x?x?xf32>, tensor<16x1x3x3xf32>) -> tensor<1x16x?x?xf32>
  return %1 : tensor<1x16x?x?xf32>
}

// A size that is asserted to be another counts as that one, also in a product.
// CHECK-LABEL: @asserted_sizes
// CHECK: ins(%{{.*}} : tensor<1x?x?x4x4xf32>) outs(%{{.*}} : tensor<1x4xf32>)
func.func @asserted_sizes(%x: tensor<1x3x?x?xf32>, %w: tensor<16x3x1x1xf32>, %init: tensor<f32>, %n: index) -> tensor<1x4xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x3x?x?xf32>, tensor<16x3x1x1xf32>) -> tensor<1x16x?x?xf32>
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %four = arith.constant 4 : index
  %height = tensor.dim %x, %two : tensor<1x3x?x?xf32>
  %width = tensor.dim %x, %three : tensor<1x3x?x?xf32>
  %stated = arith.subi %n, %two : index
  %agree = arith.cmpi eq, %stated, %height : index
  tenon.assert %agree {message = "they differ"} : (i1) -> ()
  %pixels = arith.muli %stated, %width : index
  %group = arith.muli %pixels, %four : index
  %1 = tenon.reshape %0, %group : (tensor<1x16x?x?xf32>, index) -> tensor<1x4x?xf32>
  %2 = stablehlo.reduce(%1 init: %init) applies stablehlo.add across dimensions = [2] : (tensor<1x4x?xf32>, tensor<f32>) -> tensor<1x4xf32>
  return %2 : tensor<1x4xf32>
}
}
