// Indices at the ends of every type. By the specification a read or an update is moved inside its operand, and a
// scatter drops a window that is not wholly inside.

// DEFINE: %{type} =
// DEFINE: %{indices} =
// DEFINE: %{written} =
// DEFINE: %{check} = sed s/INDEX/%{type}/g %s | %compile - -o %t.tnm && \
// DEFINE:   %run %t.tnm --input='8x%{type}=%{indices}' --input='5xi32=10 11 12 13 14' \
// DEFINE:   --expected_output='8xi32=10 10 10 10 13 14 14 14' \
// DEFINE:   --expected_output='8x2xi32=10 11 10 11 10 11 10 11 13 14 13 14 13 14 13 14' \
// DEFINE:   --expected_output='2xi32=13 14' --expected_output='5xi32=13 14 12 13 14' %{written}

// REDEFINE: %{written} = --expected_output='20xi32=1 1 1 2 3 3 3 3 3 3 3 3 3 3 3 3 2 2 2 1' \
// REDEFINE:   --expected_output='8xi32=3 3 0 4 5 5 7 7'
// REDEFINE: %{type} = i8
// REDEFINE: %{indices} = -128 -127 -1 0 3 4 126 127
// RUN: %{check}
// REDEFINE: %{type} = i32
// REDEFINE: %{indices} = -2147483648 -2147483647 -1 0 3 4 2147483646 2147483647
// RUN: %{check}
// REDEFINE: %{type} = i64
// REDEFINE: %{indices} = -9223372036854775808 -4294967295 -1 0 3 4 4294967296 9223372036854775807
// RUN: %{check}

// REDEFINE: %{written} = --expected_output='20xi32=4 4 4 5 5 5 5 5 5 5 5 5 5 5 5 5 1 1 1 0' \
// REDEFINE:   --expected_output='8xi32=3 3 0 4 4 0 7 7'
// REDEFINE: %{type} = ui16
// REDEFINE: %{indices} = 0 0 0 0 3 32768 65534 65535
// RUN: %{check}
// REDEFINE: %{type} = ui32
// REDEFINE: %{indices} = 0 0 0 0 3 2147483648 4294967294 4294967295
// RUN: %{check}
// REDEFINE: %{type} = ui64
// REDEFINE: %{indices} = 0 0 0 0 3 9223372036854775808 4294967296 18446744073709551615
// RUN: %{check}

func.func @main(%at: tensor<8xINDEX>, %x: tensor<5xi32>)
    -> (tensor<8xi32>, tensor<8x2xi32>, tensor<2xi32>, tensor<5xi32>, tensor<20xi32>, tensor<8xi32>) {
  %elements = "stablehlo.gather"(%x, %at) {slice_sizes = array<i64: 1>, dimension_numbers =
    #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<5xi32>, tensor<8xINDEX>) -> tensor<8xi32>
  %pairs = "stablehlo.gather"(%x, %at) {slice_sizes = array<i64: 2>, dimension_numbers =
    #stablehlo.gather<offset_dims = [1], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<5xi32>, tensor<8xINDEX>) -> tensor<8x2xi32>

  // The slice at the greatest index goes to the least.
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %seven = stablehlo.constant dense<7> : tensor<i32>
  %least = call @index(%at, %zero) : (tensor<8xINDEX>, tensor<i32>) -> tensor<INDEX>
  %greatest = call @index(%at, %seven) : (tensor<8xINDEX>, tensor<i32>) -> tensor<INDEX>
  %slice = stablehlo.dynamic_slice %x, %greatest, sizes = [2] : (tensor<5xi32>, tensor<INDEX>) -> tensor<2xi32>
  %updated = stablehlo.dynamic_update_slice %x, %slice, %least : (tensor<5xi32>, tensor<2xi32>, tensor<INDEX>) -> tensor<5xi32>

  // How many windows of 16 cover each place. The end of a window that starts at the greatest index wraps.
  %none = stablehlo.constant dense<0> : tensor<20xi32>
  %ones = stablehlo.constant dense<1> : tensor<8x16xi32>
  %counts = "stablehlo.scatter"(%none, %at, %ones) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<20xi32>, tensor<8xINDEX>, tensor<8x16xi32>) -> tensor<20xi32>

  // A loop that is one kernel: step i writes its number twice, at index i. Only the ends of the buffer are returned.
  %blank = stablehlo.constant dense<0> : tensor<80xi32>
  %last:2 = stablehlo.while(%i = %zero, %buffer = %blank) : tensor<i32>, tensor<80xi32>
  cond {
    %go = stablehlo.compare LE, %i, %seven : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %to = func.call @index(%at, %i) : (tensor<8xINDEX>, tensor<i32>) -> tensor<INDEX>
    %twice = stablehlo.broadcast_in_dim %i, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %next = stablehlo.dynamic_update_slice %buffer, %twice, %to : (tensor<80xi32>, tensor<2xi32>, tensor<INDEX>) -> tensor<80xi32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %after = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %after, %next : tensor<i32>, tensor<80xi32>
  }
  %head = stablehlo.slice %last#1 [0:6] : (tensor<80xi32>) -> tensor<6xi32>
  %tail = stablehlo.slice %last#1 [78:80] : (tensor<80xi32>) -> tensor<2xi32>
  %ends = stablehlo.concatenate %head, %tail, dim = 0 : (tensor<6xi32>, tensor<2xi32>) -> tensor<8xi32>
  return %elements, %pairs, %slice, %updated, %counts, %ends
    : tensor<8xi32>, tensor<8x2xi32>, tensor<2xi32>, tensor<5xi32>, tensor<20xi32>, tensor<8xi32>
}

func.func private @index(%at: tensor<8xINDEX>, %i: tensor<i32>) -> tensor<INDEX> {
  %0 = stablehlo.dynamic_slice %at, %i, sizes = [1] : (tensor<8xINDEX>, tensor<i32>) -> tensor<1xINDEX>
  %1 = stablehlo.reshape %0 : (tensor<1xINDEX>) -> tensor<INDEX>
  return %1 : tensor<INDEX>
}
