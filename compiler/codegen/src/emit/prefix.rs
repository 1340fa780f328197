//! The outer loop of a scan, which tells each piece of a line the combination of all pieces before
//! it.
//!
//! A scan that adds floats would lose as much as one running sum does (see [`super::summation`]).
//! Its operation may be any associative one, such as `logaddexp`, so there is no rounding error to
//! compute. Instead the pieces are combined as a tree with up to [`BRANCHES`] at each node. Each
//! level of the tree is a loop, which keeps the total of the branches that it has passed:
//!
//! ```text
//! for each group of 32 pieces:
//!     for each piece of the group:
//!         body(before = total of earlier groups ∘ total of the group's earlier pieces)
//! ```
//!
//! So a result has been through at most 32 roundings for each level, and there are at most
//! [`MOST_LEVELS`].

use super::Emitter;
use crate::formula::{Combiner, Formula, Term};
use tenon_index::Index;

/// The most pieces, or groups of them, that are combined one after another.
pub const BRANCHES: i64 = 32;
/// So many levels hold 2^30 pieces. The outermost takes any that are beyond that.
const MOST_LEVELS: u32 = 6;

/// The combination of the elements before some place in a line.
#[derive(Clone)]
pub struct Prefix {
    /// Whether there are none. `total` then means nothing.
    pub is_empty: Term,
    pub total: Vec<Term>,
}

impl Prefix {
    /// The prefix combined with what follows it.
    pub fn then(&self, f: &mut Formula, combiner: &Combiner, later: &[Term]) -> Vec<Term> {
        let both = combiner.apply(f, &self.total, later);
        later
            .iter()
            .zip(both)
            .map(|(&alone, both)| f.select(self.is_empty, alone, both))
            .collect()
    }

    /// The prefix and another that follows it, as one. Either may be empty.
    pub fn join(&self, f: &mut Formula, combiner: &Combiner, later: &Self) -> Self {
        if self.is_empty == Term::TRUE {
            return later.clone();
        }
        let both = self.then(f, combiner, &later.total);
        let total = self
            .total
            .iter()
            .zip(both)
            .map(|(&alone, both)| f.select(later.is_empty, alone, both))
            .collect();
        Self {
            is_empty: f.and(self.is_empty, later.is_empty),
            total,
        }
    }
}

/// A loop over the pieces of a line.
pub struct PrefixLoop<'a> {
    pub pieces: &'a Index,
    pub combiner: &'a Combiner,
    /// The lanes of each total.
    pub width: i64,
}

/// Gets the number of a piece and the prefix before it, and gives the total of that piece alone.
type Body<'a> = &'a mut dyn FnMut(&mut Emitter, Index, &Prefix) -> Vec<Term>;

impl PrefixLoop<'_> {
    /// Builds the loops, with `body` in them once.
    pub fn build(&self, e: &mut Emitter, body: Body) {
        let is_enough = |&levels: &u32| self.pieces.bounds().1 <= BRANCHES.pow(levels).into();
        let levels = if self.combiner.adds_floats(&e.f) {
            (1..MOST_LEVELS).find(is_enough)
        } else {
            Some(1)
        };
        let span = BRANCHES.pow(levels.unwrap_or(MOST_LEVELS) - 1);
        let nothing = self.empty(e);
        self.level(
            e,
            span,
            [&0.into(), &self.pieces.div_ceil(span)],
            &nothing,
            body,
        );
    }

    /// A prefix of no elements, from which a loop can start.
    pub fn empty(&self, e: &mut Emitter) -> Prefix {
        let mut total = Vec::new();
        for &slot in &self.combiner.left {
            let unused = e.f.undefined(e.f.ty(slot));
            let value = e.value_with_lanes(unused, self.width);
            total.push(e.term_for(value));
        }
        Prefix {
            is_empty: Term::TRUE,
            total,
        }
    }

    /// Goes through the groups of `span` pieces from `first` to `end`, of which there is at least
    /// one unless the line is empty, and gives their total.
    fn level(
        &self,
        e: &mut Emitter,
        span: i64,
        [first, end]: [&Index; 2],
        before: &Prefix,
        body: Body,
    ) -> Vec<Term> {
        let nothing = self.empty(e);
        e.loop_carrying(
            [first, end, &self.pieces.div_ceil(span)],
            &nothing.total,
            |e, group, passed| {
                let passed = Prefix {
                    is_empty: e.f.equal(&group, first.clone()),
                    total: passed.to_vec(),
                };
                let before = before.join(&mut e.f, self.combiner, &passed);
                let total = if span == 1 {
                    body(e, group, &before)
                } else {
                    let (span, first) = (span / BRANCHES, group * BRANCHES);
                    let end = e.f.min(&first + BRANCHES, self.pieces.div_ceil(span));
                    self.level(e, span, [&first, &end], &before, body)
                };
                passed.then(&mut e.f, self.combiner, &total)
            },
        )
    }
}
