//! The product of a sparse matrix in compressed rows (CSR) and a dense matrix or vector.
//!
//! The indices are data, so none is trusted: a row's range is cut to the stored entries, and an
//! entry whose column is outside the matrix counts as padding. Each row of the result is summed by
//! one thread, in an order that its length alone decides.

use crate::{Argument, ForEach, Output, share};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::{Complex32, Complex64};
use std::num::Wrapping;
use std::ops::{Add, Mul, Range};
use tenon_module::ElementType;

/// A thread takes rows of about this many multiplications in all, which dwarf the cost of handing
/// them over.
const PIECE: usize = 1 << 16;
/// A row of up to this many entries is one running sum. A longer one is halved, so that its error
/// grows only with the logarithm of its length.
const LONGEST_RUN: usize = 64;
/// Columns of the result that are summed at once, on the stack and within the nearest cache.
const STRIP: usize = 128;

trait Element: Pod + Send + Sync + Add<Output = Self> + Mul<Output = Self> {}

impl<T: Pod + Send + Sync + Add<Output = T> + Mul<Output = T>> Element for T {}

/// `None` if the tensors do not fit.
pub(crate) fn csr_product(
    arguments: &[Argument],
    results: &mut [Output],
    for_each: ForEach,
) -> Option<()> {
    let ([values, row_starts, columns, dense], [result]) = (arguments, results) else {
        return None;
    };
    let ((&rows, width), (_, dense_width)) =
        (result.shape.split_first()?, dense.shape.split_first()?);
    let fits = values.shape.len() == 1
        && columns.shape == values.shape
        && row_starts.shape == [rows.checked_add(1)?]
        && width == dense_width
        && row_starts.element == columns.element
        && [values.element, dense.element] == [result.element; 2];
    let multiply = match columns.element {
        ElementType::I32 => for_element::<i32>(result.element)?,
        ElementType::I64 => for_element::<i64>(result.element)?,
        _ => return None,
    };
    if !fits {
        return None;
    } else if [values.bytes, dense.bytes, result.bytes]
        .iter()
        .any(|bytes| bytes.is_empty())
    {
        result.bytes.fill(0);
    } else {
        multiply(
            [values, row_starts, columns, dense].map(|tensor| tensor.bytes),
            result.bytes,
            for_each,
        );
    }
    Some(())
}

type Multiply = fn([&[u8]; 4], &mut [u8], ForEach);

fn for_element<Index: Pod + Sync + Into<i64>>(element: ElementType) -> Option<Multiply> {
    Some(match element {
        ElementType::I32 => multiply::<Wrapping<i32>, Index>,
        ElementType::I64 => multiply::<Wrapping<i64>, Index>,
        ElementType::F32 => multiply::<f32, Index>,
        ElementType::F64 => multiply::<f64, Index>,
        ElementType::ComplexF32 => multiply::<Complex32, Index>,
        ElementType::ComplexF64 => multiply::<Complex64, Index>,
        _ => return None,
    })
}

fn multiply<T: Element, Index: Pod + Sync + Into<i64>>(
    arguments: [&[u8]; 4],
    result: &mut [u8],
    for_each: ForEach,
) {
    let [values, row_starts, columns, dense] = arguments;
    let (row_starts, result) = (
        cast_slice::<_, Index>(row_starts),
        cast_slice_mut::<_, T>(result),
    );
    let (rows, dense) = (row_starts.len() - 1, cast_slice::<_, T>(dense));
    let width = result.len() / rows;
    let product = Product::<T, Index> {
        values: cast_slice(values),
        columns: cast_slice(columns),
        dense,
        dense_rows: dense.len() / width,
        width,
    };
    let entries = product.values.len();
    let start_of = |row: usize| row_starts[row].into().clamp(0, entries as i64) as usize;
    let rows_in_piece = (PIECE / (entries / rows + 1).saturating_mul(width)).max(1);
    share(
        for_each,
        result.chunks_mut(rows_in_piece * width).enumerate(),
        |(piece, result)| {
            for (row, sums) in (piece * rows_in_piece..).zip(result.chunks_mut(width)) {
                let entries = start_of(row)..start_of(row + 1).max(start_of(row));
                for (strip, sums) in sums.chunks_mut(STRIP).enumerate() {
                    product.sum(entries.clone(), strip * STRIP, sums);
                }
            }
        },
    );
}

struct Product<'a, T, Index> {
    values: &'a [T],
    columns: &'a [Index],
    dense: &'a [T],
    dense_rows: usize,
    /// The columns of `dense`, and of the result.
    width: usize,
}

impl<T: Element, Index: Pod + Into<i64>> Product<'_, T, Index> {
    /// Sets `sums` to what some entries of a row give in the result's columns from `first_column`
    /// on.
    #[inline]
    fn sum(&self, entries: Range<usize>, first_column: usize, sums: &mut [T]) {
        if entries.len() > LONGEST_RUN {
            return self.sum_halves(entries, first_column, sums);
        }
        let terms = self.values[entries.clone()]
            .iter()
            .zip(&self.columns[entries])
            .filter_map(|(&value, &column)| {
                let dense_row = usize::try_from(column.into())
                    .ok()
                    .filter(|&row| row < self.dense_rows)?;
                Some((value, dense_row * self.width + first_column))
            });
        // One sum stays in a register.
        if let [only] = sums {
            *only = terms.fold(T::zeroed(), |sum, (value, position)| {
                sum + value * self.dense[position]
            });
            return;
        }
        sums.fill(T::zeroed());
        for (value, position) in terms {
            sums.iter_mut()
                .zip(&self.dense[position..])
                .for_each(|(sum, &factor)| *sum = *sum + value * factor);
        }
    }

    fn sum_halves(&self, entries: Range<usize>, first_column: usize, sums: &mut [T]) {
        let (middle, mut second_half) = (entries.start.midpoint(entries.end), [T::zeroed(); STRIP]);
        self.sum(entries.start..middle, first_column, sums);
        self.sum(
            middle..entries.end,
            first_column,
            &mut second_half[..sums.len()],
        );
        sums.iter_mut()
            .zip(&second_half)
            .for_each(|(sum, &other)| *sum = *sum + other);
    }
}
