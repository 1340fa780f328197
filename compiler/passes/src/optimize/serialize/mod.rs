//! Marks the loops that are faster as one kernel on scalars than as a few tiny kernels for each
//! step.
//!
//! A loop that updates one element of a table at each step spends its time starting kernels. As a
//! [`SerialLoop`], one thread runs all steps, with the branches and loops inside: small tensors
//! live in registers, and large ones stay in memory, where they may only be read or updated in
//! place. A loop that is a [`Batch`] of such loops runs them along the lanes.
//!
//! Whether a loop fits shows only once it has the form that a kernel needs. So that is given to a
//! *draft*, a copy which either replaces the loop or is erased. A loop with an effect is never
//! drafted, so the order of a draft's ops, and how often they run, changes no result.

mod cost;
mod dynamic;
mod factorisations;

use crate::dead_code::erase_dead_ops;
use crate::describe::describe;
use crate::{functions, is_control_flow, loops, outer_ops};
use tenon_ir::{Batch, SerialLoop, Target, Tensors};
use tenon_mlir::{Block, Builder, Map, Mapping, Op, Pass, Set, Type, Value};

pub const PASS: Pass = Pass::new(
    "tenon-serialize-loops",
    "Mark loops over small tensors to be one kernel",
    |module, _| {
        let target = Target::around(module);
        for function in functions(module)
            .into_iter()
            .filter(|_| target.launch_work > 0)
        {
            serialize_in(function, &target);
            erase_dead_ops(function);
        }
        Ok(())
    },
);

/// Ops that only move elements are no work, and still take time to compile. What is carried counts
/// too.
const MAX_OPS: usize = 2048;
/// An update of a tensor in registers, at a place that is data, is a choice for each element. Above
/// this size a store is cheaper, where the loop allows one.
const MAX_UPDATED_IN_REGISTERS: i64 = 16;

/// Why a loop stays on the host.
type Refusal = &'static str;

/// Takes the outermost loops that fit.
fn serialize_in(parent: Op, target: &Target) {
    let ops = parent.blocks().into_iter().flat_map(Block::ops);
    for op in ops.filter(|&op| is_control_flow(op)) {
        if op.is("scf.while") {
            match serialize(op, target) {
                Ok(results) => {
                    tracing::debug!("{} becomes one kernel", describe(op));
                    op.replace(&results);
                    continue;
                }
                Err(reason) => {
                    tracing::debug!("{} stays a loop of the host: {reason}", describe(op))
                }
            }
        }
        serialize_in(op, target);
    }
}

fn serialize(op: Op, target: &Target) -> Result<Vec<Value>, Refusal> {
    check_form(op)?;
    let b = Builder::before(op);
    let draft = b.copy(op, &mut Mapping::default());
    factorisations::expand_all(draft);
    move_out_invariants(draft);
    read_before_updates(draft);

    let batch = Some(Batch::find(draft))
        .filter(|batch| !batch.extents.is_empty() && dynamic::fits(op, draft, batch));
    let as_batch = batch.and_then(|batch| Some((plan(draft, &batch, target).ok()?, true)));
    let chosen = match as_batch {
        Some(chosen) => Ok(chosen),
        None => plan(draft, &Batch::default(), target).map(|in_memory| (in_memory, false)),
    };
    let results = chosen.map(|(in_memory, is_batch)| rebuild(&b, draft, &in_memory, is_batch));
    draft.erase();
    results
}

/// What can be refused without a draft.
fn check_form(op: Op) -> Result<(), Refusal> {
    let fits_tensor = |ty: Type| !ty.is_integer() || ty.bits().is_some_and(u32::is_power_of_two);
    let state = op.body(0).args();
    if op.result_count() == 0
        || !state.iter().all(|value| fits_tensor(value.ty()))
        || loops::forwarded(op).contains(&None)
    {
        return Err("a kernel cannot carry its state");
    }
    let mut ops = outer_ops(op);
    ops.retain(|&inner| !is_leaf(inner));
    if state.len() + ops.len() > MAX_OPS {
        return Err("it has too many ops");
    }
    let can_hold = |inner: Op| match inner.name() {
        "tenon.external" => factorisations::is_small(inner),
        "tenon.scatter" => {
            inner.result_count() == 1 && !inner.captures().iter().any(|it| it.ty().is_tensor())
        }
        "tenon.reshape" => true,
        "scf.for" => false,
        _ => inner.dialect() != "tenon" && !is_marked(inner),
    };
    if !ops.into_iter().all(can_hold) {
        return Err("a kernel cannot hold one of its ops");
    }
    Ok(())
}

fn is_marked(op: Op) -> bool {
    SerialLoop::read(op).is_some()
}

/// Whether an op makes a value from nothing, at no cost.
fn is_leaf(op: Op) -> bool {
    matches!(
        op.name(),
        "arith.constant" | "tenon.parameter" | "tensor.empty" | "tensor.dim"
    )
}

/// Moves before the loop what it does not change and cannot hold in registers, such as a broadcast
/// or a transpose of a table. Fusion brings the cheap ones back into the kernel.
fn move_out_invariants(draft: Op) {
    let mut invariant = Set::default();
    let mut ops = outer_ops(draft);
    ops.retain(|&op| {
        let is_invariant = loops::is_safe_anywhere(op)
            && !cost::reduces(op)
            && loops::has_invariant_inputs(draft, op, &invariant);
        is_invariant && invariant.insert(op)
    });
    let is_large = |value: Value| {
        value.ty().is_tensor()
            && value
                .ty()
                .element_count()
                .is_none_or(|it| it > SerialLoop::SMALL)
    };
    let must_move = |op: Op| is_leaf(op) || op.results().into_iter().any(is_large);
    for op in loops::with_their_inputs(ops, must_move) {
        op.move_before(draft);
    }
}

/// Moves each op up past the updates that it does not depend on. A swap such as
/// `a.at[i].set(a[j]).at[j].set(a[i])` then reads both elements before it writes either.
fn read_before_updates(parent: Op) {
    for block in parent.blocks() {
        let Some(end) = block.terminator() else {
            continue;
        };
        // How many of the block's updates come before an op's results are there.
        let mut ready = Map::<Op, usize>::default();
        let (mut updates, mut order) = (0, Vec::new());
        for op in block.inner_ops() {
            if is_control_flow(op) {
                read_before_updates(op);
            }
            if is_control_flow(op) || SerialLoop::destination(op).is_some() {
                order.push((updates, op));
                updates += 1;
                ready.insert(op, updates);
            } else {
                let inputs = op.inputs().into_iter();
                let earliest = inputs.filter_map(|input| ready.get(&input.producer()?).copied());
                let earliest = earliest.max().unwrap_or(0);
                order.push((earliest, op));
                ready.insert(op, earliest);
            }
        }
        order.sort_by_key(|&(place, op)| (place, ready[&op]));
        order.into_iter().for_each(|(_, op)| op.move_before(end));
    }
}

/// The positions of the state that are to stay in memory, if the draft is better as one kernel.
fn plan(draft: Op, batch: &Batch, target: &Target) -> Result<Vec<usize>, Refusal> {
    let state = draft.body(0).args();
    let tensors = (0..state.len()).filter(|&at| state[at].ty().is_tensor());
    let is_large = |&at: &usize| {
        batch
            .own_elements(state[at])
            .is_none_or(|count| count > SerialLoop::SMALL)
    };
    let large = tensors.clone().filter(is_large).collect();
    let preferred = tensors
        .filter(|at| is_large(at) || is_better_in_memory(draft, *at))
        .collect();

    // A tensor in memory that members share is written by the first of them, so none may read it.
    let is_private =
        |version: Value| batch.axes(version).into_iter().flatten().count() == batch.extents.len();
    let is_unread = |version: Value| {
        version.uses().all(|usage| {
            usage.op.dialect() == "scf"
                || (usage.op.is("tensor.insert_slice") && usage.position == 1)
        })
    };
    let with_buffers = |in_memory: Vec<usize>| {
        let buffers = SerialLoop::buffers(draft, &in_memory)?;
        let is_race_free = buffers
            .keys()
            .all(|&version| is_private(version) || is_unread(version));
        is_race_free.then_some((in_memory, buffers))
    };
    let (in_memory, buffers) = with_buffers(preferred)
        .or_else(|| with_buffers(large))
        .ok_or("it carries a large tensor that is not only updated in place")?;
    cost::check(draft, batch, &buffers, target)?;
    Ok(in_memory)
}

/// Whether the state at `position` is only updated in place, and at places that are data.
fn is_better_in_memory(draft: Op, position: usize) -> bool {
    let next = draft.body(1).yielded()[position];
    let may_be_update = |op: Op| is_control_flow(op) || SerialLoop::destination(op).is_some();
    let has_dynamic_place = |op: Op| match op.name() {
        "tenon.scatter" => op.operand(1).constant().is_none(),
        name => name == "tensor.insert_slice" && op.operand_count() > 2,
    };
    next.ty().element_count() > Some(MAX_UPDATED_IN_REGISTERS)
        && next.producer().is_some_and(may_be_update)
        && SerialLoop::buffers(draft, &[position]).is_some_and(|buffers| {
            buffers
                .keys()
                .filter_map(|version| version.producer())
                .any(has_dynamic_place)
        })
}

/// The marked loop: the draft with its tensors in memory first, and its scalars in tensors.
fn rebuild(b: &Builder, draft: Op, in_memory: &[usize], is_batch: bool) -> Vec<Value> {
    let state = draft.body(0).args();
    let passed = draft.body(0).yielded().split_off(1);
    let mut order: Vec<_> = (0..state.len()).collect();
    order.sort_by_key(|at| !in_memory.contains(at));
    let new_position = |old: usize| {
        let position = order.iter().position(|&at| at == old);
        position.expect("it is a permutation")
    };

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
            let tensor = tensors[new_position(old.position())];
            if old.ty().is_tensor() {
                tensor
            } else {
                b.extract(tensor, &[]).value
            }
        };
        wanted.iter().map(new_value).collect()
    };
    let results = b.while_loop(
        &wrap(draft.operands()),
        |tensors| b.inline(draft.body(0), &unwrap(tensors, &state))[0],
        |tensors| wrap(b.inline(draft.body(1), &unwrap(tensors, &passed))),
    );

    let op = results[0].producer().expect("a loop's result");
    SerialLoop {
        updates: in_memory.len(),
    }
    .mark(op);
    if let Some(mask) = Batch::mask(draft) {
        Batch::set_mask(op, new_position(mask));
    }
    if is_batch {
        Batch::mark(op);
    }
    unwrap(&results, &passed)
}
