//! The pass that makes each stage a kernel of its own, which takes only what it uses, and
//! launches them in order.
//!
//! A sum in two stages, `reduce_3(x, y)`, so becomes `reduce_parts_3(x, scratch)` and
//! `reduce_rows_3(y, scratch)`. The scratch is an ordinary buffer of the host program, so backends
//! and drivers need to know nothing of stages.

mod affine;
mod host;

use crate::Gpu;
use crate::kernel::{THREADS, is_written};
use crate::stages::{DOUBLING, REPEATS, SCRATCH, WORKGROUPS};
use affine::{has_symbol, renumbered};
use tenon_ir::{Kernel, Launch};
use tenon_mlir::{Affine, Attr, Builder, Map, Op, Pass, TypeKind, Value};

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
struct Staged {
    scratch_bytes: Vec<Affine>,
    stages: Vec<Stage>,
}

struct Stage {
    name: String,
    buffers: Vec<UsedBuffer>,
    /// The positions of the scalars that it uses. The number of the repetition comes after the
    /// kernel's own.
    scalars: Vec<usize>,
    repetition: Repetition,
}

struct UsedBuffer {
    /// Among the kernel's bindings and scratch buffers.
    position: usize,
    is_written: bool,
}

/// How often a stage is launched.
enum Repetition {
    Once,
    /// So many times, together with the stages next to it that are counted too.
    Counted(Affine),
    /// Once for each `n` from zero on for which `first << n` is below `limit`.
    Doubling {
        first: Affine,
        limit: Affine,
    },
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
        if let Some(kernel) = launch
            .attr("kernel")
            .and_then(Attr::as_symbol)
            .and_then(|name| kernels.get(name))
        {
            host::launch_stages(launch, kernel);
            launch.erase();
        }
    }
}

fn take_apart(kernel: Kernel) -> Staged {
    let b = Builder::before(kernel.0);
    let functions = kernel.0.body(0).ops();
    let (kind, number) = kernel
        .name()
        .rsplit_once('_')
        .unwrap_or((kernel.name(), "0"));
    let mut stages: Vec<Stage> = Vec::new();
    for &function in &functions {
        let label = function
            .symbol()
            .and_then(|name| name.rsplit_once('_'))
            .map_or("stage", |(label, _)| label);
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
        let stage_kernel = Kernel(
            b.op("builtin.module")
                .attr("sym_name", b.string_attr(&name))
                .region(region)
                .build(),
        );
        if stages.is_empty() {
            stage_kernel.set_cost(kernel.cost().0 as i64, kernel.cost().1 as i64);
            for (topic, text) in kernel.explanation() {
                stage_kernel.explain(topic, || text.into());
            }
        } else {
            stage_kernel.explain("stage", || format!("continues {}", stages[0].name));
        }
        stages.push(make_kernel(stage_kernel, function, name));
    }
    let scratch_bytes = kernel
        .0
        .attr(SCRATCH)
        .and_then(Attr::as_map)
        .map_or(Vec::new(), |map| map.results);
    kernel.0.erase();
    Staged {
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
    let buffer_count = args
        .iter()
        .take_while(|arg| arg.ty().kind() == TypeKind::MemRef)
        .count();
    let (buffer_args, scalar_args) = args.split_at(buffer_count);
    let used_buffer = |(position, &arg): (usize, &Value)| {
        arg.is_used().then(|| UsedBuffer {
            position,
            is_written: is_written(arg),
        })
    };
    let buffers: Vec<_> = buffer_args
        .iter()
        .enumerate()
        .filter_map(used_buffer)
        .collect();
    let is_needed = |&at: &usize| scalar_args[at].is_used() || has_symbol(&grid.results[0], at);
    let scalars: Vec<_> = (0..grid.symbols).filter(is_needed).collect();
    // The numbers of the workgroup and the thread come last, and always stay.
    for at in (0..grid.symbols).rev().filter(|at| !scalars.contains(at)) {
        body.erase_arg(buffer_count + at);
    }
    for at in (0..buffer_count)
        .rev()
        .filter(|&at| !buffer_args[at].is_used())
    {
        body.erase_arg(at);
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
    let sizes = |name| Some(take(name)?.as_map()?.results);
    let repetition = match (sizes(DOUBLING).as_deref(), sizes(REPEATS).as_deref()) {
        (Some([first, limit]), _) => Repetition::Doubling {
            first: first.clone(),
            limit: limit.clone(),
        },
        (_, Some([count])) => Repetition::Counted(count.clone()),
        _ => Repetition::Once,
    };
    Stage {
        name,
        buffers,
        scalars,
        repetition,
    }
}
