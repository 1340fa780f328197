//! Ops that work element by element. Their operands are broadcast as in NumPy.

use super::{Dim, Element, ElementType, Origin, Tensor};
use crate::error::Error;
use std::ops;

/// A tensor, or a number that takes the element type of the tensor that it meets.
pub trait Operand<'g>: Copy {
    fn beside(self, other: Tensor<'g>) -> Tensor<'g>;
}

impl<'g> Operand<'g> for Tensor<'g> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Tensor<'g>) -> Tensor<'g> {
        other.builder().scalar(other.element(), self)
    }
}

impl<'g> Operand<'g> for i64 {
    fn beside(self, other: Tensor<'g>) -> Tensor<'g> {
        other.builder().dim(self).beside(other)
    }
}

impl<'g> Operand<'g> for Dim<'g> {
    fn beside(self, other: Tensor<'g>) -> Tensor<'g> {
        self.to_tensor().to(other.element())
    }
}

macro_rules! functions {
    ($($method:ident $name:literal,)*) => {$(
        pub fn $method(self) -> Self {
            self.map($name)
        }
    )*};
}

macro_rules! comparisons {
    ($($method:ident $direction:literal,)*) => {$(
        pub fn $method(self, other: impl Operand<'g>) -> Self {
            self.compare($direction, other.beside(self))
        }
    )*};
}

impl<'g> Tensor<'g> {
    functions! {
        abs "abs",
        ceil "ceil",
        cos "cosine",
        erf "chlo.erf",
        exp "exponential",
        expm1 "exponential_minus_one",
        floor "floor",
        log "log",
        log1p "log_plus_one",
        round "round_nearest_even",
        sigmoid "logistic",
        sin "sine",
        sqrt "sqrt",
        tanh "tanh",
    }

    comparisons! {
        eq "EQ",
        ne "NE",
        lt "LT",
        le "LE",
        gt "GT",
        ge "GE",
    }

    /// A number as a tensor of rank 0 with this one's element type.
    pub fn like(self, number: impl Operand<'g>) -> Self {
        number.beside(self)
    }

    /// Applies a function of one element, by its name in StableHLO or CHLO.
    pub fn map(self, name: &str) -> Self {
        self.widely(|x| Self::apply(name, &[x], x.element()))
    }

    /// The same for a function of two.
    pub fn zip(self, name: &str, other: impl Operand<'g>) -> Self {
        let other = self.same_element(other.beside(self));
        let result = self.widely(|x| {
            Self::apply(
                name,
                &Self::broadcast_all(&[x, other.widened()]),
                x.element(),
            )
        });
        // Positions are often counted from an offset.
        match (name, self.element(), self.range(), other.range()) {
            ("add", ElementType::I64, Some(left), Some(right)) => {
                let range = [left[0] + right[0], left[1] + right[1]];
                let cannot_wrap = range[0].at_least(i64::MIN) && range[1].at_most(i64::MAX);
                result.with_range(cannot_wrap.then_some(range))
            }
            _ => result,
        }
    }

    pub fn min(self, other: impl Operand<'g>) -> Self {
        self.zip("minimum", other)
    }

    pub fn max(self, other: impl Operand<'g>) -> Self {
        self.zip("maximum", other)
    }

    pub fn clamp(self, least: impl Operand<'g>, greatest: impl Operand<'g>) -> Self {
        self.max(least).min(greatest)
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn is_finite(self) -> Self {
        self.to(self.element().widened()).abs().lt(f64::INFINITY)
    }

    /// The remainder of integers that has the divisor's sign.
    pub fn modulo(self, divisor: impl Operand<'g>) -> Self {
        let (divisor, rest) = (divisor.beside(self), self.zip("remainder", divisor));
        (rest.ne(0) & (rest.lt(0) ^ divisor.lt(0))).select(rest + divisor, rest)
    }

    /// `then` where this boolean is true, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl Operand<'g>) -> Self {
        let otherwise = then.same_element(otherwise.beside(then));
        let all = Self::broadcast_all(&[self, then, otherwise]);
        match self.element() {
            ElementType::I1 if self.is_all(1.0) => all[1],
            ElementType::I1 if self.is_all(0.0) => all[2],
            _ => Self::apply("select", &all, then.element()),
        }
    }

    /// Converts the elements. Integers wrap, and floats round to nearest.
    pub fn to(self, element: ElementType) -> Self {
        if element == self.element() {
            return self;
        }
        let fits = |range: &[Dim; 2]| {
            element.limits().is_some_and(|(least, greatest)| {
                range[0].interval().0 >= least && range[1].interval().1 <= greatest
            })
        };
        Self::apply("convert", &[self], element).with_range(self.range().filter(fits))
    }

    /// The same in `f32`, if it is a narrower float. A formula's result is taken before its
    /// rounding, so a chain of nodes rounds once, as in ONNX Runtime.
    pub fn widened(self) -> Self {
        (self.origin(Origin::Rounded)).unwrap_or_else(|| self.to(self.element().widened()))
    }

    /// Gives the result of a formula the type of its operands.
    pub fn rounded(self, element: ElementType) -> Self {
        match (self.element(), element) {
            (ElementType::F32, ElementType::F16 | ElementType::BF16) => {
                self.to(element).with_origin(Origin::Rounded, self)
            }
            _ => self.to(element),
        }
    }

    /// Computes a formula on narrow floats in `f32`.
    pub fn widely(self, formula: impl FnOnce(Self) -> Self) -> Self {
        formula(self.widened()).rounded(self.element())
    }

    /// The same bits, as a type of the same width.
    pub fn bitcast(self, element: ElementType) -> Self {
        Self::apply("bitcast_convert", &[self], element)
    }

    /// Complex numbers with these real parts.
    pub fn complex(self, imaginary: Self) -> Self {
        let element = match self.element() {
            ElementType::F64 => ElementType::ComplexF64,
            _ => ElementType::ComplexF32,
        };
        Self::apply("complex", &Self::broadcast_all(&[self, imaginary]), element)
    }

    /// The real and the imaginary parts.
    pub fn parts(self) -> [Self; 2] {
        let element = match self.element() {
            ElementType::ComplexF64 => ElementType::F64,
            _ => ElementType::F32,
        };
        ["real", "imag"].map(|name| Self::apply(name, &[self], element))
    }

    pub fn broadcast_all(tensors: &[Self]) -> Vec<Self> {
        let shapes: Vec<_> = tensors.iter().map(|tensor| tensor.shape()).collect();
        let shape = tensors[0].builder().broadcast_shapes(&shapes);
        tensors.iter().map(|x| x.broadcast_to(&shape)).collect()
    }

    /// Demands that `other` has this one's element type.
    pub(super) fn same_element(self, other: Self) -> Self {
        if self.element() != other.element() {
            let [left, right] = [self, other].map(|tensor| tensor.element().name());
            let why = format!("elements of {left} and of {right} must have one type");
            self.builder().fail(Error::invalid(why));
        }
        other.to(self.element())
    }

    fn compare(self, direction: &str, other: Self) -> Self {
        let operands = Self::broadcast_all(&[self, self.same_element(other)]);
        Self::fold(direction, &operands, ElementType::I1).unwrap_or_else(|| {
            let direction = format!("#stablehlo<comparison_direction {direction}>");
            (self.builder().op("compare").operands(&operands))
                .attribute("comparison_direction", direction)
                .result(ElementType::I1, &operands[0].shape())
        })
    }

    fn apply(name: &str, operands: &[Self], element: ElementType) -> Self {
        Self::fold(name, operands, element).unwrap_or_else(|| {
            let op = operands[0].builder().op(name).operands(operands);
            op.result(element, &operands[0].shape())
        })
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $name:literal,)*) => {$(
        impl<'g, T: Operand<'g>> ops::$trait<T> for Tensor<'g> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.zip($name, other)
            }
        }

        impl<'g> ops::$trait<Tensor<'g>> for f64 {
            type Output = Tensor<'g>;
            fn $method(self, other: Tensor<'g>) -> Tensor<'g> {
                other.like(self).zip($name, other)
            }
        }
    )*};
}

operators! {
    Add add "add",
    Sub sub "subtract",
    Mul mul "multiply",
    Div div "divide",
    BitAnd bitand "and",
    BitOr bitor "or",
    BitXor bitxor "xor",
    Shl shl "shift_left",
    Shr shr "shift_right_logical",
}

impl ops::Neg for Tensor<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map("negate")
    }
}

impl ops::Not for Tensor<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.map("not")
    }
}
