// Mistakes in custom syntax and in the text of attributes.
// RUN: tenon opt %s --split-input-file --verify-diagnostics

func.func @keyword(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected 'dims ='}}
  %0 = stablehlo.reverse %x : tensor<2xf32>
  return
}

// -----

func.func @case(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected comparison_direction and one of EQ, NE, GE, GT, LE, LT, found 'comparison_direction LESS'}}
  %0 = stablehlo.compare LESS, %x, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  return
}

// -----

func.func @short_types(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected the predicate's type and the result's, or '(operands) -> result'}}
  %0 = stablehlo.select %x, %x, %x : tensor<2xf32>
  return
}

// -----

func.func @format(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected a format such as e5m10, found m2e2}}
  %0 = stablehlo.reduce_precision %x, format = m2e2 : tensor<2xf32>
  return
}

// -----

func.func @generic_only(%x: tensor<2xf32>) {
  // expected-error @+1 {{has only the generic syntax, with its name in quotes}}
  %0 = stablehlo.gather %x : tensor<2xf32>
  return
}

// -----

func.func @applies(%x: tensor<2xf32>) {
  // expected-error @+1 {{'applies' takes one tensor and one of stablehlo's add, and, maximum, minimum, multiply, or, xor}}
  %0 = stablehlo.reduce(%x init: %x) applies stablehlo.divide across dimensions = [] : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @field(%x: tensor<2xf32>) {
  // expected-error @+1 {{dot has no field 'lhs'}}
  %0 = stablehlo.negate %x {a = #stablehlo.dot<lhs = [0]>} : tensor<2xf32>
  return
}

// -----

func.func @letters(%x: tensor<2xf32>) {
  // expected-error @+1 {{[b, 1, f] lacks '0'}}
  %0 = stablehlo.negate %x {a = #stablehlo.conv<[b, 1, f]x[0, i, o]->[b, 0, f]>} : tensor<2xf32>
  return
}

// -----

func.func @attribute(%x: tensor<2xf32>) {
  // expected-error @+1 {{stablehlo has no attribute 'other'}}
  %0 = stablehlo.negate %x {a = #stablehlo.other<1>} : tensor<2xf32>
  return
}

// -----

func.func @type(%x: tensor<2xf32>) {
  // expected-error @+1 {{the types of stablehlo are token and future<tensor<...>>, not 'coin'}}
  %0 = stablehlo.create_token : !stablehlo.coin
  return
}
