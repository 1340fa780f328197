//! Which buffers go to the caller.
//!
//! A result is computed where the caller gets it. An argument, a constant, or what is returned
//! twice is copied.

use super::Translator;
use crate::donation::{donations, next_states, states};
use tenon_ir::dynamic_sizes;
use tenon_mlir::{Map, Op, Set, Value};

impl Translator<'_> {
    /// Copies the donated arguments that are also returned as they came, in a place other than
    /// their own. At the end, their own results may have overwritten them. It gives the
    /// positions of those results.
    pub(super) fn save_returned_donors(&mut self, function: Op) -> Set<usize> {
        let donors = donors(function);
        let mut saved = Set::default();
        for (position, tensor) in function.body(0).yielded().into_iter().enumerate() {
            if tensor.producer().is_none()
                && !donors.contains_key(&position)
                && self.donated_states.contains(&tensor)
            {
                self.copy_to_result(tensor, position);
                saved.insert(position);
            }
        }
        saved
    }

    /// Gives a buffer to each result that has none, and gives the dynamic sizes of all.
    pub(super) fn mark_results(&mut self, function: Op, saved: &Set<usize>) -> Vec<Value> {
        let returned = function.body(0).yielded();
        let donors = donors(function);
        // Of the places in which a tensor is returned, that of the argument which it updates gets
        // the buffer.
        let updates_donor = |position: &usize| {
            donors.get(position).is_some_and(|&donor| {
                states(vec![donor], next_states).contains(&returned[*position])
            })
        };
        let (updating, others): (Vec<_>, Vec<_>) = (0..returned.len())
            .filter(|position| !saved.contains(position))
            .partition(updates_donor);
        for position in updating.into_iter().chain(others) {
            let tensor = returned[position];
            match self.tensors[&tensor].buffer.produced_by("tenon.allocate") {
                Some(allocation) if allocation.attr("result").is_none() => {
                    allocation.set_attr("result", self.b.i64_attr(position as i64));
                }
                _ => self.copy_to_result(tensor, position),
            }
        }
        let sizes = |tensor| dynamic_sizes(&self.tensors[tensor].sizes);
        returned.iter().flat_map(sizes).collect()
    }

    fn copy_to_result(&self, tensor: Value, position: usize) {
        tracing::debug!(
            "result {position} is copied: it is an argument, a constant, or returned twice"
        );
        let placed = &self.tensors[&tensor];
        let buffer = self.allocate(placed.ty);
        self.copy(placed, buffer);
        let allocation = buffer.producer().expect("it was just allocated");
        allocation.set_attr("result", self.b.i64_attr(position as i64));
    }
}

/// The argument that is donated to each result that has one.
fn donors(function: Op) -> Map<usize, Value> {
    let pairs = donations(function).into_iter().filter_map(|donation| {
        let argument = function.body(0).arg(donation.argument as usize);
        Some((donation.result? as usize, argument))
    });
    pairs.collect()
}
