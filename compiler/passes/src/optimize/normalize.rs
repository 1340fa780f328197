//! Rewrites the core IR's many spellings into the few that later passes know.

use super::rewrite;
use crate::dead_code::erase_dead_ops;
use crate::{functions, is_control_flow, outer_ops};
use tenon_ir::{Generic, Size, Slice, Sort, Target, Tensors, TopK, static_sizes};
use tenon_mlir::{Affine, Attr, Builder, Op, Pass, Result, Scalar, Value};

pub const PASS: Pass = Pass::new(
    "tenon-normalize",
    "Rewrite ops on tensors into a few normal forms",
    |module, _| run(module),
);

/// A concatenation of more parts is written part by part: fused, each element would look at them
/// all.
const MAX_FUSED_PARTS: usize = 4;
/// Up to this size that is still cheaper than starting a kernel for each part.
const MAX_TINY_ELEMENTS: i64 = 64;
/// Top-k sorts for a greater k, unless a processor has long lines.
const MAX_LISTED_K: i64 = 128;
/// In a line of so many times k, few enough elements enter a heap of the best.
const MIN_LINE_PER_K: i64 = 32;

fn run(module: Op) -> Result<()> {
    let all_named = |name| {
        functions(module)
            .into_iter()
            .flat_map(move |function| function.find_all(name))
    };
    let all_outer = || functions(module).into_iter().flat_map(outer_ops);

    all_named("affine.apply").for_each(expand_affine_apply);
    all_outer()
        .filter(|&op| !is_control_flow(op))
        .for_each(hoist_from_body);
    rewrite(module, normalize)?;
    all_named("linalg.index").for_each(hoist_counter);
    all_outer().for_each(keep_sizes_near);
    // Sizes come last, so that they are taken from the normal forms.
    for op in all_named("tensor.dim") {
        op.replace(&[size_asked_for(op)]);
    }
    functions(module).into_iter().for_each(erase_dead_ops);
    Ok(())
}

fn expand_affine_apply(op: Op) {
    let b = Builder::before(op);
    let map = op
        .attr("map")
        .and_then(Attr::as_map)
        .expect("it was verified");
    let operands = op.operands();
    op.replace(&[evaluate(&b, &map.results[0], operands.split_at(map.dims)).value]);
}

/// Moves a `linalg.index` straight into the body of its generic. A kernel takes a loop in a body as
/// it is, with no counter of the generic's inside.
fn hoist_counter(counter: Op) {
    let generic = counter.ancestors().find(|outer| outer.is("linalg.generic"));
    if let Some(generic) = generic.filter(|&generic| Some(generic) != counter.parent()) {
        counter.move_before(
            counter
                .ancestor_in(generic.body(0))
                .expect("it is in that body"),
        );
    }
}

fn normalize(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let operands = op.operands();
    let ty = *op.result_types().first()?;
    // The result's sizes, with the static ones that its type has.
    let typed = |sizes: Vec<Size>| -> Vec<Size> {
        let each = |(in_type, size): (Option<i64>, Size)| {
            in_type.map_or_else(|| Size::Dynamic(size.scalar(b).value), Size::Static)
        };
        ty.shape().into_iter().zip(sizes).map(each).collect()
    };
    let reshape = |tensor, sizes| b.reshape(tensor, &typed(sizes));
    let result = match op.name() {
        "linalg.generic" if operands.iter().any(|operand| !operand.ty().is_tensor()) => {
            return capture_scalars(b, op);
        }
        "tensor.cast" => reshape(operands[0], b.sizes(operands[0])),
        "tensor.collapse_shape" => {
            let sizes = b.sizes(operands[0]);
            let groups = op.attr("reassociation")?.as_array()?;
            let mut rest = &sizes[..];
            let mut merge =
                |group: Attr| Some(Size::product(b, rest.split_off(..group.as_array()?.len())?));
            reshape(
                operands[0],
                groups.into_iter().map(&mut merge).collect::<Option<_>>()?,
            )
        }
        "tensor.expand_shape" => {
            let mut dynamic = operands[1..].iter().map(|&size| Size::Dynamic(size));
            let size = |size: i64| {
                if size < 0 {
                    dynamic.next()
                } else {
                    Some(size.into())
                }
            };
            reshape(
                operands[0],
                op.attr("static_output_shape")?
                    .as_ints()?
                    .into_iter()
                    .map(size)
                    .collect::<Option<_>>()?,
            )
        }
        "tensor.reshape" => {
            let size = |dim| b.extract(operands[1], &[b.idx(dim as i64).value]).into();
            reshape(operands[0], (0..ty.rank()).map(size).collect())
        }
        "tensor.bitcast" => {
            let bits = b.map(&operands, ty.element(), |x| {
                b.scalar(x[0]).bitcast(ty.element()).value
            });
            if bits.ty() == ty {
                bits
            } else {
                reshape(bits, b.sizes(bits))
            }
        }
        "tensor.splat" => b.splat(operands[0], &b.sizes(op.result(0))),
        "tensor.generate" => b.generate(ty.element(), &b.sizes(op.result(0)), |index| {
            b.inline(op.body(0), index)[0]
        }),
        "tensor.insert" => {
            let ones = static_sizes(&vec![1; ty.rank()]);
            let offsets = operands[2..].iter().map(|&index| index.into()).collect();
            Slice::new(offsets, ones.clone()).insert(b, b.splat(operands[0], &ones), operands[1])
        }
        "tensor.extract_slice" if ty.rank() < operands[0].ty().rank() => {
            let slice = Slice::read(op);
            b.reshape(
                slice.extract(b, operands[0]),
                &Size::of_type(ty, &tenon_ir::dynamic_sizes(&slice.sizes)),
            )
        }
        "tensor.insert_slice" if operands[0].ty().rank() < ty.rank() => {
            Slice::read(op).insert(b, operands[0], operands[1])
        }
        "tensor.concat"
            if operands.len() > MAX_FUSED_PARTS
                && ty
                    .element_count()
                    .is_none_or(|count| count > MAX_TINY_ELEMENTS) =>
        {
            concatenate_in_place(
                b,
                &operands,
                op.attr("dim")?.as_int()? as usize,
                &typed(b.sizes(op.result(0))),
            )
        }
        "tenon.top_k" if !selects_in_one_pass(op) => {
            return Some(top_k_by_sorting(b, TopK::read(op)));
        }
        _ => return None,
    };
    Some(vec![result])
}

/// Whether a `tenon.top_k` is faster as it is than as a sort.
fn selects_in_one_pass(op: Op) -> bool {
    let TopK { operand, k, .. } = TopK::read(op);
    let len = operand.ty().shape().pop().flatten();
    let has_heap = Target::around(op).splits_reductions == 0;
    k > 0 && (k <= MAX_LISTED_K || (has_heap && len.is_none_or(|len| k <= len / MIN_LINE_PER_K)))
}

/// Moves the constant tensors out of the body of `op`.
fn hoist_from_body(op: Op) {
    let is_tensor = |inner: &Op| inner.is("arith.constant") && inner.result(0).ty().is_tensor();
    op.nested()
        .into_iter()
        .filter(is_tensor)
        .for_each(|constant| constant.move_before(op));
}

/// The result of a `tensor.dim`. Sizes are taken outside any body. A dimension that the tensor
/// lacks gives some number.
fn size_asked_for(op: Op) -> Value {
    let tensor = op.operand(0);
    let dim = op.operand(1);
    let has_body = |outer: &Op| !is_control_flow(*outer) && !outer.encloses(tensor);
    let inside = Builder::before(op);
    let outside = Builder::before(op.ancestors().filter(has_body).last().unwrap_or(op));
    let size = |at: usize| inside.scalar(outside.size(tensor, at).scalar(&outside).value);
    match dim.constant_int() {
        Some(at) if (at as usize) < tensor.ty().rank() => size(at as usize).value,
        _ => {
            (0..tensor.ty().rank())
                .fold(inside.idx(0), |other, at| {
                    inside.scalar(dim).eq(at as i64).select(size(at), other)
                })
                .value
        }
    }
}

fn keep_sizes_near(op: Op) {
    for result in op
        .results()
        .into_iter()
        .filter(|result| result.ty().static_shape().is_none())
    {
        let uses: Vec<_> = result.uses().collect();
        let near = Builder::after(op).with_near_sizes(result);
        for usage in uses {
            usage.op.set_operand(usage.position, near);
        }
    }
}

/// A generic may take scalars among its inputs, as that of `linalg.fill` does. Its body can use
/// them directly.
fn capture_scalars(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let mut generic = Generic::read(op)?;
    for at in (0..generic.inputs.len()).rev() {
        if !generic.inputs[at].0.ty().is_tensor() {
            op.body(0).arg(at).replace_uses(generic.inputs.remove(at).0);
            op.body(0).erase_arg(at);
        }
    }
    Some(generic.build_around(b, op.regions()[0].take()).results())
}

fn concatenate_in_place(b: &Builder, parts: &[Value], dim: usize, sizes: &[Size]) -> Value {
    let mut offsets = static_sizes(&vec![0; sizes.len()]);
    parts
        .iter()
        .fold(b.empty(parts[0].ty().element(), sizes), |whole, &part| {
            let whole = Slice::new(offsets.clone(), b.sizes(part)).insert(b, part, whole);
            offsets[dim] = offsets[dim].plus(b, b.size(part, dim));
            whole
        })
}

fn top_k_by_sorting(
    b: &Builder,
    TopK {
        operand,
        k,
        unsigned,
    }: TopK,
) -> Vec<Value> {
    let mut sizes = b.sizes(operand);
    let dim = operand.ty().rank() - 1;
    let positions = b.generate(b.int(32), &sizes, |index| {
        b.scalar(index[dim]).to(b.int(32)).value
    });
    let key = |x: Value| TopK::key(b.scalar(x), unsigned);
    let sorted = Sort {
        operands: vec![operand, positions],
        dim,
    }
    .build(b, |pair| key(pair[0]).gt(key(pair[1])).value);
    sizes[dim] = k.into();
    let first = Slice::new(static_sizes(&vec![0; sizes.len()]), sizes);
    sorted
        .into_iter()
        .map(|tensor| first.extract(b, tensor))
        .collect()
}

fn evaluate<'b>(
    b: &'b Builder,
    affine: &Affine,
    (dims, symbols): (&[Value], &[Value]),
) -> Scalar<'b> {
    let go = |part| evaluate(b, part, (dims, symbols));
    match affine {
        Affine::Constant(value) => b.idx(*value),
        Affine::Dim(at) => b.scalar(dims[*at]),
        Affine::Symbol(at) => b.scalar(symbols[*at]),
        Affine::Add(x, y) => go(x) + go(y),
        Affine::Mul(x, y) => go(x) * go(y),
        Affine::FloorDiv(x, y) => go(x).call("arith.floordivsi", &[go(y).value]),
        Affine::CeilDiv(x, y) => go(x).call("arith.ceildivsi", &[go(y).value]),
        Affine::Mod(x, y) => go(x) - go(x).call("arith.floordivsi", &[go(y).value]) * go(y),
    }
}
