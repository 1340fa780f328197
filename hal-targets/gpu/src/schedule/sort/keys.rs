//! Reading a sort or a top-k as keys and an order on them.
//!
//! What a comparator computes of one element alone is a *key*. In `abs(x) < abs(y)` that is `abs`,
//! which is then computed once for each element, and not once for each comparison.

use super::Sorting;
use tenon_codegen::formula::{Formula, Node, Rewrite, Sort, Store, Term, TopK};
use tenon_mlir::{FloatPredicate, IntPredicate, Predicate};

impl Sorting {
    pub fn of_sort(f: &mut Formula, sort: Sort) -> Self {
        let uses_first = |term| f.uses_slots(term, &sort.first);
        let uses_second = |term| f.uses_slots(term, &sort.second);
        let mut one_sided = f.walk(&[sort.before], |term| uses_first(term) && uses_second(term));
        one_sided.retain(|&term| uses_first(term) != uses_second(term));

        let replaced = |f: &mut Formula, terms: &[Term], old: &[Term], new: &[Term]| {
            Rewrite::default().replacing(old, new).terms(f, terms)
        };
        let mut first_keys = replaced(f, &one_sided, &sort.second, &sort.first);
        first_keys.sort_unstable();
        first_keys.dedup();
        let second_keys = replaced(f, &first_keys, &sort.first, &sort.second);
        let elements: Vec<_> = sort.stores.iter().map(|store| store.value).collect();
        let keys = replaced(f, &first_keys, &sort.first, &elements);

        let mut key_slots = || -> Vec<_> { keys.iter().map(|&key| f.slot(f.ty(key))).collect() };
        let first = key_slots();
        let second = key_slots();
        let before = Rewrite::default()
            .replacing(&first_keys, &first)
            .replacing(&second_keys, &second)
            .term(f, sort.before);
        let before = with_nans_last(f, before, &first);

        let rank = f.space.counter(sort.position.extent());
        let mut at_rank = Rewrite::of(&[(sort.position.clone(), rank.index())]);
        let ranked = |store: Store| Store {
            to: at_rank.access(f, &store.to),
            ..store
        };
        Self {
            stores: sort.stores.into_iter().map(ranked).collect(),
            lines: sort.lines,
            position: sort.position,
            keys,
            first,
            second,
            before,
            rank,
        }
    }

    pub fn of_top_k(f: &mut Formula, top_k: TopK) -> Self {
        let key = signed_key(f, top_k.element, top_k.unsigned);
        let first = f.slot(f.ty(key));
        let second = f.slot(f.ty(key));
        Self {
            lines: top_k.lines,
            position: top_k.position,
            keys: vec![key],
            first: vec![first],
            second: vec![second],
            before: f.compare(IntPredicate::Slt, second, first),
            rank: top_k.rank,
            stores: top_k.stores,
        }
    }
}

/// A signed integer whose order is the total order of the elements.
fn signed_key(f: &mut Formula, element: Term, is_unsigned: bool) -> Term {
    let width = f.ty(element).bits().unwrap_or(64);
    let ty = f.ctx.int(width);
    let sign_bit = i64::from(width) - 1;
    if f.ty(element).is_float() {
        // The bits of a negative float, but for its sign, run backwards.
        let bits = f.apply("arith.bitcast", [].into(), vec![element], ty);
        let shift = f.constant(ty.int_attr(sign_bit));
        let magnitude_mask = f.constant(ty.int_attr((1i64 << sign_bit).wrapping_sub(1)));
        let signs = f.call("arith.shrsi", vec![bits, shift]);
        let flips = f.call("arith.andi", vec![signs, magnitude_mask]);
        f.call("arith.xori", vec![bits, flips])
    } else if is_unsigned || ty.is_bool() {
        let sign = f.constant(ty.int_attr(1 << sign_bit));
        f.call("arith.xori", vec![element, sign])
    } else {
        element
    }
}

/// A plain comparison of floats, made an order by putting NaNs last.
fn with_nans_last(f: &mut Formula, before: Term, first: &[Term]) -> Term {
    let Node::Apply {
        name: "arith.cmpf",
        attrs,
        args,
    } = f.node(before).clone()
    else {
        return before;
    };
    let or_nan = match FloatPredicate::among(&attrs) {
        Some(FloatPredicate::Ogt) => FloatPredicate::Ugt,
        Some(FloatPredicate::Oge) => FloatPredicate::Uge,
        Some(FloatPredicate::Olt) => FloatPredicate::Ult,
        Some(FloatPredicate::Ole) => FloatPredicate::Ule,
        _ => return before,
    };
    let Some(&first_key) = args.iter().find(|arg| first.contains(arg)) else {
        return before;
    };
    let holds_or_has_nan = f.compare(or_nan, args[0], args[1]);
    let first_is_number = f.compare(FloatPredicate::Ord, first_key, first_key);
    f.and(holds_or_has_nan, first_is_number)
}
