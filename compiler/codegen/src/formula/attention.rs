//! Reading a nest as attention, and finding which of its keys a mask hides.

use super::{Formula, Nest, Node, Term};
use tenon_index::{Var, is_static};
use tenon_mlir::FloatPredicate;

/// A nest around the reduction that `tenon_ir::Attention` builds.
pub struct Attention {
    /// The final maximum, total of weights and weighted sum, as the nest's stores name them, and how they start.
    pub results: Vec<Term>,
    pub inits: Vec<Term>,
    pub key: Var,
    /// The longest counter that the scores have and the values have not.
    pub query: Var,
    /// The counters that the scores do not have. Their extents are static.
    pub features: Vec<Var>,
    pub batch: Vec<Var>,
    /// It holds at most one reduction, the product, which has one result, no inner loop and static extents.
    pub score: Term,
    pub value: Term,
    pub mask: Option<Mask>,
    stores_maximum: bool,
}

/// Keys whose scores are so low, whatever the product, that they may be skipped.
#[derive(Clone, Copy)]
pub struct Mask {
    /// Whether a query does not see a key. It holds no reduction.
    pub hidden: Term,
    /// Hidden keys have a weight of zero only if a query's maximum over the others is above this. One that sees no key
    /// at all weights the hidden ones.
    pub floor: f64,
}

/// A constant that replaces a score hides it from this value down. One that is added must also outweigh any product.
const REPLACING: f64 = -1e3;
const ADDED: f64 = -1e30;
/// `exp` is zero below this, in `f64` too.
const UNDERFLOW: f64 = -746.0;
impl Attention {
    /// The attention that a nest is, if it has the form that the schedules need.
    pub fn read(f: &mut Formula, nest: &Nest) -> Option<Self> {
        let [whole] = f.loops(&f.roots(&nest.stores))[..] else { return None };
        let Node::Reduce(reduction) = f.node(whole).clone() else { return None };
        let (&[maximum, total, sum], [key]) = (&reduction.accumulators[..], &reduction.counters[..]) else {
            return None;
        };
        let score = *f.arguments(reduction.next[0], "arith.maximumf")?.get(1)?;
        let value = *f.arguments(*f.arguments(reduction.next[2], "math.fma")?.get(2)?, "arith.mulf")?.get(1)?;

        let highest = f.call("arith.maximumf", vec![maximum, score]);
        let [fade, weight] = [maximum, score].map(|own| f.exp_of_difference(own, highest));
        let weighted = f.call("arith.mulf", vec![weight, value]);
        let next =
            [highest, f.call("math.fma", vec![total, fade, weight]), f.call("math.fma", vec![sum, fade, weighted])];
        let carries = |term| f.uses_slots(term, &reduction.accumulators);
        let is_constant = |&init: &Term| matches!(f.node(init), Node::Constant(_));
        if reduction.next != next || carries(score) || carries(value) || !reduction.inits.iter().all(is_constant) {
            return None;
        }

        let is_plain = |&product: &Term| {
            matches!(f.node(product), Node::Reduce(own) if own.next.len() == 1
                && is_static(&own.counters)
                && f.loops(&[own.next[0], own.inits[0]]).is_empty())
        };
        let (products, (mut batch, features)) =
            (f.loops(&[score]), nest.counters.iter().cloned().partition::<Vec<_>, _>(|own| f.uses(score, own)));
        if products.len() > 1
            || !products.iter().all(is_plain)
            || !f.loops(&[value]).is_empty()
            || !is_static(&features)
        {
            return None;
        }
        let queries = (0..batch.len()).filter(|&at| !f.uses(value, &batch[at]));
        let query = batch.remove(queries.max_by_key(|&at| batch[at].extent().estimate())?);

        let results: Vec<_> = (0..3).map(|part| f.intern(Node::Part(whole, part), f.ty(score))).collect();
        let mask =
            f.mask(score).map(|(hidden, highest)| Mask { hidden, floor: (highest - UNDERFLOW).max(highest * 0.999) });
        let (inits, key) = (reduction.inits.clone(), key.clone());
        let stores_maximum = f.surface(&f.roots(&nest.stores)).contains(&results[0]);
        Some(Self { results, inits, key, query, features, batch, score, value, mask, stores_maximum })
    }

    /// The next maximum. It may pass over a NaN, which is cheaper, since that makes the total NaN anyway.
    pub fn higher(&self, f: &mut Formula, maximum: Term, score: Term) -> Term {
        if self.stores_maximum {
            return f.call("arith.maximumf", vec![maximum, score]);
        }
        let is_higher = f.compare(FloatPredicate::Ogt, score, maximum);
        f.select(is_higher, score, maximum)
    }
}

impl Mask {
    /// Whether skipping hidden keys was right for a query with this maximum.
    pub fn holds(&self, f: &mut Formula, maximum: Term) -> Term {
        let floor = f.constant(f.ty(maximum).float_attr(self.floor));
        f.compare(FloatPredicate::Ogt, maximum, floor)
    }
}

impl Formula {
    /// `exp(x - y)`.
    pub fn exp_of_difference(&mut self, x: Term, y: Term) -> Term {
        let difference = self.call("arith.subf", vec![x, y]);
        self.call("math.exp", vec![difference])
    }

    /// Where a score is hidden, and the most that it is there.
    fn mask(&mut self, score: Term) -> Option<(Term, f64)> {
        let Node::Apply { name, args, .. } = self.node(score).clone() else { return None };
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
                    Some((also, own)) => (self.call("arith.ori", vec![hidden, also]), fill.max(own)),
                    None => (hidden, fill),
                })
            }
            ("arith.addf", addends) | ("math.fma", [_, _, addends @ ..]) => {
                let bias = addends.iter().copied().find(|&own| is_known(self, own) && !self.needs(own).is_empty())?;
                // A type too narrow for the limit has only -∞ below it.
                let limit = self.constant(self.ty(bias).float_attr(ADDED));
                Some((self.compare(FloatPredicate::Ole, bias, limit), ADDED / 2.0))
            }
            _ => None,
        }
    }

    /// The value of a constant float.
    fn float(&self, term: Term) -> Option<f64> {
        if let Node::Constant(value) = self.node(term) { value.as_float() } else { None }
    }
}
