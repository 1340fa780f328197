//! The steps of a split reduction that fill no whole part.
//!
//! They are the same reduction on slices of its inputs, and give the second stage its initial
//! values.

use crate::dispatch::Role;
use tenon_ir::{Generic, Size, Slice, Tensors};
use tenon_mlir::{Builder, Mapping, Op, Set, Value};

/// With more ops before a reduction, the earlier ones are stored for its parts and its rest.
const MAX_COPIED_OPS: usize = 64;

/// Whether the inputs can be sliced along a loop, which is not so for that of a window.
pub fn can_slice(generic: &Generic, at: usize) -> bool {
    let mut indices = generic.inputs.iter().flat_map(|(_, map)| &map.results);
    indices.all(|index| !index.uses(at) || index.as_dim() == Some(at))
}

/// The results of `op` for `len` steps of one loop, from `first` on.
pub fn reduce(
    b: &Builder,
    op: Op,
    whole: &Generic,
    at: usize,
    [first, len]: [Size; 2],
) -> Vec<Value> {
    let copies = copy_producers(b, op);
    let mut rest = whole.clone();
    for (input, map) in rest.inputs.iter_mut().filter(|(_, map)| map.uses(at)) {
        let mut slice = Slice::new(vec![Size::Static(0); map.results.len()], b.sizes(*input));
        for dim in (0..map.results.len()).filter(|&dim| map.results[dim].uses(at)) {
            (slice.offsets[dim], slice.sizes[dim]) = (first, len);
        }
        *input = slice.extract(b, copies.get(*input));
    }
    rest.build(b, |elements, accumulators| {
        b.inline(op.body(0), &[elements, accumulators].concat())
    })
}

/// Copies the ops without loops that only lead to `op`. Fusion gives such an op to one kernel, and
/// would else store it for two.
fn copy_producers(b: &Builder, op: Op) -> Mapping {
    let (mut chain, mut private) = (vec![op], Set::from_iter([op]));
    let mut next = 0;
    while let Some(&user) = chain.get(next).filter(|_| chain.len() < MAX_COPIED_OPS) {
        next += 1;
        for producer in user.operands().into_iter().filter_map(Value::producer) {
            let mut uses = producer.results().into_iter().flat_map(Value::uses);
            let is_private = matches!(Role::of(producer), Role::View | Role::Elementwise)
                && producer.block() == op.block()
                && uses.all(|usage| private.contains(&usage.op));
            if is_private && private.insert(producer) {
                chain.push(producer);
            }
        }
    }
    let mut copies = Mapping::default();
    // Each op was found after all its users.
    for &producer in chain[1..].iter().rev() {
        b.copy(producer, &mut copies);
    }
    copies
}
