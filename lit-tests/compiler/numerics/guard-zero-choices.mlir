// RUN: tenon opt --tenon-guard-zero-choices %s | FileCheck %s

// CHECK-LABEL: @negative_part
// CHECK: %[[LIMIT:.*]] = arith.constant -1.401300e-45
// CHECK: %[[BELOW:.*]] = arith.cmpf ole, %arg0, %[[LIMIT]]
// CHECK: arith.select %[[BELOW]], %arg0
func.func @negative_part(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %is_below = arith.cmpf olt, %x, %zero : f32
  %r = arith.select %is_below, %x, %zero : f32
  return %r : f32
}

// This is a maximum, for -0 too.
// CHECK-LABEL: @positive_part
// CHECK: %[[ABOVE:.*]] = arith.cmpf ogt
// CHECK-NEXT: arith.select %[[ABOVE]], %arg0
func.func @positive_part(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %is_above = arith.cmpf ogt, %x, %zero : f32
  %r = arith.select %is_above, %x, %zero : f32
  return %r : f32
}
