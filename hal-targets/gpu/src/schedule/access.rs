//! Along which counter memory is contiguous, which decides what neighbouring threads take.

use tenon_codegen::formula::{Access, Formula, Node, Rewrite, Term};
use tenon_index::Var;

/// The loads under `roots` that are in no loop of their own.
pub fn loads(f: &Formula, roots: &[Term]) -> Vec<(Term, Access)> {
    let load = |term| {
        if let Node::Load(access) = f.node(term) {
            Some((term, access.clone()))
        } else {
            None
        }
    };
    f.outside_loops(roots)
        .into_iter()
        .filter_map(load)
        .collect()
}

/// The load under `roots` that uses `counter` and has the largest buffer.
pub fn largest(f: &Formula, roots: &[Term], counter: &Var) -> Option<Access> {
    let own = loads(f, roots)
        .into_iter()
        .filter(|(term, _)| f.uses(*term, counter))
        .map(|(_, access)| access);
    own.rev()
        .max_by_key(|access| f.buffers[access.buffer].len.estimate())
}

/// Whether the first step of `counter` goes to a neighbouring element, of a real or a complex
/// tensor.
pub fn runs_along(f: &mut Formula, access: &Access, counter: &Var) -> bool {
    let [first, second] =
        [0, 1].map(|at| Rewrite::of(&[(counter.clone(), at.into())]).index(f, &access.address));
    matches!((second - first).as_constant(), Some(-2 | -1 | 1 | 2))
}
