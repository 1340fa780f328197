//! Turns the arguments that `--bind` and `--parameters` have marked into constants and parameters.

use crate::{Parameter, functions};
use tenon_mlir::{Attr, Builder, Error, Op, Pass, Result};

/// The attribute of an argument that holds its value: a constant, or the attributes of a
/// `tenon.parameter`.
pub const BOUND: &str = "tenon.bound";

pub const PASS: Pass = Pass::new(
    "tenon-bind-arguments",
    "Replace each argument that has a tenon.bound with that constant or parameter",
    |module, _| {
        functions(module)
            .into_iter()
            .try_for_each(|function| bind(module, function))
    },
);

fn bind(module: Op, function: Op) -> Result<()> {
    let mut attrs = function
        .attr("arg_attrs")
        .and_then(Attr::as_array)
        .unwrap_or_default();
    if function.blocks().is_empty() || attrs.iter().all(|entries| entries.get(BOUND).is_none()) {
        return Ok(());
    }
    let is_call = |call: &Op| call.attr("callee").and_then(Attr::as_symbol) == function.symbol();
    if let Some(call) = module.find_all("func.call").into_iter().find(is_call) {
        return Err(Error::unsupported(
            call,
            "the arguments of a function that the program itself calls cannot be bound",
        ));
    }
    let ctx = function.ctx();
    let entry = function.body(0);
    for position in (0..attrs.len()).rev() {
        let Some(value) = attrs[position].get(BOUND) else {
            continue;
        };
        let argument = entry.arg(position);
        let ty = argument.ty();
        let parameter = Parameter::from_attrs(|name| value.get(name));
        let given = parameter.as_ref().map_or(value.ty(), Parameter::ty);
        let sizes_fit = ty
            .shape()
            .into_iter()
            .zip(given.shape())
            .all(|(declared, given)| declared.is_none() || declared == given);
        if (value.as_dense().is_none() && parameter.is_none())
            || !ty.is_tensor()
            || (given.element(), given.rank()) != (ty.element(), ty.rank())
            || !sizes_fit
        {
            return Err(Error::invalid(
                function,
                format!("argument {position} is {ty}, and is bound to {given}"),
            ));
        }
        let b = Builder::at_start(entry, argument.loc());
        let constant = parameter.map_or_else(|| b.constant(value), |parameter| parameter.build(&b));
        argument.replace_uses(if given == ty {
            constant
        } else {
            b.apply("tensor.cast", &[constant], ty)
        });
        entry.erase_arg(position);
        attrs.remove(position);
    }
    let results = function
        .attr("function_type")
        .and_then(|ty| ty.as_type()?.as_function())
        .unwrap_or_default()
        .1;
    let inputs: Vec<_> = entry
        .args()
        .into_iter()
        .map(|argument| argument.ty())
        .collect();
    function.set_attr("function_type", ctx.function(&inputs, &results).attr());
    function.set_attr("arg_attrs", ctx.array_attr(&attrs));
    Ok(())
}
