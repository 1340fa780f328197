// RUN: tenon opt --tenon-lower-upstream --tenon-normalize --tenon-add-sparsely %s | FileCheck %s

!table = tensor<100x64xf32>
!row = tensor<1x64xf32>

// CHECK-LABEL: @total_from_zero
// CHECK: scf.for {{.*}} iter_args(%[[TOTAL:.*]] = %
// CHECK-NOT: linalg.generic
// CHECK: tenon.scatter %[[TOTAL]]
// CHECK: arith.addf
// CHECK-NOT: linalg.generic
func.func @total_from_zero(%row: !row) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %zeros = arith.constant dense<0.0> : !table
  %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%total = %zeros) -> !table {
    %sparse = tensor.insert_slice %row into %zeros[%i, 0] [1, 64] [1, 1] : !row into !table
    %sum = arith.addf %total, %sparse : !table
    scf.yield %sum : !table
  }
  return %last : !table
}

// Both may hold -0.
// CHECK-LABEL: @any_total
// CHECK-NOT: tenon.scatter
func.func @any_total(%total: !table, %row: !row) -> !table {
  %zeros = arith.constant dense<0.0> : !table
  %sparse = tensor.insert_slice %row into %zeros[3, 0] [1, 64] [1, 1] : !row into !table
  %sum = arith.addf %total, %sparse : !table
  return %sum : !table
}

// CHECK-LABEL: @difference
// CHECK: tenon.scatter %arg0
// CHECK: arith.subf
func.func @difference(%total: !table, %row: !row) -> !table {
  %zeros = arith.constant dense<0.0> : !table
  %sparse = tensor.insert_slice %row into %zeros[3, 0] [1, 64] [1, 1] : !row into !table
  %difference = arith.subf %total, %sparse : !table
  return %difference : !table
}

// CHECK-LABEL: @several_rows
// CHECK: %[[BASE:.*]] = linalg.generic {{.*}} ins(%arg0
// CHECK: %[[OWN:.*]] = tensor.empty() : tensor<100x64xf32>
// CHECK: %[[ZEROED:.*]] = tenon.scatter %[[OWN]]
// CHECK: %[[SUMMED:.*]] = tenon.scatter %[[ZEROED]]
// CHECK: tensor.extract %[[BASE]]
// CHECK: tensor.extract %[[SUMMED]]
// CHECK: tenon.scatter %[[BASE]]
func.func @several_rows(%total: !table, %ids: tensor<3x1xi32>, %rows: tensor<3x1x64xf32>) -> !table {
  %zeros = arith.constant dense<0.0> : !table
  %sparse = "tenon.scatter"(%zeros, %ids, %rows) ({
  ^bb0(%old: f32, %new: f32):
    %sum = arith.addf %old, %new : f32
    "tenon.yield"(%sum) : (f32) -> ()
  }) {dimensions = array<i64: 0>} : (!table, tensor<3x1xi32>, tensor<3x1x64xf32>) -> !table
  %sum = arith.addf %total, %sparse : !table
  return %sum : !table
}
