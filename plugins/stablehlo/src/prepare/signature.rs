//! Changing the types of values, and the signatures of functions with them.

use tenon_mlir::{Attr, Op, Type, Value};

/// A function's arguments or its results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Arguments,
    Results,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Arguments, Self::Results];

    /// The types that a function declares. Other ops declare none.
    pub fn types(self, function: Op) -> Vec<Type> {
        let signature = function
            .attr("function_type")
            .and_then(|attr| attr.as_type()?.as_function());
        let (arguments, results) = signature.unwrap_or_default();
        if self == Self::Arguments {
            arguments
        } else {
            results
        }
    }

    pub fn set_types(self, function: Op, types: &[Type]) {
        let signature = match self {
            Self::Arguments => function
                .ctx()
                .function(types, &Self::Results.types(function)),
            Self::Results => function
                .ctx()
                .function(&Self::Arguments.types(function), types),
        };
        function.set_attr("function_type", signature.attr());
    }

    /// The attributes of each argument or result.
    pub fn attrs(self, function: Op) -> Vec<Vec<(&'static str, Attr)>> {
        match function.attr(self.attr_name()).and_then(Attr::as_array) {
            Some(all) => all
                .into_iter()
                .map(|entries| entries.as_dictionary().unwrap_or_default())
                .collect(),
            None => vec![Vec::new(); self.types(function).len()],
        }
    }

    pub fn set_attrs(self, function: Op, attrs: &[Vec<(&str, Attr)>]) {
        if attrs.iter().all(Vec::is_empty) {
            return function.remove_attr(self.attr_name());
        }
        let dictionaries: Vec<_> = attrs
            .iter()
            .map(|entries| function.ctx().dictionary_attr(entries))
            .collect();
        function.set_attr(self.attr_name(), function.ctx().array_attr(&dictionaries));
    }

    fn attr_name(self) -> &'static str {
        if self == Self::Arguments {
            "arg_attrs"
        } else {
            "res_attrs"
        }
    }
}

/// An op's results and the arguments of its blocks.
pub fn defined_by(op: Op) -> Vec<Value> {
    op.results()
        .into_iter()
        .chain(op.blocks().into_iter().flat_map(|block| block.args()))
        .collect()
}

/// Gives every value and every signature the type that `map` makes of its own.
pub fn retype(module: Op, map: impl Fn(Type) -> Type) {
    for op in module.nested() {
        defined_by(op)
            .into_iter()
            .for_each(|value| value.set_type(map(value.ty())));
        if op.is("func.func") {
            for side in Side::BOTH {
                side.set_types(
                    op,
                    &side.types(op).into_iter().map(&map).collect::<Vec<_>>(),
                );
            }
        }
    }
}
