//! Reductions as schedules see them: over one counter, with what is known about taking them in
//! another order.
//!
//! Threads can share a reduction only if the results of its pieces can be joined. That takes a
//! *monoid*: an associative combiner, and a neutral value for each piece to start from. A sum has
//! `+` and zero. An arg-max has its own body, once `selection` has proved that associative.

use super::{selection, through_scratch};
use crate::sizes::div_ceil;
use crate::stages::Stages;
use crate::thread::wide;
use tenon_codegen::formula::{Combiner, Formula, Nest, Node, Reduction, Rewrite, Store, Term};
use tenon_index::{Index, Var, extent_of, point_at};

/// A part of a split reduction is a multiple of this long, so that runs and tiles stay aligned.
pub const GRANULE: i64 = 32;

/// A nest whose reductions all have a result for each of its `rows`.
#[derive(Clone)]
pub struct Reducing {
    pub rows: Vec<Var>,
    /// The nest's other counters.
    pub inner: Vec<Var>,
    /// Each may use the results of those before it.
    pub folds: Vec<Fold>,
    pub stores: Vec<Store>,
}

/// Accumulators that start as `inits`, and become `next` at each `depth` below `len`.
#[derive(Clone)]
pub struct Fold {
    pub depth: Var,
    /// The extent of `depth`; or less, by an amount that depends on the rows, in the parts of a
    /// split reduction.
    pub len: Index,
    pub accumulators: Vec<Term>,
    pub inits: Vec<Term>,
    pub next: Vec<Term>,
    /// What stands for the final accumulators in other terms.
    pub results: Vec<Term>,
    /// Which accumulators are float sums.
    pub is_sum: Vec<bool>,
    /// Whether it joins the parts of a split reduction.
    pub joins_parts: bool,
    /// There is none if the steps must be taken one after another.
    pub monoid: Option<Monoid>,
}

/// How the results of pieces of a reduction are joined.
#[derive(Clone)]
pub struct Monoid {
    pub combiner: Combiner,
    /// What the accumulators of each piece start as.
    pub neutral: Vec<Term>,
}

/// A range that is cut into parts, each for workgroups of its own.
pub struct Parts {
    pub part: Var,
    /// How far apart their starts are.
    pub stride: Index,
    /// The length of one. The last ones may be shorter, or empty.
    pub len: Index,
}

impl Parts {
    /// At most `count` parts of `whole`, which start at multiples of `granule`.
    pub fn new(s: &mut Stages, whole: &Index, count: &Index, granule: i64) -> Self {
        let stride = whole.div_ceil(count * granule) * granule;
        let needed = whole.div_ceil(&stride).as_constant();
        let part = s.f.space.counter(needed.map_or(count.clone(), Index::from));
        s.part_counters.push(part.clone());
        let len = if part.extent() * &stride == *whole {
            stride.clone()
        } else {
            // Counting in units shows that the length is a multiple of one, so loads stay wide.
            let unit = wide::dividing(whole, granule);
            let [whole_units, part_units] = [whole, &stride].map(|len| len.div_mod(unit).0);
            let start = s.f.min(&part * &part_units, whole_units.clone());
            s.f.min(whole_units - start, part_units) * unit
        };
        Self { part, stride, len }
    }

    /// A number of parts that is at least `fewest`, and makes none longer than `longest`.
    pub fn count(whole: &Index, fewest: i64, longest: i64) -> Index {
        match whole.as_constant() {
            Some(whole) => div_ceil(whole, longest).max(fewest).into(),
            None => whole.div_mod(longest).0 + fewest,
        }
    }
}

impl Reducing {
    pub fn read(s: &mut Stages, nest: &Nest, rows: &[Var], wholes: &[Term]) -> Self {
        let inner = nest
            .counters
            .iter()
            .filter(|counter| !rows.contains(counter))
            .cloned()
            .collect();
        let folds = wholes.iter().map(|&whole| Fold::read(s, whole)).collect();
        Self {
            rows: rows.to_vec(),
            inner,
            folds,
            stores: nest.stores.clone(),
        }
    }

    /// Cuts its one reduction, which has a monoid, into at most `parts`. The first job has the part
    /// as its outermost row, and leaves partial results in scratch memory. The nest joins them in
    /// order, and finishes.
    pub fn split(&self, s: &mut Stages, parts: &Index) -> (Self, Nest) {
        let fold = &self.folds[0];
        let Monoid { combiner, neutral } = fold.monoid.as_ref().expect("only a monoid is split");
        let Parts { part, stride, len } = Parts::new(s, &fold.len, parts, GRANULE);

        let depth = s.f.space.counter(&stride);
        let next = Rewrite::of(&[(fold.depth.clone(), &part * &stride + &depth)])
            .terms(&mut s.f, &fold.next);
        let results: Vec<_> = neutral.iter().map(|&term| s.f.slot(s.f.ty(term))).collect();
        let rows = [std::slice::from_ref(&part), &self.rows].concat();
        let (stores, partials) = through_scratch(s, &rows, &results);
        let partial_fold = Fold {
            depth,
            len,
            inits: neutral.clone(),
            next,
            results,
            ..fold.clone()
        };

        let (accumulators, inits) = (fold.accumulators.clone(), fold.inits.clone());
        let next = combiner.apply(&mut s.f, &accumulators, &partials);
        let joined = s.f.reduce(Reduction {
            counters: vec![part],
            accumulators,
            inits,
            next,
        });
        let finish = Rewrite::default()
            .replacing(&fold.results, &joined)
            .stores(&mut s.f, &self.stores);
        let partial = Self {
            rows,
            inner: Vec::new(),
            folds: vec![partial_fold],
            stores,
        };
        let join = Nest {
            counters: self.rows.clone(),
            stores: finish,
        };
        (partial, join)
    }
}

impl Fold {
    pub fn read(s: &mut Stages, whole: Term) -> Self {
        let Node::Reduce(reduction) = s.f.node(whole).clone() else {
            unreachable!("only reductions are read")
        };
        let monoid = if s.is_plain {
            None
        } else {
            Monoid::read(&mut s.f, &reduction)
        };
        let len = extent_of(&reduction.counters);
        let depth = s.f.space.counter(&len);
        let mut next = Rewrite::of(&point_at(&reduction.counters, &depth.index()))
            .terms(&mut s.f, &reduction.next);
        if s.gpu.fused_multiply_add {
            next.iter_mut()
                .for_each(|next| *next = s.f.fuse_product(&reduction.accumulators, *next));
        }
        let (accumulators, inits) = (reduction.accumulators.clone(), reduction.inits.clone());
        let is_sum = s.f.sums(&accumulators, &next);
        let joins_parts = reduction
            .counters
            .iter()
            .any(|counter| s.part_counters.contains(counter));
        Self {
            depth,
            len,
            accumulators,
            inits,
            next,
            results: results(&mut s.f, whole),
            is_sum,
            joins_parts,
            monoid,
        }
    }
}

impl Monoid {
    pub fn read(f: &mut Formula, reduction: &Reduction) -> Option<Self> {
        let Some(combinations) = f.combinations(reduction) else {
            return Some(Self {
                combiner: selection::read(f, reduction)?,
                neutral: reduction.inits.clone(),
            });
        };
        let left = reduction.accumulators.clone();
        let right: Vec<_> = left.iter().map(|&slot| f.slot(f.ty(slot))).collect();
        let combined = combinations
            .iter()
            .enumerate()
            .map(|(at, combination)| f.call(combination.name, vec![left[at], right[at]]));
        let combiner = Combiner {
            combined: combined.collect(),
            left,
            right,
            commutes: true,
        };
        Some(Self {
            combiner,
            neutral: combinations
                .iter()
                .map(|combination| f.constant(combination.identity))
                .collect(),
        })
    }
}

/// The terms of a reduction's final accumulators.
pub fn results(f: &mut Formula, whole: Term) -> Vec<Term> {
    let Node::Reduce(reduction) = f.node(whole).clone() else {
        return Vec::new();
    };
    reduction
        .inits
        .iter()
        .enumerate()
        .map(|(part, &init)| f.intern(Node::Part(whole, part), f.ty(init)))
        .collect()
}
