//! Ops in words, for `--explain` and for the log.

use tenon_ir::{Assert, Attention, Generic};
use tenon_mlir::{Attr, Op, Value};

/// More of a body's ops than this would not fit on a line.
const MAX_BODY_OPS: usize = 6;

/// What an op does and where it comes from, as in `map (addf, maximumf) at model.mlir:4:8`.
pub fn describe(op: Op) -> String {
    kind(op) + &Assert::place(op.loc())
}

/// Nearly every op on tensors is a `linalg.generic`, so those are told apart by their bodies.
fn kind(op: Op) -> String {
    // A rewrite may have moved the body to the op's replacement.
    let Some(generic) = Generic::read(op).filter(|_| !op.blocks().is_empty()) else {
        let kernel = op.attr("kernel").and_then(Attr::as_symbol);
        return kernel.unwrap_or(without_dialect(op)).into();
    };
    if Attention::is(op) {
        return "attention".into();
    }
    let body = op.body(0).inner_ops().into_iter();
    let computing = body.filter(|inner| !inner.is("arith.constant"));
    let mut names: Vec<_> = computing.map(without_dialect).collect();
    if names.len() > MAX_BODY_OPS {
        names.truncate(MAX_BODY_OPS);
        names.push("...");
    }
    let elements = op.result(0).ty().element_count();
    let is_as_large = |(input, _): &(Value, _)| input.ty().element_count() == elements;
    match names.join(", ") {
        body if generic.reduces() => format!("reduction ({body})"),
        body if !body.is_empty() => format!("map ({body})"),
        _ if generic.inputs.is_empty() => "fill".into(),
        _ if generic.inputs.iter().all(is_as_large) => "rearrangement".into(),
        _ => "broadcast".into(),
    }
}

fn without_dialect(op: Op) -> &'static str {
    op.name()
        .split_once('.')
        .map_or(op.name(), |(_, name)| name)
}
