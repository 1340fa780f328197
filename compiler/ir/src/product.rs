//! The one description of a product: which of its loops are rows, columns, batch and depth.
//!
//! A matrix product, a convolution, a table of distances and a sum of columns are all reductions
//! over some *depth* loops, with a result for each value of the other loops. They differ in which
//! operand depends on which loop, and that alone decides what can be reused:
//!
//! ```text
//!                          left          right        rows     columns  batch  depth
//! batched product          x[b,m,k]      w[b,k,n]     m        n        b      k
//! convolution              x[h+r,w+s,c]  w[r,s,c,o]   h, w     o               r, s, c
//! depthwise convolution                  x[h+r,c],    h        c               r
//!                                        w[r,c]
//! sum of columns                         x[k,n]                n               k
//! ```
//!
//! The reader is given one loop, the *column*: the one whose results lie side by side. The operands
//! that depend on it are on the right. The rows are the loops along which a right operand stays the
//! same, so that a schedule can load it once and use it for several.
//!
//! Weight packing reads this from a `linalg.generic`, where a loop is a position and an operand an
//! input. The schedules for processors and GPUs read it from a kernel's formula, where a loop is a
//! counter and an operand a load.

/// The roles of a reduction's loops and operands. Each list keeps the order in which they were
/// given.
#[derive(Clone, Debug)]
pub struct Product<Loop, Operand> {
    /// The loops along which a right operand stays the same.
    pub rows: Vec<Loop>,
    /// The column, and any other loop that exactly the right operands depend on.
    pub columns: Vec<Loop>,
    /// The other loops of the results.
    pub batch: Vec<Loop>,
    /// The loops that are reduced.
    pub depth: Vec<Loop>,
    /// The operands that do not depend on the column.
    pub left: Vec<Operand>,
    /// The operands that do.
    pub right: Vec<Operand>,
    /// Whether it is a product of matrices in all but its addresses: a left operand depends on the
    /// rows, and no right operand does. A depthwise convolution is not, and neither is a product
    /// with a vector.
    pub is_matrix_product: bool,
}

impl<Loop: Clone + PartialEq, Operand: Clone> Product<Loop, Operand> {
    /// Sorts the loops of the `results`, of which `column` is one. `uses` says whether an operand
    /// depends on a loop, and `extent` gives a loop's size, or a typical one.
    pub fn read(
        [results, depth]: [&[Loop]; 2],
        column: &Loop,
        operands: &[Operand],
        uses: impl Fn(&Operand, &Loop) -> bool,
        extent: impl Fn(&Loop) -> i64,
    ) -> Self {
        let (right, left): (Vec<_>, Vec<_>) = operands
            .iter()
            .cloned()
            .partition(|operand| uses(operand, column));
        let is_used_by =
            |operands: &[Operand], at: &Loop| operands.iter().any(|operand| uses(operand, at));
        let ignored_by = |operands: &[Operand]| -> Vec<Loop> {
            results
                .iter()
                .filter(|at| !operands.is_empty() && !is_used_by(operands, at))
                .cloned()
                .collect()
        };

        let mut rows = ignored_by(&right);
        let is_matrix_product = rows.iter().any(|row| is_used_by(&left, row));
        if rows.is_empty() {
            // One right operand may still be reused, as the filter of a depthwise convolution is.
            // Take the best.
            let reuse = |rows: &Vec<Loop>| rows.iter().map(&extent).fold(1, i64::saturating_mul);
            rows = right
                .chunks(1)
                .map(ignored_by)
                .max_by_key(reuse)
                .unwrap_or_default();
        }

        let is_column = |at: &Loop| {
            operands
                .iter()
                .all(|operand| uses(operand, at) == uses(operand, column))
        };
        let (columns, batch) = results
            .iter()
            .filter(|at| !rows.contains(at))
            .cloned()
            .partition(is_column);
        Self {
            rows,
            columns,
            batch,
            depth: depth.to_vec(),
            left,
            right,
            is_matrix_product,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Product;

    /// Loops are letters, and an operand is the letters that it depends on.
    fn roles(results: &str, column: char, operands: &[&str]) -> ([String; 3], bool) {
        let results: Vec<char> = results.chars().collect();
        let product = Product::read(
            [&results, &['k']],
            &column,
            operands,
            |operand, &at| operand.contains(at),
            |_| 10,
        );
        (
            [product.rows, product.columns, product.batch].map(String::from_iter),
            product.is_matrix_product,
        )
    }

    #[test]
    fn each_kind_of_product_has_its_roles() {
        let expect = |rows: &str, columns: &str, batch: &str, is_matrix| {
            ([rows, columns, batch].map(String::from), is_matrix)
        };
        assert_eq!(
            roles("bmn", 'n', &["bmk", "bkn"]),
            expect("m", "n", "b", true)
        );
        assert_eq!(
            roles("bmn", 'm', &["bmk", "bkn"]),
            expect("n", "m", "b", true)
        );
        assert_eq!(
            roles("mhn", 'n', &["mk", "khn"]),
            expect("m", "hn", "", true)
        );
        // Weights with scales that the batch shares.
        assert_eq!(
            roles("bmn", 'n', &["bmk", "bkn", "kn"]),
            expect("m", "n", "b", true)
        );
        // A depthwise convolution, a product with a vector, and a sum of columns.
        assert_eq!(
            roles("hwc", 'c', &["hwkc", "kc"]),
            expect("hw", "c", "", false)
        );
        assert_eq!(roles("n", 'n', &["k", "kn"]), expect("", "n", "", false));
        assert_eq!(roles("bn", 'n', &["bkn"]), expect("", "bn", "", false));
    }
}
