// RUN: tenon opt %s --tenon-stablehlo-drop-sharding | FileCheck %s --implicit-check-not=sdy --implicit-check-not=harding

sdy.mesh @mesh = <["x"=1]>

// CHECK: @main(%arg0: tensor<4xf32> {my.note}) -> tensor<4xf32> {
// CHECK-NEXT: %0 = stablehlo.negate %arg0 : tensor<4xf32>
// CHECK-NEXT: %1 = stablehlo.custom_call @other(%0) :
// CHECK-NEXT: return %1
func.func @main(%x: tensor<4xf32> {my.note, sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>})
    -> (tensor<4xf32> {mhlo.sharding = "{replicated}"}) {
  %0 = sdy.sharding_constraint %x <@mesh, [{?}]> : tensor<4xf32>
  sdy.sharding_group %0 group_id=3 : tensor<4xf32>
  %1 = stablehlo.custom_call @Sharding(%0) {mhlo.sharding = "{replicated}"} : (tensor<4xf32>) -> tensor<4xf32>
  %2 = stablehlo.negate %1 {mhlo.sharding = "{maximal device=0}"} : tensor<4xf32>
  %3 = stablehlo.custom_call @other(%2) {sdy.sharding_rule = #sdy.op_sharding_rule<([i])->([i]) {i=4}, custom>}
    : (tensor<4xf32>) -> tensor<4xf32>
  return %3 : tensor<4xf32>
}
