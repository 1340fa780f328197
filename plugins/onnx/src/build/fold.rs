//! Ops on tensors whose elements are known.
//!
//! A fold gives what the op would give at run time, or declines, and the op is written.

use super::{Dim, Element, ElementType, MAX_KNOWN_INTEGERS, MAX_KNOWN_REALS, Number, Tensor};

/// Size arithmetic multiplies by moderate constants. With larger ones, as in a hash, the run may
/// wrap where a polynomial does not.
const MAX_FACTOR: i128 = 1 << 24;
const MAX_SUMMAND: i128 = 1 << 40;

impl<'g> Tensor<'g> {
    /// A known tensor of `shape`, whose element at each index is given by `number`.
    pub(super) fn tabulate(
        self,
        element: ElementType,
        shape: &[Dim<'g>],
        mut number: impl FnMut(&[i64]) -> Option<Number<'g>>,
    ) -> Option<Self> {
        let b = self.builder();
        let sizes: Vec<_> = shape
            .iter()
            .map(|size| size.as_int())
            .collect::<Option<_>>()?;
        let count = usize::try_from(b.product(shape).as_int()?).ok()?;
        let is_held = element.limits().is_some()
            || (count <= MAX_KNOWN_REALS && matches!(element, ElementType::F32 | ElementType::F64));
        if !is_held || count > MAX_KNOWN_INTEGERS || sizes.iter().any(|&size| size < 0) {
            return None;
        }
        let (mut numbers, mut index) = (Vec::new(), vec![0; sizes.len()]);
        for mut position in 0..count as i64 {
            for (at, size) in index.iter_mut().zip(&sizes).rev() {
                (*at, position) = (position % size, position / size);
            }
            numbers.push(number(&index)?);
        }
        let symbolic: Vec<_> = numbers.iter().filter_map(Number::as_symbolic).collect();
        if !symbolic.is_empty() && count > MAX_KNOWN_REALS {
            return None;
        }
        let fits = |size: &Dim| holds_exactly(element, *size);
        (symbolic.iter().all(fits)).then(|| b.known(element, shape, &numbers))
    }

    /// A function that gives the element at an index, if the elements are known.
    pub(super) fn lookup(self) -> Option<impl Fn(&[i64]) -> Option<Number<'g>>> {
        let numbers = self.numbers()?;
        let sizes: Vec<_> = self.shape().into_iter().filter_map(Dim::as_int).collect();
        Some(move |index: &[i64]| {
            let step = |position: i64, (&at, &size): (&i64, &i64)| {
                (0..size).contains(&at).then(|| position * size + at)
            };
            let position = index.iter().zip(&sizes).try_fold(0, step)?;
            numbers.get(position as usize).copied()
        })
    }

    /// Folds an op that only moves elements. `source` maps an index of the result to one of `self`.
    pub(super) fn fold_move(
        self,
        shape: &[Dim<'g>],
        source: impl Fn(&[i64]) -> Vec<i64>,
    ) -> Option<Self> {
        let lookup = self.lookup()?;
        self.tabulate(self.element(), shape, |index| lookup(&source(index)))
    }

    /// Folds an elementwise op on tensors of one shape. A comparison is named by its direction.
    pub(super) fn fold(name: &str, operands: &[Self], element: ElementType) -> Option<Self> {
        let lookups: Vec<_> = operands.iter().map(|x| x.lookup()).collect::<Option<_>>()?;
        let first = operands[0];
        first.tabulate(element, &first.shape(), |index| {
            let numbers = lookups.iter().map(|lookup| lookup(index));
            let b = first.builder();
            match (name, &numbers.collect::<Option<Vec<_>>>()?[..]) {
                ("convert", &[number]) => convert(number, element, first),
                (_, &[Number::Integer(x)]) => unary(name, x, element).map(Number::Integer),
                (_, &[Number::Integer(x), Number::Integer(y)]) => {
                    binary(name, x, y, first.element()).map(Number::Integer)
                }
                (
                    _,
                    &[
                        Number::Integer(flag),
                        Number::Integer(x),
                        Number::Integer(y),
                    ],
                ) => Some(Number::Integer(flag.if_equal(0, y, x))),
                (_, &[Number::Integer(flag), x, y]) => {
                    Some(if flag.as_int()? == 0 { y } else { x })
                }
                (_, &[Number::Real(x)]) => real_unary(name, x).map(Number::Real),
                (_, &[Number::Real(x), Number::Real(y)]) => match real_comparison(name, x, y) {
                    Some(holds) => Some(Number::Integer(b.dim(holds.into()))),
                    None => real_binary(name, x, y).map(Number::Real),
                },
                _ => None,
            }
        })
    }
}

impl<'g> Number<'g> {
    fn as_symbolic(&self) -> Option<Dim<'g>> {
        match *self {
            Self::Integer(size) if size.as_int().is_none() => Some(size),
            _ => None,
        }
    }
}

/// Whether an element of this type equals the polynomial, and has not wrapped. For `i32`, in which
/// TensorFlow's exports compute shapes, the call checks that.
fn holds_exactly(element: ElementType, size: Dim) -> bool {
    let is_moderate = size.polynomial().terms().all(|(monomial, factor)| {
        factor.abs()
            <= if monomial.is_empty() {
                MAX_SUMMAND
            } else {
                MAX_FACTOR
            }
    });
    match element {
        ElementType::I1 => true,
        ElementType::I64 => is_moderate,
        ElementType::I32 if is_moderate => {
            let message = "a size of {0} does not fit the 32 bits in which the model computes it";
            size.require_at_most(i64::from(i32::MAX), message);
            (-size).require_at_most(-i64::from(i32::MIN), message);
            true
        }
        _ => false,
    }
}

fn convert<'g>(number: Number<'g>, to: ElementType, source: Tensor<'g>) -> Option<Number<'g>> {
    Some(match (number, to) {
        (Number::Integer(x), ElementType::I1) if source.element() != to => {
            Number::Integer(x.if_equal(0, 0, 1))
        }
        (Number::Real(x), ElementType::I1) => {
            Number::Integer(source.builder().dim((x != 0.0).into()))
        }
        _ => number,
    })
}

fn unary<'g>(name: &str, x: Dim<'g>, element: ElementType) -> Option<Dim<'g>> {
    Some(match name {
        "negate" => -x,
        "abs" => x.max(-x),
        "not" if element == ElementType::I1 => -x + 1,
        _ => return None,
    })
}

fn binary<'g>(name: &str, x: Dim<'g>, y: Dim<'g>, element: ElementType) -> Option<Dim<'g>> {
    let is_boolean = element == ElementType::I1;
    // Division rounds towards zero.
    let quotient = || {
        let magnitude = |x: Dim<'g>| x.if_less(0, -(-x).floor_div(y), x.floor_div(y));
        y.at_least(1).then(|| magnitude(x))
    };
    Some(match name {
        "EQ" => x.if_equal(y, 1, 0),
        "NE" => x.if_equal(y, 0, 1),
        "LT" => x.if_less(y, 1, 0),
        "GE" => x.if_less(y, 0, 1),
        "GT" => y.if_less(x, 1, 0),
        "LE" => y.if_less(x, 0, 1),
        "minimum" => x.min(y),
        "maximum" => x.max(y),
        "and" if is_boolean => x.min(y),
        "or" if is_boolean => x.max(y),
        "xor" if is_boolean => x.if_equal(y, 0, 1),
        _ if is_boolean => return None,
        "add" => x + y,
        "subtract" => x - y,
        "multiply" => match (x.as_wide_int(), y.as_wide_int()) {
            // The low 64 bits are all that any type keeps.
            (Some(left), Some(right)) => x.builder.dim(left.wrapping_mul(right) as i64),
            _ => x * y,
        },
        "divide" => quotient().or_else(|| x.divided_exactly(y))?,
        "remainder" => x - quotient()? * y,
        _ => return None,
    })
}

/// These are exact, or rounded correctly to `f32` by way of `f64`.
fn real_unary(name: &str, x: f64) -> Option<f64> {
    Some(match name {
        "negate" => -x,
        "abs" => x.abs(),
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "round_nearest_even" => x.round_ties_even(),
        "sqrt" => x.sqrt(),
        _ => return None,
    })
}

fn real_binary(name: &str, x: f64, y: f64) -> Option<f64> {
    Some(match name {
        "add" => x + y,
        "subtract" => x - y,
        "multiply" => x * y,
        "divide" => x / y,
        "minimum" if x < y => x,
        "minimum" if y < x => y,
        "maximum" if x > y => x,
        "maximum" if y > x => y,
        "minimum" | "maximum" if x.to_bits() == y.to_bits() => x,
        _ => return None,
    })
}

fn real_comparison(direction: &str, x: f64, y: f64) -> Option<bool> {
    Some(match direction {
        "EQ" => x == y,
        "NE" => x != y,
        "LT" => x < y,
        "LE" => x <= y,
        "GT" => x > y,
        "GE" => x >= y,
        _ => return None,
    })
}
