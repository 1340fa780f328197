// RUN: tenon opt --tenon-number-regions %s | FileCheck %s
// RUN: tenon opt --pass-pipeline='tenon-number-regions,cse,tenon-number-regions{erase}' %s \
// RUN:   | FileCheck %s --check-prefix=JOINED --implicit-check-not=tenon.regions

// The first two yield the same, once their operands are joined.
// CHECK: tenon.regions = 0
// CHECK: tenon.regions = 0
// CHECK: tenon.regions = 1
// JOINED: return %[[SAME:.*]], %[[SAME]], %
func.func @branches(%condition: i1, %x: i32) -> (i32, i32, i32) {
  %one = arith.constant 1 : i32
  %again = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %0 = scf.if %condition -> i32 {
    %sum = arith.addi %x, %one : i32
    scf.yield %sum : i32
  } else {
    scf.yield %x : i32
  }
  %1 = scf.if %condition -> i32 {
    %sum = arith.addi %x, %again : i32
    scf.yield %sum : i32
  } else {
    scf.yield %x : i32
  }
  %2 = scf.if %condition -> i32 {
    %sum = arith.addi %x, %two : i32
    scf.yield %sum : i32
  } else {
    scf.yield %x : i32
  }
  return %0, %1, %2 : i32, i32, i32
}
