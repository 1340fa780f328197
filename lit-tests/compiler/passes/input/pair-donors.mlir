// RUN: tenon opt %s --split-input-file --tenon-pair-donors --verify-diagnostics | FileCheck %s

// Each donor gets the result that updates it, though both go through one function.
// CHECK-LABEL: func @crossed(
// CHECK-SAME: %arg0: tensor<4xf32> {tenon.donated = 1 : i64}, %arg1: tensor<4xf32> {tenon.donated = 0 : i64}, %arg2: tensor<1xf32>)
func.func @crossed(%k: tensor<4xf32> {jax.buffer_donor = true}, %v: tensor<4xf32> {jax.buffer_donor = true},
                   %x: tensor<1xf32> {jax.buffer_donor = false}) -> (tensor<4xf32>, tensor<4xf32>, tensor<1xf32>) {
  %new_k = func.call @update(%k, %x) : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  %new_v = func.call @update(%v, %x) : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  return %new_v, %new_k, %x : tensor<4xf32>, tensor<4xf32>, tensor<1xf32>
}
func.func private @update(%t: tensor<4xf32>, %x: tensor<1xf32>) -> tensor<4xf32> {
  %u = tensor.insert_slice %x into %t[1] [1] [1] : tensor<1xf32> into tensor<4xf32>
  return %u : tensor<4xf32>
}

// -----

// A result that is named is taken. Then a donor gets the first free one of its type, or none.
// CHECK-LABEL: func @anew(
// CHECK-SAME: %arg0: tensor<4xf32> {tenon.donated = 2 : i64}, %arg1: tensor<4xf32> {tenon.donated = 0 : i64}, %arg2: tensor<4xf32> {tenon.donated})
func.func @anew(%a: tensor<4xf32> {jax.buffer_donor = true}, %b: tensor<4xf32> {tf.aliasing_output = 0 : i32},
                %c: tensor<4xf32> {jax.buffer_donor = true}) -> (tensor<4xf32>, tensor<4xi32>, tensor<4xf32>) {
  %sum = arith.addf %b, %c : tensor<4xf32>
  %whole = arith.fptosi %a : tensor<4xf32> to tensor<4xi32>
  return %a, %whole, %sum : tensor<4xf32>, tensor<4xi32>, tensor<4xf32>
}

// -----

// expected-error @+1 {{argument 0 of @f is donated to a result that it does not have: it returns 1, counted from 0}}
func.func @f(%a: tensor<4xf32> {tf.aliasing_output = -1 : i32}) -> tensor<4xf32> {
  return %a : tensor<4xf32>
}

// -----

// expected-error @+1 {{argument 0 of @f is donated to "first", which is not the number of a result}}
func.func @f(%a: tensor<4xf32> {tf.aliasing_output = "first"}) -> tensor<4xf32> {
  return %a : tensor<4xf32>
}

// -----

// expected-error @+1 {{arguments 0 and 1 of @f are both donated to result 0}}
func.func @f(%a: tensor<4xf32> {tf.aliasing_output = 0 : i32}, %b: tensor<4xf32> {tenon.donated = 0}) -> tensor<4xf32> {
  return %a : tensor<4xf32>
}

// -----

// expected-error @+1 {{argument 1 of @f is tensor<2xf32>, and cannot be donated to result 0, which is tensor<4xf32>: their sizes differ}}
func.func @f(%a: tensor<4xf32>, %b: tensor<2xf32> {tf.aliasing_output = 0 : i32}) -> tensor<4xf32> {
  return %a : tensor<4xf32>
}
