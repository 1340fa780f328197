// RUN: tenon opt --tenon-check-calls --split-input-file --verify-diagnostics %s | FileCheck %s

// It changes nothing.
// CHECK-COUNT-2: call @twice
func.func @main() {
  call @twice() : () -> ()
  call @twice() : () -> ()
  return
}
func.func private @twice() {
  call @declared() : () -> ()
  return
}
func.func private @declared()

// -----

func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = call @inner(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
func.func private @inner(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{'main' calls itself, and recursion is not supported}}
  %y = stablehlo.composite "my.op" %x {decomposition = @main} : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
