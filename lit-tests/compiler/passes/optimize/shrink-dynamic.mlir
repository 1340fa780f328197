// With dynamic sizes, a shrunk op follows the assertion that its part exists.
// RUN: tenon compile --compile-to=global-optimization %s -o - | FileCheck %s
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --function=third_row --input="3x2xf32=1 2 3 4 5 6" --input=2x4xf32=1 --expected_output=1x4xf32=11
// RUN: not %run %t.tnm --function=third_row --input=2x2xf32=1 --input=2x4xf32=1 2>&1 | FileCheck %s --check-prefix=SHORT
// RUN: %run %t.tnm --function=last_row --input="3x2xf32=1 2 3 4 5 6" --input=2x4xf32=1 --expected_output=4xf32=11
// RUN: not %run %t.tnm --function=last_row --input=0x2xf32= --input=2x4xf32=1 2>&1 | FileCheck %s --check-prefix=EMPTY
// SHORT: in 'stablehlo.slice'
// EMPTY: a slice of size 1 does not fit a dimension of size 0

// CHECK-LABEL: @third_row
// CHECK: tenon.assert {{.*}}stablehlo.slice
// CHECK: tensor.extract_slice %arg0[2, 0] [1, 2]
// CHECK-NOT: tensor<?x4xf32>
// CHECK: return
func.func @third_row(%x: tensor<?x2xf32>, %w: tensor<2x4xf32>) -> tensor<1x4xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<?x2xf32>, tensor<2x4xf32>) -> tensor<?x4xf32>
  %1 = stablehlo.slice %0 [2:3, 0:4] : (tensor<?x4xf32>) -> tensor<1x4xf32>
  return %1 : tensor<1x4xf32>
}

// A gather of one window is a slice.
// CHECK-LABEL: @last_row
// CHECK: tenon.assert {{.*}}does not fit a dimension
// CHECK: tensor.extract_slice %arg0[%{{.*}}, 0] [1, 2]
// CHECK-NOT: tensor<?x4xf32>
// CHECK: return
func.func @last_row(%x: tensor<?x2xf32>, %w: tensor<2x4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<?x2xf32>, tensor<2x4xf32>) -> tensor<?x4xf32>
  %far = stablehlo.constant dense<2147483647> : tensor<1xi32>
  %1 = "stablehlo.gather"(%0, %far) {dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0],
    start_index_map = [0], index_vector_dim = 0>, slice_sizes = array<i64: 1, 4>} : (tensor<?x4xf32>, tensor<1xi32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @one_operand_of_two
// CHECK-NOT: tenon.sort
// CHECK: return
func.func @one_operand_of_two(%x: tensor<40xi32>) -> tensor<4xi32> {
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 0 : i64} : (tensor<40xi32>) -> tensor<40xi32>
  %1 = stablehlo.concatenate %0, %x, dim = 0 : (tensor<40xi32>, tensor<40xi32>) -> tensor<80xi32>
  %2 = stablehlo.slice %1 [50:54] : (tensor<80xi32>) -> tensor<4xi32>
  return %2 : tensor<4xi32>
}

// Weights that are packed ahead of time are not cut at a dynamic place.
// CHECK-LABEL: @columns_of_weights
// CHECK: %[[PRODUCT:.*]] = linalg.generic {{.*}}"reduction"
// CHECK: tensor.extract_slice %[[PRODUCT]]
func.func @columns_of_weights(%x: tensor<2x2xf32>, %at: tensor<i32>) -> tensor<2x4xf32> {
  %w = stablehlo.constant dense<2.0> : tensor<2x64xf32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<2x2xf32>, tensor<2x64xf32>) -> tensor<2x64xf32>
  %1 = stablehlo.dynamic_slice %0, %zero, %at, sizes = [2, 4] : (tensor<2x64xf32>, tensor<i32>, tensor<i32>) -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}
