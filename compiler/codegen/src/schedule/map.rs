//! Nests of stores: elementwise work, transposes, and rows with reductions of their own.

use super::loops::{self, Axis, Point};
use super::{contraction, cost};
use crate::emit::Emitter;
use crate::formula::{Nest, Node, Rewrite, Store, Term};
use tenon_index::{Index, Var};

/// A square of copies of a body with more operations would spill more than it saves.
const LARGEST_SQUARED_BODY: i64 = 32;
/// The side of a transpose's block, in vectors.
const BLOCK_VECTORS: i64 = 4;

/// The loops of a nest.
pub struct Plan {
    pub axes: Vec<Axis>,
    /// The counter that runs along the lanes, which is the last axis's.
    vector: Option<Var>,
    width: i64,
    /// Whether the axis before the last is unrolled to a square with the lanes.
    squares: bool,
    /// How many of the axes may be shared out as tiles without repeating a row's reductions.
    shareable: usize,
}

/// Builds a kernel's nest, cut into tiles, and gives their number.
pub fn tiled(e: &mut Emitter, nest: Nest) -> Index {
    if nest.counters.iter().any(|counter| counter.extent().is(0)) {
        return 0.into();
    }
    let mut nest = e.f.merge_nest(nest);
    let mut plan = Plan::choose(e, &nest);
    if let Some(blocked) = plan.in_blocks(e, &nest) {
        (plan, nest) = (Plan::choose(e, &blocked), blocked);
    }
    if let Some(tiles) = plan
        .vector
        .as_ref()
        .and_then(|column| contraction::tiled(e, &nest, column, plan.width))
    {
        return tiles;
    }
    let work = cost::work(&e.f, &nest.stores, &nest.counters) / plan.width;
    let tiles = loops::share_out(e, &mut plan.axes[..plan.shareable], work);
    plan.build(e, &nest.stores);
    tiles
}

/// Builds a nest inside a tile.
pub fn nest(e: &mut Emitter, nest: Nest) {
    let nest = e.f.merge_nest(nest);
    Plan::choose(e, &nest).build(e, &nest.stores);
}

impl Plan {
    pub fn choose(e: &mut Emitter, Nest { counters, stores }: &Nest) -> Self {
        let roots = e.f.roots(stores);
        let width = cost::lanes(e, &roots);

        // A loop that only the outer counters need is hoisted, so those stay outermost and scalar.
        let inner_loops = e.f.loops(&roots);
        let depth = |term| {
            counters
                .iter()
                .rposition(|counter| e.f.uses(term, counter))
                .map_or(0, |last| last + 1)
        };
        let hoisted: Vec<_> = inner_loops
            .iter()
            .map(|&term| depth(term))
            .filter(|&own| own < counters.len())
            .collect();
        let fills =
            e.f.walk(&roots, |_| true)
                .into_iter()
                .filter(|&term| matches!(e.f.node(term), Node::Fill(_)));
        let rows = hoisted
            .iter()
            .copied()
            .chain(fills.map(depth))
            .max()
            .unwrap_or(0);
        let shareable = hoisted.iter().copied().max().unwrap_or(counters.len());

        let chosen = if width > 1 {
            cost::vector_counter(e, stores, counters, rows, width)
        } else {
            None
        };
        let Some(chosen) = chosen else {
            return Self {
                axes: counters.iter().map(Axis::scalar).collect(),
                vector: None,
                width,
                squares: false,
                shareable,
            };
        };
        let vector = &counters[chosen];
        let across = if inner_loops.is_empty() {
            across_counter(e, &roots, counters, vector, width)
        } else {
            None
        };

        let outer = counters
            .iter()
            .filter(|&counter| counter != vector && Some(counter) != across.as_ref());
        let mut axes: Vec<_> = outer.map(Axis::scalar).collect();
        axes.extend(across.iter().map(|counter| Axis::new(counter, 1, width)));
        // LLVM splits a vector of several registers into neighbouring instructions, which run side
        // by side.
        let is_even = |registers: i64| {
            let extent = vector.extent();
            extent.is_multiple_of(registers * width)
                || extent.as_constant() >= Some(8 * registers * width)
        };
        let addresses =
            e.f.walk(&roots, |_| true)
                .into_iter()
                .filter_map(|term| e.f.address(term));
        let addresses: Vec<_> = addresses
            .chain(stores.iter().map(|store| store.to.address.clone()))
            .collect();
        let most = if inner_loops.iter().any(|&term| e.f.uses(term, vector)) {
            4
        } else {
            2
        };
        let fits = |&registers: &i64| {
            let is_even = across.is_none() && registers <= most && is_even(registers);
            is_even
                && addresses
                    .iter()
                    .all(|address| e.access_cost(address, vector, registers * width) == 1)
        };
        let registers = [4, 2].into_iter().find(fits).unwrap_or(1);
        axes.push(Axis::widened(vector, width, registers));
        Self {
            axes,
            vector: Some(vector.clone()),
            width,
            squares: across.is_some(),
            shareable,
        }
    }

    /// A large transpose as blocks, each of which reads and writes whole cache lines while they are
    /// near.
    fn in_blocks(&self, e: &mut Emitter, nest: &Nest) -> Option<Nest> {
        let (outer, square) = self
            .axes
            .split_at_checked(self.axes.len().checked_sub(2)?)
            .filter(|_| self.squares)?;
        let side = BLOCK_VECTORS * self.width;
        let (mut blocks, mut insides, mut point) = (Vec::new(), Vec::new(), Vec::new());
        for Axis { counter, .. } in square {
            let extent = counter
                .extent()
                .as_constant()
                .filter(|extent| extent % side == 0 && *extent > side)?;
            let (block, inside) = (e.f.space.counter(extent / side), e.f.space.counter(side));
            point.push((counter.clone(), &block * side + &inside));
            blocks.push(block);
            insides.push(inside);
        }
        let counters = outer
            .iter()
            .map(|axis| axis.counter.clone())
            .chain(blocks)
            .chain(insides)
            .collect();
        Some(Nest {
            counters,
            stores: Rewrite::of(&point).stores(&mut e.f, &nest.stores),
        })
    }

    pub fn build(&self, e: &mut Emitter, stores: &[Store]) {
        let roots = e.f.roots(stores);
        let loads: Vec<_> =
            e.f.outside_loops(&roots)
                .into_iter()
                .filter(|&term| e.f.address(term).is_some())
                .collect();
        loops::walk(e, &self.axes, &mut |e, points: &[Point]| {
            let mut rewrites: Vec<_> = points.iter().map(|point| Rewrite::of(point)).collect();
            for &load in loads.iter().filter(|_| self.squares) {
                let copies: Vec<_> = rewrites
                    .iter_mut()
                    .map(|rewrite| rewrite.term(&mut e.f, load))
                    .collect();
                e.load_square(&copies);
            }
            let copies: Vec<_> = rewrites
                .iter_mut()
                .flat_map(|rewrite| rewrite.stores(&mut e.f, stores))
                .collect();
            e.store_all(&copies);
        });
    }
}

/// A counter along which a load is contiguous that is scattered along `vector`.
fn across_counter(
    e: &mut Emitter,
    roots: &[Term],
    counters: &[Var],
    vector: &Var,
    width: i64,
) -> Option<Var> {
    if vector.extent().estimate() < width
        || cost::size(&e.f, roots) > LARGEST_SQUARED_BODY
        || width > 16
    {
        return None;
    }
    let addresses: Vec<_> =
        e.f.outside_loops(roots)
            .into_iter()
            .filter_map(|term| e.f.address(term))
            .collect();
    addresses.into_iter().find_map(|address| {
        let is_scattered = e.access_cost(&address, vector, width) == 2 * width
            && e.f.stride(&address, vector).is_some();
        cost::square_counter(&e.f, &address, counters, width)
            .filter(|_| is_scattered)
            .cloned()
    })
}
