//! Sequences and optional values, which exist only while compiling.

use super::prelude::*;
use super::{layout, slicing};
use crate::error::Error;
use crate::graph::Value;

/// Each tensor of a sequence is a value of the program.
const MAX_LENGTH: i64 = 4096;

/// The one output of an op that gives a sequence.
pub fn of(tensors: Vec<Tensor>) -> Vec<Value> {
    vec![Value::Sequence(tensors.into())]
}

fn tensors<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    match n.value(0) {
        Value::Sequence(tensors) => Ok(tensors.to_vec()),
        _ => invalid!("input 0 must be a sequence"),
    }
}

/// The position that an input gives, from 0 and below `limit`. -1 is the last of `length` tensors.
fn position(n: &Node, input: usize, length: usize, limit: usize) -> Result<Option<usize>> {
    let given = match n.constants("position", input)?.as_deref() {
        None => return Ok(None),
        Some(&[given]) => given,
        Some(_) => invalid!("a position is one number"),
    };
    let position = if given < 0 {
        given + length as i64
    } else {
        given
    };
    ensure!(
        (0..limit as i64).contains(&position),
        "a sequence of {length} has no position {given}"
    );
    Ok(Some(position as usize))
}

pub fn at<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (all, index) = (tensors(n)?, n.scalar(1)?);
    let is_alike = !all.is_empty() && all.iter().all(|tensor| tensor.shape() == all[0].shape());
    if index.as_ints().is_none() && is_alike {
        return Ok(Tensor::stack(&all, 0).take(0, index.checked_indices(n.b.dim(all.len() as i64))));
    }
    Ok(all[position(n, 1, all.len(), all.len())?.unwrap_or(0)])
}

pub fn insert<'g>(n: &Node<'g>) -> Result<Vec<Value<'g>>> {
    let mut all = tensors(n)?;
    all.insert(
        position(n, 2, all.len(), all.len() + 1)?.unwrap_or(all.len()),
        n.input(1)?,
    );
    Ok(of(all))
}

pub fn erase<'g>(n: &Node<'g>) -> Result<Vec<Value<'g>>> {
    let mut all = tensors(n)?;
    ensure!(!all.is_empty(), "the sequence is empty");
    all.remove(position(n, 1, all.len(), all.len())?.unwrap_or(all.len() - 1));
    Ok(of(all))
}

pub fn length<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    Ok(n.b.dim(tensors(n)?.len() as i64).to_tensor())
}

pub fn concat<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let all = tensors(n)?;
    match n.flag("new_axis") {
        true => Ok(Tensor::stack(
            &all,
            n.axis(0, layout::common_rank(&all)? + 1)?,
        )),
        false => layout::join(n, &all),
    }
}

pub fn split<'g>(n: &Node<'g>) -> Result<Vec<Value<'g>>> {
    let (x, given) = (n.input(0)?, n.optional_ranked(1, 0..=1)?);
    let axis = n.axis(0, x.rank())?;
    if let Some(sizes) = given.filter(|sizes| sizes.rank() == 1) {
        return Ok(of(slicing::parts(x, axis, &sizes_in(sizes)?)));
    }
    let (size, each) = (x.size(axis), given.map_or(n.b.dim(1), Tensor::to_dim));
    n.b.dim(1)
        .require_at_most(each, "a part cannot have the size {1}");
    let count = match size.ceil_div(each).as_int() {
        Some(count @ ..=MAX_LENGTH) => count,
        Some(_) => {
            return Err(Error::over_limit(format!(
                "a sequence has over {MAX_LENGTH} tensors"
            )));
        }
        None => unsupported!("the length of its sequence must be known when compiling"),
    };
    let part = |at: i64| {
        let part = x.slice(axis, each * at, (each * (at + 1)).min(size));
        if given.is_some() || n.flag_or_true("keepdims") {
            part
        } else {
            part.squeeze(axis)
        }
    };
    Ok(of((0..count).map(part).collect()))
}

pub fn map<'g>(n: &Node<'g>) -> Result<Vec<Value<'g>>> {
    let (length, body) = (tensors(n)?.len(), n.graph("body")?);
    let mut outputs = vec![Vec::new(); body.output_count()];
    for at in 0..length {
        let argument = |value: &Value<'g>| match value {
            Value::Sequence(all) if all.len() == length => Ok(all[at]),
            Value::Sequence(_) => invalid!("its sequences differ in length"),
            other => other.tensor(),
        };
        let arguments: Vec<_> = n.inputs.iter().map(argument).collect::<Result<_>>()?;
        (outputs.iter_mut().zip(body.run_on_tensors(&arguments)?))
            .for_each(|(all, it)| all.push(it));
    }
    Ok(outputs.into_iter().flat_map(of).collect())
}

pub fn has_element<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    Ok(n.b.scalar(I1, f64::from(!matches!(n.value(0), Value::Absent))))
}

pub fn optional_element<'g>(n: &Node<'g>) -> Result<Vec<Value<'g>>> {
    ensure!(
        !matches!(n.value(0), Value::Absent),
        "the optional value is empty"
    );
    Ok(vec![n.value(0)])
}
