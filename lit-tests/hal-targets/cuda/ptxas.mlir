// NVIDIA's assembler takes a kernel of each kind, with the largest tiles, and no contraction spills.
// REQUIRES: ptxas
// RUN: %ptxas %s --targets=sm_80,sm_90 | FileCheck %s
// RUN: %ptxas %S/targets.mlir --targets=sm_60,sm_70,sm_75 | FileCheck %s
// RUN: %assembler --gpu-name=sm_60 %root/runtime/cuda/src/copy.ptx -o %t.cubin
// CHECK: {{[1-9][0-9]*}} kernels passed, 0 failed

!single = tensor<2048x2048xf32>

func.func @single(%x: tensor<2048x512xf32>, %w: tensor<512x2048xf32>) -> tensor<2048x2048xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<2048x512xf32>, tensor<512x2048xf32>) -> tensor<2048x2048xf32>
  return %0 : tensor<2048x2048xf32>
}

func.func @copied(%x: tensor<4096x4096xbf16>, %w: tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16> {
  %0 = stablehlo.dot %x, %w : (tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
  %1 = stablehlo.tanh %0 : tensor<4096x4096xbf16>
  return %1 : tensor<4096x4096xbf16>
}

func.func @unaligned(%x: tensor<?x1023xf16>, %w: tensor<1023x4095xf16>) -> tensor<?x4095xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<?x1023xf16>, tensor<1023x4095xf16>) -> tensor<?x4095xf32>
  return %0 : tensor<?x4095xf32>
}

func.func @bytes(%x: tensor<4096x4096xi8>, %w: tensor<4096x4096xi8>) -> tensor<4096x4096xi32> {
  %0 = stablehlo.dot %x, %w : (tensor<4096x4096xi8>, tensor<4096x4096xi8>) -> tensor<4096x4096xi32>
  return %0 : tensor<4096x4096xi32>
}

func.func @tf32(%x: !single, %w: !single) -> !single {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0], algorithm = <
    lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1,
    rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false>
    : (!single, !single) -> !single
  return %0 : !single
}

func.func @others(%x: tensor<64x3000xf64>) -> (tensor<64xf64>, tensor<3000x64xf64>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %0 = stablehlo.exponential %x : tensor<64x3000xf64>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<64x3000xf64>, tensor<f64>) -> tensor<64xf64>
  %2 = stablehlo.transpose %x, dims = [1, 0] : (tensor<64x3000xf64>) -> tensor<3000x64xf64>
  return %1, %2 : tensor<64xf64>, tensor<3000x64xf64>
}

// Each element of the image is a load of its own, with guards.
func.func @stem(%x: tensor<?x224x224x3xf32>, %w: tensor<7x7x3x64xf32>) -> tensor<?x112x112x64xf32> {
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
    window = {stride = [2, 2], pad = [[3, 3], [3, 3]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<?x224x224x3xf32>, tensor<7x7x3x64xf32>) -> tensor<?x112x112x64xf32>
  return %0 : tensor<?x112x112x64xf32>
}
