// RUN: tenon opt %s --tenon-stablehlo-expand-quantized | FileCheck %s --implicit-check-not=quant.uniform
// RUN: %compile %s -o %t.tnm

!half = !quant.uniform<i8:f32, 0.5:-1>
!coarse = !quant.uniform<i8:f32, 2.0:3>

// x / 0.5 - 1 is -0.5, 0.5, 1.5 and beyond each end. Ties go to the even integer, after the zero point is added.
// RUN: %run %t.tnm --function=store --input='5xf32=0.25 0.75 1.25 100 -100' --expected_output='5xi8=0 0 2 127 -128'
// CHECK-LABEL: @store(%arg0: tensor<5xf32>) -> tensor<5xi8>
// CHECK: chlo.broadcast_divide
// CHECK: chlo.broadcast_add
// CHECK: stablehlo.clamp
// CHECK: stablehlo.round_nearest_even
func.func @store(%x: tensor<5xf32>) -> tensor<5x!half> {
  %0 = stablehlo.uniform_quantize %x : (tensor<5xf32>) -> tensor<5x!half>
  return %0 : tensor<5x!half>
}

// 127 stands for 64 and 4 for 2, and their sum is stored as 66 / 2 + 3. The difference 127 + 1 does not fit in an i8.
// RUN: %run %t.tnm --function=sum --input='2xi8=127 -5' --input='2xi8=4 3' --expected_output='2xi8=36 2'
func.func @sum(%x: tensor<?x!half>, %y: tensor<?x!coarse>) -> tensor<?x!coarse> {
  %0 = stablehlo.add %x, %y : (tensor<?x!half>, tensor<?x!coarse>) -> tensor<?x!coarse>
  return %0 : tensor<?x!coarse>
}

// CHECK-LABEL: @moved
// CHECK-NEXT: %0 = stablehlo.reverse %arg0, dims = [0] : tensor<2xi8>
// CHECK-NEXT: return %0
func.func @moved(%x: tensor<2x!half>) -> tensor<2x!half> {
  %0 = stablehlo.reverse %x, dims = [0] : tensor<2x!half>
  return %0 : tensor<2x!half>
}

// The weights stand for [0.5 8][1.5 16].
// RUN: %run %t.tnm --function=weights --input='1x2xf32=2 10' --expected_output='1x2xf32=16 176'
!by_column = !quant.uniform<i4:f32:1, {0.5, 4.0}>
func.func @weights(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %w = "stablehlo.constant"() {value = dense<[[1, 2], [3, 4]]> : tensor<2x2xi4>} : () -> tensor<2x2x!by_column>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x2xf32>, tensor<2x2x!by_column>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// RUN: %run %t.tnm --function=rows --input='2x2xui8=200 0 200 0' --expected_output='2x2xf32=72 -128 100 0'
!by_row = !quant.uniform<u8:f32:0, {1.0:128, 0.5}>
func.func @rows(%x: tensor<2x2x!by_row>) -> tensor<2x2xf32> {
  %0 = stablehlo.uniform_dequantize %x : (tensor<2x2x!by_row>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// Three times 64, in an accumulator that is wider and has its own scale.
// RUN: %run %t.tnm --function=total --input='3xi8=127' --input='i8=-1' --expected_output='i32=768'
!wide = !quant.uniform<i32:f32, 0.25>
func.func @total(%x: tensor<3x!half>, %zero: tensor<!half>) -> tensor<!wide> {
  %0 = stablehlo.reduce(%x init: %zero) across dimensions = [0] : (tensor<3x!half>, tensor<!half>) -> tensor<!wide>
  reducer(%a: tensor<!wide>, %b: tensor<!wide>) {
    %sum = stablehlo.add %a, %b : tensor<!wide>
    stablehlo.return %sum : tensor<!wide>
  }
  return %0 : tensor<!wide>
}

// 7 stands for 4 and 3 for 2 on the left, and 4 for 2 on the right.
// RUN: %run %t.tnm --function=greater --input='2xi8=7 3' --input='2xi8=4' --expected_output='2xi1=1 0'
func.func @greater(%x: tensor<2x!half>, %y: tensor<2x!coarse>) -> tensor<2xi1> {
  %0 = stablehlo.compare GT, %x, %y, SIGNED : (tensor<2x!half>, tensor<2x!coarse>) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}
