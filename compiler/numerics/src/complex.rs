//! `tenon-expand-complex`: complex arithmetic as real arithmetic.
//!
//! Of the `complex` dialect only `create`, `re` and `im` remain, where a number enters or leaves
//! the arithmetic.

mod arithmetic;
mod functions;
mod inverse;

pub use arithmetic::Complex;
use tenon_mlir::{Attr, Builder, Error, Op, Pass, PassOptions, Result, Scalar, Value};

pub const PASS: Pass = Pass::new(
    "tenon-expand-complex",
    "Turn complex arithmetic into real arithmetic",
    run,
);

fn run(root: Op, _: &PassOptions) -> Result<()> {
    for op in root.nested() {
        if op.dialect() == "complex" || (op.is("arith.select") && op.result(0).ty().is_complex()) {
            expand(op)?;
        }
    }
    let is_part = |op: &Op| matches!(op.name(), "complex.create" | "complex.re" | "complex.im");
    root.nested()
        .into_iter()
        .rev()
        .filter(is_part)
        .filter(|op| !op.is_used())
        .for_each(Op::erase);
    Ok(())
}

fn expand(op: Op) -> Result<()> {
    let b = Builder::before(op);
    let (real, z) = (
        |at| b.scalar(op.operand(at)),
        |at| parts(&b, op.operand(at)),
    );
    let is_known = || op.operand(0).produced_by("complex.create").is_some();
    let result = match op.name() {
        "complex.re" if is_known() => z(0).re,
        "complex.im" if is_known() => z(0).im,
        "complex.re" | "complex.im" | "complex.create" => return Ok(()),
        "complex.constant" => constant(&b, op).joined(),
        "complex.bitcast" => bitcast(real(0), op),
        "arith.select" => z(2).except(real(0), z(1)).joined(),
        "complex.eq" => z(0).eq(z(1)),
        "complex.neq" => !z(0).eq(z(1)),
        "complex.neg" => (-z(0)).joined(),
        "complex.conj" => z(0).conj().joined(),
        "complex.add" => (z(0) + z(1)).joined(),
        "complex.sub" => (z(0) - z(1)).joined(),
        "complex.mul" => (z(0) * z(1)).joined(),
        _ => function(&b, op)?,
    };
    op.replace(&[result.value]);
    Ok(())
}

/// The ops whose formulas know the range of their type. Parts narrower than `f32` are widened for
/// them.
fn function(b: &Builder, op: Op) -> Result<Scalar<'_>> {
    let part = op.operand(0).ty().real();
    let wide = if part == b.f64() { part } else { b.f32() };
    let z = |at| parts(b, op.operand(at)).map(|x| x.to(wide));
    let result = match op.name() {
        "complex.abs" => return Ok(z(0).abs().to(part)),
        "complex.angle" => return Ok(z(0).angle().to(part)),
        "complex.div" => z(0) / z(1),
        "complex.sign" => z(0).sign(),
        "complex.sqrt" => z(0).sqrt(),
        "complex.rsqrt" => z(0).rsqrt(),
        "complex.exp" => z(0).exp(),
        "complex.expm1" => z(0).expm1(),
        "complex.log" => z(0).log(),
        "complex.log1p" => z(0).log1p(),
        "complex.sin" => z(0).sin(),
        "complex.cos" => z(0).cos(),
        "complex.tan" => z(0).tan(),
        "complex.tanh" => z(0).tanh(),
        "complex.atan2" => z(0).atan2(z(1)),
        "complex.pow" => z(0).pow(z(1)),
        "complex.powi" => z(0).pow(Complex::real(b.scalar(op.operand(1)).to(wide))),
        name => return Err(Error::unsupported(op, format!("{name} is not supported"))),
    };
    Ok(result.map(|x| x.to(part)).joined())
}

pub fn parts(b: &Builder, z: Value) -> Complex<'_> {
    match z.produced_by("complex.create") {
        Some(create) => Complex::new(b.scalar(create.operand(0)), b.scalar(create.operand(1))),
        None => Complex::new(b.scalar(z).real(), b.scalar(z).imag()),
    }
}

fn constant(b: &Builder, op: Op) -> Complex<'_> {
    let parts = op
        .attr("value")
        .and_then(Attr::as_array)
        .expect("a complex constant has two parts");
    Complex::new(
        b.scalar(b.constant(parts[0])),
        b.scalar(b.constant(parts[1])),
    )
}

/// The real part is the low half of the bits.
fn bitcast(x: Scalar<'_>, op: Op) -> Scalar<'_> {
    let (b, to, half) = (x.b, op.result(0).ty(), x.bits() / 2);
    let word = if x.is_complex() {
        let z =
            parts(b, x.value).map(|part| part.bitcast(b.int(half)).unsigned().to(b.int(2 * half)));
        z.re | (z.im << i64::from(half))
    } else {
        x.bitcast(b.int(2 * half))
    };
    if to.is_complex() {
        Complex::new(word, word >> i64::from(half))
            .map(|bits| bits.to(b.int(half)).bitcast(to.real()))
            .joined()
    } else {
        word.bitcast(to)
    }
}
