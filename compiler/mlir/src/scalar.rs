//! Numbers with operators, so that a lowering reads like its formula.

use crate::{Builder, Dense, FloatPredicate, IntPredicate, Predicate, Type, TypeKind, Value};
use std::ops;

/// A number, or a vector of numbers, on a builder. Each operation picks the op of `arith`, `math`
/// or `complex` for its type, and a Rust literal on either side becomes a constant of that type.
///
/// Integers are signless in the IR. They count as signed unless marked [`Self::unsigned`], and a
/// result keeps the mark of the left operand. An `i1` is always unsigned.
#[derive(Clone, Copy)]
pub struct Scalar<'b> {
    pub b: &'b Builder,
    pub value: Value,
    unsigned: bool,
}

/// What can stand beside a [`Scalar`]: another one, a value, or a literal.
pub trait IntoScalar {
    fn beside(self, other: Scalar<'_>) -> Value;
}

impl IntoScalar for Scalar<'_> {
    fn beside(self, _: Scalar<'_>) -> Value {
        self.value
    }
}

impl IntoScalar for Value {
    fn beside(self, _: Scalar<'_>) -> Value {
        self
    }
}

impl IntoScalar for f64 {
    fn beside(self, other: Scalar<'_>) -> Value {
        other.b.float_of(other.ty(), self).value
    }
}

impl IntoScalar for i64 {
    fn beside(self, other: Scalar<'_>) -> Value {
        other.b.int_of(other.ty(), self).value
    }
}

impl Builder {
    /// A value with operators, as a signed number unless it is an `i1`.
    pub fn scalar(&self, value: Value) -> Scalar<'_> {
        Scalar {
            b: self,
            value,
            unsigned: value.ty().element().is_bool(),
        }
    }

    /// A constant of type `index`.
    pub fn idx(&self, value: i64) -> Scalar<'_> {
        self.int_of(self.index(), value)
    }

    /// An integer as a constant of any type of number, or vector of them.
    pub fn int_of(&self, ty: Type, value: i64) -> Scalar<'_> {
        match ty.element().kind() {
            TypeKind::Float(_) | TypeKind::Complex(_) => self.float_of(ty, value as f64),
            _ => self.repeated(ty, ty.element().int_attr(value)),
        }
    }

    /// A constant of a float or complex type, or a vector of floats.
    pub fn float_of(&self, ty: Type, value: f64) -> Scalar<'_> {
        match ty.kind() {
            TypeKind::Complex(part) => self.float_of(part, value).with_imag(0.0),
            _ => self.repeated(ty, ty.element().float_attr(value)),
        }
    }

    fn repeated(&self, ty: Type, element: crate::Attr) -> Scalar<'_> {
        self.scalar(self.constant(if ty == element.ty() {
            element
        } else {
            Dense::splat(ty, element).attr()
        }))
    }
}

/// Functions of one operand: the method, the op for floats, and the op for complex numbers.
macro_rules! functions {
    ($($method:ident: $float:literal $(, $complex:literal)?;)*) => {$(
        pub fn $method(self) -> Self {
            $(if self.is_complex() { return self.call($complex, &[]); })?
            self.call($float, &[])
        }
    )*};
}

/// Comparisons: the method, and `arith`'s predicate for floats, signed integers and unsigned ones.
macro_rules! comparisons {
    ($($(#[$doc:meta])* $method:ident: $float:ident, $signed:ident, $unsigned:ident;)*) => {$(
        $(#[$doc])*
        pub fn $method(self, other: impl IntoScalar) -> Self {
            let integer = if self.unsigned { IntPredicate::$unsigned } else { IntPredicate::$signed };
            if self.is_float() { self.compare(FloatPredicate::$float, other) } else { self.compare(integer, other) }
        }
    )*};
}

impl<'b> Scalar<'b> {
    /// The type of its value.
    pub fn ty(self) -> Type {
        self.value.ty()
    }

    /// Whether it is a real float, or a vector of those.
    pub fn is_float(self) -> bool {
        self.ty().element().is_float()
    }

    /// Whether it is a complex number.
    pub fn is_complex(self) -> bool {
        self.ty().is_complex()
    }

    /// Whether it counts as unsigned.
    pub fn is_unsigned(self) -> bool {
        self.unsigned
    }

    /// The width of one element.
    pub fn bits(self) -> u32 {
        self.ty().element().bits().expect("a scalar is a number")
    }

    /// The same value, counted as unsigned.
    pub fn unsigned(self) -> Self {
        self.unsigned_if(true)
    }

    /// The same value, counted as signed.
    pub fn signed(self) -> Self {
        self.unsigned_if(false)
    }

    /// The same value, with this signedness.
    pub fn unsigned_if(self, unsigned: bool) -> Self {
        Self {
            unsigned: unsigned || self.ty().element().is_bool(),
            ..self
        }
    }

    /// A literal, or another value, with this one's type and signedness.
    pub fn like(self, other: impl IntoScalar) -> Self {
        Self {
            value: other.beside(self),
            ..self
        }
    }

    /// Any op that takes this value and `others`, and gives one of the same type.
    pub fn call(self, name: &str, others: &[Value]) -> Self {
        Self {
            value: self
                .b
                .apply(name, &[&[self.value], others].concat(), self.ty()),
            ..self
        }
    }

    functions! {
        exp: "math.exp", "complex.exp";
        expm1: "math.expm1", "complex.expm1";
        log: "math.log", "complex.log";
        log1p: "math.log1p", "complex.log1p";
        sqrt: "math.sqrt", "complex.sqrt";
        rsqrt: "math.rsqrt", "complex.rsqrt";
        sin: "math.sin", "complex.sin";
        cos: "math.cos", "complex.cos";
        tan: "math.tan", "complex.tan";
        tanh: "math.tanh", "complex.tanh";
        asin: "math.asin";
        acos: "math.acos";
        atan: "math.atan";
        sinh: "math.sinh";
        cosh: "math.cosh";
        asinh: "math.asinh";
        acosh: "math.acosh";
        atanh: "math.atanh";
        cbrt: "math.cbrt";
        erf: "math.erf";
        erfc: "math.erfc";
        floor: "math.floor";
        ceil: "math.ceil";
        trunc: "math.trunc";
        round: "math.round";
        round_even: "math.roundeven";
        leading_zeros: "math.ctlz";
        count_ones: "math.ctpop";
    }

    /// The magnitude, which for a complex number is real.
    pub fn abs(self) -> Self {
        if self.is_complex() {
            self.part("complex.abs")
        } else {
            self.call(
                if self.is_float() {
                    "math.absf"
                } else {
                    "math.absi"
                },
                &[],
            )
        }
    }

    /// This to the power of `exponent`.
    pub fn pow(self, exponent: impl IntoScalar) -> Self {
        self.binary(
            exponent,
            ["math.powf", "math.ipowi", "math.ipowi", "complex.pow"],
        )
    }

    /// The angle of the point whose `y` this is.
    pub fn atan2(self, x: impl IntoScalar) -> Self {
        self.binary(x, ["math.atan2", "", "", "complex.atan2"])
    }

    /// This magnitude, with the sign of `sign`.
    pub fn copysign(self, sign: impl IntoScalar) -> Self {
        self.binary(sign, ["math.copysign", "", "", ""])
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl IntoScalar, addend: impl IntoScalar) -> Self {
        self.call("math.fma", &[factor.beside(self), addend.beside(self)])
    }

    /// The smaller one. For floats, a NaN spreads and -0 is below +0.
    pub fn min(self, other: impl IntoScalar) -> Self {
        self.binary(other, ["arith.minimumf", "arith.minsi", "arith.minui", ""])
    }

    /// The larger one. For floats, a NaN spreads and -0 is below +0.
    pub fn max(self, other: impl IntoScalar) -> Self {
        self.binary(other, ["arith.maximumf", "arith.maxsi", "arith.maxui", ""])
    }

    comparisons! {
        eq: Oeq, Eq, Eq;
        /// True also where either is a NaN.
        ne: Une, Ne, Ne;
        lt: Olt, Slt, Ult;
        le: Ole, Sle, Ule;
        gt: Ogt, Sgt, Ugt;
        ge: Oge, Sge, Uge;
    }

    /// Whether it is a NaN, which no integer is.
    pub fn is_nan(self) -> Self {
        if self.is_float() {
            self.compare(FloatPredicate::Uno, self)
        } else {
            self.ne(self)
        }
    }

    /// `then` where this condition holds, and else `otherwise`.
    pub fn select(self, then: Scalar<'b>, otherwise: impl IntoScalar) -> Self {
        let operands = [self.value, then.value, otherwise.beside(then)];
        Self {
            value: self.b.apply("arith.select", &operands, then.ty()),
            ..then
        }
    }

    /// The real part; a real number is its own.
    pub fn real(self) -> Self {
        if self.is_complex() {
            self.part("complex.re")
        } else {
            self
        }
    }

    /// The imaginary part; a real number's is zero.
    pub fn imag(self) -> Self {
        if self.is_complex() {
            self.part("complex.im")
        } else {
            self.like(0)
        }
    }

    /// The complex number with this real part.
    pub fn with_imag(self, imag: impl IntoScalar) -> Self {
        self.b.scalar(self.b.apply(
            "complex.create",
            &[self.value, imag.beside(self)],
            self.ty().complex(),
        ))
    }

    /// The same bits as another element type of this width.
    pub fn bitcast(self, element: Type) -> Self {
        self.cast("arith.bitcast", element)
    }

    /// Converts to another integer, index or float type with `arith`'s own rules: integers extend
    /// by their signedness or lose their high bits, floats round to nearest, and a float must fit
    /// the signed integer that it becomes.
    pub fn to(self, element: Type) -> Self {
        use TypeKind::{Float, Index, Integer};
        let pick = |signed, unsigned| if self.unsigned { unsigned } else { signed };
        let name = match (self.ty().element().kind(), element.kind()) {
            (from, to) if from == to => return self,
            (Index, Integer(..)) | (Integer(..), Index) => {
                pick("arith.index_cast", "arith.index_castui")
            }
            (Index, _) | (_, Index) => return self.to(self.b.int(64)).to(element),
            (Integer(from, _), Integer(to, _)) if from < to => pick("arith.extsi", "arith.extui"),
            (Integer(..), Integer(..)) => "arith.trunci",
            (Integer(..), Float(_)) => pick("arith.sitofp", "arith.uitofp"),
            (Float(_), Integer(..)) => "arith.fptosi",
            (Float(from), Float(to)) if from.bits() == to.bits() => {
                return self.to(self.b.f32()).to(element);
            }
            (Float(from), Float(to)) if from.bits() < to.bits() => "arith.extf",
            (Float(_), Float(_)) => "arith.truncf",
            _ => panic!("no conversion from {} to {element}", self.ty()),
        };
        self.cast(name, element)
            .unsigned_if(self.unsigned && !self.ty().element().is_bool())
    }

    /// Any op that takes this value and gives as many elements of another type.
    pub fn cast(self, name: &str, element: Type) -> Self {
        let ty = self.ty().with_element(element);
        if ty == self.ty() {
            self
        } else {
            self.b.scalar(self.b.apply(name, &[self.value], ty))
        }
    }

    fn part(self, name: &str) -> Self {
        self.b
            .scalar(self.b.apply(name, &[self.value], self.ty().real()))
    }

    /// `names` are the ops for floats, signed integers, unsigned integers and complex numbers.
    fn binary(self, other: impl IntoScalar, names: [&str; 4]) -> Self {
        let name = match self.ty().element().kind() {
            TypeKind::Float(_) => names[0],
            TypeKind::Complex(_) => names[3],
            _ => names[1 + usize::from(self.unsigned)],
        };
        assert!(!name.is_empty(), "none of {names:?} takes {}", self.ty());
        self.call(name, &[other.beside(self)])
    }

    fn compare<P: Predicate>(self, predicate: P, other: impl IntoScalar) -> Self {
        let op = self
            .b
            .op(P::OP)
            .operands(&[self.value, other.beside(self)])
            .attrs(&[predicate.attr(self.b.ctx())]);
        self.b
            .scalar(op.value(self.ty().with_element(self.b.bool())))
    }
}

macro_rules! operators {
    ($($operator:ident::$method:ident: $names:expr;)*) => {$(
        impl<'b, T: IntoScalar> ops::$operator<T> for Scalar<'b> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(other, $names)
            }
        }

        impl<'b> ops::$operator<Scalar<'b>> for f64 {
            type Output = Scalar<'b>;
            fn $method(self, other: Scalar<'b>) -> Scalar<'b> {
                other.like(self).binary(other, $names)
            }
        }

        impl<'b> ops::$operator<Scalar<'b>> for i64 {
            type Output = Scalar<'b>;
            fn $method(self, other: Scalar<'b>) -> Scalar<'b> {
                other.like(self).binary(other, $names)
            }
        }
    )*};
}

operators! {
    Add::add: ["arith.addf", "arith.addi", "arith.addi", "complex.add"];
    Sub::sub: ["arith.subf", "arith.subi", "arith.subi", "complex.sub"];
    Mul::mul: ["arith.mulf", "arith.muli", "arith.muli", "complex.mul"];
    Div::div: ["arith.divf", "arith.divsi", "arith.divui", "complex.div"];
    Rem::rem: ["arith.remf", "arith.remsi", "arith.remui", ""];
    BitAnd::bitand: ["", "arith.andi", "arith.andi", ""];
    BitOr::bitor: ["", "arith.ori", "arith.ori", ""];
    BitXor::bitxor: ["", "arith.xori", "arith.xori", ""];
    Shl::shl: ["", "arith.shli", "arith.shli", ""];
    Shr::shr: ["", "arith.shrsi", "arith.shrui", ""];
}

impl ops::Neg for Scalar<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        match self.ty().element().kind() {
            TypeKind::Float(_) => self.call("arith.negf", &[]),
            TypeKind::Complex(_) => self.call("complex.neg", &[]),
            _ => 0 - self,
        }
    }
}

impl ops::Not for Scalar<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self ^ -1
    }
}
