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

// A clamped place is inside, once the size is known to be positive and to fit.
// CHECK-LABEL: @clamped
// CHECK: message = "before the size is known"
// CHECK: message = "fits"
// CHECK: message = "positive"
// CHECK-NOT: inside
// CHECK: message = "two elements"
func.func @clamped(%x: tensor<?xf32>, %i: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %most = arith.constant 2147483647 : index
  %zero = arith.constant 0 : i32
  %minus_one = arith.constant -1 : i32
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %narrow = arith.index_cast %size : index to i32
  %last = arith.addi %narrow, %minus_one : i32
  %raised = arith.maxsi %i, %zero : i32
  %clamped = arith.minsi %raised, %last : i32
  %start = arith.index_cast %clamped : i32 to index
  %end = arith.addi %start, %c1 : index
  %early = arith.cmpi slt, %start, %size : index
  "tenon.assert"(%early) {message = "before the size is known"} : (i1) -> ()
  %fits = arith.cmpi sle, %size, %most : index
  "tenon.assert"(%fits) {message = "fits"} : (i1) -> ()
  %positive = arith.cmpi sgt, %narrow, %zero : i32
  "tenon.assert"(%positive) {message = "positive"} : (i1) -> ()
  %starts_inside = arith.cmpi sge, %start, %c0 : index
  "tenon.assert"(%starts_inside) {message = "starts inside"} : (i1) -> ()
  %ends_inside = arith.cmpi sle, %end, %size : index
  "tenon.assert"(%ends_inside) {message = "ends inside"} : (i1) -> ()
  %has_two = arith.cmpi slt, %end, %size : index
  "tenon.assert"(%has_two) {message = "two elements"} : (i1) -> ()
  return
}

// CHECK-LABEL: @may_wrap
// CHECK: message = "a sum"
// CHECK: message = "a cast"
// CHECK: message = "unsigned"
func.func @may_wrap(%i: i32, %n: index, %j: i32) {
  %one = arith.constant 1 : i32
  %next = arith.addi %i, %one : i32
  %grows = arith.cmpi sle, %i, %next : i32
  "tenon.assert"(%grows) {message = "a sum"} : (i1) -> ()
  %narrow = arith.index_cast %n : index to i32
  %wide = arith.index_cast %narrow : i32 to index
  %is_same = arith.cmpi eq, %wide, %n : index
  "tenon.assert"(%is_same) {message = "a cast"} : (i1) -> ()
  %lowered = arith.minsi %j, %one : i32
  %is_small = arith.cmpi ule, %lowered, %one : i32
  "tenon.assert"(%is_small) {message = "unsigned"} : (i1) -> ()
  return
}

// Only a dimension that has the result's size is read in order.
// CHECK-LABEL: @asks_whether_to_repeat
// CHECK: %[[OTHER:.*]] = linalg.generic
// CHECK-NOT: linalg.generic
// CHECK: return %arg0, %[[OTHER]]
func.func @asks_whether_to_repeat(%x: tensor<?xf32>, %m: index) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %is_long = arith.cmpi ne, %n, %c1 : index
  %step = arith.select %is_long, %c1, %c0 : index
  %own = tensor.empty(%n) : tensor<?xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%own : tensor<?xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %at = arith.muli %step, %i : index
    %element = tensor.extract %x[%at] : tensor<?xf32>
    linalg.yield %element : f32
  } -> tensor<?xf32>
  %other = tensor.empty(%m) : tensor<?xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%other : tensor<?xf32>) {
  ^bb0(%out: f32):
    %i = linalg.index 0 : index
    %at = arith.muli %step, %i : index
    %element = tensor.extract %x[%at] : tensor<?xf32>
    linalg.yield %element : f32
  } -> tensor<?xf32>
  return %0, %1 : tensor<?xf32>, tensor<?xf32>
}

// CHECK-LABEL: func.func @one_window_in_zeros
// CHECK-NOT: tenon.scatter
// CHECK: tensor.extract %arg1
// CHECK-NOT: tenon.scatter
// CHECK: return
func.func @one_window_in_zeros(%at: tensor<1x1xi32>, %new: tensor<1x?xf32>, %n: index) -> tensor<?xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty(%n) : tensor<?xf32>
  %zeros = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%empty : tensor<?xf32>) {
  ^bb0(%old: f32):
    linalg.yield %zero : f32
  } -> tensor<?xf32>
  %0 = "tenon.scatter"(%zeros, %at, %new) ({
  ^bb0(%old: f32, %update: f32):
    %sum = arith.addf %old, %update : f32
    "tenon.yield"(%sum) : (f32) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<?xf32>, tensor<1x1xi32>, tensor<1x?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
