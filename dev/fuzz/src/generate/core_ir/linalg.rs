//! Rules for `linalg` ops.

use super::arith::{Sign, name_of};
use crate::element::{Element, I32};
use crate::generate::{Generator, references};
use crate::program::{REGION, declarations, list, types};
use crate::reference::{
    Array, Binary, Contraction, Fold, Stop, Value, for_each_index, others, select,
};
use crate::tensor::Tensor;

/// A `linalg.generic` whose body is a few steps on scalars. It reads `x` in any order of
/// dimensions, a second tensor that may be broadcast, what its result's buffer held, and its own
/// position.
pub fn map(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let order = (!x.is_scalar && !g.is_in_body).then(|| g.permutation(x.rank()))?;
    let (shape, rank) = (select(&x.shape, &order), x.rank());
    let element = if g.one_in(4) { g.element() } else { x.element };
    // For each operand, the loop that runs along each of its dimensions.
    let loops_of_x = (0..rank)
        .filter_map(|dim| order.iter().position(|&source| source == dim))
        .collect();
    let loops: [Vec<_>; 3] = [
        loops_of_x,
        (0..rank).filter(|_| !g.one_in(3)).collect(),
        (0..rank).collect(),
    ];
    let operands = [
        x.clone(),
        g.tensor_operand(&select(&shape, &loops[1]), x.element),
        g.tensor_operand(&shape, element),
    ];
    let mut arguments = operands
        .each_ref()
        .map(|operand| g.scalar(operand.element))
        .to_vec();
    let (position, position_dim) = (g.scalar(I32), g.below(rank));
    let mut header = format!("^bb0({}):", declarations(&arguments));
    if rank > 0 {
        header += &format!("\n  {position}_index = linalg.index {position_dim} : index");
        header += &format!("\n  {position} = arith.index_cast {position}_index : index to i32");
        arguments.push(position);
    }
    g.is_in_body = true;
    let mut body = g.region(&arguments, "linalg.yield", |g| {
        g.pool.retain(|value| value.is_scalar);
        let (start, count) = (g.any_binary(&arguments[0], &arguments[1]), g.below(4));
        let start = if g.one_in(4) {
            arguments[0].clone()
        } else {
            start
        };
        let end = g.steps(start, count);
        vec![g.any_cast(&end, element)]
    });
    g.is_in_body = false;
    body.header = header;

    let dims = |loops: &[usize]| list(loops.iter().map(|dim| format!("d{dim}")));
    let maps = list(loops.iter().map(|operand_loops| {
        format!(
            "affine_map<({}) -> ({})>",
            dims(&loops[2]),
            dims(operand_loops)
        )
    }));
    let (result, iterators) = (g.like(&operands[2]), list(vec!["\"parallel\""; rank]));
    let text = format!(
        "{result} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}} {} {REGION} -> {}",
        ins_and_outs(&references(&operands)),
        result.ty()
    );
    let mut results = g.define_all(
        vec![result],
        &references(&operands),
        text,
        vec![body],
        move |machine, operands, body| {
            let (mut values, mut is_endless) = (Vec::new(), false);
            for_each_index(&shape, |index| {
                let read = |(operand, loops): (&Array, &Vec<usize>)| {
                    Array::filled(&[], operand.element, operand.at(|dim| index[loops[dim]]))
                };
                let position = index
                    .get(position_dim)
                    .map(|&at| Array::filled(&[], I32, Value::Integer(at as i128)));
                let arguments: Vec<_> = operands
                    .iter()
                    .zip(&loops)
                    .map(read)
                    .chain(position)
                    .collect();
                match machine.call(&body[0], &arguments) {
                    Ok(yielded) => values.push(yielded[0].first()),
                    Err(_) => is_endless = true,
                }
            });
            if is_endless {
                Err(Stop::Endless)
            } else {
                Ok(vec![Array::new(&shape, element, values)])
            }
        },
    );
    results.pop()
}

/// A tensor of one scalar, by `linalg.fill` or `tensor.splat`.
pub fn fill(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let size = (x.is_scalar && !g.is_in_body).then(|| g.size_beside(1))?;
    let shape = g
        .earlier_where(|value| !value.is_scalar)
        .map_or(vec![size], |value| value.shape);
    let (result, element) = (g.tensor(&shape, x.element), x.element);
    let text = if g.rng.bool() {
        format!("{result} = tensor.splat {x} : {}", result.ty())
    } else {
        let overwritten = g.tensor_operand(&shape, element);
        format!(
            "{result} = linalg.fill {} -> {}",
            ins_and_outs(&[x, &overwritten]),
            result.ty()
        )
    };
    Some(g.define(result, &[x], text, move |operands, _| {
        Array::filled(&shape, element, operands[0].first())
    }))
}

/// A reduction that starts from any tensor.
pub fn reduce(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    use Binary::*;
    let (dims, element) = (
        Some(g.dimensions(x)).filter(|dims| !dims.is_empty())?,
        x.element,
    );
    let op = g.pick(if element == Element::Bool {
        &[And, Or, Xor]
    } else {
        &[Add, Add, Add, Maximum, Minimum]
    });
    let kept = others(x.rank(), &dims);
    let start = g.tensor_operand(&select(&x.shape, &kept), element);
    let (result, name) = (g.like(&start), name_of(op, Sign::Signed, element));
    let text = format!(
        "{result} = linalg.reduce {{ {name} }} {} dimensions = {dims:?}",
        ins_and_outs(&[x, &start])
    );
    Some(
        g.define(result, &[x, &start], text, move |operands, latitude| {
            let length = operands[0].values.len() / operands[1].values.len();
            let groups = operands[0].transposed(&[&kept[..], &dims].concat());
            let fold = |(group, &start): (&[Value], &Value)| {
                Fold::new(op, element, latitude).of(group.iter().copied().chain([start]))
            };
            let values = groups
                .values
                .chunks(length)
                .zip(operands[1].values.iter())
                .map(fold)
                .collect();
            Array::new(&operands[1].shape, element, values)
        }),
    )
}

/// A product of matrices that is added to any third. `x` is on the side where its long axis is the
/// depth.
pub fn matmul(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let &[x_rows, x_columns] = x
        .shape
        .as_slice()
        .as_array()
        .filter(|_| x.element != Element::Bool)?;
    let (size, element) = (g.size_beside(x_rows.max(x_columns)), x.element);
    let [left, right] = match g.dimension(x)? {
        0 => [g.tensor_operand(&[size, x_rows], element), x.clone()],
        _ => [x.clone(), g.tensor_operand(&[x_columns, size], element)],
    };
    let start = g.tensor_operand(&[left.shape[0], right.shape[1]], element);
    let (result, operands) = (g.like(&start), [&left, &right, &start]);
    let text = format!(
        "{result} = linalg.matmul {} -> {}",
        ins_and_outs(&operands),
        result.ty()
    );
    Some(
        g.define(result, &operands, text, move |operands, latitude| {
            Contraction::along(1, 0, element).evaluate(
                [&operands[0], &operands[1]],
                Some(&operands[2]),
                latitude,
            )
        }),
    )
}

/// The last operand is the one in `outs`.
fn ins_and_outs(operands: &[&Tensor]) -> String {
    let (inputs, output) = operands.split_at(operands.len() - 1);
    let typed =
        |values: &[&Tensor]| format!("{} : {}", list(values), types(values.iter().copied()));
    format!("ins({}) outs({})", typed(inputs), typed(output))
}
