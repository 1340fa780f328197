// RUN: tenon opt --tenon-expand-math %s | FileCheck %s --check-prefixes=CHECK,INLINE,FUSED
// RUN: tenon opt --tenon-expand-math=fma=false %s | FileCheck %s --check-prefixes=CHECK,INLINE,PLAIN --implicit-check-not=math.fma
// RUN: tenon opt --tenon-expand-math=libm %s | FileCheck %s --check-prefixes=CHECK,LIBM
// RUN: tenon opt --tenon-expand-math=no-libm %s | FileCheck %s --check-prefixes=CHECK,INLINE --implicit-check-not=math.sin

// The clamps are comparisons and selects, which cost less than `minimumf` and `maximumf`.
// CHECK-LABEL: @exp(
// INLINE-NOT: {{math.exp|imumf|divf}}
// FUSED-COUNT-9: math.fma {{.*}} : vector<5xf32>
// FUSED-NOT: math.
// LIBM: math.exp
// CHECK: return
func.func @exp(%x: vector<5xf32>) -> vector<5xf32> {
  %r = math.exp %x : vector<5xf32>
  return %r : vector<5xf32>
}

// CHECK-LABEL: @tanh(
// INLINE: arith.divf {{.*}} : f64
// INLINE-NOT: {{math.tanh|divf}}
// LIBM: math.tanh
// CHECK: return
func.func @tanh(%x: f64) -> f64 {
  %r = math.tanh %x : f64
  return %r : f64
}

// Only a huge argument reaches the C library.
// CHECK-LABEL: @sin(
// FUSED: %[[ANY:.*]] = vector.reduction <or>
// FUSED-NEXT: scf.if %[[ANY]]
// FUSED-NEXT: math.sin
// PLAIN-NEXT: math.sin
func.func @sin(%x: vector<8xf32>) -> vector<8xf32> {
  %r = math.sin %x : vector<8xf32>
  return %r : vector<8xf32>
}

// CHECK-LABEL: @cube(
// INLINE: %[[SQUARE:.*]] = arith.mulf %arg0, %arg0
// INLINE-NEXT: %[[CUBE:.*]] = arith.mulf %[[SQUARE]], %arg0
// INLINE-NEXT: return %[[CUBE]]
// LIBM: math.powf
func.func @cube(%x: vector<8xf32>) -> vector<8xf32> {
  %three = arith.constant 3.0 : f32
  %y = vector.broadcast %three : f32 to vector<8xf32>
  %r = math.powf %x, %y : vector<8xf32>
  return %r : vector<8xf32>
}

// CHECK-LABEL: @not_in_the_c_library(
// CHECK-NOT: math.{{ipowi|fpowi|isnan|isnormal|rsqrt|clampf|sincos}}
// CHECK: return
func.func @not_in_the_c_library(%x: f32, %n: i32) -> (i32, i1, i1, f32) {
  %power = math.ipowi %n, %n : i32
  %nan = math.isnan %x : f32
  %normal = math.isnormal %x : f32
  %sin, %cos = math.sincos %x : f32
  %clamped = math.clampf %x to [%sin, %cos] : f32
  %root = math.rsqrt %clamped : f32
  %r = math.fpowi %root, %n : f32, i32
  return %power, %nan, %normal, %r : i32, i1, i1, f32
}
