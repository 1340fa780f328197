//! Seeded arguments, and errors in units in the last place against the C library's `long double`
//! functions.

use crate::native::Native;

#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Single,
    Double,
}

impl Width {
    pub fn name(self) -> &'static str {
        self.pick("f32", "f64")
    }

    pub fn pick<T>(self, single: T, double: T) -> T {
        if self == Self::Single { single } else { double }
    }

    pub fn round(self, x: f64) -> f64 {
        self.pick(f64::from(x as f32), x)
    }

    pub fn largest(self) -> f64 {
        self.pick(f32::MAX.into(), f64::MAX)
    }

    /// Runs a kernel whose inputs and outputs all have this width.
    pub fn run(
        self,
        native: &Native,
        index: usize,
        lanes: usize,
        inputs: &[Vec<f64>],
        outputs: usize,
    ) -> Vec<Vec<f64>> {
        if self == Self::Double {
            return native.run(index, lanes, inputs, outputs);
        }
        let inputs: Vec<Vec<f32>> = inputs
            .iter()
            .map(|input| input.iter().map(|&x| x as f32).collect())
            .collect();
        let results = native.run::<f32, f32>(index, lanes, &inputs, outputs);
        results
            .into_iter()
            .map(|result| result.into_iter().map(f64::from).collect())
            .collect()
    }

    /// The distance of `got` from `high + low`, in units in the last place of `size`. A NaN or an
    /// infinity must match.
    pub fn error(self, got: f64, [high, low]: [f64; 2], size: f64) -> f64 {
        let want = self.round(high);
        if want.is_nan() || got.is_nan() {
            return if want.is_nan() == got.is_nan() {
                0.0
            } else {
                f64::INFINITY
            };
        }
        if want.is_infinite() || got.is_infinite() {
            let at_the_edge =
                got.abs().min(high.abs()) > self.largest() * (1.0 - self.pick(4e-7, 8e-16));
            return if got == want || (at_the_edge && high.is_finite() && got * want > 0.0) {
                0.0
            } else {
                f64::INFINITY
            };
        }
        let normal = size.abs().clamp(
            self.pick(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE),
            self.largest(),
        );
        let unit = f64::from_bits(normal.to_bits() & (0x7ff << 52))
            * self.pick(f32::EPSILON.into(), f64::EPSILON);
        (got - high - low).abs() / unit
    }

    /// Zeros, infinities, NaN, the ends of the range and small round numbers, with both signs.
    pub fn special_values(self) -> Vec<f64> {
        let [least, normal] = self.pick(
            [1e-45, f32::MIN_POSITIVE.into()],
            [5e-324, f64::MIN_POSITIVE],
        );
        let magnitudes = [
            0.0,
            least,
            normal,
            0.5,
            1.0,
            1.5,
            2.0,
            3.0,
            1000.0,
            self.largest(),
            f64::INFINITY,
            f64::NAN,
        ];
        magnitudes
            .into_iter()
            .flat_map(|x| [self.round(x), -self.round(x)])
            .collect()
    }
}

/// For each expression of `long double` arguments `a0`, `a1`..., a kernel on doubles that gives the
/// high and the low part of its real part, and then of its imaginary part.
pub fn reference(expressions: &[(usize, String)]) -> Native {
    let mut source = String::from(include_str!("reference.h"));
    for (index, (inputs, expression)) in expressions.iter().enumerate() {
        let arguments: String = (0..*inputs)
            .map(|k| format!("long double a{k} = p[{k}][i]; "))
            .collect();
        source += &format!(
            "void k{index}(double **p, long n) {{ double **r = p + {inputs}; for (long i = 0; i < n; i++) {{
               {arguments} long double complex z = {expression};
               r[0][i] = creall(z); r[1][i] = creall(z) - r[0][i]; r[2][i] = cimagl(z); r[3][i] = cimagl(z) - r[2][i];
             }} }}\n"
        );
    }
    Native::from_c(&source)
}

/// How many random arguments to try: a multiple of every vector's lanes.
pub fn samples() -> usize {
    std::env::var("TENON_SAMPLES").map_or(8000, |count| {
        count.parse::<usize>().unwrap().next_multiple_of(8)
    })
}

/// A linear congruential generator, of which only the high bits are used.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        let mut half = || {
            self.0 = self
                .0
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            self.0 >> 32
        };
        half() << 32 | half()
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// In equal shares: any bit pattern, a magnitude from 2⁻¹² to 2²⁰, one near 1, one up to 4, and
    /// one up to where exp underflows.
    pub fn number(&mut self, width: Width) -> f64 {
        let magnitude = match self.bits() % 5 {
            0 => width.pick(
                f32::from_bits(self.bits() as u32).into(),
                f64::from_bits(self.bits()),
            ),
            1 => self.between(-12.0, 20.0).exp2(),
            2 => 1.0 + self.between(-1.0, 1.0) * self.between(-20.0, 0.0).exp2(),
            3 => self.between(0.0, 4.0),
            _ => self.between(0.0, width.pick(105.0, 746.0)),
        };
        width.round(if self.bits() & 1 == 0 {
            magnitude
        } else {
            -magnitude
        })
    }
}
