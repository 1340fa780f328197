//! `tosa.resize`: each pixel of the result samples the input at a position that is a fraction.
//!
//! Along one dimension, output `o` lies at `(o * denominator + offset) / numerator` of the input.
//! All of that is integer arithmetic on loop counters, so the choice of neighbours is exact for
//! floats too.

use crate::lowering::Lowering;
use crate::scalar::working_type;
use tenon_plugin::ir::{Size, Tensors};
use tenon_plugin::mlir::{Builder, Result, Scalar, Type, Value};

/// The specification's own bounds are tighter. This one only keeps the arithmetic on positions from
/// wrapping around.
const LARGEST_PARAMETER: i64 = i32::MAX as i64;

/// The parameters of one dimension.
struct Axis {
    numerator: i64,
    denominator: i64,
    offset: i64,
    input_size: Size,
}

/// Where an output lies along one dimension: `remainder / numerator` of the way from one input to
/// the next.
#[derive(Clone, Copy)]
struct Sample<'b> {
    /// Both are clamped to the input.
    neighbours: [Scalar<'b>; 2],
    remainder: Scalar<'b>,
    numerator: i64,
}

pub fn resize(l: &Lowering) -> Result<Value> {
    let (b, input, ty) = (l.b, l.operand_of_rank(0, 4)?, l.result_element());
    if input.ty().element().is_float() != ty.is_float() {
        return Err(l.unsupported(format!("from {} to {ty}", input.ty().element())));
    }
    let scale = l.shape_operand(1, "scale", 1..=LARGEST_PARAMETER)?;
    let offsets = l.shape_operand(2, "offset", -LARGEST_PARAMETER..=LARGEST_PARAMETER)?;
    let borders = l.shape_operand(3, "border", -LARGEST_PARAMETER..=LARGEST_PARAMETER)?;

    let mut sizes = b.sizes(input);
    let axes = [0, 1].map(|at| Axis {
        numerator: scale[2 * at],
        denominator: scale[2 * at + 1],
        offset: offsets[at],
        input_size: sizes[1 + at],
    });
    for (at, axis) in axes.iter().enumerate() {
        sizes[1 + at] = match l.stated_size(1 + at) {
            // MLIR lets a single row or column be repeated to any size.
            Some(stated) if axis.input_size == 1.into() => stated.into(),
            _ => axis.output_size(l, borders[at])?,
        };
    }

    let is_bilinear = l.is_case("mode", "BILINEAR");
    Ok(b.generate(ty, &sizes, |index| {
        let (row, column) = (axes[0].sample(b, index[1]), axes[1].sample(b, index[2]));
        let pixel =
            |y: Scalar, x: Scalar| b.extract(input, &[index[0], y.value, x.value, index[3]]);
        if !is_bilinear {
            return pixel(row.nearest(), column.nearest()).to(ty).value;
        }
        let sum_type = working_type(ty);
        let (row_weights, column_weights) = (row.weights(sum_type), column.weights(sum_type));
        let terms = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(y, x)| {
            pixel(row.neighbours[y], column.neighbours[x]).to(sum_type)
                * (row_weights[y] * column_weights[x])
        });
        (terms[0] + terms[1] + terms[2] + terms[3]).to(ty).value
    }))
}

impl Axis {
    fn output_size(&self, l: &Lowering, border: i64) -> Result<Size> {
        let b = l.b;
        let last_position = l
            .scaled(self.input_size.minus(b, 1), self.numerator)?
            .plus(b, border);
        l.at_most(
            self.offset.into(),
            last_position,
            "an offset of {0} is beyond the last position, {1}",
        )?;
        Ok(
            l.quotient(last_position.minus(b, self.offset), self.denominator)
                .plus(b, 1),
        )
    }

    fn sample<'b>(&self, b: &'b Builder, output: Value) -> Sample<'b> {
        // The offset's whole part is added after the division, which thus never rounds a negative
        // number.
        let position = b.scalar(output) * self.denominator + self.offset.rem_euclid(self.numerator);
        let before = position / self.numerator + self.offset.div_euclid(self.numerator);
        let last = self.input_size.minus(b, 1).scalar(b);
        Sample {
            neighbours: [before, before + 1].map(|at| at.min(last).max(0)),
            remainder: position % self.numerator,
            numerator: self.numerator,
        }
    }
}

impl<'b> Sample<'b> {
    /// Halfway goes to the later neighbour.
    fn nearest(self) -> Scalar<'b> {
        (self.remainder * 2)
            .ge(self.numerator)
            .select(self.neighbours[1], self.neighbours[0])
    }

    /// The weights of the two neighbours. As floats they add up to 1, and as integers to the
    /// numerator.
    fn weights(self, ty: Type) -> [Scalar<'b>; 2] {
        let remainder = self.remainder.to(self.remainder.b.int(32));
        let weights = [self.numerator - remainder, remainder].map(|weight| weight.to(ty));
        if ty.is_float() {
            weights.map(|weight| weight / self.numerator as f64)
        } else {
            weights
        }
    }
}
