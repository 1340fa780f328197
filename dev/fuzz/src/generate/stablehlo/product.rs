//! Rules for products and convolutions, in every order of dimensions.

use super::reduction::{random_axis, window_attributes};
use crate::element::{Element, I8, I16, I32, I64};
use crate::generate::Generator;
use crate::program::list;
use crate::reference::{Axis, Binary, Contraction, Convolution, select};
use crate::tensor::Tensor;

pub fn dot(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let order = if g.rng.bool() {
        g.permutation(x.rank())
    } else {
        (0..x.rank()).collect()
    };
    let (rest, contracted) =
        order.split_at(x.rank().saturating_sub(g.pick(&[0, 1, 1, 1, 1, 1, 2])));
    let batch = &rest[..rest.len().min(g.pick(&[0, 0, 1, 2]))];
    let shared = [select(&x.shape, batch), select(&x.shape, contracted)].concat();
    let mut shape = shared.clone();
    for _ in 0..g.pick(&[0, 1, 1, 1, 1, 2]) {
        let free: usize = shape[shared.len()..].iter().product();
        shape.push(
            g.size_beside(
                free * select(&x.shape, rest)
                    .iter()
                    .product::<usize>()
                    .max(shared.iter().product()),
            ),
        );
    }
    if x.element == Element::Bool
        || x.count() * shape[shared.len()..].iter().product::<usize>() > g.max_work()
    {
        return None;
    }
    let (shape, places) = g.scrambled(&shape);
    let y = g.operand(&shape, x.element);
    let mut contraction = Contraction {
        batch: [batch.to_vec(), places[..batch.len()].to_vec()],
        contracted: [
            contracted.to_vec(),
            places[batch.len()..shared.len()].to_vec(),
        ],
        element: g.sum_element(x.element),
        may_skip_zeros: false,
    };
    if g.one_in(4) {
        contraction.batch.reverse();
        contraction.contracted.reverse();
        return Some(g.dot(&y, x, contraction));
    }
    Some(g.dot(x, &y, contraction))
}

pub fn convolution(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    convolve(g, x, random_axis)
}

/// A convolution of an input that has zeros between its elements.
pub fn transposed_convolution(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let shape: Vec<_> = (0..3 + g.below(2))
        .map(|_| g.one_size_of(&[1, 2, 3, 4, 5, 8]))
        .collect();
    let x = if (3..=5).contains(&x.rank()) {
        x.clone()
    } else {
        g.operand(&shape, x.element)
    };
    convolve(g, &x, |g| Axis {
        stride: 1,
        dilation: 1,
        base_dilation: g.pick(&[1, 2, 2, 3, 4]),
        ..random_axis(g)
    })
}

/// Where the input, the weights and the result have the dimensions that [`Convolution`] has first,
/// second and so on.
pub struct Layouts {
    pub input: Vec<usize>,
    pub weights: Vec<usize>,
    pub result: Vec<usize>,
}

fn convolve(g: &mut Generator, x: &Tensor, axis: fn(&mut Generator) -> Axis) -> Option<Tensor> {
    let rank = Some(x.rank())
        .filter(|rank| (3..=5).contains(rank) && x.element != Element::Bool && x.count() > 0)?;
    let features_last: Vec<_> = (0..rank).collect();
    let features_second: Vec<_> = [0].into_iter().chain(2..rank).chain([1]).collect();
    let outputs_last: Vec<_> = [rank - 1].into_iter().chain(0..rank - 1).collect();
    let odd = [(); 3].map(|()| g.permutation(rank));
    let usual = [features_last.clone(), outputs_last, features_last];
    let [input, weights, result] = g.pick(&[
        usual.clone(),
        usual,
        [(); 3].map(|()| features_second.clone()),
        odd,
    ]);

    let input_shape = select(&x.shape, &input);
    let (batch, features) = (input_shape[0], input_shape[rank - 1]);
    let divisor = (2..features)
        .find(|&divisor| features.is_multiple_of(divisor))
        .unwrap_or(features);
    let (feature_groups, batch_groups) = g.pick(&[
        (1, 1),
        (1, 1),
        (1, 1),
        (features, 1),
        (divisor, 1),
        (1, batch),
    ]);
    let groups = feature_groups * batch_groups;
    let outputs = groups
        * if groups > 1 && g.rng.bool() {
            1
        } else {
            g.size_beside(x.count() / features * groups)
        };
    let axes: Vec<_> = (2..rank).map(|_| axis(g)).collect();
    let taps = axes.iter().map(|axis| axis.size);
    let weights_shape: Vec<_> = [outputs]
        .into_iter()
        .chain(taps)
        .chain([features / feature_groups])
        .collect();
    let convolution = Convolution {
        axes,
        feature_groups,
        batch_groups,
        element: x.element,
    };
    let result_count: usize = convolution.shape(&input_shape, outputs)?.iter().product();
    let depth: usize = weights_shape[1..].iter().product();
    if depth * result_count > g.max_work() || depth * outputs > 4 * g.limit {
        return None;
    }
    let kernel = g.operand(&placed(&weights_shape, &weights), x.element);
    g.convolve(
        x,
        &kernel,
        convolution,
        Layouts {
            input,
            weights,
            result,
        },
    )
}

/// A product of narrow integers in 32 bits, large enough to be packed, and maybe less their zero
/// points.
pub fn quantized(g: &mut Generator, _: &Tensor) -> Option<Tensor> {
    let (rows, depth) = (
        g.one_size_of(&[13, 24, 33, 65]),
        g.one_size_of(&[64, 66, 97, 130, 600]),
    );
    let (columns, is_direct) = (g.one_size_of(&[17, 32, 33, 64, 97]), g.one_in(3));
    let [(left, left_dim), (right, right_dim)] = [rows, columns].map(|size| {
        let (shape, places) = g.scrambled(&[size, depth]);
        let element = g.pick(&[I8, I8, Element::Unsigned(8), I16]);
        if is_direct {
            return (g.input(&shape, I8), places[1]);
        }
        let narrow = g.argument(&shape, element);
        let wide = g.convert(&narrow, I32);
        let zero_point = g.pick(&[0, 0, 0, 0, -128, -128, 3, 3, 16_383, 32_700]);
        let zero = g.splat(&shape, I32, zero_point.into());
        (
            if zero_point == 0 {
                wide
            } else {
                g.binary(Binary::Subtract, &wide, &zero)
            },
            places[1],
        )
    });
    (rows * depth * columns <= g.max_work())
        .then(|| g.dot(&left, &right, Contraction::along(left_dim, right_dim, I32)))
}

impl Generator {
    /// The type of a product of these operands: their own, or a wider one.
    pub(super) fn sum_element(&mut self, element: Element) -> Element {
        match element {
            Element::BF16 | Element::F16 if !self.one_in(4) => Element::F32,
            I8 if self.rng.bool() => I32,
            I32 if self.one_in(4) => I64,
            _ => element,
        }
    }

    pub(super) fn dot(
        &mut self,
        left: &Tensor,
        right: &Tensor,
        contraction: Contraction,
    ) -> Tensor {
        let result = self.tensor(
            &contraction.shape([&left.shape, &right.shape]),
            contraction.element,
        );
        let Contraction {
            batch: [left_batch, right_batch],
            contracted: [left_dims, right_dims],
            ..
        } = &contraction;
        let attribute = format!(
            "{{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {left_batch:?}, \
             rhs_batching_dimensions = {right_batch:?}, lhs_contracting_dimensions = {left_dims:?}, \
             rhs_contracting_dimensions = {right_dims:?}>}}"
        );
        self.op(
            "stablehlo.dot_general",
            &[left, right],
            &attribute,
            result,
            move |operands, latitude| {
                contraction.evaluate([&operands[0], &operands[1]], None, latitude)
            },
        )
    }

    pub(super) fn convolve(
        &mut self,
        x: &Tensor,
        kernel: &Tensor,
        convolution: Convolution,
        layouts: Layouts,
    ) -> Option<Tensor> {
        let shape = convolution.shape(
            &select(&x.shape, &layouts.input),
            kernel.shape[layouts.weights[0]],
        )?;
        let space = 1..x.rank() - 1;
        let labels = |first: &str, last: &str, layout: &[usize]| {
            let spatial = (0..space.len()).map(|dim| dim.to_string());
            list(placed(
                &[first.into()]
                    .into_iter()
                    .chain(spatial)
                    .chain([last.into()])
                    .collect::<Vec<_>>(),
                layout,
            ))
        };
        let reversed: Vec<_> = space.clone().filter(|_| self.one_in(8)).collect();
        let attributes = format!(
            "{{dimension_numbers = #stablehlo.conv<[{}]x[{}]->[{}]>, {}, window_reversal = array<i1: {}>, \
             feature_group_count = {}, batch_group_count = {}}}",
            labels("b", "f", &layouts.input),
            labels("o", "i", &layouts.weights),
            labels("b", "f", &layouts.result),
            window_attributes(&convolution.axes, ["lhs_dilation", "rhs_dilation"]),
            list(space.clone().map(|dim| reversed.contains(&dim))),
            convolution.feature_groups,
            convolution.batch_groups,
        );
        let shape = placed(&shape, &layouts.result);
        Some(self.hlo(
            "convolution",
            &[x, kernel],
            &attributes,
            &shape.clone(),
            move |operands, latitude| {
                let input = operands[0].transposed(&layouts.input);
                let weights = operands[1].transposed(&layouts.weights).reversed(&reversed);
                convolution
                    .evaluate(&input, &weights, None, latitude)
                    .broadcast(&shape, &layouts.result)
            },
        ))
    }

    /// The sizes, half of the time in another order, and where each went.
    pub(super) fn scrambled(&mut self, shape: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let places = if self.rng.bool() {
            self.permutation(shape.len())
        } else {
            (0..shape.len()).collect()
        };
        (placed(shape, &places), places)
    }
}

/// Each item at its place.
fn placed<T: Clone>(items: &[T], places: &[usize]) -> Vec<T> {
    let mut result = items.to_vec();
    places
        .iter()
        .zip(items)
        .for_each(|(&place, item)| result[place] = item.clone());
    result
}
