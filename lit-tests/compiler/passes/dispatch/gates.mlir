// RUN: tenon compile --iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=x86-64-v3 --compile-to=dispatch-creation %s -o - | FileCheck %s

// A tensor whose statistics are taken is in memory, so the product scales it.
// CHECK-LABEL: func.func @gate
// CHECK-NOT: @map
// CHECK: return
func.func @gate(%image: tensor<196x96xf32>, %w: tensor<96x32xf32>) -> tensor<196x32xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%image init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<196x96xf32>, tensor<f32>) -> tensor<96xf32>
  %scales = stablehlo.broadcast_in_dim %sums, dims = [1] : (tensor<96xf32>) -> tensor<196x96xf32>
  %gated = stablehlo.multiply %image, %scales : tensor<196x96xf32>
  %0 = stablehlo.dot_general %gated, %w, contracting_dims = [1] x [0] : (tensor<196x96xf32>, tensor<96x32xf32>) -> tensor<196x32xf32>
  return %0 : tensor<196x32xf32>
}

// CHECK-LABEL: func.func @many_columns
// CHECK: @map
// CHECK: return
func.func @many_columns(%image: tensor<196x96xf32>, %w: tensor<96x1024xf32>) -> tensor<196x1024xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%image init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<196x96xf32>, tensor<f32>) -> tensor<96xf32>
  %scales = stablehlo.broadcast_in_dim %sums, dims = [1] : (tensor<96xf32>) -> tensor<196x96xf32>
  %gated = stablehlo.multiply %image, %scales : tensor<196x96xf32>
  %0 = stablehlo.dot_general %gated, %w, contracting_dims = [1] x [0] : (tensor<196x96xf32>, tensor<96x1024xf32>) -> tensor<196x1024xf32>
  return %0 : tensor<196x1024xf32>
}
