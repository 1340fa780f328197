// RUN: tenon opt %s --tenon-tosa-to-core --split-input-file | FileCheck %s --implicit-check-not=tosa.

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

// CHECK-LABEL: @storage_cast
// CHECK-NEXT: return %arg0 : tensor<2xi8>
func.func @storage_cast(%q: tensor<2x!quant.uniform<i8:f32, 0.5>>) -> tensor<2xi8> {
  %stored = quant.scast %q : tensor<2x!quant.uniform<i8:f32, 0.5>> to tensor<2xi8>
  %y = tosa.identity %stored : (tensor<2xi8>) -> tensor<2xi8>
  return %y : tensor<2xi8>
}

// -----

// CHECK-LABEL: @wide_constant
// CHECK: dense<-140737488355328> : tensor<3xi64>
func.func @wide_constant() -> tensor<3xi64> {
  %c = "tosa.const"() <{values = dense<-140737488355328> : tensor<3xi48>}> : () -> tensor<3xi48>
  %y = tosa.cast %c : (tensor<3xi48>) -> tensor<3xi64>
  return %y : tensor<3xi64>
}

// -----

// CHECK-LABEL: @custom
// CHECK: tenon.custom_call{{.*}}target = "example.square"
func.func @custom(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = tosa.custom %x {operator_name = "example.square", domain_name = "", implementation_attrs = ""} : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// An op that nothing uses need not be supported.
// CHECK-LABEL: @unused
// CHECK-NEXT: return
func.func @unused(%a: tensor<2xui8>) -> tensor<2xui8> {
  %y = tosa.maximum %a, %a : (tensor<2xui8>, tensor<2xui8>) -> tensor<2xui8>
  return %a : tensor<2xui8>
}
