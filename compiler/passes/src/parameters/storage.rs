//! Chooses how a module holds each weight, so that it holds it once.
//!
//! A weight that all functions and targets want in one layout is stored in that layout, and loading
//! it is a mere mapping. So is one that they want in several parts, such as the phases of a filter.
//! Any other is stored as it was given, and initializers make its layouts: a tied embedding, or a
//! matrix that two processors pack in panels of different widths.

use super::{AT_LOAD, Origin, Parameter, Step};
use crate::{functions, outer_ops};
use tenon_mlir::{Map, Op, Type};

/// The layouts of a weight may take this fraction more than the weight, as the last panels do.
const SPARE_FRACTION: usize = 8;

/// Marks the parameters whose steps are left to initializers. `modules` are those of all targets.
pub fn choose_storage(modules: &[Op]) {
    let ops = modules
        .iter()
        .flat_map(|&module| functions(module))
        .flat_map(outer_ops);
    let uses: Vec<_> = ops
        .filter(|op| op.is_used())
        .filter_map(|op| Some((op, Parameter::read(op).or_else(|| plain_constant(op))?)))
        .collect();

    // The size of each layout of each weight.
    let mut layouts = Map::<(&Origin, Type), Map<&[Step], usize>>::default();
    for (_, parameter) in &uses {
        let of_weight = layouts.entry((&parameter.origin, parameter.source));
        of_weight
            .or_default()
            .insert(&parameter.steps, parameter.bytes());
    }
    let fits = |source: Type, sizes: &Map<&[Step], usize>| {
        let given = super::static_bytes(source);
        sizes.len() == 1 || sizes.values().sum::<usize>() <= given + given / SPARE_FRACTION
    };
    layouts.retain(|&(_, source), sizes| !fits(source, sizes));

    for (op, parameter) in &uses {
        if !parameter.steps.is_empty()
            && layouts.contains_key(&(&parameter.origin, parameter.source))
        {
            tracing::debug!(
                "{} is made at load: its weight has other layouts too",
                parameter.ty()
            );
            op.set_attr(AT_LOAD, op.ctx().unit_attr());
        }
    }
}

/// A constant that is read as it is, which may also be the origin of a parameter.
fn plain_constant(op: Op) -> Option<Parameter> {
    let dense = op
        .is("arith.constant")
        .then(|| op.attr("value"))??
        .as_dense()?;
    Some(Parameter::new(Origin::Constant(dense), dense.ty()))
}
