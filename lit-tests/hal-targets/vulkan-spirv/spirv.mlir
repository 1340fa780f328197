// RUN: rm -rf %t && tenon compile %s --iree-hal-target-backends=vulkan-spirv -o %t.tnm --iree-hal-dump-executable-files-to=%t
// RUN: spirv-val --target-env vulkan1.2 %t/map_0.spv
// RUN: spirv-dis --raw-id %t/map_0.spv | FileCheck %s --implicit-check-not=DescriptorSet --implicit-check-not=Float64

// CHECK: OpMemoryModel PhysicalStorageBuffer64
// CHECK: OpEntryPoint GLCompute %{{[0-9]+}} "map_0"
// CHECK: OpExecutionMode %{{[0-9]+}} SignedZeroInfNanPreserve 32
// CHECK: OpDecorate %[[PRODUCT:[0-9]+]] NoContraction
// CHECK: OpLoad %{{[0-9]+}} %{{[0-9]+}} Aligned 16
// CHECK: %[[PRODUCT]] = OpFMul
func.func @main(%x: tensor<65536xf32>, %y: tensor<65536xf32>) -> tensor<65536xf32> {
  %product = stablehlo.multiply %x, %y : tensor<65536xf32>
  return %product : tensor<65536xf32>
}

// RUN: tenon compile %s --iree-hal-target-device=vulkan --compile-to=stream | FileCheck %s --check-prefix=DEFAULT
// RUN: tenon compile %s --iree-hal-target-device=vulkan --iree-vulkan-target=baseline --compile-to=stream | FileCheck %s --check-prefix=BASELINE
// RUN: tenon compile %s --iree-hal-target-device=vulkan --iree-vulkan-target=rtx4090 --compile-to=stream | FileCheck %s --check-prefix=NVIDIA
// DEFAULT: shared_bytes = 32768 {{.*}} workgroup_threads = 256
// BASELINE: shared_bytes = 16384 {{.*}} workgroup_threads = 128
// NVIDIA: shared_bytes = 49152 {{.*}} workgroup_threads = 1024
