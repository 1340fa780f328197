//! A kernel of several *stages*, each of which writes a tensor that the next one reads.
//!
//! If each row of a stage needs only the same row of the stage before it, a tile can take a block
//! of rows through all stages, and the tensors between them never leave the cache.
//!
//! # Why it is right
//!
//! Let a tensor have `len` elements, and let a nest's outermost counter `i` have the extent `n`.
//! The nest is *local* to the tensor if each of its accesses there has the address
//! `i * len / n + rest`, with `rest < len / n`. So any fraction of the range of `i` touches only
//! that same fraction of the tensor. A block is a fraction that is whole in the extents of all
//! nests. If they are all local, it therefore writes every element that it reads.

use super::read::{Parts, Reader, parts_of};
use super::{Access, Buffer, Formula, Nest, Node, Term, Work};
use num_integer::gcd;
use tenon_index::{Index, flatten, product};
use tenon_ir::{Kernel, Target};
use tenon_mlir::{Error, Op, Result, Value};

/// A block of each tensor between stages takes at most this part of the far cache. Two of them are
/// in use at a time, beside the weights.
const BLOCKS_IN_CACHE: i64 = 4;
/// With fewer blocks, threads would wait for each other longer than for memory.
const FEWEST_BLOCKS: i64 = 16;

/// A nest that writes all of a buffer, which has no memory until a schedule replaces it.
#[derive(Clone)]
pub struct Stage {
    pub nest: Nest,
    pub buffer: usize,
    /// The op that marks its result.
    marker: Op,
}

/// How the nests of a kernel are cut into blocks.
#[derive(Clone, Copy)]
pub struct Blocks {
    /// Each nest's outermost extent is a multiple of this.
    pub units: i64,
    /// The units of a block.
    pub size: i64,
}

/// The marker of a stage whose result is `tensor`, under any shape.
pub(super) fn marker_of(tensor: Value) -> Option<Op> {
    let reshape = tensor.produced_by("tenon.reshape")?;
    match reshape.attr(Kernel::STAGE) {
        Some(_) => Some(reshape),
        None => marker_of(reshape.operand(0)),
    }
}

impl Reader {
    /// An element of `tensor`, which is the result of a stage.
    pub(super) fn staged(
        &mut self,
        marker: Op,
        tensor: Value,
        index: &[Index],
        guard: Term,
    ) -> Result<Parts> {
        let (ty, sizes) = (tensor.ty(), self.f.space.sizes(tensor));
        let known = self.f.stages.iter().find(|stage| stage.marker == marker);
        let buffer = match known {
            Some(stage) => stage.buffer,
            None => {
                let buffer = self.f.buffers.len();
                self.f.buffers.push(Buffer {
                    element: ty.element().real(),
                    len: product(&sizes) * parts_of(ty.element()) as i64,
                    offset: Some(0.into()),
                });
                let Work::Map(nest) = self.work(&[(marker.operand(0), buffer)])? else {
                    return Err(Error::invalid(marker, "a stage is a nest of stores"));
                };
                let nest = self.f.merge_nest(nest);
                self.f.stages.push(Stage {
                    nest,
                    buffer,
                    marker,
                });
                buffer
            }
        };
        let element = Access::new(buffer, flatten(index, &sizes));
        Ok(self.load(Access { guard, ..element }, ty))
    }

    /// Refuses a kernel with stages that cannot be taken in blocks.
    pub(super) fn check_stages(&mut self, function: Op, work: &Work) -> Result<()> {
        let blocks = match work {
            _ if self.f.stages.is_empty() => return Ok(()),
            Work::Map(last) => {
                let last = self.f.merge_nest(last.clone());
                self.f.blocks(&last, &self.target).map(|_| ())
            }
            _ => Err("the last is no nest of stores"),
        };
        blocks.map_err(|why| {
            Error::invalid(
                function,
                format!("the kernel's stages have no blocks: {why}"),
            )
        })
    }
}

impl Formula {
    /// The blocks of the stages and of the `last` nest, whose counters are merged; or why the
    /// kernel is better not taken in blocks.
    pub fn blocks(
        &self,
        last: &Nest,
        target: &Target,
    ) -> std::result::Result<Blocks, &'static str> {
        let is_static = self
            .buffers
            .iter()
            .all(|buffer| buffer.len.as_constant().is_some());
        if !is_static {
            return Err("it has a dynamic size");
        }
        if self.has_attention() || self.opaque_ops().next().is_some() {
            return Err("it has attention or a loop");
        }
        let nests: Vec<_> = self
            .stages
            .iter()
            .map(|stage| &stage.nest)
            .chain([last])
            .collect();
        let (mut units, mut shared_bytes) = (0, 0);
        for nest in nests {
            let extent = nest
                .counters
                .first()
                .and_then(|row| row.extent().as_constant());
            units = gcd(units, extent.ok_or("a nest has no rows of static number")?);
            if !self.is_local(nest) {
                return Err("a row needs other rows of the stage before it");
            }
            shared_bytes += self.bytes_shared_by_rows(nest);
        }
        if shared_bytes > target.far_cache_bytes / 2 {
            return Err("what all rows read would not stay in the cache");
        }

        let largest = self
            .stages
            .iter()
            .map(|stage| self.bytes_of(stage.buffer))
            .max();
        let unit_bytes = (largest.unwrap_or(0) / units.max(1)).max(1);
        let most =
            (target.far_cache_bytes / BLOCKS_IN_CACHE / unit_bytes).min(units / FEWEST_BLOCKS);
        // A last block of another size doubles the code.
        let dividing = (most / 2 + 1..=most).rev().find(|size| units % size == 0);
        match dividing.unwrap_or(most) {
            0 => Err("its rows are too few or too long"),
            size => Ok(Blocks { units, size }),
        }
    }

    /// The loads of a nest, from the results of stages or from elsewhere.
    pub fn loads_of(&self, nest: &Nest) -> Vec<(Term, Access)> {
        let terms = self.walk(&self.roots(&nest.stores), |_| true).into_iter();
        terms
            .filter_map(|term| match self.node(term) {
                Node::Load(access) => Some((term, access.clone())),
                _ => None,
            })
            .collect()
    }

    fn is_staged(&self, buffer: usize) -> bool {
        self.stages.iter().any(|stage| stage.buffer == buffer)
    }

    fn is_local(&self, nest: &Nest) -> bool {
        let row = &nest.counters[0];
        let loads = self.loads_of(nest).into_iter().map(|(_, access)| access);
        let stores = nest.stores.iter().map(|store| store.to.clone());
        loads
            .chain(stores)
            .filter(|access| self.is_staged(access.buffer))
            .all(
                |Access {
                     buffer,
                     address,
                     guard,
                     ..
                 }| {
                    let (row_len, left) = self.buffers[buffer].len.div_mod(row.extent());
                    let rest = &address - &row_len * row;
                    guard == Term::TRUE
                        && left.is(0)
                        && !rest.any_var(|var| var == row || self.data(var).is_some())
                        && rest.is_below(&row_len)
                },
            )
    }

    /// The bytes of the buffers that every block reads whole, such as weights.
    fn bytes_shared_by_rows(&self, nest: &Nest) -> i64 {
        let loads = self.loads_of(nest).into_iter();
        let mut shared: Vec<_> = loads
            .filter(|(term, _)| !self.uses(*term, &nest.counters[0]))
            .map(|(_, access)| access.buffer)
            .collect();
        shared.sort_unstable();
        shared.dedup();
        shared.into_iter().map(|buffer| self.bytes_of(buffer)).sum()
    }

    fn bytes_of(&self, buffer: usize) -> i64 {
        let buffer = &self.buffers[buffer];
        buffer
            .len
            .estimate()
            .saturating_mul(buffer.element.bytes() as i64)
    }
}
