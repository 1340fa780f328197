// RUN: tenon opt --tenon-bufferize --tenon-gpu-lower-routines %s | FileCheck %s

module attributes {tenon.target = {workgroup_threads = 256, vector_bytes = 16}} {

// Equal calls share a kernel, which also gets a table of roots.
// CHECK-LABEL: func.func @fft(
// CHECK: tenon.constant
// CHECK-COUNT-2: tenon.launch {{.*}}kernel = @fft_0, writes = array<i1: false, true, false>
func.func @fft(%x: tensor<3x64xcomplex<f32>>) -> tensor<3x64xcomplex<f32>> {
  %y = "tenon.external"(%x) {name = "fft", parameters = array<i64: 1>} : (tensor<3x64xcomplex<f32>>) -> tensor<3x64xcomplex<f32>>
  %z = "tenon.external"(%y) {name = "fft", parameters = array<i64: 1>} : (tensor<3x64xcomplex<f32>>) -> tensor<3x64xcomplex<f32>>
  return %z : tensor<3x64xcomplex<f32>>
}

// The host checks dynamic sizes, as the routine would have.
// CHECK-LABEL: func.func @solve(
// CHECK: tenon.assert {{.*}}the tensors of triangular_solve do not fit: the sizes {0} and {1} must be equal
// CHECK: kernel = @triangular_solve_0
func.func @solve(%a: tensor<?x?xf32>, %b: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %x = "tenon.external"(%a, %b) {name = "triangular_solve", parameters = array<i64: 1, 1, 0, 0>}
    : (tensor<?x?xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  return %x : tensor<4x2xf32>
}

// A transform of dynamic length, and a matrix that is not square, are left to the runtime.
// CHECK-LABEL: func.func @left(
// CHECK: tenon.invoke {{.*}}name = "ifft"
// CHECK: tenon.invoke {{.*}}name = "cholesky"
func.func @left(%x: tensor<?xcomplex<f32>>, %a: tensor<2x3xf32>) -> (tensor<?xcomplex<f32>>, tensor<2x3xf32>) {
  %zero = arith.constant 0 : index
  %n = tensor.dim %x, %zero : tensor<?xcomplex<f32>>
  %y = "tenon.external"(%x, %n) {name = "ifft", parameters = array<i64: 1>} : (tensor<?xcomplex<f32>>, index) -> tensor<?xcomplex<f32>>
  %l:2 = "tenon.external"(%a) {name = "cholesky", parameters = array<i64: 1>} : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<i32>)
  return %y, %l#0 : tensor<?xcomplex<f32>>, tensor<2x3xf32>
}
}
