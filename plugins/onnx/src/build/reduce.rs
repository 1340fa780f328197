//! Ops that combine many elements: reductions, windows, running results and sorts.

use super::op::{Op, list, type_text};
use super::product::Slide;
use super::{Builder, Dim, Element, ElementType, Number, Tensor};

/// How an earlier result is combined with one more element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combiner {
    Add,
    Multiply,
    /// Of booleans, whether any is true.
    Max,
    /// Of booleans, whether all are true.
    Min,
    /// The new element wins.
    Replace,
}

impl Combiner {
    fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Multiply => "multiply",
            Self::Max => "maximum",
            Self::Min => "minimum",
            Self::Replace => "",
        }
    }

    /// What combines with any element to give that element.
    pub fn identity(self, b: &Builder, element: ElementType) -> Tensor<'_> {
        let end = |number: i128| b.known(element, &[], &[Number::Integer(b.wide_dim(number))]);
        match (self, element.limits()) {
            (Self::Add | Self::Replace, _) => b.scalar(element, 0.0),
            (Self::Multiply, _) => b.scalar(element, 1.0),
            (Self::Max, Some((least, _))) => end(least),
            (Self::Min, Some((_, greatest))) => end(greatest),
            (Self::Max, None) => b.scalar(element, -f64::INFINITY),
            (Self::Min, None) => b.scalar(element, f64::INFINITY),
        }
    }

    /// Its region. The names in it are always the same, so equal ops have equal text.
    pub(super) fn region(self, element: ElementType) -> String {
        let ty = type_text(element, &[]);
        let (step, result) = match self {
            Self::Replace => (String::new(), "%next"),
            _ => (
                format!(
                    "%both = stablehlo.{} %sum, %next : {ty} loc(#p0)\n",
                    self.name()
                ),
                "%both",
            ),
        };
        format!(
            "{{\n^bb0(%sum: {ty} loc(#p0), %next: {ty} loc(#p0)):\n\
             {step}stablehlo.return {result} : {ty} loc(#p0)\n}}"
        )
    }
}

impl<'g> Tensor<'g> {
    /// Combines the elements along `axes`, which the result does not have.
    pub fn reduce(self, combiner: Combiner, axes: &[usize]) -> Self {
        let (b, element) = (self.builder(), self.element());
        let identity = combiner.identity(b, element);
        if axes.is_empty() {
            return self;
        } else if let Some(sizes) = self.as_dims().filter(|_| axes.len() == self.rank()) {
            let number = |size| b.known(element, &[], &[Number::Integer(size)]);
            let combine = |all: Self, size| all.zip(combiner.name(), number(size));
            return sizes.into_iter().fold(identity, combine);
        }
        (b.op("reduce").operands(&[self, identity]))
            .region(combiner.region(element))
            .array("dimensions", axes)
            .result(element, &self.shape_without(axes))
    }

    /// The same, but the result keeps those axes, with size 1.
    pub fn reduce_keeping(self, combiner: Combiner, axes: &[usize]) -> Self {
        self.reduce(combiner, axes)
            .reshape(&self.shape_keeping(axes))
    }

    /// The mean along `axes`, which stay with size 1.
    pub fn mean(self, axes: &[usize]) -> Self {
        let sizes: Vec<_> = axes.iter().map(|&axis| self.size(axis)).collect();
        self.reduce_keeping(Combiner::Add, axes) / self.builder().product(&sizes)
    }

    pub fn shape_without(self, axes: &[usize]) -> Vec<Dim<'g>> {
        let kept = (0..self.rank()).filter(|axis| !axes.contains(axis));
        kept.map(|axis| self.size(axis)).collect()
    }

    pub fn shape_keeping(self, axes: &[usize]) -> Vec<Dim<'g>> {
        let mut shape = self.shape();
        axes.iter()
            .for_each(|&axis| shape[axis] = self.builder().dim(1));
        shape
    }

    /// The position along `axis` of the first greatest or least element. NaN beats any number.
    pub fn arg_extreme(self, combiner: Combiner, axis: usize) -> Self {
        let (positions, shape) = (self.positions(axis), self.shape_without(&[axis]));
        let op = self.builder().op("reduce").array("dimensions", [axis]);
        self.with_positions(op, combiner, positions, &shape)[1]
            .with_range(Some([self.builder().dim(0), self.size(axis) - 1]))
    }

    /// Combines the elements of each window along the last axes, of which `window` gives the sizes.
    pub fn pool(self, combiner: Combiner, window: &[i64], slides: &[Slide<'g>]) -> Self {
        let (b, element) = (self.builder(), self.element());
        let identity = combiner.identity(b, element);
        let (input, slides) = self.with_static_padding(slides, identity);
        let (op, shape) = input.window_op(window, &slides);
        (op.operands(&[input, identity])
            .region(combiner.region(element)))
        .result(element, &shape)
    }

    /// The greatest element of each window, and the least of `labels` at which it stands.
    pub fn pool_with_labels(self, labels: Self, window: &[i64], slides: &[Slide<'g>]) -> Vec<Self> {
        let lowest = Combiner::Max.identity(self.builder(), self.element());
        let (input, static_slides) = self.with_static_padding(slides, lowest);
        let (labels, _) =
            (labels.broadcast_to(&self.shape())).with_static_padding(slides, labels.like(i64::MAX));
        let (op, shape) = input.window_op(window, &static_slides);
        input.with_positions(op, Combiner::Max, labels, &shape)
    }

    fn window_op(self, window: &[i64], slides: &[Slide<'g>]) -> (Op<'g>, Vec<Dim<'g>>) {
        let (b, leading) = (self.builder(), self.rank() - slides.len());
        let slides = [&vec![Slide::plain(b); leading][..], slides].concat();
        let window = [&vec![1; leading][..], window].concat();
        let positions = |axis: usize| slides[axis].positions(self.size(axis), b.dim(window[axis]));
        let op = (b.op("reduce_window").array("window_dimensions", &window))
            .array("window_strides", slides.iter().map(|slide| slide.stride))
            .array(
                "window_dilations",
                slides.iter().map(|slide| slide.dilation),
            )
            .attribute("padding", Slide::padding_text(&slides));
        (op, (0..self.rank()).map(positions).collect())
    }

    /// Completes a reduction to the best element and the least position at which it stands.
    fn with_positions(
        self,
        op: Op<'g>,
        by: Combiner,
        positions: Self,
        shape: &[Dim<'g>],
    ) -> Vec<Self> {
        let (b, element) = (self.builder(), self.element());
        let pair = [element, ElementType::I64];
        let region = b.scalar_region(&pair.repeat(2), |arguments| {
            let [x, i, y, j] = [0, 1, 2, 3].map(|at| arguments[at]);
            let (mut is_better, mut is_tie) = match by {
                Combiner::Min => (x.lt(y), x.eq(y)),
                _ => (x.gt(y), x.eq(y)),
            };
            if element.is_float() {
                is_better = is_better | (x.is_nan() & !y.is_nan());
                is_tie = is_tie | (x.is_nan() & y.is_nan());
            }
            let wins = is_better | (is_tie & i.lt(j));
            vec![wins.select(x, y), wins.select(i, j)]
        });
        op.operands(&[self, positions.broadcast_to(&self.shape())])
            .operands(&[by.identity(b, element), positions.like(i64::MAX)])
            .region(region)
            .results(&pair.map(|element| (element, shape)))
    }

    /// Each element combined with all before it along `axis`, or with all after it.
    pub fn running(self, combiner: Combiner, axis: usize, backwards: bool) -> Self {
        let identity = combiner.identity(self.builder(), self.element());
        self.scan(identity, combiner.region(self.element()), axis, backwards)
    }

    /// `log(cumsum(exp(x)))`, with no overflow.
    pub fn running_log_sum_exp(self, axis: usize) -> Self {
        let region = self.builder().scalar_region(&[self.element(); 2], |pair| {
            let (x, y) = (pair[0], pair[1]);
            // The difference is NaN for two equal infinities, whose sum is then the result.
            let distance = (x - y).abs();
            vec![
                distance
                    .is_nan()
                    .select(x + y, x.max(y) + (-distance).exp().log1p()),
            ]
        });
        self.scan(self.like(-f64::INFINITY), region, axis, false)
    }

    /// A window as long as the axis, which is how StableHLO spells a scan.
    fn scan(self, identity: Self, region: String, axis: usize, backwards: bool) -> Self {
        let (b, size, shape) = (self.builder(), self.size(axis), self.shape());
        if size.at_most(1) {
            return self;
        } else if size.as_int().is_none() {
            return self.scan_dynamic(identity, &region, axis, backwards);
        }
        let (mut window, mut slides) = (vec![1; self.rank()], vec![Slide::plain(b); self.rank()]);
        window[axis] = size.as_int().unwrap_or(1);
        slides[axis].padding[usize::from(backwards)] = size - 1;
        let (op, _) = self.window_op(&window, &slides);
        (op.operands(&[self, identity]).region(region)).result(self.element(), &shape)
    }

    fn scan_dynamic(self, identity: Self, region: &str, axis: usize, backwards: bool) -> Self {
        let (b, size) = (self.builder(), self.size(axis));
        // A window cannot be empty, so an empty axis gets one element, which is cut off again.
        let input = self.resize_axis(axis, size.max(1), identity);
        let ones = vec![b.dim(1); self.rank()];
        let (mut window, mut padding) = (ones.clone(), vec![b.dim(0); 2 * self.rank()]);
        window[axis] = input.size(axis);
        padding[2 * axis + usize::from(backwards)] = input.size(axis) - 1;
        let padding = b
            .vector(&padding)
            .reshape(&b.dims(&[self.rank() as i64, 2]));
        (b.custom_call("stablehlo.dynamic_reduce_window")
            .operands(&[input, identity]))
        .sizes(&window)
        .sizes(&ones)
        .sizes(&ones)
        .sizes(&ones)
        .operands(&[padding])
        .attribute(
            "called_computations",
            format!("[@{}]", b.function(self.element(), region)),
        )
        .result(self.element(), &input.shape())
        .slice(axis, 0, size)
    }

    /// Sorts all of `tensors` along `axis` by the first `keys` of them, stably. NaN is greatest.
    pub fn sort(tensors: &[Self], keys: usize, axis: usize, descending: bool) -> Vec<Self> {
        let (b, tensors) = (tensors[0].builder(), Self::broadcast_all(tensors));
        let elements: Vec<_> = tensors.iter().flat_map(|x| [x.element(); 2]).collect();
        let region = b.scalar_region(&elements, |arguments| {
            let precedes = |x: Self, y: Self| match x.element().is_float() {
                true => x.lt(y) | (y.is_nan() & !x.is_nan()),
                false => x.lt(y),
            };
            let mut from_last = arguments[..2 * keys].chunks(2).rev().map(|pair| {
                if descending {
                    (pair[1], pair[0])
                } else {
                    (pair[0], pair[1])
                }
            });
            let (x, y) = from_last.next().expect("there is a key");
            vec![from_last.fold(precedes(x, y), |later, (x, y)| {
                precedes(x, y) | (!precedes(y, x) & later)
            })]
        });
        let shape = tensors[0].shape();
        let types: Vec<_> = tensors.iter().map(|x| (x.element(), &shape[..])).collect();
        (b.op("sort")
            .operands(&tensors)
            .region(region)
            .attribute("dimension", axis))
        .attribute("is_stable", true)
        .results(&types)
    }
}

impl Builder {
    /// Declares a function of two elements whose body is `region`, and gives its name.
    fn function(&self, element: ElementType, region: &str) -> String {
        let mut functions = self.functions.borrow_mut();
        let (name, ty) = (
            format!("combine{}", functions.len()),
            type_text(element, &[]),
        );
        functions.push(format!(
            "\"func.func\"() <{{sym_name = \"{name}\", sym_visibility = \"private\", \
             function_type = ({}) -> {ty}}}> ({}) : () -> () loc(#p0)\n",
            list([&ty, &ty]),
            region.replace("stablehlo.return", "func.return")
        ));
        name
    }
}
