//! Rules for reductions, over whole dimensions and over windows.

use super::{Generator, I32, array, others, sizes};
use crate::program::list;
use crate::tensor::{Element, Range, Tensor};

pub fn reduce(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dims = if g.rng.bool() { vec![g.dimension(x)?] } else { g.dimensions(x) };
    g.any_reduction(x, &dims)
}

/// A reduction that goes back into what it reduced, as in a normalisation.
pub fn reduce_and_combine(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dims = if g.one_in(4) { g.dimensions(x) } else { vec![g.dimension(x)?] };
    let reduced = g.any_reduction(x, &dims)?;
    let reduced = if reduced.range.bound > 100.0 { g.tame(&reduced, 100) } else { reduced };
    g.pool.push(reduced.clone());
    let spread = g.broadcast(&reduced, &x.shape, &others(x.rank(), &dims));
    Some(g.combine(x, &spread))
}

/// The largest element and its first position, with the body that JAX writes.
pub fn arg_max(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.dimension(x).filter(|_| x.range.is_exact())?;
    let shape = sizes(&x.shape, &others(x.rank(), &[dim]));
    let region = g.region(&[x.element, I32, x.element, I32], |g, args| {
        let ([a, i, b, j], none) = ([0, 1, 2, 3].map(|at| &args[at]), Range::default());
        let (greater, nan) = (g.compare("GT", a, b), g.compare("NE", a, a));
        let (equal, earlier) = (g.compare("EQ", a, b), g.compare("LT", i, j));
        let (keep, tie) = (g.map("or", &[&greater, &nan], none), g.map("and", &[&equal, &earlier], none));
        let keep_position = g.map("or", &[&keep, &tie], none);
        vec![g.map("select", &[&keep, a, b], none), g.map("select", &[&keep_position, i, j], none)]
    });
    Some(g.together(|g| {
        let (positions, low, zero) = (g.iota(&x.shape, dim), g.splat(&[], x.element, -9), g.splat(&[], I32, 0));
        let results = [g.tensor(&shape, x.element, x.range.or(low.range)), g.tensor(&shape, I32, Range::default())];
        let rest = format!("({region}) {{{}}}", array("dimensions", &[dim]));
        g.generic("reduce", &[x, &positions, &low, &zero], &rest, &results.each_ref());
        results[usize::from(!g.one_in(4))].clone()
    }))
}

pub fn window(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let mut axes = vec![Axis::UNIT; x.rank()];
    for dim in g.dimensions(x).into_iter().take(2) {
        axes[dim] = Axis::random(g);
    }
    g.reduce_window(x, &axes)
}

/// A cumulative sum or extreme, in the form of a window as long as the dimension.
pub fn running(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (mut axes, dim) = (vec![Axis::UNIT; x.rank()], g.dimension(x)?);
    let size = Some(x.shape[dim]).filter(|&size| size > 0 && size * x.count() < 4_000_000)?;
    axes[dim].size = size;
    axes[dim].padding[g.below(2)] = size as isize - 1;
    g.reduce_window(x, &axes)
}

pub fn softmax(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dim = g.dimension(x).filter(|_| x.element == Element::F32)?;
    Some(g.together(|g| g.softmax(x, dim)))
}

/// How a window moves along one dimension.
#[derive(Clone, Copy)]
pub struct Axis {
    pub size: usize,
    pub stride: usize,
    pub base_dilation: usize,
    pub dilation: usize,
    pub padding: [isize; 2],
}

impl Axis {
    const UNIT: Self = Self { size: 1, stride: 1, base_dilation: 1, dilation: 1, padding: [0, 0] };

    pub fn random(g: &mut Generator) -> Self {
        let (size, stride) = (g.pick(&[1, 2, 3, 3, 3, 5]), g.pick(&[1, 1, 1, 2, 2, 3]));
        let [base_dilation, dilation] = [(); 2].map(|()| g.pick(&[1, 1, 1, 1, 1, 1, 2, 3]));
        let uneven = [(); 2].map(|()| g.pick(&[-1, 0, 0, 1, 2, 4]));
        Self { size, stride, base_dilation, dilation, padding: g.pick(&[[0; 2], [size as isize / 2; 2], uneven]) }
    }

    /// How many windows fit in a dimension of this size, if any does.
    pub fn positions(self, size: usize) -> Option<usize> {
        let padded = (size.checked_sub(1)? * self.base_dilation).checked_add_signed(self.padding.iter().sum())?;
        Some(padded.checked_sub((self.size - 1) * self.dilation)? / self.stride + 1)
    }

    /// The attributes for the strides, the two dilations under these names, and the padding.
    pub fn attributes(axes: &[Self], [base, window]: [&str; 2]) -> String {
        let column = |name, field: fn(&Self) -> usize| array(name, &axes.iter().map(field).collect::<Vec<_>>());
        let padding: Vec<_> = axes.iter().map(|axis| axis.padding).collect();
        list([
            column("window_strides", |axis| axis.stride),
            column(base, |axis| axis.base_dilation),
            column(window, |axis| axis.dilation),
            format!("padding = dense<{padding:?}> : tensor<{}x2xi64>", axes.len()),
        ])
    }
}

impl Generator {
    /// An op that may be applied in any order.
    pub(super) fn combiner(&mut self, element: Element) -> &'static str {
        self.pick(if element == Element::Bool { &["and", "or"] } else { &["add", "add", "maximum", "minimum"] })
    }

    /// A region that applies one op.
    pub(super) fn body(&mut self, name: &str, element: Element) -> String {
        self.region(&[element; 2], |g, args| vec![g.map(name, &[&args[0], &args[1]], Range::default())])
    }

    /// A start that may be combined in any number of times, as the specification allows.
    fn start(&mut self, name: &str, element: Element) -> Tensor {
        let value = match name {
            "add" => 0,
            "maximum" => -2,
            _ => self.rng.i64(0..3),
        };
        self.splat(&[], element, value)
    }

    fn any_reduction(&mut self, x: &Tensor, dims: &[usize]) -> Option<Tensor> {
        let name = self.combiner(x.element);
        let range = folded(x, name, sizes(&x.shape, dims).iter().product())?;
        Some(self.together(|g| {
            let start = g.start(name, x.element);
            g.reduce(name, x, &start, dims, range)
        }))
    }

    fn reduce(&mut self, name: &str, x: &Tensor, start: &Tensor, dims: &[usize], range: Range) -> Tensor {
        let rest = format!("({}) {{{}}}", self.body(name, x.element), array("dimensions", dims));
        self.op("reduce", &[x, start], &rest, &sizes(&x.shape, &others(x.rank(), dims)), range)
    }

    fn reduce_window(&mut self, x: &Tensor, axes: &[Axis]) -> Option<Tensor> {
        let shape = axes.iter().zip(&x.shape).map(|(axis, &size)| axis.positions(size)).collect::<Option<Vec<_>>>()?;
        let (name, window) = (self.combiner(x.element), axes.iter().map(|axis| axis.size).collect::<Vec<_>>());
        let range = folded(x, name, window.iter().product()).filter(|_| x.rank() > 0)?;
        let attributes = Axis::attributes(axes, ["base_dilations", "window_dilations"]);
        let rest =
            format!("({}) {{{}, {attributes}}}", self.body(name, x.element), array("window_dimensions", &window));
        Some(self.together(|g| {
            let start = g.start(name, x.element);
            g.op("reduce_window", &[x, &start], &rest, &shape, range)
        }))
    }

    /// Of `f32`. Only its result has a true range.
    pub(super) fn softmax(&mut self, x: &Tensor, dim: usize) -> Tensor {
        let (kept, none) = (others(x.rank(), &[dim]), Range::default());
        let (lowest, zero) = (self.constant(&[], x.element, "0xFF800000", 0), self.splat(&[], x.element, 0));
        let largest = self.reduce("maximum", x, &lowest, &[dim], none);
        let largest = self.broadcast(&largest, &x.shape, &kept);
        let shifted = self.map("subtract", &[x, &largest], none);
        let weights = self.map("exponential", &[&shifted], none);
        let total = self.reduce("add", &weights, &zero, &[dim], none);
        let total = self.broadcast(&total, &x.shape, &kept);
        let error = 2.0 * x.range.error + (x.shape[dim] + 16) as f64 * f64::from(f32::EPSILON);
        self.map("divide", &[&weights, &total], Range { bound: 1.0, error })
    }
}

/// The range of `count` elements combined. A sum whose error would hide any fault is not worth making.
fn folded(x: &Tensor, name: &str, count: usize) -> Option<Range> {
    if name == "add" { useful(x.range.summed(x.element, count)) } else { Some(x.range.or(Range::exact(2))) }
}

pub fn useful(range: Range) -> Option<Range> {
    Some(range).filter(|range| range.error < 0.25)
}
