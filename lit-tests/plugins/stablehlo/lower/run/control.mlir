// Loops, branches, calls, tokens and collectives, also inside regions on single elements. The expected values follow
// from the comments.
// RUN: %compile %s -o %t.tnm

// The steps of the Collatz sequence: 111 from 27. The count is on the host, and `peak` has to leave it.
// RUN: %run %t.tnm --function=collatz --input='i32=27' --expected_output='i32=111' --expected_output='i32=9232'
// RUN: %run %t.tnm --function=collatz --input='i32=1' --expected_output='i32=0' --expected_output='i32=0'
func.func @collatz(%start: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0:3 = stablehlo.while(%n = %start, %steps = %zero, %peak = %zero) : tensor<i32>, tensor<i32>, tensor<i32> cond {
    %more = stablehlo.compare GT, %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = func.call @step(%n) : (tensor<i32>) -> tensor<i32>
    %count = stablehlo.add %steps, %one : tensor<i32>
    %highest = stablehlo.maximum %peak, %next : tensor<i32>
    stablehlo.return %next, %count, %highest : tensor<i32>, tensor<i32>, tensor<i32>
  }
  return %0#1, %0#2 : tensor<i32>, tensor<i32>
}

func.func private @step(%n: tensor<i32>) -> tensor<i32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %low = stablehlo.and %n, %one : tensor<i32>
  %odd = stablehlo.convert %low : (tensor<i32>) -> tensor<i1>
  %0 = "stablehlo.if"(%odd) ({
    %three = stablehlo.constant dense<3> : tensor<i32>
    %triple = stablehlo.multiply %n, %three : tensor<i32>
    %next = stablehlo.add %triple, %one : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }, {
    %half = stablehlo.shift_right_logical %n, %one : tensor<i32>
    stablehlo.return %half : tensor<i32>
  }) : (tensor<i1>) -> tensor<i32>
  return %0 : tensor<i32>
}

// The same loop for each element.
// RUN: %run %t.tnm --function=loop_in_map --input='3xi32=27 1 6' --expected_output='3xi32=111 0 8'
func.func @loop_in_map(%x: tensor<3xi32>) -> tensor<3xi32> {
  %0 = "stablehlo.map"(%x) ({
  ^bb0(%n: tensor<i32>):
    %steps, %peak = func.call @collatz(%n) : (tensor<i32>) -> (tensor<i32>, tensor<i32>)
    stablehlo.return %steps : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<3xi32>) -> tensor<3xi32>
  return %0 : tensor<3xi32>
}

// table[i] + 2 * i + offset, through small tensors inside the region.
// RUN: %run %t.tnm --function=tensors_in_map --input='3xi32=2 0 9' --input='3xi32=100 200 300' --input='i32=1' \
// RUN:   --expected_output='3xi32=305 101 319'
func.func @tensors_in_map(%x: tensor<3xi32>, %table: tensor<3xi32>, %offset: tensor<i32>) -> tensor<3xi32> {
  %0 = "stablehlo.map"(%x) ({
  ^bb0(%i: tensor<i32>):
    %entry = stablehlo.dynamic_slice %table, %i, sizes = [1] : (tensor<3xi32>, tensor<i32>) -> tensor<1xi32>
    %twice = stablehlo.broadcast_in_dim %i, dims = [] : (tensor<i32>) -> tensor<2xi32>
    %all = stablehlo.concatenate %entry, %twice, dim = 0 : (tensor<1xi32>, tensor<2xi32>) -> tensor<3xi32>
    %sum = stablehlo.reduce(%all init: %offset) applies stablehlo.add across dimensions = [0]
      : (tensor<3xi32>, tensor<i32>) -> tensor<i32>
    stablehlo.return %sum : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<3xi32>) -> tensor<3xi32>
  return %0 : tensor<3xi32>
}

// An index outside the branches takes the last.
// RUN: %run %t.tnm --function=case --input='i32=0' --input='f32=3' --expected_output='f32=-3'
// RUN: %run %t.tnm --function=case --input='i32=1' --input='f32=3' --expected_output='f32=9'
// RUN: %run %t.tnm --function=case --input='i32=-1' --input='f32=3' --expected_output='f32=3'
// RUN: %run %t.tnm --function=case --input='i32=7' --input='f32=3' --expected_output='f32=3'
func.func @case(%index: tensor<i32>, %x: tensor<f32>) -> tensor<f32> {
  %0 = "stablehlo.case"(%index) ({
    %negated = stablehlo.negate %x : tensor<f32>
    stablehlo.return %negated : tensor<f32>
  }, {
    %square = stablehlo.multiply %x, %x : tensor<f32>
    stablehlo.return %square : tensor<f32>
  }, {
    stablehlo.return %x : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// Alone, a process gets its own data, or zeros where nobody sends any.
// RUN: %run %t.tnm --function=alone --input='2xf32=1 2' --expected_output='2xf32=1 2' --expected_output='2xf32=0 0' \
// RUN:   --expected_output='ui32=0'
func.func @alone(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<ui32>) {
  %token = stablehlo.after_all : !stablehlo.token
  %0:2 = stablehlo.optimization_barrier %x, %token : tensor<2xf32>, !stablehlo.token
  %1 = "stablehlo.all_reduce"(%0#0) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {replica_groups = dense<[[0]]> : tensor<1x1xi64>} : (tensor<2xf32>) -> tensor<2xf32>
  %2 = "stablehlo.collective_permute"(%1) {source_target_pairs = dense<> : tensor<0x2xi64>}
    : (tensor<2xf32>) -> tensor<2xf32>
  %3 = stablehlo.replica_id : tensor<ui32>
  return %1, %2, %3 : tensor<2xf32>, tensor<2xf32>, tensor<ui32>
}

// Branches that compute nothing.
// RUN: %run %t.tnm --function=choice --input=i1=1 --input='2xf32=1 2' --input=1xf32=3 --expected_output='2xf32=1 2'
// RUN: %run %t.tnm --function=choice --input=i1=0 --input='2xf32=1 2' --input=1xf32=3 --expected_output=1xf32=3
func.func @choice(%first: tensor<i1>, %x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = "stablehlo.if"(%first) ({
    stablehlo.return %x : tensor<?xf32>
  }, {
    stablehlo.return %y : tensor<?xf32>
  }) : (tensor<i1>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
