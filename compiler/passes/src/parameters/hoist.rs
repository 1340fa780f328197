//! Moves computations that depend only on weights into initializers. It is to parameters and large
//! constants what folding is to small ones.
//!
//! ```text
//! before    main(x):   x * (gamma * rsqrt(variance + 1e-5))
//! after     main(x):   x * initializer_0
//!           initializer_0():   gamma * rsqrt(variance + 1e-5)
//! ```
//!
//! An op that moves has no effect, ends, and stays inside its tensors whatever they hold. So it may
//! leave a branch that is never taken.
//!
//! What an initializer gives stays in memory, so a result is *kept* only if it takes no more bytes
//! than the largest weight that it comes from, or than a product that each call would store anyway.
//! No broadcast and no large dequantized weight is ever kept.

use super::initializers::Initializers;
use super::{MAX_SMALL_ELEMENTS, PARAMETER, is_initializer, static_bytes};
use crate::dead_code::{erase_dead_ops, has_effect};
use crate::describe::describe;
use crate::dispatch::Role;
use crate::optimize::fold::is_on_wide_numbers;
use crate::{functions, loops, outer_ops};
use tenon_ir::External;
use tenon_mlir::{Attr, Builder, Dense, Map, Mapping, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-hoist-from-parameters",
    "Compute what depends only on weights as the module is loaded",
    |module, _| {
        let mut initializers = Initializers::new(module);
        // Equal computations share one initializer.
        let mut by_fingerprint = Map::default();
        for function in functions(module) {
            if is_initializer(function) || !outer_ops(function).into_iter().any(is_weight) {
                continue;
            }
            erase_dead_ops(function);
            for root in roots(function) {
                let op = root.producer().expect("a root is a result");
                tracing::debug!("{} is computed at load", describe(op));
                let draft = initializers.draft(op.loc(), |b| copy_with_inputs(b, root));
                let prepared = match fingerprint(draft) {
                    Some(fingerprint) => {
                        if by_fingerprint.contains_key(&fingerprint) {
                            draft.erase();
                        }
                        let entry = by_fingerprint.entry(fingerprint);
                        entry.or_insert_with(|| initializers.keep(draft)).clone()
                    }
                    None => initializers.keep(draft),
                };
                root.replace_uses(prepared.build(&Builder::before(op)));
            }
            erase_dead_ops(function);
        }
        Ok(())
    },
);

/// A result of this size may outgrow its inputs: it costs less to keep than a kernel to start.
const MAX_GROWN_BYTES: usize = 64;
/// A constant of this size counts as a weight. What folding leaves of smaller ones is little work.
const MIN_WEIGHT_ELEMENTS: usize = 256;
/// The most ops that several initializers each get a copy of: enough for an identity matrix.
const MAX_COPIED_OPS: usize = 16;
/// The large results that a function keeps take at most as much as its weights, and this much more.
/// An unrolled loop might otherwise keep a version of one weight for each step.
const SPARE_BYTES: usize = 32 << 20;

fn dense_value(op: Op) -> Option<Dense> {
    op.attr("value")
        .and_then(Attr::as_dense)
        .filter(|dense| !dense.is_splat())
}

fn is_weight(op: Op) -> bool {
    op.is(PARAMETER)
        || (op.is("arith.constant")
            && dense_value(op).is_some_and(|it| it.len() >= MIN_WEIGHT_ELEMENTS))
}

fn is_large(tensor: Value) -> bool {
    tensor.ty().element_count() > Some(MAX_SMALL_ELEMENTS)
}

/// There is none where it would spell out a large constant.
fn fingerprint(draft: Op) -> Option<String> {
    let mut constants = draft.nested().into_iter().filter_map(dense_value);
    constants
        .all(|dense| dense.len() as i64 <= MAX_SMALL_ELEMENTS)
        .then(|| draft.fingerprint())
}

/// What is known of an op that can stand in an initializer.
#[derive(Clone, Copy, Default)]
struct Movable {
    /// The most bytes that a result may have to be kept, or 0 if it depends on no weight.
    room: usize,
    /// Whether it comes from a large weight of integers, which may pack several numbers each.
    is_quantized: bool,
    /// Whether there is arithmetic in `ops`. Kernels move elements at no cost.
    computes: bool,
    /// How many ops an initializer of it would copy.
    ops: usize,
}

impl Movable {
    /// `earlier` has the ops before it.
    fn of(op: Op, earlier: &Map<Op, Self>) -> Option<Self> {
        if is_weight(op) {
            let weight = op.result(0);
            return Some(Self {
                room: static_bytes(weight.ty()).max(1),
                is_quantized: is_large(weight) && weight.ty().element().is_integer(),
                ..Self::default()
            });
        }
        let is_static =
            |value: Value| !value.ty().is_tensor() || value.ty().static_shape().is_some();
        let mut inputs = Vec::new();
        for input in op.inputs() {
            inputs.push(*earlier.get(&input.producer()?)?);
        }
        (may_move(op) && op.results().into_iter().all(is_static)).then_some(())?;

        let rooms = inputs.iter().map(|input| input.room);
        let largest = rooms.clone().max().unwrap_or(0);
        let has_arithmetic = op.blocks().iter().any(|body| !body.inner_ops().is_empty());
        Some(Self {
            room: match Role::of(op) {
                Role::Contraction if largest > 0 => largest.max(static_bytes(op.result(0).ty())),
                _ if op.is("tensor.concat") => rooms.fold(0, usize::saturating_add),
                _ => largest,
            },
            is_quantized: inputs.iter().any(|input| input.is_quantized),
            computes: has_arithmetic
                || op.is("tenon.external")
                || inputs.iter().any(|it| it.computes),
            ops: inputs
                .iter()
                .map(|input| input.ops)
                .fold(1, usize::saturating_add),
        })
    }

    fn is_worth_keeping(&self, result: Value) -> bool {
        self.computes
            && self.room > 0
            && result.ty().is_tensor()
            && static_bytes(result.ty()) <= self.room.max(MAX_GROWN_BYTES)
            && !(self.is_quantized && is_large(result))
    }
}

fn may_move(op: Op) -> bool {
    let is_routine = |op: Op| !External::read(op).name.starts_with("host.");
    let ends = |inner: Op| match inner.name() {
        "scf.while" => loops::steps(inner).is_some(),
        "tenon.external" => is_routine(inner),
        name => name != "scf.for",
    };
    // A routine fails if its tensors do not fit, which a call that does not reach it must not.
    let always_runs = op.parent().is_some_and(|parent| parent.is("func.func"));
    match op.name() {
        "tenon.external" => always_runs && is_routine(op),
        "scf.while" => {
            always_runs && !has_effect(op) && ends(op) && op.nested().into_iter().all(ends)
        }
        "arith.constant" => true,
        _ => {
            op.results().iter().all(|result| result.ty().is_tensor())
                && loops::is_safe_anywhere(op)
                && op
                    .nested()
                    .into_iter()
                    .all(|inner| inner.result_count() == 0 || is_on_wide_numbers(inner))
        }
    }
}

/// The tensors that initializers give, in order.
fn roots(function: Op) -> Vec<Value> {
    let ops = outer_ops(function);
    let mut movable = Map::<Op, Movable>::default();
    // A result with several users gets an initializer, so that its ops are copied once. The runtime
    // frees it if only initializers read it.
    let mut shared = Set::default();
    for &op in &ops {
        let Some(mut own) = Movable::of(op, &movable) else {
            continue;
        };
        let uses = op.results().into_iter().flat_map(Value::uses);
        let has_several_users = uses.map(|usage| usage.op).collect::<Set<_>>().len() > 1;
        let used = || op.results().into_iter().filter(|result| result.is_used());
        if has_several_users && used().all(|result| own.is_worth_keeping(result)) {
            shared.extend(used());
            own.ops = 0;
        } else if has_several_users && own.ops > MAX_COPIED_OPS {
            continue;
        }
        movable.insert(op, own);
    }

    let weights = ops.iter().filter(|&&op| is_weight(op));
    let mut spare_bytes = SPARE_BYTES
        + weights
            .map(|op| static_bytes(op.result(0).ty()))
            .sum::<usize>();
    // What each call reads, and what is computed at load.
    let (mut needed, mut at_load) = (Set::default(), Set::default());
    let mut roots = Vec::new();
    for op in ops.into_iter().rev() {
        let Some(own) = movable.get(&op) else {
            needed.extend(op.operands());
            // The ops in control flow speak for themselves.
            if !crate::is_control_flow(op) {
                needed.extend(op.captures());
            }
            continue;
        };
        for result in op.results() {
            let mut is_root = shared.contains(&result) && at_load.contains(&result);
            if needed.contains(&result) {
                let is_worthwhile = own.is_worth_keeping(result);
                let bytes = if is_worthwhile && is_large(result) {
                    static_bytes(result.ty())
                } else {
                    0
                };
                is_root = is_worthwhile && bytes <= spare_bytes;
                if is_root {
                    spare_bytes -= bytes;
                } else {
                    needed.extend(op.inputs());
                }
            }
            if is_root || at_load.contains(&result) {
                at_load.extend(op.inputs());
            }
            roots.extend(is_root.then_some(result));
        }
    }
    roots.reverse();
    roots
}

/// Copies the op of `root` and all the ops that it depends on.
fn copy_with_inputs(b: &Builder, root: Value) -> Value {
    let mut mapping = Mapping::default();
    let mut pending = Vec::from_iter(root.producer());
    while let Some(&op) = pending.last() {
        let mut inputs = op.inputs().into_iter();
        match inputs.find(|&input| !mapping.contains(input)) {
            Some(input) => pending.push(input.producer().expect("the op is movable")),
            None => {
                b.copy(op, &mut mapping);
                pending.pop();
            }
        }
    }
    mapping.get(root)
}
