// Ops as PyTorch/XLA, Shardy and JAX's exports for GPUs spell them. The expected values are SciPy's.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=functions --input='2xf32=0.5 -0.25' \
// RUN:   --expected_output='2xf32=0.5204999 -0.2763264' --expected_output='2xf32=0.5463025 -0.2553419' \
// RUN:   --expected_output='2xf32=1.0471976 1.8234766' --expected_output='2xf32=0.5210953 -0.2526123'
func.func @functions(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %0 = stablehlo.custom_call @mhlo.erf(%x) {mhlo.attributes = {}, mhlo.version = 1 : i64}
    : (tensor<2xf32>) -> tensor<2xf32>
  %1 = stablehlo.custom_call @mhlo.tan(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %2 = stablehlo.custom_call @mhlo.acos(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %3 = "stablehlo.map"(%x) ({
  ^bb0(%element: tensor<f32>):
    %4 = stablehlo.custom_call @mhlo.sinh(%element) : (tensor<f32>) -> tensor<f32>
    stablehlo.return %4 : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<2xf32>) -> tensor<2xf32>
  return %0, %1, %2, %3 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}

// RUN: %run %t.tnm --function=smallest --input='5xf32=3 1 4 1 -5' \
// RUN:   --expected_output='3xf32=-5 1 1' --expected_output='3xi32=4 1 3'
func.func @smallest(%x: tensor<5xf32>) -> (tensor<3xf32>, tensor<3xi32>) {
  %0:2 = stablehlo.custom_call @mhlo.topk(%x) {mhlo.attributes = {k = 3 : i64, largest = false}}
    : (tensor<5xf32>) -> (tensor<3xf32>, tensor<3xi32>)
  return %0#0, %0#1 : tensor<3xf32>, tensor<3xi32>
}

// RUN: %run %t.tnm --function=window --input='1x3x1xf32=1 2 3' --expected_output='1x2x1xf32=21 32'
func.func @window(%x: tensor<1x3x1xf32>) -> tensor<1x2x1xf32> {
  %kernel = sdy.constant dense<[[[1.0]], [[10.0]]]> : tensor<2x1x1xf32>
  %0 = stablehlo.convolution(%x, %kernel) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [1],}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x3x1xf32>, tensor<2x1x1xf32>) -> tensor<1x2x1xf32>
  return %0 : tensor<1x2x1xf32>
}

// Threefry-2x32 of zeros is 0x6b200159, 0x99ba4efe, which its authors publish as a test vector.
// RUN: %run %t.tnm --function=threefry --input=1xui32=0 \
// RUN:   --expected_output=1xui32=1797259609 --expected_output=1xui32=2579123966
func.func @threefry(%x: tensor<1xui32>) -> (tensor<1xui32>, tensor<1xui32>) {
  stablehlo.custom_call @dce_sink(%x) {has_side_effect = true} : (tensor<1xui32>) -> ()
  %0:2 = stablehlo.custom_call @cu_threefry2x32_ffi(%x, %x, %x, %x)
    : (tensor<1xui32>, tensor<1xui32>, tensor<1xui32>, tensor<1xui32>) -> (tensor<1xui32>, tensor<1xui32>)
  return %0#0, %0#1 : tensor<1xui32>, tensor<1xui32>
}
