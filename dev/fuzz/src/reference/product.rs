//! Contractions and convolutions.

use super::{Array, Axis, Binary, Fold, Latitude, Value, for_each_tap, others, select};
use crate::element::Element;

/// The result has the batch dimensions, then the other ones of the left operand, then those of the
/// right.
#[derive(Clone)]
pub struct Contraction {
    /// For each operand, its batch and its contracted dimensions.
    pub batch: [Vec<usize>; 2],
    pub contracted: [Vec<usize>; 2],
    pub element: Element,
    /// Whether a term whose left factor may be zero may be left out, as a key that a mask hides is.
    pub may_skip_zeros: bool,
}

impl Contraction {
    /// Along one dimension of each operand, with no batch.
    pub fn along(left_dim: usize, right_dim: usize, element: Element) -> Self {
        let (batch, contracted) = ([Vec::new(), Vec::new()], [vec![left_dim], vec![right_dim]]);
        Self {
            batch,
            contracted,
            element,
            may_skip_zeros: false,
        }
    }

    /// The dimensions of an operand that are neither batch nor contracted.
    fn free(&self, side: usize, rank: usize) -> Vec<usize> {
        others(
            rank,
            &[&self.batch[side][..], &self.contracted[side]].concat(),
        )
    }

    pub fn shape(&self, operands: [&[usize]; 2]) -> Vec<usize> {
        let free_sizes =
            |side: usize| select(operands[side], &self.free(side, operands[side].len()));
        [
            select(operands[0], &self.batch[0]),
            free_sizes(0),
            free_sizes(1),
        ]
        .concat()
    }

    /// `start` has the result's shape, and is one more term of each sum.
    pub fn evaluate(
        &self,
        operands: [&Array; 2],
        start: Option<&Array>,
        latitude: Latitude,
    ) -> Array {
        let count = |side: usize, dims: &[usize]| {
            select(&operands[side].shape, dims)
                .iter()
                .product::<usize>()
        };
        let free = [0, 1].map(|side| self.free(side, operands[side].rank()));
        let [left, right] = [0, 1].map(|side| {
            operands[side]
                .transposed(&[&self.batch[side][..], &free[side], &self.contracted[side]].concat())
        });
        let (rows, columns, depth) = (
            count(0, &free[0]),
            count(1, &free[1]),
            count(0, &self.contracted[0]),
        );
        let product = Array::tabulate(
            &[count(0, &self.batch[0]), rows, columns],
            self.element,
            |index| {
                let row = &left.values[(index[0] * rows + index[1]) * depth..][..depth];
                let column = &right.values[(index[0] * columns + index[2]) * depth..][..depth];
                let mut sum = Fold::new(Binary::Add, self.element, latitude);
                if let Some(start) = start {
                    sum.push(start.values[(index[0] * rows + index[1]) * columns + index[2]]);
                }
                for (&x, &y) in row.iter().zip(column) {
                    if self.may_skip_zeros && x.real().contains(0.0) && !y.real().is_finite() {
                        return Value::any(self.element);
                    }
                    sum.push_product(x, y);
                }
                sum.result()
            },
        );
        product.reshaped(&self.shape(operands.map(|operand| &operand.shape[..])))
    }
}

/// A convolution of an input `[batch, space..., features]` with weights
/// `[outputs, taps..., features of a group]`. Its result is
/// `[batch of a group, space..., outputs]`.
#[derive(Clone)]
pub struct Convolution {
    pub axes: Vec<Axis>,
    pub feature_groups: usize,
    pub batch_groups: usize,
    pub element: Element,
}

impl Convolution {
    /// `None` if the window does not fit.
    pub fn shape(&self, input: &[usize], outputs: usize) -> Option<Vec<usize>> {
        let space = self
            .axes
            .iter()
            .zip(&input[1..])
            .map(|(axis, &size)| axis.positions(size));
        [Some(input[0] / self.batch_groups)]
            .into_iter()
            .chain(space)
            .chain([Some(outputs)])
            .collect()
    }

    /// A bias has one element, or one for each output.
    pub fn evaluate(
        &self,
        input: &Array,
        weights: &Array,
        bias: Option<&Array>,
        latitude: Latitude,
    ) -> Array {
        let (last, outputs) = (input.rank() - 1, weights.shape[0]);
        let shape = self
            .shape(&input.shape, outputs)
            .expect("the generator has checked that the window fits");
        let (space, features, group_features) = (
            &input.shape[1..last],
            input.shape[last],
            weights.shape[last],
        );
        let (pixels, depth) = (
            space.iter().product::<usize>(),
            weights.shape[1..].iter().product::<usize>(),
        );
        Array::tabulate(&shape, self.element, |index| {
            let output = index[last];
            let image = index[0] + output / (outputs / self.batch_groups) * shape[0];
            let first_feature = output / (outputs / self.feature_groups) * group_features;
            let mut sum = Fold::new(Binary::Add, self.element, latitude);
            if let Some(bias) = bias {
                sum.push(bias.at_broadcast(&[output]));
            }
            let mut taps = weights.values[output * depth..][..depth].chunks(group_features);
            for_each_tap(&self.axes, space, &index[1..last], |pixel| {
                for (feature, &weight) in taps.next().unwrap_or_default().iter().enumerate() {
                    if let Some(pixel) = pixel {
                        let offset = (image * pixels + pixel) * features + first_feature + feature;
                        sum.push_product(input.values[offset], weight);
                    } else if self.element.is_float() && !weight.real().is_finite() {
                        // The zeros of padding and of holes may be multiplied, or left out.
                        sum.push(Value::float(0.0).or(Value::float(f64::NAN)));
                    }
                }
            });
            sum.result()
        })
    }
}
