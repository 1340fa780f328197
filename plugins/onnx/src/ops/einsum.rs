//! `Einsum`, as a chain of products from the left.

use super::prelude::*;
use std::collections::BTreeMap;

/// The name of an axis. Those of an ellipsis count from its end, as they are broadcast.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    FromEnd(usize),
    Letter(char),
}

#[derive(Clone)]
struct Term<'g> {
    tensor: Tensor<'g>,
    labels: Vec<Label>,
}

pub fn einsum<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (inputs, Some(equation)) = (n.all()?, n.text("equation")) else {
        invalid!("it needs the attribute 'equation'");
    };
    let equation: String = equation.split_whitespace().collect();
    let (left, right) = equation
        .split_once("->")
        .map_or((&*equation, None), |it| (it.0, Some(it.1)));
    let texts: Vec<_> = left.split(',').collect();
    ensure!(
        texts.len() == inputs.len(),
        "'{equation}' is not for {} inputs",
        inputs.len()
    );
    let mut terms = Vec::new();
    for (text, &tensor) in texts.into_iter().zip(&inputs) {
        let labels = labels(
            text,
            tensor.rank().saturating_sub(text.replace("...", "").len()),
        )?;
        ensure!(
            labels.len() == tensor.rank(),
            "'{text}' does not fit a rank of {}",
            tensor.rank()
        );
        terms.push(Term { tensor, labels });
    }

    let mut sizes = BTreeMap::<_, Vec<_>>::new();
    for Term { tensor, labels } in &terms {
        (labels.iter().zip(tensor.shape()))
            .for_each(|(&it, size)| sizes.entry(it).or_default().push(vec![size]));
    }
    let ellipsis = sizes
        .keys()
        .filter(|label| matches!(label, Label::FromEnd(_)))
        .count();
    let result = match right {
        Some(text) => labels(text, ellipsis)?,
        None => {
            let once = sizes
                .iter()
                .filter(|(label, uses)| matches!(label, Label::Letter(_)) && uses.len() == 1);
            labels("...", ellipsis)?
                .into_iter()
                .chain(once.map(|it| *it.0))
                .collect()
        }
    };
    for (at, label) in result.iter().enumerate() {
        let is_valid = sizes.contains_key(label) && !result[..at].contains(label);
        ensure!(
            is_valid,
            "the result of '{equation}' has a label twice, or one of no input"
        );
    }
    let sizes: BTreeMap<_, _> = sizes
        .iter()
        .map(|(&it, all)| (it, n.b.broadcast_shapes(all)[0]))
        .collect();
    for term in &mut terms {
        let shape: Vec<_> = term.labels.iter().map(|label| sizes[label]).collect();
        term.tensor = term.tensor.broadcast_to(&shape);
        term.take_diagonals();
    }

    let is_needed = |label: &Label, later: &[Term]| {
        result.contains(label) || later.iter().any(|term| term.labels.contains(label))
    };
    let mut product = terms[0].clone();
    for at in 1..terms.len() {
        let left = product.sum_unless(|label| is_needed(label, &terms[at..]));
        let later = &terms[at + 1..];
        let right =
            terms[at].sum_unless(|label| is_needed(label, later) || left.labels.contains(label));
        product = left.times(&right, |label| is_needed(label, later));
    }
    let product = product.sum_unless(|label| result.contains(label));
    let order: Vec<_> = result
        .iter()
        .filter_map(|&label| product.axis(label))
        .collect();
    Ok(product.tensor.transpose(&order).to(inputs[0].element()))
}

/// The labels of a term, in which `...` stands for so many axes.
fn labels(text: &str, ellipsis: usize) -> Result<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    let is_valid = before
        .chars()
        .chain(after.chars())
        .all(|it| it.is_ascii_alphabetic());
    ensure!(is_valid, "'{text}' is not a term of an equation");
    let count = if text.contains("...") { ellipsis } else { 0 };
    let middle = (0..count).rev().map(Label::FromEnd);
    Ok((before
        .chars()
        .map(Label::Letter)
        .chain(middle)
        .chain(after.chars().map(Label::Letter)))
    .collect())
}

impl Term<'_> {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// Leaves one axis for each label.
    fn take_diagonals(&mut self) {
        for axis in (0..self.labels.len()).rev() {
            if let Some(first) = self.axis(self.labels[axis]).filter(|&first| first != axis) {
                let x = self.tensor;
                let picks = x.positions(first).broadcast_to(&x.shape_with(axis, 1));
                self.tensor = x.take_along(axis, picks).squeeze(axis);
                self.labels.remove(axis);
            }
        }
    }

    fn sum_unless(&self, is_kept: impl Fn(&Label) -> bool) -> Self {
        let summed: Vec<_> = (0..self.labels.len())
            .filter(|&at| !is_kept(&self.labels[at]))
            .collect();
        Self {
            tensor: self.tensor.reduce(Combiner::Add, &summed),
            labels: self.labels.iter().copied().filter(is_kept).collect(),
        }
    }

    /// The product, summed over the shared labels that are not kept.
    fn times(&self, other: &Self, is_kept: impl Fn(&Label) -> bool) -> Self {
        let shared = self
            .labels
            .iter()
            .enumerate()
            .filter_map(|(at, &it)| Some([at, other.axis(it)?]));
        let (batch, contracted): (Vec<_>, Vec<_>) =
            shared.partition(|pair| is_kept(&self.labels[pair[0]]));
        let mut labels: Vec<_> = batch.iter().map(|pair| self.labels[pair[0]]).collect();
        labels.extend(
            self.labels
                .iter()
                .filter(|&&label| other.axis(label).is_none()),
        );
        labels.extend(
            other
                .labels
                .iter()
                .filter(|&&label| self.axis(label).is_none()),
        );
        let tensor = self
            .tensor
            .dot(other.tensor, &batch, &contracted, self.tensor.element());
        Self { tensor, labels }
    }
}
