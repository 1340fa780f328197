// Integer arithmetic at its edges. The expected values are XLA's.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=division --input='6xi32=7 -7 7 -2147483648 0 -9' --input='6xi32=2 2 0 -1 0 -4' \
// RUN:   --expected_output='6xi32=3 -3 -1 -2147483648 -1 2' --expected_output='6xi32=1 -1 7 0 0 -1'
func.func @division(%x: tensor<6xi32>, %y: tensor<6xi32>) -> (tensor<6xi32>, tensor<6xi32>) {
  %0 = stablehlo.divide %x, %y : tensor<6xi32>
  %1 = stablehlo.remainder %x, %y : tensor<6xi32>
  return %0, %1 : tensor<6xi32>, tensor<6xi32>
}

// RUN: %run %t.tnm --function=unsigned --input='4xui8=200 128 7 255' --input='4xui8=3 255 0 128' \
// RUN:   --expected_output='4xui8=66 0 255 1' --expected_output='4xui8=2 128 7 127' \
// RUN:   --expected_output='4xui8=200 255 7 255' --expected_output='4xi1=0 1 0 0'
func.func @unsigned(%x: tensor<4xui8>, %y: tensor<4xui8>) -> (tensor<4xui8>, tensor<4xui8>, tensor<4xui8>, tensor<4xi1>) {
  %0 = stablehlo.divide %x, %y : tensor<4xui8>
  %1 = stablehlo.remainder %x, %y : tensor<4xui8>
  %2 = stablehlo.maximum %x, %y : tensor<4xui8>
  %3 = stablehlo.compare LT, %x, %y : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xi1>
  return %0, %1, %2, %3 : tensor<4xui8>, tensor<4xui8>, tensor<4xui8>, tensor<4xi1>
}

// RUN: %run %t.tnm --function=shifts --input='6xi8=-100 -100 -100 100 1 -1' --input='6xi8=1 7 8 9 -1 0' \
// RUN:   --expected_output='6xi8=56 0 0 0 0 -1' --expected_output='6xi8=78 1 0 0 0 -1' \
// RUN:   --expected_output='6xi8=-50 -1 -1 0 0 -1'
func.func @shifts(%x: tensor<6xi8>, %n: tensor<6xi8>) -> (tensor<6xi8>, tensor<6xi8>, tensor<6xi8>) {
  %0 = stablehlo.shift_left %x, %n : tensor<6xi8>
  %1 = stablehlo.shift_right_logical %x, %n : tensor<6xi8>
  %2 = stablehlo.shift_right_arithmetic %x, %n : tensor<6xi8>
  return %0, %1, %2 : tensor<6xi8>, tensor<6xi8>, tensor<6xi8>
}

// RUN: %run %t.tnm --function=power --input='8xi32=2 -2 0 1 -1 -1 5 3' --input='8xi32=10 3 0 -5 -3 -4 -1 40' \
// RUN:   --expected_output='8xi32=1024 -8 1 1 -1 1 0 689956897'
func.func @power(%x: tensor<8xi32>, %y: tensor<8xi32>) -> tensor<8xi32> {
  %0 = stablehlo.power %x, %y : tensor<8xi32>
  return %0 : tensor<8xi32>
}

// RUN: %run %t.tnm --function=bits --input='4xi16=-32768 -3 0 300' --expected_output='4xi16=-32768 3 0 300' \
// RUN:   --expected_output='4xi16=-1 -1 0 1' --expected_output='4xi16=1 15 0 4' --expected_output='4xi16=0 0 16 7'
func.func @bits(%x: tensor<4xi16>) -> (tensor<4xi16>, tensor<4xi16>, tensor<4xi16>, tensor<4xi16>) {
  %0 = stablehlo.abs %x : tensor<4xi16>
  %1 = stablehlo.sign %x : tensor<4xi16>
  %2 = stablehlo.popcnt %x : tensor<4xi16>
  %3 = stablehlo.count_leading_zeros %x : tensor<4xi16>
  return %0, %1, %2, %3 : tensor<4xi16>, tensor<4xi16>, tensor<4xi16>, tensor<4xi16>
}

// (2^63 - 1)^2 = 2^126 - 2^64 + 1, and (-2^63)^2 = 2^126.
// RUN: %run %t.tnm --function=high_half --input='3xi64=9223372036854775807 -9223372036854775808 -1' \
// RUN:   --input='3xi64=9223372036854775807 -9223372036854775808 5' \
// RUN:   --expected_output='3xi64=4611686018427387903 4611686018427387904 -1'
func.func @high_half(%x: tensor<3xi64>, %y: tensor<3xi64>) -> tensor<3xi64> {
  %0 = chlo.mulhi %x, %y : tensor<3xi64>, tensor<3xi64> -> tensor<3xi64>
  return %0 : tensor<3xi64>
}

// Arithmetic that the host does wraps at its own width.
// RUN: %run %t.tnm --function=on_host --expected_output='i32=9' --expected_output='ui32=594013424'
func.func @on_host() -> (tensor<i32>, tensor<ui32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %count = stablehlo.constant dense<9> : tensor<i32>
  %factor = stablehlo.constant dense<1103515245> : tensor<ui32>
  %seven = stablehlo.constant dense<7> : tensor<ui32>
  %0:2 = stablehlo.while(%i = %zero, %x = %seven) : tensor<i32>, tensor<ui32> cond {
    %more = stablehlo.compare LT, %i, %count : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %product = stablehlo.multiply %x, %factor : tensor<ui32>
    %part = stablehlo.divide %product, %seven : tensor<ui32>
    %sum = stablehlo.add %product, %part : tensor<ui32>
    stablehlo.return %next, %sum : tensor<i32>, tensor<ui32>
  }
  return %0#0, %0#1 : tensor<i32>, tensor<ui32>
}
