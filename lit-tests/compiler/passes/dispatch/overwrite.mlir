// RUN: tenon opt %s --tenon-create-dispatches --split-input-file | FileCheck %s

#same = affine_map<(i, j) -> (i, j)>

// The overwritten operand and its result come first, with the result's size.
// CHECK-LABEL: func.func @two_results(
// CHECK-SAME: %[[G:[^:]*]]: tensor<?x8xf32>, %[[W:[^:]*]]: tensor<?x8xf32>
// CHECK: %[[R:.*]]:2 = tenon.dispatch %[[W]], %[[G]], {{.*}}updates = 1
// CHECK: return %[[R]]#1, %[[R]]#0
// CHECK: func.func @map_0({{.*}}tenon.updates = 1
func.func @two_results(%g: tensor<?x8xf32>, %w: tensor<?x8xf32> {tenon.donated = 1}) -> (tensor<?x8xf32>, tensor<?x8xf32>) {
  %zero = arith.constant 0 : index
  %rows = tensor.dim %w, %zero : tensor<?x8xf32>
  %empty = tensor.empty(%rows) : tensor<?x8xf32>
  %r:2 = linalg.generic {indexing_maps = [#same, #same, #same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%g, %w : tensor<?x8xf32>, tensor<?x8xf32>) outs(%empty, %empty : tensor<?x8xf32>, tensor<?x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32, %d: f32):
    %sum = arith.addf %b, %a : f32
    %difference = arith.subf %b, %a : f32
    linalg.yield %sum, %difference : f32, f32
  } -> (tensor<?x8xf32>, tensor<?x8xf32>)
  return %r#0, %r#1 : tensor<?x8xf32>, tensor<?x8xf32>
}

// -----

#same = affine_map<(i, j) -> (i, j)>
#across = affine_map<(i, j) -> (j, i)>

// CHECK-LABEL: func.func @read_elsewhere(
// CHECK-NOT: updates
func.func @read_elsewhere(%w: tensor<8x8xf32> {tenon.donated = 0}) -> tensor<8x8xf32> {
  %empty = tensor.empty() : tensor<8x8xf32>
  %r = linalg.generic {indexing_maps = [#same, #across, #same], iterator_types = ["parallel", "parallel"]}
      ins(%w, %w : tensor<8x8xf32>, tensor<8x8xf32>) outs(%empty : tensor<8x8xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    %difference = arith.subf %a, %b : f32
    linalg.yield %difference : f32
  } -> tensor<8x8xf32>
  return %r : tensor<8x8xf32>
}

// -----

#same = affine_map<(i) -> (i)>

// An update would need a copy.
// CHECK-LABEL: func.func @read_later(
// CHECK-NOT: updates
func.func @read_later(%w: tensor<64xf32> {tenon.donated = 0}) -> (tensor<64xf32>, tensor<64xf32>) {
  %empty = tensor.empty() : tensor<64xf32>
  %r = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%w : tensor<64xf32>) outs(%empty : tensor<64xf32>) {
  ^bb0(%a: f32, %b: f32):
    %square = arith.mulf %a, %a : f32
    linalg.yield %square : f32
  } -> tensor<64xf32>
  return %r, %w : tensor<64xf32>, tensor<64xf32>
}
