// An int8 network with an unsigned input: zero points, rescaling, a table, pooling and a product. The expected values are NumPy's.

// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm \
// RUN:   --input=1x4x4x2xui8=194,201,223,49,142,205,91,48,122,20,56,218,170,220,215,224,79,120,158,70,235,1,214,165,64,184,105,213,255,72,120,55 \
// RUN:   --expected_output=1x2x2x2xi8=85,73,85,38,85,-8,85,77 \
// RUN:   --expected_output=1x1x1x2xi8=85,45 \
// RUN:   --expected_output=1x4x3xi32=-14890,5746,3954,-12160,5046,4724,-8572,4126,5736,-15202,5826,3866

func.func @main(%u: tensor<1x4x4x2xui8>) -> (tensor<1x2x2x2xi8>, tensor<1x1x1x2xi8>, tensor<1x4x3xi32>) {
  %zero = "tosa.const"() <{values = dense<[0]> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zero32 = "tosa.const"() <{values = dense<[0]> : tensor<1xi32>}> : () -> tensor<1xi32>
  %low = "tosa.const"() <{values = dense<[-5]> : tensor<1xi8>}> : () -> tensor<1xi8>
  %high = "tosa.const"() <{values = dense<[3]> : tensor<1xi8>}> : () -> tensor<1xi8>
  %half = "tosa.const"() <{values = dense<[128]> : tensor<1xui8>}> : () -> tensor<1xui8>
  %unit = "tosa.const"() <{values = dense<[1073741824]> : tensor<1xi32>}> : () -> tensor<1xi32>
  %thirty = "tosa.const"() <{values = dense<[30]> : tensor<1xi8>}> : () -> tensor<1xi8>
  %w = "tosa.const"() <{values = dense<[[[[49, 35], [88, 78], [122, 118]], [[101, -90], [-118, -5], [-40, 101]], [[76, -20], [19, 22], [100, -122]]], [[[-3, 44], [-13, 107], [115, 83]], [[-10, 98], [-110, 41], [-60, -66]], [[45, 68], [99, -74], [95, 84]]]]> : tensor<2x3x3x2xi8>}> : () -> tensor<2x3x3x2xi8>
  %b = "tosa.const"() <{values = dense<[-371, -874]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %dw = "tosa.const"() <{values = dense<[[[[69], [83]], [[-11], [-86]]], [[[-91], [-32]], [[65], [-47]]]]> : tensor<2x2x2x1xi8>}> : () -> tensor<2x2x2x1xi8>
  %m = "tosa.const"() <{values = dense<[[[-120, 48, 62], [-83, 15, -27]]]> : tensor<1x2x3xi8>}> : () -> tensor<1x2x3xi8>
  %scale = "tosa.const"() <{values = dense<[1518500250, 1276901417]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %shift = "tosa.const"() <{values = dense<[40, 39]> : tensor<2xi8>}> : () -> tensor<2xi8>
  %less = "tosa.const"() <{values = dense<[38, 37]> : tensor<2xi8>}> : () -> tensor<2xi8>
  %tanh = "tosa.const"() <{values = dense<"0x8686868686868687878787878888888888898989898A8A8A8A8B8B8B8C8C8C8D8D8D8E8E8F8F8F9090919192929393949495959697979899999A9B9B9C9D9E9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB1B2B3B4B6B7B8BABBBCBEBFC1C2C4C5C7C8CACCCDCFD1D2D4D6D8DADBDDDFE1E3E5E7E8EAECEEF0F2F4F6F8FAFCFE00020406080A0C0E1012141618191B1D1F21232526282A2C2E2F3133343638393B3C3E3F414244454648494A4C4D4E4F5152535455565758595A5B5C5D5E5F60616262636465656667676869696A6B6B6C6C6D6D6E6E6F6F707071717172727373737474747575757676767677777777787878787879797979797A7A7A7A7A7A"> : tensor<256xi8>}> : () -> tensor<256xi8>
  %shape = tosa.const_shape {values = dense<[1, 4, 2]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %x = tosa.rescale %u, %unit, %thirty, %half, %zero {input_unsigned = true, output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true}
    : (tensor<1x4x4x2xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xui8>, tensor<1xi8>) -> tensor<1x4x4x2x!quant.uniform<i8:f32, 0.5:-5>>
  %conv = tosa.conv2d %x, %w, %b, %low, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
    : (tensor<1x4x4x2x!quant.uniform<i8:f32, 0.5:-5>>, tensor<2x3x3x2xi8>, tensor<2xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x4x4x2xi32>
  %conv8 = tosa.rescale %conv, %scale, %shift, %zero32, %high {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = SINGLE_ROUND, scale32 = true}
    : (tensor<1x4x4x2xi32>, tensor<2xi32>, tensor<2xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x4x4x2xi8>
  %depth = tosa.depthwise_conv2d %conv8, %dw, %b, %high, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x4x4x2xi8>, tensor<2x2x2x1xi8>, tensor<2xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x3x2xi32>
  %depth8 = tosa.rescale %depth, %scale, %less, %zero32, %high {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = SINGLE_ROUND, scale32 = true}
    : (tensor<1x3x3x2xi32>, tensor<2xi32>, tensor<2xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x3x3x2xi8>
  %max = tosa.max_pool2d %depth8 {kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x3x3x2xi8>) -> tensor<1x2x2x2xi8>
  %table = tosa.table %max, %tanh : (tensor<1x2x2x2xi8>, tensor<256xi8>) -> tensor<1x2x2x2xi8>
  %mean = tosa.avg_pool2d %table, %high, %high {acc_type = i32, kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x2x2x2xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x1x1x2xi8>
  %rows = tosa.reshape %table, %shape : (tensor<1x2x2x2xi8>, !tosa.shape<3>) -> tensor<1x4x2xi8>
  %product = tosa.matmul %rows, %m, %high, %low : (tensor<1x4x2xi8>, tensor<1x2x3xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x4x3xi32>
  return %table, %mean, %product : tensor<1x2x2x2xi8>, tensor<1x1x1x2xi8>, tensor<1x4x3xi32>
}
