// With the flag, 64-bit integers are narrowed wherever their width does not show.
// RUN: tenon opt %s --tenon-stablehlo-change-widths --iree-input-demote-i64-to-i32 | FileCheck %s
// RUN: tenon opt %s --tenon-stablehlo-change-widths --iree-input-demote-i64-to-i32=false | not grep tenon.declared
// RUN: tenon opt %s --iree-stablehlo-input-transformation-pipeline --iree-input-demote-i64-to-i32=false | not grep 'declared = i64'

// RUN: %compile %s -o %t.tnm --iree-input-demote-i64-to-i32 2>&1 | count 0

// RUN: %run %t.tnm --function=narrow --input='2xi64=-3 4' --expected_output='2xi64=8 18'
// RUN: not %run %t.tnm --function=narrow --input='2xi64=1 5000000000' 2>&1 | FileCheck %s --check-prefix=UNFIT
// UNFIT: 5000000000
// CHECK-LABEL: @narrow(%arg0: tensor<2xi32> {tenon.declared = i64}) -> (tensor<2xi32> {tenon.declared = i64})
// CHECK-NEXT: stablehlo.constant dense<[-1, 2]> : tensor<2xi32>
func.func @narrow(%x: tensor<2xi64>) -> tensor<2xi64> {
  %c = stablehlo.constant dense<[-1, 2]> : tensor<2xi64>
  %0 = stablehlo.multiply %x, %x : tensor<2xi64>
  %1 = stablehlo.add %0, %c : tensor<2xi64>
  return %1 : tensor<2xi64>
}

// CHECK-LABEL: @unsigned(%arg0: tensor<ui32> {tenon.declared = ui64})
// RUN: %run %t.tnm --function=unsigned --input=ui64=7 --expected_output=ui64=4000000000
func.func @unsigned(%x: tensor<ui64>) -> tensor<ui64> {
  %c = stablehlo.constant dense<4000000000> : tensor<ui64>
  %0 = stablehlo.maximum %x, %c : tensor<ui64>
  return %0 : tensor<ui64>
}

// CHECK-LABEL: @large_constant(%arg0: tensor<i64>, %arg1: tensor<i32> {tenon.declared = i64})
// RUN: %run %t.tnm --function=large_constant --input=i64=1 --input=i64=2 --expected_output=i64=5000000001 --expected_output=i64=-2
func.func @large_constant(%x: tensor<i64>, %unrelated: tensor<i64>) -> (tensor<i64>, tensor<i64>) {
  %c = stablehlo.constant dense<5000000000> : tensor<i64>
  %0 = stablehlo.add %x, %c : tensor<i64>
  %1 = stablehlo.negate %unrelated : tensor<i64>
  return %0, %1 : tensor<i64>, tensor<i64>
}

// How JAX splits a seed into a key.
// RUN: %run %t.tnm --function=upper_half --input=i64=-1 --expected_output=ui32=4294967295
func.func @upper_half(%x: tensor<i64>) -> tensor<ui32> {
  %by = stablehlo.constant dense<32> : tensor<i64>
  %0 = stablehlo.shift_right_logical %x, %by : tensor<i64>
  %1 = stablehlo.convert %0 : (tensor<i64>) -> tensor<ui32>
  return %1 : tensor<ui32>
}

// RUN: %run %t.tnm --function=bitcast --input=i64=-2 --expected_output='2xi32=-2 -1'
func.func @bitcast(%x: tensor<i64>) -> tensor<2xi32> {
  %0 = stablehlo.bitcast_convert %x : (tensor<i64>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}

// RUN: %run %t.tnm --function=widening --input=i32=100000 --expected_output=i64=10000000000 --expected_output=ui64=18446744073709451616
func.func @widening(%x: tensor<i32>) -> (tensor<i64>, tensor<ui64>) {
  %0 = stablehlo.convert %x : (tensor<i32>) -> tensor<i64>
  %1 = func.call @square(%0) : (tensor<i64>) -> tensor<i64>
  %2 = stablehlo.negate %x : tensor<i32>
  %3 = stablehlo.convert %2 : (tensor<i32>) -> tensor<ui64>
  return %1, %3 : tensor<i64>, tensor<ui64>
}

func.func private @square(%x: tensor<i64>) -> tensor<i64> {
  %0 = stablehlo.multiply %x, %x : tensor<i64>
  return %0 : tensor<i64>
}

// RUN: %run %t.tnm --function=long_sum --expected_output=i64=4999950000
func.func @long_sum() -> tensor<i64> {
  %x = stablehlo.iota dim = 0 : tensor<100000xi64>
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<100000xi64>, tensor<i64>) -> tensor<i64>
  return %0 : tensor<i64>
}

// The counter narrows, and the product does not.
// CHECK-LABEL: @power
// CHECK: stablehlo.while({{.*}}) : tensor<i32>, tensor<i64>
// RUN: %run %t.tnm --function=power --input=i64=3 --expected_output=i64=3486784401
func.func @power(%x: tensor<i64>) -> tensor<i64> {
  %start = stablehlo.constant dense<1> : tensor<i64>
  %0:2 = stablehlo.while(%i = %start, %product = %x) : tensor<i64>, tensor<i64>
  cond {
    %end = stablehlo.constant dense<20> : tensor<i64>
    %go = stablehlo.compare LT, %i, %end : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %i, %start : tensor<i64>
    %grown = stablehlo.multiply %product, %x : tensor<i64>
    stablehlo.return %next, %grown : tensor<i64>, tensor<i64>
  }
  return %0#1 : tensor<i64>
}

// Sums grow over the trips: the 60th Fibonacci number, and 60 steps of 10^8.
// CHECK-LABEL: @sums
// CHECK: stablehlo.while({{.*}}) : tensor<i32>, tensor<i64>, tensor<i64>, tensor<i64>
// RUN: %run %t.tnm --function=sums --expected_output=i64=1548008755920 --expected_output=i64=6000000000
func.func @sums() -> (tensor<i64>, tensor<i64>) {
  %start = stablehlo.constant dense<0> : tensor<i32>
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %nothing = stablehlo.constant dense<0> : tensor<i64>
  %0:4 = stablehlo.while(%i = %start, %a = %zero, %b = %one, %total = %nothing) : tensor<i32>, tensor<i64>, tensor<i64>, tensor<i64>
  cond {
    %end = stablehlo.constant dense<60> : tensor<i32>
    %go = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %step = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %step : tensor<i32>
    %sum = stablehlo.add %a, %b : tensor<i64>
    %much = stablehlo.constant dense<100000000> : tensor<i64>
    %more = stablehlo.add %total, %much : tensor<i64>
    stablehlo.return %next, %b, %sum, %more : tensor<i32>, tensor<i64>, tensor<i64>, tensor<i64>
  }
  return %0#1, %0#3 : tensor<i64>, tensor<i64>
}

// CHECK-LABEL: @random(%arg0: tensor<2xui64>) -> tensor<4xui64>
func.func @random(%state: tensor<2xui64>) -> tensor<4xui64> {
  %0:2 = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui64>)
  return %0#1 : tensor<4xui64>
}
