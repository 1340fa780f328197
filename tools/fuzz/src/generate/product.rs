//! Rules for products and convolutions, in every order of dimensions.

use super::reduction::{Axis, useful};
use super::{Generator, others, sizes};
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
    let axes: Vec<_> = (2..rank).map(|_| Axis::random(g)).collect();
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

/// softmax(x kᵀ / 8) v, with a causal mask, a bias or neither.
pub fn attention(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let rows = x.rank().checked_sub(2).filter(|_| x.element == Element::F32)?;
    let batch: Vec<_> = (0..rows).collect();
    let heads: usize = x.shape[..rows].iter().product();
    let keys = g.size_beside(heads * x.shape[rows].max(x.shape[rows + 1])).max(1);
    let width = g.size_beside(heads * x.shape[rows].max(keys));
    let [k, v] =
        [x.shape[rows + 1], width].map(|last| g.operand(&[&x.shape[..rows], &[keys, last]].concat(), x.element));
    let range = useful(x.range.times(k.range).summed(x.element, x.shape[rows + 1]))?;
    Some(g.together(|g| {
        let scores = g.dot([(x, &batch, &[rows + 1]), (&k, &batch, &[rows + 1])], x.element, range);
        let scale = g.constant(&scores.shape, x.element, "0.125", 1);
        let mut scores = g.map("multiply", &[&scores, &scale], range);
        if g.one_in(3) {
            let bias = g.input(&scores.shape, x.element);
            scores = g.map("add", &[&scores, &bias], range.plus(bias.range).rounded(x.element, 1));
        }
        if g.rng.bool() {
            let [query, key] = [rows, rows + 1].map(|dim| g.iota(&scores.shape, dim));
            let (visible, lowest) = (g.compare("GE", &query, &key), g.pick(&["0xFF800000", "-1.0e9", "-3.0e38"]));
            let hidden = g.constant(&scores.shape, x.element, lowest, 0);
            scores = g.map("select", &[&visible, &scores, &hidden], scores.range);
        }
        let weights = g.softmax(&scores, rows + 1);
        // The weights sum to one, and their errors are relative.
        let range = weights.range.times(v.range).rounded(x.element, keys + 1);
        g.dot([(&weights, &batch, &[rows + 1]), (&v, &batch, &[rows])], x.element, range)
    }))
}

/// An operand of a product, with its batching and its contracting dimensions.
type Side<'a> = (&'a Tensor, &'a [usize], &'a [usize]);

impl Generator {
    fn dot(&mut self, [left, right]: [Side; 2], element: Element, range: Range) -> Tensor {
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
