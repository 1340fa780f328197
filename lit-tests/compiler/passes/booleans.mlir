// MLIR keeps a constant's booleans eight to a byte, and a splat's in a byte of its own.

// RUN: %compile %s -o %t.tnm --bind=0=1xi1=1 --bind=1="3xi1=1 1 1" --bind=2="3xi1=1 0 1" --bind=3="8xi1=1 1 1 1 1 1 1 0" \
// RUN:   --bind=4="9xi1=0 0 0 0 0 0 0 0 1" --bind=5=9xi1=1
// RUN: %run %t.tnm | FileCheck %s --match-full-lines
// CHECK: 1xi1=1
// CHECK: 3xi1=1 1 1
// CHECK: 3xi1=1 0 1
// CHECK: 8xi1=1 1 1 1 1 1 1 0
// CHECK: 9xi1=0 0 0 0 0 0 0 0 1
// CHECK: 9xi1=1 1 1 1 1 1 1 1 1
func.func @main(%0: tensor<1xi1>, %1: tensor<3xi1>, %2: tensor<3xi1>, %3: tensor<8xi1>, %4: tensor<9xi1>, %5: tensor<9xi1>)
    -> (tensor<1xi1>, tensor<3xi1>, tensor<3xi1>, tensor<8xi1>, tensor<9xi1>, tensor<9xi1>) {
  return %0, %1, %2, %3, %4, %5 : tensor<1xi1>, tensor<3xi1>, tensor<3xi1>, tensor<8xi1>, tensor<9xi1>, tensor<9xi1>
}
