//! Chooses the [`Blocking`] of a contraction.
//!
//! The choices are made in the order of [`Planner::finish`], each from those before it. For 1024
//! by 1024 by 1024 floats with AVX2, whose figures are in `hal-targets/llvm-cpu/src/processor.rs`:
//!
//! 1. The [register tile](register_tile) is 6 rows by 16 columns, which makes 171 strips and 64
//!    panels.
//! 2. Each element of the depth is 4 KB further on in the right operand, and every strip reads it,
//!    so it is packed. The left one is read along its rows, and is not.
//! 3. A panel over the whole depth has 64 KB, so four fit the far cache, and the depth needs no
//!    steps. A depth of 3,000 would be cut into steps of 500, which divides it and leaves room for
//!    eight panels.
//! 4. A block is those four panels by all strips.
//! 5. That makes 16 blocks. Large work gets 16 to 64 tiles, and this is worth 64, so the blocks are
//!    halved: between panels while they are wide, and then between strips.
//!
//! None of this changes a result by more than the order of a sum, and that order does not depend on
//! the blocks for threads.

use super::{Blocking, buffer_len, largest_len, runs_along};
use crate::cost::{self, div_ceil};
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Formula, Nest, Product, Reduction, Term};
use crate::schedule::contraction::register_tile::{self, Shape};
use crate::schedule::loops::even_share;
use tenon_index::{Var, extent_of, is_static};
use tenon_ir::Target;

/// The hardware's prefetcher follows strides up to this size, so packing such an operand gains
/// nothing.
const MAX_UNPACKED_STRIDE: i64 = 256;
/// Whole vectors of columns are packed only for more strips than this. For fewer, the copy takes
/// longer than it saves.
const FEW_STRIPS: i64 = 2;
/// Over a shorter depth a strip stays in the near cache as it lies, so it is not packed.
const MIN_PACKED_DEPTH: i64 = 32;

/// For a block of up to so many panels, to copy the rows takes longer than it saves.
const FEW_PANELS: i64 = 4;
/// Loads that are a multiple of so many bytes apart share an eighth of the near cache's sets.
const CONFLICTING_STRIDE: i64 = 512;

/// How many rows of a matrix are read at once when it is streamed: few enough for the prefetcher to
/// follow.
const STREAMS: i64 = 8;
/// With fewer steps of that many rows, storing the sums between them costs more than streaming
/// gains.
const MIN_STREAMED_STEPS: i64 = 4;
/// The depth is cut into steps if a block could not hold so many packed panels: each strip would
/// then serve too few.
const MIN_BLOCK_PANELS: i64 = 4;
/// Once the depth is cut, its steps leave room for so many.
const WANTED_BLOCK_PANELS: i64 = 8;
/// Operands that are not packed may outgrow their room by this factor before steps pay for the sums
/// that they store.
const UNPACKED_SLACK: i64 = 2;
/// With more strips, waiting for a block of columns costs less than the instructions that ask for
/// the next.
const MAX_PREFETCHED_STRIPS: i64 = 32;

/// A right operand with so many times the operations of a tile is shared out, even for one row.
const SHARED_MATRIX: i64 = 8;
/// Its panels then widen only while so many remain, so that the threads get equal parts.
const FEWEST_WIDE_PANELS: i64 = 8;

/// Neighbouring kernels share out rows, so a core finds those in its own cache. To fetch an element
/// that another core has written takes about so many times as long as one that all only read.
pub const MOVED_ROW_COST: i64 = 2;

/// Rows of dynamic number are planned for so many, unless there must be more.
const FEW_DYNAMIC_ROWS: i64 = 64;

/// A contraction, and its plan so far.
pub(super) struct Planner<'a> {
    pub f: &'a Formula,
    pub target: &'a Target,
    pub reduction: &'a Reduction,
    pub product: Product,
    pub column: &'a Var,
    /// The numbers of strips, of panels and of points of the depth, or typical ones.
    pub strips: i64,
    pub panels: i64,
    pub depth: i64,
    /// The number of strips if the dynamic sizes turn out small.
    pub few_strips: i64,
    /// The size of one sum.
    pub sum_bytes: i64,
    pub plan: Blocking,
}

impl Blocking {
    /// The plan for a reduction with a result at each point of `nest`, whose `column` runs along
    /// `width` lanes.
    pub fn choose(
        e: &Emitter,
        reduction: &Reduction,
        nest: &Nest,
        column: &Var,
        width: i64,
    ) -> Self {
        Planner::with_register_tile(e, reduction, nest, column, width).finish()
    }

    /// Another plan, for when a dynamic number of rows turns out to be one strip. There is one only
    /// if this plan would then copy a large matrix that is better read where it lies.
    pub fn for_one_strip(
        &self,
        e: &Emitter,
        reduction: &Reduction,
        nest: &Nest,
        column: &Var,
    ) -> Option<Self> {
        let mut planner = Planner::with_register_tile(e, reduction, nest, column, self.width);
        let may_be_one = !is_static(&self.rows) && fewest(&self.rows) <= self.strip;
        let packs_much = self
            .packed_columns
            .iter()
            .any(|&term| planner.is_large(term));
        if !may_be_one || !packs_much || column.extent().as_constant().is_none() {
            return None;
        }
        (
            planner.strips,
            planner.few_strips,
            planner.plan.block_strips,
        ) = (1, 1, 1);
        Some(planner.finish()).filter(|plan| plan.streams)
    }
}

impl<'a> Planner<'a> {
    /// A plan with its register tile, and all the rest as one block.
    fn with_register_tile(
        e: &'a Emitter,
        reduction: &'a Reduction,
        nest: &Nest,
        column: &'a Var,
        width: i64,
    ) -> Self {
        let (f, target, counters) = (&e.f, &e.target, &nest.counters[..]);
        let product = f.product([counters, &reduction.counters], column, &reduction.next);
        let (rows, columns) = (extent_of(&product.rows), column.extent());
        let width = width.min(columns.as_constant().unwrap_or(width));
        // An epilogue that stores along the rows needs a static number of them to fill its lanes.
        let stores_columns = nest
            .stores
            .iter()
            .all(|store| runs_along(f, &store.to.address, column));
        let few_rows = match rows.as_constant() {
            Some(rows) => rows,
            None if rows.least_typical() == rows.estimate() => rows.estimate(),
            None => rows.least_typical().max(FEW_DYNAMIC_ROWS),
        };
        let shape = Shape {
            rows: &rows,
            column_vectors: div_ceil(columns.estimate(), width),
            parts: reduction.next.len() as i64,
            fewest_panels: match cost::points(&reduction.counters)
                .saturating_mul(columns.estimate())
            {
                elements if elements >= target.tile_work * SHARED_MATRIX => FEWEST_WIDE_PANELS,
                _ => 1,
            },
            may_end_short: match rows.as_constant() {
                Some(_) => stores_columns,
                None => few_rows <= FEW_DYNAMIC_ROWS,
            },
        };
        let mut why = Vec::new();
        let tile = register_tile::choose(target, &shape, &mut why);

        // With dynamic rows the blocks are short, and each would read a large right operand anew.
        let sum_bytes = f.ty(reduction.next[0]).bytes() as i64;
        let columns_outermost = match (
            largest_len(f, &product.left),
            largest_len(f, &product.right),
        ) {
            (Some(left), Some(right)) if right < target.far_cache_bytes / sum_bytes => {
                let row = left / rows.estimate().max(1) + columns.estimate();
                right > row.saturating_mul(few_rows * MOVED_ROW_COST)
            }
            (Some(left), Some(right)) => rows.as_constant().is_none() || right > left,
            _ => false,
        };
        let is_batch = |counter: &&Var| *counter != column && !product.rows.contains(counter);
        let panels = div_ceil(columns.estimate(), tile.vectors * width);
        let plan = Blocking {
            batch: counters.iter().filter(is_batch).cloned().collect(),
            rows: product.rows.clone(),
            strip: tile.rows,
            short_strips: tile.short_strips,
            vectors: tile.vectors,
            width,
            block_strips: div_ceil(rows.estimate(), tile.rows),
            block_panels: panels,
            fewest_strips: div_ceil(fewest(&product.rows), tile.rows).max(FEW_STRIPS),
            columns_outermost,
            why,
            ..Blocking::default()
        };
        Self {
            f,
            target,
            reduction,
            column,
            strips: div_ceil(cost::points(&product.rows), tile.rows),
            few_strips: div_ceil(few_rows, tile.rows),
            panels,
            depth: cost::points(&reduction.counters),
            sum_bytes,
            product,
            plan,
        }
    }

    /// Makes the choices that follow the register tile.
    fn finish(mut self) -> Blocking {
        self.choose_packing();
        self.choose_overlap();
        self.choose_streaming();
        self.choose_prefetch();
        self.choose_depth_step();
        self.block_for_caches();
        self.block_for_threads();
        self.block_for_few_rows();
        self.settle_packing_of_rows();
        self.choose_bands();
        self.plan
    }

    /// An operand is packed if it is computed or lies badly, and is used more than once.
    fn choose_packing(&mut self) {
        // Scratch memory has a static size, so only the outermost counter, which is taken in steps,
        // may be dynamic.
        if !is_static(&self.reduction.counters[1..]) {
            self.plan
                .why
                .push("nothing is packed, since an inner counter of the depth is dynamic".into());
            return;
        }
        let uses_column = |term| self.f.uses(term, self.column);
        let uses_rows = |term| self.f.uses_any(term, &self.product.rows);

        let mut columns = self
            .f
            .operands(self.reduction, |term| uses_column(term) && !uses_rows(term));
        // A dynamic number of columns takes masks, for which the register tile has no room.
        let extent = self.column.extent();
        let needs_masks =
            extent.as_constant().is_none() && !extent.is_multiple_of(self.plan.panel());
        columns.retain(|&term| match self.is_vector_load(term) {
            true => self.strips > FEW_STRIPS && (needs_masks || !self.has_short_stride(term)),
            false => self.strips > 1,
        });
        let mut rows = self
            .f
            .operands(self.reduction, |term| uses_rows(term) && !uses_column(term));
        rows.retain(|&term| {
            // To compute a row in vectors pays even for one panel, which would take it in scalars.
            let is_computed = self.f.address(term).is_none();
            (self.panels > 1 || is_computed)
                && !self.has_short_stride(term)
                && self.depth >= MIN_PACKED_DEPTH
        });

        if let Some(&term) = columns.first() {
            let flaw = if self.f.address(term).is_some() && !self.is_vector_load(term) {
                "do not lie side by side".into()
            } else if self.has_short_stride(term) {
                "may end inside a vector".into()
            } else {
                self.flaw(term)
            };
            self.plan.why.push(format!(
                "the columns are packed, since {} strips read them and they {flaw}",
                self.strips
            ));
        }
        (self.plan.packed_columns, self.plan.packed_rows) = (columns, rows);
    }

    /// Whether even a block of few panels packs its rows. It can read them where they lie if that is
    /// side by side, unless their stride would map them all to a few sets of the cache.
    pub(super) fn must_pack_rows(&self) -> bool {
        let lies_well = |&term: &Term| {
            let is_along = |(address, row)| runs_along(self.f, &address, row);
            self.f
                .address(term)
                .zip(self.product.rows.last())
                .is_some_and(is_along)
                && self
                    .depth_stride(term)
                    .is_some_and(|bytes| bytes % CONFLICTING_STRIDE != 0)
        };
        !self.plan.packed_rows.iter().all(lies_well)
    }

    /// Each block would pack its rows anew, so that is settled once the blocks are known.
    fn settle_packing_of_rows(&mut self) {
        if self.plan.block_panels <= FEW_PANELS && !self.must_pack_rows() {
            self.plan.packed_rows.clear();
        }
        if let Some(&term) = self.plan.packed_rows.first() {
            self.plan.why.push(format!(
                "the rows are packed, since {} panels read them and they {}",
                self.panels,
                self.flaw(term)
            ));
        }
    }

    /// What is wrong with an operand that has no short stride.
    fn flaw(&self, term: Term) -> String {
        match self.depth_stride(term) {
            Some(bytes) => format!("move {bytes} bytes for each element of the depth"),
            None if self.f.address(term).is_some() => "have no fixed stride".into(),
            None => "are computed".into(),
        }
    }

    /// Packed columns are filled up to whole panels. Others can be read from any column on, unless
    /// they were packed ahead of time.
    fn choose_overlap(&mut self) {
        let has_edge = self
            .column
            .extent()
            .as_constant()
            .is_some_and(|columns| columns % self.plan.panel() != 0);
        let is_linear = |&load: &Term| {
            self.f
                .address(load)
                .is_some_and(|address| self.f.stride(&address, self.column).is_some())
        };
        self.plan.overlaps_columns = has_edge
            && self.plan.packed_columns.is_empty()
            && self.product.right.iter().all(is_linear);
    }

    fn choose_streaming(&mut self) {
        let is_wide = self
            .product
            .right
            .iter()
            .any(|&load| self.is_vector_load(load) && !self.has_short_stride(load));
        self.plan.streams = is_wide
            && self.strips <= FEW_STRIPS
            && self.panels > 1
            && !self.plan.packs()
            && self.depth > MIN_STREAMED_STEPS * STREAMS;
    }

    fn choose_depth_step(&mut self) {
        let Some((wanted, why)) = self.wanted_depth() else {
            return;
        };
        let counters = &self.reduction.counters;
        let Some(step) = step_of(&counters[0], wanted / cost::points(&counters[1..])) else {
            return;
        };
        self.plan.depth_step = Some(step);
        self.plan.why.push(format!("the depth is cut, since {why}"));

        let divides = counters.len() == 1 && counters[0].extent().is_multiple_of(step);
        let may_reorder = self.f.combinations(self.reduction).is_some();
        self.plan.interleaves = self.plan.streams && self.strips == 1 && divides && may_reorder;
    }

    /// How many points of the depth to take at a time, and why not all.
    fn wanted_depth(&self) -> Option<(i64, &'static str)> {
        let cache = self.room_for_block();
        if self.plan.streams {
            return Some((
                STREAMS * self.strips,
                "with so few rows the right operand is best read once, in its own order",
            ));
        }

        // Where both operands move on by whole cache lines, as in a filter's gradient, what lies
        // between takes room too.
        let loads = self.product.right.iter().chain(&self.product.left);
        let strides: Vec<_> = loads
            .filter_map(|&load| self.depth_stride(load))
            .filter(|&bytes| bytes <= MAX_UNPACKED_STRIDE)
            .collect();
        let both_move = strides.len() > 1 && strides.iter().all(|&bytes| bytes >= CACHE_LINE);
        let fitting = cache / 2 / strides.iter().sum::<i64>().max(1);
        if both_move
            && !self.plan.packs()
            && self.strips > FEW_STRIPS
            && self.depth > UNPACKED_SLACK * fitting
        {
            return Some((
                fitting,
                "both operands move on with it, and must share the far cache",
            ));
        }

        let panel_bytes = self.plan.panel() * self.sum_bytes;
        let fitting = cache / (panel_bytes * self.panels.min(WANTED_BLOCK_PANELS));
        if self.plan.packs() && !is_static(&self.reduction.counters) {
            return Some((
                fitting,
                "it is dynamic, and what is packed has a static size",
            ));
        }
        let is_too_deep = match self.plan.packs() {
            true => self.depth * panel_bytes * self.panels.min(MIN_BLOCK_PANELS) > cache,
            false => self.strips > 1 && self.depth * panel_bytes > UNPACKED_SLACK * cache,
        };
        is_too_deep.then_some((fitting, "too few whole panels would fit the far cache"))
    }

    /// A right operand that is too large for the cache comes from memory for each block.
    fn choose_prefetch(&mut self) {
        if !(2..=MAX_PREFETCHED_STRIPS).contains(&self.few_strips)
            || !is_static(&self.reduction.counters)
        {
            return;
        }

        let is_shared =
            |&load: &Term| self.is_vector_load(load) && !self.f.uses_any(load, &self.product.rows);
        self.plan.prefetched = self
            .product
            .right
            .iter()
            .copied()
            .find(|&load| self.is_large(load))
            .filter(is_shared);
    }

    /// The bytes of the far cache for a block of columns. One that is prefetched takes as many.
    fn room_for_block(&self) -> i64 {
        let blocks = if self.plan.prefetched.is_some() { 2 } else { 1 };
        self.target.far_cache_bytes / blocks
    }

    /// A block of columns fits the far cache, and a strip's sums the near one. Between steps of the
    /// depth all sums of a block wait in half of the far cache, or in the near one if the matrix is
    /// streamed.
    fn block_for_caches(&mut self) {
        let (near, far, room, plan) = (
            self.target.near_cache_bytes,
            self.target.far_cache_bytes,
            self.room_for_block(),
            &mut self.plan,
        );
        let inner_depth = cost::points(&self.reduction.counters[1..]);
        let block_depth = plan
            .depth_step
            .map_or(self.depth, |step| step * inner_depth);
        let panel_bytes = block_depth * plan.panel() * self.sum_bytes;
        let tile_bytes = plan.strip * plan.panel() * self.sum_bytes;

        let most_panels = match plan.streams {
            true => near / (self.strips * tile_bytes),
            false => (room / panel_bytes.max(1)).min(near / tile_bytes),
        };
        plan.block_panels = even_share(self.panels, most_panels);
        if plan.depth_step.is_some() {
            plan.block_strips = even_share(self.strips, far / 2 / (plan.block_panels * tile_bytes));
        }
        if plan.block_panels < self.panels || plan.block_strips < self.strips {
            let (rows, columns) = (
                plan.block_strips * plan.strip,
                plan.block_panels * plan.panel(),
            );
            plan.why.push(format!(
                "the caches, of {} and {} KiB, hold a block of {rows} by {columns}",
                near >> 10,
                far >> 10
            ));
        }
    }

    /// Whether a term is a load from a buffer that does not fit the far cache.
    fn is_large(&self, term: Term) -> bool {
        buffer_len(self.f, term).saturating_mul(self.sum_bytes) >= self.target.far_cache_bytes
    }

    /// Whether a term is a load of neighbouring columns.
    fn is_vector_load(&self, term: Term) -> bool {
        self.f
            .address(term)
            .is_some_and(|address| runs_along(self.f, &address, self.column))
    }

    /// Whether a term is a load that moves little from one element of the depth to the next.
    fn has_short_stride(&self, term: Term) -> bool {
        self.depth_stride(term)
            .is_some_and(|bytes| bytes <= MAX_UNPACKED_STRIDE)
    }

    /// The bytes that a load moves from one element of the depth to the next.
    fn depth_stride(&self, load: Term) -> Option<i64> {
        let stride = self
            .f
            .stride(&self.f.address(load)?, self.reduction.counters.last()?)?;
        Some(stride.estimate().abs() * self.f.ty(load).bytes() as i64)
    }
}

/// The fewest points of some counters that a plan is to be fast for.
pub fn fewest(counters: &[Var]) -> i64 {
    extent_of(counters).least_typical()
}

/// A step near `wanted` for a counter, which divides its extent if one such does; none if that
/// would be all of it.
fn step_of(counter: &Var, wanted: i64) -> Option<i64> {
    let wanted = wanted.max(1);
    let Some(extent) = counter.extent().as_constant() else {
        return Some(wanted);
    };
    let dividing = (wanted / 2 + 1..=wanted)
        .rev()
        .find(|step| extent % step == 0);
    Some(dividing.unwrap_or(even_share(extent, wanted))).filter(|&step| step < extent)
}
