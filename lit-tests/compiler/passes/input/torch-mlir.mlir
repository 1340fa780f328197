// Linalg as torch-mlir writes it: a seed that nothing uses, and assertions on sizes and on a gather's indices.
// RUN: %compile %s -o %t.tnm
// DEFINE: %{embed} = %run %t.tnm --function=embed --input="3x2xf32=1 2 3 4 5 6"
// RUN: %{embed} --input="3xi64=2 0 1" --expected_output="3x2xf32=5 6 1 2 3 4"
// RUN: %{embed} --input=0xi64 --expected_output=0x2xf32
// RUN: not %{embed} --input="3xi64=2 3 1" 2>&1 | FileCheck %s --check-prefix=HIGH
// RUN: not %{embed} --input="3xi64=2 0 -1" 2>&1 | FileCheck %s --check-prefix=LOW
// RUN: %run %t.tnm --function=add --input="2xf32=1 2" --input="2xf32=3 4" --expected_output="2xf32=14 26"
// RUN: not %run %t.tnm --function=add --input=2xf32 --input=3xf32 2>&1 | FileCheck %s --check-prefix=SIZES

#rows = affine_map<(d0, d1) -> (d0)>
#all = affine_map<(d0, d1) -> (d0, d1)>
module attributes {torch.debug_module_name = "Model"} {
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
  ml_program.global private @bias(dense<[10.0, 20.0]> : tensor<2xf32>) : tensor<2xf32>

  func.func @embed(%table: tensor<?x2xf32>, %ids: tensor<?xi64>) -> tensor<?x2xf32> {
    %c0 = arith.constant 0 : index
    %c0_i64 = arith.constant 0 : i64
    %count = tensor.dim %ids, %c0 : tensor<?xi64>
    %empty = tensor.empty(%count) : tensor<?x2xf32>
    %result = linalg.generic {indexing_maps = [#rows, #all], iterator_types = ["parallel", "parallel"]}
        ins(%ids : tensor<?xi64>) outs(%empty : tensor<?x2xf32>) {
    ^bb0(%id: i64, %out: f32):
      %row = arith.index_cast %id : i64 to index
      %column = linalg.index 1 : index
      %rows = tensor.dim %table, %c0 : tensor<?x2xf32>
      %is_below = arith.cmpi slt, %row, %rows : index
      // HIGH: an assertion failed at torch-mlir.mlir:[[# @LINE + 1]]:7: index must be smaller than dim size
      cf.assert %is_below, "index must be smaller than dim size"
      %is_above = arith.cmpi sge, %id, %c0_i64 : i64
      // LOW: index must be larger or equal to 0
      cf.assert %is_above, "index must be larger or equal to 0"
      %element = tensor.extract %table[%row, %column] : tensor<?x2xf32>
      linalg.yield %element : f32
    } -> tensor<?x2xf32>
    return %result : tensor<?x2xf32>
  }

  func.func @add(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<2xf32> {
    %c0 = arith.constant 0 : index
    %x_size = tensor.dim %x, %c0 : tensor<?xf32>
    %y_size = tensor.dim %y, %c0 : tensor<?xf32>
    %agree = arith.cmpi eq, %x_size, %y_size : index
    // SIZES: mismatched size for broadcast
    cf.assert %agree, "mismatched size for broadcast"
    %sum = arith.addf %x, %y : tensor<?xf32>
    %cast = tensor.cast %sum : tensor<?xf32> to tensor<2xf32>
    %bias = ml_program.global_load_const @bias : tensor<2xf32>
    %result = arith.addf %cast, %bias : tensor<2xf32>
    return %result : tensor<2xf32>
  }
}
