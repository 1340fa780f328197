// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches \
// RUN:   --tenon-lower-kernels %s | FileCheck %s

#each = affine_map<(i) -> (i)>

module attributes {tenon.target = {vector_bytes = 32}} {
// All lanes take the same steps, and a branch is taken if any lane takes it.
// CHECK-LABEL: module @map_0
// CHECK: scf.for {{.*}} -> (vector<16xf32>, vector<16xf32>)
// CHECK: %[[ANY:.*]] = vector.reduction <or>
// CHECK: scf.if %[[ANY]] -> (vector<16xf32>)
func.func @fixed_steps(%s: tensor<64xf32>, %q: tensor<64xf32>) -> tensor<64xf32> {
  %0 = chlo.zeta %s, %q : tensor<64xf32>, tensor<64xf32> -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: module @map_1
// CHECK-NOT: vector
// CHECK: scf.for {{.*}} -> (f32)
// CHECK-NOT: vector
func.func @steps_from_data(%x: tensor<64xf32>, %n: tensor<64xi32>) -> tensor<64xf32> {
  %0 = linalg.generic {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
      ins(%x, %n : tensor<64xf32>, tensor<64xi32>) outs(%x : tensor<64xf32>) {
  ^bb0(%first: f32, %count: i32, %unused: f32):
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %end = arith.index_cast %count : i32 to index
    %last = scf.for %i = %c0 to %end step %c1 iter_args(%y = %first) -> f32 {
      %next = arith.mulf %y, %y : f32
      scf.yield %next : f32
    }
    linalg.yield %last : f32
  } -> tensor<64xf32>
  return %0 : tensor<64xf32>
}
}
