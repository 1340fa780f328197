//! Moving the elements of a constant, on its bytes.

/// Where the elements of a box lie in a flat array, in elements.
#[derive(Clone, Debug)]
pub struct Layout {
    pub start: i64,
    pub strides: Vec<i64>,
}

impl Layout {
    pub fn row_major(shape: &[i64]) -> Self {
        Self { start: 0, strides: (0..shape.len()).map(|dim| shape[dim + 1..].iter().product()).collect() }
    }
}

/// Copies a box of elements of `size` bytes each.
pub fn copy(shape: &[i64], size: usize, (from, source): (&[u8], &Layout), (to, target): (&mut [u8], &Layout)) {
    // A size that is known when this is compiled makes each copy one move.
    fn elements<const SIZE: usize>(
        shape: &[i64],
        from: &[[u8; SIZE]],
        to: &mut [[u8; SIZE]],
        at: [i64; 2],
        strides: [&[i64]; 2],
    ) {
        let Some((&len, inner)) = shape.split_first() else { return to[at[1] as usize] = from[at[0] as usize] };
        let place = |step: i64| [at[0] + step * strides[0][0], at[1] + step * strides[1][0]];
        if inner.is_empty() {
            (0..len).map(place).for_each(|at| to[at[1] as usize] = from[at[0] as usize]);
        } else {
            (0..len).for_each(|step| elements(inner, from, to, place(step), strides.map(|own| &own[1..])));
        }
    }
    let (at, strides) = ([source.start, target.start], [&source.strides[..], &target.strides[..]]);
    match size {
        1 => elements::<1>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        2 => elements::<2>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        4 => elements::<4>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        8 => elements::<8>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        16 => elements::<16>(shape, from.as_chunks().0, to.as_chunks_mut().0, at, strides),
        _ => unreachable!("no element takes {size} bytes"),
    }
}
