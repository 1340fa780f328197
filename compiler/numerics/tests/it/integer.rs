//! Division and powers of integers, on every pair of bytes.

use crate::native::{Kernel, Native};

const BYTES: &str = "vector<8xi8>";

/// The op, and its result where the core IR defines one.
type Row = (&'static str, fn(i8, i8) -> Option<i8>);

const OPS: &[Row] = &[
    ("arith.divsi", i8::checked_div),
    ("arith.remsi", i8::checked_rem),
    ("arith.divui", |x, y| {
        (x as u8).checked_div(y as u8).map(u8::cast_signed)
    }),
    ("arith.remui", |x, y| {
        (x as u8).checked_rem(y as u8).map(u8::cast_signed)
    }),
    ("arith.floordivsi", |x, y| {
        x.checked_div(y)
            .map(|_| (f64::from(x) / f64::from(y)).floor() as i8)
    }),
    ("arith.ceildivsi", |x, y| {
        x.checked_div(y)
            .map(|_| (f64::from(x) / f64::from(y)).ceil() as i8)
    }),
    ("arith.ceildivui", |x, y| {
        (y != 0).then(|| (x as u8).div_ceil(y as u8) as i8)
    }),
    ("math.ipowi", |x, y| {
        Some(if y >= 0 || x == 1 || x == -1 {
            x.wrapping_pow(y.unsigned_abs().into())
        } else {
            0
        })
    }),
];

#[test]
fn nothing_traps_and_defined_results_are_right() {
    let kernel = |row: &Row| {
        Kernel::new(
            &[BYTES; 2],
            &[BYTES],
            format!("%r0 = {} %a0, %a1 : {BYTES}", row.0),
        )
    };
    let kernels: Vec<_> = OPS.iter().map(kernel).collect();
    let native = Native::new(
        &[
            ("tenon-guard-division", &[]),
            ("tenon-expand-math", &[("libm", "true")]),
        ],
        &kernels,
    );
    let inputs = [0, 8].map(|shift| {
        (0..=u16::MAX)
            .map(|pair| (pair >> shift) as i8)
            .collect::<Vec<_>>()
    });
    for (index, (name, reference)) in OPS.iter().enumerate() {
        for (i, &got) in native.run::<i8, i8>(index, 8, &inputs, 1)[0]
            .iter()
            .enumerate()
        {
            let (x, y) = (inputs[0][i], inputs[1][i]);
            assert_eq!(got, reference(x, y).unwrap_or(got), "{name} of {x} and {y}");
        }
    }
}

#[test]
fn an_odd_power_keeps_its_sign_beyond_the_precision_of_floats() {
    let body = "%x = arith.constant -1.0 : f32\n%r0 = math.fpowi %x, %a0 : f32, i32";
    let native = Native::new(
        &[("tenon-expand-math", &[])],
        &[Kernel::new(&["i32"], &["f32"], body.into())],
    );
    assert_eq!(
        native.run::<i32, f32>(0, 1, &[vec![0, -3, i32::MAX, i32::MIN]], 1),
        [[1.0, -1.0, -1.0, 1.0]]
    );
}
