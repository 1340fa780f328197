//! Types and attributes made from parts that a file gives. MLIR's own constructors trust their
//! parts, so each of these gives `None` for what its parser would refuse.

use crate::handle::count;
use crate::types::raw_shape;
use crate::{Attr, Ctx, Dense, Dim, Type, TypeKind};
use mlir_sys::MlirStringRef;

/// The parts of a uniform quantized type, as MLIR stores them.
pub struct QuantizedParts {
    pub signed: bool,
    pub storage: Type,
    pub expressed: Type,
    /// The least and the greatest stored value.
    pub range: (i64, i64),
    pub axis: Option<i32>,
    pub scales: Vec<f64>,
    pub zero_points: Vec<i64>,
}

impl Ctx {
    /// `none`
    pub fn none_type(self) -> Type {
        Type(mlir!(mlirNoneTypeGet(self.0)))
    }

    /// `tf32`, which no tensor of the core may hold.
    pub fn tf32(self) -> Type {
        Type(mlir!(mlirTF32TypeGet(self.0)))
    }

    /// A string, which need not be UTF-8.
    pub fn bytes_attr(self, bytes: &[u8]) -> Attr {
        Attr(mlir!(mlirStringAttrGet(
            self.0,
            MlirStringRef {
                data: bytes.as_ptr().cast(),
                length: bytes.len()
            }
        )))
    }
}

impl Type {
    /// A complex type with parts of this type.
    pub fn checked_complex(self) -> Option<Type> {
        (self.is_float() || self.is_integer()).then(|| self.complex())
    }

    /// A tensor of this element type, which is unranked without a shape.
    pub fn checked_tensor(self, shape: Option<&[Dim]>, encoding: Option<Attr>) -> Option<Type> {
        if !self.is_element() {
            return None;
        }
        let Some(shape) = shape else {
            return Some(Type(mlir!(mlirUnrankedTensorTypeGet(self.0))));
        };
        let (shape, encoding) = (
            sizes(shape)?,
            encoding.map_or(mlir!(mlirAttributeGetNull()), Attr::raw),
        );
        Some(Type(mlir!(mlirRankedTensorTypeGet(
            count(&shape),
            shape.as_ptr(),
            self.0,
            encoding
        ))))
    }

    /// A contiguous `memref` of this element type.
    pub fn checked_memref(self, shape: &[Dim]) -> Option<Type> {
        let (shape, none) = (
            sizes(shape).filter(|_| self.is_element())?,
            mlir!(mlirAttributeGetNull()),
        );
        Some(Type(mlir!(mlirMemRefTypeContiguousGet(
            self.0,
            count(&shape),
            shape.as_ptr(),
            none
        ))))
    }

    fn is_element(self) -> bool {
        let is_number =
            self.is_integer() || self.is_index() || self.is_float() || self.is_complex();
        is_number || self.kind() == TypeKind::Vector || self.dialect() != "builtin"
    }
}

fn sizes(shape: &[Dim]) -> Option<Vec<i64>> {
    shape
        .iter()
        .flatten()
        .all(|&size| size >= 0)
        .then(|| raw_shape(shape))
}

impl QuantizedParts {
    /// The context must have loaded the `quant` dialect.
    pub fn checked_type(&self) -> Option<Type> {
        let Self {
            signed,
            storage,
            expressed,
            range: (min, max),
            axis,
            ref scales,
            ref zero_points,
        } = *self;
        let TypeKind::Integer(bits @ 1..=32, _) = storage.kind() else {
            return None;
        };
        let lowest = if signed { -(1i64 << (bits - 1)) } else { 0 };
        let rounded = |scale| expressed.float_attr(scale).as_float();
        let is_valid = expressed.is_float()
            && (lowest <= min && min < max && max < lowest + (1 << bits))
            && (!scales.is_empty() && scales.len() == zero_points.len())
            && scales
                .iter()
                .all(|&scale| rounded(scale).is_some_and(|scale| scale.is_finite() && scale > 0.0))
            && axis.map_or(scales.len() == 1, |axis| axis >= 0);
        let (flags, storage, expressed) = (u32::from(signed), storage.0, expressed.0);
        is_valid.then(|| match axis {
            None => Type(mlir!(mlirUniformQuantizedTypeGet(
                flags,
                storage,
                expressed,
                scales[0],
                zero_points[0],
                min,
                max
            ))),
            Some(axis) => {
                let (slices, scales, zeros) = (
                    count(scales),
                    scales.as_ptr().cast_mut(),
                    zero_points.as_ptr().cast_mut(),
                );
                Type(mlir!(mlirUniformQuantizedPerAxisTypeGet(
                    flags, storage, expressed, slices, scales, zeros, axis, min, max
                )))
            }
        })
    }
}

impl Attr {
    /// A `dense<...>` from its bytes in bytecode: those of all elements or of one. Booleans are a
    /// bit or a byte each.
    pub fn checked_dense(ty: Type, bytes: &[u8]) -> Option<Attr> {
        let element = ty.element().real();
        let is_number = element.is_integer() || element.is_index() || element.is_float();
        if !is_number
            || element.bits() == Some(0)
            || !matches!(ty.kind(), TypeKind::Tensor | TypeKind::Vector)
        {
            return None;
        }
        // MLIR multiplies the count by the bits of an element, and does not check the product.
        let elements = ty.element_count()?;
        elements.checked_mul(
            ty.element()
                .bits()
                .map_or(256, |bits| bits.next_multiple_of(8).into()),
        )?;
        if ty.element().is_bool()
            && (bytes.len() as i64 == elements || (bytes.len() == 1 && elements > 8))
        {
            return Some(Dense::from_bytes(ty, bytes).attr());
        }
        Attr::checked(mlir!(mlirDenseElementsAttrRawBufferGet(
            ty.0,
            bytes.len(),
            bytes.as_ptr().cast()
        )))
    }
}
