// RUN: tenon opt --tenon-lower-upstream --tenon-normalize --tenon-guard-accesses --tenon-settle-sizes --cse \
// RUN:   --tenon-hoist-from-loops %s | FileCheck %s

// RUN: %compile %s -o %t.tnm
// RUN: %run --module=%t.tnm --function=may_not_run --input="2xi32=5 6" --input=i32=1 --input=i32=3 | FileCheck %s --check-prefix=RUNS
// RUN: %run --module=%t.tnm --function=may_not_run --input="2xi32=5 6" --input=i32=9 --input=i32=0 | FileCheck %s --check-prefix=SKIPS
// RUN: not %run --module=%t.tnm --function=may_not_run --input="2xi32=5 6" --input=i32=9 --input=i32=1 2>&1 | FileCheck %s --check-prefix=FAILS
// RUNS: 1xi32=18
// SKIPS: 1xi32=0
// FAILS: leaves a dimension of size 2

// CHECK-LABEL: @runs
// CHECK-NOT: scf.if
// CHECK: math.exp
// CHECK: scf.for
// CHECK: arith.addf
func.func @runs(%a: tensor<100xf32>, %x: tensor<100xf32>) -> tensor<100xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%s = %x) -> tensor<100xf32> {
    %e = math.exp %a : tensor<100xf32>
    %t = arith.addf %s, %e : tensor<100xf32>
    scf.yield %t : tensor<100xf32>
  }
  return %last : tensor<100xf32>
}

// CHECK-LABEL: @may_not_run
// CHECK-NOT: tenon.assert
// CHECK: scf.if
// CHECK: tenon.assert
// CHECK: scf.for
// CHECK-NOT: tenon.assert
func.func @may_not_run(%a: tensor<2xi32>, %place: tensor<i32>, %count: tensor<i32>) -> tensor<1xi32> {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant dense<0> : tensor<1xi32>
  %n = tensor.extract %count[] : tensor<i32>
  %p = tensor.extract %place[] : tensor<i32>
  %at = arith.index_cast %p : i32 to index
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%s = %zero) -> tensor<1xi32> : i32 {
    %e = tensor.extract_slice %a[%at] [1] [1] : tensor<2xi32> to tensor<1xi32>
    %t = arith.addi %s, %e : tensor<1xi32>
    scf.yield %t : tensor<1xi32>
  }
  return %last : tensor<1xi32>
}

// The first assertion changes from step to step, so the second may not pass it.
// CHECK-LABEL: @keeps_the_order_of_failures
// CHECK-NOT: tenon.assert
// CHECK: scf.for
// CHECK-COUNT-2: tenon.assert
func.func @keeps_the_order_of_failures(%a: tensor<?xi32>) -> tensor<1xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %zero = arith.constant dense<0> : tensor<1xi32>
  %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%s = %zero) -> tensor<1xi32> {
    %own = tensor.extract_slice %a[%i] [1] [1] : tensor<?xi32> to tensor<1xi32>
    %same = tensor.extract_slice %a[5] [1] [1] : tensor<?xi32> to tensor<1xi32>
    %t = arith.addi %own, %same : tensor<1xi32>
    scf.yield %t : tensor<1xi32>
  }
  return %last : tensor<1xi32>
}

// CHECK-LABEL: @weights_stay_narrow
// CHECK-NOT: arith.sitofp
// CHECK: scf.for
// CHECK: arith.sitofp
func.func @weights_stay_narrow(%q: tensor<100xi8>, %x: tensor<100xf32>) -> tensor<100xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%s = %x) -> tensor<100xf32> {
    %w = arith.sitofp %q : tensor<100xi8> to tensor<100xf32>
    %t = arith.mulf %s, %w : tensor<100xf32>
    scf.yield %t : tensor<100xf32>
  }
  return %last : tensor<100xf32>
}

// The state keeps its size, so that the update fits is asserted once.
// CHECK-LABEL: @keeps_its_size
// CHECK: tenon.assert
// CHECK: scf.for
// CHECK-NOT: tenon.assert
func.func @keeps_its_size(%x: tensor<?xi32>, %y: tensor<1xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%s = %x) -> tensor<?xi32> {
    %t = tensor.insert_slice %y into %s[2] [1] [1] : tensor<1xi32> into tensor<?xi32>
    scf.yield %t : tensor<?xi32>
  }
  return %last : tensor<?xi32>
}

// CHECK-LABEL: @shrinks
// CHECK-NOT: tenon.assert
// CHECK: scf.for {{.*}} iter_args(%[[STATE:.*]] = %arg0)
// CHECK: tensor.dim %[[STATE]]
// CHECK: tenon.assert
func.func @shrinks(%x: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%s = %x) -> tensor<?xi32> {
    %size = tensor.dim %s, %c0 : tensor<?xi32>
    %less = arith.subi %size, %c1 : index
    %t = tensor.extract_slice %s[2] [%less] [1] : tensor<?xi32> to tensor<?xi32>
    scf.yield %t : tensor<?xi32>
  }
  return %last : tensor<?xi32>
}
