//! Combines a scatter's updates in a wider float, where many may go to one place.
//!
//! The updates of one place are a running sum, as in a histogram, a sum by segments or the gradient
//! of a lookup. In `f32` a million times 0.1 comes to 100958, and in `bf16` a count stops at 256.
//! Where the indices lead is data, so the sum cannot be cut into runs as others are. Instead the
//! destination is converted to a wider float, updated, and rounded once.
//!
//! That takes two more passes over the destination. They are cheap where it is small beside the
//! updates. Otherwise the program first counts the updates of each place, and widens only if one
//! has too many:
//!
//! ```text
//! counts = a histogram of hash(indices)
//! if max(counts) <= 128:  scatter in place
//! else:                   convert, scatter, convert back
//! ```
//!
//! Places whose hashes collide are counted together, so a count is never too low.

use super::rewrite;
use crate::describe::describe;
use tenon_ir::{FEW_COLLISIONS, Generic, Loop, Scatter, Size, Target, Tensors};
use tenon_mlir::{Affine, AffineMap, Block, Builder, Mapping, Op, Pass, Scalar, Type, Value};

pub const PASS: Pass = Pass::new(
    "tenon-widen-scatters",
    "Combine a scatter's many updates in a wider float",
    |module, _| {
        // A backend that shares out reductions combines a scatter's updates as a tree, if they
        // commute.
        let has_trees = Target::around(module).splits_reductions > 0;
        if has_trees {
            rewrite(module, subtract_by_adding)?;
        }
        rewrite(module, |b, op| {
            let is_candidate = op.is("tenon.scatter") && op.attr(FEW_COLLISIONS).is_none();
            let scatter = (is_candidate && is_plain_arithmetic(op)).then(|| Scatter::read(op))?;
            let has_rows =
                |count: i64| scatter.indices.ty().shape()[0].is_none_or(|rows| rows > count);
            match op.result(0).ty().element().real().bytes() {
                ..4 if has_rows(FEW_NARROW_UPDATES) => Some(vec![widened(b, op, scatter, b.f32())]),
                4 if !has_trees && has_rows(FEW_UPDATES) => {
                    Some(vec![match is_small_destination(&scatter) {
                        true => widened(b, op, scatter, b.f64()),
                        false => widened_if_crowded(b, op, &scatter),
                    }])
                }
                _ => None,
            }
        })
    },
);

/// So many updates of one place lose less than 1e-5 in `f32`.
const FEW_UPDATES: i64 = 128;
/// So many lose a unit or two in the last place of a narrower float.
const FEW_NARROW_UPDATES: i64 = 4;
/// So many are converted in less time than the kernels that count take to start, so that is done for
/// any dynamic number of updates.
const FEW_PLACES: i64 = 4096;
/// The histogram has a bucket for so many rows. It then stays in a cache, and evenly spread rows
/// fill none by chance.
const ROWS_PER_BUCKET: i64 = 16;
/// 2^32 over the golden ratio, which spreads regular indices evenly.
const HASH_FACTOR: i64 = 0x9e37_79b1;

/// Whether a scatter has one destination, and a body that rounds and that means the same on any
/// type of float.
fn is_plain_arithmetic(op: Op) -> bool {
    let rounds = |inner: &Op| {
        matches!(
            inner.name(),
            "arith.addf" | "arith.subf" | "arith.mulf" | "arith.divf"
        )
    };
    let moves = |inner: &Op| matches!(inner.name(), "complex.create" | "complex.re" | "complex.im");
    let steps = op.body(0).inner_ops();
    op.result_count() == 1
        && op.captures().is_empty()
        && steps.iter().any(rounds)
        && steps.iter().all(|inner| rounds(inner) || moves(inner))
}

/// `old - new` as `old + -new`, which is the same number.
fn subtract_by_adding(b: &Builder, op: Op) -> Option<Vec<Value>> {
    let body = (op.is("tenon.scatter") && is_plain_arithmetic(op)).then(|| op.body(0))?;
    let [difference] = body.inner_ops()[..] else {
        return None;
    };
    if !difference.is("arith.subf")
        || difference.operands() != body.args()
        || body.yielded() != difference.results()
    {
        return None;
    }
    let scatter = Scatter::read(op);
    let negated = b.map(&scatter.updates, body.arg(0).ty(), |update| {
        (-b.scalar(update[0])).value
    });
    Some(
        Scatter {
            updates: vec![negated],
            ..scatter
        }
        .build(b, |old, new| vec![(b.scalar(old[0]) + new[0]).value]),
    )
}

/// Whether converting the destination costs less than counting the updates would.
fn is_small_destination(scatter: &Scatter) -> bool {
    let [places, rows] =
        [scatter.destinations[0], scatter.indices].map(|tensor| tensor.ty().element_count());
    let updates = scatter.updates[0].ty().element_count();
    let most = rows.zip(updates).map_or(FEW_PLACES, |(rows, updates)| {
        rows.max(updates / FEW_UPDATES)
    });
    places.is_some_and(|places| places <= most)
}

/// The result of the scatter `op` on the tensors of `scatter`, with `wide` for each real number in
/// between.
fn widened(b: &Builder, op: Op, scatter: Scatter, wide: Type) -> Value {
    tracing::debug!(
        "{} gets a version that combines its updates in {wide}",
        describe(op)
    );
    let convert = |tensor: Value, real: Type| {
        b.map(
            &[tensor],
            with_real(tensor.ty().element(), real),
            |element| match b.scalar(element[0]) {
                number if number.is_complex() => {
                    number
                        .real()
                        .to(real)
                        .with_imag(number.imag().to(real))
                        .value
                }
                number => number.to(real).value,
            },
        )
    };
    let [destination, updates] =
        [scatter.destinations[0], scatter.updates[0]].map(|tensor| convert(tensor, wide));
    let scatter = Scatter {
        destinations: vec![destination],
        updates: vec![updates],
        ..scatter
    };
    let result = scatter.build(b, |old, new| {
        retyped_body(b, op.body(0), [old[0], new[0]], wide)
    })[0];
    convert(result, op.result(0).ty().element().real())
}

fn with_real(element: Type, real: Type) -> Type {
    if element.is_complex() {
        real.complex()
    } else {
        real
    }
}

/// Copies a body that [`is_plain_arithmetic`], onto numbers of another width.
fn retyped_body(b: &Builder, body: Block, arguments: [Value; 2], real: Type) -> Vec<Value> {
    let mut mapping = Mapping::default();
    body.args()
        .into_iter()
        .zip(arguments)
        .for_each(|(old, new)| mapping.set(old, new));
    for step in body.inner_ops() {
        let result = b.copy(step, &mut mapping).result(0);
        result.set_type(with_real(result.ty(), real));
    }
    mapping.get_all(&body.yielded())
}

/// Each way is a loop of one trip or none, since a loop updates what it carries in place, and a
/// branch copies it.
fn widened_if_crowded(b: &Builder, op: Op, scatter: &Scatter) -> Value {
    let [places, rows] =
        [scatter.destinations[0], scatter.indices].map(|tensor| tensor.ty().element_count());
    let is_crowded = match places.zip(rows) {
        Some(_) => is_crowded(b, scatter),
        None => is_small_or_crowded(b, scatter),
    };
    let when = |condition: Scalar, destination: Value, update: &dyn Fn(Scatter) -> Value| {
        let limits = [b.idx(0), condition.select(b.idx(1), 0), b.idx(1)].map(|limit| limit.value);
        b.for_loop(limits, &[destination], |_, carried| {
            let destinations = vec![b.reshape(carried[0], &b.sizes(scatter.destinations[0]))];
            vec![update(Scatter {
                destinations,
                ..scatter.clone()
            })]
        })[0]
    };
    let as_written = |scatter: Scatter| {
        scatter.build(b, |old, new| b.inline(op.body(0), &[old, new].concat()))[0]
    };
    let updated = when(!is_crowded, scatter.destinations[0], &as_written);
    let updated = when(is_crowded, updated, &|scatter| {
        widened(b, op, scatter, b.f64())
    });
    b.reshape(updated, &b.sizes(scatter.destinations[0]))
}

/// With dynamic sizes, only the call shows whether the destination is too small to be worth counting.
fn is_small_or_crowded<'b>(b: &'b Builder, scatter: &Scatter) -> Scalar<'b> {
    let places = Size::product(b, &b.sizes(scatter.destinations[0])).scalar(b);
    let is_small = places.le(b.size(scatter.indices, 0).scalar(b).value);
    let answer = b.if_else(
        is_small.value,
        || vec![is_small.value],
        || vec![is_crowded(b, scatter).value],
    );
    b.scalar(answer[0])
}

/// Whether some place may get more than [`FEW_UPDATES`].
fn is_crowded<'b>(b: &'b Builder, scatter: &Scatter) -> Scalar<'b> {
    let rows = b.size(scatter.indices, 0);
    let word = b.int(32);
    let buckets = match rows {
        Size::Static(rows) => Size::Static(rows / ROWS_PER_BUCKET + 1),
        Size::Dynamic(rows) => Size::Dynamic((b.scalar(rows) / ROWS_PER_BUCKET + 1).value),
    };
    let keys = b.compute(
        scatter.columns(2, Affine::Dim(0)),
        &[rows, 1.into()],
        &[b.int(64)],
        |starts| {
            let mix =
                |hash: Scalar<'b>, &start: &Value| (hash + b.scalar(start).to(word)) * HASH_FACTOR;
            let hash = starts
                .iter()
                .fold(b.int_of(word, 0), mix)
                .unsigned()
                .to(b.int(64));
            // The high bits of the hash are the good ones.
            vec![((hash * buckets.scalar(b).to(b.int(64))) >> 32).value]
        },
    );

    let fill = |number: i64, sizes: &[Size]| b.splat(b.int_of(b.int(64), number).value, sizes);
    let destinations = vec![fill(0, &[buckets])];
    let updates = vec![fill(1, &[rows, 1.into()])];
    let histogram = Scatter {
        destinations,
        indices: keys[0],
        updates,
        dims: vec![0],
    };
    let counts = histogram.build(b, |old, new| vec![(b.scalar(old[0]) + new[0]).value]);
    let maximum = Generic {
        loops: vec![Loop::Reduction],
        inputs: vec![(counts[0], AffineMap::identity(1))],
        outputs: vec![(fill(0, &[]), AffineMap::new(1, []))],
    };
    let most = maximum.build(b, |count, most| vec![b.scalar(most[0]).max(count[0]).value]);

    // Windows with so many different starts may cover one place.
    let overlaps: Vec<_> = scatter
        .dims
        .iter()
        .map(|&dim| b.size(scatter.updates[0], dim + 1))
        .collect();
    (b.extract(most[0], &[]) * Size::product(b, &overlaps).scalar(b).to(b.int(64))).gt(FEW_UPDATES)
}
