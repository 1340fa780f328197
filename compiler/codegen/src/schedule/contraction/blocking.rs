//! The plan of a contraction: its register tile, what it packs, and its blocks for the caches and
//! for threads.
//!
//! Any reduction whose results lie along the lanes is planned this way, from its [`Product`]: a
//! matrix product, a convolution, a pooling and a sum of columns differ only in which counters are
//! rows, columns and depth. The words are those of BLIS:
//!
//! ```text
//!              panel                      A *panel* is the columns of a register tile, and a *strip* its rows.
//!            ┌───┬───┬───┐                A *block* is the panels and strips that one thread takes at a time.
//!   right    │   │   │   │ depth
//!            └───┴───┴───┘                The block of the right operand stays in the far cache, while each strip of
//!   ┌─────┐  ┌───┬───┬───┐                the left one passes all its panels from the near cache. If the block would
//!   ├─────┤  ├───┼───┼───┤ strip          not fit, the depth is taken in *steps*, between which the sums wait in
//!   └─────┘  └───┴───┴───┘                scratch memory.
//!    left        sums
//! ```
//!
//! The choices are made in the order of [`Blocking::choose`], each from those before it. For 1024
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
//! 5. That makes 16 blocks. Large work gets 16 to 64 tiles, and this is worth 32, so the blocks are
//!    halved: between panels while they are wide, and then between strips.
//!
//! None of this changes a result by more than the order of a sum, and that order does not depend on
//! the blocks for threads.

use super::register_tile;
use crate::cost::{self, div_ceil};
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Formula, Node, Product, Reduction, Term, ranges};
use crate::schedule::loops::{FEWEST_TILES, MOST_TILES, even_share};
use std::fmt;
use tenon_index::{Index, Var, extent_of, is_static};
use tenon_ir::Target;

/// The hardware's prefetcher follows strides up to this size, so packing such an operand gains
/// nothing.
const MAX_UNPACKED_STRIDE: i64 = 256;
/// Whole vectors of columns are packed only for more strips than this. For fewer, the copy takes
/// longer than it saves.
const FEW_STRIPS: i64 = 2;
/// Over a shorter depth a strip stays in the near cache as it lies, so it is not packed.
const MIN_PACKED_DEPTH: i64 = 32;

/// How many rows of a matrix are read at once when it is streamed: few enough for the prefetcher to
/// follow.
const STREAMS: i64 = 8;
/// With fewer steps of that many rows, storing the sums between them costs more than streaming
/// gains.
const MIN_STREAMED_STEPS: i64 = 4;
/// Streaming is bound by memory, which a few cores already use up, and narrow blocks would cut its
/// streams short.
const FEWEST_STREAMED_TILES: i64 = FEWEST_TILES / 4;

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

/// In a register tile, a step's loads and arithmetic overlap, so that so many of them take the time
/// of one.
const OVERLAPPED_OPERATIONS: i64 = 4;
/// Beyond the fewest tiles, a tile has at least this many times the least work: each packs its
/// operands again.
const LARGE_TILE: i64 = 512;
/// Blocks that share their columns each pack them. So a packed block is cut between its panels
/// until it is so many times taller than wide.
const PACKED_BLOCK_ASPECT: i64 = 4;

#[derive(Default)]
pub struct Blocking {
    /// The counters of the results other than the rows and the one along the lanes. A tile takes
    /// one value of each.
    pub batch: Vec<Var>,
    pub rows: Vec<Var>,
    /// The rows of the register tile: a strip.
    pub strip: i64,
    /// The vectors of the register tile, of `width` lanes each: a panel.
    pub vectors: i64,
    pub width: i64,
    /// The strips and panels of one tile of the kernel.
    pub block_strips: i64,
    pub block_panels: i64,
    /// How much of the outermost depth counter is taken at a time, if not all of it.
    pub depth_step: Option<i64>,
    /// Whether there are so few rows that a wide matrix is best read once, in its own order: a few
    /// of its rows at a time, across all panels of a block.
    streams: bool,
    /// Whether a step takes every so many rows of the depth, and not neighbouring ones. Each of its
    /// rows then continues where one of the last step's ended, which makes long streams for the
    /// processor to prefetch.
    pub interleaves: bool,
    /// A load of the columns whose next block is worth asking for while this one is used.
    pub prefetched: Option<Term>,
    /// What depends on columns and depth, and is copied into panels for each block.
    pub packed_columns: Vec<Term>,
    /// What depends on rows and depth, and is copied for each strip.
    pub packed_rows: Vec<Term>,
    /// Whether neighbouring tiles share their columns, and not their rows. They share the larger
    /// operand.
    pub columns_outermost: bool,
    /// The reasons for these choices, for `--explain`.
    pub why: Vec<String>,
}

/// A contraction, and its plan so far.
struct Planner<'a> {
    f: &'a Formula,
    target: &'a Target,
    reduction: &'a Reduction,
    product: Product,
    column: &'a Var,
    /// The numbers of strips, of panels and of points of the depth, or typical ones.
    strips: i64,
    panels: i64,
    depth: i64,
    /// The size of one sum.
    sum_bytes: i64,
    plan: Blocking,
}

impl Blocking {
    /// The plan for a reduction with a result at each value of `counters`, of which `column` runs
    /// along `width` lanes.
    pub fn choose(
        e: &Emitter,
        reduction: &Reduction,
        counters: &[Var],
        column: &Var,
        width: i64,
    ) -> Self {
        let mut planner = Planner::with_register_tile(e, reduction, counters, column, width);
        planner.choose_packing();
        planner.choose_streaming();
        planner.choose_depth_step();
        planner.choose_prefetch();
        planner.block_for_caches();
        planner.block_for_threads(cost::points(counters));
        planner.plan
    }

    /// The columns of a panel.
    pub fn panel(&self) -> i64 {
        self.vectors * self.width
    }

    fn packs(&self) -> bool {
        !self.packed_columns.is_empty() || !self.packed_rows.is_empty()
    }

    /// Which counter has which role.
    pub fn roles(&self, column: &Var, depth: &[Var]) -> String {
        let roles = [
            ("batch", &self.batch[..]),
            ("rows", &self.rows),
            ("columns", std::slice::from_ref(column)),
            ("depth", depth),
        ];
        let present = roles
            .into_iter()
            .filter(|(_, counters)| !counters.is_empty());
        present
            .map(|(role, counters)| format!("{role} {}", ranges(counters)))
            .collect::<Vec<_>>()
            .join("; ")
    }
}

impl fmt::Display for Blocking {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (strip, panel) = (self.strip, self.panel());
        write!(
            out,
            "{strip} by {panel} in registers, in blocks of {} by {}",
            self.block_strips * strip,
            self.block_panels * panel
        )?;
        if let Some(step) = self.depth_step {
            write!(out, "; the depth in steps of {step}")?;
        }
        let traits = [
            (self.interleaves, "steps interleaved"),
            (!self.packed_rows.is_empty(), "rows packed"),
            (!self.packed_columns.is_empty(), "columns packed"),
            (self.prefetched.is_some(), "next block prefetched"),
        ];
        traits
            .into_iter()
            .filter(|(holds, _)| *holds)
            .try_for_each(|(_, text)| write!(out, "; {text}"))
    }
}

impl<'a> Planner<'a> {
    /// A plan with its register tile, and all the rest as one block.
    fn with_register_tile(
        e: &'a Emitter,
        reduction: &'a Reduction,
        counters: &[Var],
        column: &'a Var,
        width: i64,
    ) -> Self {
        let (f, target) = (&e.f, &e.target);
        let product = f.product([counters, &reduction.counters], column, &reduction.next);
        let (rows, columns) = (extent_of(&product.rows), column.extent());
        let width = width.min(columns.as_constant().unwrap_or(width));
        let (column_vectors, parts) = (
            div_ceil(columns.estimate(), width),
            reduction.next.len() as i64,
        );
        let mut why = Vec::new();
        let tile = register_tile::choose(target, &rows, column_vectors, parts, &mut why);

        let largest = |loads: &[Term]| loads.iter().map(|&load| buffer_len(f, load)).max();
        let is_batch = |counter: &&Var| *counter != column && !product.rows.contains(counter);
        let panels = div_ceil(columns.estimate(), tile.vectors * width);
        let plan = Blocking {
            batch: counters.iter().filter(is_batch).cloned().collect(),
            rows: product.rows.clone(),
            strip: tile.rows,
            vectors: tile.vectors,
            width,
            block_strips: div_ceil(rows.estimate(), tile.rows),
            block_panels: panels,
            columns_outermost: largest(&product.left)
                .is_some_and(|left| largest(&product.right) > Some(left)),
            why,
            ..Blocking::default()
        };
        Self {
            f,
            target,
            reduction,
            column,
            strips: div_ceil(cost::points(&product.rows), tile.rows),
            panels,
            depth: cost::points(&reduction.counters),
            sum_bytes: f.ty(reduction.next[0]).bytes() as i64,
            product,
            plan,
        }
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
        columns.retain(|&term| match self.is_vector_load(term) {
            true => self.strips > FEW_STRIPS && !self.has_short_stride(term),
            false => self.strips > 1,
        });
        let mut rows = self
            .f
            .operands(self.reduction, |term| uses_rows(term) && !uses_column(term));
        rows.retain(|&term| {
            self.panels > 1 && !self.has_short_stride(term) && self.depth >= MIN_PACKED_DEPTH
        });

        if let Some(&term) = columns.first() {
            let flaw = if self.f.address(term).is_some() && !self.is_vector_load(term) {
                "do not lie side by side".into()
            } else {
                self.flaw(term)
            };
            self.plan.why.push(format!(
                "the columns are packed, since {} strips read them and they {flaw}",
                self.strips
            ));
        }
        if let Some(&term) = rows.first() {
            self.plan.why.push(format!(
                "the rows are packed, since {} panels read them and they {}",
                self.panels,
                self.flaw(term)
            ));
        }
        (self.plan.packed_columns, self.plan.packed_rows) = (columns, rows);
    }

    /// What is wrong with an operand that has no short stride.
    fn flaw(&self, term: Term) -> String {
        match self.depth_stride(term) {
            Some(bytes) => format!("move {bytes} bytes for each element of the depth"),
            None if self.f.address(term).is_some() => "have no fixed stride".into(),
            None => "are computed".into(),
        }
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
        let cache = self.target.far_cache_bytes;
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
        if !(2..=MAX_PREFETCHED_STRIPS).contains(&self.strips)
            || !is_static(&self.reduction.counters)
        {
            return;
        }
        let is_large =
            |&load: &Term| buffer_len(self.f, load) * self.sum_bytes >= self.target.far_cache_bytes;
        let is_shared =
            |&load: &Term| self.is_vector_load(load) && !self.f.uses_any(load, &self.product.rows);
        self.plan.prefetched = self
            .product
            .right
            .iter()
            .copied()
            .find(is_large)
            .filter(is_shared);
    }

    /// A block of columns fits the far cache, and a strip's sums the near one. Between steps of the
    /// depth all sums of a block wait in half of the far cache, or in the near one if the matrix is
    /// streamed.
    fn block_for_caches(&mut self) {
        let (near, far, plan) = (
            self.target.near_cache_bytes,
            self.target.far_cache_bytes,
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
            false => (far / panel_bytes.max(1)).min(near / tile_bytes),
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

    /// Halves blocks until there are enough tiles for the work.
    fn block_for_threads(&mut self, results: i64) {
        let (strips, panels, plan) = (self.strips, self.panels, &mut self.plan);
        let operations = results
            .saturating_mul(self.depth)
            .saturating_mul(cost::size(self.f, &self.reduction.next));
        let work = operations / plan.width / OVERLAPPED_OPERATIONS;
        let worthwhile = work.checked_div(self.target.tile_work).unwrap_or(1);
        let fewest = if plan.streams {
            FEWEST_STREAMED_TILES
        } else {
            FEWEST_TILES
        };
        let wanted = worthwhile.min((worthwhile / LARGE_TILE).clamp(fewest, MOST_TILES));

        let aspect = if plan.packed_columns.is_empty() {
            1
        } else {
            PACKED_BLOCK_ASPECT
        };
        let for_caches = (plan.block_strips, plan.block_panels);
        let batch = cost::points(&plan.batch);
        while batch * div_ceil(strips, plan.block_strips) * div_ceil(panels, plan.block_panels)
            < wanted
        {
            let is_wide =
                plan.block_panels * plan.panel() * aspect >= plan.block_strips * plan.strip;
            if plan.block_panels > 1 && (is_wide || plan.block_strips == 1) {
                plan.block_panels = even_share(panels, div_ceil(plan.block_panels, 2));
            } else if plan.block_strips > 1 {
                plan.block_strips = even_share(strips, div_ceil(plan.block_strips, 2));
            } else {
                break;
            }
        }
        if for_caches != (plan.block_strips, plan.block_panels) {
            plan.why.push(format!(
                "blocks are halved for threads, since the work is worth {wanted} tiles"
            ));
        }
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

fn buffer_len(f: &Formula, load: Term) -> i64 {
    match f.node(load) {
        Node::Load(access) => f.buffers[access.buffer].len.estimate(),
        _ => 0,
    }
}

/// Whether neighbouring values of `column` are neighbours in memory, at least within a panel.
pub fn runs_along(f: &Formula, address: &Index, column: &Var) -> bool {
    let step = address.with(column, &1.into()) - address.with(column, &0.into());
    step.is(1) && !address.any_var(|var| f.data(var).is_some_and(|term| f.uses(term, column)))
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
