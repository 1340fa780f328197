// RUN: tenon opt --tenon-guard-division %s | FileCheck %s

// CHECK-LABEL: @signed(
// CHECK-SAME: %[[X:[^:]*]]: i32, %[[Y:[^:]*]]: i32
// CHECK: arith.constant -2147483648
// CHECK: %[[SAFE:.*]] = arith.select %{{.*}}, %c1_i32, %[[Y]]
// CHECK: arith.remsi %[[X]], %[[SAFE]]
func.func @signed(%x: i32, %y: i32) -> i32 {
  %r = arith.remsi %x, %y : i32
  return %r : i32
}

// CHECK-LABEL: @unsigned(
// CHECK: %[[SAFE:.*]] = arith.maxui
// CHECK: arith.divui %arg0, %[[SAFE]] : vector<3xi8>
func.func @unsigned(%x: vector<3xi8>, %y: vector<3xi8>) -> vector<3xi8> {
  %r = arith.divui %x, %y : vector<3xi8>
  return %r : vector<3xi8>
}

// CHECK-LABEL: @needs_no_guard(
// CHECK-NOT: arith.select
// CHECK: return
func.func @needs_no_guard(%x: vector<4xi32>, %i: index, %j: index) -> (vector<4xi32>, index) {
  %seven = arith.constant 7 : i32
  %sevens = vector.broadcast %seven : i32 to vector<4xi32>
  %r = arith.divsi %x, %sevens : vector<4xi32>
  %k = arith.divsi %i, %j : index
  return %r, %k : vector<4xi32>, index
}

// CHECK-LABEL: @minus_one(
// CHECK: arith.select
func.func @minus_one(%x: i64) -> i64 {
  %y = arith.constant -1 : i64
  %r = arith.divsi %x, %y : i64
  return %r : i64
}

// CHECK-LABEL: @rounding(
// CHECK-NOT: {{ceildiv|floordiv}}
// CHECK: return
func.func @rounding(%i: index, %j: index) -> (index, index, index) {
  %a = arith.ceildivsi %i, %j : index
  %b = arith.ceildivui %i, %j : index
  %c = arith.floordivsi %i, %j : index
  return %a, %b, %c : index, index, index
}
