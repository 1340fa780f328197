//! What a contraction stages in workgroup memory.
//!
//! [`Formula::product`] says which counters are rows, columns and batch. This file finds the terms
//! that belong to one side alone. In `sum += extf(x[m,k]) * (w[k,n] * scale[n])` those are
//! `extf(x[m,k])` and `w[k,n] * scale[n]`. Each is computed once as its slab is copied, and not
//! once for each result that uses it.
//!
//! A pair that is indexed by a `side` has the rows first and the columns second.

use super::epilogue::Epilogue;
use crate::schedule::access;
use crate::schedule::fold::{Fold, Reducing};
use crate::thread::{Point, Slab, Workgroup, extents, wide};
use std::fmt;
use tenon_codegen::formula::{Formula, Product, Store, Term};
use tenon_index::{Index, Var, extent_of, point_at};

/// A reduction that is a product of matrices in all but its addresses.
#[derive(Clone)]
pub struct Contraction {
    pub product: Product,
    /// The left operand and the right one.
    pub operands: [Operand; 2],
    pub fold: Fold,
    pub stores: Vec<Store>,
}

/// What a contraction computes from one side's counters, the batch and the depth alone.
#[derive(Clone)]
pub struct Operand {
    /// The rows or the columns.
    pub counters: Vec<Var>,
    /// The largest such terms in the reduction's step.
    pub terms: Vec<Term>,
    /// Whether its memory runs along the depth.
    pub runs_along_depth: bool,
    /// The most neighbours that can be loaded at once.
    pub width: i64,
    /// Whether each step has to divide to find it, as it does in a convolution's window.
    pub divides: bool,
}

/// The job's one reduction as a product of matrices, if it is one. The column is the innermost
/// counter that makes it so, since results lie side by side along that.
pub fn find_product(f: &Formula, job: &Reducing) -> Option<Product> {
    let [fold] = &job.folds[..] else {
        return None;
    };
    let depth = std::slice::from_ref(&fold.depth);
    job.rows
        .iter()
        .rev()
        .map(|column| f.product([&job.rows, depth], column, &fold.next))
        .find(|product| product.is_matrix_product)
}

impl Contraction {
    /// Finds the operands of a product, or says why it has none to stage.
    pub fn new(
        f: &mut Formula,
        fold: &Fold,
        product: Product,
        stores: Vec<Store>,
    ) -> Result<Self, &'static str> {
        if !f.loops(&fold.next).is_empty() {
            return Err("each of its steps has a loop of its own");
        }
        let Product { rows, columns, .. } = &product;
        let uses_both_sides = |term| f.uses_any(term, rows) && f.uses_any(term, columns);
        let is_per_result = |term| uses_both_sides(term) || f.uses_slots(term, &fold.accumulators);
        let is_staged = |&term: &Term| {
            !is_per_result(term)
                && f.uses(term, &fold.depth)
                && !access::loads(f, &[term]).is_empty()
        };
        let (right_terms, left_terms): (Vec<_>, Vec<_>) = f
            .walk(&fold.next, is_per_result)
            .into_iter()
            .filter(is_staged)
            .partition(|&term| f.uses_any(term, columns));

        let mut operand = |counters: &[Var], terms| {
            Operand::new(f, counters.to_vec(), terms, (&fold.depth, &fold.len))
                .ok_or("its rows or its columns have no operand of their own")
        };
        Ok(Self {
            operands: [operand(rows, left_terms)?, operand(columns, right_terms)?],
            product,
            fold: fold.clone(),
            stores,
        })
    }

    /// The numbers of rows and of columns.
    pub fn sizes(&self) -> [Index; 2] {
        self.operands
            .each_ref()
            .map(|operand| extent_of(&operand.counters))
    }

    /// The workgroups for tiles of this size: along each counter of the batch, along the rows and
    /// along the columns.
    pub fn grid(&self, tile: [i64; 2]) -> Vec<Index> {
        let sizes = self.sizes();
        let mut counts = extents(&self.product.batch);
        counts.extend([0, 1].map(|side| sizes[side].div_ceil(tile[side])));
        counts
    }

    /// A workgroup's batch in such a grid, and its first row and column.
    pub fn locate(&self, w: &Workgroup, tile: [i64; 2]) -> (Point, [Index; 2]) {
        let batch = &self.product.batch;
        let origin = [0, 1].map(|side| &w.place[batch.len() + side] * tile[side]);
        (w.point(batch), origin)
    }

    pub fn epilogue(&self) -> Epilogue<'_> {
        Epilogue {
            rows: &self.product.rows,
            columns: &self.product.columns,
            results: &self.fold.results,
            stores: &self.stores,
        }
    }
}

impl fmt::Display for Contraction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [rows, columns] = self.sizes();
        let batch = extent_of(&self.product.batch);
        let depth = &self.fold.len;
        write!(out, "{rows} rows, {columns} columns, depth {depth}")?;
        if !batch.is(1) {
            write!(out, ", batch {batch}")?;
        }
        Ok(())
    }
}

impl Operand {
    /// There is none unless the `terms` load along the `depth`, of which a workgroup takes `len`.
    pub fn new(
        f: &mut Formula,
        counters: Vec<Var>,
        terms: Vec<Term>,
        (depth, len): (&Var, &Index),
    ) -> Option<Self> {
        let load = access::largest(f, &terms, depth)?;
        let innermost = counters.last()?;
        let runs_along_depth =
            access::runs_along(f, &load, depth) || !access::runs_along(f, &load, innermost);
        let contiguous_len = if runs_along_depth {
            len.clone()
        } else {
            innermost.extent()
        };
        let max_width = wide::max_width(f.buffers[load.buffer].element);
        Some(Self {
            counters,
            terms,
            runs_along_depth,
            width: wide::dividing(&contiguous_len, max_width),
            divides: load
                .address
                .partition(|term| term.uses(depth))
                .0
                .divisions()
                > 0,
        })
    }

    /// How `threads` copy `len` of its rows or columns by `depth` steps.
    pub fn slab(&self, len: i64, depth: i64, threads: i64) -> Slab {
        let contiguous_dim = usize::from(self.runs_along_depth);
        Slab::new([len, depth], contiguous_dim, self.width, threads)
    }

    /// The loads that its terms are computed from.
    pub fn loads(&self, f: &Formula) -> Vec<Term> {
        let is_load = |term| f.address(term).is_some();
        let mut terms = f.walk(&self.terms, |term| !is_load(term));
        terms.retain(|&term| is_load(term));
        terms
    }

    /// The counters at one of its elements: in a `batch`, at a row or a column, and at a depth.
    pub fn point(&self, batch: &Point, fold: &Fold, [line, depth]: [Index; 2]) -> Point {
        let mut counters = batch.clone();
        counters.extend(point_at(&self.counters, &line));
        counters.push((fold.depth.clone(), depth));
        counters
    }
}
