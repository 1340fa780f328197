// RUN: tenon opt --llvmcpu-interrupt-loops %s | FileCheck %s

// CHECK-LABEL: func.func @own_0
// CHECK: scf.while {{.*}} : (f32, i1) -> (f32, i1)
// CHECK:   %[[ROUND:.*]]:2 = scf.while {{.*}} : (f32, index) -> (f32, index)
// CHECK:     arith.mulf
// CHECK:   arith.cmpi eq, %[[ROUND]]#1
// CHECK:   scf.if
// CHECK:     llvm.call @tenon_should_stop()
// CHECK: llvm.func @tenon_should_stop() -> i32
module @own_0 {
  func.func @own_0(%x: f32, %end: f32) -> f32 {
    %last = scf.while (%y = %x) : (f32) -> f32 {
      %less = arith.cmpf olt, %y, %end : f32
      scf.condition(%less) %y : f32
    } do {
    ^bb0(%y: f32):
      %next = arith.mulf %y, %x : f32
      scf.yield %next : f32
    } attributes {tenon.unbounded}
    return %last : f32
  }
}

// The code generator's own loops end.
// CHECK-LABEL: func.func @generated_1
// CHECK-NOT: tenon_should_stop
module @generated_1 {
  func.func @generated_1(%goes_on: i1) {
    scf.while : () -> () {
      scf.condition(%goes_on)
    } do {
      scf.yield
    }
    return
  }
}
