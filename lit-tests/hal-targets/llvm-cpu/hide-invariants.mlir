// RUN: tenon opt --llvmcpu-hide-invariants %s | FileCheck %s

// Only the long loop gets a barrier, and only for what is computed outside it.
// CHECK-LABEL: func.func @map_0
// CHECK: %[[ROW:.*]] = arith.muli
// CHECK: arith.index_cast %[[ROW]]
// CHECK-NEXT: llvm.inline_asm "", "=r,0"
// CHECK-NEXT: %[[HIDDEN:.*]] = arith.index_cast
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.addi %[[HIDDEN]],
// CHECK-NOT: llvm.inline_asm
// CHECK: arith.addi %[[ROW]],
module {
  module @map_0 {
    func.func @map_0(%y: memref<?xf32>, %x: f32, %n: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      scf.for %i = %c0 to %n step %c1 {
        %row = arith.muli %i, %n : index
        scf.for %j = %c0 to %n step %c1 {
          %at = arith.addi %row, %j : index
          memref.store %x, %y[%at] : memref<?xf32>
        }
        scf.for %j = %c0 to %c3 step %c1 {
          %at = arith.addi %row, %j : index
          memref.store %x, %y[%at] : memref<?xf32>
        }
      }
      return
    }
  }
}
