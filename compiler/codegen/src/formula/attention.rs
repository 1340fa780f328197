//! Attention as terms: its definition, the description that its schedules take, and which keys a
//! mask hides.
//!
//! The definition is three reductions over the keys, which any schedule can compute:
//!
//! ```text
//! maximum = max(score)
//! total   = Σ exp(score - maximum)
//! mean    = Σ exp(score - maximum) / total * value
//! ```
//!
//! Attention's own schedules take the keys in blocks, in one pass, and keep all three up to date.
//! They too divide each weight by the total before it meets a value. So the mean never exceeds the
//! largest value, where a sum that is divided at the end would overflow.

use super::{Formula, Nest, Node, Reduction, Rewrite, Store, Term};
use tenon_index::{Var, extent_of, is_static, point_at};
use tenon_mlir::{FloatPredicate, Type};

/// What the reader noted of an op that `tenon_ir::Attention` built.
#[derive(Clone)]
pub(super) struct Terms {
    key: Var,
    score: Term,
    value: Term,
    results: [Term; 3],
}

/// A nest whose only reductions are those of one attention.
#[derive(Clone)]
pub struct Attention {
    /// The final maximum, total and mean, as the nest's stores name them.
    pub results: [Term; 3],
    /// What those are before the first key.
    pub inits: [Term; 3],
    pub key: Var,
    /// The longest counter that the scores have and the values have not, or else one of extent 1.
    pub query: Var,
    /// The counters that the scores do not have. Their extents are static.
    pub features: Vec<Var>,
    pub batch: Vec<Var>,
    /// It holds at most one reduction, the product, which has one result, no inner loop and static
    /// extents.
    pub score: Term,
    pub value: Term,
    pub mask: Option<Mask>,
}

/// Keys whose scores are so low, whatever the product, that they may be skipped.
#[derive(Clone, Copy)]
pub struct Mask {
    /// Whether a query does not see a key. It holds no reduction.
    pub hidden: Term,
    /// Hidden keys have a weight of zero only if a query's maximum over the others is above this.
    /// One that sees no key at all weights the hidden ones.
    pub floor: f64,
}

/// The maximum and the total over some keys.
#[derive(Clone, Copy)]
pub struct Softmax {
    pub maximum: Term,
    pub total: Term,
}

/// The softmax over two sets of keys, and each set's share of the weight. Their means, times these
/// shares, add up to the mean over both.
pub struct Merged {
    pub softmax: Softmax,
    pub shares: [Term; 2],
}

/// Larger groups of heads are not looked for, and count as several.
const LARGEST_GROUP: i64 = 64;
/// A constant that replaces a score hides it from this value down. One that is added must also
/// outweigh any product.
const REPLACING: f64 = -1e3;
const ADDED: f64 = -1e30;
/// `exp` is zero below this, in `f64` too.
const UNDERFLOW: f64 = -746.0;
/// Beside a huge score that margin would be rounded away, so a part of the score is the margin
/// there.
const HUGE_MARGIN: f64 = 0.999;

impl Attention {
    /// The attention of a kernel that [has one](Formula::has_attention), or why the schedules
    /// cannot take it.
    pub fn read(f: &mut Formula, nest: &Nest) -> Result<Self, &'static str> {
        let [
            Terms {
                key,
                score,
                value,
                results,
            },
        ] = <[Terms; 1]>::try_from(f.attentions.clone())
            .map_err(|_| "the kernel does not hold exactly one attention")?;
        let around = f.walk(&f.roots(&nest.stores), |term| !results.contains(&term));
        if around.iter().any(|&term| f.node(term).is_loop()) || !f.loops(&[value]).is_empty() {
            return Err("another reduction is fused with it");
        }
        match f.loops(&[score])[..] {
            [] => {}
            [product] if f.is_plain_product(product) => {}
            _ => return Err("its scores are not one product of a static depth"),
        }

        let (mut batch, features): (Vec<_>, Vec<_>) = nest
            .counters
            .iter()
            .cloned()
            .partition(|counter| f.uses(score, counter));
        if !is_static(&features) {
            return Err("its number of features is dynamic");
        }
        let queries = (0..batch.len()).filter(|&at| !f.uses(value, &batch[at]));
        let longest = queries.max_by_key(|&at| batch[at].extent().estimate());
        let query = longest.map_or_else(|| f.space.counter(1), |at| batch.remove(at));

        let mask = f.mask(score).map(|(hidden, highest)| Mask {
            hidden,
            floor: (highest - UNDERFLOW).max(highest * HUGE_MARGIN),
        });
        let inits = f.attention_inits(f.ty(score));
        Ok(Self {
            results,
            inits,
            key,
            query,
            features,
            batch,
            score,
            value,
            mask,
        })
    }

    /// The same attention and `stores`, with one counter for the queries of all heads that share
    /// their values. A head `h` that reads them at `h / 3` is first split into `3 * shared + own`.
    pub fn with_heads_as_queries(&self, f: &mut Formula, stores: &[Store]) -> (Self, Vec<Store>) {
        let (mut batch, mut queries, mut splits) =
            (Vec::new(), vec![self.query.clone()], Vec::new());
        for counter in &self.batch {
            if !f.uses(self.value, counter) && counter.extent().as_constant().is_some() {
                queries.push(counter.clone());
            } else if let Some([shared, own]) = self.split_heads(f, counter) {
                splits.push((counter.clone(), &shared * own.extent() + &own));
                batch.push(shared);
                queries.push(own);
            } else {
                batch.push(counter.clone());
            }
        }
        let query = f.space.counter(extent_of(&queries));
        let merges = point_at(&queries, &query.index());

        let (mut split, mut merge) = (Rewrite::of(&splits), Rewrite::of(&merges));
        let stores = split.stores(f, stores);
        let stores = merge.stores(f, &stores);
        let mut moved = |term| {
            let term = split.term(f, term);
            merge.term(f, term)
        };
        let attention = Self {
            results: self.results.map(&mut moved),
            score: moved(self.score),
            value: moved(self.value),
            mask: self.mask.map(|mask| Mask {
                hidden: moved(mask.hidden),
                ..mask
            }),
            query,
            batch,
            ..self.clone()
        };
        (attention, stores)
    }

    /// Counters for the groups of heads that share their values, and for the heads of one group.
    fn split_heads(&self, f: &mut Formula, head: &Var) -> Option<[Var; 2]> {
        let heads = head.extent().as_constant()?;
        let sizes = (2..=heads.min(LARGEST_GROUP)).rev();
        sizes.filter(|size| heads % size == 0).find_map(|size| {
            let [shared, own] = [heads / size, size].map(|extent| f.space.counter(extent));
            let value = Rewrite::of(&[(head.clone(), &shared * size + &own)]).term(f, self.value);
            (!f.uses(value, &own)).then_some([shared, own])
        })
    }
}

impl Mask {
    /// Whether skipping hidden keys was right for a query with this maximum.
    pub fn holds(&self, f: &mut Formula, maximum: Term) -> Term {
        let floor = f.constant(f.ty(maximum).float_attr(self.floor));
        f.compare(FloatPredicate::Ogt, maximum, floor)
    }
}

impl Softmax {
    /// The next maximum. It passes over a NaN, which is cheaper, since that makes the total NaN
    /// anyway.
    pub fn higher(f: &mut Formula, maximum: Term, score: Term) -> Term {
        let is_higher = f.compare(FloatPredicate::Ogt, score, maximum);
        f.select(is_higher, score, maximum)
    }

    /// The total, were its weights taken relative to a higher maximum.
    pub fn rescaled(self, f: &mut Formula, maximum: Term) -> Term {
        let factor = f.exp_of_difference(self.maximum, maximum);
        f.call("arith.mulf", vec![self.total, factor])
    }

    /// `1 / total`, or 0 while no key has any weight. The highest key has a weight of 1, so this is
    /// never above 1.
    pub fn normalizer(self, f: &mut Formula) -> Term {
        let [zero, one] = [0.0, 1.0].map(|number| f.constant(f.ty(self.total).float_attr(number)));
        let has_no_weight = f.compare(FloatPredicate::Oeq, self.total, zero);
        let reciprocal = f.call("arith.divf", vec![one, self.total]);
        f.select(has_no_weight, zero, reciprocal)
    }

    /// Joins it with the softmax over other keys.
    pub fn merge(self, f: &mut Formula, other: Self) -> Merged {
        let maximum = Self::higher(f, self.maximum, other.maximum);
        let totals = [self, other].map(|part| part.rescaled(f, maximum));
        let softmax = Self {
            maximum,
            total: f.call("arith.addf", totals.into()),
        };
        let normalizer = softmax.normalizer(f);
        Merged {
            softmax,
            shares: totals.map(|total| f.call("arith.mulf", vec![total, normalizer])),
        }
    }
}

impl Formula {
    /// Whether an attention was read.
    pub fn has_attention(&self) -> bool {
        !self.attentions.is_empty()
    }

    /// Whether a term is a reduction with one result, static extents and no loop inside it.
    fn is_plain_product(&self, term: Term) -> bool {
        let Node::Reduce(reduction) = self.node(term) else {
            return false;
        };
        reduction.next.len() == 1
            && is_static(&reduction.counters)
            && self
                .loops(&[reduction.next[0], reduction.inits[0]])
                .is_empty()
    }

    /// The maximum, the total and the mean by their definition, in the float `ty`. They are noted
    /// for [`Attention::read`].
    pub(super) fn attention(&mut self, key: &Var, score: Term, value: Term, ty: Type) -> [Term; 3] {
        let [score, value] = [score, value].map(|term| self.convert_float(term, ty));
        let one = self.constant(ty.float_attr(1.0));
        let results = self.softmax_mean(
            key,
            Softmax {
                maximum: score,
                total: one,
            },
            value,
        );
        self.attentions.push(Terms {
            key: key.clone(),
            score,
            value,
            results,
        });
        results
    }

    /// The maximum, the total and the mean over all values of `part`, from those of each part. A
    /// single key is a part whose maximum is its score, and whose total is 1.
    pub fn softmax_mean(&mut self, part: &Var, each: Softmax, mean: Term) -> [Term; 3] {
        let [lowest, zero, _] = self.attention_inits(self.ty(mean));
        let maximum = self.reduce_along(part, "arith.maximumf", lowest, each.maximum);
        let weight = each.rescaled(self, maximum);
        let total = self.reduce_along(part, "arith.addf", zero, weight);
        let normalizer = Softmax { maximum, total }.normalizer(self);
        let share = self.call("arith.mulf", vec![weight, normalizer]);
        let weighted = self.call("arith.mulf", vec![share, mean]);
        [
            maximum,
            total,
            self.reduce_along(part, "arith.addf", zero, weighted),
        ]
    }

    /// Combines `term` at each value of `counter` by the op `name`. The loop gets a counter of its
    /// own, since `term` may hold another reduction along the same one.
    fn reduce_along(&mut self, counter: &Var, name: &'static str, init: Term, term: Term) -> Term {
        let fresh = self.space.counter(counter.extent());
        let term = Rewrite::of(&[(counter.clone(), fresh.index())]).term(self, term);
        let accumulator = self.slot(self.ty(term));
        let next = vec![self.call(name, vec![accumulator, term])];
        self.reduce(Reduction {
            counters: vec![fresh],
            accumulators: vec![accumulator],
            inits: vec![init],
            next,
        })[0]
    }

    fn attention_inits(&mut self, ty: Type) -> [Term; 3] {
        tenon_ir::Attention::inits(ty).map(|number| self.constant(ty.float_attr(number)))
    }

    /// `exp(x - y)`.
    pub fn exp_of_difference(&mut self, x: Term, y: Term) -> Term {
        let difference = self.call("arith.subf", vec![x, y]);
        self.call("math.exp", vec![difference])
    }

    /// Where a score is hidden, and the most that it is there.
    fn mask(&mut self, score: Term) -> Option<(Term, f64)> {
        let Node::Apply { name, args, .. } = self.node(score).clone() else {
            return None;
        };
        let is_known = |f: &Self, term| f.loops(&[term]).is_empty();
        match (name, &args[..]) {
            ("arith.extf", &[narrow]) => self.mask(narrow),
            ("arith.select", &[condition, then, otherwise]) if is_known(self, condition) => {
                let low = |term| self.float(term).filter(|&value| value <= REPLACING);
                let (hidden, fill, other) = match (low(then), low(otherwise)) {
                    (Some(fill), _) => (condition, fill, otherwise),
                    (_, Some(fill)) => (self.not(condition), fill, then),
                    _ => return None,
                };
                Some(match self.mask(other) {
                    Some((also, other_fill)) => (
                        self.call("arith.ori", vec![hidden, also]),
                        fill.max(other_fill),
                    ),
                    None => (hidden, fill),
                })
            }
            ("arith.addf", addends) | ("math.fma", [_, _, addends @ ..]) => {
                let bias = addends
                    .iter()
                    .copied()
                    .find(|&addend| is_known(self, addend) && !self.needs(addend).is_empty())?;
                Some((self.outweighs_product(bias), ADDED / 2.0))
            }
            _ => None,
        }
    }

    /// Whether a bias hides its key. Where it is chosen from two constants, that is the choice.
    fn outweighs_product(&mut self, bias: Term) -> Term {
        // A float of fewer bits may have no -∞, and would round the limit to its least number.
        if let Some(&[narrow]) = self.arguments(bias, "arith.extf")
            && self.ty(narrow).bits() >= Some(16)
        {
            return self.outweighs_product(narrow);
        }
        if let Some(&[condition, then, otherwise]) = self.arguments(bias, "arith.select") {
            match [then, otherwise].map(|term| self.float(term).map(|value| value <= ADDED)) {
                [Some(true), Some(false)] => return condition,
                [Some(false), Some(true)] => return self.not(condition),
                _ => {}
            }
        }
        // A type too narrow for the limit has only -∞ below it.
        let limit = self.constant(self.ty(bias).float_attr(ADDED));
        self.compare(FloatPredicate::Ole, bias, limit)
    }

    /// The value of a constant float.
    fn float(&self, term: Term) -> Option<f64> {
        if let Node::Constant(value) = self.node(term) {
            value.as_float()
        } else {
            None
        }
    }
}
