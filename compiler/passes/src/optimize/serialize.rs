//! Marks the loops that are faster as one kernel on scalars than as a few tiny kernels for each
//! step.

use crate::dispatch::body_cost;
use crate::{functions, loops, outer_ops};
use tenon_ir::{Generic, SerialLoop, Slice, Target, Tensors, dynamic_sizes, scalar_cost};
use tenon_mlir::{Block, Builder, Op, Pass, Set, Type, Value};

pub const PASS: Pass = Pass::new(
    "tenon-serialize-loops",
    "Mark loops over small tensors to be one kernel",
    |module, _| {
        let launch_work = Target::around(module).launch_work;
        for function in functions(module).into_iter().filter(|_| launch_work > 0) {
            // Backwards, a loop comes before the one around it.
            for op in outer_ops(function)
                .into_iter()
                .rev()
                .filter(|op| op.is("scf.while"))
            {
                if is_worthwhile(op, launch_work) == Some(true) {
                    op.replace(&serialize(&Builder::before(op), op));
                }
            }
        }
        Ok(())
    },
);

/// A longer step would take long to compile, and spill.
const MOST_WORK: i64 = 2048;
/// Ops that only move elements are no work, and still take time to compile. What is carried counts
/// too.
const MOST_OPS: usize = 2048;

/// None if the loop cannot be one kernel.
fn is_worthwhile(op: Op, launch_work: i64) -> Option<bool> {
    let (state, passed) = (op.body(0).args(), op.body(0).yielded().split_off(1));
    let inner: Vec<_> = op
        .blocks()
        .into_iter()
        .flat_map(Block::inner_ops)
        .filter(|own| !is_invariant(*own))
        .collect();
    if SerialLoop::read(op).is_some()
        || op.result_count() == 0
        || !state
            .iter()
            .all(|value| value.ty().is_tensor() || fits_tensor(value.ty()))
        || loops::forwarded(op).contains(&None)
        || state.len() + inner.len() > MOST_OPS
    {
        return None;
    }
    let mut updates = Set::default();
    for large in state.iter().filter(|value| is_large(**value)) {
        large.ty().static_shape()?;
        let first = op.body(1).arg(passed.iter().position(|own| own == large)?);
        let chain = SerialLoop::chain(first, op.body(1).yielded()[large.position()])?;
        // Another place in the state would need a copy.
        (first.uses().filter(|own| own.op.is("scf.yield")).count()
            == usize::from(chain.is_empty()))
        .then_some(())?;
        updates.extend(chain);
    }

    let (mut work, mut kernels) = (0, 1);
    for inner in inner {
        if !updates.contains(&inner) && inner.results().into_iter().any(is_large) {
            return None;
        }
        work = scalar_work(inner)?.saturating_add(work);
        let reduces = Generic::read(inner).is_some_and(|generic| generic.reduces());
        kernels += i64::from(
            reduces
                || matches!(
                    inner.name(),
                    "tensor.insert_slice" | "tenon.scatter" | "tensor.concat"
                ),
        );
    }
    Some(work <= MOST_WORK.min((kernels + 1) * launch_work))
}

fn fits_tensor(scalar: Type) -> bool {
    !scalar.is_integer() || scalar.bits().is_some_and(u32::is_power_of_two)
}

fn is_large(value: Value) -> bool {
    value.ty().is_tensor()
        && value
            .ty()
            .element_count()
            .is_none_or(|count| count > SerialLoop::SMALL)
}

fn is_invariant(op: Op) -> bool {
    op.is("arith.constant") || (op.is("tensor.empty") && op.operand_count() == 0)
}

/// The operations that an op becomes, if a kernel can hold it. A small tensor is in registers, so
/// reading or writing it at a place that is data takes a choice for each of its elements.
fn scalar_work(op: Op) -> Option<i64> {
    let count = |tensor: Value| tensor.ty().element_count();
    let anywhere = |tensor: Value| {
        if is_large(tensor) {
            1
        } else {
            count(tensor).unwrap_or(1)
        }
    };
    let at_slice = |whole| {
        if dynamic_sizes(&Slice::read(op).offsets).is_empty() {
            0
        } else {
            anywhere(whole)
        }
    };
    Some(match op.name() {
        "linalg.generic" => {
            let gathers: i64 = op
                .find_all("tensor.extract")
                .into_iter()
                .map(|own| anywhere(own.operand(0)))
                .sum();
            let generic = Generic::read(op)?;
            let each = (body_cost(op) + gathers).max(generic.reduces().into());
            generic
                .extents()
                .into_iter()
                .try_fold(each, |work, extent| work.checked_mul(extent?))?
        }
        "tensor.extract_slice" => count(op.result(0))? * at_slice(op.operand(0)),
        "tensor.insert_slice" => count(op.operand(0))?.checked_mul(1 + at_slice(op.operand(1)))?,
        "tenon.scatter" if op.result_count() == 1 => {
            count(op.operand(2))?.checked_mul(anywhere(op.operand(0)) * (1 + body_cost(op)))?
        }
        "tensor.extract" => 1,
        "tenon.reshape" | "tensor.concat" | "tensor.from_elements" | "tensor.pad" => 0,
        name if matches!(op.dialect(), "arith" | "math" | "complex") => scalar_cost(name),
        _ => return None,
    })
}

/// The same loop with its large tensors first, and its scalars in tensors.
fn serialize(b: &Builder, op: Op) -> Vec<Value> {
    let inner = op.blocks().into_iter().flat_map(Block::inner_ops);
    inner
        .filter(|inner| is_invariant(*inner))
        .for_each(|invariant| invariant.move_before(op));
    let (state, passed) = (op.body(0).args(), op.body(0).yielded().split_off(1));
    let mut order: Vec<_> = (0..state.len()).collect();
    order.sort_by_key(|&at| !is_large(state[at]));

    let wrap = |values: Vec<Value>| -> Vec<Value> {
        let in_tensor = |value: Value| {
            if value.ty().is_tensor() {
                value
            } else {
                b.splat(value, &[])
            }
        };
        order.iter().map(|&at| in_tensor(values[at])).collect()
    };
    let unwrap = |tensors: &[Value], wanted: &[Value]| -> Vec<Value> {
        let own = |old: &Value| {
            let tensor = tensors[order
                .iter()
                .position(|&at| at == old.position())
                .expect("it is a permutation")];
            if old.ty().is_tensor() {
                tensor
            } else {
                b.extract(tensor, &[]).value
            }
        };
        wanted.iter().map(own).collect()
    };
    let results = b.while_loop(
        &wrap(op.operands()),
        |tensors| b.inline(op.body(0), &unwrap(tensors, &state))[0],
        |tensors| wrap(b.inline(op.body(1), &unwrap(tensors, &passed))),
    );
    let updates = state.iter().filter(|value| is_large(**value)).count();
    SerialLoop { updates }.mark(results[0].producer().expect("a loop's result"));
    unwrap(&results, &passed)
}
