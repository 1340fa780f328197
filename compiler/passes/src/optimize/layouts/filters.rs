//! Which way a convolution runs along the lanes: by its output features, or by its channels.

use super::inverse;
use crate::optimize::rearranged_weight;
use tenon_ir::{Generic, Loop};
use tenon_mlir::{AffineMap, Builder, Value};

/// Fewer features would leave most of a vector empty, so another dimension is better innermost.
const MIN_FEATURES: i64 = 4;

/// The loop over a convolution's output features: one that its filter has and its image has not. The
/// phases of a transposed convolution are such loops too, so it is the longest. Once it is innermost,
/// it is the column of the convolution's [`tenon_ir::Product`].
pub(super) fn feature_loop(generic: &Generic) -> Option<usize> {
    let [(_, image), (_, filter)] = &generic.inputs[..] else {
        return None;
    };
    let is_convolution = generic.reduces() && image.selected().is_none();
    if !is_convolution {
        return None;
    }
    let extents = generic.extents();
    let extent = |&at: &usize| extents[at].unwrap_or(i64::MAX);
    let loops = generic.loops_of(Loop::Parallel).into_iter();
    loops
        .filter(|&at| filter.uses(at) && !image.uses(at))
        .max_by_key(extent)
        .filter(|at| extent(at) >= MIN_FEATURES)
}

/// The constant filter of a convolution with few features, in the order of its image. Each result is
/// then a dot product along the channels, if those are innermost.
pub(super) fn filter_along_channels(b: &Builder, generic: &Generic) -> Option<(Value, AffineMap)> {
    let [(_, image), (filter, map)] = &generic.inputs[..] else {
        return None;
    };
    let channel = image.results.last()?.as_dim()?;
    let (loops, shape) = (map.selected()?, filter.ty().static_shape()?);
    if image.selected().is_some() || generic.loops[channel] != Loop::Reduction {
        return None;
    }
    let mut order: Vec<_> = (0..loops.len()).collect();
    order.sort_by_key(|&dim| image.results.iter().position(|it| it.uses(loops[dim])));
    let to_filter = AffineMap::select(order.len(), inverse(&order));
    let shape: Vec<_> = order.iter().map(|&dim| shape[dim]).collect();
    Some((
        rearranged_weight(b, *filter, &to_filter, &shape)?,
        AffineMap::select(map.dims, order.iter().map(|&dim| loops[dim])),
    ))
}
