//! Adds a few rows to a large tensor in place, where the program adds a whole tensor of zeros that
//! has those rows. The gradient of a lookup or of a slice has that form.
//!
//! ```text
//! total + scatter(zeros, indices, rows)   →   scatter(total, indices, rows)
//! ```
//!
//! Every element keeps its bits, which takes care in two places:
//!
//! - **-0 + 0 is +0.** So the places that no row reaches may be left alone only if `total` has
//!   [no negative zero](signs), as when it starts from zeros, or if the zeros are subtracted.
//!   Otherwise zero is added to all of it first. `(t + 0) + s` differs from `t + s` only where that
//!   is -0, so then the sum must be known to have none.
//! - **Rows that meet are summed before they are added**, and `(t + a) + b` would round otherwise
//!   than `t + (a + b)`. So several rows are still scattered into a tensor of their own, of which
//!   only the places that they reach are zeroed and read. Those places of `total` are then
//!   overwritten, some of them several times with the same number.

mod signs;
mod sparse;

use super::evaluate::bits_of;
use super::splat_value;
use crate::dead_code::erase_dead_ops;
use crate::describe::describe;
use crate::{functions, outer_ops};
use sparse::Sparse;
use tenon_ir::{Generic, Tensors};
use tenon_mlir::{Attr, Builder, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-add-sparsely",
    "Add a scatter into zeros as a scatter",
    |module, _| {
        functions(module).into_iter().for_each(run);
        Ok(())
    },
);

/// Fewer sums of pads in a row are one kernel, which stores nothing.
const MIN_SUMS_OF_PADS: usize = 4;

fn run(function: Op) {
    let mut ops = outer_ops(function);
    ops.retain(|&op| Sum::read(op).is_some());
    if ops.is_empty() {
        return;
    }
    let mut unsigned = signs::without_negative_zero(function);
    for op in ops {
        let sum = Sum::read(op).filter(|sum| sum.is_worthwhile(op));
        if let Some(result) = sum.and_then(|sum| sum.build(op, &unsigned)) {
            tracing::debug!("{} becomes an update", describe(op));
            if unsigned.remove(&op.result(0)) {
                unsigned.insert(result);
            }
            op.replace(&[result]);
        }
    }
    erase_dead_ops(function);
}

/// `dense + factor * sparse`, or their difference.
struct Sum {
    /// That of the op on scalars.
    name: &'static str,
    dense: Value,
    /// A finite float, such as a learning rate.
    factor: Option<Attr>,
    sparse: Sparse,
}

impl Sum {
    fn read(op: Op) -> Option<Self> {
        let (name, [left, right]) = binary(op)?;
        let with = |dense, addend: Value| {
            addend.only_use()?;
            let (factor, sparse) = scaled(addend).unzip();
            let sparse = Sparse::read(sparse.unwrap_or(addend))?;
            Some(Self {
                name,
                dense,
                factor,
                sparse,
            })
        };
        match name {
            "arith.addf" | "arith.addi" => with(left, right).or_else(|| with(right, left)),
            "arith.subf" | "arith.subi" => with(left, right),
            _ => None,
        }
    }

    /// A pad costs nothing where it fuses. An update pays only if the sum is in memory anyway.
    fn is_worthwhile(&self, op: Op) -> bool {
        let next_sum = |sum: &Op| {
            let user = sum.result(0).only_use()?.op;
            Self::read(user).map(|_| user)
        };
        let is_carried = self.dense.producer().is_none()
            && self
                .dense
                .block()
                .parent()
                .is_some_and(|parent| parent.dialect() == "scf");
        !self.sparse.is_pad()
            || is_carried
            || self.dense.produced_by("tenon.scatter").is_some()
            || std::iter::successors(Some(op), next_sum)
                .nth(MIN_SUMS_OF_PADS - 1)
                .is_some()
    }

    fn build(&self, op: Op, unsigned: &Set<Value>) -> Option<Value> {
        let (b, element) = (Builder::before(op), self.dense.ty().element());
        let is_negative = self
            .factor
            .and_then(Attr::as_float)
            .is_some_and(f64::is_sign_negative);
        let adds_positive_zero = element.is_float() && (self.name == "arith.subf") == is_negative;
        let base = if !adds_positive_zero || unsigned.contains(&self.dense) {
            self.dense
        } else if unsigned.contains(&op.result(0)) {
            b.map(&[self.dense], element, |it| (b.scalar(it[0]) + 0.0).value)
        } else {
            return None;
        };
        Some(self.sparse.combine_into(&b, base, |old, new| {
            let scale = |factor| (b.scalar(b.constant(factor)) * new).value;
            b.scalar(old)
                .call(self.name, &[self.factor.map_or(new, scale)])
                .value
        }))
    }
}

/// The name of the one op that a generic applies to two tensors, element by element, and those in
/// the order of its operands.
fn binary(op: Op) -> Option<(&'static str, [Value; 2])> {
    let generic = Generic::read(op).filter(|generic| generic.inputs.len() == 2)?;
    let body = op.body(0);
    let [only] = body.inner_ops()[..] else {
        return None;
    };
    let is_elementwise = generic.operands().all(|(_, map)| map.is_identity());
    if !is_elementwise || only.operand_count() != 2 || body.yielded() != only.results() {
        return None;
    }
    let tensor = |position| {
        let at = body
            .args()
            .iter()
            .position(|&arg| arg == only.operand(position))?;
        Some(generic.inputs.get(at)?.0)
    };
    Some((only.name(), [tensor(0)?, tensor(1)?]))
}

/// The factors of a product of a finite constant and a tensor that has no other use.
fn scaled(product: Value) -> Option<(Attr, Value)> {
    let ("arith.mulf", [left, right]) = binary(product.producer()?)? else {
        return None;
    };
    [(left, right), (right, left)]
        .into_iter()
        .find_map(|(constant, tensor)| {
            let factor = splat_value(constant)?;
            (factor.as_float()?.is_finite() && tensor.only_use().is_some())
                .then_some((factor, tensor))
        })
}

/// Whether a scalar, or every element of a tensor, is the constant +0.
fn is_zero(value: Value) -> bool {
    let number = if value.ty().is_tensor() {
        splat_value(value)
    } else {
        value.constant()
    };
    number.and_then(bits_of) == Some(0)
}
