// RUN: tenon opt --tenon-expand-math=whole-powers %s | FileCheck %s --check-prefix=LEFT
// RUN: tenon opt --tenon-expand-math=whole-powers --llvmcpu-scale-by-powers %s | FileCheck %s --implicit-check-not=math.exp
// RUN: tenon opt --tenon-expand-math %s | FileCheck %s --check-prefix=PLAIN --implicit-check-not=math.exp

// RUN: sed 's/"avx512f"/"avx2"/' %s | not tenon opt --tenon-expand-math=whole-powers --llvmcpu-scale-by-powers - 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LACKING
// LACKING: error: {{.*}}the target's `scaled_bytes` is not that of its processor

// PLAIN: func.func @map_0

// LEFT: %[[POWER:.*]] = math.exp2 %{{.*}} {tenon.whole_power} : vector<32xf32>
// LEFT-NEXT: arith.mulf %{{.*}}, %[[POWER]]

// Half a register gets the formula.
// CHECK-COUNT-2: "llvm.x86.avx512.mask.scalef.ps.512"
// CHECK: "llvm.x86.avx512.mask.scalef.pd.512"
// CHECK-NOT: scalef
module attributes {tenon.target = {scaled_bytes = 64, triple = "x86_64-unknown-linux-gnu", cpu = "", features = "", enabled = "avx512f"}} {
  module @map_0 {
    func.func @map_0(%x: vector<32xf32>, %y: vector<8xf64>, %z: vector<8xf32>) -> (vector<32xf32>, vector<8xf64>, vector<8xf32>) {
      %0 = math.exp %x : vector<32xf32>
      %1 = math.exp2 %y : vector<8xf64>
      %2 = math.exp %z : vector<8xf32>
      return %0, %1, %2 : vector<32xf32>, vector<8xf64>, vector<8xf32>
    }
  }
}
