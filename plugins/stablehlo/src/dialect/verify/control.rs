//! Constraints of control flow and tuples.

use super::Check;
use super::agreement::*;
use super::region::{predicate, returns, takes};
use crate::dialect::OpAttrs;
use tenon_mlir::Op;

pub(crate) fn branches(op: Op) -> Check {
    let blocks = op.blocks();
    ensure!(!blocks.is_empty(), "needs at least one branch");
    for (position, &block) in blocks.iter().enumerate() {
        let what = format!("branch {position}");
        takes(&what, block, &[])?;
        returns(&what, block, &types_of(&blocks[0].yielded()))?;
        returns(&what, block, &op.result_types())?;
    }
    Ok(())
}

pub(crate) fn case(op: Op) -> Check {
    has_element("the index", op.operand(0).ty(), op.ctx().int(32))?;
    branches(op)
}

pub(crate) fn while_loop(op: Op) -> Check {
    let state = types_of(&op.operands());
    predicate("the condition", op.body(0), &state, op.ctx().bool())?;
    takes("the body", op.body(1), &state)?;
    returns("the body", op.body(1), &state)?;
    passes_through(op)
}

/// An op of the dialect checks what its own regions return. A function checks only `func.return`.
pub(crate) fn ends_region(op: Op) -> Check {
    let function = op.parent().filter(|parent| parent.is("func.func"));
    let Some((_, results)) =
        function.and_then(|it| it.attr("function_type")?.as_type()?.as_function())
    else {
        return Ok(());
    };
    let returned = types_of(&op.operands());
    ensure!(
        returned == results,
        "returns {}, but the function returns {}",
        listed(&returned),
        listed(&results)
    );
    Ok(())
}

/// An op whose results have its operands' types.
pub(crate) fn passes_through(op: Op) -> Check {
    let (operands, results) = (types_of(&op.operands()), op.result_types());
    ensure!(
        lists_agree(&operands, &results),
        "the results must be {}, but are {}",
        listed(&operands),
        listed(&results)
    );
    Ok(())
}

pub(crate) fn tuple(op: Op) -> Check {
    let (expected, result) = (op.ctx().tuple(&types_of(&op.operands())), op.result(0).ty());
    ensure!(
        types_agree(expected, result),
        "the result must be {expected}, but is {result}"
    );
    Ok(())
}

pub(crate) fn get_tuple_element(op: Op) -> Check {
    let (tuple, index, result) = (op.operand(0).ty(), op.dim("index")?, op.result(0).ty());
    let member = *tuple
        .members()
        .get(index)
        .ok_or_else(|| format!("{tuple} has no member {index}"))?;
    ensure!(
        types_agree(member, result),
        "the result must be {member}, but is {result}"
    );
    Ok(())
}
