// Sizes, offsets and paddings that are data: negative, huge, or such that their sums and products wrap.
// RUN: %compile %s -o %t.tnm

// DEFINE: %{fails} = not %run %t.tnm --input='4xi32=1 2 3 4' 2>>%t.errors
// RUN: rm -f %t.errors

// The product of the sizes is 4 once it has wrapped, and the reshaped tensor is never stored.
// RUN: %run %t.tnm --function=reshape --input='4xi32=1 2 3 4' --input='2xi64=2 2' --input=i64=9 --expected_output=1x1xi32=3
// RUN: %{fails} --function=reshape --input='2xi64=4611686018427387905 4' --input=i64=1000000
// CHECK: wild-sizes.mlir:[[@LINE+2]]:8: a tensor of sizes 4611686018427387905 x 4 has a negative size, or is over the limit of 2^48 elements
func.func @reshape(%x: tensor<4xi32>, %shape: tensor<2xi64>, %row: tensor<i64>) -> tensor<1x1xi32> {
  %0 = stablehlo.dynamic_reshape %x, %shape : (tensor<4xi32>, tensor<2xi64>) -> tensor<?x?xi32>
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %1 = stablehlo.dynamic_slice %0, %row, %zero, sizes = [1, 1] : (tensor<?x?xi32>, tensor<i64>, tensor<i64>) -> tensor<1x1xi32>
  return %1 : tensor<1x1xi32>
}

// A size that is small only because it has wrapped.
// RUN: %{fails} --function=multiple --input=1xi64=1152921504606846977
// CHECK: a size or an offset is computed from 1152921504606846977 x 16, which is over the limit of 2^48
// RUN: %{fails} --function=multiple --input=1xi64=-1
// CHECK: a size of -16 is negative
func.func @multiple(%x: tensor<4xi32>, %n: tensor<1xi64>) -> tensor<?xi32> {
  %scalar = stablehlo.reshape %n : (tensor<1xi64>) -> tensor<i64>
  %count = "tensor.extract"(%scalar) : (tensor<i64>) -> i64
  %sixteen = arith.constant 16 : i64
  %size = arith.muli %count, %sixteen : i64
  %shape = tensor.from_elements %size : tensor<1xi64>
  %0 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi64>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// Two empty operands, whose product would have 2^64 bytes.
// RUN: %run %t.tnm --function=product --input=2x0xf32= --input=0x1xf32= --expected_output='2x1xf32=0 0'
// RUN: not %run %t.tnm --function=product --input=2147483648x0xf32= --input=0x2147483648xf32= 2>>%t.errors
// CHECK: a tensor of sizes 2147483648 x 2147483648 has
func.func @product(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = stablehlo.dot %x, %y : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// RUN: %run %t.tnm --function=pad --input='4xi32=1 2 3 4' --input=1xi64=-1 --input=1xi64=-2 --input=1xi64=1 \
// RUN:   --expected_output='4xi32=9 2 9 3'
// RUN: %{fails} --function=pad --input=1xi64=9223372036854775807 --input=1xi64=9223372036854775807 --input=1xi64=0
// CHECK: a padding of 9223372036854775807 is over the limit of 281474976710656
// RUN: %{fails} --function=pad --input=1xi64=0 --input=1xi64=-9223372036854775808 --input=1xi64=0
// CHECK: a padding of -9223372036854775808 is under the limit of -281474976710656
// RUN: %{fails} --function=pad --input=1xi64=0 --input=1xi64=0 --input=1xi64=6148914691236517205
// CHECK: an interior padding of 6148914691236517205 is over the limit
// RUN: %{fails} --function=pad --input=1xi64=0 --input=1xi64=0 --input=1xi64=140737488355328
// CHECK: a dilation of 140737488355329 is over the limit
func.func @pad(%x: tensor<?xi32>, %low: tensor<1xi64>, %high: tensor<1xi64>, %interior: tensor<1xi64>) -> tensor<?xi32> {
  %nine = stablehlo.constant dense<9> : tensor<i32>
  %0 = stablehlo.dynamic_pad %x, %nine, %low, %high, %interior
    : (tensor<?xi32>, tensor<i32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// RUN: %{fails} --function=convolution --input='1x2xi64=9223372036854775807 9223372036854775807'
// CHECK: in 'stablehlo.dynamic_conv' at {{.*}}: a padding of 9223372036854775807 is over the limit
// RUN: %run %t.tnm --function=convolution --input='4xi32=1 2 3 4' --input='1x2xi64=-100 1' --expected_output=1x0x1xi32=
func.func @convolution(%x: tensor<4xi32>, %padding: tensor<1x2xi64>) -> tensor<1x?x1xi32> {
  %image = stablehlo.reshape %x : (tensor<4xi32>) -> tensor<1x4x1xi32>
  %filter = stablehlo.constant dense<1> : tensor<2x1x1xi32>
  %0 = "stablehlo.dynamic_conv"(%image, %filter, %padding) {feature_group_count = 1, batch_group_count = 1,
    dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>}
    : (tensor<1x4x1xi32>, tensor<2x1x1xi32>, tensor<1x2xi64>) -> tensor<1x?x1xi32>
  return %0 : tensor<1x?x1xi32>
}

// The limit is the start plus two, which may wrap. The greatest stride takes one element.
// RUN: %run %t.tnm --function=slice --input='4xi32=1 2 3 4' --input=i64=1 --input=1xi64=9223372036854775807 \
// RUN:   --expected_output=1xi32=2
// RUN: %{fails} --function=slice --input=i64=9223372036854775807 --input=1xi64=1
// CHECK: a slice starts at 9223372036854775807, after its limit -9223372036854775807
func.func @slice(%x: tensor<4xi32>, %at: tensor<i64>, %stride: tensor<1xi64>) -> tensor<?xi32> {
  %first = "tensor.extract"(%at) : (tensor<i64>) -> i64
  %two = arith.constant 2 : i64
  %end = arith.addi %first, %two : i64
  %start = tensor.from_elements %first : tensor<1xi64>
  %limit = tensor.from_elements %end : tensor<1xi64>
  %0 = stablehlo.real_dynamic_slice %x, %start, %limit, %stride
    : (tensor<4xi32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// A slice that starts at the end, and one whose type cannot fit.
// RUN: %run %t.tnm --function=at_the_end --input='4xi32=1 2 3 4' --input=1xi32=4 --expected_output=0xi32=
// RUN: %{fails} --function=too_long --input=1xi32=8
// CHECK: a slice ends at 8, in a dimension of size 4
func.func @at_the_end(%x: tensor<4xi32>, %limit: tensor<1xi32>) -> tensor<?xi32> {
  %start = stablehlo.constant dense<4> : tensor<1xi32>
  %one = stablehlo.constant dense<1> : tensor<1xi32>
  %0 = stablehlo.real_dynamic_slice %x, %start, %limit, %one
    : (tensor<4xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

func.func @too_long(%x: tensor<4xi32>, %limit: tensor<1xi32>) -> tensor<8xi32> {
  %start = stablehlo.constant dense<0> : tensor<1xi32>
  %one = stablehlo.constant dense<1> : tensor<1xi32>
  %0 = stablehlo.real_dynamic_slice %x, %start, %limit, %one
    : (tensor<4xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<8xi32>
  return %0 : tensor<8xi32>
}

// RUN: %run %t.tnm --function=gather --input='4xi32=1 2 3 4' --input=1xui64=3 --expected_output='1x3xi32=2 3 4'
// RUN: %{fails} --function=gather --input=1xui64=18446744073709551615
// CHECK: in 'stablehlo.dynamic_gather' at {{.*}}: a size of -1 is negative
// RUN: %{fails} --function=gather --input=1xui64=5
// CHECK: a slice of size 5 does not fit a dimension of size 4
func.func @gather(%x: tensor<4xi32>, %sizes: tensor<1xui64>) -> tensor<1x?xi32> {
  %at = stablehlo.constant dense<9223372036854775807> : tensor<1xi64>
  %0 = "stablehlo.dynamic_gather"(%x, %at, %sizes) {dimension_numbers =
    #stablehlo.gather<offset_dims = [1], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<4xi32>, tensor<1xi64>, tensor<1xui64>) -> tensor<1x?xi32>
  return %0 : tensor<1x?xi32>
}

// RUN: %{fails} --function=resize --input=i32=-2147483648
// CHECK: in 'stablehlo.set_dimension_size' at {{.*}}: a size of -2147483648 is negative
func.func @resize(%x: tensor<4xi32>, %size: tensor<i32>) -> tensor<?xi32> {
  %0 = stablehlo.set_dimension_size %x, %size, dim = 0 : (tensor<4xi32>, tensor<i32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// The sum of none of the rows of an empty table. The read does not depend on the loop that does not run.
// RUN: %run %t.tnm --function=no_rows --input=0x100000xi32= --input=i32=1 --expected_output=100000xi32=0
// RUN: %run %t.tnm --function=no_rows --input=2x100000xi32=3 --input=i32=1 --expected_output=100000xi32=6
func.func @no_rows(%table: tensor<?x100000xi32>, %row: tensor<i32>) -> tensor<100000xi32> {
  %count = stablehlo.get_dimension_size %table, dim = 0 : (tensor<?x100000xi32>) -> tensor<i32>
  %shape = stablehlo.reshape %count : (tensor<i32>) -> tensor<1xi32>
  %at = stablehlo.dynamic_broadcast_in_dim %row, %shape, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %rows = "stablehlo.gather"(%table, %at) {slice_sizes = array<i64: 1, 100000>, dimension_numbers =
    #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<?x100000xi32>, tensor<?xi32>) -> tensor<100000x?xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.reduce(%rows init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<100000x?xi32>, tensor<i32>) -> tensor<100000xi32>
  return %0 : tensor<100000xi32>
}

// With no elements, their number does not settle a size.
// RUN: %run %t.tnm --function=empty --input=2x0xi32= --input='2xi64=5 0' --expected_output=5x0xi32=
func.func @empty(%x: tensor<?x0xi32>, %shape: tensor<2xi64>) -> tensor<?x0xi32> {
  %0 = stablehlo.dynamic_reshape %x, %shape : (tensor<?x0xi32>, tensor<2xi64>) -> tensor<?x0xi32>
  return %0 : tensor<?x0xi32>
}

// RUN: FileCheck %s < %t.errors
