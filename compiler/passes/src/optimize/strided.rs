//! Moving the elements of a constant, on its bytes.

/// Where the elements of a box lie in a flat array, in elements.
#[derive(Clone, Debug)]
pub struct Layout {
    pub start: i64,
    pub strides: Vec<i64>,
}

impl Layout {
    pub fn row_major(shape: &[i64]) -> Self {
        Self {
            start: 0,
            strides: (0..shape.len())
                .map(|dim| shape[dim + 1..].iter().product())
                .collect(),
        }
    }
}

/// A box of so many elements stays in the nearest cache, on both sides, while it is copied.
const SMALL_BOX: i64 = 4096;

/// Copies a box of elements of `size` bytes each.
pub fn copy(
    shape: &[i64],
    size: usize,
    (from, source): (&[u8], &Layout),
    (to, target): (&mut [u8], &Layout),
) {
    let shape = &mut shape.to_vec();
    let at = [source.start, target.start];
    let strides = [&source.strides[..], &target.strides[..]];
    // A size that is known when this is compiled makes each copy one move.
    match size {
        1 => in_halves::<1>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        2 => in_halves::<2>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        4 => in_halves::<4>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        8 => in_halves::<8>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        16 => in_halves::<16>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        _ => unreachable!("no element takes {size} bytes"),
    }
}

/// Halves the longest side until the box is small. Down whole columns of a large matrix, each step
/// would miss the caches.
fn in_halves<const SIZE: usize>(
    shape: &mut [i64],
    from: &[[u8; SIZE]],
    to: &mut [[u8; SIZE]],
    at: [i64; 2],
    strides: [&[i64]; 2],
) {
    let longest = (0..shape.len()).rev().max_by_key(|&dim| shape[dim]);
    let Some(dim) = longest.filter(|_| shape.iter().product::<i64>() > SMALL_BOX) else {
        return elements(shape, from, to, at, strides);
    };
    let whole = shape[dim];
    for (start, len) in [(0, whole / 2), (whole / 2, whole - whole / 2)] {
        shape[dim] = len;
        in_halves(
            shape,
            from,
            to,
            [0, 1].map(|side| at[side] + start * strides[side][dim]),
            strides,
        );
    }
    shape[dim] = whole;
}

fn elements<const SIZE: usize>(
    shape: &[i64],
    from: &[[u8; SIZE]],
    to: &mut [[u8; SIZE]],
    at: [i64; 2],
    strides: [&[i64]; 2],
) {
    let Some((&len, inner)) = shape.split_first() else {
        return to[at[1] as usize] = from[at[0] as usize];
    };
    let place = |step: i64| [at[0] + step * strides[0][0], at[1] + step * strides[1][0]];
    if !inner.is_empty() {
        (0..len).for_each(|step| {
            elements(inner, from, to, place(step), strides.map(|side| &side[1..]))
        });
    } else if len > 0 && strides == [[1]; 2] {
        to[at[1] as usize..][..len as usize]
            .copy_from_slice(&from[at[0] as usize..][..len as usize]);
    } else {
        (0..len)
            .map(place)
            .for_each(|at| to[at[1] as usize] = from[at[0] as usize]);
    }
}

#[cfg(test)]
mod tests {
    use super::{Layout, copy};

    #[test]
    fn a_large_box_is_transposed_or_reversed_in_pieces() {
        let shape = [37, 11, 29];
        let from: Vec<_> = (0..37 * 11 * 29u16).flat_map(u16::to_le_bytes).collect();
        for (start, strides) in [(0, [1, 37, 407]), (36 * 29, [-29, 37 * 29, 1])] {
            let (mut to, source) = (
                vec![0; from.len()],
                Layout {
                    start,
                    strides: strides.into(),
                },
            );
            copy(
                &shape,
                2,
                (&from, &source),
                (&mut to, &Layout::row_major(&shape)),
            );
            let place = |at: i64| {
                start + at / 319 * strides[0] + at / 29 % 11 * strides[1] + at % 29 * strides[2]
            };
            assert!(
                to.into_iter()
                    .eq((0..37 * 11 * 29).flat_map(|at| (place(at) as u16).to_le_bytes()))
            );
        }
    }
}
