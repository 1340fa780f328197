// Products, convolutions and other linear algebra.
// RUN: tenon opt %s --split-input-file --verify-diagnostics

func.func @contracting(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) {
  // expected-error @+1 {{contracting dimension 1 of tensor<2x3xf32> has size 3, but dimension 0 of tensor<4x5xf32> has size 4}}
  %0 = "stablehlo.dot_general"(%a, %b) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}
    : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<2x5xf32>
  return
}

// -----

func.func @zero_point(%a: tensor<2x3xf32>, %b: tensor<3x5x!quant.uniform<i8:f32, 0.5:1>>) {
  // expected-error @+1 {{the zero points of tensor<3x5x!quant.uniform<i8:f32, 5.000000e-01:1>> must be 0}}
  %0 = "stablehlo.dot_general"(%a, %b) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}
    : (tensor<2x3xf32>, tensor<3x5x!quant.uniform<i8:f32, 0.5:1>>) -> tensor<2x5xf32>
  return
}

// -----

func.func @positions(%a: tensor<1x8x4xf32>, %b: tensor<3x4x2xf32>) {
  // expected-error @+1 {{the result must have shape [1, 6, 2], but is tensor<1x8x2xf32>}}
  %0 = "stablehlo.convolution"(%a, %b) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, batch_group_count = 1, feature_group_count = 1}
    : (tensor<1x8x4xf32>, tensor<3x4x2xf32>) -> tensor<1x8x2xf32>
  return
}

// -----

func.func @groups(%a: tensor<1x8x4xf32>, %b: tensor<3x4x2xf32>) {
  // expected-error @+1 {{the input has 2 features in a group, but the kernel takes 4}}
  %0 = "stablehlo.convolution"(%a, %b) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, batch_group_count = 1, feature_group_count = 2}
    : (tensor<1x8x4xf32>, tensor<3x4x2xf32>) -> tensor<1x6x2xf32>
  return
}

// -----

func.func @stride(%a: tensor<1x8x4xf32>, %b: tensor<3x4x2xf32>) {
  // expected-error @+1 {{'window_strides' must be positive, but is [0]}}
  %0 = "stablehlo.convolution"(%a, %b) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, batch_group_count = 1, feature_group_count = 1, window_strides = array<i64: 0>}
    : (tensor<1x8x4xf32>, tensor<3x4x2xf32>) -> tensor<1x6x2xf32>
  return
}

// -----

func.func @square(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{the last two dimensions of tensor<2x3xf32> must be those of a square matrix}}
  %0 = "stablehlo.cholesky"(%a)
    : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @fft(%a: tensor<8xf32>) {
  // expected-error @+1 {{the result must have shape [5], but is tensor<8xcomplex<f32>>}}
  %0 = "stablehlo.fft"(%a) {fft_type = #stablehlo<fft_type RFFT>, fft_length = array<i64: 8>}
    : (tensor<8xf32>) -> tensor<8xcomplex<f32>>
  return
}

// -----

func.func @features(%a: tensor<2x3xf32>, %b: tensor<3xf32>, %c: tensor<2xf32>) {
  // expected-error @+1 {{'offset' must have shape [3], but is tensor<2xf32>}}
  %0:3 = "stablehlo.batch_norm_training"(%a, %b, %c) {epsilon = 0.5 : f32, feature_index = 1}
    : (tensor<2x3xf32>, tensor<3xf32>, tensor<2xf32>) -> (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>)
  return
}

// -----

func.func @state(%a: tensor<3xui64>) {
  // expected-error @+1 {{the state of THREE_FRY is 2 ui64 and that of PHILOX 2 or 3, but THREE_FRY has tensor<3xui64>}}
  %0:2 = "stablehlo.rng_bit_generator"(%a) {rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>}
    : (tensor<3xui64>) -> (tensor<3xui64>, tensor<2xui32>)
  return
}
