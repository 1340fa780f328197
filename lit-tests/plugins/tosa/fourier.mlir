// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --input=1x1x4xf32=1,2,3,4 --expected_output=1x1x3xf32=10,-2,-2 --expected_output=1x1x3xf32=0,2,0

func.func @main(%x: tensor<1x1x4xf32>) -> (tensor<1x1x3xf32>, tensor<1x1x3xf32>) {
  %real, %imaginary = tosa.rfft2d %x : (tensor<1x1x4xf32>) -> (tensor<1x1x3xf32>, tensor<1x1x3xf32>)
  return %real, %imaginary : tensor<1x1x3xf32>, tensor<1x1x3xf32>
}
