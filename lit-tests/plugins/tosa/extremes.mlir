// Values and forms on which a lowering easily goes wrong. `tools/python/tests/tosa` has every op.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=maximum --input=2xf32=-inf,-inf | FileCheck %s --check-prefix=MAXIMUM
// MAXIMUM: 1xf32=-INF
func.func @maximum(%x: tensor<2xf32>) -> tensor<1xf32> {
  %y = tosa.reduce_max %x {axis = 0 : i32} : (tensor<2xf32>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}

// RUN: %run %t.tnm --function=truth --expected_output=f32=1
func.func @truth() -> tensor<f32> {
  %true = "tosa.const"() <{values = dense<true> : tensor<i1>}> : () -> tensor<i1>
  %y = tosa.cast %true : (tensor<i1>) -> tensor<f32>
  return %y : tensor<f32>
}

// The first sample lies before the first pixel.
// RUN: %run %t.tnm --function=bilinear --input=1x1x2x1xi8=0,8 --expected_output=1x1x4x1xi32=0,8,24,32
func.func @bilinear(%x: tensor<1x1x2x1xi8>) -> tensor<1x1x4x1xi32> {
  %scale = tosa.const_shape {values = dense<[1, 1, 4, 2]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %offset = tosa.const_shape {values = dense<[0, -1]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %border = tosa.const_shape {values = dense<[0, 1]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %y = tosa.resize %x, %scale, %offset, %border {mode = BILINEAR}
    : (tensor<1x1x2x1xi8>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x1x4x1xi32>
  return %y : tensor<1x1x4x1xi32>
}

// (x - 1) * (5 - 2) + 100, and only the bias over the padding.
// RUN: %run %t.tnm --function=one_tap --input=1x1x2x1xi8=-128,127 --expected_output=1x1x4x1xi32=100,-287,478,100
func.func @one_tap(%x: tensor<1x1x2x1xi8>) -> tensor<1x1x4x1xi32> {
  %weight = "tosa.const"() <{values = dense<5> : tensor<1x1x1x1xi8>}> : () -> tensor<1x1x1x1xi8>
  %bias = "tosa.const"() <{values = dense<100> : tensor<1xi32>}> : () -> tensor<1xi32>
  %one = "tosa.const"() <{values = dense<1> : tensor<1xi8>}> : () -> tensor<1xi8>
  %two = "tosa.const"() <{values = dense<2> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.depthwise_conv2d %x, %weight, %bias, %one, %two {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 1, 1>, stride = array<i64: 1, 1>}
    : (tensor<1x1x2x1xi8>, tensor<1x1x1x1xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x1x4x1xi32>
  return %y : tensor<1x1x4x1xi32>
}

// RUN: %run %t.tnm --function=mean --input=1x2x3x1xf32=1,2,3,4,5,6 --expected_output=1x1x3x1xf32=2.5,3,4
// RUN: not %run %t.tnm --function=mean --input=1x1x3x1xf32=1 2>&1 | FileCheck %s --check-prefix=MEAN
// MEAN: in 'tosa.avg_pool2d' at extremes.mlir:[[@LINE+3]]:8: a window of 2 does not fit a padded size of 1
func.func @mean(%x: tensor<?x?x?x?xf32>) -> tensor<?x?x?x?xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.avg_pool2d %x, %zero, %zero {acc_type = f32, kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 1, 0>, stride = array<i64: 1, 1>}
    : (tensor<?x?x?x?xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x?x?x?xf32>
  return %y : tensor<?x?x?x?xf32>
}

// Two ops in a row are not one: the first loses what the second cannot bring back.
// RUN: %run %t.tnm --function=round_trips --input=3xf32=-1,1.5,300 | FileCheck %s --check-prefix=TRIPS
// TRIPS: 3xf32=-1 2 127
// TRIPS: 3xf32={{-?NAN}} 1.5
// TRIPS: 3xf32=5 5 5
func.func @round_trips(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {
  %narrow = tosa.cast %x : (tensor<3xf32>) -> tensor<3xi8>
  %wide = tosa.cast %narrow : (tensor<3xi8>) -> tensor<3xf32>
  %log = tosa.log %x : (tensor<3xf32>) -> tensor<3xf32>
  %exp = tosa.exp %log : (tensor<3xf32>) -> tensor<3xf32>
  %low = tosa.clamp %x {min_val = 0.0 : f32, max_val = 1.0 : f32} : (tensor<3xf32>) -> tensor<3xf32>
  %high = tosa.clamp %low {min_val = 5.0 : f32, max_val = 6.0 : f32} : (tensor<3xf32>) -> tensor<3xf32>
  return %wide, %exp, %high : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
}

// A product with a constant zero is NaN for an infinity, also where it is fused with a sum.
// RUN: %run %t.tnm --function=times_zero --input=2xf32=inf,3 | FileCheck %s --check-prefix=ZERO
// ZERO: 2xf32={{-?NAN}} 3
func.func @times_zero(%x: tensor<2xf32>) -> tensor<2xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %product = tosa.mul %x, %zero, %shift : (tensor<2xf32>, tensor<1xf32>, tensor<1xi8>) -> tensor<2xf32>
  %y = tosa.add %product, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
