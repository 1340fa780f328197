//! Ops that read an image between its pixels, at places that a tensor gives.

use super::convolution::{window_of, with_bias};
use super::prelude::*;
use super::resize::{cubic, weigh};
use super::slicing::reflect;
use super::window;

/// The number of taps is a power with the number of axes as its exponent.
const MAX_AXES: usize = 4;

/// The index of a pixel along one axis, and its weight.
type Tap<'g> = (Tensor<'g>, Tensor<'g>);

/// The pixels on either side of each place, `reach` to a side. `weight` gets their distance.
fn taps_around<'g>(
    places: Tensor<'g>,
    reach: i64,
    weight: impl Fn(Tensor<'g>) -> Tensor<'g>,
) -> Vec<Tap<'g>> {
    let tap = |offset: i64| {
        let pixel = places.floor() + offset;
        (pixel.to(I64), weight((pixel - places).abs()))
    };
    (1 - reach..=reach).map(tap).collect()
}

fn linear_taps(places: Tensor) -> Vec<Tap> {
    taps_around(places, 1, |distance| 1.0 - distance)
}

/// Takes the weight from the taps outside an axis of this size.
fn inside<'g>(taps: Vec<Tap<'g>>, size: Dim<'g>) -> Vec<Tap<'g>> {
    let masked =
        |(index, weight): Tap<'g>| (index, (index.ge(0) & index.lt(size)).select(weight, 0));
    taps.into_iter().map(masked).collect()
}

/// Combines the weighted pixels of an image whose channels come last. `leading` index its first
/// axes, and `taps` the others. An index outside takes the nearest pixel.
fn sample<'g>(
    image: Tensor<'g>,
    leading: &[Tensor<'g>],
    taps: &[Vec<Tap<'g>>],
    combine: &str,
) -> Result<Tensor<'g>> {
    if taps.len() > MAX_AXES {
        unsupported!("an image may have at most {MAX_AXES} axes");
    }
    let mut corners = vec![(leading.to_vec(), image.like(1))];
    for taps in taps {
        let mut longer = Vec::new();
        for (index, product) in corners {
            let extend = |&(at, weight): &Tap<'g>| {
                (
                    [&index[..], &[at]].concat(),
                    product * weight.to(image.element()),
                )
            };
            longer.extend(taps.iter().map(extend));
        }
        corners = longer;
    }
    let term = |(index, weight): &(Vec<_>, Tensor<'g>)| {
        weigh(image.take_points(0, index), weight.unsqueeze(weight.rank()))
    };
    Ok(corners[1..].iter().fold(term(&corners[0]), |all, corner| {
        all.zip(combine, term(corner))
    }))
}

pub fn grid_sample<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.ranked(0, 3..)?;
    let (last, aligns) = (x.rank() - 1, n.flag("align_corners"));
    let grid = n.ranked(1, x.rank()..=x.rank())?.widened();
    grid.size(0).agree(x.size(0));
    grid.size(last).agree(x.rank() as i64 - 2);
    let mode = n.choice(
        "mode",
        &["linear", "bilinear", "nearest", "cubic", "bicubic"],
    )?;
    let padding = n.choice("padding_mode", &["zeros", "border", "reflection"])?;
    let taps_along = |axis: usize| {
        // The grid lists the last axis first, and spans each from -1 to 1.
        let (size, unit) = (x.size(axis), grid.at(last, (last - axis) as i64) + 1);
        let places = if aligns {
            unit / 2 * (size - 1)
        } else {
            (unit * size - 1) / 2
        };
        let fold = |index: Tensor<'g>| match aligns {
            true => reflect(index, size),
            false => {
                let turned = index.modulo(size * 2);
                turned.min(-turned + (size * 2 - 1))
            }
        };
        let taps = match mode {
            "nearest" if padding == "reflection" => {
                let (low, span) = if aligns {
                    (0.0, size - 1)
                } else {
                    (-0.5, size)
                };
                let turned = (places - low).abs().zip("remainder", (span * 2).max(1));
                let folded = turned.min(-turned + span * 2) + low;
                return vec![(folded.round().to(I64), places.like(1))];
            }
            "nearest" => vec![(places.round().to(I64), places.like(1))],
            "cubic" | "bicubic" => taps_around(places, 2, |distance| cubic(distance, -0.75)),
            _ => linear_taps(places),
        };
        match padding {
            "zeros" => inside(taps, size),
            "border" => taps,
            _ => taps
                .into_iter()
                .map(|(index, weight)| (fold(index), weight))
                .collect(),
        }
    };
    let taps: Vec<_> = (2..=last).map(taps_along).collect();
    let image = if x.element().is_float() {
        x.widened()
    } else {
        x.to(F64)
    };
    let samples = n.b.iota(x.size(0)).along(0, last);
    Ok(sample(image.move_axis(1, last), &[samples], &taps, "add")?
        .move_axis(last, 1)
        .to(x.element()))
}

pub fn affine_grid<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (input, shape) = (n.ranked(0, 3..=3)?, sizes_in(n.input(1)?)?);
    ensure!(matches!(shape.len(), 4 | 5), "it needs 4 or 5 sizes");
    let (matrices, axes) = (input.widened(), shape.len() - 2);
    for (size, wanted) in
        matrices
            .shape()
            .into_iter()
            .zip([shape[0], n.b.dim(axes as i64), n.b.dim(axes as i64 + 1)])
    {
        size.agree_or(wanted, "the matrices have a size of {0} in place of {1}");
    }
    let column = |at: usize| {
        matrices
            .at(2, at as i64)
            .regroup(1..1, &vec![n.b.dim(1); axes])
    };
    let term = |axis: usize| {
        let size = shape[2 + axis].as_size();
        let steps = n.b.iota(size).to(matrices.element()) * 2;
        let unit = if n.flag("align_corners") {
            steps / (size - 1).max(1)
        } else {
            (steps + 1) / size
        };
        column(axes - 1 - axis) * (unit - 1).along(1 + axis, axes + 2)
    };
    Ok((0..axes)
        .fold(column(axes), |sum, axis| sum + term(axis))
        .to(input.element()))
}

/// The samples of all regions have the shape `[regions, rows, samples, columns, samples]`.
pub fn roi_align<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, x, regions) = (n.b, n.ranked(0, 4..=4)?, n.ranked(1, 2..=2)?.widened());
    let images = n.ranked(2, 1..=1)?.to(I64);
    images.size(0).agree(regions.size(0));
    regions.size(1).agree(4);
    images.require_within(b.dim(0), x.size(0));
    let is_centred = n.opset >= 16
        && n.choice(
            "coordinate_transformation_mode",
            &["half_pixel", "output_half_pixel"],
        )? == "half_pixel";
    let corner = |column: i64| {
        let scaled = regions.at(1, column).along(0, 5) * n.real_or("spatial_scale", 1.0);
        scaled - if is_centred { 0.5 } else { 0.0 }
    };
    let (mut taps, mut is_sample, mut total) = (Vec::new(), b.scalar(I1, 1.0), regions.like(1));
    for (axis, name, column) in [(1, "output_height", 1), (3, "output_width", 0)] {
        let (bins, size, start) = (
            n.count(name, Some(1))?,
            x.size(2 + axis / 2),
            corner(column),
        );
        let extent = corner(column + 2) - start;
        let width = if is_centred { extent } else { extent.max(1) } / bins;
        let count = match n.int("sampling_ratio") {
            Some(count @ 1..) => width.like(count),
            _ => width.ceil().max(0),
        };
        let most = count
            .flatten()
            .to(I64)
            .reduce(Combiner::Max, &[0])
            .to_dim()
            .max(0);
        let [bin, step] = [(b.dim(bins), axis), (most, axis + 1)]
            .map(|(count, at)| b.iota(count).along(at, 5).to(width.element()));
        let places = start + bin * width + (step + 0.5) * width / count;
        let is_near = places.ge(-1) & places.le(size);
        let masked = |(index, weight)| (index, is_near.select(weight, 0));
        taps.push(
            linear_taps(places.clamp(0, size - 1))
                .into_iter()
                .map(masked)
                .collect(),
        );
        (is_sample, total) = (is_sample & step.lt(count), total * count);
    }
    let (image, images) = (x.widened().move_axis(1, 3), images.along(0, 5));
    let (is_sample, total) = (
        is_sample.unsqueeze(5),
        total.flatten().along(0, 4).to(image.element()),
    );
    let pooled = match n.choice("mode", &["avg", "max"])? {
        "avg" => {
            is_sample
                .select(sample(image, &[images], &taps, "add")?, 0)
                .reduce(Combiner::Add, &[2, 4])
                / total.max(1)
        }
        // ONNX takes the greatest weighted pixel, and not the greatest sample.
        _ => {
            let samples =
                is_sample.select(sample(image, &[images], &taps, "maximum")?, -f64::INFINITY);
            total
                .gt(0)
                .select(samples.reduce(Combiner::Max, &[2, 4]), 0)
        }
    };
    Ok(pooled.move_axis(3, 1).to(x.element()))
}

/// Samples the input under each element of each window, and multiplies that with the kernel.
pub fn deform_conv<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, [x, kernel]) = (n.b, n.take()?);
    let (window, rank) = (window_of(n, x, kernel)?, x.rank());
    let (axes, slides) = (window.len(), window::stated(n, window.len())?);
    let (groups, offset_groups) = (
        n.count("group", Some(1))?,
        n.count("offset_group", Some(1))?,
    );
    let grid: Vec<_> = (0..axes)
        .map(|at| slides[at].positions(x.size(2 + at), window[at]))
        .collect();
    // The samples have the shape `[batch, offset groups, window..., grid...]`.
    let leading = [&[x.size(0), b.dim(offset_groups)][..], &window].concat();
    let offsets = n.ranked(2, rank..=rank)?.widened();
    let offsets = offsets.reshape(&[&leading[..], &[b.dim(axes as i64)], &grid].concat());
    let counter = |size, at| b.iota(size).along(at, 2 + 2 * axes);
    let taps_along = |at: usize| {
        let slide = slides[at];
        let pixels = counter(window[at], 2 + at) * slide.dilation
            + counter(grid[at], 2 + axes + at) * slide.stride;
        let places =
            (pixels - slide.padding[0]).to(offsets.element()) + offsets.at(2 + axes, at as i64);
        inside(linear_taps(places), x.size(2 + at))
    };
    let taps: Vec<_> = (0..axes).map(taps_along).collect();
    let image = x.widened().split(1, offset_groups).move_axis(2, rank);
    let mut samples = sample(
        image,
        &[counter(leading[0], 0), counter(leading[1], 1)],
        &taps,
        "add",
    )?;
    if let Some(mask) = n.optional(4) {
        samples = samples
            * mask
                .widened()
                .reshape(&[&leading[..], &grid, &[b.dim(1)]].concat());
    }

    let columns = samples
        .move_axis(2 + 2 * axes, 2)
        .merge(1..3)
        .split(1, groups);
    let kernel = kernel.widened().split(0, groups);
    let contracted: Vec<_> = (2..3 + axes).map(|axis| [axis; 2]).collect();
    let sums = kernel
        .dot(columns, &[[0, 1]], &contracted, kernel.element())
        .merge(0..2)
        .move_axis(1, 0);
    Ok(with_bias(sums, n.optional_ranked(3, 1..=1)?).to(x.element()))
}
