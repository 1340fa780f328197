//! Transforms of many lines, each in a lane of its own.
//!
//! `rustfft` puts the elements of one line along the lanes, so columns must be transposed for it,
//! and `realfft` untangles a real line's spectrum in scalars. With them, real transforms of 96 by
//! 96 to 200 by 200 take 1.6 to 2.3 times as long on a Zen 5.
//!
//! A real line of length `2h` is taken as `h` complex numbers `z`. With `a = Z[k]` and
//! `b = conj(Z[h - k])`, its spectrum is `X[k] = ((a + b) - i w^k (a - b)) / 2`. The same formula
//! with the conjugate factor leads back from `X` to `Z`. One of odd length is taken as complex numbers
//! with no imaginary part.

use super::stockham::{Point, Stockham, numbers, root};
use super::{Kind, Real};
use crate::lanes::{LANES, vectorized};
use crate::{ForEach, share};
use num_complex::Complex;

/// With more complex numbers in a line, the two buffers would leave a core's cache.
const MAX_POINTS: usize = 4096;
/// With fewer lines, most lanes would be idle.
const MIN_LINES: usize = LANES / 2;
/// Lines of more points gain less, and each is enough for a thread. So they must fill the lanes of
/// several threads.
const LONG_LINE: usize = 256;
const MIN_LONG_LINES: usize = 4 * LANES;
/// `rustfft` takes up to three times as long for an *awkward* length: one with a prime factor from
/// this on, or an odd one of over so many points.
const AWKWARD_PRIME: usize = 13;
const AWKWARD_ODD_POINTS: usize = 100;
/// A thread takes at least so many numbers, which take a few microseconds.
const PIECE: usize = 12 << 10;

pub(super) struct Batched<T> {
    kind: Kind,
    length: usize,
    /// The length of the complex transform.
    points: usize,
    stockham: Stockham<T>,
    /// For a real line of even length, the factor of `a - b` for each `k`.
    factors: Vec<Complex<T>>,
}

impl<T: Real> Batched<T> {
    /// `None` if it cannot take this length.
    pub(super) fn new(kind: Kind, length: usize) -> Option<Self> {
        let is_halved = kind != kind.complex() && length.is_multiple_of(2);
        let points = if is_halved { length / 2 } else { length };
        if points > MAX_POINTS {
            return None;
        }
        // A quarter turn more multiplies a root by ∓i.
        let factor = |k| root(4 * k + length, 4 * length, kind.is_forward());
        Some(Self {
            kind,
            length,
            points,
            stockham: Stockham::new(points, kind.is_forward())?,
            factors: (0..if is_halved { points } else { 0 })
                .map(factor)
                .collect(),
        })
    }

    fn is_awkward(&self) -> bool {
        self.stockham.largest_radix() >= AWKWARD_PRIME
            || (self.points > AWKWARD_ODD_POINTS && !self.points.is_multiple_of(2))
    }

    /// Whether it is the faster way for so many lines that lie side by side.
    pub(super) fn suits_columns(&self, lines: usize) -> bool {
        let gains_much = self.points <= LONG_LINE || self.is_awkward();
        lines
            >= if gains_much {
                MIN_LINES
            } else {
                MIN_LONG_LINES
            }
    }

    /// Rows must be turned into the lanes and back, which pays for complex ones only if their length
    /// is awkward.
    pub(super) fn suits_rows(&self, lines: usize) -> bool {
        self.suits_columns(lines) && (self.kind != self.kind.complex() || self.is_awkward())
    }

    /// Transforms lines that lie one after another, and divides the results.
    pub(super) fn rows(
        &self,
        input: &[T],
        output: &mut [T],
        divisor: Option<T>,
        for_each: ForEach,
    ) {
        let [taken, given] = self.kind.line_sizes(self.length).map(|size| LANES * size);
        let groups = in_piece(input.len().div_ceil(taken), taken);
        let pieces = (input.chunks(groups * taken)).zip(output.chunks_mut(groups * given));
        share(for_each, pieces, |(input, output)| {
            let mut memory = self.memory();
            let mut buffers = halves(&mut memory);
            for (from, to) in input.chunks(taken).zip(output.chunks_mut(given)) {
                turn_into_lanes(from, &mut buffers, taken);
                self.transform(&mut buffers);
                turn_out_of_lanes(&mut buffers, to, given, divisor);
            }
        });
    }

    /// Transforms each column of a batch of complex matrices, whose rows have `row_size` real
    /// numbers. Neighbouring columns are lanes already.
    pub(super) fn columns(&self, data: &mut [T], row_size: usize, for_each: ForEach) {
        const WIDTH: usize = 2 * LANES;
        // For each strip of columns of each matrix, its part of every row.
        let strips = row_size.div_ceil(WIDTH);
        let mut parts: Vec<&mut [T]> = Vec::new();
        parts.resize_with(data.len() / row_size * strips, Default::default);
        let matrices = data.chunks_mut(self.length * row_size);
        for (matrix, parts) in matrices.zip(parts.chunks_mut(self.length * strips)) {
            for (at, row) in matrix.chunks_mut(row_size).enumerate() {
                for (strip, part) in row.chunks_mut(WIDTH).enumerate() {
                    parts[strip * self.length + at] = part;
                }
            }
        }
        let strips_in_piece = in_piece(parts.len() / self.length, WIDTH * self.length);
        share(
            for_each,
            parts.chunks_mut(strips_in_piece * self.length),
            |piece| {
                let mut memory = self.memory();
                let mut buffers = halves(&mut memory);
                for strip in piece.chunks_mut(self.length) {
                    load_strip(strip, &mut buffers);
                    self.transform(&mut buffers);
                    store_strip(&mut buffers, strip);
                }
            },
        );
    }

    /// For two buffers, each with room for the one more point of a real line's spectrum.
    fn memory(&self) -> Vec<Point<T>> {
        vec![Point::zero(); 2 * (self.points + 1)]
    }

    #[inline(never)]
    fn transform(&self, buffers: &mut Buffers<T>) {
        vectorized(
            #[inline(always)]
            || {
                let last = self.points;
                if self.kind != self.kind.complex() && last == self.length {
                    return self.transform_odd(buffers);
                }
                if self.kind == Kind::ToReal {
                    let (first, last) = (buffers[0][0].re, buffers[0][last].re);
                    buffers[1][0] = Point {
                        re: first + last,
                        im: first - last,
                    };
                    self.mix_halves(buffers, T::one());
                }
                self.stockham.run(buffers);
                if self.kind == Kind::FromReal {
                    let Point { re, im } = buffers[0][0];
                    (buffers[1][0], buffers[1][last]) =
                        (Point::real(re + im), Point::real(re - im));
                    self.mix_halves(buffers, (T::one() + T::one()).recip());
                }
            },
        )
    }

    /// A real line of odd length. Each point of the buffer holds two of its numbers.
    #[inline(always)]
    fn transform_odd(&self, buffers: &mut Buffers<T>) {
        let ([from, to], half) = (&mut *buffers, self.length / 2);
        for at in 0..=half {
            let Point { re, im } = from[at];
            if self.kind == Kind::FromReal {
                (to[2 * at], to[2 * at + 1]) = (Point::real(re), Point::real(im));
            } else if at == 0 {
                to[0] = Point::real(re);
            } else {
                (to[at], to[self.length - at]) = (Point { re, im }, Point { re, im: -im });
            }
        }
        buffers.swap(0, 1);
        self.stockham.run(buffers);
        if self.kind == Kind::ToReal {
            let points = &mut buffers[0];
            for at in 0..=half {
                let (re, im) = (points[2 * at].re, points[2 * at + 1].re);
                points[at] = Point { re, im };
            }
        }
    }

    /// The formula for real lines of even length, for `0 < k < h`. The buffers trade places.
    #[inline(always)]
    fn mix_halves(&self, buffers: &mut Buffers<T>, scale: T) {
        let [from, to] = buffers;
        for k in 1..self.points / 2 + 1 {
            let (near, far, factor) = (&from[k], &from[self.points - k], self.factors[k]);
            let mut results = [Point::zero(); 2];
            for lane in 0..LANES {
                let (a, b) = (
                    near.get(lane).scale(scale),
                    far.get(lane).scale(scale).conj(),
                );
                let (sum, turned) = (a + b, (a - b) * factor);
                results[0].set(lane, sum + turned);
                results[1].set(lane, (sum - turned).conj());
            }
            [to[k], to[self.points - k]] = results;
        }
        buffers.swap(0, 1);
    }
}

/// How many of `all` groups, each of `size` numbers, a thread takes at a time.
fn in_piece(all: usize, size: usize) -> usize {
    all.div_ceil((all * size / PIECE).max(1))
}

/// The first has the current values.
type Buffers<'a, T> = [&'a mut [Point<T>]; 2];

fn halves<T>(memory: &mut [Point<T>]) -> Buffers<'_, T> {
    memory.split_at_mut(memory.len() / 2).into()
}

/// Transposes up to [`LANES`] rows, which would be `size` numbers if none were missing.
///
/// To interleave the four quarters of an array moves the two highest bits of each row's number to
/// the lowest of its position, so twice that is the transposition.
#[inline(never)]
fn turn_into_lanes<T: Real>(rows: &[T], [lanes, other]: &mut Buffers<T>, size: usize) {
    let (lanes, other) = (&mut numbers(lanes)[..size], &mut numbers(other)[..size]);
    if rows.len() < size {
        lanes[..rows.len()].copy_from_slice(rows);
        lanes[rows.len()..].fill(T::zero());
        interleave(lanes, other);
    } else {
        interleave(rows, other);
    }
    interleave(other, lanes);
}

#[inline(never)]
fn turn_out_of_lanes<T: Real>(
    [lanes, other]: &mut Buffers<T>,
    rows: &mut [T],
    size: usize,
    divisor: Option<T>,
) {
    let (lanes, other) = (&mut numbers(lanes)[..size], &mut numbers(other)[..size]);
    if let Some(divisor) = divisor {
        vectorized(
            #[inline(always)]
            || lanes.iter_mut().for_each(|value| *value = *value / divisor),
        );
    }
    deinterleave(lanes, other);
    if rows.len() < size {
        deinterleave(other, lanes);
        rows.copy_from_slice(&lanes[..rows.len()]);
    } else {
        deinterleave(other, rows);
    }
}

#[inline(never)]
fn interleave<T: Real>(from: &[T], to: &mut [T]) {
    vectorized(
        #[inline(always)]
        || {
            let to = to.as_chunks_mut::<4>().0;
            let (a, rest) = from.split_at(to.len());
            let (b, rest) = rest.split_at(to.len());
            let (c, d) = rest.split_at(to.len());
            for ((to, (&a, &b)), (&c, &d)) in
                to.iter_mut().zip(a.iter().zip(b)).zip(c.iter().zip(d))
            {
                *to = [a, b, c, d];
            }
        },
    )
}

#[inline(never)]
fn deinterleave<T: Real>(from: &[T], to: &mut [T]) {
    vectorized(
        #[inline(always)]
        || {
            let from = from.as_chunks::<4>().0;
            let (a, rest) = to.split_at_mut(from.len());
            let (b, rest) = rest.split_at_mut(from.len());
            let (c, d) = rest.split_at_mut(from.len());
            let quarters = a.iter_mut().zip(b).zip(c.iter_mut().zip(d));
            for (from, ((a, b), (c, d))) in from.iter().zip(quarters) {
                [*a, *b, *c, *d] = *from;
            }
        },
    )
}

/// Each part is up to [`LANES`] complex numbers. The lanes of missing ones get zeros.
#[inline(never)]
fn load_strip<T: Real>(parts: &[&mut [T]], [points, _]: &mut Buffers<T>) {
    vectorized(
        #[inline(always)]
        || {
            for (part, point) in parts.iter().zip(points.iter_mut()) {
                let pairs = part.as_chunks::<2>().0;
                if let Some(pairs) = pairs.first_chunk::<LANES>() {
                    separate(pairs, point);
                } else {
                    *point = Point::zero();
                    separate(pairs, point);
                }
            }
        },
    )
}

#[inline(always)]
fn separate<T: Real>(pairs: &[[T; 2]], point: &mut Point<T>) {
    for (lane, pair) in pairs.iter().enumerate() {
        [point.re.0[lane], point.im.0[lane]] = *pair;
    }
}

#[inline(never)]
fn store_strip<T: Real>([points, _]: &mut Buffers<T>, parts: &mut [&mut [T]]) {
    vectorized(
        #[inline(always)]
        || {
            for (part, point) in parts.iter_mut().zip(points.iter()) {
                let pairs = part.as_chunks_mut::<2>().0;
                match pairs.first_chunk_mut::<LANES>() {
                    Some(pairs) => unite(point, pairs),
                    None => unite(point, pairs),
                }
            }
        },
    )
}

#[inline(always)]
fn unite<T: Real>(point: &Point<T>, pairs: &mut [[T; 2]]) {
    for (lane, pair) in pairs.iter_mut().enumerate() {
        *pair = [point.re.0[lane], point.im.0[lane]];
    }
}
