// The keys' length is dynamic, and that of the values static.
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --input='3xf32=2 3 1' --input='3xi32=20 30 10' --expected_output='3xi32=10 20 30'
func.func @main(%keys: tensor<?xf32>, %values: tensor<3xi32>) -> tensor<3xi32> {
  %0:2 = "stablehlo.sort"(%keys, %values) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<i32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<?xf32>, tensor<3xi32>) -> (tensor<3xf32>, tensor<3xi32>)
  return %0#1 : tensor<3xi32>
}
