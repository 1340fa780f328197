//! One scan of a text for what MLIR's parser would recurse on too deeply, spend too much on, or
//! crash on.
//!
//! It knows only brackets, strings, comments and aliases. Whatever else is wrong is left to the
//! parser.

use super::{
    DEEPEST_NESTING, Extent, HIGHEST_RANK, MOST_PARTS, too_deep, too_high, too_many_parts,
};
use std::io::BufRead;
use tenon_mlir::{Map, Set};

/// The parser makes room for every result up to `%x#N` before it has seen `%x`.
const MOST_RESULTS: u64 = 1 << 20;

/// An error gives the offset of the token that is over a limit, and the cause.
pub(crate) fn check(text: &[u8]) -> Result<(), (usize, String)> {
    let mut scan = Scan {
        text,
        ..Scan::default()
    };
    while scan.at < text.len() {
        let start = scan.at;
        scan.token().map_err(|why| (start, why))?;
    }
    Ok(())
}

#[derive(Default)]
struct Scan<'a> {
    text: &'a [u8],
    at: usize,
    /// The brackets around `at`.
    open: Vec<u8>,
    /// Those of the affine expression around `at`, each of which nests what came before it.
    operators: usize,
    aliases: Map<&'a [u8], Extent>,
    /// The alias whose definition `at` is in.
    defining: Option<(&'a [u8], Extent)>,
    /// The aliases that stand for `index`.
    indices: Set<&'a [u8]>,
}

impl<'a> Scan<'a> {
    fn token(&mut self) -> Result<(), String> {
        let (start, byte) = (self.at, self.text[self.at]);
        self.at += 1;
        match (byte, self.text.get(self.at)) {
            (b'"', _) => self.skip_string(),
            (b'/', Some(b'/')) => self.skip_while(|byte| !matches!(byte, b'\n' | b'\r')),
            (b'-', Some(b'>')) | (b'<' | b'>', Some(b'=')) => self.at += 1,
            (b'(' | b'[' | b'{' | b'<', _) => {
                self.open.push(byte);
                self.include(Extent { depth: 0, parts: 1 })?;
            }
            (b')' | b']' | b'}' | b'>', _) => self.close(byte),
            (b'+' | b'-' | b'*', _) => self.operator()?,
            (b',', _) => self.operators = 0,
            (b'\n' | b'\r', _) if self.open.is_empty() => self.end_definition(),
            (b'#' | b'!', _) => {
                self.skip_while(|byte| is_word(byte) || byte == b'-');
                self.alias(&self.text[start..self.at])?;
            }
            _ if is_word(byte) => {
                self.skip_while(is_word);
                self.word(
                    &self.text[start..self.at],
                    self.text[..start].ends_with(b"<"),
                )?;
            }
            _ => {}
        }
        let token = &self.text[start..self.at];
        if token == b"index" || (byte == b'!' && self.indices.contains(token)) {
            self.index(start)
        } else {
            Ok(())
        }
    }

    /// The parser asks an array's element for its width, and `index` has none.
    fn index(&mut self, start: usize) -> Result<(), String> {
        self.indices.extend(
            self.defining
                .filter(|_| self.open.is_empty())
                .map(|(name, _)| name),
        );
        match self.text[..start]
            .trim_ascii_end()
            .strip_suffix(b"<")
            .map(<[u8]>::trim_ascii_end)
        {
            Some(before) if before.ends_with(b"array") => {
                Err("an array cannot hold index; write array<i64>".into())
            }
            _ => Ok(()),
        }
    }

    fn skip_while(&mut self, keep: impl Fn(u8) -> bool) {
        while self.at < self.text.len() && keep(self.text[self.at]) {
            self.at += 1;
        }
    }

    /// Weights are strings, so this searches and does not step.
    fn skip_string(&mut self) {
        while let Ok(length @ 1..) = (&self.text[self.at..]).skip_until(b'"') {
            self.at += length;
            if self.text[..self.at - 1]
                .iter()
                .rev()
                .take_while(|&&byte| byte == b'\\')
                .count()
                % 2
                == 0
            {
                break;
            }
        }
    }

    fn close(&mut self, bracket: u8) {
        // A `<` or a `>` may also compare.
        if bracket == b'>' {
            self.open.pop_if(|open| *open == b'<');
        } else {
            while self.open.pop() == Some(b'<') {}
        }
        if !self.is_in_expression() {
            self.operators = 0;
        }
    }

    fn is_in_expression(&self) -> bool {
        self.open.last().is_some_and(|&open| open != b'{')
    }

    fn operator(&mut self) -> Result<(), String> {
        self.operators += usize::from(self.is_in_expression());
        if self.operators > DEEPEST_NESTING {
            return Err(format!(
                "this expression has more than the limit of {DEEPEST_NESTING} operators"
            ));
        }
        Ok(())
    }

    /// The lexer reads a shape again from each of its sizes on.
    fn word(&mut self, word: &[u8], follows_angle: bool) -> Result<(), String> {
        match word {
            b"mod" | b"floordiv" | b"ceildiv" => self.operator(),
            [b'0'..=b'9' | b'?', ..] if follows_angle => {
                let rank = word
                    .windows(2)
                    .filter(|pair| matches!(pair, [b'0'..=b'9' | b'?', b'x']))
                    .count();
                if rank > HIGHEST_RANK {
                    Err(too_high(rank))
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    /// What starts with `#` or `!`: an alias, a dialect's attribute or type, or the number of a
    /// result.
    fn alias(&mut self, name: &'a [u8]) -> Result<(), String> {
        let value = self.text[self.at..]
            .trim_ascii_start()
            .strip_prefix(b"=")
            .filter(|_| self.open.is_empty());
        if let Some(value) = value {
            self.end_definition();
            self.defining = Some((name, Extent::default()));
            self.at = self.text.len() - value.trim_ascii_start().len();
            return Ok(());
        }
        if str::from_utf8(&name[1..])
            .is_ok_and(|number| number.parse::<u64>().is_ok_and(|n| n >= MOST_RESULTS))
        {
            return Err(format!(
                "the number of this result is over the limit of {MOST_RESULTS}"
            ));
        }
        self.aliases
            .get(name)
            .copied()
            .map_or(Ok(()), |extent| self.include(extent))
    }

    fn include(&mut self, inner: Extent) -> Result<(), String> {
        if self.open.len() + inner.depth > DEEPEST_NESTING {
            return Err(too_deep());
        } else if inner.parts > MOST_PARTS {
            return Err(too_many_parts());
        }
        if let Some((_, extent)) = &mut self.defining {
            extent.include(inner, self.open.len());
        }
        Ok(())
    }

    fn end_definition(&mut self) {
        self.aliases.extend(self.defining.take());
    }
}

fn is_word(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | b'.' | b'?')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_looks_nested_passes() {
        let pieces = [
            "\"((\\\"[[\\\\\" ",
            "// ((([[\n",
            "(f32) -> f32 ",
            "affine_set<(d0) : (d0 >= 0, d0 <= 1, d0 < = 2)> ",
            "{ %x = arith.constant -1.0e-3 : f32 } ",
            "-1, ",
        ];
        for piece in pieces {
            assert_eq!(
                check(format!("[{}]", piece.repeat(2 * DEEPEST_NESTING)).as_bytes()),
                Ok(()),
                "{piece}"
            );
        }
    }

    #[test]
    fn what_only_looks_closed_does_not() {
        for piece in [
            "(\")\"",
            "[// ]\n",
            "<() -> ",
            "(d0 >= ",
            "(d0 > ",
            "(\"\\\\\"",
        ] {
            assert!(
                check(piece.repeat(DEEPEST_NESTING + 1).as_bytes()).is_err(),
                "{piece}"
            );
        }
    }

    #[test]
    fn the_limit_is_exact_and_counts_through_aliases() {
        let nested = |depth: usize, inner: &str| "[".repeat(depth) + inner + &"]".repeat(depth);
        let text = |depth| {
            format!(
                "#a =\n  {}\n#b = #a\n{}",
                nested(96, "1"),
                nested(depth, "#b")
            )
        };
        assert_eq!(check(text(4000).as_bytes()), Ok(()));
        assert_eq!(
            check(text(4001).as_bytes()),
            Err((text(4001).rfind('#').unwrap(), too_deep()))
        );
    }
}
