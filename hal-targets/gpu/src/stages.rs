//! A kernel as launches in order, with scratch buffers between them that the whole device sees.
//!
//! Each stage is a function in the kernel's module. It takes buffers, the kernel's scalars, the
//! number of its repetition, its workgroup's and its thread's.

use crate::Gpu;
use crate::kernel::THREADS;
use crate::rounding::Rounding;
use crate::thread::Workgroup;
use crate::tilings::Tilings;
use std::rc::Rc;
use tenon_codegen::INNER_LOOPS;
use tenon_codegen::emit::{Emitter, storage_type};
use tenon_codegen::formula::{Buffer, Formula};
use tenon_index::{Index, Var, product, unflatten};
use tenon_ir::{Kernel, Target};
use tenon_mlir::{Affine, AffineMap, Builder, Error, Map, Op, Result, Type};

/// The attribute of a kernel with stages. It maps the scalars to the bytes of each buffer after the
/// bindings.
pub const SCRATCH: &str = "tenon.scratch";
/// The attribute of a stage that maps the scalars and its repetition to its number of workgroups.
pub const WORKGROUPS: &str = "tenon.workgroups";
/// The attribute of a stage that is repeated. It maps the scalars to a number that doubles after
/// each repetition, and to the limit that this stays below.
pub const DOUBLING: &str = "tenon.doubling";

/// The attribute of neighbouring stages that are repeated together. It maps the scalars to how
/// often.
pub const REPEATS: &str = "tenon.repeats";

/// The threads of an ordinary workgroup: enough to hide latency, and few enough for several on a
/// multiprocessor.
const USUAL_THREADS: i64 = 256;

/// The stages of one kernel, as they are being built.
pub struct Stages {
    pub f: Formula,
    pub gpu: Gpu,
    /// Whether accumulations must keep the program's order.
    pub is_plain: bool,
    /// The counters over the parts of split reductions. Such a counter is short, even where its
    /// extent is dynamic.
    pub part_counters: Vec<Var>,
    pub rounding: Rounding,
    pub tilings: Rc<Tilings>,
    kernel: Kernel,
    /// The function that the stages replace. They are built before it.
    source: Op,
    scalars: Vec<Var>,
    /// How many of the formula's buffers are the kernel's own. The rest are scratch.
    bindings: usize,
    /// Counts the repetitions of the stages that are being added.
    turn: Option<Var>,
    /// One if the stages that are being added are to run, and otherwise zero.
    gate: Index,
    /// The gate of each scratch buffer, by its position among the formula's.
    scratch_gates: Map<usize, Index>,
    attributes: Vec<SizeAttribute>,
}

/// An attribute that says how something is launched, while it is still in terms of the scalars.
struct SizeAttribute {
    op: Op,
    name: &'static str,
    sizes: Vec<Index>,
}

/// How a stage is launched.
pub struct Grid<'a> {
    /// A word for its name, if the kernel turns out to have several stages.
    pub label: &'a str,
    pub threads: i64,
    /// The workgroups along each dimension.
    pub counts: Vec<Index>,
}

impl Stages {
    pub fn new(kernel: Kernel, source: Op, gpu: Gpu, f: Formula, scalars: Vec<Var>) -> Self {
        let is_plain = Target::around(source).vector_bytes == 0;
        Self {
            bindings: f.buffers.len(),
            f,
            gpu,
            is_plain,
            part_counters: Vec::new(),
            rounding: Rounding::default(),
            tilings: Rc::default(),
            kernel,
            source,
            scalars,
            turn: None,
            gate: 1.into(),
            scratch_gates: Map::default(),
            attributes: Vec::new(),
        }
    }

    /// Adds a line to what `--explain` says of the kernel.
    pub fn explain(&self, topic: &str, text: impl FnOnce() -> String) {
        self.kernel.explain(topic, text);
    }

    /// The threads of an ordinary workgroup on this device.
    pub fn threads(&self) -> i64 {
        self.gpu.workgroup_threads.min(USUAL_THREADS)
    }

    /// A buffer for the stages from here on. It starts undefined.
    pub fn scratch(&mut self, element: Type, len: Index) -> usize {
        self.scratch_gates
            .insert(self.f.buffers.len(), self.gate.clone());
        self.f.buffers.push(Buffer {
            element,
            len,
            offset: None,
        });
        self.f.buffers.len() - 1
    }

    /// Adds a stage, for which `body` builds what one thread does.
    pub fn launch(&mut self, grid: Grid, body: impl FnOnce(&mut Emitter, &Workgroup)) {
        if !product(&grid.counts).is(0) {
            self.build(grid, body);
        }
    }

    /// Adds a stage that runs once for each `n` from zero on for which `first << n` is below
    /// `limit`.
    pub fn launch_doubling(
        &mut self,
        grid: Grid,
        [first, limit]: [Index; 2],
        body: impl FnOnce(&mut Emitter, &Workgroup),
    ) {
        if (&first - &limit).bounds().0 < 0 {
            let function = self.build(grid, body);
            self.note(function, DOUBLING, vec![first, limit]);
        }
    }

    /// Adds stages that run `count` times over. Their scratch may not depend on the turn, and their
    /// grids only in a kernel's last such loop. Two loops must have another stage between them.
    pub fn repeat(&mut self, count: Index, stages: impl FnOnce(&mut Self, Index)) {
        if count.is(1) {
            return stages(self, 0.into());
        }
        let earlier = self.attributes.len();
        let turn = self.f.space.counter(&count);
        self.turn = Some(turn.clone());
        stages(self, turn.index());
        for at in earlier..self.attributes.len() {
            self.note(self.attributes[at].op, REPEATS, vec![count.clone()]);
        }
    }

    /// Adds stages that run, and have scratch, only if `size` is at least `from` and below `to`.
    pub fn for_sizes(
        &mut self,
        size: &Index,
        (from, to): (Option<i64>, Option<i64>),
        stages: impl FnOnce(&mut Self),
    ) {
        // A grid is an affine expression, which cannot compare. But 2s / (s + limit) is below 2, and
        // reaches 1 just where s reaches the limit.
        let reaches = |limit: i64| (size * 2).div_mod(size + limit).0;
        let within = from.map_or(1.into(), reaches) - to.map_or(0.into(), reaches);
        let outer = self.gate.clone();
        self.gate = &outer * within;
        stages(self);
        self.gate = outer;
    }

    fn note(&mut self, op: Op, name: &'static str, sizes: Vec<Index>) {
        self.attributes.push(SizeAttribute { op, name, sizes });
    }

    fn build(&mut self, grid: Grid, body: impl FnOnce(&mut Emitter, &Workgroup)) -> Op {
        let Grid {
            label,
            threads,
            counts,
        } = grid;
        let workgroups = product(&counts);
        tracing::debug!(label, threads, %workgroups, "stage");
        let b = Builder::before(self.source);
        let buffer_type = |buffer: &Buffer| match buffer.len.as_constant() {
            Some(len) => storage_type(buffer.element).array(len, 0),
            None => storage_type(buffer.element).buffer(),
        };
        let buffer_count = self.f.buffers.len();
        let mut types: Vec<_> = self.f.buffers.iter().map(buffer_type).collect();
        types.extend(vec![b.index(); self.scalars.len() + 3]);

        let repetition = self.f.space.size();
        let thread = self.f.space.counter(threads);
        // Each thread computes on scalars.
        let target = Target {
            vector_bytes: 0,
            ..Target::around(self.source)
        };
        let name = format!("{label}_{}", self.attributes.len());
        let function = b.func(&name, &types, |args| {
            let (buffers, numbers) = args.split_at(buffer_count);
            let &[ref scalars @ .., repetition_arg, workgroup_arg, thread_arg] = numbers else {
                unreachable!("the function was given these")
            };
            // The emitter's scratch bytes are never used, so any buffer stands for them. Its tile
            // is the workgroup.
            let arguments = [buffers, &args[..1], scalars, &[workgroup_arg]].concat();
            let f = std::mem::replace(&mut self.f, Formula::new(b.ctx()));
            let mut e = Emitter::new(&b, f, target, &arguments, &self.scalars, INNER_LOOPS);
            e.bind(&repetition, repetition_arg);
            e.bind(&thread, thread_arg);
            if let Some(turn) = &self.turn {
                // The limit changes nothing, but proves the range.
                let bounded = |limit| b.scalar(repetition_arg).unsigned().min(limit).value;
                e.bind(
                    turn,
                    turn.extent().as_constant().map_or(repetition_arg, bounded),
                );
            }
            let place = unflatten(&e.tile.clone(), &counts)
                .iter()
                .zip(&counts)
                .map(|(number, count)| e.as_counter(number, count))
                .collect();
            let workgroup = Workgroup::new(self.gpu, b.block(), &thread, place, repetition.index());
            body(&mut e, &workgroup);
            self.f = e.f;
            Vec::new()
        });
        // Workgroup memory ends with its stage. Its numbers are not used again, since terms may
        // still name them.
        for array in &mut self.f.buffers[buffer_count..] {
            array.len = 0.into();
        }
        function.set_attr(THREADS, b.i64_attr(threads));
        self.note(function, WORKGROUPS, vec![workgroups * &self.gate]);
        function
    }

    /// Says in attributes how the stages are launched.
    pub fn record(mut self) -> Result<()> {
        let bytes = |(at, buffer): (usize, &Buffer)| {
            let gate = self.scratch_gates.get(&at).cloned().unwrap_or(1.into());
            &buffer.len * gate * buffer.element.bytes() as i64
        };
        let buffers = self.f.buffers.iter().enumerate();
        let scratch_bytes = buffers.skip(self.bindings).map(bytes).collect();
        self.note(self.kernel.0, SCRATCH, scratch_bytes);
        let symbol = |var: &Var| {
            let mut symbols = self.scalars.iter().chain(&self.turn);
            symbols.position(|symbol| symbol == var).map(Affine::Symbol)
        };
        for &SizeAttribute {
            op,
            name,
            ref sizes,
        } in &self.attributes
        {
            let results: Option<_> = sizes.iter().map(|size| size.to_affine(&symbol)).collect();
            let map = AffineMap {
                dims: 0,
                symbols: self.scalars.len() + 1,
                results: results.ok_or_else(|| {
                    Error::bug(op, "the kernel's sizes are not among its scalars")
                })?,
            };
            op.set_attr(name, map.attr(op.ctx()));
        }
        Ok(())
    }
}
