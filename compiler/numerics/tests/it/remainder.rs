//! The remainder of floats, against the C library's.

use crate::native::{Kernel, Native};

macro_rules! exact {
    ($name:ident, $float:ident, $bits:ident) => {
        #[test]
        fn $name() {
            let ty = stringify!($float);
            let kernel = Kernel::new(&[ty; 2], &[ty], format!("%r0 = arith.remf %a0, %a1 : {ty}"));
            let native = Native::new(&[("tenon-expand-remainder", &[])], &[kernel]);
            let mut random = fastrand::Rng::with_seed(6);
            let mut values = vec![
                0.0,
                1.0,
                3.0,
                0.1,
                $float::MAX,
                $float::MIN_POSITIVE,
                $float::INFINITY,
                $float::NAN,
            ];
            values.extend((0..200).map(|at| {
                $float::from_bits(random.$bits(..) >> if at < 40 { at % 20 + 7 } else { 0 })
            }));
            values.extend(values.clone().iter().map(|value| -value));
            let pairs = values
                .iter()
                .flat_map(|&x| values.iter().map(move |&y| (x, y)));
            let inputs: [Vec<$float>; 2] = pairs.clone().unzip().into();
            for ((x, y), got) in pairs.zip(&native.run::<$float, $float>(0, 1, &inputs, 1)[0]) {
                assert!(
                    got.to_bits() == (x % y).to_bits() || got.is_nan() && (x % y).is_nan(),
                    "{x:e} % {y:e}: {got:e}"
                );
            }
        }
    };
}

exact!(single_remainders_are_exact, f32, u32);
exact!(double_remainders_are_exact, f64, u64);
