//! Large constants of booleans in text, on whose spelling the versions of MLIR disagree.
//!
//! A constant of over 100 elements is printed as `dense<"0x...">`. MLIR 22 puts eight booleans in
//! each of those bytes, and later versions, such as JAX's, put one. The number of bytes tells the
//! two apart, so both are read. What is printed is a list of `true` and `false`, which every
//! version reads.

use std::borrow::Cow;
use std::io::{self, BufRead, Write};
use std::ops::Range;

/// `text`, with a byte for each boolean turned into a bit for each. Spaces fill the gap, so that
/// nothing else moves.
pub(crate) fn with_packed_bits(text: &[u8]) -> Cow<'_, [u8]> {
    let mut packed = Cow::Borrowed(text);
    for constant in constants(text) {
        let bytes = match constant.bytes[..] {
            // One byte stands for all elements. With eight or fewer it could be their bits, and is
            // left to MLIR.
            [byte] if constant.count > 8 || constant.count == 1 => {
                vec![if byte == 0 { 0 } else { u8::MAX }]
            }
            _ if constant.bytes.len() == constant.count => {
                let pack = |eight: &[u8]| {
                    eight
                        .iter()
                        .rev()
                        .fold(0, |bits, &byte| bits << 1 | u8::from(byte != 0))
                };
                constant.bytes.chunks(8).map(pack).collect()
            }
            _ => continue,
        };
        let digits = bytes
            .iter()
            .flat_map(|byte| [byte >> 4, byte & 15].map(|digit| DIGITS[usize::from(digit)]));
        let literal = b"\"0x"
            .iter()
            .copied()
            .chain(digits)
            .chain([b'"'])
            .chain(std::iter::repeat(b' '));
        packed.to_mut()[constant.literal]
            .iter_mut()
            .zip(literal)
            .for_each(|(slot, letter)| *slot = letter);
    }
    packed
}

const DIGITS: &[u8; 16] = b"0123456789ABCDEF";

/// Passes on what MLIR prints, with packed booleans as lists. A constant's type follows its digits,
/// so each line is held back until it ends, or until [`Write::flush`].
pub(crate) struct WithLists<'a> {
    output: &'a mut dyn Write,
    line: Vec<u8>,
}

impl<'a> WithLists<'a> {
    pub(crate) fn new(output: &'a mut dyn Write) -> Self {
        Self {
            output,
            line: Vec::new(),
        }
    }
}

impl Write for WithLists<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.line.extend_from_slice(bytes);
        if bytes.ends_with(b"\n") {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut written = 0;
        for constant in constants(&self.line)
            .filter(|constant| constant.bytes.len() == constant.count.div_ceil(8))
        {
            self.output
                .write_all(&self.line[written..constant.literal.start])?;
            let mut truths = constant
                .bytes
                .iter()
                .flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1));
            let mut list = Vec::new();
            write_list(&mut list, &constant.shape, &mut truths);
            self.output.write_all(&list)?;
            written = constant.literal.end;
        }
        self.output.write_all(&self.line[written..])?;
        self.line.clear();
        Ok(())
    }
}

fn write_list(list: &mut Vec<u8>, shape: &[usize], truths: &mut impl Iterator<Item = bool>) {
    let Some((&size, inner)) = shape.split_first() else {
        return list.extend(
            if truths.next() == Some(true) {
                "true"
            } else {
                "false"
            }
            .bytes(),
        );
    };
    list.push(b'[');
    for position in 0..size {
        if position > 0 {
            list.extend(b", ");
        }
        write_list(list, inner, truths);
    }
    list.push(b']');
}

/// A `dense<"0x..."> : tensor<...xi1>`.
struct Constant {
    /// The string, with its quotes.
    literal: Range<usize>,
    bytes: Vec<u8>,
    shape: Vec<usize>,
    count: usize,
}

/// It goes from quote to quote, since nearly all of a large text is the digits of weights. A string
/// cannot hold what looks like a constant, because its quotes would be escaped.
fn constants(text: &[u8]) -> impl Iterator<Item = Constant> {
    let mut rest = text;
    let mut next_quote = move || {
        let skipped = rest.skip_until(b'"').ok().filter(|&skipped| skipped > 0);
        skipped.map(|_| text.len() - rest.len() - 1)
    };
    let mut open = next_quote();
    let pairs = std::iter::from_fn(move || {
        let (start, end) = (open?, next_quote()?);
        open = Some(end);
        Some(start..end + 1)
    });
    pairs.filter_map(|literal| Constant::read(text, literal))
}

impl Constant {
    fn read(text: &[u8], literal: Range<usize>) -> Option<Self> {
        let digits = text[literal.clone()]
            .strip_prefix(b"\"0x")?
            .strip_suffix(b"\"")?;
        text[..literal.start]
            .trim_ascii_end()
            .strip_suffix(b"<")?
            .trim_ascii_end()
            .strip_suffix(b"dense")?;
        let mut rest = after(after(&text[literal.end..], ">")?, ":")?;
        rest = after(
            after(rest, "tensor").or_else(|| after(rest, "vector"))?,
            "<",
        )?;
        let mut shape = Vec::new();
        while let length @ 1.. = rest
            .iter()
            .take_while(|letter| letter.is_ascii_digit())
            .count()
        {
            shape.push(str::from_utf8(&rest[..length]).ok()?.parse().ok()?);
            rest = after(&rest[length..], "x")?;
        }
        rest = ["i1", "ui1", "si1"]
            .into_iter()
            .find_map(|element| after(rest, element))?;
        after(rest, ">").or_else(|| after(rest, ","))?;

        let count = shape
            .iter()
            .try_fold(1usize, |count, &size| count.checked_mul(size))
            .filter(|&count| count > 0)?;
        let byte = |pair: &[u8]| match *pair {
            [high, low] => {
                Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8)
            }
            _ => None,
        };
        Some(Self {
            bytes: digits.chunks(2).map(byte).collect::<Option<_>>()?,
            literal,
            shape,
            count,
        })
    }
}

/// What follows `token`, if that is next. Spaces around it are skipped.
fn after<'a>(text: &'a [u8], token: &str) -> Option<&'a [u8]> {
    text.trim_ascii_start()
        .strip_prefix(token.as_bytes())
        .map(<[u8]>::trim_ascii_start)
}
