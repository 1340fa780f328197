// RUN: tenon opt --tenon-bufferize --tenon-plan-arena %s | FileCheck %s
!t = tensor<16xf32>

// CHECK-LABEL: @chain
// CHECK-SAME: tenon.arena_bytes = 128
// CHECK: offset = 0 :
// CHECK: offset = 64 :
// CHECK: offset = 0 :
// CHECK: result = 0
func.func @chain(%x: !t) -> !t {
  %0 = tenon.dispatch %x {kernel = @k} : (!t) -> !t
  %1 = tenon.dispatch %0 {kernel = @k} : (!t) -> !t
  %2 = tenon.dispatch %1 {kernel = @k} : (!t) -> !t
  %3 = tenon.dispatch %2 {kernel = @k} : (!t) -> !t
  return %3 : !t
}

// What a loop reads lives through all of it.
// CHECK-LABEL: @captured
// CHECK: offset = 0 :
// CHECK: scf.for
// CHECK-NOT: offset = 0 :
// CHECK: return
func.func @captured(%x: !t) -> !t {
  %one = arith.constant 1 : index
  %ten = arith.constant 10 : index
  %w = tenon.dispatch %x {kernel = @k} : (!t) -> !t
  %0 = scf.for %i = %one to %ten step %one iter_args(%y = %x) -> !t {
    %1 = tenon.dispatch %y, %w {kernel = @k} : (!t, !t) -> !t
    %2 = tenon.dispatch %1 {kernel = @k} : (!t) -> !t
    %3 = tenon.dispatch %2 {kernel = @k} : (!t) -> !t
    scf.yield %3 : !t
  }
  return %0 : !t
}
