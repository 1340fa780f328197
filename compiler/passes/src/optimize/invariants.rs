//! Computes before a loop what it does not change, if it runs at all.
//!
//! ```text
//! while test(x):                  if test(x):
//!     g = aᵀ a             →          g = aᵀ a
//!     x = x - g x                     while test(x):
//!                                         x = x - g x
//! ```
//!
//! An op moves only from the loop's own blocks, and not from a branch inside, so the first step
//! would have run it on the same values. The branch around the loop is left out if it is known to
//! take a step.
//!
//! Effects keep their order. An assertion that the loop does not change moves too, ahead of the ops
//! that rely on it. Behind an effect that stays, only an op that is
//! [safe anywhere](loops::is_safe_anywhere) moves. A call of the host with an effect never does.

use crate::dead_code::has_effect;
use crate::describe::describe;
use crate::dispatch::{Role, body_cost, typical_elements};
use crate::{functions, loops, outer_ops};
use tenon_ir::{External, SerialLoop};
use tenon_mlir::{Block, Builder, Map, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-hoist-from-loops",
    "Compute before a loop what it does not change",
    |module, _| {
        // Backwards, a loop comes before the one around it.
        for op in functions(module).into_iter().flat_map(outer_ops).rev() {
            if op.is("scf.while") || op.is("scf.for") {
                hoist(op);
            }
        }
        Ok(())
    },
);

/// A result that is larger than what it is made from is stored only up to this size, which a cache
/// holds. So weights that are widened in a loop stay narrow in memory.
const MAX_GROWN_ELEMENTS: i64 = 1 << 18;
/// And only if an element costs this much, which is several loads.
const MIN_GROWN_COST: i64 = 8;

fn hoist(op: Op) {
    let invariants = invariants(op);
    let mut recipes = Map::default();
    for &inner in &invariants {
        recipes.insert(inner, Recipe::of(inner, &recipes));
    }
    let moved = loops::with_their_inputs(invariants, |inner| is_worthwhile(inner, recipes[&inner]));
    let takes_a_step = takes_a_step(op);
    if moved.is_empty() || takes_a_step == Some(false) || !(takes_a_step.is_some() || can_test(op))
    {
        return;
    }
    tracing::debug!("{} ops move out of {}", moved.len(), describe(op));
    if takes_a_step.is_some() {
        return moved.into_iter().for_each(|inner| inner.move_before(op));
    }

    let uses: Vec<Vec<_>> = op
        .results()
        .into_iter()
        .map(|result| result.uses().collect())
        .collect();
    let b = Builder::before(op.next().expect("a block has a terminator"));
    b.set_loc(op.loc());
    let (runs, skipped) = first_test(&b, op);
    let run = || {
        moved.into_iter().for_each(|inner| _ = b.insert(inner));
        b.insert(op).results()
    };
    for (result, uses) in b.if_else(runs, run, || skipped).into_iter().zip(uses) {
        for usage in uses {
            usage.op.set_operand(usage.position, result);
        }
    }
}

/// The ops that may move, in order.
fn invariants(op: Op) -> Vec<Op> {
    let (mut found, mut is_behind_effect) = (Set::default(), false);
    let mut ops: Vec<_> = op.blocks().into_iter().flat_map(Block::inner_ops).collect();
    ops.retain(|&inner| {
        let may_move = loops::has_invariant_inputs(op, inner, &found)
            && inner.find_all(External::WITH_EFFECT).is_empty()
            && (!is_behind_effect || loops::is_safe_anywhere(inner));
        is_behind_effect = is_behind_effect || (!may_move && has_effect(inner));
        may_move && found.insert(inner)
    });
    ops
}

/// Whether a loop runs its body, if constants decide that.
fn takes_a_step(op: Op) -> Option<bool> {
    if op.is("scf.while") {
        return Some(loops::steps(op)? > 0);
    }
    let (start, end) = (op.operand(0).constant_int()?, op.operand(1).constant_int()?);
    (start >= 0 && end >= 0 && !op.operand(0).ty().is_bool()).then_some(start < end)
}

/// Whether the first test may be made twice. Copying control flow would let nested loops grow
/// exponentially.
fn can_test(op: Op) -> bool {
    let is_plain = |inner: Op| inner.dialect() != "scf" && !inner.is(External::WITH_EFFECT);
    if op.is("scf.for") {
        return !op.operand(0).ty().is_bool();
    }
    op.body(0).inner_ops().into_iter().all(is_plain)
}

/// Builds whether a loop runs its body, and its results if it does not.
fn first_test(b: &Builder, op: Op) -> (Value, Vec<Value>) {
    if op.is("scf.for") {
        let start = b
            .scalar(op.operand(0))
            .unsigned_if(op.attr("unsignedCmp").is_some());
        return (start.lt(op.operand(1)).value, op.operands().split_off(3));
    }
    let mut yielded = b.inline(op.body(0), &op.operands());
    (yielded.remove(0), yielded)
}

/// What it takes to compute an op's result where it is needed.
#[derive(Clone, Copy)]
struct Recipe {
    /// The size of the largest tensor in memory that it reads.
    source_bytes: i64,
    /// For one element.
    cost: i64,
}

impl Recipe {
    fn of(op: Op, earlier: &Map<Op, Self>) -> Self {
        if !Role::of(op).is_pointwise() {
            let source_bytes = op.results().into_iter().map(bytes).max().unwrap_or(0);
            return Self {
                source_bytes,
                cost: 0,
            };
        }
        let mut recipe = Self {
            source_bytes: 0,
            cost: body_cost(op),
        };
        for input in op.inputs() {
            let known = input.producer().and_then(|producer| earlier.get(&producer));
            let source_bytes = known.map_or_else(|| stored_bytes(input), |it| it.source_bytes);
            recipe.source_bytes = recipe.source_bytes.max(source_bytes);
            recipe.cost = recipe.cost.saturating_add(known.map_or(0, |it| it.cost));
        }
        recipe
    }
}

/// The size of the tensor in memory that `value` is a view of.
fn stored_bytes(mut value: Value) -> i64 {
    for _ in 0..super::MAX_VIEWS {
        let Some(view) = value.producer().filter(|&op| Role::of(op) == Role::View) else {
            break;
        };
        match view.operands().first() {
            Some(&source) => value = source,
            None => return 0,
        }
    }
    bytes(value)
}

fn bytes(value: Value) -> i64 {
    if !value.ty().is_tensor() {
        return 0;
    }
    typical_elements(value).saturating_mul(value.ty().element().bytes() as i64)
}

/// Whether to move an op for its own sake. Work on small tensors stays: it costs less inside the
/// loop's kernels than in one of its own.
fn is_worthwhile(op: Op, recipe: Recipe) -> bool {
    let is_large = |value: Value| {
        value.ty().is_tensor()
            && value
                .ty()
                .element_count()
                .is_none_or(|it| it > SerialLoop::SMALL)
    };
    match Role::of(op) {
        Role::Host => op.dialect() == "scf" || op.is("tenon.external") || op.is("tenon.assert"),
        Role::View | Role::Guarded => false,
        Role::Elementwise => {
            let result = op.result(0);
            let fits_cache = result
                .ty()
                .element_count()
                .is_some_and(|it| it <= MAX_GROWN_ELEMENTS);
            is_large(result)
                && (bytes(result) <= recipe.source_bytes
                    || (fits_cache && recipe.cost >= MIN_GROWN_COST))
        }
        _ => [op.inputs(), op.results()]
            .concat()
            .into_iter()
            .any(is_large),
    }
}
