//! What the accumulators of reductions and scans do, and keeping them in a wider float where they
//! need that.

use super::{Formula, Node, Rewrite, Term};
use tenon_ir::SHARED_PRODUCT;
use tenon_mlir::{Map, Type};

/// The most terms that one running sum takes. In `f32`, so many roundings come to at most 7.7e-6 of
/// the sum of magnitudes.
pub const LONGEST_RUN: i64 = 128;

/// An associative operation on tuples, as terms over slots for its two operands.
#[derive(Clone)]
pub struct Combiner {
    pub left: Vec<Term>,
    pub right: Vec<Term>,
    pub combined: Vec<Term>,
    pub commutes: bool,
}

impl Combiner {
    /// It also takes several tuples on each side, one after another.
    pub fn apply(&self, f: &mut Formula, left: &[Term], right: &[Term]) -> Vec<Term> {
        let pairs = left
            .chunks(self.left.len())
            .zip(right.chunks(self.left.len()));
        let apply = |(left, right)| {
            Rewrite::default()
                .replacing(&self.left, left)
                .replacing(&self.right, right)
                .terms(f, &self.combined)
        };
        pairs.flat_map(apply).collect()
    }

    /// Whether a tree makes it more accurate. It does not help a plain product, in which each
    /// rounding counts alike.
    pub fn adds_floats(&self, f: &Formula) -> bool {
        let adds = |term| {
            matches!(
                f.node(term),
                Node::Apply {
                    name: "arith.addf" | "arith.subf" | "math.fma",
                    ..
                }
            )
        };
        f.walk(&self.combined, |_| true).into_iter().any(adds)
    }
}

/// The ops on floats whose result is one of their operands, but for its sign.
const EXACT: [&str; 9] = [
    "arith.maximumf",
    "arith.minimumf",
    "arith.maxnumf",
    "arith.minnumf",
    "arith.select",
    "arith.negf",
    "arith.bitcast",
    "math.absf",
    "math.copysign",
];

impl Formula {
    /// For each accumulator, whether it is a float to which each step adds a term, and that no step
    /// uses otherwise.
    pub fn sums(&self, accumulators: &[Term], next: &[Term]) -> Vec<bool> {
        let is_sum = |(position, &accumulator): (usize, &Term)| {
            let added: Vec<Term> = match self.node(next[position]) {
                Node::Apply {
                    name: "arith.addf",
                    args,
                    ..
                } if args[0] == accumulator => vec![args[1]],
                Node::Apply {
                    name: "arith.addf",
                    args,
                    ..
                } if args[1] == accumulator => vec![args[0]],
                Node::Apply {
                    name: "arith.subf",
                    args,
                    ..
                } if args[0] == accumulator => vec![args[1]],
                Node::Apply {
                    name: "math.fma",
                    args,
                    ..
                } if args[2] == accumulator => args[..2].to_vec(),
                Node::Dot { words, sum, .. } if *sum == accumulator => words.to_vec(),
                _ => return false,
            };
            let others = next[..position].iter().chain(&next[position + 1..]);
            // A float of eight bits or fewer may have no zero to start from.
            self.ty(accumulator).is_float()
                && self.ty(accumulator).bytes() >= 2
                && !added
                    .iter()
                    .chain(others)
                    .any(|&term| self.uses_slots(term, &[accumulator]))
        };
        accumulators.iter().enumerate().map(is_sum).collect()
    }

    /// `accumulator + x * y` as one operation, unless something else sees that product rounded. Any
    /// other term is itself.
    pub fn fuse_product(&mut self, accumulators: &[Term], next: Term) -> Term {
        if self.ty(next).bytes() >= 4
            && let Some(addends) = self.arguments(next, "arith.addf")
            && let Some(at) = addends
                .iter()
                .position(|addend| accumulators.contains(addend))
            && let Node::Apply {
                name: "arith.mulf",
                args: factors,
                attrs,
            } = self.node(addends[1 - at])
            && attrs.iter().all(|&(name, _)| name != SHARED_PRODUCT)
        {
            return self.call("math.fma", vec![factors[0], factors[1], addends[at]]);
        }
        next
    }

    /// Whether some of `next` rounds a float that depends on `slots`.
    pub(crate) fn rounds(&self, slots: &[Term], next: &[Term]) -> bool {
        let rounds = |term| matches!(self.node(term), Node::Apply { name, .. } if self.ty(term).is_float() && !EXACT.contains(name));
        let steps = self.walk(next, |term| self.uses_slots(term, slots));
        steps
            .into_iter()
            .any(|term| self.uses_slots(term, slots) && rounds(term))
    }

    /// New slots and new `next` terms, in which every float that depends on `slots` is at least a
    /// `wide`. There are none if no narrower float is ever rounded.
    pub(super) fn widen_steps(
        &mut self,
        slots: &[Term],
        next: &[Term],
        wide: Type,
    ) -> Option<(Vec<Term>, Vec<Term>)> {
        let is_narrow = |ty: Type| widened(ty, wide) != ty;
        let mut steps = self.walk(next, |term| self.uses_slots(term, slots));
        steps.retain(|&term| self.uses_slots(term, slots) && !slots.contains(&term));
        // A term is younger than its arguments.
        steps.sort_unstable();
        let mut rounds = false;
        for &term in &steps {
            let Node::Apply { name, .. } = self.node(term) else {
                return None;
            };
            rounds |= is_narrow(self.ty(term)) && !EXACT.contains(name);
        }
        if !rounds || !slots.iter().any(|&slot| is_narrow(self.ty(slot))) {
            return None;
        }

        let wide_slots: Vec<Term> = slots
            .iter()
            .map(|&slot| self.slot(widened(self.ty(slot), wide)))
            .collect();
        let mut known: Map<Term, Term> = slots
            .iter()
            .copied()
            .zip(wide_slots.iter().copied())
            .collect();
        for term in steps {
            let Node::Apply { name, attrs, args } = self.node(term).clone() else {
                unreachable!("checked above")
            };
            let mut operands: Vec<Term> = args
                .iter()
                .map(|&arg| self.wide_form(&known, arg, wide))
                .collect();
            let ty = self.ty(term);
            let new = match name {
                "arith.extf" | "arith.truncf" => self.convert_float(operands[0], widened(ty, wide)),
                // This sees the format, so it gets what it got before.
                "arith.bitcast" => {
                    operands[0] = self.convert_float(operands[0], self.ty(args[0]));
                    let result = self.apply(name, attrs, operands, ty);
                    self.widen(result, wide)
                }
                _ => self.apply(name, attrs, operands, widened(ty, wide)),
            };
            known.insert(term, new);
        }
        Some((
            wide_slots,
            next.iter()
                .map(|&term| self.wide_form(&known, term, wide))
                .collect(),
        ))
    }

    fn wide_form(&mut self, known: &Map<Term, Term>, term: Term, wide: Type) -> Term {
        known
            .get(&term)
            .copied()
            .unwrap_or_else(|| self.widen(term, wide))
    }

    /// A narrower float as a `wide`. Any other term is itself.
    pub(super) fn widen(&mut self, term: Term, wide: Type) -> Term {
        self.convert_float(term, widened(self.ty(term), wide))
    }

    /// A term as a number of type `ty`, which is its own type unless both are floats.
    pub(super) fn convert_float(&mut self, term: Term, ty: Type) -> Term {
        if self.ty(term) == ty {
            return term;
        }
        let name = if self.ty(term).bytes() < ty.bytes() {
            "arith.extf"
        } else {
            "arith.truncf"
        };
        self.apply(name, [].into(), vec![term], ty)
    }
}

fn widened(ty: Type, wide: Type) -> Type {
    if ty.is_float() && ty.bytes() < wide.bytes() {
        wide
    } else {
        ty
    }
}
