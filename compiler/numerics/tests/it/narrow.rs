//! `tenon-emulate-narrow-floats`: every code of every format, and both sides of every tie between
//! two codes.

use crate::accuracy::Random;
use crate::native::{Kernel, Native};
use half::{bf16, f16};
use tenon_mlir::{Ctx, Dense, FloatKind, melior};

#[test]
fn every_code_decodes_and_every_tie_rounds() {
    let context = melior::Context::new();
    let formats = FloatKind::ALL
        .iter()
        .filter(|kind| kind.bits() < 32)
        .map(|&kind| Format::new(&context, kind));
    check(&formats.collect::<Vec<_>>(), "false");
}

#[test]
fn native_f16_agrees() {
    check(
        &[Format::new(&melior::Context::new(), FloatKind::F16)],
        "true",
    );
}

/// A format as the list of its values, which LLVM's `APFloat` gives.
struct Format {
    kind: FloatKind,
    name: String,
    values: Vec<f64>,
    /// The finite values that are not negative, rising, and then the one that would come next.
    ladder: Vec<f64>,
}

impl Format {
    fn new(context: &melior::Context, kind: FloatKind) -> Self {
        let ty = Ctx::from(context).float(kind);
        let value = |code: u32| {
            Dense::from_bytes(ty.vector(1), &code.to_le_bytes()[..ty.bytes()])
                .splat_value()?
                .as_float()
        };
        let mut values: Vec<f64> = (0..1 << kind.bits())
            .map(|code| value(code).unwrap())
            .collect();
        if kind == FloatKind::F8E8M0FNU {
            // This NaN has no fraction, so `APFloat` widens it to the bits of infinity.
            values[0xff] = f64::NAN;
        }
        let mut ladder: Vec<_> = values
            .iter()
            .copied()
            .take_while(|x| x.is_finite() && x.is_sign_positive())
            .collect();
        let [below, top] = *ladder.last_chunk().unwrap();
        ladder.push(if kind == FloatKind::F8E8M0FNU {
            2.0 * top
        } else {
            2.0 * top - below
        });
        Self {
            kind,
            name: ty.to_string(),
            values,
            ladder,
        }
    }

    fn nearest(&self, x: f64) -> f64 {
        let (a, beyond) = (x.abs(), self.ladder.len() - 1);
        let above = self
            .ladder
            .partition_point(|&value| value < a)
            .clamp(1, beyond);
        let tie = self.ladder[above - 1].midpoint(self.ladder[above]);
        let unsigned = self.kind == FloatKind::F8E8M0FNU;
        let code = if a > tie || (a == tie && (above % 2 == 0 || unsigned)) {
            above
        } else {
            above - 1
        };
        match self.kind.bits() {
            ..8 if x.is_nan() => -0.0,
            ..8 => self.ladder[code.min(beyond - 1)].copysign(x),
            _ if x.is_nan() || (unsigned && x <= 0.0) => f64::NAN,
            _ if code == 0 && self.name.ends_with("UZ") => 0.0,
            // The code after the largest number is infinity or NaN.
            _ => self.values[code].copysign(x),
        }
    }

    /// Each value and each tie with their neighbours under `steps`, with both signs.
    fn arguments(&self, steps: fn(f64) -> [f64; 3]) -> Vec<f64> {
        let points = self
            .ladder
            .windows(2)
            .flat_map(|pair| [pair[0], pair[0].midpoint(pair[1])]);
        let points = points
            .chain([0.0, 1e38, f64::MAX, f64::NAN])
            .flat_map(steps);
        let mut all: Vec<_> = points.flat_map(|x| [x, -x]).collect();
        all.resize(all.len().next_multiple_of(8), 1.0);
        all
    }

    /// Kernels that decode, and that round an `f32` and an `f64`.
    fn kernels(&self) -> [Kernel; 3] {
        let [narrow, bits] = [self.name.clone(), format!("i{}", self.kind.bits())]
            .map(|ty| format!("vector<8x{ty}>"));
        let [word, single, double] = ["vector<8xi32>", "vector<8xf32>", "vector<8xf64>"];
        let decode = format!(
            "%bits = arith.trunci %a0 : {word} to {bits}\n%x = arith.bitcast %bits : {bits} to {narrow}
             %r0 = arith.extf %x : {narrow} to {single}"
        );
        let encode = |wide| {
            let body = format!(
                "%x = arith.truncf %a0 : {wide} to {narrow}\n%bits = arith.bitcast %x : {narrow} to {bits}
                 %r0 = arith.extui %bits : {bits} to {word}"
            );
            Kernel::new(&[wide], &[word], body)
        };
        [
            Kernel::new(&[word], &[single], decode),
            encode(single),
            encode(double),
        ]
    }
}

fn check(formats: &[Format], native_f16: &str) {
    let kernels: Vec<_> = formats.iter().flat_map(Format::kernels).collect();
    let native = Native::new(
        &[("tenon-emulate-narrow-floats", &[("native-f16", native_f16)])],
        &kernels,
    );
    for (index, format) in (0..).step_by(3).zip(formats) {
        let codes: Vec<u32> = (0..format.values.len() as u32).collect();
        for (code, &got) in native.run::<u32, f32>(index, 8, &[codes], 1)[0]
            .iter()
            .enumerate()
        {
            assert!(
                same(got.into(), format.values[code]),
                "{} code {code:#x} gave {got}",
                format.name
            );
        }
        let singles = format
            .arguments(|x| [(x as f32).next_down(), x as f32, (x as f32).next_up()].map(f64::from));
        let doubles = format.arguments(|x| [x.next_down(), x, x.next_up()]);
        let from_singles = native.run::<f32, u32>(
            index + 1,
            8,
            &[singles.iter().map(|&x| x as f32).collect()],
            1,
        );
        let from_doubles = native.run::<f64, u32>(index + 2, 8, std::slice::from_ref(&doubles), 1);
        for (&x, &code) in singles
            .iter()
            .zip(&from_singles[0])
            .chain(doubles.iter().zip(&from_doubles[0]))
        {
            let (got, want) = (format.values[code as usize], format.nearest(x));
            assert!(
                same(got, want),
                "{x:e} as {} gave {got:e}, not {want:e}",
                format.name
            );
        }
    }
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

#[test]
fn wide_integers_round_once() {
    let kernel = |op| {
        let body = format!("%x = arith.{op} %a0 : i64 to bf16\n%r0 = arith.extf %x : bf16 to f64");
        Kernel::new(&["i64"], &["f64"], body)
    };
    let native = Native::new(
        &[("tenon-emulate-narrow-floats", &[])],
        &["sitofp", "uitofp"].map(kernel),
    );
    // 257 and 259 are the ties on either side of 258, and their even neighbours are 256 and 260.
    let rows = [
        (257, -1, 256),
        (257, 0, 256),
        (257, 1, 258),
        (259, -1, 258),
        (259, 0, 260),
        (259, 1, 260),
    ];
    for (shift, (tie, step, nearest)) in (1..=55).flat_map(|shift| rows.map(|row| (shift, row))) {
        let (n, want) = (
            ((tie as u64) << shift).wrapping_add_signed(step),
            ((nearest as u64) << shift) as f64,
        );
        assert_eq!(native.run::<u64, f64>(1, 1, &[vec![n]], 1), [[want]], "{n}");
        if let Ok(n) = i64::try_from(n) {
            assert_eq!(
                native.run::<i64, f64>(0, 1, &[vec![n, -n]], 1),
                [[want, -want]],
                "{n}"
            );
        }
    }
}

#[test]
fn each_op_of_a_chain_rounds() {
    let kernel = |ty| {
        let body = format!(
            "%x = arith.bitcast %a0 : i16 to {ty}\n%y = arith.bitcast %a1 : i16 to {ty}
             %third = arith.constant 0.333 : {ty}\n%product = arith.mulf %x, %third : {ty}
             %less = arith.cmpf olt, %product, %y : {ty}\n%chosen = arith.select %less, %product, %third : {ty}
             %sum = arith.addf %chosen, %y : {ty}\n%r0 = arith.bitcast %sum : {ty} to i16"
        );
        Kernel::new(&["i16"; 2], &["i16"], body)
    };
    let native = Native::new(
        &[("tenon-emulate-narrow-floats", &[])],
        &["bf16", "f16"].map(kernel),
    );
    let mut random = Random(3);
    let inputs = [0; 2].map(|_| (0..20000).map(|_| random.bits() as u16).collect::<Vec<_>>());
    macro_rules! compare {
        ($index:literal, $float:ident) => {
            for (i, &got) in native.run::<u16, u16>($index, 1, &inputs, 1)[0]
                .iter()
                .enumerate()
            {
                let (x, y, third) = (
                    $float::from_bits(inputs[0][i]),
                    $float::from_bits(inputs[1][i]),
                    $float::from_f32(0.333),
                );
                let want = if x * third < y { x * third } else { third } + y;
                assert!(
                    same($float::from_bits(got).into(), want.into()),
                    "{x} and {y}"
                );
            }
        };
    }
    compare!(0, bf16);
    compare!(1, f16);
}
