//! Pooling: a reduction over each window of the padded input, whose padding is the reduction's
//! identity.

use super::reduce::{converted, over_last_loops};
use super::window::{Sliding, Window};
use crate::lowering::Lowering;
use crate::scalar::{Extreme, add_zero_point, apply_scale, widened, working_type};
use tenon_plugin::ir::{Generic, Size, Tensors, static_sizes};
use tenon_plugin::mlir::{AffineMap, Result, Scalar, Value};

pub fn maximum(l: &Lowering) -> Result<Value> {
    let (b, input, maximum) = (l.b, l.operand_of_rank(0, 4)?, Extreme::maximum(l));
    let element = input.ty().element();
    // A float of under 16 bits may have no infinity to be padded with.
    let input = if element.bits() < Some(16) {
        converted(b, input, working_type(element))
    } else {
        input
    };
    let (fill, initial) = (
        maximum.identity(b, input.ty().element()),
        maximum.identity(b, working_type(element)),
    );
    let maxima = over_windows(l, &read_window(l)?, input, fill, initial)?.build(b, |x, maxima| {
        vec![
            maximum
                .accumulate(b.scalar(maxima[0]), widened(b.scalar(x[0])))
                .value,
        ]
    });
    Ok(converted(b, maxima[0], element))
}

/// The padding does not count, so the divisor depends on the window's place.
pub fn average(l: &Lowering) -> Result<Value> {
    let (b, input, window) = (l.b, l.operand_of_rank(0, 4)?, read_window(l)?);
    l.require_same_element(&l.op.operands())?;
    let element = input.ty().element();
    let sum_type = match element.bits() {
        _ if element.is_float() => working_type(element),
        Some(..32) => b.int(32),
        Some(32) => b.int(64),
        _ => return Err(l.unsupported(format!("on {element}"))),
    };
    let sums = over_windows(
        l,
        &window,
        input,
        l.zero_of(element)?,
        b.int_of(sum_type, 0),
    )?
    .build(b, |x, sums| {
        vec![(b.scalar(sums[0]) + b.scalar(x[0]).to(sum_type)).value]
    });

    let (input_zero, output_zero) = (
        l.only_element(l.op.operand(1))?,
        l.only_element(l.op.operand(2))?,
    );
    let input_sizes = b.sizes(input);
    Ok(b.map(&sums, element, |sum| {
        let [rows, columns] =
            [1, 2].map(|dim| taps_inside(l, &window.0[dim - 1], dim, input_sizes[dim]));
        let (sum, count) = (
            b.scalar(sum[0]),
            rows.times(b, columns).scalar(b).to(b.int(32)),
        );
        if element.is_float() {
            return (sum / count.to(sum_type)).to(element).value;
        }
        let centered_sum = sum - count.to(sum_type) * input_zero.to(sum_type);
        add_zero_point(
            divide_by_scaling(centered_sum, count).to(sum_type),
            output_zero,
            element,
        )
        .value
    }))
}

fn read_window(l: &Lowering) -> Result<Window> {
    let taps = l.numbers("kernel", 1)?;
    // The number of a window's taps is computed in an `i32`.
    l.at_most(
        taps[0].saturating_mul(taps[1]).into(),
        i64::from(i32::MAX).into(),
        "{0} taps are over the limit of {1}",
    )?;
    let window = Window::read(l, &static_sizes(&taps))?;
    for sliding in &window.0 {
        let padding = sliding.pad_before.max(sliding.pad_after);
        l.at_most(
            padding.into(),
            sliding.taps.minus(l.b, 1),
            "a padding of {0} leaves a window empty; {1} is the most",
        )?;
    }
    Ok(window)
}

/// The loops are the result's four dimensions, and then the window's two.
fn over_windows(
    l: &Lowering,
    window: &Window,
    input: Value,
    fill: Scalar,
    initial: Scalar,
) -> Result<Generic> {
    let b = l.b;
    let mut sizes = window.positions(l, input)?;
    sizes.push(b.size(input, 3));
    let padded = (
        window.pad(l, input, fill),
        AffineMap::new(6, window.input_index(4, 3)),
    );
    // It is never read, and only gives the window's loops their sizes.
    let taps: Vec<_> = window.0.iter().map(|sliding| sliding.taps).collect();
    let extent = (b.empty(b.bool(), &taps), AffineMap::select(6, 4..6));
    Ok(over_last_loops(b, vec![padded, extent], initial, &sizes))
}

/// How many taps lie on the input, for the window at the current step of the loop `dim`.
fn taps_inside(l: &Lowering, sliding: &Sliding, dim: usize, input_size: Size) -> Size {
    if sliding.pad_before == 0 && sliding.pad_after == 0 {
        return sliding.taps;
    }
    let b = l.b;
    let start = b.loop_index(dim) * sliding.stride - sliding.pad_before;
    ((start + sliding.taps.scalar(b)).min(input_size.scalar(b)) - start.max(0)).into()
}

/// `sum / count` as the specification rounds it: with `2^k` the least power of two from `count` up,
/// it multiplies by `(2^30 + 1) * 2^k / count` and shifts by `30 + k`.
fn divide_by_scaling<'b>(sum: Scalar<'b>, count: Scalar<'b>) -> Scalar<'b> {
    let wide = sum.b.int(64);
    let k = (32 - (count - 1).leading_zeros()).to(wide);
    let multiplier = (((1 << 30) + 1) << k) / count.to(wide);
    // It is under 2^31, and a product of two 32-bit numbers is one instruction.
    apply_scale(sum, multiplier.to(count.ty()), k + 30, false)
}
