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
// CHECK-NEXT: tenon.parameter {{.*}}initializer = @initializer_1
// CHECK-NEXT: return
func.func @large() -> tensor<20000xf32> {
  %w = "tenon.parameter"() {name = "w", external, source = tensor<20000xf32>} : () -> tensor<20000xf32>
  %r = math.rsqrt %w : tensor<20000xf32>
  return %r : tensor<20000xf32>
}

// The broadcast is larger than the weights, and is only a step on the way.
// CHECK-LABEL: @through_a_broadcast
// CHECK-NEXT: tenon.parameter {{.*}}initializer = @initializer_2
// CHECK-NEXT: return
func.func @through_a_broadcast() -> tensor<8x64xf32> {
  %v = "tenon.parameter"() {name = "v", external, source = tensor<64xf32>} : () -> tensor<64xf32>
  %m = "tenon.parameter"() {name = "m", external, source = tensor<8x64xf32>} : () -> tensor<8x64xf32>
  %empty = tensor.empty() : tensor<8x64xf32>
  %rows = linalg.broadcast ins(%v : tensor<64xf32>) outs(%empty : tensor<8x64xf32>) dimensions = [0]
  %scaled = arith.mulf %m, %rows : tensor<8x64xf32>
  return %scaled : tensor<8x64xf32>
}

// Keeping each half of a packed byte would double the weight.
// CHECK-LABEL: @packed
// CHECK: arith.shrui
func.func @packed() -> tensor<20000xi8> {
  %q = "tenon.parameter"() {name = "p", external, source = tensor<20000xi8>} : () -> tensor<20000xi8>
  %four = arith.constant dense<4> : tensor<20000xi8>
  %high = arith.shrui %q, %four : tensor<20000xi8>
  return %high : tensor<20000xi8>
}

// CHECK: func.func @initializer_0() -> tensor<64xf32> attributes {tenon.initializer}
// CHECK: math.rsqrt
// CHECK: func.func @initializer_1
// CHECK: func.func @initializer_2
// CHECK-NOT: func.func
