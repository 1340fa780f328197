// IREE's names of GPUs, and its choice of Vulkan's interface.
// DEFINE: %{cuda} = tenon compile %s --compile-to=global-optimization --iree-hal-target-device=cuda --iree-cuda-target
// RUN: %{cuda}=sm_120 | FileCheck %s -DCHIP=sm_90 -DPROCESSORS=170
// RUN: %{cuda}=sm_121 | FileCheck %s -DCHIP=sm_90 -DPROCESSORS=48
// RUN: %{cuda}=rtx4080 | FileCheck %s -DCHIP=sm_89 -DPROCESSORS=76
// RUN: %{cuda}=rtx3070ti | FileCheck %s -DCHIP=sm_86 -DPROCESSORS=48
// RUN: %{cuda}=pascal | FileCheck %s -DCHIP=sm_60 -DPROCESSORS=56
// CHECK: chip = "[[CHIP]]"{{.*}} processors = [[PROCESSORS]] :

// RUN: echo sm_120 rtx4080 strix-halo phoenix r9700 w7900 v710 arm5gen videocore_vii llvmpipe \
// RUN:   | xargs -n 1 tenon compile %s -o %t.tnm --iree-hal-target-device=vulkan --iree-vulkan-target

// DEFINE: %{abi} = tenon compile %s --iree-hal-target-device=vulkan -o %t.abi.tnm --iree-vulkan-dispatch-abi
// RUN: tenon compile %s --iree-hal-target-device=vulkan -o %t.tnm
// RUN: %{abi}=descriptors && cmp %t.tnm %t.abi.tnm
// RUN: %{abi}=bda && cmp %t.tnm %t.abi.tnm
// RUN: %{abi}=all && cmp %t.tnm %t.abi.tnm
// RUN: not %{abi}=bindless 2>&1 | FileCheck %s --check-prefix=ABI
// ABI: descriptors, bda, all

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
