//! Complex forward FFTs of lines, of any length.
//!
//! - A line that fits workgroup memory takes one launch of Stockham passes, whose butterflies are
//!   in registers.
//! - A longer one is a matrix, whose columns and then rows are transformed.
//! - One with a large prime factor is a convolution with a chirp (Bluestein), through transforms of
//!   a power of two.

use super::number::{Number, Tensor, conjugate, constant, each, negated, plus_product, times};
use crate::Gpu;
use crate::sizes::{div_ceil, round_down, round_up, threads_for};
use crate::stages::{Grid, Stages};
use crate::thread::{choose, clamp, extents, point, wide};
use std::f64::consts::TAU;
use tenon_codegen::formula::{Buffer, Formula, Rewrite, Store, Term};
use tenon_index::{Index, Var, extent_of};
use tenon_mlir::{Dense, Map, Type};

/// The butterflies, in the order in which they are tried.
const RADICES: [i64; 8] = [8, 4, 2, 3, 5, 7, 11, 13];
/// The most numbers in a workgroup: a butterfly of 8 for each thread.
const LONGEST: i64 = 2048;
/// A workgroup takes as many short lines as have this many numbers.
const FEWEST: i64 = 512;
/// More roots than this are products from two tables.
const LONGEST_TABLE: i64 = 4096;

/// Lines, each of which is transformed.
#[derive(Clone)]
pub struct Lines {
    pub lines: Vec<Var>,
    /// Whether neighbouring lines lie side by side in memory.
    pub is_across: bool,
    pub position: Var,
    /// The number at `position`.
    pub input: Number,
    pub frequency: Var,
    /// Slots for the result at `frequency`, and what is stored for it.
    pub results: Number,
    pub stores: Vec<Store>,
}

impl Lines {
    pub fn transform(&self, s: &mut Stages, roots: &mut Roots) {
        let len = self.position.extent().constant();
        let room = round_down(s.gpu.shared_bytes / (2 * roots.part.bytes() as i64))
            .min(LONGEST)
            .min(8 * s.threads());
        match radices(len) {
            None => self.by_chirp(s, roots),
            Some(radices) if len <= room => self.in_workgroups(s, roots, &radices, room),
            Some(radices) => {
                let grow = |rows: i64, radix: &i64| {
                    if rows * radix <= room && rows * rows < len {
                        rows * radix
                    } else {
                        rows
                    }
                };
                self.as_matrix(s, roots, radices.iter().rev().fold(1, grow));
            }
        }
    }

    /// A buffer with `len` numbers for each line, and the place of one of them.
    fn scratch(
        &self,
        s: &mut Stages,
        part: Type,
        len: i64,
    ) -> (Tensor, impl Fn(Index) -> Vec<Index> + use<'_>) {
        let tensor = Tensor::scratch(
            s,
            part,
            2,
            [extents(&self.lines), vec![len.into()]].concat(),
        );
        (tensor, |at| {
            self.lines.iter().map(Var::index).chain([at]).collect()
        })
    }

    /// With `n = row * columns + column` and `k = high * rows + low`, the sum over `n` is one over
    /// the row, a factor for `low * column`, and one over the column.
    fn as_matrix(&self, s: &mut Stages, roots: &mut Roots, rows: i64) {
        let len = self.position.extent().constant();
        let columns = len / rows;
        let [row, low, column, high] =
            [rows, rows, columns, columns].map(|extent| s.f.space.counter(extent));
        let (middle, place) = self.scratch(s, roots.part, len);
        let (place, with) = (place(&column * rows + &low), |own: &Var| {
            [&self.lines[..], std::slice::from_ref(own)].concat()
        });

        let input = Rewrite::of(&[(self.position.clone(), &row * columns + &column)])
            .terms(&mut s.f, &self.input);
        let root = roots.at(&mut s.f, s.gpu, &low * &column, len);
        let stores = middle.stores(&place, &times(&mut s.f, s.gpu, &self.results, &root));
        let results = self.results.clone();
        Self {
            lines: with(&column),
            is_across: true,
            position: row,
            input,
            frequency: low.clone(),
            results,
            stores,
        }
        .transform(s, roots);

        let stores = Rewrite::of(&[(self.frequency.clone(), &high * rows + &low)])
            .stores(&mut s.f, &self.stores);
        let (input, results) = (middle.load(&mut s.f, &place), self.results.clone());
        Self {
            lines: with(&low),
            is_across: true,
            position: column,
            input,
            frequency: high,
            results,
            stores,
        }
        .transform(s, roots);
    }

    /// `n k = (n² + k² - (k - n)²) / 2`, so the transform is a product with a chirp, a convolution
    /// with its conjugate, and another such product.
    fn by_chirp(&self, s: &mut Stages, roots: &mut Roots) {
        let (gpu, part, len) = (s.gpu, roots.part, self.position.extent().constant());
        let padded = round_up(2 * len - 1);
        let [position, frequency] = [(); 2].map(|()| s.f.space.counter(padded));
        let (filter, (spectrum, place)) = (
            Tensor::scratch(s, part, 2, vec![padded.into()]),
            self.scratch(s, part, padded),
        );
        let f = &mut s.f;
        let mut chirp =
            |f: &mut Formula, at: &Index| roots.at(f, gpu, (at * at).div_mod(2 * len).1, 2 * len);
        let (zero, scale) = (
            constant(f, part, 2, 0.0),
            constant(f, part, 1, 1.0 / padded as f64),
        );

        let distance = f.min(position.index(), Index::from(padded) - &position);
        let (taps, has_tap) = (chirp(f, &distance), f.within(distance, len.into()));
        let taps = conjugate(f, &taps);
        let taps = choose(f, has_tap, &taps, &zero);
        let scaled = filter.stores(
            &[frequency.index()],
            &each(f, "arith.mulf", &self.results, &scale),
        );

        let (at, has_input) = clamp(f, position.index(), &len.into());
        let (factor, input) = (
            chirp(f, &at),
            Rewrite::of(&[(self.position.clone(), at)]).terms(f, &self.input),
        );
        let input = times(f, gpu, &input, &factor);
        let (input, response) = (
            choose(f, has_input, &input, &zero),
            filter.load(f, &[frequency.index()]),
        );
        let filtered = spectrum.stores(
            &place(frequency.index()),
            &times(f, gpu, &self.results, &response),
        );

        // The way back is a forward transform with both parts exchanged.
        let (mut back, (at, has_result)) = (
            spectrum.load(f, &place(position.index())),
            clamp(f, frequency.index(), &len.into()),
        );
        back.reverse();
        let factor = chirp(f, &at);
        let results = times(f, gpu, &[self.results[1], self.results[0]], &factor);
        let stores = Rewrite::of(&[(self.frequency.clone(), at)])
            .replacing(&self.results, &results)
            .stores(f, &self.stores);
        let stores = wide::only_if(f, has_result, stores);

        let all = Self {
            position,
            frequency,
            is_across: false,
            ..self.clone()
        };
        Self {
            lines: Vec::new(),
            input: taps,
            stores: scaled,
            ..all.clone()
        }
        .transform(s, roots);
        Self {
            input,
            stores: filtered,
            ..all.clone()
        }
        .transform(s, roots);
        Self {
            input: back,
            stores,
            ..all
        }
        .transform(s, roots);
    }

    /// The first pass reads the input and the last one stores. Between two, all threads hold their
    /// numbers in registers while they wait, so one array is enough.
    fn in_workgroups(&self, s: &mut Stages, roots: &mut Roots, radices: &[i64], room: i64) {
        let (gpu, len, all) = (
            s.gpu,
            self.position.extent().constant(),
            extent_of(&self.lines),
        );
        let wanted = if self.is_across { room } else { FEWEST };
        let lines = round_down(wanted / len).min(all.as_constant().map_or(room, round_up));
        let threads = threads_for(s, &div_ceil(lines * len, radices[0].clamp(2, 8)).into());
        s.launch(
            Grid {
                label: "lines",
                threads,
                counts: vec![all.div_ceil(lines)],
            },
            |e, w| {
                let arrays: Vec<_> = (0..2 * usize::from(radices.len() > 1))
                    .map(|_| w.shared(e, roots.part, lines * len))
                    .collect();
                let address = |line: &Index, at: Index| {
                    if self.is_across {
                        at * lines + line
                    } else {
                        line * len + at
                    }
                };
                let (mut done, mut fence) = (1, None);
                for &radix in radices {
                    let (count, mut stores) = (len / radix, Vec::new());
                    for turn in 0..div_ceil(lines * count, threads) {
                        let f = &mut e.f;
                        let (item, is_own) =
                            clamp(f, &w.thread + turn * threads, &(lines * count).into());
                        let (high, low) = item.div_mod(if self.is_across { lines } else { count });
                        let (line, butterfly) = if self.is_across {
                            (low, high)
                        } else {
                            (high, low)
                        };
                        let (number, has_line) = clamp(f, &w.place[0] * lines + &line, &all);
                        let at = |counter: &Var, at| {
                            Rewrite::of(
                                &[point(&self.lines, &number), vec![(counter.clone(), at)]]
                                    .concat(),
                            )
                        };
                        let (group, within) = butterfly.div_mod(done);
                        let input = |leg: i64| {
                            let position = &butterfly + leg * count;
                            let Some(fence) = fence else {
                                return at(&self.position, position).terms(f, &self.input);
                            };
                            let own = f.loads_after(&arrays, &address(&line, position), fence);
                            if leg == 0 {
                                return own;
                            }
                            let root = roots.load(f, within.clone(), [done * radix, leg, done]);
                            times(f, gpu, &own, &root)
                        };
                        let inputs: Vec<_> = (0..radix).map(input).collect();
                        for (results, leg) in butterfly_of(f, gpu, &inputs).into_iter().zip(0..) {
                            let place = (&group * radix + leg) * done + &within;
                            let (own, guard) = match done * radix == len {
                                true => (
                                    at(&self.frequency, place)
                                        .replacing(&self.results, &results)
                                        .stores(f, &self.stores),
                                    f.and(is_own, has_line),
                                ),
                                false => (
                                    Store::each(&arrays, &address(&line, place), results),
                                    is_own,
                                ),
                            };
                            stores.extend(wide::only_if(f, guard, own));
                        }
                    }
                    done *= radix;
                    if fence.is_some() && done < len {
                        wide::build(e, &e.f.roots(&stores));
                        w.barrier(e);
                    }
                    wide::store(e, &stores);
                    fence = (done < len).then(|| w.barrier(e));
                }
            },
        );
    }
}

/// The butterflies whose product is `len`, if there are any.
fn radices(mut len: i64) -> Option<Vec<i64>> {
    let mut radices = Vec::new();
    while len > 1 {
        let radix = RADICES.into_iter().find(|radix| len % radix == 0)?;
        radices.push(radix);
        len /= radix;
    }
    Some(if radices.is_empty() { vec![1] } else { radices })
}

/// The transform of a few numbers: by halves, or else by its definition.
fn butterfly_of(f: &mut Formula, gpu: Gpu, inputs: &[Number]) -> Vec<Number> {
    let (len, part) = (inputs.len(), f.ty(inputs[0][0]));
    let root = |f: &mut Formula, power: usize| {
        root(power as i64, len as i64).map(|own| f.constant(part.float_attr(own)))
    };
    if len % 2 == 1 {
        let sum = |f: &mut Formula, frequency: usize| {
            inputs
                .iter()
                .enumerate()
                .skip(1)
                .fold(inputs[0].clone(), |sum, (at, input)| {
                    let root = root(f, at * frequency % len);
                    if frequency == 0 {
                        each(f, "arith.addf", &sum, input)
                    } else {
                        plus_product(f, gpu, &sum, input, &root)
                    }
                })
        };
        return (0..len).map(|frequency| sum(f, frequency)).collect();
    }
    let [even, mut odd] = [0, 1].map(|first| {
        butterfly_of(
            f,
            gpu,
            &inputs
                .iter()
                .skip(first)
                .step_by(2)
                .cloned()
                .collect::<Vec<_>>(),
        )
    });
    for (at, own) in odd.iter_mut().enumerate().skip(1) {
        let root = root(f, at);
        *own = if 4 * at == len {
            vec![own[1], negated(f, own)[0]]
        } else {
            times(f, gpu, own, &root)
        };
    }
    let pairs = ["arith.addf", "arith.subf"]
        .into_iter()
        .flat_map(|name| even.iter().zip(&odd).map(move |own| (name, own)));
    pairs
        .map(|(name, (even, odd))| each(f, name, even, odd))
        .collect()
}

/// `exp(-2πi power / order)`, exact where it lies on an axis.
fn root(power: i64, order: i64) -> [f64; 2] {
    let quarters = (8 * power + order) / (2 * order);
    let (sine, cosine) =
        (TAU * (4 * power - quarters * order) as f64 / (4 * order) as f64).sin_cos();
    [
        [cosine, -sine],
        [-sine, -cosine],
        [-cosine, sine],
        [sine, cosine],
    ][quarters as usize % 4]
}

/// A constant table of roots of unity, which are computed in double precision when compiling.
pub struct Roots {
    part: Type,
    tensor: Tensor,
    values: Vec<f64>,
    /// Where the powers of a root start, by its order, their step and their number.
    starts: Map<[i64; 3], i64>,
}

impl Roots {
    /// It is the formula's next binding.
    pub fn new(f: &mut Formula, part: Type) -> Self {
        // Its length is not known yet, but is far below this.
        let len = Index::from(1 << 29);
        f.buffers.push(Buffer {
            element: part,
            len: &len * 2,
            offset: None,
        });
        let tensor = Tensor {
            buffer: f.buffers.len() - 1,
            parts: 2,
            sizes: vec![len],
        };
        Self {
            part,
            tensor,
            values: vec![1.0, 0.0],
            starts: Map::default(),
        }
    }

    /// `exp(-2πi power / order)`, for a power below the order.
    fn at(&mut self, f: &mut Formula, gpu: Gpu, power: Index, order: i64) -> Number {
        if order <= LONGEST_TABLE {
            return self.load(f, power, [order, 1, order]);
        }
        let step = round_up(order.isqrt());
        let (high, low) = power.div_mod(step);
        let (high, low) = (
            self.load(f, high, [order, step, div_ceil(order, step)]),
            self.load(f, low, [order, 1, step]),
        );
        times(f, gpu, &high, &low)
    }

    /// The power `at * step` of a root, from a table of `count` such that neighbouring threads read
    /// together.
    fn load(
        &mut self,
        f: &mut Formula,
        at: Index,
        key @ [order, step, count]: [i64; 3],
    ) -> Vec<Term> {
        let start = *self.starts.entry(key).or_insert_with(|| {
            self.values
                .extend((0..count).flat_map(|at| root(at * step, order)));
            self.values.len() as i64 / 2 - count
        });
        self.tensor.load(f, &[at + start])
    }

    pub fn table(self) -> Dense {
        let bytes: Vec<_> = match self.part.bytes() {
            4 => self
                .values
                .iter()
                .flat_map(|&value| (value as f32).to_le_bytes())
                .collect(),
            _ => self
                .values
                .iter()
                .flat_map(|value| value.to_le_bytes())
                .collect(),
        };
        Dense::from_bytes(self.part.static_tensor(&[self.values.len() as i64]), &bytes)
    }
}
