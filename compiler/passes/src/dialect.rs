//! The `tenon` dialect. `docs/extending/core-ir.md` says what its ops on tensors mean, and
//! `docs/architecture.md` the others.

use crate::Parameter;
use tenon_ir::{Scatter, Size};
use tenon_mlir::{Attr, Error, Op, Result, Type, TypeKind, Value, types_of};
use tenon_plugin::{Dialect, OpDef, Traits};

const fn op(
    name: &'static str,
    traits: Traits,
    attrs: &'static [&'static str],
    verify: fn(&OpDef, Op) -> Result<()>,
) -> OpDef {
    OpDef::new(name, traits, verify)
        .with_attributes(attrs)
        .with_plain_syntax()
}

static OPS: [OpDef; 19] = [
    // On tensors.
    op("reshape", Traits::PURE, &[], |_, op| reshape(op)),
    op("sort", Traits::PURE, &["dimension"], |_, op| sort(op)),
    op("top_k", Traits::PURE, &["unsigned"], |_, op| top_k(op)),
    op("scan", Traits::PURE, &["dimension", "reverse"], |_, op| {
        scan(op)
    }),
    op("scatter", Traits::PURE, &["dimensions"], |_, op| {
        scatter(op)
    }),
    op(
        "external",
        Traits::PURE,
        &["name", "parameters", "unsigned"],
        |_, op| external(op),
    ),
    op(
        "effect",
        Traits::NONE,
        &["name", "parameters", "unsigned"],
        |_, op| external(op),
    ),
    op("custom_call", Traits::NONE, &["target"], |_, op| {
        has(op, "target", Attr::as_str)
    }),
    op("assert", Traits::NONE, &["message"], |_, op| assertion(op)),
    op(
        "yield",
        Traits::PURE.and(Traits::TERMINATOR),
        &[],
        |_, op| shape_of_op(op, None, 0, 0),
    ),
    // It gives a tensor, and from `stream` on a buffer.
    op(
        "parameter",
        Traits::PURE,
        &[
            "source",
            "name",
            "declared",
            "external",
            "value",
            "initializer",
            "steps",
            "at_load",
        ],
        |_, op| parameter(op),
    ),
    // From `dispatch-creation` on.
    op("dispatch", Traits::PURE, &["kernel", "updates"], |_, op| {
        dispatch(op)
    }),
    // From `stream` on: on buffers of bytes.
    op(
        "allocate",
        Traits::NONE,
        &["bytes", "offset", "temporary", "result"],
        |_, op| on_buffers(op, 0, Some(0), 1),
    ),
    op("constant", Traits::PURE, &["value"], |_, op| {
        on_buffers(op, 0, Some(0), 1).and(has(op, "value", Attr::as_dense))
    }),
    op("resize", Traits::NONE, &[], |_, op| {
        on_buffers(op, 1, Some(1), 0)
    }),
    op("copy", Traits::NONE, &[], |_, op| {
        on_buffers(op, 2, Some(1), 0)
    }),
    op("read", Traits::NONE, &["offset"], |_, op| {
        on_buffers(op, 1, Some(0), 1).and(has(op, "offset", Attr::as_int))
    }),
    op(
        "launch",
        Traits::NONE,
        &["kernel", "writes", "updates"],
        |_, op| launch(op),
    ),
    op(
        "invoke",
        Traits::NONE,
        &["name", "parameters", "unsigned", "types"],
        |_, op| invoke(op),
    ),
];

pub fn dialect() -> Dialect {
    Dialect::new("tenon", &OPS)
}

fn require(op: Op, holds: bool, what: impl std::fmt::Display) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::invalid(op, format!("{} needs {what}", op.name())))
    }
}

fn has<T>(op: Op, name: &str, read: fn(Attr) -> Option<T>) -> Result<()> {
    require(
        op,
        op.attr(name).and_then(read).is_some(),
        format_args!("a valid attribute `{name}`"),
    )
}

fn shape_of_op(op: Op, operands: Option<usize>, results: usize, regions: usize) -> Result<()> {
    let found = (op.operand_count(), op.result_count(), op.regions().len());
    let wanted = (operands.unwrap_or(found.0), results, regions);
    require(
        op,
        found == wanted,
        format_args!(
            "{} operands, {results} results and {regions} regions",
            wanted.0
        ),
    )
}

fn dynamic_dims(types: &[Type]) -> usize {
    types
        .iter()
        .flat_map(|ty| ty.shape())
        .filter(Option::is_none)
        .count()
}

/// Tensors, then indices of which the last are the dynamic sizes of the results. It gives the
/// number of each.
fn tensors_then_sizes(op: Op) -> Result<(usize, usize)> {
    let operands = types_of(&op.operands());
    let results = op.result_types();
    let (tensors, indices) =
        operands.split_at(operands.iter().take_while(|ty| ty.is_tensor()).count());
    let is_sized =
        indices.iter().all(|ty| ty.is_index()) && indices.len() >= dynamic_dims(&results);
    require(
        op,
        is_sized && results.iter().all(|ty| ty.is_tensor()),
        "tensors, and then an index for each dynamic size",
    )?;
    shape_of_op(op, None, results.len(), 0)?;
    Ok((tensors.len(), indices.len() - dynamic_dims(&results)))
}

fn reshape(op: Op) -> Result<()> {
    require(
        op,
        tensors_then_sizes(op)? == (1, 0) && op.result_count() == 1,
        "one tensor and one result",
    )?;
    let (from, to) = (op.operand(0).ty(), op.result(0).ty());
    let same_count = from
        .element_count()
        .zip(to.element_count())
        .is_none_or(|(from, to)| from == to);
    require(
        op,
        same_count && from.element() == to.element(),
        format_args!("the same elements in {from} and {to}"),
    )
}

/// Checks that the results are tensors of one shape with the types of the first operands, and gives
/// their elements.
fn like_operands(op: Op, operands: usize) -> Result<Vec<Type>> {
    shape_of_op(op, Some(operands), op.result_count().max(1), 1)?;
    let results = op.result_types();
    let alike = results
        .iter()
        .all(|ty| ty.is_tensor() && ty.shape() == results[0].shape());
    require(
        op,
        alike && types_of(&op.operands()).starts_with(&results),
        "tensors of one shape, and results of their types",
    )?;
    Ok(results.iter().map(|ty| ty.element()).collect())
}

fn region(op: Op, args: &[Type], yielded: &[Type]) -> Result<()> {
    let fits = matches!(op.blocks()[..], [block] if types_of(&block.args()) == args && types_of(&block.yielded()) == yielded);
    require(
        op,
        fits,
        format_args!("a region of type {}", op.ctx().function(args, yielded)),
    )
}

fn dimension(op: Op) -> Result<()> {
    let rank = op.operand(0).ty().rank() as i64;
    let dim = op.attr("dimension").and_then(Attr::as_int);
    require(
        op,
        dim.is_some_and(|dim| (0..rank).contains(&dim)),
        format_args!("a `dimension` below the rank, {rank}"),
    )
}

fn sort(op: Op) -> Result<()> {
    let pairs: Vec<_> = like_operands(op, op.result_count())?
        .into_iter()
        .flat_map(|ty| [ty; 2])
        .collect();
    region(op, &pairs, &[op.ctx().bool()]).and(dimension(op))
}

fn scan(op: Op) -> Result<()> {
    let elements = like_operands(op, op.result_count())?;
    region(op, &elements.repeat(2), &elements).and(dimension(op))
}

fn top_k(op: Op) -> Result<()> {
    shape_of_op(op, Some(1), 2, 0)?;
    let (from, to) = (op.operand(0).ty(), op.result(0).ty());
    let fits = match (from.shape().split_last(), to.shape().split_last()) {
        (Some((len, rows)), Some((Some(k), same))) => {
            rows == same && len.is_none_or(|len| *k <= len)
        }
        _ => false,
    };
    let positions = op.result(1).ty() == to.with_element(op.ctx().int(32));
    let is_ordered =
        from.is_tensor() && from.element() == to.element() && !from.element().is_complex();
    require(
        op,
        fits && positions && is_ordered,
        "k real elements of each row and their positions as i32, with a static k",
    )
}

fn scatter(op: Op) -> Result<()> {
    let elements = like_operands(op, 2 * op.result_count() + 1)?;
    has(op, "dimensions", Attr::as_ints)?;
    let Scatter {
        destinations,
        indices,
        updates,
        dims,
    } = Scatter::read(op);
    let rank = destinations[0].ty().rank();
    let shape = indices.ty().shape();
    let is_table = indices.ty().element().is_integer()
        && shape.len() == 2
        && shape[1] == Some(dims.len() as i64);
    require(
        op,
        is_table && dims.iter().all(|&dim| dim < rank),
        "integer indices with a column for each of `dimensions`",
    )?;
    let window = updates[0].ty().shape();
    let fits = window.len() == rank + 1
        && window[0]
            .zip(shape[0])
            .is_none_or(|(windows, rows)| windows == rows);
    let typed = updates
        .iter()
        .zip(&elements)
        .all(|(update, element)| update.ty() == element.tensor(&window));
    require(
        op,
        fits && typed,
        "updates of one shape, with a window for each row of the indices",
    )?;
    region(op, &elements.repeat(2), &elements)
}

fn external(op: Op) -> Result<()> {
    require(
        op,
        tensors_then_sizes(op)?.1 == 0,
        "an index for each dynamic size, and no more",
    )?;
    has(op, "name", Attr::as_str)
}

fn parameter(op: Op) -> Result<()> {
    shape_of_op(op, Some(0), 1, 0)?;
    let result = op.result(0).ty();
    let fits = Parameter::read(op)
        .is_some_and(|parameter| result == parameter.ty() || result.kind() == TypeKind::MemRef);
    require(
        op,
        fits,
        "an origin, a `source` of static shape, and `steps` that lead from that to its result",
    )
}

fn assertion(op: Op) -> Result<()> {
    shape_of_op(op, None, 0, 0)?;
    let operands = types_of(&op.operands());
    let fits = operands.first().is_some_and(|ty| ty.is_bool())
        && operands.iter().all(|ty| ty.is_integer() || ty.is_index());
    require(op, fits, "an i1 and then integers").and(has(op, "message", Attr::as_str))
}

fn dispatch(op: Op) -> Result<()> {
    let (tensors, _) = tensors_then_sizes(op)?;
    let updates = op.attr("updates").and_then(Attr::as_int).unwrap_or(0) as usize;
    require(
        op,
        updates <= tensors.min(op.result_count()),
        "an operand and a result for each of its `updates`",
    )?;
    has(op, "kernel", Attr::as_symbol)
}

fn on_buffers(op: Op, buffers: usize, indices: Option<usize>, results: usize) -> Result<()> {
    shape_of_op(op, indices.map(|indices| buffers + indices), results, 0)?;
    let kinds: Vec<_> = op
        .operands()
        .iter()
        .map(|operand| operand.ty().kind())
        .collect();
    let fits = kinds
        .split_at_checked(buffers)
        .is_some_and(|(first, rest)| {
            first.iter().all(|&kind| kind == TypeKind::MemRef)
                && rest.iter().all(|&kind| kind == TypeKind::Index)
        });
    require(op, fits, format_args!("{buffers} buffers and then indices"))
}

/// A buffer for each of `writes`, the size of each in bytes, and the kernel's scalars. `updates`
/// lists the buffers whose contents the kernel builds on.
fn launch(op: Op) -> Result<()> {
    has(op, "kernel", Attr::as_symbol).and(has(op, "writes", Attr::as_ints))?;
    let bindings = op
        .attr("writes")
        .and_then(Attr::as_ints)
        .unwrap_or_default()
        .len();
    on_buffers(op, bindings, None, 0).and(require(
        op,
        op.operand_count() >= 2 * bindings,
        "a size for each buffer",
    ))
}

/// A buffer for each tensor in `types`, and their dynamic sizes.
fn invoke(op: Op) -> Result<()> {
    has(op, "name", Attr::as_str).and(has(op, "types", |types| types.as_type()?.as_function()))?;
    let tensors = invoked_types(op).concat();
    on_buffers(op, tensors.len(), Some(dynamic_dims(&tensors)), 0)
}

/// The types of the arguments and of the results of a `tenon.invoke`.
pub(crate) fn invoked_types(op: Op) -> [Vec<Type>; 2] {
    op.attr("types")
        .and_then(|types| types.as_type()?.as_function())
        .unwrap_or_default()
        .into()
}

/// The sizes of each of `types`, which take their dynamic ones from `dynamic` in turn.
pub(crate) fn sizes_of_all(types: &[Type], mut dynamic: &[Value]) -> Vec<Vec<Size>> {
    let mut next = |ty: &Type| {
        Size::of_type(
            *ty,
            dynamic
                .split_off(..dynamic_dims(&[*ty]))
                .unwrap_or_default(),
        )
    };
    types.iter().map(&mut next).collect()
}
