// RUN: tenon opt %s --tenon-expand-remainder | FileCheck %s --implicit-check-not=arith.remf

// CHECK-LABEL: @remainder
// CHECK: scf.while
// CHECK: arith.remui {{.*}} : i64
// CHECK: math.copysign
func.func @remainder(%x: f64, %y: f64) -> f64 {
  %r = arith.remf %x, %y : f64
  return %r : f64
}
