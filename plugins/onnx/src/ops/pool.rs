//! Pools over windows, over whole images and over regions.

use super::prelude::*;
use super::window;
use crate::build::Slide;

struct Pool<'g> {
    window: Vec<i64>,
    /// With the padding that the node states.
    stated: Vec<Slide<'g>>,
    /// With more at the end, where `ceil_mode` lets the last window stick out.
    slides: Vec<Slide<'g>>,
}

impl<'g> Pool<'g> {
    fn of(n: &Node<'g>, x: Tensor<'g>) -> Result<Self> {
        let window = kernel_shape(n, x)?;
        let stated = window::slides(n, x, &n.b.dims(&window))?;
        let mut slides = stated.clone();
        let mode = window::auto_pad(n)?;
        if n.flag("ceil_mode") && !mode.starts_with("SAME") {
            for (axis, slide) in slides.iter_mut().enumerate() {
                let (end, span) = (
                    x.size(2 + axis) + slide.padding[0],
                    slide.span(n.b.dim(window[axis])),
                );
                // No window may start in the padding at the end.
                let steps = (end + slide.padding[1] - span).ceil_div(slide.stride);
                let steps = steps.if_less(end.ceil_div(slide.stride), steps, steps - 1);
                slide.padding[1] = steps * slide.stride + span - end;
                if mode == "VALID" {
                    let message = "with ceil_mode and VALID, no window may stick out, since ONNX's \
                                   specification drops it and ONNX Runtime keeps it";
                    slide.padding[1].require_at_most(0, message);
                }
            }
        }
        Ok(Self {
            window,
            stated,
            slides,
        })
    }
}

fn kernel_shape(n: &Node, x: Tensor) -> Result<Vec<i64>> {
    ensure!(
        n.attribute("kernel_shape").is_some(),
        "it needs the attribute 'kernel_shape'"
    );
    window::amounts(n, "kernel_shape", x.rank() - 2, 1)
}

pub fn spatial(x: Tensor) -> Vec<usize> {
    (2..x.rank()).collect()
}

pub fn max<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let (b, x) = (n.b, n.ranked(0, 3..)?);
    let Pool { window, slides, .. } = Pool::of(n, x)?;
    if !n.wants(1) {
        return Ok(vec![x.pool(Combiner::Max, &window, &slides)]);
    }
    let shape = x.shape();
    let mut results = x.pool_with_labels(b.iota(x.count()).reshape(&shape), &window, &slides);
    if n.flag("storage_order") {
        let (position, image) = (results[1], b.product(&shape[2..]));
        let moved = |axis: usize| {
            let index = (position / b.product(&shape[axis + 1..])).zip("remainder", shape[axis]);
            index * b.product(&shape[2..axis])
        };
        results[1] = (2..x.rank()).fold(position / image * image, |sum, axis| sum + moved(axis));
    }
    Ok(results)
}

pub fn average<'g>(n: &Node<'g>, x: Tensor<'g>) -> Result<Tensor<'g>> {
    let (b, pool) = (n.b, Pool::of(n, x)?);
    let sums = x.widened().pool(Combiner::Add, &pool.window, &pool.slides);
    // The number of elements in a window is the product of those along each axis.
    let mut count = b.dim(1).to_tensor();
    for (axis, (slide, stated)) in pool.slides.iter().zip(&pool.stated).enumerate() {
        let [before, after] = match n.flag("count_include_pad") {
            true => stated.padding,
            false => [b.dim(0); 2],
        };
        let window = b.dim(pool.window[axis]);
        if slide.padding[0].at_most(before) && slide.padding[1].at_most(after) {
            count = count * window;
            continue;
        }
        if slide.dilation > 1 && n.flag("count_include_pad") {
            let message = "with dilations and count_include_pad, no window may stick out of the \
                           padding, since ONNX's reference and ONNX Runtime then count differently";
            slide.padding[1].require_at_most(after, message);
        }
        let starts = b.iota(sums.size(2 + axis)).unsqueeze(1) * slide.stride - slide.padding[0];
        let places = starts + b.iota(window) * slide.dilation;
        let is_counted = places.ge(-before) & places.lt(x.size(2 + axis) + after);
        count = count
            * is_counted
                .to(I64)
                .reduce(Combiner::Add, &[1])
                .along(2 + axis, x.rank());
    }
    Ok((sums / count.to(sums.element())).to(x.element()))
}

/// The norm of the node's order, where `sum` adds up the powers.
fn norm<'g>(
    n: &Node<'g>,
    x: Tensor<'g>,
    sum: impl FnOnce(Tensor<'g>) -> Tensor<'g>,
) -> Result<Tensor<'g>> {
    let order = n.count("p", Some(2))?;
    Ok(x.widely(|x| sum(x.abs().zip("power", order)).zip("power", 1.0 / order as f64)))
}

pub fn lp<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let x = n.ranked(0, 3..)?;
    let pool = Pool::of(n, x)?;
    norm(n, x, |powers| {
        powers.pool(Combiner::Add, &pool.window, &pool.slides)
    })
}

pub fn global_lp<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    norm(n, n.input(0)?, |powers| {
        powers.reduce_keeping(Combiner::Add, &spatial(powers))
    })
}

pub fn global_average(x: Tensor) -> Tensor {
    x.widely(|x| x.mean(&spatial(x)))
}

pub fn unpool<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, x) = (n.b, n.ranked(0, 3..)?);
    let (window, mut shape) = (kernel_shape(n, x)?, x.shape());
    for (axis, slide) in window::stated(n, window.len())?.into_iter().enumerate() {
        let [before, after] = slide.padding;
        shape[2 + axis] =
            ((shape[2 + axis] - 1) * slide.stride + window[axis] - before - after).as_size();
    }
    if let Some(given) = n.sizes("output_shape", 2)? {
        ensure!(
            given.len() == x.rank(),
            "'output_shape' must have {} sizes",
            x.rank()
        );
        let message = "'output_shape' has {0} where the window gives {1}. ONNX's reference and \
                       ONNX Runtime then read the indices differently, so that is not supported";
        given
            .iter()
            .zip(&shape)
            .for_each(|(size, &own)| _ = size.agree_or(own, message));
    }
    let (count, places) = (b.product(&shape), super::indexing::indices(n, 1)?.flatten());
    places.require_within(b.dim(0), count);
    let zeros = b.zeros(x.element(), &[count]);
    Ok(zeros
        .scatter(1, places.unsqueeze(1), x.flatten(), Combiner::Replace)
        .reshape(&shape))
}

/// The greatest element in each bin of each region, found along one axis and then the other.
pub fn max_of_regions<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, x, regions) = (n.b, n.ranked(0, 4..=4)?, n.ranked(1, 2..=2)?.widened());
    ensure!(
        n.attribute("pooled_shape").is_some(),
        "it needs the attribute 'pooled_shape'"
    );
    let (bins, images) = (
        window::amounts(n, "pooled_shape", 2, 1)?,
        regions.at(1, 0).to(I64),
    );
    regions.size(1).agree(5);
    images.require_within(b.dim(0), x.size(0));
    let corner = |column: i64| {
        let scaled = regions.at(1, column) * n.real_or("spatial_scale", 1.0);
        scaled.map("round_nearest_afz").along(0, 5)
    };
    let (mut pooled, mut has_elements) = (x.take(0, images), b.scalar(I1, 1.0));
    for (bins, column) in bins.into_iter().zip([2, 1]) {
        let start = corner(column);
        let width = (corner(column + 2) - start + 1).max(1) / bins;
        let rows = pooled.move_axis(2, 3).unsqueeze(3);
        let [bin, place] =
            [b.iota(b.dim(bins)).along(3, 5), rows.positions(4)].map(|it| it.to(start.element()));
        let is_inside =
            place.ge((bin * width).floor() + start) & place.lt(((bin + 1) * width).ceil() + start);
        pooled = is_inside
            .select(rows, -f64::INFINITY)
            .reduce(Combiner::Max, &[4]);
        has_elements =
            has_elements.along(0, 4).move_axis(2, 3) & is_inside.reduce(Combiner::Max, &[4]);
    }
    Ok(has_elements.select(pooled, 0))
}
