//! Triangular solves, a panel of rows at a time: one stage substitutes within the panel, and a
//! contraction takes its products off the rows below.
//!
//! ```text
//! ┌ L  0 ┐ ┌ x ┐   ┌ a ┐      L x = a            the panel
//! └ M  N ┘ └ y ┘ = └ b ┘      N y = b - M x      the rest, in the same way
//! ```
//!
//! Every case is first copied into that form, by transposing and reversing, and padded to whole
//! panels.

use super::number::{
    Number, Tensor, conjugate, constant, less_products, negated, plus_product, quotient,
};
use super::panels::{counters_of, for_each, padded_triangle, panel_width};
use crate::sizes::threads_for;
use crate::stages::{Grid, Stages};
use crate::thread::{Slab, Workgroup, choose, clamp, wide};
use tenon_codegen::emit::Emitter;
use tenon_index::{Index, Var, product};

/// The most threads that substitute together. Each holds a panel's column in registers, and small
/// workgroups spread few columns over the device.
const MAX_PANEL_THREADS: i64 = 64;
/// The neighbours that a thread copies of the diagonal block: one wide load of `f32`.
const COPY_WIDTH: i64 = 4;

pub struct Solve {
    pub is_left: bool,
    pub is_lower: bool,
    pub is_transposed: bool,
    pub is_conjugated: bool,
    pub is_unit: bool,
}

/// A solve in the one form, `lower * x = sides`.
struct System {
    lower: Tensor,
    /// The right-hand sides, which turn into the solution row by row.
    sides: Tensor,
    /// The rows of a panel.
    width: i64,
    is_unit: bool,
}

impl Solve {
    pub fn build(&self, s: &mut Stages, a: &Tensor, b: &Tensor, x: &Tensor) {
        let [a, b, x] = [a, b, x].map(|matrices| matrices.batched(2));
        if product(&b.sizes).is(0) {
            return;
        }
        let part = a.part(&s.f);
        let len = &a.sizes[1];
        let columns = &b.sizes[if self.is_left { 2 } else { 1 }];
        let width = panel_width(part, a.parts, len);
        s.explain("schedule", || {
            format!("triangular solve of {len} rows, in panels of {width}")
        });

        // A solve from the right is one from the left, with everything transposed. An upper
        // triangle becomes a lower one when its rows and columns are reversed.
        let transposes_a = self.is_transposed == self.is_left;
        let ordered = |line: &Index| {
            if self.is_lower != transposes_a {
                line.clone()
            } else {
                len - 1 - line
            }
        };
        let lower = padded_triangle(s, &a, width, |f, guard, [matrix, row, column]| {
            let place = transposed_if(transposes_a, [matrix, ordered(&row), ordered(&column)]);
            let mut element = a.load_if(f, guard, &place);
            let one = constant(f, part, a.parts, 1.0);
            if self.is_conjugated {
                element = conjugate(f, &element);
            }
            let is_diagonal = f.equal(&row, column);
            if self.is_unit {
                element = choose(f, is_diagonal, &one, &element);
            }
            element
        });

        let sizes = vec![a.sizes[0].clone(), lower.sizes[1].clone(), columns.clone()];
        let sides = Tensor::scratch(s, part, a.parts, sizes);
        let (f, counters) = counters_of(s, &sides);
        let place @ [matrix, row, column] = &counters.each_ref().map(Var::index);
        let source = transposed_if(
            !self.is_left,
            [matrix.clone(), ordered(row), column.clone()],
        );
        let has_row = f.within(row.clone(), len.clone());
        let element = b.load_if(f, has_row, &source);
        let zero = constant(f, part, a.parts, 0.0);
        let stores = sides.stores(place, &choose(f, has_row, &element, &zero));
        for_each(s, counters, stores);

        let system = System {
            lower,
            sides,
            width,
            is_unit: self.is_unit,
        };
        let panels = len.div_ceil(width);
        s.repeat(panels.clone(), |s, panel| {
            let first = &panel * width;
            system.substitute(s, &first);
            system.update_rest(s, &first, &((&panels - &panel - 1) * width));
        });

        let (f, counters) = counters_of(s, &x);
        let place = counters.each_ref().map(Var::index);
        let [matrix, row, column] = transposed_if(!self.is_left, place.clone());
        let solution = system.sides.load(f, &[matrix, ordered(&row), column]);
        for_each(s, counters, x.stores(&place, &solution));
    }
}

fn transposed_if(transposes: bool, mut place: [Index; 3]) -> [Index; 3] {
    if transposes {
        place.swap(1, 2);
    }
    place
}

impl System {
    /// Takes the products of the panel at `first` off the `rest` rows below it.
    fn update_rest(&self, s: &mut Stages, first: &Index, rest: &Index) {
        let Self {
            lower,
            sides,
            width,
            ..
        } = self;
        let [matrix, row, column, depth] =
            [&sides.sizes[0], rest, &sides.sizes[2], &(*width).into()]
                .map(|extent| s.f.space.counter(extent));
        let below = first + *width + &row;
        let place = [matrix.index(), below.clone(), column.index()];
        let factor = lower.load(&mut s.f, &[matrix.index(), below, first + &depth]);
        let solved = sides.load(&mut s.f, &[matrix.index(), first + &depth, column.index()]);
        let old = sides.load(&mut s.f, &place);
        let new = less_products(&mut s.f, s.gpu, old, depth, &factor, &solved);
        for_each(s, [matrix, row, column], sides.stores(&place, &new));
    }

    /// Solves for the rows from `first` on, in place, with a column in each thread and the diagonal
    /// block in workgroup memory.
    fn substitute(&self, s: &mut Stages, first: &Index) {
        let columns = &self.sides.sizes[2];
        let threads = threads_for(s, columns).min(MAX_PANEL_THREADS);
        let grid = Grid {
            label: "panel",
            threads,
            counts: vec![self.sides.sizes[0].clone(), columns.div_ceil(threads)],
        };
        s.launch(grid, |e, w| {
            let block = self.stage_diagonal_block(e, w, first);
            let (column, inside) = clamp(&mut e.f, &w.place[1] * threads + &w.thread, columns);
            let place = |row: i64| [w.place[0].clone(), first + row, column.clone()];
            let mut unknowns: Vec<Number> = (0..self.width)
                .map(|row| self.sides.load(&mut e.f, &place(row)))
                .collect();
            wide::build(e, &unknowns.concat());
            let fence = w.barrier(e);
            for row in 0..unknowns.len() {
                let f = &mut e.f;
                let row_start = row as i64 * self.width;
                let factors: Vec<_> = (row_start..=row_start + row as i64)
                    .map(|address| f.loads_after(&block, &address.into(), fence))
                    .collect();
                for (earlier, factor) in factors[..row].iter().enumerate() {
                    let minus_solved = negated(f, &unknowns[earlier]);
                    unknowns[row] = plus_product(f, w.gpu, &unknowns[row], &minus_solved, factor);
                }
                if !self.is_unit {
                    unknowns[row] = quotient(f, w.gpu, &unknowns[row], &factors[row]);
                }
                wide::build(e, &unknowns[row]);
            }
            let stores = (0..)
                .zip(&unknowns)
                .flat_map(|(row, solved)| self.sides.stores(&place(row), solved))
                .collect();
            let stores = wide::only_if(&mut e.f, inside, stores);
            wide::store(e, &stores);
        });
    }

    /// Copies the diagonal block at `first` to workgroup memory, and gives an array for each part.
    fn stage_diagonal_block(&self, e: &mut Emitter, w: &Workgroup, first: &Index) -> Vec<usize> {
        let width = self.width;
        let counters @ [row, column] = &[width; 2].map(|extent| e.f.space.counter(extent));
        let place = [w.place[0].clone(), first + row, first + column];
        let element = self.lower.load(&mut e.f, &place);
        let array = |&part| w.shared(e, e.f.ty(part), width * width);
        let arrays: Vec<_> = element.iter().map(array).collect();
        let slab = Slab::new([width; 2], 1, COPY_WIDTH, w.threads);
        let bounds = [&[0, 0].map(Index::from), &[width; 2].map(Index::from)];
        let counters_at = |place: [Index; 2]| counters.iter().cloned().zip(place).collect();
        let fetched = slab.fetch(e, w, &element, bounds, &counters_at);
        slab.put(e, w, &fetched, &arrays, &|[row, column]| {
            row * width + column
        });
        arrays
    }
}
