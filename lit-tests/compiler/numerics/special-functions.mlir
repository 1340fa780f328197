// Each of CHLO's functions reaches its formula. The expected values are mpmath's.
// RUN: %compile %s -o %t.tnm

// RUN: %run %t.tnm --function=real --input='3xf32=-0.75 0.25 0.5' \
// RUN:   --expected_output='3xf32=2.418858 1.318116 1.047198' \
// RUN:   --expected_output='3xf32=-0.8480621 0.2526803 0.5235988' \
// RUN:   --expected_output='3xf32=-0.6931472 0.2474665 0.4812118' \
// RUN:   --expected_output='3xf32=-0.6435011 0.2449787 0.4636476' \
// RUN:   --expected_output='3xf32=-0.9729551 0.2554128 0.5493061' \
// RUN:   --expected_output='3xf32=-0.1898878 0.09811263 0.1564208' \
// RUN:   --expected_output='3xf32=1.294683 1.031413 1.127626' \
// RUN:   --expected_output='3xf32=-2.89412 -4.227454 -1.96351' \
// RUN:   --expected_output='3xf32=-0.7111556 0.2763264 0.5204999' \
// RUN:   --expected_output='3xf32=-0.8134198 0.2253121 0.4769363' \
// RUN:   --expected_output='3xf32=1.711156 0.7236736 0.4795001' \
// RUN:   --expected_output='3xf32=1.575705 1.288023 0.5723649' \
// RUN:   --expected_output='3xf32=-0.8223167 0.2526123 0.5210953' \
// RUN:   --expected_output='3xf32=0.5625 0.0625 0.25'
!real = tensor<3xf32>
func.func @real(%x: !real)
    -> (!real, !real, !real, !real, !real, !real, !real, !real, !real, !real, !real, !real, !real, !real) {
  %acos = chlo.acos %x : !real -> !real
  %asin = chlo.asin %x : !real -> !real
  %asinh = chlo.asinh %x : !real -> !real
  %atan = chlo.atan %x : !real -> !real
  %atanh = chlo.atanh %x : !real -> !real
  %bessel_i1e = chlo.bessel_i1e %x : !real -> !real
  %cosh = chlo.cosh %x : !real -> !real
  %digamma = chlo.digamma %x : !real -> !real
  %erf = chlo.erf %x : !real -> !real
  %erf_inv = chlo.erf_inv %x : !real -> !real
  %erfc = chlo.erfc %x : !real -> !real
  %lgamma = chlo.lgamma %x : !real -> !real
  %sinh = chlo.sinh %x : !real -> !real
  %square = chlo.square %x : !real -> !real
  return %acos, %asin, %asinh, %atan, %atanh, %bessel_i1e, %cosh, %digamma, %erf, %erf_inv, %erfc, %lgamma, %sinh, %square
      : !real, !real, !real, !real, !real, !real, !real, !real, !real, !real, !real, !real, !real, !real
}

// RUN: %run %t.tnm --function=complex --input='2xcomplex<f32>=-0.5+2j 3-0.25j' \
// RUN:   --expected_output='2xcomplex<f32>=1.791815-1.465715j 0.08811682+1.766869j' \
// RUN:   --expected_output='2xcomplex<f32>=1.465715+1.791815j 1.766869-0.08811682j' \
// RUN:   --expected_output='2xcomplex<f32>=-0.2210186+1.465715j 1.48268-1.766869j' \
// RUN:   --expected_output='2xcomplex<f32>=-1.361801+1.293042j 1.821404-0.07891728j' \
// RUN:   --expected_output='2xcomplex<f32>=-1.421547+0.50037j 1.250911-0.0248652j' \
// RUN:   --expected_output='2xcomplex<f32>=-0.09641562+1.126556j 0.3436722-1.539828j' \
// RUN:   --expected_output='2xcomplex<f32>=-0.469258-0.4738306j 9.754683-2.478462j' \
// RUN:   --expected_output='2xcomplex<f32>=0.2168522+1.025347j 9.706443-2.490779j' \
// RUN:   --expected_output='2xcomplex<f32>=-3.75-2j 8.9375-1.5j'
!complex = tensor<2xcomplex<f32>>
func.func @complex(%x: !complex)
    -> (!complex, !complex, !complex, !complex, !complex, !complex, !complex, !complex, !complex) {
  %acos = chlo.acos %x : !complex -> !complex
  %acosh = chlo.acosh %x : !complex -> !complex
  %asin = chlo.asin %x : !complex -> !complex
  %asinh = chlo.asinh %x : !complex -> !complex
  %atan = chlo.atan %x : !complex -> !complex
  %atanh = chlo.atanh %x : !complex -> !complex
  %cosh = chlo.cosh %x : !complex -> !complex
  %sinh = chlo.sinh %x : !complex -> !complex
  %square = chlo.square %x : !complex -> !complex
  return %acos, %acosh, %asin, %asinh, %atan, %atanh, %cosh, %sinh, %square
      : !complex, !complex, !complex, !complex, !complex, !complex, !complex, !complex, !complex
}

// RUN: %run %t.tnm --function=binary --input='2xf32=2 3' --input='2xf32=1.5 -2.25' \
// RUN:   --expected_output='2xf32=0.9348022 -61.94847' --expected_output='2xf32=-0.8287966 1558.455'
!pair = tensor<2xf32>
func.func @binary(%n: !pair, %x: !pair) -> (!pair, !pair) {
  %zeta = chlo.zeta %n, %x : !pair, !pair -> !pair
  %polygamma = chlo.polygamma %n, %x : !pair, !pair -> !pair
  return %zeta, %polygamma : !pair, !pair
}

// RUN: %run %t.tnm --function=neighbour --input='2xbf16=256 -256' --input=2xbf16=1000 --expected_output='2xbf16=258 -255'
func.func @neighbour(%x: tensor<2xbf16>, %y: tensor<2xbf16>) -> tensor<2xbf16> {
  %next = chlo.next_after %x, %y : tensor<2xbf16>, tensor<2xbf16> -> tensor<2xbf16>
  return %next : tensor<2xbf16>
}
