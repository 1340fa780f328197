// A module asks only for instructions, which the runtime can check for, and not for LLVM's tuning.
// DEFINE: %{inspect} = tenon inspect %s --iree-llvmcpu-target-triple=aarch64
// RUN: %{inspect} | FileCheck %s --check-prefix=GENERIC
// RUN: %{inspect} --iree-llvmcpu-target-cpu=neoverse-n1 | FileCheck %s --check-prefix=NAMED
// GENERIC: features: neon{{$}}
// NAMED: features: dotprod fullfp16 neon rdm{{$}}

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
