//! Dynamic sizes as formulas, in which those that were asserted to be equal are the same.
//!
//! An importer and the lowering of a convolution each compute its result's size in their own way, and
//! only an assertion says that the two agree.

use std::collections::BTreeMap;
use tenon_index::{Atom, Index, Space, Var};
use tenon_mlir::{IntPredicate, Op, Predicate, Value};

/// What is known of the sizes of one function, up to some op.
#[derive(Default)]
pub(super) struct KnownSizes {
    space: Space,
    /// What some variables are equal to. No formula has a variable that was here before it.
    equal: BTreeMap<Var, Index>,
}

impl KnownSizes {
    /// Takes in an assertion that runs before all later ops of the function.
    pub(super) fn assume(&mut self, assertion: Op) {
        let test = assertion.operand(0).producer();
        let is_equality = |test: &Op| {
            IntPredicate::of(*test) == Some(IntPredicate::Eq) && test.operand(0).ty().is_index()
        };
        let Some(test) = test.filter(is_equality) else {
            return;
        };
        let [one, other] = [0, 1].map(|at| self.formula(test.operand(at)));
        // The side that adds a number gives way, so that products of sizes stay single terms.
        let (kept, replaced) = match one.as_atom() {
            Some(_) => (one, other),
            None => (other, one),
        };
        if let [(atoms, 1)] = replaced.terms()
            && let [Atom::Var(var)] = &atoms[..]
            && !kept.uses(var)
        {
            self.equal
                .insert(var.clone(), kept - (&replaced - var.index()));
        }
    }

    pub(super) fn formula(&mut self, size: Value) -> Index {
        let mut formula = self.space.offset(size.into());
        while formula.any_var(|var| self.equal.contains_key(var)) {
            formula = formula.substitute(&mut |var| self.equal.get(var).cloned());
        }
        formula
    }

    /// The constant and the values whose product a `formula` is, if it is a single term.
    pub(super) fn factors(&self, formula: &Index) -> Option<(i64, Vec<Value>)> {
        let [(atoms, constant)] = formula.terms() else {
            return None;
        };
        let value = |atom: &Atom| {
            let mut symbols = self.space.symbols().iter().rev();
            let is_it = |(var, _): &&(Var, Value)| matches!(atom, Atom::Var(own) if own == var);
            symbols.find(is_it).map(|&(_, value)| value)
        };
        let has_no_summand = formula.substitute(&mut |_| Some(0.into())).is(0);
        let values = atoms.iter().map(value).collect::<Option<_>>();
        Some((*constant, values.filter(|_| has_no_summand)?))
    }
}
