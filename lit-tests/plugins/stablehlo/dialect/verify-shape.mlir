// Ops that move elements, by fixed amounts or by those that operands give.
// RUN: tenon opt %s --split-input-file --verify-diagnostics

func.func @broadcast(%a: tensor<2xf32>) {
  // expected-error @+1 {{dimension 0 of tensor<2xf32> cannot be broadcast to dimension 1 of tensor<2x3xf32>}}
  %0 = "stablehlo.broadcast_in_dim"(%a) {broadcast_dimensions = array<i64: 1>}
    : (tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @reshape(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{tensor<2x3xf32> has 6 elements, but tensor<5xf32> has 5}}
  %0 = "stablehlo.reshape"(%a)
    : (tensor<2x3xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @transpose(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{the permuted dimensions [1, 1] name dimension 1 twice}}
  %0 = "stablehlo.transpose"(%a) {permutation = array<i64: 1, 1>}
    : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @quantized_axis(%a: tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) {
  // expected-error @+1 {{the quantized dimension 0 of tensor<2x2x!quant.uniform<i8:f32:0,}}
  %0 = "stablehlo.transpose"(%a) {permutation = array<i64: 1, 0>}
    : (tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) -> tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 2.0}>>
  return
}

// -----

func.func @slice(%a: tensor<4xf32>) {
  // expected-error @+1 {{the range 2:5 is not within dimension 0 of tensor<4xf32>}}
  %0 = "stablehlo.slice"(%a) {start_indices = array<i64: 2>, limit_indices = array<i64: 5>, strides = array<i64: 1>}
    : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @concatenate(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{the result must have shape [5], but is tensor<6xf32>}}
  %0 = "stablehlo.concatenate"(%a, %b) {dimension = 0}
    : (tensor<2xf32>, tensor<3xf32>) -> tensor<6xf32>
  return
}

// -----

func.func @overflow(%a: tensor<4xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{would have a dimension of size 27670116110564327425, which does not fit in 64 bits}}
  %0 = "stablehlo.pad"(%a, %b) {edge_padding_low = array<i64: 0>, edge_padding_high = array<i64: 0>, interior_padding = array<i64: 9223372036854775807>}
    : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @constant_shape(%a: tensor<6xf32>) {
  %sizes = stablehlo.constant dense<[2, 4]> : tensor<2xi32>
  // expected-error @+1 {{tensor<6xf32> has 6 elements, which do not fill the shape [2, 4]}}
  %0 = "stablehlo.dynamic_reshape"(%a, %sizes)
    : (tensor<6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  return
}

// -----

func.func @constant_broadcast(%a: tensor<3xf32>) {
  %sizes = stablehlo.constant dense<4> : tensor<1xi32>
  // expected-error @+1 {{dimension 0 of tensor<3xf32> cannot be broadcast to dimension 0 of tensor<4xf32>}}
  %0 = "stablehlo.dynamic_broadcast_in_dim"(%a, %sizes) {broadcast_dimensions = array<i64: 0>}
    : (tensor<3xf32>, tensor<1xi32>) -> tensor<?xf32>
  return
}
