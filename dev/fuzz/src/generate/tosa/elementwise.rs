//! Rules for ops that work element by element.

use super::Operand::{self, Data};
use super::required_to_fit;
use crate::element::{Element, I8, I32};
use crate::generate::Generator;
use crate::reference::{Array, Binary, Comparison, Unary, Value};
use crate::tensor::Tensor;

pub fn unary(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    use Unary::*;
    let element = x.element;
    let (name, op) = g.pick(match element {
        Element::Bool => &[("logical_not", Not)],
        I32 => &[
            ("bitwise_not", Not),
            ("abs", Abs),
            ("clz", CountLeadingZeros),
        ],
        Element::Signed(_) => &[("bitwise_not", Not)],
        _ => &[
            ("abs", Abs),
            ("ceil", Ceil),
            ("floor", Floor),
            ("exp", Exp),
            ("log", Log),
            ("rsqrt", Rsqrt),
            ("tanh", Tanh),
            ("sigmoid", Logistic),
            ("sin", Sine),
            ("cos", Cosine),
        ],
    });
    let result = g.like(x);
    Some(g.tosa(name, &[Data(x)], &[], result, move |operands, _| {
        operands[0].map(element, |value| match value {
            Value::Integer(number) if op == Abs => required_to_fit(Some(number.abs()), element),
            _ => op.apply(element, value),
        })
    }))
}

pub fn negate(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = Some(x.element).filter(|&element| element != Element::Bool)?;
    let ([input_zero, output_zero], result) = ([(); 2].map(|()| g.zero_point(element)), g.like(x));
    let operands = [
        Data(x),
        Operand::number(element, input_zero),
        Operand::number(element, output_zero),
    ];
    Some(
        g.tosa("negate", &operands, &[], result, move |operands, _| {
            operands[0].map(element, |value| match value {
                Value::Real(real) => real.negated().with_either_zero().into(),
                _ => {
                    let negated = required_to_fit(
                        value
                            .integer()
                            .map(|number| input_zero - number + output_zero),
                        I32,
                    );
                    negated
                        .integer()
                        .map(|number| element.saturate(number))
                        .into()
                }
            })
        }),
    )
}

pub fn binary(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    use Binary::*;
    let op = g.pick(match x.element {
        Element::Bool => &[And, Or, Xor],
        I32 => &[
            Add,
            Add,
            Subtract,
            Maximum,
            Minimum,
            Divide,
            And,
            Xor,
            ShiftLeft,
            ShiftRightLogical,
            ShiftRightArithmetic,
        ],
        Element::Signed(_) => &[
            And,
            Or,
            Xor,
            ShiftLeft,
            ShiftRightLogical,
            ShiftRightArithmetic,
        ],
        _ => &[Add, Add, Subtract, Maximum, Minimum],
    });
    if matches!(op, ShiftLeft | ShiftRightLogical | ShiftRightArithmetic) {
        let distances = g.data_between(&x.shape, x.element, 0, x.element.bits().into());
        let distances = g.input_of(distances);
        return Some(g.tosa_binary(op, x, &distances));
    }
    let y = g.broadcast_operand(x);
    Some(if g.rng.bool() {
        g.tosa_binary(op, x, &y)
    } else {
        g.tosa_binary(op, &y, x)
    })
}

/// Integers multiply into `i32`. Two `i32`s keep the low bits, or are shifted right with rounding.
pub fn multiply(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let y = (x.element != Element::Bool).then(|| g.broadcast_operand(x))?;
    let element = if x.element.is_float() { x.element } else { I32 };
    let shift = if x.element == I32 {
        g.pick(&[0, 0, 1, 7, 31, 40, 63])
    } else {
        0
    };
    let result = g.tensor(&x.shape, element);
    Some(g.tosa(
        "mul",
        &[Data(x), Data(&y), Operand::number(I8, shift)],
        &[],
        result,
        move |operands, _| {
            operands[0].zip(&operands[1], element, |x, y| match shift {
                0 => Binary::Multiply.apply(element, x, y),
                _ => required_to_fit(
                    x.integer()
                        .zip(y.integer())
                        .map(|(x, y)| (x * y + (1 << (shift - 1))) >> shift),
                    I32,
                ),
            })
        },
    ))
}

pub fn clamp(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = Some(x.element).filter(|&element| element != Element::Bool && element != I32)?;
    // The bounds are rounded or saturated to the type, so they include the ends of its range.
    let largest = element
        .format()
        .map_or(f64::INFINITY, |format| format.largest());
    let mut bounds = [(); 2].map(|()| {
        g.pick(&[
            f64::NEG_INFINITY,
            -largest,
            -3.0,
            0.0,
            0.7,
            6.0,
            largest,
            f64::INFINITY,
        ])
    });
    bounds.sort_by(f64::total_cmp);
    let ([low, high], (ignores_nan, nan_mode)) = (
        bounds.map(|bound| element.nearest(bound)),
        g.nan_mode(element),
    );
    let bound = |name, value| format!("{name} = {} : {element}", element.literal(value));
    let (attributes, result) = (
        [bound("min_val", low), bound("max_val", high), nan_mode],
        g.like(x),
    );
    Some(g.tosa(
        "clamp",
        &[Data(x)],
        &attributes,
        result,
        move |operands, _| {
            let [maximum, minimum] =
                [Binary::Maximum, Binary::Minimum].map(|op| extreme(op, ignores_nan));
            operands[0].map(element, |value| {
                minimum
                    .apply(element, maximum.apply(element, value, low), high)
                    .with_either_zero()
            })
        },
    ))
}

pub fn select(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let [y, z] = [(); 2].map(|()| g.broadcast_operand(x));
    let condition = if (x.element.is_float() || x.element == I32) && !g.one_in(4) {
        let comparison = g.pick(&[
            Comparison::Equal,
            Comparison::Greater,
            Comparison::GreaterOrEqual,
        ]);
        g.tosa_compare(comparison, x, &y)
    } else {
        g.tosa_operand(&x.shape, Element::Bool)
    };
    Some(if g.one_in(5) {
        condition
    } else {
        g.tosa_select(&condition, x, &z)
    })
}

pub fn cast(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = g.element();
    Some(g.cast(x, element))
}

/// Takes a few steps from a constant, which the compiler folds, and mixes the outcome into `x`.
/// Where that has another shape, it is a result of its own.
pub fn join_constant(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let element = if g.one_in(4) {
        Element::Bool
    } else {
        g.element()
    };
    let data = if g.rng.bool() {
        g.data(&[], element)
    } else {
        g.data(&x.shape, element)
    };
    let constant = g.constant(&x.shape, data);
    let folded = if g.one_in(3) {
        constant
    } else {
        g.steps(constant, 1)
    };
    if folded.shape != x.shape {
        return Some(x.clone());
    }
    let (folded, condition) = (g.cast(&folded, x.element), g.input(&x.shape, Element::Bool));
    Some(g.tosa_select(&condition, x, &folded))
}

/// A maximum or a minimum in one of the two modes for NaN.
pub fn extreme(op: Binary, ignores_nan: bool) -> Binary {
    match op {
        Binary::Maximum if ignores_nan => Binary::MaximumNumber,
        Binary::Minimum if ignores_nan => Binary::MinimumNumber,
        _ => op,
    }
}

impl Generator {
    pub(super) fn tosa_binary(&mut self, op: Binary, x: &Tensor, y: &Tensor) -> Tensor {
        let (element, rounds) = (x.element, self.rng.bool());
        let (ignores_nan, nan_mode) = self.nan_mode(element);
        let family = if element == Element::Bool {
            "logical"
        } else {
            "bitwise"
        };
        let (name, attributes) = match op {
            Binary::Subtract => ("sub".into(), vec![]),
            Binary::Divide => ("intdiv".into(), vec![]),
            Binary::ShiftLeft => ("logical_left_shift".into(), vec![]),
            Binary::ShiftRightLogical => ("logical_right_shift".into(), vec![]),
            Binary::ShiftRightArithmetic => (
                "arithmetic_right_shift".into(),
                vec![format!("round = {rounds}")],
            ),
            Binary::And | Binary::Or | Binary::Xor => (format!("{family}_{op:?}"), vec![]),
            Binary::Maximum | Binary::Minimum => (format!("{op:?}"), vec![nan_mode]),
            _ => (format!("{op:?}"), vec![]),
        };
        let result = self.like(if x.count() >= y.count() { x } else { y });
        self.tosa(
            &name.to_lowercase(),
            &[Data(x), Data(y)],
            &attributes,
            result,
            move |operands, _| {
                operands[0].zip(&operands[1], element, |left, right| {
                    match (op, left.integer().zip(right.integer())) {
                        _ if !op.is_defined(element, left, right) => Value::AnyInteger,
                        (Binary::Add, Some((x, y))) => required_to_fit(Some(x + y), element),
                        (Binary::Subtract, Some((x, y))) => required_to_fit(Some(x - y), element),
                        (Binary::ShiftRightArithmetic, Some((x, y))) if rounds => {
                            Value::Integer((x + (1 << y >> 1)) >> y)
                        }
                        // Of two zeros, either may be the larger.
                        (Binary::Maximum | Binary::Minimum, _) => extreme(op, ignores_nan)
                            .apply(element, left, right)
                            .with_either_zero(),
                        _ => op.apply(element, left, right),
                    }
                })
            },
        )
    }

    pub(super) fn tosa_compare(
        &mut self,
        comparison: Comparison,
        x: &Tensor,
        y: &Tensor,
    ) -> Tensor {
        let name = match comparison {
            Comparison::GreaterOrEqual => "greater_equal".into(),
            _ => format!("{comparison:?}").to_lowercase(),
        };
        let result = self.tensor(&x.shape, Element::Bool);
        self.tosa(
            &name,
            &[Data(x), Data(y)],
            &[],
            result,
            move |operands, _| {
                operands[0].zip(&operands[1], Element::Bool, |x, y| comparison.apply(x, y))
            },
        )
    }

    /// Now and then, `x` with whole lines of it replaced by the end of its range that a maximum or
    /// a minimum passes over.
    pub(super) fn maybe_masked(&mut self, x: &Tensor, op: Binary) -> Tensor {
        if !matches!(op, Binary::Maximum | Binary::Minimum) || !self.one_in(3) {
            return x.clone();
        }
        let end = x.element.nearest(if op == Binary::Maximum {
            f64::NEG_INFINITY
        } else {
            f64::INFINITY
        });
        let filler = self.constant(&vec![1; x.rank()], Array::filled(&[], x.element, end));
        let mask_shape: Vec<_> = x
            .shape
            .iter()
            .map(|&size| if self.rng.bool() { size } else { 1 })
            .collect();
        let mask = self.input(&mask_shape, Element::Bool);
        self.tosa_select(&mask, x, &filler)
    }

    fn tosa_select(&mut self, condition: &Tensor, then: &Tensor, otherwise: &Tensor) -> Tensor {
        let result = self.like(then);
        self.tosa(
            "select",
            &[Data(condition), Data(then), Data(otherwise)],
            &[],
            result,
            |operands, _| operands[0].choose(&operands[1], &operands[2]),
        )
    }

    /// A float becomes the nearest integer, and saturates. NaN may become any.
    pub(super) fn cast(&mut self, x: &Tensor, element: Element) -> Tensor {
        if x.element == element {
            return x.clone();
        }
        let (source, result) = (x.element, self.tensor(&x.shape, element));
        self.tosa("cast", &[Data(x)], &[], result, move |operands, _| {
            operands[0].map(element, |value| match (value, element) {
                (Value::Real(real), Element::Signed(_)) if real.may_be_nan => Value::AnyInteger,
                (Value::Real(_), Element::Signed(_)) => {
                    Unary::RoundEven.apply(source, value).converted(element)
                }
                _ => value.converted(element),
            })
        })
    }
}
