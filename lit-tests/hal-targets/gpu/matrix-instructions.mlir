// RUN: tenon opt --split-input-file --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches \
// RUN:   --tenon-gpu-lower-kernels %s | FileCheck %s

// One entry stands for the row of `tensor_core.multiply`, and for its loads.
// CHECK-LABEL: module @short
// CHECK: tensor_core.load
// CHECK: tensor_core.multiply {{.*}} {element = f16}
module @short attributes {tenon.target = {workgroup_threads = 256, subgroup_size = 32, vector_bytes = 16, tensor_cores_f16 = 1}} {
  func.func @main(%x: tensor<64x64xf16>, %w: tensor<64x64xf16>) -> tensor<64x64xf32> {
    %y = stablehlo.dot %x, %w : (tensor<64x64xf16>, tensor<64x64xf16>) -> tensor<64x64xf32>
    return %y : tensor<64x64xf32>
  }
}

// -----

// A row that the schedule cannot use is passed over, with the reason.
// CHECK-LABEL: module @unusable
// CHECK: "triple is not used: its sizes are not powers of two"
// CHECK-SAME: "diagonal is not used: its lanes do not each hold the same grid of sums"
// CHECK-SAME: "mma.m16n8k16.f16 is not used: its lanes are not known to be a subgroup"
// CHECK-SAME: "contraction on plain arithmetic
// CHECK-NOT: tensor_core.
module @unusable attributes {tenon.explain, tenon.target = {workgroup_threads = 256, vector_bytes = 16, tensor_cores_f16 = 1,
  matrix_instructions = [
    {name = "triple", shape = array<i64: 1, 1, 3>, types = [f16, f16, f32], lanes = 1,
     fragments = [affine_map<(l, p) -> (0, p)>, affine_map<(l, p) -> (p, 0)>, affine_map<(l, p) -> (0, 0)>]},
    {name = "diagonal", shape = array<i64: 2, 2, 2>, types = [f16, f16, f32], lanes = 2,
     fragments = [affine_map<(l, p) -> (l, p)>, affine_map<(l, p) -> (p, l)>, affine_map<(l, p) -> (p, (l + p) mod 2)>]}]}} {
  func.func @main(%x: tensor<64x64xf16>, %w: tensor<64x64xf16>) -> tensor<64x64xf32> {
    %y = stablehlo.dot %x, %w : (tensor<64x64xf16>, tensor<64x64xf16>) -> tensor<64x64xf32>
    return %y : tensor<64x64xf32>
  }
}
