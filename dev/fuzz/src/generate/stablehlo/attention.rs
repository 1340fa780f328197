//! Rules for softmax, and for attention with the masks whose hidden keys a kernel skips.

use crate::element::{Element, I32};
use crate::generate::Generator;
use crate::reference::{self, Array, Binary, Comparison, Contraction, Real, Unary, Value, others};
use crate::tensor::Tensor;

/// Factors whose products round, and one whose products are exact.
const SCALES: &[f64] = &[0.7, 0.1, 0.125];

/// A product with this factor is rounded by so much that the exponential of the difference
/// overflows.
const HUGE_SCALE: f64 = 7e9;

/// A few values of this size overflow `f32` if they are summed before they are weighted.
const HUGE_VALUE: f64 = 1e38;

/// The most scores of one attention.
const MAX_SCORES: usize = 500_000;

pub fn softmax(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let x = &g.maybe_tiny(x);
    // In `f16`, the total of a long line overflows.
    let dim = g
        .dimension(x)
        .filter(|_| x.element.is_float() && x.element != Element::F16)?;
    let dim = if g.long.is_none() && g.rng.bool() {
        g.below(x.rank())
    } else {
        dim
    };
    let scores = if g.one_in(3) {
        x.clone()
    } else {
        g.scaled(x, &[SCALES, &[HUGE_SCALE]].concat())
    };
    Some(g.softmax(&scores, dim, false))
}

/// `max(p - max(p))` of a product `p`. It is zero, unless `p` is rounded in one use and fused in
/// the other.
pub fn distance_to_largest(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let x = &g.maybe_tiny(x);
    let dim = Some(g.below(x.rank())).filter(|_| x.element.is_float() && x.rank() > 0)?;
    let (product, element) = (g.scaled(x, SCALES), x.element);
    let build = |g: &mut Generator| {
        let shifted = g.less_largest(&product, dim);
        g.largest(&shifted, dim)
    };
    Some(g.as_one(&[&product], build, move |operands, _| {
        operands[0].reduced(&[dim], element, |line| {
            match !line.is_empty() && line.iter().all(|x| x.real().is_finite()) {
                true => Value::float(0.0).with_either_zero(),
                false => Value::any(element),
            }
        })
    }))
}

/// softmax(x kᵀ scale) v, with a bias, masks or neither.
pub fn attention(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let shape =
        [&[1, 2][..], &[9, 16, 17, 33, 40, 97], &[4, 8, 13]].map(|sizes| g.one_size_of(sizes));
    let suits =
        x.rank() >= 2 && x.element == Element::F32 && (x.shape[x.rank() - 2] >= 8 || g.one_in(4));
    let queries = if suits {
        x.clone()
    } else {
        g.operand(&shape, Element::F32)
    };
    let (heads, &[rows, depth]) = queries.shape.split_last_chunk()?;
    let head_count = heads.iter().product::<usize>();
    let key_count = match g.below(4) {
        0 => g.size_beside(head_count * rows.max(depth)),
        1 => rows,
        _ => g.one_size_of(&[8, 13, 24, 65, 144, 150, 257]),
    };
    let width = if g.one_in(4) {
        g.size_beside(head_count * key_count)
    } else {
        g.one_size_of(&[4, 5, 8, 17])
    };
    let score_count = head_count * rows * key_count;
    if key_count == 0 || score_count > MAX_SCORES || score_count * depth.max(width) > g.max_work() {
        return None;
    }
    let [keys, mut values] =
        [depth, width].map(|last| g.operand(&[heads, &[key_count, last]].concat(), Element::F32));
    if g.one_in(6) {
        let mut rng = g.rng.fork();
        values = g.input_of(Array::tabulate(&values.shape, Element::F32, |_| {
            Element::F32.nearest(HUGE_VALUE * rng.f64())
        }));
    }
    let masks = g.pick(&[0, 0, 1, 1, 1, 2]);
    Some(g.attend([&queries, &keys, &values], masks))
}

impl Generator {
    pub(super) fn attend(&mut self, [queries, keys, values]: [&Tensor; 3], masks: usize) -> Tensor {
        let last = queries.rank() - 1;
        let product = |right_dim, may_skip_zeros| Contraction {
            batch: [(); 2].map(|()| (0..last - 1).collect()),
            contracted: [vec![last], vec![right_dim]],
            element: queries.element,
            may_skip_zeros,
        };
        let scores = self.dot(queries, keys, product(last, false));
        let mut scores = self.scaled(&scores, SCALES);
        if self.one_in(4) {
            let bias = self.input(&scores.shape, scores.element);
            scores = self.binary(Binary::Add, &scores, &bias);
        }
        for _ in 0..masks {
            scores = self.masked(&scores);
        }
        let weights = self.softmax(&scores, last, masks > 0);
        self.dot(&weights, values, product(last - 1, masks > 0))
    }

    /// `x`, or now and then a matrix so small that its reductions are unrolled into the ops around
    /// them.
    fn maybe_tiny(&mut self, x: &Tensor) -> Tensor {
        if self.long.is_some() || !self.one_in(3) {
            return x.clone();
        }
        let shape = [(); 2].map(|()| self.one_size_of(&[2, 3, 4, 8]));
        self.argument(&shape, Element::F32)
    }

    fn scaled(&mut self, x: &Tensor, factors: &[f64]) -> Tensor {
        let factor = self.pick(factors);
        let factor = self.splat(&x.shape, x.element, factor);
        self.binary(Binary::Multiply, x, &factor)
    }

    fn less_largest(&mut self, x: &Tensor, dim: usize) -> Tensor {
        let largest = self.largest(x, dim);
        let largest = self.broadcast(&largest, &x.shape, &others(x.rank(), &[dim]));
        self.binary(Binary::Subtract, x, &largest)
    }

    /// Behind a mask, a NaN that would have spread may be skipped.
    fn softmax(&mut self, x: &Tensor, dim: usize, is_masked: bool) -> Tensor {
        let (element, length) = (x.element, x.shape[dim]);
        let format = element.format().expect("a softmax is of floats");
        let build = |g: &mut Self| {
            let shifted = g.less_largest(x, dim);
            let weights = g.unary(Unary::Exp, &shifted);
            let total = g.reduce(Binary::Add, &weights, &[dim]);
            let total = g.broadcast(&total, &x.shape, &others(x.rank(), &[dim]));
            g.binary(Binary::Divide, &weights, &total)
        };
        self.as_one(&[x], build, move |operands, latitude| {
            Array::map_lines(operands, dim, length, element, |lines| {
                match is_masked
                    && lines[0]
                        .iter()
                        .any(|score| score.real().may_be_nan || score.real().high == f64::INFINITY)
                {
                    true => vec![Real::ANY.into(); length],
                    false => reference::softmax(&lines[0], format, latitude),
                }
            })
        })
    }

    /// Scores of which some are replaced by a very low number, or have one added.
    fn masked(&mut self, scores: &Tensor) -> Tensor {
        let (shape, rank) = (&scores.shape, scores.rank());
        let [query, key] = [rank - 2, rank - 1].map(|dim| self.iota(shape, dim, I32));
        let (is_causal, is_inverted) = (self.one_in(3), self.one_in(4));
        // Under any but the causal mask, a query may see no key at all.
        let last_seen = match self.below(3) {
            _ if is_causal => query,
            0 => {
                let shift = self.pick(&[-20.0, -3.0, 5.0, 80.0]);
                let shift = self.splat(shape, I32, shift);
                self.binary(Binary::Add, &query, &shift)
            }
            kind => {
                let dims: Vec<_> = (0..rank - kind).collect();
                let lengths = self.input(&shape[..rank - kind], I32);
                self.broadcast(&lengths, shape, &dims)
            }
        };
        let comparison = if is_inverted {
            Comparison::Greater
        } else {
            Comparison::LessOrEqual
        };
        let condition = self.compare(comparison, &key, &last_seen);
        let (is_added, lowest) = match is_causal {
            true => self.pick(&[
                (true, f64::NEG_INFINITY),
                (false, f64::NEG_INFINITY),
                (false, -3e38),
                (true, -1e9),
            ]),
            false => self.pick(&[(true, -1e38), (false, -1e38), (false, -1e9), (false, -1e4)]),
        };
        let hidden = self.splat(shape, scores.element, lowest);
        let shown = if is_added {
            self.splat(shape, scores.element, 0.0)
        } else {
            scores.clone()
        };
        let [then, otherwise] = if is_inverted {
            [&hidden, &shown]
        } else {
            [&shown, &hidden]
        };
        let chosen = self.select(&condition, then, otherwise);
        if is_added {
            self.binary(Binary::Add, scores, &chosen)
        } else {
            chosen
        }
    }
}
