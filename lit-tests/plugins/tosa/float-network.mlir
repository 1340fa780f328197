// A float network: convolution, depthwise convolution, both poolings and a product. The expected values are NumPy's.

// RUN: %compile %s -o %t.tnm
// RUN: %run %t.tnm \
// RUN:   --input=1x4x4x2xf32=0,0,1,2,-2,-1.5,1.25,2,-1,-0.75,1.5,-0.25,-1,1.5,-1,-0.5,0.5,0.25,-1.75,-2,1.5,1,1.5,0.25,1.25,-0.75,-0.25,1.25,-1.5,-0.75,-1.5,-0.25 \
// RUN:   --expected_output=1x2x2x4xf32=12.96875,13.90625,8.25,4.34375,12.96875,13.90625,8.25,3.953125,16.25,18.5,8.25,4.78125,8.75,9.5,8.25,4.78125 \
// RUN:   --expected_output=1x1x3xf32=0.275495,0.7240662,0.9737728

func.func @main(%x: tensor<1x4x4x2xf32>) -> (tensor<1x2x2x4xf32>, tensor<1x1x3xf32>) {
  %zero = "tosa.const"() <{values = dense<[0.0]> : tensor<1xf32>}> : () -> tensor<1xf32>
  %w = "tosa.const"() <{values = dense<[[[[2.0, -1.5], [-0.5, -0.5], [1.75, -1.25]], [[0.0, -1.0], [-2.0, 1.0], [-1.75, -1.0]], [[0.0, 0.0], [-1.75, 2.0], [1.0, 2.0]]], [[[-1.75, 1.0], [-1.0, 0.25], [1.75, -1.0]], [[1.0, -1.5], [-0.75, 2.0], [-0.25, 0.0]], [[-1.0, -1.75], [-0.25, 0.5], [-0.25, 1.25]]]]> : tensor<2x3x3x2xf32>}> : () -> tensor<2x3x3x2xf32>
  %b = "tosa.const"() <{values = dense<[-0.5, 0.5]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %dw = "tosa.const"() <{values = dense<[[[[1.25, 1.75], [-0.25, -2.0]], [[1.0, 0.0], [1.5, -0.25]]], [[[-0.5, -1.75], [-0.25, 0.5]], [[1.25, 1.5], [-1.25, 0.5]]]]> : tensor<2x2x2x2xf32>}> : () -> tensor<2x2x2x2xf32>
  %db = "tosa.const"() <{values = dense<[1.25, -1.0, -0.75, 1.5]> : tensor<4xf32>}> : () -> tensor<4xf32>
  %m = "tosa.const"() <{values = dense<[[[0.03125, 0.0, 0.09375], [0.0, 0.25, 0.125], [-0.25, -0.1875, 0.03125], [0.15625, -0.21875, 0.09375]]]> : tensor<1x4x3xf32>}> : () -> tensor<1x4x3xf32>
  %shape = tosa.const_shape {values = dense<[1, 1, 4]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %conv = tosa.conv2d %x, %w, %b, %zero, %zero {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>}
    : (tensor<1x4x4x2xf32>, tensor<2x3x3x2xf32>, tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x4x4x2xf32>
  %relu = tosa.clamp %conv {min_val = 0.0 : f32, max_val = 6.0 : f32} : (tensor<1x4x4x2xf32>) -> tensor<1x4x4x2xf32>
  %depth = tosa.depthwise_conv2d %relu, %dw, %db, %zero, %zero {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x4x4x2xf32>, tensor<2x2x2x2xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x3x3x4xf32>
  %max = tosa.max_pool2d %depth {kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x3x3x4xf32>) -> tensor<1x2x2x4xf32>
  %mean = tosa.avg_pool2d %max, %zero, %zero {acc_type = f32, kernel = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x2x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x1x1x4xf32>
  %flat = tosa.reshape %mean, %shape : (tensor<1x1x1x4xf32>, !tosa.shape<3>) -> tensor<1x1x4xf32>
  %logits = tosa.matmul %flat, %m, %zero, %zero : (tensor<1x1x4xf32>, tensor<1x4x3xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x1x3xf32>
  %y = tosa.sigmoid %logits : (tensor<1x1x3xf32>) -> tensor<1x1x3xf32>
  return %max, %y : tensor<1x2x2x4xf32>, tensor<1x1x3xf32>
}
