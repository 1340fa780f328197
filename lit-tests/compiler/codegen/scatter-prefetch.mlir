// A scatter of short rows into a large tensor asks for later rows ahead of their use. It reads no index beyond the last,
// and one that is far out of range does no harm.
// REQUIRES: default-backend
// RUN: rm -rf %t && tenon compile %s -o %t.tnm --iree-hal-dump-executable-files-to=%t
// RUN: cat %t/scatter*.ll | FileCheck %s
// RUN: tenon run %t.tnm --input="16x1xi32=1 9 9 9 9 9 9 9 9 9 9 9 2147483647 -2147483648 1 0" --input=16x64xf32=1.5 \
// RUN:   --expected_output="3x2xf32=1.5 1.5 3 3 0 0"
// CHECK-COUNT-4: call void @llvm.prefetch

func.func @main(%ids: tensor<16x1xi32>, %rows: tensor<16x64xf32>) -> tensor<3x2xf32> {
  %zeros = stablehlo.constant dense<0.0> : tensor<4096x64xf32>
  %sums = "stablehlo.scatter"(%zeros, %ids, %rows) ({
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = stablehlo.add %old, %new : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
      scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (tensor<4096x64xf32>, tensor<16x1xi32>, tensor<16x64xf32>) -> tensor<4096x64xf32>
  %corner = stablehlo.slice %sums [0:3, 0:64:63] : (tensor<4096x64xf32>) -> tensor<3x2xf32>
  return %corner : tensor<3x2xf32>
}
