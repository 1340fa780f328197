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

// -----

// An outer product has no loop, and the concatenation that all its rows read is stored first.
// CHECK-LABEL: func.func @outer_product(
// CHECK: %[[ROW:.*]] = tenon.dispatch %arg2, %arg3
// CHECK: tenon.dispatch %arg0, {{.*}}%[[ROW]]{{.*}}updates = 1
func.func @outer_product(%w: tensor<100x40xf32> {tenon.donated = 0}, %x: tensor<1x100xf32>, %a: tensor<1x20xf32>, %b: tensor<1x20xf32>) -> tensor<100x40xf32> {
  %row = tensor.concat dim(1) %a, %b : (tensor<1x20xf32>, tensor<1x20xf32>) -> tensor<1x40xf32>
  %r = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%x, %row : tensor<1x100xf32>, tensor<1x40xf32>) outs(%w : tensor<100x40xf32>) {
  ^bb0(%left: f32, %right: f32, %sum: f32):
    %product = arith.mulf %left, %right : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<100x40xf32>
  return %r : tensor<100x40xf32>
}
