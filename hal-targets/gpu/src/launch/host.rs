//! The host program's side of a kernel with stages: it allocates the scratch buffers, and launches
//! the stages in order. A repetition whose count is static is unrolled, and any other is a loop.

use super::affine::evaluate;
use super::{Repetition, Stage, Staged};
use tenon_ir::Size;
use tenon_mlir::{Affine, Attr, Builder, Op, Value};

/// A buffer of the host program.
#[derive(Clone, Copy)]
struct HostBuffer {
    buffer: Value,
    bytes: Value,
}

/// What one launch of the whole kernel gives to its stages.
struct Arguments<'a> {
    /// The bindings and then the scratch buffers, but for those that no stage uses.
    buffers: Vec<Option<HostBuffer>>,
    /// The positions of those that are updated in place.
    updates: Vec<i64>,
    scalars: &'a [Value],
}

/// Launches the stages before `launch`, on its operands and on new scratch buffers.
pub(super) fn launch_stages(launch: Op, kernel: &Staged) {
    let b = Builder::before(launch);
    let list = |name| {
        launch
            .attr(name)
            .and_then(Attr::as_ints)
            .unwrap_or_default()
    };
    let operands = launch.operands();
    let (bindings, rest) = operands.split_at(list("writes").len());
    let (sizes, scalars) = rest.split_at(bindings.len());
    let binding = |(&buffer, &bytes)| Some(HostBuffer { buffer, bytes });
    let mut buffers: Vec<_> = bindings.iter().zip(sizes).map(binding).collect();
    for bytes in &kernel.scratch_bytes {
        let mut uses = kernel.stages.iter().flat_map(|stage| &stage.buffers);
        let is_used = uses.any(|used| used.position == buffers.len());
        buffers.push(is_used.then(|| allocate(&b, bytes, scalars)));
    }
    let arguments = Arguments {
        buffers,
        updates: list("updates"),
        scalars,
    };

    let is_counted = |stage: &Stage| matches!(stage.repetition, Repetition::Counted(_));
    for stages in kernel
        .stages
        .chunk_by(|x, y| is_counted(x) && is_counted(y))
    {
        repeat(&b, &stages[0].repetition, scalars, |turn| {
            for stage in stages {
                launch_stage(&b, stage, &arguments, turn);
            }
        });
    }
}

/// Builds `body` for each turn of a repetition.
fn repeat(b: &Builder, repetition: &Repetition, scalars: &[Value], body: impl Fn(Size)) {
    match repetition {
        Repetition::Once => body(0.into()),
        Repetition::Counted(Affine::Constant(count)) => {
            (0..*count).for_each(|turn| body(turn.into()))
        }
        Repetition::Counted(count) => {
            let limits = [b.idx(0), evaluate(b, count, scalars), b.idx(1)];
            b.for_loop(limits.map(|limit| limit.value), &[], |turn, _| {
                body(turn.into());
                Vec::new()
            });
        }
        Repetition::Doubling {
            first: Affine::Constant(first),
            limit: Affine::Constant(limit),
        } => (0..)
            .take_while(|turn| first << turn < *limit)
            .for_each(|turn| body(turn.into())),
        Repetition::Doubling { first, limit } => {
            let [first, limit] = [first, limit].map(|size| evaluate(b, size, scalars));
            let is_below = |turn: &[Value]| (first << turn[0]).lt(limit).value;
            b.while_loop(&[b.idx(0).value], is_below, |turn| {
                body(turn[0].into());
                vec![(b.scalar(turn[0]) + 1).value]
            });
        }
    }
}

fn launch_stage(b: &Builder, stage: &Stage, arguments: &Arguments, turn: Size) {
    let (buffers, sizes): (Vec<_>, Vec<_>) = stage
        .buffers
        .iter()
        .filter_map(|used| arguments.buffers[used.position])
        .map(|HostBuffer { buffer, bytes }| (buffer, bytes))
        .unzip();
    let scalar = |&position: &usize| match arguments.scalars.get(position) {
        Some(&scalar) => scalar,
        None => turn.scalar(b).value,
    };
    let scalars: Vec<_> = stage.scalars.iter().map(scalar).collect();
    let writes: Vec<_> = stage.buffers.iter().map(|used| used.is_written).collect();
    let updates: Vec<_> = (0..)
        .zip(&stage.buffers)
        .filter(|(_, used)| used.is_written && arguments.updates.contains(&(used.position as i64)))
        .map(|(position, _)| position)
        .collect();

    let mut op = b
        .op("tenon.launch")
        .operands(&[buffers, sizes, scalars].concat())
        .attr("kernel", b.symbol_attr(&stage.name))
        .attr("writes", b.bools_attr(&writes));
    if !updates.is_empty() {
        op = op.attr("updates", b.i64s_attr(&updates));
    }
    op.build();
}

fn allocate(b: &Builder, size: &Affine, scalars: &[Value]) -> HostBuffer {
    let op = b.op("tenon.allocate");
    let bytes = evaluate(b, size, scalars).value;
    let buffer = if let Affine::Constant(size) = size {
        op.attr("bytes", b.i64_attr(*size)).value(b.int(8).buffer())
    } else {
        let buffer = op.value(b.int(8).buffer());
        b.effect("tenon.resize", &[buffer, bytes]);
        buffer
    };
    HostBuffer { buffer, bytes }
}
