//! Stable sorts and top-k: blocks are sorted in workgroup memory, and then merged by launches that
//! double their length.
//!
//! Only *entries* move: the keys, each with the position that it came from. The last stage finds
//! the operands' elements by those positions.
//!
//! | the line | launches |
//! |---|---|
//! | Fits one block | One, in `blocks` |
//! | Is longer, and only its first few are wanted | One that keeps those of each block, and then the same again for what is kept |
//! | Any other | One for the blocks, and then each `merge` |

mod blocks;
mod keys;
mod merge;

use super::through_scratch;
use crate::sizes::{round_down, round_up};
use crate::stages::Stages;
use crate::thread::{Point, clamp};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Formula, Rewrite, Store, Term};
use tenon_index::{Index, Var, extent_of};
use tenon_mlir::{Scalar, Type};

/// The longest block: two pairs for each thread. A longer one would leave processors idle.
const MAX_BLOCK: i64 = 1024;
/// The block of a line whose length is dynamic, and may be short.
const DYNAMIC_BLOCK: i64 = 256;
/// A pair for each thread of the smallest workgroup.
const MIN_WORKGROUP_ENTRIES: i64 = 64;
/// Keeping the first few of each block pays if that shrinks a line by this factor.
const MIN_SHRINKAGE: i64 = 4;
/// Positions in a shorter line have 32 bits, with room for the sums that a merge makes of them.
const MAX_NARROW_LEN: i128 = 1 << 28;

/// How lines are cut into blocks.
#[derive(Clone, Copy)]
struct Blocking {
    /// The entries that are sorted together, a power of two.
    block: i64,
    /// The most entries in a workgroup.
    capacity: i64,
}

/// Lines of keys, of each of which the first few in sorted order are wanted.
#[derive(Clone)]
pub struct Sorting {
    pub lines: Vec<Var>,
    pub position: Var,
    /// The keys at `position`.
    pub keys: Vec<Term>,
    /// Slots for the keys of two elements, and whether the first goes before the second.
    pub first: Vec<Term>,
    pub second: Vec<Term>,
    pub before: Term,
    /// Counts the wanted elements.
    pub rank: Var,
    /// What is stored for the element at `position` that has `rank`.
    pub stores: Vec<Store>,
}

impl Sorting {
    pub fn schedule(&self, s: &mut Stages) {
        let len = self.position.extent();
        let wanted = self.rank.extent();
        let lines = extent_of(&self.lines);
        if (&lines * &wanted).is(0) {
            return;
        }
        let entry_bytes: usize = self.types(&s.f).iter().map(|ty| ty.bytes()).sum();
        let capacity = round_down(s.gpu.shared_bytes / entry_bytes as i64)
            .clamp(MIN_WORKGROUP_ENTRIES, MAX_BLOCK);
        let block = len
            .as_constant()
            .map_or(DYNAMIC_BLOCK, round_up)
            .clamp(2, capacity);
        let blocking = Blocking { block, capacity };
        s.explain("schedule", || {
            format!("sort of {lines} lines of {len}, for the first {wanted}")
        });
        match (len.as_constant(), wanted.as_constant()) {
            (Some(len), _) if len <= block => {
                s.explain("tile", || format!("one block of {block} for each line"));
                blocks::sort(s, self, blocking, &|e, line, rank, entry| {
                    let is_wanted = e.f.within(rank.clone(), wanted.clone());
                    let rank = clamp(&mut e.f, rank, &wanted).0;
                    (self.finish(e, line, rank, entry), is_wanted)
                })
            }
            (Some(len), Some(wanted)) if MIN_SHRINKAGE * wanted <= block => {
                s.explain("tile", || {
                    format!("blocks of {block}, each of which keeps {wanted}")
                });
                self.by_candidates(s, blocking, len, wanted)
            }
            _ => {
                s.explain("tile", || {
                    format!("blocks of {block}, which are merged in pairs")
                });
                merge::sort(s, self, blocking)
            }
        }
    }

    /// Keeps the first `wanted` of each block, and sorts those.
    fn by_candidates(&self, s: &mut Stages, blocking: Blocking, len: i64, wanted: i64) {
        let block = blocking.block;
        let candidate =
            s.f.space
                .counter(len / block * wanted + wanted.min(len % block));
        let types = self.types(&s.f).into_iter();
        let slots: Vec<_> = types.map(|ty| s.f.slot(ty)).collect();
        let counters = [&self.lines[..], std::slice::from_ref(&candidate)].concat();
        let (stores, mut keys) = through_scratch(s, &counters, &slots);
        blocks::sort(s, self, blocking, &|e, line, position, entry| {
            let (block_number, rank) = position.div_mod(block);
            let mut place = line.clone();
            place.push((candidate.clone(), block_number * wanted + &rank));
            let stores = Rewrite::of(&place)
                .replacing(&slots, entry)
                .stores(&mut e.f, &stores);
            (stores, e.f.within(rank, wanted.into()))
        });

        let origin = keys.split_off(self.keys.len());
        let origin =
            s.f.apply("arith.index_cast", [].into(), origin, s.f.ctx.index());
        let origin = s.f.index(origin);
        let origin = s.f.min(origin, (len - 1).into());
        let candidates = Self {
            position: candidate,
            keys,
            stores: Rewrite::of(&[(self.position.clone(), origin)]).stores(&mut s.f, &self.stores),
            ..self.clone()
        };
        candidates.schedule(s);
    }

    fn position_type(&self, f: &Formula) -> Type {
        let is_narrow = self.position.extent().bounds().1 < MAX_NARROW_LEN;
        f.ctx.int(if is_narrow { 32 } else { 64 })
    }

    /// The types of an entry: its keys, and then its position.
    fn types(&self, f: &Formula) -> Vec<Type> {
        self.keys
            .iter()
            .map(|&key| f.ty(key))
            .chain([self.position_type(f)])
            .collect()
    }

    /// Whether one entry goes before another by their keys.
    fn goes_before<'b>(&self, e: &mut Emitter<'b>, first: &[Term], second: &[Term]) -> Scalar<'b> {
        let keys = self.keys.len();
        let mut rewrite = Rewrite::default()
            .replacing(&self.first, &first[..keys])
            .replacing(&self.second, &second[..keys]);
        let before = rewrite.term(&mut e.f, self.before);
        e.b.scalar(e.value(before))
    }

    /// The final stores for an entry. A position beyond the line is padding, and its stores will
    /// not run.
    fn finish(&self, e: &mut Emitter, line: &Point, rank: Index, entry: &[Term]) -> Vec<Store> {
        let origin = e.b.scalar(e.value(entry[self.keys.len()]));
        let origin = as_index(e, origin);
        let origin = e.f.min(origin, self.position.extent() - 1);
        let at = [
            &line[..],
            &[(self.rank.clone(), rank), (self.position.clone(), origin)],
        ]
        .concat();
        Rewrite::of(&at).stores(&mut e.f, &self.stores)
    }
}

/// An integer that is not negative, as an index.
fn as_index(e: &mut Emitter, number: Scalar) -> Index {
    e.as_index(number.to(number.b.index()))
}

fn as_number<'b>(e: &mut Emitter<'b>, index: &Index, ty: Type) -> Scalar<'b> {
    e.b.scalar(e.index(index)).to(ty)
}
