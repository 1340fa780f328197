//! Nests of stores: elementwise work, transposes, and rows with reductions of their own.
//!
//! The points of a nest are independent, so its loops may run in any order. The plan keeps their
//! order, but moves the counter that [`vectorize`] chooses innermost, and runs it along the lanes.
//! A softmax over 1,000 columns becomes
//!
//! ```text
//! for row:                          shared out as tiles
//!     maximum, total                hoisted, each along the lanes by itself
//!     for column, 16 at a time:     two registers of 8 lanes
//!     8 columns more
//! ```
//!
//! Where a load is contiguous along one counter and the store along another, as in a transpose, the
//! first is unrolled to a *square* of vectors, which is loaded whole and transposed in registers.

use super::loops::{self, Axis, Point};
use super::vectorize;
use crate::cost;
use crate::emit::{CACHE_LINE, Emitter};
use crate::formula::{Nest, Node, Rewrite, Store, Term, ranges};
use std::fmt;
use tenon_index::{Index, Var, extent_of};

/// A square of copies of a body with more operations would spill more than it saves.
const LARGEST_SQUARED_BODY: i64 = 32;
/// A square with more lanes has more vectors than any processor has registers.
const WIDEST_SQUARE: i64 = 16;
/// The side of a transpose's block, in vectors: enough to use the whole of each cache line that it
/// touches.
const BLOCK_VECTORS: i64 = 2;
/// The side of a group of blocks, which reads and writes runs that are long enough for memory.
const GROUP_BLOCKS: i64 = 8;
/// A buffer of so many far caches is worth asking for ahead.
const UNCACHED_FAR_CACHES: i64 = 8;
/// A tile writes a run for each point of the axes that it takes whole. More would make those short.
const MOST_WHOLE_POINTS: i64 = 64;
/// The registers that a step of the innermost loop takes at once. Two keep both vector units busy.
const REGISTERS: i64 = 2;
/// The steps of a reduction wait for one another, so a body with one needs more in flight.
const REGISTERS_WITH_REDUCTION: i64 = 4;
/// Beside so many operations, a mask in every step costs nothing, and another copy of them for the
/// last elements would take long to compile.
const HEAVY_BODY: i64 = 128;
/// From so many steps on, the narrower loops that take what is left no longer matter.
const LONG_LOOP_STEPS: i64 = 8;

/// The loops of a nest.
pub struct Plan {
    axes: Vec<Axis>,
    /// The counter that runs along the lanes, which is the last axis's.
    pub vector: Option<Var>,
    /// The lanes of a register.
    pub width: i64,
    /// The registers that each step of the last axis takes.
    registers: i64,
    /// Whether another axis is unrolled to a square with the lanes. As chosen, it is the one before
    /// the last.
    pub squares: bool,
    /// How many of the axes may be shared out as tiles without repeating a row's reductions.
    shareable: usize,
    /// Whether it has loops that run once for a whole row.
    pub is_by_rows: bool,
    /// The operations for one point, without those of such loops.
    pub point_cost: f64,
}

/// Builds a nest inside a tile.
pub fn nest(e: &mut Emitter, nest: Nest) {
    let nest = e.f.merge_nest(nest);
    let plan = Plan::choose(e, &nest);
    plan.build(e, &plan.axes, &nest.stores);
}

/// Builds `stores` at all values of `counters`, inside a tile.
pub fn store_over(e: &mut Emitter, counters: Vec<Var>, stores: Vec<Store>) {
    nest(e, Nest { counters, stores });
}

impl Plan {
    pub fn choose(e: &mut Emitter, nest: &Nest) -> Self {
        let width = cost::lanes(&e.f, &e.target, &e.f.roots(&nest.stores));
        Self::with_width(e, nest, width)
    }

    /// The plan for vectors of so many lanes.
    pub fn with_width(e: &mut Emitter, nest: &Nest, width: i64) -> Self {
        let Nest { counters, stores } = nest;
        let roots = e.f.roots(stores);

        // A loop that only the outer counters need is hoisted, so those stay outermost and scalar.
        // So do those of a fill, which has one row of scratch memory.
        let inner_loops = e.f.loops(&roots);
        let depth = |term| e.f.loop_depth(term, counters);
        let hoisted_to = inner_loops
            .iter()
            .map(|&term| depth(term))
            .filter(|&depth| depth < counters.len())
            .max();
        let mut fills = e.f.walk(&roots, |_| true);
        fills.retain(|&term| matches!(e.f.node(term), Node::Fill(_)));
        let row_counters = fills
            .into_iter()
            .map(depth)
            .chain(hoisted_to)
            .max()
            .unwrap_or(0);

        let mut plan = Self {
            axes: counters.iter().map(Axis::scalar).collect(),
            vector: None,
            width,
            registers: 1,
            squares: false,
            shareable: hoisted_to.unwrap_or(counters.len()),
            is_by_rows: row_counters > 0,
            point_cost: 0.0,
        };
        if width == 1 {
            return plan;
        }
        let chosen;
        (chosen, plan.point_cost) =
            vectorize::vector_counter(e, stores, counters, row_counters, width);
        let Some(chosen) = chosen else {
            return plan;
        };
        let vector = &counters[chosen];
        plan.axes.remove(chosen);

        if inner_loops.is_empty()
            && let Some((across, copies)) = transposed_counter(e, &roots, counters, vector, width)
        {
            plan.axes.retain(|axis| axis.counter != across);
            plan.axes.push(Axis::new(&across, 1, copies));
            plan.squares = true;
        } else {
            let has_reduction = inner_loops.iter().any(|&term| e.f.uses(term, vector));
            let most = if has_reduction {
                REGISTERS_WITH_REDUCTION
            } else {
                REGISTERS
            };
            plan.registers = registers_per_step(e, stores, vector, width, most);
        }
        let mut axis = Axis::widened(vector, width, plan.registers);
        if !plan.squares && axis.has_rest() && loops::can_mask(e, &roots, stores, vector) {
            let is_heavy = inner_loops.is_empty() && cost::size(&e.f, &roots) >= HEAVY_BODY;
            axis = match is_heavy {
                true => Axis::always_masked(vector, width * plan.registers),
                false => axis.masked(width),
            };
        }
        plan.axes.push(axis);
        plan.vector = Some(vector.clone());
        plan
    }

    /// A large transpose as blocks, each of which reads and writes whole cache lines while they are
    /// near.
    pub fn in_blocks(&self, e: &mut Emitter, nest: &Nest) -> Option<Nest> {
        if !self.squares {
            return None;
        }
        let (outer, square) = self.axes.split_at(self.axes.len() - 2);
        let side = BLOCK_VECTORS * self.width;
        let (mut groups, mut blocks, mut insides, mut point) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Axis { counter, .. } in square {
            let extent = counter
                .extent()
                .as_constant()
                .filter(|extent| extent % side == 0 && *extent > side)?;
            let all = extent / side;
            let in_group = (1..=GROUP_BLOCKS).rfind(|blocks| all % blocks == 0)?;
            let [group, block, inside] =
                [all / in_group, in_group, side].map(|extent| e.f.space.counter(extent));
            point.push((
                counter.clone(),
                (&group * in_group + &block) * side + &inside,
            ));
            groups.push(group);
            blocks.push(block);
            insides.push(inside);
        }
        let outer = outer.iter().map(|axis| axis.counter.clone());
        Some(Nest {
            counters: outer.chain(groups).chain(blocks).chain(insides).collect(),
            stores: Rewrite::of(&point).stores(&mut e.f, &nest.stores),
        })
    }

    /// Builds a whole kernel, cut into tiles, and gives their number.
    pub fn tiled(mut self, e: &mut Emitter, nest: &Nest) -> Index {
        e.explain("schedule", || self.to_string());
        let has_loops = !e.f.loops(&e.f.roots(&nest.stores)).is_empty();
        if self.vector.is_none() && self.width > 1 && !has_loops && cost::points(&nest.counters) > 1
        {
            e.explain("fallback", || {
                "scalars, since along every counter the lanes would be loaded or stored one by one"
                    .into()
            });
        }
        let work = cost::work(&e.f, &nest.stores, &nest.counters) / self.width;
        let whole = match has_loops || self.width == 1 {
            true => 0,
            false => self.keep_lines_in_tiles(e, nest),
        };
        let row_len = self.dynamic_row_len(e, nest);
        let tiles = loops::share_out_rows(e, &mut self.axes[whole..self.shareable], work, &row_len);
        self.build(e, &self.axes, &nest.stores);
        tiles
    }

    /// The dynamic length of the loops that no tile shares with another, or else one.
    fn dynamic_row_len(&self, e: &Emitter, nest: &Nest) -> Index {
        let unshared = self.axes[self.shareable..].iter();
        let unshared: Vec<_> = unshared.map(|axis| axis.counter.clone()).collect();
        let loops = e.f.loops(&e.f.roots(&nest.stores)).into_iter();
        let lens = loops.map(|term| extent_of(e.f.node(term).counters()));
        let mut lens = std::iter::once(extent_of(&unshared)).chain(lens);
        lens.find(|len| loops::is_dynamic_size(e, len))
            .unwrap_or(1.into())
    }

    /// Moves to the front the short axes that stay within a load's cache lines, while the axes inside
    /// them pass more lines than the caches keep. It gives their number. If each tile takes all of
    /// them, it reads those lines from memory once, and not once for each of their steps.
    fn keep_lines_in_tiles(&mut self, e: &Emitter, nest: &Nest) -> usize {
        let loads = e.f.outside_loops(&e.f.roots(&nest.stores));
        let (mut whole, mut points) = (0, 1);
        for at in 0..self.shareable {
            let counter = &self.axes[at].counter;
            let inner = || self.axes[at + 1..].iter().map(|axis| &axis.counter);
            let rereads = |&load: &Term| {
                let Node::Load(access) = e.f.node(load) else {
                    return false;
                };
                let [first, second] = [0, 1].map(|at| access.address.with(counter, &at.into()));
                let per_line = CACHE_LINE / e.f.buffers[access.buffer].element.bytes() as i64;
                let passed = cost::points(inner().filter(|inner| e.f.uses(load, inner)));
                matches!((second - first).as_constant(), Some(step) if (1..per_line).contains(&step))
                    && passed >= e.target.far_cache_bytes / CACHE_LINE
            };
            if let Some(extent) = counter.extent().as_constant()
                && extent <= MOST_WHOLE_POINTS / points
                && loads.iter().any(rereads)
            {
                self.axes[whole..=at].rotate_right(1);
                (whole, points) = (whole + 1, points * extent);
            }
        }
        if whole > 0 {
            e.explain("why", || {
                format!("each tile takes all {points} points that read the same cache lines")
            });
        }
        whole
    }

    /// Builds one of a kernel's nests, which is so much `work`, and gives the tiles that it needs.
    pub fn in_first_tiles(mut self, e: &mut Emitter, nest: &Nest, work: i64) -> Index {
        let mut axes = std::mem::take(&mut self.axes);
        loops::share_among_first_tiles(e, &mut axes, self.shareable, work, |e, axes| {
            self.build(e, axes, &nest.stores)
        })
    }

    /// Asks for the rows of a square further on, if `load` is the first column of one in a large
    /// buffer. Each lies on another page, where the processor does not look ahead.
    fn prefetch_square(&self, e: &mut Emitter, load: Term) {
        let (Node::Load(access), Some(lane)) =
            (e.f.node(load).clone(), e.f.lane_in(e.f.needs(load)))
        else {
            return;
        };
        let buffer = &e.f.buffers[access.buffer];
        let is_large = buffer.len.estimate()
            >= UNCACHED_FAR_CACHES * e.target.far_cache_bytes / buffer.element.bytes() as i64;
        let stride =
            e.f.stride(&access.address, &lane)
                .and_then(|stride| stride.as_constant());
        let (Some(stride @ 2..), Some(len), true) = (stride, buffer.len.as_constant(), is_large)
        else {
            return;
        };
        // Asking for a page that is not mapped is slow, so the rows stay inside the buffer.
        let rows = lane.extent().constant();
        let ahead = access
            .address
            .with(&lane, &(BLOCK_VECTORS * self.width).into());
        let first = e.f.min(ahead, (len - (rows - 1) * stride).max(0).into());
        for row in 0..rows {
            e.prefetch(access.buffer, &(&first + row * stride));
        }
    }

    fn build(&self, e: &mut Emitter, axes: &[Axis], stores: &[Store]) {
        let mut squared_loads = e.f.outside_loops(&e.f.roots(stores));
        squared_loads.retain(|&term| self.squares && e.f.address(term).is_some());
        loops::walk_masked(e, axes, &mut |e, points: &[Point], mask| {
            let mut rewrites: Vec<_> = points.iter().map(|point| Rewrite::of(point)).collect();
            for &load in &squared_loads {
                // With half as many points as lanes, a pair of loads fills the square.
                let is_next = |&&next: &&Term| e.f.is_next_load(load, next);
                let next = (squared_loads.iter().find(is_next))
                    .filter(|_| 2 * points.len() as i64 == self.width);
                let side: Vec<_> = [load].into_iter().chain(next.copied()).collect();
                let copies: Vec<_> = rewrites
                    .iter_mut()
                    .flat_map(|rewrite| rewrite.terms(&mut e.f, &side))
                    .collect();
                e.load_square(&copies);
                self.prefetch_square(e, copies[0]);
            }
            let copies: Vec<_> = rewrites
                .iter_mut()
                .flat_map(|rewrite| rewrite.stores(&mut e.f, stores))
                .collect();
            if let Some((lane, guard)) = mask {
                let masked = e.f.guarded_stores(&copies, &lane, guard);
                return e.store_all(&masked);
            }
            let at = points[0].last().map(|(_, at)| e.f.index_needs(at));
            match at.and_then(|needs| e.f.lane_in(&needs)) {
                Some(lane) => e.store_interleaved(&copies, &lane),
                None => e.store_all(&copies),
            }
        });
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let counters: Vec<_> = self.axes.iter().map(|axis| axis.counter.clone()).collect();
        if counters.is_empty() {
            return write!(out, "a map of one point");
        }
        write!(out, "a map over {}", ranges(&counters))?;
        match &self.vector {
            None => Ok(()),
            Some(vector) if self.squares => write!(
                out,
                "; {vector} along the lanes, in squares of {0} by {0} that are transposed in registers",
                self.width
            ),
            Some(vector) => write!(
                out,
                "; {vector} along the lanes, {} x {} at a time",
                self.registers, self.width
            ),
        }
    }
}

/// How many registers' worth of `vector` a step takes as one vector. LLVM splits that into
/// neighbouring instructions, which run side by side. It pays only while every access stays a plain
/// one.
fn registers_per_step(
    e: &mut Emitter,
    stores: &[Store],
    vector: &Var,
    width: i64,
    most: i64,
) -> i64 {
    let terms = e.f.walk(&e.f.roots(stores), |_| true);
    let loaded = terms.into_iter().filter_map(|term| e.f.address(term));
    let addresses: Vec<_> = loaded
        .chain(stores.iter().map(|store| store.to.address.clone()))
        .collect();
    let extent = vector.extent();
    let mut candidates = [REGISTERS_WITH_REDUCTION, REGISTERS]
        .into_iter()
        .filter(|&registers| registers <= most);
    let fits = |&registers: &i64| {
        let lanes = registers * width;
        let leaves_little =
            extent.is_multiple_of(lanes) || extent.as_constant() >= Some(LONG_LOOP_STEPS * lanes);
        leaves_little
            && addresses
                .iter()
                .all(|address| cost::access(&mut e.f, address, vector, lanes) == 1)
    };
    candidates.find(fits).unwrap_or(1)
}

/// A counter [across](vectorize::across) a load that would be gathered along `vector`, and its copies
/// in a square.
fn transposed_counter(
    e: &mut Emitter,
    roots: &[Term],
    counters: &[Var],
    vector: &Var,
    width: i64,
) -> Option<(Var, i64)> {
    if vector.extent().estimate() < width || width > WIDEST_SQUARE {
        return None;
    }
    let (terms, size) = (e.f.outside_loops(roots), cost::size(&e.f, roots));
    terms.iter().find_map(|&load| {
        let address = e.f.address(load)?;
        let is_gathered = cost::access(&mut e.f, &address, vector, width) == cost::gather(width);
        let is_strided = is_gathered && e.f.stride(&address, vector).is_some();
        let (counter, copies) = vectorize::across(&e.f, load, &terms, counters, width)?;
        let is_small = size * copies <= LARGEST_SQUARED_BODY * width;
        (is_strided && is_small).then(|| (counter.clone(), copies))
    })
}
