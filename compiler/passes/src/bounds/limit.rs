//! Asserts that no dynamic size is negative, and that no product of sizes comes near to
//! overflowing.
//!
//! It checks tensors that fusion will never store too, since their sizes are in addresses all the
//! same. Each product is checked once, so the layers of a network share a few checks.

use super::{magnitude, require};
use crate::dead_code::erase_dead_ops;
use crate::{functions, is_control_flow};
use tenon_index::{Index, Space};
use tenon_ir::{MOST_ELEMENTS, Pad, Size, Slice, Tensors, dynamic_sizes};
use tenon_mlir::{Block, Builder, Map, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-limit-sizes",
    "Assert that dynamic sizes are not negative, and do not overflow",
    |module, _| {
        for function in functions(module) {
            let body = function.body(0);
            let mut limiter = Limiter::default();
            for argument in body.args() {
                limiter.tensor(&Builder::at_start(body, argument.loc()), argument);
            }
            limiter.block(body);
            if !limiter.checked.is_empty() {
                erase_dead_ops(function);
            }
        }
        Ok(())
    },
);

#[derive(Default)]
struct Limiter {
    space: Space,
    /// The largest constant factor with which some dynamic factors have been checked in a block,
    /// and how.
    checked: Map<(Block, Vec<Index>, Kind), i64>,
    /// The sums and products that have been looked into in a block.
    visited: Set<(Block, Value)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    /// The sizes of a tensor.
    Sizes,
    /// Numbers of any sign.
    Factors,
}

impl Limiter {
    fn block(&mut self, block: Block) {
        for op in block.inner_ops() {
            let b = Builder::before(op);
            let amounts = match op.name() {
                "tensor.extract_slice" | "tensor.insert_slice" => {
                    let Slice {
                        offsets, strides, ..
                    } = Slice::read(op);
                    [offsets, strides].concat()
                }
                "tensor.pad" => {
                    let Pad { low, high, .. } = Pad::read(op);
                    [low, high].concat()
                }
                "tensor.empty" | "tensor.concat" | "tenon.reshape" | "tenon.external"
                | "tenon.effect" => Vec::new(),
                _ if is_control_flow(op) => {
                    for inner in op.blocks() {
                        self.trust(&Builder::at_start(inner, op.loc()), &inner.args());
                        self.block(inner);
                    }
                    self.trust(&Builder::after(op), &op.results());
                    continue;
                }
                // Its results have the sizes of operands.
                _ => continue,
            };
            op.results()
                .into_iter()
                .for_each(|result| self.tensor(&b, result));
            self.arithmetic(&b, dynamic_sizes(&amounts));
        }
    }

    /// What control flow hands on was checked where it was made.
    fn trust(&mut self, b: &Builder, values: &[Value]) {
        for &tensor in values
            .iter()
            .filter(|value| value.ty().shape().contains(&None))
        {
            self.note(b, &b.sizes(tensor), Kind::Sizes);
        }
    }

    fn tensor(&mut self, b: &Builder, tensor: Value) {
        if tensor.ty().shape().contains(&None) {
            let sizes = b.sizes(tensor);
            self.check(b, &sizes, Kind::Sizes);
            self.arithmetic(b, dynamic_sizes(&sizes));
        }
    }

    /// Index arithmetic takes `8 * x / 8` to be `x`, so no multiple in a size or an offset may have
    /// wrapped.
    fn arithmetic(&mut self, b: &Builder, mut pending: Vec<Value>) {
        while let Some(value) = pending.pop() {
            let is_arithmetic =
                |op: &Op| matches!(op.name(), "arith.addi" | "arith.subi" | "arith.muli");
            let Some(op) = value.producer().filter(is_arithmetic) else {
                continue;
            };
            if blocks_around(b).any(|block| self.visited.contains(&(block, value))) {
                continue;
            }
            self.visited.insert((b.block(), value));
            let operands = [0, 1].map(|at| Size::from(op.operand(at)));
            if op.is("arith.muli") {
                self.check(b, &operands, Kind::Factors);
            } else if dynamic_sizes(&operands).len() == 2
                && self
                    .space
                    .offset(value.into())
                    .terms()
                    .iter()
                    .any(|term| term.1.unsigned_abs() > 1)
            {
                operands
                    .into_iter()
                    .for_each(|operand| self.check(b, &[operand], Kind::Factors));
            }
            pending.extend(op.operands());
        }
    }

    /// A factor of zero counts as one, so that the product of any of them is within the limit too.
    fn check(&mut self, b: &Builder, factors: &[Size], kind: Kind) {
        let Some(constant) = self.note(b, factors, kind) else {
            return;
        };
        // Dividing the limit, where multiplying the factors might wrap.
        let mut room = b.idx(MOST_ELEMENTS / constant);
        let mut fits = Vec::new();
        for factor in factors
            .iter()
            .filter(|factor| is_doubtful(factor, kind))
            .map(|factor| factor.scalar(b))
        {
            let factor = if kind == Kind::Sizes {
                factor.unsigned()
            } else {
                magnitude(factor)
            };
            fits.push(factor.le(room));
            room = room / factor.signed().max(1);
        }
        let numbers: Vec<_> = (0..factors.len()).map(|at| format!("{{{at}}}")).collect();
        let message = match kind {
            Kind::Sizes => {
                "a tensor of sizes [] has a negative size, or is over the limit of 2^48 elements"
            }
            Kind::Factors => {
                "a size or an offset is computed from [], which is over the limit of 2^48"
            }
        };
        let fits = fits
            .into_iter()
            .reduce(|all, next| all & next)
            .expect("a factor is doubtful");
        require(fits, &message.replace("[]", &numbers.join(" x ")), factors);
    }

    /// Records a product as checked. If that is news, it gives the product of the constant factors.
    fn note(&mut self, b: &Builder, factors: &[Size], kind: Kind) -> Option<i64> {
        let (doubtful, known): (Vec<Size>, _) =
            factors.iter().partition(|factor| is_doubtful(factor, kind));
        let magnitudes = known
            .into_iter()
            .filter_map(Size::as_static)
            .map(|size| size.saturating_abs().max(1));
        let constant = magnitudes.fold(1, i64::saturating_mul);
        let mut key: Vec<_> = doubtful
            .into_iter()
            .map(|factor| self.space.offset(factor))
            .collect();
        key.sort();
        let covers = |block, kind| self.checked.get(&(block, key.clone(), kind)) >= Some(&constant);
        if key.is_empty()
            || blocks_around(b).any(|block| covers(block, Kind::Sizes) || covers(block, kind))
        {
            return None;
        }
        self.checked.insert((b.block(), key, kind), constant);
        Some(constant)
    }
}

/// A constant may be negative where a type says that the size is dynamic.
fn is_doubtful(factor: &Size, kind: Kind) -> bool {
    factor
        .as_static()
        .is_none_or(|size| size < 0 && kind == Kind::Sizes)
}

/// The builder's block, and those around it.
fn blocks_around(b: &Builder) -> impl Iterator<Item = Block> {
    std::iter::successors(Some(b.block()), |block| block.parent()?.block())
}
