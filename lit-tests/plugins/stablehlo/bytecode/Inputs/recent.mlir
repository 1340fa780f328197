// What later versions added, and the other dialects that an artifact may hold.
module @recent {
  sdy.mesh @mesh = <["x"=1, "y"=1]>

  func.func public @main(%x: tensor<2x2xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) -> tensor<2x1xf32> {
    %sharded = sdy.sharding_constraint %x <@mesh, [{"x", ?}p1, {}], replicated={"y"}> : tensor<2x2xf32>
    %product = stablehlo.dot_general %sharded, %sharded, contracting_dims = [1] x [0],
      algorithm = <lhs_precision_type = f32, rhs_precision_type = f32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false>
      : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %values, %indices = chlo.top_k(%product, k = 1) : tensor<2x2xf32> -> (tensor<2x1xf32>, tensor<2x1xi32>)
    return %values : tensor<2x1xf32>
  }

  func.func private @rest(%x: tensor<2xf32>, %narrow: tuple<tensor<i2>, tensor<f4E2M1FN>, tensor<f8E8M0FNU>>) {
    %0 = stablehlo.exponential %x {result_accuracy = #stablehlo.result_accuracy<atol = 1.000000e-05, ulps = 2, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<2xf32>
    %1 = chlo.broadcast_compare %x, %x {comparison_direction = #chlo<comparison_direction GE>} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
    %2 = stablehlo.custom_call @other(%x) {api_version = 4 : i32, backend_config = {uplo = 76 : ui8},
      sdy.sharding = #sdy.sharding_per_value<[<@mesh, [{"y"}]>]>,
      sdy.sharding_rule = #sdy.op_sharding_rule<([i])->([j]) {i=2, j=2}, custom>} : (tensor<2xf32>) -> tensor<2xf32>
    return
  }
}
