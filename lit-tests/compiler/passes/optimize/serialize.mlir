// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-serialize-loops %s > %t
// RUN: FileCheck %s < %t
// RUN: tenon opt --tenon-create-dispatches %t | FileCheck %s --check-prefix=KERNELS

module attributes {tenon.target = {launch_work = 192}} {
// CHECK-LABEL: @small
// CHECK: scf.while {{.*}} -> (tensor<i32>, tensor<3xf32>)
// CHECK: tenon.serial = 0
// KERNELS-LABEL: func.func @small
// KERNELS-NOT: scf.while
// KERNELS: tenon.dispatch {{.*}}@loop_0
func.func @small(%x: tensor<3xf32>, %n: tensor<i32>) -> tensor<3xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<3xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = stablehlo.sine %s : tensor<3xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<3xf32>
  }
  return %0#1 : tensor<3xf32>
}

// CHECK-LABEL: @faster_in_vectors
// CHECK-NOT: tenon.serial
func.func @faster_in_vectors(%x: tensor<64xf32>, %n: tensor<i32>) -> tensor<64xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<64xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = stablehlo.sine %s : tensor<64xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<64xf32>
  }
  return %0#1 : tensor<64xf32>
}

// CHECK-LABEL: @large
// CHECK-NOT: tenon.serial
func.func @large(%x: tensor<65xf32>, %n: tensor<i32>) -> tensor<65xf32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:2 = stablehlo.while(%i = %one, %s = %x) : tensor<i32>, tensor<65xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = stablehlo.sine %s : tensor<65xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<65xf32>
  }
  return %0#1 : tensor<65xf32>
}
}
