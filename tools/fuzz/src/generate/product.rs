//! Rules for products and convolutions, in every order of dimensions.

use super::reduction::{Axis, useful};
use super::{Generator, I32, others, sizes};
use crate::program::list;
use crate::tensor::{Element, Range, Tensor};

/// The most multiplications in one op, which `O0` must do one by one.
const WORK: usize = 20_000_000;

pub fn dot(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let order = if g.rng.bool() { g.permutation(x.rank()) } else { (0..x.rank()).collect() };
    let (rest, contracted) = order.split_at(x.rank().saturating_sub(g.pick(&[0, 1, 1, 1, 1, 1, 2])));
    let batch = &rest[..rest.len().min(g.pick(&[0, 0, 1, 2]))];
    let shared = [sizes(&x.shape, batch), sizes(&x.shape, contracted)].concat();
    let mut shape = shared.clone();
    for _ in 0..g.pick(&[0, 1, 1, 1, 1, 2]) {
        let free: usize = shape[shared.len()..].iter().product();
        shape.push(g.size_beside(free * sizes(&x.shape, rest).iter().product::<usize>().max(shared.iter().product())));
    }
    if x.element == Element::Bool || x.count() * shape[shared.len()..].iter().product::<usize>() > WORK {
        return None;
    }
    let (shape, places) = g.scrambled(&shape);
    let y = g.operand(&shape, x.element);
    let mut sides = [(x, batch, contracted), (&y, &places[..batch.len()], &places[batch.len()..shared.len()])];
    sides.rotate_left(usize::from(g.one_in(4)));
    let element = match x.element {
        Element::BF16 | Element::F16 if !g.one_in(4) => Element::F32,
        Element::Signed(8) if g.rng.bool() => Element::Signed(32),
        element => element,
    };
    let range = useful(x.range.times(y.range).summed(element, sizes(&x.shape, contracted).iter().product()))?;
    Some(g.dot(sides, element, range))
}

pub fn convolution(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    convolve(g, x, Axis::random)
}

/// A convolution of an input that has zeros between its elements.
pub fn transposed_convolution(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let shape: Vec<_> = (0..3 + g.below(2)).map(|_| g.one_size_of(&[1, 2, 3, 4, 5, 8])).collect();
    let x = if (3..=5).contains(&x.rank()) { x.clone() } else { g.operand(&shape, x.element) };
    convolve(g, &x, |g| Axis { stride: 1, dilation: 1, base_dilation: g.pick(&[1, 2, 2, 3, 4]), ..Axis::random(g) })
}

fn convolve(g: &mut Generator, x: &Tensor, axis: fn(&mut Generator) -> Axis) -> Option<Tensor> {
    let rank = Some(x.rank()).filter(|rank| (3..=5).contains(rank) && x.element != Element::Bool && x.count() > 0)?;
    // Each layout gives the places of the batch or the outputs, of the features, and of the spatial dimensions.
    let first: Vec<_> = (0..rank).collect();
    let last: Vec<_> = [0, rank - 1].into_iter().chain(1..rank - 1).collect();
    let window_first: Vec<_> = [rank - 1, rank - 2].into_iter().chain(0..rank - 2).collect();
    let odd = [(); 3].map(|()| g.permutation(rank));
    let usual = [last.clone(), window_first, last];
    let [input, kernel, output] = g.pick(&[usual.clone(), usual, [(); 3].map(|()| first.clone()), odd]);

    let (batch, features) = (x.shape[input[0]], x.shape[input[1]]);
    let divisor = |size: usize| (2..size).find(|&divisor| size.is_multiple_of(divisor)).unwrap_or(size);
    let (feature_groups, batch_groups) =
        g.pick(&[(1, 1), (1, 1), (1, 1), (features, 1), (divisor(features), 1), (1, batch)]);
    let groups = feature_groups * batch_groups;
    let outputs = groups * if groups > 1 && g.rng.bool() { 1 } else { g.size_beside(x.count() / features * groups) };
    let axes: Vec<_> = (2..rank).map(|_| axis(g)).collect();
    let mut window = vec![outputs, features / feature_groups];
    let mut result = vec![batch / batch_groups, outputs];
    for (axis, &dim) in axes.iter().zip(&input[2..]) {
        window.push(axis.size);
        result.push(axis.positions(x.shape[dim])?);
    }
    let depth: usize = window[1..].iter().product();
    if depth * result.iter().product::<usize>() > WORK || depth * outputs > 4 * g.limit {
        return None;
    }
    let weights = g.operand(&placed(&window, &kernel), x.element);
    let range = useful(x.range.times(weights.range).summed(x.element, depth))?;
    let labels = |names: [&str; 2], layout: &[usize]| {
        let labels: Vec<_> =
            names.map(String::from).into_iter().chain((0..rank - 2).map(|dim| dim.to_string())).collect();
        list(placed(&labels, layout))
    };
    let (input, kernel, labelled) =
        (labels(["b", "f"], &input), labels(["o", "i"], &kernel), labels(["b", "f"], &output));
    let attributes = format!(
        "{{dimension_numbers = #stablehlo.conv<[{input}]x[{kernel}]->[{labelled}]>, {}, window_reversal = array<i1: {}>, \
         feature_group_count = {feature_groups}, batch_group_count = {batch_groups}}}",
        Axis::attributes(&axes, ["lhs_dilation", "rhs_dilation"]),
        list(axes.iter().map(|_| g.one_in(8))),
    );
    Some(g.op("convolution", &[x, &weights], &attributes, &placed(&result, &output), range))
}

/// A product of narrow integers in 32 bits, large enough to be packed, and maybe less their zero points.
pub fn quantized(g: &mut Generator, _: &Tensor) -> Option<Tensor> {
    let (rows, depth) = (g.one_size_of(&[13, 24, 33, 65]), g.one_size_of(&[64, 66, 97, 130, 600]));
    let (columns, is_direct) = (g.one_size_of(&[17, 32, 33, 64, 97]), g.one_in(3));
    let [(left, from), (right, to)] = [rows, columns].map(|size| {
        let (shape, places) = g.scrambled(&[size, depth]);
        let element = g.pick(&[Element::Signed(8), Element::Signed(8), Element::Unsigned(8), Element::Signed(16)]);
        if is_direct {
            return (g.input(&shape, Element::Signed(8)), places[1]);
        }
        let narrow = g.argument(&shape, element);
        let wide = g.convert(&narrow, I32);
        let zero_point = g.pick(&[0, 0, 0, 0, -128, -128, 3, 3, 16_383, 32_700]);
        let zero = g.splat(&shape, I32, zero_point);
        (if zero_point == 0 { wide } else { g.map("subtract", &[&wide, &zero], Range::default()) }, places[1])
    });
    Some(g.dot([(&left, &[], &[from]), (&right, &[], &[to])], I32, Range::default()))
}

/// An operand of a product, with its batching and its contracting dimensions.
type Side<'a> = (&'a Tensor, &'a [usize], &'a [usize]);

impl Generator {
    pub(super) fn dot(&mut self, [left, right]: [Side; 2], element: Element, range: Range) -> Tensor {
        let free = |(x, batch, contracted): Side| sizes(&x.shape, &others(x.rank(), &[batch, contracted].concat()));
        let result = self.tensor(&[sizes(&left.0.shape, left.1), free(left), free(right)].concat(), element, range);
        let attribute = format!(
            "{{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {:?}, rhs_batching_dimensions = {:?}, \
             lhs_contracting_dimensions = {:?}, rhs_contracting_dimensions = {:?}>}}",
            left.1, right.1, left.2, right.2
        );
        self.generic("dot_general", &[left.0, right.0], &attribute, &[&result]);
        result
    }

    /// The sizes, half of the time in another order, and where each went.
    fn scrambled(&mut self, shape: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let places = if self.rng.bool() { self.permutation(shape.len()) } else { (0..shape.len()).collect() };
        (placed(shape, &places), places)
    }
}

/// Each item at its place.
fn placed<T: Clone>(items: &[T], places: &[usize]) -> Vec<T> {
    let mut result = items.to_vec();
    places.iter().zip(items).for_each(|(&place, item)| result[place] = item.clone());
    result
}
