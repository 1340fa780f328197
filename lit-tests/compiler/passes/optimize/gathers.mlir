// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-shrink-to-gathers %s | FileCheck %s
// RUN: tenon compile %s --compile-to=dispatch-creation -o - | FileCheck %s --check-prefix=KERNELS

#rows = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>

// CHECK-LABEL: @product
// CHECK: tensor.extract %arg0
// CHECK: "reduction"{{.*}} ins({{.*}} : tensor<3x5xf32>, tensor<5x8xf32>)
// CHECK-NOT: tensor<100x8xf32>
func.func @product(%a: tensor<100x5xf32>, %w: tensor<5x8xf32>, %ids: tensor<3x1xi32>) -> tensor<3x8xf32> {
  %p = stablehlo.dot_general %a, %w, contracting_dims = [1] x [0] : (tensor<100x5xf32>, tensor<5x8xf32>) -> tensor<100x8xf32>
  %t = stablehlo.tanh %p : tensor<100x8xf32>
  %g = "stablehlo.gather"(%t, %ids) {dimension_numbers = #rows, slice_sizes = array<i64: 1, 8>} : (tensor<100x8xf32>, tensor<3x1xi32>) -> tensor<3x8xf32>
  return %g : tensor<3x8xf32>
}

// CHECK-LABEL: @needed_whole
// CHECK: "reduction"{{.*}} ins({{.*}} : tensor<100x5xf32>, tensor<5x8xf32>)
// CHECK-NOT: "reduction"
func.func @needed_whole(%a: tensor<100x5xf32>, %w: tensor<5x8xf32>, %ids: tensor<3x1xi32>) -> (tensor<3x8xf32>, tensor<100x8xf32>) {
  %p = stablehlo.dot_general %a, %w, contracting_dims = [1] x [0] : (tensor<100x5xf32>, tensor<5x8xf32>) -> tensor<100x8xf32>
  %g = "stablehlo.gather"(%p, %ids) {dimension_numbers = #rows, slice_sizes = array<i64: 1, 8>} : (tensor<100x8xf32>, tensor<3x1xi32>) -> tensor<3x8xf32>
  return %g, %p : tensor<3x8xf32>, tensor<100x8xf32>
}

// This one is left to fusion.
// KERNELS-LABEL: func.func @elementwise
// KERNELS-NEXT: tenon.dispatch {{.*}} -> tensor<3x8xf32>
// KERNELS-NEXT: return
func.func @elementwise(%a: tensor<100x8xf32>, %ids: tensor<3x1xi32>) -> tensor<3x8xf32> {
  %t = stablehlo.tanh %a : tensor<100x8xf32>
  %g = "stablehlo.gather"(%t, %ids) {dimension_numbers = #rows, slice_sizes = array<i64: 1, 8>} : (tensor<100x8xf32>, tensor<3x1xi32>) -> tensor<3x8xf32>
  return %g : tensor<3x8xf32>
}
