// RUN: tenon opt --tenon-bufferize --tenon-plan-arena %s | FileCheck %s
!t = tensor<16xf32>
!half = tensor<8388608xf32>

// CHECK-LABEL: @chain
// CHECK-SAME: tenon.arena_bytes = 128
// CHECK: offset = 0 :
// CHECK: offset = 64 :
// CHECK: offset = 0 :
// CHECK: result = 0
func.func @chain(%x: !t) -> !t {
  %0 = tenon.dispatch %x {kernel = @k} : (!t) -> !t
  %1 = tenon.dispatch %0 {kernel = @k} : (!t) -> !t
  %2 = tenon.dispatch %1 {kernel = @k} : (!t) -> !t
  %3 = tenon.dispatch %2 {kernel = @k} : (!t) -> !t
  return %3 : !t
}

// What a loop reads lives through all of it.
// CHECK-LABEL: @captured
// CHECK: offset = 0 :
// CHECK: scf.for
// CHECK-NOT: offset = 0 :
// CHECK: return
func.func @captured(%x: !t) -> !t {
  %one = arith.constant 1 : index
  %ten = arith.constant 10 : index
  %w = tenon.dispatch %x {kernel = @k} : (!t) -> !t
  %0 = scf.for %i = %one to %ten step %one iter_args(%y = %x) -> !t {
    %1 = tenon.dispatch %y, %w {kernel = @k} : (!t, !t) -> !t
    %2 = tenon.dispatch %1 {kernel = @k} : (!t) -> !t
    %3 = tenon.dispatch %2 {kernel = @k} : (!t) -> !t
    scf.yield %3 : !t
  }
  return %0 : !t
}

// Large buffers that share memory have one centre: 64 KiB lie in the middle of where 256 KiB were.
// CHECK-LABEL: @centred
// CHECK-SAME: tenon.arena_bytes = 393216
// CHECK: bytes = 262144 : i64, offset = 0 :
// CHECK: bytes = 131072 : i64, offset = 262144 :
// CHECK: bytes = 65536 : i64, offset = 98304 :
func.func @centred(%x: !t) -> !t {
  %0 = tenon.dispatch %x {kernel = @k} : (!t) -> tensor<65536xf32>
  %1 = tenon.dispatch %0 {kernel = @k} : (tensor<65536xf32>) -> tensor<32768xf32>
  %2 = tenon.dispatch %1 {kernel = @k} : (tensor<32768xf32>) -> tensor<16384xf32>
  %3 = tenon.dispatch %2 {kernel = @k} : (tensor<16384xf32>) -> !t
  return %3 : !t
}

// Here that would take 32 MiB more, so two buffers of 32 MiB lie side by side where 64 MiB were.
// CHECK-LABEL: @packed
// CHECK-SAME: tenon.arena_bytes = 67108928
// CHECK: bytes = 33554432 : i64, offset = 0 :
// CHECK: bytes = 33554432 : i64, offset = 33554432 :
func.func @packed(%x: !t) -> !t {
  %0 = tenon.dispatch %x {kernel = @k} : (!t) -> tensor<16777216xf32>
  %1 = tenon.dispatch %0 {kernel = @k} : (tensor<16777216xf32>) -> !t
  %2 = tenon.dispatch %1 {kernel = @k} : (!t) -> !half
  %3 = tenon.dispatch %1, %2 {kernel = @k} : (!t, !half) -> !half
  %4 = tenon.dispatch %3 {kernel = @k} : (!half) -> !t
  return %4 : !t
}
