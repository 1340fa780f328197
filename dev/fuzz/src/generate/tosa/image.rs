//! Rules for ops on images `[batch, height, width, channels]`: convolutions, pooling and resizing.

use super::Operand::{self, Data};
use super::centred;
use super::elementwise::extreme;
use super::scaling::Scale;
use crate::element::{Element, I8, I32};
use crate::generate::Generator;
use crate::program::array_attribute;
use crate::reference::{
    Array, Axis, Binary, Convolution, Fold, Latitude, Real, Value, for_each_tap,
};
use crate::tensor::Tensor;

/// A bias of integers is below this, so that no sum overflows.
const MAX_BIAS: i128 = 1 << 20;

/// A plain or a depthwise convolution.
pub fn convolution(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let x = (x.element == I8 || x.element.is_float()).then(|| g.with_rank(x, 4))?;
    let axes = [1, 2].map(|dim| {
        let dilation = g.pick(&[1, 1, 1, 2]);
        g.exact_axis(x.shape[dim], dilation)
    });
    let [Some(rows), Some(columns)] = axes else {
        return None;
    };
    let (channels, axes) = (x.shape[3], vec![rows, columns]);
    let attributes = vec![
        padding("pad", &axes),
        pair("stride", &axes, |axis| axis.stride),
        pair("dilation", &axes, |axis| axis.dilation),
    ];
    if g.rng.bool() {
        let shape = [
            g.size_beside(x.count() / channels),
            rows.size,
            columns.size,
            channels,
        ];
        return g.tosa_convolve("conv2d", &x, &shape, attributes, axes, Array::clone);
    }
    let shape = [rows.size, columns.size, channels, g.pick(&[1, 1, 2, 3])];
    g.tosa_convolve(
        "depthwise_conv2d",
        &x,
        &shape,
        attributes,
        axes,
        move |weights| {
            weights.transposed(&[2, 3, 0, 1]).reshaped(&[
                shape[2] * shape[3],
                shape[0],
                shape[1],
                1,
            ])
        },
    )
}

/// Each pixel adds the weights to the result, `stride` apart. That is a convolution, with the
/// weights reversed, of the input spread out by the stride.
pub fn transposed_convolution(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let x = (x.element == I8 || x.element.is_float()).then(|| g.with_rank(x, 4))?;
    let (mut axes, mut output_padding) = (Vec::new(), Vec::new());
    for _ in 0..2 {
        let (size, stride) = (g.pick(&[1, 2, 3, 4]), g.pick(&[1, 2, 2, 3]));
        let added = [(); 2].map(|()| g.pick(&[0, 0, 1, -1]).max(1 - size));
        axes.push(Axis {
            size: size as usize,
            base_dilation: stride,
            padding: added.map(|added| size - 1 + added),
            ..Axis::UNIT
        });
        output_padding.extend(added);
    }
    let attributes = vec![
        array_attribute("out_pad", &output_padding),
        pair("stride", &axes, |axis| axis.base_dilation),
    ];
    let shape = [
        g.size_beside(4 * x.count() / x.shape[3]),
        axes[0].size,
        axes[1].size,
        x.shape[3],
    ];
    g.tosa_convolve(
        "transpose_conv2d",
        &x,
        &shape,
        attributes,
        axes,
        |weights| weights.reversed(&[1, 2]),
    )
}

/// The largest or the mean of each window. Padding takes no part in either.
pub fn pool(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let (x, element) = (
        (x.element != Element::Bool && x.element != I32).then(|| g.with_rank(x, 4))?,
        x.element,
    );
    let axes = [
        Axis::UNIT,
        g.exact_axis(x.shape[1], 1)?,
        g.exact_axis(x.shape[2], 1)?,
        Axis::UNIT,
    ];
    let shape = (0..4)
        .map(|dim| axes[dim].positions(x.shape[dim]))
        .collect::<Option<Vec<_>>>()?;
    let space = &axes[1..3];
    // Each window must hold a pixel.
    if space.iter().any(|axis| {
        axis.padding
            .iter()
            .any(|&padding| padding >= axis.size as isize)
    }) {
        return None;
    }
    let mut attributes = vec![
        pair("kernel", space, |axis| axis.size),
        pair("stride", space, |axis| axis.stride),
        padding("pad", space),
    ];
    let result = g.tensor(&shape, element);
    let pooled = move |input: &Array, combine: &dyn Fn(Vec<Value>) -> Value| {
        Array::tabulate(&shape, element, |position| {
            let mut window = Vec::new();
            for_each_tap(&axes, &input.shape, position, |offset| {
                window.extend(offset.map(|offset| input.values[offset]))
            });
            combine(window)
        })
    };
    if g.rng.bool() {
        let (ignores_nan, nan_mode) = g.nan_mode(element);
        attributes.push(nan_mode);
        let x = g.maybe_masked(&x, Binary::Maximum);
        return Some(g.tosa(
            "max_pool2d",
            &[Data(&x)],
            &attributes,
            result,
            move |operands, latitude| {
                let op = extreme(Binary::Maximum, ignores_nan);
                pooled(&operands[0], &|window| {
                    Fold::new(op, element, latitude)
                        .of(window)
                        .with_either_zero()
                })
            },
        ));
    }
    let (accumulator, [input_zero, output_zero]) = (
        g.accumulator(element).unwrap_or(I32),
        [(); 2].map(|()| g.zero_point(element)),
    );
    attributes.push(format!("acc_type = {accumulator}"));
    let operands = [
        Data(&x),
        Operand::number(element, input_zero),
        Operand::number(element, output_zero),
    ];
    Some(g.tosa(
        "avg_pool2d",
        &operands,
        &attributes,
        result,
        move |operands, latitude| {
            pooled(&centred(&operands[0], input_zero), &|window| {
                let count = window.len();
                match Fold::new(Binary::Add, accumulator, latitude).of(window) {
                    Value::Real(sum) => {
                        Value::from(sum.over(Real::exactly(count as f64))).converted(element)
                    }
                    sum => sum
                        .integer()
                        .map(|sum| element.saturate(Scale::reciprocal(count).of(sum) + output_zero))
                        .into(),
                }
            })
        },
    ))
}

/// Output position `o` lies at `(o * denominator + offset) / numerator` of the input.
#[derive(Clone, Copy)]
struct Sampling {
    numerator: isize,
    denominator: isize,
    offset: isize,
    border: isize,
    input_size: usize,
    output_size: usize,
}

impl Sampling {
    fn draw(g: &mut Generator, input_size: usize) -> Option<Self> {
        let (numerator, denominator) = g.pick(&[
            (1, 1),
            (2, 1),
            (4, 2),
            (4, 2),
            (3, 2),
            (6, 2),
            (2, 4),
            (5, 3),
        ]);
        let offset = g.pick(&[0, 0, -1, -1, 1, -numerator]);
        let span = (input_size as isize - 1) * numerator - offset;
        // The border is below the numerator, and makes the span a multiple of the denominator.
        let nearest_border = g.pick(&[0, numerator - 1, (-offset).min(numerator - 1)]);
        let border = nearest_border - (span + nearest_border).rem_euclid(denominator);
        let output_size = usize::try_from(span + border).ok()? / denominator as usize + 1;
        Some(Self {
            numerator,
            denominator,
            offset,
            border,
            input_size,
            output_size,
        })
    }

    /// The two input positions around an output position, with their weights, which add up to the
    /// numerator.
    fn neighbours(self, position: usize) -> [(usize, isize); 2] {
        let scaled = position as isize * self.denominator + self.offset;
        let (before, remainder) = (
            scaled.div_euclid(self.numerator),
            scaled.rem_euclid(self.numerator),
        );
        let inside = |at: isize| at.clamp(0, self.input_size as isize - 1) as usize;
        [
            (inside(before), self.numerator - remainder),
            (inside(before + 1), remainder),
        ]
    }

    fn nearest(self, position: usize) -> usize {
        let [(before, before_weight), (after, after_weight)] = self.neighbours(position);
        if after_weight >= before_weight {
            after
        } else {
            before
        }
    }
}

/// Bilinear resizing of `i8` leaves the result multiplied by both numerators, in `i32`.
pub fn resize(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let x = (x.element == I8 || x.element.is_float()).then(|| g.with_rank(x, 4))?;
    let (rows, columns) = (
        Sampling::draw(g, x.shape[1])?,
        Sampling::draw(g, x.shape[2])?,
    );
    let (shape, is_bilinear) = (
        [
            x.shape[0],
            rows.output_size,
            columns.output_size,
            x.shape[3],
        ],
        g.rng.bool(),
    );
    let element = if is_bilinear && x.element == I8 {
        I32
    } else {
        x.element
    };
    let operands = [
        Data(&x),
        Operand::Shape(vec![
            rows.numerator,
            rows.denominator,
            columns.numerator,
            columns.denominator,
        ]),
        Operand::Shape(vec![rows.offset, columns.offset]),
        Operand::Shape(vec![rows.border, columns.border]),
    ];
    let mode = format!(
        "mode = {}",
        if is_bilinear {
            "BILINEAR"
        } else {
            "NEAREST_NEIGHBOR"
        }
    );
    // The specification allows no larger images.
    let result = shape
        .iter()
        .chain(&x.shape)
        .all(|&size| size < 16_384)
        .then(|| g.tensor(&shape, element))?;
    Some(g.tosa(
        "resize",
        &operands,
        &[mode],
        result,
        move |operands, latitude| {
            Array::tabulate(&shape, element, |index| {
                let pixel =
                    |row, column| operands[0].at(|dim| [index[0], row, column, index[3]][dim]);
                if !is_bilinear {
                    return pixel(rows.nearest(index[1]), columns.nearest(index[2]));
                }
                let corners = rows.neighbours(index[1]).map(|(row, row_weight)| {
                    columns.neighbours(index[2]).map(|(column, column_weight)| {
                        (pixel(row, column), row_weight * column_weight)
                    })
                });
                interpolated(corners.as_flattened(), element, latitude)
            })
        },
    ))
}

/// The sum of pixels times their weights. For floats, the weights are first divided by their total.
fn interpolated(corners: &[(Value, isize)], element: Element, latitude: Latitude) -> Value {
    let mut sum = Fold::new(Binary::Add, element, latitude);
    let Some(format) = element.format() else {
        corners
            .iter()
            .for_each(|&(pixel, weight)| sum.push_product(pixel, Value::Integer(weight as i128)));
        return sum.result();
    };
    // Whether a pixel of no weight is left out or multiplied is open, and so is what its infinity
    // does.
    if !corners.iter().all(|(pixel, _)| pixel.real().is_finite()) {
        return Value::any(element);
    }
    // A weight is a product of two fractions or their complements, each of which is rounded.
    let (total, error) = (
        corners.iter().map(|(_, weight)| weight).sum::<isize>() as f64,
        4.0 * format.unit_roundoff(),
    );
    for &(pixel, weight) in corners {
        let weight = weight as f64 / total;
        sum.push_product(
            pixel,
            Real::between((weight - error).max(0.0), weight + error).into(),
        );
    }
    sum.result()
}

fn pair(name: &str, axes: &[Axis], field: fn(&Axis) -> usize) -> String {
    array_attribute(name, &axes.iter().map(field).collect::<Vec<_>>())
}

fn padding(name: &str, axes: &[Axis]) -> String {
    array_attribute(
        name,
        &axes
            .iter()
            .flat_map(|axis| axis.padding)
            .collect::<Vec<_>>(),
    )
}

impl Generator {
    /// An axis whose last window ends where the padded input does, as TOSA demands.
    fn exact_axis(&mut self, input_size: usize, dilation: usize) -> Option<Axis> {
        let size = self.pick(&[1, 1, 2, 3, 3, 5]);
        let padding = [(); 2].map(|()| self.below(size.max(2)) as isize);
        let axis = Axis {
            size,
            dilation,
            padding,
            ..Axis::UNIT
        };
        let (travel, stride) = (axis.travel(input_size)?, self.pick(&[1, 1, 2, 2, 3]));
        Some(Axis {
            stride: if travel.is_multiple_of(stride) {
                stride
            } else {
                1
            },
            ..axis
        })
    }

    /// `arranged` gives the weights as [`Convolution`] takes them.
    fn tosa_convolve(
        &mut self,
        name: &str,
        x: &Tensor,
        weights_shape: &[usize],
        mut attributes: Vec<String>,
        axes: Vec<Axis>,
        arranged: impl Fn(&Array) -> Array + 'static,
    ) -> Option<Tensor> {
        let arranged_shape = arranged(&Array::filled(weights_shape, I8, Value::AnyInteger)).shape;
        let (outputs, depth) = (
            arranged_shape[0],
            arranged_shape[1..].iter().product::<usize>(),
        );
        let element = if x.element == I8 { I32 } else { x.element };
        let convolution = Convolution {
            axes,
            feature_groups: x.shape[3] / arranged_shape[3],
            batch_groups: 1,
            element,
        };
        let result = self.tensor(&convolution.shape(&x.shape, outputs)?, element);
        if result.count() * depth > self.max_work() || outputs * depth > 4 * self.limit {
            return None;
        }
        let (weights, bias_shape) = (
            self.tosa_operand(weights_shape, x.element),
            [self.pick(&[outputs, outputs, 1])],
        );
        let bias = if element == I32 {
            self.data_between(&bias_shape, I32, -MAX_BIAS, MAX_BIAS)
        } else {
            self.data(&bias_shape, element)
        };
        let (bias, zeros) = (
            self.input_of(bias),
            [(); 2].map(|()| self.zero_point(x.element)),
        );
        attributes.push(format!("acc_type = {}", self.accumulator(x.element)?));
        let [input_zero, weights_zero] = zeros.map(|zero| Operand::number(x.element, zero));
        let operands = [
            Data(x),
            Data(&weights),
            Data(&bias),
            input_zero,
            weights_zero,
        ];
        Some(self.tosa(
            name,
            &operands,
            &attributes,
            result,
            move |operands, latitude| {
                let [input, weights] = [0, 1].map(|side| centred(&operands[side], zeros[side]));
                convolution.evaluate(&input, &arranged(&weights), Some(&operands[2]), latitude)
            },
        ))
    }
}
