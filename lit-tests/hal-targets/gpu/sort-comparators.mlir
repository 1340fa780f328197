// RUN: tenon compile %s --iree-hal-target-device=vulkan --compile-to=stream \
// RUN:   | tenon opt --tenon-gpu-lower-kernels - | FileCheck %s

!f = tensor<f32>
!b = tensor<i1>
!line = tensor<2048xf32>

// Two keys in total order, as JAX compares them, are an order. So one search finds a thread's share of a merge.
// CHECK-LABEL: func.func @finish_
// CHECK: scf.while
// CHECK-NOT: scf.while
// CHECK: return
func.func @order(%a: !line, %b: !line) -> (!line, !line) {
  %sorted:2 = "stablehlo.sort"(%a, %b) <{dimension = 0 : i64}> ({
  ^bb0(%x: !f, %y: !f, %u: !f, %v: !f):
    %less = stablehlo.compare LT, %x, %y, TOTALORDER : (!f, !f) -> !b
    %same = stablehlo.compare EQ, %x, %y, TOTALORDER : (!f, !f) -> !b
    %next = stablehlo.compare LT, %u, %v, TOTALORDER : (!f, !f) -> !b
    %tie = stablehlo.and %same, %next : !b
    %before = stablehlo.or %less, %tie : !b
    stablehlo.return %before : !b
  }) : (!line, !line) -> (!line, !line)
  return %sorted#0, %sorted#1 : !line, !line
}

// A NaN spoils this one, so the search is inside a loop that halves the merge.
// CHECK-LABEL: func.func @finish_
// CHECK-COUNT-2: scf.while
func.func @no_order(%a: !line, %b: !line) -> (!line, !line) {
  %sorted:2 = "stablehlo.sort"(%a, %b) <{dimension = 0 : i64}> ({
  ^bb0(%x: !f, %y: !f, %u: !f, %v: !f):
    %less = stablehlo.compare LT, %x, %y, FLOAT : (!f, !f) -> !b
    %same = stablehlo.compare EQ, %x, %y, FLOAT : (!f, !f) -> !b
    %next = stablehlo.compare LT, %u, %v, FLOAT : (!f, !f) -> !b
    %tie = stablehlo.and %same, %next : !b
    %before = stablehlo.or %less, %tie : !b
    stablehlo.return %before : !b
  }) : (!line, !line) -> (!line, !line)
  return %sorted#0, %sorted#1 : !line, !line
}
