//! Sizes that come from operands, and the checks that dynamic sizes need.
//!
//! The verifier cannot compare a dynamic size with anything. What does not follow from how sizes
//! were computed is asserted at run time, so that no kernel reads or writes outside a tensor.

use crate::lower::lowering::Lowering;
use crate::lower::polynomial::Polynomial;
use crate::lower::values::{indices, typed};
use tenon_ir::{Assert, Size, Tensors, dims_of};
use tenon_mlir::{Error, Op, Result, Scalar, Value};

/// The most ops of one size that are computed again.
const RECOMPUTED_OPS: u32 = 64;

/// Whether two sizes are surely equal.
pub fn same(left: Size, right: Size) -> bool {
    left == right || Polynomial::difference(left, right).as_constant() == Some(0)
}

impl Lowering<'_> {
    /// The numbers in the source's small tensor of integers, which has the static `shape`.
    pub fn numbers(&self, at: Op, source: Value, shape: &[i64]) -> Result<Vec<Size>> {
        let lowered = self.refine(
            at,
            self.get(source),
            source.ty().element().static_tensor(shape),
        )?;
        Ok(indices(shape)
            .map(|index| self.as_size(typed(self.b, self.element(&lowered, &index), source)))
            .collect())
    }

    /// The sizes of the result of `op`, from its operand `source`.
    pub fn result_sizes(&self, op: Op, source: Value, result: usize) -> Result<Vec<Size>> {
        let stated = op.result(result).ty().shape();
        let given = self.numbers(op, source, &[stated.len() as i64])?;
        let size = |(given, stated): (Size, Option<i64>)| match stated {
            Some(stated) => self.agree(op, given, stated.into()),
            None => self
                .at_most(op, 0.into(), given, "a size of {1} is negative")
                .map(|()| given),
        };
        given.into_iter().zip(stated).map(size).collect()
    }

    /// An integer as a size. One that was computed from sizes is computed again without leaving
    /// `index`.
    pub fn as_size(&self, number: Scalar<'_>) -> Size {
        if let Some(constant) = constant_number(number) {
            return constant.into();
        } else if number.is_unsigned() {
            return number.into();
        }
        let size = self.recomputed(number.value, &mut { RECOMPUTED_OPS });
        Polynomial::of(size)
            .as_constant()
            .map_or(size, Size::Static)
    }

    fn recomputed(&self, value: Value, fuel: &mut u32) -> Size {
        let op = value
            .producer()
            .filter(|_| *fuel > 0 && value.ty().bits() >= Some(32));
        *fuel = fuel.saturating_sub(1);
        let mut operand = |op: Op, at| self.recomputed(op.operand(at), fuel);
        match (value.constant_int(), op.map(|op| (op, op.name()))) {
            (Some(constant), _) => constant.into(),
            (_, Some((op, "arith.index_cast" | "arith.extsi" | "arith.trunci"))) => {
                match operand(op, 0) {
                    Size::Static(wide) if value.ty().bits() == Some(32) => {
                        i64::from(wide as i32).into()
                    }
                    size => size,
                }
            }
            _ if value.ty().is_index() => value.into(),
            (_, Some((op, "arith.addi"))) => operand(op, 0).plus(self.b, operand(op, 1)),
            (_, Some((op, "arith.subi"))) => operand(op, 0).minus(self.b, operand(op, 1)),
            (_, Some((op, "arith.muli"))) => operand(op, 0).times(self.b, operand(op, 1)),
            _ => self.b.scalar(value).into(),
        }
    }

    /// The one size that `op` needs `left` and `right` to be.
    pub fn agree(&self, op: Op, left: Size, right: Size) -> Result<Size> {
        let message = "sizes {0} and {1} must be equal";
        match (left, right) {
            _ if same(left, right) => {}
            (Size::Static(_), Size::Static(_)) => return Err(violated(op, message, [left, right])),
            _ => self.check(
                op,
                left.scalar(self.b).eq(right.scalar(self.b)),
                message,
                [left, right],
            ),
        }
        Ok(if right.as_static().is_some() {
            right
        } else {
            left
        })
    }

    /// The one shape that `op` needs these tensors to have.
    pub fn common_sizes(&self, op: Op, tensors: &[Value]) -> Result<Vec<Size>> {
        tensors[1..]
            .iter()
            .try_fold(self.b.sizes(tensors[0]), |sizes, &tensor| {
                sizes
                    .into_iter()
                    .zip(self.b.sizes(tensor))
                    .map(|(left, right)| self.agree(op, left, right))
                    .collect()
            })
    }

    /// Tensors that `op` needs to have one shape, with that shape in all their types, and its
    /// sizes.
    pub fn alike(&self, op: Op, tensors: &[Value]) -> Result<(Vec<Value>, Vec<Size>)> {
        let sizes = self.common_sizes(op, tensors)?;
        let shaped = |&tensor: &Value| {
            if tensor.ty().shape() == dims_of(&sizes) {
                tensor
            } else {
                self.b.reshape(tensor, &sizes)
            }
        };
        Ok((tensors.iter().map(shaped).collect(), sizes))
    }

    /// Demands `small <= large`. In `message` they are `{0}` and `{1}`.
    pub fn at_most(&self, op: Op, small: Size, large: Size, message: &str) -> Result<()> {
        match (small, large) {
            (Size::Static(left), Size::Static(right)) if left > right => {
                return Err(violated(op, message, [small, large]));
            }
            // `x + 4` is below `x` if it wraps, which it cannot where `x` comes from the sizes of
            // tensors.
            _ if Polynomial::difference(large, small).is_natural()
                && Polynomial::of(small).has_no_data() => {}
            _ => self.check(
                op,
                small.scalar(self.b).le(large.scalar(self.b)),
                message,
                [small, large],
            ),
        }
        Ok(())
    }

    /// Asserts `condition` at run time.
    pub fn check(&self, op: Op, condition: Scalar<'_>, message: &str, sizes: [Size; 2]) {
        let message = format!("{}: {message}", Assert::within(op));
        let arguments = sizes.iter().map(|size| size.scalar(self.b).value).collect();
        Assert {
            condition: condition.value,
            message: &message,
            arguments,
        }
        .build(self.b);
    }

    /// `size`, or zero if it is negative.
    pub fn positive_part(&self, size: Size) -> Size {
        match size {
            Size::Static(size) => size.max(0).into(),
            _ if Polynomial::of(size).is_natural() => size,
            _ => size.scalar(self.b).max(0).into(),
        }
    }

    /// A size that is not negative, divided and rounded down.
    pub fn quotient(&self, size: Size, divisor: impl Into<Size>) -> Size {
        match (size, divisor.into()) {
            (_, Size::Static(1)) => size,
            (Size::Static(size), Size::Static(divisor)) => (size / divisor).into(),
            (_, divisor) => (size.scalar(self.b) / divisor.scalar(self.b)).into(),
        }
    }

    /// An index of any integer type, moved into `0..=last`.
    pub fn clamp_index(&self, index: Scalar<'_>, last: Size) -> Size {
        match (constant_number(index), last) {
            (Some(..=0), _) | (_, Size::Static(0)) => 0.into(),
            (Some(index), Size::Static(last)) => index.min(last).into(),
            _ if index.is_unsigned() => index
                .to(self.b.index())
                .unsigned()
                .min(last.scalar(self.b))
                .into(),
            _ => index
                .to(self.b.index())
                .max(0)
                .min(last.scalar(self.b))
                .into(),
        }
    }
}

/// The value of a constant integer. An unsigned one that does not fit counts as the largest that
/// does.
pub fn constant_number(number: Scalar<'_>) -> Option<i64> {
    let (bits, spare) = (number.value.constant_int()?, 64 - number.bits());
    Some(if number.is_unsigned() {
        i64::try_from((bits as u64) << spare >> spare).unwrap_or(i64::MAX)
    } else {
        bits
    })
}

fn violated(op: Op, message: &str, sizes: [Size; 2]) -> Error {
    let [first, second] = sizes.map(|size| size.as_static().unwrap_or_default().to_string());
    let cause = message.replace("{0}", &first).replace("{1}", &second);
    match op.loc().label() {
        // The error is shown with the label, and the user has not written the op.
        Some(_) => Error::invalid(op, cause),
        None => Error::invalid(op, format!("in '{}': {cause}", op.name())),
    }
}
