//! The shape that tensors are broadcast to, where sizes are not known.
//!
//! Of two sizes that may differ, either may be 1. Their common size is then a new unknown, and both
//! tensors are read through a stride that is chosen at run time. That is right but slow, and it
//! spreads to all that follows.
//!
//! Often a later op settles it. When scores `[.., n]` are added to a mask `[.., m]`, and the sum is
//! multiplied with values `[n, ..]`, the call fails unless the common size is `n`. So the model is
//! translated again with that [`Foresight`], and only the mask is read through such a stride. Every
//! op of the outermost block runs, so the same calls fail as before, only sooner.

use super::dim::{DimId, Function};
use super::{Builder, Dim};
use std::collections::HashMap;

/// The place of an op, and how many sizes it has broadcast before.
type Site = (String, usize);

/// For some broadcasts, which of the two sizes the common one must be.
#[derive(Clone, Default, PartialEq)]
pub struct Foresight(HashMap<Site, usize>);

#[derive(Default)]
pub(super) struct Broadcasts {
    pub foresight: Foresight,
    counts: HashMap<String, usize>,
    /// The two sizes and the common one, of each broadcast that was left open.
    open: Vec<(Site, [DimId; 3])>,
}

impl Builder {
    /// [`Tensor::broadcast_to`](super::Tensor::broadcast_to) checks that each shape fits it.
    pub fn broadcast_shapes<'g>(&'g self, shapes: &[Vec<Dim<'g>>]) -> Vec<Dim<'g>> {
        let rank = shapes.iter().map(Vec::len).max().unwrap_or(0);
        let mut common = vec![self.dim(1); rank];
        for shape in shapes {
            for (common, &size) in common[rank - shape.len()..].iter_mut().zip(shape) {
                *common = self.broadcast([*common, size]);
            }
        }
        common
    }

    /// What the builder started with, and what the ops so far have settled.
    pub fn foresight(&self) -> Foresight {
        let broadcasts = self.broadcasts.borrow();
        let mut foresight = broadcasts.foresight.clone();
        for (site, sizes) in &broadcasts.open {
            let [left, right, common] = sizes.map(|id| self.dim_at(id));
            if let Some(side) = [left, right].iter().position(|&size| size == common) {
                foresight.0.insert(site.clone(), side);
            }
        }
        foresight
    }

    fn broadcast<'g>(&'g self, sizes: [Dim<'g>; 2]) -> Dim<'g> {
        let ([left, right], site) = (sizes, self.next_site());
        let message = "sizes {0} and {1} cannot be broadcast to each other";
        if left.absorbs(right) {
            return left;
        } else if right.absorbs(left) {
            return right;
        } else if left.is_cut_from(right) || (left.differs(1) && right.differs(1)) {
            return left.agree_or(right, message);
        } else if right.is_cut_from(left) {
            return right.agree_or(left, message);
        } else if let Some(&size) = sizes.iter().find(|size| size.differs(1)) {
            return size;
        }
        let (common, mut broadcasts) = (
            self.apply(Function::Broadcast, &sizes),
            self.broadcasts.borrow_mut(),
        );
        let Some(site) = site else {
            return common;
        };
        if let Some(&side) = broadcasts.foresight.0.get(&site) {
            return sizes[side];
        }
        broadcasts.open.push((site, [left.id, right.id, common.id]));
        common
    }

    fn next_site(&self) -> Option<Site> {
        if self.depth() > 1 {
            return None;
        }
        let place = self.places.borrow()[self.place.get()].clone();
        let mut broadcasts = self.broadcasts.borrow_mut();
        let count = broadcasts.counts.entry(place.clone()).or_default();
        *count += 1;
        Some((place, *count))
    }
}

impl Dim<'_> {
    /// Demands that it is 1 or `common`.
    pub fn require_broadcast(self, common: Self) {
        let message = "a size of {0} cannot be broadcast to {1}";
        if self == common || self.is(1) {
            return;
        }
        if self.differs(1) || common.is(1) {
            self.agree_or(common, message);
        } else {
            let fits = self.if_equal(1, common, self).to_tensor().eq(common);
            self.builder.require(fits, message, &[self, common]);
        }
    }

    /// Whether broadcasting it with `other` surely leaves it as it is.
    pub(super) fn absorbs(self, other: Self) -> bool {
        let (mut pending, mut seen) = (vec![self], Vec::new());
        while let Some(part) = pending.pop() {
            if part == other {
                return true;
            } else if !seen.contains(&part) {
                seen.push(part);
                pending.extend(part.operands_of(Function::Broadcast).unwrap_or_default());
            }
        }
        other.is(1)
    }

    /// Whether it is `min(whole, c)`, as a slice of a table of positions is. That is 1 just where
    /// `whole` is, so the two must be equal.
    fn is_cut_from(self, whole: Self) -> bool {
        let cuts = |size: Self, limit: Self| size == whole && limit.at_least(2);
        let operands = self.operands_of(Function::Min);
        operands.is_some_and(|both| cuts(both[0], both[1]) || cuts(both[1], both[0]))
    }
}
