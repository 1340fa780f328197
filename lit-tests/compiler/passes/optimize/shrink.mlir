// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-shrink-to-slices %s | FileCheck %s

// CHECK-LABEL: @last_row
// CHECK: tensor.extract_slice %arg0[63, 0] [1, 8]
// CHECK-NOT: tensor<64x16xf32>
// CHECK: return
func.func @last_row(%x: tensor<64x8xf32>, %w: tensor<8x16xf32>) -> tensor<1x16xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<64x8xf32>, tensor<8x16xf32>) -> tensor<64x16xf32>
  %1 = stablehlo.tanh %0 : tensor<64x16xf32>
  %2 = stablehlo.slice %1 [63:64, 0:16] : (tensor<64x16xf32>) -> tensor<1x16xf32>
  return %2 : tensor<1x16xf32>
}

// CHECK-LABEL: @most_rows
// CHECK: math.tanh
// CHECK: tensor.extract_slice {{.*}}[1, 0] [63, 16]
func.func @most_rows(%x: tensor<64x8xf32>, %w: tensor<8x16xf32>) -> tensor<63x16xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<64x8xf32>, tensor<8x16xf32>) -> tensor<64x16xf32>
  %1 = stablehlo.tanh %0 : tensor<64x16xf32>
  %2 = stablehlo.slice %1 [1:64, 0:16] : (tensor<64x16xf32>) -> tensor<63x16xf32>
  return %2 : tensor<63x16xf32>
}
