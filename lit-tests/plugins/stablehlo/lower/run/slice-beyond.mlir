// Slices whose known parts already leave their operand. Only the run tells whether they are empty or wrong.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=at_the_end --input='4xi32=1 2 3 4' --input=1xi32=4 --expected_output=0xi32
// RUN: not %run %t.tnm --function=at_the_end --input='4xi32=1 2 3 4' --input=1xi32=5 2>&1 | FileCheck %s
// CHECK: a slice ends at 5, in a dimension of size 4
func.func @at_the_end(%x: tensor<4xi32>, %limit: tensor<1xi32>) -> tensor<?xi32> {
  %four = stablehlo.constant dense<4> : tensor<1xi32>
  %one = stablehlo.constant dense<1> : tensor<1xi32>
  %0 = stablehlo.real_dynamic_slice %x, %four, %limit, %one
    : (tensor<4xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// RUN: not %run %t.tnm --function=too_long --input='4xi32=1 2 3 4' --input=1xi32=5 2>&1 | FileCheck %s
func.func @too_long(%x: tensor<4xi32>, %limit: tensor<1xi32>) -> tensor<5xi32> {
  %zero = stablehlo.constant dense<0> : tensor<1xi32>
  %one = stablehlo.constant dense<1> : tensor<1xi32>
  %0 = stablehlo.real_dynamic_slice %x, %zero, %limit, %one
    : (tensor<4xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
  return %0 : tensor<5xi32>
}
