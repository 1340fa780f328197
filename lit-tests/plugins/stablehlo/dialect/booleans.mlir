// A large constant of booleans is read with a byte or a bit for each, and printed as a list.
// RUN: tenon opt %s | FileCheck %s
// RUN: tenon opt %s --mlir-print-op-generic | tenon opt - | FileCheck %s

func.func @constants() {
  // CHECK: dense<[[BITS:\[(\[true, false, false\](, )?){34}\]]]> : tensor<34x3xi1>
  %bytes = stablehlo.constant dense<"0x010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000010000"> : tensor<34x3xi1>
  // CHECK-NEXT: dense<[[BITS]]> : tensor<34x3xi1>
  %bits = stablehlo.constant dense<"0x49922449922449922449922409"> : tensor<34x3xi1>
  // CHECK-NEXT: dense<[true, false, true]> : tensor<3xi1>
  %short = arith.constant dense<"0x010002"> : tensor<3xi1>
  // CHECK-NEXT: dense<true> : tensor<40xi1>
  %splat = stablehlo.constant dense<"0x01"> : tensor<40xi1>
  // CHECK-NEXT: dense<[1, 0]> : tensor<2xi16>
  %wider = stablehlo.constant dense<"0x01000000"> : tensor<2xi16>
  return
}
