// RUN: tenon compile %s --explain --compile-to=dispatch-creation -o %t 2>&1 | FileCheck %s
// RUN: tenon compile %s --explain --compile-to=dispatch-creation --iree-opt-level=O0 -o %t 2>&1 | FileCheck %s --check-prefix=OFF

// Both kernels name the rule that parted them.
// CHECK:      writes tensor<8x16xf32> of map (exp) at stops.mlir:[[#@LINE+9]]:{{[0-9]+}}:
// CHECK-NEXT:   the inner loop of a product would compute each element 32 times
// CHECK:      remark: kernel contract
// CHECK:      reads tensor<8x16xf32> of map (exp) at
// CHECK-NEXT:   the inner loop of a product would compute each element 32 times
// CHECK-NEXT: writes tensor<8x32xf32> of reduction
// CHECK-NEXT:   it is a result of the function
// OFF:        fusion is off
func.func @operand(%x: tensor<8x16xf32>, %w: tensor<16x32xf32>) -> tensor<8x32xf32> {
  %0 = stablehlo.exponential %x : tensor<8x16xf32>
  %1 = stablehlo.dot %0, %w : (tensor<8x16xf32>, tensor<16x32xf32>) -> tensor<8x32xf32>
  return %1 : tensor<8x32xf32>
}

// CHECK:      writes tensor<8x24xf32> of reduction
// CHECK-NEXT:   it is a reduction, and an operand of a product
func.func @products(%x: tensor<8x24xf32>, %w: tensor<24x24xf32>, %v: tensor<24x40xf32>) -> tensor<8x40xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<8x24xf32>, tensor<24x24xf32>) -> tensor<8x24xf32>
  %1 = stablehlo.dot %0, %v : (tensor<8x24xf32>, tensor<24x40xf32>) -> tensor<8x40xf32>
  return %1 : tensor<8x40xf32>
}

// CHECK:      writes tensor<100xf32> of map (tanh)
// CHECK-NEXT:   its user would compute each element 1.98 times, and it costs too much for that
func.func @stencil(%x: tensor<100xf32>) -> tensor<99xf32> {
  %0 = stablehlo.tanh %x : tensor<100xf32>
  %1 = stablehlo.slice %0 [0:99] : (tensor<100xf32>) -> tensor<99xf32>
  %2 = stablehlo.slice %0 [1:100] : (tensor<100xf32>) -> tensor<99xf32>
  %3 = stablehlo.add %1, %2 : tensor<99xf32>
  return %3 : tensor<99xf32>
}

// CHECK:      writes tensor<50x50xf32> of map (sin)
// CHECK-NEXT:   it is needed elsewhere too, and its first user does not visit each element once and in order
func.func @transposed(%x: tensor<50x50xf32>) -> (tensor<50x50xf32>, tensor<50x50xf32>) {
  %0 = stablehlo.sine %x : tensor<50x50xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<50x50xf32>) -> tensor<50x50xf32>
  return %0, %1 : tensor<50x50xf32>, tensor<50x50xf32>
}
