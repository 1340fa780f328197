// RUN: tenon opt --llvmcpu-keep-in-step %s | FileCheck %s

// No register holds half of the vector without AVX.
// RUN: sed 's/"avx"/""/' %s | tenon opt --llvmcpu-keep-in-step - | FileCheck %s --check-prefix=NARROW
// NARROW: func.func @map_0
// NARROW-NOT: llvm.inline_asm

// CHECK-LABEL: func.func @map_0
// CHECK-COUNT-2: math.fma {{.*}} : vector<16xf32>
// CHECK: llvm.inline_asm "", "=v,=v,0,1"
// CHECK: math.fma {{.*}} : vector<16xf32>
// CHECK-NOT: llvm.inline_asm
module attributes {tenon.target = {vector_bytes = 32, triple = "x86_64-unknown-linux-gnu", cpu = "", features = "", enabled = "avx"}} {
  module @map_0 {
    func.func @map_0(%x: vector<16xf32>, %y: vector<8xf32>) -> (vector<16xf32>, vector<8xf32>) {
      %0 = math.fma %x, %x, %x : vector<16xf32>
      %1 = math.fma %0, %x, %x : vector<16xf32>
      %2 = math.fma %1, %x, %x : vector<16xf32>
      %3 = math.fma %y, %y, %y : vector<8xf32>
      %4 = math.fma %3, %y, %y : vector<8xf32>
      return %2, %4 : vector<16xf32>, vector<8xf32>
    }
  }
}
