//! A kernel as launches in order, with scratch buffers between them that the whole device sees.
//!
//! Each stage is a function in the kernel's module. It takes buffers, the kernel's scalars, the
//! number of its repetition, its workgroup's and its thread's.

use crate::Gpu;
use crate::kernel::THREADS;
use crate::thread::Workgroup;
use tenon_codegen::emit::{Emitter, storage_type};
use tenon_codegen::formula::{Buffer, Formula};
use tenon_index::{Index, Var, product, unflatten};
use tenon_ir::{Kernel, Target};
use tenon_mlir::{Affine, AffineMap, Builder, Error, Op, Result, Type};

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

/// The stages of one kernel, as they are being built.
pub struct Stages {
    pub f: Formula,
    pub gpu: Gpu,
    /// Whether accumulations must keep the program's order.
    pub is_plain: bool,
    /// The counters over the parts of split reductions. Such a counter is short, even where its
    /// extent is dynamic.
    pub part_counters: Vec<Var>,
    source: Op,
    scalars: Vec<Var>,
    bindings: usize,
    /// Counts the repetitions of the stages that are being added.
    turn: Option<Var>,
    /// Each function, with the attributes that are still in terms of the scalars.
    built: Vec<(Op, &'static str, Vec<Index>)>,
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
    pub fn new(source: Op, gpu: Gpu, f: Formula, scalars: Vec<Var>) -> Self {
        let is_plain = Target::around(source).vector_bytes == 0;
        Self {
            bindings: f.buffers.len(),
            f,
            gpu,
            is_plain,
            part_counters: Vec::new(),
            source,
            scalars,
            turn: None,
            built: Vec::new(),
        }
    }

    /// The threads of an ordinary workgroup: enough to hide latency, and few enough for several on
    /// a processor.
    pub fn threads(&self) -> i64 {
        self.gpu.workgroup_threads.min(256)
    }

    /// A buffer for the stages from here on. It starts undefined.
    pub fn scratch(&mut self, element: Type, len: Index) -> usize {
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
            self.built.push((function, DOUBLING, vec![first, limit]));
        }
    }

    /// Adds stages that run `count` times over. Their scratch may not depend on the turn, and their
    /// grids only in a kernel's last such loop. Two loops must have another stage between them.
    pub fn repeat(&mut self, count: Index, stages: impl FnOnce(&mut Self, Index)) {
        if count.is(1) {
            return stages(self, 0.into());
        }
        let (first, turn) = (self.built.len(), self.f.space.counter(&count));
        self.turn = Some(turn.clone());
        stages(self, turn.index());
        let repeated: Vec<_> = self.built[first..]
            .iter()
            .map(|own| (own.0, REPEATS, vec![count.clone()]))
            .collect();
        self.built.extend(repeated);
    }

    fn build(
        &mut self,
        Grid {
            label,
            threads,
            counts,
        }: Grid,
        body: impl FnOnce(&mut Emitter, &Workgroup),
    ) -> Op {
        let b = Builder::before(self.source);
        let buffer = |own: &Buffer| match own.len.as_constant() {
            Some(len) => storage_type(own.element).array(len, 0),
            None => storage_type(own.element).buffer(),
        };
        let mut types: Vec<_> = self.f.buffers.iter().map(buffer).collect();
        let (buffers, globals) = (types.len(), self.f.buffers.len());
        types.extend(vec![b.index(); self.scalars.len() + 3]);

        let (repetition, thread) = (self.f.space.size(), self.f.space.counter(threads));
        let target = Target {
            vector_bytes: 0,
            ..Target::around(self.source)
        };
        let function = b.func(&format!("{label}_{}", self.built.len()), &types, |args| {
            let f = std::mem::replace(&mut self.f, Formula::new(b.ctx()));
            let (numbers, ids) = args[buffers..].split_at(self.scalars.len());
            // The emitter's own scratch bytes are never used, so any buffer stands for them.
            let own = [&args[..buffers], &args[..1], numbers, &ids[1..2]].concat();
            let mut e = Emitter::new(
                &b,
                f,
                target,
                &own,
                &self.scalars,
                tenon_codegen::INNER_LOOPS,
            );
            e.bind(&repetition, ids[0]);
            e.bind(&thread, ids[2]);
            if let Some(turn) = &self.turn {
                // The limit changes nothing, but proves the range.
                let limit = turn.extent().as_constant();
                e.bind(
                    turn,
                    limit.map_or(ids[0], |limit| b.scalar(ids[0]).unsigned().min(limit).value),
                );
            }
            let place = unflatten(&e.tile.clone(), &counts);
            let place = place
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
        self.f.buffers[globals..]
            .iter_mut()
            .for_each(|array| array.len = 0.into());
        function.set_attr(THREADS, b.i64_attr(threads));
        self.built
            .push((function, WORKGROUPS, vec![product(&counts)]));
        function
    }

    /// Says in attributes how the stages are launched.
    pub fn record(self, kernel: Kernel) -> Result<()> {
        let bytes = self.f.buffers[self.bindings..]
            .iter()
            .map(|own| &own.len * own.element.bytes() as i64)
            .collect();
        let symbol = |var: &Var| {
            self.scalars
                .iter()
                .chain(&self.turn)
                .position(|own| own == var)
                .map(Affine::Symbol)
        };
        for (op, name, indices) in self.built.iter().chain([&(kernel.0, SCRATCH, bytes)]) {
            let results = indices
                .iter()
                .map(|index| index.to_affine(&symbol))
                .collect::<Option<_>>();
            let results = results
                .ok_or_else(|| Error::bug(*op, "the kernel's sizes are not among its scalars"))?;
            op.set_attr(
                name,
                AffineMap {
                    dims: 0,
                    symbols: self.scalars.len() + 1,
                    results,
                }
                .attr(op.ctx()),
            );
        }
        Ok(())
    }
}
