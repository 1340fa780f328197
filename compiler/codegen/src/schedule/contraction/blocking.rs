//! The plan of a contraction: its register tile, what it packs, and its blocks for the caches and
//! for threads.
//!
//! Any reduction whose results lie along the lanes is planned this way. Its *columns* are the
//! counter along the lanes. Its *rows* are the counters for which a vector that it loads can be
//! used again, and its *depth* is its own counters. A product, a convolution, a pooling and a sum
//! of columns differ only in which of these they have.

use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Formula, Node, Reduction, Term};
use crate::schedule::cost::{self, div_ceil};
use crate::schedule::loops::{FEWEST_TILES, MOST_TILES, even_share};
use tenon_index::{Index, Var, extent_of, is_static};
use tenon_ir::Target;

/// Rows that are at most this far apart are read as fast as if they were packed.
const NEAR_BYTES: i64 = 256;
/// How many rows of a matrix are read at once when it is streamed: few enough for the prefetcher to
/// follow.
const STREAMS: i64 = 8;
/// With more strips, waiting for a block of columns costs less than the instructions that ask for
/// the next.
const PREFETCHED_STRIPS: i64 = 32;
/// Beyond the fewest tiles, a tile has at least this many times the least work: each packs its
/// operands again.
const LARGE_TILE: i64 = 512;

#[derive(Default)]
pub struct Blocking {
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
    /// Whether neighbouring tiles share their columns, and not their rows.
    pub columns_outermost: bool,
}

/// What a contraction is, before any choice.
struct Problem<'a> {
    f: &'a Formula,
    target: &'a Target,
    reduction: &'a Reduction,
    column: &'a Var,
    /// The loads in the depth that lie along the columns, and those that are broadcast.
    vector_loads: Vec<Term>,
    scalar_loads: Vec<Term>,
    /// The size of an accumulator.
    bytes: i64,
}

impl Blocking {
    pub fn choose(
        e: &Emitter,
        reduction: &Reduction,
        counters: &[Var],
        column: &Var,
        width: i64,
    ) -> Self {
        let f = &e.f;
        let is_deep_load =
            |&term: &Term| f.address(term).is_some() && f.uses_any(term, &reduction.counters);
        let (vector_loads, scalar_loads) = f
            .outside_loops(&reduction.next)
            .into_iter()
            .filter(is_deep_load)
            .partition(|&load| f.uses(load, column));
        let bytes = f.ty(reduction.next[0]).bytes() as i64;
        let problem = Problem {
            f,
            target: &e.target,
            reduction,
            column,
            vector_loads,
            scalar_loads,
            bytes,
        };

        let mut plan = problem.register_tile(counters, width);
        problem.choose_packing(&mut plan);
        let streams = problem.streams(&plan);
        problem.block_depth(&mut plan, streams);
        problem.block_for_caches(&mut plan, streams);
        problem.block_for_threads(&mut plan, cost::points(counters), streams);
        plan
    }

    /// The columns of a panel.
    pub fn panel(&self) -> i64 {
        self.vectors * self.width
    }

    fn packs(&self) -> bool {
        !self.packed_columns.is_empty() || !self.packed_rows.is_empty()
    }
}

impl Problem<'_> {
    /// A plan with its rows and its register tile, and all the rest as one block.
    fn register_tile(&self, counters: &[Var], width: i64) -> Blocking {
        let others = || {
            counters
                .iter()
                .filter(|&counter| counter != self.column)
                .cloned()
        };
        let unused = |&load: &Term| {
            others()
                .filter(|counter| !self.f.uses(load, counter))
                .collect::<Vec<_>>()
        };
        let rows = self
            .vector_loads
            .iter()
            .map(unused)
            .max_by_key(|rows| cost::points(rows))
            .unwrap_or_default();
        let (row_count, columns) = (extent_of(&rows), self.column.extent());
        let width = width.min(columns.as_constant().unwrap_or(width));
        let parts = self.reduction.next.len() as i64;
        let (strip, vectors) = tile_shape(
            self.target,
            &row_count,
            div_ceil(columns.estimate(), width),
            parts,
        );
        let largest = |loads: &[Term]| loads.iter().map(|&load| self.buffer_len(load)).max();
        Blocking {
            batch: others().filter(|counter| !rows.contains(counter)).collect(),
            block_strips: div_ceil(row_count.estimate(), strip),
            block_panels: div_ceil(columns.estimate(), vectors * width),
            columns_outermost: largest(&self.scalar_loads)
                .is_some_and(|len| largest(&self.vector_loads) > Some(len)),
            rows,
            strip,
            vectors,
            width,
            ..Blocking::default()
        }
    }

    /// An operand is packed if it is computed or lies badly, and is used more than once.
    fn choose_packing(&self, plan: &mut Blocking) {
        let (f, depth, (strips, panels)) = (self.f, &self.reduction.counters, self.size(plan));
        // Scratch memory has a static size, so only the outermost counter, which is taken in steps,
        // may be dynamic.
        if !is_static(&depth[1..]) {
            return;
        }
        let mut columns = f.operands(self.reduction, |term| {
            f.uses(term, self.column) && !f.uses_any(term, &plan.rows)
        });
        columns.retain(|&term| {
            if self.runs(term) {
                strips > 2 && !self.is_near(term)
            } else {
                strips > 1
            }
        });
        let mut rows = f.operands(self.reduction, |term| {
            f.uses_any(term, &plan.rows) && !f.uses(term, self.column)
        });
        rows.retain(|&term| panels > 1 && !self.is_near(term) && cost::points(depth) >= 32);
        (plan.packed_columns, plan.packed_rows) = (columns, rows);
    }

    /// Whether there are so few rows that a wide matrix is best read once, in its own order.
    fn streams(&self, plan: &Blocking) -> bool {
        let (strips, panels) = self.size(plan);
        let is_wide = self
            .vector_loads
            .iter()
            .any(|&load| self.runs(load) && !self.is_near(load));
        strips <= 2
            && panels > 1
            && is_wide
            && !plan.packs()
            && cost::points(&self.reduction.counters) > 4 * STREAMS
    }

    fn block_depth(&self, plan: &mut Blocking, streams: bool) {
        let (depth, cache, (strips, panels)) = (
            &self.reduction.counters,
            self.target.far_cache_bytes,
            self.size(plan),
        );
        let panel_bytes = plan.panel() * self.bytes;
        let too_deep = match plan.packs() {
            true => cost::points(depth) * panel_bytes * panels.min(4) > cache || !is_static(depth),
            false => strips > 1 && cost::points(depth) * panel_bytes > 2 * cache,
        };
        if streams || too_deep {
            let wanted = if streams {
                STREAMS * strips
            } else {
                cache / (panel_bytes * panels.min(8))
            };
            plan.depth_step = step_of(&depth[0], wanted / cost::points(&depth[1..]));
        }

        // Where both operands move on with the depth, as in a filter's gradient, what lies between
        // takes room too.
        let loads = self
            .vector_loads
            .iter()
            .chain(&self.scalar_loads)
            .filter(|&&load| self.is_near(load));
        let strides: Vec<_> = loads.filter_map(|&load| self.step_bytes(load)).collect();
        let room = cache / 2 / strides.iter().sum::<i64>().max(1);
        if !plan.packs()
            && strips > 2
            && strides.len() > 1
            && strides.iter().all(|&own| own >= CACHE_LINE)
            && cost::points(depth) > 2 * room
        {
            plan.depth_step = step_of(&depth[0], room / cost::points(&depth[1..]));
        }

        let divides = plan
            .depth_step
            .is_some_and(|step| depth.len() == 1 && depth[0].extent().is_multiple_of(step));
        plan.interleaves =
            streams && strips == 1 && divides && self.f.combinations(self.reduction).is_some();
        let large = self
            .vector_loads
            .iter()
            .copied()
            .find(|&load| self.buffer_len(load) * self.bytes >= cache);
        let is_shared = |&load: &Term| self.runs(load) && !self.f.uses_any(load, &plan.rows);
        plan.prefetched = large
            .filter(is_shared)
            .filter(|_| (2..=PREFETCHED_STRIPS).contains(&strips) && is_static(depth));
    }

    /// A block of columns fits the far cache, and a strip's sums the near one. Between steps of the
    /// depth all sums of a block wait in the far cache, or in the near one if the matrix is
    /// streamed.
    fn block_for_caches(&self, plan: &mut Blocking, streams: bool) {
        let Target {
            near_cache_bytes: near,
            far_cache_bytes: far,
            ..
        } = *self.target;
        let (depth, (strips, panels)) = (&self.reduction.counters, self.size(plan));
        let block_depth = plan
            .depth_step
            .map_or(cost::points(depth), |step| step * cost::points(&depth[1..]));
        let (panel_bytes, tile_bytes) = (
            plan.panel() * self.bytes,
            plan.strip * plan.panel() * self.bytes,
        );
        let most_panels = match streams {
            true => near / (strips * tile_bytes),
            false => (far / (block_depth * panel_bytes).max(1)).min(near / tile_bytes),
        };
        plan.block_panels = even_share(panels, most_panels);
        if plan.depth_step.is_some() {
            plan.block_strips = even_share(strips, far / 2 / (plan.block_panels * tile_bytes));
        }
    }

    /// Halves blocks until there are enough tiles for the work.
    fn block_for_threads(&self, plan: &mut Blocking, results: i64, streams: bool) {
        let steps = results.saturating_mul(cost::points(&self.reduction.counters));
        // In a register tile, a step's loads and arithmetic overlap to about a quarter of their
        // number.
        let work = steps.saturating_mul(cost::size(self.f, &self.reduction.next)) / plan.width / 4;
        let by_work = work.checked_div(self.target.tile_work).unwrap_or(1);
        let fewest = if streams {
            FEWEST_TILES / 4
        } else {
            FEWEST_TILES
        };
        let wanted = by_work.min((by_work / LARGE_TILE).clamp(fewest, MOST_TILES));

        // Each block packs its own columns, so those are cut first.
        let (row_weight, (strips, panels)) = (
            if plan.packed_columns.is_empty() { 1 } else { 4 },
            self.size(plan),
        );
        let batch = cost::points(&plan.batch);
        while batch * div_ceil(strips, plan.block_strips) * div_ceil(panels, plan.block_panels)
            < wanted
        {
            let is_wide =
                plan.block_panels * plan.panel() * row_weight >= plan.block_strips * plan.strip;
            if plan.block_panels > 1 && (is_wide || plan.block_strips == 1) {
                plan.block_panels = even_share(panels, div_ceil(plan.block_panels, 2));
            } else if plan.block_strips > 1 {
                plan.block_strips = even_share(strips, div_ceil(plan.block_strips, 2));
            } else {
                break;
            }
        }
    }

    /// The numbers of strips and of panels, or typical ones.
    fn size(&self, plan: &Blocking) -> (i64, i64) {
        (
            div_ceil(cost::points(&plan.rows), plan.strip),
            div_ceil(self.column.extent().estimate(), plan.panel()),
        )
    }

    /// Whether a term is a load of neighbouring columns.
    fn runs(&self, term: Term) -> bool {
        self.f
            .address(term)
            .is_some_and(|address| runs_along(self.f, &address, self.column))
    }

    /// Whether a term is a load that moves little from one step of the depth to the next.
    fn is_near(&self, term: Term) -> bool {
        self.step_bytes(term)
            .is_some_and(|bytes| bytes <= NEAR_BYTES)
    }

    /// How far a load moves from one step of the depth to the next.
    fn step_bytes(&self, load: Term) -> Option<i64> {
        let stride = self
            .f
            .stride(&self.f.address(load)?, self.reduction.counters.last()?)?;
        Some(stride.estimate().abs() * self.f.ty(load).bytes() as i64)
    }

    fn buffer_len(&self, load: Term) -> i64 {
        if let Node::Load(access) = self.f.node(load) {
            self.f.buffers[access.buffer].len.estimate()
        } else {
            0
        }
    }
}

/// The rows and vectors that waste the least. A step of the tile takes time for each accumulator,
/// but never less than the latency of one accumulation, and a little for each load.
fn tile_shape(target: &Target, rows: &Index, column_vectors: i64, parts: i64) -> (i64, i64) {
    let panel = target.panel_vectors.clamp(1, column_vectors.max(1));
    let most_rows = (target.tile_rows * target.panel_vectors / panel / parts)
        .clamp(1, target.tile_rows.max(target.accumulators));
    let time = |strip: i64| {
        div_ceil(rows.estimate(), strip)
            * ((strip * panel).max(target.accumulators) * 8 + strip + panel)
    };
    let strip = match rows.as_constant() {
        Some(rows) => (1..=most_rows.min(rows))
            .min_by_key(|&strip| time(strip))
            .unwrap_or(1),
        None => most_rows,
    };
    // With few rows, more columns keep enough accumulators in flight.
    let mut vectors = panel;
    while 2 * vectors * strip * parts <= target.accumulators && 2 * vectors <= column_vectors {
        vectors *= 2;
    }
    (strip, vectors)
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
