//! Between sizes and the values of the program that hold them.
//!
//! The StableHLO frontend computes on the host what comes from constants and sizes alone, so the
//! ops that are written here never become kernels.

use super::bounds::Interval;
use super::dim::{Atom, Function};
use super::op::{Value, type_text};
use super::{Builder, Dim, Element, ElementType, Tensor};

const SCALAR: &str = "tensor<i64>";

impl Builder {
    /// A tensor whose sizes are known only where `shape` has them.
    pub(super) fn with_own_sizes<'g>(
        &'g self,
        value: Value,
        element: ElementType,
        shape: &[Option<Dim<'g>>],
    ) -> Tensor<'g> {
        let own = |axis: usize| {
            let size = self.op("get_dimension_size");
            let size = size.values(std::slice::from_ref(&value));
            let size = size.attribute("dimension", axis).value("tensor<i32>");
            self.held_in(self.arithmetic("convert", &[size]), Interval::SIZE, None)
        };
        let sizes = shape.iter().enumerate();
        let shape: Vec<_> = sizes
            .map(|(axis, size)| size.unwrap_or_else(|| own(axis)))
            .collect();
        self.tensor(value, element, &shape)
    }

    /// A tensor of `i64` with these elements.
    pub(super) fn gather_scalars(&self, numbers: &[Dim], shape: &[Dim]) -> Value {
        let as_vector = |number: &Dim| {
            let reshape = self.op("reshape").values(&[number.scalar()]);
            reshape.value("tensor<1xi64>")
        };
        let flat = match numbers {
            [only] if shape.is_empty() => return only.scalar(),
            [only] => as_vector(only),
            _ => (self.op("concatenate"))
                .values(&numbers.iter().map(as_vector).collect::<Vec<_>>())
                .attribute("dimension", 0)
                .value(type_text(ElementType::I64, &[Some(numbers.len() as i64)])),
        };
        match shape {
            [_] => flat,
            _ => (self.op("reshape").values(&[flat])).value(self.type_of(ElementType::I64, shape)),
        }
    }

    fn arithmetic(&self, name: &str, operands: &[Value]) -> Value {
        self.op(name).values(operands).value(SCALAR)
    }

    /// The operands are taken as they are stored, in older atoms. With equalities put in, one might
    /// contain this very atom.
    fn atom_scalar(&self, id: usize) -> Value {
        let data = self.atom(id);
        let (function, operands): (_, Vec<_>) = match &data.atom {
            Atom::Value(value) => return value.clone(),
            Atom::Of(function, ids) => (function, ids.iter().map(|&id| self.dim_at(id)).collect()),
        };
        let (left, right) = (operands[0], operands[1]);
        let binary = |name| self.arithmetic(name, &[left.stored_scalar(), right.stored_scalar()]);
        let select = |condition, then: Dim, otherwise: Dim| {
            self.arithmetic(
                "select",
                &[condition, then.stored_scalar(), otherwise.stored_scalar()],
            )
        };
        match function {
            Function::Product => binary("multiply"),
            Function::Quotient => self.floor_quotient(left, right),
            Function::Min => binary("minimum"),
            Function::Max => binary("maximum"),
            Function::Broadcast => select(left.compared("EQ", self.dim(1)), right, left),
            Function::IfLess => select(left.compared("LT", right), operands[2], operands[3]),
            Function::IfEqual => select(left.compared("EQ", right), operands[2], operands[3]),
        }
    }

    fn floor_quotient(&self, dividend: Dim, divisor: Dim) -> Value {
        let (zero, operands) = (
            self.dim(0),
            [dividend.stored_scalar(), divisor.stored_scalar()],
        );
        let mut quotient = self.arithmetic("divide", &operands);
        if !(dividend.at_least(0) && divisor.at_least(0)) {
            // StableHLO rounds towards zero: up, where the remainder is against the divisor's sign.
            let signs = [
                self.arithmetic("remainder", &operands),
                divisor.stored_scalar(),
            ]
            .map(|value| self.arithmetic("sign", &[value]));
            let against = self.arithmetic("multiply", &signs);
            let correction = self.arithmetic("minimum", &[against, zero.stored_scalar()]);
            quotient = self.arithmetic("add", &[quotient, correction]);
        }
        if divisor.differs(0) {
            return quotient;
        }
        let by_zero = divisor.compared("EQ", zero);
        self.arithmetic("select", &[by_zero, zero.stored_scalar(), quotient])
    }
}

impl Dim<'_> {
    /// The `tensor<i64>` that holds it.
    pub(super) fn scalar(self) -> Value {
        self.resolve().stored_scalar()
    }

    fn stored_scalar(self) -> Value {
        let b = self.builder;
        if let Some(value) = b.find(|block| block.scalars.get(&self.id).cloned()) {
            return value;
        }
        let constant = |number: i128| {
            let value = format!("dense<{}> : {SCALAR}", number as i64);
            b.op("constant").attribute("value", value).value(SCALAR)
        };
        let combine = |name: &'static str| move |left, right| b.arithmetic(name, &[left, right]);
        let term = |(monomial, factor): (&Vec<usize>, i128)| {
            let atoms = monomial.iter().map(|&id| b.atom_scalar(id));
            let factors = atoms.chain((factor != 1).then(|| constant(factor)));
            let product = factors.reduce(combine("multiply"));
            product.unwrap_or_else(|| constant(1))
        };
        let sum = self.stored().terms().map(term).reduce(combine("add"));
        let value = sum.unwrap_or_else(|| constant(0));
        b.with_block(|block| block.scalars.insert(self.id, value.clone()));
        value
    }

    pub(super) fn compared(self, direction: &str, other: Dim) -> Value {
        let direction = format!("#stablehlo<comparison_direction {direction}>");
        (self.builder.op("compare"))
            .values(&[self.stored_scalar(), other.stored_scalar()])
            .attribute("comparison_direction", direction)
            .value("tensor<i1>")
    }
}

impl<'g> Tensor<'g> {
    /// The one element, as a size. If it depends on data, the host waits for it.
    pub fn to_dim(self) -> Dim<'g> {
        let (least, greatest) = match self.element().limits() {
            Some(limits) if self.element().bits() < 64 => limits,
            _ => (Interval::I64.0, Interval::I64.1),
        };
        self.read(Interval(least, greatest), None)
    }

    /// The one element, which is a count of no more than `most` things.
    pub fn to_count(self, most: Dim<'g>) -> Dim<'g> {
        self.read(Interval(0, most.interval().1), Some(most + 1))
    }

    fn read(self, interval: Interval, limit: Option<Dim>) -> Dim<'g> {
        let (b, scalar) = (self.builder(), self.reshape(&[]).to(ElementType::I64));
        if let Some(known) = scalar.as_dims() {
            return known[0];
        }
        let element = b.op("tensor.extract").operands(&[scalar]).value("i64");
        let on_host = b.arithmetic("tensor.from_elements", &[element]);
        b.held_in(on_host, interval, limit)
    }
}
