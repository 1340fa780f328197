// Each part of an op against its row of the table.
// RUN: tenon opt %s --split-input-file --verify-diagnostics

func.func @operand_count(%a: tensor<f32>) {
  // expected-error @+1 {{must have the operands (lhs, rhs), but has 1}}
  %0 = "stablehlo.add"(%a)
    : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @uneven_groups(%a: tensor<2xf32>, %b: tensor<f32>, %c: tensor<f32>) {
  // expected-error @+1 {{must have the operands (inputs..., init_values...) in groups of equal length, but has 3}}
  %0 = "stablehlo.reduce"(%a, %b, %c) ({
  ^bb0(%x0: tensor<f32>, %x1: tensor<f32>):
    stablehlo.return %x0 : tensor<f32>
  }) {dimensions = array<i64: 0>}
    : (tensor<2xf32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @element_kind(%a: tensor<i32>) {
  // expected-error @+1 {{operand 'operand' must be a ranked tensor of floats, complex numbers or numbers quantized per tensor, but is tensor<i32>}}
  %0 = "stablehlo.sqrt"(%a)
    : (tensor<i32>) -> tensor<i32>
  return
}

// -----

func.func @odd_width(%a: tensor<i7>) {
  // expected-error @+1 {{operand 'operand' must be a ranked tensor of signed integers, unsigned integers, floats, complex numbers or numbers quantized per tensor, but is tensor<i7>}}
  %0 = "stablehlo.negate"(%a)
    : (tensor<i7>) -> tensor<i7>
  return
}

// -----

func.func @unranked(%a: tensor<*xf32>) {
  // expected-error @+1 {{operand 'operand' must be a ranked tensor of signed integers, unsigned integers, floats, complex numbers or numbers quantized per tensor, but is tensor<*xf32>}}
  %0 = "stablehlo.negate"(%a)
    : (tensor<*xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @rank(%a: tensor<2xf32>, %b: tensor<1xf32>) {
  // expected-error @+1 {{operand 'padding_value' must have rank 0, but is tensor<1xf32>}}
  %0 = "stablehlo.pad"(%a, %b)
    : (tensor<2xf32>, tensor<1xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @static_shape() {
  // expected-error @+1 {{result 'result' must have a static shape, but is tensor<?xf32>}}
  %0 = "stablehlo.iota"() {iota_dimension = 0}
    : () -> tensor<?xf32>
  return
}

// -----

func.func @missing_attribute(%a: tensor<f32>) {
  // expected-error @+1 {{needs the attribute 'permutation'}}
  %0 = "stablehlo.transpose"(%a)
    : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @attribute_kind() {
  // expected-error @+1 {{'iota_dimension' must be an i64}}
  %0 = "stablehlo.iota"() {iota_dimension = "0"}
    : () -> tensor<2xf32>
  return
}

// -----

func.func @region_count(%a: tensor<i1>) {
  // expected-error @+1 {{must have 2 regions, but has 0}}
  "stablehlo.if"(%a)
    : (tensor<i1>) -> ()
  return
}

// -----

func.func @empty_region(%a: tensor<i32>) {
  // expected-error @+1 {{region 0 must have one block, but has 0}}
  "stablehlo.case"(%a) ({})
    : (tensor<i32>) -> ()
  return
}

// -----

// expected-error @+1 {{tensor<2xf32, #stablehlo.bounds<4>> has a bound on a static dimension}}
func.func @bound(%a: tensor<2xf32, #stablehlo.bounds<4>>) {
  %0 = "stablehlo.negate"(%a)
    : (tensor<2xf32, #stablehlo.bounds<4>>) -> tensor<2xf32>
  return
}

// -----

func.func @scales(%a: tensor<3x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) {
  // expected-error @+1 {{tensor<3x!quant.uniform<i8:f32:0,}}
  %0 = "stablehlo.uniform_dequantize"(%a)
    : (tensor<3x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) -> tensor<3xf32>
  return
}
