// An error that LLVM reports while it generates code is a diagnostic, and leaves no file.
// RUN: tenon compile %s --compile-to=executable-targets \
// RUN:   | sed 's/llvm.return/%%bad = llvm.inline_asm has_side_effects "", "={nowhere}" : () -> i32\n llvm.return/' > %t.mlir
// RUN: rm -f %t.tnm
// RUN: not tenon compile %t.mlir --compile-from=executable-targets -o %t.tnm 2>&1 | FileCheck %s
// RUN: not test -e %t.tnm
// CHECK: error: {{.*}}LLVM could not compile this kernel:

// RUN: not tenon compile %s --iree-llvmcpu-target-triple=x86_64 --iree-llvmcpu-target-cpu=generic \
// RUN:   --iree-llvmcpu-target-cpu-features=-sse2 -o %t.tnm 2>&1 | FileCheck %s --check-prefix=SSE
// SSE: kernels for x86_64 need sse2

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
