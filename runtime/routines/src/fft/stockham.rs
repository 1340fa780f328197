//! Stockham's fast Fourier transform, of one line in each lane.
//!
//! A pass of radix `R` splits each transform of length `R * m` into `R` of length `m`. With
//! `count` transforms, whose elements take turns in memory, it computes for `p < m` and `q < count`
//!
//! ```text
//! to[q + count * (R*p + k)] = w^(p*k*count) * Σj from[q + count * (p + j*m)] * w^(j*k*m*count)
//! ```
//!
//! where `w` is the root of unity of the whole length. The last pass leaves the results in order.

use super::Real;
use crate::lanes::{LANES, Lanes};
use num_complex::{Complex, Complex64};
use std::f64::consts::FRAC_PI_2;

/// Those with code of their own, in the order in which they are tried.
const RADICES: [usize; 5] = [4, 2, 3, 5, 7];
/// Any other prime takes a sum over all its points for each, which is fast only up to here.
const LARGEST_PRIME: usize = 199;

/// One complex number of each line.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Point<T> {
    pub re: Lanes<T, LANES>,
    pub im: Lanes<T, LANES>,
}

pub(super) struct Stockham<T> {
    radices: Vec<usize>,
    /// Every power of `w`.
    roots: Vec<Complex<T>>,
}

impl<T: Real> Stockham<T> {
    /// `None` if the length has too large a prime factor.
    pub(super) fn new(length: usize, is_forward: bool) -> Option<Self> {
        let (mut radices, mut rest) = (Vec::new(), length);
        while rest > 1 {
            let mut factors = RADICES.into_iter().chain(11..=LARGEST_PRIME);
            let radix = factors.find(|&it| rest.is_multiple_of(it))?;
            radices.push(radix);
            rest /= radix;
        }
        let roots = (0..length).map(|power| root(power, length, is_forward));
        Some(Self {
            radices,
            roots: roots.collect(),
        })
    }

    pub(super) fn largest_radix(&self) -> usize {
        self.radices.iter().copied().max().unwrap_or(1)
    }

    /// Transforms the start of the first buffer. The two trade places with each pass, so that the
    /// first also has the result.
    #[inline(always)]
    pub(super) fn run(&self, buffers: &mut [&mut [Point<T>]; 2]) {
        let (length, mut count) = (self.roots.len(), 1);
        for &radix in &self.radices {
            let [from, to] = buffers;
            let (from, to) = (&from[..length], &mut to[..length]);
            match radix {
                2 => self.pass::<2>(from, to, count),
                3 => self.pass::<3>(from, to, count),
                4 => self.pass::<4>(from, to, count),
                5 => self.pass::<5>(from, to, count),
                7 => self.pass::<7>(from, to, count),
                _ => self.pass_of_prime(radix, from, to, count),
            }
            buffers.swap(0, 1);
            count *= radix;
        }
    }

    #[inline(always)]
    fn pass<const R: usize>(&self, from: &[Point<T>], to: &mut [Point<T>], count: usize) {
        let part = from.len() / R;
        let mut own_roots = [self.roots[0]; R];
        for (power, root) in own_roots.iter_mut().enumerate() {
            *root = self.roots[power * part];
        }
        for first in (0..part).step_by(count) {
            let mut factors = own_roots;
            for (k, factor) in factors.iter_mut().enumerate() {
                *factor = self.roots[k * first];
            }
            for q in 0..count {
                let mut points = [&from[first + q]; R];
                for (j, point) in points.iter_mut().enumerate() {
                    *point = &from[first + q + j * part];
                }
                // To multiply by one would also make a NaN of an infinity.
                let results = match first {
                    0 => butterflies(points, &own_roots, None),
                    _ => butterflies(points, &own_roots, Some(&factors)),
                };
                for (k, result) in results.iter().enumerate() {
                    to[R * first + q + k * count] = *result;
                }
            }
        }
    }

    /// A pass of any odd radix, with the sums of [`butterfly`] as loops.
    #[inline(always)]
    fn pass_of_prime(&self, radix: usize, from: &[Point<T>], to: &mut [Point<T>], count: usize) {
        let part = from.len() / radix;
        // The sum and the difference of the points j and R - j, from j = 1 on.
        let mut pairs = vec![[Point::zero(); 2]; radix / 2];
        for first in (0..part).step_by(count) {
            for q in 0..count {
                let x = |j: usize| &from[first + q + j * part];
                let mut total = *x(0);
                for (pair, j) in pairs.iter_mut().zip(1..) {
                    *pair = [
                        x(j).plus(x(radix - j), T::one()),
                        x(j).plus(x(radix - j), -T::one()),
                    ];
                    total = total.plus(&pair[0], T::one());
                }
                to[radix * first + q] = total;
                for k in 1..=radix / 2 {
                    let (mut cosines, mut sines, mut power) = (*x(0), Point::zero(), 0);
                    for [sum, difference] in &pairs {
                        power += k;
                        power -= if power >= radix { radix } else { 0 };
                        let root = self.roots[power * part];
                        (cosines, sines) =
                            (cosines.plus(sum, root.re), sines.plus(difference, root.im));
                    }
                    let turned = Point {
                        re: -sines.im,
                        im: sines.re,
                    };
                    for (k, sign) in [(k, T::one()), (radix - k, -T::one())] {
                        let result = cosines.plus(&turned, sign);
                        to[radix * first + q + k * count] = match first {
                            0 => result,
                            _ => result.times(self.roots[k * first]),
                        };
                    }
                }
            }
        }
    }
}

/// One step of a pass. The compiler makes good vectors of a loop over the lanes, and poor ones of
/// the same arithmetic on whole [`Lanes`].
#[inline(always)]
fn butterflies<T: Real, const R: usize>(
    points: [&Point<T>; R],
    roots: &[Complex<T>; R],
    factors: Option<&[Complex<T>; R]>,
) -> [Point<T>; R] {
    let mut results = [Point::zero(); R];
    for lane in 0..LANES {
        let mut x = *roots;
        for j in 0..R {
            x[j] = points[j].get(lane);
        }
        let y = butterfly(&x, roots);
        for k in 0..R {
            match factors {
                Some(factors) if k > 0 => results[k].set(lane, y[k] * factors[k]),
                _ => results[k].set(lane, y[k]),
            }
        }
    }
    results
}

/// The transform of length `R`, whose `roots` are given.
#[inline(always)]
fn butterfly<T: Real, const R: usize>(
    x: &[Complex<T>; R],
    roots: &[Complex<T>; R],
) -> [Complex<T>; R] {
    let times_i = |z: Complex<T>| Complex::new(-z.im, z.re);
    let mut y = *x;
    match R {
        2 => (y[0], y[1]) = (x[0] + x[1], x[0] - x[1]),
        4 => {
            let (even, odd) = (x[0] + x[2], x[1] + x[3]);
            let (near, turned) = (x[0] - x[2], times_i((x[1] - x[3]).scale(roots[1].im)));
            (y[0], y[1], y[2], y[3]) = (even + odd, near + turned, even - odd, near - turned);
        }
        // Elements j and R - j have conjugate roots, so their sum takes the cosine and their
        // difference the sine.
        _ => {
            for j in 1..R / 2 + 1 {
                y[0] = y[0] + (x[j] + x[R - j]);
            }
            for k in 1..R / 2 + 1 {
                let mut cosines = x[0] + (x[1] + x[R - 1]).scale(roots[k].re);
                let mut sines = (x[1] - x[R - 1]).scale(roots[k].im);
                for j in 2..R / 2 + 1 {
                    cosines = cosines + (x[j] + x[R - j]).scale(roots[j * k % R].re);
                    sines = sines + (x[j] - x[R - j]).scale(roots[j * k % R].im);
                }
                (y[k], y[R - k]) = (cosines + times_i(sines), cosines - times_i(sines));
            }
        }
    }
    y
}

/// `exp(∓2πi power / length)`. Whole quarter turns are taken exactly, so that those roots are exact
/// and no angle is large enough to lose digits.
pub(super) fn root<T: Real>(power: usize, length: usize, is_forward: bool) -> Complex<T> {
    let quarters = (4 * power + length / 2) / length;
    let rest = (4 * power) as f64 - (quarters * length) as f64;
    let root =
        Complex64::cis(FRAC_PI_2 * rest / length as f64) * Complex64::I.powu(quarters as u32);
    let root = if is_forward { root.conj() } else { root };
    let [re, im] = [root.re, root.im].map(|part| T::from_f64(part).expect("it is a float"));
    Complex::new(re, im)
}

impl<T: Real> Point<T> {
    #[inline(always)]
    pub(super) fn real(re: Lanes<T, LANES>) -> Self {
        Self {
            re,
            im: Lanes::splat(T::zero()),
        }
    }

    #[inline(always)]
    pub(super) fn zero() -> Self {
        Self::real(Lanes::splat(T::zero()))
    }

    /// `self + other * factor`
    #[inline(always)]
    fn plus(mut self, other: &Self, factor: T) -> Self {
        for lane in 0..LANES {
            self.set(lane, self.get(lane) + other.get(lane).scale(factor));
        }
        self
    }

    #[inline(always)]
    fn times(mut self, factor: Complex<T>) -> Self {
        for lane in 0..LANES {
            self.set(lane, self.get(lane) * factor);
        }
        self
    }

    #[inline(always)]
    pub(super) fn get(&self, lane: usize) -> Complex<T> {
        Complex::new(self.re.0[lane], self.im.0[lane])
    }

    #[inline(always)]
    pub(super) fn set(&mut self, lane: usize, value: Complex<T>) {
        (self.re.0[lane], self.im.0[lane]) = (value.re, value.im);
    }
}

/// The numbers of `points`: for each, its real parts and then its imaginary parts.
#[inline(always)]
pub(super) fn numbers<T: Real>(points: &mut [Point<T>]) -> &mut [T] {
    const { assert!(size_of::<Point<T>>() == 2 * LANES * size_of::<T>()) };
    // SAFETY: a point holds nothing but that many `T`, with no padding, as its size shows.
    unsafe { std::slice::from_raw_parts_mut(points.as_mut_ptr().cast(), 2 * LANES * points.len()) }
}
