// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-split-reductions %s | FileCheck %s

module attributes {tenon.target = {vector_bytes = 32, accumulators = 8, panel_vectors = 2, tile_rows = 6, fused_multiply_add = 1, near_cache_bytes = 16384, far_cache_bytes = 262144, tile_work = 8192}} {
// CHECK-LABEL: @long_sum
// CHECK: arith.addf
// CHECK: } -> tensor<64xf32>
// CHECK: arith.addf
// CHECK: } -> tensor<f32>
func.func @long_sum(%x: tensor<4194304xf32>, %init: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<4194304xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// The rest has its own copy of the exponential.
// CHECK-LABEL: @prime_length
// CHECK-COUNT-2: math.exp
// CHECK: tensor.extract_slice {{.*}}[4194240] [61] [1]
// CHECK: } -> tensor<64xf32>
func.func @prime_length(%x: tensor<4194301xf32>, %init: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.exponential %x : tensor<4194301xf32>
  %1 = stablehlo.reduce(%0 init: %init) applies stablehlo.add across dimensions = [0] : (tensor<4194301xf32>, tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}

// CHECK-LABEL: @dynamic_length
// CHECK: %[[LEN:.*]] = arith.constant 8192 : index
// CHECK: arith.divsi {{.*}}, %[[LEN]]
// CHECK: tensor.extract_slice
// CHECK: } -> tensor<?xf32>
func.func @dynamic_length(%x: tensor<?xf32>, %init: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @streamed_matrix
// CHECK: } -> tensor<8x1x1024xf32>
func.func @streamed_matrix(%x: tensor<1x1024xf32>, %w: tensor<1024x1024xf32>) -> tensor<1x1024xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x1024xf32>, tensor<1024x1024xf32>) -> tensor<1x1024xf32>
  return %0 : tensor<1x1024xf32>
}

// CHECK-LABEL: @deep_product
// CHECK: } -> tensor<10x100x200xf32>
func.func @deep_product(%x: tensor<5000x100xf32>, %y: tensor<5000x200xf32>) -> tensor<100x200xf32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0] : (tensor<5000x100xf32>, tensor<5000x200xf32>) -> tensor<100x200xf32>
  return %0 : tensor<100x200xf32>
}

// A batch gives tiles that pack nothing twice.
// CHECK-LABEL: @batch_of_deep_products
// CHECK-COUNT-1: arith.addf
// CHECK-NOT: arith.addf
func.func @batch_of_deep_products(%x: tensor<4x5000x100xf32>) -> tensor<4x100x100xf32> {
  %0 = stablehlo.dot_general %x, %x, batching_dims = [0] x [0], contracting_dims = [1] x [1] : (tensor<4x5000x100xf32>, tensor<4x5000x100xf32>) -> tensor<4x100x100xf32>
  return %0 : tensor<4x100x100xf32>
}

// CHECK-LABEL: @order_matters
// CHECK-COUNT-1: arith.subf
// CHECK-NOT: arith.subf
func.func @order_matters(%x: tensor<4194304xf32>, %init: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<4194304xf32>, tensor<f32>) -> tensor<f32>
    reducer(%a: tensor<f32>, %b: tensor<f32>) {
      %1 = stablehlo.subtract %a, %b : tensor<f32>
      stablehlo.return %1 : tensor<f32>
    }
  return %0 : tensor<f32>
}

// A dynamic batch may be one image, whose parts then follow it.
// CHECK-LABEL: @dynamic_batch
// CHECK: } -> tensor<?x8x16xf32>
func.func @dynamic_batch(%x: tensor<?x65536x16xf32>, %init: tensor<f32>) -> tensor<?x16xf32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [1] : (tensor<?x65536x16xf32>, tensor<f32>) -> tensor<?x16xf32>
  return %0 : tensor<?x16xf32>
}
}
