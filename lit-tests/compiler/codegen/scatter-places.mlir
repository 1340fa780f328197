// The tiles of a scatter own ranges of its destination, also where their length is dynamic. Windows that may overlap are
// cut by columns.
// REQUIRES: default-backend
// RUN: tenon compile %s -o %t.tnm --explain 2>&1 | FileCheck %s
// RUN: tenon run %t.tnm --function=rows --input=3x1024xi32=1 --input=3000x1xi64=2 --input=3000x1024xi32=1 \
// RUN:   --expected_output="3x2xi32=1 1 1 1 3001 3001"
// RUN: tenon run %t.tnm --function=rows --input=3x1024xi32=1 --input="4x1xi64=0 18014398509481985 -1 3" \
// RUN:   --input=4x1024xi32=1 --expected_output="3x2xi32=2 2 1 1 1 1"
// RUN: tenon run %t.tnm --function=rows --input=3x1024xi32=1 --input=0x1xi64= --input=0x1024xi32= \
// RUN:   --expected_output=3x2xi32=1

// CHECK: a scatter of {{.*}} windows of 1024, in order
// CHECK-NEXT: each tile takes the windows that land in its range of the destination
func.func @rows(%table: tensor<?x1024xi32>, %ids: tensor<?x1xi64>, %rows: tensor<?x1024xi32>) -> tensor<3x2xi32> {
  %sums = "stablehlo.scatter"(%table, %ids, %rows) ({
  ^bb0(%old: tensor<i32>, %new: tensor<i32>):
    %sum = stablehlo.add %old, %new : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<?x1024xi32>, tensor<?x1xi64>, tensor<?x1024xi32>) -> tensor<?x1024xi32>
  %corner = stablehlo.slice %sums [0:3, 0:1024:1023] : (tensor<?x1024xi32>) -> tensor<3x2xi32>
  return %corner : tensor<3x2xi32>
}

// CHECK: a scatter of 500 windows of 512, in order
// CHECK-NEXT: {{[0-9]+}} tiles to share out
func.func @pairs(%table: tensor<900x256xi32>, %ids: tensor<500x1xi32>, %rows: tensor<500x2x256xi32>) -> tensor<900x256xi32> {
  %sums = "stablehlo.scatter"(%table, %ids, %rows) ({
  ^bb0(%old: tensor<i32>, %new: tensor<i32>):
    %sum = stablehlo.add %old, %new : tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1, 2],
      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<900x256xi32>, tensor<500x1xi32>, tensor<500x2x256xi32>) -> tensor<900x256xi32>
  return %sums : tensor<900x256xi32>
}
