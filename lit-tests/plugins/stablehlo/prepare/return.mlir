// A function may end with stablehlo.return, also where its integers are demoted.
// RUN: %run %s --input='2xi64=-3 4' --expected_output='2xi64=-6 8'

func.func private @double(%x: tensor<2xi64>) -> tensor<2xi64> {
  %0 = stablehlo.add %x, %x : tensor<2xi64>
  stablehlo.return %0 : tensor<2xi64>
}

func.func @main(%x: tensor<2xi64>) -> tensor<2xi64> {
  %0 = call @double(%x) : (tensor<2xi64>) -> tensor<2xi64>
  stablehlo.return %0 : tensor<2xi64>
}
