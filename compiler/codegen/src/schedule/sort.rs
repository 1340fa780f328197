//! Stable sorts of each line, between the two halves of scratch buffers: by radix where the
//! comparator compares integer keys and the line is long, and else by merging. Many short lines are
//! [sorted along the lanes](super::short_sorts) instead.

use super::loops::{self, Axis};
use super::map;
use super::short_sorts::ShortSort;
use crate::cost;
use crate::emit::Emitter;
use crate::formula::{Access, Node, Rewrite, Sort, Store, Term};
use std::cell::RefCell;
use tenon_index::Index;
use tenon_mlir::{IntPredicate, Predicate, Scalar, Value};

/// The counts of digits of a byte stay in the near cache. A line with fewer elements than there are
/// digits is merged.
const DIGIT_BITS: i64 = 8;
const DIGITS: i64 = 1 << DIGIT_BITS;
/// From this length on, three passes over a key of 32 bits save more than their larger counts cost.
const LONG_LINE: i64 = 1 << 15;
const WIDE_DIGIT_BITS: i64 = 11;

/// The elements that a pass by radix moves together: as many as it has registers for.
const GROUP: i64 = 4;

/// The operations of a step of merging, besides its comparator.
const MERGE_STEP: i64 = 16;

/// Builds the sort, and gives its number of tiles.
pub fn sort(e: &mut Emitter, mut sort: Sort) -> Index {
    let len = sort.position.extent();
    let key = (e.target.vector_bytes > 0)
        .then(|| radix_key(e, &sort))
        .flatten();
    let may_be_long = len.most_typical() >= DIGITS;
    if !may_be_long && let Some(short) = key.and_then(|key| ShortSort::choose(e, &sort, key)) {
        return short.build(e, &sort);
    }
    let key = key.filter(|_| may_be_long);
    let passes = i64::from(len.estimate().max(2).ilog2());
    let each = passes * (cost::size(&e.f, &[sort.before]) + MERGE_STEP);
    let mut axes: Vec<_> = sort.lines.iter().map(Axis::scalar).collect();
    let tiles = loops::share_out_rows(
        e,
        &mut axes,
        cost::points(&sort.lines).saturating_mul(len.estimate() * each),
        &len,
    );

    // A line of unknown length chooses when the kernel runs.
    let is_short = match key {
        None => Term::TRUE,
        Some(_) if len.least_typical() >= DIGITS => Term::FALSE,
        Some(_) => e.f.within(len.clone(), DIGITS.into()),
    };
    let method = match is_short {
        Term::TRUE => "by merging",
        Term::FALSE => "by radix",
        _ => "by radix if they are long, and else by merging",
    };
    e.explain("schedule", || format!("a sort of lines of {len}, {method}"));
    // The key moves with its element, as one more part.
    let parts: Vec<_> = sort
        .stores
        .iter()
        .map(|store| store.value)
        .chain(key)
        .collect();
    let buffers: Vec<_> = parts
        .iter()
        .map(|&part| e.f.scratch(e.f.ty(part), &len * 2))
        .collect();
    let stores = std::mem::take(&mut sort.stores);
    loops::walk(e, &axes, &mut |e, points| {
        let (counters, mut line) = (vec![sort.position.clone()], Rewrite::of(&points[0]));
        let unsorted = line.terms(&mut e.f, &parts);
        let copies = Store::each(&buffers, &sort.position.index(), unsorted);
        map::store_over(e, counters.clone(), copies);

        let elements = &buffers[..stores.len()];
        let half = match is_short {
            Term::TRUE => merge_passes(e, &sort, elements),
            Term::FALSE => radix_passes(e, &len, &buffers),
            _ => {
                let (b, is_short) = (e.b, e.value(is_short));
                let shared = RefCell::new(&mut *e);
                let arm = |passes: &dyn Fn(&mut Emitter) -> Index| {
                    shared.borrow_mut().inside(|e| {
                        let half = passes(e);
                        vec![e.index(&half)]
                    })
                };
                let half = b.if_else(
                    is_short,
                    || arm(&|e| merge_passes(e, &sort, elements)),
                    || arm(&|e| radix_passes(e, &len, &buffers)),
                );
                e.as_index(b.scalar(half[0]))
            }
        };
        let sorted = e.reload(elements, half + &sort.position);
        let stores = line.stores(&mut e.f, &stores).into_iter().zip(sorted);
        let stores = stores
            .map(|(store, value)| Store { value, ..store })
            .collect();
        map::store_over(e, counters, stores);
    });
    tiles
}

/// An unsigned integer of each element that is in ascending order when they are sorted, if the
/// comparator is `key(first) < key(second)` or `>`.
fn radix_key(e: &mut Emitter, sort: &Sort) -> Option<Term> {
    let Node::Apply {
        name: "arith.cmpi",
        attrs,
        args,
    } = e.f.node(sort.before).clone()
    else {
        return None;
    };
    let ty = Some(e.f.ty(args[0]))
        .filter(|ty| !ty.is_index() && ty.bits().is_some_and(|bits| bits % 8 == 0))?;
    let sign = 1i64 << (ty.bits()? - 1);
    let flip = match IntPredicate::among(&attrs)? {
        IntPredicate::Slt => sign,
        IntPredicate::Sgt => !sign,
        IntPredicate::Ult => 0,
        IntPredicate::Ugt => -1,
        _ => return None,
    };
    let of_second = Rewrite::default()
        .replacing(&sort.first, &sort.second)
        .term(&mut e.f, args[0]);
    let uses_second =
        e.f.walk(&args[..1], |_| true)
            .iter()
            .any(|term| sort.second.contains(term));
    if of_second != args[1] || uses_second {
        return None;
    }
    let elements: Vec<_> = sort.stores.iter().map(|store| store.value).collect();
    let key = Rewrite::default()
        .replacing(&sort.first, &elements)
        .term(&mut e.f, args[0]);
    let flip = e.f.constant(ty.int_attr(flip));
    Some(e.f.call("arith.xori", vec![key, flip]))
}

/// Sorts by each digit of the key in the last buffer, lowest first. It gives the start of the half
/// that holds the result.
///
/// How many elements have a digit does not depend on their order, so one pass counts all digits. A
/// digit that all elements share, as the high ones of small integers do, then needs no pass.
fn radix_passes(e: &mut Emitter, len: &Index, buffers: &[usize]) -> Index {
    let (b, keys) = (e.b, &buffers[buffers.len() - 1..]);
    let bits = if len.estimate() >= LONG_LINE {
        WIDE_DIGIT_BITS
    } else {
        DIGIT_BITS
    };
    let (digits, passes) = (
        1 << bits,
        cost::div_ceil(e.f.buffers[keys[0]].element.bytes() as i64 * 8, bits),
    );
    let counts = [e.f.scratch(b.index(), (passes * digits).into())];
    let set_count = |e: &mut Emitter, at: &Index, count: Index| {
        let count = e.f.integer(count);
        e.store_all(&Store::each(&counts, at, vec![count]));
    };
    let count = |e: &mut Emitter, at: &Index| {
        let count = e.reload(&counts, at.clone())[0];
        let count = e.value(count);
        e.as_index(b.scalar(count))
    };
    // Where the count of a key's digit is.
    let place = |e: &mut Emitter, key: Term, pass: &Index| {
        let (key, shift) = (e.value(key), e.index(&(pass * bits)));
        pass * digits + e.as_index((b.scalar(key).unsigned().to(b.index()) >> shift) & (digits - 1))
    };

    e.repeat(&(passes * digits).into(), |e, at| {
        set_count(e, &at, 0.into())
    });
    in_groups(e, keys, &0.into(), len, &mut |e, group| {
        for (key, pass) in group
            .iter()
            .flat_map(|key| (0..passes).map(|pass| (key[0], pass)))
        {
            let at = place(e, key, &pass.into());
            let so_far = count(e, &at);
            set_count(e, &at, so_far + 1);
        }
    });

    let first_half = e.f.integer(0.into());
    let last = e.loop_carrying(
        [&0.into(), &passes.into(), &passes.into()],
        &[first_half],
        |e, pass, from| {
            let from = e.f.index(from[0]);
            // Each count becomes the place of the first element with its digit, in the other half.
            let start = [len - &from, 0.into()].map(|index| e.f.integer(index));
            let ends = e.loop_carrying(
                [&0.into(), &digits.into(), &digits.into()],
                &start,
                |e, digit, carried| {
                    let at = &pass * digits + digit;
                    let (with_digit, start) = (count(e, &at), e.f.index(carried[0]));
                    set_count(e, &at, start.clone());
                    let [next, with_digit] =
                        [start + &with_digit, with_digit].map(|index| e.f.integer(index));
                    vec![next, e.f.call("arith.maxsi", vec![carried[1], with_digit])]
                },
            );
            let commonest = e.f.index(ends[1]);
            let digits_differ = e.f.within(commonest, len.clone());
            e.when(digits_differ, |e| {
                in_groups(e, buffers, &from, len, &mut |e, group| {
                    let mut moves = Vec::new();
                    for element in group {
                        let at = place(e, element[element.len() - 1], &pass);
                        let to = count(e, &at);
                        moves.extend(Store::each(buffers, &to, element));
                        set_count(e, &at, to + 1);
                    }
                    e.store_all(&moves);
                });
            });
            let [moved, stayed] = [len - &from, from].map(|index| e.f.integer(index));
            vec![e.f.select(digits_differ, moved, stayed)]
        },
    );
    e.f.index(last[0])
}

/// Visits `len` elements from `first` on, a few at a time. Those are all loaded before `visit`
/// stores anything, since a load may wait until the addresses of earlier stores are known.
fn in_groups(
    e: &mut Emitter,
    buffers: &[usize],
    first: &Index,
    len: &Index,
    visit: &mut dyn FnMut(&mut Emitter, Vec<Vec<Term>>),
) {
    let position = e.f.space.counter(len);
    loops::walk(e, &[Axis::new(&position, 1, GROUP)], &mut |e, points| {
        let group: Vec<_> = points
            .iter()
            .map(|point| e.reload(buffers, first + &point[0].1))
            .collect();
        for &part in group.iter().flatten() {
            e.value(part);
        }
        visit(e, group);
    });
}

/// Merges runs of one element, then of two, and so on. It gives the start of the half that holds
/// the result.
fn merge_passes(e: &mut Emitter, sort: &Sort, buffers: &[usize]) -> Index {
    let b = e.b;
    let len = b.scalar(e.index(&sort.position.extent()));
    let ends = b.while_loop(
        &[b.idx(1).value, b.idx(0).value],
        |state| b.scalar(state[0]).lt(len).value,
        |state| {
            let (run, from) = (b.scalar(state[0]), b.scalar(state[1]));
            b.for_loop(
                [b.idx(0).value, len.value, (run * 2).value],
                &[],
                |start, _| {
                    let start = b.scalar(start);
                    let (middle, end) = (
                        (start + run).min(len) + from,
                        (start + run * 2).min(len) + from,
                    );
                    let limits = [start + len - from, end - from + len - from, b.idx(1)]
                        .map(|limit| limit.value);
                    b.for_loop(
                        limits,
                        &[(start + from).value, middle.value],
                        |to, heads| {
                            let heads = [b.scalar(heads[0]), b.scalar(heads[1])];
                            e.inside(|e| {
                                merge_step(e, sort, buffers, b.scalar(to), heads, [middle, end])
                            })
                        },
                    );
                    Vec::new()
                },
            );
            vec![(run * 2).value, (len - from).value]
        },
    );
    e.as_index(b.scalar(ends[1]))
}

/// Moves the first of two runs' heads to `to`, without a branch, and gives the next heads. The left
/// wins a tie.
fn merge_step(
    e: &mut Emitter,
    sort: &Sort,
    buffers: &[usize],
    to: Scalar,
    heads: [Scalar; 2],
    ends: [Scalar; 2],
) -> Vec<Value> {
    let [left, right] = heads.map(|head| {
        let at = e.as_index(head.min(ends[1] - 1));
        e.reload(buffers, at)
    });
    let slots = [&sort.first[..], &sort.second].concat();
    let before = Rewrite::default()
        .replacing(&slots, &[&right[..], &left].concat())
        .term(&mut e.f, sort.before);
    let from_right = heads[1].lt(ends[1]) & (heads[0].ge(ends[0]) | e.value(before));

    let (chosen, to) = (e.term_for(from_right.value), e.as_index(to));
    let mut stores = Vec::new();
    for ((&buffer, left), right) in buffers.iter().zip(left).zip(right) {
        stores.push(Store {
            to: Access::new(buffer, to.clone()),
            value: e.f.select(chosen, right, left),
        });
    }
    e.store_all(&stores);
    let step = from_right.to(e.b.index());
    vec![(heads[0] + 1 - step).value, (heads[1] + step).value]
}
