//! Lets an elementwise kernel write a result over the tensor that it is computed from, as in
//! `w - g`, if that is a donated argument or the state of a loop. Either would else be copied.
//!
//! The kernel becomes an update of that tensor, so the later steps treat it as they do any other:
//!
//! ```text
//! s, n = dispatch @map(g, w)      →      n, s = dispatch @map(w, g) {updates = 1}
//! ```
//!
//! # Why it is right
//!
//! The kernel now sees its own writes. It has no reduction loop, so its loops visit each position of its
//! results once, and do all loads of a position before its stores. Nothing can tell, then, if each
//! element of the argument is read only at the position where it is overwritten. That holds if all
//! that is computed from the argument is *aligned* with it: its element at each flat position needs
//! the argument's at that position alone.
//!
//! A kernel with a reduction of several steps is left as it is. At the edge of a product, for one, a tile computes
//! some rows a second time, and would subtract from them twice.

use super::role::Role;
use crate::donation::donations;
use crate::stream::{Lifetimes, origin, updates};
use crate::{loops, outer_ops};
use tenon_ir::{Generic, Kernel, Loop};
use tenon_mlir::{Attr, Builder, Map, Mapping, Op, Set, Use, Value, types_of};

/// A result of a dispatch that takes the place of one of its operands.
struct Overwrite {
    operand: usize,
    result: usize,
}

/// Each kernel of `function` must still have only one dispatch.
pub fn overwrite_in_place(module: Op, function: Op) {
    let mut candidates = candidates(function);
    if candidates.is_empty() {
        return;
    }
    let kernels = Kernel::by_name(module);
    for dispatch in outer_ops(function) {
        let Some(mut overwrites) = candidates.remove(&dispatch) else {
            continue;
        };
        let name = dispatch.attr("kernel").and_then(Attr::as_symbol);
        let kernel = kernels[name.expect("a dispatch names its kernel")];
        let source = kernel.function().expect("it has just been outlined");
        if !is_elementwise(source) {
            continue;
        }
        let (arguments, results) = (source.body(0).args(), source.body(0).yielded());
        overwrites.retain(|it| {
            aligned_with(arguments[it.operand]).is_some_and(|all| all.contains(&results[it.result]))
        });
        if !overwrites.is_empty() {
            kernel.explain("in place", || {
                format!(
                    "{} of its results, over what they replace",
                    overwrites.len()
                )
            });
            make_update(dispatch, source, &overwrites);
        }
    }
}

/// Each donated argument and each state of a loop, with the value that takes its place.
fn successions(function: Op) -> Vec<(Value, Value)> {
    let body = function.body(0);
    let returned = body.yielded();
    let donated = donations(function).into_iter().filter_map(|donation| {
        Some((
            body.arg(donation.argument as usize),
            returned[donation.result? as usize],
        ))
    });
    let mut pairs: Vec<_> = donated.collect();
    for op in outer_ops(function)
        .into_iter()
        .filter(|op| op.is("scf.while"))
    {
        let (state, next) = (op.body(1).args(), op.body(1).yielded());
        let positions = state.into_iter().zip(loops::forwarded(op));
        pairs.extend(positions.filter_map(|(old, position)| Some((old, next[position?]))));
    }
    pairs.retain(|(old, _)| old.ty().is_tensor());
    pairs
}

/// The results that take the place of a tensor, of a dispatch that is the last to read it.
fn candidates(function: Op) -> Map<Op, Vec<Overwrite>> {
    let lifetimes = Lifetimes::default();
    let (mut candidates, mut taken) = (Map::<Op, Vec<_>>::default(), Set::default());
    for (donor, result) in successions(function) {
        let result = origin(result);
        let dispatch = result
            .produced_by("tenon.dispatch")
            .filter(|_| result.block() == donor.block());
        let Some(dispatch) = dispatch.filter(|&dispatch| updates(dispatch) == 0) else {
            continue;
        };
        let is_donor = |&operand: &Value| origin(operand) == donor && operand.ty() == result.ty();
        if let Some(operand) = dispatch.operands().iter().position(is_donor)
            && lifetimes.ends_at(donor, dispatch, Some(operand))
            && taken.insert(result)
        {
            let result = result.position();
            let overwrites = candidates.entry(dispatch).or_default();
            overwrites.push(Overwrite { operand, result });
        }
    }
    candidates
}

fn is_elementwise(function: Op) -> bool {
    function.body(0).ops().into_iter().all(|op| {
        // A reduction of one step, as in an outer product, has no loop.
        let has_loop = |generic: Generic| {
            let mut loops = generic.loops.iter().zip(generic.extents());
            loops.any(|(&kind, extent)| kind == Loop::Reduction && extent != Some(1))
        };
        !Generic::read(op).is_some_and(has_loop) && !matches!(Role::of(op), Role::Ordered { .. })
    })
}

/// All tensors that are computed from a kernel's argument, if each is aligned with it.
fn aligned_with(argument: Value) -> Option<Set<Value>> {
    let (mut aligned, mut pending) = (Set::default(), vec![argument]);
    while let Some(tensor) = pending.pop() {
        if !aligned.insert(tensor) {
            continue;
        }
        for usage in tensor.uses() {
            match usage.op.name() {
                "func.return" | "tensor.dim" => {}
                _ if keeps_positions(usage) => pending.extend(usage.op.results()),
                _ => return None,
            }
        }
    }
    Some(aligned)
}

/// Whether the op reads this operand only at the flat position of the element that it gives.
fn keeps_positions(Use { op, position }: Use) -> bool {
    let Some(generic) = Generic::read(op) else {
        return op.is("tenon.reshape");
    };
    let (_, read) = generic
        .operands()
        .nth(position)
        .expect("each operand has a map");
    read.selected().is_some() && generic.outputs.iter().all(|(_, written)| written == read)
}

/// Puts the overwritten operands and their results first, in the dispatch and in its kernel's
/// `function`.
fn make_update(dispatch: Op, function: Op, overwrites: &[Overwrite]) {
    let operands: Vec<_> = overwrites.iter().map(|it| it.operand).collect();
    let results: Vec<_> = overwrites.iter().map(|it| it.result).collect();
    let count = dispatch.ctx().i64_attr(overwrites.len() as i64);

    let (b, body) = (Builder::before(function), function.body(0));
    let arguments = with_first(&operands, &body.args());
    let name = function.symbol().unwrap_or_default();
    let updating = b.func(name, &types_of(&arguments), |args| {
        let mut mapping = Mapping::default();
        for (&old, &new) in arguments.iter().zip(args) {
            mapping.set(old, new);
        }
        for op in body.inner_ops() {
            b.copy(op, &mut mapping);
        }
        mapping.get_all(&with_first(&results, &body.yielded()))
    });
    updating.set_attr(Kernel::UPDATES, count);
    function.erase();

    // After the kernel's arguments come the dynamic sizes of each result.
    let mut passed = dispatch.operands();
    let mut sizes = passed.split_off(arguments.len()).into_iter();
    let sizes_of = |result: &Value| -> Vec<_> {
        let dynamic = result.ty().shape().into_iter().filter(Option::is_none);
        sizes.by_ref().take(dynamic.count()).collect()
    };
    let sizes: Vec<_> = dispatch.results().iter().map(sizes_of).collect();
    let old_results = with_first(&results, &dispatch.results());
    let update = Builder::before(dispatch)
        .op("tenon.dispatch")
        .attrs(&dispatch.attrs())
        .attr("updates", count)
        .operands(&with_first(&operands, &passed))
        .operands(&with_first(&results, &sizes).concat())
        .results(&types_of(&old_results))
        .build();
    for (old, new) in old_results.into_iter().zip(update.results()) {
        old.replace_uses(new);
    }
    dispatch.erase();
}

/// The items at `positions`, and then the others in their order.
fn with_first<T: Clone>(positions: &[usize], items: &[T]) -> Vec<T> {
    let others = (0..items.len()).filter(|at| !positions.contains(at));
    let order = positions.iter().copied().chain(others);
    order.map(|at| items[at].clone()).collect()
}
