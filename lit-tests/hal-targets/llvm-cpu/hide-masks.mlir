// RUN: tenon opt --llvmcpu-hide-masks %s | FileCheck %s
// RUN: sed 's/"avx"/"avx,avx512f"/' %s | tenon opt --llvmcpu-hide-masks - | not grep llvm.inline_asm

// One register's worth is not split, and five lanes are.
// CHECK-LABEL: func.func @map_0
// CHECK-NEXT: vector.maskedload {{.*}} into vector<4xi64>
// CHECK: llvm.inline_asm "", "=v,=v,0,1" {{.*}} : (vector<4xi64>, vector<4xi64>)
// CHECK: %[[MASK:.*]] = arith.cmpi slt, {{.*}} : vector<5xi64>
// CHECK-NEXT: vector.maskedload {{.*}}, %[[MASK]], {{.*}} into vector<5xi64>
module attributes {tenon.target = {triple = "x86_64-unknown-linux-gnu", cpu = "", features = "", enabled = "avx"}} {
  module @map_0 {
    func.func @map_0(%x: memref<?xi64>, %at: index, %four: vector<4xi1>, %a: vector<4xi64>, %five: vector<5xi1>, %b: vector<5xi64>)
        -> (vector<4xi64>, vector<5xi64>) {
      %0 = vector.maskedload %x[%at], %four, %a : memref<?xi64>, vector<4xi1>, vector<4xi64> into vector<4xi64>
      %1 = vector.maskedload %x[%at], %five, %b : memref<?xi64>, vector<5xi1>, vector<5xi64> into vector<5xi64>
      return %0, %1 : vector<4xi64>, vector<5xi64>
    }
  }
}
