//! The pass that makes each stage a kernel of its own, which takes only what it uses, and launches
//! them in order.

use crate::Gpu;
use crate::kernel::{THREADS, is_written};
use crate::stages::{DOUBLING, REPEATS, SCRATCH, WORKGROUPS};
use tenon_ir::{Kernel, Launch, Size};
use tenon_mlir::{Affine, AffineMap, Attr, Builder, Map, Op, Pass, Scalar, TypeKind, Value};

pub const PASS: Pass = Pass::new(
    "tenon-gpu-launch-stages",
    "Make each stage a kernel that the host program launches",
    |module, _| {
        if Gpu::around(module).is_some() {
            run(module);
        }
        Ok(())
    },
);

/// A kernel that has been taken apart.
struct Parts {
    scratch_bytes: Vec<Affine>,
    stages: Vec<Stage>,
}

struct Stage {
    name: String,
    /// The positions of the buffers that it uses, each with whether it writes that.
    buffers: Vec<(usize, bool)>,
    /// The positions of the scalars that it uses. The number of the repetition comes after the
    /// kernel's own.
    scalars: Vec<usize>,
    doubling: Option<AffineMap>,
    repeats: Option<AffineMap>,
}

fn run(module: Op) {
    let staged = Kernel::all(module)
        .into_iter()
        .filter(|kernel| kernel.0.attr(SCRATCH).is_some());
    let kernels: Map<_, _> = staged
        .map(|kernel| (kernel.name(), take_apart(kernel)))
        .collect();
    let functions = module
        .body(0)
        .ops()
        .into_iter()
        .filter(|op| op.is("func.func"));
    for launch in functions.flat_map(|function| function.find_all("tenon.launch")) {
        if let Some(parts) = launch
            .attr("kernel")
            .and_then(Attr::as_symbol)
            .and_then(|name| kernels.get(name))
        {
            launch_all(launch, parts);
            launch.erase();
        }
    }
}

fn take_apart(kernel: Kernel) -> Parts {
    let (b, functions) = (Builder::before(kernel.0), kernel.0.body(0).ops());
    let (kind, number) = kernel
        .name()
        .rsplit_once('_')
        .unwrap_or((kernel.name(), "0"));
    let mut stages: Vec<Stage> = Vec::new();
    for &function in &functions {
        let label = function
            .symbol()
            .and_then(|name| name.rsplit_once('_'))
            .map_or("stage", |parts| parts.0);
        let mut label = label.to_owned();
        while stages
            .iter()
            .any(|stage| stage.name == format!("{kind}_{label}_{number}"))
        {
            label += "_again";
        }
        let name = if functions.len() == 1 {
            kernel.name().into()
        } else {
            format!("{kind}_{label}_{number}")
        };
        let region = b.region(&[], |_| _ = b.insert(function));
        let own = Kernel(
            b.op("builtin.module")
                .attr("sym_name", b.string_attr(&name))
                .region(region)
                .build(),
        );
        if stages.is_empty() {
            own.set_cost(kernel.cost().0 as i64, kernel.cost().1 as i64);
            for (topic, text) in kernel.explanation() {
                own.explain(topic, || text.into());
            }
        } else {
            own.explain("stage", || format!("continues {}", stages[0].name));
        }
        stages.push(make_kernel(own, function, name));
    }
    let scratch_bytes = kernel
        .0
        .attr(SCRATCH)
        .and_then(Attr::as_map)
        .map_or(Vec::new(), |map| map.results);
    kernel.0.erase();
    Parts {
        scratch_bytes,
        stages,
    }
}

/// Drops the arguments that a stage does not use, and says how it is launched.
fn make_kernel(kernel: Kernel, function: Op, name: String) -> Stage {
    let (ctx, body) = (function.ctx(), function.body(0));
    let take = |name| function.attr(name).inspect(|_| function.remove_attr(name));
    let grid = take(WORKGROUPS)
        .and_then(Attr::as_map)
        .expect("a stage has workgroups");
    kernel
        .0
        .set_attr(THREADS, take(THREADS).expect("a stage has threads"));

    let args = body.args();
    let count = args
        .iter()
        .take_while(|arg| arg.ty().kind() == TypeKind::MemRef)
        .count();
    let buffers: Vec<_> = (0..count)
        .filter(|&at| args[at].is_used())
        .map(|at| (at, is_written(args[at])))
        .collect();
    let is_needed = |&at: &usize| args[count + at].is_used() || has_symbol(&grid.results[0], at);
    let scalars: Vec<_> = (0..grid.symbols).filter(is_needed).collect();
    for at in (0..args.len() - 2).rev() {
        if !at
            .checked_sub(count)
            .map_or(args[at].is_used(), |scalar| scalars.contains(&scalar))
        {
            body.erase_arg(at);
        }
    }
    let types: Vec<_> = body.args().into_iter().map(Value::ty).collect();
    function.set_attr("function_type", ctx.function(&types, &[]).attr());
    function.set_attr("sym_name", ctx.string_attr(&name));

    let workgroups = renumbered(&grid.results[0], &scalars);
    kernel.set_launch(
        scalars.len(),
        Launch {
            grid: [workgroups, 1.into(), 1.into()],
            scratch_bytes: 0.into(),
        },
    );
    let [doubling, repeats] = [DOUBLING, REPEATS].map(|name| take(name).and_then(Attr::as_map));
    Stage {
        name,
        buffers,
        scalars,
        doubling,
        repeats,
    }
}

/// Launches the stages before `launch`, on its operands and on new scratch buffers.
fn launch_all(launch: Op, parts: &Parts) {
    let b = Builder::before(launch);
    let (count, operands) = (
        launch
            .attr("writes")
            .and_then(Attr::as_ints)
            .map_or(0, |own| own.len()),
        launch.operands(),
    );
    let mut buffers: Vec<_> = (0..count)
        .map(|at| Some((operands[at], operands[count + at])))
        .collect();
    let scalars = &operands[2 * count..];
    for bytes in &parts.scratch_bytes {
        let is_used = parts
            .stages
            .iter()
            .flat_map(|stage| &stage.buffers)
            .any(|own| own.0 == buffers.len());
        buffers.push(is_used.then(|| allocate(&b, bytes, scalars)));
    }

    let updates = launch
        .attr("updates")
        .and_then(Attr::as_ints)
        .unwrap_or_default();
    for stages in parts
        .stages
        .chunk_by(|first, second| first.repeats.is_some() && second.repeats.is_some())
    {
        let once = |repetition: Size| {
            stages
                .iter()
                .for_each(|stage| stage.launch(&b, &buffers, &updates, scalars, repetition));
        };
        match [&stages[0].doubling, &stages[0].repeats]
            .map(|map| map.as_ref().map_or(&[][..], |map| &map.results))
        {
            [&[Affine::Constant(first), Affine::Constant(limit)], _] => {
                (0..)
                    .take_while(|n| first << n < limit)
                    .for_each(|n| once(n.into()));
            }
            [[first, limit], _] => {
                let [first, limit] = [first, limit].map(|own| evaluate(&b, own, scalars));
                let repeat = |n: &[Value]| {
                    once(n[0].into());
                    vec![(b.scalar(n[0]) + 1).value]
                };
                b.while_loop(
                    &[b.idx(0).value],
                    |n| (first << n[0]).lt(limit).value,
                    repeat,
                );
            }
            [_, &[Affine::Constant(count)]] => (0..count).for_each(|n| once(n.into())),
            [_, [count]] => {
                b.for_loop(
                    [b.idx(0), evaluate(&b, count, scalars), b.idx(1)].map(|own| own.value),
                    &[],
                    |n, _| {
                        once(n.into());
                        Vec::new()
                    },
                );
            }
            _ => once(0.into()),
        }
    }
}

impl Stage {
    /// `buffers` has each one that a stage uses, with its size. Those at `updates` are updated in
    /// place.
    fn launch(
        &self,
        b: &Builder,
        buffers: &[Option<(Value, Value)>],
        updates: &[i64],
        scalars: &[Value],
        repetition: Size,
    ) {
        let (own, bytes): (Vec<_>, Vec<_>) =
            self.buffers.iter().filter_map(|own| buffers[own.0]).unzip();
        let scalar = |&at: &usize| {
            scalars
                .get(at)
                .copied()
                .unwrap_or_else(|| repetition.scalar(b).value)
        };
        let (scalars, writes): (Vec<_>, Vec<_>) = (
            self.scalars.iter().map(scalar).collect(),
            self.buffers.iter().map(|own| own.1).collect(),
        );
        let op = b
            .op("tenon.launch")
            .operands(&own)
            .operands(&bytes)
            .operands(&scalars);
        let is_updated = |own: &&(usize, bool)| own.1 && updates.contains(&(own.0 as i64));
        let updates: Vec<_> = (0..)
            .zip(&self.buffers)
            .filter(|(_, own)| is_updated(own))
            .map(|(at, _)| at)
            .collect();
        let op = op.attrs(
            (!updates.is_empty())
                .then(|| ("updates", b.i64s_attr(&updates)))
                .as_slice(),
        );
        op.attr("kernel", b.symbol_attr(&self.name))
            .attr("writes", b.bools_attr(&writes))
            .build();
    }
}

/// A new buffer and its size.
fn allocate(b: &Builder, bytes: &Affine, scalars: &[Value]) -> (Value, Value) {
    let (op, size) = (b.op("tenon.allocate"), evaluate(b, bytes, scalars).value);
    if let Affine::Constant(bytes) = bytes {
        return (
            op.attr("bytes", b.i64_attr(*bytes))
                .value(b.int(8).buffer()),
            size,
        );
    }
    let buffer = op.value(b.int(8).buffer());
    b.effect("tenon.resize", &[buffer, size]);
    (buffer, size)
}

/// An expression as arithmetic on the host.
fn evaluate<'b>(b: &'b Builder, affine: &Affine, scalars: &[Value]) -> Scalar<'b> {
    let Some([left, right]) =
        operands(affine).map(|both| both.map(|own| evaluate(b, own, scalars)))
    else {
        return match affine {
            Affine::Symbol(at) => b.scalar(scalars[*at]),
            Affine::Constant(value) => b.idx(*value),
            _ => unreachable!("a launch has no dimensions"),
        };
    };
    // floor(x / d) = ~(~x / d) for a negative x.
    let floor = |x: Scalar<'b>| ((x ^ (x >> 63)) / right.max(1)) ^ (x >> 63);
    match affine {
        Affine::Add(..) => left + right,
        Affine::Mul(..) => left * right,
        Affine::FloorDiv(..) => floor(left),
        Affine::CeilDiv(..) => floor(left + right - 1),
        _ => left - floor(left) * right,
    }
}

fn operands(affine: &Affine) -> Option<[&Affine; 2]> {
    use Affine::{Add, CeilDiv, FloorDiv, Mod, Mul};
    match affine {
        Add(x, y) | Mul(x, y) | FloorDiv(x, y) | CeilDiv(x, y) | Mod(x, y) => Some([x, y]),
        _ => None,
    }
}

fn has_symbol(affine: &Affine, symbol: usize) -> bool {
    *affine == Affine::Symbol(symbol)
        || operands(affine)
            .into_iter()
            .flatten()
            .any(|own| has_symbol(own, symbol))
}

/// An expression over only the symbols that are `kept`.
fn renumbered(affine: &Affine, kept: &[usize]) -> Affine {
    let go = |part: &Affine| Box::new(renumbered(part, kept));
    match affine {
        Affine::Symbol(at) => Affine::Symbol(kept.partition_point(|own| own < at)),
        Affine::Add(x, y) => Affine::Add(go(x), go(y)),
        Affine::Mul(x, y) => Affine::Mul(go(x), go(y)),
        Affine::FloorDiv(x, y) => Affine::FloorDiv(go(x), go(y)),
        Affine::CeilDiv(x, y) => Affine::CeilDiv(go(x), go(y)),
        Affine::Mod(x, y) => Affine::Mod(go(x), go(y)),
        Affine::Constant(_) | Affine::Dim(_) => affine.clone(),
    }
}
