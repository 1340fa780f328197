//! The routines `cholesky`, `lu` and `triangular_solve` on small real matrices, as arithmetic that
//! a loop can hold.
//!
//! Each becomes one generic over the batch, whose body has a scalar for every element. They give
//! what `docs/extending/external-routines.md` says, for singular matrices too. Only the roundings
//! may differ from those of the runtime's routines.

use crate::outer_ops;
use tenon_ir::{External, SerialLoop, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Scalar, Type, Value, types_of};

/// Its rows.
type Matrix<'b> = Vec<Vec<Scalar<'b>>>;

#[derive(Clone, Copy)]
enum Routine {
    Cholesky {
        lower: bool,
    },
    Lu,
    Solve {
        left: bool,
        lower: bool,
        transpose: bool,
        unit: bool,
    },
}

/// A call whose tensors fit its routine.
struct Call {
    routine: Routine,
    batch: Vec<i64>,
}

/// Whether `op` is a call that [`expand_all`] replaces.
pub fn is_small(op: Op) -> bool {
    Call::read(op).is_some()
}

pub fn expand_all(parent: Op) {
    for op in outer_ops(parent) {
        if let Some(call) = Call::read(op) {
            op.replace(&call.expand(&Builder::before(op), op));
        }
    }
}

impl Call {
    /// A call that does not fit is left to the runtime, which says why.
    fn read(op: Op) -> Option<Self> {
        let External {
            name,
            parameters,
            arguments,
        } = op.is("tenon.external").then(|| External::read(op))?;
        let last = arguments.last()?.ty();
        let (real, shape) = (last.element(), last.static_shape()?);
        let (batch, &[rows, columns]) = shape.split_last_chunk()?;
        let tensor = |element: Type, sizes: &[i64]| element.static_tensor(&[batch, sizes].concat());
        let int = op.ctx().int(32);
        let (routine, order, operands, results) = match (name, &parameters[..]) {
            ("cholesky", &[lower @ 0..=1]) if rows == columns => (
                Routine::Cholesky { lower: lower == 1 },
                rows,
                vec![last],
                vec![last, tensor(int, &[])],
            ),
            ("lu", []) => {
                let order = rows.min(columns);
                (
                    Routine::Lu,
                    order,
                    vec![last],
                    vec![last, tensor(int, &[order]), tensor(int, &[])],
                )
            }
            (
                "triangular_solve",
                &[left @ 0..=1, lower @ 0..=1, transpose @ 0..=2, unit @ 0..=1],
            ) => {
                let [left, lower, transpose, unit] =
                    [left, lower, transpose, unit].map(|it| it > 0);
                let order = if left { rows } else { columns };
                let routine = Routine::Solve {
                    left,
                    lower,
                    transpose,
                    unit,
                };
                (
                    routine,
                    order,
                    vec![tensor(real, &[order, order]), last],
                    vec![last],
                )
            }
            _ => return None,
        };
        let is_small =
            |count: Option<i64>| count.is_some_and(|it| (1..=SerialLoop::SMALL).contains(&it));
        let fits = (real == op.ctx().f32() || real == op.ctx().f64())
            && is_small(rows.checked_mul(columns))
            && is_small(order.checked_mul(order))
            && types_of(&arguments) == operands
            && op.result_types() == results;
        fits.then(|| Self {
            routine,
            batch: batch.to_vec(),
        })
    }

    fn expand(&self, b: &Builder, op: Op) -> Vec<Value> {
        let rank = self.batch.len();
        let own_shape = |tensor: Value| {
            let shape = tensor.ty().static_shape().expect("the call fits");
            shape[rank..].to_vec()
        };
        let own_count = |tensor: Value| own_shape(tensor).iter().product::<i64>() as usize;

        // One input and one result for each element. The results are then joined along a last
        // dimension of size 1.
        let mut inputs = Vec::new();
        for matrix in op.operands() {
            let columns = own_shape(matrix)[1];
            for position in 0..own_count(matrix) as i64 {
                let place = [position / columns, position % columns].map(Affine::Constant);
                let indices = (0..rank).map(Affine::Dim).chain(place);
                inputs.push((matrix, AffineMap::new(rank + 1, indices)));
            }
        }
        let results = op.results().into_iter();
        let types: Vec<_> = results
            .flat_map(|it| vec![it.ty().element(); own_count(it)])
            .collect();
        let sizes = static_sizes(&[&self.batch[..], &[1]].concat());
        let elements = b.compute(inputs, &sizes, &types, |mut elements| {
            let matrix = |tensor: Value| -> Matrix {
                let own = elements
                    .split_off(..own_count(tensor))
                    .expect("each has an input");
                let rows = own.chunks(own_shape(tensor)[1] as usize);
                rows.map(|row| row.iter().map(|&it| b.scalar(it)).collect())
                    .collect()
            };
            let results = self
                .routine
                .compute(op.operands().into_iter().map(matrix).collect());
            results.into_iter().map(|scalar| scalar.value).collect()
        });

        let mut elements = &elements[..];
        let gather = |result: Value| {
            let own = elements
                .split_off(..own_count(result))
                .expect("each has a result");
            b.reshape(b.concat(own, rank), &b.sizes(result))
        };
        op.results().into_iter().map(gather).collect()
    }
}

impl Routine {
    /// The elements of all results, in order.
    fn compute(self, mut arguments: Vec<Matrix>) -> Vec<Scalar> {
        let a = arguments.remove(0);
        match self {
            Self::Cholesky { lower } => {
                let (factor, info) = cholesky(transposed_if(!lower, a));
                [transposed_if(!lower, factor).concat(), vec![info]].concat()
            }
            Self::Lu => lu(a),
            Self::Solve {
                left,
                lower,
                transpose,
                unit,
            } => {
                // x A = b is Aᵀ xᵀ = bᵀ.
                let is_turned = transpose == left;
                let sides = transposed_if(!left, arguments.remove(0));
                let solution = solve(
                    &transposed_if(is_turned, a),
                    sides,
                    lower != is_turned,
                    unit,
                );
                transposed_if(!left, solution).concat()
            }
        }
    }
}

fn transposed_if(condition: bool, matrix: Matrix) -> Matrix {
    if !condition {
        return matrix;
    }
    let column = |at: usize| matrix.iter().map(|row| row[at]).collect();
    (0..matrix[0].len()).map(column).collect()
}

/// The position, counted from 1, of the first condition that holds, and else 0.
fn first_position<'b>(conditions: &[Scalar<'b>]) -> Scalar<'b> {
    let b = conditions[0].b;
    let number = |value: usize| b.int_of(b.int(32), value as i64);
    let backwards = conditions.iter().enumerate().rev();
    backwards.fold(number(0), |later, (at, holds)| {
        holds.select(number(at + 1), later)
    })
}

/// The lower factor, and `info`.
fn cholesky(a: Matrix) -> (Matrix, Scalar) {
    let order = a.len();
    let mut factor = vec![vec![a[0][0].like(0.0); order]; order];
    let mut failures = Vec::new();
    for column in 0..order {
        for row in column..order {
            let known = (0..column).map(|at| factor[row][at] * factor[column][at]);
            let rest = known.fold(a[row][column], |rest, product| rest - product);
            factor[row][column] = if row == column {
                failures.push(!(rest.gt(0.0) & rest.lt(f64::INFINITY)));
                rest.sqrt()
            } else {
                rest / factor[column][column]
            };
        }
    }
    let info = first_position(&failures);
    let succeeded = info.eq(0);
    for element in factor.iter_mut().flatten() {
        *element = succeeded.select(*element, f64::NAN);
    }
    (factor, info)
}

/// Both factors in one matrix, the pivots, and `info`.
fn lu(mut a: Matrix) -> Vec<Scalar> {
    let b = a[0][0].b;
    let number = |row: usize| b.int_of(b.int(32), row as i64 + 1);
    let (mut pivots, mut zeros) = (Vec::new(), Vec::new());
    for step in 0..a.len().min(a[0].len()) {
        let (done, below) = a.split_at_mut(step + 1);
        let top = &mut done[step];

        let (mut pivot, mut largest) = (number(step), top[step].abs());
        for (at, row) in (step + 1..).zip(below.iter()) {
            let size = row[step].abs();
            let is_larger = size.gt(largest);
            (pivot, largest) = (
                is_larger.select(number(at), pivot),
                is_larger.select(size, largest),
            );
        }
        for (at, row) in (step + 1..).zip(below.iter_mut()) {
            let is_pivot = pivot.eq(number(at));
            for (x, y) in top.iter_mut().zip(row) {
                (*x, *y) = (is_pivot.select(*y, *x), is_pivot.select(*x, *y));
            }
        }

        // A column of zeros is left as it is.
        let is_zero = top[step].eq(0.0);
        let divisor = is_zero.select(top[step].like(1.0), top[step]);
        for row in below {
            let multiplier = row[step] / divisor;
            row[step] = multiplier;
            for (element, &above) in row.iter_mut().zip(top.iter()).skip(step + 1) {
                *element = *element - multiplier * above;
            }
        }
        pivots.push(pivot);
        zeros.push(is_zero);
    }
    [a.concat(), pivots, vec![first_position(&zeros)]].concat()
}

/// The `x` of `a x = sides`, by substitution.
fn solve<'b>(a: &Matrix<'b>, mut sides: Matrix<'b>, lower: bool, unit: bool) -> Matrix<'b> {
    let mut rows = Vec::from_iter(0..a.len());
    if !lower {
        rows.reverse();
    }
    for (solved, &row) in rows.iter().enumerate() {
        let element = |column: usize| {
            let known = rows[..solved]
                .iter()
                .map(|&at| a[row][at] * sides[at][column]);
            let rest = known.fold(sides[row][column], |rest, product| rest - product);
            if unit { rest } else { rest / a[row][row] }
        };
        sides[row] = (0..sides[row].len()).map(element).collect();
    }
    sides
}
