// RUN: tenon opt %s --tenon-stablehlo-change-widths | not grep 'f32'
// RUN: tenon opt %s --tenon-stablehlo-change-widths --iree-input-demote-f64-to-f32 --iree-input-promote-bf16-to-f32 | FileCheck %s
// RUN: %compile %s -o %t.kept.tnm
// RUN: %compile %s -o %t.tnm --iree-input-demote-f64-to-f32 --iree-input-promote-bf16-to-f32 2>&1 | count 0

// 2^30 + 1 is 2^30 in an f32.
// RUN: %run %t.kept.tnm --function=doubles --input=f64=1 --expected_output=f64=1
// RUN: %run %t.tnm --function=doubles --input=f64=1 --expected_output=f64=0
// CHECK-LABEL: @doubles(%arg0: tensor<f32> {tenon.declared = f64}) -> (tensor<f32> {tenon.declared = f64})
func.func @doubles(%x: tensor<f64>) -> tensor<f64> {
  %c = stablehlo.constant dense<1073741824.0> : tensor<f64>
  %0 = stablehlo.add %x, %c : tensor<f64>
  %1 = stablehlo.subtract %0, %c : tensor<f64>
  return %1 : tensor<f64>
}

// RUN: %run %t.tnm --function=complex --expected_output='complex<f64>=1.5-2j'
// CHECK-LABEL: @complex() -> (tensor<complex<f32>> {tenon.declared = complex<f64>})
// CHECK-NEXT: dense<(1.500000e+00,-2.000000e+00)> : tensor<complex<f32>>
func.func @complex() -> tensor<complex<f64>> {
  %c = stablehlo.constant dense<(1.5, -2.0)> : tensor<complex<f64>>
  return %c : tensor<complex<f64>>
}

// RUN: %run %t.tnm --function=halves --input='2xbf16=1' --expected_output='2xbf16=1 1'
// CHECK-LABEL: @halves(%arg0: tensor<2xf32> {tenon.declared = bf16})
// CHECK-NEXT: dense<[1.024000e+03, -5.000000e-01]> : tensor<2xf32>
func.func @halves(%x: tensor<2xbf16>) -> tensor<2xbf16> {
  %c = stablehlo.constant dense<[1024.0, -0.5]> : tensor<2xbf16>
  %0 = stablehlo.add %x, %c : tensor<2xbf16>
  %1 = stablehlo.subtract %0, %c : tensor<2xbf16>
  return %1 : tensor<2xbf16>
}

// A bitcast sees the declared format.
// RUN: %run %t.tnm --function=bits --input=bf16=1 --input=i16=16384 --expected_output=i16=16256 --expected_output=bf16=2
// CHECK-LABEL: @bits
// CHECK-NEXT: stablehlo.convert %arg0 : (tensor<f32>) -> tensor<bf16>
// CHECK-NEXT: stablehlo.bitcast_convert
// CHECK-NEXT: stablehlo.bitcast_convert
// CHECK-NEXT: stablehlo.convert {{.*}} : (tensor<bf16>) -> tensor<f32>
func.func @bits(%x: tensor<bf16>, %y: tensor<i16>) -> (tensor<i16>, tensor<bf16>) {
  %0 = stablehlo.bitcast_convert %x : (tensor<bf16>) -> tensor<i16>
  %1 = stablehlo.bitcast_convert %y : (tensor<i16>) -> tensor<bf16>
  return %0, %1 : tensor<i16>, tensor<bf16>
}

// RUN: %run %t.tnm --function=awaited --input='2xf64=3 4' --expected_output='1xf64=4'
func.func @awaited(%x: tensor<2xf64>) -> tensor<1xf64> {
  %0 = "stablehlo.async_start"(%x) ({
  ^bb0(%whole: tensor<2xf64>):
    %part = stablehlo.slice %whole [1:2] : (tensor<2xf64>) -> tensor<1xf64>
    stablehlo.return %part : tensor<1xf64>
  }) : (tensor<2xf64>) -> !stablehlo.future<tensor<1xf64>>
  %1 = "stablehlo.async_done"(%0) : (!stablehlo.future<tensor<1xf64>>) -> tensor<1xf64>
  return %1 : tensor<1xf64>
}
