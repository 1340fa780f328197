// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-unroll-loops %s | FileCheck %s

// CHECK-LABEL: @short
// CHECK-NOT: scf.while
// CHECK-COUNT-3: math.sin
// CHECK-NOT: math.sin
func.func @short(%x: tensor<1000xf32>) -> tensor<1000xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<3> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %s = %x) : tensor<i32>, tensor<1000xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = stablehlo.sine %s : tensor<1000xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<1000xf32>
  }
  return %0#1 : tensor<1000xf32>
}

// CHECK-LABEL: @long
// CHECK: scf.while
func.func @long(%x: tensor<1000xf32>) -> tensor<1000xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.constant dense<17> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %s = %x) : tensor<i32>, tensor<1000xf32>
  cond {
    %goes_on = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = stablehlo.sine %s : tensor<1000xf32>
    stablehlo.return %j, %t : tensor<i32>, tensor<1000xf32>
  }
  return %0#1 : tensor<1000xf32>
}
