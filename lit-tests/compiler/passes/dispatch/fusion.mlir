// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches %s \
// RUN:   | FileCheck %s --implicit-check-not=tenon.dispatch
// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches=fuse=false %s \
// RUN:   | FileCheck %s --check-prefix=APART

module attributes {tenon.target = {vector_bytes = 32, accumulators = 8, panel_vectors = 2, tile_rows = 6, fused_multiply_add = 1, near_cache_bytes = 16384, far_cache_bytes = 262144, tile_work = 8192}} {
// CHECK-LABEL: func.func @softmax
// CHECK-NEXT: tenon.dispatch %arg0
// APART-LABEL: func.func @softmax
// APART-COUNT-7: tenon.dispatch
func.func @softmax(%x: tensor<64x100xf32>) -> tensor<64x100xf32> {
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %low) applies stablehlo.maximum across dimensions = [1] : (tensor<64x100xf32>, tensor<f32>) -> tensor<64xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<64xf32>) -> tensor<64x100xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<64x100xf32>
  %3 = stablehlo.exponential %2 : tensor<64x100xf32>
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<64x100xf32>, tensor<f32>) -> tensor<64xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<64xf32>) -> tensor<64x100xf32>
  %6 = stablehlo.divide %3, %5 : tensor<64x100xf32>
  return %6 : tensor<64x100xf32>
}

// The epilogue joins the product, and what comes before would be computed once for each column.
// CHECK-LABEL: func.func @epilogue
// CHECK-NEXT: %[[A:.*]] = tenon.dispatch %arg0 {kernel = @map
// CHECK-NEXT: tenon.dispatch %[[A]], %arg1 {kernel = @contract
func.func @epilogue(%x: tensor<32x32xf32>, %w: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %0 = stablehlo.exponential %x : tensor<32x32xf32>
  %t = stablehlo.transpose %w, dims = [1, 0] : (tensor<32x32xf32>) -> tensor<32x32xf32>
  %1 = stablehlo.dot_general %0, %t, contracting_dims = [1] x [0] : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %2 = stablehlo.tanh %1 : tensor<32x32xf32>
  return %2 : tensor<32x32xf32>
}

// CHECK-LABEL: func.func @two_outputs
// CHECK-NEXT: :2 = tenon.dispatch %arg0
func.func @two_outputs(%x: tensor<100xf32>) -> (tensor<100xf32>, tensor<100xf32>) {
  %0 = stablehlo.exponential %x : tensor<100xf32>
  %1 = stablehlo.tanh %0 : tensor<100xf32>
  return %0, %1 : tensor<100xf32>, tensor<100xf32>
}

// A sum of columns would be repeated for each row.
// CHECK-LABEL: func.func @columns
// CHECK: tenon.dispatch {{.*}} -> tensor<100xf32>
// CHECK-NEXT: tenon.dispatch
func.func @columns(%x: tensor<64x100xf32>, %init: tensor<f32>) -> tensor<64x100xf32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<64x100xf32>, tensor<f32>) -> tensor<100xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<100xf32>) -> tensor<64x100xf32>
  %2 = stablehlo.divide %x, %1 : tensor<64x100xf32>
  return %2 : tensor<64x100xf32>
}

// The softmax keeps a row of exponentials.
// CHECK: tenon.kept = 1
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.exp
}
