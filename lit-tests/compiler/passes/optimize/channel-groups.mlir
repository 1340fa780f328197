// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-spread-channel-groups %s | FileCheck %s

module attributes {tenon.target = {vector_bytes = 32, accumulators = 8, panel_vectors = 2, tile_rows = 6, fused_multiply_add = 1, near_cache_bytes = 16384, far_cache_bytes = 262144, tile_work = 8192}} {
// The sum goes by way of each channel, and so does its broadcast.
// CHECK-LABEL: @many_pixels
// CHECK: ins(%arg0 : tensor<100x4x10xf32>) outs(%{{.*}} : tensor<4x10xf32>)
// CHECK: ins(%{{.*}} : tensor<4x10xf32>) outs(%{{.*}} : tensor<4xf32>)
// CHECK: outs(%{{.*}} : tensor<4x10xf32>) attrs = {tenon.stored}
// CHECK: ins(%arg0, %{{.*}} : tensor<100x4x10xf32>, tensor<4x10xf32>)
func.func @many_pixels(%x: tensor<100x4x10xf32>, %init: tensor<f32>) -> tensor<100x4x10xf32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0, 2] : (tensor<100x4x10xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (tensor<4xf32>) -> tensor<100x4x10xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<100x4x10xf32>
  return %2 : tensor<100x4x10xf32>
}

// Each row has a sum of its own.
// CHECK-LABEL: @rows
// CHECK-NOT: tenon.stored
// CHECK: return
func.func @rows(%x: tensor<100x4x10xf32>, %init: tensor<f32>) -> tensor<100x4x10xf32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [2] : (tensor<100x4x10xf32>, tensor<f32>) -> tensor<100x4xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (tensor<100x4xf32>) -> tensor<100x4x10xf32>
  %2 = stablehlo.subtract %x, %1 : tensor<100x4x10xf32>
  return %2 : tensor<100x4x10xf32>
}
}
