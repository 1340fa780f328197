// RUN: split-file %s %t
// RUN: tenon opt --tenon-lower-kernels %t/scalar.mlir | FileCheck %s --check-prefix=SCALAR --implicit-check-not=vector
// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-fuse-multiply-add \
// RUN:   --tenon-create-dispatches --tenon-lower-kernels %t/vector.mlir | FileCheck %s

// With no description of the target, a kernel is loops over scalars, in one tile.
// SCALAR: #[[LAUNCH:.*]] = affine_map<()[s0] -> (1, 1, 1, 0)>
// SCALAR: module @map_0 attributes {tenon.launch = #[[LAUNCH]]}
// SCALAR: func.func @map_0(%[[X:.*]]: memref<?xi16>, %[[Y:.*]]: memref<?xi16>, %{{.*}}: memref<?xi8>, %[[N:.*]]: index, %{{.*}}: index)
// SCALAR: scf.for %[[I:.*]] = %{{.*}} to %[[N]]
// SCALAR: memref.load %[[X]][%[[I]]]
// SCALAR: arith.negf
// SCALAR: memref.store %{{.*}}, %[[Y]][%[[I]]]

//--- scalar.mlir
module {
  module @map_0 {
    func.func @map_0(%x: tensor<?xbf16>, %n: index) -> tensor<?xbf16> {
      %sized = tenon.reshape %x, %n : (tensor<?xbf16>, index) -> tensor<?xbf16>
      %empty = tensor.empty(%n) : tensor<?xbf16>
      %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          ins(%sized : tensor<?xbf16>) outs(%empty : tensor<?xbf16>) {
      ^bb0(%a: bf16, %unused: bf16):
        %b = arith.negf %a : bf16
        linalg.yield %b : bf16
      } -> tensor<?xbf16>
      return %0 : tensor<?xbf16>
    }
  }
}

//--- vector.mlir
module attributes {tenon.target = {vector_bytes = 32, accumulators = 8, panel_vectors = 2, tile_rows = 6, fused_multiply_add = 1, near_cache_bytes = 16384, far_cache_bytes = 262144, tile_work = 8192}} {
// Both dimensions are one loop, and its last three elements are a narrow vector.
// CHECK-LABEL: module @map_0
// CHECK: vector.load {{.*}} vector<8xf32>
// CHECK: vector.store {{.*}} vector<3xf32>
func.func @tail(%x: tensor<5x7xf32>) -> tensor<5x7xf32> {
  %0 = stablehlo.negate %x : tensor<5x7xf32>
  return %0 : tensor<5x7xf32>
}

// Twelve accumulators stay in registers for the whole depth.
// CHECK-LABEL: module @contract_1
// CHECK: :12 = scf.for
// CHECK-COUNT-12: math.fma {{.*}} : vector<8xf32>
func.func @product(%x: tensor<96x64xf32>, %w: tensor<64x128xf32>) -> tensor<96x128xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<96x64xf32>, tensor<64x128xf32>) -> tensor<96x128xf32>
  return %0 : tensor<96x128xf32>
}

// CHECK-LABEL: module @copy_2
// CHECK-NOT: memref.load
// CHECK-COUNT-8: vector.load
// CHECK-COUNT-24: vector.shuffle
// CHECK-COUNT-8: vector.store
func.func @transpose(%x: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<16x16xf32>) -> tensor<16x16xf32>
  return %0 : tensor<16x16xf32>
}

// CHECK-LABEL: module @reduce_3
// CHECK: :8 = scf.for {{.*}}vector<8xf32>
// CHECK: vector.shuffle
func.func @row_sum(%x: tensor<1024xf32>, %init: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.reduce(%x init: %init) applies stablehlo.add across dimensions = [0] : (tensor<1024xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// Only a product that nothing else uses is fused with a sum.
// CHECK-LABEL: module @map_4
// CHECK: math.fma
// CHECK-NOT: math.fma
func.func @multiply_add(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<8xf32> {
  %0 = stablehlo.multiply %x, %y : tensor<8xf32>
  %1 = stablehlo.add %0, %x : tensor<8xf32>
  %2 = stablehlo.multiply %1, %y : tensor<8xf32>
  %3 = stablehlo.add %2, %y : tensor<8xf32>
  %4 = stablehlo.divide %3, %2 : tensor<8xf32>
  return %4 : tensor<8xf32>
}
}
