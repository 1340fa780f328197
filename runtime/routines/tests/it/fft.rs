use crate::{Array, assert_near, call, real};
use num_complex::Complex64;
use tenon_module::ElementType::*;

/// The discrete Fourier transform of the last `rank` dimensions.
fn definition(input: &Array, rank: usize) -> Vec<Complex64> {
    let (mut values, mut stride) = (input.values.clone(), 1);
    for n in input.shape.iter().rev().take(rank).map(|&n| n as usize) {
        let roots: Vec<_> = (0..n)
            .map(|k| Complex64::cis(-std::f64::consts::TAU * k as f64 / n as f64))
            .collect();
        let bin = |position: usize| {
            let k = position / stride % n;
            (0..n)
                .map(|j| values[position - k * stride + j * stride] * roots[j * k % n])
                .sum()
        };
        (values, stride) = ((0..values.len()).map(bin).collect(), stride * n);
    }
    values
}

#[test]
fn transforms_of_any_length_and_rank_follow_the_definition() {
    let cases: [(&[u64], usize); 22] = [
        (&[1], 1),
        (&[2], 1),
        (&[3, 101], 1),
        (&[2500, 8], 1),
        (&[2, 5, 6], 2),
        (&[2, 3, 4, 7], 3),
        (&[70, 18, 15], 2),
        (&[0, 4], 2),
        // Lines along the lanes: each radix, groups that are not full, and several pieces.
        (&[9, 2], 1),
        (&[17, 420], 1),
        (&[500, 64], 1),
        (&[1, 16], 2),
        (&[210, 36], 2),
        (&[3, 49, 22], 2),
        (&[10, 12, 18], 3),
        // Larger primes, alone and with other factors, and real lines of odd length.
        (&[9, 1], 1),
        (&[20, 45], 1),
        (&[9, 199], 1),
        (&[17, 286], 1),
        (&[8, 530], 1),
        (&[64, 540], 1),
        (&[39, 17], 2),
    ];
    for (complex, (shape, rank)) in [ComplexF32, ComplexF64]
        .into_iter()
        .flat_map(|it| cases.map(|case| (it, case)))
    {
        let one = |name, input: &Array, element, shape| {
            call(name, &[rank as i64], &[input], &[(element, shape)])
                .unwrap()
                .remove(0)
        };
        let signal = Array::random(complex, shape);
        let spectrum = one("fft", &signal, complex, shape);
        assert_near(complex, &spectrum.values, &definition(&signal, rank));
        assert_near(
            complex,
            &one("ifft", &spectrum, complex, shape).values,
            &signal.values,
        );

        let (signal, (&n, leading)) = (
            Array::random(real(complex), shape),
            shape.split_last().unwrap(),
        );
        let half = [leading, &[n / 2 + 1]].concat();
        let spectrum = call("rfft", &[rank as i64], &[&signal], &[(complex, &half)])
            .unwrap()
            .remove(0);
        let whole = definition(&signal, rank);
        let expected: Vec<_> = whole
            .chunks(n as usize)
            .flat_map(|line| &line[..n as usize / 2 + 1])
            .copied()
            .collect();
        assert_near(complex, &spectrum.values, &expected);
        assert_near(
            complex,
            &one("irfft", &spectrum, real(complex), shape).values,
            &signal.values,
        );
    }
}

#[test]
fn irfft_ignores_imaginary_parts_that_no_real_signal_has() {
    let values = vec![
        Complex64::new(4.0, 9.0),
        Complex64::ZERO,
        Complex64::new(8.0, -5.0),
    ];
    let signal = call(
        "irfft",
        &[1],
        &[&Array {
            element: ComplexF32,
            shape: vec![3],
            values,
        }],
        &[(F32, &[4])],
    );
    assert_eq!(
        signal.unwrap()[0].values,
        [3.0, -1.0, 3.0, -1.0].map(Complex64::from)
    );
}

#[test]
fn a_nan_stays_in_its_own_line() {
    for length in [12, 13] {
        let mut signal = Array::random(F32, &[20, length]);
        let transform = |signal: &Array| call("rfft", &[1], &[signal], &[(ComplexF32, &[20, 7])]);
        let clean = transform(&signal).unwrap().remove(0).values;
        signal.values[5] = f64::NAN.into();
        let spectrum = transform(&signal).unwrap().remove(0).values;
        assert!(spectrum[..7].iter().all(|bin| bin.is_nan()));
        assert_eq!(spectrum[7..], clean[7..]);
    }
}

#[test]
fn tensors_that_do_not_fit_are_refused() {
    let signal = Array::random(F32, &[8]);
    let error = call("rfft", &[1], &[&signal], &[(ComplexF32, &[4])]).unwrap_err();
    assert_eq!(
        error,
        "it cannot take ([8] f32) and return ([4] complex<f32>)"
    );
    assert!(call("rfft", &[2], &[&signal], &[(ComplexF32, &[5])]).is_err());
    assert!(call("rfft", &[0], &[&signal], &[(ComplexF32, &[5])]).is_err());
}
