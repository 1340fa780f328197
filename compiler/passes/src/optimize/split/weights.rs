//! Splits the depth of a product whose [packed](crate::optimize::pack) weights have long panels.
//!
//! A kernel keeps one panel in the far cache, asks for the next, and reads all its rows for each. In
//! a deep product those push each other out. For a part of the depth they fit, and a thread reads
//! only its own part of the rows, which it has often just written.

use super::{FEW_STRIPS, Split};
use tenon_ir::{Generic, Loop, Target};
use tenon_mlir::Op;

/// The panels of a part are so short that the far cache has room for this many.
const PANELS_IN_CACHE: i64 = 4;
/// They are at most this many times shorter, or the partial sums would cost more than is gained.
const MOST_SHORTENING: i64 = 2;

impl Split {
    pub(super) fn of_deep_weights(op: Op, generic: &Generic, target: &Target) -> Option<Self> {
        let ([split_loop], [one, other]) =
            (&generic.loops_of(Loop::Reduction)[..], &generic.inputs[..])
        else {
            return None;
        };
        let sum = op.result(0).ty().element();
        let ((rows, _), (weights, map)) = match (one.1.selected(), other.1.selected()) {
            (Some(_), None) => (one, other),
            (None, Some(_)) => (other, one),
            _ => return None,
        };
        let [panels, depth, width] = weights.ty().static_shape()?[..] else {
            return None;
        };
        let is_plain = map.results[1].as_dim() == Some(*split_loop)
            && width == target.panel_vectors * target.lanes(sum.bytes())
            && [rows, weights].iter().all(|it| it.ty().element() == sum);

        // Few rows only stream the weights, which is quickest in whole panels.
        let has_few_rows = (rows.ty().element_count())
            .is_some_and(|elements| elements <= FEW_STRIPS * target.tile_rows * depth);

        let longest =
            target.far_cache_bytes / PANELS_IN_CACHE / (width.max(1) * sum.bytes() as i64);
        // The partial sums then take no more memory than the rows do.
        let shortest = (longest / MOST_SHORTENING).max(panels * width).max(1);
        let part_len = (shortest..=longest).find(|len| depth % len == 0)?;
        (is_plain && !has_few_rows && depth >= 2 * longest).then_some(Self {
            split_loop: *split_loop,
            part_len,
        })
    }
}
