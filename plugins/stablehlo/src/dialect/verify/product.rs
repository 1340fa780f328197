//! Constraints of matrix products and convolutions.

use super::Check;
use super::agreement::*;
use crate::dialect::{ConvDims, DotDims, OpAttrs, Precision, Window};
use tenon_mlir::{Attr, Dim, Map, Op, Type};

pub(crate) fn dot(op: Op) -> Check {
    let [lhs, rhs] = operands(op);
    let fits = [lhs, rhs].iter().all(|ty| matches!(ty.rank(), 1 | 2));
    ensure!(
        fits,
        "the operands must be vectors or matrices, but are {lhs} and {rhs}"
    );
    precisions(op)?;
    let dims = DotDims {
        lhs_contracting: vec![lhs.rank() - 1],
        rhs_contracting: vec![0],
        ..DotDims::default()
    };
    has_shape(
        "the result",
        op.result(0).ty(),
        &product_shape(&dims, lhs, rhs)?,
    )
}

/// The operands' element types may differ, as in what JAX exports for a mixed product.
pub(crate) fn dot_general(op: Op) -> Check {
    let ([lhs, rhs], dims) = (operands(op), DotDims::of(op)?);
    has_shape(
        "the result",
        op.result(0).ty(),
        &product_shape(&dims, lhs, rhs)?,
    )?;
    let default = Precision::Default.attr(op.ctx());
    let fits = precisions(op)?
        .iter()
        .all(|&precision| precision == default)
        || op.attr("algorithm").is_none();
    ensure!(
        fits,
        "must have the DEFAULT precision, because it names an algorithm"
    );
    if let Some(weights) = rhs.element().as_quantized() {
        ensure!(
            weights.zero_points.iter().all(|&point| point == 0),
            "the zero points of {rhs} must be 0"
        );
        let summed = weights
            .axis
            .is_some_and(|axis| dims.rhs_contracting.contains(&axis));
        ensure!(
            !summed,
            "{rhs} must not be quantized along a contracting dimension {:?}",
            dims.rhs_contracting
        );
    }
    quantized_product(op)
}

pub(super) fn product_shape(dims: &DotDims, lhs: Type, rhs: Type) -> Check<Vec<Dim>> {
    let (left, right) = (lhs.shape(), rhs.shape());
    let what = |side| format!("the batching and contracting dimensions of the {side} operand");
    distinct_dims(
        &what("left"),
        &[&dims.lhs_batching[..], &dims.lhs_contracting].concat(),
        left.len(),
    )?;
    distinct_dims(
        &what("right"),
        &[&dims.rhs_batching[..], &dims.rhs_contracting].concat(),
        right.len(),
    )?;
    for (role, ours, theirs) in [
        ("batching", &dims.lhs_batching, &dims.rhs_batching),
        ("contracting", &dims.lhs_contracting, &dims.rhs_contracting),
    ] {
        ensure!(
            ours.len() == theirs.len(),
            "the {role} dimensions {ours:?} and {theirs:?} must be equally many"
        );
        for (&a, &b) in ours.iter().zip(theirs) {
            let (x, y) = (size_text(left[a]), size_text(right[b]));
            ensure!(
                sizes_agree(left[a], right[b]),
                "{role} dimension {a} of {lhs} has size {x}, but dimension {b} of {rhs} has size {y}"
            );
        }
    }
    let batch = dims
        .lhs_batching
        .iter()
        .zip(&dims.rhs_batching)
        .map(|(&a, &b)| left[a].or(right[b]));
    let rows = dims.lhs_free(left.len()).into_iter().map(|dim| left[dim]);
    Ok(batch
        .chain(rows)
        .chain(dims.rhs_free(right.len()).into_iter().map(|dim| right[dim]))
        .collect())
}

pub(super) fn precisions(op: Op) -> Check<Vec<Attr>> {
    let precisions = op
        .attr("precision_config")
        .and_then(Attr::as_array)
        .unwrap_or_default();
    ensure!(
        precisions.len() <= 2,
        "'precision_config' has {} entries for 2 operands",
        precisions.len()
    );
    Ok(precisions)
}

/// Either nothing is quantized, or only the weights, or everything.
fn quantized_product(op: Op) -> Check {
    let ([lhs, rhs], result) = (operands(op), op.result(0).ty());
    match [lhs, rhs, result].map(|ty| ty.element().as_quantized()) {
        [None, None, None] => {}
        [None, Some(weights), None] => {
            has_element("the left operand", lhs, weights.expressed)?;
            has_element("the result", result, weights.expressed)?;
        }
        [Some(input), Some(weights), Some(output)] => {
            ensure!(
                input.storage.bits() == weights.storage.bits(),
                "{lhs} and {rhs} must have one storage type"
            );
            let fits = input.expressed == weights.expressed && input.expressed == output.expressed;
            ensure!(fits, "{lhs}, {rhs} and {result} must express one type");
            ensure!(
                output.axis.is_none() || weights.axis.is_some(),
                "{result} is quantized per axis, but {rhs} is not"
            );
        }
        _ => {
            return Err(format!(
                "either the right operand alone or everything is quantized, but the types are {}",
                listed(&[lhs, rhs, result])
            )
            .into());
        }
    }
    Ok(())
}

/// `convolution` and `dynamic_conv`.
pub(crate) fn convolution(op: Op) -> Check {
    let ([lhs, rhs], result, dims) = (operands(op), op.result(0).ty(), ConvDims::of(op)?);
    let rank = lhs.rank();
    ensure!(
        rank >= 2 && rhs.rank() == rank,
        "the operands must have one rank of at least 2, but are {lhs} and {rhs}"
    );
    for ((first, second, spatial), what) in dims
        .layouts()
        .into_iter()
        .zip(["input", "kernel", "output"])
    {
        ensure!(
            spatial.len() == rank - 2,
            "the {what} has the spatial dimensions {spatial:?}, but the rank is {rank}"
        );
        distinct_dims(
            &format!("the {what}'s dimensions"),
            &[vec![first, second], spatial].concat(),
            rank,
        )?;
    }
    precisions(op)?;
    let (input, mut shape) = (lhs.shape(), vec![None; rank]);
    (shape[dims.output_batch], shape[dims.output_feature]) = grouped(op, &dims)?;
    if let Some(window) = known_window(op, rank - 2)? {
        ensure!(
            !window.sizes.contains(&Some(0)),
            "the kernel {rhs} has an empty spatial dimension"
        );
        for (dim, (&from, &to)) in dims
            .input_spatial
            .iter()
            .zip(&dims.output_spatial)
            .enumerate()
        {
            shape[to] = window.positions(dim, input[from]);
        }
    }
    has_shape("the result", result, &shape)?;
    for (ty, feature) in [
        (rhs, dims.kernel_output_feature),
        (result, dims.output_feature),
    ] {
        let axis = ty
            .element()
            .as_quantized()
            .and_then(|quantized| quantized.axis);
        ensure!(
            axis.is_none_or(|axis| axis == feature),
            "{ty} must be quantized along its output features, dimension {feature}"
        );
    }
    // The 8-bit floats are made to be mixed: one format for activations and another for gradients.
    let is_f8 = |ty: Type| ty.element().is_float() && ty.element().bits() == Some(8);
    if !(rhs.element().is_quantized() || is_f8(lhs) && is_f8(rhs)) {
        common_element("the operands", &[lhs, rhs])?;
    }
    quantized_product(op)
}

/// Checks the group counts, and gives the result's batch size and number of features.
fn grouped(op: Op, dims: &ConvDims) -> Check<(Dim, Dim)> {
    let [input, kernel] = operands(op).map(Type::shape);
    let (features, batches) = (op.int("feature_group_count")?, op.int("batch_group_count")?);
    let fits = features.min(batches) == 1;
    ensure!(
        fits,
        "one group count must be 1 and the other positive, but feature_group_count is {features} and \
         batch_group_count is {batches}"
    );
    let divided = |what: &str, size: Dim, name: &str, count: i64| -> Check<Dim> {
        ensure!(
            size.is_none_or(|size| size % count == 0),
            "{what}, {}, is not a multiple of {name}, {count}",
            size_text(size)
        );
        Ok(size.map(|size| size / count))
    };
    let outputs = kernel[dims.kernel_output_feature];
    divided(
        "the number of output features",
        outputs,
        "feature_group_count",
        features,
    )?;
    divided(
        "the number of output features",
        outputs,
        "batch_group_count",
        batches,
    )?;
    let per_group = divided(
        "the number of input features",
        input[dims.input_feature],
        "feature_group_count",
        features,
    )?;
    let taken = kernel[dims.kernel_input_feature];
    let fits = sizes_agree(per_group, taken);
    ensure!(
        fits,
        "the input has {} features in a group, but the kernel takes {}",
        size_text(per_group),
        size_text(taken)
    );
    Ok((
        divided(
            "the batch size",
            input[dims.input_batch],
            "batch_group_count",
            batches,
        )?,
        outputs,
    ))
}

/// The window, unless a `dynamic_conv` computes its padding. StableHLO checks nothing of such a
/// window, and exporters have relied on that, so its attributes are left to the lowering.
fn known_window(op: Op, rank: usize) -> Check<Option<Window>> {
    let Some(&padding) = op.operands().get(2) else {
        return Ok(Some(Window::of(op)?));
    };
    has_shape("the padding", padding.ty(), &known(&[rank as i64, 2]))?;
    let Some(values) = constant_ints(padding) else {
        return Ok(None);
    };
    Ok(Some(Window {
        padding: values.chunks(2).map(|pair| (pair[0], pair[1])).collect(),
        ..Window::of(op)?
    }))
}

/// `einsum` and `unary_einsum`.
pub(crate) fn einsum(op: Op) -> Check {
    let config = op.text("einsum_config")?;
    let (inputs, output) = config
        .split_once("->")
        .ok_or_else(|| format!("the configuration \"{config}\" lacks '->'"))?;
    let terms: Vec<_> = inputs.split(',').chain([output]).collect();
    let types = [types_of(&op.operands()), op.result_types()].concat();
    ensure!(
        terms.len() == types.len(),
        "the configuration \"{config}\" is not one for {} operands",
        types.len() - 1
    );
    if config.contains("...") {
        return Ok(());
    }
    let mut sizes = Map::<char, Dim>::default();
    for (position, (term, ty)) in terms.iter().zip(&types).enumerate() {
        let letters: Vec<_> = term
            .chars()
            .filter(|letter| !letter.is_whitespace())
            .collect();
        ensure!(
            letters.len() == ty.rank(),
            "\"{term}\" does not name the dimensions of {ty}"
        );
        for (letter, size) in letters.into_iter().zip(ty.shape()) {
            ensure!(
                position + 1 < terms.len() || inputs.contains(letter),
                "no operand has the dimension '{letter}'"
            );
            let seen = sizes.entry(letter).or_default();
            ensure!(
                sizes_agree(*seen, size),
                "the dimension '{letter}' has the sizes {} and {}",
                size_text(*seen),
                size_text(size)
            );
            *seen = seen.or(size);
        }
    }
    Ok(())
}
