// RUN: tenon opt %s --cuda-mark-entry-points | FileCheck %s

// CHECK: llvm.func @helper() {
// CHECK: llvm.func @map_0() attributes {nvvm.kernel}
module {
  module @map_0 {
    llvm.func @helper() {
      llvm.return
    }
    llvm.func @map_0() {
      llvm.return
    }
  }
}
