//! The permutation that the row exchanges of an LU factorisation add up to.

use crate::{Argument, Output};
use bytemuck::{cast_slice, cast_slice_mut};
use tenon_module::ElementType;

/// `None` if the tensors do not fit.
pub(crate) fn from_pivots(arguments: &[Argument], results: &mut [Output]) -> Option<()> {
    let ([pivots], [permutations]) = (arguments, results) else {
        return None;
    };
    let ((&exchanges, batch), (&rows, result_batch)) =
        (pivots.shape.split_last()?, permutations.shape.split_last()?);
    let are_integers =
        pivots.element == ElementType::I32 && permutations.element == ElementType::I32;
    if !are_integers || batch != result_batch || exchanges > rows {
        return None;
    } else if permutations.bytes.is_empty() {
        return Some(());
    }
    let (exchanges, rows) = (exchanges as usize, rows as usize);
    let pivots: &[i32] = if pivots.bytes.is_empty() {
        &[]
    } else {
        cast_slice(pivots.bytes)
    };
    for (matrix, permutation) in cast_slice_mut::<_, i32>(permutations.bytes)
        .chunks_mut(rows)
        .enumerate()
    {
        permutation
            .iter_mut()
            .enumerate()
            .for_each(|(row, slot)| *slot = row as i32);
        for (row, &pivot) in pivots[matrix * exchanges..][..exchanges].iter().enumerate() {
            if let Some(other) = usize::try_from(pivot).ok().filter(|&other| other < rows) {
                permutation.swap(row, other);
            }
        }
    }
    Some(())
}
