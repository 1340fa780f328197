// REQUIRES: default-backend
// DEFINE: %{files} = %root/tools/tenon-run/tests/fixtures
// DEFINE: %{refused} = not tenon compile %s -o %t.tnm --iree-input-demote-i64-to-i32

// RUN: tenon compile %s -o %t.tnm --bind=0=@%{files}/weights.safetensors:layer.0/bias:0 \
// RUN:   --bind 2=@%{files}/compressed.npz:table --bind=3=2xui64=4000000000,1 --bind=4=2xi4=-8,7 \
// RUN:   --bind="5=complex<f32>=1+2j" --bind=6=2xi1=0,1 --bind=7=bf16=1.5 --iree-input-promote-bf16-to-f32
// RUN: tenon inspect %t.tnm | FileCheck %s --check-prefix=SIGNATURE
// RUN: tenon run %t.tnm --input=4xf32=10 | FileCheck %s
// SIGNATURE: function @main(4xf32) ->
// CHECK: 4xf32=11 14 19 26
// CHECK: 2x3xi64=[0 -1 -2][-3 -4 -5]
// CHECK: 2xui64=4000000000 1
// CHECK: 2xi32=-8 7
// CHECK: complex<f32>=-3+4j
// CHECK: 2xi1=1 0
// CHECK: bf16=1.5

// What depends only on bound arguments is folded.
// RUN: tenon compile %s --bind=0=4xf32=1,2,3,4 --compile-to=global-optimization | FileCheck %s --check-prefix=FOLDED
// FOLDED: dense<[1.000000e+00, 4.000000e+00, 9.000000e+00, 1.600000e+01]>

// RUN: %{refused} --bind=4xf32=1 2> %t
// RUN: %{refused} --bind=0=4xf32 --bind=0=4xf32 2>> %t
// RUN: %{refused} --bind=8=4xf32 2>> %t
// RUN: %{refused} --bind=2=2x3xi32 2>> %t
// RUN: %{refused} --bind=2=1x3xi64=4000000000 2>> %t
// RUN: %{refused} --bind=0=@%{files}/plain.npz:other 2>> %t
// RUN: %{refused} --bind=0=4xf32 --compile-from=input 2>> %t
// RUN: FileCheck %s --check-prefix=ERROR < %t
// ERROR: error: --bind=4xf32=1: write the argument's number and its value
// ERROR: error: --bind=0=4xf32: that argument is bound twice
// ERROR: error: --bind=8=4xf32: @main takes 8 arguments, counted from 0
// ERROR: error: --bind=2=2x3xi32: it is 2x3xi32, and argument 2 of @main must be ?x3xi64
// ERROR: it holds 4000000000, which does not fit i32: compile without demoting i64
// ERROR: plain.npz:other: the file has no tensor 'other'
// ERROR: error: --bind applies in the phase input, which --compile-from leaves out

func.func @main(%w: tensor<4xf32>, %x: tensor<4xf32>, %table: tensor<?x3xi64>, %large: tensor<2xui64>,
                %narrow: tensor<2xi4>, %z: tensor<complex<f32>>, %mask: tensor<2xi1>, %half: tensor<bf16>)
    -> (tensor<4xf32>, tensor<?x3xi64>, tensor<2xui64>, tensor<2xi32>, tensor<complex<f32>>, tensor<2xi1>, tensor<bf16>) {
  %squares = stablehlo.multiply %w, %w : tensor<4xf32>
  %0 = stablehlo.add %squares, %x : tensor<4xf32>
  %1 = stablehlo.negate %table : tensor<?x3xi64>
  %2 = stablehlo.convert %narrow : (tensor<2xi4>) -> tensor<2xi32>
  %3 = stablehlo.multiply %z, %z : tensor<complex<f32>>
  %4 = stablehlo.not %mask : tensor<2xi1>
  return %0, %1, %large, %2, %3, %4, %half
    : tensor<4xf32>, tensor<?x3xi64>, tensor<2xui64>, tensor<2xi32>, tensor<complex<f32>>, tensor<2xi1>, tensor<bf16>
}
