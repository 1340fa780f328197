// RUN: tenon inspect %s --donate=1:0 | FileCheck %s
// RUN: tenon inspect %s --donate=main:1:0 --iree-opt-level=O0 | FileCheck %s
// CHECK: function @main(
// CHECK-NEXT: argument 1 is donated to result 0
// CHECK: @main: arena
// CHECK-NEXT: result 0 is in place, over argument 1

// RUN: tenon inspect %s --donate=1:0 --json | tr -d ' \n' | FileCheck %s --check-prefix=JSON
// JSON-DAG: "donations":[{"argument":1,"result":0}]
// JSON-DAG: "in_place":[{"argument":1,"result":0}]

// A donation lasts through the phases, and is counted before arguments are bound.
// RUN: tenon compile %s --donate=1:0 --bind=0=1xf32=9 --compile-to=stream -o %t.mlir
// RUN: tenon inspect %t.mlir --compile-from=stream | FileCheck %s --check-prefix=BOUND
// RUN: tenon run %t.mlir --compile-from=stream --input="4xf32=1 2 3 4" --expected_output="4xf32=1 9 3 4"
// BOUND: result 0 is in place, over argument 0

// RUN: not tenon compile %s -o %t --donate=1 2>&1 | FileCheck %s --check-prefix=FORM
// FORM: --donate=1: write the numbers of an argument and of a result
// RUN: not tenon compile %s -o %t --donate=2:0 2>&1 | FileCheck %s --check-prefix=ARGUMENT
// ARGUMENT: --donate=2:0: @main has 2 arguments, counted from 0
// RUN: not tenon compile %s -o %t --donate=1:1 2>&1 | FileCheck %s --check-prefix=RESULT
// RESULT: --donate=1:1: @main has 1 result, counted from 0
// RUN: not tenon compile %s -o %t --donate=mian:1:0 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: there is no public function 'mian'; did you mean 'main'?
// RUN: not tenon compile %s -o %t --donate=1:0,main:1:0 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: --donate=main:1:0: that argument is donated twice
// RUN: not tenon compile %s -o %t --donate=1:0 --bind=1=4xf32=0 2>&1 | FileCheck %s --check-prefix=GONE
// GONE: --donate=1:0: that argument is bound
// RUN: not tenon compile %s -o %t --donate=0:0 2>&1 | FileCheck %s --check-prefix=SIZE
// SIZE: donate.mlir:{{.*}} their sizes differ
// RUN: not tenon compile %t.mlir -o %t --donate=0:0 --compile-from=stream 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: --donate applies in the phase input

func.func @main(%x: tensor<1xf32>, %table: tensor<4xf32>) -> tensor<4xf32> {
  %new = tensor.insert_slice %x into %table[1] [1] [1] : tensor<1xf32> into tensor<4xf32>
  return %new : tensor<4xf32>
}
