// Where the target's maximum of floats is slow, one across rows is three extremes of integers.
// RUN: rm -rf %t && tenon compile %s --iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu --iree-llvmcpu-target-cpu=x86-64-v3 \
// RUN:   --iree-hal-dump-executable-files-to=%t/x86 -o %t.tnm
// RUN: cat %t/x86/*.s | FileCheck %s --check-prefix=X86 --implicit-check-not=vmaxps
// RUN: tenon compile %s --iree-llvmcpu-target-triple=aarch64-unknown-linux-gnu --iree-llvmcpu-target-cpu=generic \
// RUN:   --iree-hal-dump-executable-files-to=%t/arm -o %t.tnm
// RUN: cat %t/arm/*.s | FileCheck %s --check-prefix=ARM --implicit-check-not=smax

// X86-DAG: vpmaxsd
// X86-DAG: vpmaxud
// X86-DAG: vpminud
// ARM: fmax
func.func @main(%x: tensor<300x64xf32>) -> tensor<64xf32> {
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %most = stablehlo.reduce(%x init: %lowest) applies stablehlo.maximum across dimensions = [0]
    : (tensor<300x64xf32>, tensor<f32>) -> tensor<64xf32>
  return %most : tensor<64xf32>
}
