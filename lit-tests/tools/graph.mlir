// An update has an edge from its destination, also when another kernel has read that in between.

// RUN: tenon inspect %s --graph=- | FileCheck %s
// CHECK: t0f0argument0 -> [[FIRST:t0f0step[0-9]+]]
// CHECK-DAG: [[FIRST]] -> t0f0step{{[0-9]+}} [label=" 4.0 KiB"]
// CHECK-DAG: [[FIRST]] -> t0f0step{{[0-9]+}} [label=" 4.0 KiB, in place"]

func.func @main(%x: tensor<32x32xf32>, %at: tensor<i32>) -> tensor<32x32xf32> {
  %square = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %cube = stablehlo.dot_general %square, %x, contracting_dims = [1] x [0] : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %fourth = stablehlo.dot_general %cube, %x, contracting_dims = [1] x [0] : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  %row = stablehlo.dynamic_slice %fourth, %at, %at, sizes = [1, 32] : (tensor<32x32xf32>, tensor<i32>, tensor<i32>) -> tensor<1x32xf32>
  %updated = stablehlo.dynamic_update_slice %square, %row, %at, %at : (tensor<32x32xf32>, tensor<1x32xf32>, tensor<i32>, tensor<i32>) -> tensor<32x32xf32>
  return %updated : tensor<32x32xf32>
}
