// Programs that are large in their shapes or in their sharing. The expected values were computed in Python.
// An interpreter of PTX takes minutes for them.
// UNSUPPORTED: stand-in
// RUN: %compile %s -o %t.tnm

// Neither the 32 MiB of a row nor a sort's scratch may be on a stack. Sorted, 0, -1, -2, ... starts with its last.
// RUN: %run %t.tnm --function=long_row --input='f32=-1' --expected_output='2xf32=-8388607 -8388606'
func.func @long_row(%factor: tensor<f32>) -> tensor<2xf32> {
  %0 = stablehlo.broadcast_in_dim %factor, dims = [] : (tensor<f32>) -> tensor<8388608xf32>
  %1 = stablehlo.iota dim = 0 : tensor<8388608xf32>
  %2 = stablehlo.multiply %0, %1 : tensor<8388608xf32>
  %3 = "stablehlo.sort"(%2) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<8388608xf32>) -> tensor<8388608xf32>
  %4 = stablehlo.slice %3 [0:2] : (tensor<8388608xf32>) -> tensor<2xf32>
  return %4 : tensor<2xf32>
}

// Each of 64 steps reads the last one at three places, so copying producers into consumers would make 3^64 ops.
// RUN: %run %t.tnm --function=shared --input='4xi32=1 2 3 4' \
// RUN:   --expected_output='4xi32=-113528319 -2115218174 -1338336637 -183148156'
func.func @shared(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = call @sixteen(%x) : (tensor<4xi32>) -> tensor<4xi32>
  %1 = call @sixteen(%0) : (tensor<4xi32>) -> tensor<4xi32>
  %2 = call @sixteen(%1) : (tensor<4xi32>) -> tensor<4xi32>
  %3 = call @sixteen(%2) : (tensor<4xi32>) -> tensor<4xi32>
  return %3 : tensor<4xi32>
}

func.func private @sixteen(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = call @four(%x) : (tensor<4xi32>) -> tensor<4xi32>
  %1 = call @four(%0) : (tensor<4xi32>) -> tensor<4xi32>
  %2 = call @four(%1) : (tensor<4xi32>) -> tensor<4xi32>
  %3 = call @four(%2) : (tensor<4xi32>) -> tensor<4xi32>
  return %3 : tensor<4xi32>
}

func.func private @four(%x: tensor<4xi32>) -> tensor<4xi32> {
  %0 = call @step(%x) : (tensor<4xi32>) -> tensor<4xi32>
  %1 = call @step(%0) : (tensor<4xi32>) -> tensor<4xi32>
  %2 = call @step(%1) : (tensor<4xi32>) -> tensor<4xi32>
  %3 = call @step(%2) : (tensor<4xi32>) -> tensor<4xi32>
  return %3 : tensor<4xi32>
}

func.func private @step(%x: tensor<4xi32>) -> tensor<4xi32> {
  %head = stablehlo.slice %x [0:1] : (tensor<4xi32>) -> tensor<1xi32>
  %tail = stablehlo.slice %x [1:4] : (tensor<4xi32>) -> tensor<3xi32>
  %rotated = stablehlo.concatenate %tail, %head, dim = 0 : (tensor<3xi32>, tensor<1xi32>) -> tensor<4xi32>
  %reversed = stablehlo.reverse %x, dims = [0] : tensor<4xi32>
  %sum = stablehlo.add %x, %rotated : tensor<4xi32>
  %0 = stablehlo.xor %sum, %reversed : tensor<4xi32>
  return %0 : tensor<4xi32>
}
