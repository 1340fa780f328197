// RUN: tenon opt --tenon-expand-complex %s | FileCheck %s

// CHECK-LABEL: @multiply_and_add(
// CHECK-NEXT: %[[AC:.*]] = arith.mulf %arg0, %arg2
// CHECK-NEXT: %[[BD:.*]] = arith.mulf %arg1, %arg3
// CHECK-NEXT: %[[RE:.*]] = arith.subf %[[AC]], %[[BD]]
// CHECK-NEXT: %[[AD:.*]] = arith.mulf %arg0, %arg3
// CHECK-NEXT: %[[BC:.*]] = arith.mulf %arg1, %arg2
// CHECK-NEXT: %[[IM:.*]] = arith.addf %[[AD]], %[[BC]]
// CHECK-NEXT: %[[X:.*]] = arith.addf %[[RE]], %arg0
// CHECK-NEXT: %[[Y:.*]] = arith.addf %[[IM]], %arg1
// CHECK-NEXT: %[[Z:.*]] = complex.create %[[X]], %[[Y]]
// CHECK-NEXT: return %[[Z]], %[[X]]
func.func @multiply_and_add(%a: f32, %b: f32, %c: f32, %d: f32) -> (complex<f32>, f32) {
  %z = complex.create %a, %b : complex<f32>
  %w = complex.create %c, %d : complex<f32>
  %product = complex.mul %z, %w : complex<f32>
  %sum = complex.add %product, %z : complex<f32>
  %re = complex.re %sum : complex<f32>
  return %sum, %re : complex<f32>, f32
}

// CHECK-LABEL: @in_a_body(
// CHECK: linalg.generic
// CHECK-NOT: complex.{{constant|exp|div|powi|neq|conj}}
// CHECK-NOT: arith.select {{.*}} : complex
// CHECK: linalg.yield
func.func @in_a_body(%t: tensor<4xcomplex<f64>>, %n: i32) -> tensor<4xcomplex<f64>> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%t : tensor<4xcomplex<f64>>) {
  ^bb0(%z: complex<f64>):
    %c = complex.constant [1.0, 2.0] : complex<f64>
    %exp = complex.exp %z : complex<f64>
    %quotient = complex.div %exp, %c : complex<f64>
    %power = complex.powi %quotient, %n : complex<f64>, i32
    %conjugate = complex.conj %z : complex<f64>
    %differs = complex.neq %z, %c : complex<f64>
    %chosen = arith.select %differs, %power, %conjugate : complex<f64>
    linalg.yield %chosen : complex<f64>
  } -> tensor<4xcomplex<f64>>
  return %r : tensor<4xcomplex<f64>>
}

// The real part is the low half.
// CHECK-LABEL: @bitcast(
// CHECK: %[[LOW:.*]] = arith.trunci %arg0 : i64 to i32
// CHECK: %[[RE:.*]] = arith.bitcast %[[LOW]]
// CHECK: complex.create %[[RE]],
func.func @bitcast(%bits: i64) -> complex<f32> {
  %z = complex.bitcast %bits : i64 to complex<f32>
  return %z : complex<f32>
}
