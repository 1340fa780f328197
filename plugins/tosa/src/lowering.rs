//! What a rule reads from the op that it lowers.
//!
//! MLIR's verifier passes over much of an op whose operands are unranked or of dynamic size. So
//! these readers check ranks and ranges again, now that the shapes have been inferred.

use crate::sizes::SizeNumbering;
use std::fmt::Display;
use std::ops::RangeInclusive;
use tenon_plugin::ir::{MOST_ELEMENTS, Tensors};
use tenon_plugin::mlir::{Attr, Builder, Error, FloatKind, Op, Result, Scalar, Type, Value};

/// The lowering of one op, whose operands are core IR already.
pub struct Lowering<'l> {
    pub op: Op,
    /// Inserts before the op.
    pub b: &'l Builder,
    pub numbering: &'l SizeNumbering,
}

impl<'l> Lowering<'l> {
    /// The error for an op that breaks a rule of the specification.
    pub fn invalid(&self, cause: impl Display) -> Error {
        Error::invalid(self.op, format!("in '{}': {cause}", self.op.name()))
    }

    /// The error for a kind of this op that Tenon does not compile, such as one "on f32".
    pub fn unsupported(&self, kind: impl Display) -> Error {
        Error::unsupported(
            self.op,
            format!("'{}' is not supported {kind}", self.op.name()),
        )
    }

    /// An operand that must have this rank.
    pub fn operand_of_rank(&self, position: usize, rank: usize) -> Result<Value> {
        let tensor = self.op.operand(position);
        if tensor.ty().rank() != rank {
            return Err(self.invalid(format!(
                "operand {position} must have rank {rank}, and is a {}",
                tensor.ty()
            )));
        }
        Ok(tensor)
    }

    /// The element type of the first result.
    pub fn result_element(&self) -> Type {
        self.op.result(0).ty().element()
    }

    /// The size that the first result's type states for a dimension.
    pub fn stated_size(&self, dim: usize) -> Option<i64> {
        *self.op.result(0).ty().shape().get(dim)?
    }

    /// Demands that tensors hold one type of element.
    pub fn require_same_element(&self, tensors: &[Value]) -> Result<()> {
        let first = tensors[0].ty().element();
        match tensors
            .iter()
            .map(|tensor| tensor.ty().element())
            .find(|&element| element != first)
        {
            Some(other) => Err(self.invalid(format!(
                "the element types {first} and {other} must be equal"
            ))),
            None => Ok(()),
        }
    }

    /// Zero as an element of a tensor, to pad it with.
    pub fn zero_of(&self, element: Type) -> Result<Scalar<'l>> {
        if element == self.b.float(FloatKind::F8E8M0FNU) {
            return Err(self.unsupported(format!("on {element}, which has no zero")));
        }
        Ok(self.b.int_of(element, 0))
    }

    /// The only element of a tensor, such as a zero point. It is a constant if the tensor is.
    pub fn only_element(&self, tensor: Value) -> Result<Scalar<'l>> {
        let b = self.b;
        for size in b.sizes(tensor) {
            self.agree(size, 1.into())?;
        }
        Ok(
            match tensor
                .constant()
                .and_then(|value| value.as_dense()?.splat_value())
            {
                Some(element) => b.scalar(b.constant(element)),
                None => b.extract(tensor, &vec![b.idx(0).value; tensor.ty().rank()]),
            },
        )
    }

    /// The numbers of a `!tosa.shape` operand, which the specification calls `name`.
    pub fn shape_operand(
        &self,
        position: usize,
        name: &str,
        range: RangeInclusive<i64>,
    ) -> Result<Vec<i64>> {
        let constant = self.op.operand(position).produced_by("tosa.const_shape");
        let numbers = constant.and_then(|constant| constant.attr("values")?.as_dense()?.ints());
        let numbers = numbers
            .ok_or_else(|| self.unsupported(format!("unless '{name}' is a 'tosa.const_shape'")))?;
        self.within(name, numbers, range)
    }

    /// A list of integers that is an attribute, none of which may be under `least`.
    pub fn numbers(&self, name: &str, least: i64) -> Result<Vec<i64>> {
        self.within(
            name,
            self.attr(name).as_ints().expect("the op has been verified"),
            least..=MOST_ELEMENTS,
        )
    }

    fn within(
        &self,
        name: &str,
        numbers: Vec<i64>,
        range: RangeInclusive<i64>,
    ) -> Result<Vec<i64>> {
        match numbers.iter().find(|number| !range.contains(number)) {
            Some(number) => Err(self.invalid(format!(
                "'{name}' holds {number}, which is not from {} to {}",
                range.start(),
                range.end()
            ))),
            None => Ok(numbers),
        }
    }

    /// The dimension of the first operand that the attribute `axis` names.
    pub fn axis(&self) -> Result<usize> {
        let (axis, ty) = (
            self.attr("axis")
                .as_int()
                .expect("the op has been verified"),
            self.op.operand(0).ty(),
        );
        let dim = usize::try_from(axis).ok().filter(|&dim| dim < ty.rank());
        dim.ok_or_else(|| self.invalid(format!("a {ty} has no axis {axis}")))
    }

    /// An attribute that the op must have.
    pub fn attr(&self, name: &str) -> Attr {
        self.op.attr(name).expect("the op has been verified")
    }

    /// Whether a boolean attribute is there and true.
    pub fn flag(&self, name: &str) -> bool {
        self.op.attr(name).and_then(Attr::as_bool) == Some(true)
    }

    /// Whether an attribute is this case of its enumeration. MLIR's C API shows only its spelling.
    pub fn is_case(&self, name: &str, case: &str) -> bool {
        self.op
            .attr(name)
            .is_some_and(|attr| attr.to_string().ends_with(&format!("<{case}>")))
    }
}
