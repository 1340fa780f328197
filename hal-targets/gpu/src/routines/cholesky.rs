//! The Cholesky factorisation, a panel of columns at a time: one stage factors the panel, and a
//! contraction takes its products off the rest.
//!
//! It works on the lower triangle of a copy that is padded with the identity to whole panels.

use super::number::{Tensor, conjugate, constant, each, less_products, negated, plus_product};
use super::panels::{counters_of, padded_triangle, panel_width};
use crate::schedule::nest;
use crate::sizes::threads_for;
use crate::stages::{Grid, Stages};
use crate::thread::{choose, clamp, wide};
use tenon_codegen::formula::{Formula, Nest, Store, Term};
use tenon_index::{Index, Var};
use tenon_mlir::{FloatPredicate, IntPredicate};

pub fn build(s: &mut Stages, is_lower: bool, a: &Tensor, factor: &Tensor, info: &Tensor) {
    let ([a, factor], info) = ([a, factor].map(|own| own.batched(2)), info.batched(0));
    let (part, [batch, len, _]) = (a.part(&s.f), [0, 1, 2].map(|dim| a.sizes[dim].clone()));
    let width = panel_width(part, a.parts, &len);
    let (panels, matrix) = (len.div_ceil(width), s.f.space.counter(&batch));
    let success = s.f.constant(s.f.ctx.int(32).int_attr(0));
    nest(
        s,
        Nest {
            stores: info.stores(&[matrix.index()], &[success]),
            counters: vec![matrix],
        },
    );
    if (&batch * &len).is(0) {
        return;
    }

    // The upper triangle, transposed, is the lower one of the conjugate, whose factor is the
    // transpose of that wanted.
    let oriented = |[matrix, row, column]: [Index; 3]| {
        if is_lower {
            [matrix, row, column]
        } else {
            [matrix, column, row]
        }
    };
    let rest = padded_triangle(s, &a, width, |f, guard, place| {
        a.load_if(f, guard, &oriented(place))
    });
    let lower = Tensor::scratch(s, part, a.parts, rest.sizes.clone());
    s.repeat(panels.clone(), |s, panel| {
        factor_panel(s, [&rest, &lower, &info], &(&panel * width), width);
        let (next, left) = ((&panel + 1) * width, (&panels - &panel - 1) * width);
        let [matrix, row, column, depth] =
            [&batch, &left, &left, &width.into()].map(|extent| s.f.space.counter(extent));
        let [x, y] = [&row, &column].map(|own| {
            lower.load(
                &mut s.f,
                &[matrix.index(), &next + own, &panel * width + &depth],
            )
        });
        let place = [matrix.index(), &next + &row, &next + &column];
        let (start, y) = (rest.load(&mut s.f, &place), conjugate(&mut s.f, &y));
        let stores = rest.stores(
            &place,
            &less_products(&mut s.f, s.gpu, start, depth, &x, &y),
        );
        nest(
            s,
            Nest {
                counters: vec![matrix, row, column],
                stores,
            },
        );
    });

    let (f, counters) = counters_of(s, &factor);
    let place = counters.each_ref().map(Var::index);
    let (source, status) = (oriented(place.clone()), info.load(f, &place[..1])[0]);
    let (is_inside, succeeded) = (
        f.within(source[2].clone(), &source[1] + 1),
        f.compare(IntPredicate::Eq, status, success),
    );
    let (own, zero) = (
        lower.load_if(f, is_inside, &source),
        constant(f, part, a.parts, 0.0),
    );
    let (own, nan) = (
        choose(f, is_inside, &own, &zero),
        vec![f.constant(part.float_attr(f64::NAN)); a.parts],
    );
    let stores = factor.stores(&place, &choose(f, succeeded, &own, &nan));
    nest(
        s,
        Nest {
            counters: counters.into(),
            stores,
        },
    );
}

/// Factors the columns from `first` on, with a row in each thread. Every workgroup has the diagonal
/// block in its first threads, which show the others each column in turn.
fn factor_panel(s: &mut Stages, [rest, lower, info]: [&Tensor; 3], first: &Index, width: i64) {
    let (gpu, rows) = (s.gpu, &rest.sizes[1] - first);
    let threads = threads_for(s, &rows).min(128);
    let groups = if rows.is(width) {
        1.into()
    } else {
        (&rows - width).div_mod(threads - width).0 + 1
    };
    s.launch(
        Grid {
            label: "panel",
            threads,
            counts: vec![rest.sizes[0].clone(), groups],
        },
        |e, w| {
            let (f, matrix) = (&mut e.f, &w.place[0]);
            let is_diagonal = f.within(w.thread.clone(), width.into());
            let [none, skipped] =
                [0.into(), &w.place[1] * (threads - width)].map(|rows| f.integer(rows));
            let skipped = f.select(is_diagonal, none, skipped);
            let row = f.index(skipped) + &w.thread;
            let (row, has_row) = clamp(f, row, &rows);
            let place = |column: Index| [matrix.clone(), first + &row, first + column];
            let (is_first, is_below) = (f.equal(&w.place[1], 0), f.not(is_diagonal));
            let writes = f.call("arith.ori", vec![is_first, is_below]);
            let writes = f.and(writes, has_row);
            let mut start = info.load(f, std::slice::from_ref(matrix));
            start.extend((0..width).flat_map(|column| rest.load(f, &place(column.into()))));
            wide::build(e, &start);

            // The row shifts along at each step, so that the column in turn is always its first
            // number.
            let arrays: Vec<_> = (0..rest.parts)
                .map(|_| w.shared(e, rest.part(&e.f), width * width))
                .collect();
            let end = e.loop_carrying(
                [&0.into(), &width.into(), &width.into()],
                &start,
                |e, column, carried| {
                    let (own, later) = carried[1..].split_at(rest.parts);
                    let slot = &column * width + (&w.thread + width - &column).div_mod(width).1;
                    let shown = wide::only_if(
                        &mut e.f,
                        is_diagonal,
                        Store::each(&arrays, &slot, own.to_vec()),
                    );
                    wide::store(e, &shown);
                    let (fence, f) = (w.barrier(e), &mut e.f);
                    let shown: Vec<_> = (0..width)
                        .map(|at| f.loads_after(&arrays, &(&column * width + at), fence))
                        .collect();
                    let (root, zero) = (
                        f.call("math.sqrt", vec![shown[0][0]]),
                        f.undefined(rest.part(f)),
                    );
                    let result = each(f, "arith.divf", own, &[root]);
                    let ratio = each(f, "arith.divf", &result, &[root]);
                    let ratio = negated(f, &ratio);

                    let mut next = vec![status_after(f, carried[0], shown[0][0], first + &column)];
                    for (own, other) in later.chunks(rest.parts).zip(&shown[1..]) {
                        let other = conjugate(f, other);
                        next.extend(plus_product(f, gpu, own, &ratio, &other));
                    }
                    next.extend(vec![zero; rest.parts]);
                    let is_pivot = f.equal(&w.thread, &column);
                    let result = choose(f, is_pivot, &[root, zero][..rest.parts], &result);
                    let stores = wide::only_if(f, writes, lower.stores(&place(column), &result));
                    wide::build(e, &next);
                    wide::store(e, &stores);
                    next
                },
            );
            let leads = e.f.equal(&(&w.place[1] + &w.thread), 0);
            let stores = wide::only_if(
                &mut e.f,
                leads,
                info.stores(std::slice::from_ref(matrix), &end[..1]),
            );
            wide::store(e, &stores);
        },
    );
}

/// The order of the first leading minor that is not positive definite, or zero, once `column` has
/// its `pivot`.
fn status_after(f: &mut Formula, status: Term, pivot: Term, column: Index) -> Term {
    let ([zero, success], order) = (
        [pivot, status].map(|own| f.undefined(f.ty(own))),
        f.integer(column + 1),
    );
    let is_positive = f.compare(FloatPredicate::Ogt, pivot, zero);
    let order = f.apply("arith.index_cast", [].into(), vec![order], f.ty(status));
    let (verdict, was_fine) = (
        f.select(is_positive, success, order),
        f.compare(IntPredicate::Eq, status, success),
    );
    f.select(was_fine, verdict, status)
}
