//! Names for the kernels and functions that a pass adds to a module.

use tenon_mlir::{Op, Set};

/// Gives names that no symbol of a module has.
pub struct FreshNames {
    taken: Set<&'static str>,
    next_number: usize,
}

impl FreshNames {
    pub fn new(module: Op) -> Self {
        let symbols = module.body(0).ops().into_iter().filter_map(Op::symbol);
        Self {
            taken: symbols.collect(),
            next_number: 0,
        }
    }

    /// `stem_N`. All stems share one count, so no name comes twice.
    pub fn take(&mut self, stem: &str) -> String {
        loop {
            let name = format!("{stem}_{}", self.next_number);
            self.next_number += 1;
            if !self.taken.contains(name.as_str()) {
                return name;
            }
        }
    }
}
