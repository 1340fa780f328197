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

// No division of 64 bits is left, and operands that fit 32 bits are divided in those.
// CHECK-LABEL: func.func private @quotient_i64
// CHECK: scf.if
// CHECK: arith.divui {{.*}} : i32
// CHECK: else
// CHECK-NOT: arith.divui
// CHECK-COUNT-4: arith.fptoui
// CHECK-LABEL: @long_remainder
// CHECK-NEXT: %[[QUOTIENT:.*]] = call @quotient_i64(%arg0, %arg1)
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.muli %[[QUOTIENT]], %arg1
// CHECK-NEXT: arith.subi %arg0, %[[PRODUCT]]
func.func @long_remainder(%x: i64, %y: i64) -> i64 {
  %r = arith.remui %x, %y : i64
  return %r : i64
}

// CHECK-LABEL: @by_a_power_of_two
// CHECK-NOT: call
// CHECK: arith.shrui %arg0
func.func @by_a_power_of_two(%x: i64) -> i64 {
  %eight = arith.constant 8 : i64
  %r = arith.divui %x, %eight : i64
  return %r : i64
}
