// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches %s | FileCheck %s

// Both rows of the second step read both halves of the first, so each step is a kernel.
// CHECK-LABEL: func.func @two_steps
// CHECK-COUNT-2: tenon.dispatch
// CHECK-NOT: tenon.dispatch
// CHECK: return
func.func @two_steps(%a: tensor<64xf32>, %b: tensor<64xf32>) -> tensor<2x64xf32> {
  %sums = stablehlo.add %a, %b : tensor<64xf32>
  %differences = stablehlo.subtract %a, %b : tensor<64xf32>
  %first = stablehlo.concatenate %sums, %differences, dim = 0 : (tensor<64xf32>, tensor<64xf32>) -> tensor<128xf32>
  %even = stablehlo.slice %first [0:128:2] : (tensor<128xf32>) -> tensor<64xf32>
  %odd = stablehlo.slice %first [1:128:2] : (tensor<128xf32>) -> tensor<64xf32>
  %next_sums = stablehlo.add %even, %odd : tensor<64xf32>
  %next_differences = stablehlo.subtract %even, %odd : tensor<64xf32>
  %top = stablehlo.broadcast_in_dim %next_sums, dims = [1] : (tensor<64xf32>) -> tensor<1x64xf32>
  %bottom = stablehlo.broadcast_in_dim %next_differences, dims = [1] : (tensor<64xf32>) -> tensor<1x64xf32>
  %second = stablehlo.concatenate %top, %bottom, dim = 0 : (tensor<1x64xf32>, tensor<1x64xf32>) -> tensor<2x64xf32>
  return %second : tensor<2x64xf32>
}

// A pad whose rows are read as rows of another length is stored. Its edge would fall elsewhere in each vector.
// CHECK-LABEL: func.func @skew
// CHECK-COUNT-2: tenon.dispatch
// CHECK-NOT: tenon.dispatch
// CHECK: return
func.func @skew(%x: tensor<128x128xf32>, %zero: tensor<f32>) -> tensor<128x128xf32> {
  %padded = stablehlo.pad %x, %zero, low = [0, 1], high = [0, 0], interior = [0, 0] : (tensor<128x128xf32>, tensor<f32>) -> tensor<128x129xf32>
  %skewed = stablehlo.reshape %padded : (tensor<128x129xf32>) -> tensor<129x128xf32>
  %rest = stablehlo.slice %skewed [1:129, 0:128] : (tensor<129x128xf32>) -> tensor<128x128xf32>
  return %rest : tensor<128x128xf32>
}
