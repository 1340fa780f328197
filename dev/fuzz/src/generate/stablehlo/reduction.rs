//! Rules for reductions, over whole dimensions and over windows.

use super::{Size, attributes};
use crate::element::{Element, I32};
use crate::generate::{Generator, references};
use crate::program::{array_attribute, generic_op, list};
use crate::reference::{
    Array, Axis, Binary, Comparison, Fold, Value, first_largest, for_each_tap, others, select,
};
use crate::tensor::Tensor;

pub fn reduce(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dims = if g.rng.bool() {
        vec![g.dimension(x)?]
    } else {
        g.dimensions(x)
    };
    let op = g.combiner(x.element);
    Some(g.reduce(op, x, &dims))
}

/// A reduction that goes back into what it reduced, as in a normalisation.
pub fn reduce_and_combine(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let dims = if g.one_in(4) {
        g.dimensions(x)
    } else {
        vec![g.dimension(x)?]
    };
    let op = g.combiner(x.element);
    let reduced = g.reduce(op, x, &dims);
    g.pool.push(reduced.clone());
    let spread = g.broadcast(&reduced, &x.shape, &others(x.rank(), &dims));
    Some(g.combine(x, &spread))
}

/// The first position of the largest element, or that element, with the body that JAX writes.
pub fn arg_max(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (dim, element, wants_position) = (g.dimension(x)?, x.element, !g.one_in(4));
    let region = g.scalar_region(&[element, I32, element, I32], |g, arguments| {
        let [a, i, b, j] = [0, 1, 2, 3].map(|at| &arguments[at]);
        let (greater, nan) = (
            g.compare(Comparison::Greater, a, b),
            g.compare(Comparison::NotEqual, a, a),
        );
        let (equal, earlier) = (
            g.compare(Comparison::Equal, a, b),
            g.compare(Comparison::Less, i, j),
        );
        let (keep, tie) = (
            g.binary(Binary::Or, &greater, &nan),
            g.binary(Binary::And, &equal, &earlier),
        );
        let keep_position = g.binary(Binary::Or, &keep, &tie);
        vec![g.select(&keep, a, b), g.select(&keep_position, i, j)]
    });
    let (prelude, [positions, lowest, zero]) = g.text_of(|g| {
        [
            g.iota(&x.shape, dim, I32),
            g.number(element, f64::NEG_INFINITY),
            g.number(I32, 0.0),
        ]
    });
    let shape = select(&x.shape, &others(x.rank(), &[dim]));
    let results = [g.tensor(&shape, element), g.tensor(&shape, I32)];
    let rest = format!(
        "({region}) {}",
        attributes([array_attribute("dimensions", &[dim])])
    );
    let reduction = generic_op(
        "stablehlo.reduce",
        &[x, &positions, &lowest, &zero],
        &rest,
        &results.each_ref(),
    );
    let result = results[usize::from(wants_position)].clone();
    Some(g.define(
        result,
        &[x],
        format!("{prelude}\n{reduction}"),
        move |operands, latitude| {
            if wants_position {
                return operands[0].reduced(&[dim], I32, |line| {
                    first_largest(line).map(|at| at as i128).into()
                });
            }
            operands[0].reduced(&[dim], element, |line| {
                let values = line
                    .iter()
                    .copied()
                    .chain([element.nearest(f64::NEG_INFINITY)]);
                Fold::new(Binary::Maximum, element, latitude)
                    .of(values)
                    .with_either_zero()
            })
        },
    ))
}

pub fn window(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let mut axes = vec![Axis::UNIT; x.rank()];
    for dim in g.dimensions(x).into_iter().take(2) {
        axes[dim] = random_axis(g);
    }
    let op = g.combiner(x.element);
    g.reduce_window(op, x, axes)
}

/// A cumulative sum or extreme, in the form of a window as long as the dimension.
pub fn running(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (dim, element) = (g.dimension(x).filter(|_| x.count() > 0)?, x.element);
    let (op, is_reverse, length) = (g.combiner(element), g.one_in(3), x.shape[dim]);
    let (result, start) = (g.like(x), neutral(op, element));
    let text = if g.hidden == Some(length) {
        g.dynamic_scan_text(op, x, dim, is_reverse, &result)
    } else {
        let mut axes = vec![Axis::UNIT; x.rank()];
        axes[dim].size = length;
        axes[dim].padding[usize::from(is_reverse)] = length as isize - 1;
        g.reduce_window_text(op, x, start, &axes, &result)
    };
    Some(g.define(result, &[x], text, move |operands, latitude| {
        let dims = if is_reverse { vec![dim] } else { Vec::new() };
        let scanned = Array::map_lines(
            &[operands[0].reversed(&dims)],
            dim,
            length,
            element,
            |lines| {
                let mut fold = Fold::new(op, element, latitude);
                let result_after = |&value| {
                    fold.push(value);
                    fold.result()
                };
                lines[0].iter().map(result_after).collect()
            },
        );
        scanned.reversed(&dims)
    }))
}

pub fn random_axis(g: &mut Generator) -> Axis {
    let (size, stride) = (g.pick(&[1, 2, 3, 3, 3, 5]), g.pick(&[1, 1, 1, 2, 2, 3]));
    let [base_dilation, dilation] = [(); 2].map(|()| g.pick(&[1, 1, 1, 1, 1, 1, 2, 3]));
    let uneven = [(); 2].map(|()| g.pick(&[-1, 0, 0, 1, 2, 4]));
    Axis {
        size,
        stride,
        base_dilation,
        dilation,
        padding: g.pick(&[[0; 2], [size as isize / 2; 2], uneven]),
    }
}

/// The attributes for the strides, the two dilations under these names, and the padding.
pub fn window_attributes(axes: &[Axis], [base, window]: [&str; 2]) -> String {
    let column = |name, field: fn(&Axis) -> usize| {
        array_attribute(name, &axes.iter().map(field).collect::<Vec<_>>())
    };
    let padding: Vec<_> = axes.iter().map(|axis| axis.padding).collect();
    list([
        column("window_strides", |axis| axis.stride),
        column(base, |axis| axis.base_dilation),
        column(window, |axis| axis.dilation),
        format!(
            "padding = dense<{padding:?}> : tensor<{}x2xi64>",
            axes.len()
        ),
    ])
}

/// The number, once rounded or saturated to its type, that an op leaves its other operand alone
/// with.
fn neutral(op: Binary, element: Element) -> Value {
    element.nearest(match op {
        Binary::Maximum => f64::NEG_INFINITY,
        Binary::Minimum | Binary::And => f64::INFINITY,
        _ => 0.0,
    })
}

impl Generator {
    /// An op that may be applied in any order.
    pub(super) fn combiner(&mut self, element: Element) -> Binary {
        use Binary::*;
        match element {
            Element::Bool => self.pick(&[And, Or]),
            _ if self.long.is_some() => self.pick(&[Add, Add, Add, Add, Maximum]),
            _ => self.pick(&[Add, Add, Maximum, Minimum]),
        }
    }

    /// A region that applies one op.
    pub(super) fn body(&mut self, op: Binary, element: Element) -> String {
        self.scalar_region(&[element; 2], |g, pair| {
            vec![g.binary(op, &pair[0], &pair[1])]
        })
    }

    /// A start that may be combined in any number of times, as the specification allows.
    fn start(&mut self, op: Binary, element: Element) -> Value {
        if op == Binary::Add || self.rng.bool() {
            neutral(op, element)
        } else {
            element.nearest(self.pick(&[-2.0, 0.0, 2.0]))
        }
    }

    pub(super) fn reduce(&mut self, op: Binary, x: &Tensor, dims: &[usize]) -> Tensor {
        let start = self.start(op, x.element);
        self.reduce_from(op, x, start, dims)
    }

    pub(super) fn largest(&mut self, x: &Tensor, dim: usize) -> Tensor {
        self.reduce_from(
            Binary::Maximum,
            x,
            neutral(Binary::Maximum, x.element),
            &[dim],
        )
    }

    fn reduce_from(&mut self, op: Binary, x: &Tensor, start: Value, dims: &[usize]) -> Tensor {
        let (element, dims) = (x.element, dims.to_vec());
        let (start_name, result) = (
            self.tensor(&[], element),
            self.tensor(&select(&x.shape, &others(x.rank(), &dims)), element),
        );
        let rest = format!(
            "({}) {}",
            self.body(op, element),
            attributes([array_attribute("dimensions", &dims)])
        );
        let lines = [
            self.constant_text(&start_name, &Array::filled(&[], element, start)),
            generic_op("stablehlo.reduce", &[x, &start_name], &rest, &[&result]),
        ];
        self.define(result, &[x], lines.join("\n"), move |operands, latitude| {
            operands[0].reduced(&dims, element, |group| {
                Fold::new(op, element, latitude).of(group.iter().copied().chain([start]))
            })
        })
    }

    pub(super) fn reduce_window(
        &mut self,
        op: Binary,
        x: &Tensor,
        axes: Vec<Axis>,
    ) -> Option<Tensor> {
        let shape = axes
            .iter()
            .zip(&x.shape)
            .map(|(axis, &size)| axis.positions(size))
            .collect::<Option<Vec<_>>>()?;
        let (element, start) = (x.element, self.start(op, x.element));
        let result = (x.rank() > 0).then(|| self.tensor(&shape, element))?;
        let text = self.reduce_window_text(op, x, start, &axes, &result);
        Some(self.define(result, &[x], text, move |operands, latitude| {
            Array::tabulate(&shape, element, |position| {
                let mut fold = Fold::new(op, element, latitude);
                fold.push(start);
                for_each_tap(&axes, &operands[0].shape, position, |offset| {
                    fold.push(offset.map_or(start, |offset| operands[0].values[offset]));
                });
                fold.result()
            })
        }))
    }

    fn reduce_window_text(
        &mut self,
        op: Binary,
        x: &Tensor,
        start: Value,
        axes: &[Axis],
        result: &Tensor,
    ) -> String {
        let sizes = array_attribute(
            "window_dimensions",
            &axes.iter().map(|axis| axis.size).collect::<Vec<_>>(),
        );
        let steps = window_attributes(axes, ["base_dilations", "window_dilations"]);
        let (rest, start_name) = (
            format!("({}) {{{sizes}, {steps}}}", self.body(op, x.element)),
            self.tensor(&[], x.element),
        );
        let constant = self.constant_text(&start_name, &Array::filled(&[], x.element, start));
        format!(
            "{constant}\n{}",
            generic_op(
                "stablehlo.reduce_window",
                &[x, &start_name],
                &rest,
                &[result]
            )
        )
    }

    /// A scan along a dimension of the hidden size, as JAX writes it: a custom call whose window is
    /// computed.
    fn dynamic_scan_text(
        &mut self,
        op: Binary,
        x: &Tensor,
        dim: usize,
        is_reverse: bool,
        result: &Tensor,
    ) -> String {
        let (mut window, mut padding) = (
            vec![Size::Fixed(1); x.rank()],
            vec![Size::Fixed(0); 2 * x.rank()],
        );
        window[dim] = Size::HiddenPlus(0);
        padding[2 * dim + usize::from(is_reverse)] = Size::HiddenPlus(-1);
        let [
            (window_lines, window),
            (ones_lines, ones),
            (padding_lines, flat_padding),
        ] = [window, vec![Size::Fixed(1); x.rank()], padding].map(|sizes| self.size_vector(&sizes));
        let (start, padding) = (
            self.tensor(&[], x.element),
            Tensor {
                hidden: None,
                ..self.tensor(&[x.rank(), 2], I32)
            },
        );
        let (name, ty) = (format!("{op:?}").to_lowercase(), start.ty());
        let symbol = format!("@{name}_of_{}", x.element);
        let body = format!("  %c = stablehlo.{name} %a, %b : {ty}\n  return %c : {ty}");
        self.functions.insert(
            symbol.clone(),
            format!("func.func private {symbol}(%a: {ty}, %b: {ty}) -> {ty} {{\n{body}\n}}"),
        );
        let rest = format!(
            "{{call_target_name = \"stablehlo.dynamic_reduce_window\", called_computations = [{symbol}]}}"
        );
        let operands = [
            x.clone(),
            start.clone(),
            window,
            ones.clone(),
            ones.clone(),
            ones,
            padding.clone(),
        ];
        let last_lines = vec![
            generic_op("stablehlo.reshape", &[&flat_padding], "", &[&padding]),
            self.constant_text(
                &start,
                &Array::filled(&[], x.element, neutral(op, x.element)),
            ),
            generic_op(
                "stablehlo.custom_call",
                &references(&operands),
                &rest,
                &[result],
            ),
        ];
        [window_lines, ones_lines, padding_lines, last_lines]
            .concat()
            .join("\n")
    }
}
