//! What each call runs, and what a function returns.

use tenon_mlir::{Map, Op, Value};

/// The functions that have a body, by their module and their name.
pub(super) struct Functions(Map<(Op, &'static str), Op>);

impl Functions {
    pub fn of(module: Op) -> Self {
        let defined = module.find_all("func.func").into_iter().filter(|function| !function.blocks().is_empty());
        Self(defined.filter_map(|function| Some(((function.parent()?, function.symbol()?), function))).collect())
    }

    /// The function that a call or a composite runs, if it has a body.
    pub fn callee(&self, op: Op) -> Option<Op> {
        let name = op.attr("callee").or_else(|| op.attr("decomposition"))?.as_symbol()?;
        let module = op.ancestors().find(|outer| outer.is("builtin.module"))?;
        self.0.get(&(module, name)).copied()
    }
}

/// What each `return` of a function gives.
pub(super) fn returned(function: Op) -> Vec<Vec<Value>> {
    let ends = function.blocks().into_iter().filter_map(|block| block.terminator());
    ends.filter(|last| last.is("func.return") || last.is("stablehlo.return")).map(Op::operands).collect()
}
