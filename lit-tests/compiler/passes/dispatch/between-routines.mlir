// RUN: tenon compile --iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=x86-64-v3 --compile-to=dispatch-creation %s -o - | FileCheck %s

// CHECK: tile_work = 8192
// CHECK: module @map_0 {{.*}}tile_work = 65536
// CHECK-NOT: tile_work
func.func @small(%x: tensor<32x64xcomplex<f32>>) -> tensor<32x64xcomplex<f32>> {
  %0 = stablehlo.fft %x, type = FFT, length = [64] : (tensor<32x64xcomplex<f32>>) -> tensor<32x64xcomplex<f32>>
  %1 = stablehlo.multiply %0, %x : tensor<32x64xcomplex<f32>>
  %2 = stablehlo.fft %1, type = IFFT, length = [64] : (tensor<32x64xcomplex<f32>>) -> tensor<32x64xcomplex<f32>>
  return %2 : tensor<32x64xcomplex<f32>>
}

func.func @large(%x: tensor<512x64xcomplex<f32>>) -> tensor<512x64xcomplex<f32>> {
  %0 = stablehlo.fft %x, type = FFT, length = [64] : (tensor<512x64xcomplex<f32>>) -> tensor<512x64xcomplex<f32>>
  %1 = stablehlo.multiply %0, %x : tensor<512x64xcomplex<f32>>
  %2 = stablehlo.fft %1, type = IFFT, length = [64] : (tensor<512x64xcomplex<f32>>) -> tensor<512x64xcomplex<f32>>
  return %2 : tensor<512x64xcomplex<f32>>
}
