// RUN: tenon opt --tenon-create-initializers %s | FileCheck %s

#turned = affine_map<(i, j) -> (j, i)>

// CHECK-LABEL: @main
// CHECK: tenon.parameter {{.*}}initializer = @initializer_0
// CHECK: tenon.parameter {{.*}}name = "stored"{{.*}}steps
// CHECK: tenon.parameter {{.*}}initializer = @initializer_1
func.func @main() -> (tensor<4x2xf32>, tensor<3x2xf32>, tensor<3x2xf32>) {
  %a = "tenon.parameter"() {name = "outside", external, source = tensor<2x3xf32>,
      steps = [{pad = array<i64: 2, 4>}, {gather = #turned, shape = array<i64: 4, 2>}]} : () -> tensor<4x2xf32>
  %b = "tenon.parameter"() {name = "stored", source = tensor<2x3xf32>,
      steps = [{gather = #turned, shape = array<i64: 3, 2>}]} : () -> tensor<3x2xf32>
  %c = "tenon.parameter"() {name = "tied", at_load, source = tensor<2x3xf32>,
      steps = [{gather = #turned, shape = array<i64: 3, 2>}]} : () -> tensor<3x2xf32>
  return %a, %b, %c : tensor<4x2xf32>, tensor<3x2xf32>, tensor<3x2xf32>
}

// CHECK-LABEL: @shares
// CHECK: tenon.parameter {{.*}}initializer = @initializer_1
func.func @shares() -> tensor<3x2xf32> {
  %c = "tenon.parameter"() {name = "tied", at_load, source = tensor<2x3xf32>,
      steps = [{gather = #turned, shape = array<i64: 3, 2>}]} : () -> tensor<3x2xf32>
  return %c : tensor<3x2xf32>
}

// CHECK: func.func @initializer_0() -> tensor<4x2xf32>
// CHECK: name = "outside"
// CHECK: tensor.pad
// CHECK: linalg.generic
// CHECK: func.func @initializer_1() -> tensor<3x2xf32>
// CHECK-NOT: func.func
