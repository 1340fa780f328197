// A constant that repeats one value is never spelled out, wherever it goes: these would take terabytes.

// RUN: %compile %s -o %t.tnm --bind=1=1000000x1000000xf32=0.5 --bind=2=1000000x1000000xi1=1
// RUN: find %t.tnm -size -500k | FileCheck %s --check-prefix=SMALL
// RUN: %compile %s -o %t.O0.tnm --bind=1=1000000x1000000xf32 --iree-opt-level=O0
// RUN: find %t.O0.tnm -size -500k | FileCheck %s --check-prefix=SMALL
// SMALL: .tnm
// REQUIRES: default-backend

!huge = tensor<1000000x1000000xf32>
!row = tensor<8x1000000xf32>

// RUN: %run %t.tnm --input=2xi32="7 999999" | FileCheck %s
// CHECK: 2x2xf32=[3 3][3 3]
// CHECK: 2x2xf32=[0.5 0.5][0.5 0.5]
func.func @main(%rows: tensor<2xi32>, %bound: !huge, %mask: tensor<1000000x1000000xi1>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
  %splat = stablehlo.constant dense<3.0> : !huge
  %chosen = stablehlo.select %mask, %bound, %splat : tensor<1000000x1000000xi1>, !huge
  %first = call @gather(%splat, %rows) : (!huge, tensor<2xi32>) -> tensor<2x2xf32>
  %second = call @gather(%chosen, %rows) : (!huge, tensor<2xi32>) -> tensor<2x2xf32>
  return %first, %second : tensor<2x2xf32>, tensor<2x2xf32>
}

func.func private @gather(%table: !huge, %rows: tensor<2xi32>) -> tensor<2x2xf32> {
  %taken = "stablehlo.gather"(%table, %rows) {slice_sizes = array<i64: 1, 2>, dimension_numbers = #stablehlo.gather<
    offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
    : (!huge, tensor<2xi32>) -> tensor<2x2xf32>
  return %taken : tensor<2x2xf32>
}

func.func @weights(%x: !row, %image: tensor<1x4x4x1000000xf32>) -> (!row, tensor<1x2x2x1000000xf32>, tensor<1x5x5x1000000xf32>) {
  %matrix = stablehlo.constant dense<0.5> : !huge
  %filter = stablehlo.constant dense<0.5> : tensor<3x3x1000000x1000000xf32>
  %product = stablehlo.dot %x, %matrix : (!row, !huge) -> !row
  %plain = stablehlo.convolution(%image, %filter) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x4x4x1000000xf32>, tensor<3x3x1000000x1000000xf32>) -> tensor<1x2x2x1000000xf32>
  %spread = stablehlo.convolution(%image, %filter) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {lhs_dilate = [2, 2]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x4x4x1000000xf32>, tensor<3x3x1000000x1000000xf32>) -> tensor<1x5x5x1000000xf32>
  return %product, %plain, %spread : !row, tensor<1x2x2x1000000xf32>, tensor<1x5x5x1000000xf32>
}

func.func @returned() -> (!huge, tensor<2000000x1000000xf32>, tensor<1000000000000xui8>, tensor<1000000000000xcomplex<f32>>) {
  %splat = stablehlo.constant dense<2.0> : !huge
  %turned = stablehlo.transpose %splat, dims = [1, 0] : (!huge) -> !huge
  %sum = stablehlo.add %splat, %turned : !huge
  %joined = stablehlo.concatenate %splat, %sum, dim = 0 : (!huge, !huge) -> tensor<2000000x1000000xf32>
  %bytes = stablehlo.constant dense<200> : tensor<1000000000000xui8>
  %complex = stablehlo.constant dense<(1.0, 2.0)> : tensor<1000000000000xcomplex<f32>>
  return %splat, %joined, %bytes, %complex : !huge, tensor<2000000x1000000xf32>, tensor<1000000000000xui8>, tensor<1000000000000xcomplex<f32>>
}

func.func @carried(%go_on: tensor<i1>) -> !huge {
  %splat = stablehlo.constant dense<2.0> : !huge
  %last = stablehlo.while(%state = %splat) : !huge cond {
    stablehlo.return %go_on : tensor<i1>
  } do {
    %next = stablehlo.multiply %state, %splat : !huge
    stablehlo.return %next : !huge
  }
  return %last : !huge
}
