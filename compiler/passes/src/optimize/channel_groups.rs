//! Statistics of groups of neighbouring channels, as a group norm takes them, by way of one value for
//! each channel.
//!
//! With the channels innermost, a group of 10 fills no vector, and its sum reads a little of every
//! pixel. If each op over the pixels treats all channels alike, it runs along whole pixels instead:
//!
//! ```text
//! before    m[g] = Σ x[p, g, c]             y[p, g, c] = x[p, g, c] - m[g]
//! after     s[g, c] = Σ x[p, g, c]          t[g, c] = m[g]                       stored
//!           m[g] = Σ s[g, c]                y[p, g, c] = x[p, g, c] - t[g, c]
//! ```

use super::{broadcast_source, has_result_for_each_step, place_in, rewrite, splat_value};
use crate::dispatch::STORED;
use tenon_ir::{Combiner, Generic, Loop, Target, Tensors};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-spread-channel-groups",
    "Reduce and broadcast groups of innermost channels by way of each channel",
    |module, _| {
        let target = Target::around(module);
        if target.vector_bytes == 0 || target.stages_operands > 0 {
            return Ok(());
        }
        rewrite(module, |b, op| {
            let generic = Generic::read(op).filter(has_result_for_each_step)?;
            let loops = ChannelLoops::read(&generic, &target)?;
            match generic.reduces() {
                true => loops.reduce(b, op, generic),
                false => loops.spread(b, op, generic),
            }
        })
    },
);

/// A group of so many vectors is a long enough run of memory by itself.
const LONG_GROUP_VECTORS: i64 = 4;
/// With fewer, the extra kernel takes longer than it saves.
const MIN_PIXELS: i64 = 32;
/// What a dynamic extent counts as: a batch alone is too few pixels, and a height and a width enough.
const DYNAMIC_EXTENT: i64 = 8;

/// The loops over the two innermost dimensions of an op's result, or of what it reduces.
struct ChannelLoops {
    group: usize,
    channel: usize,
    fills_vectors: bool,
}

impl ChannelLoops {
    fn read(generic: &Generic, target: &Target) -> Option<Self> {
        let (tensor, map) = match (generic.reduces(), &generic.inputs[..]) {
            (true, [input]) => input,
            (true, _) => return None,
            (false, _) => &generic.outputs[0],
        };
        let [.., group, channel] = map.selected()?[..] else {
            return None;
        };
        let (extents, lanes) = (
            generic.extents(),
            target.lanes(tensor.ty().element().bytes()),
        );
        let (groups, channels) = (extents[group]?, extents[channel]?);
        let is_short = groups > 1 && (2..LONG_GROUP_VECTORS * lanes).contains(&channels);
        (is_short && group != channel).then_some(Self {
            group,
            channel,
            fills_vectors: channels % lanes == 0,
        })
    }

    /// Whether the loops other than the channel's that `map` ignores have many points.
    fn has_pixels(&self, generic: &Generic, map: &AffineMap) -> bool {
        let extents = generic.extents().into_iter().enumerate();
        let ignored = extents.filter(|&(at, _)| at != self.channel && !map.uses(at));
        let extents = ignored.map(|(_, extent)| extent.unwrap_or(DYNAMIC_EXTENT));
        extents.fold(1, i64::saturating_mul) >= MIN_PIXELS
    }

    /// Whether `map` gives one element to each group, for many pixels.
    fn is_per_group(&self, generic: &Generic, map: &AffineMap) -> bool {
        map.uses(self.group) && !map.uses(self.channel) && self.has_pixels(generic, map)
    }

    fn reduce(&self, b: &Builder, op: Op, generic: Generic) -> Option<Vec<Value>> {
        let ([(init, map)], [combiner]) =
            (&generic.outputs[..], &Combiner::read_all(op.body(0))?[..])
        else {
            return None;
        };
        let identity = Combiner::identity(combiner.op.name(), init.ty().element())?;
        if !self.is_per_group(&generic, map) {
            return None;
        }
        let mut sizes = b.sizes(*init);
        sizes.push(generic.sizes(b)[self.channel]);
        let mut by_channel = generic.clone();
        by_channel.loops[self.channel] = Loop::Parallel;
        by_channel.outputs[0].0 = b.splat(b.constant(identity), &sizes);
        (by_channel.outputs[0].1.results).push(Affine::Dim(self.channel));
        let name = combiner.op.name();
        let partials = by_channel.build_around(b, op.regions()[0].take()).result(0);
        Some(vec![super::split::combine(
            b,
            partials,
            sizes.len() - 1,
            *init,
            name,
        )])
    }

    fn spread(&self, b: &Builder, op: Op, mut generic: Generic) -> Option<Vec<Value>> {
        // A broadcast is looked through from its user, and a vector within one group needs none.
        if self.fills_vectors || generic.inputs.len() < 2 {
            return None;
        }
        let mut has_changed = false;
        for at in 0..generic.inputs.len() {
            let (source, map) = broadcast_source(generic.inputs[at].clone());
            if !self.is_per_group(&generic, &map) {
                continue;
            }
            if let Some(value) = splat_value(source) {
                generic.inputs[at] = (
                    b.splat(b.constant(value), &[]),
                    AffineMap::new(map.dims, []),
                );
                has_changed = true;
                continue;
            }
            let is_outer = |&at: &usize| at != self.group && map.uses(at);
            let outer = (0..generic.loops.len()).filter(is_outer);
            let kept: Vec<_> = outer.chain([self.group, self.channel]).collect();
            let place = |at| match kept.contains(&at) {
                true => Affine::Dim(place_in(&kept, at)),
                false => Affine::Constant(0),
            };
            let from_kept = AffineMap::new(kept.len(), (0..generic.loops.len()).map(place));
            let all_sizes = generic.sizes(b);
            let sizes: Vec<_> = kept.iter().map(|&at| all_sizes[at]).collect();
            let spread = b.rearrange(source, map.after(&from_kept), &sizes);
            spread.producer()?.set_attr(STORED, b.unit_attr());
            generic.inputs[at] = (spread, AffineMap::select(generic.loops.len(), kept));
            has_changed = true;
        }
        has_changed.then(|| generic.build_around(b, op.regions()[0].take()).results())
    }
}
