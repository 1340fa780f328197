// RUN: tenon opt %s --tenon-stablehlo-drop-bounds | FileCheck %s --implicit-check-not=bounds
// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm --input='3x2xf32=1 2 3 4 5 6' | FileCheck %s --check-prefix=RESULT

!rows = tensor<?x2xf32, #stablehlo.bounds<5, ?>>
!columns = tensor<2x?xf32, #stablehlo.bounds<?, 5>>
!stacked = tensor<2x2x?xf32, #stablehlo.type_extensions<bounds = [?, ?, 5]>>

// CHECK: @main(%arg0: tensor<?x2xf32>) -> tensor<2x2x?xf32>
// CHECK: stablehlo.dynamic_reshape
// CHECK: stablehlo.dynamic_broadcast_in_dim
// RESULT: 2x2x3xf32={{\[\[}}1 2 3][4 5 6]]{{\[\[}}1 2 3][4 5 6]]
func.func @main(%x: !rows) -> !stacked {
  %0 = stablehlo.reshape %x : (!rows) -> !columns
  %1 = stablehlo.broadcast_in_dim %0, dims = [1, 2] : (!columns) -> !stacked
  return %1 : !stacked
}
