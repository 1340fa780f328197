//! Moves small computations that depend only on parameters into initializers. It is to parameters
//! what folding is to constants.
//!
//! ```text
//! before    main(x):   x * (gamma * rsqrt(variance + 1e-5))
//! after     main(x):   x * initializer_0
//!           initializer_0():   gamma * rsqrt(variance + 1e-5)
//! ```
//!
//! An op moves if its result is small and takes no more bytes than its largest input, so no
//! broadcast and no dequantized weight is ever kept. It reads no element at a computed place and
//! cannot fail, so it may leave a branch that is never taken.

use super::initializers::Initializers;
use super::{MAX_SMALL_ELEMENTS, PARAMETER, is_initializer, static_bytes};
use crate::dead_code::erase_dead_ops;
use crate::describe::describe;
use crate::optimize::fold::is_on_wide_numbers;
use crate::{functions, outer_ops};
use tenon_mlir::{Builder, Map, Mapping, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-hoist-from-parameters",
    "Compute small tensors that depend only on parameters as the module is loaded",
    |module, _| {
        let mut initializers = Initializers::new(module);
        // Equal computations share one initializer.
        let mut by_fingerprint = Map::default();
        for function in functions(module) {
            if is_initializer(function) || function.find_all(PARAMETER).is_empty() {
                continue;
            }
            for root in roots(function) {
                tracing::debug!("{} is computed at load", describe(root));
                let draft = initializers.draft(root.loc(), |b| copy_with_inputs(b, root));
                let fingerprint = draft.fingerprint();
                if by_fingerprint.contains_key(&fingerprint) {
                    draft.erase();
                }
                let entry = by_fingerprint.entry(fingerprint);
                let prepared = entry.or_insert_with(|| initializers.keep(draft));
                root.replace(&[prepared.build(&Builder::before(root))]);
            }
            erase_dead_ops(function);
        }
        Ok(())
    },
);

/// A result of this size may outgrow its inputs: it costs less to keep than a kernel to start.
const MAX_GROWN_BYTES: usize = 64;

/// The ops whose results initializers give, in order.
fn roots(function: Op) -> Vec<Op> {
    let mut movable = Map::default();
    let ops = outer_ops(function);
    for &op in &ops {
        if let Some(reads_parameter) = reads_parameter_if_movable(op, &movable) {
            movable.insert(op, reads_parameter);
        }
    }

    let mut computing = Set::default();
    let mut roots = Vec::new();
    for op in ops.into_iter().filter(|op| movable.get(op) == Some(&true)) {
        let has_arithmetic = op.blocks().iter().any(|body| !body.inner_ops().is_empty());
        let mut producers = op.inputs().into_iter().filter_map(Value::producer);
        // Kernels move elements at no cost, so only arithmetic is worth an initializer.
        if !has_arithmetic && !producers.any(|producer| computing.contains(&producer)) {
            continue;
        }
        // A result with several users is kept too, so that no op is copied twice.
        let users: Set<_> = op.result(0).uses().map(|usage| usage.op).collect();
        if users.len() > 1 || users.iter().any(|user| !movable.contains_key(user)) {
            roots.push(op);
        } else {
            computing.insert(op);
        }
    }
    roots
}

/// If `op` can stand in an initializer: whether it depends on a parameter. `movable` has the same
/// for the ops before it.
fn reads_parameter_if_movable(op: Op, movable: &Map<Op, bool>) -> Option<bool> {
    let [result] = op.results()[..] else {
        return None;
    };
    match op.name() {
        PARAMETER => return Some(true),
        "arith.constant" => return Some(false),
        "tensor.empty" if op.operand_count() == 0 => return Some(false),
        "linalg.generic" => {
            let gathers = op.captures().iter().any(|value| value.ty().is_tensor());
            if gathers || !op.body(0).inner_ops().into_iter().all(is_on_wide_numbers) {
                return None;
            }
        }
        "tenon.reshape" | "tensor.concat" | "tensor.extract_slice" => {}
        _ => return None,
    }
    result
        .ty()
        .element_count()
        .filter(|&count| count <= MAX_SMALL_ELEMENTS)?;

    let mut weights = Vec::new();
    for input in op.inputs() {
        if *movable.get(&input.producer()?)? {
            weights.push(static_bytes(input.ty()));
        }
    }
    let Some(&largest) = weights.iter().max() else {
        // Of what depends on no parameter, folding has left only fills and the like.
        let is_leaf = |input: &Value| input.producer().is_some_and(|op| op.inputs().is_empty());
        return op.inputs().iter().all(is_leaf).then_some(false);
    };
    let room = if op.is("tensor.concat") {
        weights.iter().sum()
    } else {
        largest
    };
    (static_bytes(result.ty()) <= room.max(MAX_GROWN_BYTES)).then_some(true)
}

/// Copies `root` and all the ops that it depends on.
fn copy_with_inputs(b: &Builder, root: Op) -> Value {
    let mut mapping = Mapping::default();
    let mut pending = vec![root];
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
    mapping.get(root.result(0))
}
