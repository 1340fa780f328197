// One module for all sizes, and a message for sizes that do not fit. The expected values follow from the comments.
// RUN: %compile %s -o %t.tnm

// x[i] + 10 * j, flattened.
// RUN: %run %t.tnm --function=symbolic --input='2xi32=1 2' --input='2xi32=0 0' --expected_output='4xi32=1 11 2 12'
// RUN: %run %t.tnm --function=symbolic --input='1xi32=5' --input='1xi32=0' --expected_output='1xi32=5'
// RUN: not %run %t.tnm --function=symbolic --input='2xi32=1 2' --input='1xi32=0' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ASSERTION
// ASSERTION: y has 1 elements and x has 2
func.func @symbolic(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi32>) -> tensor<i32>
  %m = stablehlo.get_dimension_size %y, dim = 0 : (tensor<?xi32>) -> tensor<i32>
  %same = stablehlo.compare EQ, %m, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%same, %m, %n)
    {error_message = "y has {0} elements and x has {1}", has_side_effect = true}
    : (tensor<i1>, tensor<i32>, tensor<i32>) -> ()
  %square = stablehlo.broadcast_in_dim %n, dims = [] : (tensor<i32>) -> tensor<2xi32>
  %sum = stablehlo.add %x, %y : tensor<?xi32>
  %rows = stablehlo.dynamic_broadcast_in_dim %sum, %square, dims = [0] : (tensor<?xi32>, tensor<2xi32>) -> tensor<?x?xi32>
  %columns = stablehlo.dynamic_iota %square, dim = 1 : (tensor<2xi32>) -> tensor<?x?xi32>
  %ten = "chlo.constant_like"(%columns) {value = 10 : i32} : (tensor<?x?xi32>) -> tensor<?x?xi32>
  %scaled = stablehlo.multiply %columns, %ten : tensor<?x?xi32>
  %all = stablehlo.add %rows, %scaled : tensor<?x?xi32>
  %count = stablehlo.multiply %n, %n : tensor<i32>
  %flat = stablehlo.reshape %count : (tensor<i32>) -> tensor<1xi32>
  %0 = stablehlo.dynamic_reshape %all, %flat : (tensor<?x?xi32>, tensor<1xi32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// RUN: not %run %t.tnm --function=unequal --input='2xf32=1 2' --input='3xf32=1 2 3' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNEQUAL
// UNEQUAL: in 'stablehlo.add' at {{.*}}dynamic.mlir:{{[0-9]+}}:8: sizes 2 and 3 must be equal
func.func @unequal(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = stablehlo.add %x, %y : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// Only the run tells which operand is repeated.
// RUN: %run %t.tnm --function=either --input='1xf32=10' --input='3xf32=1 2 3' --expected_output='3xf32=11 12 13'
// RUN: %run %t.tnm --function=either --input='2xf32=10 20' --input='1xf32=1' --expected_output='2xf32=11 21'
// RUN: %run %t.tnm --function=either --input='2xf32=10 20' --input='2xf32=1 2' --expected_output='2xf32=11 22'
// RUN: not %run %t.tnm --function=either --input='2xf32=10 20' --input='3xf32=1 2 3' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BROADCAST
// BROADCAST: a size of 3 cannot be broadcast to 2
func.func @either(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = chlo.broadcast_add %x, %y : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// Padded with 9, reversed, and then every other element.
// RUN: %run %t.tnm --function=from_data --input='3xi32=1 2 3' --input='1xi64=-1' --input='1xi64=2' --input='1xi64=1' \
// RUN:   --input='1xi64=6' --expected_output='6xi32=9 2 9 3 9 9' --expected_output='3xi32=9 3 2'
// RUN: %run %t.tnm --function=from_data --input='2xi32=1 2' --input='1xi64=1' --input='1xi64=0' --input='1xi64=0' \
// RUN:   --input='1xi64=3' --expected_output='3xi32=9 1 2' --expected_output='2xi32=2 9'
// RUN: not %run %t.tnm --function=from_data --input='2xi32=1 2' --input='1xi64=1' --input='1xi64=0' \
// RUN:   --input='1xi64=0' --input='1xi64=4' 2>&1 | FileCheck %s --check-prefix=SLICE
// SLICE: a slice ends at 4, in a dimension of size 3
func.func @from_data(%x: tensor<?xi32>, %low: tensor<1xi64>, %high: tensor<1xi64>, %gap: tensor<1xi64>,
    %end: tensor<1xi64>) -> (tensor<?xi32>, tensor<?xi32>) {
  %nine = stablehlo.constant dense<9> : tensor<i32>
  %0 = stablehlo.dynamic_pad %x, %nine, %low, %high, %gap
    : (tensor<?xi32>, tensor<i32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<?xi32>
  %1 = stablehlo.reverse %0, dims = [0] : tensor<?xi32>
  %start = stablehlo.constant dense<0> : tensor<1xi64>
  %step = stablehlo.constant dense<2> : tensor<1xi64>
  %2 = stablehlo.real_dynamic_slice %1, %start, %end, %step
    : (tensor<?xi32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<?xi32>
  return %0, %2 : tensor<?xi32>, tensor<?xi32>
}

// The running sum, and all but the smallest element in descending order.
// RUN: %run %t.tnm --function=custom_calls --input='4xf32=2 -1 5 3' --expected_output='4xf32=2 1 6 9' \
// RUN:   --expected_output='3xf32=5 3 2' --expected_output='3xi32=2 3 0'
func.func @custom_calls(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xi32>) {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %k = stablehlo.subtract %n, %one : tensor<i32>
  %size = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %low = stablehlo.reshape %k : (tensor<i32>) -> tensor<1x1xi32>
  %high = stablehlo.constant dense<0> : tensor<1x1xi32>
  %edges = stablehlo.concatenate %low, %high, dim = 1 : (tensor<1x1xi32>, tensor<1x1xi32>) -> tensor<1x2xi32>
  %ones = stablehlo.constant dense<1> : tensor<1xi32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.custom_call @stablehlo.dynamic_reduce_window(%x, %zero, %size, %ones, %ones, %ones, %edges)
    {called_computations = [@add]} : (tensor<?xf32>, tensor<f32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>,
    tensor<1xi32>, tensor<1x2xi32>) -> tensor<?xf32>
  %1:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%x, %k)
    : (tensor<?xf32>, tensor<i32>) -> (tensor<?xf32>, tensor<?xi32>)
  return %0, %1#0, %1#1 : tensor<?xf32>, tensor<?xf32>, tensor<?xi32>
}

func.func private @add(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  %0 = stablehlo.add %a, %b : tensor<f32>
  return %0 : tensor<f32>
}

// x[2 * i - 1] + 10 * x[2 * i], with zeros outside.
// RUN: %run %t.tnm --function=convolution --input='1x4x1xf32=1 2 3 4' --input='1x2xi32=1 1' \
// RUN:   --expected_output='1x3x1xf32=10 32 4'
// RUN: %run %t.tnm --function=convolution --input='2x1x1xf32=1 2' --input='1x2xi32=1 0' \
// RUN:   --expected_output='2x1x1xf32=10 20'
func.func @convolution(%x: tensor<?x?x1xf32>, %padding: tensor<1x2xi32>) -> tensor<?x?x1xf32> {
  %k = stablehlo.constant dense<[[[1.0]], [[10.0]]]> : tensor<2x1x1xf32>
  %0 = "stablehlo.dynamic_conv"(%x, %k, %padding) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
    window_strides = array<i64: 2>, feature_group_count = 1 : i64, batch_group_count = 1 : i64}
    : (tensor<?x?x1xf32>, tensor<2x1x1xf32>, tensor<1x2xi32>) -> tensor<?x?x1xf32>
  return %0 : tensor<?x?x1xf32>
}

// One operand's type has a size that the other's lacks.
// RUN: %run %t.tnm --function=partly --input='2xi32=5 1' --input='2xf32=7 8' --expected_output='2xf32=8 7'
func.func @partly(%keys: tensor<?xi32>, %values: tensor<2xf32>) -> tensor<2xf32> {
  %0:2 = "stablehlo.sort"(%keys, %values) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<?xi32>, tensor<2xf32>) -> (tensor<2xi32>, tensor<2xf32>)
  return %0#1 : tensor<2xf32>
}
