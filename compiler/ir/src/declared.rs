//! The element types that a public function's callers see, where those are not the stored ones.

use crate::DECLARED;
use tenon_mlir::{Attr, Op, Type};

/// Records the unsigned ones among the types of a function's arguments and results, which are
/// stored as signless. A type that is declared already stays so.
pub fn declare_unsigned(function: Op, arguments: &[Type], results: &[Type]) {
    let ctx = function.ctx();
    for (list, types) in [("arg_attrs", arguments), ("res_attrs", results)] {
        let known = function
            .attr(list)
            .and_then(Attr::as_array)
            .unwrap_or_default();
        let dictionary = |(at, ty): (usize, &Type)| {
            let mut entries = known
                .get(at)
                .and_then(|entries| entries.as_dictionary())
                .unwrap_or_default();
            if ty.element().is_unsigned() && entries.iter().all(|&(name, _)| name != DECLARED) {
                entries.push((DECLARED, ty.element().attr()));
            }
            ctx.dictionary_attr(&entries)
        };
        if types.iter().any(|ty| ty.element().is_unsigned()) {
            function.set_attr(
                list,
                ctx.array_attr(&types.iter().enumerate().map(dictionary).collect::<Vec<_>>()),
            );
        }
    }
}
