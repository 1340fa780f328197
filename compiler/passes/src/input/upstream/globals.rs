//! `ml_program`'s globals. One that is never stored to is a constant, and torch-mlir declares one
//! that it never uses.

use tenon_mlir::{Attr, Builder, Error, Map, Op, Result};

pub fn inline(module: Op) -> Result<()> {
    let globals: Vec<_> = module
        .body(0)
        .ops()
        .into_iter()
        .filter(|op| op.is("ml_program.global"))
        .collect();
    if globals.is_empty() {
        return Ok(());
    }
    let values: Map<_, _> = globals
        .iter()
        .map(|global| (global.symbol(), global.attr("value")))
        .collect();
    let users: Vec<_> = module
        .nested()
        .into_iter()
        .filter(|op| op.name().starts_with("ml_program.global_"))
        .collect();
    if let Some(&store) = users
        .iter()
        .find(|op| op.name().starts_with("ml_program.global_store"))
    {
        let remedy = "pass the state as an argument, and return the new one";
        return Err(Error::unsupported(
            store,
            format!("{} is not supported: {remedy}", store.name()),
        ));
    }
    for load in users {
        let value = values
            .get(&load.attr("global").and_then(Attr::as_symbol))
            .copied()
            .flatten();
        match value.filter(|value| {
            load.result_types() == [value.ty()] && value.ty().element().bits().is_some()
        }) {
            Some(value) => load.replace(&[Builder::before(load).constant(value)]),
            None => {
                let message = format!(
                    "{} is supported only for a global with a constant value",
                    load.name()
                );
                return Err(Error::unsupported(load, message));
            }
        }
    }
    globals.into_iter().for_each(Op::erase);
    Ok(())
}
