// Named linalg ops as input: they give the right results, and reach the register-tiled contraction.

// RUN: %compile %s --iree-input-type=none -o %t.tnm
// RUN: %run %t.tnm --function=product --input=24x40xf32=2 --input=40x32xf32=3 --expected_output=24x32xf32=241
// RUN: %run %t.tnm --function=convolution --input=1x10x10x8xf32=2 --input=16x3x3x8xf32=3 --expected_output=1x8x8x16xf32=433
// RUN: tenon compile %s --iree-input-type=none --iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu \
// RUN:   --iree-llvmcpu-target-cpu=haswell --compile-to=stream | tenon opt --tenon-lower-kernels | FileCheck %s

// Each kernel carries at least eight vector accumulators through its innermost loop.
// CHECK-COUNT-2: scf.for {{.*}} -> ({{(vector<8xf32>, ){7}.*}})

func.func @product(%a: tensor<24x40xf32>, %b: tensor<40x32xf32>) -> tensor<24x32xf32> {
  %one = arith.constant 1.0 : f32
  %empty = tensor.empty() : tensor<24x32xf32>
  %init = linalg.fill ins(%one : f32) outs(%empty : tensor<24x32xf32>) -> tensor<24x32xf32>
  %y = linalg.matmul ins(%a, %b : tensor<24x40xf32>, tensor<40x32xf32>) outs(%init : tensor<24x32xf32>) -> tensor<24x32xf32>
  return %y : tensor<24x32xf32>
}

func.func @convolution(%x: tensor<1x10x10x8xf32>, %w: tensor<16x3x3x8xf32>) -> tensor<1x8x8x16xf32> {
  %init = arith.constant dense<1.0> : tensor<1x8x8x16xf32>
  %y = linalg.conv_2d_nhwc_fhwc ins(%x, %w : tensor<1x10x10x8xf32>, tensor<16x3x3x8xf32>)
    outs(%init : tensor<1x8x8x16xf32>) -> tensor<1x8x8x16xf32>
  return %y : tensor<1x8x8x16xf32>
}
