// Each target gets the tensor cores and the copies that it has, and no kernel calls a library.
// DEFINE: %{cuda} = tenon compile %s -o %t.tnm --iree-hal-target-device=cuda
// DEFINE: %{ptx} = rm -rf %t && %{cuda} --iree-hal-dump-executable-files-to=%t
// DEFINE: %{check} = cat %t/contract*.ptx %t/map*.ptx | FileCheck %s --implicit-check-not=call --implicit-check-not=approx \
// DEFINE:   --implicit-check-not=ftz
// RUN: %{ptx} && %{check} --check-prefix=SM80
// RUN: tenon inspect %t.tnm | FileCheck %s --check-prefix=MODULE
// RUN: %{ptx} --iree-cuda-target=h100 --iree-cuda-target-features=+ptx80 && %{check} --check-prefix=SM90
// RUN: %{ptx} --iree-cuda-target=sm_75 && %{check} --check-prefix=SM75 --implicit-check-not=cp.async
// RUN: %{ptx} --iree-cuda-target=sm_70 && %{check} --check-prefix=PLAIN --implicit-check-not=mma.sync
// RUN: %{ptx} --iree-opt-level=O0 && %{check} --check-prefix=PLAIN --implicit-check-not=mma.sync
// RUN: tenon compile %s -o %t.backend.tnm --iree-hal-target-backends=cuda --iree-opt-level=O0 && cmp %t.tnm %t.backend.tnm

// SM80: .version 7.8
// SM80: .target sm_80
// SM80-DAG: cp.async.cg.shared.global
// SM80-DAG: cp.async.wait_group
// SM80-DAG: ldmatrix.sync.aligned.m8n8.x4.shared.b16
// SM80-DAG: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
// SM80-DAG: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
// MODULE: cuda
// SM90: .version 8.0
// SM90: .target sm_90
// SM90: mma.sync.aligned.m16n8k16
// SM75: .target sm_75
// SM75: mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
// PLAIN: .entry contract

// RUN: not %{cuda} --iree-cuda-target=sm_52 2>&1 | FileCheck %s --check-prefix=OLD
// OLD: 'sm_52' is not a CUDA target. They are sm_60 (pascal, p100), {{.*}} sm_90 (hopper, h100, h200)
// RUN: not %{cuda} --iree-cuda-target-features=+avx2 2>&1 | FileCheck %s --check-prefix=FEATURE
// FEATURE: '+avx2' is not a version of PTX from +ptx70 to +ptx88
// RUN: not %{cuda} --iree-cuda-target=sm_90 --iree-cuda-target-features=+ptx76 2>&1 | FileCheck %s --check-prefix=PTX
// PTX: sm_90 needs +ptx78 or later, not +ptx76

func.func @main(%x: tensor<64x256xf16>, %w: tensor<256x64xf16>, %y: tensor<8xf32>) -> (tensor<64x64xf16>, tensor<8xf32>) {
  %product = stablehlo.dot %x, %w : (tensor<64x256xf16>, tensor<256x64xf16>) -> tensor<64x64xf16>
  %0 = stablehlo.sine %y : tensor<8xf32>
  %1 = stablehlo.power %0, %y : tensor<8xf32>
  %2 = stablehlo.remainder %1, %y : tensor<8xf32>
  %3 = stablehlo.rsqrt %2 : tensor<8xf32>
  return %product, %3 : tensor<64x64xf16>, tensor<8xf32>
}
