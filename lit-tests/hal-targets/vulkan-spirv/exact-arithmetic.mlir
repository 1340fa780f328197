// RUN: tenon opt --vulkan-exact-arithmetic %s | FileCheck %s --check-prefixes=CHECK,EXACT
// RUN: tenon opt --vulkan-relax-fma --vulkan-exact-arithmetic %s | FileCheck %s --check-prefixes=CHECK,RELAXED

// Each function is made once, before its first caller.
// CHECK: func.func private @divide_f32
// CHECK-NOT: func.func private @divide_f32
// CHECK: func.func private @root_f64
// CHECK: func.func @main
module attributes {tenon.target = {fused_multiply_add = 1 : i64}} {
  func.func @main(%x: f32, %y: f32, %z: f64) -> (f32, f32, f32, f64, f32, f32) {
    %three = arith.constant 3.0 : f32
    %eight = arith.constant 8.0 : f32
    // CHECK-COUNT-2: call @divide_f32
    %a = arith.divf %x, %y : f32
    %b = arith.divf %x, %three : f32
    // CHECK: %[[EIGHTH:.*]] = arith.constant 1.25{{0*}}e-01
    // CHECK: arith.mulf %arg0, %[[EIGHTH]]
    %c = arith.divf %x, %eight : f32
    // CHECK: call @root_f64
    %d = math.sqrt %z : f64
    // EXACT: call @fma_f32(%arg0, %arg1, %arg1)
    // RELAXED: math.fma %arg0, %arg1, %arg1 fastmath<contract>
    %e = math.fma %x, %y, %y : f32
    // CHECK: math.fma %arg0, %arg0, %arg1 fastmath<contract>
    %f = math.fma %x, %x, %y fastmath<contract> : f32
    return %a, %b, %c, %d, %e, %f : f32, f32, f32, f64, f32, f32
  }
}
