// Dynamic sizes as torch-mlir writes them. The expected values follow from the comments.
// RUN: %compile %s -o %t.tnm

// x + y, where either may have one row.
// RUN: %run %t.tnm --function=add --input='2x2xf32=1 2 3 4' --input='2x1xf32=10 20' --expected_output='2x2xf32=11 12 23 24'
// RUN: %run %t.tnm --function=add --input='1x2xf32=1 2' --input='2x1xf32=10 20' --expected_output='2x2xf32=11 12 21 22'
// RUN: %run %t.tnm --function=add --input='2x2xf32=1 2 3 4' --input='1x1xf32=10' --expected_output='2x2xf32=11 12 13 14'
// RUN: not %run %t.tnm --function=add --input='2x2xf32=0' --input='3x1xf32=0' 2>&1 | FileCheck %s --check-prefix=MISFIT
func.func @add(%x: tensor<?x2xf32>, %y: tensor<?x1xf32>) -> tensor<?x2xf32> {
  %left = shape.shape_of %x : tensor<?x2xf32> -> tensor<2xindex>
  %right = shape.shape_of %y : tensor<?x1xf32> -> tensor<2xindex>
  // MISFIT: in 'shape.cstr_broadcastable' at {{.*}}:[[@LINE+1]]:{{.*}} a size of 3 cannot be broadcast to 2
  %fits = shape.cstr_broadcastable %left, %right : tensor<2xindex>, tensor<2xindex>
  %true = shape.const_witness true
  %both = shape.assuming_all %fits, %true
  %sum = shape.assuming %both -> (tensor<?x2xf32>) {
    %shape = shape.broadcast %left, %right : tensor<2xindex>, tensor<2xindex> -> tensor<2xindex>
    %0 = stablehlo.dynamic_broadcast_in_dim %x, %shape, dims = [0, 1] : (tensor<?x2xf32>, tensor<2xindex>) -> tensor<?x2xf32>
    %1 = stablehlo.dynamic_broadcast_in_dim %y, %shape, dims = [0, 1] : (tensor<?x1xf32>, tensor<2xindex>) -> tensor<?x2xf32>
    %2 = stablehlo.add %0, %1 : tensor<?x2xf32>
    shape.assuming_yield %2 : tensor<?x2xf32>
  }
  return %sum : tensor<?x2xf32>
}

// Each element of x three times, in one row.
// RUN: %run %t.tnm --function=repeat --input='2x1xi32=4 5' --expected_output='6xi32=4 4 4 5 5 5'
func.func @repeat(%x: tensor<?x1xi32>) -> tensor<?xi32> {
  %three = shape.const_shape [3] : tensor<1xindex>
  %own = shape.shape_of %x : tensor<?x1xi32> -> tensor<2xindex>
  %shape = shape.broadcast %three, %own : tensor<1xindex>, tensor<2xindex> -> tensor<2xindex>
  %wide = stablehlo.dynamic_broadcast_in_dim %x, %shape, dims = [0, 1] : (tensor<?x1xi32>, tensor<2xindex>) -> tensor<?x3xi32>
  %count = shape.num_elements %shape : tensor<2xindex> -> index
  %flat = tensor.from_elements %count : tensor<1xindex>
  %0 = stablehlo.dynamic_reshape %wide, %flat : (tensor<?x3xi32>, tensor<1xindex>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// x * x. A size from tensor.dim is known to be the tensor's, so nothing is left to check.
// RUN: %run %t.tnm --function=same --input='2xf32=2 3' --expected_output='2xf32=4 9'
// RUN: tenon compile %s --compile-to=input | FileCheck %s --check-prefix=SAME
// SAME-LABEL: @same
// SAME-NOT: tenon.assert
func.func @same(%x: tensor<?xf32>) -> tensor<?xf32> {
  %zero = arith.constant 0 : index
  %square = stablehlo.multiply %x, %x : tensor<?xf32>
  %size = tensor.dim %square, %zero : tensor<?xf32>
  %shape = tensor.from_elements %size : tensor<1xindex>
  %0 = stablehlo.dynamic_broadcast_in_dim %square, %shape, dims = [0] : (tensor<?xf32>, tensor<1xindex>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
