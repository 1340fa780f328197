// RUN: tenon opt %s --tenon-stablehlo-flatten-tuples | FileCheck %s --implicit-check-not=tuple
// RUN: not tenon opt %s --tenon-stablehlo-refuse-tuples 2>&1 | FileCheck %s --check-prefix=REFUSED

!a = tensor<f32>
!b = tensor<i32>
!c = tensor<2xi8>

// REFUSED: tuples.mlir:[[@LINE+4]]:1: error: {{.*}} use --iree-input-type=stablehlo_xla
// CHECK-LABEL: @nested(
// CHECK-SAME: %arg0: tensor<f32> {my.note}, %arg1: tensor<i32> {my.note}, %arg2: tensor<2xi8> {my.note}, %arg3: tensor<f32>) -> (tensor<2xi8>, tensor<f32>)
// CHECK-NEXT: return %arg2, %arg3 :
func.func @nested(%t: tuple<!a, tuple<!b, !c>, tuple<>> {my.note}, %x: !a) -> tuple<!c, !a> {
  %inner = stablehlo.get_tuple_element %t[1] : (tuple<!a, tuple<!b, !c>, tuple<>>) -> tuple<!b, !c>
  %c = stablehlo.get_tuple_element %inner[1] : (tuple<!b, !c>) -> !c
  %result = stablehlo.tuple %c, %x : tuple<!c, !a>
  return %result : tuple<!c, !a>
}

// CHECK-LABEL: @control(%arg0: tensor<f32>, %arg1: tensor<i1>) -> (tensor<f32>, tensor<i1>)
// CHECK-NEXT: %0:2 = stablehlo.while(%arg2 = %arg0, %arg3 = %arg1) : tensor<f32>, tensor<i1>
// CHECK: stablehlo.return %arg3 : tensor<i1>
// CHECK: %[[CHOSEN:.*]]:2 = "stablehlo.if"(%arg1)
// CHECK-NEXT: %[[CALL:.*]]:2 = func.call @control(%arg2, %arg3)
// CHECK-NEXT: stablehlo.return %[[CALL]]#0, %[[CALL]]#1
// CHECK: stablehlo.return %arg0, %arg1
// CHECK: stablehlo.return %[[CHOSEN]]#0, %[[CHOSEN]]#1
// CHECK: return %0#0, %0#1
!state = tuple<!a, tensor<i1>>
func.func @control(%start: !state) -> !state {
  %flag = stablehlo.get_tuple_element %start[1] : (!state) -> tensor<i1>
  %end = stablehlo.while(%state = %start) : !state
  cond {
    %go = stablehlo.get_tuple_element %state[1] : (!state) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = "stablehlo.if"(%flag) ({
      %called = func.call @control(%state) : (!state) -> !state
      stablehlo.return %called : !state
    }, {
      stablehlo.return %start : !state
    }) : (tensor<i1>) -> !state
    stablehlo.return %next : !state
  }
  return %end : !state
}

// CHECK-LABEL: @foreign
// CHECK-NEXT: %0:2 = stablehlo.custom_call @f(%arg0) : (tensor<f32>) -> (tensor<f32>, tensor<i32>)
// CHECK-NEXT: return %0#1
func.func @foreign(%x: !a) -> !b {
  %both = stablehlo.custom_call @f(%x) : (!a) -> tuple<!a, !b>
  %second = stablehlo.get_tuple_element %both[1] : (tuple<!a, !b>) -> !b
  return %second : !b
}
