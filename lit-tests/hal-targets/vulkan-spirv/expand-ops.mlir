// RUN: tenon opt --vulkan-expand-ops %s | FileCheck %s --implicit-check-not=arith.remsi --implicit-check-not=arith.maximumf

// CHECK-LABEL: @remainder
// CHECK: %[[QUOTIENT:.*]] = arith.divsi %arg0, %arg1
// CHECK: %[[PRODUCT:.*]] = arith.muli %[[QUOTIENT]], %arg1
// CHECK: arith.subi %arg0, %[[PRODUCT]]
func.func @remainder(%x: i32, %y: i32) -> i32 {
  %r = arith.remsi %x, %y : i32
  return %r : i32
}

// Against a constant, one comparison keeps a NaN and turns -0 into +0.
// CHECK-LABEL: @relu
// CHECK: %[[LOW:.*]] = arith.cmpf oge, %[[ZERO:.*]], %arg0
// CHECK-NEXT: %[[R:.*]] = arith.select %[[LOW]], %[[ZERO]], %arg0
// CHECK-NEXT: return %[[R]]
func.func @relu(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %r = arith.maximumf %zero, %x : f32
  return %r : f32
}

// CHECK-LABEL: @ones
// CHECK-COUNT-2: math.ctpop {{.*}} : i32
// CHECK-NOT: math.ctpop
func.func @ones(%x: i64) -> i64 {
  %r = math.ctpop %x : i64
  return %r : i64
}
