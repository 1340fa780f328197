//! The signatures of regions.

use super::Check;
use super::agreement::{listed, lists_agree, shapes_agree, sizes_agree, types_agree, types_of};
use tenon_mlir::{Block, Dim, Type};

pub(super) fn takes(what: &str, block: Block, expected: &[Type]) -> Check {
    let args = types_of(&block.args());
    ensure!(
        lists_agree(&args, expected),
        "{what} must take {}, but takes {}",
        listed(expected),
        listed(&args)
    );
    Ok(())
}

pub(super) fn returns(what: &str, block: Block, expected: &[Type]) -> Check {
    let results = types_of(&block.yielded());
    ensure!(
        lists_agree(&results, expected),
        "{what} must return {}, but returns {}",
        listed(expected),
        listed(&results)
    );
    Ok(())
}

/// Checks a region that returns one boolean.
pub(super) fn predicate(what: &str, block: Block, args: &[Type], at: Type) -> Check {
    takes(what, block, args)?;
    returns(what, block, &[at.ctx().bool().tensor(&[])])
}

/// A tensor of one element of `ty`.
pub(super) fn scalar(ty: Type) -> Type {
    ty.element().tensor(&[])
}

/// Checks a region that combines accumulators with elements of `inputs`, and gives the
/// accumulators' element types.
///
/// The accumulators are scalars in the specification. StableHLO also reads ones shaped like
/// `inits`, whose sizes are some of `kept`, in order.
pub(super) fn reducer(
    block: Block,
    inputs: &[Type],
    inits: &[Type],
    kept: &[Dim],
) -> Check<Vec<Type>> {
    let (count, args, results) = (
        inputs.len(),
        types_of(&block.args()),
        types_of(&block.yielded()),
    );
    ensure!(
        args.len() == 2 * count,
        "the body must take {} arguments, but takes {}",
        2 * count,
        listed(&args)
    );
    ensure!(
        results.len() == count,
        "the body must return {count} values, but returns {}",
        listed(&results)
    );
    for (position, &result) in results.iter().enumerate() {
        ensure!(
            result.is_tensor(),
            "the body must return tensors, but returns {result}"
        );
        for at in [position, count + position] {
            let arg = args[at];
            ensure!(
                types_agree(arg, result),
                "the body's argument {at} is {arg}, but its result {position} is {result}"
            );
        }
        for source in [inputs[position], inits[position]] {
            let (from, to) = (source.element(), result.element());
            ensure!(
                is_promotable(from, to),
                "the body works on {to}, to which {from} cannot be promoted"
            );
        }
        let (shape, mut kept) = (result.shape(), kept.iter());
        let fits = shapes_agree(&shape, &inits[position].shape());
        ensure!(
            fits,
            "the body works on {result}, but must work on the shape of {}",
            inits[position]
        );
        let fits = shape
            .iter()
            .all(|&size| kept.any(|&other| sizes_agree(size, other)));
        ensure!(
            fits,
            "the body must work on tensors of rank 0, but works on {result}"
        );
    }
    Ok(results.into_iter().map(Type::element).collect())
}

fn is_promotable(from: Type, to: Type) -> bool {
    if let (Some(from), Some(to)) = (from.as_quantized(), to.as_quantized()) {
        return from.expressed == to.expressed && from.storage.bits() <= to.storage.bits();
    }
    let family = |ty: Type| {
        (
            ty.is_bool(),
            ty.is_integer(),
            ty.is_float(),
            ty.is_complex(),
        )
    };
    family(from) == family(to) && to.bits().is_some() && from.bits() <= to.bits()
}
