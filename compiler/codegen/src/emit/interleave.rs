//! Loading and storing [interleaved](crate::formula::Interleaved) accesses as one long vector.

use super::{Emitter, from_storage};
use crate::formula::{Access, Interleaved, Store, Term};
use tenon_index::Var;
use tenon_mlir::Value;

/// A group of loads that has been built.
struct Run {
    /// All its elements, as they are stored.
    stored: Value,
    stride: i64,
    /// Each load, and its offset from the first.
    loads: Vec<(Term, i64)>,
}

impl Emitter<'_> {
    /// As [`Self::store_all`], for stores at which one vector has the counter `lane`.
    pub(crate) fn store_interleaved(&mut self, stores: &[Store], lane: &Var) {
        let roots = self.f.roots(stores);
        let mut terms = self.f.outside_loops(&roots);
        terms.retain(|&term| !self.is_built(term));
        let load_groups = self.f.interleaved_loads(&terms, lane).into_iter();
        let runs: Vec<_> = load_groups
            .map(|group| self.load_group(&group, &terms, lane))
            .collect();

        self.reduce_together(&roots);
        let groups = self.f.interleaved_stores(stores, lane);
        let is_alone = |at: &usize| !groups.iter().any(|group| group.has(*at));
        let mut whole: Vec<_> = (0..stores.len())
            .filter(is_alone)
            .map(|at| stores[at].clone())
            .collect();
        for group in &groups {
            let parts: Vec<_> = (group.members.iter())
                .map(|&(at, _)| stores[at].value)
                .collect();
            let width = lane.extent().constant();
            let value = (runs.iter())
                .find_map(|run| self.picked(run, &parts, width))
                .unwrap_or_else(|| self.woven(&parts, width));
            whole.push(Store {
                to: self.run_of(group, lane),
                value: self.term_for(value),
            });
        }
        self.store_all(&whole);
    }

    /// The run from the first lane of a group's first member to the last lane of its last.
    fn run_of(&mut self, group: &Interleaved, lane: &Var) -> Access {
        let (_, last_offset) = group.members[group.members.len() - 1];
        let len = (lane.extent().constant() - 1) * group.stride + last_offset + 1;
        Access {
            address: group.first.address.with(lane, &0.into()) + self.f.lane(len),
            ..group.first.clone()
        }
    }

    fn load_group(&mut self, group: &Interleaved, terms: &[Term], lane: &Var) -> Run {
        let run = self.run_of(group, lane);
        let run_lane = self.f.lane_in(&self.f.index_needs(&run.address));
        let (loads, offsets): (Vec<_>, Vec<_>) = (group.members.iter())
            .map(|&(at, offset)| (terms[at], offset))
            .unzip();
        let mut whole = None;
        self.supply(&loads, |e| {
            // Booleans are shuffled as the bytes that they are stored in, since masks shuffle badly.
            let stored = *whole.insert(e.load_stored(&run, run_lane));
            let ty = e.f.ty(loads[0]);
            let pick = |offset: &i64| {
                let lanes = (0..lane.extent().constant()).map(|at| at * group.stride + offset);
                from_storage(e.b.scalar(e.shuffle(stored, stored, lanes)), ty).value
            };
            offsets.iter().map(pick).collect()
        });
        Run {
            stored: whole.expect("the loads have been supplied"),
            stride: group.stride,
            loads: loads.into_iter().zip(offsets).collect(),
        }
    }

    /// As [`Self::woven`] by one shuffle, if all `parts` are loads of `run`, as where colours only
    /// change places. LLVM would first take them apart.
    fn picked(&self, run: &Run, parts: &[Term], width: i64) -> Option<Value> {
        let offset_of = |part: &Term| Some(run.loads.iter().find(|(load, _)| load == part)?.1);
        let offsets: Vec<_> = parts.iter().map(offset_of).collect::<Option<_>>()?;
        let lanes =
            (0..width).flat_map(|at| offsets.iter().map(move |offset| at * run.stride + offset));
        let picked = self.b.scalar(self.shuffle(run.stored, run.stored, lanes));
        Some(from_storage(picked, self.f.ty(parts[0])).value)
    }

    /// One vector in which the lanes of `parts` take turns.
    fn woven(&mut self, parts: &[Term], width: i64) -> Value {
        let stride = parts.len() as i64;
        let mut parts: Vec<_> = (parts.iter())
            .map(|&part| self.value_with_lanes(part, width))
            .collect();
        // A shuffle takes two vectors of one length, so they are joined in pairs.
        parts.resize(parts.len().next_power_of_two(), parts[0]);
        let mut len = width;
        while parts.len() > 2 {
            len *= 2;
            parts = parts
                .chunks(2)
                .map(|pair| self.shuffle(pair[0], pair[1], 0..len))
                .collect();
        }
        let order = (0..width * stride).map(|at| at % stride * width + at / stride);
        self.shuffle(parts[0], parts[1], order)
    }
}
