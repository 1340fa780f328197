// Products of bytes are taken in pairs, and accumulated in the same instruction where the processor has VNNI.
// RUN: rm -rf %t
// DEFINE: %{x86} = tenon compile %s -o %t.tnm --iree-hal-dump-executable-files-to=%t --iree-llvmcpu-target-triple=x86_64
// RUN: %{x86} --iree-llvmcpu-target-cpu=x86-64-v3 && FileCheck %s --check-prefix=AVX2 < %t/contract_0.s
// RUN: %{x86} --iree-llvmcpu-target-cpu=znver4 && FileCheck %s --check-prefix=VNNI < %t/contract_0.s

// AVX2-COUNT-12: vpmaddwd {{.*}}%ymm
// VNNI-COUNT-16: vpdpwssd {{.*}}%zmm
func.func @main(%x: tensor<96x256xi8>, %w: tensor<256x128xi8>) -> tensor<96x128xi32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<96x256xi8>, tensor<256x128xi8>) -> tensor<96x128xi32>
  return %0 : tensor<96x128xi32>
}
