// Core IR that nobody vouches for, with sizes that disagree and indices out of range.
// RUN: %compile %s -o %t.tnm

// DEFINE: %{fails} = not %run %t.tnm 2>>%t.errors
// RUN: rm -f %t.errors

#each = affine_map<(i) -> (i)>

// RUN: %run %t.tnm --function=add --input='2xf32=1 2' --input='2xf32=10 20' --expected_output='2xf32=11 22'
// RUN: %{fails} --function=add --input=100000xf32=1 --input=2xf32=1
// CHECK: in an op at run.mlir:[[@LINE+2]]:8: sizes 2 and 100000 must be equal
func.func @add(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %x, %y : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// As many elements, in another shape.
// RUN: %{fails} --function=cast --input=3x2xf32=1
// CHECK: sizes 3 and 2 must be equal
func.func @cast(%x: tensor<?x?xf32>) -> tensor<2x3xf32> {
  %0 = tensor.cast %x : tensor<?x?xf32> to tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// RUN: %{fails} --function=reshape --input=5xf32=1 --input='2xi64=2 3'
// CHECK: sizes 5 and 6 must be equal
// RUN: %{fails} --function=reshape --input=6xf32=1 --input='2xi64=-2 -3'
// CHECK: a tensor of sizes -2 x -3 has a negative size
func.func @reshape(%x: tensor<?xf32>, %shape: tensor<2xi64>) -> tensor<?x?xf32> {
  %0 = tensor.reshape %x(%shape) : (tensor<?xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// RUN: %{fails} --function=concatenate --input=1x3xf32=1 --input=1x2xf32=1
// CHECK: sizes 3 and 2 must be equal
func.func @concatenate(%x: tensor<1x?xf32>, %y: tensor<1x?xf32>) -> tensor<5x?xf32> {
  %0 = tensor.concat dim(0) %x, %x, %y, %x, %x
    : (tensor<1x?xf32>, tensor<1x?xf32>, tensor<1x?xf32>, tensor<1x?xf32>, tensor<1x?xf32>) -> tensor<5x?xf32>
  return %0 : tensor<5x?xf32>
}

// RUN: %run %t.tnm --function=window --input='3xf32=1 2 3' --input='2xf32=1 10' --input=2xf32=0 --expected_output='2xf32=21 32'
// RUN: %{fails} --function=window --input=3xf32=1 --input=2xf32=1 --input=3xf32=0
// CHECK: indices from 0 to 3 do not fit a dimension of size 3
func.func @window(%x: tensor<?xf32>, %filter: tensor<?xf32>, %start: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.conv_1d ins(%x, %filter : tensor<?xf32>, tensor<?xf32>) outs(%start : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// Takes three elements in steps, and puts them at an offset.
// RUN: %run %t.tnm --function=slices --input='5xf32=1 2 3 4 5' --input=i64=2 --input=i64=1 --expected_output='5xf32=1 1 3 5 5'
// RUN: %{fails} --function=slices --input=5xf32=1 --input=i64=-9223372036854775808 --input=i64=0
// CHECK: a slice of 3 elements from 0 in steps of -9223372036854775808 leaves a dimension of size 5
// RUN: %{fails} --function=slices --input=5xf32=1 --input=i64=1 --input=i64=3
// CHECK: a slice of 3 elements from 3 in steps of 1 leaves a dimension of size 5
func.func @slices(%x: tensor<5xf32>, %stride: tensor<i64>, %offset: tensor<i64>) -> tensor<5xf32> {
  %s = tensor.extract %stride[] : tensor<i64>
  %o = tensor.extract %offset[] : tensor<i64>
  %step = arith.index_cast %s : i64 to index
  %at = arith.index_cast %o : i64 to index
  %0 = tensor.extract_slice %x[0] [3] [%step] : tensor<5xf32> to tensor<3xf32>
  %1 = tensor.insert_slice %0 into %x[%at] [3] [1] : tensor<3xf32> into tensor<5xf32>
  return %1 : tensor<5xf32>
}

// RUN: %{fails} --function=element --input=2xf32=1
// CHECK: an index of 2 is outside a dimension of size 2
func.func @element(%x: tensor<?xf32>) -> tensor<f32> {
  %two = arith.constant 2 : index
  %0 = tensor.extract %x[%two] : tensor<?xf32>
  %1 = tensor.from_elements %0 : tensor<f32>
  return %1 : tensor<f32>
}

// RUN: %{fails} --function=largest --input=1xf32=1
// CHECK: k is 2, but there are only 1 elements
func.func @largest(%x: tensor<?xf32>) -> tensor<2xf32> {
  %0:2 = "tenon.top_k"(%x) : (tensor<?xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  return %0#0 : tensor<2xf32>
}

// A body reads zero outside a tensor. The index is four times a number, which wraps to 4 for the last of them.
// RUN: %run %t.tnm --function=gather --input='2x5xi32=1 2 3 4 9 5 6 7 8 9' \
// RUN:   --input='6xi64=0 1 2 -1 1000000000 4611686018427387905' --expected_output='6xi32=1 5 0 0 0 5'
func.func @gather(%x: tensor<2x5xi32>, %at: tensor<6xi64>) -> tensor<6xi32> {
  %rows = tensor.extract_slice %x[0, 0] [2, 4] [1, 1] : tensor<2x5xi32> to tensor<2x4xi32>
  %flat = tensor.collapse_shape %rows [[0, 1]] : tensor<2x4xi32> into tensor<8xi32>
  %empty = tensor.empty() : tensor<6xi32>
  %0 = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%at : tensor<6xi64>) outs(%empty : tensor<6xi32>) {
  ^bb0(%row: i64, %unused: i32):
    %four = arith.constant 4 : index
    %index = arith.index_cast %row : i64 to index
    %first = arith.muli %index, %four : index
    %element = tensor.extract %flat[%first] : tensor<8xi32>
    linalg.yield %element : i32
  } -> tensor<6xi32>
  return %0 : tensor<6xi32>
}

// x[f << (8 / n)]. A float that is too large becomes 0, a division by zero is one by one, and a shift stops at 63.
// RUN: %run %t.tnm --function=poison --input='3xi32=10 11 12' --input='5xf32=1 nan 1e30 1 1' --input='5xi64=8 8 8 0 -1' \
// RUN:   --expected_output='5xi32=12 10 10 0 0'
func.func @poison(%x: tensor<3xi32>, %floats: tensor<5xf32>, %divisors: tensor<5xi64>) -> tensor<5xi32> {
  %empty = tensor.empty() : tensor<5xi32>
  %0 = linalg.generic {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
      ins(%floats, %divisors : tensor<5xf32>, tensor<5xi64>) outs(%empty : tensor<5xi32>) {
  ^bb0(%f: f32, %n: i64, %unused: i32):
    %eight = arith.constant 8 : index
    %whole = arith.fptosi %f : f32 to i32
    %base = arith.index_cast %whole : i32 to index
    %divisor = arith.index_cast %n : i64 to index
    %amount = arith.divsi %eight, %divisor : index
    %at = arith.shli %base, %amount : index
    %element = tensor.extract %x[%at] : tensor<3xi32>
    linalg.yield %element : i32
  } -> tensor<5xi32>
  return %0 : tensor<5xi32>
}

// RUN: FileCheck %s < %t.errors
