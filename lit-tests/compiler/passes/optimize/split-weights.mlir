// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-pack-weights --tenon-split-reductions %s | FileCheck %s

// The far cache has room for four panels of two steps.
module attributes {tenon.target = {vector_bytes = 8, accumulators = 1, panel_vectors = 1, tile_rows = 2, far_cache_bytes = 64, tile_work = 8192}} {
// CHECK-LABEL: @long_panels
// CHECK: } -> tensor<3x?x2xf32>
// CHECK: } -> tensor<?x2xf32>
func.func @long_panels(%x: tensor<?x6xf32>) -> tensor<?x2xf32> {
  %w = stablehlo.constant dense<[[1., 2.], [3., 4.], [5., 6.], [7., 8.], [9., 1.], [2., 3.]]> : tensor<6x2xf32>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<?x6xf32>, tensor<6x2xf32>) -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// CHECK-LABEL: @few_rows
// CHECK-COUNT-1: arith.addf
// CHECK-NOT: arith.addf
func.func @few_rows(%x: tensor<4x6xf32>) -> tensor<4x2xf32> {
  %w = stablehlo.constant dense<[[1., 2.], [3., 4.], [5., 6.], [7., 8.], [9., 1.], [2., 3.]]> : tensor<6x2xf32>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<4x6xf32>, tensor<6x2xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// The partial sums would be larger than the rows.
// CHECK-LABEL: @many_columns
// CHECK-COUNT-1: arith.addf
// CHECK-NOT: arith.addf
func.func @many_columns(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %w = stablehlo.constant dense<[[1., 2., 3., 4.], [5., 6., 7., 8.], [9., 1., 2., 3.], [4., 5., 6., 7.]]> : tensor<4x4xf32>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<?x4xf32>, tensor<4x4xf32>) -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}
}
