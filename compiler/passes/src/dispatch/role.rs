//! What an op is to fusion, and what it would cost to compute it again.
//!
//! Fusion goes from the last op to the first, so it knows an op's users. What it needs to know of
//! the ops before comes from here, in one walk from the first op to the last.

use crate::optimize::pack::before_transposes;
use crate::{TYPICAL_SIZE, outer_ops};
use tenon_ir::{Generic, Loop, SerialLoop, scalar_cost};
use tenon_mlir::{AffineMap, Attr, Map, Op, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It changes only addresses, or makes its elements from nothing.
    View,
    /// A view with conditions: a pad or a concatenation.
    Guarded,
    Elementwise,
    /// A reduction along the innermost dimension, which one row can do on its own.
    RowReduction,
    /// Any other reduction of one tensor: of columns, or of windows.
    Reduction,
    /// A reduction of several tensors whose elements are each used many times.
    Contraction,
    /// It makes a kernel of its own. Its first so many results are its destinations, updated in
    /// place.
    Ordered {
        updates: usize,
    },
    /// It stays in the host program.
    Host,
}

/// What fusion knows of an op from the ops before it.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub role: Role,
    /// The operations for one element, with those of the ops that only this one uses. Those would
    /// follow it into a kernel.
    pub chain_cost: i64,
    /// Whether computing it again in each kernel is cheaper than storing it, as for a mask that is
    /// made of counters.
    pub is_light: bool,
    /// Whether it is stored because so many views lead to it, which every later kernel would
    /// otherwise repeat.
    pub ends_view_chain: bool,
    /// The views in a row that end here, since the last that is stored.
    view_chain_len: usize,
    /// Whether it is a light op on a product of which statistics are taken.
    follows_stored: bool,
    from_memory: Recomputation,
}

/// What it takes to compute a tensor from the nearest tensors that are stored.
#[derive(Clone, Copy, Debug)]
struct Recomputation {
    /// For one element.
    operations: i64,
    /// For all elements.
    elements_read: i64,
}

/// The cost of a chain that starts at a reduction. It is above every threshold, so such a chain is
/// never repeated, and stays with its reduction as the epilogue.
const EPILOGUE_COST: i64 = 1 << 20;
/// A light op takes at most this many operations, which is enough for a mask made of counters.
const MAX_LIGHT_OPERATIONS: i64 = 8;
/// A light op is at least this many times as large as what it reads, so recomputing saves traffic.
const MIN_LIGHT_EXPANSION: i64 = 4;
/// A cheap op of this size is light whatever it reads: its own kernel would cost more to start.
const MAX_TINY_ELEMENTS: i64 = 16;
/// Each user repeats the views before it, so without a limit the code would grow quadratically.
const MAX_VIEW_CHAIN: usize = 32;
/// An op that reads nothing counts as a view up to this cost, as a counter and its conversion do.
const MAX_GENERATOR_COST: i64 = 2;
/// Up to this length, rows are written out or shuffled, and run along the lanes in either order.
const MAX_GATHERED_SIDE: i64 = 8;

pub fn profiles(function: Op) -> Map<Op, Profile> {
    let mut profiles = Map::default();
    for op in outer_ops(function) {
        profiles.insert(op, Profile::of(op, &profiles));
    }
    profiles
}

impl Profile {
    /// Whether it is a reduction other than of rows, or is computed straight from one.
    pub fn is_epilogue(&self) -> bool {
        self.chain_cost >= EPILOGUE_COST
    }

    fn of(op: Op, earlier: &Map<Op, Self>) -> Self {
        let role = Role::of(op);
        let is_view = role == Role::View;
        let size = op.results().first().map_or(0, |&result| elements(result));
        let cost = if is_view { 0 } else { body_cost(op).max(1) };

        let mut chain_cost = cost;
        let mut from_memory = Recomputation {
            operations: cost,
            elements_read: 0,
        };
        let (mut views_before, mut follows_stored, mut follows_argument) = (0, false, false);
        for input in op
            .inputs()
            .into_iter()
            .filter(|input| input.ty().is_tensor())
        {
            let source = input.producer().and_then(|producer| earlier.get(&producer));
            let needed = source.map_or(Recomputation::stored(elements(input)), |source| {
                source.from_memory
            });
            from_memory.operations += needed.operations;
            from_memory.elements_read = from_memory
                .elements_read
                .saturating_add(needed.elements_read);
            views_before = views_before.max(source.map_or(0, |source| source.view_chain_len));
            follows_stored |= elements(input) == size
                && source
                    .is_some_and(|source| source.follows_stored || has_statistics(input, source));
            follows_argument |= elements(input) == size && is_argument(input);
            // A smaller input is computed further out, or is stored.
            if input.uses().all(|usage| usage.op == op) && elements(input) >= size {
                chain_cost += source.map_or(0, |source| source.chain_cost);
                chain_cost = chain_cost.min(EPILOGUE_COST);
            }
        }

        let is_cheap = role.is_pointwise() && from_memory.operations <= MAX_LIGHT_OPERATIONS;
        let reads_little = from_memory.elements_read <= size / MIN_LIGHT_EXPANSION;
        // Its users may as well read a tensor that is stored in any case.
        let reads_as_much = (follows_stored || (follows_argument && from_memory.operations == 1))
            && from_memory.elements_read <= size.saturating_add(size / MIN_LIGHT_EXPANSION);
        let is_light = is_cheap && (reads_little || reads_as_much || size <= MAX_TINY_ELEMENTS);
        let is_recomputed = is_light || (is_cheap && is_view);
        let ends_view_chain = is_view && views_before == MAX_VIEW_CHAIN;
        Self {
            role,
            chain_cost: match role {
                Role::Contraction | Role::Reduction => EPILOGUE_COST,
                Role::RowReduction | Role::Ordered { .. } | Role::Host => 0,
                Role::View | Role::Guarded | Role::Elementwise => chain_cost,
            },
            is_light,
            ends_view_chain,
            follows_stored: follows_stored && is_light,
            view_chain_len: if is_view && !ends_view_chain {
                views_before + 1
            } else {
                0
            },
            from_memory: if is_recomputed {
                from_memory
            } else {
                Recomputation::stored(size)
            },
        }
    }
}

impl Recomputation {
    fn stored(elements: i64) -> Self {
        Self {
            operations: 0,
            elements_read: elements,
        }
    }
}

/// Whether a tensor is a product's result whose columns are reduced, as by a batch norm. No kernel
/// has both reductions, so it is stored whatever its other users do.
fn has_statistics(tensor: Value, profile: &Profile) -> bool {
    profile.role == Role::Contraction
        && tensor
            .uses()
            .any(|usage| Role::of(usage.op) == Role::Reduction)
}

fn is_argument(tensor: Value) -> bool {
    tensor.producer().is_none() && tensor.block().parent().is_some_and(|op| op.is("func.func"))
}

/// The number of elements, with a typical value for each dynamic size.
pub fn elements(tensor: Value) -> i64 {
    let sizes = tensor
        .ty()
        .shape()
        .into_iter()
        .map(|size| size.unwrap_or(TYPICAL_SIZE));
    sizes.fold(1, i64::saturating_mul)
}

/// The cost of running the ops in the regions of `op` once.
pub fn body_cost(op: Op) -> i64 {
    op.nested()
        .into_iter()
        .map(|inner| scalar_cost(inner.name()))
        .sum()
}

/// Whether `op` only converts its elements to a wider type.
pub fn only_widens(op: Op) -> bool {
    op.is("linalg.generic")
        && matches!(op.body(0).inner_ops()[..], [only] if only.name().starts_with("arith.ext"))
}

impl Role {
    /// Whether any one element can be computed alone, without a loop.
    pub fn is_pointwise(self) -> bool {
        matches!(self, Self::View | Self::Guarded | Self::Elementwise)
    }

    pub fn reduces(self) -> bool {
        matches!(
            self,
            Self::RowReduction | Self::Reduction | Self::Contraction
        )
    }

    pub fn of(op: Op) -> Self {
        let is_splat = || {
            let dense = op.result(0).constant().and_then(Attr::as_dense);
            dense.is_some_and(|dense| dense.is_splat())
        };
        match op.name() {
            "tenon.reshape" | "tensor.extract_slice" | "tensor.empty" | "tensor.from_elements" => {
                Self::View
            }
            "arith.constant" if is_splat() => Self::View,
            "tensor.pad" | "tensor.concat" => Self::Guarded,
            "tensor.insert_slice" | "tenon.scatter" => Self::Ordered {
                updates: op.result_count(),
            },
            "tenon.sort" | "tenon.scan" | "tenon.top_k" => Self::Ordered { updates: 0 },
            _ if let Some(SerialLoop { updates }) = SerialLoop::read(op) => {
                Self::Ordered { updates }
            }
            _ => Generic::read(op).map_or(Self::Host, |generic| Self::of_generic(op, &generic)),
        }
    }

    fn of_generic(op: Op, generic: &Generic) -> Self {
        // Inputs that only give a size, and loops of one step, make no difference.
        let inputs = generic.inputs.iter().zip(op.body(0).args());
        let read_maps: Vec<_> = inputs
            .filter(|(_, arg)| arg.is_used())
            .map(|((_, map), _)| map)
            .collect();
        let extents = generic.extents();
        let without_unit_loops = |mut loops: Vec<usize>| {
            loops.retain(|&at| extents[at] != Some(1));
            loops
        };
        let parallel = without_unit_loops(generic.loops_of(Loop::Parallel));
        let reduced = without_unit_loops(generic.loops_of(Loop::Reduction));

        if reduced.is_empty() {
            let max_view_cost = if read_maps.is_empty() {
                MAX_GENERATOR_COST
            } else {
                0
            };
            let gathers = op.captures().iter().any(|value| value.ty().is_tensor());
            let is_view = body_cost(op) <= max_view_cost && !gathers && op.result_count() == 1;
            return if is_view {
                Self::View
            } else {
                Self::Elementwise
            };
        }

        let is_reused = |map: &&AffineMap| parallel.iter().any(|&at| !map.uses(at));
        let is_window = |map: &&AffineMap| map.selected().is_none();
        let has_reduced_dims_last = |map: &&AffineMap| {
            let loops = map.selected().map(without_unit_loops);
            loops.is_some_and(|loops| loops.is_sorted_by_key(|at| reduced.contains(at)))
        };
        // A transpose is fused too, so what counts is the order of memory behind it.
        let is_long = |at: usize| extents[at].is_none_or(|extent| extent > MAX_GATHERED_SIDE);
        let reads_columns = |input: &(Value, AffineMap)| {
            let innermost = before_transposes(input.clone())
                .1
                .selected()
                .and_then(|loops| loops.last().copied());
            innermost.is_some_and(|at| parallel.contains(&at) && is_long(at))
                && reduced.iter().any(|&at| is_long(at))
        };
        if read_maps.len() > 1 && read_maps.iter().any(|map| is_reused(map) || is_window(map)) {
            Self::Contraction
        } else if read_maps.iter().all(has_reduced_dims_last)
            && !generic.inputs.iter().any(reads_columns)
        {
            Self::RowReduction
        } else {
            Self::Reduction
        }
    }
}
