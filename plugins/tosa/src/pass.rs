//! The pass that replaces each TOSA op, in program order, by core IR.
//!
//! A rule computes its result's sizes from its operands', so the walk also infers shapes: a value
//! may turn out to have a rank or static sizes that its stated type lacks. TOSA ops are handed that
//! better value. Ops of other dialects, which stay as they are, get it cast back to the type that
//! they expect.

use crate::lowering::Lowering;
use crate::sizes::SizeNumbering;
use crate::{rules, types};
use tenon_plugin::mlir::{
    Block, Builder, Error, Op, Pass, PassOptions, Result, Set, Type, Value, types_of,
};

pub const PASS: Pass = Pass::new("tenon-tosa-to-core", "Lowers TOSA to core IR", lower_module);

fn lower_module(module: Op, _: &PassOptions) -> Result<()> {
    erase_unused_ops(module);
    for op in module.nested() {
        if op.is("tosa.custom") {
            convert_custom(op);
        } else if op.dialect() == "tosa" && !rules::is_supported(op) {
            return Err(Error::unsupported(
                op,
                format!("'{}' is not supported", op.name()),
            ));
        }
    }
    types::use_storage_types(module)?;
    let numbering = SizeNumbering::default();
    module
        .blocks()
        .into_iter()
        .try_for_each(|block| lower_block(block, &numbering))?;
    infer_result_ranks(module);
    erase_unused_ops(module);
    Ok(())
}

/// Lowers the ops of a block, and leaves its terminator.
pub fn lower_block(block: Block, numbering: &SizeNumbering) -> Result<()> {
    for op in block.inner_ops() {
        let Some(rule) = rules::rule_for(op) else {
            op.blocks()
                .into_iter()
                .try_for_each(|inner| lower_block(inner, numbering))?;
            continue;
        };
        let l = Lowering {
            op,
            b: &Builder::before(op),
            numbering,
        };
        let results = rule.apply(&l)?;
        if results.len() != op.result_count() {
            return Err(l.invalid(format!(
                "it gives {} results, and not {}",
                results.len(),
                op.result_count()
            )));
        }
        for (stated, computed) in op.results().into_iter().zip(results) {
            substitute(stated, l.refine(computed, stated.ty())?);
        }
        op.erase();
    }
    Ok(())
}

/// Gives the uses of `stated` to `refined`, which is the same tensor with a type that may say more.
pub fn substitute(stated: Value, refined: Value) {
    for used in stated.uses().collect::<Vec<_>>() {
        let takes_any_shape = used.op.dialect() == "tosa"
            || matches!(used.op.name(), "tensor.cast" | "tensor.dim")
            || (used.op.is("tenon.custom_call") && stated.ty().is_unranked_tensor());
        let operand = if takes_any_shape {
            refined
        } else {
            cast(&Builder::before(used.op), refined, stated.ty())
        };
        used.op.set_operand(used.position, operand);
    }
}

/// The same tensor with a compatible type. The core checks any size that the type adds.
pub fn cast(b: &Builder, tensor: Value, ty: Type) -> Value {
    if tensor.ty() == ty {
        tensor
    } else {
        b.apply("tensor.cast", &[tensor], ty)
    }
}

fn convert_custom(op: Op) {
    let (b, target) = (
        Builder::before(op),
        op.attr("operator_name").expect("the op has been verified"),
    );
    let call = b
        .op("tenon.custom_call")
        .operands(&op.operands())
        .results(&op.result_types());
    op.replace(
        &call
            .attrs(&op.attrs())
            .attr("target", target)
            .build()
            .results(),
    );
}

/// Gives the unranked results of functions their inferred types, where no call depends on the
/// signature.
fn infer_result_ranks(module: Op) {
    let callees: Set<_> = module
        .find_all("func.call")
        .iter()
        .filter_map(|call| call.attr("callee")?.as_symbol())
        .collect();
    for function in module.find_all("func.func") {
        let [body] = function.blocks()[..] else {
            continue;
        };
        let is_called = function.symbol().is_some_and(|name| callees.contains(name));
        let Some(exit) = body
            .terminator()
            .filter(|exit| exit.is("func.return") && !is_called)
        else {
            continue;
        };
        for (position, result) in exit.operands().into_iter().enumerate() {
            if let Some(cast) = result
                .produced_by("tensor.cast")
                .filter(|_| result.ty().is_unranked_tensor())
            {
                exit.set_operand(position, cast.operand(0));
            }
        }
        let signature = module
            .ctx()
            .function(&types_of(&body.args()), &types_of(&exit.operands()))
            .attr();
        function.set_attr("function_type", signature);
    }
}

/// An op whose results nothing uses is not compiled, and so need not be supported.
fn erase_unused_ops(module: Op) {
    // Backwards, so that an op's users go first.
    for op in module.nested().into_iter().rev() {
        let is_pure = matches!(op.dialect(), "tosa" | "arith" | "tensor") && !op.is("tosa.custom");
        if is_pure && op.result_count() > 0 && op.regions().is_empty() && !op.is_used() {
            op.erase();
        }
    }
}
