//! Triangular solves, a panel of rows at a time: one stage substitutes within the panel, and a
//! contraction takes its products off the rows below.
//!
//! Every case is first copied into one form, `lower * x = b`, by transposing and reversing, and
//! padded to whole panels.

use super::number::{
    Number, Tensor, conjugate, constant, less_products, negated, plus_product, quotient,
};
use super::panels::{counters_of, padded_triangle, panel_width};
use crate::schedule::nest;
use crate::sizes::threads_for;
use crate::stages::{Grid, Stages};
use crate::thread::{Slab, choose, clamp, wide};
use tenon_codegen::formula::Nest;
use tenon_index::{Index, Var, product};

pub struct Solve {
    pub is_left: bool,
    pub is_lower: bool,
    /// 0 for the matrix, 1 for its transpose and 2 for its adjoint.
    pub transpose: i64,
    pub is_unit: bool,
}

impl Solve {
    pub fn build(&self, s: &mut Stages, a: &Tensor, b: &Tensor, x: &Tensor) {
        let [a, b, x] = [a, b, x].map(|own| own.batched(2));
        if product(&b.sizes).is(0) {
            return;
        }
        let (part, len, columns) = (
            a.part(&s.f),
            &a.sizes[1],
            &b.sizes[1 + usize::from(self.is_left)],
        );
        let (width, is_transposed) = (
            panel_width(part, a.parts, len),
            (self.transpose > 0) == self.is_left,
        );
        let ordered = |at: &Index| {
            if self.is_lower != is_transposed {
                at.clone()
            } else {
                len - 1 - at
            }
        };
        let lower = padded_triangle(s, &a, width, |f, guard, [matrix, row, column]| {
            let mut place = [matrix, ordered(&row), ordered(&column)];
            place[1..].rotate_left(is_transposed.into());
            let (own, one) = (a.load_if(f, guard, &place), constant(f, part, a.parts, 1.0));
            let own = if self.transpose == 2 {
                conjugate(f, &own)
            } else {
                own
            };
            let is_diagonal = f.equal(&row, column);
            if self.is_unit {
                choose(f, is_diagonal, &one, &own)
            } else {
                own
            }
        });

        let rest = Tensor::scratch(
            s,
            part,
            a.parts,
            vec![a.sizes[0].clone(), lower.sizes[1].clone(), columns.clone()],
        );
        let (f, counters) = counters_of(s, &rest);
        let place = counters.each_ref().map(Var::index);
        let mut source = [place[0].clone(), ordered(&place[1]), place[2].clone()];
        source[1..].rotate_left((!self.is_left).into());
        let has_row = f.within(place[1].clone(), len.clone());
        let (own, zero) = (
            b.load_if(f, has_row, &source),
            constant(f, part, a.parts, 0.0),
        );
        let stores = rest.stores(&place, &choose(f, has_row, &own, &zero));
        nest(
            s,
            Nest {
                counters: counters.into(),
                stores,
            },
        );

        let panels = len.div_ceil(width);
        s.repeat(panels.clone(), |s, panel| {
            let (first, left) = (&panel * width, (&panels - &panel - 1) * width);
            self.substitute(s, &lower, &rest, &first, width);
            let [matrix, row, column, depth] = [&a.sizes[0], &left, columns, &width.into()]
                .map(|extent| s.f.space.counter(extent));
            let place = [matrix.index(), &first + width + &row, column.index()];
            let factor = lower.load(
                &mut s.f,
                &[matrix.index(), place[1].clone(), &first + &depth],
            );
            let (known, start) = (
                rest.load(&mut s.f, &[matrix.index(), &first + &depth, column.index()]),
                rest.load(&mut s.f, &place),
            );
            let stores = rest.stores(
                &place,
                &less_products(&mut s.f, s.gpu, start, depth, &factor, &known),
            );
            nest(
                s,
                Nest {
                    counters: vec![matrix, row, column],
                    stores,
                },
            );
        });

        let (f, counters) = counters_of(s, &x);
        let place = counters.each_ref().map(Var::index);
        let mut source = place.clone();
        source[1..].rotate_left((!self.is_left).into());
        source[1] = ordered(&source[1]);
        let stores = x.stores(&place, &rest.load(f, &source));
        nest(
            s,
            Nest {
                counters: counters.into(),
                stores,
            },
        );
    }

    /// Solves for the rows from `first` on, in place, with a column in each thread and the diagonal
    /// block in workgroup memory.
    fn substitute(&self, s: &mut Stages, lower: &Tensor, rest: &Tensor, first: &Index, width: i64) {
        let (gpu, columns) = (s.gpu, &rest.sizes[2]);
        let threads = threads_for(s, columns).min(64);
        s.launch(
            Grid {
                label: "panel",
                threads,
                counts: vec![rest.sizes[0].clone(), columns.div_ceil(threads)],
            },
            |e, w| {
                let (matrix, counters) = (&w.place[0], [(); 2].map(|()| e.f.space.counter(width)));
                let block = lower.load(
                    &mut e.f,
                    &[matrix.clone(), first + &counters[0], first + &counters[1]],
                );
                let arrays: Vec<_> = block
                    .iter()
                    .map(|&part| w.shared(e, e.f.ty(part), width * width))
                    .collect();
                let (slab, at) = (Slab::new([width; 2], 1, 4, threads), |place: [Index; 2]| {
                    counters.iter().cloned().zip(place).collect()
                });
                let fetched = slab.fetch(
                    e,
                    w,
                    &block,
                    [&[0, 0].map(Index::from), &[width; 2].map(Index::from)],
                    &at,
                );
                slab.put(e, w, &fetched, &arrays, &|[row, column]| {
                    row * width + column
                });

                let (column, inside) = clamp(&mut e.f, &w.place[1] * threads + &w.thread, columns);
                let place = |row: i64| [matrix.clone(), first + row, column.clone()];
                let mut own: Vec<Number> = (0..width)
                    .map(|row| rest.load(&mut e.f, &place(row)))
                    .collect();
                wide::build(e, &own.concat());
                let fence = w.barrier(e);
                for row in 0..width as usize {
                    let f = &mut e.f;
                    let factors: Vec<_> = (0..=row)
                        .map(|at| {
                            f.loads_after(
                                &arrays,
                                &((row * width as usize + at) as i64).into(),
                                fence,
                            )
                        })
                        .collect();
                    for (at, factor) in factors[..row].iter().enumerate() {
                        let known = negated(f, &own[at]);
                        own[row] = plus_product(f, gpu, &own[row], &known, factor);
                    }
                    if !self.is_unit {
                        own[row] = quotient(f, gpu, &own[row], &factors[row]);
                    }
                    wide::build(e, &own[row]);
                }
                let stores = own
                    .iter()
                    .zip(0..)
                    .flat_map(|(own, row)| rest.stores(&place(row), own))
                    .collect();
                let stores = wide::only_if(&mut e.f, inside, stores);
                wide::store(e, &stores);
            },
        );
    }
}
