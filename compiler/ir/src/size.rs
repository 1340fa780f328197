//! Sizes and offsets, which are constants or values.

use tenon_mlir::{Builder, Dim, Op, Scalar, Type, Value};

/// A size or an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Static(i64),
    /// A value of type `index`.
    Dynamic(Value),
}

impl From<i64> for Size {
    fn from(size: i64) -> Self {
        Self::Static(size)
    }
}

impl From<Value> for Size {
    fn from(value: Value) -> Self {
        value
            .constant_int()
            .map_or(Self::Dynamic(value), Self::Static)
    }
}

impl From<Scalar<'_>> for Size {
    fn from(scalar: Scalar<'_>) -> Self {
        scalar.to(scalar.b.index()).value.into()
    }
}

impl Size {
    /// Its number, if it is a constant.
    pub fn as_static(self) -> Dim {
        if let Self::Static(size) = self {
            Some(size)
        } else {
            None
        }
    }

    /// This size as a value of type `index`.
    pub fn scalar(self, b: &Builder) -> Scalar<'_> {
        match self {
            Self::Static(size) => b.idx(size),
            Self::Dynamic(value) => b.scalar(value),
        }
    }

    /// The sum. It builds an op only where constants do not settle it.
    pub fn plus(self, b: &Builder, other: impl Into<Size>) -> Self {
        match (self, other.into()) {
            (Self::Static(left), Self::Static(right)) => Self::Static(left.wrapping_add(right)),
            (Self::Static(0), size) | (size, Self::Static(0)) => size,
            (left, right) => (left.scalar(b) + right.scalar(b)).into(),
        }
    }

    /// The difference, built as a sum is.
    pub fn minus(self, b: &Builder, other: impl Into<Size>) -> Self {
        match other.into() {
            Self::Static(right) => self.plus(b, right.wrapping_neg()),
            right if right == self => Self::Static(0),
            right => (self.scalar(b) - right.scalar(b)).into(),
        }
    }

    /// The product, built as a sum is.
    pub fn times(self, b: &Builder, other: impl Into<Size>) -> Self {
        match (self, other.into()) {
            (Self::Static(left), Self::Static(right)) => Self::Static(left.wrapping_mul(right)),
            (Self::Static(0), _) | (_, Self::Static(0)) => Self::Static(0),
            (Self::Static(1), size) | (size, Self::Static(1)) => size,
            (left, right) => (left.scalar(b) * right.scalar(b)).into(),
        }
    }

    /// The product of all.
    pub fn product(b: &Builder, sizes: &[Size]) -> Self {
        sizes
            .iter()
            .fold(Self::Static(1), |product, &size| product.times(b, size))
    }

    /// The sizes of a value of type `ty`, given its dynamic ones in order.
    pub fn of_type(ty: Type, dynamic: &[Value]) -> Vec<Size> {
        let mut dynamic = dynamic.iter();
        let mut next = || Self::Dynamic(*dynamic.next().expect("a value for each dynamic size"));
        ty.shape()
            .into_iter()
            .map(|size| size.map_or_else(&mut next, Self::Static))
            .collect()
    }
}

/// The sizes of a static shape.
pub fn static_sizes(shape: &[i64]) -> Vec<Size> {
    shape.iter().copied().map(Size::Static).collect()
}

/// The shape of a tensor type with these sizes.
pub fn dims_of(sizes: &[Size]) -> Vec<Dim> {
    sizes.iter().map(|size| size.as_static()).collect()
}

/// The values among `sizes`.
pub fn dynamic_sizes(sizes: &[Size]) -> Vec<Value> {
    sizes
        .iter()
        .filter_map(|size| {
            if let Size::Dynamic(value) = *size {
                Some(value)
            } else {
                None
            }
        })
        .collect()
}

/// What stands for a dynamic entry in upstream's `static_...` attributes.
const DYNAMIC: i64 = i64::MIN;

pub(crate) fn static_entries(sizes: &[Size]) -> Vec<i64> {
    sizes
        .iter()
        .map(|size| size.as_static().unwrap_or(DYNAMIC))
        .collect()
}

/// Joins one of upstream's `static_...` attributes with its dynamic operands.
pub(crate) fn read_mixed(op: Op, attr: &str, dynamic: &[Value]) -> Vec<Size> {
    let mut dynamic = dynamic.iter().copied().map(Size::Dynamic);
    let entries = op
        .attr(attr)
        .and_then(|entries| entries.as_ints())
        .unwrap_or_default();
    entries
        .into_iter()
        .filter_map(|entry| {
            if entry == DYNAMIC {
                dynamic.next()
            } else {
                Some(entry.into())
            }
        })
        .collect()
}
