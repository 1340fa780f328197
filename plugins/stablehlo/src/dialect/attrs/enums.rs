//! Enumerations, written `#stablehlo<comparison_direction EQ>`.

use super::parsed;
use std::fmt;
use std::str::FromStr;
use tenon_mlir::{Attr, Ctx, Op, Result};

macro_rules! enumeration {
    ($(#[$doc:meta])* $name:ident = $mnemonic:literal in $attr:literal { $($case:ident = $keyword:literal),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($case),* }

        impl $name {
            /// The attribute that holds it.
            pub(crate) const ATTR: &str = $attr;
            pub(crate) const MNEMONIC: &str = $mnemonic;
            pub(crate) const KEYWORDS: &[&str] = &[$($keyword),*];

            pub fn of(op: Op) -> Result<Self> {
                parsed(op, Self::ATTR)
            }

            /// As it is written.
            pub fn keyword(self) -> &'static str {
                Self::KEYWORDS[self as usize]
            }

            /// As an attribute of the `stablehlo` dialect.
            pub fn attr(self, ctx: Ctx) -> Attr {
                ctx.opaque_attr("stablehlo", &self.to_string())
            }
        }

        impl FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                match text.split_whitespace().collect::<Vec<_>>()[..] {
                    $([$mnemonic, $keyword] => Ok(Self::$case),)*
                    _ => Err(format!("expected {} and one of {:?}, found '{text}'", $mnemonic, Self::KEYWORDS)),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{} {}", $mnemonic, self.keyword())
            }
        }
    };
}

enumeration! {
    /// The relation that a comparison tests.
    ComparisonDirection = "comparison_direction" in "comparison_direction"
        { Eq = "EQ", Ne = "NE", Ge = "GE", Gt = "GT", Le = "LE", Lt = "LT" }
}

enumeration! {
    /// The order in which a comparison takes its elements.
    ComparisonType = "comparison_type" in "compare_type"
        { NoType = "NOTYPE", Float = "FLOAT", TotalOrder = "TOTALORDER", Signed = "SIGNED", Unsigned = "UNSIGNED" }
}

enumeration! {
    /// Whether a Fourier transform is inverse, and whether its signal is real.
    FftType = "fft_type" in "fft_type" { Fft = "FFT", Ifft = "IFFT", Rfft = "RFFT", Irfft = "IRFFT" }
}

enumeration! {
    /// What `triangular_solve` does to its matrix first.
    Transpose = "transpose" in "transpose_a"
        { NoTranspose = "NO_TRANSPOSE", Transpose = "TRANSPOSE", Adjoint = "ADJOINT" }
}

enumeration! {
    /// The generator of `rng_bit_generator`.
    RngAlgorithm = "rng_algorithm" in "rng_algorithm" { Default = "DEFAULT", ThreeFry = "THREE_FRY", Philox = "PHILOX" }
}

enumeration! {
    /// What `rng` draws from.
    RngDistribution = "rng_distribution" in "rng_distribution" { Uniform = "UNIFORM", Normal = "NORMAL" }
}

enumeration! {
    /// An entry of a product's `precision_config`.
    Precision = "precision" in "precision" { Default = "DEFAULT", High = "HIGH", Highest = "HIGHEST" }
}

/// The cases of the enumeration with this mnemonic.
pub(crate) fn keywords(mnemonic: &str) -> Option<&'static [&'static str]> {
    Some(match mnemonic {
        ComparisonDirection::MNEMONIC => ComparisonDirection::KEYWORDS,
        ComparisonType::MNEMONIC => ComparisonType::KEYWORDS,
        FftType::MNEMONIC => FftType::KEYWORDS,
        Transpose::MNEMONIC => Transpose::KEYWORDS,
        RngAlgorithm::MNEMONIC => RngAlgorithm::KEYWORDS,
        RngDistribution::MNEMONIC => RngDistribution::KEYWORDS,
        Precision::MNEMONIC => Precision::KEYWORDS,
        _ => return None,
    })
}

/// What a `compare` or a `chlo.broadcast_compare` asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub direction: ComparisonDirection,
    /// Never `NoType`. It follows from the element type, unless the op asks for the total order of
    /// floats.
    pub ty: ComparisonType,
}

impl Comparison {
    pub fn of(op: Op) -> Result<Self> {
        let element = op.operand(0).ty().element();
        let asked = op
            .attr(ComparisonType::ATTR)
            .map(|_| ComparisonType::of(op))
            .transpose()?;
        let ty = match asked {
            _ if element.is_unsigned() || element.is_bool() => ComparisonType::Unsigned,
            _ if element.is_integer() || element.is_index() => ComparisonType::Signed,
            Some(ComparisonType::TotalOrder) => ComparisonType::TotalOrder,
            _ => ComparisonType::Float,
        };
        Ok(Self {
            direction: ComparisonDirection::of(op)?,
            ty,
        })
    }
}
