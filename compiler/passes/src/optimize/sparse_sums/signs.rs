//! Which tensors cannot hold a negative zero.
//!
//! When rounding is to nearest, a sum is -0 only if both terms are, and a difference only if the
//! first is. So a total that starts from +0 never is, whatever is added to it.
//!
//! For a loop that is an induction. Every tensor that has a rule is first taken to have no -0, and
//! those whose rule then fails are struck off, until all that are left bear each other out.

use super::{Sparse, binary, is_zero};
use crate::outer_ops;
use tenon_mlir::{Op, Set, Value};

/// Each round follows a negative zero once more around a loop. More would let time grow
/// quadratically, so after so many nothing is taken to be known.
const MAX_ROUNDS: usize = 16;

/// What a tensor's having no negative zero follows from.
enum Rule {
    All(Vec<Value>),
    Either([Value; 2]),
}

pub fn without_negative_zero(function: Op) -> Set<Value> {
    let rules: Vec<_> = outer_ops(function).into_iter().flat_map(rules).collect();
    let mut unsigned: Set<_> = rules.iter().map(|&(tensor, _)| tensor).collect();
    for _ in 0..MAX_ROUNDS {
        let before = unsigned.len();
        for (tensor, rule) in &rules {
            let holds = match rule {
                Rule::All(sources) => sources.iter().all(|it| unsigned.contains(it)),
                Rule::Either(terms) => terms.iter().any(|it| unsigned.contains(it)),
            };
            if !holds {
                unsigned.remove(tensor);
            }
        }
        if unsigned.len() == before {
            return unsigned;
        }
    }
    Set::default()
}

/// The rules for the results of `op`, and for the arguments of its blocks.
fn rules(op: Op) -> Vec<(Value, Rule)> {
    let each = |targets: Vec<Value>, sources: &[&[Value]]| -> Vec<_> {
        let rule = |at: usize| Rule::All(sources.iter().map(|values| values[at]).collect());
        targets
            .into_iter()
            .enumerate()
            .map(|(at, target)| (target, rule(at)))
            .collect()
    };
    match op.name() {
        "scf.if" if op.result_count() > 0 => each(
            op.results(),
            &[&op.body(0).yielded(), &op.body(1).yielded()],
        ),
        "scf.for" => [op.body(0).args().split_off(1), op.results()]
            .into_iter()
            .flat_map(|state| each(state, &[&op.operands()[3..], &op.body(0).yielded()]))
            .collect(),
        "scf.while" => {
            let passed = op.body(0).yielded().split_off(1);
            let mut rules = each(op.body(0).args(), &[&op.operands(), &op.body(1).yielded()]);
            rules.extend(each(op.body(1).args(), &[&passed]));
            rules.extend(each(op.results(), &[&passed]));
            rules
        }
        _ if op.result_count() == 1 => Vec::from_iter(rule(op).map(|rule| (op.result(0), rule))),
        _ => Vec::new(),
    }
}

fn rule(op: Op) -> Option<Rule> {
    let only = |source| Some(Rule::All(vec![source]));
    match op.name() {
        _ if is_zero(op.result(0)) => Some(Rule::All(Vec::new())),
        "tenon.reshape" => only(op.operand(0)),
        "tenon.scatter" => {
            let sum = op.body(0).yielded()[0].produced_by("arith.addf")?;
            only(op.operand(0)).filter(|_| sum.operands().contains(&op.body(0).arg(0)))
        }
        _ => match binary(op)? {
            ("arith.addf", terms) => Some(match terms.map(Sparse::read) {
                // At each place, one of them is +0.
                [Some(left), Some(right)] if left.is_apart_from(&right) => Rule::All(Vec::new()),
                _ => Rule::Either(terms),
            }),
            ("arith.subf", [left, _]) => only(left),
            _ => None,
        },
    }
}
