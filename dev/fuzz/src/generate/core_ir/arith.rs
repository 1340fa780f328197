//! The rule for `arith` and `math` on scalars. Integers are signless, and the reference keeps them
//! signed.

use crate::element::Element;
use crate::generate::Generator;
use crate::reference::{Array, Binary, Comparison, Unary, Value};
use crate::tensor::Tensor;

pub fn step(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let y = x.is_scalar.then(|| g.scalar_operand(x.element))?;
    Some(match g.below(10) {
        0 if x.element.is_float() => g.float_function(x),
        0 if x.element != Element::Bool => {
            let divisor = g.nonzero(&y);
            g.rounding_division(x, &divisor)
        }
        1 => g.any_comparison(x, &y),
        2 | 3 => {
            let condition = if g.rng.bool() {
                g.any_comparison(x, &y)
            } else {
                g.scalar_operand(Element::Bool)
            };
            let result = g.like(x);
            g.op(
                "arith.select",
                &[&condition, x, &y],
                "",
                result,
                |operands, _| operands[0].choose(&operands[1], &operands[2]),
            )
        }
        4 => {
            let element = g.element();
            g.any_cast(x, element)
        }
        5 | 6 => g.any_binary(&y, x),
        _ => g.any_binary(x, &y),
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    /// The type as which an op of this sign reads integers. Floats stay as they are.
    fn view(self, element: Element) -> Element {
        match self {
            _ if element.is_float() => element,
            Self::Signed => Element::Signed(element.bits()),
            Self::Unsigned => Element::Unsigned(element.bits()),
        }
    }

    fn read(self, scalar: &Array) -> Value {
        scalar.first().converted(self.view(scalar.element))
    }

    fn letter(self) -> char {
        if self == Self::Signed { 's' } else { 'u' }
    }
}

/// The low bits of an integer as a scalar of this type, which for a boolean is not whether it is
/// zero.
fn stored(value: Value, element: Element) -> Array {
    let value = if element.is_float() {
        value.converted(element)
    } else {
        value.integer().map(|number| element.wrap(number)).into()
    };
    Array::filled(&[], element, value)
}

impl Generator {
    fn sign(&mut self) -> Sign {
        self.pick(&[Sign::Signed, Sign::Signed, Sign::Unsigned])
    }

    pub(super) fn any_binary(&mut self, x: &Tensor, y: &Tensor) -> Tensor {
        use Binary::*;
        let ops: &[_] = match x.element {
            Element::Bool => &[And, Or, Xor],
            float if float.is_float() => &[
                Add,
                Add,
                Subtract,
                Multiply,
                Multiply,
                Divide,
                Maximum,
                Minimum,
                MaximumNumber,
                MinimumNumber,
            ],
            _ if self.one_in(4) => &[
                Divide,
                Remainder,
                ShiftLeft,
                ShiftRightLogical,
                ShiftRightArithmetic,
            ],
            _ => &[
                Add, Add, Subtract, Subtract, Multiply, Maximum, Minimum, And, Or, Xor,
            ],
        };
        let (op, sign) = (self.pick(ops), self.sign());
        if matches!(op, ShiftLeft | ShiftRightLogical | ShiftRightArithmetic) && !self.one_in(5) {
            let mask = self.integer(x.element, (x.element.bits() - 1).into());
            let distance = self.arith(And, sign, y, &mask);
            return self.arith(op, sign, x, &distance);
        }
        let y = if matches!(op, Divide | Remainder) && !x.element.is_float() {
            self.nonzero(y)
        } else {
            y.clone()
        };
        self.arith(op, sign, x, &y)
    }

    /// To MLIR, a division by zero is not an open result but an invalid program.
    fn nonzero(&mut self, divisor: &Tensor) -> Tensor {
        let one = self.integer(divisor.element, 1);
        self.arith(Binary::Maximum, Sign::Unsigned, divisor, &one)
    }

    pub(super) fn arith(&mut self, op: Binary, sign: Sign, x: &Tensor, y: &Tensor) -> Tensor {
        let (element, result) = (x.element, self.like(x));
        self.op(
            &name_of(op, sign, element),
            &[x, y],
            "",
            result,
            move |operands, _| {
                let (view, left, right) = (
                    sign.view(element),
                    sign.read(&operands[0]),
                    sign.read(&operands[1]),
                );
                stored(
                    if op.is_defined(view, left, right) {
                        op.apply(view, left, right)
                    } else {
                        Value::AnyInteger
                    },
                    element,
                )
            },
        )
    }

    fn rounding_division(&mut self, x: &Tensor, y: &Tensor) -> Tensor {
        let choices = [
            ("floordivsi", Sign::Signed, false),
            ("ceildivsi", Sign::Signed, true),
            ("ceildivui", Sign::Unsigned, true),
        ];
        let ((name, sign, rounds_up), element, result) =
            (self.pick(&choices), x.element, self.like(x));
        self.op(
            &format!("arith.{name}"),
            &[x, y],
            "",
            result,
            move |operands, _| {
                let (left, right) = (sign.read(&operands[0]), sign.read(&operands[1]));
                let numbers = left
                    .integer()
                    .zip(right.integer())
                    .filter(|_| Binary::Divide.is_defined(sign.view(element), left, right));
                let floor = |x: i128, y: i128| (x * y.signum()).div_euclid(y.abs());
                stored(
                    numbers
                        .map(|(x, y)| {
                            if rounds_up {
                                -floor(-x, y)
                            } else {
                                floor(x, y)
                            }
                        })
                        .into(),
                    element,
                )
            },
        )
    }

    fn float_function(&mut self, x: &Tensor) -> Tensor {
        use Unary::*;
        let choices = [
            ("arith.negf", Negate),
            ("math.absf", Abs),
            ("math.floor", Floor),
            ("math.roundeven", RoundEven),
            ("math.tanh", Tanh),
        ];
        let ((name, op), element, result) = (self.pick(&choices), x.element, self.like(x));
        self.op(name, &[x], "", result, move |operands, _| {
            operands[0].map(element, |value| op.apply(element, value))
        })
    }

    pub(super) fn any_comparison(&mut self, x: &Tensor, y: &Tensor) -> Tensor {
        let (comparison, sign) = (self.pick(&Comparison::ALL), self.sign());
        self.arith_compare(comparison, sign, x, y)
    }

    /// For floats, `Unsigned` stands for `arith`'s unordered predicates, which hold of NaN.
    pub(super) fn arith_compare(
        &mut self,
        comparison: Comparison,
        sign: Sign,
        x: &Tensor,
        y: &Tensor,
    ) -> Tensor {
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        let prefix = match sign {
            Sign::Signed if x.element.is_float() => "cmpf o".into(),
            Sign::Unsigned if x.element.is_float() => "cmpf u".into(),
            _ if is_equality => "cmpi ".into(),
            _ => format!("cmpi {}", sign.letter()),
        };
        let result = self.scalar(Element::Bool);
        let text = format!(
            "{result} = arith.{prefix}{}, {x}, {y} : {}",
            comparison.abbreviation(),
            x.element
        );
        self.define(result, &[x, y], text, move |operands, _| {
            let [left, right] = [0, 1].map(|side| sign.read(&operands[side]));
            let [left_is_nan, right_is_nan] = [left, right].map(|value| match value.real() {
                real if real.must_be_nan() => Value::Integer(1),
                real if real.may_be_nan => Value::AnyInteger,
                _ => Value::Integer(0),
            });
            let of_nan = Value::Integer((sign == Sign::Unsigned).into());
            stored(
                left_is_nan.choose(
                    of_nan,
                    right_is_nan.choose(of_nan, comparison.apply(left, right)),
                ),
                Element::Bool,
            )
        })
    }

    /// A float that does not fit its integer gives any.
    pub(super) fn any_cast(&mut self, x: &Tensor, element: Element) -> Tensor {
        let sign = self.sign();
        let (letter, is_widening) = (sign.letter(), element.bits() > x.element.bits());
        let name = match (x.element.is_float(), element.is_float()) {
            _ if x.element == element => return x.clone(),
            (true, true) => if is_widening { "extf" } else { "truncf" }.into(),
            (true, false) => format!("fpto{letter}i"),
            (false, true) => format!("{letter}itofp"),
            (false, false) if is_widening => format!("ext{letter}i"),
            (false, false) => "trunci".into(),
        };
        let result = self.scalar(element);
        self.op(
            &format!("arith.{name}"),
            &[x],
            "",
            result,
            move |operands, _| match sign.read(&operands[0]) {
                Value::Real(real) if !element.is_float() => {
                    let [low, high] = [real.low, real.high].map(|end| end as i128);
                    let fits = real.is_finite()
                        && low == high
                        && sign.view(element).range().contains(&low);
                    stored(fits.then_some(low).into(), element)
                }
                value => stored(value, element),
            },
        )
    }
}

pub fn name_of(op: Binary, sign: Sign, element: Element) -> String {
    let stem = match op {
        Binary::Maximum | Binary::Minimum if element.is_float() => format!("{op:?}"),
        Binary::MaximumNumber => "maxnum".into(),
        Binary::MinimumNumber => "minnum".into(),
        Binary::Or => "or".into(),
        Binary::ShiftLeft => "shl".into(),
        Binary::ShiftRightLogical => "shru".into(),
        Binary::ShiftRightArithmetic => "shrs".into(),
        _ => format!("{op:?}")[..3].into(),
    };
    let suffix = match op {
        _ if element.is_float() => "f".into(),
        Binary::Divide | Binary::Remainder | Binary::Maximum | Binary::Minimum => {
            format!("{}i", sign.letter())
        }
        _ => "i".to_owned(),
    };
    format!("arith.{}{suffix}", stem.to_lowercase())
}
