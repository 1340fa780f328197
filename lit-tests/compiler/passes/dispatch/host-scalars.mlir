// RUN: tenon opt --tenon-create-dispatches %s | FileCheck %s

// The host has no float arithmetic, so a kernel computes the condition and the host reads it.
// CHECK-LABEL: func.func @main
// CHECK: %[[TRUTH:.*]] = tenon.dispatch %arg0 {{.*}} -> tensor<i1>
// CHECK: %[[READ:.*]] = tensor.extract %[[TRUTH]][]
// CHECK: scf.if %[[READ]]
func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %value = tensor.extract %x[] : tensor<f32>
  %positive = arith.cmpf ogt, %value, %zero : f32
  %0 = scf.if %positive -> tensor<f32> {
    scf.yield %x : tensor<f32>
  } else {
    scf.yield %y : tensor<f32>
  }
  return %0 : tensor<f32>
}
