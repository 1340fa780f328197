//! Computes only the part of a tensor that is sliced out of it.
//!
//! Ops are taken last to first, and one that shrinks takes slices of its operands. So a model that
//! wants only its last token's logits runs its last layer on that token alone.
//!
//! Only a static number of elements is taken along a dimension. The dimension's size and the place
//! may be dynamic. Assertions just before the slice then say that it is in range, so the shrunk op
//! moves there.

mod part;

use crate::dead_code::erase_dead_ops;
use crate::describe::describe;
use crate::parameters::Parameter;
use crate::{functions, outer_ops};
use part::{Part, Span};
use tenon_index::{Space, product};
use tenon_ir::{Generic, Loop, Size, Slice, Tensors};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-shrink-to-slices",
    "Compute only the elements that slices take",
    |module, _| {
        for function in functions(module) {
            erase_dead_ops(function);
            outer_ops(function)
                .into_iter()
                .rev()
                .for_each(|op| _ = shrink(op));
            erase_dead_ops(function);
        }
        Ok(())
    },
);

fn shrink(op: Op) -> Option<()> {
    let shrink_op = match op.name() {
        _ if op.result_count() != 1 => return None,
        "linalg.generic" => generic,
        "tenon.reshape" => reshape,
        "tensor.concat" => concat,
        "tensor.extract_slice" => slice,
        _ => return None,
    };
    let slices: Vec<_> = op.result(0).uses().map(|usage| usage.op).collect();
    let parts: Vec<_> = (slices.iter())
        .map(|&slice| Part::taken_by(slice))
        .collect::<Option<_>>()?;
    let shape = op.result(0).ty().shape();
    let mut part = (parts.into_iter()).reduce(|one, other| one.joined(&other, &shape))?;

    let mut place = op;
    if !part.is_static_in(&shape) {
        // It must not move into a loop or a branch.
        if slices.iter().all(|slice| slice.block() == op.block()) {
            let earlier = |one: Op, other: Op| if one.is_before(other) { one } else { other };
            place = slices.iter().copied().reduce(earlier)?;
        } else {
            part.keep_static_in(&shape);
        }
    }
    let b = Builder::before(place);
    b.set_loc(op.loc());
    let shrunk = shrink_op(&b, op, &mut part)?;
    for slice in slices {
        let b = Builder::before(slice);
        slice.replace(&[part.slice_again(&b, Slice::read(slice), shrunk)]);
    }
    op.erase();
    Some(())
}

/// Each of these widens `part` to the whole of any dimension that it cannot shrink.
fn generic(b: &Builder, op: Op, part: &mut Part) -> Option<Value> {
    let mut generic = Generic::read(op)?;
    let mut loops = vec![None; generic.loops.len()];
    for (dim, index) in generic.outputs[0].1.results.iter().enumerate() {
        let mut indices = generic.operands().flat_map(|(_, map)| &map.results);
        let is_plain = |&at: &usize| {
            generic.loops[at] == Loop::Parallel
                && indices.all(|other| !other.uses(at) || other == index)
        };
        match index.as_dim().filter(is_plain) {
            Some(at) => loops[at] = part.0[dim],
            None => part.0[dim] = None,
        }
    }
    let part_in = |map: &AffineMap| {
        let span = |index: &Affine| loops[index.as_dim()?];
        Part(map.results.iter().map(span).collect())
    };
    let ty = op.result(0).ty();
    let fits = (generic.operands()).all(|(tensor, map)| part_in(map).may_fit(*tensor));
    // A product's weights are packed ahead of time, which a part at a dynamic place cannot be.
    let unpacks = |(tensor, map): &(Value, AffineMap)| {
        let is_weight = tensor.constant().is_some() || Parameter::of(*tensor).is_some();
        is_weight && !part_in(map).is_static_in(&tensor.ty().shape())
    };
    let keeps_weights = !generic.reduces() || !generic.inputs.iter().any(unpacks);
    (fits && keeps_weights && part.is_worthwhile(&ty.shape())).then_some(())?;
    tracing::debug!("{} computes only {part} of {ty}", describe(op));

    for (tensor, map) in generic.inputs.iter_mut().chain(&mut generic.outputs) {
        *tensor = part_in(map).cut(b, *tensor);
    }
    for counter in op.find_all("linalg.index") {
        if let Some(Span { start, .. }) = loops[counter.attr("dim")?.as_int()? as usize]
            && start != Size::Static(0)
        {
            let (users, b) = (
                Vec::from_iter(counter.result(0).uses()),
                Builder::after(counter),
            );
            let shifted = (b.scalar(counter.result(0)) + start.scalar(&b)).value;
            users
                .iter()
                .for_each(|user| user.op.set_operand(user.position, shifted));
        }
    }
    Some(generic.build_around(b, op.regions()[0].take()).result(0))
}

fn reshape(b: &Builder, op: Op, part: &mut Part) -> Option<Value> {
    let (source, result, mut space) = (op.operand(0), op.result(0), Space::default());
    let (from, to) = (space.sizes(source), space.sizes(result));
    // Both have as many elements, so it is enough that the sizes on one side of a dimension agree.
    let is_same = |old: usize, new: usize| {
        from[old] == to[new]
            && (product(&from[..old]) == product(&to[..new])
                || product(&from[old + 1..]) == product(&to[new + 1..]))
    };
    let mut in_source = Part(vec![None; from.len()]);
    for (dim, span) in part.0.iter_mut().enumerate().filter(|(_, it)| it.is_some()) {
        match (0..from.len()).find(|&old| is_same(old, dim) && in_source.0[old].is_none()) {
            Some(old) => in_source.0[old] = *span,
            None => *span = None,
        }
    }
    (part.is_worthwhile(&result.ty().shape()) && in_source.may_fit(source))
        .then(|| b.reshape(in_source.cut(b, source), &part.sizes(b, result)))
}

/// The operands that no slice reaches are left out.
fn concat(b: &Builder, op: Op, part: &mut Part) -> Option<Value> {
    let dim = op.attr("dim")?.as_int()? as usize;
    let taken = part.0[dim]?.range()?;
    let (mut pieces, mut start) = (Vec::new(), 0);
    for operand in op.operands() {
        let len = operand.ty().shape()[dim]?;
        let [first, end] = [taken.start, taken.end].map(|edge| (edge - start).clamp(0, len));
        let mut own = part.clone();
        own.0[dim] = Some((first..end).into());
        pieces.extend((first < end).then_some((own, operand)));
        start += len;
    }
    let fits = taken.end <= start && pieces.iter().all(|(own, operand)| own.may_fit(*operand));
    (fits && part.is_worthwhile(&op.result(0).ty().shape())).then_some(())?;
    let pieces = Vec::from_iter(pieces.iter().map(|(own, operand)| own.cut(b, *operand)));
    Some(match pieces[..] {
        [only] => only,
        _ => b.concat(&pieces, dim),
    })
}

fn slice(b: &Builder, op: Op, part: &mut Part) -> Option<Value> {
    let (mut slice, source) = (Slice::read(op), op.operand(0));
    (slice.sizes.len() == part.0.len()).then_some(())?;
    let mut in_source = Part(vec![None; part.0.len()]);
    for (dim, span) in part.0.iter_mut().enumerate() {
        *span = span.filter(|_| slice.strides[dim] == Size::Static(1));
        if let Some(Span { start, len }) = *span {
            let start = slice.offsets[dim].plus(b, start);
            in_source.0[dim] = Some(Span { start, len });
            (slice.offsets[dim], slice.sizes[dim]) = (start, len.into());
        }
    }
    (in_source.may_fit(source)).then(|| part::extract(b, &slice, source))
}
