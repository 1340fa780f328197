//! Where, and how often, a kernel needs the elements of an op.

use tenon_index::{Index, Space, Var};
use tenon_ir::Generic;
use tenon_mlir::Value;

/// One place where a kernel needs the elements of an op.
#[derive(Clone)]
pub struct Reach {
    pub group: usize,
    /// The index in the result; for a generic, the values of its parallel loops.
    pub point: Vec<Index>,
    /// The loops around it, outermost first.
    pub loops: Vec<Var>,
    /// A number for each set of conditions under which it is needed, where 0 is the empty one.
    pub guards: Vec<usize>,
    pub in_contraction: bool,
    /// Whether it is part of attention's scores, each of which is computed once, between two
    /// contractions.
    pub in_scores: bool,
    /// Whether it is under a condition, or at an index that is data.
    pub is_irregular: bool,
}

impl Reach {
    /// Takes in another of the same kernel at the same point.
    pub fn merge(&mut self, other: Self) {
        self.in_contraction |= other.in_contraction;
        self.is_irregular |= other.is_irregular;
        self.in_scores &= other.in_scores;
        self.guards.extend(other.guards);
        self.guards.sort_unstable();
        self.guards.dedup();
    }
}

/// The point of its op at which an element of a tensor is computed.
pub fn point_in(tensor: Value, index: &[Index]) -> Vec<Index> {
    let generic = tensor.producer().and_then(Generic::read);
    generic.map_or_else(
        || index.to_vec(),
        |generic| Space::loops_at(&generic, tensor.position(), index),
    )
}

/// The loops of a reach that what is at `point` cannot be hoisted out of.
pub fn around<'a>(reach: &'a Reach, point: &[Index]) -> &'a [Var] {
    let last = reach
        .loops
        .iter()
        .rposition(|counter| point.iter().any(|index| index.uses(counter)));
    &reach.loops[..last.map_or(0, |last| last + 1)]
}

pub fn count(counters: &[Var]) -> f64 {
    counters
        .iter()
        .map(|counter| counter.extent().estimate() as f64)
        .product()
}

pub fn is_linear(point: &[Index]) -> bool {
    point.iter().all(|index| index.divisions() == 0)
}

pub fn uses_every_loop(reach: &Reach) -> bool {
    reach
        .loops
        .iter()
        .all(|counter| reach.point.iter().any(|index| index.uses(counter)))
}

pub fn is_regular(reach: &Reach) -> bool {
    !reach.in_contraction && !reach.is_irregular
}
