// The PTX has no store from a wider register, and no integer `neg`, since ptxas gets those wrong.
// RUN: rm -rf %t && tenon compile %s --iree-hal-target-device=cuda --iree-hal-dump-executable-files-to=%t -o %t.tnm
// RUN: cat %t/*.ptx | FileCheck %s --implicit-check-not='{{neg.s(16|32)|abs.s16}}' \
// RUN:   --implicit-check-not='{{st\.[a-z]+\.b(8|16|32).*\], %rd[0-9]}}' \
// RUN:   --implicit-check-not='{{st\.[a-z]+\.b(8|16).*\], %r[0-9]}}'

// CHECK-DAG: cvt.u32.u64 %low32, %rd{{[0-9]+}}; st.global.b32 {{.*}}, %low32;
func.func @low_word(%x: tensor<3xf64>) -> tensor<3xi32> {
  %square = stablehlo.multiply %x, %x : tensor<3xf64>
  %bits = stablehlo.bitcast_convert %square : (tensor<3xf64>) -> tensor<3xi64>
  %low = stablehlo.convert %bits : (tensor<3xi64>) -> tensor<3xi32>
  return %low : tensor<3xi32>
}

// CHECK-DAG: cvt.u16.u32 %low16, %r{{[0-9]+}}; st.global.b8 {{.*}}, %low16;
func.func @low_byte(%x: tensor<3xf32>) -> tensor<3xi8> {
  %square = stablehlo.multiply %x, %x : tensor<3xf32>
  %bits = stablehlo.bitcast_convert %square : (tensor<3xf32>) -> tensor<3xi32>
  %low = stablehlo.convert %bits : (tensor<3xi32>) -> tensor<3xi8>
  return %low : tensor<3xi8>
}

// Threads pass a double through workgroup memory as two words.
// CHECK-DAG: cvt.u32.u64 %low32, %rd{{[0-9]+}}; st.shared.b32 {{.*}}, %low32;
func.func @sum(%x: tensor<1000xf64>) -> tensor<f64> {
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<1000xf64>, tensor<f64>) -> tensor<f64>
  return %sum : tensor<f64>
}

// CHECK-DAG: not.b32 [[NEGATED:%r[0-9]+]], %r{{[0-9]+}}; add.s32 [[NEGATED]], [[NEGATED]], 1;
func.func @largest(%a: tensor<3xi32>, %b: tensor<3xi32>, %c: tensor<3xi32>) -> tensor<3xi32> {
  %negated = stablehlo.negate %b : tensor<3xi32>
  %two = stablehlo.maximum %a, %negated : tensor<3xi32>
  %three = stablehlo.maximum %two, %c : tensor<3xi32>
  return %three : tensor<3xi32>
}

// CHECK-DAG: abs.s32 %wide32, %wide32; cvt.u16.u32
func.func @magnitude(%x: tensor<3xi16>) -> tensor<3xi32> {
  %magnitude = stablehlo.abs %x : tensor<3xi16>
  %wide = stablehlo.convert %magnitude : (tensor<3xi16>) -> tensor<3xi32>
  return %wide : tensor<3xi32>
}
