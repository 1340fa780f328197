//! What the elementwise ops do to one element.

mod compare;
mod convert;
mod integer;

pub use compare::total_order_key;
pub use convert::{convert, from_bits, to_bits, widened};

use crate::dialect::{Comparison, OpAttrs};
use crate::lower::values::{constant_element, stored, typed};
use tenon_mlir::{Attr, Builder, Error, Op, Result, Scalar, Value};
use tenon_numerics::special;

#[derive(Clone, Copy)]
pub enum Formula {
    Unary(for<'b> fn(Scalar<'b>) -> Scalar<'b>),
    Binary(for<'b> fn(Scalar<'b>, Scalar<'b>) -> Scalar<'b>),
    Ternary(for<'b> fn(Scalar<'b>, Scalar<'b>, Scalar<'b>) -> Scalar<'b>),
    Compare(Comparison),
    Convert,
    Bitcast,
    ReducePrecision { exponent: i64, mantissa: i64 },
    Constant(Attr),
}

impl Formula {
    /// The formula of `op`, if it is elementwise. One of CHLO's broadcasting ops has that of its
    /// plain form.
    pub fn of(op: Op) -> Result<Option<Self>> {
        use Formula::{Binary, Ternary, Unary};
        let name = op.name().split_once('.').map_or("", |(_, name)| name);
        let name = name
            .strip_prefix("broadcast_")
            .filter(|_| op.dialect() == "chlo")
            .unwrap_or(name);
        let name = wrapped_function(op).unwrap_or(name);
        Ok(Some(match name {
            "abs" => Unary(abs),
            "cbrt" => Unary(special::cbrt),
            "ceil" => Unary(|x| x.ceil()),
            "conj" => Unary(conjugate),
            "cosine" => Unary(|x| x.cos()),
            "count_leading_zeros" => Unary(|x| x.leading_zeros()),
            "exponential" => Unary(|x| x.exp()),
            "exponential_minus_one" => Unary(|x| x.expm1()),
            "floor" => Unary(|x| x.floor()),
            "imag" => Unary(|x| x.imag()),
            "is_finite" => Unary(|x| widened(x).abs().lt(f64::INFINITY)),
            "is_inf" => Unary(|x| widened(x).abs().eq(f64::INFINITY)),
            "is_neg_inf" => Unary(|x| widened(x).eq(f64::NEG_INFINITY)),
            "is_pos_inf" => Unary(|x| widened(x).eq(f64::INFINITY)),
            "log" => Unary(|x| x.log()),
            "log_plus_one" => Unary(|x| x.log1p()),
            "logistic" => Unary(logistic),
            "negate" => Unary(|x| -x),
            "not" => Unary(|x| !x),
            "popcnt" => Unary(|x| x.count_ones()),
            "real" => Unary(|x| x.real()),
            "round_nearest_afz" => Unary(|x| x.round()),
            "round_nearest_even" => Unary(|x| x.round_even()),
            "rsqrt" => Unary(|x| x.rsqrt()),
            "sign" => Unary(sign),
            "sine" => Unary(|x| x.sin()),
            "sqrt" => Unary(|x| x.sqrt()),
            "tan" => Unary(|x| x.tan()),
            "tanh" => Unary(|x| x.tanh()),

            "add" => Binary(add),
            "and" => Binary(|x, y| x & y),
            "atan2" => Binary(|y, x| y.atan2(x)),
            "complex" => Binary(|x, y| x.with_imag(y)),
            "divide" => Binary(|x, y| {
                if x.ty().is_integer() {
                    integer::divide(x, y)
                } else {
                    x / y
                }
            }),
            "maximum" => Binary(compare::maximum),
            "minimum" => Binary(compare::minimum),
            "mulhi" => Binary(integer::multiply_high),
            "multiply" => Binary(multiply),
            "or" => Binary(|x, y| x | y),
            "power" => Binary(|x, y| {
                if x.ty().is_integer() {
                    integer::power(x, y)
                } else {
                    x.pow(y)
                }
            }),
            "remainder" if op.result(0).ty().element().is_complex() => {
                return Err(Error::unsupported(
                    op,
                    "the specification defines no remainder of complex numbers",
                ));
            }
            "remainder" => Binary(|x, y| {
                if x.ty().is_integer() {
                    integer::remainder(x, y)
                } else {
                    x % y
                }
            }),
            "shift_left" => Binary(integer::shift_left),
            "shift_right_arithmetic" => Binary(integer::shift_right_arithmetic),
            "shift_right_logical" => Binary(integer::shift_right_logical),
            "subtract" => Binary(|x, y| x - y),
            "xor" => Binary(|x, y| x ^ y),

            "_asin_acos_kernel" => Unary(special::asin_kernel),
            "acos" => Unary(special::acos),
            "acosh" => Unary(special::acosh),
            "asin" => Unary(special::asin),
            "asinh" => Unary(special::asinh),
            "atan" => Unary(special::atan),
            "atanh" => Unary(special::atanh),
            "bessel_i1e" => Unary(special::bessel_i1e),
            "cosh" => Unary(special::cosh),
            "digamma" => Unary(special::digamma),
            "erf" => Unary(|x| x.erf()),
            "erf_inv" => Unary(special::erf_inv),
            "erfc" => Unary(|x| x.erfc()),
            "lgamma" => Unary(special::lgamma),
            "sinh" => Unary(special::sinh),
            "square" => Unary(special::square),
            "next_after" => Binary(special::next_after),
            "polygamma" => Binary(special::polygamma),
            "zeta" => Binary(special::zeta),

            "clamp" => Ternary(|low, x, high| compare::minimum(compare::maximum(x, low), high)),
            "select" => Ternary(|condition, then, otherwise| condition.select(then, otherwise)),

            "compare" => Self::Compare(Comparison::of(op)?),
            "convert" => Self::Convert,
            "bitcast_convert" if op.operand(0).ty().rank() == op.result(0).ty().rank() => {
                Self::Bitcast
            }
            "reduce_precision" => Self::ReducePrecision {
                exponent: op.int("exponent_bits")?,
                mantissa: op.int("mantissa_bits")?,
            },
            "constant_like" => Self::Constant(
                op.attr("value")
                    .ok_or_else(|| Error::invalid(op, "needs a value"))?,
            ),
            _ => return Ok(None),
        }))
    }

    /// The element of the result of `op`, given one of each operand.
    pub fn apply(self, b: &Builder, op: Op, elements: &[Value]) -> Value {
        let x = |at: usize| typed(b, elements[at], op.operand(at));
        let result = op.result(0).ty().element();
        let number = match self {
            Self::Unary(formula) => formula(x(0)),
            Self::Binary(formula) => formula(x(0), x(1)),
            Self::Ternary(formula) => formula(x(0), x(1), x(2)),
            Self::Compare(comparison) => compare::compare(comparison, x(0), x(1)),
            Self::Convert => convert(x(0), result),
            Self::Bitcast => x(0).bitcast(stored(result)),
            Self::ReducePrecision { exponent, mantissa } => {
                convert::reduce_precision(x(0), exponent, mantissa)
            }
            Self::Constant(value) => literal(b, value, stored(result)),
        };
        number.value
    }
}

/// The function of CHLO that a composite stands for. JAX exports these with a decomposition that is
/// slower.
fn wrapped_function(op: Op) -> Option<&'static str> {
    const WRAPPED: &[&str] = &[
        "acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "erf", "sinh",
    ];
    let name = op
        .attr("name")
        .filter(|_| op.is("stablehlo.composite"))?
        .as_str()?
        .strip_prefix("chlo.")?;
    let (&[x], &[result]) = (&op.operands()[..], &op.results()[..]) else {
        return None;
    };
    (WRAPPED.contains(&name) && x.ty() == result.ty() && x.ty().element().is_float())
        .then_some(name)
}

/// The sum, which for booleans is their disjunction.
pub fn add<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    if x.ty().is_bool() { x | y } else { x + y }
}

/// The product, which for booleans is their conjunction.
pub fn multiply<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    if x.ty().is_bool() { x & y } else { x * y }
}

pub fn conjugate(x: Scalar<'_>) -> Scalar<'_> {
    if x.is_complex() {
        x.real().with_imag(-x.imag())
    } else {
        x
    }
}

fn abs(x: Scalar<'_>) -> Scalar<'_> {
    match x.ty().is_integer() {
        true if x.is_unsigned() => x,
        true => x.max(-x),
        false => x.abs(),
    }
}

fn sign(x: Scalar<'_>) -> Scalar<'_> {
    if x.is_complex() {
        x.call("complex.sign", &[])
    } else if x.is_float() {
        x.abs().gt(0.0).select(x.like(1.0).copysign(x), x)
    } else if x.is_unsigned() {
        x.min(1)
    } else {
        x.min(1).max(-1)
    }
}

/// logistic(x) = 1 / (1 + exp(-x))
fn logistic(x: Scalar<'_>) -> Scalar<'_> {
    convert(1.0 / (1.0 + (-widened(x)).exp()), x.ty())
}

/// The number in an integer, float, `#complex.number` or splat attribute.
fn literal(b: &Builder, value: Attr, ty: tenon_mlir::Type) -> Scalar<'_> {
    if let Some(dense) = value.as_dense() {
        return b.scalar(constant_element(b, dense, 0));
    } else if let Some(number) = value.as_int() {
        return b.int_of(ty, number);
    } else if let Some(number) = value.as_float() {
        return b.float_of(ty, number);
    }
    // The C API has no reader for `#complex.number<:f32 1.0, 2.0>`.
    let text = value.to_string();
    let mut parts = text
        .split([' ', ',', '>'])
        .filter_map(|word| match word.strip_prefix("0x") {
            Some(bits) if bits.len() <= 8 => u32::from_str_radix(bits, 16)
                .ok()
                .map(|bits| f32::from_bits(bits).into()),
            Some(bits) => u64::from_str_radix(bits, 16).ok().map(f64::from_bits),
            None => word.parse::<f64>().ok(),
        });
    let mut part = || b.float_of(ty.real(), parts.next().unwrap_or_default());
    part().with_imag(part())
}
