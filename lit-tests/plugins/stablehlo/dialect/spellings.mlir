// Other spellings are read, and printed in the usual one.
// RUN: tenon opt %s | FileCheck %s
// RUN: tenon opt %s --mlir-print-op-generic | FileCheck %s --check-prefix=GENERIC

func.func @main(%x: tensor<2x3xf32>, %zero: tensor<f32>) {
  // CHECK: stablehlo.transpose %arg0, dims = [1, 0] :
  %0 = "stablehlo.transpose"(%x) {permutation = dense<[1, 0]> : tensor<2xi64>} : (tensor<2x3xf32>) -> tensor<3x2xf32>

  // CHECK: stablehlo.dot_general %arg0, %0, contracting_dims = [1] x [0] :
  // GENERIC: <{dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}>
  %1 = "stablehlo.dot_general"(%x, %0) {dot_dimension_numbers = #stablehlo.dot<
    rhs_contracting_dimensions = [0],  // rows
    lhs_contracting_dimensions = [1],
    lhs_batching_dimensions = []
  >} : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>

  // CHECK: dim_numbers = [b, f]x[i, o]->[f, b], window = {}
  %2 = "stablehlo.convolution"(%x, %0) {
    dimension_numbers = #stablehlo.conv<raw
      input_feature_dimension = 1, kernel_output_feature_dimension = 1, output_batch_dimension = 1>,
    feature_group_count = 1, batch_group_count = 1
  } : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>

  // CHECK: applies stablehlo.add across dimensions = [1]
  %3 = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = "stablehlo.add"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%sum) : (tensor<f32>) -> ()
  }) {dimensions = array<i64: 1>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>

  // A constant whose two types differ has no short form.
  // CHECK: "stablehlo.constant"() <{value = dense<3> : tensor<i8>}> : () -> tensor<!quant.uniform<i8:f32, 5.000000e-01>>
  %4 = stablehlo.constant() <{value = dense<3> : tensor<i8>}> : () -> tensor<!quant.uniform<i8:f32, 0.5>>
  return
}
