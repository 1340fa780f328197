//! Ops of other dialects, which pass through with their operands and regions translated.

use crate::lower::lowering::Lowering;
use crate::lower::values::{Lowered, fits_host, indices, stored};
use tenon_ir::{Size, Tensors};
use tenon_mlir::{Error, Op, Region, Result, Type, Value};

pub fn lower(l: &Lowering, op: Op) -> Result<Vec<Lowered>> {
    let types = op.result_types();
    let shape = types
        .first()
        .filter(|&&ty| fits_host(ty))
        .and_then(|ty| ty.static_shape());
    let result = match (op.name(), shape) {
        ("arith.constant", _) if types[0].is_tensor() => {
            return crate::lower::control::constant(l, op);
        }
        ("tensor.from_elements", Some(shape)) => Lowered::Scalars {
            shape,
            elements: l.tensors(&op.operands()),
        },
        ("arith.index_cast", Some(shape)) => {
            let operand = l.get(op.operand(0));
            let cast = |index: Vec<i64>| {
                l.b.scalar(l.element(&operand, &index))
                    .to(types[0].element())
                    .value
            };
            let elements = indices(&shape).map(cast).collect();
            Lowered::Scalars { shape, elements }
        }
        // The size as it was computed, so that it is known to be the same as others.
        ("tensor.dim", _) if let Some(size) = size_asked_for(l, op) => {
            Lowered::Whole(size.scalar(l.b).value)
        }
        _ if op.dialect() == "shape" => return crate::lower::shape_dialect::lower(l, op),
        ("builtin.unrealized_conversion_cast" | "tensor.bitcast", _)
            if op.operand_count() == 1
                && types.len() == 1
                && stored(op.operand(0).ty()) == stored(types[0]) =>
        {
            l.get(op.operand(0))
        }
        _ => {
            return Ok(copy(l, op)?
                .results()
                .into_iter()
                .take(types.len())
                .map(Lowered::Whole)
                .collect());
        }
    };
    Ok(vec![result])
}

/// Whether an op is checked by its own rule, or is of a kind with which exporters compute sizes and
/// that needs no check.
pub fn is_harmless(op: Op) -> bool {
    const ON_SCALARS: &[&str] = &[
        "addi", "subi", "muli", "andi", "ori", "cmpi", "select", "minsi", "maxsi", "extsi",
        "extui", "trunci",
    ];
    match op.name() {
        "arith.constant" | "arith.index_cast" | "builtin.unrealized_conversion_cast" => true,
        "tensor.bitcast" | "tensor.dim" | "tensor.from_elements" => true,
        "tensor.extract" => op.operands()[1..]
            .iter()
            .zip(op.operand(0).ty().shape())
            .all(|(index, size)| {
                index
                    .constant_int()
                    .zip(size)
                    .is_some_and(|(index, size)| (0..size).contains(&index))
            }),
        name if let Some(name) = name.strip_prefix("arith.") => {
            ON_SCALARS.contains(&name) && !op.result(0).ty().is_tensor()
        }
        _ => matches!(op.dialect(), "stablehlo" | "chlo" | "func" | "shape"),
    }
}

fn size_asked_for(l: &Lowering, dim: Op) -> Option<Size> {
    let position = usize::try_from(l.tensor(dim.operand(1)).constant_int()?).ok()?;
    l.b.sizes(l.tensor(dim.operand(0))).get(position).copied()
}

pub fn copy(l: &Lowering, op: Op) -> Result<Op> {
    if op.regions().iter().any(|region| region.blocks().len() > 1) {
        return Err(Error::unsupported(
            op,
            format!(
                "'{}' with a region of several blocks is not supported",
                op.name()
            ),
        ));
    }
    let lowered: Vec<_> = op
        .operands()
        .into_iter()
        .map(|operand| l.get(operand))
        .collect();
    let mut operands = l.all_as(
        op,
        &lowered,
        &op.operands().into_iter().map(Value::ty).collect::<Vec<_>>(),
    )?;
    let mut types: Vec<Type> = op.result_types().into_iter().map(stored).collect();
    // Random numbers depend on the trip, so a loop that may draw them carries a count of its own,
    // in the last place.
    let counts_trips = op.is("scf.while") && l.streams.may_draw(op);
    operands.extend(counts_trips.then(|| l.b.idx(0).value));
    types.extend(counts_trips.then(|| l.b.index()));

    let start =
        l.b.op(op.name())
            .operands(&operands)
            .results(&types)
            .attrs(&op.attrs());
    let copy = op
        .regions()
        .iter()
        .fold(start, |copy, _| copy.region(Region::detached()))
        .build();
    for (source, region) in op.regions().into_iter().zip(copy.regions()) {
        let Some(source) = source.entry() else {
            continue;
        };
        let block = region.add_block(
            &source
                .args()
                .iter()
                .map(|arg| stored(arg.ty()))
                .collect::<Vec<_>>(),
            op.loc(),
        );
        let count = counts_trips.then(|| block.add_arg(l.b.index(), op.loc()));
        let trip = if op.is("scf.for") {
            Some(block.arg(0))
        } else {
            count
        };
        l.b.within(block, || {
            l.streams.in_trip(trip, || {
                l.block(
                    source,
                    block.args().into_iter().map(Lowered::Whole).collect(),
                )
            })?;
            let next_count = count.map(|count| (l.b.scalar(count) + 1).value);
            if let Some(terminator) = source.terminator() {
                let terminator = self::copy(l, terminator)?;
                terminator.set_operands(&[&terminator.operands(), next_count.as_slice()].concat());
            }
            Ok(())
        })?;
    }
    Ok(copy)
}
