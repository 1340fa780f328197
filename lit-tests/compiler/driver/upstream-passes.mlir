// A compilation runs only those of MLIR's passes that docs/internals/upstream-passes.md lists.
// DEFINE: %{passes} = tenon compile %s -o %t.tnm --iree-hal-target-backends=llvm-cpu,cuda,vulkan-spirv \
// DEFINE:   --mlir-print-ir-before-all --mlir-disable-threading
// RUN: %{passes} 2> %t.log
// RUN: %{passes} --iree-opt-level=O0 2>> %t.log
// RUN: grep -o 'IR Dump Before .*([a-z-]*)' %t.log | sed 's/.*(//; s/)//' | grep -v '^tenon-\|^cuda-\|^vulkan-\|^llvmcpu-' \
// RUN:   | sort -u | FileCheck %s --match-full-lines --implicit-check-not={{.}}

// CHECK: convert-complex-to-llvm
// CHECK: convert-math-to-libm
// CHECK: convert-math-to-llvm
// CHECK: convert-scf-to-cf
// CHECK: convert-to-llvm
// CHECK: cse
// CHECK: inline
// CHECK: reconcile-unrealized-casts
// CHECK: symbol-dce

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
