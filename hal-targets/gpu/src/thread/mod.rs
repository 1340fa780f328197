//! What one thread of a workgroup can do, for schedules to build on.

mod exchange;
mod slab;
pub mod wide;

pub use exchange::{Team, choose, tree};
pub use slab::Slab;

use crate::Gpu;
use std::cell::RefCell;
use tenon_codegen::emit::{Emitter, storage_type};
use tenon_codegen::formula::{Buffer, Formula, Term};
use tenon_index::{Index, Var};
use tenon_mlir::{Block, Builder, Type};

/// The address space of workgroup memory.
pub const SHARED: i64 = 3;

/// The values of some counters.
pub type Point = Vec<(Var, Index)>;

/// The workgroup that a stage's code runs in.
pub struct Workgroup {
    pub gpu: Gpu,
    pub threads: i64,
    /// The thread's number.
    pub thread: Index,
    /// The workgroup's place along each dimension of its grid.
    pub place: Vec<Index>,
    /// How often a repeated stage has run before.
    pub repetition: Index,
    entry: Block,
    /// Arrays of a word for each thread, through which they exchange values.
    mailboxes: RefCell<Vec<usize>>,
}

impl Workgroup {
    pub fn new(gpu: Gpu, entry: Block, thread: &Var, place: Vec<Index>, repetition: Index) -> Self {
        let threads = thread.extent().constant();
        Self {
            gpu,
            threads,
            thread: thread.index(),
            place,
            repetition,
            entry,
            mailboxes: RefCell::default(),
        }
    }

    /// Its place along the first dimensions of its grid, as the values of `counters`.
    pub fn point(&self, counters: &[Var]) -> Point {
        counters.iter().cloned().zip(self.place.clone()).collect()
    }

    /// A new buffer in workgroup memory. Its loads must come after a barrier, and be built before
    /// the next one.
    pub fn shared(&self, e: &mut Emitter, element: Type, len: i64) -> usize {
        let b = Builder::at_start(self.entry, e.b.loc());
        let array = b
            .op("memref.alloc")
            .group(&[])
            .group(&[])
            .value(storage_type(element).array(len, SHARED));
        e.bindings.push(array);
        e.f.buffers.push(Buffer {
            element,
            len: len.into(),
            offset: None,
        });
        e.f.buffers.len() - 1
    }

    /// Waits for all threads, and gives the term that loads of workgroup memory then come after.
    pub fn barrier(&self, e: &mut Emitter) -> Term {
        e.b.effect("gpu.barrier", &[]);
        e.fence()
    }
}

/// `index`, or the last one below `extent` if it is beyond that; and whether it is not. A thread
/// past an edge repeats its neighbour's work and drops the result, so no load needs a guard, and
/// all threads reach every barrier.
pub fn clamp(f: &mut Formula, index: Index, extent: &Index) -> (Index, Term) {
    match f.within(index.clone(), extent.clone()) {
        Term::TRUE => (index, Term::TRUE),
        _ if extent.is(1) => (0.into(), f.within(index, 1.into())),
        inside => (f.min(index.clone(), extent - 1), inside),
    }
}

/// [`clamp`] for a run of `width` elements, which divides `extent`. It gives the run's first.
pub fn clamp_run(f: &mut Formula, run: Index, width: i64, extent: &Index) -> (Index, Term) {
    let (run, inside) = clamp(f, run, &extent.div_mod(width).0);
    (run * width, inside)
}

pub fn extents(counters: &[Var]) -> Vec<Index> {
    counters.iter().map(Var::extent).collect()
}
