// Fourier transforms and factorisations. The expected values are XLA's unless a comment says otherwise.
// REQUIRES: linear-algebra
// RUN: %compile %s -o %t.tnm

// Every axis is transformed, not only the last.
// RUN: %run %t.tnm --function=two_axes --input='2x3xf32=5 0 5 3 -4 7' \
// RUN:   --expected_output='2x2xcomplex<f32>=16+0j 4+13.8564j 4+0j 1-5.19615j' \
// RUN:   --expected_output='2x2xcomplex<f32>=6.25+2.16506j 3.75-2.16506j 3.75+4.76314j 2.25-4.76314j' \
// RUN:   --expected_output='2x3xf32=5 1.589457e-07 5 3 -4 7'
func.func @two_axes(%x: tensor<2x3xf32>) -> (tensor<2x2xcomplex<f32>>, tensor<2x2xcomplex<f32>>, tensor<2x3xf32>) {
  %0 = stablehlo.fft %x, type = RFFT, length = [2, 3] : (tensor<2x3xf32>) -> tensor<2x2xcomplex<f32>>
  %1 = stablehlo.fft %0, type = IFFT, length = [2, 2] : (tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>>
  %2 = stablehlo.fft %0, type = IRFFT, length = [2, 3] : (tensor<2x2xcomplex<f32>>) -> tensor<2x3xf32>
  return %0, %1, %2 : tensor<2x2xcomplex<f32>>, tensor<2x2xcomplex<f32>>, tensor<2x3xf32>
}

// Without `lower`, the factor is the upper one: [[2, 1], [0, 3]].
// RUN: %run %t.tnm --function=factor --input='2x2xf16=4 2 2 10' --input='2x1xf16=4 11' \
// RUN:   --expected_output='2x2xf16=2 1 0 3' --expected_output='2x1xf16=2 3'
func.func @factor(%a: tensor<2x2xf16>, %b: tensor<2x1xf16>) -> (tensor<2x2xf16>, tensor<2x1xf16>) {
  %0 = stablehlo.cholesky %a : tensor<2x2xf16>
  %1 = "stablehlo.triangular_solve"(%0, %b) {left_side = true, lower = false, unit_diagonal = false,
    transpose_a = #stablehlo<transpose TRANSPOSE>} : (tensor<2x2xf16>, tensor<2x1xf16>) -> tensor<2x1xf16>
  return %0, %1 : tensor<2x2xf16>, tensor<2x1xf16>
}

// The rows are exchanged, and then [[4, 8], [1, 5]] = [[1, 0], [0.25, 1]] [[4, 8], [0, 3]]. The solve takes the first
// of these factors: 76 is `L`, 78 is `N` and 85 is `U`.
// RUN: %run %t.tnm --function=lapack --input='2x2xf32=1 5 4 8' --input='2x1xf32=8 3' \
// RUN:   --expected_output='2x2xf32=4 8 0.25 3' --expected_output='2xi32=2 2' --expected_output='2x1xf32=8 1'
func.func @lapack(%a: tensor<2x2xf32>, %b: tensor<2x1xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<2x1xf32>) {
  %0:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%a) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<i32>)
  %1 = stablehlo.custom_call @lapack_strsm_ffi(%0#0, %b)
    {mhlo.backend_config = {diag = 85 : ui8, side = 76 : ui8, trans_x = 78 : ui8, uplo = 76 : ui8}}
    : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  return %0#0, %0#1, %1 : tensor<2x2xf32>, tensor<2xi32>, tensor<2x1xf32>
}
