// Elementwise ops.
// RUN: tenon opt %s --split-input-file --verify-diagnostics

func.func @shapes_clash_behind_a_dynamic_size(%a: tensor<2xf32>, %b: tensor<?xf32>) {
  // expected-error @+1 {{the operands and the result must have one shape, but tensor<2xf32> and tensor<3xf32> differ}}
  %0 = "stablehlo.add"(%a, %b)
    : (tensor<2xf32>, tensor<?xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @elements(%a: tensor<f32>, %b: tensor<f64>) {
  // expected-error @+1 {{the operands and the result must have one element type, but f32 and f64 differ}}
  %0 = "stablehlo.multiply"(%a, %b)
    : (tensor<f32>, tensor<f64>) -> tensor<f32>
  return
}

// -----

func.func @beyond_bound(%a: tensor<?xf32, #stablehlo.bounds<4>>) {
  // expected-error @+1 {{the operands and the result must have one shape, but tensor<?xf32, #stablehlo.bounds<4>> and tensor<5xf32> differ}}
  %0 = "stablehlo.negate"(%a)
    : (tensor<?xf32, #stablehlo.bounds<4>>) -> tensor<5xf32>
  return
}

// -----

func.func @abs(%a: tensor<complex<f32>>) {
  // expected-error @+1 {{the result must have elements of type f32, but is tensor<f64>}}
  %0 = "stablehlo.abs"(%a)
    : (tensor<complex<f32>>) -> tensor<f64>
  return
}

// -----

func.func @compare(%a: tensor<ui8>, %b: tensor<ui8>) {
  // expected-error @+1 {{cannot compare elements of type ui8 as SIGNED}}
  %0 = "stablehlo.compare"(%a, %b) {comparison_direction = #stablehlo<comparison_direction LT>, compare_type = #stablehlo<comparison_type SIGNED>}
    : (tensor<ui8>, tensor<ui8>) -> tensor<i1>
  return
}

// -----

func.func @select(%a: tensor<3xi1>, %b: tensor<2xf32>, %c: tensor<2xf32>) {
  // expected-error @+1 {{the choices, the result and a predicate that is not a scalar must have one shape, but tensor<3xi1> and tensor<2xf32> differ}}
  %0 = "stablehlo.select"(%a, %b, %c)
    : (tensor<3xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @bitcast(%a: tensor<3xf32>) {
  // expected-error @+1 {{the tensor that has the bits of tensor<3xf32> must have shape [3, 4], but is tensor<3x2xi8>}}
  %0 = "stablehlo.bitcast_convert"(%a)
    : (tensor<3xf32>) -> tensor<3x2xi8>
  return
}

// -----

func.func @quantize(%a: tensor<f64>) {
  // expected-error @+1 {{the operand expresses f64, but the result f32}}
  %0 = "stablehlo.uniform_quantize"(%a)
    : (tensor<f64>) -> tensor<!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

func.func @broadcasting(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{the shapes [1, 2] and [2, 3] do not broadcast}}
  %0 = "chlo.broadcast_add"(%a, %b)
    : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}
