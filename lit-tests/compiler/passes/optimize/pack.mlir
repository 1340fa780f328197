// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-pack-weights %s | FileCheck %s

// CHECK: affine_map<(d0, d1, d2) -> (d1 floordiv 4, d2, d1 mod 4)>
module attributes {tenon.target = {vector_bytes = 8, panel_vectors = 2}} {
// CHECK-LABEL: @constant
// CHECK: dense<{{\[\[\[}}1, 2, 3, 4], [6, 7, 8, 9]], {{\[\[}}5, 0, 0, 0], [10, 0, 0, 0]]]> : tensor<2x2x4xi32>
func.func @constant(%x: tensor<8x2xi32>) -> tensor<8x5xi32> {
  %w = stablehlo.constant dense<[[1, 6], [2, 7], [3, 8], [4, 9], [5, 10]]> : tensor<5x2xi32>
  %t = stablehlo.transpose %w, dims = [1, 0] : (tensor<5x2xi32>) -> tensor<2x5xi32>
  %0 = stablehlo.dot_general %x, %t, contracting_dims = [1] x [0] : (tensor<8x2xi32>, tensor<2x5xi32>) -> tensor<8x5xi32>
  return %0 : tensor<8x5xi32>
}

// CHECK-LABEL: @before_the_loop
// CHECK: %[[PACKED:.*]] = linalg.generic {{.*}} outs({{.*}} : tensor<2x8x4xf32>)
// CHECK: scf.for
// CHECK: ins({{.*}}, %[[PACKED]] :
func.func @before_the_loop(%x: tensor<8x8xf32>, %w: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %n = arith.constant 10 : index
  %0 = scf.for %i = %zero to %n step %one iter_args(%y = %x) -> tensor<8x8xf32> {
    %1 = linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                                          affine_map<(m, n, k) -> (m, n)>],
                         iterator_types = ["parallel", "parallel", "reduction"]}
        ins(%y, %w : tensor<8x8xf32>, tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) {
    ^bb0(%a: f32, %b: f32, %sum: f32):
      %product = arith.mulf %a, %b : f32
      %next = arith.addf %sum, %product : f32
      linalg.yield %next : f32
    } -> tensor<8x8xf32>
    scf.yield %1 : tensor<8x8xf32>
  }
  return %0 : tensor<8x8xf32>
}
}
