// RUN: tenon compile --compile-to=stream %s -o - | FileCheck %s
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --function=odd --input=2000xf32=3 --expected_output=2000xf32=7
// RUN: %run %t.tnm --function=even --input=2000xf32=3 --expected_output=2000xf32=13

// `tenon-alternate-buffers` takes the odd step first. Each pair of steps subtracts and then adds, for a gain of 1.
// CHECK-LABEL: func.func @odd
// CHECK: tenon.launch
// CHECK: scf.while
// CHECK: do
// CHECK-NOT: tenon.copy
// CHECK: tenon.launch
// CHECK-NOT: tenon.copy
// CHECK: tenon.launch
// CHECK-NOT: tenon.copy
// CHECK: scf.yield
func.func @odd(%x: tensor<2000xf32>) -> tensor<2000xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<21> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %s = %x) : tensor<i32>, tensor<2000xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %turned = stablehlo.reverse %s, dims = [0] : tensor<2000xf32>
    %count = stablehlo.convert %i : (tensor<i32>) -> tensor<f32>
    %counts = stablehlo.broadcast_in_dim %count, dims = [] : (tensor<f32>) -> tensor<2000xf32>
    %t = stablehlo.subtract %counts, %turned : tensor<2000xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<2000xf32>
  }
  return %0#1 : tensor<2000xf32>
}

func.func @even(%x: tensor<2000xf32>) -> tensor<2000xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<20> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %s = %x) : tensor<i32>, tensor<2000xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %turned = stablehlo.reverse %s, dims = [0] : tensor<2000xf32>
    %count = stablehlo.convert %i : (tensor<i32>) -> tensor<f32>
    %counts = stablehlo.broadcast_in_dim %count, dims = [] : (tensor<f32>) -> tensor<2000xf32>
    %t = stablehlo.subtract %counts, %turned : tensor<2000xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<2000xf32>
  }
  return %0#1 : tensor<2000xf32>
}

// With an unknown number of steps, only a loop that ends after the first of a pair copies its state.
// CHECK-LABEL: func.func @any
// CHECK: scf.while
// CHECK: do
// CHECK-NOT: tenon.copy
// CHECK: scf.if
// CHECK-NOT: tenon.copy
// CHECK: tenon.launch
// CHECK-NOT: tenon.copy
// CHECK: else
// CHECK: tenon.copy
// CHECK-NOT: tenon.copy
// CHECK: return
// RUN: %run %t.tnm --function=any --input=2000xf32=3 --input=i32=21 --expected_output=2000xf32=7
// RUN: %run %t.tnm --function=any --input=2000xf32=3 --input=i32=20 --expected_output=2000xf32=13
func.func @any(%x: tensor<2000xf32>, %end: tensor<i32>) -> tensor<2000xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %s = %x) : tensor<i32>, tensor<2000xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %turned = stablehlo.reverse %s, dims = [0] : tensor<2000xf32>
    %count = stablehlo.convert %i : (tensor<i32>) -> tensor<f32>
    %counts = stablehlo.broadcast_in_dim %count, dims = [] : (tensor<f32>) -> tensor<2000xf32>
    %t = stablehlo.subtract %counts, %turned : tensor<2000xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<2000xf32>
  }
  return %0#1 : tensor<2000xf32>
}
