// Products, convolutions and batch normalisation. The expected values are XLA's unless a comment says otherwise.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=batched --input='2x3x2xf32=5 2 5 7 1 -4 7 6 -1 1 4 -2' \
// RUN:   --input='3x2x2xf32=-1 6 -1 4 2 7 -1 7 5 8 -4 4' --expected_output='2x2x2xf32=10 73 11 67 7 41 1 23'
func.func @batched(%x: tensor<2x3x2xf32>, %y: tensor<3x2x2xf32>) -> tensor<2x2x2xf32> {
  %0 = stablehlo.dot_general %x, %y, batching_dims = [2] x [1], contracting_dims = [1] x [0]
    : (tensor<2x3x2xf32>, tensor<3x2x2xf32>) -> tensor<2x2x2xf32>
  return %0 : tensor<2x2x2xf32>
}

// RUN: %run %t.tnm --function=widening --input='3xui8=200 255 3' --input='3xui8=250 128 1' \
// RUN:   --expected_output='ui32=82643'
func.func @widening(%x: tensor<3xui8>, %y: tensor<3xui8>) -> tensor<ui32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0] : (tensor<3xui8>, tensor<3xui8>) -> tensor<ui32>
  return %0 : tensor<ui32>
}

// In bf16 the sum would stop at 256.
// RUN: %run %t.tnm --function=narrow --input='bf16=1' --expected_output='bf16=512'
func.func @narrow(%one: tensor<bf16>) -> tensor<bf16> {
  %x = stablehlo.broadcast_in_dim %one, dims = [] : (tensor<bf16>) -> tensor<512xbf16>
  %0 = stablehlo.dot %x, %x : (tensor<512xbf16>, tensor<512xbf16>) -> tensor<bf16>
  return %0 : tensor<bf16>
}

// Every optional attribute is left out.
// RUN: %run %t.tnm --function=defaults --input='1x4x2xf32=4 4 -3 7 -1 -4 -3 0' \
// RUN:   --input='2x2x2xf32=8 -3 -1 1 0 -4 3 1' --expected_output='1x3x2xf32=49 11 -43 16 -4 11'
func.func @defaults(%x: tensor<1x4x2xf32>, %k: tensor<2x2x2xf32>) -> tensor<1x3x2xf32> {
  %0 = "stablehlo.convolution"(%x, %k) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
    feature_group_count = 1 : i64, batch_group_count = 1 : i64}
    : (tensor<1x4x2xf32>, tensor<2x2x2xf32>) -> tensor<1x3x2xf32>
  return %0 : tensor<1x3x2xf32>
}

// RUN: %run %t.tnm --function=whole_window --input='1x1x3x5xf32=8 3 1 7 -4 -3 7 4 8 7 5 5 -1 -4 5' \
// RUN:   --input='2x2x1x2xf32=3 0 -4 -3 6 7 2 8' --expected_output='2x1x2x3xf32=-18 30 0 69 -9 0 -21 35 0 56 -28 0'
func.func @whole_window(%x: tensor<1x1x3x5xf32>, %k: tensor<2x2x1x2xf32>) -> tensor<2x1x2x3xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0, 1]x[1, 0, i, o]->[f, b, 1, 0],
    window = {stride = [2, 3], pad = [[-1, 2], [2, -1]], lhs_dilate = [2, 1], rhs_dilate = [1, 2], reverse = [1, 0]}
    {feature_group_count = 1 : i64, batch_group_count = 1 : i64}
    : (tensor<1x1x3x5xf32>, tensor<2x2x1x2xf32>) -> tensor<2x1x2x3xf32>
  return %0 : tensor<2x1x2x3xf32>
}

// RUN: %run %t.tnm --function=feature_groups --input='1x3x4xf32=2 -3 7 2 8 -3 8 -1 -1 3 7 -3' \
// RUN:   --input='2x2x4xf32=3 0 0 2 7 3 8 -1 0 4 0 2 -1 2 3 6' \
// RUN:   --expected_output='1x2x4xf32=-12 17 13 22 0 -7 -17 13'
func.func @feature_groups(%x: tensor<1x3x4xf32>, %k: tensor<2x2x4xf32>) -> tensor<1x2x4xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {}
    {feature_group_count = 2 : i64, batch_group_count = 1 : i64}
    : (tensor<1x3x4xf32>, tensor<2x2x4xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

// RUN: %run %t.tnm --function=batch_groups --input='4x1x3xf32=3 -4 1 5 3 -1 -4 2 8 1 2 4' \
// RUN:   --input='4x1x2xf32=4 -4 4 -1 4 7 8 -1' \
// RUN:   --expected_output='2x4x2xf32=28 -20 16 -17 -2 64 -34 8 8 16 17 13 18 36 6 12'
func.func @batch_groups(%x: tensor<4x1x3xf32>, %k: tensor<4x1x2xf32>) -> tensor<2x4x2xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {}
    {feature_group_count = 1 : i64, batch_group_count = 2 : i64}
    : (tensor<4x1x3xf32>, tensor<4x1x2xf32>) -> tensor<2x4x2xf32>
  return %0 : tensor<2x4x2xf32>
}

// RUN: %run %t.tnm --function=einsum --input='2x3xi32=2 6 7 1 5 -3' --input='2x3xi32=7 8 -3 7 8 2' \
// RUN:   --expected_output='2x2xi32=41 56 76 41'
func.func @einsum(%x: tensor<2x3xi32>, %y: tensor<2x3xi32>) -> tensor<2x2xi32> {
  %0 = stablehlo.einsum %x, %y, config = "ak,bk->ba" : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// Row 0 meets the first matrix, rows 1 and 2 the third, and row 3 none.
// RUN: %run %t.tnm --function=ragged_rows --input='4x2xf32=0 1 2 3 4 5 6 7' --input='3x2x1xf32=1 2 nan nan 10 20' \
// RUN:   --input='3xi32=1 0 2' --expected_output='4x1xf32=2 80 140 0'
func.func @ragged_rows(%x: tensor<4x2xf32>, %y: tensor<3x2x1xf32>, %sizes: tensor<3xi32>) -> tensor<4x1xf32> {
  %0 = "chlo.ragged_dot"(%x, %y, %sizes) {ragged_dot_dimension_numbers = #chlo.ragged_dot<
    lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0],
    rhs_group_dimensions = [0]>} : (tensor<4x2xf32>, tensor<3x2x1xf32>, tensor<3xi32>) -> tensor<4x1xf32>
  return %0 : tensor<4x1xf32>
}

// The first group sums over one column, and the second over the other two.
// RUN: %run %t.tnm --function=ragged_sums --input='2x3xf32=0 1 2 3 4 5' --input='3x1xf32=1 10 100' \
// RUN:   --input='2xi32=1 2' --expected_output='2x2x1xf32=0 3 210 540'
func.func @ragged_sums(%x: tensor<2x3xf32>, %y: tensor<3x1xf32>, %sizes: tensor<2xi32>) -> tensor<2x2x1xf32> {
  %0 = "chlo.ragged_dot"(%x, %y, %sizes) {ragged_dot_dimension_numbers = #chlo.ragged_dot<
    lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [1]>}
    : (tensor<2x3xf32>, tensor<3x1xf32>, tensor<2xi32>) -> tensor<2x2x1xf32>
  return %0 : tensor<2x2x1xf32>
}

// RUN: %run %t.tnm --function=batch_norm --input='2x2x2xf32=6 7 7 8 7 8 -2 -1' --input='2xf32=2 -1' \
// RUN:   --input='2x2x2xf32=1 8 4 2 5 4 3 8' \
// RUN:   --expected_output='2x2x2xf32=0 2 -1.872872 -2.091089 2 4 0.09108949 -0.1271284' \
// RUN:   --expected_output='2x2x2xf32=-10 -2.091089 -4 -0.7817822 -2 -1.218218 -6 -2.091089' \
// RUN:   --expected_output='2x2x2xf32=-5.5 7 -0.1636634 0.2182179 1 -2.5 0.5455447 -0.6000992' \
// RUN:   --expected_output='2xf32=3 -4.582576' --expected_output='2xf32=18 17'
func.func @batch_norm(%x: tensor<2x2x2xf32>, %s: tensor<2xf32>, %g: tensor<2x2x2xf32>)
    -> (tensor<2x2x2xf32>, tensor<2x2x2xf32>, tensor<2x2x2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %y, %mean, %var = "stablehlo.batch_norm_training"(%x, %s, %s) {epsilon = 0.5 : f32, feature_index = 1 : i64}
    : (tensor<2x2x2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2x2x2xf32>, tensor<2xf32>, tensor<2xf32>)
  %z = "stablehlo.batch_norm_inference"(%g, %s, %s, %mean, %var) {epsilon = 0.5 : f32, feature_index = 2 : i64}
    : (tensor<2x2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2x2x2xf32>
  %d:3 = "stablehlo.batch_norm_grad"(%x, %s, %mean, %var, %g) {epsilon = 0.5 : f32, feature_index = 1 : i64}
    : (tensor<2x2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2x2x2xf32>)
    -> (tensor<2x2x2xf32>, tensor<2xf32>, tensor<2xf32>)
  return %y, %z, %d#0, %d#1, %d#2 : tensor<2x2x2xf32>, tensor<2x2x2xf32>, tensor<2x2x2xf32>, tensor<2xf32>, tensor<2xf32>
}
