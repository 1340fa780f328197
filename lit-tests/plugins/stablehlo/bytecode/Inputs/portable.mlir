// What version 1.0.0 can say, with each way in which VHLO differs from StableHLO.
module @portable {
  func.func public @main(%x: tensor<2x3xf32> {my.note = "x"}) -> (tensor<2xf32> {jax.result_info = "y"}) {
    %weights = stablehlo.constant dense<[[1.0, 0.0], [0.0, 2.0], [-1.0, 0.5]]> : tensor<3x2xf32>
    %keep = stablehlo.constant dense<[[true, false], [true, true]]> : tensor<2x2xi1>
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %product = stablehlo.dot_general %x, %weights, contracting_dims = [1] x [0], precision = [HIGHEST, DEFAULT]
      : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
    %zeros = stablehlo.broadcast_in_dim %zero, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %kept = stablehlo.select %keep, %product, %zeros : tensor<2x2xi1>, tensor<2x2xf32>
    %sum = stablehlo.reduce(%kept init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<2x2xf32>, tensor<f32>) -> tensor<2xf32>
    %y = call @magnitude(%sum) : (tensor<2xf32>) -> tensor<2xf32>
    return %y : tensor<2xf32>
  }

  func.func private @magnitude(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = stablehlo.abs %x : tensor<2xf32>
    return %y : tensor<2xf32>
  }

  func.func private @constants() {
    %0 = stablehlo.constant dense<true> : tensor<20xi1>
    %1 = stablehlo.constant dense<false> : tensor<3xi1>
    %2 = stablehlo.constant dense<[true, false, false, true, true, false, true, false, true]> : tensor<9xi1>
    %3 = stablehlo.constant dense<[-8, 7]> : tensor<2xi4>
    %4 = stablehlo.constant dense<(1.0, -2.0)> : tensor<2xcomplex<f64>>
    %5 = stablehlo.constant dense<[0.5, 448.0]> : tensor<2xf8E4M3FN>
    %6 = stablehlo.constant dense<> : tensor<0x2xui16>
    return
  }

  func.func private @structs(%image: tensor<1x8x8x2xbf16>, %kernel: tensor<3x3x2x4xbf16>, %table: tensor<5x3xf32>,
                             %at: tensor<2x1xi32>) {
    %0 = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
      window = {stride = [2, 2], pad = [[1, 1], [1, 1]], reverse = [true, false]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x8x8x2xbf16>, tensor<3x3x2x4xbf16>) -> tensor<1x4x4x4xbf16>
    %rows = "stablehlo.gather"(%table, %at) {slice_sizes = array<i64: 1, 3>, indices_are_sorted = true,
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
      : (tensor<5x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
    %1 = "stablehlo.scatter"(%table, %at, %rows) ({
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      stablehlo.return %new : tensor<f32>
    }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
      : (tensor<5x3xf32>, tensor<2x1xi32>, tensor<2x3xf32>) -> tensor<5x3xf32>
    %2 = stablehlo.compare LT, %rows, %rows, TOTALORDER : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
    %3 = "stablehlo.all_gather"(%rows) {all_gather_dim = 0 : i64, replica_groups = dense<[[0]]> : tensor<1x1xi64>,
      channel_handle = #stablehlo.channel_handle<handle = 3, type = 0>, use_global_device_ids}
      : (tensor<2x3xf32>) -> tensor<2x3xf32>
    return
  }

  func.func private @calls(%x: tensor<2xf32>, %token: !stablehlo.token,
                           %bounded: tensor<?x2xf32, #stablehlo.bounds<4, ?>>, %pair: tuple<tensor<i64>, tensor<ui8>>) {
    %0 = stablehlo.composite "my.magnitude" %x {decomposition = @magnitude, version = 2 : i32,
      composite_attributes = {deep = [[[[[[{a = [dense<1.5> : tensor<2xf16>]}]]]]]], nan = 0x7FC00001 : f32, n = -3 : i8}}
      : (tensor<2xf32>) -> tensor<2xf32>
    %1 = stablehlo.custom_call @other(%x) {api_version = 2 : i32, backend_config = "\FF\00", called_computations = [@magnitude],
      operand_layouts = [dense<0> : tensor<1xindex>], result_layouts = [dense<0> : tensor<1xindex>],
      output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>]}
      : (tensor<2xf32>) -> tensor<2xf32>
    return
  }
}
