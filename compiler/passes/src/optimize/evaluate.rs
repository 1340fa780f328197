//! Computes an op on scalars at compile time, with the bits that a kernel would give.
//!
//! So it knows only the ops that have one right result: those on integers, and those on floats that
//! round exactly. It gives nothing where the result is left open, as for a division by zero, a
//! shift by the width, or the bits of a NaN.

use half::{bf16, f16};
use tenon_mlir::{
    Attr, Dense, FloatKind, FloatPredicate, IntPredicate, Op, Predicate, Type, TypeKind,
};

/// From the bits of each operand to those of the result. Bits beyond a type's width are zero.
pub type Evaluator = Box<dyn Fn(&[u64]) -> Option<u64>>;

/// How to compute `op`, if it is of a kind that can be.
pub fn evaluator(op: Op) -> Option<Evaluator> {
    if !matches!(op.dialect(), "arith" | "math")
        || op.operand_count() == 0
        || op.result_count() != 1
    {
        return None;
    }
    let (from, to) = (op.operand(0).ty(), op.result(0).ty());
    let (_, name) = op.name().split_once('.')?;
    let width = from.bits()?;
    let result_width = to.bits().filter(|_| !to.is_complex())?;
    let sign = 1 << (width - 1);
    let evaluate: Evaluator = match name {
        "select" => Box::new(|x| Some(if x[0] == 1 { x[1] } else { x[2] })),
        "bitcast" | "trunci" | "extui" | "index_castui" => Box::new(|x| Some(x[0])),
        "extsi" | "index_cast" => Box::new(move |x| Some(signed(x[0], width) as u64)),
        "negf" if Format::of(from).is_some() => Box::new(move |x| Some(x[0] ^ sign)),
        "absf" if Format::of(from).is_some() => Box::new(move |x| Some(x[0] & !sign)),
        _ if from.is_float() => on_floats(op, name, Format::of(from)?, to)?,
        _ => on_integers(op, name, width, to)?,
    };
    Some(Box::new(move |operands| {
        Some(evaluate(operands)? & u64::MAX >> (64 - result_width))
    }))
}

/// The bits of an integer or a float.
pub fn bits_of(number: Attr) -> Option<u64> {
    let width = number.ty().bits().filter(|_| !number.ty().is_complex())?;
    Some(match number.as_int() {
        Some(integer) => integer as u64 & u64::MAX >> (64 - width),
        None => from_bytes(&Dense::splat(number.ty().tensor(&[]), number).bytes()),
    })
}

/// The integer or the float of type `ty` with these bits.
pub fn with_bits(ty: Type, bits: u64) -> Option<Attr> {
    if !ty.is_float() {
        return Some(ty.int_attr(bits as i64));
    }
    Dense::from_bytes(ty.tensor(&[]), &bits.to_le_bytes()[..ty.bytes()]).splat_value()
}

/// The bits of one element of a constant.
pub fn from_bytes(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn signed(bits: u64, width: u32) -> i128 {
    ((bits << (64 - width)) as i64 >> (64 - width)).into()
}

/// Operands are read into 128 bits, where nothing overflows but a product of unsigned ones. Signed
/// ones have its low bits.
fn on_integers(op: Op, name: &str, width: u32, to: Type) -> Option<Evaluator> {
    let predicate = IntPredicate::of(op);
    let is_unsigned = name.ends_with("ui")
        || name == "uitofp"
        || predicate.is_some_and(IntPredicate::is_unsigned);
    let read = move |bits: u64| {
        if is_unsigned {
            i128::from(bits)
        } else {
            signed(bits, width)
        }
    };
    let formula: fn(i128, i128) -> Option<i128> = match name {
        "cmpi" => {
            return Some(Box::new(move |x| {
                Some(predicate?.holds(read(x[0]).cmp(&read(x[1]))).into())
            }));
        }
        "sitofp" | "uitofp" => {
            let format = Format::of(to)?;
            let exactly =
                |integer: i128| Some(integer as f64).filter(|&float| float as i128 == integer);
            return Some(Box::new(move |x| format.convert(exactly(read(x[0]))?)));
        }
        "absi" => return Some(Box::new(move |x| Some(read(x[0]).unsigned_abs() as u64))),
        "shli" => {
            return Some(Box::new(move |x| {
                (x[1] < width.into()).then(|| x[0] << x[1])
            }));
        }
        "shrsi" | "shrui" => {
            return Some(Box::new(move |x| {
                (x[1] < width.into()).then(|| (read(x[0]) >> x[1]) as u64)
            }));
        }
        "addi" => |x, y| Some(x + y),
        "subi" => |x, y| Some(x - y),
        "muli" => |x, y| Some(x * y),
        "andi" => |x, y| Some(x & y),
        "ori" => |x, y| Some(x | y),
        "xori" => |x, y| Some(x ^ y),
        "minsi" | "minui" => |x, y| Some(x.min(y)),
        "maxsi" | "maxui" => |x, y| Some(x.max(y)),
        // The lowest number over -1 wraps to itself, as it does in a kernel.
        "divsi" | "divui" => i128::checked_div,
        "remsi" | "remui" => i128::checked_rem,
        "floordivsi" => |x, y| (x * y.signum()).checked_div_euclid(y.abs()),
        "ceildivsi" | "ceildivui" => |x, y| Some(-(-x * y.signum()).checked_div_euclid(y.abs())?),
        _ => return None,
    };
    Some(Box::new(move |x| {
        Some(formula(read(x[0]), read(x[1]))? as u64)
    }))
}

/// `f64` has over twice the precision of `f32`, so to round its sum, product, quotient or root
/// again is to round once.
fn on_floats(op: Op, name: &str, format: Format, to: Type) -> Option<Evaluator> {
    let formula: fn(Format, f64, f64) -> f64 = match name {
        "cmpf" => {
            let predicate = FloatPredicate::of(op)?;
            return Some(Box::new(move |x| {
                Some(
                    predicate
                        .holds(format.decode(x[0]).partial_cmp(&format.decode(x[1])))
                        .into(),
                )
            }));
        }
        "extf" | "truncf" => {
            let to = Format::of(to)?;
            return Some(Box::new(move |x| to.convert(format.decode(x[0]))));
        }
        "fptosi" | "fptoui" => {
            let span = f64::from(to.bits()?).exp2();
            let range = if name == "fptosi" {
                -span / 2.0..span / 2.0
            } else {
                0.0..span
            };
            return Some(Box::new(move |x| {
                let whole = format.decode(x[0]).trunc();
                range.contains(&whole).then_some(whole as i128 as u64)
            }));
        }
        // Of two zeros they may give either.
        "maxnumf" | "minnumf" => {
            let choose = if name == "maxnumf" {
                f64::max
            } else {
                f64::min
            };
            return Some(Box::new(move |operands| {
                let [x, y] = [0, 1].map(|at| format.decode(operands[at]));
                format.encode(choose(x, y)).filter(|_| x != 0.0 || y != 0.0)
            }));
        }
        "addf" => |_, x, y| x + y,
        "subf" => |_, x, y| x - y,
        "mulf" => |_, x, y| x * y,
        "divf" => |_, x, y| x / y,
        "remf" => |_, x, y| x % y,
        "maximumf" => |_, x, y| if x.total_cmp(&y).is_ge() { x } else { y },
        "minimumf" => |_, x, y| if x.total_cmp(&y).is_le() { x } else { y },
        "sqrt" => |_, x, _| x.sqrt(),
        // A kernel rounds the root, and then divides.
        "rsqrt" => |format, x, _| {
            1.0 / if format == Format::F64 {
                x.sqrt()
            } else {
                (x.sqrt() as f32).into()
            }
        },
        "floor" => |_, x, _| x.floor(),
        "ceil" => |_, x, _| x.ceil(),
        "trunc" => |_, x, _| x.trunc(),
        "round" => |_, x, _| x.round(),
        "roundeven" => |_, x, _| x.round_ties_even(),
        _ => return None,
    };
    Some(Box::new(move |operands| {
        let [x, y] = [0, operands.len() - 1].map(|at| format.decode(operands[at]));
        if x.is_nan() || y.is_nan() {
            None
        } else {
            format.encode(formula(format, x, y))
        }
    }))
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    F64,
    F32,
    F16,
    BF16,
}

impl Format {
    fn of(ty: Type) -> Option<Self> {
        Some(match ty.kind() {
            TypeKind::Float(FloatKind::F64) => Self::F64,
            TypeKind::Float(FloatKind::F32) => Self::F32,
            TypeKind::Float(FloatKind::F16) => Self::F16,
            TypeKind::Float(FloatKind::BF16) => Self::BF16,
            _ => return None,
        })
    }

    fn decode(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::BF16 => bf16::from_bits(bits as u16).into(),
        }
    }

    /// The result of an op. For 16 bits it is rounded to `f32` first, in which a kernel computes
    /// it.
    fn encode(self, value: f64) -> Option<u64> {
        (!value.is_nan()).then(|| match self {
            Self::F64 => value.to_bits(),
            Self::F32 => (value as f32).to_bits().into(),
            Self::F16 => f16::from_f32(value as f32).to_bits().into(),
            Self::BF16 => bf16::from_f32(value as f32).to_bits().into(),
        })
    }

    /// The result of a conversion, which must round once.
    fn convert(self, value: f64) -> Option<u64> {
        let rounds_once = matches!(self, Self::F64 | Self::F32) || f64::from(value as f32) == value;
        self.encode(value).filter(|_| rounds_once)
    }
}
