// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches \
// RUN:   --tenon-lower-kernels %s | FileCheck %s

module attributes {tenon.target = {vector_bytes = 64, tile_work = 8192}} {
// A masked load that would leave its buffer by whole vectors starts at 0 instead.
// CHECK-LABEL: module @{{.*}}_0
// CHECK: %[[START:.*]] = arith.select %{{.*}} : index
// CHECK: vector.maskedload %{{.*}}[%[[START]]]
func.func @far(%x: tensor<500xf32>, %y: tensor<f32>) -> tensor<1000xf32> {
  %0 = stablehlo.pad %x, %y, low = [500], high = [0], interior = [0] : (tensor<500xf32>, tensor<f32>) -> tensor<1000xf32>
  return %0 : tensor<1000xf32>
}

// One that leaves it by an element needs no test.
// CHECK-LABEL: module @{{.*}}_1
// CHECK-NOT: arith.select %{{.*}} : index
// CHECK: vector.maskedload
func.func @near(%x: tensor<511xf32>, %y: tensor<f32>) -> tensor<512xf32> {
  %0 = stablehlo.pad %x, %y, low = [1], high = [0], interior = [0] : (tensor<511xf32>, tensor<f32>) -> tensor<512xf32>
  return %0 : tensor<512xf32>
}
}
