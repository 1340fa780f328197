// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-fold-constants %s | FileCheck %s

// CHECK-LABEL: @arithmetic_and_moves
// CHECK-NEXT: arith.constant dense<{{\[\[}}1.000000e+00, 2.500000e-01], [5.000000e-01, 1.250000e-01]]>
// CHECK-NEXT: return
func.func @arithmetic_and_moves() -> tensor<2x2xf32> {
  %c = stablehlo.constant dense<[1.0, 4.0, 16.0, 64.0]> : tensor<4xf32>
  %0 = stablehlo.rsqrt %c : tensor<4xf32>
  %1 = stablehlo.reshape %0 : (tensor<4xf32>) -> tensor<2x2xf32>
  %2 = stablehlo.transpose %1, dims = [1, 0] : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}

// CHECK-LABEL: @never_grows
// CHECK: linalg.generic
func.func @never_grows() -> tensor<100x2xf32> {
  %c = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = stablehlo.broadcast_in_dim %c, dims = [1] : (tensor<2xf32>) -> tensor<100x2xf32>
  return %0 : tensor<100x2xf32>
}

// A kernel's exponential may round otherwise than the folder's.
// CHECK-LABEL: @only_exact_ops
// CHECK: math.exp
func.func @only_exact_ops() -> tensor<2xf32> {
  %c = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = stablehlo.exponential %c : tensor<2xf32>
  return %0 : tensor<2xf32>
}
