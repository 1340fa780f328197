//! The plan of a contraction: its register tile, what it packs, and its blocks for the caches and for threads.
//!
//! Any reduction whose results lie along the lanes is planned this way. Its *columns* are the counter along the lanes.
//! Its *rows* are the counters for which a vector that it loads can be used again, and its *depth* is its own counters.
//! A product, a convolution, a pooling and a sum of columns differ only in which of these they have.

use super::cost;
use super::loops::{MOST_TILES, even_share};
use crate::emit::Emitter;
use crate::formula::{Formula, Node, Reduction, Term};
use tenon_index::{Index, Var, product};

/// Rows that are at most this far apart are read as fast as if they were packed.
const NEAR_BYTES: i64 = 256;
/// How many rows of a matrix are read at once when it is streamed: few enough for the prefetcher to follow.
const STREAMS: i64 = 8;
/// The fewest tiles that a large contraction is cut into, so that it spreads over a few cores.
const FEWEST_TILES: i64 = 16;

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
    /// Whether a step takes every so many rows of the depth, and not neighbouring ones. Each of its rows then continues
    /// where one of the last step's ended, which makes long streams for the processor to prefetch.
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

impl Blocking {
    pub fn choose(e: &Emitter, reduction: &Reduction, counters: &[Var], column: &Var, width: i64) -> Self {
        let (f, target, depth) = (&e.f, &e.target, &reduction.counters);
        let deep: Vec<_> = f.surface(&reduction.next).into_iter().filter(|&term| f.uses_any(term, depth)).collect();
        let loads =
            |along: bool| deep.iter().copied().filter(move |&t| f.address(t).is_some() && f.uses(t, column) == along);
        let others = counters.iter().filter(|&counter| counter != column);
        let unused = |load: Term| others.clone().filter(|counter| !f.uses(load, counter)).cloned().collect::<Vec<_>>();
        let rows = loads(true).map(unused).max_by_key(|rows| cost::points(rows)).unwrap_or_default();
        let batch: Vec<_> = others.filter(|counter| !rows.contains(counter)).cloned().collect();

        let (row_count, columns) = (extent_of(&rows), column.extent().estimate());
        let width = width.min(column.extent().as_constant().unwrap_or(width));
        let (strip, vectors) = register_tile(e, &row_count, div_ceil(columns, width), reduction.next.len() as i64);
        let (strips, panels) = (div_ceil(row_count.estimate(), strip), div_ceil(columns, vectors * width));
        let bytes = f.ty(reduction.next[0]).bytes() as i64;

        // Scratch memory has a static size, so only the outermost depth counter may be dynamic in what is packed.
        let can_pack = depth[1..].iter().all(|counter| counter.extent().as_constant().is_some());
        let innermost = &depth[depth.len() - 1];
        let step_bytes =
            |term| Some(f.stride(&f.address(term)?, innermost)?.estimate().abs() * f.ty(term).bytes() as i64);
        let is_plain = |term: Term| matches!(f.node(term), Node::Load(_));
        let is_near = |term: Term| step_bytes(term).is_some_and(|step| step <= NEAR_BYTES);
        let runs = |term: Term| f.address(term).is_some_and(|address| runs_along(f, &address, column));

        let mut packed_columns = operands(f, reduction, |term| f.uses(term, column) && !f.uses_any(term, &rows));
        packed_columns.retain(|&term| match is_plain(term) && runs(term) {
            true => strips > 2 && !is_near(term),
            false => strips > 1 && !rows.is_empty(),
        });
        let mut packed_rows = operands(f, reduction, |term| f.uses_any(term, &rows) && !f.uses(term, column));
        packed_rows.retain(|&term| panels > 1 && !(is_plain(term) && is_near(term)) && cost::points(depth) >= 32);
        if !can_pack {
            (packed_columns, packed_rows) = Default::default();
        }

        let (all_depth, panel_bytes) = (cost::points(depth), vectors * width * bytes);
        let packs = !packed_columns.is_empty() || !packed_rows.is_empty();
        let is_far = |term| runs(term) && !is_near(term) && !packed_columns.contains(&term);
        let streams = strips <= 2 && panels > 1 && !packs && all_depth > 4 * STREAMS && loads(true).any(is_far);
        let too_deep = match packs {
            true => {
                all_depth * panel_bytes * panels.min(4) > target.far_cache_bytes
                    || depth[0].extent().as_constant().is_none()
            }
            false => strips > 1 && all_depth * panel_bytes > 2 * target.far_cache_bytes,
        };
        let wanted_depth =
            if streams { STREAMS * strips } else { target.far_cache_bytes / (panel_bytes * panels.min(8)) };
        let depth_step =
            (streams || too_deep).then(|| step_of(&depth[0], wanted_depth / cost::points(&depth[1..]))).flatten();
        let block_depth = depth_step.map_or(all_depth, |step| step * cost::points(&depth[1..]));

        let divides = depth_step.is_some_and(|step| depth[0].extent().is_multiple_of(step));
        let interleaves = streams && strips == 1 && divides && depth.len() == 1 && f.combinations(reduction).is_some();
        let is_large = |&term: &Term| buffer_len(f, term).is_some_and(|len| len * bytes >= target.far_cache_bytes);
        let is_static = depth.iter().all(|counter| counter.extent().as_constant().is_some());
        let prefetched = loads(true)
            .find(is_large)
            .filter(|&load| strips > 1 && runs(load) && is_static && !f.uses_any(load, &rows));

        // A block of columns fits the far cache; a streamed one has its accumulators in the near cache.
        let most_panels = match streams {
            true => target.near_cache_bytes / (strips * strip * panel_bytes),
            false => (target.far_cache_bytes / (block_depth * panel_bytes).max(1))
                .min(target.near_cache_bytes / (strip * panel_bytes)),
        };
        let mut block_panels = even_share(panels, most_panels);
        let most_strips = match depth_step {
            Some(_) => target.far_cache_bytes / 2 / (block_panels * strip * panel_bytes),
            None => strips,
        };
        let mut block_strips = even_share(strips, most_strips);

        let work =
            cost::points(counters).saturating_mul(all_depth).saturating_mul(cost::size(f, &reduction.next)) / width / 4;
        let by_work = if target.tile_work == 0 { 1 } else { work / target.tile_work };
        let wanted =
            by_work.min((by_work / 512).clamp(if streams { FEWEST_TILES / 4 } else { FEWEST_TILES }, MOST_TILES));
        // Each block packs its own columns, so those are cut first.
        let row_weight = if packed_columns.is_empty() { 1 } else { 4 };
        while cost::points(&batch) * div_ceil(strips, block_strips) * div_ceil(panels, block_panels) < wanted {
            let is_wide = block_panels * vectors * width * row_weight >= block_strips * strip;
            if block_panels > 1 && (is_wide || block_strips == 1) {
                block_panels = even_share(panels, div_ceil(block_panels, 2));
            } else if block_strips > 1 {
                block_strips = even_share(strips, div_ceil(block_strips, 2));
            } else {
                break;
            }
        }

        let size = |along| loads(along).filter_map(|term| buffer_len(f, term)).max().unwrap_or(0);
        let columns_outermost = size(true) > size(false) && loads(false).next().is_some();
        Self {
            batch,
            rows,
            strip,
            vectors,
            width,
            block_strips,
            block_panels,
            depth_step,
            interleaves,
            prefetched,
            packed_columns,
            packed_rows,
            columns_outermost,
        }
    }

    /// The columns of a panel.
    pub fn panel(&self) -> i64 {
        self.vectors * self.width
    }
}

/// The rows and vectors that waste the least. A step of the tile takes time for each accumulator, but never less than
/// the latency of one accumulation, and a little for each load.
fn register_tile(e: &Emitter, rows: &Index, column_vectors: i64, parts: i64) -> (i64, i64) {
    let target = &e.target;
    let panel = target.panel_vectors.clamp(1, column_vectors.max(1));
    let most_rows =
        (target.tile_rows * target.panel_vectors / panel / parts).clamp(1, target.tile_rows.max(target.accumulators));
    let time =
        |strip: i64| div_ceil(rows.estimate(), strip) * ((strip * panel).max(target.accumulators) * 8 + strip + panel);
    let strip = match rows.as_constant() {
        Some(rows) => (1..=most_rows.min(rows)).min_by_key(|&strip| time(strip)).unwrap_or(1),
        None => most_rows,
    };
    // With few rows, more columns keep enough accumulators in flight.
    let mut vectors = panel;
    while 2 * vectors * strip * parts <= target.accumulators && 2 * vectors <= column_vectors {
        vectors *= 2;
    }
    (strip, vectors)
}

/// The largest terms of a reduction's step that depend on its depth, on no accumulator, and pass `test`.
fn operands(f: &Formula, reduction: &Reduction, test: impl Fn(Term) -> bool) -> Vec<Term> {
    let carries = |term: Term| reduction.accumulators.iter().any(|&slot| f.needs(term).contains(&f.needs(slot)[0]));
    let is_operand = |term: Term| f.uses_any(term, &reduction.counters) && !carries(term) && test(term);
    let reads = |term: Term| f.surface(&[term]).into_iter().any(|part| f.address(part).is_some());
    let looks_inside = |term: Term| !is_operand(term) && matches!(f.node(term), Node::Apply { .. });
    f.walk(&reduction.next, looks_inside).into_iter().filter(|&term| is_operand(term) && reads(term)).collect()
}

/// Whether neighbouring values of `column` are neighbours in memory, at least within a panel.
pub fn runs_along(f: &Formula, address: &Index, column: &Var) -> bool {
    let step = address.with(column, &1.into()) - address.with(column, &0.into());
    step.is(1) && !address.any_var(|var| f.data(var).is_some_and(|term| f.uses(term, column)))
}

/// A step near `wanted` for a counter, which divides its extent if one such does; none if that would be all of it.
fn step_of(counter: &Var, wanted: i64) -> Option<i64> {
    let wanted = wanted.max(1);
    let Some(extent) = counter.extent().as_constant() else { return Some(wanted) };
    let dividing = (wanted / 2 + 1..=wanted).rev().find(|step| extent % step == 0);
    Some(dividing.unwrap_or(even_share(extent, wanted))).filter(|&step| step < extent)
}

fn buffer_len(f: &Formula, term: Term) -> Option<i64> {
    if let Node::Load(access) = f.node(term) { Some(f.buffers[access.buffer].len.estimate()) } else { None }
}

pub fn extent_of(counters: &[Var]) -> Index {
    product(&counters.iter().map(Var::extent).collect::<Vec<_>>())
}

fn div_ceil(x: i64, by: i64) -> i64 {
    (x + by - 1) / by
}
