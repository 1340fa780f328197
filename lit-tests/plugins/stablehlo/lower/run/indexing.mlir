// Gathers, scatters, slices and pads, with indices outside their range. The expected values are XLA's unless a comment
// says otherwise.
// RUN: %compile %s -o %t.tnm

// The simplest kind of gather clamps too.
// RUN: %run %t.tnm --function=rows --input='4x2xf32=0 1 2 3 4 5 6 7' --input='4xi32=-1 3 4 2147483647' \
// RUN:   --expected_output='4x2xf32=0 1 6 7 6 7 6 7'
func.func @rows(%table: tensor<4x2xf32>, %at: tensor<4xi32>) -> tensor<4x2xf32> {
  %0 = "stablehlo.gather"(%table, %at) {slice_sizes = array<i64: 1, 2>, dimension_numbers =
    #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<4x2xf32>, tensor<4xi32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// RUN: %run %t.tnm --function=batched_gather \
// RUN:   --input='2x3x4xi32=0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23' \
// RUN:   --input='2x2x2xui8=0 200 1 0 3 1 0 255' --expected_output='2x2x2xi32=8 18 9 19 1 20 2 21'
func.func @batched_gather(%x: tensor<2x3x4xi32>, %at: tensor<2x2x2xui8>) -> tensor<2x2x2xi32> {
  %0 = "stablehlo.gather"(%x, %at) {slice_sizes = array<i64: 1, 1, 2>, dimension_numbers = #stablehlo.gather<
    offset_dims = [1], collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [2],
    start_index_map = [2, 1], index_vector_dim = 0>} : (tensor<2x3x4xi32>, tensor<2x2x2xui8>) -> tensor<2x2x2xi32>
  return %0 : tensor<2x2x2xi32>
}

// RUN: %run %t.tnm --function=inner_axis --input='2x4xf32=0 1 2 3 4 5 6 7' --input='4xi32=3 -1 3 4' \
// RUN:   --input='2x4xf32=4 4 1 4 6 -3 1 7' --expected_output='2x4xf32=0 1 2 8 4 5 6 14'
func.func @inner_axis(%x: tensor<2x4xf32>, %at: tensor<4xi32>, %new: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "stablehlo.scatter"(%x, %at, %new) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [1],
    scatter_dims_to_operand_dims = [1], index_vector_dim = 1>}
    : (tensor<2x4xf32>, tensor<4xi32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// RUN: %run %t.tnm --function=batched_scatter --input='3x2xi32=0 1 2 3 4 5' --input='1x2x2xui32=0 2 4294967295 1' \
// RUN:   --input='2x2xi32=10 20 30 40' --expected_output='3x2xi32=-10 1 2 -37 4 -15'
func.func @batched_scatter(%x: tensor<3x2xi32>, %at: tensor<1x2x2xui32>, %new: tensor<2x2xi32>) -> tensor<3x2xi32> {
  %0 = "stablehlo.scatter"(%x, %at, %new) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %difference = stablehlo.subtract %a, %b : tensor<i32>
    stablehlo.return %difference : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], input_batching_dims = [1],
    scatter_indices_batching_dims = [2], scatter_dims_to_operand_dims = [0]>}
    : (tensor<3x2xi32>, tensor<1x2x2xui32>, tensor<2x2xi32>) -> tensor<3x2xi32>
  return %0 : tensor<3x2xi32>
}

// A window that is partly outside is dropped whole.
// RUN: %run %t.tnm --function=overhang --input='4xi32=0 1 2 3' --input='2x1xi32=-1 3' --input='2x2xi32=10 20 30 40' \
// RUN:   --expected_output='4xi32=0 1 2 3'
func.func @overhang(%x: tensor<4xi32>, %at: tensor<2x1xi32>, %new: tensor<2x2xi32>) -> tensor<4xi32> {
  %0 = "stablehlo.scatter"(%x, %at, %new) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    stablehlo.return %b : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], scatter_dims_to_operand_dims = [0],
    index_vector_dim = 1>} : (tensor<4xi32>, tensor<2x1xi32>, tensor<2x2xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// An update may not overwrite its operand, which is still needed.
// RUN: %run %t.tnm --function=still_needed --input='4xf32=1 2 3 4' --input='2xf32=50 60' --input='i32=7' \
// RUN:   --expected_output='4xf32=17 73 104 61' --expected_output='2xf32=9 16'
func.func @still_needed(%x: tensor<4xf32>, %new: tensor<2xf32>, %at: tensor<i32>) -> (tensor<4xf32>, tensor<2xf32>) {
  %old = stablehlo.multiply %x, %x : tensor<4xf32>
  %0 = stablehlo.dynamic_update_slice %old, %new, %at : (tensor<4xf32>, tensor<2xf32>, tensor<i32>) -> tensor<4xf32>
  %first = stablehlo.constant dense<1> : tensor<1xi32>
  %1 = "stablehlo.scatter"(%old, %first, %new) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}
    : (tensor<4xf32>, tensor<1xi32>, tensor<2xf32>) -> tensor<4xf32>
  %2 = stablehlo.reverse %1, dims = [0] : tensor<4xf32>
  %3 = stablehlo.add %0, %2 : tensor<4xf32>
  %4 = stablehlo.dynamic_slice %old, %at, sizes = [2] : (tensor<4xf32>, tensor<i32>) -> tensor<2xf32>
  return %3, %4 : tensor<4xf32>, tensor<2xf32>
}

// RUN: %run %t.tnm --function=pads --input='2x3xi32=0 1 2 3 4 5' --input='i32=9' \
// RUN:   --expected_output='3x5xi32=9 9 9 9 9 9 1 9 2 9 9 4 9 5 9' --expected_output='1x2xi32=9 9'
func.func @pads(%x: tensor<2x3xi32>, %fill: tensor<i32>) -> (tensor<3x5xi32>, tensor<1x2xi32>) {
  %0 = stablehlo.pad %x, %fill, low = [1, -1], high = [0, 1], interior = [0, 1]
    : (tensor<2x3xi32>, tensor<i32>) -> tensor<3x5xi32>
  %1 = stablehlo.pad %x, %fill, low = [-3, 0], high = [2, -1], interior = [0, 0]
    : (tensor<2x3xi32>, tensor<i32>) -> tensor<1x2xi32>
  return %0, %1 : tensor<3x5xi32>, tensor<1x2xi32>
}

// RUN: %run %t.tnm --function=size_zero --input='3xf32=1 2 3' --expected_output='5xf32=7 7 1 2 3' \
// RUN:   --expected_output='3xf32=0 0 0'
func.func @size_zero(%x: tensor<3xf32>) -> (tensor<5xf32>, tensor<3xf32>) {
  %none = stablehlo.slice %x [1:1] : (tensor<3xf32>) -> tensor<0xf32>
  %fill = stablehlo.constant dense<7.0> : tensor<f32>
  %0 = stablehlo.pad %none, %fill, low = [1], high = [1], interior = [3] : (tensor<0xf32>, tensor<f32>) -> tensor<2xf32>
  %1 = stablehlo.concatenate %none, %0, %x, dim = 0 : (tensor<0xf32>, tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  %2 = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<3xf32>) -> tensor<3x0xf32>
  %3 = stablehlo.dot %2, %none : (tensor<3x0xf32>, tensor<0xf32>) -> tensor<3xf32>
  return %1, %3 : tensor<5xf32>, tensor<3xf32>
}

// RUN: %run %t.tnm --function=index_select --input='2x3xi32=0 1 2 3 4 5' --input='2x2xi32=2 0 1 1' \
// RUN:   --expected_output='2x2xi32=2 0 4 4'
func.func @index_select(%x: tensor<2x3xi32>, %at: tensor<2x2xi32>) -> tensor<2x2xi32> {
  %0 = "stablehlo.torch_index_select"(%x, %at) {dim = 1 : i64, batch_dims = 1 : i64}
    : (tensor<2x3xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}
