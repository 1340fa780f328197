// RUN: tenon opt --iree-stablehlo-input-transformation-pipeline --tenon-normalize --tenon-create-dispatches \
// RUN:   --tenon-gpu-lower-kernels %s | FileCheck %s

module attributes {tenon.target = {workgroup_threads = 256, subgroup_size = 32, shared_bytes = 49152, processors = 4,
    vector_bytes = 16, fused_multiply_add = 1, parallel_elements = 16384}} {

// Neighbours are loaded and stored together, and the arithmetic stays on scalars.
// CHECK-LABEL: module @map_0
// CHECK: func.func @map_0({{.*}}tenon.threads = 256
// CHECK: vector.load {{.*}} : memref<65536xf32>, vector<4xf32>
// CHECK-COUNT-4: arith.negf {{.*}} : f32
// CHECK: vector.store {{.*}} : memref<65536xf32>, vector<4xf32>
func.func @map(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %y = stablehlo.negate %x : tensor<256x256xf32>
  return %y : tensor<256x256xf32>
}

// CHECK-LABEL: module @copy_1
// CHECK: func.func @transpose_0(
// CHECK: %[[SQUARE:.*]] = memref.alloc() : memref<1056xf32, 3>
// CHECK-COUNT-4: memref.store %{{.*}}, %[[SQUARE]]
// CHECK: gpu.barrier
// CHECK-COUNT-4: memref.load %[[SQUARE]]
func.func @transpose(%x: tensor<64x96xf32>) -> tensor<96x64xf32> {
  %y = stablehlo.transpose %x, dims = [1, 0] : (tensor<64x96xf32>) -> tensor<96x64xf32>
  return %y : tensor<96x64xf32>
}

// A row is read once, though both the sum and the result need it, and one subgroup has no need of a barrier.
// CHECK-LABEL: module @reduce_2
// CHECK: vector.load
// CHECK-NOT: {{load|gpu.barrier}}
// CHECK-COUNT-5: gpu.shuffle xor
// CHECK-NOT: {{load|gpu.barrier}}
// CHECK: vector.store
func.func @rows(%x: tensor<8x128xf32>) -> tensor<8x128xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<8x128xf32>, tensor<f32>) -> tensor<8xf32>
  %each = stablehlo.broadcast_in_dim %sum, dims = [0] : (tensor<8xf32>) -> tensor<8x128xf32>
  %y = stablehlo.divide %x, %each : tensor<8x128xf32>
  return %y : tensor<8x128xf32>
}

// One long row takes two stages.
// CHECK-LABEL: module @reduce_3
// CHECK: func.func @parts_0(
// CHECK: func.func @rows_1(
func.func @total(%x: tensor<?xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}

// This body only compares and chooses, but is not associative, so one thread takes its steps in order.
// CHECK-LABEL: module @reduce_4
// CHECK-NOT: gpu.shuffle
// CHECK: scf.for
// CHECK-NOT: gpu.shuffle
func.func @ordered(%x: tensor<4096xf32>, %start: tensor<f32>) -> tensor<f32> {
  %y = stablehlo.reduce(%x init: %start) across dimensions = [0] : (tensor<4096xf32>, tensor<f32>) -> tensor<f32>
  reducer(%a: tensor<f32>, %b: tensor<f32>) {
    %above = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %chosen = stablehlo.select %above, %a, %b : tensor<i1>, tensor<f32>
    stablehlo.return %chosen : tensor<f32>
  }
  return %y : tensor<f32>
}

// The next operands are fetched before the barrier, and 16 steps of 8 by 8 sums follow it.
// CHECK-LABEL: module @contract_5
// CHECK: scf.for
// CHECK: vector.store {{.*}} : memref<4224xf32, 3>
// CHECK-COUNT-4: vector.load {{.*}} : memref<65536xf32>
// CHECK: gpu.barrier
// CHECK-COUNT-1024: math.fma
// CHECK-NEXT: scf.yield
func.func @product(%x: tensor<256x256xf32>, %y: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %z = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
  return %z : tensor<256x256xf32>
}
}
