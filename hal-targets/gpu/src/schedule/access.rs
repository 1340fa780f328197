//! Along which counter memory is contiguous, which decides what neighbouring threads take.

use tenon_codegen::formula::{Access, Formula, Node, Rewrite, Term};
use tenon_index::Var;

/// A term that is a load, and where it reads.
pub struct Load {
    pub term: Term,
    pub access: Access,
}

/// The loads under `roots` that are in no loop of their own.
pub fn loads(f: &Formula, roots: &[Term]) -> Vec<Load> {
    let load = |term| match f.node(term) {
        Node::Load(access) => Some(Load {
            term,
            access: access.clone(),
        }),
        _ => None,
    };
    f.outside_loops(roots)
        .into_iter()
        .filter_map(load)
        .collect()
}

/// The load under `roots` that uses `counter` and has the largest buffer, or the first such.
pub fn largest(f: &Formula, roots: &[Term], counter: &Var) -> Option<Access> {
    loads(f, roots)
        .into_iter()
        .filter(|load| f.uses(load.term, counter))
        .map(|load| load.access)
        .rev()
        .max_by_key(|access| f.buffers[access.buffer].len.estimate())
}

/// Whether the first step of `counter` goes to a neighbouring element, of a real or a complex
/// tensor.
pub fn runs_along(f: &mut Formula, access: &Access, counter: &Var) -> bool {
    let [first, second] =
        [0, 1].map(|at| Rewrite::of(&[(counter.clone(), at.into())]).index(f, &access.address));
    matches!((second - first).as_constant(), Some(-2 | -1 | 1 | 2))
}
