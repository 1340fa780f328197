//! `vulkan-exact-arithmetic`: division, square root and fused multiply-add as IEEE 754 defines
//! them.
//!
//! Vulkan allows a quotient an error of 2.5 ULP and a root more, promises `f64` only the precision
//! of `f32`, and lets `Fma` round its product. So the device's result is only an estimate here,
//! which integers correct: its remainder is small, and so is exact even though the products in it
//! wrap.

use crate::expand::{bits, sign_bit};
use tenon_plugin::ir::{ROUNDS_ONCE, Target};
use tenon_plugin::mlir::{Builder, Op, Pass, Scalar, Value};

pub const PASS: Pass = Pass::new(
    "vulkan-exact-arithmetic",
    "Make division, roots and fma follow IEEE 754",
    |root, _| {
        root.nested().into_iter().for_each(replace);
        Ok(())
    },
);

/// It runs before `tenon-expand-math`, which says of each of its own whether it must be exact.
pub const RELAX_PASS: Pass = Pass::new(
    "vulkan-relax-fma",
    "Let a schedule's fused multiply-adds round their products",
    |root, _| {
        let is_scheduled =
            |&op: &Op| op.attr(ROUNDS_ONCE).is_none() && Target::around(op).fused_multiply_add == 1;
        for op in root.find_all("math.fma").into_iter().filter(is_scheduled) {
            op.set_attr("fastmath", op.ctx().spelled_attr(CONTRACT));
        }
        Ok(())
    },
);

/// On a `math.fma`, it means that a product and a sum would do as well.
const CONTRACT: &str = "#arith.fastmath<contract>";

pub type Formula = for<'b> fn(&[Scalar<'b>]) -> Scalar<'b>;

/// Makes the op a call of a function beside its own.
fn replace(op: Op) {
    let (name, formula): (_, Formula) = match op.name() {
        "arith.divf" => ("divide", |x| divide(x[0], x[1])),
        "math.sqrt" => ("root", |x| root(x[0])),
        "math.fma" if op.attr("fastmath") != Some(op.ctx().spelled_attr(CONTRACT)) => {
            ("fma", |x| fma(x[0], x[1], x[2]))
        }
        _ => return,
    };
    let (b, ty, operands) = (Builder::before(op), op.result(0).ty(), op.operands());
    if ty != b.f32() && ty != b.f64() {
        return;
    }
    if let Some(inverse) = operands
        .get(1)
        .filter(|_| name == "divide")
        .and_then(|&y| exact_inverse(y))
    {
        return op.replace(&[(b.scalar(operands[0]) * inverse).value]);
    }
    op.replace(&[call(op, name, formula, &operands)]);
}

/// The `formula` of `operands` of one type, as a call before `op`. Its function is added beside that
/// of `op`, once for each type.
pub fn call(op: Op, name: &str, formula: Formula, operands: &[Value]) -> Value {
    let (b, ty) = (Builder::before(op), operands[0].ty());
    let Some(caller) = op.ancestors().find(|op| op.is("func.func")) else {
        return formula(&operands.iter().map(|&it| b.scalar(it)).collect::<Vec<_>>()).value;
    };
    let name = format!("{name}_{ty}");
    if !caller
        .block()
        .is_some_and(|block| block.ops().iter().any(|op| op.symbol() == Some(&name)))
    {
        let b = Builder::before(caller);
        let body = |args: &[Value]| {
            vec![formula(&args.iter().map(|&arg| b.scalar(arg)).collect::<Vec<_>>()).value]
        };
        b.func(&name, &vec![ty; operands.len()], body)
            .set_attr("sym_visibility", b.string_attr("private"));
    }
    b.op("func.call")
        .attr("callee", b.symbol_attr(&name))
        .operands(operands)
        .value(ty)
}

/// The inverse of a constant power of two, if both are normal in any format.
fn exact_inverse(y: Value) -> Option<f64> {
    let y = y.constant()?.as_float()?;
    (y.to_bits() << 12 == 0 && (1e-37..1e37).contains(&y.abs())).then(|| 1.0 / y)
}

/// The layout of a float, whose bits are held as an integer.
#[derive(Clone, Copy)]
struct Format {
    /// The bits below the exponent.
    fraction: i64,
    bias: i64,
    /// The bits above a normal significand.
    spare: i64,
}

impl Format {
    fn of(x: Scalar) -> Self {
        let (fraction, spare) = if x.bits() == 64 { (52, 11) } else { (23, 8) };
        Self {
            fraction,
            spare,
            bias: (1 << (spare - 1)) - 1,
        }
    }

    /// The leading bit of a significand, and the bits of the smallest normal number.
    fn unit(self) -> i64 {
        1 << self.fraction
    }

    fn infinity(self) -> i64 {
        (2 * self.bias + 1) << self.fraction
    }

    fn nan(self) -> i64 {
        self.infinity() | self.unit() >> 1
    }

    fn is_normal(self, magnitude: Scalar<'_>) -> Scalar<'_> {
        (magnitude - self.unit())
            .unsigned()
            .lt(self.infinity() - self.unit())
    }

    /// The significand and the biased exponent of a normal number.
    fn split(self, magnitude: Scalar<'_>) -> [Scalar<'_>; 2] {
        [
            magnitude & (self.unit() - 1) | self.unit(),
            magnitude >> self.fraction,
        ]
    }

    /// The same of any finite number but zero. A subnormal one gets an exponent below one.
    fn normalize(self, magnitude: Scalar<'_>) -> [Scalar<'_>; 2] {
        let shift = (magnitude.leading_zeros() - self.spare).max(0);
        let [significand, exponent] = self.split(magnitude << shift);
        [significand, exponent - shift]
    }

    /// The float with these bits, in units of its last place if it were between one and two.
    fn in_units(self, estimate: Scalar<'_>) -> Scalar<'_> {
        bits(estimate) - ((self.bias - 1) << self.fraction)
    }

    /// The float with this significand and an exponent of zero or one.
    fn small_float<'b>(
        self,
        like: Scalar<'b>,
        significand: Scalar<'b>,
        exponent: Scalar<'b>,
    ) -> Scalar<'b> {
        (significand + ((exponent + (self.bias - 1)) << self.fraction)).bitcast(like.ty())
    }
}

fn magnitude(x: Scalar<'_>) -> Scalar<'_> {
    bits(x) & !sign_bit(x)
}

/// `then()` where `condition` holds, which is nearly always, and else `otherwise()`.
pub fn branch<'b, const N: usize>(
    condition: Scalar<'b>,
    then: impl FnOnce() -> [Scalar<'b>; N],
    otherwise: impl FnOnce() -> [Scalar<'b>; N],
) -> [Scalar<'b>; N] {
    let values = |scalars: [Scalar; N]| scalars.map(|scalar| scalar.value).to_vec();
    let results = condition
        .b
        .if_else(condition.value, || values(then()), || values(otherwise()));
    std::array::from_fn(|at| condition.b.scalar(results[at]))
}

/// The whole part of `steps` + 1/4. Added to an estimate that is about `steps` too low, it gives
/// the nearest integer or the one below it.
fn whole_steps(steps: Scalar<'_>) -> Scalar<'_> {
    (steps + 0.25)
        .floor()
        .to(steps.b.int(32))
        .to(steps.b.int(steps.bits()))
}

fn divide<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let (format, top, bottom) = (Format::of(x), magnitude(x), magnitude(y));
    let both = |[a, b]: [Scalar<'b>; 2], [c, d]: [Scalar<'b>; 2]| [a, c, b - d];
    let normal = format.is_normal(top) & format.is_normal(bottom);
    let [m, n, exponent] = branch(
        normal,
        || both(format.split(top), format.split(bottom)),
        || both(format.normalize(top), format.normalize(bottom)),
    );
    // Doubling a smaller dividend puts the quotient between one and two.
    let doubled = m.lt(n).to(m.ty()).signed();
    let (dividend, divisor) = (
        format.small_float(x, m, doubled),
        format.small_float(x, n, m.like(0)),
    );
    let (m, exponent) = (m << doubled, exponent - doubled + format.bias);

    let inverse = 1.0 / divisor;
    let newton = |q: Scalar<'b>, _| q + (dividend - q * divisor) * inverse;
    let estimate = format.in_units((0..newton_steps(x)).fold(dividend * inverse, newton));
    let rest = |quotient: Scalar<'b>| (m << format.fraction) - quotient * n;
    let quotient =
        estimate + whole_steps(rest(estimate).to(x.ty()) * inverse * (1.0 / format.unit() as f64));
    // A normal quotient is never a tie.
    let quotient = quotient + (rest(quotient) << 1).gt(n).to(m.ty());

    let packed = || ((exponent - 1) << format.fraction) + quotient;
    let unusual = || {
        // The bits that a subnormal result drops, and below them whether the exact quotient has
        // more or less.
        let shift = (1 - exponent).max(0).min(format.fraction + 2) + 2;
        let precise = (quotient << 2) + rest(quotient).min(1).max(-1);
        let rounded = (precise + (m.like(1) << (shift - 1)) - 1 + (precise >> shift & 1)) >> shift;
        let infinity = m.like(format.infinity());
        let finite = exponent
            .gt(2 * format.bias)
            .select(infinity, exponent.lt(1).select(rounded, packed()));
        let (zero, infinite) = (
            top.eq(0) | bottom.eq(infinity),
            top.eq(infinity) | bottom.eq(0),
        );
        let nan = zero & infinite | top.max(bottom).gt(infinity);
        [nan.select(
            m.like(format.nan()),
            infinite.select(infinity, zero.select(m.like(0), finite)),
        )]
    };
    let [result] = branch(
        normal & (exponent - 1).unsigned().lt(2 * format.bias),
        || [packed()],
        unusual,
    );
    (result | (bits(x) ^ bits(y)) & sign_bit(x)).bitcast(x.ty())
}

/// Two steps take an estimate that has the precision of `f32` to within a few last places of `f64`.
fn newton_steps(x: Scalar) -> usize {
    if x.bits() == 64 { 2 } else { 0 }
}

fn root<'b>(x: Scalar<'b>) -> Scalar<'b> {
    let (format, pattern) = (Format::of(x), bits(x));
    let [m, exponent] = format.normalize(magnitude(x));
    // The bias is odd. With an even power of two taken out, the rest is between one and four.
    let doubled = !exponent & 1;
    let square = format.small_float(x, m, doubled);
    let first = square.sqrt();
    let half_inverse = 0.5 / first;
    let newton = |s: Scalar<'b>, _| s + (square - s * s) * half_inverse;
    let estimate = format.in_units((0..newton_steps(x)).fold(first, newton));
    let rest = |root: Scalar<'b>| (m << (doubled + format.fraction)) - root * root;
    let root = estimate
        + whole_steps(rest(estimate).to(x.ty()) * half_inverse * (1.0 / format.unit() as f64));
    // (s + 1/2)² = s² + s + 1/4
    let root = root + rest(root).gt(root).to(m.ty());
    let result = ((((exponent + format.bias) >> 1) - 1) << format.fraction) + root;
    let is_own_root = magnitude(x).eq(0) | pattern.eq(format.infinity());
    is_own_root
        .select(
            pattern,
            pattern
                .unsigned()
                .gt(format.infinity())
                .select(m.like(format.nan()), result),
        )
        .bitcast(x.ty())
}

/// The rounded product and sum, plus the errors of both (Dekker, Knuth). It is exact where the true
/// result is a float, and otherwise within a hair of half a last place, unless the product
/// overflows or its error underflows.
fn fma<'b>(x: Scalar<'b>, y: Scalar<'b>, z: Scalar<'b>) -> Scalar<'b> {
    let dropped = Format::of(x).fraction / 2 + 1;
    let halves = |value: Scalar<'b>| {
        let high =
            ((bits(value) + (1i64 << (dropped - 1))) & (-1i64 << dropped)).bitcast(value.ty());
        (high, value - high)
    };
    let ((x1, x0), (y1, y0), product) = (halves(x), halves(y), x * y);
    let product_error = (((x1 * y1 - product) + x1 * y0) + x0 * y1) + x0 * y0;
    let sum = product + z;
    let from_z = sum - product;
    let error = ((product - (sum - from_z)) + (z - from_z)) + product_error;
    // The error is not finite where the sum is not, and adding a zero could lose the sign of one.
    let counts = (magnitude(error) - 1)
        .unsigned()
        .lt(Format::of(x).infinity() - 1);
    counts.select(sum + error, sum)
}
