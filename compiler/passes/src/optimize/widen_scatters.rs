//! Adds up a scatter's many updates in a wider float.
//!
//! The updates that go to one place are a running sum, as in a histogram or a sum by segments. In `f32` a million times
//! 0.1 comes to 100958, and in `bf16` a count stops at 256. Where the indices lead is data, so the sum cannot be cut into
//! runs as others are. Instead the destination is converted to a wider float, updated, and rounded once.
//!
//! That takes two passes over the destination, so it is left out where that is large beside the updates. The scatter
//! then stays in place, and most places get few updates.

use super::{rewrite, splat_value};
use tenon_ir::{Scatter, Target, Tensors};
use tenon_mlir::{Op, Pass, Type};

pub const PASS: Pass =
    Pass::new("tenon-widen-scatters", "Add up a scatter's many updates in a wider float", |module, _| {
        let target = Target::around(module);
        rewrite(module, |b, op| {
            let scatter = (op.is("tenon.scatter") && only_adds(op)).then(|| Scatter::read(op))?;
            let element = op.result(0).ty().element();
            let wide = wider_type(&scatter, element, &target)?;
            let convert = |tensor, ty: Type| b.map(&[tensor], ty, |x| b.scalar(x[0]).to(ty).value);
            let destinations = vec![convert(scatter.destinations[0], wide)];
            let updates = vec![convert(scatter.updates[0], wide)];
            let widened = Scatter { destinations, updates, ..scatter };
            let sums = widened.build(b, |old, new| vec![(b.scalar(old[0]) + new[0]).value]);
            Some(vec![convert(sums[0], element)])
        })
    });

/// So many updates of one place lose less than 1e-5 in `f32`.
const FEW_UPDATES: i64 = 128;
/// With fewer updates for each place on average, doubling the destination's size costs much and gains little.
const CROWDED: i64 = 16;
/// A destination of so many elements is converted in about the time of a few launches.
const SMALL_DESTINATION: i64 = 1 << 14;

fn only_adds(op: Op) -> bool {
    let body = op.body(0);
    let ([sum], &[old, new]) = (&body.inner_ops()[..], &body.args()[..]) else { return false };
    sum.is("arith.addf")
        && body.yielded() == sum.results()
        && [[old, new], [new, old]].iter().any(|x| sum.operands() == x)
}

fn wider_type(scatter: &Scatter, element: Type, target: &Target) -> Option<Type> {
    let (ctx, destination, updates) = (element.ctx(), scatter.destinations[0], scatter.updates[0].ty());
    let has_rows = |count: i64| updates.shape()[0].is_none_or(|rows| rows > count);
    let has_updates = |per_place: i64| match (destination.ty().element_count(), updates.element_count()) {
        (Some(places), Some(updates)) => places <= updates / per_place,
        (Some(places), None) => places <= SMALL_DESTINATION,
        (None, _) => false,
    };
    // What is filled anew costs a pass anyway.
    let is_filled = splat_value(destination).is_some();
    let is_dynamic = destination.ty().element_count().and(updates.element_count()).is_none();
    match element.bytes() {
        ..4 => (has_rows(1) && (has_updates(1) || is_filled)).then(|| ctx.f32()),
        // A backend that shares out reductions combines a scatter's updates as a tree too.
        4 if target.splits_reductions == 0 => {
            (has_rows(FEW_UPDATES) && (has_updates(CROWDED) || (is_filled && is_dynamic))).then(|| ctx.f64())
        }
        _ => None,
    }
}
