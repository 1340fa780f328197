//! The loops for one panel of narrow weights and one block of rows.

use super::{Narrow, Variant, prefetch};
use crate::emit::{Emitter, SumLoop};
use crate::formula::{Formula, Nest, Node, Reduction, Rewrite, Store, Term};
use crate::schedule::contraction::runs_along;
use crate::schedule::loops::Point;
use crate::schedule::map;
use crate::schedule::reduce::{self, OnlyReduction};
use std::rc::Rc;
use tenon_index::{Index, Var, extent_of, flatten, point_at};

/// The innermost counters are written out while that makes at most so many accumulations. One row
/// then takes a whole group at once, and a full register tile a word.
const UNROLLED_ACCUMULATIONS: i64 = 128;
const MOST_UNROLLED_STEPS: i64 = 32;
/// With fewer sums than this, each would wait for its last addition. So a result gets several.
const FEWEST_SUMS: i64 = 4;
/// A word for an instruction that takes more operations than this is made once for all strips.
const CHEAP_WORD_OPERATIONS: usize = 3;

/// A panel, in terms of the place in it.
pub struct Tile<'a> {
    plan: &'a Narrow,
    nest: &'a Nest,
    batch: &'a [(Var, Index)],
    /// Its column is `offset`.
    reduction: Reduction,
    offset: Var,
    vectors: i64,
    /// The first column that is computed, and the first that is stored. A last panel of weights
    /// that are not padded moves back to end with them.
    first_column: Index,
    first_stored: Index,
}

impl<'a> Tile<'a> {
    /// It copies what does not lie along the lanes.
    pub fn new(
        e: &mut Emitter,
        plan: &'a Narrow,
        nest: &'a Nest,
        batch: &'a [(Var, Index)],
        panel: &Index,
        vectors: i64,
    ) -> Self {
        let (size, columns) = (vectors * plan.width, plan.column.extent());
        let (offset, first_stored) = (e.f.space.counter(size), panel * size);
        let mut terms = vec![plan.reduction.inits[0], plan.reduction.next[0]];
        let (mut column, mut first_column) = (plan.column.clone(), first_stored.clone());
        if !columns.is_multiple_of(size) && plan.is_in_panels {
            column = e.f.space.counter(columns.div_ceil(size) * size);
            terms = Rewrite::of(&[(plan.column.clone(), column.index())]).terms(&mut e.f, &terms);
            let exists = e.f.within(column.index(), columns);
            terms = e.f.guarded(&terms, &column, exists);
        } else if !columns.is_multiple_of(size) {
            first_column = e.f.min(first_column, columns - size);
        }
        let point = [batch, &[(column, &first_column + &offset)]].concat();
        let terms = Rewrite::of(&point).terms(&mut e.f, &terms);

        let mut tile = Self {
            plan,
            nest,
            batch,
            reduction: Reduction {
                inits: vec![terms[0]],
                next: vec![terms[1]],
                ..plan.reduction.clone()
            },
            offset,
            vectors,
            first_column,
            first_stored,
        };
        let mut loads = e.f.outside_loops(&tile.weights(&e.f, &tile.reduction));
        loads.retain(|&term| {
            let is_apart = |address| !runs_along(&e.f, &address, &tile.offset);
            let is_in_table = |it: &Index| {
                it.any_var(|var| {
                    e.f.data(var)
                        .is_some_and(|data| e.f.uses_any(data, &tile.reduction.counters))
                })
            };
            e.f.uses(term, &tile.offset)
                && e.f
                    .address(term)
                    .is_some_and(|it| !is_in_table(&it) && is_apart(it))
        });
        tile.reduction = tile.staged(e, &loads);
        tile
    }

    /// Computes and stores `count` rows from `first_row` on.
    pub fn build(&self, e: &mut Emitter, variant: Variant, first_row: &Index, count: &Index) {
        let height = variant.height;
        let mut unpacked = self.weights(&e.f, &self.reduction);
        let cheap = match self.plan.instruction {
            Some(_) => CHEAP_WORD_OPERATIONS,
            None => 0,
        };
        unpacked.retain(|&term| {
            let is_operation = |&part: &Term| matches!(e.f.node(part), Node::Apply { .. });
            let operations = e.f.outside_loops(&[term]).into_iter().filter(is_operation);
            variant.has_many_strips && operations.count() > cheap
        });
        let reduction = self.staged(e, &unpacked);
        let size = self.offset.extent();
        let sums = e.f.scratch(e.f.ctx.f32(), &size * height);

        // A counter of its own keeps what a variant loads under the variant's condition.
        let rows = extent_of(&self.plan.rows);
        let first_row = e.as_counter(first_row, &rows);
        let is_whole = rows.is_multiple_of(height);
        e.repeat(&count.div_ceil(height), |e, strip| {
            // The last strip moves back to end at the last row. Where there may be fewer rows than
            // it has, the spare ones repeat the last. Either way it stores only its own.
            let first_stored = &first_row + &strip * height;
            let first = match is_whole || variant.may_lack_rows {
                true => first_stored.clone(),
                false => e.f.min(first_stored.clone(), &rows - height),
            };
            let (mut cells, mut places) = (Vec::new(), Vec::new());
            for row in 0..height {
                let existing = match variant.may_lack_rows {
                    true => e.f.min(&first + row, &rows - 1),
                    false => &first + row,
                };
                for vector in 0..self.vectors {
                    let offset = e.f.lane(self.plan.width) + vector * self.plan.width;
                    places.push(&size * row + &offset);
                    cells.push([self.row(&existing), vec![(self.offset.clone(), offset)]].concat());
                }
            }
            let results = match unpacked.is_empty() || self.plan.instruction.is_some() {
                true => self.accumulate(e, &reduction, &cells),
                false => self.accumulate_floats(e, &reduction, &cells),
            };
            for (place, result) in places.iter().zip(results) {
                e.store_all(&Store::each(&[sums], place, vec![result]));
            }
            let stored_rows = match is_whole {
                true => height.into(),
                false => e.f.min(&rows - &first_stored, height.into()),
            };
            self.epilogue(e, sums, [&first, &first_stored], stored_rows);
        });
    }

    fn row(&self, row: &Index) -> Point {
        point_at(&self.plan.rows, row)
    }

    /// The largest terms of a step that are the same for all rows.
    fn weights(&self, f: &Formula, reduction: &Reduction) -> Vec<Term> {
        f.operands(reduction, |term| {
            f.uses(term, &self.offset) && !f.uses_any(term, &self.plan.rows)
        })
    }

    /// Writes `terms` to scratch memory as `[depth][column]`, and gives the reduction that loads them.
    fn staged(&self, e: &mut Emitter, terms: &[Term]) -> Reduction {
        let mut loads = Vec::new();
        for &term in terms {
            let mut counters = self.reduction.counters.clone();
            counters.retain(|counter| e.f.uses(term, counter));
            counters.push(self.offset.clone());
            let sizes: Vec<_> = counters.iter().map(Var::extent).collect();
            let place = flatten(&counters.iter().map(Var::index).collect::<Vec<_>>(), &sizes);
            let buffer = e.f.scratch(e.f.ty(term), extent_of(&counters));
            map::store_over(e, counters, Store::each(&[buffer], &place, vec![term]));
            loads.extend(e.reload(&[buffer], place));
        }
        let mut rewrite = Rewrite::default().replacing(terms, &loads);
        Reduction {
            next: rewrite.terms(&mut e.f, &self.reduction.next),
            ..self.reduction.clone()
        }
    }

    /// The same as [`Self::accumulate`] from a panel that is unpacked, which is a plain product.
    fn accumulate_floats(
        &self,
        e: &mut Emitter,
        reduction: &Reduction,
        cells: &[Point],
    ) -> Vec<Term> {
        let merged = e.f.merge_reduction(reduction.clone(), false);
        let copy = |cell: &Point| {
            let mut rewrite = Rewrite::of(cell);
            Rc::new(Reduction {
                inits: rewrite.terms(&mut e.f, &merged.inits),
                next: rewrite.terms(&mut e.f, &merged.next),
                ..merged.clone()
            })
        };
        let copies: Vec<_> = cells.iter().map(copy).collect();
        reduce::in_order(e, &copies, self.plan.width, &mut |_, _| {}).concat()
    }

    /// The sum at each of the `cells` of a register tile.
    fn accumulate(&self, e: &mut Emitter, reduction: &Reduction, cells: &[Point]) -> Vec<Term> {
        let (counters, count) = (&reduction.counters, cells.len() as i64);
        let most_steps = match self.plan.instruction {
            Some(_) => 1,
            None => (UNROLLED_ACCUMULATIONS / count).clamp(1, MOST_UNROLLED_STEPS),
        };
        let steps_from = |first: usize| extent_of(&counters[first..]).constant();
        let first_unrolled = (0..=counters.len()).find(|&first| steps_from(first) <= most_steps);
        let (looped, unrolled) =
            counters.split_at(first_unrolled.expect("no counters have one step"));
        let steps = steps_from(looped.len());
        let chains = (FEWEST_SUMS / count).clamp(1, steps);

        let mut sums = Vec::new();
        for chain in 0..chains {
            for cell in cells {
                let init = match chain {
                    0 => Rewrite::of(cell).term(&mut e.f, reduction.inits[0]),
                    _ => e.f.neutral_sum(reduction.inits[0]),
                };
                let value = e.value_with_lanes(init, self.plan.width);
                sums.push(e.term_for(value));
            }
        }
        let next = reduce::fused_steps(e, reduction)[0];
        let weights = self.weights(&e.f, reduction);
        let terms = (steps + chains - 1) / chains;
        let sums = sum_over(
            e,
            looped,
            terms,
            Vec::new(),
            &sums,
            &mut |e, point, sums| {
                prefetch::ahead(e, &weights, reduction, &self.offset, point);
                let mut sums = sums.to_vec();
                for step in 0..steps {
                    let point = [point, &point_at(unrolled, &step.into())].concat();
                    let chain = &mut sums[(step % chains * count) as usize..];
                    for (cell, sum) in cells.iter().zip(chain) {
                        *sum = Rewrite::of(&[&point[..], cell].concat())
                            .replacing(&reduction.accumulators, &[*sum])
                            .term(&mut e.f, next);
                    }
                    build_side_by_side(e, &sums);
                }
                sums
            },
        );
        let total = |cell: usize| {
            let of_cell = sums[cell..].iter().copied().step_by(cells.len());
            let total = of_cell.reduce(|x, y| e.f.call("arith.addf", vec![x, y]));
            total.expect("there is a chain")
        };
        (0..cells.len()).map(total).collect()
    }

    /// Runs what follows the product on so many `rows` of a strip's sums, from the first stored one.
    fn epilogue(
        &self,
        e: &mut Emitter,
        sums: usize,
        [first_row, first_stored]: [&Index; 2],
        rows: Index,
    ) {
        let (size, columns) = (self.offset.extent(), self.plan.column.extent());
        let stored = match columns.is_multiple_of(size.constant()) {
            true => size.clone(),
            false => e.f.min(columns - &self.first_stored, size.clone()),
        };
        let (row, offset) = (e.f.space.counter(rows), e.f.space.counter(stored));
        let column = &self.first_stored + &offset;
        let sum = e.reload(
            &[sums],
            size * (first_stored - first_row + &row) + &column - &self.first_column,
        );
        let mut point = [self.batch, &self.row(&(first_stored + &row))].concat();
        point.push((self.plan.column.clone(), column));
        let only = OnlyReduction::of(&e.f, self.nest).expect("the plan has read it");
        let results = only.results(&mut e.f);
        let stores = Rewrite::of(&point)
            .replacing(&results, &sum)
            .stores(&mut e.f, &self.nest.stores);
        map::store_over(e, vec![row, offset], stores);
    }
}

/// Builds the steps of all sums in turns, so that a word of weights serves every row while it is in
/// a register, and no instruction follows the one that it waits for.
fn build_side_by_side(e: &mut Emitter, sums: &[Term]) {
    let pending_dots = |&sum: &Term| {
        let mut dots = e.f.walk(&[sum], |term| !e.is_built(term));
        dots.retain(|&term| matches!(e.f.node(term), Node::Dot { .. }) && !e.is_built(term));
        dots.into_iter().rev().enumerate()
    };
    let mut dots: Vec<_> = sums.iter().flat_map(pending_dots).collect();
    dots.sort_by_key(|&(turn, _)| turn);
    for term in dots
        .into_iter()
        .map(|(_, dot)| dot)
        .chain(sums.iter().copied())
    {
        e.value(term);
    }
}

type Body<'a> = &'a mut dyn FnMut(&mut Emitter, &[(Var, Index)], &[Term]) -> Vec<Term>;

/// Loops over `counters` that carry `sums`, to each of which `body` adds so many `terms`.
fn sum_over(
    e: &mut Emitter,
    counters: &[Var],
    terms: i64,
    point: Point,
    sums: &[Term],
    body: Body,
) -> Vec<Term> {
    let Some((counter, inner)) = counters.split_first() else {
        return body(e, &point, sums);
    };
    let sum_loop = |terms_per_step, counter: &Var| SumLoop {
        steps: counter.extent(),
        terms_per_step,
    };
    let of_inner = inner
        .iter()
        .rfold(terms, |terms, it| sum_loop(terms, it).terms());
    sum_loop(of_inner, counter).build(e, sums, &vec![true; sums.len()], |e, at, sums| {
        let point = [&point[..], &[(counter.clone(), at)]].concat();
        sum_over(e, inner, terms, point, sums, body)
    })
}
