// RUN: tenon opt %s --tenon-tosa-prepare --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @types
// CHECK-SAME: (%arg0: tensor<2xi8> {tenon.declared = ui8}, %arg1: tensor<2xi8>) -> (tensor<2xi8> {tenon.declared = ui8}, tensor<2xi8>)
// CHECK: dense<[-56, 1]> : tensor<2xi8>
func.func @types(%a: tensor<2xui8>, %q: tensor<2x!quant.uniform<i8:f32, 0.5>>) -> (tensor<2xui8>, tensor<2x!quant.uniform<i8:f32, 0.5>>) {
  %c = "tosa.const"() <{values = dense<[200, 1]> : tensor<2xui8>}> : () -> tensor<2xui8>
  %y = tosa.bitwise_and %a, %c : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>
  return %y, %q : tensor<2xui8>, tensor<2x!quant.uniform<i8:f32, 0.5>>
}

// -----

// CHECK-LABEL: @unsigned_cast
// CHECK: arith.uitofp %{{.*}} : i8 to f32
func.func @unsigned_cast(%a: tensor<2xui8>) -> tensor<2xf32> {
  %y = tosa.cast %a : (tensor<2xui8>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// CHECK-LABEL: @gather
// CHECK: arith.minsi
// CHECK: arith.maxsi
// CHECK: tosa.gather
func.func @gather(%table: tensor<1x5x2xf32>, %at: tensor<1x3xi32>) -> tensor<1x3x2xf32> {
  %y = tosa.gather %table, %at : (tensor<1x5x2xf32>, tensor<1x3xi32>) -> tensor<1x3x2xf32>
  return %y : tensor<1x3x2xf32>
}

// -----

// CHECK-LABEL: @custom
// CHECK: tenon.custom_call{{.*}}target = "example.square"
func.func @custom(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = tosa.custom %x {operator_name = "example.square", domain_name = "", implementation_attrs = ""} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @unsigned_order(%a: tensor<2xui8>) -> tensor<2xui8> {
  // expected-error @+1 {{'tosa.maximum' is not supported on unsigned integers}}
  %y = tosa.maximum %a, %a : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>
  return %y : tensor<2xui8>
}
