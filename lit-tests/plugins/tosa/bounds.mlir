// Sizes that disagree, and indices out of range.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=add --input='2xf32=1 2' --input=1xf32=10 --expected_output='2xf32=11 12'
// RUN: not %run %t.tnm --function=add --input=2xf32=1 --input=100000xf32=1 2>&1 | FileCheck %s --check-prefix=ADD
// ADD: bounds.mlir:[[@LINE+2]]:8: sizes 2 and 100000 must be equal
func.func @add(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = tosa.add %x, %y : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// RUN: not %run %t.tnm --function=product --input=1x2x100000xf32=1 --input=1x3x2xf32=1 2>&1 | FileCheck %s --check-prefix=PRODUCT
// PRODUCT: sizes 100000 and 3 must be equal
func.func @product(%x: tensor<1x2x?xf32>, %y: tensor<1x?x2xf32>) -> tensor<1x2x2xf32> {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %0 = tosa.matmul %x, %y, %zero, %zero : (tensor<1x2x?xf32>, tensor<1x?x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}

// An index is clamped, and an empty table gives zeros.
// RUN: %run %t.tnm --function=gather --input='1x3x1xf32=1 2 3' --input='1x2xi32=-2147483648 2147483647' --expected_output='1x2x1xf32=1 3'
// RUN: %run %t.tnm --function=gather --input=1x0x1xf32= --input='1x2xi32=0 9' --expected_output='1x2x1xf32=0 0'
func.func @gather(%x: tensor<1x?x1xf32>, %at: tensor<1x2xi32>) -> tensor<1x2x1xf32> {
  %0 = tosa.gather %x, %at : (tensor<1x?x1xf32>, tensor<1x2xi32>) -> tensor<1x2x1xf32>
  return %0 : tensor<1x2x1xf32>
}
