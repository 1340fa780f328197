//! The names of a public function's arguments and results, on their way to its signature.

use tenon_ir::{NAME, SIZE_NAMES};
use tenon_mlir::{Attr, Error, Op, Result};
use tenon_module::TensorType;

/// The attribute of a function on buffers that has a dictionary of names for each tensor that it
/// takes, and then for each that it returns.
const NAMES: &str = "tenon.names";

/// Gives the function on buffers `to` the names of the function on tensors `from`.
pub(crate) fn keep(from: Op, to: Op) {
    let (ctx, body) = (from.ctx(), from.body(0));
    let (mut all, mut has_names) = (Vec::new(), false);
    for (list, count) in [
        ("arg_attrs", body.args().len()),
        ("res_attrs", body.yielded().len()),
    ] {
        let attrs = from.attr(list).and_then(Attr::as_array).unwrap_or_default();
        for position in 0..count {
            let entry = |key| Some((key, attrs.get(position)?.get(key)?));
            let entries: Vec<_> = [NAME, SIZE_NAMES].into_iter().filter_map(entry).collect();
            has_names |= !entries.is_empty();
            all.push(ctx.dictionary_attr(&entries));
        }
    }
    if has_names {
        to.set_attr(NAMES, ctx.array_attr(&all));
    }
}

/// Names the `tensors` of a function on buffers, which are its arguments and then its results.
pub(crate) fn apply<'a>(
    function: Op,
    tensors: impl Iterator<Item = &'a mut TensorType>,
) -> Result<()> {
    let all = function.attr(NAMES).and_then(Attr::as_array);
    let read = |name: Attr| {
        name.as_str()
            .map(|it| (!it.is_empty()).then(|| it.to_owned()))
    };
    for (tensor, names) in tensors.zip(all.unwrap_or_default()) {
        if let Some(name) = names.get(NAME) {
            let refuse =
                || Error::invalid(function, format!("{NAME} is {name}, and must be a string"));
            tensor.name = read(name).ok_or_else(refuse)?;
        }
        if let Some(sizes) = names.get(SIZE_NAMES) {
            let listed = sizes.as_array().filter(|it| it.len() == tensor.shape.len());
            let size_names: Option<Vec<_>> =
                listed.and_then(|it| it.into_iter().map(read).collect());
            let size_names = size_names.ok_or_else(|| {
                let why = format!(
                    "{SIZE_NAMES} is {sizes}, and must have a string for each size of {tensor}"
                );
                Error::invalid(function, why)
            })?;
            if size_names.iter().any(Option::is_some) {
                tensor.size_names = size_names;
            }
        }
    }
    Ok(())
}
