// RUN: tenon opt %s --tenon-trim-routines | FileCheck %s

!tall = tensor<100x3xf32>
!full = tensor<100x100xf32>
!square = tensor<3x3xf32>

// A use that is itself unused does not count.
// CHECK-LABEL: @only_v
// CHECK: name = "svd"{{.*}} -> (tensor<3xf32>, tensor<0x0xf32>, tensor<3x3xf32>, tensor<i32>)
func.func @only_v(%a: !tall) -> !square {
  %0:4 = "tenon.external"(%a) {name = "svd", parameters = array<i64: 1>}
    : (!tall) -> (tensor<3xf32>, !full, !square, tensor<i32>)
  %dead = tensor.extract_slice %0#1[0, 0] [9, 9] [1, 1] : !full to tensor<9x9xf32>
  return %0#2 : !square
}

// CHECK-LABEL: @leading_columns
// CHECK: name = "svd"{{.*}} -> (tensor<3xf32>, tensor<100x3xf32>, tensor<0x0xf32>, tensor<i32>)
func.func @leading_columns(%a: !tall) -> tensor<100x2xf32> {
  %0:4 = "tenon.external"(%a) {name = "svd", parameters = array<i64: 1>}
    : (!tall) -> (tensor<3xf32>, !full, !square, tensor<i32>)
  %1 = tensor.extract_slice %0#1[0, 1] [100, 2] [1, 1] : !full to tensor<100x2xf32>
  return %1 : tensor<100x2xf32>
}

// CHECK-LABEL: @one_column_too_far
// CHECK: name = "svd"{{.*}} -> (tensor<3xf32>, tensor<100x100xf32>, tensor<0x0xf32>, tensor<i32>)
func.func @one_column_too_far(%a: !tall) -> tensor<100x2xf32> {
  %0:4 = "tenon.external"(%a) {name = "svd", parameters = array<i64: 1>}
    : (!tall) -> (tensor<3xf32>, !full, !square, tensor<i32>)
  %1 = tensor.extract_slice %0#1[0, 2] [100, 2] [1, 1] : !full to tensor<100x2xf32>
  return %1 : tensor<100x2xf32>
}

// CHECK-LABEL: @dynamic_batch
// CHECK: name = "eigh"{{.*}} -> (tensor<?x0x0xf32>, tensor<?x3xf32>, tensor<?xi32>)
func.func @dynamic_batch(%a: tensor<?x3x3xf32>, %batch: index) -> tensor<?x3xf32> {
  %0:3 = "tenon.external"(%a, %batch, %batch, %batch) {name = "eigh", parameters = array<i64: 1, 1>}
    : (tensor<?x3x3xf32>, index, index, index) -> (tensor<?x3x3xf32>, tensor<?x3xf32>, tensor<?xi32>)
  return %0#1 : tensor<?x3xf32>
}
