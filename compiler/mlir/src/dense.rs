//! Constant tensors, as bytes.

use crate::handle::count;
use crate::{Attr, Type};
use std::borrow::Cow;

/// A `dense<...>` attribute of numbers.
///
/// Its bytes are row-major and little-endian, with a whole byte for an element of under eight bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dense(Attr);

impl Attr {
    /// This attribute, if it is a `dense<...>` of numbers.
    pub fn as_dense(self) -> Option<Dense> {
        (mlir!(mlirAttributeIsADenseElements(self.0)) && self.ty().element().bits().is_some())
            .then_some(Dense(self))
    }
}

impl Dense {
    /// A constant of type `ty` from the bytes of all its elements, or of one that it repeats. A
    /// boolean is true unless its byte is zero, and any other narrow element is its low bits.
    pub fn from_bytes(ty: Type, bytes: &[u8]) -> Self {
        let (size, elements) = (
            ty.element().bytes(),
            ty.element_count().expect("a constant's shape is static"),
        );
        assert!(
            bytes.len() == size || bytes.len() == size * elements as usize,
            "{} bytes for {ty}",
            bytes.len()
        );
        let bytes = if elements == 0 { &[] } else { bytes };
        let stored = match ty.element().bits() {
            _ if ty.element().is_bool() => packed_bits(bytes).into(),
            Some(bits @ ..8) => bytes.iter().map(|byte| byte & ((1 << bits) - 1)).collect(),
            _ => Cow::Borrowed(bytes),
        };
        Self(Attr(mlir!(mlirDenseElementsAttrRawBufferGet(
            ty.0,
            stored.len(),
            stored.as_ptr().cast()
        ))))
    }

    /// A constant of integers, from the low bits of `values`.
    pub fn from_ints(ty: Type, values: &[i64]) -> Self {
        let (size, spare) = (ty.element().bytes(), 64 - ty.element().bits().unwrap_or(64));
        let low = |value: i64| {
            ((value as u64) << spare >> spare)
                .to_le_bytes()
                .into_iter()
                .take(size)
        };
        Self::from_bytes(
            ty,
            &values
                .iter()
                .flat_map(|&value| low(value))
                .collect::<Vec<_>>(),
        )
    }

    /// A constant from one integer or float attribute for each element.
    pub fn from_elements(ty: Type, elements: &[Attr]) -> Self {
        assert!(
            ty.element_count() == Some(elements.len() as i64)
                && elements.iter().all(|e| e.ty() == ty.element())
        );
        Self(Attr(mlir!(mlirDenseElementsAttrGet(
            ty.0,
            count(elements),
            elements.as_ptr().cast()
        ))))
    }

    /// A constant that repeats an integer or float attribute.
    pub fn splat(ty: Type, element: Attr) -> Self {
        assert!(
            ty.element() == element.ty() && ty.element_count().is_some(),
            "{element} cannot fill {ty}"
        );
        Self(Attr(mlir!(mlirDenseElementsAttrSplatGet(ty.0, element.0))))
    }

    /// This constant as an attribute.
    pub fn attr(self) -> Attr {
        self.0
    }

    /// Its tensor or vector type.
    pub fn ty(self) -> Type {
        self.0.ty()
    }

    /// The number of elements.
    pub fn len(self) -> usize {
        mlir!(mlirElementsAttrGetNumElements(self.0.0)) as usize
    }

    /// Whether it has no elements.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether one stored element stands for all.
    pub fn is_splat(self) -> bool {
        !self.is_empty() && mlir!(mlirDenseElementsAttrIsSplat(self.0.0))
    }

    /// The repeated integer or float of a splat.
    pub fn splat_value(self) -> Option<Attr> {
        (self.is_splat() && !self.ty().element().is_complex())
            .then(|| Attr(mlir!(mlirDenseElementsAttrGetSplatValue(self.0.0))))
    }

    /// The stored bytes: those of one element for a splat.
    pub fn bytes(self) -> Cow<'static, [u8]> {
        let stored = if self.is_splat() { 1 } else { self.len() };
        if stored == 0 {
            return Cow::Borrowed(&[]);
        }
        let (element, data) = (
            self.ty().element(),
            mlir!(mlirDenseElementsAttrGetRawData(self.0.0)),
        );
        let len = if element.is_bool() {
            stored.div_ceil(8)
        } else {
            stored * element.bytes()
        };
        // SAFETY: the attribute stores a bit for each boolean and whole bytes for any other
        // element, and its context never frees them.
        let raw: &[u8] = unsafe { std::slice::from_raw_parts(data.cast(), len) };
        if element.is_bool() {
            (0..stored).map(|at| raw[at / 8] >> (at % 8) & 1).collect()
        } else {
            raw.into()
        }
    }

    /// The bytes of every element, those of a splat repeated.
    pub fn expanded_bytes(self) -> Cow<'static, [u8]> {
        if self.is_splat() {
            self.bytes().repeat(self.len()).into()
        } else {
            self.bytes()
        }
    }

    /// Every element of a constant of integers, extended by its sign unless it is unsigned or an
    /// `i1`.
    pub fn ints(self) -> Option<Vec<i64>> {
        let element = self.ty().element();
        let spare = 64u32
            .checked_sub(element.bits()?)
            .filter(|_| element.is_integer() || element.is_index())?;
        let signed = !element.is_unsigned() && !element.is_bool();
        let read = |bytes: &[u8]| {
            let bits = bytes
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte))
                << spare;
            if signed {
                bits as i64 >> spare
            } else {
                (bits >> spare) as i64
            }
        };
        Some(
            self.expanded_bytes()
                .chunks(element.bytes())
                .map(read)
                .collect(),
        )
    }

    /// The same bytes as another type with as many elements, each as wide.
    pub fn reinterpret(self, ty: Type) -> Self {
        if ty == self.ty() {
            self
        } else {
            Self::from_bytes(ty, &self.bytes())
        }
    }
}

/// Booleans as MLIR stores them: eight to a byte, or one in all the bits of a byte. Its own
/// constructor counts them in 32 bits.
fn packed_bits(truths: &[u8]) -> Vec<u8> {
    match truths {
        &[only] => vec![u8::from(only != 0) * u8::MAX],
        _ => truths
            .chunks(8)
            .map(|eight| {
                eight
                    .iter()
                    .rev()
                    .fold(0, |bits, &truth| bits << 1 | u8::from(truth != 0))
            })
            .collect(),
    }
}
