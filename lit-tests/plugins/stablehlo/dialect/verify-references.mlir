// Bounds wherever a type can stand, and the names of meshes.
// RUN: tenon opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{has 1 bounds for 2 dimensions}}
func.func @unused_argument(%a: tensor<?x?xf32, #stablehlo.bounds<4>>) {
  return
}

// -----

// expected-error @+1 {{has 2 bounds for 1 dimensions}}
func.func private @in_tuple() -> tuple<tensor<?xf32, #stablehlo.type_extensions<bounds = [4, 4]>>>

// -----

// expected-error @+1 {{has a bound on a static dimension}}
func.func private @static(tensor<3xf32, #stablehlo.bounds<4>>)

// -----

func.func @missing_mesh(%a: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{'replica_groups' names the mesh @grid, which this module does not define}}
  %0 = "stablehlo.all_gather"(%a) {all_gather_dim = 0 : i64,
    replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @grid, axes = [#stablehlo.axis_ref<name = "x">]>}
    : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @missing_in_sharding(%a: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{the sharding names the mesh @grid, which this module does not define}}
  %0 = sdy.sharding_constraint %a <@grid, [{}]> : tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

sdy.mesh @"a grid" = <["x"=1]>
func.func @defined_mesh(%a: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "stablehlo.collective_broadcast"(%a)
    {replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @"a grid", axes = [#stablehlo.axis_ref<name = "x">]>}
    : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
