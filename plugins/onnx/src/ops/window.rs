//! The attributes that say how a window moves, which convolutions and pools share.

use super::prelude::*;
use crate::build::Slide;

/// A list with `count` entries, none below `least`, which is also the default.
pub fn amounts(n: &Node, name: &str, count: usize, least: i64) -> Result<Vec<i64>> {
    let Some(amounts) = n.ints(name).filter(|it| !it.is_empty()) else {
        return Ok(vec![least; count]);
    };
    ensure!(amounts.len() == count, "'{name}' must have {count} entries");
    let is_valid = amounts
        .iter()
        .all(|amount| (least..1 << 31).contains(amount));
    ensure!(is_valid, "'{name}' cannot be {amounts:?}");
    Ok(amounts.into())
}

pub fn auto_pad(n: &Node) -> Result<&'static str> {
    n.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
}

/// The strides, dilations and stated padding of so many axes.
pub fn stated<'g>(n: &Node<'g>, axes: usize) -> Result<Vec<Slide<'g>>> {
    let (strides, dilations) = (
        amounts(n, "strides", axes, 1)?,
        amounts(n, "dilations", axes, 1)?,
    );
    let pads = match auto_pad(n)? {
        "NOTSET" => amounts(n, "pads", 2 * axes, 0)?,
        _ => vec![0; 2 * axes],
    };
    let slide = |axis: usize| Slide {
        stride: strides[axis],
        dilation: dilations[axis],
        spread: 1,
        padding: [pads[axis], pads[axes + axis]].map(|amount| n.b.dim(amount)),
    };
    Ok((0..axes).map(slide).collect())
}

/// How a window of these sizes moves over the last axes of `x`, with the padding of `auto_pad`.
pub fn slides<'g>(n: &Node<'g>, x: Tensor<'g>, window: &[Dim<'g>]) -> Result<Vec<Slide<'g>>> {
    let (mut slides, mode) = (stated(n, window.len())?, auto_pad(n)?);
    if mode.starts_with("SAME") {
        let sizes = &x.shape()[x.rank() - window.len()..];
        for ((slide, &size), &window) in slides.iter_mut().zip(sizes).zip(window) {
            let last = (size.ceil_div(slide.stride) - 1) * slide.stride;
            slide.padding = halves(
                (last + slide.span(window) - size).max(0),
                mode == "SAME_UPPER",
            );
        }
    }
    Ok(slides)
}

/// Padding for both ends, of which the larger comes last or first.
pub fn halves(total: Dim, larger_last: bool) -> [Dim; 2] {
    let half = total.floor_div(2);
    if larger_last {
        [half, total - half]
    } else {
        [total - half, half]
    }
}
