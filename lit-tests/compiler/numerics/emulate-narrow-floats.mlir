// RUN: tenon opt --tenon-emulate-narrow-floats %s | FileCheck %s --implicit-check-not='{{f16|f8E|f4E}}'
// RUN: tenon opt --tenon-emulate-narrow-floats=native-f16 %s | FileCheck %s --check-prefix=NATIVE

// CHECK-LABEL: @widen(
// CHECK-NEXT: %[[WORD:.*]] = arith.extui %arg0 : vector<8xi16> to vector<8xi32>
// CHECK-NEXT: arith.constant dense<16>
// CHECK-NEXT: %[[HIGH:.*]] = arith.shli %[[WORD]]
// CHECK-NEXT: %[[X:.*]] = arith.bitcast %[[HIGH]]
// CHECK-NEXT: return %[[X]]
func.func @widen(%bits: vector<8xi16>) -> vector<8xf32> {
  %x = arith.bitcast %bits : vector<8xi16> to vector<8xbf16>
  %r = arith.extf %x : vector<8xbf16> to vector<8xf32>
  return %r : vector<8xf32>
}

// Moving values keeps their bits, and costs no conversion.
// CHECK-LABEL: @move(
// CHECK-NOT: f32
// CHECK: vector.shuffle {{.*}} : vector<2xi8>, vector<2xi8>
// CHECK-NOT: f32
// CHECK: return
func.func @move(%x: f8E5M2, %y: f8E5M2, %c: i1) -> f8E5M2 {
  %a = vector.from_elements %x, %y : vector<2xf8E5M2>
  %b = vector.broadcast %x : f8E5M2 to vector<2xf8E5M2>
  %mixed = vector.shuffle %a, %b [1, 2] : vector<2xf8E5M2>, vector<2xf8E5M2>
  %inserted = vector.insert %y, %mixed[1] : f8E5M2 into vector<2xf8E5M2>
  %first = vector.extract %inserted[0] : f8E5M2 from vector<2xf8E5M2>
  %r = arith.select %c, %first, %y : f8E5M2
  return %r : f8E5M2
}

// CHECK-LABEL: @carry(
// CHECK: %[[ONE:.*]] = arith.constant 15360 : i16
// CHECK: scf.for {{.*}} iter_args(%{{.*}} = %[[ONE]]) -> (i16)
// CHECK: math.exp %{{.*}} : f32
// NATIVE-LABEL: @carry(
// NATIVE: %[[X:.*]] = arith.extf %{{.*}} : f16 to f32
// NATIVE-NEXT: %[[EXP:.*]] = math.exp %[[X]] : f32
// NATIVE-NEXT: arith.truncf %[[EXP]] : f32 to f16
func.func @carry(%start: index, %end: index, %step: index) -> f16 {
  %one = arith.constant 1.0 : f16
  %r = scf.for %i = %start to %end step %step iter_args(%x = %one) -> f16 {
    %next = math.exp %x : f16
    scf.yield %next : f16
  }
  return %r : f16
}

// CHECK-LABEL: @reduce(
// CHECK: arith.constant dense<[1, -1]> : vector<2xi4>
// CHECK: vector.reduction <add>, %{{.*}} : vector<2xf32> into f32
func.func @reduce() -> f4E2M1FN {
  %x = arith.constant dense<[0.5, -6.0]> : vector<2xf4E2M1FN>
  %r = vector.reduction <add>, %x : vector<2xf4E2M1FN> into f4E2M1FN
  return %r : f4E2M1FN
}
