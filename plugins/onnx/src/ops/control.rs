//! `If`, `Loop` and `Scan`.

use super::layout::common_rank;
use super::prelude::*;
use crate::build::Step;
use crate::graph::{Subgraph, Value};
use std::mem::discriminant;
use tenon_plugin::mlir::ErrorKind;

/// A loop that works on sequences is written out, since their lengths must be known.
const MAX_UNROLLED_TRIPS: i64 = 4096;

fn as_values(tensors: Vec<Tensor>) -> Vec<Value> {
    tensors.into_iter().map(Value::Tensor).collect()
}

pub fn branch<'g>(n: &Node<'g>) -> Result<Vec<Value<'g>>> {
    let (condition, arms) = (
        n.scalar(0)?.to(I1),
        [n.graph("else_branch")?, n.graph("then_branch")?],
    );
    let mut latest: Vec<Value> = Vec::new();
    let results = n.b.branch(condition, |side| {
        let values = arms[usize::from(side)].run(Vec::new())?;
        let form = |value: &Value<'g>| (discriminant(value), value.tensors().len());
        if values
            .iter()
            .zip(&latest)
            .any(|(own, other)| form(own) != form(other))
        {
            unsupported!(
                "its branches differ in the length of a sequence, or in whether a value is there, \
                 but that must be known when compiling"
            );
        }
        latest = values;
        Ok(latest.iter().flat_map(Value::tensors).copied().collect())
    })?;
    let mut rest = &results[..];
    let refill = |value: &Value| {
        let tensors;
        (tensors, rest) = rest.split_at(value.tensors().len());
        match value {
            Value::Tensor(_) => Value::Tensor(tensors[0]),
            Value::Sequence(_) => Value::Sequence(tensors.into()),
            Value::Absent => Value::Absent,
        }
    };
    Ok(latest.iter().map(refill).collect())
}

pub fn repeat<'g>(n: &Node<'g>) -> Result<Vec<Value<'g>>> {
    let (b, body, state) = (n.b, n.graph("body")?, n.inputs.get(2..).unwrap_or_default());
    ensure!(
        body.output_count() > state.len(),
        "its body must give a condition and the state"
    );
    let count = n.optional_scalar(0).map_or(b.dim(i64::MAX), Tensor::to_dim);
    let starts = n
        .optional_scalar(1)
        .map_or(b.scalar(I1, 1.0), |flag| flag.to(I1));
    let Ok(initial) = state.iter().map(Value::tensor).collect::<Result<Vec<_>>>() else {
        return unroll(n, &body, count, starts);
    };
    let rolled = b.repeat(count, starts, &initial, |trip, state| {
        // The body runs only while its condition is true.
        let leading = leading_arguments(&body, trip, b.scalar(I1, 1.0));
        let mut results = body.run_on_tensors(&[&leading, state].concat())?;
        let outputs = results.split_off(1 + state.len());
        Ok(Step {
            goes_on: results.remove(0).reshape(&[]).to(I1),
            state: results,
            outputs,
        })
    });
    match rolled {
        Ok((last, outputs)) => Ok(as_values([last, outputs].concat())),
        // The number of the trip may be what must be known, as for a position in a sequence.
        Err(error) if error.kind == ErrorKind::Unsupported && count.at_most(MAX_UNROLLED_TRIPS) => {
            unroll(n, &body, count, starts).or(Err(error))
        }
        Err(error) => Err(error),
    }
}

/// The number of the trip and the condition. Some bodies declare them with an axis of size 1.
fn leading_arguments<'g>(
    body: &Subgraph<'g>,
    trip: Dim<'g>,
    goes_on: Tensor<'g>,
) -> [Tensor<'g>; 2] {
    [(0, trip.to_tensor()), (1, goes_on)].map(|(position, scalar)| {
        match body.declared_rank(position) {
            Some(1) => scalar.unsqueeze(0),
            _ => scalar,
        }
    })
}

fn unroll<'g>(
    n: &Node<'g>,
    body: &Subgraph<'g>,
    count: Dim<'g>,
    starts: Tensor<'g>,
) -> Result<Vec<Value<'g>>> {
    let (mut state, mut goes_on) = (n.inputs.get(2..).unwrap_or_default().to_vec(), starts);
    let mut outputs = vec![Vec::new(); body.output_count() - 1 - state.len()];
    for trip in 0.. {
        let continues = (goes_on & count.to_tensor().gt(trip)).as_ints();
        match continues.filter(|_| trip <= MAX_UNROLLED_TRIPS).as_deref() {
            Some([0]) => break,
            Some(_) => {}
            None => unsupported!(
                "a loop over sequences must have a number of trips that is known when compiling, \
                 and at most {MAX_UNROLLED_TRIPS}"
            ),
        }
        let leading = as_values(leading_arguments(body, n.b.dim(trip), goes_on).into());
        let mut results = body.run([&leading[..], &state].concat())?;
        for (all, output) in outputs.iter_mut().zip(results.split_off(1 + state.len())) {
            all.push(output.tensor()?);
        }
        goes_on = results.remove(0).tensor()?.reshape(&[]).to(I1);
        state = results;
    }
    for all in outputs {
        common_rank(&all)?;
        state.push(Value::Tensor(Tensor::stack(&all, 0)));
    }
    Ok(state)
}

pub fn scan<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    if n.opset > 8 {
        return scan_once(n, &n.all()?);
    }
    // In opset 8 each tensor starts with an axis of the batch.
    if n.optional(0).is_some() {
        unsupported!("'sequence_lens' is not supported");
    }
    let inputs: Vec<_> = (1..n.inputs.len().max(2))
        .map(|at| n.ranked(at, 1..))
        .collect::<Result<_>>()?;
    let batch = common_length(&inputs);
    let (_, outputs) = n.b.repeat(batch, n.b.scalar(I1, 1.0), &[], |sample, _| {
        let inputs: Vec<_> = inputs.iter().map(|input| input.at(0, sample)).collect();
        Ok(Step::counted(n.b, Vec::new(), scan_once(n, &inputs)?))
    })?;
    Ok(outputs)
}

fn common_length<'g>(tensors: &[Tensor<'g>]) -> Dim<'g> {
    (tensors.iter()).fold(tensors[0].size(0), |length, tensor| {
        tensor.size(0).agree(length)
    })
}

fn scan_once<'g>(n: &Node<'g>, inputs: &[Tensor<'g>]) -> Result<Vec<Tensor<'g>>> {
    let (body, scanned) = (n.graph("body")?, n.count("num_scan_inputs", None)? as usize);
    ensure!(
        scanned <= inputs.len(),
        "it has fewer than {scanned} inputs"
    );
    let (initial, scanned) = inputs.split_at(inputs.len() - scanned);
    ensure!(
        body.output_count() >= initial.len(),
        "its body must give the state"
    );
    let entry = |name, at: usize| {
        n.ints(name)
            .and_then(|all| all.get(at).copied())
            .unwrap_or(0)
    };
    let directed = |x: Tensor<'g>, direction| if direction == 0 { x } else { x.reverse(&[0]) };
    let mut sequences = Vec::new();
    for (at, &x) in scanned.iter().enumerate() {
        let time_first = x.move_axis(axis_in(entry("scan_input_axes", at), x.rank())?, 0);
        sequences.push(directed(
            time_first,
            entry("scan_input_directions", at) | entry("directions", at),
        ));
    }
    let (mut results, outputs) = n.b.repeat(
        common_length(&sequences),
        n.b.scalar(I1, 1.0),
        initial,
        |time, state| {
            let slices = sequences.iter().map(|sequence| sequence.at(0, time));
            let mut next =
                body.run_on_tensors(&state.iter().copied().chain(slices).collect::<Vec<_>>())?;
            let outputs = next.split_off(state.len());
            Ok(Step::counted(n.b, next, outputs))
        },
    )?;
    for (at, x) in outputs.into_iter().enumerate() {
        let axis = axis_in(entry("scan_output_axes", at), x.rank())?;
        results.push(directed(x, entry("scan_output_directions", at)).move_axis(0, axis));
    }
    Ok(results)
}
