// The host's integers wrap at their width, and compare and divide by their signedness.
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --input=i8=100 | FileCheck %s

// 100 * 3 wraps to 44, and 44 * 3 to -124, which is 132 without a sign. 132 / 5 is 26.
// CHECK: i8=-124
// CHECK: i8=26
// CHECK: f32=1.5
func.func @main(%x: tensor<i8>) -> (tensor<i8>, tensor<i8>, tensor<f32>) {
  %three = arith.constant 3 : i8
  %five = arith.constant 5 : i8
  %limit = arith.constant 120 : i8
  %half = arith.constant 0.5 : f32
  %start = tensor.extract %x[] : tensor<i8>
  %0:3 = scf.while (%n = %start, %q = %start, %f = %half) : (i8, i8, f32) -> (i8, i8, f32) {
    %goes_on = arith.cmpi ult, %n, %limit : i8
    scf.condition(%goes_on) %n, %q, %f : i8, i8, f32
  } do {
  ^bb0(%n: i8, %q: i8, %f: f32):
    %next = arith.muli %n, %three : i8
    %quotient = arith.divui %next, %five : i8
    %sum = arith.addf %f, %half : f32
    scf.yield %next, %quotient, %sum : i8, i8, f32
  }
  %1 = tensor.from_elements %0#0 : tensor<i8>
  %2 = tensor.from_elements %0#1 : tensor<i8>
  %3 = tensor.from_elements %0#2 : tensor<f32>
  return %1, %2, %3 : tensor<i8>, tensor<i8>, tensor<f32>
}
