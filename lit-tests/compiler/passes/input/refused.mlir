// What later phases cannot compile is refused in the input phase, by name.
// RUN: tenon opt %s --tenon-lower-upstream --tenon-check-input --split-input-file --verify-diagnostics

// With the ops that other tests run, these are all that MLIR has.
// RUN: llvm-config --includedir | xargs -I HEADERS %python %S/Inputs/every_op.py HEADERS %s %S/torch-mlir.mlir | FileCheck %s
// CHECK: {{2[0-9][0-9]}} ops; not tested: []

func.func @main(%x: tensor<4xf32>, %i: tensor<4x1xi32>) -> tensor<4xf32> {
  // expected-error @below {{tensor.gather is not supported}}
  %r = tensor.gather %x[%i] gather_dims([0]) : (tensor<4xf32>, tensor<4x1xi32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>, %i: tensor<4x1xi32>) -> tensor<4xf32> {
  // expected-error @below {{tensor.scatter is not supported}}
  %r = tensor.scatter %x into %x[%i] scatter_dims([0]) unique : (tensor<4xf32>, tensor<4xf32>, tensor<4x1xi32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{scf.execute_region is not supported}}
  %r = scf.execute_region -> tensor<4xf32> {
    scf.yield %x : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  // expected-error @below {{scf.index_switch is not supported}}
  %r = scf.index_switch %one -> tensor<4xf32> default {
    scf.yield %x : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{scf.forall is not supported}}
  %r = scf.forall (%i) in (1) shared_outs(%y = %x) -> tensor<4xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %x into %y[0] [4] [1] : tensor<4xf32> into tensor<4xf32>
    }
  }
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  // expected-error @below {{scf.parallel is not supported}}
  %sum = scf.parallel (%i) = (%zero) to (%one) step (%one) init (%zero) -> index {
    scf.reduce(%i : index) {
    ^bb0(%a: index, %b: index):
      scf.reduce.return %a : index
    }
  }
  return %x : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{ub.unreachable is not supported}}
  ub.unreachable
}

// -----

func.func @main(%x: tensor<2x3x3x5xf32>, %y: tensor<6x6x5x2xf32>) -> tensor<6x6x5x2xf32> {
  // expected-error @below {{linalg.winograd_filter_transform is not supported}}
  %r = linalg.winograd_filter_transform fmr(F_4_3) ins(%x : tensor<2x3x3x5xf32>) outs(%y : tensor<6x6x5x2xf32>) -> tensor<6x6x5x2xf32>
  return %r : tensor<6x6x5x2xf32>
}

// -----

func.func @main(%x: tensor<2x6x6x5xf32>, %y: tensor<6x6x1x1x2x5xf32>) -> tensor<6x6x1x1x2x5xf32> {
  // expected-error @below {{linalg.winograd_input_transform is not supported}}
  %r = linalg.winograd_input_transform fmr(F_4_3) ins(%x : tensor<2x6x6x5xf32>) outs(%y : tensor<6x6x1x1x2x5xf32>) -> tensor<6x6x1x1x2x5xf32>
  return %r : tensor<6x6x1x1x2x5xf32>
}

// -----

func.func @main(%x: tensor<6x6x1x1x2x2xf32>, %y: tensor<2x4x4x2xf32>) -> tensor<2x4x4x2xf32> {
  // expected-error @below {{linalg.winograd_output_transform is not supported}}
  %r = linalg.winograd_output_transform fmr(F_4_3) ins(%x : tensor<6x6x1x1x2x2xf32>) outs(%y : tensor<2x4x4x2xf32>) -> tensor<2x4x4x2xf32>
  return %r : tensor<2x4x4x2xf32>
}

// -----

func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @below {{linalg.softmax is not supported}}
  %r = linalg.softmax dimension(0) ins(%x : tensor<4xi32>) outs(%x : tensor<4xi32>) -> tensor<4xi32>
  return %r : tensor<4xi32>
}

// -----

func.func @main(%x: tensor<4xf64>) -> tensor<4xf32> {
  // expected-error @below {{arith.truncf rounds only to nearest}}
  %r = arith.truncf %x toward_zero : tensor<4xf64> to tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf64>) -> tensor<4xf32> {
  // expected-error @below {{arith.scaling_truncf rounds only to nearest}}
  %r = arith.scaling_truncf %x, %x upward : tensor<4xf64>, tensor<4xf64> to tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{arith.constant of a tensor must be written as dense}}
  %r = arith.constant sparse<[[1]], [2.0]> : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{the type tensor<4xf32, "odd"> is not supported}}
  %y = tensor.cast %x : tensor<4xf32> to tensor<4xf32, "odd">
  return %x : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %z = ub.poison : complex<f32>
  // expected-error @below {{scf.for cannot carry a complex scalar}}
  %y = scf.for %i = %zero to %one step %one iter_args(%w = %z) -> complex<f32> {
    scf.yield %w : complex<f32>
  }
  return %x : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = tensor.generate {
  ^bb0(%i: index):
    // expected-error @below {{arith.negf is not supported}}
    %all = arith.negf %x : tensor<4xf32>
    %y = tensor.extract %all[%i] : tensor<4xf32>
    tensor.yield %y : f32
  } : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = tensor.generate {
  ^bb0(%i: index):
    // expected-error @below {{tensor.extract_slice on a tensor is not supported inside a body}}
    %part = tensor.extract_slice %x[%i] [1] [1] : tensor<4xf32> to tensor<f32>
    %y = tensor.extract %part[] : tensor<f32>
    tensor.yield %y : f32
  } : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func private @read(%x: tensor<4xf32>, %i: index) -> f32 {
  // expected-error @below {{tensor.extract is not supported inside a loop of a body}}
  %y = tensor.extract %x[%i] : tensor<4xf32>
  return %y : f32
}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %first = arith.constant 0.0 : f32
  %r = tensor.generate {
  ^bb0(%i: index):
    %y = scf.for %j = %zero to %i step %one iter_args(%last = %first) -> f32 {
      %next = func.call @read(%x, %j) : (tensor<4xf32>, index) -> f32
      scf.yield %next : f32
    }
    tensor.yield %y : f32
  } : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %r = tensor.generate {
  ^bb0(%i: index):
    %is_first = arith.cmpi eq, %i, %zero : index
    scf.if %is_first {
      // expected-error @below {{cf.assert in a body must stand directly in a linalg op}}
      cf.assert %is_first, "never"
    }
    %y = arith.constant 0.0 : f32
    tensor.yield %y : f32
  } : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func private @elsewhere(tensor<4xf32>) -> tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{@elsewhere cannot be inlined: it has no body}}
  %r = func.call @elsewhere(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

ml_program.global private mutable @state(dense<0.0> : tensor<4xf32>) : tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{ml_program.global_store is not supported: pass the state as an argument}}
  ml_program.global_store @state = %x : tensor<4xf32>
  return %x : tensor<4xf32>
}

// -----

ml_program.global private @weights(#ml_program.extern<tensor<4xf32>>) : tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{is supported only for a global with a constant value}}
  %r = ml_program.global_load_const @weights : tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{linalg.transpose of rank 0 is not supported}}
  %r = linalg.transpose ins(%x : tensor<f32>) outs(%x : tensor<f32>) permutation = []
  return %r : tensor<f32>
}

// -----

func.func @main() {
  // expected-error @below {{the type i0 is not supported}}
  %nothing = arith.constant 0 : i0
  return
}
