// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-fuse-multiply-add %s | FileCheck %s

module attributes {tenon.target = {fused_multiply_add = 1}} {
// CHECK-LABEL: @one_use
// CHECK-NOT: arith.mulf
// CHECK: arith.negf
// CHECK-NEXT: math.fma
// CHECK-NOT: linalg.generic
func.func @one_use(%x: tensor<8xf32>, %y: tensor<8xf32>, %z: tensor<8xf32>) -> tensor<8xf32> {
  %0 = stablehlo.multiply %x, %y : tensor<8xf32>
  %1 = stablehlo.subtract %z, %0 : tensor<8xf32>
  return %1 : tensor<8xf32>
}

// CHECK-LABEL: @two_uses
// CHECK: arith.mulf {{.*}} {tenon.shared}
// CHECK-NOT: math.fma
func.func @two_uses(%x: tensor<8xf32>, %y: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = stablehlo.multiply %x, %y : tensor<8xf32>
  %1 = stablehlo.add %0, %y : tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: @sum_of_products
// CHECK: arith.mulf %{{[a-z_0-9]+}}, %{{[a-z_0-9]+}} : f32
// CHECK-NEXT: arith.addf
func.func @sum_of_products(%x: tensor<8xf32>, %y: tensor<8xf32>) -> tensor<f32> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0] : (tensor<8xf32>, tensor<8xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @narrow
// CHECK-NOT: math.fma
func.func @narrow(%x: tensor<8xbf16>, %y: tensor<8xbf16>) -> tensor<8xbf16> {
  %0 = stablehlo.multiply %x, %y : tensor<8xbf16>
  %1 = stablehlo.add %0, %y : tensor<8xbf16>
  return %1 : tensor<8xbf16>
}
}
