// Signatures, calls, ops of other dialects, and what stays on the host.
// RUN: tenon opt %s --tenon-stablehlo-to-core | FileCheck %s --implicit-check-not=stablehlo.

// CHECK-LABEL: func @unsigned
// CHECK-SAME: tensor<2xi8> {tenon.declared = ui8}, %{{.*}}: tensor<2xi32> {tenon.declared = ui64})
// CHECK-SAME: -> (tensor<2xi32> {tenon.declared = ui32})
// CHECK: arith.extui
// CHECK: arith.maxui
func.func @unsigned(%x: tensor<2xui8>, %y: tensor<2xui32> {tenon.declared = ui64}) -> tensor<2xui32> {
  %0 = stablehlo.convert %x : (tensor<2xui8>) -> tensor<2xui32>
  %1 = stablehlo.maximum %0, %y : tensor<2xui32>
  return %1 : tensor<2xui32>
}

// A size is known across a call, and is computed without a tensor.
// CHECK-LABEL: func @sizes
// CHECK-NEXT: arith.constant 0
// CHECK-NEXT: %[[N:.*]] = tensor.dim
// CHECK: tenon.assert{{.*}}does not fit
// CHECK-NEXT: %[[TWICE:.*]] = arith.addi %[[N]], %[[N]] : index
// CHECK-NEXT: tensor.empty(%[[TWICE]])
// CHECK-NOT: func @count_twice
func.func @sizes(%x: tensor<?xf32>) -> tensor<?xi32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %0 = call @count_twice(%n) : (tensor<i32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

func.func private @count_twice(%n: tensor<i32>) -> tensor<?xi32> {
  %twice = stablehlo.add %n, %n : tensor<i32>
  %shape = stablehlo.reshape %twice : (tensor<i32>) -> tensor<1xi32>
  %0 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// One assertion makes two sizes the same, so the sum needs none of its own.
// CHECK-LABEL: func @asserted
// CHECK-COUNT-2: tenon.assert{{.*}}does not fit
// CHECK: tenon.assert{{.*}}"they differ"
// CHECK-NOT: tenon.assert
// CHECK: return
func.func @asserted(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %m = stablehlo.get_dimension_size %y, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %same = stablehlo.compare EQ, %m, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%same) {error_message = "they differ"} : (tensor<i1>) -> ()
  %0 = stablehlo.add %x, %y : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// The counter is a scalar, the sum needs the device, and the step is not carried at all.
// CHECK-LABEL: func @loop
// CHECK: scf.while {{.*}} : (i32, tensor<i32>) -> (i32, tensor<i32>)
// CHECK-NOT: tensor.extract
// CHECK: scf.condition
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %arg0 :
func.func @loop(%x: tensor<i32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:3 = stablehlo.while(%i = %zero, %sum = %zero, %step = %x) : tensor<i32>, tensor<i32>, tensor<i32> cond {
    %more = stablehlo.compare LE, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %j = stablehlo.add %i, %one : tensor<i32>
    %next = stablehlo.add %sum, %step : tensor<i32>
    stablehlo.return %j, %next, %step : tensor<i32>, tensor<i32>, tensor<i32>
  }
  return %0#1 : tensor<i32>
}

// CHECK-LABEL: func @mixed
// CHECK: scf.if
// CHECK: arith.negf
// CHECK: tensor.splat
func.func @mixed(%p: i1, %x: tensor<2xf32>, %y: f32) -> tensor<2xf32> {
  %0 = scf.if %p -> tensor<2xf32> {
    %1 = stablehlo.negate %x : tensor<2xf32>
    scf.yield %1 : tensor<2xf32>
  } else {
    %1 = tensor.splat %y : tensor<2xf32>
    scf.yield %1 : tensor<2xf32>
  }
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: func @token
// CHECK-SAME: tensor<0xi1>) -> tensor<0xi1>
func.func @token(%token: !stablehlo.token) -> !stablehlo.token {
  %0 = stablehlo.after_all %token, %token : !stablehlo.token
  return %0 : !stablehlo.token
}

// CHECK-LABEL: func @for_a_plugin
// CHECK: tenon.custom_call{{.*}}target = "mine"
func.func @for_a_plugin(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.custom_call @mine(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
