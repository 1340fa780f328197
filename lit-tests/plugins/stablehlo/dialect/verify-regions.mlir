// Ops with regions, calls and collectives.
// RUN: tenon opt %s --split-input-file --verify-diagnostics

func.func @demotion(%a: tensor<2xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{the body works on f16, to which f32 cannot be promoted}}
  %0 = "stablehlo.reduce"(%a, %b) ({
  ^bb0(%x0: tensor<f16>, %x1: tensor<f16>):
    stablehlo.return %x0 : tensor<f16>
  }) {dimensions = array<i64: 0>}
    : (tensor<2xf32>, tensor<f32>) -> tensor<f16>
  return
}

// -----

func.func @dimension(%a: tensor<2xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{the reduced dimensions [1] name dimension 1, but the rank is 1}}
  %0 = "stablehlo.reduce"(%a, %b) ({
  ^bb0(%x0: tensor<f32>, %x1: tensor<f32>):
    stablehlo.return %x0 : tensor<f32>
  }) {dimensions = array<i64: 1>}
    : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @windows(%a: tensor<5xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{result 0 must have shape [4], but is tensor<5xf32>}}
  %0 = "stablehlo.reduce_window"(%a, %b) ({
  ^bb0(%x0: tensor<f32>, %x1: tensor<f32>):
    stablehlo.return %x0 : tensor<f32>
  }) {window_dimensions = array<i64: 2>}
    : (tensor<5xf32>, tensor<f32>) -> tensor<5xf32>
  return
}

// -----

func.func @comparator(%a: tensor<2xf32>) {
  // expected-error @+1 {{the comparator must return (tensor<i1>), but returns (tensor<f32>)}}
  %0 = "stablehlo.sort"(%a) ({
  ^bb0(%x0: tensor<f32>, %x1: tensor<f32>):
    stablehlo.return %x0 : tensor<f32>
  })
    : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @state(%a: tensor<f32>, %b: tensor<i1>) {
  // expected-error @+1 {{the body must return (tensor<f32>, tensor<i1>), but returns (tensor<i1>)}}
  %0:2 = "stablehlo.while"(%a, %b) ({
  ^bb0(%x0: tensor<f32>, %x1: tensor<i1>):
    stablehlo.return %x1 : tensor<i1>
  }, {
  ^bb0(%x0: tensor<f32>, %x1: tensor<i1>):
    stablehlo.return %x1 : tensor<i1>
  })
    : (tensor<f32>, tensor<i1>) -> (tensor<f32>, tensor<i1>)
  return
}

// -----

func.func @member(%a: tuple<tensor<f32>>) {
  // expected-error @+1 {{tuple<tensor<f32>> has no member 1}}
  %0 = "stablehlo.get_tuple_element"(%a) {index = 1 : i32}
    : (tuple<tensor<f32>>) -> tensor<f32>
  return
}

// -----

func.func @decomposition() {
  // expected-error @+1 {{the decomposition @missing is not a function of this module}}
  "stablehlo.composite"() {name = "my.op", decomposition = @missing}
    : () -> ()
  return
}

// -----

func.func @layout(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{the layout [0, 0] of operand 0 does not order the dimensions of tensor<2x2xf32>}}
  "stablehlo.custom_call"(%a) {call_target_name = "f", operand_layouts = [dense<[0, 0]> : tensor<2xindex>], result_layouts = []}
    : (tensor<2x2xf32>) -> ()
  return
}

// -----

func.func @replicas(%a: tensor<f32>) {
  // expected-error @+1 {{'replica_groups' names process 0 twice}}
  %0 = "stablehlo.all_reduce"(%a) ({
  ^bb0(%x0: tensor<f32>, %x1: tensor<f32>):
    stablehlo.return %x0 : tensor<f32>
  }) {replica_groups = dense<[[0, 0]]> : tensor<1x2xi64>}
    : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @top_k(%a: tensor<2xf32>) {
  // expected-error @+1 {{'k' is 3, but the last dimension of tensor<2xf32> is shorter}}
  %0:2 = "chlo.top_k"(%a) {k = 3}
    : (tensor<2xf32>) -> (tensor<3xf32>, tensor<3xi32>)
  return
}

// -----

func.func @other_return(%a: tensor<2xf32>) -> tensor<2xi32> {
  // expected-error @+1 {{returns (tensor<2xf32>), but the function returns (tensor<2xi32>)}}
  stablehlo.return %a : tensor<2xf32>
}
