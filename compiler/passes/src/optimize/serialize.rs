//! Marks the loops that are faster as one kernel on scalars than as a few tiny kernels for each
//! step.
//!
//! A loop that updates one element of a table at each step spends its time starting kernels. As a
//! [`SerialLoop`], one thread runs all steps: small tensors live in registers, and large ones stay
//! in memory, where they may only be read or updated in place.

use crate::describe::describe;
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
            for op in outer_ops(function).into_iter().rev() {
                if !op.is("scf.while") || SerialLoop::read(op).is_some() {
                    continue;
                }
                match check_worthwhile(op, launch_work) {
                    Ok(()) => {
                        tracing::debug!("{} becomes one kernel", describe(op));
                        op.replace(&serialize(&Builder::before(op), op));
                    }
                    Err(reason) => {
                        tracing::debug!("{} stays a loop of the host: {reason}", describe(op))
                    }
                }
            }
        }
        Ok(())
    },
);

/// A longer step would take long to compile, and spill.
const MAX_WORK: i64 = 2048;
/// Ops that only move elements are no work, and still take time to compile. What is carried counts
/// too.
const MAX_OPS: usize = 2048;
/// The launches that a step on the host costs at the least: a kernel, and the test of the
/// condition.
const MIN_LAUNCHES: i64 = 2;

/// Refuses a loop that cannot be one kernel, or whose step is more work than the launches it saves.
fn check_worthwhile(op: Op, launch_work: i64) -> Result<(), &'static str> {
    let state = op.body(0).args();
    let mut step_ops: Vec<_> = op.blocks().into_iter().flat_map(Block::inner_ops).collect();
    step_ops.retain(|&inner| !is_invariant(inner));
    let fits_tensors = state
        .iter()
        .all(|value| value.ty().is_tensor() || fits_tensor(value.ty()));
    if op.result_count() == 0 || !fits_tensors || loops::forwarded(op).contains(&None) {
        return Err("a kernel cannot carry its state");
    }
    if state.len() + step_ops.len() > MAX_OPS {
        return Err("it has too many ops");
    }
    let mut updates = Set::default();
    for &large in state.iter().filter(|&&value| is_large(value)) {
        let chain = updates_in_place(op, large);
        updates.extend(chain.ok_or("it carries a large tensor that is not only updated in place")?);
    }

    let mut work = 0i64;
    let mut launches = MIN_LAUNCHES;
    for inner in step_ops {
        if !updates.contains(&inner) && inner.results().into_iter().any(is_large) {
            return Err("a step makes a large tensor");
        }
        work =
            work.saturating_add(scalar_work(inner).ok_or("a kernel cannot hold one of its ops")?);
        launches += i64::from(needs_a_kernel(inner));
    }
    if work > MAX_WORK.min(launches * launch_work) {
        return Err("a step is more work than starting its kernels");
    }
    Ok(())
}

/// The ops by which a step makes the next value of `large`, a tensor of the loop's state, if they
/// can all work in its buffer.
fn updates_in_place(op: Op, large: Value) -> Option<Vec<Op>> {
    large.ty().static_shape()?;
    let passed = op.body(0).yielded().split_off(1);
    let in_body = op
        .body(1)
        .arg(passed.iter().position(|&value| value == large)?);
    let chain = SerialLoop::chain(in_body, op.body(1).yielded()[large.position()])?;
    // Yielding it in another place of the state too would need a copy.
    let times_yielded = in_body
        .uses()
        .filter(|usage| usage.op.is("scf.yield"))
        .count();
    (times_yielded == usize::from(chain.is_empty())).then_some(chain)
}

/// Whether fusion would most likely end a kernel at `op`.
fn needs_a_kernel(op: Op) -> bool {
    Generic::read(op).is_some_and(|generic| generic.reduces())
        || matches!(
            op.name(),
            "tensor.insert_slice" | "tenon.scatter" | "tensor.concat"
        )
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
    op.is("arith.constant")
        || op.is("tenon.parameter")
        || (op.is("tensor.empty") && op.operand_count() == 0)
}

/// The operations that an op becomes, if a kernel can hold it. A small tensor is in registers, so
/// reading or writing it at a place that is data takes a choice for each of its elements.
fn scalar_work(op: Op) -> Option<i64> {
    let count = |tensor: Value| tensor.ty().element_count();
    let indexing_cost = |tensor: Value| {
        if is_large(tensor) {
            1
        } else {
            count(tensor).unwrap_or(1)
        }
    };
    let slicing_cost = |whole| {
        if dynamic_sizes(&Slice::read(op).offsets).is_empty() {
            0
        } else {
            indexing_cost(whole)
        }
    };
    Some(match op.name() {
        "linalg.generic" => {
            let gathers: i64 = op
                .find_all("tensor.extract")
                .into_iter()
                .map(|extract| indexing_cost(extract.operand(0)))
                .sum();
            let generic = Generic::read(op)?;
            let per_element = (body_cost(op) + gathers).max(generic.reduces().into());
            generic
                .extents()
                .into_iter()
                .try_fold(per_element, |work, extent| work.checked_mul(extent?))?
        }
        "tensor.extract_slice" => count(op.result(0))? * slicing_cost(op.operand(0)),
        "tensor.insert_slice" => {
            count(op.operand(0))?.checked_mul(1 + slicing_cost(op.operand(1)))?
        }
        "tenon.scatter" if op.result_count() == 1 => {
            count(op.operand(2))?.checked_mul(indexing_cost(op.operand(0)) * (1 + body_cost(op)))?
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
    let state = op.body(0).args();
    let passed = op.body(0).yielded().split_off(1);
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
        let new_value = |old: &Value| {
            let position = order.iter().position(|&at| at == old.position());
            let tensor = tensors[position.expect("it is a permutation")];
            if old.ty().is_tensor() {
                tensor
            } else {
                b.extract(tensor, &[]).value
            }
        };
        wanted.iter().map(new_value).collect()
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
