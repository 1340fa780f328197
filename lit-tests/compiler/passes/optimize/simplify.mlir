// RUN: tenon opt --tenon-simplify %s | FileCheck %s

// CHECK-LABEL: @reshapes_cancel
// CHECK-NEXT: return %arg0
func.func @reshapes_cancel(%x: tensor<6xf32>) -> tensor<6xf32> {
  %0 = tenon.reshape %x : (tensor<6xf32>) -> tensor<2x3xf32>
  %1 = tenon.reshape %0 : (tensor<2x3xf32>) -> tensor<6xf32>
  return %1 : tensor<6xf32>
}

// CHECK-LABEL: @assertions
// CHECK: message = "first"
// CHECK-NOT: tenon.assert
func.func private @assertions(%holds: i1) {
  %true = arith.constant true
  tenon.assert %holds {message = "first"} : (i1) -> ()
  tenon.assert %true {message = "always"} : (i1) -> ()
  tenon.assert %holds {message = "again"} : (i1) -> ()
  return
}

// Only a window that is inside its destination is a plain update.
// CHECK-LABEL: @one_window
// CHECK: tensor.insert_slice {{.*}}[6] [2] [1]
// CHECK: tenon.scatter
func.func @one_window(%x: tensor<8xf32>, %u: tensor<1x2xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %inside = arith.constant dense<6> : tensor<1x1xi32>
  %across = arith.constant dense<7> : tensor<1x1xi32>
  %0 = "tenon.scatter"(%x, %inside, %u) <{dimensions = array<i64: 0>}> ({
  ^bb0(%old: f32, %new: f32):
    "tenon.yield"(%new) : (f32) -> ()
  }) : (tensor<8xf32>, tensor<1x1xi32>, tensor<1x2xf32>) -> tensor<8xf32>
  %1 = "tenon.scatter"(%x, %across, %u) <{dimensions = array<i64: 0>}> ({
  ^bb0(%old: f32, %new: f32):
    "tenon.yield"(%new) : (f32) -> ()
  }) : (tensor<8xf32>, tensor<1x1xi32>, tensor<1x2xf32>) -> tensor<8xf32>
  return %0, %1 : tensor<8xf32>, tensor<8xf32>
}
