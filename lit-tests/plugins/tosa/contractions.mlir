// A convolution is a contraction whose 8-bit factors are paired, and a transposed one multiplies no zeros.
// RUN: tenon compile %s --iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu --iree-llvmcpu-target-cpu=haswell --iree-hal-dump-executable-files-to=%t -o %t.tnm
// RUN: cat %t/*.s | FileCheck %s --check-prefix=CODE
// RUN: tenon compile %s --compile-to=global-optimization | FileCheck %s

// CODE: vpmaddwd
// CHECK-LABEL: @quantized
func.func @quantized(%x: tensor<1x8x8x16xi8>, %w: tensor<32x3x3x16xi8>, %bias: tensor<32xi32>) -> tensor<1x8x8x32xi32> {
  %zero = "tosa.const"() <{values = dense<-128> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.conv2d %x, %w, %bias, %zero, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
    : (tensor<1x8x8x16xi8>, tensor<32x3x3x16xi8>, tensor<32xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x8x8x32xi32>
  return %y : tensor<1x8x8x32xi32>
}

// The input with zeros between its pixels, which would be 17 x 17, is never made.
// CHECK-LABEL: @transposed
// CHECK-NOT: 17x17
func.func @transposed(%x: tensor<1x8x8x16xi8>, %w: tensor<32x2x2x16xi8>, %bias: tensor<32xi32>) -> tensor<1x16x16x32xi32> {
  %zero = "tosa.const"() <{values = dense<-128> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.transpose_conv2d %x, %w, %bias, %zero, %zero {acc_type = i32, out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}
    : (tensor<1x8x8x16xi8>, tensor<32x2x2x16xi8>, tensor<32xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x16x16x32xi32>
  return %y : tensor<1x16x16x32xi32>
}

// CHECK-LABEL: @dynamic_batch
// CHECK-NOT: 17x17
func.func @dynamic_batch(%x: tensor<?x8x8x16xf32>, %w: tensor<32x2x2x16xf32>, %bias: tensor<32xf32>) -> tensor<?x16x16x32xf32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.transpose_conv2d %x, %w, %bias, %zero, %zero {acc_type = f32, out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}
    : (tensor<?x8x8x16xf32>, tensor<32x2x2x16xf32>, tensor<32xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x16x16x32xf32>
  return %y : tensor<?x16x16x32xf32>
}
