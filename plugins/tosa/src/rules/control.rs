//! Branches and loops. Their blocks are lowered where they are, and then move into an op of `scf`.

use crate::lowering::Lowering;
use crate::pass::{cast, lower_block, substitute};
use tenon_plugin::mlir::{Block, Builder, Result, Type, Value, types_of};

/// A result has the static sizes that both branches give it.
pub fn branch(l: &Lowering) -> Result<Vec<Value>> {
    let (operands, blocks) = (l.op.operands(), [l.op.body(0), l.op.body(1)]);
    let condition = l.only_element(operands[0])?;
    for block in blocks {
        // A block with no arguments uses the values around it.
        if !block.args().is_empty() {
            bind_arguments(l, block, &operands[1..], l.b)?;
        }
        lower_block(block, l.numbering)?;
        require_count(l, "results", block.yielded().len(), l.op.result_count())?;
    }

    let mut types = Vec::new();
    for (then, otherwise) in types_of(&blocks[0].yielded())
        .into_iter()
        .zip(types_of(&blocks[1].yielded()))
    {
        if !then.is_tensor() || !otherwise.is_tensor() || then.rank() != otherwise.rank() {
            return Err(l.unsupported(format!(
                "with branches that give a {then} and a {otherwise}"
            )));
        }
        let shape: Vec<_> = then
            .shape()
            .into_iter()
            .zip(otherwise.shape())
            .map(|(x, y)| x.filter(|_| x == y))
            .collect();
        types.push(then.element().tensor(&shape));
    }
    blocks
        .into_iter()
        .try_for_each(|block| yield_as(l, block, &types))?;
    Ok(replace_by(l, "scf.if", &[condition.value], &types))
}

/// The loop carries the types that its body states. A size that those leave open may change from
/// step to step.
pub fn repeat(l: &Lowering) -> Result<Vec<Value>> {
    let (b, operands, blocks) = (l.b, l.op.operands(), [l.op.body(0), l.op.body(1)]);
    let [condition, body] = blocks;
    require_count(l, "arguments", body.args().len(), operands.len())?;
    let carried_type = |(argument, initial): (Value, &Value)| match argument.ty() {
        stated if stated.is_tensor() => stated,
        stated => stated.element().tensor(&vec![None; initial.ty().rank()]),
    };
    let types: Vec<_> = body
        .args()
        .into_iter()
        .zip(&operands)
        .map(carried_type)
        .collect();
    let initial = cast_all(l, &operands, &types)?;

    for block in blocks {
        let carried: Vec<_> = types.iter().map(|&ty| block.add_arg(ty, b.loc())).collect();
        bind_arguments(l, block, &carried, &Builder::at_start(block, b.loc()))?;
        lower_block(block, l.numbering)?;
    }
    yield_as(l, body, &types)?;

    let terminator = condition.terminator().expect("the op has been verified");
    let inside = Lowering {
        b: &Builder::before(terminator),
        ..*l
    };
    let goes_on = match terminator.operands()[..] {
        [flag] if flag.ty().is_tensor() && flag.ty().element().is_bool() => {
            inside.only_element(flag)?
        }
        _ => return Err(l.invalid("its condition must give one ranked tensor of booleans")),
    };
    inside.b.effect(
        "scf.condition",
        &[&[goes_on.value], &condition.args()[..]].concat(),
    );
    terminator.erase();
    Ok(replace_by(l, "scf.while", &initial, &types))
}

/// Replaces the first arguments of a block by `values`. `b` inserts where those are known, and
/// before their uses.
fn bind_arguments(l: &Lowering, block: Block, values: &[Value], b: &Builder) -> Result<()> {
    let stated: Vec<_> = block
        .args()
        .into_iter()
        .filter(|argument| !values.contains(argument))
        .collect();
    require_count(l, "arguments", stated.len(), values.len())?;
    for (position, (&argument, &value)) in stated.iter().zip(values).enumerate().rev() {
        substitute(argument, Lowering { b, ..*l }.refine(value, argument.ty())?);
        block.erase_arg(position);
    }
    Ok(())
}

/// Ends a block with an `scf.yield` of these types.
fn yield_as(l: &Lowering, block: Block, types: &[Type]) -> Result<()> {
    let terminator = block.terminator().expect("the op has been verified");
    let inside = Lowering {
        b: &Builder::before(terminator),
        ..*l
    };
    require_count(l, "results", terminator.operand_count(), types.len())?;
    inside.b.effect(
        "scf.yield",
        &cast_all(&inside, &terminator.operands(), types)?,
    );
    terminator.erase();
    Ok(())
}

fn cast_all(l: &Lowering, tensors: &[Value], types: &[Type]) -> Result<Vec<Value>> {
    tensors
        .iter()
        .zip(types)
        .map(|(&tensor, &ty)| Ok(cast(l.b, l.refine(tensor, ty)?, ty)))
        .collect()
}

fn require_count(l: &Lowering, what: &str, count: usize, expected: usize) -> Result<()> {
    if count == expected {
        Ok(())
    } else {
        Err(l.invalid(format!("a region has {count} {what}, and not {expected}")))
    }
}

/// Builds the op `name` around this op's two regions.
fn replace_by(l: &Lowering, name: &str, operands: &[Value], types: &[Type]) -> Vec<Value> {
    let regions = l.op.regions();
    l.b.op(name)
        .operands(operands)
        .results(types)
        .region(regions[0].take())
        .region(regions[1].take())
        .build()
        .results()
}
