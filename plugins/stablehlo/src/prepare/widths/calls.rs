//! What each call runs, and what a function returns.

use tenon_mlir::{Attr, Map, Op, Value};

/// The functions that have a body, by their module and their name.
pub(super) struct Functions(Map<(Op, &'static str), Op>);

impl Functions {
    pub fn of(module: Op) -> Self {
        let defined = module
            .find_all("func.func")
            .into_iter()
            .filter(|function| !function.blocks().is_empty());
        Self(
            defined
                .filter_map(|function| Some(((function.parent()?, function.symbol()?), function)))
                .collect(),
        )
    }

    /// The function that a call or a composite runs, if it has a body.
    pub fn callee(&self, op: Op) -> Option<Op> {
        let name = op
            .attr("callee")
            .or_else(|| op.attr("decomposition"))?
            .as_symbol()?;
        let module = op.ancestors().find(|outer| outer.is("builtin.module"))?;
        self.0.get(&(module, name)).copied()
    }
}

/// Whether a function can be called from outside the module.
pub(super) fn is_public(function: Op) -> bool {
    function
        .attr("sym_visibility")
        .and_then(Attr::as_str)
        .is_none_or(|word| word == "public")
}

/// What each `return` of a function gives.
pub(super) fn returned(function: Op) -> Vec<Vec<Value>> {
    let ends = function
        .blocks()
        .into_iter()
        .filter_map(|block| block.terminator());
    ends.filter(|&last| is_return(last))
        .map(Op::operands)
        .collect()
}

pub(super) fn is_return(op: Op) -> bool {
    op.is("func.return") || op.is("stablehlo.return")
}
