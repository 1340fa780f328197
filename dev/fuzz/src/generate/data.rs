//! The values of arguments and constants.

use crate::element::{Element, Format};
use crate::program::list;
use crate::reference::{Array, Value};
use fastrand::Rng;

/// A constant of more elements is written in hexadecimal.
const MAX_LISTED: usize = 16;

/// What a program's data is like. Extreme values soon turn a chain of ops into NaNs, so only some
/// programs have them.
#[derive(Clone, Copy, PartialEq)]
pub enum Palette {
    /// Floats are small whole numbers, so most results are exact.
    Whole,
    /// Floats are rounded, and some have a large mean.
    Inexact,
    /// Half of the tensors have huge, tiny or special floats, or large integers.
    Extreme,
}

impl Palette {
    /// A long sum of whole numbers is exact, and so shows little.
    pub fn draw(rng: &mut Rng, is_long: bool) -> Self {
        match rng.u32(..10) {
            0 => Self::Whole,
            1..3 if !is_long => Self::Whole,
            1..6 => Self::Inexact,
            6..8 if is_long => Self::Inexact,
            _ => Self::Extreme,
        }
    }
}

pub fn draw(rng: &mut Rng, palette: Palette, shape: &[usize], element: Element) -> Array {
    let count = shape.iter().product();
    let values = match element.format() {
        Some(format) => floats(rng, palette, format, count)
            .into_iter()
            .map(|number| element.nearest(number))
            .collect(),
        None => integers(rng, palette, element, count)
            .into_iter()
            .map(Value::Integer)
            .collect(),
    };
    Array::new(shape, element, values)
}

fn floats(rng: &mut Rng, palette: Palette, format: Format, count: usize) -> Vec<f64> {
    let mut numbers: Vec<_> = match rng.u32(..6) {
        _ if palette == Palette::Whole => (0..count).map(|_| rng.i32(-3..=3).into()).collect(),
        // The roundings of a running sum of one value all go the same way.
        0 | 1 => vec![one_of(rng, &[0.1, 0.1, 0.7, -0.3, 1.0]); count],
        2 => (0..count).map(|_| 1013.25 + bell(rng)).collect(),
        3 => (0..count).map(|_| rng.f64()).collect(),
        _ => (0..count).map(|_| bell(rng)).collect(),
    };
    if palette != Palette::Extreme || rng.bool() {
        return numbers;
    }
    let (largest, tiny) = (format.largest(), format.smallest_normal());
    let specials = [
        0.0,
        f64::INFINITY,
        f64::NAN,
        largest,
        tiny,
        format.smallest_subnormal(),
        1.0,
    ];
    let special = |rng: &mut Rng| one_of(rng, &specials) * one_of(rng, &[1.0, -1.0]);
    match rng.u32(..5) {
        // All of one magnitude: where a unit is lost in rounding, a square overflows, a sum does,
        // or they underflow.
        0 | 1 => {
            let scales = [
                1e3 / format.unit_roundoff(),
                largest.sqrt(),
                largest / 32.0,
                largest / 32.0,
                tiny.sqrt(),
                tiny,
            ];
            let scale = one_of(rng, &scales).min(largest / 4.0);
            numbers
                .iter_mut()
                .for_each(|number| *number = (*number * scale).clamp(-largest, largest));
        }
        2 => numbers.fill(if rng.bool() {
            special(rng)
        } else {
            one_of(rng, &[f64::INFINITY, f64::NEG_INFINITY])
        }),
        // A few, which leave most results of a reduction ordinary, or many.
        density => {
            for _ in 0..count.min(if density == 3 { 2 } else { count }) {
                numbers[rng.usize(..count)] = special(rng);
            }
        }
    }
    numbers
}

fn integers(rng: &mut Rng, palette: Palette, element: Element, count: usize) -> Vec<i128> {
    let is_small = !rng
        .u32(..6)
        .is_multiple_of(if palette == Palette::Extreme { 2 } else { 3 });
    let small = |rng: &mut Rng| {
        if element.range().contains(&-1) {
            rng.i128(-20..=20)
        } else {
            rng.i128(0..=20)
        }
    };
    // At or beside an end of this type or of a narrower one, with or without a sign.
    let end = |rng: &mut Rng| {
        let bits = element.bits() >> one_of(rng, &[0, 0, 0, 1, 1, 2]);
        (one_of(rng, &[1, -1]) << bits.saturating_sub(rng.u32(..3))) + rng.i128(-2..=1)
    };
    // These fit in half the bits, or nearly, but their products and long sums do not.
    let half = 1 << (element.bits() / 2).saturating_sub(1);
    let numbers: Vec<_> = match rng.u32(..6) {
        _ if is_small || element == Element::Bool => (0..count).map(|_| small(rng)).collect(),
        0 | 1 => (0..count)
            .map(|_| if rng.bool() { end(rng) } else { small(rng) })
            .collect(),
        2 => (0..count).map(|_| rng.i128(element.range())).collect(),
        3 | 4 => (0..count).map(|_| rng.i128(0..half)).collect(),
        _ => vec![element.saturate(one_of(rng, &[20_000, 100_000, half - 1])); count],
    };
    numbers
        .into_iter()
        .map(|number| element.wrap(number))
        .collect()
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Nearly normal, with a variance of one.
fn bell(rng: &mut Rng) -> f64 {
    2.0 * (rng.f64() + rng.f64() + rng.f64()) - 3.0
}

/// What stands in `dense<...>`.
pub fn literal(data: &Array) -> String {
    if data.values.len() > MAX_LISTED && data.element != Element::Bool {
        let digits: String = data
            .bytes()
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect();
        return format!("\"0x{digits}\"");
    }
    let mut items: Vec<_> = data
        .values
        .iter()
        .map(|&value| data.element.literal(value))
        .collect();
    for &size in data.shape.iter().rev() {
        items = items
            .chunks(size)
            .map(|row| format!("[{}]", list(row)))
            .collect();
    }
    items.concat()
}
