//! Dense, row-major tensors in the host's memory.

use crate::{ElementType, Error, ErrorKind, Result, memory::Block, pool::PooledBlock};
use smallvec::SmallVec;
use std::{fmt, slice};

pub(crate) type Shape = SmallVec<[u64; 6]>;

/// A tensor that owns its elements, which start at a multiple of 64 bytes.
pub struct Tensor {
    pub(crate) element: ElementType,
    pub(crate) shape: Shape,
    pub(crate) size: usize,
    pub(crate) memory: PooledBlock,
}

/// A tensor that borrows its elements. They need not be aligned.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    element: ElementType,
    shape: &'a [u64],
    bytes: &'a [u8],
}

/// A tensor whose elements are to be written, such as a result of a host function.
pub struct TensorViewMut<'a> {
    pub(crate) element: ElementType,
    pub(crate) shape: &'a [u64],
    pub(crate) bytes: &'a mut [u8],
}

impl<'a> TensorViewMut<'a> {
    /// The type of its elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// Its sizes, the outermost first.
    pub fn shape(&self) -> &'a [u64] {
        self.shape
    }

    /// Its elements, in the host's byte order.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// The elements, if they are of this type.
    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        // SAFETY: an `Element` has no padding, and any bits are a value of it.
        let (before, elements, after) = unsafe { self.bytes.align_to_mut() };
        (self.element == T::TYPE && before.is_empty() && after.is_empty()).then_some(elements)
    }

    pub(crate) fn reborrow(&mut self) -> TensorViewMut<'_> {
        TensorViewMut {
            element: self.element,
            shape: self.shape,
            bytes: self.bytes,
        }
    }
}

impl Tensor {
    /// A tensor whose bits are all zero.
    pub fn zeros(element: ElementType, shape: &[u64]) -> Result<Self> {
        let size = checked_size(element, shape)?;
        Ok(Self {
            element,
            shape: shape.into(),
            size,
            memory: Block::on_host(size)?.into(),
        })
    }

    /// Its type and its elements.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView {
            element: self.element,
            shape: &self.shape,
            bytes: &self.memory.bytes()[..self.size],
        }
    }

    /// Its elements, to change.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.memory.bytes_mut()[..self.size]
    }
}

impl<'a> TensorView<'a> {
    /// `bytes` holds the elements in the host's byte order.
    pub fn new(element: ElementType, shape: &'a [u64], bytes: &'a [u8]) -> Result<Self> {
        let (view, size) = (
            Self {
                element,
                shape,
                bytes,
            },
            checked_size(element, shape)?,
        );
        if size != bytes.len() {
            let message = format_args!("{view} takes {size} bytes, not {}", bytes.len());
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(view)
    }

    /// A tensor whose element type is that of the slice.
    pub fn from_slice<T: Element>(shape: &'a [u64], elements: &'a [T]) -> Result<Self> {
        // SAFETY: an `Element` has no padding.
        Self::new(T::TYPE, shape, unsafe {
            slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements))
        })
    }

    /// One that has a type and no elements, for checks and messages.
    pub(crate) fn of_type(element: ElementType, shape: &'a [u64]) -> Self {
        Self {
            element,
            shape,
            bytes: &[],
        }
    }

    /// Whether kernels can read its elements where they are.
    #[inline]
    pub(crate) fn is_aligned(self) -> bool {
        self.bytes.as_ptr().addr() & (self.element.bytes() - 1) == 0
    }

    /// The type of its elements.
    #[inline]
    pub fn element(self) -> ElementType {
        self.element
    }

    /// Its sizes, the outermost first.
    #[inline]
    pub fn shape(self) -> &'a [u64] {
        self.shape
    }

    /// Its elements, in the host's byte order.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The elements, if they are of this type and aligned for it.
    pub fn as_slice<T: Element>(self) -> Option<&'a [T]> {
        // SAFETY: any bits are a value of an `Element`.
        let (before, elements, after) = unsafe { self.bytes.align_to() };
        (self.element == T::TYPE && before.is_empty() && after.is_empty()).then_some(elements)
    }

    /// The index of the element at a position in memory, as `[1, 0]`.
    pub fn index_of(self, mut position: u64) -> Vec<u64> {
        let mut index = self.shape.to_vec();
        for size in index.iter_mut().rev() {
            let step = (*size).max(1);
            (*size, position) = (position % step, position / step);
        }
        index
    }
}

pub(crate) fn checked_size(element: ElementType, shape: &[u64]) -> Result<usize> {
    element.tensor_bytes(shape).ok_or_else(|| {
        let view = TensorView::of_type(element, shape);
        Error::new(
            ErrorKind::OutOfMemory,
            format_args!("{view} is larger than any memory"),
        )
    })
}

/// Its type: `2x3xf32`.
impl fmt::Display for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.shape
            .iter()
            .try_for_each(|size| write!(f, "{size}x"))?;
        self.element.fmt(f)
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TensorView({self})")
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Tensor({})", self.view())
    }
}

/// A Rust type that has the layout of an element type.
///
/// # Safety
///
/// It has the size of [`Self::TYPE`] and no padding, and any bits are a value of it.
pub unsafe trait Element: Copy {
    /// The element type that it stands for.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($type:ty: $element:ident),*) => {$(
        // SAFETY: it is a plain number, or two, of that size.
        unsafe impl Element for $type {
            const TYPE: ElementType = ElementType::$element;
        }
    )*};
}

elements!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64);
elements!(half::f16: F16, half::bf16: BF16, f32: F32, f64: F64, [f32; 2]: ComplexF32, [f64; 2]: ComplexF64);
