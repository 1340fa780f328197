// The custom calls of linear algebra that JAX writes for GPUs and TPUs, and those whose factors must be left out.
// `tools/python/tests/test_exports.py` compares all of them with JAX.
// REQUIRES: linear-algebra
// RUN: %compile %s -o %t.tnm

!matrix = tensor<2x2xf32>
!pair = tensor<2xf32>
!info = tensor<i32>

// [[4, 2], [2, 10]] = L L^T with L = [[2, 0], [1, 3]]. For LU, the rows stay, and the permutation is that of [1, 1].
// RUN: %run %t.tnm --function=factors --input='2x2xf32=4 2 2 10' --input='2xi32=1 1' \
// RUN:   --expected_output='2x2xf32=2 0 1 3' --expected_output='2x2xf32=4 2 0.5 9' --expected_output='3xi32=1 0 2' \
// RUN:   --expected_output='2xi32=0 1' --expected_output='2xf32=0 0'
func.func @factors(%a: !matrix, %pivots: tensor<2xi32>) -> (!matrix, !matrix, tensor<3xi32>, tensor<2xi32>, !pair) {
  %0:2 = stablehlo.custom_call @cusolver_potrf_ffi(%a) {mhlo.backend_config = {lower = true}}
    : (!matrix) -> (!matrix, !info)
  %1:3 = stablehlo.custom_call @hipsolver_getrf_ffi(%a) : (!matrix) -> (!matrix, tensor<2xi32>, !info)
  %2 = stablehlo.custom_call @cu_lu_pivots_to_permutation(%pivots) : (tensor<2xi32>) -> tensor<3xi32>
  %3:3 = stablehlo.custom_call @LuDecomposition(%a) : (!matrix) -> (!matrix, tensor<2xi32>, tensor<2xi32>)
  %4 = stablehlo.custom_call @AllocateBuffer() : () -> !pair
  return %0#0, %1#0, %2, %3#1, %4 : !matrix, !matrix, tensor<3xi32>, tensor<2xi32>, !pair
}

// [[0, -4], [1, 0]] has the eigenvector [2, -i] / sqrt(5) for 2i. cuSOLVER's two columns are its two parts.
// RUN: %run %t.tnm --function=packed --input='2x2xf32=0 -4 1 0' \
// RUN:   --expected_output='2xcomplex<f32>=0+2j 0-2j' --expected_output='2x2xf32=0.894427 0 0 -0.447214'
func.func @packed(%a: !matrix) -> (tensor<2xcomplex<f32>>, !matrix) {
  %0:5 = stablehlo.custom_call @cusolver_geev_ffi(%a) {mhlo.backend_config = {left = false, right = true}}
    : (!matrix) -> (!matrix, tensor<2xcomplex<f32>>, !matrix, !matrix, !info)
  return %0#1, %0#3 : tensor<2xcomplex<f32>>, !matrix
}

// A tall matrix of ones has the one singular value sqrt(3 * 10^7). The U that the call states would take 400 TB.
// RUN: %run %t.tnm --function=norm --input=f32=1 --expected_output='1xf32=5477.2256'
func.func @norm(%one: tensor<f32>) -> tensor<1xf32> {
  %a = stablehlo.broadcast_in_dim %one, dims = [] : (tensor<f32>) -> tensor<10000000x3xf32>
  %0:5 = stablehlo.custom_call @lapack_sgesdd_ffi(%a) {mhlo.backend_config = {mode = 78 : ui8}}
    : (tensor<10000000x3xf32>) -> (tensor<10000000x3xf32>, tensor<3xf32>, tensor<10000000x10000000xf32>, tensor<3x3xf32>, !info)
  %1 = stablehlo.slice %0#1 [0:1] : (tensor<3xf32>) -> tensor<1xf32>
  return %1 : tensor<1xf32>
}
