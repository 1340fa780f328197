// Each phase ends with a check, which reports what may not remain once, at its line.
// RUN: split-file %s %t
// RUN: not tenon compile %t/memref.mlir -o %t/out.tnm 2>&1 | FileCheck %s --check-prefix=INPUT --implicit-check-not=error:
// RUN: not tenon compile %t/scalar.mlir -o %t/out.tnm 2>&1 | FileCheck %s --check-prefix=SCALAR --implicit-check-not=error:
// RUN: not tenon compile %t/huge.mlir -o %t/out.tnm 2>&1 | FileCheck %s --check-prefix=HUGE --implicit-check-not=error:
// RUN: not tenon compile %t/recursive.mlir -o %t/out.tnm 2>&1 | FileCheck %s --check-prefix=CALL --implicit-check-not=error:
// RUN: not ls %t/out.tnm
// RUN: tenon opt --tenon-check-input %t/splat.mlir
// RUN: not tenon opt --tenon-check-optimized %t/splat.mlir 2>&1 | FileCheck %s --check-prefix=SPLAT --implicit-check-not=error:
// RUN: tenon opt --tenon-normalize --tenon-check-optimized %t/splat.mlir
// RUN: not tenon opt --tenon-normalize --tenon-check-dispatches %t/splat.mlir 2>&1 | FileCheck %s --check-prefix=GENERIC
// RUN: tenon opt --tenon-normalize --tenon-create-dispatches --tenon-check-dispatches %t/splat.mlir
// RUN: not tenon opt --tenon-normalize --tenon-create-dispatches --tenon-check-stream %t/splat.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DISPATCH

// INPUT: memref.mlir:2:8: error: memref.alloc is not supported
// INPUT: %m = memref.alloc()
// SCALAR: scalar.mlir:1:1: error: a public function takes and returns ranked tensors of numbers, and not f32
// HUGE: huge.mlir:1:1: error: tensor<4294967296x4294967296xf32> is larger than the limit of 2^48 bytes
// CALL: recursive.mlir:2:8: error: 'main' calls itself, and recursion is not supported
// SPLAT: splat.mlir:3:8: error: tensor.splat is not supported
// GENERIC: splat.mlir:3:8: error: linalg.generic is not supported
// DISPATCH: splat.mlir:3:8: error: tenon.dispatch is not supported

//--- memref.mlir
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %m = memref.alloc() : memref<f32>
  %v = memref.load %m[] : memref<f32>
  %0 = tensor.insert %v into %x[] : tensor<f32>
  return %0 : tensor<f32>
}
//--- scalar.mlir
func.func @main(%x: f32) -> f32 {
  return %x : f32
}
//--- huge.mlir
func.func @main() -> tensor<4294967296x4294967296xf32> {
  %e = tensor.empty() : tensor<4294967296x4294967296xf32>
  return %e : tensor<4294967296x4294967296xf32>
}
//--- recursive.mlir
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = func.call @main(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
//--- splat.mlir
func.func @main(%x: tensor<f32>) -> tensor<4xf32> {
  %s = tensor.extract %x[] : tensor<f32>
  %0 = tensor.splat %s : tensor<4xf32>
  return %0 : tensor<4xf32>
}
