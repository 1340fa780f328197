//! The sizes of grids and scratch buffers, which are affine expressions over a kernel's scalars.

use tenon_mlir::{Affine, Builder, Scalar, Value};

/// An expression as arithmetic on the host.
pub fn evaluate<'b>(b: &'b Builder, affine: &Affine, scalars: &[Value]) -> Scalar<'b> {
    let Some([left, right]) =
        operands(affine).map(|both| both.map(|operand| evaluate(b, operand, scalars)))
    else {
        return match affine {
            Affine::Symbol(at) => b.scalar(scalars[*at]),
            Affine::Constant(value) => b.idx(*value),
            _ => unreachable!("a launch has no dimensions"),
        };
    };
    // floor(x / d) = ~(~x / d) for a negative x.
    let floor = |x: Scalar<'b>| ((x ^ (x >> 63)) / right.max(1)) ^ (x >> 63);
    match affine {
        Affine::Add(..) => left + right,
        Affine::Mul(..) => left * right,
        Affine::FloorDiv(..) => floor(left),
        Affine::CeilDiv(..) => floor(left + right - 1),
        _ => left - floor(left) * right,
    }
}

fn operands(affine: &Affine) -> Option<[&Affine; 2]> {
    use Affine::{Add, CeilDiv, FloorDiv, Mod, Mul};
    match affine {
        Add(x, y) | Mul(x, y) | FloorDiv(x, y) | CeilDiv(x, y) | Mod(x, y) => Some([x, y]),
        _ => None,
    }
}

pub fn has_symbol(affine: &Affine, symbol: usize) -> bool {
    *affine == Affine::Symbol(symbol)
        || operands(affine)
            .into_iter()
            .flatten()
            .any(|operand| has_symbol(operand, symbol))
}

/// An expression over only the symbols that are `kept`.
pub fn renumbered(affine: &Affine, kept: &[usize]) -> Affine {
    let go = |part: &Affine| Box::new(renumbered(part, kept));
    match affine {
        Affine::Symbol(at) => Affine::Symbol(kept.partition_point(|symbol| symbol < at)),
        Affine::Add(x, y) => Affine::Add(go(x), go(y)),
        Affine::Mul(x, y) => Affine::Mul(go(x), go(y)),
        Affine::FloorDiv(x, y) => Affine::FloorDiv(go(x), go(y)),
        Affine::CeilDiv(x, y) => Affine::CeilDiv(go(x), go(y)),
        Affine::Mod(x, y) => Affine::Mod(go(x), go(y)),
        Affine::Constant(_) | Affine::Dim(_) => affine.clone(),
    }
}
