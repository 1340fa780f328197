//! Reductions as schedules see them: over one counter, with what is known about taking them in another order.

use super::{selection, through_scratch};
use crate::stages::Stages;
use crate::thread::{Combiner, point, wide};
use tenon_codegen::formula::{Formula, Nest, Node, Reduction, Rewrite, Store, Term};
use tenon_index::{Index, Var, extent_of};

/// A part of a split reduction is a multiple of this long, so that runs and tiles stay aligned.
const GRANULE: i64 = 32;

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
    /// The extent of `depth`; or less, by an amount that depends on the rows, in the parts of a split reduction.
    pub len: Index,
    pub accumulators: Vec<Term>,
    pub inits: Vec<Term>,
    pub next: Vec<Term>,
    /// What stands for the final accumulators in other terms.
    pub results: Vec<Term>,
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

impl Reducing {
    pub fn read(s: &mut Stages, nest: &Nest, rows: &[Var], wholes: &[Term]) -> Self {
        let inner = nest.counters.iter().filter(|counter| !rows.contains(counter)).cloned().collect();
        let folds = wholes.iter().map(|&whole| Fold::read(s, whole)).collect();
        Self { rows: rows.to_vec(), inner, folds, stores: nest.stores.clone() }
    }

    /// Cuts its one reduction, which has a monoid, into at most `parts`. The first job has the part as its outermost
    /// row, and leaves partial results in scratch memory. The nest joins them in order, and finishes.
    pub fn split(&self, s: &mut Stages, parts: i64) -> (Self, Nest) {
        let fold = &self.folds[0];
        let Monoid { combiner, neutral } = fold.monoid.as_ref().expect("only a monoid is split");
        let each = fold.len.div_ceil(parts * GRANULE) * GRANULE;
        let part = s.f.space.counter(fold.len.div_ceil(&each).as_constant().unwrap_or(parts));
        let len = if part.extent() * &each == fold.len {
            each.clone()
        } else {
            let unit = wide::dividing(&fold.len, GRANULE);
            let [all, each] = [&fold.len, &each].map(|len| len.div_mod(unit).0);
            let start = s.f.min(&part * &each, all.clone());
            s.f.min(all - start, each) * unit
        };

        let depth = s.f.space.counter(&each);
        let next = Rewrite::of(&[(fold.depth.clone(), &part * &each + &depth)]).terms(&mut s.f, &fold.next);
        let results: Vec<_> = neutral.iter().map(|&term| s.f.slot(s.f.ty(term))).collect();
        let rows = [std::slice::from_ref(&part), &self.rows].concat();
        let (stores, partials) = through_scratch(s, &rows, &results);
        let first = Fold { depth, len, inits: neutral.clone(), next, results, ..fold.clone() };

        let (accumulators, inits) = (fold.accumulators.clone(), fold.inits.clone());
        let next = combiner.apply(&mut s.f, &accumulators, &partials);
        let joined = s.f.reduce(Reduction { counters: vec![part], accumulators, inits, next });
        let finish = Rewrite::default().replacing(&fold.results, &joined).stores(&mut s.f, &self.stores);
        (
            Self { rows, inner: Vec::new(), folds: vec![first], stores },
            Nest { counters: self.rows.clone(), stores: finish },
        )
    }
}

impl Fold {
    pub fn read(s: &mut Stages, whole: Term) -> Self {
        let Node::Reduce(reduction) = s.f.node(whole).clone() else { unreachable!("only reductions are read") };
        let monoid = if s.is_plain { None } else { Monoid::read(&mut s.f, &reduction) };
        let len = extent_of(&reduction.counters);
        let depth = s.f.space.counter(&len);
        let mut next = Rewrite::of(&point(&reduction.counters, &depth.index())).terms(&mut s.f, &reduction.next);
        if s.gpu.fused_multiply_add {
            next.iter_mut().for_each(|next| *next = fused(&mut s.f, &reduction.accumulators, *next));
        }
        let (accumulators, inits) = (reduction.accumulators.clone(), reduction.inits.clone());
        Self { depth, len, accumulators, inits, next, results: results(&mut s.f, whole), monoid }
    }
}

impl Monoid {
    pub fn read(f: &mut Formula, reduction: &Reduction) -> Option<Self> {
        let Some(combinations) = f.combinations(reduction) else {
            return Some(Self { combiner: selection::read(f, reduction)?, neutral: reduction.inits.clone() });
        };
        let left = reduction.accumulators.clone();
        let right: Vec<_> = left.iter().map(|&slot| f.slot(f.ty(slot))).collect();
        let combined = combinations.iter().enumerate().map(|(at, own)| f.call(own.name, vec![left[at], right[at]]));
        let combiner = Combiner { combined: combined.collect(), left, right, commutes: true };
        Some(Self { combiner, neutral: combinations.iter().map(|own| f.constant(own.identity)).collect() })
    }
}

/// The terms of a reduction's final accumulators.
pub fn results(f: &mut Formula, whole: Term) -> Vec<Term> {
    let Node::Reduce(reduction) = f.node(whole).clone() else { return Vec::new() };
    reduction.inits.iter().enumerate().map(|(part, &init)| f.intern(Node::Part(whole, part), f.ty(init))).collect()
}

/// `accumulator + x * y` as one operation.
fn fused(f: &mut Formula, accumulators: &[Term], next: Term) -> Term {
    if f.ty(next).bytes() >= 4
        && let Node::Apply { name: "arith.addf", args, .. } = f.node(next)
        && let Some(at) = args.iter().position(|arg| accumulators.contains(arg))
        && let Node::Apply { name: "arith.mulf", args: factors, .. } = f.node(args[1 - at])
    {
        return f.call("math.fma", vec![factors[0], factors[1], args[at]]);
    }
    next
}
