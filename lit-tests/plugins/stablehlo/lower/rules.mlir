// The forms that the optimiser relies on. The folder `run` checks the values.
// RUN: tenon opt %s --tenon-stablehlo-to-core --mlir-print-local-scope | FileCheck %s --implicit-check-not=stablehlo.

// CHECK-LABEL: func @narrow_product
// CHECK: (d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)
// CHECK-SAME: outs(%{{.*}} : tensor<2x4xf32>)
// CHECK-COUNT-2: arith.extf
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK: arith.truncf
func.func @narrow_product(%x: tensor<2x3xbf16>, %y: tensor<3x4xbf16>) -> tensor<2x4xbf16> {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<2x3xbf16>, tensor<3x4xbf16>) -> tensor<2x4xbf16>
  return %0 : tensor<2x4xbf16>
}

// CHECK-LABEL: func @grouped
// CHECK: tensor.pad %arg0 low[0, 1, 0] high[0, 1, 0]
// CHECK: tenon.reshape{{.*}}tensor<1x10x2x3xf32>
// CHECK: tenon.reshape{{.*}}tensor<3x3x2x5xf32>
// CHECK: -> (d0, d1 * 2 + d4, d2, d5)>{{.*}} -> (d4, d5, d2, d3)>{{.*}} -> (d0, d1, d2, d3)>
// CHECK: tenon.reshape{{.*}}tensor<1x4x10xf32>
func.func @grouped(%x: tensor<1x8x6xf32>, %k: tensor<3x3x10xf32>) -> tensor<1x4x10xf32> {
  %0 = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[1, 1]]}
    {feature_group_count = 2 : i64, batch_group_count = 1 : i64}
    : (tensor<1x8x6xf32>, tensor<3x3x10xf32>) -> tensor<1x4x10xf32>
  return %0 : tensor<1x4x10xf32>
}

// CHECK-LABEL: func @gather
// CHECK: arith.maxsi
// CHECK: %[[START:.*]] = arith.minsi %{{.*}}, %c6
// CHECK-NEXT: %[[INSIDE:.*]] = linalg.index 1
// CHECK-NEXT: %[[AT:.*]] = arith.addi %[[START]], %[[INSIDE]]
// CHECK-NEXT: tensor.extract %arg0[%[[AT]]]
func.func @gather(%x: tensor<9xf32>, %at: tensor<4x1xi32>) -> tensor<4x3xf32> {
  %0 = "stablehlo.gather"(%x, %at) {slice_sizes = array<i64: 3>,
    dimension_numbers = #stablehlo.gather<offset_dims = [1], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<9xf32>, tensor<4x1xi32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

// CHECK-LABEL: func @fixed_scatter
// CHECK-NEXT: tensor.insert_slice %arg1 into %arg0[2] [3] [1]
// CHECK-NEXT: return
func.func @fixed_scatter(%x: tensor<9xf32>, %new: tensor<3xf32>) -> tensor<9xf32> {
  %at = stablehlo.constant dense<2> : tensor<1xi32>
  %0 = "stablehlo.scatter"(%x, %at, %new) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], scatter_dims_to_operand_dims = [0]>}
    : (tensor<9xf32>, tensor<1xi32>, tensor<3xf32>) -> tensor<9xf32>
  return %0 : tensor<9xf32>
}

// CHECK-LABEL: func @pad
// CHECK: tensor.insert_slice %arg0 into %{{.*}}[0] [3] [2] : tensor<3xf32> into tensor<7xf32>
// CHECK: tensor.extract_slice %{{.*}}[1] [6] [1]
func.func @pad(%x: tensor<3xf32>, %fill: tensor<f32>) -> tensor<6xf32> {
  %0 = stablehlo.pad %x, %fill, low = [-1], high = [2], interior = [1] : (tensor<3xf32>, tensor<f32>) -> tensor<6xf32>
  return %0 : tensor<6xf32>
}

// CHECK-LABEL: func @cumulative
// CHECK-NEXT: tenon.scan{{.*}}%arg0
func.func @cumulative(%x: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = "stablehlo.reduce_window"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {window_dimensions = array<i64: 1, 5>, padding = dense<[[0, 0], [0, 4]]> : tensor<2x2xi64>}
    : (tensor<2x5xf32>, tensor<f32>) -> tensor<2x5xf32>
  return %0 : tensor<2x5xf32>
}

// CHECK-LABEL: func @top_k
// CHECK-COUNT-3: tenon.top_k
// CHECK-NOT: tenon.sort
func.func @top_k(%x: tensor<9xf32>, %ids: tensor<2xi32>, %f: tensor<f32>, %i: tensor<i32>) -> tensor<1xi32> {
  %0:2 = stablehlo.composite "chlo.top_k" %x {composite_attributes = {k = 3 : i64}, decomposition = @slowly}
    : (tensor<9xf32>) -> (tensor<3xf32>, tensor<3xi32>)
  %1:2 = stablehlo.custom_call @mhlo.topk(%0#0) {mhlo.attributes = {k = 2 : i64}}
    : (tensor<3xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  %2:2 = stablehlo.custom_call @ApproxTopK(%1#0, %ids, %f, %i)
    {called_computations = [@greater], mhlo.backend_config = {reduction_dim = 0 : i64, top_k = 1 : i64}}
    : (tensor<2xf32>, tensor<2xi32>, tensor<f32>, tensor<i32>) -> (tensor<1xf32>, tensor<1xi32>)
  return %2#1 : tensor<1xi32>
}

func.func private @slowly(tensor<9xf32>) -> (tensor<3xf32>, tensor<3xi32>)

func.func private @greater(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare GT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %0 : tensor<i1>
}

// CHECK-LABEL: func @wrapped
// CHECK: math.erf
func.func @wrapped(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.composite "chlo.erf" %x {decomposition = @series} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

func.func private @series(tensor<4xf32>) -> tensor<4xf32>

// CHECK-LABEL: func @svd
// CHECK: tenon.external{{.*}}name = "svd", parameters = array<i64: 1>
// CHECK-SAME: -> (tensor<2xf32>, tensor<3x2xf32>, tensor<2x2xf32>, tensor<i32>)
func.func @svd(%a: tensor<3x2xf32>) -> tensor<2xf32> {
  %0:5 = stablehlo.custom_call @lapack_sgesdd_ffi(%a) {mhlo.backend_config = {mode = 83 : ui8}}
    : (tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<2xf32>, tensor<3x2xf32>, tensor<2x2xf32>, tensor<i32>)
  return %0#1 : tensor<2xf32>
}
