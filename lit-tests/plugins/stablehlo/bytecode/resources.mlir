// Weights as torch-mlir writes them. In bytecode they are aligned, which standard input is not.
// RUN: %run %s --input=2xf32=10 | FileCheck %s
// RUN: tenon opt %s --emit-bytecode -o %t.mlirbc
// RUN: %run %t.mlirbc --input=2xf32=10 | FileCheck %s
// RUN: cat %t.mlirbc | %run - --input=2xf32=10 | FileCheck %s
// CHECK: 2xf32=11 12

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %bias = stablehlo.constant dense_resource<torch_tensor_2_torch.float32> : tensor<2xf32>
  %y = stablehlo.add %x, %bias : tensor<2xf32>
  return %y : tensor<2xf32>
}

{-#
  dialect_resources: {builtin: {torch_tensor_2_torch.float32: "0x000100000000803F00000040"}}
#-}
