//! Which argument or result each value of `--input`, `--output` and `--expected_output` is for.
//!
//! A value may start with `NAME=`. Those that do not fill the remaining positions, in order.

use crate::cli::Failure;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use tenon_runtime::{Slots, TensorType};
use tenon_tensors::shorten;

/// The value of `--expected_output` for a result that is not checked.
pub(crate) const IGNORED: &str = "(ignored)";

/// One value of a flag.
pub(crate) struct Value<'a> {
    /// As it was given.
    pub whole: &'a OsStr,
    /// The position of the name that it starts with.
    pub position: Option<usize>,
    /// What follows the name.
    pub rest: &'a OsStr,
}

/// What follows a name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Grammar {
    /// As in `4xf32=1`, which has an `=` of its own.
    Tensor,
    /// As in `@o.npy`.
    Place,
}

/// Takes the names off the `values` of `flag`, and claims their positions among `slots`.
pub(crate) fn split_names<'a>(
    flag: &str,
    values: &'a [OsString],
    grammar: Grammar,
    slots: &mut Slots,
) -> Result<Vec<Value<'a>>, Failure> {
    let mut split = Vec::new();
    for whole in values {
        let (name, rest) = split_name(whole.as_bytes(), grammar, slots.tensors()).unzip();
        let position = name.map(|name| slots.claim(&String::from_utf8_lossy(name)));
        let refuse = |why| Failure::refused(format_args!("--{flag}={}: {why}", shorten(whole)));
        split.push(Value {
            whole,
            position: position.transpose().map_err(refuse)?,
            rest: rest.map_or(whole, OsStr::from_bytes),
        });
    }
    Ok(split)
}

/// The name that `value` starts with and what follows it. That may be no name of `tensors`, if
/// `value` can be nothing else.
fn split_name<'a>(
    value: &'a [u8],
    grammar: Grammar,
    tensors: &[TensorType],
) -> Option<(&'a [u8], &'a [u8])> {
    let is_known = |name: &[u8]| {
        let mut names = tensors.iter().filter_map(|tensor| tensor.name.as_ref());
        names.any(|known| known.as_bytes() == name)
    };
    // A name may hold `=` too.
    let equal_signs = (0..value.len()).filter(|&at| value[at] == b'=');
    let mut splits = equal_signs.map(|at| (&value[..at], &value[at + 1..]));
    if let Some((name, rest)) = splits.clone().rfind(|(name, _)| is_known(name)) {
        // With an argument named `i1`, `i1=1` is still a boolean.
        let is_elements = grammar == Grammar::Tensor && is_type(name) && !starts_tensor(rest);
        return (!is_elements).then_some((name, rest));
    }
    splits.next().filter(|&(name, rest)| {
        let is_misspelt_type = name.first().is_some_and(u8::is_ascii_digit) && name.contains(&b'x');
        let may_be_name = !matches!(name.trim_ascii_start(), [b'@' | b'+' | b'*', ..]);
        may_be_name
            && (grammar == Grammar::Place
                || (!is_type(name) && !is_misspelt_type && starts_tensor(rest)))
    })
}

fn is_type(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| tenon_tensors::parse_repeated(text).is_some())
}

/// Whether `text` starts as a tensor does, and as no list of elements does.
fn starts_tensor(text: &[u8]) -> bool {
    let before_equal_sign = text.split(|&byte| byte == b'=').next().unwrap_or(text);
    text.starts_with(b"@") || text == IGNORED.as_bytes() || is_type(before_equal_sign)
}
