//! Stable sorts and top-k: blocks are sorted in workgroup memory, and then merged by launches that
//! double their length.
//!
//! Only keys move, each with the position that it came from. The last stage finds the operands'
//! elements by those.

mod blocks;
mod merge;

use super::through_scratch;
use crate::sizes::{round_down, round_up};
use crate::stages::Stages;
use crate::thread::Point;
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{Formula, Node, Rewrite, Sort, Store, Term, TopK};
use tenon_index::{Index, Var, extent_of};
use tenon_mlir::{FloatPredicate, IntPredicate, Predicate, Scalar, Type};

/// The longest block: two pairs for each thread. A longer one would leave processors idle.
const LONGEST_BLOCK: i64 = 1024;
/// The block of a line whose length is dynamic, and may be short.
const DYNAMIC_BLOCK: i64 = 256;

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

pub fn sort(
    s: &mut Stages,
    Sort {
        lines,
        position,
        stores,
        first,
        second,
        before,
    }: Sort,
) {
    // What the comparator computes of one element alone is a key, and is computed once.
    let f = &mut s.f;
    let uses = Formula::uses_slots;
    let is_joint = |term| uses(f, term, &first) && uses(f, term, &second);
    let mut own = f.walk(&[before], is_joint);
    own.retain(|&term| uses(f, term, &first) != uses(f, term, &second));
    let mut of_first = Rewrite::default().replacing(&second, &first).terms(f, &own);
    of_first.sort_unstable();
    of_first.dedup();
    let of_second = Rewrite::default()
        .replacing(&first, &second)
        .terms(f, &of_first);
    let elements: Vec<_> = stores.iter().map(|store| store.value).collect();
    let keys = Rewrite::default()
        .replacing(&first, &elements)
        .terms(f, &of_first);
    let [first, second]: [Vec<_>; 2] =
        [(); 2].map(|()| keys.iter().map(|&key| f.slot(f.ty(key))).collect());
    let before = Rewrite::default()
        .replacing(&of_first, &first)
        .replacing(&of_second, &second)
        .term(f, before);

    let before = with_nans_last(f, before, &first);

    let rank = f.space.counter(position.extent());
    let mut ranked = Rewrite::of(&[(position.clone(), rank.index())]);
    let stores = stores
        .into_iter()
        .map(|store| Store {
            to: ranked.access(f, &store.to),
            ..store
        })
        .collect();
    Sorting {
        lines,
        position,
        keys,
        first,
        second,
        before,
        rank,
        stores,
    }
    .schedule(s);
}

/// A plain comparison of floats, made an order by putting NaNs last.
fn with_nans_last(f: &mut Formula, before: Term, first: &[Term]) -> Term {
    let Node::Apply {
        name: "arith.cmpf",
        attrs,
        args,
    } = f.node(before).clone()
    else {
        return before;
    };
    let or_nan = match FloatPredicate::among(&attrs) {
        Some(FloatPredicate::Ogt) => FloatPredicate::Ugt,
        Some(FloatPredicate::Oge) => FloatPredicate::Uge,
        Some(FloatPredicate::Olt) => FloatPredicate::Ult,
        Some(FloatPredicate::Ole) => FloatPredicate::Ule,
        _ => return before,
    };
    let Some(&own) = args.iter().find(|arg| first.contains(arg)) else {
        return before;
    };
    let (holds, is_number) = (
        f.compare(or_nan, args[0], args[1]),
        f.compare(FloatPredicate::Ord, own, own),
    );
    f.and(holds, is_number)
}

pub fn top_k(
    s: &mut Stages,
    TopK {
        lines,
        position,
        element,
        unsigned,
        rank,
        stores,
    }: TopK,
) {
    let f = &mut s.f;
    let (ty, mut key) = (f.ctx.int(f.ty(element).bits().unwrap_or(64)), element);
    let sign = i64::from(ty.bits().unwrap_or(64)) - 1;
    if f.ty(element).is_float() {
        // Total order: the bits of a negative float, but for its sign, run backwards.
        let bits = f.apply("arith.bitcast", [].into(), vec![element], ty);
        let [shift, mask] =
            [sign, (1i64 << sign).wrapping_sub(1)].map(|value| f.constant(ty.int_attr(value)));
        let signs = f.call("arith.shrsi", vec![bits, shift]);
        let flips = f.call("arith.andi", vec![signs, mask]);
        key = f.call("arith.xori", vec![bits, flips]);
    } else if unsigned || ty.is_bool() {
        let top = f.constant(ty.int_attr(1 << sign));
        key = f.call("arith.xori", vec![element, top]);
    }
    let [first, second] = [(); 2].map(|()| f.slot(f.ty(key)));
    let before = f.compare(IntPredicate::Slt, second, first);
    Sorting {
        lines,
        position,
        keys: vec![key],
        first: vec![first],
        second: vec![second],
        before,
        rank,
        stores,
    }
    .schedule(s);
}

impl Sorting {
    pub fn schedule(&self, s: &mut Stages) {
        let (len, wanted) = (self.position.extent(), self.rank.extent());
        if (extent_of(&self.lines) * &wanted).is(0) {
            return;
        }
        let bytes: usize = self.types(&s.f).iter().map(|ty| ty.bytes()).sum();
        let room = round_down(s.gpu.shared_bytes / bytes as i64).clamp(64, LONGEST_BLOCK);
        let block = len
            .as_constant()
            .map_or(DYNAMIC_BLOCK, round_up)
            .clamp(2, room);
        match (len.as_constant(), wanted.as_constant()) {
            (Some(len), _) if len <= block => {
                blocks::sort(s, self, [block, room], &|e, line, rank, entry| {
                    let inside = e.f.within(rank.clone(), wanted.clone());
                    let rank = crate::thread::clamp(&mut e.f, rank, &wanted).0;
                    (self.finish(e, line, rank, entry), inside)
                })
            }
            (Some(len), Some(wanted)) if 4 * wanted <= block => {
                self.by_candidates(s, [block, room], len, wanted)
            }
            _ => merge::sort(s, self, [block, room]),
        }
    }

    /// Keeps the first `wanted` of each block, and sorts those.
    fn by_candidates(&self, s: &mut Stages, [block, room]: [i64; 2], len: i64, wanted: i64) {
        let position =
            s.f.space
                .counter(len / block * wanted + wanted.min(len % block));
        let slots: Vec<_> = self
            .types(&s.f)
            .into_iter()
            .map(|ty| s.f.slot(ty))
            .collect();
        let (stores, mut keys) = through_scratch(
            s,
            &[&self.lines[..], std::slice::from_ref(&position)].concat(),
            &slots,
        );
        blocks::sort(s, self, [block, room], &|e, line, rank, entry| {
            let (number, within) = rank.div_mod(block);
            let at = [&line[..], &[(position.clone(), number * wanted + &within)]].concat();
            (
                Rewrite::of(&at)
                    .replacing(&slots, entry)
                    .stores(&mut e.f, &stores),
                e.f.within(within, wanted.into()),
            )
        });

        let origin = s.f.apply(
            "arith.index_cast",
            [].into(),
            keys.split_off(self.keys.len()),
            s.f.ctx.index(),
        );
        let origin = s.f.index(origin);
        let origin = s.f.min(origin, (len - 1).into());
        let stores = Rewrite::of(&[(self.position.clone(), origin)]).stores(&mut s.f, &self.stores);
        Self {
            position,
            keys,
            stores,
            ..self.clone()
        }
        .schedule(s);
    }

    /// The type of positions, which has room for a few times the length.
    fn position_type(&self, f: &Formula) -> Type {
        f.ctx.int(if self.position.extent().bounds().1 < 1 << 28 {
            32
        } else {
            64
        })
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
