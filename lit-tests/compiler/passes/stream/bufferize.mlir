// RUN: tenon opt --tenon-bufferize %s | FileCheck %s --implicit-check-not=tenon.copy
!t = tensor<4xf32>

// CHECK-LABEL: @in_place
// CHECK: %[[B:.*]] = tenon.allocate {bytes = 16 : i64, result = 0 : i64}
// CHECK: tenon.launch %arg0, %[[B]], {{.*}}@make
// CHECK: tenon.launch %[[B]], {{.*}}@update
func.func @in_place(%x: !t) -> !t {
  %0 = tenon.dispatch %x {kernel = @make} : (!t) -> !t
  %1 = tenon.dispatch %0 {kernel = @update, updates = 1} : (!t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @arguments_are_never_written
// CHECK: tenon.copy %arg0, %[[B:[0-9]+]]
// CHECK: tenon.launch %[[B]], {{.*}}@update
// CHECK: tenon.copy %arg0
func.func @arguments_are_never_written(%x: !t) -> (!t, !t) {
  %0 = tenon.dispatch %x {kernel = @update, updates = 1} : (!t) -> !t
  return %0, %x : !t, !t
}

// CHECK-LABEL: @still_needed_under_another_shape
// CHECK: @make
// CHECK: tenon.copy
// CHECK: @update
func.func @still_needed_under_another_shape(%x: !t) -> (!t, tensor<2x2xf32>) {
  %0 = tenon.dispatch %x {kernel = @make} : (!t) -> !t
  %square = tenon.reshape %0 : (!t) -> tensor<2x2xf32>
  %1 = tenon.dispatch %0 {kernel = @update, updates = 1} : (!t) -> !t
  return %1, %square : !t, tensor<2x2xf32>
}

// The second kernel writes straight into the slot, whose old value the first has finished with.
// CHECK-LABEL: @loop_state
// CHECK: tenon.copy %arg0, %[[SLOT:[0-9]+]]
// CHECK: scf.for
// CHECK: tenon.launch %[[SLOT]], %[[T:[0-9]+]], {{.*}}@first
// CHECK: tenon.launch %[[T]], %[[SLOT]], {{.*}}@second
func.func @loop_state(%x: !t) -> !t {
  %one = arith.constant 1 : index
  %ten = arith.constant 10 : index
  %0 = scf.for %i = %one to %ten step %one iter_args(%y = %x) -> !t {
    %1 = tenon.dispatch %y {kernel = @first} : (!t) -> !t
    %2 = tenon.dispatch %1 {kernel = @second} : (!t) -> !t
    scf.yield %2 : !t
  }
  return %0 : !t
}

// CHECK-LABEL: @swap
// CHECK: tenon.copy %arg0, %[[A:[0-9]+]]
// CHECK: tenon.copy %arg1, %[[B:[0-9]+]]
// CHECK: scf.for
// CHECK: tenon.copy %[[B]], %[[ASIDE:[0-9]+]]
// CHECK: tenon.copy %[[A]], %[[B]]
// CHECK: tenon.copy %[[ASIDE]], %[[A]]
func.func @swap(%x: !t, %y: !t) -> (!t, !t) {
  %one = arith.constant 1 : index
  %ten = arith.constant 10 : index
  %0:2 = scf.for %i = %one to %ten step %one iter_args(%a = %x, %b = %y) -> (!t, !t) {
    scf.yield %b, %a : !t, !t
  }
  return %0#0, %0#1 : !t, !t
}
