// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-recognize-attention %s > %t
// RUN: FileCheck %s < %t
// RUN: tenon opt --tenon-create-dispatches %t | FileCheck %s --check-prefix=KERNELS

module attributes {tenon.target = {vector_bytes = 32, accumulators = 8, panel_vectors = 2, tile_rows = 6, attention_queries = 8}} {
// CHECK-LABEL: @attention
// CHECK: %[[ALL:.*]]:3 = linalg.generic {{.*}}tenon.attention
// CHECK: ins(%[[ALL]]#1, %[[ALL]]#2
// CHECK: arith.select
// KERNELS-LABEL: func.func @attention(
// KERNELS: tenon.dispatch {{.*}}@attention_0
// KERNELS-NEXT: return
func.func @attention(%q: tensor<16x8xf32>, %k: tensor<32x8xf32>, %v: tensor<32x4xf32>) -> (tensor<16x4xf32>) {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %s = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (tensor<16x8xf32>, tensor<32x8xf32>) -> tensor<16x32xf32>
  %m = stablehlo.reduce(%s init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<16x32xf32>, tensor<f32>) -> tensor<16xf32>
  %ms = stablehlo.broadcast_in_dim %m, dims = [0] : (tensor<16xf32>) -> tensor<16x32xf32>
  %d = stablehlo.subtract %s, %ms : tensor<16x32xf32>
  %e = stablehlo.exponential %d : tensor<16x32xf32>
  %t = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<16x32xf32>, tensor<f32>) -> tensor<16xf32>
  %ts = stablehlo.broadcast_in_dim %t, dims = [0] : (tensor<16xf32>) -> tensor<16x32xf32>
  %w = stablehlo.divide %e, %ts : tensor<16x32xf32>
  %y = stablehlo.dot_general %w, %v, contracting_dims = [1] x [0] : (tensor<16x32xf32>, tensor<32x4xf32>) -> tensor<16x4xf32>
  return %y : tensor<16x4xf32>
}

// CHECK-LABEL: @few_queries
// CHECK-NOT: tenon.attention
func.func @few_queries(%q: tensor<2x8xf32>, %k: tensor<32x8xf32>, %v: tensor<32x4xf32>) -> (tensor<2x4xf32>) {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %s = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (tensor<2x8xf32>, tensor<32x8xf32>) -> tensor<2x32xf32>
  %m = stablehlo.reduce(%s init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<2x32xf32>, tensor<f32>) -> tensor<2xf32>
  %ms = stablehlo.broadcast_in_dim %m, dims = [0] : (tensor<2xf32>) -> tensor<2x32xf32>
  %d = stablehlo.subtract %s, %ms : tensor<2x32xf32>
  %e = stablehlo.exponential %d : tensor<2x32xf32>
  %t = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<2x32xf32>, tensor<f32>) -> tensor<2xf32>
  %ts = stablehlo.broadcast_in_dim %t, dims = [0] : (tensor<2xf32>) -> tensor<2x32xf32>
  %w = stablehlo.divide %e, %ts : tensor<2x32xf32>
  %y = stablehlo.dot_general %w, %v, contracting_dims = [1] x [0] : (tensor<2x32xf32>, tensor<32x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @weights_are_needed
// CHECK-NOT: tenon.attention
func.func @weights_are_needed(%q: tensor<16x8xf32>, %k: tensor<32x8xf32>, %v: tensor<32x4xf32>) -> (tensor<16x4xf32>, tensor<16x32xf32>) {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %s = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (tensor<16x8xf32>, tensor<32x8xf32>) -> tensor<16x32xf32>
  %m = stablehlo.reduce(%s init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<16x32xf32>, tensor<f32>) -> tensor<16xf32>
  %ms = stablehlo.broadcast_in_dim %m, dims = [0] : (tensor<16xf32>) -> tensor<16x32xf32>
  %d = stablehlo.subtract %s, %ms : tensor<16x32xf32>
  %e = stablehlo.exponential %d : tensor<16x32xf32>
  %t = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<16x32xf32>, tensor<f32>) -> tensor<16xf32>
  %ts = stablehlo.broadcast_in_dim %t, dims = [0] : (tensor<16xf32>) -> tensor<16x32xf32>
  %w = stablehlo.divide %e, %ts : tensor<16x32xf32>
  %y = stablehlo.dot_general %w, %v, contracting_dims = [1] x [0] : (tensor<16x32xf32>, tensor<32x4xf32>) -> tensor<16x4xf32>
  return %y, %w : tensor<16x4xf32>, tensor<16x32xf32>
}

// CHECK-LABEL: @total_of_columns
// CHECK-NOT: tenon.attention
func.func @total_of_columns(%q: tensor<32x8xf32>, %k: tensor<32x8xf32>, %v: tensor<32x4xf32>) -> (tensor<32x4xf32>) {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %s = stablehlo.dot_general %q, %k, contracting_dims = [1] x [1] : (tensor<32x8xf32>, tensor<32x8xf32>) -> tensor<32x32xf32>
  %m = stablehlo.reduce(%s init: %lowest) applies stablehlo.maximum across dimensions = [1] : (tensor<32x32xf32>, tensor<f32>) -> tensor<32xf32>
  %ms = stablehlo.broadcast_in_dim %m, dims = [0] : (tensor<32xf32>) -> tensor<32x32xf32>
  %d = stablehlo.subtract %s, %ms : tensor<32x32xf32>
  %e = stablehlo.exponential %d : tensor<32x32xf32>
  %t = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<32x32xf32>, tensor<f32>) -> tensor<32xf32>
  %ts = stablehlo.broadcast_in_dim %t, dims = [0] : (tensor<32xf32>) -> tensor<32x32xf32>
  %w = stablehlo.divide %e, %ts : tensor<32x32xf32>
  %y = stablehlo.dot_general %w, %v, contracting_dims = [1] x [0] : (tensor<32x32xf32>, tensor<32x4xf32>) -> tensor<32x4xf32>
  return %y : tensor<32x4xf32>
}
}
