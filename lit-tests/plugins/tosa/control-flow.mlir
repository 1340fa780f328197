// Doubles a tensor n times, and then negates it if n is over 2.

// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --input=i32=2 --input=2xf32=1,-3 --expected_output=2xf32=4,-12
// RUN: %run %t.tnm --input=i32=3 --input=2xf32=1,-3 --expected_output=2xf32=-8,24

func.func @main(%n: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %zero = "tosa.const"() <{values = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %two = "tosa.const"() <{values = dense<2> : tensor<i32>}> : () -> tensor<i32>
  %loop:2 = "tosa.while_loop"(%zero, %x) ({
  ^bb0(%i: tensor<i32>, %v: tensor<2xf32>):
    %more = tosa.greater %n, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %more : tensor<i1>
  }, {
  ^bb0(%i: tensor<i32>, %v: tensor<2xf32>):
    %one = "tosa.const"() <{values = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %next = tosa.add %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %twice = tosa.add %v, %v : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    tosa.yield %next, %twice : tensor<i32>, tensor<2xf32>
  }) : (tensor<i32>, tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>)
  %many = tosa.greater %n, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %y = "tosa.cond_if"(%many, %loop#1) ({
  ^bb0(%v: tensor<2xf32>):
    %nought = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
    %negated = tosa.sub %nought, %v : (tensor<1xf32>, tensor<2xf32>) -> tensor<2xf32>
    tosa.yield %negated : tensor<2xf32>
  }, {
  ^bb0(%v: tensor<2xf32>):
    tosa.yield %v : tensor<2xf32>
  }) : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
