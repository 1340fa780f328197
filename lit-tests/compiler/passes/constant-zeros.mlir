// A constant zero is no identity and absorbs nothing, whatever a device's own compiler thinks. Results are compared by bits.
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --input="4xf32=0 -0 -3 inf" --input="4xi1=1 0 1 0" \
// RUN:   --expected_output="4xi32=0 0 -1069547520 2139095040" --expected_output="4xi32=0 0 1077936128 -8388608" \
// RUN:   --expected_output="3xi32=0 -2147483648 -2147483648" --expected_output="4xf32=0 0 0 nan" \
// RUN:   --expected_output="4xi32=-1082130432 0 -1082130432 0"

func.func @main(%x: tensor<4xf32>, %mask: tensor<4xi1>)
    -> (tensor<4xi32>, tensor<4xi32>, tensor<3xi32>, tensor<4xf32>, tensor<4xi32>) {
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %minus_one = arith.constant dense<-1.0> : tensor<4xf32>
  %sum = arith.addf %x, %zero : tensor<4xf32>
  %difference = arith.subf %zero, %x : tensor<4xf32>
  %product = arith.mulf %x, %zero : tensor<4xf32>
  %finite = tensor.extract_slice %product[0] [3] [1] : tensor<4xf32> to tensor<3xf32>
  %chosen = arith.select %mask, %minus_one, %zero : tensor<4xi1>, tensor<4xf32>
  %0 = arith.bitcast %sum : tensor<4xf32> to tensor<4xi32>
  %1 = arith.bitcast %difference : tensor<4xf32> to tensor<4xi32>
  %2 = arith.bitcast %finite : tensor<3xf32> to tensor<3xi32>
  %3 = arith.bitcast %chosen : tensor<4xf32> to tensor<4xi32>
  return %0, %1, %2, %product, %3 : tensor<4xi32>, tensor<4xi32>, tensor<3xi32>, tensor<4xf32>, tensor<4xi32>
}
