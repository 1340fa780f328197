// RUN: tenon opt %s --tenon-lower-custom-calls --verify-diagnostics

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{the custom call target 'nobody' is not supported, and no plugin claims it}}
  %y = "tenon.custom_call"(%x) {target = "nobody"} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
