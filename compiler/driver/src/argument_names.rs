//! Finding the tensor of a checkpoint that an argument is named after.
//!
//! Exporters spell a path in their own ways. The tensor `dense.kernel` is the argument
//! `params['dense']['kernel']` to JAX, and `p_dense_kernel` to `torch.export`.

use crate::bind::{argument_attrs, public_functions};
use crate::import::WEIGHT;
use std::collections::HashMap;
use tenon_mlir::{Attr, Op, Value};

/// The attributes in which exporters name an argument, or a user does.
const NAMING_ATTRIBUTES: [&str; 5] = [
    "tenon.name",
    WEIGHT,
    "jax.arg_info",
    "ml_program.identifier",
    "iree.abi.name",
];

/// The name of an argument that has the attributes `attrs`: one of those, or its location's.
pub(crate) fn name_of(argument: Value, attrs: Attr) -> Option<String> {
    let mut named = NAMING_ATTRIBUTES.iter();
    let attribute = named.find_map(|name| attrs.get(name)?.as_str());
    attribute
        .or_else(|| argument.loc().first_name())
        .map(String::from)
}

/// Names each unnamed argument of a public function as the function does that it is passed to. With
/// a symbolic size, JAX exports a wrapper that checks the sizes and calls the real function, and
/// only that one has the names.
pub(crate) fn take_from_callees(module: Op) {
    let (ctx, functions) = (module.ctx(), module.body(0).ops());
    let name_in_callee = |argument: Value| {
        let mut calls = argument.uses().filter(|user| user.op.is("func.call"));
        let call = calls.next().filter(|_| calls.next().is_none())?;
        let symbol = call.op.attr("callee")?.as_symbol();
        let callee = functions.iter().find(|op| op.symbol() == symbol)?;
        let parameter = callee.blocks().first()?.arg(call.position);
        name_of(parameter, argument_attrs(*callee)[call.position])
    };
    for function in public_functions(module) {
        let mut attrs = argument_attrs(function);
        for (argument, attrs) in function.body(0).args().into_iter().zip(&mut attrs) {
            if name_of(argument, *attrs).is_none()
                && let Some(name) = name_in_callee(argument)
            {
                let mut entries = attrs.as_dictionary().unwrap_or_default();
                entries.retain(|&(key, _)| key != NAMING_ATTRIBUTES[0]);
                entries.push((NAMING_ATTRIBUTES[0], ctx.string_attr(&name)));
                *attrs = ctx.dictionary_attr(&entries);
            }
        }
        function.set_attr("arg_attrs", ctx.array_attr(&attrs));
    }
}

/// The names of a checkpoint's tensors, by the ways to spell them.
pub(crate) struct Spellings<'a> {
    by_path: HashMap<Vec<&'a str>, Vec<&'a str>>,
    by_identifier: HashMap<String, Vec<&'a str>>,
}

impl<'a> Spellings<'a> {
    pub fn new(tensors: impl Iterator<Item = &'a str>) -> Self {
        let mut by_path = HashMap::<_, Vec<_>>::new();
        let mut by_identifier = HashMap::<_, Vec<_>>::new();
        for tensor in tensors {
            by_path.entry(path(tensor)).or_default().push(tensor);
            by_identifier
                .entry(identifier(tensor))
                .or_default()
                .push(tensor);
        }
        Self {
            by_path,
            by_identifier,
        }
    }

    /// The tensors that `argument` may stand for, sorted. One with exactly its name is the only
    /// one.
    ///
    /// A path may lose its first part, which names the Python argument, and then Flax's `params`.
    /// It loses no more, or `state['mu']['w']` of an optimizer would be taken for the weight `w`.
    pub fn tensors_for(&self, argument: &'a str) -> Vec<&'a str> {
        let whole = path(argument);
        let mut paths = vec![&whole[..]];
        if let [_, rest @ ..] = &whole[..] {
            paths.push(rest);
            paths.extend(rest.strip_prefix(&["params"]));
        }
        paths.retain(|path| !path.is_empty());
        let by_path = paths.into_iter().filter_map(|path| self.by_path.get(path));
        // PyTorch marks a parameter and a buffer.
        let unmarked = ["p_", "b_"]
            .iter()
            .filter_map(|mark| argument.strip_prefix(mark));
        let by_identifier = unmarked.filter_map(|name| self.by_identifier.get(name));

        let mut found: Vec<_> = by_path.chain(by_identifier).flatten().copied().collect();
        if found.contains(&argument) {
            return vec![argument];
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn path(name: &str) -> Vec<&str> {
    let parts = name.split(['.', '/', '[', ']', '\'', '"']);
    parts.filter(|part| !part.is_empty()).collect()
}

/// As `torch.export` makes a Python identifier of a name.
fn identifier(name: &str) -> String {
    name.to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

#[cfg(test)]
mod tests {
    use super::Spellings;

    #[test]
    fn an_argument_finds_the_tensor_that_it_spells() {
        let tensors = ["a.b", "a/b", "dense.kernel", "h.0.LayerNorm.weight", "w"];
        let spellings = Spellings::new(tensors.into_iter());
        for (argument, expected) in [
            ("params['dense']['kernel']", &["dense.kernel"][..]),
            ("variables['params']['dense']['kernel']", &["dense.kernel"]),
            ("model.dense.kernel", &["dense.kernel"]),
            ("dense/kernel", &["dense.kernel"]),
            ("p['h'][0]['LayerNorm'].weight", &["h.0.LayerNorm.weight"]),
            ("p['h.0.LayerNorm.weight']", &["h.0.LayerNorm.weight"]),
            ("p_h_0_layernorm_weight", &["h.0.LayerNorm.weight"]),
            ("a.b", &["a.b"]),
            ("p['a']['b']", &["a.b", "a/b"]),
            ("state['mu']['w']", &[]),
            ("kernel", &[]),
            ("dense_kernel", &[]),
            ("", &[]),
        ] {
            assert_eq!(spellings.tensors_for(argument), expected, "{argument}");
        }
    }
}
