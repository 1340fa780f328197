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

// CHECK-LABEL: @implied_by_an_outer_assertion
// CHECK: message = "outer"
// CHECK-NOT: message = "weaker"
// CHECK: message = "stronger"
// CHECK: message = "after the branch"
func.func @implied_by_an_outer_assertion(%x: tensor<?xf32>, %taken: i1) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %two = arith.constant 2 : i32
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %narrow = arith.index_cast %size : index to i32
  %outer = arith.cmpi sge, %narrow, %two : i32
  %weaker = arith.cmpi sge, %size, %c2 : index
  %stronger = arith.cmpi sge, %size, %c3 : index
  "tenon.assert"(%outer) {message = "outer"} : (i1) -> ()
  scf.if %taken {
    "tenon.assert"(%weaker) {message = "weaker"} : (i1) -> ()
    "tenon.assert"(%stronger) {message = "stronger"} : (i1) -> ()
  }
  "tenon.assert"(%stronger) {message = "after the branch"} : (i1) -> ()
  return
}
