//! Has the old elements of a donated tensor read before an update overwrites them.
//!
//! A read that comes later would make the update copy the whole tensor. There are two ways to get
//! one: the program has it so, or fusion moves an early read into a late kernel.
//!
//! ```text
//! new = update(cache, row)              old = slice(cache)      stored, and not fused into `y`
//! old = slice(cache)             →      new = update(cache, row)
//! y = old + sum(new)                    y = old + sum(new)
//! ```
//!
//! So an update is moved down past the readers, with what depends on it, and each reader gets a
//! deadline that fusion keeps. This decides only speed.

use super::host_scalars::{reroute, through_device};
use super::role::Role;
use crate::dead_code::has_effect;
use crate::donation::{donated_states, next_states};
use crate::stream::origin;
use crate::{is_control_flow, outer_ops};
use tenon_mlir::{Map, Op, Set, Use, Value};

/// Copying a tensor of up to this many elements costs about as much as starting one more kernel.
const MAX_CHEAPLY_COPIED: i64 = 1024;

/// For an op that reads old elements, the ops of its block that it must be computed before.
pub type Deadlines = Map<Op, Vec<Op>>;

pub fn settle(function: Op) -> Deadlines {
    let updates = updates(function);
    for &update in &updates {
        store_scalars(update);
        let mut late = Map::<Op, Set<Op>>::default();
        for (reader, writer) in readers(update) {
            if writer.is_before(reader) {
                late.entry(writer).or_default().insert(reader);
            }
        }
        // Each writer is in another block, so their order makes no difference.
        for (writer, readers) in late {
            move_past(writer, readers);
        }
    }

    let mut deadlines = Deadlines::default();
    for (reader, writer) in updates.into_iter().flat_map(readers) {
        if !reader.is_before(writer) {
            continue;
        }
        // An element is read by the kernel that stores it.
        let computing = match reader.name() {
            "tensor.extract" => Vec::from_iter(
                reader
                    .result(0)
                    .uses()
                    .map(|usage| outside_bodies(usage.op)),
            ),
            _ => vec![reader],
        };
        for op in computing {
            deadlines.entry(op).or_default().push(writer);
        }
    }
    deadlines
}

/// The uses that overwrite a large state of a donated argument, in the order of the program.
fn updates(function: Op) -> Vec<Use> {
    let states = donated_states(function);
    if states.is_empty() {
        return Vec::new();
    }
    let mut updates = Vec::new();
    for op in outer_ops(function) {
        if op.result_count() == 0 || op.is("tenon.reshape") {
            continue;
        }
        for (position, operand) in op.operands().into_iter().enumerate() {
            let usage = Use { op, position };
            if states.contains(&operand) && is_large(operand) && !next_states(usage).is_empty() {
                updates.push(usage);
            }
        }
    }
    updates
}

fn is_large(tensor: Value) -> bool {
    let count = tensor.ty().element_count();
    count.is_none_or(|count| count > MAX_CHEAPLY_COPIED)
}

/// The ops that read what `update` overwrites, each beside the op of the same block that holds the
/// update. A large view is not worth storing, so those that read it count too.
fn readers(update: Use) -> Vec<(Op, Op)> {
    let mut pairs = Vec::new();
    let mut seen = Set::from_iter([update.op]);
    let mut tensors = vec![origin(update.op.operand(update.position))];
    while let Some(tensor) = tensors.pop() {
        for usage in tensor.uses() {
            let reader = outside_bodies(usage.op);
            if reader.is("tensor.dim") || !seen.insert(reader) {
                continue;
            }
            if reader.is("tenon.reshape") {
                tensors.push(reader.result(0));
                continue;
            }
            if Role::of(reader).is_pointwise() {
                tensors.extend(reader.results().into_iter().filter(|&it| is_large(it)));
            }
            pairs.extend(side_by_side(reader, update.op));
        }
    }
    pairs
}

/// `op`, or the op on tensors whose body it is in.
fn outside_bodies(op: Op) -> Op {
    let around = op.ancestors().take_while(|it| !it.is("func.func"));
    around
        .filter(|&it| !is_control_flow(it))
        .last()
        .unwrap_or(op)
}

/// Two different ops of one block that are, or hold, `reader` and `writer`.
fn side_by_side(reader: Op, mut writer: Op) -> Option<(Op, Op)> {
    loop {
        if let Some(reader) = reader.ancestor_in(writer.block()?) {
            return (reader != writer).then_some((reader, writer));
        }
        // An update in a loop cannot overwrite what comes from outside.
        writer = writer.parent().filter(|parent| parent.is("scf.if"))?;
    }
}

/// Each kernel that uses an element as a scalar would read it again, however late. So it goes
/// through a tensor of its own, which can have a deadline.
fn store_scalars(update: Use) {
    for (reader, _) in readers(update) {
        if reader.is("tensor.extract") {
            let scalar = reader.result(0);
            reroute(reader, scalar, |b| through_device(b, scalar));
        }
    }
}

/// Moves `writer`, and the ops that depend on it, to after the last of `readers` that does not.
fn move_past(writer: Op, mut readers: Set<Op>) {
    let mut dependents = vec![writer];
    let mut results = Set::from_iter(writer.results());
    // That reader, and how many dependents stand before it.
    let mut destination = None;
    let mut next = writer.next();
    while let Some(op) = next.filter(|_| !readers.is_empty()) {
        next = op.next();
        let is_reader = readers.remove(&op);
        if op.inputs().iter().any(|input| results.contains(input)) {
            dependents.push(op);
            results.extend(op.results());
        } else if is_reader && let Some(after) = next {
            destination = Some((after, dependents.len()));
        }
    }
    // Effects keep their order, and an assertion stays before the ops that it guards.
    if let Some((after, count)) = destination
        && !dependents[..count].iter().any(|&op| has_effect(op))
    {
        dependents[..count]
            .iter()
            .for_each(|op| op.move_before(after));
    }
}
