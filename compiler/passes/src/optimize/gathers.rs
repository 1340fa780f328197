//! Computes only the rows that a gather takes.
//!
//! Fusion does that by itself for elementwise ops. A product or a reduction needs its rows in
//! order, so the gather moves to its operands:
//!
//! ```text
//! tanh(a w)[ids]   →   tanh(a[ids] w)
//! ```
//!
//! An op *shrinks* if all its users take the same rows along one dimension, and that dimension is a
//! parallel loop which its operands either follow or ignore. Row `k` of the shrunk op is then
//! computed from the same elements as row `ids[k]` of the whole. Indices may repeat. They are in
//! range, since the gather itself reads at them under no condition.

use super::{reshaped_dim, splat_value};
use crate::dead_code::erase_dead_ops;
use crate::describe::describe;
use crate::{functions, outer_ops};
use std::collections::BTreeSet;
use tenon_ir::{Generic, Loop, Size, Tensors, static_sizes};
use tenon_mlir::{AffineMap, Builder, Map, Mapping, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-shrink-to-gathers",
    "Compute only the rows that gathers take",
    |module, _| {
        for function in functions(module) {
            erase_dead_ops(function);
            for op in outer_ops(function) {
                if let Some(gather) = Gather::read(op) {
                    gather.shrink_source();
                }
            }
            erase_dead_ops(function);
        }
        Ok(())
    },
);

/// At most this fraction of the rows is taken. For more, gathering each operand would cost about as
/// much as it saves.
const MIN_SHRINKAGE: i64 = 4;

/// A generic that reads a tensor at rows which are data.
struct Gather {
    op: Op,
    generic: Generic,
    extents: Vec<i64>,
    /// The `tensor.extract`, and the dimension of the rows.
    read: Op,
    dim: usize,
    row: Cone,
}

/// The part of a body that computes one scalar.
#[derive(Default)]
pub(crate) struct Cone {
    ops: Set<Op>,
    /// The positions of the inputs that it uses.
    inputs: BTreeSet<usize>,
    /// The loops that it depends on.
    pub loops: BTreeSet<usize>,
}

impl Cone {
    pub fn of(op: Op, generic: &Generic, scalar: Value) -> Option<Self> {
        let (mut cone, mut pending) = (Self::default(), vec![scalar]);
        while let Some(scalar) = pending.pop() {
            match scalar.producer() {
                _ if !op.encloses(scalar) => {}
                Some(inner) if !inner.regions().is_empty() => return None,
                Some(inner) if cone.ops.insert(inner) => {
                    cone.loops.extend(counted_loop(inner));
                    pending.extend(inner.operands());
                }
                Some(_) => {}
                None => {
                    let (_, map) = generic.inputs.get(scalar.position())?;
                    cone.inputs.insert(scalar.position());
                    cone.loops.extend((0..map.dims).filter(|&at| map.uses(at)));
                }
            }
        }
        Some(cone)
    }
}

/// The loop whose counter `op` gives, if it is a `linalg.index`.
fn counted_loop(op: Op) -> Option<usize> {
    Some(op.is("linalg.index").then(|| op.attr("dim")?.as_int())?? as usize)
}

impl Gather {
    fn read(op: Op) -> Option<Self> {
        let generic = Generic::read(op).filter(|generic| !generic.reduces())?;
        let [read] = op.find_all("tensor.extract")[..] else {
            return None;
        };
        let shape = read
            .operand(0)
            .ty()
            .static_shape()
            .filter(|_| read.parent() == Some(op))?;
        let extents: Vec<_> = generic.extents().into_iter().collect::<Option<_>>()?;
        let indices = read.operands().into_iter().skip(1);
        let mut cones: Vec<_> = indices
            .map(|it| Cone::of(op, &generic, it))
            .collect::<Option<_>>()?;
        // A loop that picks the row and moves along it too takes single elements.
        let dim = (0..shape.len()).find(|&dim| {
            let Cone { inputs, loops, .. } = &cones[dim];
            let count: i64 = loops.iter().map(|&at| extents[at]).product();
            !inputs.is_empty()
                && count <= shape[dim] / MIN_SHRINKAGE
                && (0..shape.len())
                    .all(|other| other == dim || cones[other].loops.is_disjoint(loops))
        })?;
        let row = cones.swap_remove(dim);
        (!extents.contains(&0)).then_some(Self {
            op,
            generic,
            extents,
            read,
            dim,
            row,
        })
    }

    fn shrink_source(&self) {
        let shrinking = self.shrinking_ops();
        let reduces = |(op, _): &(Op, usize)| Generic::read(*op).is_some_and(|it| it.reduces());
        if !shrinking.iter().any(reduces) {
            return;
        }
        tracing::debug!("{} moves before {} ops", describe(self.op), shrinking.len());
        let b = Builder::before(self.op);
        let mut rows = Rows {
            b: &b,
            indices: self.row_indices(&b),
            taken: Map::default(),
        };
        for &(op, dim) in shrinking.iter().rev() {
            b.set_loc(op.loc());
            let shrunk = rows.shrunk(op, dim);
            rows.taken.insert((op.result(0), dim), shrunk);
        }

        let inside = Builder::before(self.read);
        let counters = self.row.loops.iter();
        let position = counters.fold(inside.idx(0), |outer, &at| {
            outer * self.extents[at] + inside.loop_index(at)
        });
        self.read
            .set_operand(0, rows.of(self.read.operand(0), self.dim));
        self.read.set_operand(1 + self.dim, position.value);
        shrinking.into_iter().for_each(|(op, _)| op.erase());
    }

    /// Each with the dimension of its rows, and before those that it uses.
    fn shrinking_ops(&self) -> Vec<(Op, usize)> {
        // The dimension that each use of a tensor takes rows of.
        let mut asked = Map::<Value, Vec<usize>>::default();
        let mut shrinking = Vec::new();
        let mut pending = vec![(self.read.operand(0), self.dim)];
        while let Some((tensor, dim)) = pending.pop() {
            let dims = asked.entry(tensor).or_default();
            dims.push(dim);
            let is_only_taken =
                dims.iter().all(|&other| other == dim) && tensor.uses().nth(dims.len()).is_none();
            if let Some(op) = tensor
                .producer()
                .filter(|op| is_only_taken && op.block() == self.op.block())
                && let Some(operand_dims) = operand_dims(op, dim)
            {
                shrinking.push((op, dim));
                let operands = op.operands().into_iter().zip(operand_dims);
                pending.extend(operands.filter_map(|(operand, dim)| Some((operand, dim?))));
            }
        }
        shrinking
    }

    /// The rows that it takes, as a vector.
    fn row_indices(&self, b: &Builder) -> Value {
        let Cone { ops, inputs, loops } = &self.row;
        let extent = |at: usize| {
            if loops.contains(&at) {
                self.extents[at]
            } else {
                1
            }
        };
        let shape: Vec<_> = (0..self.extents.len()).map(extent).collect();
        let tensors = inputs
            .iter()
            .map(|&at| self.generic.inputs[at].clone())
            .collect();
        let indices = b.compute(tensors, &static_sizes(&shape), &[b.int(64)], |elements| {
            let (body, mut mapping) = (self.op.body(0), Mapping::default());
            for (&at, &element) in inputs.iter().zip(elements) {
                mapping.set(body.arg(at), element);
            }
            for inner in body
                .inner_ops()
                .into_iter()
                .filter(|inner| ops.contains(inner))
            {
                b.copy(inner, &mut mapping);
            }
            vec![
                b.scalar(mapping.get(self.read.operand(1 + self.dim)))
                    .to(b.int(64))
                    .value,
            ]
        });
        b.reshape(indices[0], &[shape.iter().product::<i64>().into()])
    }
}

/// If `op` can compute single rows of its result along `dim`: the dimension of each operand that
/// they come from, where they need less than all of it.
fn operand_dims(op: Op, dim: usize) -> Option<Vec<Option<usize>>> {
    let is_static = |value: &Value| value.ty().is_tensor() && value.ty().static_shape().is_some();
    if op.result_count() != 1 || !op.operands().iter().chain(&op.results()).all(is_static) {
        return None;
    }
    if op.is("tenon.reshape") {
        let (source, result) = (
            op.operand(0).ty().static_shape()?,
            op.result(0).ty().static_shape()?,
        );
        return Some(vec![Some(reshaped_dim(&result, dim, &source)?)]);
    }
    let generic = Generic::read(op)?;
    let at = generic.outputs[0].1.results[dim]
        .as_dim()
        .filter(|&at| generic.loops[at] == Loop::Parallel)?;
    let follows = |(_, map): &(Value, AffineMap)| {
        let mut dims = (0..map.results.len()).filter(|&dim| map.results[dim].uses(at));
        match (dims.next(), dims.next()) {
            (None, _) => Some(None),
            (Some(dim), None) => map.results[dim].as_dim().map(|_| Some(dim)),
            _ => None,
        }
    };
    generic.operands().map(follows).collect()
}

/// Builds tensors that have only the rows at `indices`.
struct Rows<'b> {
    b: &'b Builder,
    indices: Value,
    taken: Map<(Value, usize), Value>,
}

impl Rows<'_> {
    fn sizes(&self, tensor: Value, dim: usize) -> Vec<Size> {
        let mut sizes = self.b.sizes(tensor);
        sizes[dim] = self.b.size(self.indices, 0);
        sizes
    }

    fn of(&mut self, tensor: Value, dim: usize) -> Value {
        if let Some(&taken) = self.taken.get(&(tensor, dim)) {
            return taken;
        }
        let (b, element, sizes) = (self.b, tensor.ty().element(), self.sizes(tensor, dim));
        let taken = match splat_value(tensor).filter(|_| !element.is_complex()) {
            Some(number) => b.splat(b.constant(number), &sizes),
            None if tensor.produced_by("tensor.empty").is_some() => b.empty(element, &sizes),
            None => {
                let indices = vec![(self.indices, AffineMap::select(sizes.len(), [dim]))];
                b.compute(indices, &sizes, &[element], |row| {
                    let mut place: Vec<_> =
                        (0..sizes.len()).map(|at| b.loop_index(at).value).collect();
                    place[dim] = b.scalar(row[0]).to(b.index()).value;
                    vec![b.extract(tensor, &place).value]
                })[0]
            }
        };
        self.taken.insert((tensor, dim), taken);
        taken
    }

    /// It takes the body of `op`.
    fn shrunk(&mut self, op: Op, dim: usize) -> Value {
        let dims = operand_dims(op, dim).expect("it can shrink");
        let operands: Vec<_> = op
            .operands()
            .into_iter()
            .zip(dims)
            .map(|(operand, dim)| dim.map_or(operand, |dim| self.of(operand, dim)))
            .collect();
        let Some(mut generic) = Generic::read(op) else {
            return self.b.reshape(operands[0], &self.sizes(op.result(0), dim));
        };
        let along = generic.outputs[0].1.results[dim].as_dim();
        for ((tensor, _), operand) in generic
            .inputs
            .iter_mut()
            .chain(&mut generic.outputs)
            .zip(operands)
        {
            *tensor = operand;
        }
        for counter in op
            .nested()
            .into_iter()
            .filter(|&inner| counted_loop(inner) == along)
        {
            let b = Builder::before(counter);
            let position = b.loop_index(along.expect("it is a loop")).value;
            counter.replace(&[b.extract(self.indices, &[position]).to(b.index()).value]);
        }
        generic
            .build_around(self.b, op.regions()[0].take())
            .result(0)
    }
}
