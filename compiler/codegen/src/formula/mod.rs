//! What a kernel computes, as a graph of scalar terms over counters, with no loop order yet.
//!
//! [`Reader`] makes it by asking each result of a kernel for its element at a symbolic index. A
//! transpose passes the question on with another index, an elementwise op asks its operands and
//! applies its body, and an argument answers with a load. So fused ops leave no trace but
//! arithmetic and addresses.
//!
//! Two properties carry the rest of the code generator:
//!
//! - **Equal terms are one term.** A schedule makes vectors, register tiles and unrolled copies by
//!   substituting for counters, with a [`Rewrite`]. In a product, the copies for rows 0 and 1 both
//!   come out with the load `w[k, n]`. That is one term, so it is built once, and no pass has to
//!   find the common part later.
//! - **Each term knows its free variables.** So it can be built in the outermost loop that has them
//!   all.
//!
//! Memory has no order among terms, so a load of what the kernel itself wrote names the term that
//! it must come after.

mod accumulators;
mod algebra;
mod attention;
mod body;
mod counters;
mod display;
mod interleaved;
mod intervals;
mod product;
mod read;
mod rewrite;
mod serial;
mod stages;
mod words;
mod work;

pub use accumulators::{Combiner, LONGEST_RUN};
pub use algebra::Combination;
pub use attention::{Attention, Mask, Merged, Softmax};
pub(crate) use body::has_lanes;
pub use display::ranges;
pub use interleaved::{Interleaved, WIDEST_INTERLEAVING};
pub use product::Product;
pub use read::Reader;
pub use rewrite::Rewrite;
pub use serial::{Carried, Sequence, Serial, Statement};
pub use stages::{Blocks, Stage};
pub use words::WIDEN_HALVES;
pub use work::{Nest, Scan, Scatter, Sort, TopK, Work};

use std::rc::Rc;
use tenon_index::{Index, Space, Var};
use tenon_ir::MatrixInstruction;
use tenon_mlir::{Attr, Ctx, Map, Op, Set, Type};

/// One real number, or one for each lane if it depends on a lane counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

impl Term {
    /// The condition that never holds.
    pub const FALSE: Self = Self(0);
    /// The condition that always holds.
    pub const TRUE: Self = Self(1);
}

/// The outermost operation of a term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Constant(Attr),
    /// An integer that follows from counters and sizes. It fits its type, as a signed number.
    Integer(Index),
    /// Whether `0 <= index < size`.
    Within(Index, Index),
    /// An op of `arith` or `math`.
    Apply {
        name: &'static str,
        attrs: Rc<[(&'static str, Attr)]>,
        args: Vec<Term>,
    },
    /// `sum` plus the dot product of two words of packed elements, by one of
    /// [`Formula::instructions`].
    Dot {
        instruction: usize,
        words: [Term; 2],
        sum: Term,
    },
    Load(Access),
    /// A value that something else supplies: an accumulator, or what has been emitted. The second
    /// is its lane counter.
    Slot(Var, Option<Var>),
    /// Has a [`Node::Part`] for each accumulator.
    Reduce(Rc<Reduction>),
    /// Writes a row to scratch memory, for the loads that come after it.
    Fill(Rc<Nest>),
    /// An op with regions or several results, copied as it is. It has a term for each part of each
    /// of its inputs.
    Opaque(Op, Vec<Term>),
    Part(Term, usize),
}

/// A place in a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub buffer: usize,
    pub address: Index,
    /// Where this is false, the address may be anything: a store does nothing, and a load gives any
    /// value.
    pub guard: Term,
    /// What a load must come after, if the kernel writes its buffer.
    pub after: Option<Term>,
}

/// A number that is written to a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    pub to: Access,
    pub value: Term,
}

/// Accumulators that start as `inits` and become `next` at each value of the counters, in row-major
/// order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub counters: Vec<Var>,
    pub accumulators: Vec<Term>,
    pub inits: Vec<Term>,
    pub next: Vec<Term>,
}

/// A flat array. A complex tensor is one of twice as many real numbers.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub element: Type,
    pub len: Index,
    /// Its place in the scratch bytes, or `None` for a binding or a view. Bindings come first.
    pub offset: Option<Index>,
}

struct Entry {
    node: Node,
    ty: Type,
    /// The free variables, sorted.
    needs: Rc<[u32]>,
}

/// The terms of one kernel.
pub struct Formula {
    pub ctx: Ctx,
    pub space: Space,
    pub buffers: Vec<Buffer>,
    pub scratch_bytes: Index,
    /// The target's matrix instructions.
    pub instructions: Vec<MatrixInstruction>,
    /// The nests that come before the kernel's own, in their order.
    pub stages: Vec<Stage>,
    /// For each buffer that is another one read as [words](Self::word_load): that other one.
    word_views: Map<usize, usize>,
    entries: Vec<Entry>,
    interned: Map<(Node, Type), Term>,
    /// The terms that variables in indices stand for, such as an index that was loaded, and the
    /// reverse.
    data: Map<u32, Term>,
    variables: Map<Term, Var>,
    lanes: Vec<Var>,
    /// The attentions that were read.
    attentions: Vec<attention::Terms>,
}

/// Scratch buffers start on cache lines.
const SCRATCH_ALIGNMENT: i64 = 64;

impl Access {
    /// A place that is always in range, in a buffer that nothing has written before.
    pub fn new(buffer: usize, address: Index) -> Self {
        Self {
            buffer,
            address,
            guard: Term::TRUE,
            after: None,
        }
    }
}

impl Store {
    /// Stores each of `values` in its own buffer, at one address.
    pub fn each(buffers: &[usize], address: &Index, values: Vec<Term>) -> Vec<Self> {
        let store = |(&buffer, value): (&usize, Term)| Self {
            to: Access::new(buffer, address.clone()),
            value,
        };
        buffers.iter().zip(values).map(store).collect()
    }
}

impl Formula {
    /// A formula with no buffers.
    pub fn new(ctx: Ctx) -> Self {
        let mut formula = Self {
            ctx,
            space: Space::default(),
            buffers: Vec::new(),
            scratch_bytes: Index::default(),
            instructions: Vec::new(),
            stages: Vec::new(),
            word_views: Map::default(),
            entries: Vec::new(),
            interned: Map::default(),
            data: Map::default(),
            variables: Map::default(),
            lanes: Vec::new(),
            attentions: Vec::new(),
        };
        assert_eq!(
            [false, true].map(|truth| formula.constant(ctx.bool_attr(truth))),
            [Term::FALSE, Term::TRUE]
        );
        formula
    }

    /// What a term is made of.
    pub fn node(&self, term: Term) -> &Node {
        &self.entries[term.0 as usize].node
    }

    /// The type of one lane of a term.
    pub fn ty(&self, term: Term) -> Type {
        self.entries[term.0 as usize].ty
    }

    /// The arguments of a term, if it is the op `name`.
    pub fn arguments(&self, term: Term, name: &str) -> Option<&[Term]> {
        match self.node(term) {
            Node::Apply { name: op, args, .. } if *op == name => Some(args),
            _ => None,
        }
    }

    /// The variables that a term depends on.
    pub fn needs(&self, term: Term) -> &[u32] {
        &self.entries[term.0 as usize].needs
    }

    /// Whether a term depends on a variable.
    pub fn uses(&self, term: Term, var: &Var) -> bool {
        self.needs(term).binary_search(&var.id).is_ok()
    }

    /// Whether a term depends on one of some variables.
    pub fn uses_any(&self, term: Term, vars: &[Var]) -> bool {
        vars.iter().any(|var| self.uses(term, var))
    }

    /// How many of some nested loops, outermost first, a term cannot be hoisted out of.
    pub fn loop_depth(&self, term: Term, counters: &[Var]) -> usize {
        counters
            .iter()
            .rposition(|counter| self.uses(term, counter))
            .map_or(0, |innermost| innermost + 1)
    }

    /// Whether a term depends on one of some slots, such as a reduction's accumulators.
    pub fn uses_slots(&self, term: Term, slots: &[Term]) -> bool {
        slots
            .iter()
            .any(|&slot| self.needs(term).contains(&self.needs(slot)[0]))
    }

    /// The variables that an index depends on, those behind its data included.
    pub(crate) fn index_needs(&self, index: &Index) -> Vec<u32> {
        let mut needs = Vec::new();
        index.visit_vars(&mut |var| match self.data(var) {
            Some(term) => needs.extend(self.needs(term)),
            None => needs.push(var.id),
        });
        needs
    }

    /// The term that a variable stands for, if it is data.
    pub fn data(&self, var: &Var) -> Option<Term> {
        self.data.get(&var.id).copied()
    }

    /// How much an index grows with a counter, if that is the same at every step.
    pub fn stride(&self, index: &Index, counter: &Var) -> Option<Index> {
        if self.uses_through_data(index, counter) {
            None
        } else {
            index.stride(counter)
        }
    }

    /// Whether an index has a variable for data that depends on a counter.
    pub fn uses_through_data(&self, index: &Index, counter: &Var) -> bool {
        index.any_var(|var| self.data(var).is_some_and(|term| self.uses(term, counter)))
    }

    /// Whether an index grows by one with a counter.
    pub fn is_contiguous(&self, index: &Index, counter: &Var) -> bool {
        self.stride(index, counter)
            .is_some_and(|stride| stride.is(1))
    }

    /// How many neighbouring values of `lane` have one address, if they come in equal runs of several,
    /// as in `lane / 4`.
    pub fn lanes_in_run(&self, address: &Index, lane: &Var) -> Option<i64> {
        if self.uses_through_data(address, lane) {
            return None;
        }
        let (width, at) = (lane.extent().constant(), |at: i64| {
            address.with(lane, &at.into())
        });
        let first = at(0);
        let run = (1..width).find(|&next| at(next) != first).unwrap_or(width);
        let repeats = |next: i64| next % run == 0 || at(next) == at(next - 1);
        (run > 1 && width % run == 0 && (run..width).all(repeats)).then_some(run)
    }

    /// The counter of the lanes of a vector, or 0 for one lane.
    pub fn lane(&mut self, width: i64) -> Index {
        if width == 1 {
            return Index::default();
        }
        if !self.lanes.iter().any(|lane| lane.extent().is(width)) {
            self.lanes.push(self.space.counter(width));
        }
        self.lanes
            .iter()
            .find(|lane| lane.extent().is(width))
            .map(Var::index)
            .unwrap_or_default()
    }

    /// The lane counter among `needs`.
    pub(crate) fn lane_in(&self, needs: &[u32]) -> Option<Var> {
        self.lanes
            .iter()
            .find(|lane| needs.contains(&lane.id))
            .cloned()
    }

    /// The number of lanes of a term.
    pub fn width(&self, term: Term) -> i64 {
        self.lane_in(self.needs(term))
            .map_or(1, |lane| lane.extent().constant())
    }

    /// A new buffer in the scratch bytes.
    pub fn scratch(&mut self, element: Type, len: Index) -> usize {
        let offset = self.scratch_bytes.clone();
        self.scratch_bytes = &offset
            + (&len * element.bytes() as i64).div_ceil(SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
        self.buffers.push(Buffer {
            element,
            len,
            offset: Some(offset),
        });
        self.buffers.len() - 1
    }

    /// The ops of all [`Node::Opaque`] terms.
    pub(crate) fn opaque_ops(&self) -> impl Iterator<Item = Op> {
        self.entries.iter().filter_map(|entry| match entry.node {
            Node::Opaque(op, _) => Some(op),
            _ => None,
        })
    }

    /// The term for a node, as it is.
    pub fn intern(&mut self, node: Node, ty: Type) -> Term {
        let key = (node, ty);
        if let Some(&term) = self.interned.get(&key) {
            return term;
        }
        let term = Term(self.entries.len() as u32);
        self.entries.push(Entry {
            needs: self.free_variables(&key.0).into(),
            node: key.0.clone(),
            ty,
        });
        self.interned.insert(key, term);
        term
    }

    fn free_variables(&self, node: &Node) -> Vec<u32> {
        let mut needs: Vec<u32> = node
            .indices()
            .iter()
            .flat_map(|index| self.index_needs(index))
            .collect();
        needs.extend(node.terms().into_iter().flat_map(|term| self.needs(term)));
        let mut bound: Vec<u32> = node.counters().iter().map(|counter| counter.id).collect();
        match node {
            Node::Slot(var, lane) => {
                needs.extend(std::iter::once(var).chain(lane).map(|var| var.id))
            }
            Node::Reduce(reduction) => bound.extend(
                reduction
                    .accumulators
                    .iter()
                    .flat_map(|&slot| self.needs(slot)),
            ),
            _ => {}
        }
        needs.retain(|id| !bound.contains(id));
        needs.sort_unstable();
        needs.dedup();
        needs
    }

    /// The terms that a term is made of, those behind the data in its indices included.
    pub(crate) fn children(&self, term: Term) -> Vec<Term> {
        let mut children = self.node(term).terms();
        for index in self.node(term).indices() {
            index.visit_vars(&mut |var| children.extend(self.data(var)));
        }
        children
    }

    /// `roots` and the terms under them, each once. It does not look under a term that `enter`
    /// refuses.
    pub fn walk(&self, roots: &[Term], mut enter: impl FnMut(Term) -> bool) -> Vec<Term> {
        let (mut found, mut seen) = (Vec::new(), Set::default());
        let mut pending: Vec<_> = roots.iter().rev().copied().collect();
        while let Some(term) = pending.pop() {
            if seen.insert(term) {
                found.push(term);
                if enter(term) {
                    pending.extend(self.children(term).into_iter().rev());
                }
            }
        }
        found
    }

    /// The terms under `roots` that are in no loop of their own; reductions and fills are among
    /// them.
    pub fn outside_loops(&self, roots: &[Term]) -> Vec<Term> {
        self.walk(roots, |term| !self.node(term).is_loop())
    }

    /// The outermost reductions and fills under `roots`.
    pub fn loops(&self, roots: &[Term]) -> Vec<Term> {
        self.outside_loops(roots)
            .into_iter()
            .filter(|&term| self.node(term).is_loop())
            .collect()
    }

    /// The terms of some stores: values, guards, and data in addresses.
    pub fn roots(&self, stores: &[Store]) -> Vec<Term> {
        let mut roots: Vec<_> = stores
            .iter()
            .flat_map(|store| [store.value, store.to.guard])
            .collect();
        for store in stores {
            store
                .to
                .address
                .visit_vars(&mut |var| roots.extend(self.data(var)));
        }
        roots
    }
}

impl Node {
    /// Whether it is a reduction or a fill.
    pub fn is_loop(&self) -> bool {
        matches!(self, Self::Reduce(_) | Self::Fill(_))
    }

    /// The counters of its own loops.
    pub fn counters(&self) -> &[Var] {
        match self {
            Self::Reduce(reduction) => &reduction.counters,
            Self::Fill(nest) => &nest.counters,
            _ => &[],
        }
    }

    fn terms(&self) -> Vec<Term> {
        match self {
            Self::Constant(_) | Self::Integer(_) | Self::Within(..) | Self::Slot(..) => Vec::new(),
            Self::Apply { args, .. } | Self::Opaque(_, args) => args.clone(),
            Self::Dot { words, sum, .. } => vec![*sum, words[0], words[1]],
            Self::Load(access) => std::iter::once(access.guard).chain(access.after).collect(),
            Self::Reduce(reduction) => [&reduction.inits[..], &reduction.next].concat(),
            Self::Fill(nest) => nest
                .stores
                .iter()
                .flat_map(|store| [store.value, store.to.guard])
                .collect(),
            Self::Part(whole, _) => vec![*whole],
        }
    }

    /// The indices in it, with the extents of its own loops.
    pub fn indices(&self) -> Vec<Index> {
        let mut indices: Vec<_> = self.counters().iter().map(Var::extent).collect();
        match self {
            Self::Integer(index) | Self::Load(Access { address: index, .. }) => {
                indices.push(index.clone())
            }
            Self::Within(index, size) => indices.extend([index.clone(), size.clone()]),
            Self::Fill(nest) => {
                indices.extend(nest.stores.iter().map(|store| store.to.address.clone()))
            }
            _ => {}
        }
        indices
    }
}
