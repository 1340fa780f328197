//! Splits the text of a flag file into arguments.
//!
//! There are two ways to write one. In a shell's, spaces part arguments unless they are quoted. In
//! IREE's, a line is one flag whose value may hold spaces, and `//` starts a comment. They differ
//! only on a line such as `--input=4xf32=1 2 3 4`, where a shell sees more arguments. So a line is
//! read in IREE's way only if none of its later words could be an argument: another flag, a flag
//! file, or a file to read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The flags of IREE's tools whose values hold spaces: tensors, and the names of files.
const SPACED_FLAGS: [&[u8]; 4] = [b"--input", b"--expected_output", b"--output", b"--module"];

const QUOTES: &[u8] = b"'\"";

/// The arguments, or `None` if a quote is not closed.
pub fn split(text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut arguments = Vec::new();
    // The lines that a backslash or an open quote joins to the next one.
    let mut unfinished = Vec::new();
    let mut is_in_quotes = false;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        if unfinished.is_empty() {
            if is_comment(line) {
                continue;
            }
            if let Some(flag) = whole_line_flag(line) {
                arguments.push(flag);
                continue;
            }
        }
        // shlex would make an empty word of a backslash that stands alone at the end of a line.
        let unjoined = line
            .strip_suffix(b" \\\n")
            .filter(|rest| !rest.ends_with(b"\\"));
        if let Some(words) =
            unjoined.and_then(|rest| shlex::bytes::split(&[&unfinished, rest].concat()))
        {
            arguments.extend(words);
            (unfinished, is_in_quotes) = (Vec::new(), false);
            continue;
        }
        unfinished.extend(line);
        if line.ends_with(b"\\\n")
            || (is_in_quotes && !line.iter().any(|byte| QUOTES.contains(byte)))
        {
            continue;
        }
        let words = shlex::bytes::split(&unfinished);
        is_in_quotes = words.is_none();
        if let Some(words) = words {
            arguments.extend(words);
            unfinished.clear();
        }
    }
    arguments.extend(shlex::bytes::split(&unfinished)?);
    Some(arguments)
}

/// A path may start with two slashes too.
fn is_comment(line: &[u8]) -> bool {
    words(line)
        .next()
        .is_some_and(|first| first.starts_with(b"//") && !path(first).is_file())
}

/// The one flag that a line in IREE's way holds.
fn whole_line_flag(line: &[u8]) -> Option<Vec<u8>> {
    let comment = line
        .windows(2)
        .position(|pair| pair[0].is_ascii_whitespace() && pair[1] == b'#');
    let line = line[..comment.unwrap_or(line.len())].trim_ascii();
    let (name, value) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
    let (name, value) = (name.trim_ascii_end(), value[1..].trim_ascii_start());
    let is_plain = !value
        .iter()
        .any(|byte| QUOTES.contains(byte) || *byte == b'\\');
    let is_one_flag =
        SPACED_FLAGS.contains(&name) && is_plain && !words(line).skip(1).any(could_be_argument);
    is_one_flag.then(|| [name, b"=", value].concat())
}

fn could_be_argument(word: &[u8]) -> bool {
    let first_element = word
        .split(|byte| b",]".contains(byte))
        .next()
        .unwrap_or_default();
    match word {
        _ if str::from_utf8(first_element).is_ok_and(|text| text.parse::<f64>().is_ok()) => false,
        // A negative complex number.
        [b'-', b'0'..=b'9' | b'.', ..] => false,
        [b'-' | b'@', ..] => true,
        _ => path(word).exists(),
    }
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

fn path(word: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(word))
}
