// RUN: tenon opt --tenon-lower-upstream --tenon-normalize --tenon-hoist-from-parameters %s | FileCheck %s

// CHECK-LABEL: @scale
// CHECK-NOT: math.rsqrt
// CHECK: tenon.parameter {{.*}}initializer = @initializer_0
// CHECK: arith.mulf
func.func @scale(%x: tensor<64xf32>) -> tensor<64xf32> {
  %v = "tenon.parameter"() {name = "v", external, source = tensor<64xf32>} : () -> tensor<64xf32>
  %r = math.rsqrt %v : tensor<64xf32>
  %y = arith.mulf %x, %r : tensor<64xf32>
  return %y : tensor<64xf32>
}

// CHECK-LABEL: @shares
// CHECK: tenon.parameter {{.*}}initializer = @initializer_0
func.func @shares() -> tensor<64xf32> {
  %v = "tenon.parameter"() {name = "v", external, source = tensor<64xf32>} : () -> tensor<64xf32>
  %r = math.rsqrt %v : tensor<64xf32>
  return %r : tensor<64xf32>
}

// CHECK-LABEL: @would_grow
// CHECK: arith.sitofp
func.func @would_grow() -> tensor<64xf32> {
  %q = "tenon.parameter"() {name = "q", external, source = tensor<64xi8>} : () -> tensor<64xi8>
  %w = arith.sitofp %q : tensor<64xi8> to tensor<64xf32>
  return %w : tensor<64xf32>
}

// CHECK-LABEL: @large
// CHECK: math.rsqrt
func.func @large() -> tensor<20000xf32> {
  %w = "tenon.parameter"() {name = "w", external, source = tensor<20000xf32>} : () -> tensor<20000xf32>
  %r = math.rsqrt %w : tensor<20000xf32>
  return %r : tensor<20000xf32>
}

// CHECK: func.func @initializer_0() -> tensor<64xf32> attributes {tenon.initializer}
// CHECK: math.rsqrt
// CHECK-NOT: func.func
