// RUN: tenon opt %s --tenon-bind-arguments --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: func.func @main(%[[X:.*]]: tensor<2xi8> {tenon.declared = ui8})
// CHECK: %[[ONE:.*]] = arith.constant dense<1.000000e+00> : tensor<f32>
// CHECK: %[[LIST:.*]] = arith.constant dense<[1, 2]> : tensor<2xi32>
// CHECK: %[[CAST:.*]] = tensor.cast %[[LIST]] : tensor<2xi32> to tensor<?xi32>
// CHECK: return %[[ONE]], %[[X]], %[[CAST]]
func.func @main(%one: tensor<f32> {tenon.bound = dense<1.0> : tensor<f32>}, %x: tensor<2xi8> {tenon.declared = ui8},
                %list: tensor<?xi32> {tenon.bound = dense<[1, 2]> : tensor<2xi32>})
    -> (tensor<f32>, tensor<2xi8>, tensor<?xi32>) {
  return %one, %x, %list : tensor<f32>, tensor<2xi8>, tensor<?xi32>
}

// -----

// expected-error @below {{argument 0 is tensor<2xf32>, and is bound to tensor<3xf32>}}
func.func @main(%x: tensor<2xf32> {tenon.bound = dense<1.0> : tensor<3xf32>}) {
  return
}

// -----

func.func @main(%x: tensor<f32> {tenon.bound = dense<1.0> : tensor<f32>}) {
  return
}

func.func @other(%x: tensor<f32>) {
  // expected-error @below {{that the program itself calls cannot be bound}}
  call @main(%x) : (tensor<f32>) -> ()
  return
}
