// RUN: tenon opt %s --split-input-file --verify-diagnostics --tenon-stablehlo-drop-bounds --tenon-stablehlo-refuse-undefined

func.func @shifted_floats(%x: tensor<2xf32>) {
  // expected-error @+1 {{stands for 'stablehlo.shift_left', which takes no tensor<2xf32>}}
  %0 = chlo.broadcast_shift_left %x, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @rows_as_elements(%x: tensor<3x2xf32>, %init: tensor<2xf32>) {
  // expected-error @+1 {{only with a body on tensors of rank 0, not on tensor<2xf32>}}
  %0 = stablehlo.reduce(%x init: %init) across dimensions = [0] : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<2xf32>
  reducer(%a: tensor<2xf32>, %b: tensor<2xf32>) {
    stablehlo.return %a : tensor<2xf32>
  }
  return
}

// -----

// expected-error @+1 {{tensor<*xf32> has no rank}}
func.func @unranked(%x: tensor<*xf32>) {
  return
}

// -----

func.func @size_from_nowhere(%x: tensor<f32>) {
  // expected-error @+1 {{nothing gives the size of dimension 0}}
  %0 = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> tensor<?xf32, #stablehlo.bounds<5>>
  return
}

// -----

// expected-error @+1 {{cannot take or return !stablehlo.future<tensor<f32>>}}
func.func @pending(%x: !stablehlo.future<tensor<f32>>) {
  return
}

// -----

func.func @complex_bessel(%x: tensor<complex<f32>>) {
  // expected-error @+1 {{defined only for real numbers}}
  %0 = chlo.bessel_i1e %x : tensor<complex<f32>> -> tensor<complex<f32>>
  return
}
