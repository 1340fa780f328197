//! Questions about element types.

use super::ElementType::{self, *};
use tenon_module::ElementKind;

pub trait Element: Copy {
    fn is_float(self) -> bool;
    fn is_signed(self) -> bool;
    /// Whether it is signed or unsigned. A boolean is neither.
    fn is_integer(self) -> bool;
    /// The least and the greatest value of an integer or a boolean.
    fn limits(self) -> Option<(i128, i128)>;
    /// The greatest finite value of a float of up to eight bits.
    fn tiny_float_limit(self) -> Option<f64>;
    /// The type in which a formula of several steps is computed, to be rounded once.
    fn widened(self) -> ElementType;
}

impl Element for ElementType {
    fn is_float(self) -> bool {
        self.kind() == ElementKind::Float
    }

    fn is_signed(self) -> bool {
        self.kind() == ElementKind::Signed
    }

    fn is_integer(self) -> bool {
        matches!(self.kind(), ElementKind::Signed | ElementKind::Unsigned)
    }

    fn limits(self) -> Option<(i128, i128)> {
        let bits = self.bits();
        match self.kind() {
            ElementKind::Signed => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            ElementKind::Unsigned | ElementKind::Boolean => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }

    fn tiny_float_limit(self) -> Option<f64> {
        Some(match self {
            F4E2M1FN => 6.0,
            F6E2M3FN => 7.5,
            F6E3M2FN => 28.0,
            F8E4M3FN => 448.0,
            F8E4M3FNUZ => 240.0,
            F8E5M2 | F8E5M2FNUZ => 57344.0,
            _ => return None,
        })
    }

    fn widened(self) -> ElementType {
        if self.is_float() && self.bits() < 32 {
            F32
        } else {
            self
        }
    }
}
