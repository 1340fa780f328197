//! The types of tensor elements, with their names and sizes.

use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! element_types {
    ($($variant:ident $name:literal $bits:literal $kind:ident,)*) => {
        /// A type of fewer than eight bits takes a whole byte. A boolean is true unless that is
        /// zero. Of any other, kernels read the low bits and write the rest as zero; callers see
        /// signed integers extended to the byte.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl ElementType {
            /// Every type. Its position here is its number in a module file.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// MLIR's spelling, such as `ui8` or `complex<f32>`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The bits that carry the value.
            pub const fn bits(self) -> u32 {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }

            /// How its bits are read.
            pub const fn kind(self) -> ElementKind {
                match self {
                    $(Self::$variant => ElementKind::$kind,)*
                }
            }
        }
    };
}

// A new type goes at the end, since files and the C header hold these positions.
element_types! {
    I1 "i1" 1 Boolean,
    I2 "i2" 2 Signed,
    I4 "i4" 4 Signed,
    I8 "i8" 8 Signed,
    I16 "i16" 16 Signed,
    I32 "i32" 32 Signed,
    I64 "i64" 64 Signed,
    U2 "ui2" 2 Unsigned,
    U4 "ui4" 4 Unsigned,
    U8 "ui8" 8 Unsigned,
    U16 "ui16" 16 Unsigned,
    U32 "ui32" 32 Unsigned,
    U64 "ui64" 64 Unsigned,
    F4E2M1FN "f4E2M1FN" 4 Float,
    F6E2M3FN "f6E2M3FN" 6 Float,
    F6E3M2FN "f6E3M2FN" 6 Float,
    F8E3M4 "f8E3M4" 8 Float,
    F8E4M3 "f8E4M3" 8 Float,
    F8E4M3FN "f8E4M3FN" 8 Float,
    F8E4M3FNUZ "f8E4M3FNUZ" 8 Float,
    F8E4M3B11FNUZ "f8E4M3B11FNUZ" 8 Float,
    F8E5M2 "f8E5M2" 8 Float,
    F8E5M2FNUZ "f8E5M2FNUZ" 8 Float,
    F8E8M0FNU "f8E8M0FNU" 8 Float,
    F16 "f16" 16 Float,
    BF16 "bf16" 16 Float,
    F32 "f32" 32 Float,
    F64 "f64" 64 Float,
    ComplexF32 "complex<f32>" 64 Complex,
    ComplexF64 "complex<f64>" 128 Complex,
}

/// The families of element types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementKind {
    Boolean,
    Signed,
    Unsigned,
    Float,
    Complex,
}

impl ElementType {
    /// Reads MLIR's spelling. `si32` is `i32`.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = if name.starts_with("si") {
            &name[1..]
        } else {
            name
        };
        Self::ALL
            .iter()
            .copied()
            .find(|element| element.name() == name)
    }

    /// The room that one element takes in a buffer.
    pub const fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The room that a tensor takes, or `None` if no buffer can be that large.
    pub fn tensor_bytes(self, shape: &[u64]) -> Option<usize> {
        if shape.contains(&0) {
            return Some(0);
        }
        let bytes = shape
            .iter()
            .try_fold(self.bytes() as u64, |bytes, &size| bytes.checked_mul(size))?;
        isize::try_from(bytes).ok().map(|bytes| bytes as usize)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
