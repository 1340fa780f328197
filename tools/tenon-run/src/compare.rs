//! Whether a result is what `--expected_output` says.

use clap::Args;
use tenon_runtime::{ElementType, TensorView};
use tenon_tensors::Scalar;

/// An element matches if it is within its type's threshold plus `rtol` times the expected
/// magnitude.
#[derive(Args, Debug)]
#[command(next_help_heading = "Checking results", rename_all = "snake_case")]
pub(crate) struct Tolerances {
    /// The absolute tolerance for f16
    #[arg(long, value_name = "X", default_value_t = 1e-3, value_parser = tolerance)]
    expected_f16_threshold: f64,
    /// The same for bf16
    #[arg(long, value_name = "X", default_value_t = 1e-2, value_parser = tolerance)]
    expected_bf16_threshold: f64,
    /// The same for f32 and its complex type
    #[arg(long, value_name = "X", default_value_t = 1e-4, value_parser = tolerance)]
    expected_f32_threshold: f64,
    /// The same for f64 and its complex type
    #[arg(long, value_name = "X", default_value_t = 1e-4, value_parser = tolerance)]
    expected_f64_threshold: f64,
    /// The relative tolerance, which is added
    #[arg(long, value_name = "X", default_value_t = 1e-5, value_parser = tolerance)]
    expected_rtol: f64,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&value: &f64| value >= 0.0)
        .ok_or("it must be a number, zero or more")
}

impl Tolerances {
    /// How a result differs, if it does.
    pub(crate) fn mismatch(&self, result: TensorView, expected: TensorView) -> Option<String> {
        if (result.element(), result.shape()) != (expected.element(), expected.shape()) {
            return Some(format!("its type is {result}, and {expected} is expected"));
        }
        let (threshold, digits) = match result.element() {
            ElementType::F16 => (self.expected_f16_threshold, 6),
            ElementType::BF16 => (self.expected_bf16_threshold, 6),
            ElementType::F32 | ElementType::ComplexF32 => (self.expected_f32_threshold, 9),
            ElementType::F64 | ElementType::ComplexF64 => (self.expected_f64_threshold, 17),
            _ => (0.0, 6),
        };
        let near = |got: f64, want: f64| match got.is_finite() && want.is_finite() {
            true => (got - want).abs() <= threshold + self.expected_rtol * want.abs(),
            false => got == want || (got.is_nan() && want.is_nan()),
        };
        let pairs = (0..).zip(
            Scalar::elements(result.element(), result.bytes())
                .zip(Scalar::elements(expected.element(), expected.bytes())),
        );
        let mut differing = pairs.filter(|&(_, pair)| match pair {
            (Scalar::Float(got), Scalar::Float(want)) => !near(got, want),
            (Scalar::Complex(a, b), Scalar::Complex(c, d)) => !(near(a, c) && near(b, d)),
            (got, want) => got != want,
        });
        let (position, (got, want)) = differing.next()?;
        let (count, total) = (
            differing.count() + 1,
            result.bytes().len() / result.element().bytes(),
        );
        Some(format!(
            "element at index {position} ({got:.digits$}) does not match the expected ({want:.digits$}); it is at {:?}, \
             and {count} of {total} differ",
            result.index_of(position)
        ))
    }
}
