// RUN: tenon opt %s --tenon-stablehlo-restore-ops --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @restored
// CHECK: chlo.erf
// CHECK: chlo.zeta
// CHECK: custom_call @mhlo.unheard_of
func.func @restored(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.custom_call @mhlo.erf(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = stablehlo.custom_call @chlo.zeta(%0, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %2 = stablehlo.custom_call @mhlo.unheard_of(%1) : (tensor<2xf32>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}

// -----

func.func @integers(%x: tensor<2xi32>) -> tensor<2xi32> {
  // expected-error @+1 {{the custom call 'mhlo.erf' needs the operands and the result of 'chlo.erf'}}
  %0 = stablehlo.custom_call @mhlo.erf(%x) : (tensor<2xi32>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}

// -----

func.func @other_size(%x: tensor<2xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{the custom call 'mhlo.tan' needs the operands and the result of 'chlo.tan'}}
  %0 = stablehlo.custom_call @mhlo.tan(%x) : (tensor<2xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
