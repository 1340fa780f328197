//! Types, and a plain view of them to match on.

use crate::Ctx;
use crate::handle::count;

handle! {
    /// An MLIR type.
    Type(MlirType)
}
printed_by!(Type, mlirTypePrint);

/// The size of a dimension. `None` is dynamic.
pub type Dim = Option<i64>;

/// What a type is, one level deep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    Index,
    Integer(u32, Signedness),
    Float(FloatKind),
    /// Holds the type of each part.
    Complex(Type),
    /// A ranked tensor.
    Tensor,
    Vector,
    MemRef,
    Tuple,
    Function,
    Other,
}

/// Whether an integer type is spelled `i`, `si` or `ui`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signedness {
    Signless,
    Signed,
    Unsigned,
}

macro_rules! float_kinds {
    ($($kind:ident: $bits:literal, $is:ident, $get:ident;)*) => {
        /// The floating-point formats that tensors may hold.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum FloatKind { $($kind),* }

        impl FloatKind {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The width of one number.
            pub fn bits(self) -> u32 {
                match self { $(Self::$kind => $bits),* }
            }

            fn of(ty: Type) -> Option<Self> {
                $(if mlir!($is(ty.0)) { return Some(Self::$kind); })*
                None
            }
        }

        impl Ctx {
            /// A float type.
            pub fn float(self, kind: FloatKind) -> Type {
                Type(match kind { $(FloatKind::$kind => mlir!($get(self.0))),* })
            }
        }
    };
}

float_kinds! {
    F32: 32, mlirTypeIsAF32, mlirF32TypeGet;
    F64: 64, mlirTypeIsAF64, mlirF64TypeGet;
    F16: 16, mlirTypeIsAF16, mlirF16TypeGet;
    BF16: 16, mlirTypeIsABF16, mlirBF16TypeGet;
    F8E3M4: 8, mlirTypeIsAFloat8E3M4, mlirFloat8E3M4TypeGet;
    F8E4M3: 8, mlirTypeIsAFloat8E4M3, mlirFloat8E4M3TypeGet;
    F8E4M3FN: 8, mlirTypeIsAFloat8E4M3FN, mlirFloat8E4M3FNTypeGet;
    F8E4M3FNUZ: 8, mlirTypeIsAFloat8E4M3FNUZ, mlirFloat8E4M3FNUZTypeGet;
    F8E4M3B11FNUZ: 8, mlirTypeIsAFloat8E4M3B11FNUZ, mlirFloat8E4M3B11FNUZTypeGet;
    F8E5M2: 8, mlirTypeIsAFloat8E5M2, mlirFloat8E5M2TypeGet;
    F8E5M2FNUZ: 8, mlirTypeIsAFloat8E5M2FNUZ, mlirFloat8E5M2FNUZTypeGet;
    F8E8M0FNU: 8, mlirTypeIsAFloat8E8M0FNU, mlirFloat8E8M0FNUTypeGet;
    F6E2M3FN: 6, mlirTypeIsAFloat6E2M3FN, mlirFloat6E2M3FNTypeGet;
    F6E3M2FN: 6, mlirTypeIsAFloat6E3M2FN, mlirFloat6E3M2FNTypeGet;
    F4E2M1FN: 4, mlirTypeIsAFloat4E2M1FN, mlirFloat4E2M1FNTypeGet;
}

impl Ctx {
    /// `index`
    pub fn index(self) -> Type {
        Type(mlir!(mlirIndexTypeGet(self.0)))
    }

    /// A signless integer type.
    pub fn int(self, bits: u32) -> Type {
        Type(mlir!(mlirIntegerTypeGet(self.0, bits)))
    }

    /// An unsigned integer type.
    pub fn uint(self, bits: u32) -> Type {
        Type(mlir!(mlirIntegerTypeUnsignedGet(self.0, bits)))
    }

    /// `i1`
    pub fn bool(self) -> Type {
        self.int(1)
    }

    /// `f32`
    pub fn f32(self) -> Type {
        self.float(FloatKind::F32)
    }

    /// `f64`
    pub fn f64(self) -> Type {
        self.float(FloatKind::F64)
    }

    /// A type of `dialect` that is kept as its text.
    pub fn opaque_type(self, dialect: &str, text: &str) -> Type {
        Type(mlir!(mlirOpaqueTypeGet(
            self.0,
            crate::string_ref(dialect),
            crate::string_ref(text)
        )))
    }

    /// `tuple<...>`
    pub fn tuple(self, members: &[Type]) -> Type {
        Type(mlir!(mlirTupleTypeGet(
            self.0,
            count(members),
            members.as_ptr().cast()
        )))
    }

    /// `(inputs) -> results`
    pub fn function(self, inputs: &[Type], results: &[Type]) -> Type {
        let (input_types, result_types) = (inputs.as_ptr().cast(), results.as_ptr().cast());
        Type(mlir!(mlirFunctionTypeGet(
            self.0,
            count(inputs),
            input_types,
            count(results),
            result_types
        )))
    }
}

impl Type {
    /// The context that owns it.
    pub fn ctx(self) -> Ctx {
        Ctx(mlir!(mlirTypeGetContext(self.0)))
    }

    /// What it is, to match on.
    pub fn kind(self) -> TypeKind {
        if mlir!(mlirTypeIsARankedTensor(self.0)) {
            TypeKind::Tensor
        } else if mlir!(mlirTypeIsAIndex(self.0)) {
            TypeKind::Index
        } else if mlir!(mlirTypeIsAInteger(self.0)) {
            let signedness = if mlir!(mlirIntegerTypeIsSignless(self.0)) {
                Signedness::Signless
            } else if mlir!(mlirIntegerTypeIsSigned(self.0)) {
                Signedness::Signed
            } else {
                Signedness::Unsigned
            };
            TypeKind::Integer(mlir!(mlirIntegerTypeGetWidth(self.0)), signedness)
        } else if mlir!(mlirTypeIsAVector(self.0)) {
            TypeKind::Vector
        } else if mlir!(mlirTypeIsAMemRef(self.0)) {
            TypeKind::MemRef
        } else if let Some(kind) = FloatKind::of(self) {
            TypeKind::Float(kind)
        } else if mlir!(mlirTypeIsAComplex(self.0)) {
            TypeKind::Complex(Self(mlir!(mlirComplexTypeGetElementType(self.0))))
        } else if mlir!(mlirTypeIsATuple(self.0)) {
            TypeKind::Tuple
        } else if mlir!(mlirTypeIsAFunction(self.0)) {
            TypeKind::Function
        } else {
            TypeKind::Other
        }
    }

    /// The dialect that defines this type.
    pub fn dialect(self) -> &'static str {
        if let Some((dialect, _)) = self.as_opaque() {
            return dialect;
        }
        let dialect = mlir!(mlirTypeGetDialect(self.0));
        crate::handle::interned(mlir!(mlirDialectGetNamespace(dialect)))
    }

    /// The dialect and the text of a type that is kept as text.
    pub fn as_opaque(self) -> Option<(&'static str, &'static str)> {
        mlir!(mlirTypeIsAOpaque(self.0)).then(|| {
            let (dialect, text) = (
                mlir!(mlirOpaqueTypeGetDialectNamespace(self.0)),
                mlir!(mlirOpaqueTypeGetData(self.0)),
            );
            (
                crate::handle::interned(dialect),
                crate::handle::interned(text),
            )
        })
    }

    /// Whether this is a ranked tensor.
    pub fn is_tensor(self) -> bool {
        mlir!(mlirTypeIsARankedTensor(self.0))
    }

    /// Whether this is a `tensor<*x...>`.
    pub fn is_unranked_tensor(self) -> bool {
        mlir!(mlirTypeIsAUnrankedTensor(self.0))
    }

    /// The attribute that follows a ranked tensor's element type.
    pub fn encoding(self) -> Option<crate::Attr> {
        self.is_tensor()
            .then(|| crate::Attr::checked(mlir!(mlirRankedTensorTypeGetEncoding(self.0))))?
    }

    /// Whether this is `index`.
    pub fn is_index(self) -> bool {
        mlir!(mlirTypeIsAIndex(self.0))
    }

    /// Whether this is an integer type of any signedness, `i1` included.
    pub fn is_integer(self) -> bool {
        mlir!(mlirTypeIsAInteger(self.0))
    }

    /// Whether this is an integer type of one bit.
    pub fn is_bool(self) -> bool {
        matches!(self.kind(), TypeKind::Integer(1, _))
    }

    /// Whether this is an integer type that is spelled `ui`.
    pub fn is_unsigned(self) -> bool {
        matches!(self.kind(), TypeKind::Integer(_, Signedness::Unsigned))
    }

    /// Whether this is a float type, of any format that MLIR knows.
    pub fn is_float(self) -> bool {
        mlir!(mlirTypeIsAFloat(self.0))
    }

    /// Whether this is a `complex<...>`.
    pub fn is_complex(self) -> bool {
        mlir!(mlirTypeIsAComplex(self.0))
    }

    /// The width of a number, with 64 for `index` and both parts of a complex one. Other types have
    /// none.
    pub fn bits(self) -> Option<u32> {
        match self.kind() {
            TypeKind::Index => Some(64),
            TypeKind::Integer(bits, _) => Some(bits),
            TypeKind::Float(kind) => Some(kind.bits()),
            TypeKind::Complex(part) => part.bits().map(|bits| 2 * bits),
            _ => None,
        }
    }

    /// The bytes that one number takes in memory: at least one.
    pub fn bytes(self) -> usize {
        self.bits()
            .unwrap_or_else(|| panic!("{self} is not a number"))
            .div_ceil(8) as usize
    }

    /// A complex type with parts of this type.
    pub fn complex(self) -> Type {
        Self(mlir!(mlirComplexTypeGet(self.0)))
    }

    /// The type of a complex number's parts, or else this type.
    pub fn real(self) -> Type {
        if let TypeKind::Complex(part) = self.kind() {
            part
        } else {
            self
        }
    }

    /// A ranked tensor of this element type.
    pub fn tensor(self, shape: &[Dim]) -> Type {
        let (shape, none) = (raw_shape(shape), mlir!(mlirAttributeGetNull()));
        Self(mlir!(mlirRankedTensorTypeGet(
            count(&shape),
            shape.as_ptr(),
            self.0,
            none
        )))
    }

    /// A tensor of this element type whose sizes are all known.
    pub fn static_tensor(self, shape: &[i64]) -> Type {
        self.tensor(&shape.iter().copied().map(Some).collect::<Vec<_>>())
    }

    /// A vector of this element type.
    pub fn vector(self, lanes: usize) -> Type {
        Self(mlir!(mlirVectorTypeGet(1, &(lanes as i64), self.0)))
    }

    /// A flat buffer of this element type: `memref<?xT>`.
    pub fn buffer(self) -> Type {
        let (shape, none) = (raw_shape(&[None]), mlir!(mlirAttributeGetNull()));
        Self(mlir!(mlirMemRefTypeContiguousGet(
            self.0,
            1,
            shape.as_ptr(),
            none
        )))
    }

    /// A flat buffer of `len` of these in a numbered address space.
    pub fn array(self, len: i64, space: i64) -> Type {
        Self(mlir!(mlirMemRefTypeContiguousGet(
            self.0,
            1,
            &len,
            self.ctx().i64_attr(space).0
        )))
    }

    /// The element type of a tensor, vector or buffer, or else this type.
    pub fn element(self) -> Type {
        if mlir!(mlirTypeIsAShaped(self.0)) {
            Self(mlir!(mlirShapedTypeGetElementType(self.0)))
        } else {
            self
        }
    }

    /// The same tensor, vector or buffer with another element type; for a scalar, `element` itself.
    pub fn with_element(self, element: Type) -> Type {
        match self.kind() {
            TypeKind::Tensor => element.tensor(&self.shape()),
            TypeKind::Vector => element.vector(self.lanes().unwrap_or(1)),
            TypeKind::MemRef => element.buffer(),
            _ => element,
        }
    }

    /// The number of lanes, if this is a vector.
    pub fn lanes(self) -> Option<usize> {
        mlir!(mlirTypeIsAVector(self.0)).then(|| self.element_count().unwrap_or(0) as usize)
    }

    /// The number of dimensions: zero for a type that has no shape.
    pub fn rank(self) -> usize {
        let ranked = mlir!(mlirTypeIsAShaped(self.0)) && mlir!(mlirShapedTypeHasRank(self.0));
        if ranked {
            mlir!(mlirShapedTypeGetRank(self.0)) as usize
        } else {
            0
        }
    }

    /// The size of each dimension.
    pub fn shape(self) -> Vec<Dim> {
        let size = |dim| mlir!(mlirShapedTypeGetDimSize(self.0, dim as isize));
        (0..self.rank())
            .map(|dim| Some(size(dim)).filter(|&size| size >= 0))
            .collect()
    }

    /// The shape, if every size is known.
    pub fn static_shape(self) -> Option<Vec<i64>> {
        self.shape().into_iter().collect()
    }

    /// The number of elements, if every size is known and their product fits.
    pub fn element_count(self) -> Option<i64> {
        self.shape()
            .into_iter()
            .try_fold(1, |count: i64, size| count.checked_mul(size?))
    }

    /// A tuple's members. Other types have none.
    pub fn members(self) -> Vec<Type> {
        let members = if self.kind() == TypeKind::Tuple {
            mlir!(mlirTupleTypeGetNumTypes(self.0))
        } else {
            0
        };
        (0..members)
            .map(|at| Self(mlir!(mlirTupleTypeGetType(self.0, at))))
            .collect()
    }

    /// A function type's inputs and results.
    pub fn as_function(self) -> Option<(Vec<Type>, Vec<Type>)> {
        (self.kind() == TypeKind::Function).then(|| {
            let inputs = 0..mlir!(mlirFunctionTypeGetNumInputs(self.0));
            let results = 0..mlir!(mlirFunctionTypeGetNumResults(self.0));
            (
                inputs
                    .map(|at| Self(mlir!(mlirFunctionTypeGetInput(self.0, at))))
                    .collect(),
                results
                    .map(|at| Self(mlir!(mlirFunctionTypeGetResult(self.0, at))))
                    .collect(),
            )
        })
    }
}

pub(crate) fn raw_shape(shape: &[Dim]) -> Vec<i64> {
    shape
        .iter()
        .map(|size| size.unwrap_or_else(|| mlir!(mlirShapedTypeGetDynamicSize())))
        .collect()
}
