// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches %s | FileCheck %s

// Both rows of the second step read both halves of the first, so each step is a kernel.
// CHECK-LABEL: func.func @two_steps
// CHECK-COUNT-2: tenon.dispatch
// CHECK-NOT: tenon.dispatch
func.func @two_steps(%a: tensor<1x64xf32>, %b: tensor<1x64xf32>) -> tensor<2x64xf32> {
  %sums = stablehlo.add %a, %b : tensor<1x64xf32>
  %differences = stablehlo.subtract %a, %b : tensor<1x64xf32>
  %first = stablehlo.concatenate %sums, %differences, dim = 1 : (tensor<1x64xf32>, tensor<1x64xf32>) -> tensor<1x128xf32>
  %even = stablehlo.slice %first [0:1, 0:128:2] : (tensor<1x128xf32>) -> tensor<1x64xf32>
  %odd = stablehlo.slice %first [0:1, 1:128:2] : (tensor<1x128xf32>) -> tensor<1x64xf32>
  %top = stablehlo.add %even, %odd : tensor<1x64xf32>
  %bottom = stablehlo.subtract %even, %odd : tensor<1x64xf32>
  %second = stablehlo.concatenate %top, %bottom, dim = 0 : (tensor<1x64xf32>, tensor<1x64xf32>) -> tensor<2x64xf32>
  return %second : tensor<2x64xf32>
}
