//! The name and the type of a value in a generated program.

use crate::element::Element;
use std::fmt;

#[derive(Clone, Debug)]
pub struct Tensor {
    /// It is written `%v` and this number.
    pub id: usize,
    pub shape: Vec<usize>,
    pub element: Element,
    /// The size that its type leaves dynamic.
    pub hidden: Option<usize>,
    /// Whether it is a bare `f32` of the core IR, and not a `tensor<f32>`.
    pub is_scalar: bool,
}

impl Tensor {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// Such as `2x3xf32`.
    pub fn layout(&self) -> String {
        self.shape
            .iter()
            .map(|size| format!("{size}x"))
            .collect::<String>()
            + &self.element.to_string()
    }

    pub fn is_dynamic(&self) -> bool {
        self.hidden.is_some_and(|size| self.shape.contains(&size))
    }

    pub fn has_type_of(&self, other: &Self) -> bool {
        self.shape == other.shape
            && self.element == other.element
            && self.is_scalar == other.is_scalar
    }

    pub fn ty(&self) -> String {
        if self.is_scalar {
            self.element.to_string()
        } else {
            self.tensor_type()
        }
    }

    /// Its type in a signature, where a scalar is a tensor of rank 0.
    pub fn tensor_type(&self) -> String {
        let size = |&size: &usize| {
            if Some(size) == self.hidden {
                "?x".into()
            } else {
                format!("{size}x")
            }
        };
        format!(
            "tensor<{}{}>",
            self.shape.iter().map(size).collect::<String>(),
            self.element
        )
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%v{}", self.id)
    }
}
