//! Combining values across the threads of a workgroup, as a balanced tree in the order of their
//! numbers.
//!
//! The lower levels of the tree go through shuffles, and the upper ones through workgroup memory.
//! The tree is the same whichever is used, so results do not depend on the size of a subgroup.
//!
//! At each level a thread swaps values with the one whose number differs in one bit, and both
//! combine them. So every member ends with the result, and none has to broadcast it:
//!
//! ```text
//! values       a        b        c        d
//! bit 0        a+b      a+b      c+d      c+d
//! bit 1        a+b+c+d  a+b+c+d  a+b+c+d  a+b+c+d
//! ```

use super::Workgroup;
use super::wide::to_bits;
use crate::sizes::USUAL_SUBGROUP;
use tenon_codegen::emit::{Emitter, from_storage};
use tenon_codegen::formula::{Combiner, Formula, Store, Term};
use tenon_index::Index;
use tenon_mlir::Value;

/// The most words that a thread posts at once: 8 KiB for a workgroup of 256.
const MAILBOXES: usize = 8;

/// Threads that work on the same results: `size` of them, whose numbers are `stride` apart. Both
/// are powers of two.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    pub size: i64,
    pub stride: i64,
}

impl Team {
    /// A team of threads with consecutive numbers.
    pub fn of_neighbours(size: i64) -> Self {
        Self { size, stride: 1 }
    }

    /// The number of a thread's team in its workgroup, and its own in that team.
    pub fn place(self, w: &Workgroup) -> (Index, Index) {
        self.place_of(&w.thread)
    }

    /// The same for the thread of any number.
    pub fn place_of(self, thread: &Index) -> (Index, Index) {
        let (rest, low) = thread.div_mod(self.stride);
        let (high, member) = rest.div_mod(self.size);
        (high * self.stride + low, member)
    }

    /// Gives every member the combination of all members' `values`.
    pub fn reduce(
        self,
        e: &mut Emitter,
        w: &Workgroup,
        combiner: &Combiner,
        mut values: Vec<Term>,
    ) -> Vec<Term> {
        let near = self.near(w);
        for offset in near.offsets() {
            let others = w.swap(e, &values, offset);
            let is_left = if combiner.commutes {
                Term::TRUE
            } else {
                is_left(e, w, offset)
            };
            values = in_order(&mut e.f, combiner, is_left, &values, &others);
        }
        let totals = self.gather(e, w, near, &values);
        tree(&mut e.f, combiner, totals)
    }

    /// The combination of the `values` of the members before this one, which means nothing for the
    /// first; and that of all members'.
    pub fn scan(
        self,
        e: &mut Emitter,
        w: &Workgroup,
        combiner: &Combiner,
        values: Vec<Term>,
    ) -> [Vec<Term>; 2] {
        let (near, member) = (self.near(w), self.place(w).1);
        let (mut before, mut total) = (values.clone(), values);
        // `earlier` is the total of whole blocks of `size` members, right before this member's.
        let extend = |f: &mut Formula, before: &[Term], earlier: &[Term], size: i64| {
            let (is_first, both) = (
                f.equal(&member.div_mod(size).1, 0),
                combiner.apply(f, earlier, before),
            );
            choose(f, is_first, earlier, &both)
        };
        for offset in near.offsets() {
            let (others, is_left) = (w.swap(e, &total, offset), is_left(e, w, offset));
            let extended = extend(&mut e.f, &before, &others, offset / self.stride);
            before = choose(&mut e.f, is_left, &before, &extended);
            total = in_order(&mut e.f, combiner, is_left, &total, &others);
        }

        let (totals, block) = (self.gather(e, w, near, &total), member.div_mod(near.size).0);
        let (mut total, mut earlier) = (totals[0].clone(), totals[0].clone());
        for (at, block_total) in totals.iter().enumerate().skip(1) {
            let is_here = e.f.equal(&block, at as i64);
            earlier = choose(&mut e.f, is_here, &total, &earlier);
            total = combiner.apply(&mut e.f, &total, block_total);
        }
        let (is_first, extended) = (
            e.f.equal(&block, 0),
            extend(&mut e.f, &before, &earlier, near.size),
        );
        [choose(&mut e.f, is_first, &before, &extended), total]
    }

    /// The part of it that is within a subgroup. Where only the device knows that size, shuffles
    /// are tried as far as the usual one.
    fn near(self, w: &Workgroup) -> Self {
        Self {
            size: (w.gpu.subgroup_size.unwrap_or(USUAL_SUBGROUP) / self.stride).clamp(1, self.size),
            ..self
        }
    }

    fn offsets(self) -> impl Iterator<Item = i64> {
        (0..self.size.ilog2()).map(move |level| self.stride << level)
    }

    /// The `values` of each of its parts, whose members have the same ones.
    fn gather(self, e: &mut Emitter, w: &Workgroup, part: Self, values: &[Term]) -> Vec<Vec<Term>> {
        if part.size == self.size {
            return vec![values.to_vec()];
        }
        let step = part.size * self.stride;
        let first = &w.thread - self.place(w).1 * self.stride;
        let senders: Vec<_> = (0..self.size / part.size)
            .map(|at| &first + at * step)
            .collect();
        let words = words(e, values);
        w.post(e, &words, &senders)
            .iter()
            .map(|words| numbers(e, words, values))
            .collect()
    }
}

impl Workgroup {
    /// The `values` of the thread whose number differs in the bit `offset`.
    fn swap(&self, e: &mut Emitter, values: &[Term], offset: i64) -> Vec<Term> {
        let b = e.b;
        let word = b.int(32);
        let words = words(e, values);
        let shuffle = |subgroup_size: Value| {
            let mode = b.spelled_attr("#gpu<shuffle_mode xor>");
            let offset = b.int_of(word, offset).value;
            let shuffled = |&sent: &Value| {
                let op = b
                    .op("gpu.shuffle")
                    .operands(&[sent, offset, subgroup_size])
                    .attr("mode", mode);
                op.results(&[word, b.bool()]).build().result(0)
            };
            words.iter().map(shuffled).collect::<Vec<_>>()
        };
        let others = match self.gpu.subgroup_size {
            Some(size) => shuffle(b.int_of(word, size).value),
            None => {
                let size = b
                    .scalar(b.apply("gpu.subgroup_size", &[], b.index()))
                    .to(word);
                let partner = b.scalar(e.index(&self.thread)) ^ offset;
                let through_memory = |e: &mut Emitter| {
                    let partner = e.as_index(partner);
                    self.post(e, &words, &[partner]).concat()
                };
                b.if_else(
                    size.gt(offset).value,
                    || shuffle(size.value),
                    || e.inside(through_memory),
                )
            }
        };
        numbers(e, &others, values)
    }

    /// Every thread posts its `words`, and gets those of each of the `senders`.
    fn post(&self, e: &mut Emitter, words: &[Value], senders: &[Index]) -> Vec<Vec<Value>> {
        let mut received = vec![Vec::new(); senders.len()];
        let mut mailboxes = self.mailboxes.borrow_mut();
        for words in words.chunks(MAILBOXES) {
            while mailboxes.len() < words.len() {
                mailboxes.push(self.shared(e, e.b.int(32), self.threads));
            }
            let used = &mailboxes[..words.len()];
            let words = words.iter().map(|&word| e.term_for(word)).collect();
            e.store_all(&Store::each(used, &self.thread, words));
            let fence = self.barrier(e);
            for (words, sender) in received.iter_mut().zip(senders) {
                let loads = e.f.loads_after(used, sender, fence);
                words.extend(loads.into_iter().map(|load| e.value(load)));
            }
            self.barrier(e);
        }
        received
    }
}

/// Whether this thread has the lower number of the pair that differs in the bit `offset`.
fn is_left(e: &mut Emitter, w: &Workgroup, offset: i64) -> Term {
    e.f.within(w.thread.div_mod(2 * offset).1, offset.into())
}

/// Combines this thread's values with its partner's, with those of the lower thread on the left.
fn in_order(
    f: &mut Formula,
    combiner: &Combiner,
    is_left: Term,
    mine: &[Term],
    other: &[Term],
) -> Vec<Term> {
    let left = choose(f, is_left, mine, other);
    let right = choose(f, is_left, other, mine);
    combiner.apply(f, &left, &right)
}

/// Combines tuples, of which there is a power of two, as a balanced tree.
pub fn tree(f: &mut Formula, combiner: &Combiner, mut tuples: Vec<Vec<Term>>) -> Vec<Term> {
    while tuples.len() > 1 {
        tuples = tuples
            .chunks(2)
            .map(|pair| combiner.apply(f, &pair[0], &pair[1]))
            .collect();
    }
    tuples.swap_remove(0)
}

/// One of two tuples.
pub fn choose(f: &mut Formula, condition: Term, then: &[Term], otherwise: &[Term]) -> Vec<Term> {
    then.iter()
        .zip(otherwise)
        .map(|(&then, &otherwise)| f.select(condition, then, otherwise))
        .collect()
}

/// Numbers as words of 32 bits.
fn words(e: &mut Emitter, values: &[Term]) -> Vec<Value> {
    let (b, mut words) = (e.b, Vec::new());
    for &value in values {
        let number = b.scalar(e.value(value));
        if number.ty().bytes() <= 4 {
            words.push(to_bits(number, b.int(32)).value);
        } else {
            let bits = to_bits(number, b.int(64));
            words.extend([bits, bits >> 32].map(|half| half.to(b.int(32)).value));
        }
    }
    words
}

/// Words as numbers of the types of `like`.
fn numbers(e: &mut Emitter, words: &[Value], like: &[Term]) -> Vec<Term> {
    let (b, mut words) = (e.b, words.iter());
    let mut next = || {
        b.scalar(*words.next().expect("there is a word for each"))
            .unsigned()
    };
    let number = |&like: &Term| {
        let ty = e.f.ty(like);
        let bits = if ty.bytes() <= 4 {
            next()
        } else {
            next().to(b.int(64)) | next().to(b.int(64)) << 32
        };
        e.term_for(from_storage(bits, ty).value)
    };
    like.iter().map(number).collect()
}
