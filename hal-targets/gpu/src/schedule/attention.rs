//! Attention in blocks, with no scores in memory.
//!
//! ```text
//! workgroup: a batch, a block of queries and a block of features
//!   for each block of keys, unless the mask hides it:
//!     products, as a contraction's tile; scores, and each query's maximum across the threads that share it
//!     weights and values to workgroup memory
//!     add up the weighted values, and bring the means in registers up to date
//!   run the epilogue on the means
//! ```
//!
//! A long row of keys is cut into parts, each for workgroups of its own, and a later stage merges
//! their results. So the error does not grow with the number of blocks.
//!
//! A hidden block is skipped only once every query has seen a key, since one that sees none weights
//! the hidden ones.

use super::access;
use super::contraction::epilogue::{self, Epilogue};
use super::contraction::tiling::{PADDING, Tiling};
use super::contraction::{Contraction, registers};
use super::fold::{Fold, Parts};
use super::through_scratch;
use crate::sizes::{div_ceil, round_up};
use crate::stages::{Grid, Stages};
use crate::thread::{Point, Slab, Team, Workgroup, clamp, extents, point, wide};
use tenon_codegen::emit::Emitter;
use tenon_codegen::formula::{
    Attention, Combiner, Formula, Mask, Nest, Rewrite, Softmax, Store, Term,
};
use tenon_index::{Index, Var, extent_of};

/// A workgroup's queries and keys, and a thread's. The larger share more loads, and the smaller fit
/// any device.
const BLOCKS: [([i64; 2], [i64; 2]); 6] = [
    ([64, 64], [4, 4]),
    ([64, 32], [4, 4]),
    ([32, 64], [4, 4]),
    ([32, 32], [2, 4]),
    ([16, 32], [2, 2]),
    ([16, 16], [2, 2]),
];
/// The most words of sums in a thread.
const SUMS: i64 = 32;
/// The most operations in the unrolled steps over the keys.
const UNROLLED: i64 = 256;
/// The most keys that one workgroup takes: 64 of the largest blocks.
const LONGEST_PART: i64 = 4096;

/// How the queries and keys, and the queries and features, are tiled. A thread has the same queries
/// in both.
#[derive(Clone, Copy)]
struct Blocks {
    scores: Tiling,
    sums: Tiling,
}

struct Tile<'a> {
    attention: &'a Attention,
    product: Option<&'a Contraction>,
    blocks: Blocks,
    values: Slab,
    w: &'a Workgroup,
    batch: Point,
    /// The first query and the first feature.
    origin: [Index; 2],
    /// The first key, which starts a block, and the number of keys.
    keys: [Index; 2],
}

/// Says whether it has built the nest.
pub fn attention(s: &mut Stages, nest: &Nest, attention: &Attention) -> bool {
    let Attention {
        key,
        query,
        features,
        batch,
        ..
    } = attention;
    let product = s.f.loops(&[attention.score]).pop().and_then(|whole| {
        let fold = Fold::read(s, whole);
        Contraction::new(
            &mut s.f,
            &fold,
            batch.clone(),
            [vec![query.clone()], vec![key.clone()]],
            Vec::new(),
        )
    });
    let Some((blocks, last)) = Blocks::choose(s, attention, product.as_ref()).zip(features.last())
    else {
        return false;
    };
    let load = access::largest(&s.f, &[attention.value], key);
    let along = usize::from(
        load.as_ref()
            .is_none_or(|load| !access::runs_along(&mut s.f, load, key)),
    );
    let width = load.map_or(1, |load| wide::most(s.f.buffers[load.buffer].element));
    let (threads, sides) = (blocks.scores.threads(), blocks.sums.sides);
    let values = Slab::new(
        [blocks.scores.sides[1], sides[1]],
        along,
        wide::dividing(&[key, last][along].extent(), width),
        threads,
    );

    let count = Parts::count(&key.extent(), 1, LONGEST_PART);
    let parts = (!count.is(1)).then(|| Parts::new(s, &key.extent(), &count, blocks.sums.depth));
    let (stores, merge) = match &parts {
        Some(parts) => {
            let (stores, merge) = in_parts(s, nest, attention, &parts.part);
            (stores, Some(merge))
        }
        None => (nest.stores.clone(), None),
    };

    let batch: Vec<_> = parts
        .iter()
        .map(|parts| &parts.part)
        .chain(batch)
        .cloned()
        .collect();
    let mut counts = extents(&batch);
    counts.extend([
        query.extent().div_ceil(sides[0]),
        extent_of(features).div_ceil(sides[1]),
    ]);
    s.launch(
        Grid {
            label: "blocks",
            threads,
            counts,
        },
        |e, w| {
            let origin = [0, 1].map(|side| &w.place[batch.len() + side] * sides[side]);
            let batch: Point = batch.iter().cloned().zip(w.place.iter().cloned()).collect();
            let keys = match &parts {
                Some(Parts { part, each, len }) => {
                    [part * each, len.clone()].map(|at| Rewrite::of(&batch).index(&mut e.f, &at))
                }
                None => [0.into(), key.extent()],
            };
            Tile {
                attention,
                product: product.as_ref(),
                blocks,
                values,
                w,
                batch,
                origin,
                keys,
            }
            .build(e, &stores);
        },
    );
    if let Some(merge) = merge {
        super::nest(s, merge);
    }
    true
}

/// Stores of the results of each `part` of the keys, and the nest that merges them and finishes.
fn in_parts(s: &mut Stages, nest: &Nest, attention: &Attention, part: &Var) -> (Vec<Store>, Nest) {
    let rows = [std::slice::from_ref(part), &nest.counters].concat();
    let (stores, loads) = through_scratch(s, &rows, &attention.results);
    let merged = s.f.softmax_mean(
        part,
        Softmax {
            maximum: loads[0],
            total: loads[1],
        },
        loads[2],
    );
    for result in merged {
        let counters =
            s.f.loops(&[result])
                .into_iter()
                .flat_map(|whole| s.f.node(whole).counters());
        s.part_counters.extend(counters.cloned());
    }
    let finish = Rewrite::default()
        .replacing(&attention.results, &merged)
        .stores(&mut s.f, &nest.stores);
    (
        stores,
        Nest {
            counters: nest.counters.clone(),
            stores: finish,
        },
    )
}

impl Blocks {
    /// The largest that fit, waste little, and leave a workgroup for each processor.
    fn choose(s: &Stages, attention: &Attention, product: Option<&Contraction>) -> Option<Self> {
        let bytes = s.f.ty(attention.score).bytes() as i64;
        let [queries, keys] =
            [&attention.query, &attention.key].map(|own| own.extent().as_constant().unwrap_or(256));
        let (features, batch) = (
            extent_of(&attention.features).constant(),
            extent_of(&attention.batch).estimate(),
        );
        let fitting = |&(sides, each): &([i64; 2], [i64; 2])| {
            let across = sides[1] / each[1];
            let own = (round_up(features) / across).clamp(1, SUMS * 4 / bytes / each[0]);
            let sums = Tiling {
                sides: [sides[0], own * across],
                each: [each[0], own],
                depth: sides[1],
                parts: 1,
            };
            // Weights, values, and what the threads exchange.
            let taken = (sides[1] * (sides[0] + sums.sides[1] + 2 * PADDING)
                + each[0] * sums.threads())
                * bytes;
            let fits = |own: &Tiling| {
                taken + product.map_or(0, |product| own.shared_bytes(&s.f, product))
                    <= s.gpu.shared_bytes
            };
            let scores = [16, 8, 4]
                .map(|depth| Tiling {
                    sides,
                    each,
                    depth,
                    parts: 1,
                })
                .into_iter()
                .find(fits)?;
            (scores.threads() <= s.threads()).then_some(Self { scores, sums })
        };
        let all: Vec<_> = BLOCKS.iter().filter_map(fitting).collect();
        let is_apt = |own: &&Self| {
            let [down, across] = own.scores.sides;
            let is_spread =
                down <= 32 || batch.saturating_mul(div_ceil(queries, down)) >= s.gpu.processors;
            down <= round_up(queries) && across <= round_up(keys) && is_spread
        };
        all.iter().find(is_apt).or(all.last()).copied()
    }
}

/// What a thread carries from one block of keys to the next, for each of its queries.
struct State {
    maxima: Vec<Term>,
    totals: Vec<Term>,
    /// For each of its features too.
    means: Vec<Term>,
}

impl State {
    fn of(terms: &[Term], queries: i64) -> Self {
        let (maxima, rest) = terms.split_at(queries as usize);
        let (totals, means) = rest.split_at(queries as usize);
        Self {
            maxima: maxima.into(),
            totals: totals.into(),
            means: means.into(),
        }
    }

    fn terms(self) -> Vec<Term> {
        [self.maxima, self.totals, self.means].concat()
    }
}

impl Tile<'_> {
    fn build(&self, e: &mut Emitter, stores: &[Store]) {
        let (
            Attention {
                inits,
                query,
                features,
                results,
                ..
            },
            tiling,
        ) = (self.attention, self.blocks.sums);
        let [queries, each] = tiling.each.map(|count| count as usize);
        let start = State {
            maxima: vec![inits[0]; queries],
            totals: vec![inits[1]; queries],
            means: vec![inits[2]; queries * each],
        };
        let blocks = self.keys[1].div_ceil(tiling.depth);
        let end = e.loop_carrying(
            [&0.into(), &blocks, &blocks],
            &start.terms(),
            |e, block, state| {
                let first_key = |block: &Index| &self.keys[0] + block * tiling.depth;
                let needed = match self.attention.mask.filter(|_| !blocks.is(1)) {
                    Some(mask) => self.is_needed(e, mask, &first_key(&block), &state[..queries]),
                    None => 1.into(),
                };
                e.loop_carrying([&0.into(), &needed, &1.into()], state, |e, _, state| {
                    // Naming it here keeps the block's loads inside.
                    let block = e.as_counter(&block, &blocks);
                    self.step(e, &first_key(&block), State::of(state, tiling.each[0]))
                        .terms()
                })
            },
        );

        let State {
            maxima,
            totals,
            means,
        } = State::of(&end, tiling.each[0]);
        let all: Vec<_> = means
            .iter()
            .enumerate()
            .flat_map(|(at, &mean)| [maxima[at / each], totals[at / each], mean])
            .collect();
        let columns: Vec<_> = tiling
            .offsets(&self.w.thread, 1)
            .into_iter()
            .map(|offset| &self.origin[1] + offset)
            .collect();
        let row = |at: &Index| &self.origin[0] + tiling.offset(&self.w.thread, 0, at);
        let own = Epilogue {
            counters: [std::slice::from_ref(query), features],
            results,
            stores,
        };
        epilogue::build(e, &own, &self.batch, (tiling.each[0], &row), &columns, &all);
    }

    /// The threads that have the same queries.
    fn team(&self) -> Team {
        Team {
            size: self.blocks.scores.sides[1] / self.blocks.scores.each[1],
            stride: 1,
        }
    }

    /// This thread's pairs of a query and a key in the block from `first` on, each with whether
    /// there is such a key.
    fn pairs(&self, f: &mut Formula, first: &Index) -> Vec<(Rewrite, Term)> {
        let (Attention { query, key, .. }, mut pairs) = (self.attention, Vec::new());
        for down in self.blocks.scores.offsets(&self.w.thread, 0) {
            let row = (
                query.clone(),
                clamp(f, &self.origin[0] + down, &query.extent()).0,
            );
            for across in self.blocks.scores.offsets(&self.w.thread, 1) {
                let (at, inside) = clamp(f, first + across, &key.extent());
                pairs.push((
                    Rewrite::of(&[&self.batch[..], &[row.clone(), (key.clone(), at)]].concat()),
                    inside,
                ));
            }
        }
        pairs
    }

    /// 0 for all threads if the block from `first` on can be skipped, and else 1.
    fn is_needed(&self, e: &mut Emitter, mask: Mask, first: &Index, maxima: &[Term]) -> Index {
        let pairs = self.pairs(&mut e.f, first);
        let mut conditions: Vec<_> = pairs
            .into_iter()
            .map(|(mut pair, _)| pair.term(&mut e.f, mask.hidden))
            .collect();
        conditions.extend(maxima.iter().map(|&maximum| mask.holds(&mut e.f, maximum)));
        wide::build(e, &conditions);
        let own = conditions
            .into_iter()
            .fold(Term::TRUE, |all, own| e.f.and(all, own));
        let and = combiner(&mut e.f, own, Formula::and);
        let skips = Team {
            size: self.w.threads,
            stride: 1,
        }
        .reduce(e, self.w, &and, vec![own])[0];
        let needed = e.b.scalar(e.value(skips)).select(e.b.idx(0), 1);
        let needed = e.as_index(needed);
        e.as_counter(&needed, &2.into())
    }

    /// Takes in the block of keys from `first` on.
    fn step(&self, e: &mut Emitter, first: &Index, old: State) -> State {
        let (
            w,
            Blocks {
                scores: tiling,
                sums: output,
            },
        ) = (self.w, self.blocks);
        let (values, scores) = (self.fetch_values(e, first), self.scores(e, first));
        let (ty, rows) = (e.f.ty(scores[0]), scores.chunks(tiling.each[1] as usize));

        let higher = combiner(&mut e.f, scores[0], Softmax::higher);
        let highest = |(row, &old): (&[Term], &Term)| {
            row.iter()
                .fold(old, |x, &y| Softmax::higher(&mut e.f, x, y))
        };
        let maxima = rows.clone().zip(&old.maxima).map(highest).collect();
        let maxima = self.team().reduce(e, w, &higher, maxima);

        let weigh = |(row, &maximum): (&[Term], &Term)| -> Vec<Term> {
            row.iter()
                .map(|&score| e.f.exp_of_difference(score, maximum))
                .collect()
        };
        let weights: Vec<_> = rows.zip(&maxima).map(weigh).collect();
        let add = |f: &mut Formula, x, y| f.call("arith.addf", vec![x, y]);
        let totals = weights
            .iter()
            .filter_map(|row| row.iter().copied().reduce(|x, y| add(&mut e.f, x, y)))
            .collect();
        let sum = combiner(&mut e.f, scores[0], add);
        let mut totals = self.team().reduce(e, w, &sum, totals);

        let pitches = output.sides.map(|side| side + PADDING);
        let arrays = pitches.map(|pitch| w.shared(e, ty, output.depth * pitch));
        let (mut old_shares, mut stores) = (Vec::new(), Vec::new());
        for (at, query) in tiling.offsets(&w.thread, 0).into_iter().enumerate() {
            let old_total = Softmax {
                maximum: old.maxima[at],
                total: old.totals[at],
            }
            .rescaled(&mut e.f, maxima[at]);
            totals[at] = add(&mut e.f, old_total, totals[at]);
            let normalizer = Softmax {
                maximum: maxima[at],
                total: totals[at],
            }
            .normalizer(&mut e.f);
            old_shares.push(e.f.call("arith.mulf", vec![old_total, normalizer]));
            for (&weight, key) in weights[at].iter().zip(tiling.offsets(&w.thread, 1)) {
                let share = e.f.call("arith.mulf", vec![weight, normalizer]);
                stores.extend(Store::each(
                    &arrays[..1],
                    &(key * pitches[0] + &query),
                    vec![share],
                ));
            }
        }
        wide::store(e, &stores);
        self.values
            .put(e, w, &values, &arrays[1..], &|[key, feature]| {
                key * pitches[1] + feature
            });

        // The block's values are added up first, so the larger old mean is rounded only once.
        let added = self.add_values(e, arrays, &vec![self.attention.inits[2]; old.means.len()]);
        let update = |(at, (&mean, added)): (usize, (&Term, Term))| {
            e.f.multiply_add(
                self.w.gpu.fused_multiply_add,
                [mean, old_shares[at / output.each[1] as usize], added],
            )
        };
        State {
            means: old
                .means
                .iter()
                .zip(added)
                .enumerate()
                .map(update)
                .collect(),
            maxima,
            totals,
        }
    }

    /// This thread's share of the block's values, with zeros beyond the last key.
    fn fetch_values(&self, e: &mut Emitter, first: &Index) -> Vec<Term> {
        let Attention {
            key,
            features,
            value,
            ..
        } = self.attention;
        let at = |[at, feature]: [Index; 2]| {
            [
                self.batch.clone(),
                vec![(key.clone(), at)],
                point(features, &feature),
            ]
            .concat()
        };
        let bounds = [
            &[first.clone(), self.origin[1].clone()],
            &[key.extent(), extent_of(features)],
        ];
        let (values, zero) = (
            self.values.fetch(e, self.w, &[*value], bounds, &at),
            e.f.undefined(e.f.ty(*value)),
        );
        let places = self.values.places(&mut e.f, self.w);
        let own = |(value, [at, _]): (Term, [Index; 2])| {
            let inside = e.f.within(first + at, key.extent());
            e.f.select(inside, value, zero)
        };
        values.into_iter().zip(places).map(own).collect()
    }

    /// This thread's scores, with -∞ beyond the last key. It passes a barrier, so the last block's
    /// weights are free.
    fn scores(&self, e: &mut Emitter, first: &Index) -> Vec<Term> {
        let origin = [self.origin[0].clone(), first.clone()];
        let products = self.product.map(|own| {
            (
                own,
                registers::sums(
                    e,
                    self.w,
                    own,
                    &self.blocks.scores,
                    self.batch.clone(),
                    origin,
                ),
            )
        });
        if products.is_none() {
            self.w.barrier(e);
        }
        let lowest =
            e.f.constant(e.f.ty(self.attention.score).float_attr(f64::NEG_INFINITY));
        let mut scores = Vec::new();
        for (at, (mut pair, inside)) in self.pairs(&mut e.f, first).into_iter().enumerate() {
            if let Some((product, sums)) = &products {
                pair = pair.replacing(&product.fold.results, &sums[at..=at]);
            }
            let score = pair.term(&mut e.f, self.attention.score);
            scores.push(e.f.select(inside, score, lowest));
        }
        wide::build(e, &scores);
        scores
    }

    /// Adds the product of the weights and the values in `arrays` to `sums`.
    fn add_values(&self, e: &mut Emitter, arrays: [usize; 2], sums: &[Term]) -> Vec<Term> {
        let (tiling, fence) = (self.blocks.sums, self.w.barrier(e));
        let together = (UNROLLED / sums.len() as i64).min(tiling.depth);
        let turns = Index::from(tiling.depth / together);
        e.loop_carrying([&0.into(), &turns, &turns], sums, |e, turn, sums| {
            (0..together).fold(sums.to_vec(), |sums, at| {
                let [weights, values] = [0, 1].map(|side| {
                    let row = (&turn * together + at) * (tiling.sides[side] + PADDING);
                    let offsets = tiling.offsets(&self.w.thread, side).into_iter();
                    offsets
                        .flat_map(|offset| {
                            e.f.loads_after(&arrays[side..=side], &(&row + offset), fence)
                        })
                        .collect::<Vec<_>>()
                });
                let pairs = weights
                    .iter()
                    .flat_map(|&weight| values.iter().map(move |&value| [weight, value]));
                let sums: Vec<_> = pairs
                    .zip(sums)
                    .map(|([x, y], sum)| {
                        e.f.multiply_add(self.w.gpu.fused_multiply_add, [x, y, sum])
                    })
                    .collect();
                wide::build(e, &sums);
                sums
            })
        })
    }
}

/// A commutative operation on numbers of the type of `like`.
fn combiner(
    f: &mut Formula,
    like: Term,
    combine: impl FnOnce(&mut Formula, Term, Term) -> Term,
) -> Combiner {
    let [left, right] = [(); 2].map(|()| f.slot(f.ty(like)));
    Combiner {
        left: vec![left],
        right: vec![right],
        combined: vec![combine(f, left, right)],
        commutes: true,
    }
}
