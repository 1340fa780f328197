// A widened negative number stays negative, on every device.
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --input="3xi32=-1 0 2" --expected_output="3xi1=0 1 1" --expected_output="3xi1=1 0 0"

func.func @main(%x: tensor<3xi32>) -> (tensor<3xi1>, tensor<3xi1>) {
  %wide = arith.extsi %x : tensor<3xi32> to tensor<3xi64>
  %zero = arith.constant dense<0> : tensor<3xi64>
  %0 = arith.cmpi sge, %wide, %zero : tensor<3xi64>
  %1 = arith.cmpi slt, %wide, %zero : tensor<3xi64>
  return %0, %1 : tensor<3xi1>, tensor<3xi1>
}
