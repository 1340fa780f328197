// Each op is written as it prints, so reading and printing must give this file back, also by way of the other forms.
// RUN: grep -v '^//' %s | grep . > %t.written
// RUN: tenon opt %s | grep . | diff - %t.written
// RUN: tenon opt %s --mlir-print-op-generic | tenon opt | grep . | diff - %t.written
// RUN: tenon opt %s --emit-bytecode | tenon opt | grep . | diff - %t.written

module {
  func.func @elementwise(%arg0: tensor<2xf32>, %arg1: tensor<?xf32>, %arg2: tensor<i1>) {
    %0 = stablehlo.add %arg0, %arg0 : tensor<2xf32>
    %1 = stablehlo.add %arg0, %arg1 : (tensor<2xf32>, tensor<?xf32>) -> tensor<2xf32>
    %2 = stablehlo.convert %arg0 {note = 1 : i64} : (tensor<2xf32>) -> tensor<2xui4>
    %3 = stablehlo.compare LT, %arg0, %arg0, TOTALORDER : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
    %4 = stablehlo.compare EQ, %arg0, %arg0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
    %5 = stablehlo.select %arg2, %arg0, %arg0 : tensor<i1>, tensor<2xf32>
    %6 = stablehlo.complex %arg0, %arg0 : tensor<2xcomplex<f32>>
    %7 = stablehlo.reduce_precision %arg0, format = e5m10 : tensor<2xf32>
    %8 = chlo.zeta %arg0, %arg0 : tensor<2xf32>, tensor<2xf32> -> tensor<2xf32>
    %9 = chlo.broadcast_add %arg0, %arg1 : (tensor<2xf32>, tensor<?xf32>) -> tensor<2xf32>
    return
  }

  func.func @movement(%arg0: tensor<4x6xf32>, %arg1: tensor<f32>, %arg2: tensor<i32>) {
    %0 = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
    %1 = stablehlo.iota dim = 1 : tensor<2x3xi8>
    %2 = stablehlo.slice %arg0 [1:3, 0:6:4] : (tensor<4x6xf32>) -> tensor<2x2xf32>
    %3 = stablehlo.pad %arg0, %arg1, low = [1, -2], high = [0, 0], interior = [0, 1] : (tensor<4x6xf32>, tensor<f32>) -> tensor<5x9xf32>
    %4 = stablehlo.concatenate %arg0, %arg0, dim = 0 : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<8x6xf32>
    %5 = stablehlo.dynamic_slice %arg0, %arg2, %arg2, sizes = [1, 2] : (tensor<4x6xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
    %6 = stablehlo.reverse %arg0, dims = [1] : tensor<4x6xf32>
    %7 = "stablehlo.gather"(%arg0, %0) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 6>}> : (tensor<4x6xf32>, tensor<2xi32>) -> tensor<2x6xf32>
    %8 = stablehlo.fft %arg0, type = RFFT, length = [6] : (tensor<4x6xf32>) -> tensor<4x4xcomplex<f32>>
    %9:2 = chlo.top_k(%arg0, k = 2) : tensor<4x6xf32> -> (tensor<4x2xf32>, tensor<4x2xi32>)
    return
  }

  func.func @products(%arg0: tensor<2x3x3xf32>, %arg1: tensor<2x3x4xf32>) {
    %0 = stablehlo.dot_general %arg0, %arg1, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = [HIGH, DEFAULT] : (tensor<2x3x3xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
    %1 = stablehlo.dot_general %arg0, %arg0, contracting_dims = [0, 1] x [0, 2], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3, allow_imprecise_accumulation = false> : (tensor<2x3x3xf32>, tensor<2x3x3xf32>) -> tensor<3x3xf32>
    %2 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0], window = {stride = [2], pad = [[1, 0]], lhs_dilate = [1], rhs_dilate = [1], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<2x3x3xf32>, tensor<2x3x4xf32>) -> tensor<2x4x2xf32>
    %3 = stablehlo.cholesky %arg0, lower = true : tensor<2x3x3xf32>
    return
  }

  func.func @regions(%arg0: tensor<4xf32>, %arg1: tensor<f32>, %arg2: tensor<i1>) {
    %0 = stablehlo.reduce(%arg0 init: %arg1) applies stablehlo.maximum across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
    %1 = stablehlo.reduce(%arg0 init: %arg1) across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
     reducer(%arg3: tensor<f32>, %arg4: tensor<f32>) {
      %4 = stablehlo.subtract %arg3, %arg4 : tensor<f32>
      stablehlo.return %4 : tensor<f32>
    }
    %2 = stablehlo.while(%arg3 = %arg0) : tensor<4xf32> attributes {note}
    cond {
      stablehlo.return %arg2 : tensor<i1>
    } do {
      stablehlo.return %arg3 : tensor<4xf32>
    }
    %3:2 = chlo.scan(%arg0) inits (%arg1) dimension = 0 attributes {is_reverse = true} {
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      stablehlo.return %arg3, %arg4 : tensor<f32>, tensor<f32>
    } : (tensor<4xf32>, tensor<f32>) -> (tensor<4xf32>, tensor<f32>)
    return
  }

  func.func private @body(tensor<f32>) -> tensor<f32>

  func.func @calls(%arg0: tensor<f32>) {
    %0 = stablehlo.create_token : !stablehlo.token
    %1 = stablehlo.after_all %0, %0 : !stablehlo.token
    %2 = stablehlo.tuple %arg0, %1 : tuple<tensor<f32>, !stablehlo.token>
    %3 = stablehlo.get_tuple_element %2[0] : (tuple<tensor<f32>, !stablehlo.token>) -> tensor<f32>
    %4:2 = stablehlo.optimization_barrier %arg0, %0 : tensor<f32>, !stablehlo.token
    %5 = stablehlo.custom_call @"my target"(%arg0) {has_side_effect = true} : (tensor<f32>) -> tensor<f32>
    %6 = stablehlo.composite "my.op" %arg0 {decomposition = @body, version = 2 : i32} : (tensor<f32>) -> tensor<f32>
    return
  }

  sdy.mesh @mesh = <["x"=1, "y"=1]>

  func.func @sharded(%arg0: tensor<4x2xf32>) {
    %0 = sdy.sharding_constraint %arg0 <@mesh, [{"x", ?}p1, {}], replicated={"y"}> : tensor<4x2xf32>
    return
  }
}
