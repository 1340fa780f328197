//! The `global-optimization` phase: rewrites of the whole graph, before it is cut into kernels.

pub mod attention;
pub mod canonicalize;
pub mod carried_sizes;
pub mod channel_groups;
pub mod fold;
pub mod gathers;
pub mod in_blocks;
pub mod integers;
pub mod invariants;
pub mod layouts;
pub mod masks;
pub mod multiply_add;
pub mod normalize;
pub mod pack;
pub mod padded_taps;
pub mod regions;
pub mod serialize;
pub mod shrink;
pub mod simplify;
pub mod sparse_sums;
pub mod split;
pub mod trim;
pub mod undilate;
pub mod unroll;
pub mod widen_scatters;
pub mod words;

mod asserted;
pub mod evaluate;
pub mod strided;
mod zero_products;

use crate::dead_code::erase_dead_ops;
use crate::parameters::Parameter;
use crate::{functions, outer_ops};
use tenon_ir::{Generic, Loop};
use tenon_mlir::{Affine, AffineMap, Attr, Builder, Op, Result, Value};

/// How many views in a row a rule looks through. Without a limit, each op along a chain would walk
/// all of it.
const MAX_VIEWS: usize = 64;

/// Offers each op outside bodies to `rule`, in order, and replaces those for which it gives new
/// results. What a rule builds is not offered again.
pub(crate) fn rewrite(
    module: Op,
    mut rule: impl FnMut(&Builder, Op) -> Option<Vec<Value>>,
) -> Result<()> {
    for function in functions(module) {
        for op in outer_ops(function) {
            if let Some(results) = rule(&Builder::before(op), op) {
                op.replace(&results);
            }
        }
        erase_dead_ops(function);
    }
    Ok(())
}

/// The tensor of `shape` whose element at `i` is that of `tensor` at `map(i)`, if `tensor` is a
/// constant or a parameter. So is the result, which can then still be packed.
fn rearranged_weight(b: &Builder, tensor: Value, map: &AffineMap, shape: &[i64]) -> Option<Value> {
    match tensor.constant().and_then(Attr::as_dense) {
        Some(dense) => Some(b.constant(fold::rearrange(dense, map, shape)?.attr())),
        None => Some(Parameter::of(tensor)?.gathered(map, shape)?.build(b)),
    }
}

/// The dimension of the shape `to` that a reshape makes of `dim` of `from`, unless it splits that or
/// merges it with another.
fn reshaped_dim(from: &[i64], dim: usize, to: &[i64]) -> Option<usize> {
    let span = |shape: &[i64], dim: usize| (shape[..dim].iter().product::<i64>(), shape[dim]);
    (0..to.len()).find(|&other| span(to, other) == span(from, dim))
}

/// The position of a loop or a dimension in a list that has it.
fn place_in(list: &[usize], item: usize) -> usize {
    let place = list.iter().position(|&other| other == item);
    place.expect("the list has it")
}

/// The loop of each dimension, if each is a different one.
fn distinct_loops(map: &AffineMap) -> Option<Vec<usize>> {
    let loops = map.selected()?;
    let is_distinct = (0..loops.len()).all(|dim| !loops[..dim].contains(&loops[dim]));
    is_distinct.then_some(loops)
}

/// Whether each index is a loop or a constant.
fn has_plain_indices(map: &AffineMap) -> bool {
    let mut indices = map.results.iter();
    indices.all(|index| matches!(index, Affine::Dim(_) | Affine::Constant(_)))
}

/// The tensor whose elements a generic only moves, and the map from its result's indices to that one's.
fn moved(op: Op) -> Option<(Value, AffineMap)> {
    let mut generic = Generic::read(op)?;
    let input = generic.inputs.pop().filter(|_| generic.inputs.is_empty())?;
    let body = op.body(0);
    (body.yielded() == [body.arg(0)] && generic.outputs[0].1.is_identity()).then_some(input)
}

/// The source of a transpose, and the map from the transpose's indices to the source's.
fn transposed(tensor: Value) -> Option<(Value, AffineMap)> {
    let (source, map) = moved(tensor.producer()?)?;
    let is_permutation = map.results.len() == map.dims
        && (0..map.dims).all(|dim| map.selected().is_some() && map.uses(dim));
    is_permutation.then_some((source, map))
}

/// Whether the first result has every parallel loop, so that no input is needed for their sizes.
fn has_result_for_each_step(generic: &Generic) -> bool {
    let results = &generic.outputs[0].1.results;
    let mut loops = generic.loops_of(Loop::Parallel).into_iter();
    loops.all(|at| results.contains(&Affine::Dim(at)))
}

/// An operand and its map, or the smaller tensor that it repeats and the map into that.
fn broadcast_source((tensor, map): (Value, AffineMap)) -> (Value, AffineMap) {
    let repeats = |(_, to_source): &(Value, AffineMap)| {
        (0..to_source.dims).any(|dim| !to_source.uses(dim)) && has_plain_indices(to_source)
    };
    match tensor.producer().and_then(moved).filter(repeats) {
        Some((source, to_source)) => (source, to_source.after(&map)),
        None => (tensor, map),
    }
}

/// The constant that fills a tensor.
pub(crate) fn splat_value(mut tensor: Value) -> Option<Attr> {
    for _ in 0..MAX_VIEWS {
        if let Some(dense) = tensor.constant().and_then(Attr::as_dense) {
            return dense.splat_value();
        }
        let op = tensor.producer()?;
        let generic = Generic::read(op).filter(|generic| !generic.reduces())?;
        let yielded = op.body(0).yielded()[tensor.position()];
        match op.body(0).args().iter().position(|&arg| arg == yielded) {
            Some(at) => tensor = generic.inputs.get(at)?.0,
            None => return yielded.constant(),
        }
    }
    None
}
