//! Rules for ops on tensors that change nothing, or whose result is at hand.

use crate::host::constant_offset;
use tenon_ir::{Generic, Pad, Size, Slice, Tensors};
use tenon_mlir::{Builder, Dense, Op, Value};

pub fn simplify(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let result = match op.name() {
        "linalg.generic" => return copied_inputs(op),
        "linalg.index" => first_step(b, op)?,
        "tensor.dim" => size(b, op)?,
        "tensor.extract" => element(b, op)?,
        "tensor.from_elements" => constant(b, op)?,
        "tensor.extract_slice" => sliced(op)?,
        "tensor.insert_slice" => updated(op)?,
        "tensor.concat" if op.operand_count() == 1 => op.operand(0),
        "tenon.reshape" if op.result(0).ty().static_shape().is_some() => op.operand(0),
        "tensor.pad" => {
            let Pad {
                source, low, high, ..
            } = Pad::read(op);
            low.iter()
                .chain(&high)
                .all(|&amount| amount == Size::Static(0))
                .then_some(source)?
        }
        _ => return None,
    };
    (result.ty() == op.result(0).ty()).then(|| vec![result])
}

/// The inputs of a generic that only copies them to the same places.
fn copied_inputs(op: Op) -> Option<Vec<Value>> {
    let body = op.body(0);
    if body.first_op() != body.terminator() {
        return None;
    }
    let generic = Generic::read(op).filter(|generic| !generic.reduces())?;
    let copied = |(yielded, (output, written)): (Value, &(Value, _))| {
        let (input, read) = generic
            .inputs
            .get(body.args().iter().position(|&arg| arg == yielded)?)?;
        (read == written && input.ty() == output.ty()).then_some(*input)
    };
    body.yielded()
        .into_iter()
        .zip(&generic.outputs)
        .map(copied)
        .collect()
}

/// The counter of a loop that has one step.
fn first_step(b: &Builder, op: Op) -> Option<Value> {
    let extents = Generic::read(op.parent()?)?.extents();
    (extents[op.attr("dim")?.as_int()? as usize] == Some(1)).then(|| b.idx(0).value)
}

/// The size that a `tensor.dim` asks for, if its tensor is made by an op that says it.
fn size(b: &Builder, op: Op) -> Option<Value> {
    let tensor = op.operand(0);
    let dim = op.operand(1).constant_int()? as usize;
    let is_known = tensor.ty().shape().get(dim)?.is_some();
    let is_stated = tensor
        .producer()
        .is_some_and(|producer| producer.dialect() != "scf");
    let size = (is_known || is_stated).then(|| b.size(tensor, dim).scalar(b).value)?;
    let asks_again = size
        .produced_by("tensor.dim")
        .is_some_and(|again| again.operand(0) == tensor);
    (!asks_again).then_some(size)
}

/// An element at a constant place inside its tensor. One outside must still fail the call, or read
/// as zero.
fn element(b: &Builder, op: Op) -> Option<Value> {
    let ty = op.result(0).ty();
    let offset = constant_offset(op)? as usize;
    let source = op.operand(0).producer()?;
    match source.name() {
        "tensor.from_elements" => Some(source.operand(offset / ty.bytes())),
        "arith.constant" if !ty.is_complex() => {
            let dense = op.operand(0).constant()?.as_dense()?;
            if dense.is_splat() || (ty.is_bool() && dense.len() > MAX_UNPACKED) {
                return dense.splat_value().map(|value| b.constant(value));
            }
            Dense::from_bytes(ty.tensor(&[]), &dense.bytes()[offset..][..ty.bytes()])
                .splat_value()
                .map(|value| b.constant(value))
        }
        // A fill.
        "linalg.generic" if source.body(0).first_op() == source.body(0).terminator() => {
            let fill = source.body(0).yielded()[op.operand(0).position()];
            (!source.encloses(fill) && !Generic::read(source)?.reduces()).then_some(fill)
        }
        _ => None,
    }
}

/// Booleans are packed, and to read one of a constant is to unpack them all.
const MAX_UNPACKED: usize = 1 << 10;

fn constant(b: &Builder, op: Op) -> Option<Value> {
    let elements: Vec<_> = op
        .operands()
        .into_iter()
        .map(Value::constant)
        .collect::<Option<_>>()?;
    (!elements.is_empty())
        .then(|| b.constant(Dense::from_elements(op.result(0).ty(), &elements).attr()))
}

/// The whole of a tensor, or what has just been written to the same box.
fn sliced(op: Op) -> Option<Value> {
    let source = op.operand(0);
    let slice = Slice::read(op);
    if is_whole(&slice, source) {
        return Some(source);
    }
    let update = source.produced_by("tensor.insert_slice")?;
    (Slice::read(update) == slice && is_plain(&slice, source)).then(|| update.operand(0))
}

/// An update of the whole of a tensor, or with what the same box holds already.
fn updated(op: Op) -> Option<Value> {
    let update = op.operand(0);
    let destination = op.operand(1);
    let slice = Slice::read(op);
    if is_whole(&slice, destination) {
        return Some(update);
    }
    let read = update
        .produced_by("tensor.extract_slice")
        .filter(|read| read.operand(0) == destination)?;
    (Slice::read(read) == slice && is_plain(&slice, destination)).then_some(destination)
}

fn is_whole(slice: &Slice, tensor: Value) -> bool {
    let sizes: Vec<_> = slice.sizes.iter().map(|size| size.as_static()).collect();
    is_plain(slice, tensor) && sizes == tensor.ty().shape()
}

/// Whether a box has no gaps and is static, so that the verifier has found it inside its tensor.
fn is_plain(slice: &Slice, tensor: Value) -> bool {
    tensor.ty().static_shape().is_some()
        && slice
            .offsets
            .iter()
            .chain(&slice.sizes)
            .all(|amount| amount.as_static().is_some())
        && slice
            .strides
            .iter()
            .all(|&stride| stride == Size::Static(1))
}
