//! `vulkan-expand-ops`: the ops that SPIR-V lacks, or leaves undefined for some operands, as formulas.

use tenon_plugin::mlir::{Builder, Op, Pass, Scalar};

pub const PASS: Pass = Pass::new("vulkan-expand-ops", "Replace the ops that Vulkan lacks by formulas", |root, _| {
    root.nested().into_iter().for_each(expand);
    Ok(())
});

fn expand(op: Op) {
    let b = Builder::before(op);
    let operands: Vec<_> = op.operands().into_iter().map(|value| b.scalar(value)).collect();
    let results = match (op.name(), &operands[..]) {
        // On bits, since a float instruction may flush a subnormal or change a NaN.
        ("arith.negf", &[x]) => vec![(bits(x) ^ sign_bit(x)).bitcast(x.ty())],
        ("math.absf", &[x]) => vec![(bits(x) & !sign_bit(x)).bitcast(x.ty())],
        ("math.copysign", &[x, y]) => vec![(bits(x) & !sign_bit(x) | bits(y) & sign_bit(y)).bitcast(x.ty())],
        ("arith.maximumf", &[x, y]) => vec![extreme(x, y, true)],
        ("arith.minimumf", &[x, y]) => vec![extreme(x, y, false)],
        ("arith.maxnumf", &[x, y]) => vec![(x.gt(y) | y.is_nan()).select(x, y)],
        ("arith.minnumf", &[x, y]) => vec![(x.lt(y) | y.is_nan()).select(x, y)],
        // Vulkan's own is undefined for negative operands.
        ("arith.remsi", &[x, y]) => vec![x - x / y * y],
        ("arith.addui_extended", &[x, y]) => {
            let sum = x + y;
            vec![sum, sum.unsigned().lt(x)]
        }
        ("arith.mului_extended", &[x, y]) => vec![x * y, high_product(x, y)],
        ("arith.mulsi_extended", &[x, y]) => {
            let where_negative = |sign: Scalar, other| other & (sign.signed() >> i64::from(x.bits() - 1)).value;
            vec![x * y, high_product(x, y) - where_negative(x, y) - where_negative(y, x)]
        }
        ("math.ctpop" | "math.ctlz" | "math.cttz", &[x]) if x.bits() != 32 => vec![count_bits(op.name(), x)],
        _ => return,
    };
    op.replace(&results.iter().map(|result| result.value).collect::<Vec<_>>());
}

pub fn bits(x: Scalar<'_>) -> Scalar<'_> {
    x.bitcast(x.b.int(x.bits()))
}

pub fn sign_bit(x: Scalar<'_>) -> i64 {
    -1 << (x.bits() - 1)
}

/// The larger or the smaller. A NaN spreads, and -0 is below +0.
fn extreme<'b>(x: Scalar<'b>, y: Scalar<'b>, larger: bool) -> Scalar<'b> {
    let constant = |value: Scalar| value.value.constant().and_then(|attr| attr.as_float()).filter(|c| !c.is_nan());
    let (x, y) = if constant(x).is_some() { (y, x) } else { (x, y) };
    if let Some(limit) = constant(y) {
        let wins_ties = limit.is_sign_positive() == larger;
        let wins = match (larger, wins_ties) {
            (true, true) => y.ge(x),
            (true, false) => y.gt(x),
            (false, true) => y.le(x),
            (false, false) => y.lt(x),
        };
        return wins.select(y, x);
    }
    let (wins, tie) = if larger { (x.gt(y), bits(x) & bits(y)) } else { (x.lt(y), bits(x) | bits(y)) };
    x.eq(y).select(tie.bitcast(x.ty()), (wins | x.is_nan()).select(x, y))
}

/// The high half of the unsigned product.
fn high_product<'b>(x: Scalar<'b>, y: Scalar<'b>) -> Scalar<'b> {
    let (x, y, wide) = (x.unsigned(), y.unsigned(), x.b.int(64));
    if x.bits() <= 32 {
        return ((x.to(wide) * y.to(wide)) >> i64::from(x.bits())).to(x.ty());
    }
    let [(x0, x1), (y0, y1)] = [x, y].map(|value| (value & 0xffff_ffff, value >> 32));
    let first = x1 * y0 + ((x0 * y0) >> 32);
    let second = x0 * y1 + (first & 0xffff_ffff);
    x1 * y1 + (first >> 32) + (second >> 32)
}

/// Vulkan counts the bits of 32-bit integers only.
fn count_bits<'b>(name: &str, x: Scalar<'b>) -> Scalar<'b> {
    let (x, word, width) = (x.unsigned(), x.b.int(32), i64::from(x.bits()));
    let low = x.to(word).call(name, &[]);
    let high = (width > 32).then(|| (x >> 32).to(word).call(name, &[]));
    let count = match (name, high) {
        ("math.ctpop", None) => low,
        ("math.ctpop", Some(high)) => low + high,
        ("math.ctlz", None) => low - (32 - width),
        ("math.ctlz", Some(high)) => high.eq(32).select(low + 32, high) - (64 - width),
        (_, None) => low.min(width),
        (_, Some(high)) => low.eq(32).select(high + 32, low).min(width),
    };
    count.to(x.ty())
}
