//! Donated arguments, and the tensors that follow one another in their memory.
//!
//! Four steps make an update of a donated argument cost no copy:
//!
//! 1. [`crate::input::donors`] pairs the argument with a result.
//! 2. `dispatch/old_reads.rs` has the old elements read before the update, and
//!    `dispatch/overwrite.rs` makes an update of an elementwise kernel, such as `w - g`.
//! 3. Bufferization copies the argument once, to the result's buffer, and updates that.
//! 4. `host/in_place.rs` looks at the finished program, and says whether the result may start where
//!    the argument does. That makes the copy free.
//!
//! No step before the last writes an argument, so they decide only speed.

use tenon_mlir::{Attr, Error, Map, Op, Result, Set, Use, Value};
use tenon_module::Donation;

/// The attribute of a public function's argument that a caller may give up. It is the position of
/// the result that is its next state, or a unit if it has none.
pub const DONATED: &str = "tenon.donated";

/// What the [`DONATED`] attributes of a function say.
pub fn donations(function: Op) -> Vec<Donation> {
    let attrs = function.attr("arg_attrs").and_then(Attr::as_array);
    let donation = |(argument, entries): (u32, Attr)| {
        let result = entries.get(DONATED)?.as_int();
        Some(Donation {
            argument,
            result: result.map(|result| result.try_into().unwrap_or(u32::MAX)),
        })
    };
    (0..)
        .zip(attrs.unwrap_or_default())
        .filter_map(donation)
        .collect()
}

/// Refuses donations to a result that a function with so many does not have, or that has a donor.
pub fn check(function: Op, result_count: usize) -> Result<()> {
    let name = function.symbol().unwrap_or_default();
    let mut donors = Map::default();
    for Donation { argument, result } in donations(function) {
        let Some(result) = result else {
            continue;
        };
        let message = if result as usize >= result_count {
            format!(
                "argument {argument} of @{name} is donated to a result that it does not have: it returns {result_count}, counted from 0"
            )
        } else if let Some(other) = donors.insert(result, argument) {
            format!(
                "arguments {other} and {argument} of @{name} are both donated to result {result}"
            )
        } else {
            continue;
        };
        return Err(Error::invalid(function, message));
    }
    Ok(())
}

/// The states of all arguments of `function` that are donated to a result.
pub fn donated_states(function: Op) -> Set<Value> {
    let paired = donations(function)
        .into_iter()
        .filter(|donation| donation.result.is_some());
    let arguments = paired.map(|donation| function.body(0).arg(donation.argument as usize));
    states(arguments.collect(), next_states)
}

/// The tensors `first`, and all that `next` leads to from their uses.
pub fn states(first: Vec<Value>, mut next: impl FnMut(Use) -> Vec<Value>) -> Set<Value> {
    let mut found = Set::default();
    let mut pending = first;
    while let Some(state) = pending.pop() {
        if found.insert(state) {
            pending.extend(state.uses().flat_map(&mut next));
        }
    }
    found
}

/// What a tensor becomes by one use: updated, reshaped, or carried by a loop or a branch.
pub fn next_states(Use { op, position }: Use) -> Vec<Value> {
    let parent = || op.parent().expect("a terminator is inside an op");
    match (op.name(), position) {
        (
            "tenon.reshape"
            | "tensor.cast"
            | "tensor.collapse_shape"
            | "tensor.expand_shape"
            | "tensor.reshape",
            0,
        )
        | ("tensor.insert_slice" | "tensor.insert", 1) => op.results(),
        ("tenon.scatter", _) if position < op.result_count() => vec![op.result(position)],
        ("tenon.dispatch", _) if position < crate::stream::updates(op) => vec![op.result(position)],
        // Three bounds come before the state among the operands, and a counter in the body.
        ("scf.for", 3..) => vec![op.body(0).arg(position - 2), op.result(position - 3)],
        ("scf.while", _) => vec![op.body(0).arg(position)],
        ("scf.condition", 1..) => {
            vec![
                parent().body(1).arg(position - 1),
                parent().result(position - 1),
            ]
        }
        ("scf.yield", _) => match parent().name() {
            "scf.if" | "scf.for" => vec![parent().result(position)],
            "scf.while" => vec![parent().body(0).arg(position)],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}
