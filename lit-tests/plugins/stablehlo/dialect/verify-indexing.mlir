// Ops that read or write at computed positions.
// RUN: tenon opt %s --split-input-file --verify-diagnostics

func.func @starts(%a: tensor<2x3xf32>, %b: tensor<i32>) {
  // expected-error @+1 {{has 1 start indices, but tensor<2x3xf32> has rank 2}}
  %0 = "stablehlo.dynamic_slice"(%a, %b) {slice_sizes = array<i64: 1, 1>}
    : (tensor<2x3xf32>, tensor<i32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @update(%a: tensor<2xf32>, %b: tensor<3xf32>, %c: tensor<i32>) {
  // expected-error @+1 {{the update has shape [3], which does not fit in tensor<2xf32>}}
  %0 = "stablehlo.dynamic_update_slice"(%a, %b, %c)
    : (tensor<2xf32>, tensor<3xf32>, tensor<i32>) -> tensor<2xf32>
  return
}

// -----

func.func @index_length(%a: tensor<4x3xf32>, %b: tensor<5x2xi32>) {
  // expected-error @+1 {{start_index_map is [0], but an index has 2 entries}}
  %0 = "stablehlo.gather"(%a, %b) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}
    : (tensor<4x3xf32>, tensor<5x2xi32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @collapsed(%a: tensor<4x3xf32>, %b: tensor<5x1xi32>) {
  // expected-error @+1 {{dimension 0 is collapsed or batched, so its slice size must be at most 1, but is 2}}
  %0 = "stablehlo.gather"(%a, %b) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 2, 3>}
    : (tensor<4x3xf32>, tensor<5x1xi32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @gathered_shape(%a: tensor<4x3xf32>, %b: tensor<5x1xi32>) {
  // expected-error @+1 {{the result must have shape [5, 3], but is tensor<3x5xf32>}}
  %0 = "stablehlo.gather"(%a, %b) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 3>}
    : (tensor<4x3xf32>, tensor<5x1xi32>) -> tensor<3x5xf32>
  return
}

// -----

func.func @batching(%a: tensor<4x3xf32>, %b: tensor<5x1xi32>) {
  // expected-error @+1 {{the batching dimensions 0 of tensor<4x3xf32> and 0 of tensor<5x1xi32> differ in size}}
  %0 = "stablehlo.gather"(%a, %b) {dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1>}
    : (tensor<4x3xf32>, tensor<5x1xi32>) -> tensor<5xf32>
  return
}

// -----

func.func @window(%a: tensor<4x3xf32>, %b: tensor<5x1xi32>, %c: tensor<5x4xf32>) {
  // expected-error @+1 {{an update's window has shape [?, 4], which does not fit in tensor<4x3xf32>}}
  %0 = "stablehlo.scatter"(%a, %b, %c) ({
  ^bb0(%x0: tensor<f32>, %x1: tensor<f32>):
    stablehlo.return %x0 : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<4x3xf32>, tensor<5x1xi32>, tensor<5x4xf32>) -> tensor<4x3xf32>
  return
}
