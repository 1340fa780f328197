// No name of a program reaches the C backend's text. A kernel's does, so that must be a plain word.
// REQUIRES: default-backend
// DEFINE: %{c} = --iree-load-plugin=%tools/libtenon_hal_target_c.so --iree-hal-target-backends=c

// RUN: rm -rf %t && tenon run %s %{c} --iree-hal-dump-executable-files-to=%t --input=2xf32=1,2 | FileCheck %s
// RUN: not grep MARK %t/kernels.c
// CHECK: 2xf32=-1 -2

// RUN: tenon compile %s %{c} --compile-to=stream | sed 's|@map_0|@"../map_0"|g' > %t/stream.mlir
// RUN: not tenon compile %t/stream.mlir %{c} --compile-from=stream 2>&1 | FileCheck %s --check-prefix=KERNEL
// KERNEL: error: a kernel's name must start with a letter, and hold only letters, digits and _

func.func @"*/ MARK \22\0A#error"(%x: tensor<2xf32> loc("*/ MARK")) -> tensor<2xf32> {
  %y = stablehlo.negate %x : tensor<2xf32> loc("*/ MARK\0A#error.py":1:1)
  return %y : tensor<2xf32>
}
