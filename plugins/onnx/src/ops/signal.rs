//! Fourier transforms, and the windows and filters that go with them.
//!
//! ONNX keeps a complex number as a last axis of size 2, and a real one as an axis of size 1.

use super::prelude::*;
use std::f64::consts::TAU;

fn to_complex(x: Tensor) -> Result<Tensor> {
    let (x, last) = (x.widened(), x.rank() - 1);
    match x.size(last).as_int() {
        Some(1) => Ok(x.at(last, 0).complex(x.like(0))),
        Some(2) => Ok(x.at(last, 0).complex(x.at(last, 1))),
        Some(size) => invalid!("the last size must be 1 or 2, and is {size}"),
        None => unsupported!("the last size must be known when compiling"),
    }
}

/// The transform along the last axis. One of a dynamic length is a product with its matrix.
fn transform(x: Tensor, is_inverse: bool) -> Tensor {
    let (b, last) = (x.builder(), x.rank() - 1);
    let length = x.size(last);
    if let Some(length) = length.as_int() {
        let kind = if is_inverse { "IFFT" } else { "FFT" };
        return (b.op("fft").operands(&[x]).array("fft_length", [length]))
            .attribute("fft_type", format!("#stablehlo<fft_type {kind}>"))
            .result(x.element(), &x.shape());
    }
    let (steps, real) = (b.iota(length), x.parts()[0].element());
    // Whole turns are dropped while the product is still exact.
    let turns = (steps.unsqueeze(1) * steps)
        .zip("remainder", length)
        .to(real)
        / length;
    let angles = turns * if is_inverse { TAU } else { -TAU };
    let divisor = if is_inverse { length } else { b.dim(1) };
    x.matmul((angles.cos() / divisor).complex(angles.sin() / divisor))
}

pub fn dft<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, input) = (n.b, n.ranked(0, 2..)?);
    let axis = match n.constants("axis input", 2)?.as_deref() {
        Some(&[axis]) => axis,
        _ => n.int("axis").unwrap_or(if n.opset < 20 { 1 } else { -2 }),
    };
    let (axis, last) = (axis_in(axis, input.rank())?, input.rank() - 2);
    ensure!(axis <= last, "the last axis holds the parts of a number");
    let (x, is_inverse, is_half) = (
        to_complex(input)?.move_axis(axis, last),
        n.flag("inverse"),
        n.flag("onesided"),
    );
    let own = if is_half && is_inverse {
        (x.size(last) - 1) * 2
    } else {
        x.size(last)
    };
    let length = n.optional_scalar(1).map_or(own, Tensor::to_dim);
    b.dim(1)
        .require_at_most(length, "a transform cannot have the length {1}");
    let half = length.floor_div(2) + 1;
    let parts = if is_half && is_inverse {
        // The missing half of the spectrum of a real signal is the conjugate of the given one.
        let (steps, mirrored) = (b.iota(length), -b.iota(length) + length);
        let [real, imaginary] = x
            .resize_axis(last, half, 0)
            .take(last, steps.min(mirrored))
            .parts();
        let whole = real.complex(steps.lt(half).select(imaginary, -imaginary));
        vec![transform(whole, true).parts()[0]]
    } else {
        let spectrum = transform(x.resize_axis(last, length, 0), is_inverse);
        spectrum
            .slice(last, 0, if is_half { half } else { length })
            .parts()
            .into()
    };
    Ok(Tensor::stack(&parts, last + 1)
        .move_axis(last, axis)
        .to(input.element()))
}

/// Computed in `f64`. Vocoders take the phase as `atan(imaginary / real)`, and in `f32` the faint bins
/// of a steady signal cancel to exactly 0 / 0.
pub fn stft<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, input, step) = (n.b, n.ranked(0, 2..=3)?, n.scalar(1)?.to_dim());
    let (signal, window) = (input.along(0, 3), n.optional_ranked(2, 1..=1)?);
    let length = match (window, n.optional_scalar(3).map(Tensor::to_dim)) {
        (Some(window), Some(length)) => length.agree_or(
            window.size(0),
            "a frame of {0} does not fit a window of {1}",
        ),
        (Some(window), None) => window.size(0),
        (None, length) => length.unwrap_or(signal.size(1)),
    };
    b.dim(1)
        .require_at_most(step, "a step between frames cannot be {1}");
    b.dim(1)
        .require_at_most(length, "a frame cannot have the length {1}");
    length.require_at_most(
        signal.size(1),
        "a frame of {0} does not fit a signal of {1}",
    );
    let count = ((signal.size(1) - length).floor_div(step) + 1).max(1);
    let frames = signal
        .to(F64)
        .take(1, b.iota(count).unsqueeze(1) * step + b.iota(length));
    let frames = window.map_or(frames, |window| frames * window.to(F64).unsqueeze(1));
    let bins = if n.flag_or_true("onesided") {
        length.floor_div(2) + 1
    } else {
        length
    };
    let spectrum = transform(to_complex(frames)?, false).slice(2, 0, bins);
    Ok(Tensor::stack(&spectrum.parts(), 3).to(input.element()))
}

/// The type of a window or a filter, and the float in which it is computed.
fn output_types(n: &Node) -> Result<(ElementType, ElementType)> {
    let element = n.element("output_datatype")?.unwrap_or(F32);
    Ok((element, if element == F64 { F64 } else { F32 }))
}

/// `a - b cos(θ) + c cos(2θ)`, over one turn.
pub fn window<'g>(n: &Node<'g>, [a, b, c]: [f64; 3]) -> Result<Tensor<'g>> {
    let (size, (element, real)) = (n.scalar(0)?.to_dim().as_size(), output_types(n)?);
    let period = if n.flag_or_true("periodic") {
        size
    } else {
        size - 1
    };
    let angles = n.b.iota(size).to(real) * TAU / period;
    Ok((a - angles.cos() * b + (angles * 2).cos() * c).to(element))
}

pub fn hamming<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    match n.opset {
        ..29 => window(n, [25.0 / 46.0, 21.0 / 46.0, 0.0]),
        _ => window(n, [n.real_or("alpha", 0.54), n.real_or("beta", 0.46), 0.0]),
    }
}

/// Triangles that start, peak and end at bins which are evenly spaced on the mel scale.
pub fn mel_weights<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let [count, length] = [n.scalar(0)?, n.scalar(1)?].map(|size| size.to_dim().as_size());
    let (rate, (element, _)) = (n.scalar(2)?.to(F64), output_types(n)?);
    // The mel is a multiple of this logarithm, and the factor cancels.
    let [low, high] = [n.scalar(3)?, n.scalar(4)?].map(|hertz| (hertz.to(F64) / 700).log1p());
    let [start, peak, end] = [0, 1, 2].map(|offset| {
        let steps = (n.b.iota(count) + offset).to(F64);
        let hertz = (steps * (high - low) / (count + 2) + low).expm1() * 700;
        (hertz * (length + 1) / rate).floor()
    });
    let bins = n.b.iota(length.floor_div(2) + 1).to(F64).unsqueeze(1);
    let slope = bins
        .lt(peak)
        .select((bins - start) / (peak - start), (end - bins) / (end - peak));
    let weights = (bins.gt(start) & bins.lt(end)).select(slope, 0);
    Ok(bins.eq(peak).select(bins.like(1), weights).to(element))
}
