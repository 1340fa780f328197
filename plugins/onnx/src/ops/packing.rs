//! Small codes that are packed into words, lowest bits first.

use super::prelude::*;

/// Codes below `radix` are the digits of numbers, of which each takes `width` bits of a stream.
struct Format {
    radix: i64,
    digits: i64,
    width: i64,
}

impl Format {
    fn of(n: &Node) -> Result<Self> {
        let (radix, digits) = match (n.int("bits"), n.int("radix")) {
            (Some(bits @ 1..=8), None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256)) => (radix, n.count("group_size", None)?),
            _ => invalid!("it needs either 'bits' from 1 to 8, or 'radix' from 2 to 256"),
        };
        let Some(limit) = i64::checked_pow(radix, digits as u32) else {
            invalid!("{digits} digits of radix {radix} do not fit 63 bits");
        };
        Ok(Self {
            radix,
            digits,
            width: i64::from((limit - 1).ilog2()) + 1,
        })
    }

    /// The value of a 1 in each digit.
    fn places<'g>(&self, n: &Node<'g>) -> Tensor<'g> {
        let places: Vec<_> = (0..self.digits as u32)
            .map(|digit| self.radix.pow(digit))
            .collect();
        n.b.vector(&n.b.dims(&places))
    }
}

/// Splits each of the integers along the last axis into `count` fields of `bits` bits.
pub fn fields(words: Tensor, count: i64, bits: i64) -> Tensor {
    let (b, last) = (words.builder(), words.rank() - 1);
    if bits >= words.element().bits().into() {
        return words;
    }
    let shifts = (b.iota(b.dim(count)) * bits).to(words.element());
    ((words.unsqueeze(last + 1) >> shifts) & ((1 << bits) - 1)).merge(last..last + 2)
}

/// Makes `count` numbers of `width` bits from the bits along the last axis, or from zeros after it.
fn numbers<'g>(bits: Tensor<'g>, count: Dim<'g>, width: i64) -> Tensor<'g> {
    let (b, last) = (bits.builder(), bits.rank() - 1);
    let rows = bits
        .resize_axis(last, count * width, 0)
        .split_by(last, width)
        .to(I64);
    (rows << b.iota(b.dim(width))).reduce(Combiner::Add, &[last + 1])
}

pub fn pack<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, format, word) = (
        n.input(0)?,
        Format::of(n)?,
        n.element("output_type")?.unwrap_or(U8),
    );
    let (axis, last) = (n.axis(-1, x.rank())?, x.rank() - 1);
    ensure!(matches!(word, U8 | U32), "words cannot be {}", word.name());
    let groups = x.size(axis).ceil_div(format.digits);
    let codes = x
        .move_axis(axis, last)
        .resize_axis(last, groups * format.digits, 0)
        .to(I64);
    let values =
        (codes.split_by(last, format.digits) * format.places(n)).reduce(Combiner::Add, &[last + 1]);
    let word_bits = i64::from(word.bits());
    let words = numbers(
        fields(values, format.width, 1),
        (groups * format.width).ceil_div(word_bits),
        word_bits,
    );
    Ok(words.to(word).move_axis(last, axis))
}

pub fn unpack<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (x, format, count) = (n.input(0)?, Format::of(n)?, n.scalar(1)?.to_dim().as_size());
    let (axis, last) = (n.axis(-1, x.rank())?, x.rank() - 1);
    ensure!(
        matches!(x.element(), U8 | U32),
        "words cannot be {}",
        x.element().name()
    );
    let (groups, word_bits) = (count.ceil_div(format.digits), i64::from(x.element().bits()));
    x.size(axis).agree_or(
        (groups * format.width).ceil_div(word_bits),
        "there are {0} words in place of {1}",
    );
    let values = numbers(
        fields(x.move_axis(axis, last), word_bits, 1),
        groups,
        format.width,
    );
    let codes = (values.unsqueeze(last + 1) / format.places(n)).zip("remainder", format.radix);
    Ok(codes
        .merge(last..last + 2)
        .slice(last, 0, count)
        .to(U8)
        .move_axis(last, axis))
}

/// GGUF's blocks of 32 elements. Each starts with a scale in `f16`. Those whose name ends in 1 have
/// a second number after it, and those of five bits then have the highest bit of each element.
pub fn dequantize<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    const FORMATS: [&str; 6] = [
        "gguf:q4_0",
        "gguf:q4_1",
        "gguf:q5_0",
        "gguf:q5_1",
        "gguf:q8_0",
        "gguf:q8_1",
    ];
    ensure!(
        n.attribute("format").is_some(),
        "it needs the attribute 'format'"
    );
    let (x, format, shape) = (
        n.ranked(0, 1..=1)?,
        n.choice("format", &FORMATS)?,
        n.required_sizes("shape", 1)?,
    );
    ensure!(x.element() == U8, "its input must be bytes");
    let (bits, has_second) = (
        i64::from(format.as_bytes()[6] - b'0'),
        format.ends_with('1'),
    );
    let header = if has_second { 4 } else { 2 };
    let blocks = x.split_by(0, header + 4 * bits);
    let half = |at: i64| {
        let [low, high] = [at, at + 1].map(|at| blocks.slice(1, at, at + 1).to(U16));
        (low | (high << 8)).bitcast(F16).to(F32)
    };
    let body = blocks.slice(1, header, blocks.size(1));
    let real = if bits == 8 {
        body.bitcast(I8).to(F32) * half(0)
    } else {
        let nibbles = body.slice(1, body.size(1) - 16, body.size(1));
        let mut codes = Tensor::concat(&[nibbles & 15, nibbles >> 4], 1);
        if bits == 5 {
            codes = codes | (fields(body.slice(1, 0, 4), 8, 1) << 4);
        }
        match has_second {
            true => codes.to(F32) * half(0) + half(2),
            false => (codes.to(F32) - (1i64 << (bits - 1))) * half(0),
        }
    };
    Ok(real
        .reshape(&shape)
        .to(n.element("output_dtype")?.unwrap_or(F32)))
}
