//! What an op is to fusion, and what it would cost to compute it again.

use crate::outer_ops;
use tenon_ir::{Generic, Loop, SerialLoop, scalar_cost};
use tenon_mlir::{Map, Op, Value};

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
    /// The operations for one element, with those of the ops that only this one uses.
    pub chain: i64,
    /// Whether computing it again in each kernel is cheaper than storing it, as for a mask that is
    /// made of counters.
    pub is_light: bool,
    /// Whether it is stored because so many views lead to it, which every later kernel would
    /// otherwise repeat.
    pub ends_views: bool,
    /// The views in a row that end here, since the last that is stored.
    views: usize,
    /// The operations and the elements read, if it were computed from the nearest stored tensors.
    from_scratch: (i64, i64),
}

/// The cost of a chain that starts at a reduction, whose kernel had better finish that chain.
pub const EPILOGUE: i64 = 1 << 20;
const LIGHT_OPERATIONS: i64 = 8;
const FEW_ELEMENTS: i64 = 16;
const MOST_VIEWS: usize = 32;

pub fn profiles(function: Op) -> Map<Op, Profile> {
    let mut profiles = Map::<Op, Profile>::default();
    for op in outer_ops(function) {
        let role = Role::of(op);
        let size = op.results().first().map_or(0, |&result| elements(result));
        let own = if role == Role::View {
            0
        } else {
            body_cost(op).max(1)
        };
        let (mut chain, mut from_scratch, mut views) = (own, (own, 0i64), 0);
        for input in op
            .inputs()
            .into_iter()
            .filter(|input| input.ty().is_tensor())
        {
            let before = input
                .producer()
                .and_then(|producer| profiles.get(&producer));
            let (operations, read) =
                before.map_or((0, elements(input)), |before| before.from_scratch);
            from_scratch = (
                from_scratch.0 + operations,
                from_scratch.1.saturating_add(read),
            );
            views = before.map_or(views, |before| before.views.max(views));
            if input.uses().all(|own| own.op == op) && elements(input) >= size {
                chain = (chain + before.map_or(0, |before| before.chain)).min(EPILOGUE);
            }
        }
        let is_cheap = matches!(role, Role::View | Role::Guarded | Role::Elementwise)
            && from_scratch.0 <= LIGHT_OPERATIONS;
        let is_light = is_cheap && (from_scratch.1 <= size / 4 || size <= FEW_ELEMENTS);
        if !(is_light || (is_cheap && role == Role::View)) {
            from_scratch = (0, size);
        }
        match role {
            Role::Contraction | Role::Reduction => chain = EPILOGUE,
            Role::RowReduction | Role::Ordered { .. } | Role::Host => chain = 0,
            _ => {}
        }
        let ends_views = role == Role::View && views == MOST_VIEWS;
        let views = if role == Role::View && !ends_views {
            views + 1
        } else {
            0
        };
        profiles.insert(
            op,
            Profile {
                role,
                chain,
                is_light,
                ends_views,
                views,
                from_scratch,
            },
        );
    }
    profiles
}

/// The number of elements, with a typical value for each dynamic size.
fn elements(tensor: Value) -> i64 {
    tensor.ty().shape().into_iter().fold(1, |count: i64, size| {
        count.saturating_mul(size.unwrap_or(64))
    })
}

pub fn body_cost(op: Op) -> i64 {
    op.nested()
        .into_iter()
        .map(|inner| scalar_cost(inner.name()))
        .sum()
}

pub fn only_widens(op: Op) -> bool {
    op.is("linalg.generic")
        && matches!(op.body(0).inner_ops()[..], [only] if only.name().starts_with("arith.ext"))
}

impl Role {
    fn of(op: Op) -> Self {
        match op.name() {
            "tenon.reshape" | "tensor.extract_slice" | "tensor.empty" | "tensor.from_elements" => {
                Self::View
            }
            "arith.constant"
                if op
                    .result(0)
                    .constant()
                    .and_then(|value| value.as_dense())
                    .is_some_and(|d| d.is_splat()) =>
            {
                Self::View
            }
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
        let read: Vec<_> = generic
            .inputs
            .iter()
            .zip(op.body(0).args())
            .filter(|(_, arg)| arg.is_used())
            .map(|own| own.0)
            .collect();
        let extents = generic.extents();
        let loops = |kind| {
            generic
                .loops_of(kind)
                .into_iter()
                .filter(|&at| extents[at] != Some(1))
                .collect::<Vec<_>>()
        };
        let (parallel, reduced) = (loops(Loop::Parallel), loops(Loop::Reduction));
        if reduced.is_empty() {
            let is_free = body_cost(op) <= if read.is_empty() { 2 } else { 0 };
            let gathers = op.captures().iter().any(|value| value.ty().is_tensor());
            return if is_free && !gathers && op.result_count() == 1 {
                Self::View
            } else {
                Self::Elementwise
            };
        }

        let is_reused = read
            .iter()
            .any(|(_, map)| parallel.iter().any(|&at| !map.uses(at)));
        let is_by_rows = read.iter().all(|(_, map)| {
            let loops = map
                .selected()
                .map(|loops| loops.into_iter().filter(|&at| extents[at] != Some(1)));
            loops.is_some_and(|loops| loops.is_sorted_by_key(|at| reduced.contains(&at)))
        });
        let slides = read.iter().any(|(_, map)| map.selected().is_none());
        match read.len() > 1 && (is_reused || slides) {
            true => Self::Contraction,
            false if is_by_rows => Self::RowReduction,
            false => Self::Reduction,
        }
    }
}
