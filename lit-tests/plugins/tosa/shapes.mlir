// RUN: tenon opt %s --tenon-tosa-to-core | FileCheck %s --implicit-check-not=tosa. --implicit-check-not='*x'

// Shapes are inferred through unranked tensors and casts. A ranked result keeps its stated type.
// CHECK-LABEL: @inferred
// CHECK-SAME: -> (tensor<3x1xf32>, tensor<?x?xf32>)
// CHECK-NOT: ?
// CHECK: tensor.cast %{{.*}} : tensor<3x1xf32> to tensor<?x?xf32>
func.func @inferred(%x: tensor<2x3xf32>) -> (tensor<*xf32>, tensor<?x?xf32>) {
  %0 = tosa.transpose %x {perms = array<i32: 1, 0>} : (tensor<2x3xf32>) -> tensor<*xf32>
  %1 = tensor.cast %0 : tensor<*xf32> to tensor<?x?xf32>
  %2 = tosa.reduce_sum %1 {axis = 1 : i32} : (tensor<?x?xf32>) -> tensor<*xf32>
  %3 = tensor.cast %2 : tensor<*xf32> to tensor<?x?xf32>
  return %2, %3 : tensor<*xf32>, tensor<?x?xf32>
}

// A dynamic size that comes back through reshapes is known to be the same, so nothing is checked or broadcast.
// CHECK-LABEL: @residual
// CHECK-NOT: tenon.assert
// CHECK-NOT: tensor.extract
// CHECK: return
func.func @residual(%x: tensor<?x4x8xf32>) -> tensor<?x4x8xf32> {
  %flat = tosa.const_shape {values = dense<[-1, 8]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %back = tosa.const_shape {values = dense<[-1, 4, 8]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %0 = tosa.reshape %x, %flat : (tensor<?x4x8xf32>, !tosa.shape<2>) -> tensor<?x8xf32>
  %1 = tosa.tanh %0 : (tensor<?x8xf32>) -> tensor<?x8xf32>
  %2 = tosa.reshape %1, %back : (tensor<?x8xf32>, !tosa.shape<3>) -> tensor<?x4x8xf32>
  %3 = tosa.add %x, %2 : (tensor<?x4x8xf32>, tensor<?x4x8xf32>) -> tensor<?x4x8xf32>
  return %3 : tensor<?x4x8xf32>
}
