//! Sums of products, in the form that the core schedules as a contraction.
//!
//! The factors stay as they are stored. The body extends them and subtracts their zero points, so
//! weights are packed at their own width, and the core can see that 8-bit factors fit the
//! instructions for pairs of 16 bits.

use super::reduce::{converted, over_last_loops};
use crate::lowering::Lowering;
use crate::scalar::{subtract_zero_point, working_type};
use tenon_plugin::ir::{Size, Tensors};
use tenon_plugin::mlir::{AffineMap, Result, Scalar, Type, Value};

/// One operand of a product.
#[derive(Clone, Copy)]
pub struct Factor<'l> {
    pub tensor: Value,
    /// The stored number that stands for zero.
    pub zero_point: Scalar<'l>,
}

impl<'l> Factor<'l> {
    /// The operand at `position`, whose zero point is the operand at `zero_point_position`.
    pub fn read(
        l: &Lowering<'l>,
        position: usize,
        rank: usize,
        zero_point_position: usize,
    ) -> Result<Self> {
        let (tensor, zero_point) = (
            l.operand_of_rank(position, rank)?,
            l.op.operand(zero_point_position),
        );
        l.require_same_element(&[tensor, zero_point])?;
        let element = tensor.ty().element();
        if element.is_float() && !l.result_element().is_float() {
            return Err(l.unsupported(format!("from {element} to {}", l.result_element())));
        }
        let zero_point = if element.is_float() {
            l.zero_of(element)?
        } else {
            l.only_element(zero_point)?
        };
        Ok(Self { tensor, zero_point })
    }
}

/// `[N, H, C]` times `[N, C, W]`.
pub fn matmul(l: &Lowering) -> Result<Value> {
    let (b, left, right) = (l.b, Factor::read(l, 0, 3, 2)?, Factor::read(l, 1, 3, 3)?);
    let batch = l.agree(b.size(left.tensor, 0), b.size(right.tensor, 0))?;
    l.agree(b.size(left.tensor, 2), b.size(right.tensor, 1))?;
    let sizes = [batch, b.size(left.tensor, 1), b.size(right.tensor, 2)];
    let factors = [
        (left, AffineMap::select(4, [0, 1, 3])),
        (right, AffineMap::select(4, [0, 3, 2])),
    ];
    Ok(converted(
        b,
        sum_of_products(l, factors, &sizes),
        l.result_element(),
    ))
}

/// The sums, in [`accumulator_type`]. Their dimensions are the first loops of the maps.
pub fn sum_of_products(l: &Lowering, factors: [(Factor, AffineMap); 2], sizes: &[Size]) -> Value {
    let (b, ty) = (l.b, accumulator_type(l));
    let inputs = factors
        .iter()
        .map(|(factor, map)| (factor.tensor, map.clone()))
        .collect();
    over_last_loops(b, inputs, b.int_of(ty, 0), sizes).build(b, |elements, sums| {
        let [x, y] = [0, 1]
            .map(|at| subtract_zero_point(b.scalar(elements[at]), factors[at].0.zero_point, ty));
        vec![(b.scalar(sums[0]) + x * y).value]
    })[0]
}

/// Floats are summed in the widest type involved and in at least 32 bits, which is never less than
/// `acc_type` asks. Integers wrap around, so the result's own width gives all of its bits.
fn accumulator_type(l: &Lowering) -> Type {
    let has_f64 =
        l.op.operands()
            .iter()
            .any(|operand| operand.ty().element() == l.b.f64());
    if has_f64 {
        l.b.f64()
    } else {
        working_type(l.result_element())
    }
}
