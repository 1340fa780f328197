// Arithmetic that a processor traps on or leaves undefined, wherever it is computed, and as an index. The expected
// values are those of docs/using/stablehlo.md.
// RUN: %compile %s -o %t.tnm

// DEFINE: %{edges} = --expected_output='4xi32=-1 -2147483648 0 0' --expected_output='4xi32=7 0 -5 9' \
// DEFINE:   --expected_output='4xi32=7 0 0 0' --expected_output='4xi32=7 0 0 0' --expected_output='4xi32=7 -1 -1 0'
func.func private @edges(%x: tensor<4xi32>, %y: tensor<4xi32>)
    -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) {
  %0 = stablehlo.divide %x, %y : tensor<4xi32>
  %1 = stablehlo.remainder %x, %y : tensor<4xi32>
  %2 = stablehlo.shift_left %x, %y : tensor<4xi32>
  %3 = stablehlo.shift_right_logical %x, %y : tensor<4xi32>
  %4 = stablehlo.shift_right_arithmetic %x, %y : tensor<4xi32>
  return %0, %1, %2, %3, %4 : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
}

// RUN: %run %t.tnm --function=in_kernels --input='4xi32=7 -2147483648 -5 9' --input='4xi32=0 -1 32 -2147483648' %{edges}
func.func @in_kernels(%x: tensor<4xi32>, %y: tensor<4xi32>)
    -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) {
  %0:5 = call @edges(%x, %y) : (tensor<4xi32>, tensor<4xi32>)
    -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>)
  return %0#0, %0#1, %0#2, %0#3, %0#4 : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
}

// RUN: %run %t.tnm --function=folded %{edges}
func.func @folded() -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) {
  %x = stablehlo.constant dense<[7, -2147483648, -5, 9]> : tensor<4xi32>
  %y = stablehlo.constant dense<[0, -1, 32, -2147483648]> : tensor<4xi32>
  %0:5 = call @edges(%x, %y) : (tensor<4xi32>, tensor<4xi32>)
    -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>)
  return %0#0, %0#1, %0#2, %0#3, %0#4 : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
}

// The host divides the smallest number by one less than a size, and branches on the remainder.
// RUN: %run %t.tnm --function=on_the_host --input=0xf32= --expected_output=i64=-9223372036854775808
// RUN: %run %t.tnm --function=on_the_host --input=1xf32=0 --expected_output=i64=1
func.func @on_the_host(%x: tensor<?xf32>) -> tensor<i64> {
  %size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %wide = stablehlo.convert %size : (tensor<i32>) -> tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %least = stablehlo.constant dense<-9223372036854775808> : tensor<i64>
  %divisor = stablehlo.subtract %wide, %one : tensor<i64>
  %quotient = stablehlo.divide %least, %divisor : tensor<i64>
  %remainder = stablehlo.remainder %least, %divisor : tensor<i64>
  %same = stablehlo.compare EQ, %remainder, %least : (tensor<i64>, tensor<i64>) -> tensor<i1>
  %0 = "stablehlo.if"(%same) ({
    %negated = stablehlo.negate %quotient : tensor<i64>
    stablehlo.return %negated : tensor<i64>
  }, {
    stablehlo.return %quotient : tensor<i64>
  }) : (tensor<i1>) -> tensor<i64>
  return %0 : tensor<i64>
}

// RUN: %run %t.tnm --function=floats_as_indices --input='9xf32=nan inf -inf 3e38 -3e38 2147483648 -0.5 1.5 nan' \
// RUN:   --input='3xi32=10 11 12' --expected_output='9xi32=10 12 10 12 10 12 10 11 10' --expected_output='4xi32=10 12 10 11'
func.func @floats_as_indices(%f: tensor<9xf32>, %x: tensor<3xi32>) -> (tensor<9xi32>, tensor<4xi32>) {
  %at = stablehlo.convert %f : (tensor<9xf32>) -> tensor<9xi32>
  %0 = "stablehlo.gather"(%x, %at) {slice_sizes = array<i64: 1>, dimension_numbers =
    #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<3xi32>, tensor<9xi32>) -> tensor<9xi32>
  %constants = stablehlo.constant dense<[0x7FC00000, 3.0e38, -3.0e38, 1.5]> : tensor<4xf32>
  %folded = stablehlo.convert %constants : (tensor<4xf32>) -> tensor<4xui64>
  %1 = "stablehlo.gather"(%x, %folded) {slice_sizes = array<i64: 1>, dimension_numbers =
    #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<3xi32>, tensor<4xui64>) -> tensor<4xi32>
  return %0, %1 : tensor<9xi32>, tensor<4xi32>
}

// An index out of range takes the last branch.
// RUN: %run %t.tnm --function=branches --input=i32=-2147483648 --expected_output=i32=12
// RUN: %run %t.tnm --function=branches --input=i32=2147483647 --expected_output=i32=12
func.func @branches(%at: tensor<i32>) -> tensor<i32> {
  %first = stablehlo.constant dense<10> : tensor<i32>
  %last = stablehlo.constant dense<12> : tensor<i32>
  %0 = "stablehlo.case"(%at) ({ stablehlo.return %first : tensor<i32> }, { stablehlo.return %at : tensor<i32> },
    { stablehlo.return %last : tensor<i32> }) : (tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}

// A comparator that is no order gives some permutation, which a true sort undoes.
// RUN: %run %t.tnm --function=no_order --input=i32=-1640531535 --expected_output=i1=1
func.func @no_order(%factor: tensor<i32>) -> tensor<i1> {
  %x = stablehlo.iota dim = 0 : tensor<2100xi32>
  %shuffled = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %product = stablehlo.multiply %a, %factor : tensor<i32>
    %mixed = stablehlo.multiply %product, %b : tensor<i32>
    %before = stablehlo.compare LT, %mixed, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0} : (tensor<2100xi32>) -> tensor<2100xi32>
  %sorted = "stablehlo.sort"(%shuffled) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %before = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 0} : (tensor<2100xi32>) -> tensor<2100xi32>
  %same = stablehlo.compare EQ, %sorted, %x : (tensor<2100xi32>, tensor<2100xi32>) -> tensor<2100xi1>
  %true = stablehlo.constant dense<true> : tensor<i1>
  %0 = stablehlo.reduce(%same init: %true) applies stablehlo.and across dimensions = [0] : (tensor<2100xi1>, tensor<i1>) -> tensor<i1>
  return %0 : tensor<i1>
}
