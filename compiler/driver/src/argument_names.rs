//! The names of arguments and results, and the tensor of a checkpoint that an argument is named
//! after.
//!
//! Exporters spell a path in their own ways. The tensor `dense.kernel` is the argument
//! `params['dense']['kernel']` to JAX, and `p_dense_kernel` to `torch.export`.

use crate::bind::{argument_attrs, public_functions};
use crate::import::WEIGHT;
use std::collections::HashMap;
use tenon_ir::NAME;
use tenon_mlir::{Attr, Op, Value};

/// The attributes in which exporters name an argument, or a user does.
const NAMING_ATTRIBUTES: [&str; 5] = [
    NAME,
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

/// Gives each argument and result of a public function its name as a [`NAME`], however its exporter
/// wrote that. A location would not last through IR that is printed.
pub(crate) fn record(module: Op) {
    let defined = module.body(0).ops().into_iter();
    let defined = defined.filter(|op| op.is("func.func") && !op.blocks().is_empty());
    let names: HashMap<_, _> = defined
        .map(|op| (op.symbol(), argument_names(op)))
        .collect();
    // With a symbolic size, JAX exports a wrapper that checks the sizes and calls the real
    // function, and only that one has the names.
    let name_in_callee = |argument: Value| {
        let mut calls = argument.uses().filter(|user| user.op.is("func.call"));
        let call = calls.next().filter(|_| calls.next().is_none())?;
        names.get(&call.op.attr("callee")?.as_symbol())?[call.position].clone()
    };
    for function in public_functions(module) {
        let arguments = function.body(0).args().into_iter();
        let found = arguments.zip(&names[&function.symbol()]);
        let found = found.map(|(argument, name)| name.clone().or_else(|| name_in_callee(argument)));
        add_names(
            function,
            "arg_attrs",
            argument_attrs(function),
            found.collect(),
        );

        let results = function.attr("res_attrs").and_then(Attr::as_array);
        let results = results.unwrap_or_default();
        let found = results.iter().copied().map(result_name).collect();
        add_names(function, "res_attrs", results, found);
    }
}

fn argument_names(function: Op) -> Vec<Option<String>> {
    let arguments = function.body(0).args().into_iter();
    let with_attrs = arguments.zip(argument_attrs(function));
    with_attrs
        .map(|(argument, attrs)| name_of(argument, attrs))
        .collect()
}

fn result_name(attrs: Attr) -> Option<String> {
    // `result` and `result[1]` say no more than the position does.
    let says_more = |name: &&str| {
        let path = name.strip_prefix("result").unwrap_or(name);
        !path.chars().all(|c| c.is_ascii_digit() || "[]".contains(c))
    };
    let from_jax = || attrs.get("jax.result_info")?.as_str().filter(says_more);
    let mut named = NAMING_ATTRIBUTES.iter();
    let name = named.find_map(|name| attrs.get(name)?.as_str());
    name.or_else(from_jax).map(String::from)
}

/// Adds `names` to the dictionaries `attrs`, which are the attribute `list` of `function`.
fn add_names(function: Op, list: &str, mut attrs: Vec<Attr>, names: Vec<Option<String>>) {
    let (ctx, mut has_changed) = (function.ctx(), false);
    for (attrs, name) in attrs.iter_mut().zip(names) {
        if let (Some(name), None) = (name, attrs.get(NAME)) {
            let mut entries = attrs.as_dictionary().unwrap_or_default();
            entries.push((NAME, ctx.string_attr(&name)));
            *attrs = ctx.dictionary_attr(&entries);
            has_changed = true;
        }
    }
    if has_changed {
        function.set_attr(list, ctx.array_attr(&attrs));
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
