// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-create-dispatches --tenon-deduplicate-kernels %s \
// RUN:   | FileCheck %s --implicit-check-not='module @'

// CHECK: tenon.dispatch %arg0 {kernel = @map_0}
// CHECK: tenon.dispatch %arg1 {kernel = @map_0}
// CHECK: tenon.dispatch %arg1 {kernel = @map_2}
// CHECK: module @map_0
// CHECK: module @map_2
func.func @main(%x: tensor<100xf32>, %y: tensor<100xf32>) -> (tensor<100xf32>, tensor<100xf32>, tensor<100xf32>) {
  %0 = stablehlo.exponential %x : tensor<100xf32>
  %1 = stablehlo.exponential %y : tensor<100xf32>
  %2 = stablehlo.tanh %y : tensor<100xf32>
  return %0, %1, %2 : tensor<100xf32>, tensor<100xf32>, tensor<100xf32>
}
