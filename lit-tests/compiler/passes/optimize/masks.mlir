// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-carry-masks %s | FileCheck %s

// CHECK-LABEL: @masked
// CHECK: arith.cmpf
// CHECK: scf.while {{.*}} -> (tensor<16xf32>, tensor<16xi1>)
// CHECK-NOT: arith.cmpf
// CHECK: arith.select
// CHECK: arith.cmpf
// CHECK: tenon.masked = 1
func.func @masked(%x: tensor<16xf32>, %limit: tensor<16xf32>) -> tensor<16xf32> {
  %false = stablehlo.constant dense<false> : tensor<i1>
  %last = stablehlo.while(%s = %x) : tensor<16xf32>
  cond {
    %each = stablehlo.compare LT, %s, %limit : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xi1>
    %any = stablehlo.reduce(%each init: %false) applies stablehlo.or across dimensions = [0] : (tensor<16xi1>, tensor<i1>) -> tensor<i1>
    stablehlo.return %any : tensor<i1>
  } do {
    %each = stablehlo.compare LT, %s, %limit : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xi1>
    %twice = stablehlo.add %s, %s : tensor<16xf32>
    %t = stablehlo.select %each, %twice, %s : tensor<16xi1>, tensor<16xf32>
    stablehlo.return %t : tensor<16xf32>
  }
  return %last : tensor<16xf32>
}

// CHECK-LABEL: @another_test
// CHECK-NOT: tenon.masked
func.func @another_test(%x: tensor<16xf32>, %limit: tensor<16xf32>) -> tensor<16xf32> {
  %false = stablehlo.constant dense<false> : tensor<i1>
  %last = stablehlo.while(%s = %x) : tensor<16xf32>
  cond {
    %each = stablehlo.compare LT, %s, %limit : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xi1>
    %any = stablehlo.reduce(%each init: %false) applies stablehlo.or across dimensions = [0] : (tensor<16xi1>, tensor<i1>) -> tensor<i1>
    stablehlo.return %any : tensor<i1>
  } do {
    %each = stablehlo.compare LE, %s, %limit : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xi1>
    %twice = stablehlo.add %s, %s : tensor<16xf32>
    %t = stablehlo.select %each, %twice, %s : tensor<16xi1>, tensor<16xf32>
    stablehlo.return %t : tensor<16xf32>
  }
  return %last : tensor<16xf32>
}

// CHECK-LABEL: @finished_members_change
// CHECK-NOT: tenon.masked
func.func @finished_members_change(%x: tensor<16xf32>, %limit: tensor<16xf32>) -> tensor<16xf32> {
  %false = stablehlo.constant dense<false> : tensor<i1>
  %last = stablehlo.while(%s = %x) : tensor<16xf32>
  cond {
    %each = stablehlo.compare LT, %s, %limit : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xi1>
    %any = stablehlo.reduce(%each init: %false) applies stablehlo.or across dimensions = [0] : (tensor<16xi1>, tensor<i1>) -> tensor<i1>
    stablehlo.return %any : tensor<i1>
  } do {
    %each = stablehlo.compare LT, %s, %limit : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xi1>
    %twice = stablehlo.add %s, %s : tensor<16xf32>
    %t = stablehlo.select %each, %twice, %x : tensor<16xi1>, tensor<16xf32>
    stablehlo.return %t : tensor<16xf32>
  }
  return %last : tensor<16xf32>
}
