// Reductions, windows, sorts and scans. The expected values are XLA's unless a comment says otherwise.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=argmax --input='2x4xf32=1 7 7 2 -3 -1 -2 -1' --expected_output='2xf32=7 -1' \
// RUN:   --expected_output='2xi32=1 1'
func.func @argmax(%x: tensor<2x4xf32>) -> (tensor<2xf32>, tensor<2xi32>) {
  %places = stablehlo.iota dim = 1 : tensor<2x4xi32>
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0:2 = "stablehlo.reduce"(%x, %places, %lowest, %zero) ({
  ^bb0(%a: tensor<f32>, %i: tensor<i32>, %b: tensor<f32>, %j: tensor<i32>):
    %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %value = stablehlo.select %keep, %a, %b : tensor<i1>, tensor<f32>
    %place = stablehlo.select %keep, %i, %j : tensor<i1>, tensor<i32>
    stablehlo.return %value, %place : tensor<f32>, tensor<i32>
  }) {dimensions = array<i64: 1>}
    : (tensor<2x4xf32>, tensor<2x4xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %0#0, %0#1 : tensor<2xf32>, tensor<2xi32>
}

// The body's type is wider than the input's, so the sum does not wrap.
// RUN: %run %t.tnm --function=promoted --input='3xui8=200 200 200' --expected_output='ui32=600'
func.func @promoted(%x: tensor<3xui8>) -> tensor<ui32> {
  %zero = stablehlo.constant dense<0> : tensor<ui8>
  %0 = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<ui32>, %b: tensor<ui32>):
    %sum = stablehlo.add %a, %b : tensor<ui32>
    stablehlo.return %sum : tensor<ui32>
  }) {dimensions = array<i64: 0>} : (tensor<3xui8>, tensor<ui8>) -> tensor<ui32>
  return %0 : tensor<ui32>
}

// RUN: %run %t.tnm --function=window --input='3x4xi32=7 7 2 7 5 6 0 1 1 8 3 5' \
// RUN:   --expected_output='2x3xi32=14 2 7 7 0 1' --expected_output='3x4xi32=13 21 5 13 6 14 3 6 1 8 3 5' \
// RUN:   --expected_output='3x4xi32=7 7 7 7 5 6 6 6 1 8 8 8'
func.func @window(%x: tensor<3x4xi32>) -> (tensor<2x3xi32>, tensor<3x4xi32>, tensor<3x4xi32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 3, 1>, base_dilations = array<i64: 2, 1>,
    window_dilations = array<i64: 1, 2>, padding = dense<[[1, 0], [-1, 2]]> : tensor<2x2xi64>}
    : (tensor<3x4xi32>, tensor<i32>) -> tensor<2x3xi32>
  %1 = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {window_dimensions = array<i64: 3, 1>, padding = dense<[[0, 2], [0, 0]]> : tensor<2x2xi64>}
    : (tensor<3x4xi32>, tensor<i32>) -> tensor<3x4xi32>
  // A running maximum whose initial value is no identity.
  %2 = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %larger = stablehlo.maximum %a, %b : tensor<i32>
    stablehlo.return %larger : tensor<i32>
  }) {window_dimensions = array<i64: 1, 4>, padding = dense<[[0, 0], [3, 0]]> : tensor<2x2xi64>}
    : (tensor<3x4xi32>, tensor<i32>) -> tensor<3x4xi32>
  return %0, %1, %2 : tensor<2x3xi32>, tensor<3x4xi32>, tensor<3x4xi32>
}

// Windows that tile the operand but for a rest, and windows that overlap and are padded. The first of equals wins.
// RUN: %run %t.tnm --function=unpool --input='2x5xf32=-1 -1 -4 -2 -9 -1 -5 -2 -3 -8' --input='1x2xf32=10 20' \
// RUN:   --input='2x3xf32=1 2 3 4 5 6' --expected_output='2x5xf32=10.5 0.5 0.5 20.5 0.5 0.5 0.5 0.5 0.5 0.5' \
// RUN:   --expected_output='2x5xf32=5.5 7.5 0.5 9.5 0.5 0.5 0.5 0.5 0.5 0.5'
func.func @unpool(%x: tensor<2x5xf32>, %few: tensor<1x2xf32>, %many: tensor<2x3xf32>)
    -> (tensor<2x5xf32>, tensor<2x5xf32>) {
  %init = stablehlo.constant dense<0.5> : tensor<f32>
  %0 = "stablehlo.select_and_scatter"(%x, %few, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %keep : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 2, 2>}
    : (tensor<2x5xf32>, tensor<1x2xf32>, tensor<f32>) -> tensor<2x5xf32>
  %1 = "stablehlo.select_and_scatter"(%x, %many, %init) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %keep : tensor<i1>
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {window_dimensions = array<i64: 2, 3>, window_strides = array<i64: 1, 2>,
    padding = dense<[[1, 0], [1, 1]]> : tensor<2x2xi64>}
    : (tensor<2x5xf32>, tensor<2x3xf32>, tensor<f32>) -> tensor<2x5xf32>
  return %0, %1 : tensor<2x5xf32>, tensor<2x5xf32>
}

// False is below true in a comparator, and the dimension is left out.
// RUN: %run %t.tnm --function=booleans --input='5xi1=1 0 1 0 0' --input='5xi32=4 9 2 9 1' \
// RUN:   --expected_output='5xi1=0 0 0 1 1' --expected_output='5xi32=9 9 1 4 2'
func.func @booleans(%p: tensor<5xi1>, %x: tensor<5xi32>) -> (tensor<5xi1>, tensor<5xi32>) {
  %0:2 = "stablehlo.sort"(%p, %x) ({
  ^bb0(%a: tensor<i1>, %b: tensor<i1>, %c: tensor<i32>, %d: tensor<i32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<i1>, tensor<i1>) -> tensor<i1>
    %same = stablehlo.compare EQ, %a, %b : (tensor<i1>, tensor<i1>) -> tensor<i1>
    %more = stablehlo.compare GT, %c, %d : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %tie = stablehlo.and %same, %more : tensor<i1>
    %before = stablehlo.or %less, %tie : tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) : (tensor<5xi1>, tensor<5xi32>) -> (tensor<5xi1>, tensor<5xi32>)
  return %0#0, %0#1 : tensor<5xi1>, tensor<5xi32>
}

// RUN: %run %t.tnm --function=top_k --input='2x4xui8=3 200 3 1 0 0 255 0' --expected_output='2x2xui8=200 3 255 0' \
// RUN:   --expected_output='2x2xi32=1 0 2 0'
func.func @top_k(%x: tensor<2x4xui8>) -> (tensor<2x2xui8>, tensor<2x2xi32>) {
  %0:2 = chlo.top_k(%x, k = 2) : tensor<2x4xui8> -> (tensor<2x2xui8>, tensor<2x2xi32>)
  return %0#0, %0#1 : tensor<2x2xui8>, tensor<2x2xi32>
}

// From the end, the carry is 3, 32 and 321, and each output is the carry before its step.
// RUN: %run %t.tnm --function=scan --input='3xi32=1 2 3' --input='i32=0' --expected_output='3xi32=32 3 0' \
// RUN:   --expected_output='i32=321'
func.func @scan(%x: tensor<3xi32>, %start: tensor<i32>) -> (tensor<3xi32>, tensor<i32>) {
  %0:2 = chlo.scan(%x) inits (%start) dimension=0 attributes {is_reverse = true} {
  ^bb0(%digit: tensor<i32>, %carry: tensor<i32>):
    %ten = stablehlo.constant dense<10> : tensor<i32>
    %shifted = stablehlo.multiply %carry, %ten : tensor<i32>
    %next = stablehlo.add %shifted, %digit : tensor<i32>
    stablehlo.return %carry, %next : tensor<i32>, tensor<i32>
  } : (tensor<3xi32>, tensor<i32>) -> (tensor<3xi32>, tensor<i32>)
  return %0#0, %0#1 : tensor<3xi32>, tensor<i32>
}

// This format has no sign: the top bit is set from 2 on.
// RUN: %run %t.tnm --function=powers_of_two --input='4xf32=1 8 0.5 2' --expected_output='2xi32=1 3'
func.func @powers_of_two(%x: tensor<4xf32>) -> tensor<2xi32> {
  %0 = stablehlo.convert %x : (tensor<4xf32>) -> tensor<4xf8E8M0FNU>
  %1:2 = chlo.top_k(%0, k = 2) : tensor<4xf8E8M0FNU> -> (tensor<2xf8E8M0FNU>, tensor<2xi32>)
  return %1#1 : tensor<2xi32>
}
