//! The routines that a host program calls by name. `docs/external-routines.md` is their contract.

use tenon_module::ElementType;

/// A dense, row-major tensor in the host's memory, aligned for its elements.
#[derive(Debug)]
pub struct Tensor<'a, Bytes> {
    pub element: ElementType,
    pub shape: &'a [u64],
    pub bytes: Bytes,
}

pub type Argument<'a> = Tensor<'a, &'a [u8]>;
pub type Output<'a> = Tensor<'a, &'a mut [u8]>;

/// Runs a task for each of `0..count`, on any threads and in any order.
pub type ForEach<'a> = &'a dyn Fn(usize, &(dyn Fn(usize) + Sync));

/// One call site of a routine.
pub struct Routine(std::convert::Infallible);

impl Routine {
    pub fn new(name: &str, _parameters: &[i64]) -> Result<Self, String> {
        Err(format!("this runtime has no routine '{name}'"))
    }

    pub fn call(&self, _arguments: &[Argument], _results: &mut [Output], _for_each: ForEach) -> Result<(), String> {
        match self.0 {}
    }
}
