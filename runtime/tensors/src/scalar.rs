//! One element of any type: read from memory or text, and written to either.

use crate::{Array, float_format::FloatFormat};
use std::fmt;
use tenon_module::{ElementKind, ElementType};

/// The value of one element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// Or a boolean.
    Integer(i128),
    /// Of any width.
    Float(f64),
    /// The real and the imaginary part.
    Complex(f64, f64),
}

impl Scalar {
    /// The values of a tensor's bytes.
    pub fn elements(element: ElementType, bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes
            .chunks_exact(element.bytes())
            .map(move |bytes| Self::load(element, bytes))
    }

    /// Gives booleans and other elements of fewer than eight bits the one byte that stands for
    /// their value.
    pub(crate) fn normalize(tensor: &mut Array) {
        let element = tensor.element();
        if element.bits() < 8 {
            tensor
                .bytes_mut()
                .chunks_mut(1)
                .for_each(|byte| _ = Self::load(element, byte).store(element, byte));
        }
    }

    fn load(element: ElementType, bytes: &[u8]) -> Self {
        let mut word = [0; 16];
        word[..bytes.len()].copy_from_slice(bytes);
        let spare = 128 - element.bits();
        let bits = u128::from_le_bytes(word) << spare >> spare;
        match element.kind() {
            ElementKind::Boolean => Self::Integer((bytes[0] != 0).into()),
            ElementKind::Signed => Self::Integer((bits << spare) as i128 >> spare),
            ElementKind::Unsigned => Self::Integer(bits as i128),
            ElementKind::Float => Self::Float(FloatFormat::of(element).decode(bits as u64)),
            ElementKind::Complex => {
                let (format, half) = (FloatFormat::of(element), element.bits() / 2);
                Self::Complex(
                    format.decode(bits as u64 & u64::MAX >> (64 - half)),
                    format.decode((bits >> half) as u64),
                )
            }
        }
    }

    /// Writes one element, which `bytes` must be the size of. `None` if the value is of another
    /// kind than the type, or beyond its range.
    pub fn store(self, element: ElementType, bytes: &mut [u8]) -> Option<()> {
        let encode = |value| FloatFormat::of(element).encode(value).map(u128::from);
        let bits = match (self, element.kind()) {
            (
                Self::Integer(value),
                ElementKind::Boolean | ElementKind::Signed | ElementKind::Unsigned,
            ) => {
                let lowest = if element.kind() == ElementKind::Signed {
                    -1 << (element.bits() - 1)
                } else {
                    0
                };
                (lowest..lowest + (1 << element.bits()))
                    .contains(&value)
                    .then_some(value as u128)?
            }
            (Self::Float(value), ElementKind::Float) => encode(value)?,
            (Self::Complex(real, imaginary), ElementKind::Complex) => {
                encode(real)? | encode(imaginary)? << (element.bits() / 2)
            }
            _ => return None,
        };
        bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
        Some(())
    }

    pub(crate) fn parse(word: &str, element: ElementType) -> Option<Self> {
        let float = |word: &str| {
            let wide: f64 = word.parse().ok()?;
            Some(match word.parse::<f32>() {
                // Digits never mean infinity. This is beyond every type's range.
                _ if wide.is_infinite() && word.contains(|c: char| c.is_ascii_digit()) => {
                    return None;
                }
                // Going through an `f64` would round twice.
                Ok(single)
                    if single.is_finite()
                        && matches!(element, ElementType::F32 | ElementType::ComplexF32) =>
                {
                    single.into()
                }
                _ => wide,
            })
        };
        match element.kind() {
            ElementKind::Boolean if word.eq_ignore_ascii_case("true") => Some(Self::Integer(1)),
            ElementKind::Boolean if word.eq_ignore_ascii_case("false") => Some(Self::Integer(0)),
            ElementKind::Boolean | ElementKind::Signed | ElementKind::Unsigned => {
                let hexadecimal = word
                    .strip_prefix("0x")
                    .map(|digits| i128::from_str_radix(digits, 16));
                hexadecimal
                    .unwrap_or_else(|| word.parse())
                    .ok()
                    .map(Self::Integer)
            }
            ElementKind::Float => float(word).map(Self::Float),
            ElementKind::Complex => {
                let word = word
                    .strip_prefix('(')
                    .and_then(|word| word.strip_suffix(')'))
                    .unwrap_or(word);
                let Some(word) = word.strip_suffix(['j', 'J']) else {
                    return Some(Self::Complex(float(word)?, 0.0));
                };
                let mut signs = word
                    .rmatch_indices(['+', '-'])
                    .map(|(position, _)| position);
                match signs.find(|&sign| sign > 0 && !word[..sign].ends_with(['e', 'E'])) {
                    Some(sign) => Some(Self::Complex(float(&word[..sign])?, float(&word[sign..])?)),
                    None => Some(Self::Complex(0.0, float(word)?)),
                }
            }
        }
    }
}

/// Floats have six significant digits, as in IREE's tools, or as many as the format's precision
/// asks.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = f.precision().unwrap_or(6).max(1);
        match *self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => f.write_str(&general(value, digits)),
            Self::Complex(real, imaginary) => {
                let imaginary = general(imaginary, digits);
                write!(
                    f,
                    "{}{}{imaginary}j",
                    general(real, digits),
                    if imaginary.starts_with('-') { "" } else { "+" }
                )
            }
        }
    }
}

/// C's `%G`, but a NaN has no sign.
fn general(value: f64, digits: usize) -> String {
    let scientific = format!("{value:.*e}", digits - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.to_uppercase();
    };
    let trim = |text: &str| {
        if text.contains('.') {
            text.trim_end_matches('0').trim_end_matches('.')
        } else {
            text
        }
        .to_owned()
    };
    match exponent.parse().unwrap_or(0) {
        exponent if (-4..digits as i32).contains(&exponent) => trim(&format!(
            "{value:.*}",
            (digits as i32 - 1 - exponent) as usize
        )),
        exponent => format!("{}E{exponent:+03}", trim(mantissa)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_stored_only_as_its_own_kind() {
        assert_eq!(
            Scalar::Integer(3).store(ElementType::F32, &mut [0; 4]),
            None
        );
        assert_eq!(
            Scalar::Float(3.0).store(ElementType::I64, &mut [0; 8]),
            None
        );
        assert_eq!(
            Scalar::Integer(3).store(ElementType::ComplexF64, &mut [0; 16]),
            None
        );
    }

    #[test]
    fn a_precision_of_zero_shows_one_digit() {
        assert_eq!(format!("{:.0}", Scalar::Float(2.75)), "3");
    }
}
