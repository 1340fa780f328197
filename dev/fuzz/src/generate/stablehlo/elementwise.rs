//! Rules for ops that work element by element.

use crate::element::Element;
use crate::generate::Generator;
use crate::reference::{Binary, Comparison, Unary};
use crate::tensor::Tensor;

pub fn unary(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    use Unary::*;
    let op = g.pick(match x.element {
        Element::Bool => &[Not],
        Element::Unsigned(_) => &[Not, CountOnes, CountLeadingZeros],
        Element::Signed(_) => &[Not, CountOnes, CountLeadingZeros, Negate, Abs, Sign],
        _ => &[Negate, Abs, Sign, Floor, Ceil, Round, RoundEven],
    });
    Some(g.unary(op, x))
}

/// A function that rounds. Most often its argument is first brought to where the result is finite.
pub fn function(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    use Unary::*;
    let op = x
        .element
        .is_float()
        .then(|| g.pick(&[Tanh, Logistic, Sine, Cosine, Exp, Sqrt, Rsqrt, Log]))?;
    let mut argument = x.clone();
    if matches!(op, Exp | Sqrt | Rsqrt | Log) && !g.one_in(5) {
        let (magnitude, one) = (g.unary(Abs, x), g.splat(&x.shape, x.element, 1.0));
        argument = if op == Exp {
            g.unary(Negate, &magnitude)
        } else {
            g.binary(Binary::Add, &magnitude, &one)
        };
    }
    Some(g.unary(op, &argument))
}

pub fn binary(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let y = g.operand(&x.shape, x.element);
    Some(g.combine(x, &y))
}

pub fn select(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let [y, z] = [(); 2].map(|()| g.operand(&x.shape, x.element));
    let comparison = g.pick(&Comparison::ALL);
    let condition = g.compare(comparison, x, &y);
    Some(if g.one_in(5) {
        condition
    } else {
        g.select(&condition, x, &z)
    })
}

pub fn convert(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = g.element();
    Some(g.convert(x, element))
}

impl Generator {
    pub(super) fn unary(&mut self, op: Unary, x: &Tensor) -> Tensor {
        let name = match op {
            Unary::CountOnes => "popcnt".into(),
            Unary::CountLeadingZeros => "count_leading_zeros".into(),
            Unary::Round => "round_nearest_afz".into(),
            Unary::RoundEven => "round_nearest_even".into(),
            Unary::Exp => "exponential".into(),
            _ => format!("{op:?}").to_lowercase(),
        };
        let element = x.element;
        self.hlo(&name, &[x], "", &x.shape, move |operands, _| {
            operands[0].map(element, |x| op.apply(element, x))
        })
    }

    pub(super) fn binary(&mut self, op: Binary, x: &Tensor, y: &Tensor) -> Tensor {
        let name = match op {
            Binary::ShiftLeft => "shift_left".into(),
            Binary::ShiftRightLogical => "shift_right_logical".into(),
            Binary::ShiftRightArithmetic => "shift_right_arithmetic".into(),
            _ => format!("{op:?}").to_lowercase(),
        };
        let element = x.element;
        self.hlo(&name, &[x, y], "", &x.shape, move |operands, _| {
            operands[0].zip(&operands[1], element, |x, y| op.apply(element, x, y))
        })
    }

    /// Any op on two values of one type.
    pub(super) fn combine(&mut self, x: &Tensor, y: &Tensor) -> Tensor {
        use Binary::*;
        let ops: &[_] = match x.element {
            Element::Bool => &[And, Or, Xor],
            float if float.is_float() && self.one_in(12) => &[Divide, Divide, Remainder],
            float if float.is_float() => {
                &[Add, Add, Subtract, Multiply, Multiply, Maximum, Minimum]
            }
            _ if self.rng.bool() => &[
                Add, Subtract, Multiply, Multiply, Maximum, Minimum, Xor, And,
            ],
            _ => &[
                Add,
                Divide,
                Remainder,
                ShiftLeft,
                ShiftRightLogical,
                ShiftRightArithmetic,
            ],
        };
        let op = self.pick(ops);
        if self.rng.bool() {
            self.binary(op, x, y)
        } else {
            self.binary(op, y, x)
        }
    }

    pub(super) fn compare(&mut self, comparison: Comparison, x: &Tensor, y: &Tensor) -> Tensor {
        let direction = comparison.abbreviation().to_uppercase();
        let attribute =
            format!("{{comparison_direction = #stablehlo<comparison_direction {direction}>}}");
        let result = self.tensor(&x.shape, Element::Bool);
        self.op(
            "stablehlo.compare",
            &[x, y],
            &attribute,
            result,
            move |operands, _| {
                operands[0].zip(&operands[1], Element::Bool, |x, y| comparison.apply(x, y))
            },
        )
    }

    pub(super) fn select(
        &mut self,
        condition: &Tensor,
        then: &Tensor,
        otherwise: &Tensor,
    ) -> Tensor {
        let result = self.like(then);
        self.op(
            "stablehlo.select",
            &[condition, then, otherwise],
            "",
            result,
            |operands, _| operands[0].choose(&operands[1], &operands[2]),
        )
    }

    pub(super) fn convert(&mut self, x: &Tensor, element: Element) -> Tensor {
        let result = self.tensor(&x.shape, element);
        self.op("stablehlo.convert", &[x], "", result, move |operands, _| {
            operands[0].map(element, |value| value.converted(element))
        })
    }
}
