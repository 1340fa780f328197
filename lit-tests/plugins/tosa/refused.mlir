// What is unsupported or invalid is refused at its line, also where only the inferred shapes show it.
// RUN: tenon opt %s --tenon-tosa-to-core --split-input-file --verify-diagnostics

func.func @unsigned_order(%a: tensor<2xui8>) -> tensor<2xui8> {
  // expected-error @+1 {{'tosa.maximum' is not supported on unsigned integers}}
  %y = tosa.maximum %a, %a : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>
  return %y : tensor<2xui8>
}

// -----

// expected-error @+1 {{'tosa.variable' is not supported}}
tosa.variable @count = dense<0> : tensor<i32>

// -----

func.func @shape_arithmetic(%x: tensor<?x1xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{'tosa.dim' is not supported}}
  %shape = tosa.dim %x {axis = 0 : i32} : (tensor<?x1xf32>) -> !tosa.shape<1>
  %y = tosa.reshape %x, %shape : (tensor<?x1xf32>, !tosa.shape<1>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @float_op_on_integers(%x: tensor<2xi32>) -> tensor<2xi32> {
  // expected-error @+1 {{'tosa.exp' is not supported on i32}}
  %y = tosa.exp %x : (tensor<2xi32>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}

// -----

func.func @odd_width(%x: tensor<2xi32>) -> tensor<2xi32> {
  // expected-error @+1 {{'tosa.cast' is not supported on tensor<2xi24>}}
  %narrow = tosa.cast %x : (tensor<2xi32>) -> tensor<2xi24>
  %y = tosa.cast %narrow : (tensor<2xi24>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}

// -----

// expected-error @+1 {{'func.func' is not supported on 48-bit tensors}}
func.func @wide_argument(%x: tensor<2xi48>) -> tensor<2xi32> {
  %y = tosa.cast %x : (tensor<2xi48>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}

// -----

func.func @unranked_argument(%x: tensor<*xf32>) -> tensor<*xf32> {
  // expected-error @+1 {{'tosa.abs' is not supported on a tensor whose rank is not known}}
  %y = tosa.abs %x : (tensor<*xf32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// -----

func.func @sparse() -> tensor<2xf32> {
  // expected-error @+1 {{'tosa.const' is not supported unless its values are 'dense'}}
  %y = "tosa.const"() <{values = sparse<[[1]], [2.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @inferred_axis(%x: tensor<2xf32>) -> tensor<*xf32> {
  %unranked = tosa.abs %x : (tensor<2xf32>) -> tensor<*xf32>
  // expected-error @+1 {{in 'tosa.reverse': a tensor<2xf32> has no axis 1}}
  %y = tosa.reverse %unranked {axis = 1 : i32} : (tensor<*xf32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// -----

func.func @inferred_rank(%x: tensor<2xf32>) -> tensor<*xf32> {
  %unranked = tosa.abs %x : (tensor<2xf32>) -> tensor<*xf32>
  // expected-error @+1 {{in 'tosa.max_pool2d': operand 0 must have rank 4, and is a tensor<2xf32>}}
  %y = tosa.max_pool2d %unranked {kernel = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>} : (tensor<*xf32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// -----

func.func @inferred_sizes(%x: tensor<2xf32>, %y: tensor<3xf32>) -> tensor<?xf32> {
  %open = tosa.abs %x : (tensor<2xf32>) -> tensor<?xf32>
  // expected-error @+1 {{in 'tosa.add': sizes 2 and 3 must be equal, or one of them 1}}
  %sum = tosa.add %open, %y : (tensor<?xf32>, tensor<3xf32>) -> tensor<?xf32>
  return %sum : tensor<?xf32>
}

// -----

func.func @slice_outside(%x: tensor<4xf32>) -> tensor<2xf32> {
  %start = tosa.const_shape {values = dense<3> : tensor<1xindex>} : () -> !tosa.shape<1>
  %size = tosa.const_shape {values = dense<2> : tensor<1xindex>} : () -> !tosa.shape<1>
  %open = tosa.identity %x : (tensor<4xf32>) -> tensor<?xf32>
  // expected-error @+1 {{in 'tosa.slice': a slice up to 5 leaves a dimension of size 4}}
  %y = tosa.slice %open, %start, %size : (tensor<?xf32>, !tosa.shape<1>, !tosa.shape<1>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @short_table(%x: tensor<4xi8>, %table: tensor<255xi8>) -> tensor<4xi8> {
  // expected-error @+1 {{in 'tosa.table': sizes 255 and 256 must be equal}}
  %y = tosa.table %x, %table : (tensor<4xi8>, tensor<255xi8>) -> tensor<4xi8>
  return %y : tensor<4xi8>
}

// -----

func.func @huge(%x: tensor<1099511627776xi8>) -> tensor<?xi8> {
  %multiples = tosa.const_shape {values = dense<1099511627776> : tensor<1xindex>} : () -> !tosa.shape<1>
  // expected-error @+1 {{in 'tosa.tile': 1099511627776 x 1099511627776 is over the limit of 2^48 elements}}
  %y = tosa.tile %x, %multiples : (tensor<1099511627776xi8>, !tosa.shape<1>) -> tensor<?xi8>
  return %y : tensor<?xi8>
}
