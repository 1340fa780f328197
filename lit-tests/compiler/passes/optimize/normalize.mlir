// RUN: tenon opt --tenon-normalize %s | FileCheck %s

// CHECK-LABEL: @reshapes
// CHECK: %[[N:.*]] = tensor.dim %arg0
// CHECK: %[[ALL:.*]] = arith.muli %[[N]]
// CHECK: tenon.reshape %arg0, %[[ALL]] : (tensor<?x4xf32>, index) -> tensor<?xf32>
func.func @reshapes(%x: tensor<?x4xf32>) -> tensor<?xf32> {
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  return %0 : tensor<?xf32>
}

// CHECK-LABEL: @slices_keep_their_rank
// CHECK: %[[ROW:.*]] = tensor.extract_slice {{.*}} to tensor<1x4xf32>
// CHECK: tenon.reshape %[[ROW]]
func.func @slices_keep_their_rank(%x: tensor<3x4xf32>) -> tensor<4xf32> {
  %0 = tensor.extract_slice %x[1, 0] [1, 4] [1, 1] : tensor<3x4xf32> to tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @many_parts
// CHECK-NOT: tensor.concat
// CHECK-COUNT-5: tensor.insert_slice
func.func @many_parts(%x: tensor<20xf32>) -> tensor<100xf32> {
  %0 = tensor.concat dim(0) %x, %x, %x, %x, %x
    : (tensor<20xf32>, tensor<20xf32>, tensor<20xf32>, tensor<20xf32>, tensor<20xf32>) -> tensor<100xf32>
  return %0 : tensor<100xf32>
}

// CHECK-LABEL: @top_k
// CHECK: tenon.top_k
// CHECK: tenon.sort
// CHECK: tensor.extract_slice {{.*}} to tensor<500xf32>
func.func @top_k(%x: tensor<1000xf32>) -> (tensor<5xf32>, tensor<500xf32>) {
  %few:2 = tenon.top_k %x : (tensor<1000xf32>) -> (tensor<5xf32>, tensor<5xi32>)
  %many:2 = tenon.top_k %x : (tensor<1000xf32>) -> (tensor<500xf32>, tensor<500xi32>)
  return %few#0, %many#0 : tensor<5xf32>, tensor<500xf32>
}
