//! Affine maps, as plain data.

use crate::handle::count;
use crate::{Attr, Ctx};
use mlir_sys::MlirAffineExpr;
use std::ops::{Add, Mul, Sub};

/// An expression in the dimensions and symbols of a map.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Affine {
    Constant(i64),
    Dim(usize),
    Symbol(usize),
    Add(Box<Affine>, Box<Affine>),
    Mul(Box<Affine>, Box<Affine>),
    FloorDiv(Box<Affine>, Box<Affine>),
    CeilDiv(Box<Affine>, Box<Affine>),
    Mod(Box<Affine>, Box<Affine>),
}

/// A function from so many dimensions and symbols to some integers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AffineMap {
    pub dims: usize,
    pub symbols: usize,
    pub results: Vec<Affine>,
}

impl AffineMap {
    /// A map with no symbols.
    pub fn new(dims: usize, results: impl IntoIterator<Item = Affine>) -> Self {
        Self {
            dims,
            symbols: 0,
            results: results.into_iter().collect(),
        }
    }

    /// The map whose results are its dimensions, in order.
    pub fn identity(dims: usize) -> Self {
        Self::select(dims, 0..dims)
    }

    /// The map whose results are the dimensions `chosen`.
    pub fn select(dims: usize, chosen: impl IntoIterator<Item = usize>) -> Self {
        Self::new(dims, chosen.into_iter().map(Affine::Dim))
    }

    /// The dimensions that the results are, if each is a plain one.
    pub fn selected(&self) -> Option<Vec<usize>> {
        self.results.iter().map(Affine::as_dim).collect()
    }

    /// Whether its results are its dimensions, in order.
    pub fn is_identity(&self) -> bool {
        *self == Self::identity(self.dims)
    }

    /// Whether dimension `dim` occurs in it.
    pub fn uses(&self, dim: usize) -> bool {
        self.results.iter().any(|result| result.uses(dim))
    }

    /// This map applied to the results of `inner`.
    pub fn after(&self, inner: &AffineMap) -> Self {
        Self::new(
            inner.dims,
            self.results
                .iter()
                .map(|result| result.substitute(&inner.results)),
        )
    }

    /// This map as an attribute.
    pub fn attr(&self, ctx: Ctx) -> Attr {
        let mut results: Vec<_> = self
            .results
            .iter()
            .map(|result| result.to_raw(ctx))
            .collect();
        let (dims, symbols) = (self.dims as isize, self.symbols as isize);
        let map = mlir!(mlirAffineMapGet(
            ctx.0,
            dims,
            symbols,
            count(&results),
            results.as_mut_ptr()
        ));
        Attr(mlir!(mlirAffineMapAttrGet(map)))
    }
}

impl Attr {
    /// The map of an `affine_map<...>`.
    pub fn as_map(self) -> Option<AffineMap> {
        mlir!(mlirAttributeIsAAffineMap(self.0)).then(|| {
            let map = mlir!(mlirAffineMapAttrGetValue(self.0));
            let results = 0..mlir!(mlirAffineMapGetNumResults(map));
            AffineMap {
                dims: mlir!(mlirAffineMapGetNumDims(map)) as usize,
                symbols: mlir!(mlirAffineMapGetNumSymbols(map)) as usize,
                results: results
                    .map(|at| Affine::from_raw(mlir!(mlirAffineMapGetResult(map, at))))
                    .collect(),
            }
        })
    }
}

impl Affine {
    /// The dimension that it is, if it is no more than that.
    pub fn as_dim(&self) -> Option<usize> {
        if let Self::Dim(dim) = *self {
            Some(dim)
        } else {
            None
        }
    }

    /// The quotient, rounded down.
    pub fn floor_div(self, divisor: impl Into<Affine>) -> Self {
        Self::FloorDiv(self.into(), divisor.into().into())
    }

    /// The remainder, which is not negative.
    pub fn modulo(self, divisor: impl Into<Affine>) -> Self {
        Self::Mod(self.into(), divisor.into().into())
    }

    /// Whether dimension `dim` occurs in it.
    pub fn uses(&self, dim: usize) -> bool {
        match self {
            Self::Constant(_) | Self::Symbol(_) => false,
            Self::Dim(position) => *position == dim,
            Self::Add(a, b)
            | Self::Mul(a, b)
            | Self::FloorDiv(a, b)
            | Self::CeilDiv(a, b)
            | Self::Mod(a, b) => a.uses(dim) || b.uses(dim),
        }
    }

    /// This expression with `dims[i]` in place of dimension `i`.
    pub fn substitute(&self, dims: &[Affine]) -> Self {
        let go = |part: &Affine| Box::new(part.substitute(dims));
        match self {
            Self::Constant(_) | Self::Symbol(_) => self.clone(),
            Self::Dim(dim) => dims[*dim].clone(),
            Self::Add(a, b) => Self::Add(go(a), go(b)),
            Self::Mul(a, b) => Self::Mul(go(a), go(b)),
            Self::FloorDiv(a, b) => Self::FloorDiv(go(a), go(b)),
            Self::CeilDiv(a, b) => Self::CeilDiv(go(a), go(b)),
            Self::Mod(a, b) => Self::Mod(go(a), go(b)),
        }
    }

    fn to_raw(&self, ctx: Ctx) -> MlirAffineExpr {
        match self {
            Self::Constant(value) => mlir!(mlirAffineConstantExprGet(ctx.0, *value)),
            Self::Dim(at) => mlir!(mlirAffineDimExprGet(ctx.0, *at as isize)),
            Self::Symbol(at) => mlir!(mlirAffineSymbolExprGet(ctx.0, *at as isize)),
            Self::Add(a, b) => mlir!(mlirAffineAddExprGet(a.to_raw(ctx), b.to_raw(ctx))),
            Self::Mul(a, b) => mlir!(mlirAffineMulExprGet(a.to_raw(ctx), b.to_raw(ctx))),
            Self::FloorDiv(a, b) => mlir!(mlirAffineFloorDivExprGet(a.to_raw(ctx), b.to_raw(ctx))),
            Self::CeilDiv(a, b) => mlir!(mlirAffineCeilDivExprGet(a.to_raw(ctx), b.to_raw(ctx))),
            Self::Mod(a, b) => mlir!(mlirAffineModExprGet(a.to_raw(ctx), b.to_raw(ctx))),
        }
    }

    fn from_raw(raw: MlirAffineExpr) -> Self {
        if mlir!(mlirAffineExprIsAConstant(raw)) {
            return Self::Constant(mlir!(mlirAffineConstantExprGetValue(raw)));
        } else if mlir!(mlirAffineExprIsADim(raw)) {
            return Self::Dim(mlir!(mlirAffineDimExprGetPosition(raw)) as usize);
        } else if mlir!(mlirAffineExprIsASymbol(raw)) {
            return Self::Symbol(mlir!(mlirAffineSymbolExprGetPosition(raw)) as usize);
        }
        let a = Self::from_raw(mlir!(mlirAffineBinaryOpExprGetLHS(raw))).into();
        let b = Self::from_raw(mlir!(mlirAffineBinaryOpExprGetRHS(raw))).into();
        if mlir!(mlirAffineExprIsAAdd(raw)) {
            Self::Add(a, b)
        } else if mlir!(mlirAffineExprIsAMul(raw)) {
            Self::Mul(a, b)
        } else if mlir!(mlirAffineExprIsAFloorDiv(raw)) {
            Self::FloorDiv(a, b)
        } else if mlir!(mlirAffineExprIsACeilDiv(raw)) {
            Self::CeilDiv(a, b)
        } else {
            Self::Mod(a, b)
        }
    }
}

impl From<i64> for Affine {
    fn from(value: i64) -> Self {
        Self::Constant(value)
    }
}

impl<T: Into<Affine>> Add<T> for Affine {
    type Output = Self;
    fn add(self, other: T) -> Self {
        Self::Add(self.into(), other.into().into())
    }
}

impl<T: Into<Affine>> Mul<T> for Affine {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        Self::Mul(self.into(), other.into().into())
    }
}

impl<T: Into<Affine>> Sub<T> for Affine {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        self.add(other.into().mul(-1))
    }
}
