//! Arguments and results by name.

use crate::{Error, ErrorKind, Function, Result, Signature, Tensor, TensorType, TensorView};
use std::fmt;

impl Function {
    /// As [`Self::call`], with each argument beside its name, in any order.
    pub fn call_named(&self, arguments: &[(&str, TensorView)]) -> Result<Vec<Tensor>> {
        let mut slots = Slots::arguments(self.signature());
        let mut placed = Vec::with_capacity(arguments.len());
        for &(name, argument) in arguments {
            placed.push((slots.claim(name)?, argument));
        }
        slots.check_full()?;
        placed.sort_unstable_by_key(|&(position, _)| position);
        self.call(&placed.iter().map(|&(_, it)| it).collect::<Vec<_>>())
    }

    /// The position of the argument that has this name.
    pub fn argument_position(&self, name: &str) -> Result<usize> {
        Slots::arguments(self.signature()).claim(name)
    }

    /// The position of the result that has this name.
    pub fn result_position(&self, name: &str) -> Result<usize> {
        Slots::results(self.signature()).claim(name)
    }
}

/// Which of a function's arguments, or of its results, have been given so far. It finds their
/// positions, and words the errors about a name that is unknown, doubled or missing.
pub struct Slots<'s> {
    signature: &'s Signature,
    /// `argument` or `result`.
    noun: &'static str,
    tensors: &'s [TensorType],
    is_taken: Vec<bool>,
}

impl<'s> Slots<'s> {
    /// No argument is given yet.
    pub fn arguments(signature: &'s Signature) -> Self {
        Self::new(signature, "argument", &signature.arguments)
    }

    /// No result is given yet.
    pub fn results(signature: &'s Signature) -> Self {
        Self::new(signature, "result", &signature.results)
    }

    fn new(signature: &'s Signature, noun: &'static str, tensors: &'s [TensorType]) -> Self {
        Self {
            signature,
            noun,
            tensors,
            is_taken: vec![false; tensors.len()],
        }
    }

    /// The arguments or the results.
    pub fn tensors(&self) -> &'s [TensorType] {
        self.tensors
    }

    /// Takes the one that has this name, and gives its position.
    pub fn claim(&mut self, name: &str) -> Result<usize> {
        let (function, noun, tensors) = (&self.signature.name, self.noun, self.tensors);
        let mut found = (0..tensors.len()).filter(|&at| tensors[at].name.as_deref() == Some(name));
        let why = match (found.next(), found.next()) {
            (Some(position), None) if !self.is_taken[position] => {
                self.is_taken[position] = true;
                return Ok(position);
            }
            (Some(position), None) => {
                format!("{} of @{function} is given twice", self.describe(position))
            }
            (Some(first), Some(second)) => format!(
                "{noun}s {first} and {second} of @{function} are both named '{name}': give them by position"
            ),
            (None, _) if tensors.iter().all(|tensor| tensor.name.is_none()) => {
                format!("@{function} has no {noun} '{name}', since its {noun}s have no names")
            }
            (None, _) => format!("@{function} has no {noun} '{name}'"),
        };
        Err(self.refuse(why))
    }

    /// Takes the first that is still free, and gives its position.
    pub fn claim_next(&mut self) -> Option<usize> {
        let position = self.free().next()?;
        self.is_taken[position] = true;
        Some(position)
    }

    /// The positions that are still free, in order.
    pub fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.is_taken.len()).filter(|&position| !self.is_taken[position])
    }

    /// Names all that are still free, as an error.
    pub fn check_full(&self) -> Result<()> {
        let missing: Vec<_> = self
            .free()
            .map(|at| self.describe(at).to_string())
            .collect();
        if missing.is_empty() {
            return Ok(());
        }
        let (function, missing) = (&self.signature.name, missing.join(", "));
        Err(self.refuse(format!("nothing is given for {missing} of @{function}")))
    }

    fn describe(&self, position: usize) -> impl fmt::Display {
        self.tensors[position].describe(self.noun, position)
    }

    #[cold]
    fn refuse(&self, why: String) -> Error {
        let message = format_args!("{why}\n  signature: {:#}", self.signature);
        Error::new(ErrorKind::ArgumentType, message)
    }
}
