//! `@file` and `--flagfile=file`: more arguments, from a file.

use crate::cli::{Failure, flag_text};
use encoding_rs::Encoding;
use std::{
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

/// Far above real use. Files that name each other reach it at once.
const MAX_FILES: usize = 1000;

/// Replaces each `@file` and `--flagfile=file` with what the file holds.
///
/// Nothing is expanded after `--`, nor in a flag's value. `takes_value` says, for a flag's name
/// without its dashes, whether the next argument is its value.
pub fn expand(
    arguments: impl IntoIterator<Item = OsString>,
    takes_value: impl Fn(&str) -> bool,
) -> Result<Vec<OsString>, Failure> {
    let mut pending: Vec<OsString> = arguments.into_iter().collect();
    pending.reverse();
    let (mut expanded, mut files) = (Vec::new(), 0);
    while let Some(argument) = pending.pop() {
        if argument == "--" {
            expanded.push(argument);
            expanded.extend(pending.into_iter().rev());
            break;
        }
        let path = match (split_flag(&argument), argument.as_bytes()) {
            (Some(("flagfile", Some(path))), _) => path.to_owned(),
            (Some(("flagfile", None)), _) => pending
                .pop()
                .ok_or_else(|| Failure::usage("--flagfile needs a file"))?,
            (None, [b'@', path @ ..]) => OsStr::from_bytes(path).to_owned(),
            (flag, _) => {
                let has_value = matches!(flag, Some((name, None)) if takes_value(name));
                expanded.push(argument);
                expanded.extend(pending.pop_if(|_| has_value));
                continue;
            }
        };
        files += 1;
        if files > MAX_FILES {
            let path = path.display();
            return Err(Failure::usage(format!(
                "{path}: more than {MAX_FILES} flag files; does one name itself?"
            )));
        }
        pending.extend(read(Path::new(&path))?.into_iter().rev());
    }
    Ok(expanded)
}

/// Splits `-name=value` or `--name=value`.
pub fn split_flag(argument: &OsStr) -> Option<(&str, Option<&OsStr>)> {
    let flag = argument.as_bytes().strip_prefix(b"-")?;
    let mut parts = flag
        .strip_prefix(b"-")
        .unwrap_or(flag)
        .splitn(2, |&byte| byte == b'=');
    let name = str::from_utf8(parts.next()?)
        .ok()
        .filter(|name| !name.is_empty())?;
    Some((name, parts.next().map(OsStr::from_bytes)))
}

fn read(path: &Path) -> Result<Vec<OsString>, Failure> {
    let place = path.display();
    let bytes = fs::read(path)
        .map_err(|error| Failure::refused(format!("cannot read flags from {place}: {error}")))?;
    // Without a byte order mark it stays bytes, as the names of files are.
    let mut text = match Encoding::for_bom(&bytes) {
        Some((encoding, _)) => encoding.decode(&bytes).0.into_owned().into_bytes(),
        None => bytes,
    };
    if text.contains(&0) {
        return Err(Failure::usage(format!(
            "{place} does not hold flags; an array is passed as --input=@{place}"
        )));
    }
    text.retain(|&byte| byte != b'\r');
    let words = flag_text::split(&text)
        .ok_or_else(|| Failure::usage(format!("{place}: a quote is not closed")))?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}
