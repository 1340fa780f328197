//! `tenon-expand-math`: the functions of the `math` dialect as inline arithmetic, in `f32` and
//! `f64`.
//!
//! What processors have an instruction for stays: `sqrt`, `fma`, `absf`, `copysign`, `floor`,
//! `ceil`, `trunc`, `roundeven`, and the functions of integers' bits. Whatever else stays is a
//! function of the C library.

mod error_function;
mod exponential;
mod huge_angle;
mod hyperbolic;
mod inverse_trigonometric;
mod logarithm;
mod power;
mod trigonometric;

use crate::float::{Float, power_of_two, repeated_constant};
use crate::polynomial::Math;
use tenon_mlir::{Builder, Op, Pass, PassOption, PassOptions, Result, Scalar};

pub const PASS: Pass = Pass::new(
    "tenon-expand-math",
    "Turn math functions into inline arithmetic",
    run,
)
.with_options(&[
    PassOption {
        name: "fma",
        help: "The target has a fused multiply-add; `target` asks its description",
        default: "true",
    },
    PassOption {
        name: "libm",
        help: "Expand only what the C library lacks",
        default: "false",
    },
    PassOption {
        name: "no-libm",
        help: "With `fma`, leave no call of the C library",
        default: "false",
    },
    PassOption {
        name: "whole-powers",
        help: "Leave products with whole powers of two, for vectors of the target's `scaled_bytes`",
        default: "false",
    },
]);

fn run(root: Op, options: &PassOptions) -> Result<()> {
    let target = tenon_ir::Target::around(root);
    let described = options.get("fma") == "target" && target.fused_multiply_add == 1;
    let math = (!options.flag("libm")).then(|| Math {
        fused: described || options.flag("fma"),
        has_libm: !options.flag("no-libm"),
        scaled_bytes: if options.flag("whole-powers") {
            target.scaled_bytes as usize
        } else {
            0
        },
    });
    // The first round leaves functions for the second.
    expand_all(root, beyond_libm);
    if let Some(math) = math {
        expand_all(root, |name, operands| {
            Some(vec![function(math, name, operands)?])
        });
    }
    Ok(())
}

fn expand_all(root: Op, formula: impl for<'b> Fn(&str, &[Scalar<'b>]) -> Option<Vec<Scalar<'b>>>) {
    for op in root.nested() {
        let Some(name) = op.name().strip_prefix("math.") else {
            continue;
        };
        let ty = op.operand(0).ty();
        if ty.is_tensor()
            || (ty.element().is_float() && !matches!(ty.element().bits(), Some(32 | 64)))
        {
            continue;
        }
        let b = Builder::before(op);
        let operands: Vec<_> = op
            .operands()
            .into_iter()
            .map(|value| b.scalar(value))
            .collect();
        if let Some(results) = formula(name, &operands) {
            op.replace(
                &results
                    .iter()
                    .map(|result| result.value)
                    .collect::<Vec<_>>(),
            );
        }
    }
}

/// The ops that are no function of the C library.
fn beyond_libm<'b>(name: &str, operands: &[Scalar<'b>]) -> Option<Vec<Scalar<'b>>> {
    Some(vec![match (name, operands) {
        ("isnan", &[x]) => x.is_nan(),
        ("isinf", &[x]) => x.is_infinite(),
        ("isfinite", &[x]) => x.is_finite(),
        ("isnormal", &[x]) => x.is_finite() & x.abs().ge(x.smallest_normal()),
        ("clampf", &[x, low, high]) => x.min(high).max(low),
        ("rsqrt", &[x]) => 1.0 / x.sqrt(),
        ("sincos", &[x]) => return Some(vec![x.sin(), x.cos()]),
        ("fpowi", &[x, n]) => power::to_integer(x, n),
        ("ipowi", &[x, n]) => power::of_integers(x, n),
        _ => return None,
    }])
}

/// The functions of the C library. Those that rest on exact products stay calls where there is no
/// fused multiply-add.
fn function<'b>(math: Math, name: &str, operands: &[Scalar<'b>]) -> Option<Scalar<'b>> {
    Some(match (name, operands) {
        ("exp", &[x]) => math.exp(x),
        ("exp2", &[x]) => math.exp2(x),
        ("expm1", &[x]) => math.expm1(x),
        ("log", &[x]) => math.log(x),
        ("log1p", &[x]) => math.log1p(x),
        ("log2", &[x]) if math.fused => math.log2(x),
        ("log10", &[x]) if math.fused => math.log10(x),
        ("sinh", &[x]) => math.sinh(x),
        ("cosh", &[x]) => math.cosh(x),
        ("tanh", &[x]) => math.tanh(x),
        ("asinh", &[x]) => math.asinh(x),
        ("acosh", &[x]) => math.acosh(x),
        ("atanh", &[x]) => math.atanh(x),
        ("sin", &[x]) if math.fused => math.sin(x),
        ("cos", &[x]) if math.fused => math.cos(x),
        ("tan", &[x]) if math.fused => math.tan(x),
        ("asin", &[x]) => math.asin(x),
        ("acos", &[x]) => math.acos(x),
        ("atan", &[x]) => math.atan2(x, x.like(1.0)),
        ("atan2", &[y, x]) => math.atan2(y, x),
        ("erf", &[x]) => math.erf(x),
        ("erfc", &[x]) if math.fused => math.erfc(x),
        ("cbrt", &[x]) => math.cbrt(x),
        ("round", &[x]) => round(x),
        ("powf", &[x, y]) => {
            let constant = repeated_constant(y.value).and_then(|y| y.as_float());
            let simple =
                constant.and_then(|y| power::to_constant(x, y).or_else(|| math.whole_power(x, y)));
            return simple.or_else(|| math.fused.then(|| math.pow(x, y)));
        }
        _ => return None,
    })
}

/// Ties go away from zero. Adding a whole half would round the number just below a half up to one.
fn round(x: Scalar<'_>) -> Scalar<'_> {
    (x + x
        .like(0.5 - power_of_two(-2 - x.fraction_bits()))
        .copysign(x))
    .trunc()
}
