//! Building the IR of terms.
//!
//! Each term is built once, in the outermost open block where all its free variables have values.
//! That hoists what a loop does not change, and makes a row's reduction run once for the row:
//!
//! ```text
//! for i:                       level 1 binds i
//!     m = max over j of x[i, j]    needs i, so it is built here, whichever loop asks for it
//!     for j:                   level 2 binds j
//!         y[i, j] = x[i, j] - m
//! ```
//!
//! Hoisting is safe since terms have no effects, and a load that might leave its buffer has a
//! guard. A term that depends on the counter of the lanes is a vector, and any other is a scalar,
//! which is broadcast where it meets one.
//!
//! A term may itself be a loop. This layer does not choose loops, so it is given [`InnerLoops`]
//! that do.

mod control;
mod dot;
mod integer;
mod interleave;
mod memory;
mod opaque;
mod prefix;
mod summation;
mod transpose;

pub use memory::{CACHE_LINE, from_storage, storage_type};
pub use prefix::{BRANCHES, Prefix, PrefixLoop};
pub use summation::SumLoop;

use crate::formula::{Formula, Nest, Node, Term, WIDEN_HALVES};
use tenon_index::{Index, Var};
use tenon_ir::{Kernel, SHARED_PRODUCT, Target};
use tenon_mlir::{Block, Builder, Map, Type, Value};

/// How the terms that are loops get built.
#[derive(Clone, Copy)]
pub struct InnerLoops {
    /// Builds reductions that are copies of one another, and gives the results of each.
    pub reductions: fn(&mut Emitter, &[Term]) -> Vec<Vec<Value>>,
    /// Builds the stores of a fill.
    pub fill: fn(&mut Emitter, Nest),
}

/// Builds the body of one lowered kernel, and remembers the value of each term that it has built.
pub struct Emitter<'b> {
    pub b: &'b Builder,
    pub f: Formula,
    pub target: Target,
    /// The number of the tile that this call of the kernel works on.
    pub tile: Index,
    /// The value of each buffer that is not in the scratch bytes.
    pub bindings: Vec<Value>,
    /// The kernel that [`Self::explain`] adds to, if an explanation is wanted.
    pub explained: Option<Kernel>,
    inner_loops: InnerLoops,
    scratch: Value,
    /// The typed view of each buffer in the scratch bytes.
    views: Map<usize, Value>,
    /// The blocks that are being filled, outermost first. A block's position is its level.
    open: Vec<Block>,
    /// The level and the value of each variable that has one.
    bound: Map<u32, (usize, Value)>,
    /// What has been built so far.
    terms: Map<Term, Vec<Value>>,
    indices: Map<Index, Value>,
    /// Scalar terms that have been broadcast to so many lanes.
    repeated: Map<(Term, i64), Value>,
}

impl<'b> Emitter<'b> {
    /// `args` are those of the lowered function: bindings, scratch, `scalars` and the tile.
    pub fn new(
        b: &'b Builder,
        mut f: Formula,
        target: Target,
        args: &[Value],
        scalars: &[Var],
        inner_loops: InnerLoops,
    ) -> Self {
        let (buffers, numbers) = args.split_at(args.len() - scalars.len() - 1);
        let (&scratch, bindings) = buffers.split_last().expect("there is a scratch buffer");
        let tile = f.space.size();
        Self {
            bound: scalars
                .iter()
                .chain([&tile])
                .zip(numbers)
                .map(|(var, &value)| (var.id, (0, value)))
                .collect(),
            tile: tile.index(),
            bindings: bindings.to_vec(),
            open: vec![b.block()],
            explained: None,
            inner_loops,
            views: Map::default(),
            terms: Map::default(),
            indices: Map::default(),
            repeated: Map::default(),
            b,
            f,
            target,
            scratch,
        }
    }

    /// Adds a line to what `--explain` says of the kernel, unless it has that line: a loop may be
    /// built in several copies.
    pub fn explain(&self, topic: &str, text: impl FnOnce() -> String) {
        let Some(kernel) = self.explained else { return };
        let text = text();
        if !kernel.explanation().contains(&(topic, &text)) {
            kernel.explain(topic, || text);
        }
    }

    /// The value of a term: a vector if it depends on a lane.
    pub fn value(&mut self, term: Term) -> Value {
        self.values(term)[0]
    }

    /// The value of a term with `width` lanes.
    pub fn value_with_lanes(&mut self, term: Term, width: i64) -> Value {
        let value = self.value(term);
        if self.f.width(term) == width {
            return value;
        }
        if !self.repeated.contains_key(&(term, width)) {
            let wide = self.at_level(self.level(self.f.needs(term)), |e| {
                e.broadcast(value, width)
            });
            self.repeated.insert((term, width), wide);
        }
        self.repeated[&(term, width)]
    }

    /// Builds the reductions under `roots` that are copies of one another in the same loops, so
    /// that they share loads and keep each other's latency hidden.
    pub(crate) fn reduce_together(&mut self, roots: &[Term]) {
        let pending = self.f.walk(roots, |term| {
            !self.terms.contains_key(&term) && !self.f.node(term).is_loop()
        });
        let mut pending: Vec<_> = pending
            .into_iter()
            .filter(|&term| matches!(self.f.node(term), Node::Reduce(_)))
            .collect();
        while let Some(&first) = pending.first() {
            let kind = |e: &Self, term| {
                (
                    e.f.node(term).counters().to_vec(),
                    e.f.width(term),
                    e.level(e.f.needs(term)),
                )
            };
            let mut copies: Vec<_>;
            (copies, pending) = pending
                .into_iter()
                .partition(|&term| kind(self, term) == kind(self, first));
            copies.retain(|copy| !self.terms.contains_key(copy));
            if copies.len() > 1 && self.f.width(first) > 1 {
                let results = self.at_level(self.level(self.f.needs(first)), |e| {
                    (e.inner_loops.reductions)(e, &copies)
                });
                self.terms.extend(copies.into_iter().zip(results));
            }
        }
    }

    /// Whether a term has its value already.
    pub fn is_built(&self, term: Term) -> bool {
        self.terms.contains_key(&term)
    }

    /// Lets `build` make the values of terms that need the same variables, in the block where they
    /// belong.
    pub fn supply(&mut self, terms: &[Term], build: impl FnOnce(&mut Self) -> Vec<Value>) {
        let values = self.at_level(self.level(self.f.needs(terms[0])), build);
        self.terms.extend(
            terms
                .iter()
                .zip(values)
                .map(|(&term, value)| (term, vec![value])),
        );
    }

    fn values(&mut self, term: Term) -> Vec<Value> {
        if !self.terms.contains_key(&term) {
            let values = self.at_level(self.level(self.f.needs(term)), |e| e.build(term));
            self.terms.insert(term, values);
        }
        self.terms[&term].clone()
    }

    fn build(&mut self, term: Term) -> Vec<Value> {
        let (ty, width) = (self.f.ty(term), self.f.width(term));
        vec![match self.f.node(term).clone() {
            Node::Constant(value) => self.b.constant(value),
            Node::Integer(index) => self.integer(&index, ty),
            Node::Within(index, size) => self.within(&index, &size),
            Node::Dot {
                instruction,
                words,
                sum,
            } => self.dot(instruction, words, sum, width),
            Node::Apply { name, args, .. } if WIDEN_HALVES.contains(&name) => {
                self.widen_halves(args[0], name == WIDEN_HALVES[1], ty)
            }
            Node::Apply { name, attrs, args } => {
                // A condition that all lanes share stays a scalar, and may become a branch.
                let lanes = |e: &Self, at, arg| {
                    if name == "arith.select" && at == 0 {
                        e.f.width(arg)
                    } else {
                        width
                    }
                };
                let args: Vec<_> = args
                    .into_iter()
                    .enumerate()
                    .map(|(at, arg)| self.value_with_lanes(arg, lanes(self, at, arg)))
                    .collect();
                let attrs: Vec<_> = attrs
                    .iter()
                    .copied()
                    .filter(|&(name, _)| name != SHARED_PRODUCT)
                    .collect();
                self.b
                    .op(name)
                    .operands(&args)
                    .attrs(&attrs)
                    .value(widened(ty, width))
            }
            Node::Load(access) => self.load(&access, term),
            Node::Slot(var, _) => self.bound[&var.id].1,
            Node::Part(whole, part) => self.values(whole)[part],
            Node::Reduce(_) => return (self.inner_loops.reductions)(self, &[term]).concat(),
            Node::Opaque(op, inputs) => return self.opaque(op, &inputs, width),
            Node::Fill(nest) => {
                (self.inner_loops.fill)(self, (*nest).clone());
                return Vec::new();
            }
        }]
    }

    /// A term for a value that is known in the innermost open block.
    pub fn term_for(&mut self, value: Value) -> Term {
        let var = self.f.space.unknown();
        self.bind(&var, value);
        let lane = self.f.lane(value.ty().lanes().unwrap_or(1) as i64);
        self.f.intern(
            Node::Slot(var, self.f.lane_in(&self.f.index_needs(&lane))),
            value.ty().element(),
        )
    }

    /// A term for a load to come after, so that it sees the stores that have been built so far.
    pub fn fence(&mut self) -> Term {
        let tile = self.index(&self.tile.clone());
        self.term_for(tile)
    }

    /// Gives a variable its value, in the innermost open block.
    pub fn bind(&mut self, var: &Var, value: Value) {
        self.bound.insert(var.id, (self.open.len() - 1, value));
    }

    /// The level of the innermost block that binds one of these variables.
    fn level(&self, needs: &[u32]) -> usize {
        needs
            .iter()
            .filter_map(|id| self.bound.get(id))
            .map(|&(level, _)| level)
            .max()
            .unwrap_or(0)
    }

    /// Builds at the end of an open block, which is before the loop that is being built in it.
    fn at_level<T>(&mut self, level: usize, build: impl FnOnce(&mut Self) -> T) -> T {
        let inner = self.open.split_off(level + 1);
        let b = self.b;
        let result = b.within(self.open[level], || build(self));
        self.open.extend(inner);
        result
    }

    fn broadcast(&self, value: Value, width: i64) -> Value {
        if width == 1 || value.ty().lanes().is_some() {
            return value;
        }
        self.b
            .apply("vector.broadcast", &[value], widened(value.ty(), width))
    }

    /// One lane of a vector; or a scalar itself.
    pub fn extract(&self, value: Value, lane: i64) -> Value {
        if value.ty().lanes().is_none() {
            return value;
        }
        let op = self.b.op("vector.extract").operands(&[value]);
        op.attr("static_position", self.b.i64s_attr(&[lane]))
            .value(value.ty().element())
    }

    /// Whether some lane of a vector of conditions holds.
    pub fn any_lane(&self, conditions: Value) -> Value {
        let op = self.b.op("vector.reduction").operands(&[conditions]);
        op.attr("kind", self.b.spelled_attr("#vector.kind<or>"))
            .value(self.b.bool())
    }

    /// Lanes of two vectors, numbered through both.
    pub fn shuffle(
        &self,
        first: Value,
        second: Value,
        lanes: impl IntoIterator<Item = i64>,
    ) -> Value {
        let lanes: Vec<_> = lanes.into_iter().collect();
        let op = self
            .b
            .op("vector.shuffle")
            .operands(&[first, second])
            .attr("mask", self.b.i64s_attr(&lanes));
        op.value(first.ty().element().vector(lanes.len()))
    }
}

fn widened(ty: Type, width: i64) -> Type {
    if width == 1 {
        ty
    } else {
        ty.vector(width as usize)
    }
}
