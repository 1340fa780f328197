// With no flag, a 64-bit integer is narrowed only if it is proved to fit. No signature changes, and nothing warns.
// RUN: tenon opt %s --tenon-stablehlo-change-widths | FileCheck %s --implicit-check-not=tenon.declared
// RUN: tenon opt %s --tenon-stablehlo-change-widths --iree-input-demote-i64-to-i32=false | not grep 'iota.*i32'
// RUN: %compile %s -o %t.tnm 2>&1 | count 0

// RUN: %run %t.tnm --function=arguments --input=i64=100000 --input=i64=100000 --expected_output=i64=10000000000
// RUN: %run %t.tnm --function=arguments --input=i64=1700000000000 --input=i64=1 --expected_output=i64=1700000000000
// CHECK-LABEL: @arguments
// CHECK-NEXT: stablehlo.multiply {{.*}} : tensor<i64>
func.func @arguments(%x: tensor<i64>, %y: tensor<i64>) -> tensor<i64> {
  %0 = stablehlo.multiply %x, %y : tensor<i64>
  return %0 : tensor<i64>
}

// RUN: %run %t.tnm --function=counters --expected_output='3xi64=0 1 4' --expected_output='3xi64=0 2000000000 4000000000'
// CHECK-LABEL: @counters() -> (tensor<3xi64>, tensor<3xi64>)
// CHECK-NEXT: stablehlo.iota dim = 0 : tensor<3xi32>
// CHECK-NEXT: stablehlo.multiply {{.*}} : tensor<3xi32>
// CHECK-NEXT: stablehlo.convert {{.*}} -> tensor<3xi64>
// CHECK: stablehlo.multiply {{.*}} : tensor<3xi64>
func.func @counters() -> (tensor<3xi64>, tensor<3xi64>) {
  %i = stablehlo.iota dim = 0 : tensor<3xi64>
  %squares = stablehlo.multiply %i, %i : tensor<3xi64>
  %j = stablehlo.convert %i : tensor<3xi64>
  %large = stablehlo.constant dense<2000000000> : tensor<3xi64>
  %products = stablehlo.multiply %j, %large : tensor<3xi64>
  return %squares, %products : tensor<3xi64>, tensor<3xi64>
}

// A counter stops at its limit. What else a loop changes may grow without one.
// RUN: %run %t.tnm --function=loop --expected_output=i64=3 --expected_output=i64=6000000000
// CHECK-LABEL: @loop
// CHECK: stablehlo.while({{.*}}) : tensor<i32>, tensor<i64>
func.func @loop() -> (tensor<i64>, tensor<i64>) {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %none = stablehlo.constant dense<0> : tensor<i64>
  %0:2 = stablehlo.while(%i = %zero, %sum = %none) : tensor<i64>, tensor<i64>
  cond {
    %limit = stablehlo.constant dense<3> : tensor<i64>
    %go = stablehlo.compare LT, %i, %limit : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i64>
    %step = stablehlo.constant dense<2000000000> : tensor<i64>
    %next = stablehlo.add %i, %one : tensor<i64>
    %more = stablehlo.add %sum, %step : tensor<i64>
    stablehlo.return %next, %more : tensor<i64>, tensor<i64>
  }
  return %0#0, %0#1 : tensor<i64>, tensor<i64>
}

// A sum is bounded by its number of terms, where that is static.
// CHECK-LABEL: @sums
// CHECK: stablehlo.reduce{{.*}} -> tensor<i32>
// CHECK: stablehlo.reduce{{.*}} -> tensor<i64>
func.func @sums(%x: tensor<1000xi16>, %y: tensor<?xi16>) -> (tensor<i64>, tensor<i64>) {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %wide_x = stablehlo.convert %x : (tensor<1000xi16>) -> tensor<1000xi64>
  %0 = stablehlo.reduce(%wide_x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<1000xi64>, tensor<i64>) -> tensor<i64>
  %none = stablehlo.constant dense<0> : tensor<i64>
  %wide_y = stablehlo.convert %y : (tensor<?xi16>) -> tensor<?xi64>
  %1 = stablehlo.reduce(%wide_y init: %none) applies stablehlo.add across dimensions = [0] : (tensor<?xi64>, tensor<i64>) -> tensor<i64>
  return %0, %1 : tensor<i64>, tensor<i64>
}

// A function is judged by all its calls, and a public one keeps its signature for its other callers too.
// RUN: %run %t.tnm --function=calls --input=i8=2 --input=i32=100000 \
// RUN:   --expected_output=i64=4 --expected_output=i64=10000000000 --expected_output='3xi64=0 1 2'
func.func @calls(%x: tensor<i8>, %y: tensor<i32>) -> (tensor<i64>, tensor<i64>, tensor<3xi64>) {
  %small = stablehlo.convert %x : (tensor<i8>) -> tensor<i64>
  %large = stablehlo.convert %y : (tensor<i32>) -> tensor<i64>
  %0 = call @square(%small) : (tensor<i64>) -> tensor<i64>
  %1 = call @square(%large) : (tensor<i64>) -> tensor<i64>
  %2 = call @places() : () -> tensor<3xi64>
  return %0, %1, %2 : tensor<i64>, tensor<i64>, tensor<3xi64>
}

func.func @places() -> tensor<3xi64> {
  %0 = stablehlo.iota dim = 0 : tensor<3xi64>
  return %0 : tensor<3xi64>
}

func.func private @square(%x: tensor<i64>) -> tensor<i64> {
  %0 = stablehlo.multiply %x, %x : tensor<i64>
  return %0 : tensor<i64>
}
