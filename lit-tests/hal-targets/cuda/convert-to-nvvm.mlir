// RUN: tenon opt %s --split-input-file --verify-diagnostics --cuda-convert-to-nvvm | FileCheck %s

// The arrays lie in one block, each at a multiple of 16 bytes, and a constant in an address is added last.
// CHECK-LABEL: module @sum_0
// CHECK-SAME: tenon.shared_bytes = 144
// CHECK: llvm.mlir.global external @shared() {addr_space = 3 : i32, alignment = 16 : i64}
// CHECK: func.func @sum_0(%[[X:.*]]: !llvm.ptr<1> {llvm.align = 16 : i64, llvm.noalias, llvm.readonly},
// CHECK-SAME: !llvm.ptr<1> {llvm.align = 16 : i64, llvm.noalias}, %{{.*}}: i64)
// CHECK-SAME: nvvm.reqntid = array<i32: 32, 1, 1>
// CHECK: arith.constant 16 : i32
// CHECK: %[[THREAD:.*]] = nvvm.read.ptx.sreg.tid.x
// CHECK: %[[BASE:.*]] = llvm.getelementptr %[[X]][%[[THREAD]]]
// CHECK: %[[PLACE:.*]] = llvm.getelementptr %[[BASE]][%c128_i32]
// CHECK: llvm.load %[[PLACE]] {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xi32>
// CHECK: nvvm.shfl.sync bfly %c-1_i32, %{{.*}}, %c1_i32, %c31_i32
// CHECK: llvm.store {{.*}} {alignment = 4 : i64} : i32, !llvm.ptr<3>
// CHECK: nvvm.barrier0
module {
  module @sum_0 attributes {tenon.threads = 32} {
    func.func @sum_0(%x: memref<?xi32>, %y: memref<?xi32>, %n: i64, %workgroup: i32, %thread: i32) {
      %flags = memref.alloc() : memref<3xi8, 3>
      %words = memref.alloc() : memref<32xi32, 3>
      %c1 = arith.constant 1 : i32
      %c32 = arith.constant 32 : i32
      %c128 = arith.constant 128 : i32
      %further = arith.addi %thread, %c128 : i32
      %from = arith.index_cast %further : i32 to index
      %to = arith.index_cast %thread : i32 to index
      %four = vector.load %x[%from] : memref<?xi32>, vector<4xi32>
      %own = vector.extract %four[0] : i32 from vector<4xi32>
      %other, %valid = gpu.shuffle xor %own, %c1, %c32 : i32
      memref.store %other, %words[%to] : memref<32xi32, 3>
      gpu.barrier
      memref.store %other, %y[%to] : memref<?xi32>
      return
    }
  }
}

// -----

// What a loop with a barrier loads is not read-only, so the assembler leaves the load where it is.
// CHECK-LABEL: func.func @ahead_0
// CHECK-NOT: llvm.readonly
// CHECK: llvm.intr.fma({{[^{]*}}) : (f32, f32, f32) -> f32
module {
  module @ahead_0 attributes {tenon.threads = 32} {
    func.func @ahead_0(%x: memref<?xf32>, %workgroup: i32, %thread: i32) {
      scf.for %step = %workgroup to %thread step %thread : i32 {
        %at = arith.index_cast %step : i32 to index
        %value = memref.load %x[%at] : memref<?xf32>
        gpu.barrier
        %fused = math.fma %value, %value, %value : f32
      }
      return
    }
  }
}

// -----

module {
  module @rough_0 attributes {tenon.threads = 32} {
    func.func @rough_0(%workgroup: i32, %thread: i32) {
      %x = arith.sitofp %thread : i32 to f32
      // expected-error @+1 {{the cuda backend has no math.exp on f32}}
      %y = math.exp %x : f32
      return
    }
  }
}

// -----

func.func @too_few(%word: i32, %sum: f32) {
  // expected-error @+1 {{'tensor_core.multiply' has the type (i32, i32, i32, i32, i32, i32, f32, f32, f32, f32) -> (f32, f32, f32, f32)}}
  %sums:4 = tensor_core.multiply %word, %sum {element = f16} : (i32, f32) -> (f32, f32, f32, f32)
  return
}

// -----

func.func @endless() {
  // expected-error @+1 {{'tensor_core.wait' needs a valid attribute 'pending'}}
  "tensor_core.wait"() {pending = -1} : () -> ()
  return
}
