//! Between the element type that a signature declares and the one that kernels store.

use crate::ElementType::{self, *};
use half::{bf16, f16};
use tenon_module::ElementKind;

/// An element that the stored type cannot hold.
#[derive(Debug, PartialEq)]
pub(crate) struct Misfit {
    pub position: usize,
    pub value: String,
}

/// Converts the elements of one buffer into another, each way. Neither need be aligned.
#[derive(Clone, Copy)]
pub(crate) struct Conversion {
    /// Refuses an integer out of range, and a finite number that would become infinite.
    pub store: fn(&[u8], &mut [u8]) -> Result<(), Misfit>,
    pub load: fn(&[u8], &mut [u8]),
}

impl Conversion {
    /// `Ok(None)` if the two types have the same bits.
    pub(crate) fn between(
        declared: ElementType,
        stored: ElementType,
    ) -> Result<Option<Self>, String> {
        macro_rules! conversion {
            ($declared:ty, $stored:ty, $store:expr, $fits:expr, $load:expr) => {
                Self {
                    store: |from, to| {
                        let (read, store) = (<$declared>::from_ne_bytes, $store);
                        let fits = |bytes| $fits(read(bytes), store(read(bytes)));
                        map(from, to, |bytes| <$stored>::to_ne_bytes(store(read(bytes))));
                        check(from, fits, |bytes| format!("{:?}", read(bytes)))
                    },
                    load: |from, to| {
                        map(from, to, |bytes| {
                            <$declared>::to_ne_bytes($load(<$stored>::from_ne_bytes(bytes)))
                        });
                    },
                }
            };
        }
        // Kernels see integers without a sign, so that of the declared type holds.
        let same_bits =
            declared == stored || (is_integer(declared) && declared.bits() == stored.bits());
        Ok(Some(match (declared, stored) {
            _ if same_bits => return Ok(None),
            (I64, I32 | U32) => {
                conversion!(i64, i32, |x| x as i32, |x, y| x == i64::from(y), i64::from)
            }
            (U64, I32 | U32) => {
                conversion!(u64, u32, |x| x as u32, |x, y| x == u64::from(y), u64::from)
            }
            (F64, F32) | (ComplexF64, ComplexF32) => {
                conversion!(f64, f32, |x| x as f32, stays_finite, f64::from)
            }
            (BF16, F32) => conversion!(bf16, f32, bf16::to_f32, |_, _| true, bf16::from_f32),
            (F16, F32) => conversion!(f16, f32, f16::to_f32, |_, _| true, f16::from_f32),
            _ => return Err(format!("this runtime cannot store {declared} as {stored}")),
        }))
    }
}

/// Extends integers of fewer than eight bits to the byte, as callers see them.
pub(crate) fn extend_signs(element: ElementType, bytes: &mut [u8]) {
    if matches!(element, I2 | I4) {
        let spare = 8 - element.bits();
        bytes
            .iter_mut()
            .for_each(|byte| *byte = ((*byte << spare) as i8 >> spare) as u8);
    }
}

fn stays_finite(wide: f64, narrow: f32) -> bool {
    narrow.is_finite() || !wide.is_finite()
}

fn is_integer(element: ElementType) -> bool {
    matches!(element.kind(), ElementKind::Signed | ElementKind::Unsigned)
}

fn map<const FROM: usize, const TO: usize>(
    from: &[u8],
    to: &mut [u8],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) {
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        *to = convert(*from);
    }
}

fn check<const N: usize>(
    elements: &[u8],
    fits: impl Fn([u8; N]) -> bool,
    show: impl Fn([u8; N]) -> String,
) -> Result<(), Misfit> {
    let elements = elements.as_chunks().0;
    // With no early exit, this loop is vectorised.
    if elements
        .iter()
        .fold(true, |all, &element| all & fits(element))
    {
        return Ok(());
    }
    let position = elements
        .iter()
        .take_while(|&&element| fits(element))
        .count();
    Err(Misfit {
        position,
        value: show(elements[position]),
    })
}
