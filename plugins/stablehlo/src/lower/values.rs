//! What a value of the source becomes, and the ways between its forms.

use crate::dialect::is_token;
use crate::lower::lowering::Lowering;
use crate::lower::scalar::convert;
use tenon_ir::{Size, Tensors, static_sizes};
use tenon_mlir::{Attr, Builder, Dense, Op, Result, Scalar, Type, TypeKind, Value};

#[derive(Clone)]
pub enum Lowered {
    /// One value: a tensor, unless it comes from an op of another dialect. It may know more sizes
    /// than the source.
    Whole(Value),
    /// The elements of a small tensor in row-major order.
    Scalars {
        shape: Vec<i64>,
        elements: Vec<Value>,
    },
}

/// The most elements of a tensor that the host computes: enough for the padding of eight
/// dimensions.
const HOST_ELEMENTS: i64 = 16;

impl Lowered {
    pub fn scalar(value: Value) -> Self {
        Self::Scalars {
            shape: Vec::new(),
            elements: vec![value],
        }
    }

    /// Effects keep their order without it, so a token is a tensor with no elements.
    pub fn token() -> Self {
        Self::Scalars {
            shape: vec![0],
            elements: Vec::new(),
        }
    }

    pub fn static_shape(&self) -> Option<Vec<i64>> {
        match self {
            Self::Whole(value) => value.ty().static_shape().filter(|_| value.ty().is_tensor()),
            Self::Scalars { shape, .. } => Some(shape.clone()),
        }
    }

    /// Whether the host knows its elements without asking the device.
    pub fn is_on_host(&self) -> bool {
        match self {
            Self::Whole(value) => fits_host(value.ty()) && dense_of(*value).is_some(),
            Self::Scalars { .. } => true,
        }
    }
}

/// Whether this is the kind of tensor that shapes and counters are.
pub fn fits_host(ty: Type) -> bool {
    let integer = matches!(
        ty.element().kind(),
        TypeKind::Index | TypeKind::Integer(1 | 32 | 64, _)
    );
    ty.is_tensor()
        && integer
        && ty
            .element_count()
            .is_some_and(|count| count <= HOST_ELEMENTS)
}

/// The type of the core IR for a type of the source.
pub fn stored(ty: Type) -> Type {
    match ty.kind() {
        TypeKind::Integer(bits, _) => ty.ctx().int(bits),
        TypeKind::Tensor => ty.with_element(stored(ty.element())),
        TypeKind::Other if is_token(ty) => ty.ctx().bool().static_tensor(&[0]),
        _ => ty,
    }
}

/// `value`, which stands for an element of the source's `source`, with the signedness of that.
pub fn typed(b: &Builder, value: Value, source: Value) -> Scalar<'_> {
    b.scalar(value)
        .unsigned_if(source.ty().element().is_unsigned())
}

/// Every index into `shape`, in row-major order.
pub fn indices(shape: &[i64]) -> impl Iterator<Item = Vec<i64>> {
    (0..shape.iter().product()).map(move |position: i64| {
        (0..shape.len())
            .map(|dim| position / shape[dim + 1..].iter().product::<i64>() % shape[dim])
            .collect()
    })
}

pub fn dense_of(tensor: Value) -> Option<Dense> {
    tensor.constant()?.as_dense()
}

/// The element at a row-major position of a constant.
pub fn constant_element(b: &Builder, dense: Dense, position: usize) -> Value {
    let (element, bytes) = (stored(dense.ty().element()), dense.bytes());
    let bytes = &bytes[if dense.is_splat() {
        0
    } else {
        position * element.bytes()
    }..][..element.bytes()];
    let part = |bytes| {
        let number = Dense::from_bytes(element.real().static_tensor(&[]), bytes).splat_value();
        b.scalar(b.constant(number.expect("one element is a splat")))
    };
    let (real, imag) = bytes.split_at(element.real().bytes());
    if element.is_complex() {
        part(real).with_imag(part(imag)).value
    } else {
        part(real).value
    }
}

impl Lowering<'_> {
    /// The translation of `source` as a tensor.
    pub fn tensor(&self, source: Value) -> Value {
        self.whole(&self.get(source), source.ty())
    }

    pub fn tensors(&self, sources: &[Value]) -> Vec<Value> {
        sources.iter().map(|&source| self.tensor(source)).collect()
    }

    /// The first operands of `op` as tensors.
    pub fn operands<const N: usize>(&self, op: Op) -> [Value; N] {
        std::array::from_fn(|at| self.tensor(op.operand(at)))
    }

    /// The translation of `source` as a tensor of the source's type `element`.
    pub fn tensor_of(&self, source: Value, element: Type) -> Value {
        let tensor = self.tensor(source);
        if tensor.ty().element() == stored(element) {
            return tensor;
        }
        self.b.map(&[tensor], stored(element), |x| {
            convert(typed(self.b, x[0], source), element).value
        })
    }

    fn whole(&self, lowered: &Lowered, source_type: Type) -> Value {
        let (shape, elements) = match lowered {
            Lowered::Whole(value) => return *value,
            Lowered::Scalars { shape, elements } => (shape, elements),
        };
        let element = stored(source_type).element();
        match elements
            .iter()
            .map(|element| element.constant_int())
            .collect::<Option<Vec<_>>>()
        {
            _ if elements.is_empty() => self.b.empty(element, &static_sizes(shape)),
            Some(numbers) => self
                .b
                .constant(Dense::from_ints(element.static_tensor(shape), &numbers).attr()),
            None => self.b.gather_scalars(element, elements, shape),
        }
    }

    /// Values that have exactly the stored forms of the source's `types`, as a terminator needs
    /// them.
    pub fn all_as(&self, at: Op, values: &[Lowered], types: &[Type]) -> Result<Vec<Value>> {
        let exact = |(value, &ty): (&Lowered, &Type)| {
            let value = self.whole(&self.refine(at, value.clone(), ty)?, ty);
            Ok(if value.ty() == stored(ty) {
                value
            } else {
                self.b.apply("tensor.cast", &[value], stored(ty))
            })
        };
        values.iter().zip(types).map(exact).collect()
    }

    /// Gives a value the sizes that the source's type `ty` states.
    pub fn refine(&self, at: Op, lowered: Lowered, ty: Type) -> Result<Lowered> {
        let stated = ty.shape();
        let sizes = match &lowered {
            _ if !ty.is_tensor() => return Ok(lowered),
            Lowered::Whole(value) if value.ty().shape() == stated => return Ok(lowered),
            Lowered::Whole(value) => self.b.sizes(*value),
            Lowered::Scalars { shape, .. } => static_sizes(shape),
        };
        let agreed = |(&size, stated): (&Size, Option<i64>)| {
            stated.map_or(Ok(size), |n| self.agree(at, size, n.into()))
        };
        let agreed = sizes
            .iter()
            .zip(stated)
            .map(agreed)
            .collect::<Result<Vec<_>>>()?;
        Ok(match lowered {
            Lowered::Whole(value) => Lowered::Whole(self.b.reshape(value, &agreed)),
            scalars => scalars,
        })
    }

    /// The element at a static index.
    pub fn element(&self, lowered: &Lowered, index: &[i64]) -> Value {
        let position = |shape: &[i64]| {
            index
                .iter()
                .zip(shape)
                .fold(0, |sum, (at, size)| sum * size + at) as usize
        };
        match lowered {
            Lowered::Scalars { shape, elements } => elements[position(shape)],
            Lowered::Whole(tensor) => match dense_of(*tensor).zip(lowered.static_shape()) {
                Some((dense, shape)) => constant_element(self.b, dense, position(&shape)),
                None => {
                    self.b
                        .extract(
                            *tensor,
                            &index
                                .iter()
                                .map(|&at| self.b.idx(at).value)
                                .collect::<Vec<_>>(),
                        )
                        .value
                }
            },
        }
    }

    /// The element of the source's tensor of rank 0.
    pub fn scalar(&self, source: Value) -> Scalar<'_> {
        typed(
            self.b,
            self.element(&self.get(source), &vec![0; source.ty().rank()]),
            source,
        )
    }

    /// The number in the source's tensor of rank 0, if it is a constant.
    pub fn constant(&self, source: Value) -> Option<Attr> {
        match self.get(source) {
            Lowered::Whole(tensor) => dense_of(tensor)?.splat_value(),
            Lowered::Scalars { elements, .. } => elements.first()?.constant(),
        }
    }

    /// A tensor of the source's type `element` that repeats the source's tensor of rank 0.
    pub fn fill(&self, source: Value, element: Type, sizes: &[Size]) -> Value {
        match self.get(source) {
            Lowered::Whole(tensor) if dense_of(tensor).is_none() => {
                self.b
                    .broadcast(self.tensor_of(source, element), &[], sizes)
            }
            _ => self
                .b
                .splat(convert(self.scalar(source), element).value, sizes),
        }
    }
}
