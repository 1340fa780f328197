//! Copying a contraction's operands to scratch memory, in the order in which its register tile
//! reads them.
//!
//! Columns become `[panel][depth][column]`, so that a register tile reads one unbroken run. What is
//! copied is a term, and not only a load: a conversion, a transpose or the weights' scales are
//! computed once here, and not for each strip.

use super::blocking::runs_along;
use super::edges::Strip;
use super::tile::{Depth, Tile};
use crate::emit::Emitter;
use crate::formula::{Rewrite, Store, Term};
use crate::schedule::map;
use tenon_index::{Index, Var, flatten, product};

/// Terms that have been copied to scratch memory.
pub(super) struct Packed {
    buffers: Vec<usize>,
    fence: Term,
    /// Whether each row has its depth together, where otherwise each step of the depth has its rows
    /// together.
    pub(super) by_rows: bool,
}

impl Packed {
    pub(super) fn loads(&self, e: &mut Emitter, address: &Index) -> Vec<Term> {
        e.f.loads_after(&self.buffers, address, self.fence)
    }
}

impl Tile<'_> {
    pub(super) fn place_in_panels(&self, depth: &Depth, panel: &Index, offset: &Index) -> Index {
        let point: Vec<_> = depth.counters.iter().map(Var::index).collect();
        (panel * product(&depth.room) + flatten(&point, &depth.room)) * self.plan.panel() + offset
    }

    pub(super) fn place_in_strip(&self, depth: &Depth, offset: &Index, by_rows: bool) -> Index {
        let step = flatten(
            &depth.counters.iter().map(Var::index).collect::<Vec<_>>(),
            &depth.room,
        );
        if by_rows {
            offset * product(&depth.room) + step
        } else {
            step * self.plan.strip + offset
        }
    }

    pub(super) fn pack_columns(&self, e: &mut Emitter, depth: &Depth) -> Packed {
        let (terms, size) = (&self.plan.packed_columns, self.plan.panel());
        let len = product(&depth.room) * (self.plan.block_panels * size);
        let buffers: Vec<_> = terms
            .iter()
            .map(|&term| e.f.scratch(e.f.ty(term), len.clone()))
            .collect();
        let is_contiguous = self.all_loads(e, terms, |e, address| {
            runs_along(&e.f, address, self.column)
        });
        let pack = |e: &mut Emitter, terms: &[Term], first: Index, count: Index| {
            let (panel, offset) = (e.f.space.counter(count), e.f.space.counter(size));
            let column = (&self.panels.first + &first + &panel) * size + &offset;
            let point = [depth.point.clone(), self.at_column(column)].concat();
            let address = self.place_in_panels(depth, &(first + &panel), &offset.index());
            let values = Rewrite::of(&point).terms(&mut e.f, terms);
            // The source is read in its own order.
            let mut counters = depth.counters.clone();
            counters.insert(if is_contiguous { counters.len() } else { 0 }, panel);
            counters.push(offset);
            let stores = Store::each(&buffers, &address, values);
            map::store_over(e, counters, stores);
        };

        if !terms.is_empty() {
            let whole = self.column.extent().div_mod(size).0;
            let count = match whole == self.panels.all {
                true => self.panels.count.clone(),
                false => {
                    e.f.min(&whole - &self.panels.first, self.plan.block_panels.into())
                }
            };
            pack(e, terms, 0.into(), count.clone());
            if whole != self.panels.all {
                let (has_edge, guarded) = (
                    e.f.within(count.clone(), self.panels.count.clone()),
                    self.within_columns(e, terms),
                );
                e.when(has_edge, |e| pack(e, &guarded, count, 1.into()));
            }
        }
        Packed {
            buffers,
            fence: e.fence(),
            by_rows: false,
        }
    }

    pub(super) fn pack_rows(&self, e: &mut Emitter, depth: &Depth, strip: &Strip) -> Packed {
        let terms = &self.plan.packed_rows;
        let len = product(&depth.room) * self.plan.strip;
        let buffers: Vec<_> = terms
            .iter()
            .map(|&term| e.f.scratch(e.f.ty(term), len.clone()))
            .collect();
        let innermost = &self.reduction.counters[self.reduction.counters.len() - 1];
        let by_rows = self.all_loads(e, terms, |e, address| runs_along(&e.f, address, innermost));
        if !terms.is_empty() {
            let offset = e.f.space.counter(strip.height);
            let point = [depth.point.clone(), self.row(e, strip, offset.index())].concat();
            let (values, address) = (
                Rewrite::of(&point).terms(&mut e.f, terms),
                self.place_in_strip(depth, &offset.index(), by_rows),
            );
            let mut counters = depth.counters.clone();
            counters.insert(if by_rows { 0 } else { counters.len() }, offset);
            let stores = Store::each(&buffers, &address, values);
            map::store_over(e, counters, stores);
        }
        Packed {
            buffers,
            fence: e.fence(),
            by_rows,
        }
    }

    fn all_loads(
        &self,
        e: &Emitter,
        terms: &[Term],
        test: impl Fn(&Emitter, &Index) -> bool,
    ) -> bool {
        e.f.outside_loops(terms)
            .into_iter()
            .filter_map(|term| e.f.address(term))
            .all(|address| test(e, &address))
    }
}
