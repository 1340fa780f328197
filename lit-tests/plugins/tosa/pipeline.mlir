// RUN: tenon opt %s --iree-tosa-input-transformation-pipeline | FileCheck %s --implicit-check-not=tosa.
// RUN: tenon compile %s --compile-to=input | FileCheck %s --implicit-check-not=tosa.
// RUN: not tenon compile %s --iree-input-type=none 2>&1 | FileCheck %s --check-prefix=NONE

// CHECK: linalg.generic
// CHECK: math.tanh
// NONE: error: {{.*}}tosa.
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %unranked = tosa.abs %x : (tensor<2x3xf32>) -> tensor<*xf32>
  %y = tosa.tanh %unranked : (tensor<*xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
