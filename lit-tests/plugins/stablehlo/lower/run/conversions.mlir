// Conversions by value and by bits, and the orders of floats. The expected values are XLA's.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=saturate --input='8xf32=nan inf -inf 3e+09 -3e+09 -1.9 255.9 127.5' \
// RUN:   --expected_output='8xi32=0 2147483647 -2147483648 2147483647 -2147483648 -1 255 127' \
// RUN:   --expected_output='8xui32=0 4294967295 0 3000000000 0 0 255 127' \
// RUN:   --expected_output='8xi8=0 127 -128 127 -128 -1 127 127' --expected_output='8xui8=0 255 0 255 0 0 255 127' \
// RUN:   --expected_output='8xi1=1 1 1 1 1 1 1 1'
func.func @saturate(%x: tensor<8xf32>) -> (tensor<8xi32>, tensor<8xui32>, tensor<8xi8>, tensor<8xui8>, tensor<8xi1>) {
  %0 = stablehlo.convert %x : (tensor<8xf32>) -> tensor<8xi32>
  %1 = stablehlo.convert %x : (tensor<8xf32>) -> tensor<8xui32>
  %2 = stablehlo.convert %x : (tensor<8xf32>) -> tensor<8xi8>
  %3 = stablehlo.convert %x : (tensor<8xf32>) -> tensor<8xui8>
  %4 = stablehlo.convert %x : (tensor<8xf32>) -> tensor<8xi1>
  return %0, %1, %2, %3, %4 : tensor<8xi32>, tensor<8xui32>, tensor<8xi8>, tensor<8xui8>, tensor<8xi1>
}

// RUN: %run %t.tnm --function=extend --input='3xui8=0 128 255' --input='2xi1=1 0' \
// RUN:   --expected_output='3xi32=0 128 255' --expected_output='3xf32=0 128 255' --expected_output='3xi1=0 1 1' \
// RUN:   --expected_output='2xi32=1 0'
func.func @extend(%x: tensor<3xui8>, %p: tensor<2xi1>) -> (tensor<3xi32>, tensor<3xf32>, tensor<3xi1>, tensor<2xi32>) {
  %0 = stablehlo.convert %x : (tensor<3xui8>) -> tensor<3xi32>
  %1 = stablehlo.convert %x : (tensor<3xui8>) -> tensor<3xf32>
  %2 = stablehlo.convert %x : (tensor<3xui8>) -> tensor<3xi1>
  %3 = stablehlo.convert %p : (tensor<2xi1>) -> tensor<2xi32>
  return %0, %1, %2, %3 : tensor<3xi32>, tensor<3xf32>, tensor<3xi1>, tensor<2xi32>
}

// RUN: %run %t.tnm --function=widths --input='2xf32=1.5 -3.25' --input='2x4xui8=1 2 3 4 255 0 0 128' \
// RUN:   --expected_output='2x2xi16=0 16320 0 -16304' --expected_output='2xi32=67305985 -2147483393'
func.func @widths(%x: tensor<2xf32>, %bytes: tensor<2x4xui8>) -> (tensor<2x2xi16>, tensor<2xi32>) {
  %0 = stablehlo.bitcast_convert %x : (tensor<2xf32>) -> tensor<2x2xi16>
  %1 = stablehlo.bitcast_convert %bytes : (tensor<2x4xui8>) -> tensor<2xi32>
  return %0, %1 : tensor<2x2xi16>, tensor<2xi32>
}

// RUN: %run %t.tnm --function=complex_bits --input='1xcomplex<f64>=1-2j' \
// RUN:   --expected_output='1x2xcomplex<f32>=0+1.875j 0-2j' --expected_output='1xcomplex<f64>=1-2j'
func.func @complex_bits(%z: tensor<1xcomplex<f64>>) -> (tensor<1x2xcomplex<f32>>, tensor<1xcomplex<f64>>) {
  %0 = stablehlo.bitcast_convert %z : (tensor<1xcomplex<f64>>) -> tensor<1x2xcomplex<f32>>
  %1 = stablehlo.bitcast_convert %0 : (tensor<1x2xcomplex<f32>>) -> tensor<1xcomplex<f64>>
  return %0, %1 : tensor<1x2xcomplex<f32>>, tensor<1xcomplex<f64>>
}

// RUN: %run %t.tnm --function=fewer_bits --input='6xf32=1.125 1.375 -65519 1e-06 nan 3' \
// RUN:   --expected_output='6xf32=1 1.5 -inf 0 nan 3'
func.func @fewer_bits(%x: tensor<6xf32>) -> tensor<6xf32> {
  %0 = stablehlo.reduce_precision %x, format = e5m2 : tensor<6xf32>
  return %0 : tensor<6xf32>
}

// RUN: %run %t.tnm --function=orders --input='5xf32=-0 inf -2 nan -inf' --input='5xf32=0 nan -1 nan 1' \
// RUN:   --expected_output='5xi1=1 1 1 0 1' --expected_output='5xi1=0 0 1 0 1' --expected_output='5xi1=0 1 1 1 1' \
// RUN:   --expected_output='5xf32=0 nan -1 nan 1'
func.func @orders(%x: tensor<5xf32>, %y: tensor<5xf32>) -> (tensor<5xi1>, tensor<5xi1>, tensor<5xi1>, tensor<5xf32>) {
  %0 = stablehlo.compare LT, %x, %y, TOTALORDER : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xi1>
  %1 = stablehlo.compare LT, %x, %y, FLOAT : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xi1>
  %2 = stablehlo.compare NE, %x, %y : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xi1>
  %3 = stablehlo.maximum %x, %y : tensor<5xf32>
  return %0, %1, %2, %3 : tensor<5xi1>, tensor<5xi1>, tensor<5xi1>, tensor<5xf32>
}

// (x[i] + y[j]) * z[i] - 0.5, by that formula.
// RUN: %run %t.tnm --function=implicit --input='2x1xf32=1 2' --input='3xf32=10 20 30' --input='2xf32=5 7' \
// RUN:   --expected_output='2x3xf32=54.5 104.5 154.5 83.5 153.5 223.5'
func.func @implicit(%x: tensor<2x1xf32>, %y: tensor<3xf32>, %z: tensor<2xf32>) -> tensor<2x3xf32> {
  %0 = chlo.broadcast_add %x, %y : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %1 = chlo.broadcast_multiply %0, %z {broadcast_dimensions = array<i64: 0>}
    : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  %2 = "chlo.constant_like"(%1) {value = 0.5 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = stablehlo.subtract %1, %2 : tensor<2x3xf32>
  return %3 : tensor<2x3xf32>
}

// The specification drops the imaginary part before it looks for zero. With no mantissa there is no NaN, as in XLA.
// RUN: %run %t.tnm --function=dropped --input='2xcomplex<f32>=0+1j 1+0j' --input=f32=nan \
// RUN:   --expected_output='2xi1=0 1' --expected_output=f32=inf
func.func @dropped(%z: tensor<2xcomplex<f32>>, %x: tensor<f32>) -> (tensor<2xi1>, tensor<f32>) {
  %0 = stablehlo.convert %z : (tensor<2xcomplex<f32>>) -> tensor<2xi1>
  %1 = stablehlo.reduce_precision %x, format = e5m0 : tensor<f32>
  return %0, %1 : tensor<2xi1>, tensor<f32>
}

// PyTorch's exporters keep weights as resources.
// RUN: %run %t.tnm --function=resource --expected_output='2xf32=1 255'
func.func @resource() -> tensor<2xf32> {
  %0 = stablehlo.constant dense_resource<weights> : tensor<2xui8>
  %1 = stablehlo.convert %0 : (tensor<2xui8>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

{-# dialect_resources: {builtin: {weights: "0x0100000001FF"}} #-}
