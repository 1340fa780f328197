// RUN: tenon compile %s --explain -o %t.explained 2>&1 | FileCheck %s -DBACKEND=llvm-cpu
// RUN: tenon compile %s -o %t.plain 2>&1 | count 0
// RUN: cmp %t.plain %t.explained

// The lines follow a kernel that a GPU's backend takes apart.
// RUN: tenon compile %s --explain --iree-hal-target-device=vulkan -o %t.explained 2>&1 | FileCheck %s -DBACKEND=vulkan-spirv
// RUN: tenon compile %s --iree-hal-target-device=vulkan -o %t.plain
// RUN: cmp %t.plain %t.explained

// A compilation that stops early says what it has decided so far, and writes the same IR.
// RUN: tenon compile %s --explain --compile-to=stream -o %t.explained 2>&1 | FileCheck %s -DBACKEND=llvm-cpu
// RUN: tenon compile %s --compile-to=stream -o %t.plain
// RUN: cmp %t.plain %t.explained

// CHECK:      explain.mlir:[[#@LINE+9]]:{{[0-9]+}}: remark: kernel contract_0 for [[BACKEND]]
// CHECK-NEXT:   results   tensor<16x16xf32>
// CHECK:                  reduction ({{.*}}) at explain.mlir:[[#@LINE+6]]:
// CHECK-NEXT:             map (tanh) at explain.mlir:[[#@LINE+6]]:
// CHECK:        shared    by 2 places in the program
// CHECK-NOT:  remark

func.func @main(%x: tensor<16x16xf32>, %w: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %1 = stablehlo.tanh %0 : tensor<16x16xf32>
  %2 = stablehlo.dot %1, %w : (tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
  %3 = stablehlo.tanh %2 : tensor<16x16xf32>
  return %3 : tensor<16x16xf32>
}
