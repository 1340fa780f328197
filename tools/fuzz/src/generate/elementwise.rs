//! Rules for ops that work element by element.

use super::Generator;
use crate::tensor::{Element, Range, Tensor};

pub fn unary(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let names: &[_] = match x.element {
        Element::Bool => &["not"],
        Element::Unsigned(_) => &["not", "popcnt", "count_leading_zeros"],
        Element::Signed(_) => &["not", "popcnt", "negate", "abs", "sign"],
        _ if x.range.is_exact() => &["negate", "abs", "sign", "floor", "round_nearest_afz"],
        _ => &["negate", "abs"],
    };
    let name = g.pick(names);
    Some(g.map(name, &[x], x.range))
}

/// A function that rounds. Each has a slope and a magnitude of at most one.
pub fn function(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let range = Range { bound: 1.0, error: x.range.error + 8.0 / 2f64.powi(x.element.precision()?) };
    Some(match g.pick(&["tanh", "logistic", "sine", "cosine", "exponential", "rsqrt"]) {
        "exponential" => g.together(|g| {
            let magnitude = g.map("abs", &[x], x.range);
            let negative = g.map("negate", &[&magnitude], x.range);
            g.map("exponential", &[&negative], range)
        }),
        "rsqrt" => g.together(|g| {
            let (magnitude, one) = (g.map("abs", &[x], x.range), g.splat(&x.shape, x.element, 1));
            let sum = g.map("add", &[&magnitude, &one], x.range);
            g.map("rsqrt", &[&sum], range)
        }),
        name => g.map(name, &[x], range),
    })
}

pub fn binary(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let y = g.operand(&x.shape, x.element);
    Some(g.combine(x, &y))
}

pub fn select(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let [y, z] = [(); 2].map(|()| g.operand(&x.shape, x.element));
    let direction = g.pick(&["LT", "LE", "EQ", "NE", "GE", "GT"]);
    let exact = [x, &y, &z].into_iter().filter(|value| value.range.is_exact()).collect::<Vec<_>>();
    let condition = g.compare(direction, exact.first()?, exact.get(1)?);
    Some(if g.one_in(5) { condition } else { g.map("select", &[&condition, x, &z], x.range.or(z.range)) })
}

pub fn convert(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = g.element();
    (element.is_float() || x.range.is_exact()).then(|| g.convert(x, element))
}

impl Generator {
    /// Any op on two values of one type.
    pub(super) fn combine(&mut self, x: &Tensor, y: &Tensor) -> Tensor {
        let names: &[_] = match x.element {
            Element::Bool => &["and", "or", "xor"],
            float if float.is_float() => &["add", "add", "subtract", "multiply", "multiply", "maximum", "minimum"],
            _ if self.rng.bool() => &["add", "subtract", "multiply", "maximum", "minimum", "xor", "and"],
            _ => &["add", "divide", "remainder", "shift_left", "shift_right_logical", "shift_right_arithmetic"],
        };
        let (name, operands) = (self.pick(names), if self.rng.bool() { [x, y] } else { [y, x] });
        let range = match name {
            "add" | "subtract" => x.range.plus(y.range),
            "multiply" => x.range.times(y.range),
            _ => x.range.or(y.range),
        };
        self.map(name, &operands, range.rounded(x.element, 1))
    }

    pub(super) fn compare(&mut self, direction: &str, x: &Tensor, y: &Tensor) -> Tensor {
        let result = self.tensor(&x.shape, Element::Bool, Range::default());
        let attribute = format!("{{comparison_direction = #stablehlo<comparison_direction {direction}>}}");
        self.generic("compare", &[x, y], &attribute, &[&result]);
        result
    }

    /// Between a float and an integer it first makes the value small, so that it fits.
    pub(super) fn convert(&mut self, x: &Tensor, element: Element) -> Tensor {
        self.together(|g| {
            let (x, range) = match (x.element, element.is_float()) {
                (Element::Bool, _) => (x.clone(), Range::exact(1)),
                (from, to_float) if from.is_float() != to_float => (g.tame(x, 7), Range::exact(7)),
                _ => (x.clone(), x.range),
            };
            let negative = x.element.is_float() && matches!(element, Element::Unsigned(_));
            let x = if negative { g.map("abs", &[&x], range) } else { x };
            let result = g.tensor(&x.shape, element, range.rounded(element, 1));
            g.generic("convert", &[&x], "", &[&result]);
            result
        })
    }
}
