//! Ops that stand for several of the default domain.

use crate::ops::normalization::{Standardized, affine, rescale, standardize};
use crate::ops::prelude::*;
use crate::ops::{activation, convolution, product};

pub fn plus<'g>(x: Tensor<'g>, addend: Option<Tensor<'g>>) -> Tensor<'g> {
    addend.map_or(x, |addend| {
        x + addend.to(x.element()).broadcast_to(&x.shape())
    })
}

fn epsilon(n: &Node) -> f64 {
    n.real_or("epsilon", 1e-12)
}

pub fn bias_split_gelu<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.ranked(0, 1..)?;
    let [value, gate] = (x + n.input(1)?).chunks(x.rank() - 1);
    Ok(value * activation::exact_gelu(gate))
}

/// The function that the attribute `activation` names, with its two parameters.
fn activate<'g>(n: &Node<'g>, x: Tensor<'g>, [alpha, beta]: [f64; 2]) -> Result<Tensor<'g>> {
    let names = [
        "Identity",
        "Relu",
        "Tanh",
        "Sigmoid",
        "LeakyRelu",
        "Clip",
        "HardSigmoid",
        "HardSwish",
        "Elu",
        "Selu",
        "Softplus",
        "Softsign",
        "ThresholdedRelu",
    ];
    Ok(match n.choice("activation", &names)? {
        "Relu" => x.max(0),
        "Tanh" => x.tanh(),
        "Sigmoid" => x.sigmoid(),
        "LeakyRelu" => activation::leaky(x, alpha),
        "Clip" => x.clamp(alpha, beta),
        "HardSigmoid" => (x * alpha + beta).clamp(0, 1),
        "HardSwish" => activation::hard_swish(n, x),
        "Elu" => activation::elu_of(x, alpha),
        "Selu" => activation::elu_of(x, alpha) * n.real_or("activation_gamma", 1.050_701),
        "Softplus" => activation::softplus(x),
        "Softsign" => activation::softsign(x),
        "ThresholdedRelu" => x.gt(alpha).select(x, 0),
        _ => x,
    })
}

pub fn conv<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let given = n.reals("activation_params").unwrap_or_default();
    let parameters = [0, 1].map(|at| given.get(at).map_or(0.0, |&it| it.into()));
    activate(n, plus(convolution::conv(n)?, n.optional(3)), parameters)
}

pub fn gemm<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let parameters = ["activation_alpha", "activation_beta"].map(|name| n.real_or(name, 0.0));
    activate(n, product::gemm(n)?, parameters)
}

pub fn matmul<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let factor = |position, side: char| {
        let mut x = n.ranked(position, 1..)?;
        if let Some(rows) = x.rank().checked_sub(2) {
            if n.flag(&format!("transBatch{side}")) {
                x = x.move_axis(0, rows);
            }
            if n.flag(&format!("trans{side}")) {
                x = x.move_axis(rows, rows + 1);
            }
        }
        Ok(x)
    };
    Ok(factor(0, 'A')?.matmul(factor(1, 'B')?) * n.real_or("alpha", 1.0))
}

pub fn skip_layer<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    skip(n, standardize, n.optional(3), n.optional(4))
}

pub fn skip_simplified<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    skip(n, rescale, None, n.optional(3))
}

/// Normalizes the sum of the input, the skip connection and `bias`, and adds `shift` to that.
fn skip<'g>(
    n: &Node<'g>,
    normalize: fn(Tensor<'g>, &[usize], f64) -> Standardized<'g>,
    shift: Option<Tensor<'g>>,
    bias: Option<Tensor<'g>>,
) -> Result<Vec<Tensor<'g>>> {
    let x = n.ranked(0, 1..)?;
    let sum = plus(plus(x.widened(), Some(n.input(1)?)), bias);
    let parts = normalize(sum, &[x.rank() - 1], epsilon(n));
    let result = affine(parts.result, n.input(2)?, shift).to(x.element());
    Ok(vec![
        result,
        parts.mean.to(F32),
        parts.inverse_deviation.to(F32),
        sum.to(x.element()),
    ])
}

/// The first layer of BERT: the sum of three embeddings, normalized.
pub fn embed<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let (b, tokens, element) = (n.b, n.ranked(0, 2..=2)?, n.input(2)?.element());
    let look_up = |table: usize, indices: Tensor<'g>| {
        let table = n.ranked(table, 2..=2)?;
        indices.require_within(b.dim(0), table.size(0));
        Ok(table.take(0, indices).widened())
    };
    let positions = n
        .optional_ranked(8, 2..=2)?
        .unwrap_or(b.iota(tokens.size(1)));
    let segments = n
        .optional_ranked(1, 2..=2)?
        .map(|segments| look_up(4, segments))
        .transpose()?;
    let sum = plus(
        plus(look_up(2, tokens)?, Some(look_up(3, positions)?)),
        segments,
    );
    let result = affine(
        standardize(sum, &[2], epsilon(n)).result,
        n.input(5)?,
        Some(n.input(6)?),
    );
    let lengths = match n.optional_ranked(7, 2..=2)? {
        Some(mask) => mask.eq(1).to(I32).reduce(Combiner::Add, &[1]),
        None => b.zeros(I32, &[tokens.size(0)]),
    };
    Ok(vec![result.to(element), lengths, sum.to(element)])
}
