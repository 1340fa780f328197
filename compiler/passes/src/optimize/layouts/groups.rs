//! Grouped convolutions whose groups have no more features than a vector has lanes.
//!
//! One loop over all features then fills the vectors, as in a depthwise convolution. With groups of 4:
//!
//! ```text
//! before    y[h, g, f] += x[h + r, g, c]     * w[g, f, c, r]
//! after     y[h, o]    += x[h + r, o / 4, c] * w[o, c, r]        o = 4 g + f
//! ```

use tenon_ir::{Generic, Loop, Size, Tensors};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Value};

/// The loops of a grouped convolution.
#[derive(Clone, Copy)]
pub(super) struct Groups {
    pub group: usize,
    /// Over the output features of one group.
    feature: usize,
    features: i64,
}

impl Groups {
    /// Those of a convolution whose image has its channels innermost.
    pub(super) fn read(generic: &Generic, feature: usize) -> Option<Self> {
        let [(_, image), (_, filter)] = &generic.inputs[..] else {
            return None;
        };
        let [.., Affine::Dim(group), Affine::Dim(channel)] = image.results[..] else {
            return None;
        };
        let is_grouped = generic.loops[group] == Loop::Parallel
            && generic.loops[channel] == Loop::Reduction
            && filter.uses(group);
        is_grouped.then_some(Self {
            group,
            feature,
            features: generic.extents()[feature]?,
        })
    }

    /// Whether a vector of so many `lanes` has whole groups, and `op` can be [joined](Self::join).
    pub(super) fn share_vectors(self, op: Op, generic: &Generic, lanes: i64) -> bool {
        let is_joinable = |(tensor, map): &(Value, AffineMap)| {
            let loops = map.selected().unwrap_or_default();
            let is_joined = |&&at: &&usize| at == self.group || at == self.feature;
            loops.iter().filter(is_joined).count() == 2
                && (self.place(map)).is_some_and(|dim| tensor.ty().shape()[dim].is_some())
        };
        // Narrower numbers have instructions of their own, for groups as they are.
        let is_wide = |(tensor, _): &(Value, AffineMap)| {
            let element = tensor.ty().element();
            element.is_float() && element.bytes() >= 4
        };
        lanes % self.features == 0
            && generic.operands().all(is_wide)
            && generic.outputs.len() == 1
            && generic.operands().skip(1).all(is_joinable)
            && op.find_all("linalg.index").is_empty()
    }

    /// The result of `generic`, which has the body of `op`, from one loop in place of the two.
    pub(super) fn join(self, b: &Builder, op: Op, mut generic: Generic) -> Value {
        let sizes = b.sizes(generic.outputs[0].0);
        generic.loops.remove(self.feature);
        let renumbered = |at: usize| Affine::Dim(at - usize::from(at > self.feature));
        let old_loops = |group: Affine| {
            let counters = (0..=generic.loops.len()).map(|at| match at {
                _ if at == self.group => group.clone(),
                _ => renumbered(at),
            });
            AffineMap::new(generic.loops.len(), counters)
        };
        let joined = renumbered(self.group);
        let for_image = old_loops(joined.clone().floor_div(self.features));
        let for_others = old_loops(joined);

        generic.inputs[0].1 = generic.inputs[0].1.after(&for_image);
        for (tensor, map) in generic.inputs[1..].iter_mut().chain(&mut generic.outputs) {
            let dim = self.place(map).expect("it is joinable");
            let mut sizes = b.sizes(*tensor);
            let all: Size = sizes[dim].times(b, self.features);
            sizes.splice(dim..dim + 2, [all]);
            map.results.remove(dim + 1);
            (*tensor, *map) = (b.reshape(*tensor, &sizes), map.after(&for_others));
        }
        let result = generic.build_around(b, op.regions()[0].take()).result(0);
        b.reshape(result, &sizes)
    }

    /// The dimension of the group, if that of the feature follows it.
    fn place(self, map: &AffineMap) -> Option<usize> {
        let pair = [self.group, self.feature].map(Affine::Dim);
        map.results.windows(2).position(|dims| dims == pair)
    }
}
