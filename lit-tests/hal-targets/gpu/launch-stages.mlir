// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches --tenon-bufferize \
// RUN:   --tenon-gpu-lower-kernels --tenon-gpu-launch-stages %s | FileCheck %s

module attributes {tenon.target = {workgroup_threads = 256, processors = 4, vector_bytes = 16}} {

// The partial sums are a buffer of the host program, and each stage is bound only to what it uses.
// CHECK-LABEL: func.func @total(
// CHECK-SAME: %[[X:[^:]*]]: memref<?xi8>
// CHECK: %[[SUM:.*]] = {{.*}}tenon.allocate{{.*}}result = 0
// CHECK: %[[PARTS:.*]] = {{.*}}tenon.allocate{{.*}}bytes = 64
// CHECK: tenon.launch %[[X]], %[[PARTS]], {{.*}}@reduce_parts_0, writes = array<i1: false, true>
// CHECK: tenon.launch %[[SUM]], %[[PARTS]], {{.*}}@reduce_rows_0, writes = array<i1: true, false>
func.func @total(%x: tensor<1048576xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<1048576xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}

// A dynamic length gives scratch of dynamic size, and a loop of merges.
// CHECK-LABEL: func.func @sort(
// CHECK-COUNT-3: tenon.resize
// CHECK: @sort_blocks_1
// CHECK: scf.while
// CHECK: @sort_merge_1
// CHECK: scf.yield
// CHECK: @sort_finish_1
func.func @sort(%x: tensor<?xi32>) -> tensor<?xi32> {
  %y = "stablehlo.sort"(%x) <{dimension = 0 : i64}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %before = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) : (tensor<?xi32>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}

// CHECK: module @reduce_parts_0 attributes {{.*}}tenon.launch = {{.*}}tenon.threads = 256
// CHECK-NEXT: func.func @reduce_parts_0(%{{[^:]*}}: memref<1048576xf32>, %{{[^:]*}}: memref<16xf32>, %{{[^:]*}}: index, %{{[^:]*}}: index)
}
