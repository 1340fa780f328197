//! The Cholesky factorisation, a panel of columns at a time: one stage factors the panel, and a
//! contraction takes its products off the rest.
//!
//! ```text
//! ┌ A  ·  ┐   ┌ L  0 ┐ ┌ Lᴴ Mᴴ ┐      L Lᴴ = A,  M = B L⁻ᴴ      the panel
//! └ B  C  ┘ = └ M  N ┘ └ 0  Nᴴ ┘      N Nᴴ = C - M Mᴴ           the rest, in the same way
//! ```
//!
//! It works on the lower triangle of a copy that is padded with the identity to whole panels.

use super::number::{Tensor, conjugate, constant, each, less_products, negated, plus_product};
use super::panels::{counters_of, for_each, padded_triangle, panel_width};
use crate::sizes::threads_for;
use crate::stages::{Grid, Stages};
use crate::thread::{Workgroup, choose, clamp, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Formula, Store, Term};
use tenon_index::{Index, Var};
use tenon_mlir::{FloatPredicate, IntPredicate};

/// The most threads that factor a panel together. Each holds a whole row of it in registers.
const MAX_PANEL_THREADS: i64 = 128;

/// The matrices that the panels work on.
struct Factoring {
    /// The input, less the products of the panels so far.
    remaining: Tensor,
    /// The factor so far.
    lower: Tensor,
    /// The status of each matrix.
    info: Tensor,
    /// The columns of a panel.
    width: i64,
}

pub fn build(s: &mut Stages, is_lower: bool, a: &Tensor, factor: &Tensor, info: &Tensor) {
    let [a, factor] = [a, factor].map(|matrices| matrices.batched(2));
    let info = info.batched(0);
    let part = a.part(&s.f);
    let (batch, len) = (&a.sizes[0], &a.sizes[1]);
    let width = panel_width(part, a.parts, len);
    s.explain("schedule", || {
        format!("Cholesky factorisation of {len} columns, in panels of {width}")
    });
    let matrix = s.f.space.counter(batch);
    let success = s.f.constant(s.f.ctx.int(32).int_attr(0));
    let stores = info.stores(&[matrix.index()], &[success]);
    for_each(s, [matrix], stores);
    if (batch * len).is(0) {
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
    let remaining = padded_triangle(s, &a, width, |f, guard, place| {
        a.load_if(f, guard, &oriented(place))
    });
    let job = Factoring {
        lower: Tensor::scratch(s, part, a.parts, remaining.sizes.clone()),
        remaining,
        info,
        width,
    };
    let panels = len.div_ceil(width);
    s.repeat(panels.clone(), |s, panel| {
        let first = &panel * width;
        job.factor_panel(s, &first);
        job.update_rest(s, &first, &((&panels - &panel - 1) * width));
    });

    // The other triangle is zero, and a matrix that failed is all NaNs.
    let (f, counters) = counters_of(s, &factor);
    let place = counters.each_ref().map(Var::index);
    let source = oriented(place.clone());
    let status = job.info.load(f, &place[..1])[0];
    let in_triangle = f.within(source[2].clone(), &source[1] + 1);
    let succeeded = f.compare(IntPredicate::Eq, status, success);
    let element = job.lower.load_if(f, in_triangle, &source);
    let zero = constant(f, part, a.parts, 0.0);
    let element = choose(f, in_triangle, &element, &zero);
    let nan = vec![f.constant(part.float_attr(f64::NAN)); a.parts];
    let stores = factor.stores(&place, &choose(f, succeeded, &element, &nan));
    for_each(s, counters, stores);
}

impl Factoring {
    /// Takes the products of the panel at `first` off the square of side `rest` that follows it.
    fn update_rest(&self, s: &mut Stages, first: &Index, rest: &Index) {
        let next = first + self.width;
        let [matrix, row, column, depth] = [&self.lower.sizes[0], rest, rest, &self.width.into()]
            .map(|extent| s.f.space.counter(extent));
        let [x, y] = [&row, &column].map(|line| {
            let place = [matrix.index(), &next + line, first + &depth];
            self.lower.load(&mut s.f, &place)
        });
        let place = [matrix.index(), &next + &row, &next + &column];
        let old = self.remaining.load(&mut s.f, &place);
        let y = conjugate(&mut s.f, &y);
        let new = less_products(&mut s.f, s.gpu, old, depth, &x, &y);
        for_each(
            s,
            [matrix, row, column],
            self.remaining.stores(&place, &new),
        );
    }

    /// Factors the columns from `first` on, with a row in each thread. Every workgroup has the
    /// diagonal block in its first threads, which show the others each column in turn.
    fn factor_panel(&self, s: &mut Stages, first: &Index) {
        let width = self.width;
        let rows = &self.remaining.sizes[1] - first;
        let threads = threads_for(s, &rows).min(MAX_PANEL_THREADS);
        let workgroups = if rows.is(width) {
            1.into()
        } else {
            (&rows - width).div_mod(threads - width).0 + 1
        };
        let grid = Grid {
            label: "panel",
            threads,
            counts: vec![self.remaining.sizes[0].clone(), workgroups],
        };
        s.launch(grid, |e, w| {
            let f = &mut e.f;
            let matrix = &w.place[..1];
            let in_diagonal_block = f.within(w.thread.clone(), width.into());
            let none = f.integer(0.into());
            let earlier_rows = f.integer(&w.place[1] * (threads - width));
            let skipped = f.select(in_diagonal_block, none, earlier_rows);
            let row = f.index(skipped) + &w.thread;
            let (row, has_row) = clamp(f, row, &rows);
            let place = |column: Index| [matrix[0].clone(), first + &row, first + column];
            // Only the first workgroup stores the diagonal block.
            let is_first_workgroup = f.equal(&w.place[1], 0);
            let is_below_block = f.not(in_diagonal_block);
            let writes = f.call("arith.ori", vec![is_first_workgroup, is_below_block]);
            let writes = f.and(writes, has_row);

            let mut start = self.info.load(f, matrix);
            start.extend(
                (0..width).flat_map(|column| self.remaining.load(f, &place(column.into()))),
            );
            wide::build(e, &start);

            let array = |_| w.shared(e, self.remaining.part(&e.f), width * width);
            let arrays: Vec<_> = (0..self.remaining.parts).map(array).collect();
            let limits = [&0.into(), &width.into(), &width.into()];
            let end = e.loop_carrying(limits, &start, |e, column, carried| {
                // The status comes first. The row shifts along at each step, so that the column in
                // turn is always its first number.
                let parts = self.remaining.parts;
                let (current, later) = carried[1..].split_at(parts);
                let shown = self.show_column(e, w, &arrays, &column, in_diagonal_block, current);
                let f = &mut e.f;
                let pivot = shown[0][0];
                let root = f.call("math.sqrt", vec![pivot]);
                let zero = f.undefined(self.remaining.part(f));
                let result = each(f, "arith.divf", current, &[root]);
                let ratio = each(f, "arith.divf", &result, &[root]);
                let minus_ratio = negated(f, &ratio);

                let mut next = vec![status_after(f, carried[0], pivot, first + &column)];
                for (number, in_column) in later.chunks(parts).zip(&shown[1..]) {
                    let in_column = conjugate(f, in_column);
                    next.extend(plus_product(f, w.gpu, number, &minus_ratio, &in_column));
                }
                next.extend(vec![zero; parts]);
                let is_pivot = f.equal(&w.thread, &column);
                let result = choose(f, is_pivot, &[root, zero][..parts], &result);
                let stores = wide::only_if(f, writes, self.lower.stores(&place(column), &result));
                wide::build(e, &next);
                wide::store(e, &stores);
                next
            });
            let is_leader = e.f.equal(&(&w.place[1] + &w.thread), 0);
            let stores = wide::only_if(&mut e.f, is_leader, self.info.stores(matrix, &end[..1]));
            wide::store(e, &stores);
        });
    }

    /// Gives every thread a column of the diagonal block, from its pivot down. Each column has a
    /// place of its own in the `arrays`, so one barrier is enough.
    fn show_column(
        &self,
        e: &mut Emitter,
        w: &Workgroup,
        arrays: &[usize],
        column: &Index,
        in_diagonal_block: Term,
        number: &[Term],
    ) -> Vec<Vec<Term>> {
        let start = column * self.width;
        let below_pivot = (&w.thread + self.width - column).div_mod(self.width).1;
        let stores = Store::each(arrays, &(&start + below_pivot), number.to_vec());
        let stores = wide::only_if(&mut e.f, in_diagonal_block, stores);
        wide::store(e, &stores);
        let fence = w.barrier(e);
        (0..self.width)
            .map(|row| e.f.loads_after(arrays, &(&start + row), fence))
            .collect()
    }
}

/// The order of the first leading minor that is not positive definite, or zero, once `column` has
/// its `pivot`.
fn status_after(f: &mut Formula, status: Term, pivot: Term, column: Index) -> Term {
    let [zero, success] = [pivot, status].map(|like| f.undefined(f.ty(like)));
    let order = f.integer(column + 1);
    let is_positive = f.compare(FloatPredicate::Ogt, pivot, zero);
    let order = f.apply("arith.index_cast", [].into(), vec![order], f.ty(status));
    let verdict = f.select(is_positive, success, order);
    let was_fine = f.compare(IntPredicate::Eq, status, success);
    f.select(was_fine, verdict, status)
}
