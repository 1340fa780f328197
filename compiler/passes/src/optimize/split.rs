//! Splits a long reduction with few results in two, so that its first stage can be shared between
//! threads.
//!
//! The number of parts follows from the shape alone, so the order of accumulation is the same on
//! any number of threads.

use super::rewrite;
use tenon_ir::{Combiner, Generic, Loop, Size, Target, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-split-reductions",
    "Split long reductions with few results into two stages",
    |module, _| {
        let target = Target::around(module);
        if target.splits_reductions > 0 {
            return Ok(());
        }
        rewrite(module, |b, op| {
            let generic = Generic::read(op).filter(Generic::reduces)?;
            let combiners = Combiner::read_all(op.body(0))
                .filter(|_| op.find_all("linalg.index").is_empty())?;
            let (at, parts) = choose(op, &generic, &target)?;
            Some(split(b, op, generic, &combiners, at, parts))
        })
    },
);

const MOST_PARTS: i64 = 16;
/// A few cores use up the bandwidth of memory.
const STREAMED_PARTS: i64 = 8;

/// The loop to split, and the number of parts.
fn choose(op: Op, generic: &Generic, target: &Target) -> Option<(usize, i64)> {
    let extents: Vec<_> = generic.extents().into_iter().collect::<Option<_>>()?;
    let count = |kind| {
        generic
            .loops_of(kind)
            .into_iter()
            .try_fold(1i64, |count, at| count.checked_mul(extents[at]))
    };
    let (results, depth) = (count(Loop::Parallel)?, count(Loop::Reduction)?);
    let lanes = target.lanes(op.result(0).ty().element().bytes());

    // Results along the innermost dimension of an input are shared out in register tiles, and
    // others one at a time.
    let is_innermost = |at: usize| {
        generic
            .inputs
            .iter()
            .any(|(_, map)| map.results.last() == Some(&Affine::Dim(at)))
    };
    let by_tiles = generic
        .loops_of(Loop::Parallel)
        .into_iter()
        .any(|at| extents[at] > 1 && is_innermost(at));
    let rows = if generic.inputs.len() > 1 {
        target.tile_rows
    } else {
        2
    };
    let tiles = if by_tiles {
        results / (rows * target.panel_vectors * lanes).max(1)
    } else {
        results
    };
    let worth = results.saturating_mul(depth) / lanes / target.tile_work.max(1) / 2;

    // A large matrix that is used once is bound by memory, which is read fastest in whole rows.
    let (largest, map) = generic
        .inputs
        .iter()
        .rev()
        .max_by_key(|(input, _)| input.ty().element_count())?;
    let columns = map
        .selected()
        .and_then(|loops| loops.last().copied())
        .filter(|&at| generic.loops[at] == Loop::Parallel);
    let bytes = largest.ty().element_count()? * largest.ty().element().bytes() as i64;
    let streams = columns.is_some_and(|at| results <= target.tile_rows * extents[at])
        && bytes >= 4 * target.far_cache_bytes
        && depth >= 32 * STREAMED_PARTS;
    let most = match streams {
        true => STREAMED_PARTS,
        false if tiles < MOST_PARTS / 2 && depth >= 64 * MOST_PARTS => worth.min(MOST_PARTS),
        false => return None,
    };
    // Parts are taken along that input's outermost dimension that divides, so that each is a run of
    // memory.
    let loops = map
        .results
        .iter()
        .filter_map(Affine::as_dim)
        .chain(0..extents.len());
    let parts = |at: usize| {
        (2..=most)
            .rev()
            .find(|parts| extents[at] % parts == 0)
            .filter(|_| target.tile_work > 0)
    };
    loops
        .filter(|&at| generic.loops[at] == Loop::Reduction)
        .find_map(|at| Some((at, parts(at)?)))
}

fn split(
    b: &Builder,
    op: Op,
    whole: Generic,
    combiners: &[Combiner],
    at: usize,
    parts: i64,
) -> Vec<Value> {
    let (part, each) = (whole.loops.len(), whole.extents()[at].unwrap_or(0) / parts);
    let index = |own| {
        if own == at {
            Affine::Dim(part) * each + Affine::Dim(at)
        } else {
            Affine::Dim(own)
        }
    };
    let in_part = AffineMap::new(part + 1, (0..part).map(index));
    let mut inputs: Vec<_> = whole
        .inputs
        .iter()
        .map(|(input, map)| (*input, map.after(&in_part)))
        .collect();
    inputs.push((
        b.empty(b.bool(), &static_sizes(&[each])),
        AffineMap::select(part + 1, [at]),
    ));

    let partial = |((output, map), combiner): (&(Value, AffineMap), &Combiner)| {
        let identity = Combiner::identity(combiner.op.name(), output.ty().element())
            .expect("a combiner has an identity");
        let sizes = [vec![Size::Static(parts)], b.sizes(*output)].concat();
        (
            b.splat(b.constant(identity), &sizes),
            AffineMap::new(part + 1, [&[Affine::Dim(part)], &map.results[..]].concat()),
        )
    };
    let outputs = whole.outputs.iter().zip(combiners).map(partial).collect();
    let first = Generic {
        loops: [&whole.loops[..], &[Loop::Parallel]].concat(),
        inputs,
        outputs,
    };
    let partials = first.build(b, |inputs, outputs| {
        b.inline(op.body(0), &[&inputs[..inputs.len() - 1], outputs].concat())
    });

    let finish = |((partial, (output, _)), combiner): ((Value, &(Value, AffineMap)), &Combiner)| {
        let rank = partial.ty().rank();
        let loops = (0..rank)
            .map(|at| {
                if at == 0 {
                    Loop::Reduction
                } else {
                    Loop::Parallel
                }
            })
            .collect();
        let (inputs, outputs) = (
            vec![(partial, AffineMap::identity(rank))],
            vec![(*output, AffineMap::select(rank, 1..rank))],
        );
        Generic {
            loops,
            inputs,
            outputs,
        }
        .build(b, |x, sum| {
            vec![b.apply(combiner.op.name(), &[sum[0], x[0]], x[0].ty())]
        })[0]
    };
    partials
        .into_iter()
        .zip(&whole.outputs)
        .zip(combiners)
        .map(finish)
        .collect()
}
