// Control flow whose types leave shapes open, and TOSA beside other dialects.
// RUN: %compile %s -o %t.tnm

// A tensor that doubles in length until its sum is over 10.
// RUN: %run %t.tnm --function=growing --input=2xf32=1,2 --expected_output=8xf32=1,2,1,2,1,2,1,2
// RUN: %run %t.tnm --function=growing --input=2xf32=10,2 --expected_output=2xf32=10,2
func.func @growing(%x: tensor<2xf32>) -> tensor<*xf32> {
  %ten = "tosa.const"() <{values = dense<10.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = "tosa.while_loop"(%x) ({
  ^bb0(%v: tensor<*xf32>):
    %sum = tosa.reduce_sum %v {axis = 0 : i32} : (tensor<*xf32>) -> tensor<1xf32>
    %more = tosa.greater_equal %ten, %sum : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xi1>
    tosa.yield %more : tensor<1xi1>
  }, {
  ^bb0(%v: tensor<*xf32>):
    %twice = tosa.concat %v, %v {axis = 0 : i32} : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
    tosa.yield %twice : tensor<*xf32>
  }) : (tensor<2xf32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// The branches take no arguments, and give different sizes.
// RUN: %run %t.tnm --function=either --input=1xi1=1 --input=2xi32=-1,2 --input=3xi32=3,4,5 --expected_output=2xi32=1,2
// RUN: %run %t.tnm --function=either --input=1xi1=0 --input=2xi32=-1,2 --input=3xi32=3,4,5 --expected_output=3xi32=3,4,5
func.func @either(%first: tensor<1xi1>, %x: tensor<2xi32>, %y: tensor<3xi32>) -> tensor<?xi32> {
  %chosen = tosa.cond_if %first : tensor<1xi1> -> tensor<?xi32> {
    %0 = tosa.abs %x : (tensor<2xi32>) -> tensor<?xi32>
    tosa.yield %0 : tensor<?xi32>
  } else {
    %0 = tosa.identity %y : (tensor<3xi32>) -> tensor<?xi32>
    tosa.yield %0 : tensor<?xi32>
  }
  return %chosen : tensor<?xi32>
}

// RUN: %run %t.tnm --function=mixed --input=2xi32=-3,5 --expected_output=2xi32=6,10
func.func @mixed(%x: tensor<2xi32>) -> tensor<?xi32> {
  %open = tosa.identity %x : (tensor<2xi32>) -> tensor<?xi32>
  %magnitude = func.call @magnitude(%open) : (tensor<?xi32>) -> tensor<?xi32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%magnitude : tensor<?xi32>) {
  ^bb0(%element: i32):
    %multiplier = arith.constant 1073741824 : i32
    %shift = arith.constant 29 : i8
    %twice = tosa.apply_scale %element, %multiplier, %shift {rounding_mode = SINGLE_ROUND} : (i32, i32, i8) -> i32
    linalg.yield %twice : i32
  } -> tensor<?xi32>
  return %y : tensor<?xi32>
}

func.func private @magnitude(%x: tensor<?xi32>) -> tensor<?xi32> {
  %y = tosa.abs %x : (tensor<?xi32>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}
