//! The losses of classifiers.

use super::activation::log_softmax_of;
use super::prelude::*;

pub fn likelihood<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.ranked(0, 2..)?;
    Ok(loss(n, x.widened())?.to(x.element()))
}

pub fn cross_entropy<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let x = n.ranked(0, 2..)?;
    let logarithms = log_softmax_of(x.widened(), &[1]);
    Ok(vec![
        loss(n, logarithms)?.to(x.element()),
        logarithms.to(x.element()),
    ])
}

/// `logarithms` are those of the probabilities, with the classes along axis 1.
fn loss<'g>(n: &Node<'g>, logarithms: Tensor<'g>) -> Result<Tensor<'g>> {
    let rank = logarithms.rank() - 1;
    let labels = n.ranked(1, rank..=rank)?.to(I64);
    for (size, wanted) in labels
        .shape()
        .into_iter()
        .zip(logarithms.shape_without(&[1]))
    {
        size.agree_or(wanted, "the labels have a size of {0} in place of {1}");
    }
    let counts = n
        .int("ignore_index")
        .map_or(n.b.scalar(I1, 1.0), |ignored| labels.ne(ignored));
    let labels = counts.select(labels, 0);
    labels.require_within(n.b.dim(0), logarithms.size(1));
    let weights = match n.optional_ranked(2, 1..=1)? {
        Some(weights) => {
            weights
                .size(0)
                .agree_or(logarithms.size(1), "there are {0} weights for {1} classes");
            weights.widened().take(0, labels)
        }
        None => logarithms.like(1).broadcast_to(&labels.shape()),
    };
    let losses = -logarithms.take_along(1, labels.unsqueeze(1)).squeeze(1) * weights;
    let total = |x| {
        counts
            .select(x, 0)
            .reduce(Combiner::Add, &(0..rank).collect::<Vec<_>>())
    };
    Ok(match n.choice("reduction", &["mean", "sum", "none"])? {
        "mean" => total(losses) / total(weights),
        "sum" => total(losses),
        _ => counts.select(losses, 0),
    })
}
