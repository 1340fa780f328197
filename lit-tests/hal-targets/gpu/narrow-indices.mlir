// RUN: tenon opt --tenon-gpu-narrow-indices %s | FileCheck %s

module attributes {tenon.target = {workgroup_threads = 256}} {

// CHECK-LABEL: func.func @fits_0(
// CHECK-SAME: memref<?xf32>, %{{[^:]*}}: i32, %{{[^:]*}}: i32)
// CHECK: arith.muli {{.*}} overflow<nsw> : i32
// CHECK: arith.addi {{.*}} overflow<nsw> : i32
// CHECK: arith.remui {{.*}} : i32
// CHECK: arith.index_cast {{.*}} : i32 to index
module @fits_0 attributes {tenon.launch = affine_map<() -> (1000, 1, 1, 0)>, tenon.threads = 256} {
  func.func @fits_0(%x: memref<?xf32>, %workgroup: index, %thread: index) {
    %threads = arith.constant 256 : index
    %by = arith.constant 77 : index
    %first = arith.muli %workgroup, %threads : index
    %at = arith.addi %first, %thread : index
    %quotient = arith.divui %at, %by : index
    %whole = arith.muli %quotient, %by : index
    %rest = arith.subi %at, %whole : index
    %value = memref.load %x[%rest] : memref<?xf32>
    memref.store %value, %x[%at] : memref<?xf32>
    return
  }
}

// Ten million workgroups reach beyond 2^31.
// CHECK-LABEL: func.func @large_1(
// CHECK: arith.muli {{.*}} : i64
// CHECK: arith.index_cast {{.*}} : i64 to index
module @large_1 attributes {tenon.launch = affine_map<() -> (10000000, 1, 1, 0)>, tenon.threads = 256} {
  func.func @large_1(%x: memref<2560000000xi8>, %workgroup: index, %thread: index) {
    %threads = arith.constant 256 : index
    %zero = arith.constant 0 : i8
    %first = arith.muli %workgroup, %threads : index
    memref.store %zero, %x[%first] : memref<2560000000xi8>
    return
  }
}

// An offset of any range is compared whole, but an address in a small buffer needs only its low bits.
// CHECK-LABEL: func.func @offset_2(
// CHECK-SAME: memref<?xi8>, %[[OFFSET:[^:]*]]: i64,
// CHECK: arith.cmpi ult, %[[OFFSET]], {{.*}} : i64
// CHECK: %[[LOW:.*]] = arith.trunci %[[OFFSET]] : i64 to i32
// CHECK: arith.addi %[[LOW]], %{{[^ ]*}} : i32
module @offset_2 attributes {tenon.launch = affine_map<()[s0] -> (1, 1, 1, 0)>, tenon.threads = 32} {
  func.func @offset_2(%x: memref<64xi8>, %offset: index, %workgroup: index, %thread: index) {
    %limit = arith.constant 32 : index
    %zero = arith.constant 0 : i8
    %inside = arith.cmpi ult, %offset, %limit : index
    scf.if %inside {
      %at = arith.addi %offset, %thread : index
      memref.store %zero, %x[%at] : memref<64xi8>
    }
    return
  }
}
}
