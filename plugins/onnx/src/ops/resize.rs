//! `Resize` and `Upsample`, one axis at a time.
//!
//! Each element of the result has a place in the input. It is the element nearest to that, or a sum
//! of those around it, which are called taps. Places are computed in `f32`, as ONNX Runtime does,
//! so that ties go the same way.

use super::creation::reals_of;
use super::prelude::*;

const TRANSFORMATIONS: [&str; 7] = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];
const ROUNDINGS: [&str; 4] = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"];

/// One axis that is resized.
#[derive(Clone, Copy)]
struct Axis<'g> {
    position: usize,
    from: Dim<'g>,
    to: Dim<'g>,
    /// An `f32`. It is `to / from` unless the model gives it.
    scale: Tensor<'g>,
    is_scale_given: bool,
    /// The ends of the region of interest, as fractions of the axis.
    region: [Tensor<'g>; 2],
}

pub fn resize<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let input = n.input(0)?;
    let mode = n.choice("mode", &["nearest", "linear", "bilinear", "cubic"])?;
    let transformation = match is_early(n) {
        true => "asymmetric",
        false => n.choice("coordinate_transformation_mode", &TRANSFORMATIONS)?,
    };
    let mut x = match input.element() {
        _ if mode == "nearest" => input,
        element if element.is_float() => input.widened(),
        element => input.to(if element.bits() < 32 { F32 } else { F64 }),
    };
    let mut is_outside = n.b.scalar(I1, 0.0);
    for axis in axes(n, input)? {
        let moves = matches!(
            transformation,
            "tf_crop_and_resize" | "tf_half_pixel_for_nn"
        );
        if axis.scale.is_all(1.0) && !moves {
            continue;
        }
        let places = axis.places(transformation);
        if transformation == "tf_crop_and_resize" {
            is_outside = is_outside
                | (places.lt(0) | places.gt(axis.from - 1)).along(axis.position, x.rank());
        }
        x = match mode {
            "nearest" => axis.nearest(n, x, places, transformation)?,
            _ => axis.interpolate(n, x, places, mode == "cubic"),
        };
    }
    x = is_outside.select(x.like(n.real_or("extrapolation_value", 0.0)), x);
    let rounds = mode != "nearest" && !input.element().is_float();
    Ok(if rounds { x.round() } else { x }.to(input.element()))
}

/// Whether the node has only scales, and one way to place them.
fn is_early(n: &Node) -> bool {
    n.op_type == "Upsample" || n.opset < 11
}

fn axes<'g>(n: &Node<'g>, x: Tensor<'g>) -> Result<Vec<Axis<'g>>> {
    let b = n.b;
    let positions = match n.ints("axes") {
        Some(axes) => axes_in(axes, x.rank())?,
        None => (0..x.rank()).collect(),
    };
    // An empty list counts as left out.
    let list = |list: Option<Tensor<'g>>, length: usize| {
        list.filter(|list| !list.count().is(0))
            .map(|list| list.reshape(&b.dims(&[length as i64])))
    };
    let count = positions.len();
    let (region, scales) = match n.reals("scales") {
        Some(scales) => (None, Some(reals_of(n, scales)?)),
        None if is_early(n) => (None, n.optional(1)),
        None => (n.optional(1), n.optional(2)),
    };
    let crops = n.text("coordinate_transformation_mode").as_deref() == Some("tf_crop_and_resize");
    let (region, scales) = (
        list(region.filter(|_| crops), 2 * count),
        list(scales, count),
    );
    let sizes = list(n.optional(3), count).map(sizes_in).transpose()?;
    ensure!(
        scales.is_some() != sizes.is_some(),
        "it needs either scales or sizes"
    );

    let real = |size: Dim<'g>| size.to_tensor().to(F32);
    let axis = |(at, &position): (usize, &usize)| {
        let from = x.size(position);
        let (to, scale) = match (scales, &sizes) {
            (Some(scales), _) => {
                let scale = scales.at(0, at as i64).to(F32);
                b.require(scale.gt(0), "a scale must be positive", &[]);
                (scaled(from, scale), scale)
            }
            (_, sizes) => {
                let to = sizes.as_ref().map_or(from, |sizes| sizes[at].as_size());
                (
                    to,
                    to.divided_exactly(from)
                        .map_or_else(|| real(to) / real(from), real),
                )
            }
        };
        let end = |end: usize| match region {
            Some(region) => region.at(0, (end * count + at) as i64).to(F32),
            None => b.scalar(F32, end as f64),
        };
        let (is_scale_given, region) = (scales.is_some(), [end(0), end(1)]);
        Axis {
            position,
            from,
            to,
            scale,
            is_scale_given,
            region,
        }
    };
    let mut axes: Vec<_> = positions.iter().enumerate().map(axis).collect();

    let policy = n.choice(
        "keep_aspect_ratio_policy",
        &["stretch", "not_larger", "not_smaller"],
    )?;
    let pick = if policy == "not_larger" {
        "minimum"
    } else {
        "maximum"
    };
    let common = axes
        .iter()
        .map(|axis| axis.scale)
        .reduce(|all, it| all.zip(pick, it));
    if let Some(scale) = common.filter(|_| policy != "stretch" && sizes.is_some()) {
        for axis in &mut axes {
            (axis.to, axis.scale) = ((scale * axis.from + 0.5).floor().to_dim().as_size(), scale);
        }
    }
    Ok(axes)
}

/// `⌊size * scale⌋`, which stays a polynomial for the usual scales.
fn scaled<'g>(size: Dim<'g>, scale: Tensor<'g>) -> Dim<'g> {
    let is_whole = |factor: f64| factor.fract() == 0.0 && (1.0..=1024.0).contains(&factor);
    match scale.as_reals().as_deref() {
        Some(&[scale]) if is_whole(scale) => size * scale as i64,
        Some(&[scale]) if is_whole(1.0 / scale) => size.floor_div((1.0 / scale) as i64),
        _ => (scale * size).floor().to_dim().as_size(),
    }
}

impl<'g> Axis<'g> {
    /// Where in the input each element of the result lies.
    fn places(self, transformation: &str) -> Tensor<'g> {
        let (b, scale) = (self.scale.builder(), self.scale);
        let (steps, [from, to]) = (
            b.iota(self.to).to(F32),
            [self.from, self.to].map(|it| scale.like(it)),
        );
        let centred = || (steps + 0.5) / scale - 0.5;
        match transformation {
            "half_pixel" => centred(),
            "half_pixel_symmetric" => centred() + from / 2 * (1.0 - to / (from * scale)),
            "pytorch_half_pixel" => to.gt(1).select(centred(), 0),
            "asymmetric" => steps / scale,
            "tf_half_pixel_for_nn" => (steps + 0.5) / scale,
            "align_corners" => {
                if self.is_scale_given && self.to.divided_exactly(self.from).is_none() {
                    let message = "with align_corners, a scale must give a whole size, since \
                                   ONNX's reference and ONNX Runtime differ otherwise: give the \
                                   sizes";
                    b.require((from * scale).eq(to), message, &[]);
                }
                to.gt(1).select(steps * (from - 1) / (to - 1), 0)
            }
            _ => {
                let [start, end] = self.region;
                let spread = start * (from - 1) + steps * (end - start) * (from - 1) / (to - 1);
                to.gt(1).select(spread, (start + end) * 0.5 * (from - 1))
            }
        }
    }

    fn nearest(
        self,
        n: &Node<'g>,
        x: Tensor<'g>,
        places: Tensor<'g>,
        transformation: &str,
    ) -> Result<Tensor<'g>> {
        let rounding = if is_early(n) {
            "early"
        } else {
            n.choice("nearest_mode", &ROUNDINGS)?
        };
        let repeats = match transformation {
            "asymmetric" => matches!(rounding, "floor" | "early"),
            "half_pixel" | "pytorch_half_pixel" => rounding.starts_with("round"),
            _ => false,
        };
        if let Some(&[scale]) = self.scale.as_reals().as_deref()
            && repeats
            && scale >= 1.0
            && scale.fract() == 0.0
            && self.to == self.from * scale as i64
        {
            return Ok(x.repeat_each(self.position, scale as i64));
        }
        let (below, above) = (places.floor(), places.ceil());
        let picks = match rounding {
            "round_prefer_floor" => (places - below).le(0.5).select(below, above),
            "round_prefer_ceil" => (places - below).lt(0.5).select(below, above),
            "floor" => below,
            "ceil" => above,
            _ => self.scale.lt(1).select(above, below),
        };
        Ok(x.take(self.position, picks.to(I64)))
    }

    fn interpolate(
        self,
        n: &Node<'g>,
        x: Tensor<'g>,
        places: Tensor<'g>,
        is_cubic: bool,
    ) -> Tensor<'g> {
        let (b, radius) = (n.b, if is_cubic { 2.0 } else { 1.0 });
        // Against aliasing, the filter is stretched by as much as the axis shrinks.
        let squeeze = if n.flag("antialias") {
            self.scale.min(1)
        } else {
            self.scale.like(1)
        };
        let reach = (radius / squeeze).ceil().to_dim().as_size();
        let taps = places.floor().unsqueeze(1) + (b.iota(reach * 2) - (reach - 1)).to(F32);
        let distances = ((taps - places.unsqueeze(1)) * squeeze).abs();
        let mut weights = match is_cubic {
            true => cubic(distances, n.real_or("cubic_coeff_a", -0.75)),
            false => (1.0 - distances).max(0),
        };
        if n.flag("exclude_outside") {
            weights = (taps.ge(0) & taps.lt(self.from)).select(weights, 0);
        }
        if n.flag("exclude_outside") || n.flag("antialias") {
            weights = weights / weights.reduce_keeping(Combiner::Add, &[1]);
        }
        let (axis, taps, weights) = (self.position, taps.to(I64), weights.to(x.element()));
        let term = |taps: Tensor<'g>, weights: Tensor<'g>| {
            let values = x.take(axis, taps);
            weigh(values, weights.along(axis, values.rank()))
        };
        match reach.as_int() {
            Some(reach @ 1..=2) => {
                let tap = |at: i64| term(taps.at(1, at), weights.at(1, at));
                (1..2 * reach).fold(tap(0), |sum, at| sum + tap(at))
            }
            _ => term(taps, weights).reduce(Combiner::Add, &[axis + 1]),
        }
    }
}

/// The product, where a tap with no weight counts for nothing even if it is infinite.
pub fn weigh<'g>(values: Tensor<'g>, weights: Tensor<'g>) -> Tensor<'g> {
    weights.eq(0).select(values.like(0), values * weights)
}

/// The weight of a tap at this distance, by Keys's cubic convolution with the parameter `a`.
pub fn cubic(distance: Tensor, a: f64) -> Tensor {
    let near = (distance * (a + 2.0) - (a + 3.0)) * distance * distance + 1;
    let far = (distance - 1) * (distance - 2) * (distance - 2) * a;
    distance
        .le(1)
        .select(near, distance.ge(2).select(distance.like(0), far))
}
