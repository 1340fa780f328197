// RUN: tenon opt --tenon-widen-scatters %s | FileCheck %s

// CHECK-LABEL: @crowded
// CHECK: tenon.scatter
// CHECK: -> tensor<10xf64>
func.func @crowded(%x: tensor<10xf32>, %at: tensor<1000x1xi32>, %new: tensor<1000x1xf32>) -> tensor<10xf32> {
  %0 = "tenon.scatter"(%x, %at, %new) ({
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    "tenon.yield"(%sum) : (f32) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<10xf32>, tensor<1000x1xi32>, tensor<1000x1xf32>) -> tensor<10xf32>
  return %0 : tensor<10xf32>
}

// CHECK-LABEL: @any_number
// CHECK: tenon.scatter
// CHECK: -> tensor<?xi64>
func.func @any_number(%x: tensor<9000xf32>, %at: tensor<?x1xi32>, %new: tensor<?x1xf32>) -> tensor<9000xf32> {
  %0 = "tenon.scatter"(%x, %at, %new) ({
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    "tenon.yield"(%sum) : (f32) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<9000xf32>, tensor<?x1xi32>, tensor<?x1xf32>) -> tensor<9000xf32>
  return %0 : tensor<9000xf32>
}

// CHECK-LABEL: @any_number_in_few_places
// CHECK-NOT: xi64>
// CHECK: tenon.scatter {{.*}} -> tensor<10xf64>
func.func @any_number_in_few_places(%x: tensor<10xf32>, %at: tensor<?x1xi32>, %new: tensor<?x1xf32>) -> tensor<10xf32> {
  %0 = "tenon.scatter"(%x, %at, %new) ({
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    "tenon.yield"(%sum) : (f32) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<10xf32>, tensor<?x1xi32>, tensor<?x1xf32>) -> tensor<10xf32>
  return %0 : tensor<10xf32>
}

// CHECK-LABEL: @narrow
// CHECK: tenon.scatter
// CHECK: -> tensor<10xf32>
func.func @narrow(%x: tensor<10xbf16>, %at: tensor<20x1xi32>, %new: tensor<20x1xbf16>) -> tensor<10xbf16> {
  %0 = "tenon.scatter"(%x, %at, %new) ({
  ^bb0(%a: bf16, %b: bf16):
    %sum = arith.addf %a, %b : bf16
    "tenon.yield"(%sum) : (bf16) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<10xbf16>, tensor<20x1xi32>, tensor<20x1xbf16>) -> tensor<10xbf16>
  return %0 : tensor<10xbf16>
}

// CHECK-LABEL: @few_updates
// CHECK: tenon.scatter
// CHECK: -> tensor<2xf32>
func.func @few_updates(%x: tensor<2xf32>, %at: tensor<100x1xi32>, %new: tensor<100x1xf32>) -> tensor<2xf32> {
  %0 = "tenon.scatter"(%x, %at, %new) ({
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    "tenon.yield"(%sum) : (f32) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<2xf32>, tensor<100x1xi32>, tensor<100x1xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// The updates are counted, and the host chooses.
// CHECK-LABEL: @large_destination
// CHECK: tenon.scatter
// CHECK: -> tensor<63xi64>
// CHECK: scf.for
// CHECK: tenon.scatter
// CHECK: -> tensor<100000xf32>
// CHECK: scf.for
// CHECK: tenon.scatter
// CHECK: -> tensor<100000xf64>
func.func @large_destination(%x: tensor<100000xf32>, %at: tensor<1000x1xi32>, %new: tensor<1000x1xf32>) -> tensor<100000xf32> {
  %0 = "tenon.scatter"(%x, %at, %new) ({
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    "tenon.yield"(%sum) : (f32) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<100000xf32>, tensor<1000x1xi32>, tensor<1000x1xf32>) -> tensor<100000xf32>
  return %0 : tensor<100000xf32>
}
