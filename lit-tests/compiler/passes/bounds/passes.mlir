// RUN: tenon opt %s --split-input-file --tenon-match-sizes | FileCheck %s --check-prefix=MATCH
// RUN: tenon opt %s --split-input-file --tenon-guard-accesses | FileCheck %s --check-prefix=GUARD
// RUN: tenon opt %s --split-input-file --tenon-limit-sizes | FileCheck %s --check-prefix=LIMIT

// What follows from how sizes were computed is not checked, and each product is checked once.
// MATCH-LABEL: @proved
// MATCH-NOT: tenon.assert
// GUARD-LABEL: @proved
// GUARD-NOT: tenon.assert
// LIMIT-LABEL: @proved
// LIMIT: tenon.assert{{.*}}a tensor of sizes {0} x {1} has
// LIMIT-NOT: tenon.assert
func.func @proved(%x: tensor<?x4xf32>) -> tensor<?x2xf32> {
  %zero = arith.constant 0 : index
  %rows = tensor.dim %x, %zero : tensor<?x4xf32>
  %empty = tensor.empty(%rows) : tensor<?x2xf32>
  %right = tensor.extract_slice %x[0, 2] [%rows, 2] [1, 1] : tensor<?x4xf32> to tensor<?x2xf32>
  %0 = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps =
      [affine_map<(i, j) -> (i, 2 * j + 1)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]}
      ins(%x, %right : tensor<?x4xf32>, tensor<?x2xf32>) outs(%empty : tensor<?x2xf32>) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}

// MATCH-LABEL: @doubtful
// MATCH: tenon.assert{{.*}}sizes {0} and {1} must be equal
// GUARD-LABEL: @doubtful
// GUARD: tenon.assert{{.*}}leaves a dimension of size {3}
// LIMIT-LABEL: @doubtful
func.func @doubtful(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = tensor.cast %x : tensor<?xf32> to tensor<2xf32>
  %1 = tensor.insert_slice %0 into %y[1] [2] [1] : tensor<2xf32> into tensor<?xf32>
  return %1 : tensor<?xf32>
}

// -----

// Sizes are limited even where a frontend vouches for the rest.
// MATCH-LABEL: @vouched_for
// MATCH-NOT: tenon.assert
// GUARD-LABEL: @vouched_for
// GUARD-NOT: tenon.assert
// LIMIT-LABEL: @vouched_for
// LIMIT: tenon.assert
module attributes {tenon.in_bounds} {
  func.func @vouched_for(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
    %0 = tensor.cast %x : tensor<?xf32> to tensor<2xf32>
    %1 = tensor.insert_slice %0 into %y[1] [2] [1] : tensor<2xf32> into tensor<?xf32>
    return %1 : tensor<?xf32>
  }
}
