// Random bits, which are those of XLA.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=threefry --input='2xui64=81985529216486895 18446744073709551615' \
// RUN:   --expected_output='2xui64=81985529216486895 11' \
// RUN:   --expected_output='3x2xui32=188576916 2901984476 2862930057 1798685940 1973758215 3554510355' \
// RUN:   --expected_output='1x3xui32=902882801 2396094436 2083461592' --expected_output='ui32=3732519869' \
// RUN:   --expected_output='3xui64=9044622514639930014 11834170340226098994 2339419271594133015' \
// RUN:   --expected_output='5xui8=21 3 75 128 46'
func.func @threefry(%s0: tensor<2xui64>)
    -> (tensor<2xui64>, tensor<3x2xui32>, tensor<1x3xui32>, tensor<ui32>, tensor<3xui64>, tensor<5xui8>) {
  %s1, %0 = stablehlo.rng_bit_generator %s0, algorithm = THREE_FRY
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<3x2xui32>)
  %s2, %1 = stablehlo.rng_bit_generator %s1, algorithm = THREE_FRY
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<1x3xui32>)
  %s3, %2 = stablehlo.rng_bit_generator %s2, algorithm = THREE_FRY
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<ui32>)
  %s4, %3 = stablehlo.rng_bit_generator %s3, algorithm = THREE_FRY
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<3xui64>)
  %s5, %4 = stablehlo.rng_bit_generator %s4, algorithm = THREE_FRY
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<5xui8>)
  return %s5, %0, %1, %2, %3, %4
    : tensor<2xui64>, tensor<3x2xui32>, tensor<1x3xui32>, tensor<ui32>, tensor<3xui64>, tensor<5xui8>
}

// RUN: %run %t.tnm --function=philox --input='3xui64=81985529216486895 18446744073709551615 7' \
// RUN:   --expected_output='3xui64=81985529216486895 5 8' \
// RUN:   --expected_output='5xui32=3639791265 4026419956 3371458919 2994632594 2423524831' \
// RUN:   --expected_output='3xui64=1639946952417854947 3391661145144749231 9884130191958429858' \
// RUN:   --expected_output='2x3xui16=55220 32650 52319 36182 28724 44675'
func.func @philox(%s0: tensor<3xui64>)
    -> (tensor<3xui64>, tensor<5xui32>, tensor<3xui64>, tensor<2x3xui16>) {
  %s1, %0 = stablehlo.rng_bit_generator %s0, algorithm = PHILOX
    : (tensor<3xui64>) -> (tensor<3xui64>, tensor<5xui32>)
  %s2, %1 = stablehlo.rng_bit_generator %s1, algorithm = PHILOX
    : (tensor<3xui64>) -> (tensor<3xui64>, tensor<3xui64>)
  %s3, %2 = stablehlo.rng_bit_generator %s2, algorithm = PHILOX
    : (tensor<3xui64>) -> (tensor<3xui64>, tensor<2x3xui16>)
  return %s3, %0, %1, %2
    : tensor<3xui64>, tensor<5xui32>, tensor<3xui64>, tensor<2x3xui16>
}

// RUN: %run %t.tnm --function=short_state --input='2xui64=81985529216486895 18446744073709551615' \
// RUN:   --expected_output='2xui64=81985529216486895 1' \
// RUN:   --expected_output='5xui32=1105943027 812877280 1535849353 2724394620 1879495268'
func.func @short_state(%s0: tensor<2xui64>)
    -> (tensor<2xui64>, tensor<5xui32>) {
  %s1, %0 = stablehlo.rng_bit_generator %s0, algorithm = DEFAULT
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<5xui32>)
  return %s1, %0
    : tensor<2xui64>, tensor<5xui32>
}

// Each round of a loop goes on from the state that the last one left.
// RUN: %run %t.tnm --function=in_loop --input='2xui64=5 9' --expected_output='2xui64=5 15' \
// RUN:   --expected_output='4xui32=2184422835 1906295483 1016688385 559329170'
func.func @in_loop(%seed: tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui32>) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %zeros = stablehlo.constant dense<0> : tensor<4xui32>
  %0:3 = stablehlo.while(%i = %zero, %state = %seed, %sum = %zeros) : tensor<i32>, tensor<2xui64>, tensor<4xui32> cond {
    %count = stablehlo.constant dense<3> : tensor<i32>
    %more = stablehlo.compare LT, %i, %count : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %j = stablehlo.add %i, %one : tensor<i32>
    %next, %bits = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY
      : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui32>)
    %total = stablehlo.add %sum, %bits : tensor<4xui32>
    stablehlo.return %j, %next, %total : tensor<i32>, tensor<2xui64>, tensor<4xui32>
  }
  return %0#1, %0#2 : tensor<2xui64>, tensor<4xui32>
}

// The means and the mean squares of a uniform distribution on [1, 4) and of a normal one around 1 with deviation 4.
// RUN: %run %t.tnm --function=moments --input=f32=1 --input=f32=4 --expected_f32_threshold=0.05 --expected_rtol=0.02 \
// RUN:   --expected_output='2xf32=2.5 1' --expected_output='2xf32=7 17'
func.func @moments(%a: tensor<f32>, %b: tensor<f32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %shape = stablehlo.constant dense<[1, 65536]> : tensor<2xi64>
  %0 = stablehlo.rng %a, %b, %shape, distribution = UNIFORM
    : (tensor<f32>, tensor<f32>, tensor<2xi64>) -> tensor<1x65536xf32>
  %1 = stablehlo.rng %a, %b, %shape, distribution = NORMAL
    : (tensor<f32>, tensor<f32>, tensor<2xi64>) -> tensor<1x65536xf32>
  %x = stablehlo.concatenate %0, %1, dim = 0 : (tensor<1x65536xf32>, tensor<1x65536xf32>) -> tensor<2x65536xf32>
  %squares = stablehlo.multiply %x, %x : tensor<2x65536xf32>
  %weights = stablehlo.constant dense<1.52587890625e-05> : tensor<65536xf32>
  %2 = stablehlo.dot %x, %weights : (tensor<2x65536xf32>, tensor<65536xf32>) -> tensor<2xf32>
  %3 = stablehlo.dot %squares, %weights : (tensor<2x65536xf32>, tensor<65536xf32>) -> tensor<2xf32>
  return %2, %3 : tensor<2xf32>, tensor<2xf32>
}
