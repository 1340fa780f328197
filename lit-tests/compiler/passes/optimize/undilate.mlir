// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-undilate-convolutions %s | FileCheck %s

// Both phases have two taps.
// CHECK-LABEL: @even
// CHECK-NOT: tensor.insert_slice
// CHECK: ins({{.*}} : tensor<1x10x4xf32>, tensor<2x2x4x16xf32>) outs({{.*}} : tensor<1x9x2x16xf32>)
// CHECK: tenon.reshape {{.*}} -> tensor<1x18x16xf32>
func.func @even(%x: tensor<1x8x4xf32>, %w: tensor<4x4x16xf32>) -> tensor<1x16x16xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[2, 2]], lhs_dilate = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x4xf32>, tensor<4x4x16xf32>) -> tensor<1x16x16xf32>
  return %0 : tensor<1x16x16xf32>
}

// One phase has one tap, and the other two.
// CHECK-LABEL: @odd
// CHECK: ins({{.*}} : tensor<1x10x4xf32>, tensor<1x1x4x16xf32>)
// CHECK: ins({{.*}} : tensor<1x10x4xf32>, tensor<1x2x4x16xf32>)
func.func @odd(%x: tensor<1x8x4xf32>, %w: tensor<3x4x16xf32>) -> tensor<1x17x16xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[2, 2]], lhs_dilate = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x4xf32>, tensor<3x4x16xf32>) -> tensor<1x17x16xf32>
  return %0 : tensor<1x17x16xf32>
}

// CHECK-LABEL: @also_strided
// CHECK: tensor.insert_slice {{.*}} [1, 2, 1]
func.func @also_strided(%x: tensor<1x8x4xf32>, %w: tensor<4x4x16xf32>) -> tensor<1x6x16xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [3], pad = [[2, 2]], lhs_dilate = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x8x4xf32>, tensor<4x4x16xf32>) -> tensor<1x6x16xf32>
  return %0 : tensor<1x6x16xf32>
}

// CHECK-LABEL: @dynamic_length
// CHECK-NOT: tensor.insert_slice
// CHECK: ins({{.*}} : tensor<1x?x4xf32>, tensor<2x2x4x16xf32>) outs({{.*}} : tensor<1x?x2x16xf32>)
func.func @dynamic_length(%x: tensor<1x?x4xf32>, %w: tensor<4x4x16xf32>) -> tensor<1x?x16xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1], pad = [[2, 2]], lhs_dilate = [2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x?x4xf32>, tensor<4x4x16xf32>) -> tensor<1x?x16xf32>
  return %0 : tensor<1x?x16xf32>
}
