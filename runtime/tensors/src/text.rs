//! Tensors as text: `2x2xf32=[1 2.5][3 4]`.

use crate::{Array, Scalar, array, shorten};
use std::fmt;
use tenon_module::ElementType;

/// Reads `2x3xf32`.
pub(crate) fn parse_type(text: &str) -> Result<(ElementType, Vec<u64>), String> {
    let (mut rest, mut shape) = (text.trim(), Vec::new());
    while rest.starts_with(|first: char| first.is_ascii_digit() || "?-".contains(first)) {
        let Some((size, after)) = rest.split_once('x') else {
            return Err(NO_TYPE.into());
        };
        shape.push(
            size.parse()
                .map_err(|_| format!("'{}' is not a size", shorten(size.as_ref())))?,
        );
        rest = after;
    }
    let element = match rest {
        "" => return Err(NO_TYPE.into()),
        // IREE's names.
        "cf64" => Some(ElementType::ComplexF32),
        "cf128" => Some(ElementType::ComplexF64),
        _ => ElementType::from_name(rest),
    };
    let unknown = || {
        let names: Vec<_> = ElementType::ALL
            .iter()
            .map(|element| element.name())
            .collect();
        format!(
            "'{}' is not an element type; they are: {}",
            shorten(rest.as_ref()),
            names.join(", ")
        )
    };
    Ok((element.ok_or_else(unknown)?, shape))
}

const NO_TYPE: &str = "the type is missing: write it as in 2x2xf32=1 or f32=1.5";

/// Fills a tensor of zeros with all its elements, or with one everywhere.
pub(crate) fn parse_elements(text: &str, tensor: &mut Array) -> Result<(), String> {
    let words = text
        .split(|c: char| c.is_whitespace() || ",[]".contains(c))
        .filter(|word| !word.is_empty());
    let (view, given) = (&*tensor, words.clone().count());
    let (element, count) = (view.element(), view.bytes().len() / view.element().bytes());
    if given != count && given != 1 {
        let plural = if count == 1 { "" } else { "s" };
        return Err(format!("{view} has {count} element{plural}, not {given}"));
    }
    let (mut slots, mut bytes) = (
        tensor.bytes_mut().chunks_exact_mut(element.bytes()),
        [0; 16],
    );
    let bytes = &mut bytes[..element.bytes()];
    for (position, word) in words.enumerate() {
        let refuse = |why| {
            format!(
                "element {position}, '{}', {why} {element}",
                shorten(word.as_ref())
            )
        };
        let value = Scalar::parse(word, element).ok_or_else(|| refuse("is not a value of"))?;
        value
            .store(element, bytes)
            .ok_or_else(|| refuse("does not fit"))?;
        slots
            .next()
            .into_iter()
            .for_each(|slot| slot.copy_from_slice(bytes));
    }
    slots.for_each(|slot| slot.copy_from_slice(bytes));
    Ok(())
}

/// The type and at most `limit` elements.
pub fn show(element: ElementType, shape: &[u64], bytes: &[u8], limit: u64) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        write!(f, "{}=", array::name(element, shape))?;
        // Each dimension but the first has brackets, around this many elements.
        let groups: Vec<u64> = (1..shape.len())
            .map(|first| {
                shape[first..]
                    .iter()
                    .fold(1u64, |n, &size| n.wrapping_mul(size))
            })
            .collect();
        let edges = |position: u64| {
            groups
                .iter()
                .filter(|&&group| position.is_multiple_of(group))
                .count()
        };
        for (position, value) in (0..).zip(Scalar::elements(element, bytes)) {
            let opening = edges(position);
            if position == limit {
                return write!(f, "...{}", "]".repeat(groups.len() - opening));
            }
            let gap = if opening == 0 && position > 0 {
                " "
            } else {
                ""
            };
            write!(
                f,
                "{gap}{}{value}{}",
                "[".repeat(opening),
                "]".repeat(edges(position + 1))
            )?;
        }
        Ok(())
    })
}
