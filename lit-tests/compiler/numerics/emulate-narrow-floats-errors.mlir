// RUN: tenon opt --tenon-emulate-narrow-floats --split-input-file --verify-diagnostics %s

func.func @directed(%x: f32) -> bf16 {
  // expected-error @below {{arith.truncf to bf16 rounds only to nearest}}
  %r = arith.truncf %x upward : f32 to bf16
  return %r : bf16
}

// -----

func.func @not_lowered(%x: tensor<2xf16>) -> tensor<2xf16> {
  // expected-error @below {{arith.negf uses tensor<2xf16>, but only lowered code is emulated}}
  %r = arith.negf %x : tensor<2xf16>
  return %r : tensor<2xf16>
}
