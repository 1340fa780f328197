//! Small random changes to bytes and to text. A `donor` is another input, from which parts are
//! taken.

use fastrand::Rng;
use std::ops::Range;

/// The edges of the integer types, and of what a size, a count or an axis may be.
const NUMBERS: &str = "0 0 1 1 2 3 4 5 7 8 -1 -1 -2 31 32 63 64 65 127 128 255 256 65536 2147483647 2147483648 \
    -2147483648 4294967295 4294967296 3037000500 4611686018427387904 9223372036854775807 -9223372036854775807 \
    -9223372036854775808 9223372036854775808 18446744073709551615 340282366920938463463374607431768211456 \
    ? 0x7f 1.5 1e400";

const ELEMENTS: &str = "i1 i2 i4 i8 i16 i32 i64 ui2 ui4 ui8 ui32 ui64 si32 i0 i128 index f16 bf16 f32 f64 f80 tf32 f8E4M3FN \
    f8E8M0FNU f6E2M3FN f4E2M1FN complex<f32> complex<f64> complex<i32> vector<2xf32> !quant.uniform<i8:f32,0.5:1> \
    !quant.uniform<u4:bf16,2.0> !quant.uniform<i32:f64,1.0> !quant.uniform<i8:f32:0,{0.5,2.0}>";

/// Changes bytes where they lie, so that every length and offset around them stays right.
pub fn bytes_in_place(input: &mut [u8], donor: &[u8], random: &mut Rng) {
    if input.is_empty() {
        return;
    }
    let (at, from) = (random.usize(..input.len()), span(input.len(), random));
    let new = match random.u8(..10) {
        0 | 1 => vec![input[at] ^ 1 << random.u8(..8)],
        2 | 3 => vec![input[at].wrapping_add_signed(random.i8(-4..=4))],
        4 => vec![random.u8(..)],
        5 => vec![random.u8(..32)],
        6 => vec![[0, 1, 0x7f, 0x80, 0xff][random.usize(..5)]],
        7 => wide_number(random),
        8 => input[from].to_vec(),
        _ => donor[span(donor.len(), random)].to_vec(),
    };
    input[at..]
        .iter_mut()
        .zip(new)
        .for_each(|(old, new)| *old = new);
}

/// Changes, adds or removes bytes.
pub fn bytes(input: &mut Vec<u8>, donor: &[u8], random: &mut Rng) {
    let part = span(input.len(), random);
    let (place, new) = match random.u8(..20) {
        0 => (part.start..input.len(), Vec::new()),
        1 | 2 => (part, Vec::new()),
        3 | 4 => (part.start..part.start, input[part].to_vec()),
        5 | 6 => (part, donor[span(donor.len(), random)].to_vec()),
        7..=9 => (
            part.start..input.len().min(part.start + 1),
            wide_number(random),
        ),
        _ => return bytes_in_place(input, donor, random),
    };
    input.splice(place, new);
}

/// Changes a token or a bracketed group. `words` holds further tokens, with spaces between them.
pub fn text(input: &mut Vec<u8>, donor: &[u8], words: &str, random: &mut Rng) {
    let input_pieces = pieces(input);
    // A change to one of these mostly leaves the syntax whole, and so reaches the checks behind the
    // parser.
    let wanted = random.choice([
        NUMBER, NUMBER, NUMBER, NUMBER, ELEMENT, ELEMENT, OP, b'[', b'<', b'%', 0, 0, 0,
    ]);
    let chosen = random
        .choice(of_kind(&input_pieces, wanted.unwrap_or_default()))
        .or_else(|| random.choice(&input_pieces));
    let Some((kind, place)) = chosen.cloned() else {
        return input.extend(word(words, random));
    };
    let old = input[place.clone()].to_vec();
    let alike = |source: &[u8], random: &mut Rng| {
        random
            .choice(of_kind(&pieces(source), kind))
            .map_or(Vec::new(), |(_, place)| source[place.clone()].to_vec())
    };
    let new = match (random.u8(..24), kind, &old[..]) {
        (0, ..) => return bytes(input, donor, random),
        (1, ..) => Vec::new(),
        (2, ..) => [&old[..], &old].concat(),
        (3, ..) => [&old[..], &word(words, random)].concat(),
        (..=20, NUMBER, _) => word(NUMBERS, random),
        (..=20, ELEMENT, _) => word(ELEMENTS, random),
        (..=10, WORD, _) => word(words, random),
        // A rank or a list gets longer or shorter.
        (..=8, b'<', [_, rest @ ..]) => [b"<", &word("0 1 2 ?", random)[..], b"x", rest].concat(),
        (..=8, b'[' | b'(', [start @ .., close]) => {
            [start, b", ", &word(NUMBERS, random), &[*close]].concat()
        }
        (..=13, b'[' | b'(' | b'{', [start @ .., close]) => [
            &start[..start.iter().rposition(|&byte| byte == b',').unwrap_or(1)],
            &[*close],
        ]
        .concat(),
        (..=17, ..) if kind != OP => alike(input, random),
        _ => alike(donor, random),
    };
    // A type must agree wherever it stands, so a change in one is often made to all its copies, or
    // to all types.
    let around = input_pieces.iter().find(|(kind, group)| {
        *kind == b'<' && group.start <= place.start && place.end <= group.end
    });
    match (around, random.u8(..6)) {
        (Some(_), 0 | 1) if kind == NUMBER => {
            *input = replace_all(
                input,
                &[&old, &b"x"[..]].concat(),
                &[&new, &b"x"[..]].concat(),
            )
        }
        (Some(_), 0 | 1) => *input = replace_all(input, &old, &new),
        (Some((_, group)), 2..=4) => {
            let changed = [
                &input[group.start..place.start],
                &new,
                &input[place.end..group.end],
            ]
            .concat();
            *input = replace_all(input, &input[group.clone()], &changed);
        }
        _ => drop(input.splice(place, new)),
    }
}

/// A kind, and a place in a text.
type Piece = (u8, Range<usize>);

const NUMBER: u8 = b'0';
const WORD: u8 = b'a';
/// A word that is one of [`ELEMENTS`].
const ELEMENT: u8 = b'f';
/// A word with a dot in it.
const OP: u8 = b'.';

fn of_kind(pieces: &[Piece], kind: u8) -> Vec<&Piece> {
    pieces.iter().filter(|piece| piece.0 == kind).collect()
}

/// The numbers, words and groups of a text, each with its kind. That of a group is its opening
/// bracket, and that of a name such as `%x` is its sigil. An inner group comes before the one
/// around it.
fn pieces(text: &[u8]) -> Vec<Piece> {
    let (mut pieces, mut open, mut start) = (Vec::new(), Vec::new(), 0);
    while let Some(&first) = text.get(start) {
        let run = |is_part: fn(&u8) -> bool| {
            start + 1 + text[start + 1..].iter().take_while(|c| is_part(c)).count()
        };
        let before = start.checked_sub(1).map_or(b' ', |before| text[before]);
        let mut end = start + 1;
        match first {
            b'0'..=b'9' | b'?' => {
                end = run(u8::is_ascii_digit);
                pieces.push((NUMBER, start..end));
            }
            // The `x` of `2x3xf32`, and an arrow.
            b'x' if before.is_ascii_digit() || before == b'?' => {}
            b'>' if before == b'-' => {}
            b'a'..=b'z' | b'A'..=b'Z' | b'%' | b'@' | b'#' => {
                end = run(|&byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
                let kind = match &text[start..end] {
                    _ if !first.is_ascii_alphabetic() => first,
                    word if word.contains(&b'.') => OP,
                    word if word.len() <= 4
                        && ELEMENTS.split(' ').any(|name| name.as_bytes() == word) =>
                    {
                        ELEMENT
                    }
                    _ => WORD,
                };
                pieces.push((kind, start..end));
            }
            b'(' | b'[' | b'{' | b'<' => open.push(start),
            b')' | b']' | b'}' | b'>' => {
                pieces.extend(open.pop().map(|opening| (text[opening], opening..end)))
            }
            _ => {}
        }
        start = end;
    }
    pieces
}

fn replace_all(mut text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::new();
    while let Some(at) = text.windows(old.len()).position(|window| window == old) {
        replaced.extend_from_slice(&text[..at]);
        replaced.extend_from_slice(new);
        text = &text[at + old.len()..];
    }
    [&replaced, text].concat()
}

fn word(words: &str, random: &mut Rng) -> Vec<u8> {
    random
        .choice(words.split(' ').collect::<Vec<_>>())
        .unwrap_or_default()
        .into()
}

/// A few bytes among `length`.
fn span(length: usize, random: &mut Rng) -> Range<usize> {
    let (start, most) = (random.usize(..=length), 1 << random.u8(..6));
    start..length.min(start + random.usize(1..=most))
}

/// A number near a power of two, in one of the encodings that the formats use.
fn wide_number(random: &mut Rng) -> Vec<u8> {
    let value = 1u64
        .unbounded_shl(random.u32(..=64))
        .wrapping_add_signed(random.i64(-2..=1));
    match random.u8(..4) {
        0 => value.to_le_bytes().to_vec(),
        1 => value.to_le_bytes()[..4].to_vec(),
        // MLIR's.
        2 => [&[0][..], &value.to_le_bytes()].concat(),
        // LEB128.
        _ => {
            let last = value.max(1).ilog2() / 7;
            (0..=last)
                .map(|group| (value >> (7 * group)) as u8 & 0x7f | u8::from(group < last) << 7)
                .collect()
        }
    }
}
