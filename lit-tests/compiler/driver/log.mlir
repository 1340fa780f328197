// DEFINE: %{tenon} = tenon compile %s --iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu --iree-llvmcpu-target-cpu=x86-64-v3 --compile-to=stream -o %t
// RUN: env TENON_LOG=debug %{tenon} 2>&1 | FileCheck %s --check-prefixes=OPTIMIZE,STREAM
// RUN: env TENON_LOG=tenon_passes::stream=debug %{tenon} 2>&1 | FileCheck %s --check-prefix=STREAM --implicit-check-not=optimize
// RUN: env TENON_LOG= %{tenon} 2>&1 | count 0
// RUN: env TENON_LOG=tenon_passes=loud not %{tenon} 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: error: TENON_LOG takes LEVEL or MODULE=LEVEL, not 'tenon_passes=loud'

// OPTIMIZE: map (exp) at log.mlir:[[#@LINE+2]]:{{[0-9]+}} computes only [10] of tensor<100xf32>
func.func @sliced(%x: tensor<100xf32>) -> tensor<10xf32> {
  %0 = stablehlo.exponential %x : tensor<100xf32>
  %1 = stablehlo.slice %0 [0:10] : (tensor<100xf32>) -> tensor<10xf32>
  return %1 : tensor<10xf32>
}

// OPTIMIZE: DEBUG tenon_passes::optimize::fold: map (negf) at log.mlir:[[#@LINE+3]]:{{[0-9]+}} is evaluated
func.func @constant() -> tensor<2xf32> {
  %0 = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %1 = stablehlo.negate %0 : tensor<2xf32>
  return %1 : tensor<2xf32>
}

// OPTIMIZE: attention that ends in reduction {{.*}} is left as it is: it has too few keys
// OPTIMIZE: packs no weights: they are neither constant nor the same throughout a loop
func.func @attention(%q: tensor<64x32xf32>, %k: tensor<32x4xf32>, %v: tensor<4x32xf32>) -> tensor<64x32xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %scores = stablehlo.dot %q, %k : (tensor<64x32xf32>, tensor<32x4xf32>) -> tensor<64x4xf32>
  %0 = stablehlo.reduce(%scores init: %least) applies stablehlo.maximum across dimensions = [1] : (tensor<64x4xf32>, tensor<f32>) -> tensor<64xf32>
  %1 = stablehlo.broadcast_in_dim %0, dims = [0] : (tensor<64xf32>) -> tensor<64x4xf32>
  %2 = stablehlo.subtract %scores, %1 : tensor<64x4xf32>
  %3 = stablehlo.exponential %2 : tensor<64x4xf32>
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<64x4xf32>, tensor<f32>) -> tensor<64xf32>
  %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<64xf32>) -> tensor<64x4xf32>
  %6 = stablehlo.divide %3, %5 : tensor<64x4xf32>
  %7 = stablehlo.dot %6, %v : (tensor<64x4xf32>, tensor<4x32xf32>) -> tensor<64x32xf32>
  return %7 : tensor<64x32xf32>
}

// OPTIMIZE: reduction (addf) at log.mlir:[[#@LINE+3]]:{{[0-9]+}} is split into 64 parts of 262144 steps
func.func @sum(%x: tensor<16777216xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<16777216xf32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// STREAM: updates a copy of tensor<1000xf32>: it is an argument or a constant
// STREAM: updates tensor<1000xf32> in place
// STREAM: updates a copy of tensor<1000xf32>: its old elements may still be read
func.func @updates(%x: tensor<1000xf32>, %part: tensor<8xf32>, %at: tensor<i32>) -> (tensor<1000xf32>, tensor<1000xf32>) {
  %0 = stablehlo.dynamic_update_slice %x, %part, %at : (tensor<1000xf32>, tensor<8xf32>, tensor<i32>) -> tensor<1000xf32>
  %1 = stablehlo.dynamic_update_slice %0, %part, %at : (tensor<1000xf32>, tensor<8xf32>, tensor<i32>) -> tensor<1000xf32>
  %2 = stablehlo.dynamic_update_slice %1, %part, %at : (tensor<1000xf32>, tensor<8xf32>, tensor<i32>) -> tensor<1000xf32>
  return %1, %2 : tensor<1000xf32>, tensor<1000xf32>
}
