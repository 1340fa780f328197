//! `chlo.scan`: a loop over one dimension that carries state, and whose body gets whole slices.

use super::slice::{cut, paste};
use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use crate::lower::values::{Lowered, stored};
use tenon_ir::{Size, Slice, Tensors};
use tenon_mlir::{Error, Op, Result, Type, Value};

pub fn scan(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (b, dim, body) = (l.b, op.dim("dimension")?, op.body(0));
    let [inputs, inits] = &op.operand_groups()[..] else {
        return Err(Error::invalid(op, "a scan has inputs and inits"));
    };
    let (inputs, outputs) = (l.tensors(inputs), op.result_count() - inits.len());
    let stated = op.attr("scan_dim_size").and_then(|size| size.as_int());
    let stated = stated.or_else(|| {
        op.result_types()[..outputs]
            .iter()
            .find_map(|ty| ty.shape()[dim])
    });
    let mut lengths = inputs
        .iter()
        .map(|&input| b.size(input, dim))
        .chain(stated.map(Size::Static));
    let first = lengths
        .next()
        .ok_or_else(|| Error::invalid(op, "nothing gives the length of this scan"))?;
    let length = lengths.try_fold(first, |length, other| l.agree(op, length, other))?;

    let types: Vec<Type> = body.yielded().into_iter().map(Value::ty).collect();
    let mut state = Vec::new();
    for ty in &types[..outputs] {
        let unknown = || {
            Error::unsupported(
                op,
                format!("the body of a scan may not give an output of type {ty}"),
            )
        };
        let mut sizes = tenon_ir::static_sizes(&ty.static_shape().ok_or_else(unknown)?);
        sizes.insert(dim, length);
        state.push(b.empty(stored(ty.element()), &sizes));
    }
    state.extend(l.all_as(
        op,
        &inits.iter().map(|&init| l.get(init)).collect::<Vec<_>>(),
        &types[outputs..],
    )?);
    if length == 0.into() {
        return Ok(state);
    }

    Ok(b.for_loop(
        [0.into(), length, 1.into()].map(|bound| bound.scalar(b).value),
        &state,
        |step, state| {
            let place = if op.flag("is_reverse") {
                length.minus(b, 1).minus(b, step)
            } else {
                step.into()
            };
            let layer = |tensor: Value| {
                let mut slice = Slice::new(vec![0.into(); tensor.ty().rank()], b.sizes(tensor));
                (slice.offsets[dim], slice.sizes[dim]) = (place, 1.into());
                slice
            };
            let read = |&input: &Value| {
                let mut sizes = b.sizes(input);
                sizes.remove(dim);
                b.reshape(cut(l, input, layer(input)), &sizes)
            };
            let args = inputs
                .iter()
                .map(read)
                .chain(state[outputs..].iter().copied())
                .map(Lowered::Whole)
                .collect();
            let next = l
                .streams
                .in_trip(Some(step), || l.block(body, args))
                .and_then(|next| l.all_as(op, &next, &types));
            let Ok(mut next) = next.map_err(|error| l.defer(error)) else {
                return state.to_vec();
            };
            for (new, &output) in next.iter_mut().zip(&state[..outputs]) {
                *new = paste(
                    l,
                    b.reshape(*new, &layer(output).sizes),
                    output,
                    &layer(output),
                );
            }
            next
        },
    ))
}
