//! Where, and how often, a kernel needs the elements of an op.

use tenon_index::{Atom, Index, Space, Var};
use tenon_ir::Generic;
use tenon_mlir::Value;

/// The number of a set of conditions, such as being inside the source of a pad. Code under one set
/// cannot be shared with code under another.
pub type Guard = usize;
/// The empty set of conditions.
pub const UNGUARDED: Guard = 0;

/// One place where a kernel needs the elements of an op.
///
/// In `y[m,n] = Σk e[m,k] * w[k,n]`, the access to `e` has the point `[m, k]` and the loops
/// `[m, n, k]`.
#[derive(Clone)]
pub struct Access {
    /// The number of the kernel's group.
    pub group: usize,
    /// The index in the result; for a generic, the values of its parallel loops.
    pub point: Vec<Index>,
    /// The loops around it, outermost first.
    pub loops: Vec<Var>,
    /// Each set of conditions under which it is needed.
    pub guards: Vec<Guard>,
    /// Whether it is in the inner loop of a contraction.
    pub in_contraction: bool,
    /// Whether it is part of attention's scores, each of which is computed once, between two
    /// contractions.
    pub in_scores: bool,
    /// Whether it is to what attention reads: its scores, their operands, or its values.
    pub in_attention: bool,
    /// Whether it is under a condition, or at an index that is data.
    pub is_irregular: bool,
}

impl Access {
    /// A kernel's access to its own root.
    pub fn of_root(group: usize, point: Vec<Index>, loops: Vec<Var>) -> Self {
        Self {
            group,
            point,
            loops,
            guards: vec![UNGUARDED],
            in_contraction: false,
            in_scores: false,
            in_attention: false,
            is_irregular: false,
        }
    }

    /// Takes in another of the same kernel at the same point.
    pub fn merge(&mut self, other: Self) {
        self.in_contraction |= other.in_contraction;
        self.is_irregular |= other.is_irregular;
        self.in_scores &= other.in_scores;
        self.in_attention &= other.in_attention;
        self.guards.extend(other.guards);
        self.guards.sort_unstable();
        self.guards.dedup();
    }

    /// The loops that a computation at `point` cannot be hoisted out of: all up to the innermost
    /// one that it depends on.
    pub fn loops_around(&self, point: &[Index]) -> &[Var] {
        let innermost = self
            .loops
            .iter()
            .rposition(|counter| depends_on(point, counter));
        &self.loops[..innermost.map_or(0, |position| position + 1)]
    }

    /// Whether no loop around it needs the same element again at its next step.
    pub fn uses_every_loop(&self) -> bool {
        self.loops
            .iter()
            .all(|counter| depends_on(&self.point, counter))
    }

    /// Whether each index is a counter, or `len * part + step` with `step < len`, and each loop is in
    /// one. No element is then needed twice, whatever the sizes are.
    pub fn is_in_parts(&self) -> bool {
        let counts = |index: &Index| {
            let counters = self.loops.iter().filter(|counter| index.uses(counter));
            match counters.collect::<Vec<_>>()[..] {
                [] => true,
                [only] => *index == only.index(),
                [part, step] => *index == step.extent() * part + step,
                _ => false,
            }
        };
        !self.is_irregular && self.uses_every_loop() && self.point.iter().all(counts)
    }

    /// Whether a contraction's inner loops would divide to find it. Attention takes one head at a
    /// time, so heads may share their keys and values as `head / 3`.
    pub fn divides_in_product(&self) -> bool {
        let divided = |index: &Index| index.partition(|term| term.divisions() > 0).0;
        let divided: Vec<_> = self.point.iter().map(divided).collect();
        match self.loops.last() {
            Some(innermost) if self.in_attention => depends_on(&divided, innermost),
            _ => !is_linear(&self.point),
        }
    }

    /// Whether the innermost loop runs through the op's rows, of at least `shortest` elements, and
    /// passes from one to the next at a place that differs from run to run.
    pub fn is_skewed(&self, shortest: i64) -> bool {
        let wraps = |column: &Index, innermost: &Var| match column.as_atom() {
            Some(Atom::Remainder(position, len)) => {
                position.stride(innermost).is_some_and(|step| step.is(1))
                    && position.as_atom().is_none()
                    && len.estimate() >= shortest
            }
            _ => false,
        };
        (self.point.last().zip(self.loops.last())).is_some_and(|(column, at)| wraps(column, at))
    }

    /// Whether it is in plain loops, where another loop may be opened or a result stored.
    pub fn is_plain(&self) -> bool {
        !self.in_contraction && !self.is_irregular
    }
}

/// The point of its op at which an element of a tensor is computed.
pub fn point_in(tensor: Value, index: &[Index]) -> Vec<Index> {
    match tensor.producer().and_then(Generic::read) {
        Some(generic) => Space::loops_at(&generic, tensor.position(), index),
        None => index.to_vec(),
    }
}

/// The steps of a nest of loops, with a typical value for each dynamic size.
pub fn iterations(loops: &[Var]) -> f64 {
    loops
        .iter()
        .map(|counter| counter.extent().estimate() as f64)
        .product()
}

pub fn depends_on(point: &[Index], counter: &Var) -> bool {
    point.iter().any(|index| index.uses(counter))
}

/// Whether a point has no division and no remainder.
pub fn is_linear(point: &[Index]) -> bool {
    point.iter().all(|index| index.divisions() == 0)
}
