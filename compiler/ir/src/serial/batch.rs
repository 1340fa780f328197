//! The dimensions along which a loop is many independent loops, as under `vmap`.
//!
//! Each op *joins* dimensions of its operands and results that it runs through in step: an
//! elementwise op joins like with like, and a loop joins what it yields with what it carries. An
//! op *pins* a dimension if it reads one position of it for another: by a sum, a slice, a gather or
//! a reshape. A class of joined dimensions of which none is pinned, and no two belong to one
//! tensor, is an *axis*. What a tensor holds at position `i` of an axis then depends only on what
//! others hold at `i`, and a tensor without the axis is the same for all `i`. So each `i` may run
//! the whole loop by itself.
//!
//! Tensors from outside the loop join nothing. They are in memory, where any position can be read.
//!
//! The condition is a scalar, so all members take the same steps. The exception is a loop with a
//! [mask](Batch::mask).
//!
//! Dynamic dimensions are joined as if their sizes agreed. Whoever [marks](Batch::mark) a loop
//! vouches that they do.

use crate::{Generic, Loop, Pad, Scatter, Size, Slice};
use tenon_mlir::{Block, Dim, Map, Op, Set, Value};

const MARK: &str = "tenon.batched";
const MASK: &str = "tenon.masked";

/// A shorter dimension would leave most of a vector idle. It stays with each member.
const MIN_EXTENT: i64 = 8;
/// An axis of this size fills the widest vectors of `f32`.
const FULL_VECTOR: i64 = 16;

/// The axes of a loop. With none, it is a single loop.
#[derive(Default)]
pub struct Batch {
    /// The size of each axis. The last is the one to run along the lanes.
    pub extents: Vec<Dim>,
    /// For each axis, a position in the state and the dimension there that is the axis.
    pub places: Vec<(usize, usize)>,
    axes: Map<(Value, usize), usize>,
}

impl Batch {
    /// The axes of the largest tensor that an `scf.while` carries.
    pub fn find(op: Op) -> Self {
        let mut classes = Classes::new(op);
        classes.op(op);
        let tensors = op
            .body(0)
            .args()
            .into_iter()
            .filter(|arg| arg.ty().is_tensor());
        let elements = |tensor: &Value| Self::members(&tensor.ty().shape());
        let Some(largest) = tensors.max_by_key(elements) else {
            return Self::default();
        };
        let (class_of, pinned) = classes.finish();

        let mut chosen = Vec::new();
        for (dim, size) in largest.ty().shape().into_iter().enumerate() {
            let class = class_of
                .get(&(largest, dim))
                .filter(|it| !pinned.contains(it));
            let is_long = size.is_none_or(|size| size >= MIN_EXTENT);
            chosen.extend(class.filter(|_| is_long).map(|&class| (class, dim, size)));
        }
        // The innermost is contiguous in memory, and the last of equal maxima wins.
        let lanes = |&at: &usize| chosen[at].2.unwrap_or(MIN_EXTENT).min(FULL_VECTOR);
        if let Some(best) = (0..chosen.len()).max_by_key(lanes) {
            chosen[best..].rotate_left(1);
        }
        let axis_of = |class| chosen.iter().position(|&(other, ..)| other == class);
        Self {
            extents: chosen.iter().map(|&(.., extent)| extent).collect(),
            places: (chosen.iter())
                .map(|&(_, dim, _)| (largest.position(), dim))
                .collect(),
            axes: class_of
                .into_iter()
                .filter_map(|(dim, class)| Some((dim, axis_of(class)?)))
                .collect(),
        }
    }

    /// The axes of a loop that is [marked](Self::mark), and else none.
    pub fn read(op: Op) -> Self {
        op.attr(MARK).map(|_| Self::find(op)).unwrap_or_default()
    }

    /// Says that the members of a loop's batch are to run side by side.
    pub fn mark(op: Op) {
        op.set_attr(MARK, op.ctx().unit_attr());
    }

    /// The members of a batch with these axes. A dynamic one counts as a full vector.
    pub fn members(extents: &[Dim]) -> i64 {
        let extents = extents.iter().map(|size| size.unwrap_or(FULL_VECTOR));
        extents.fold(1, i64::saturating_mul)
    }

    /// For each dimension of a value in the loop, the axis that it is.
    pub fn axes(&self, value: Value) -> Vec<Option<usize>> {
        (0..rank(value))
            .map(|dim| self.axes.get(&(value, dim)).copied())
            .collect()
    }

    /// How many elements of a value one member has, if that is static.
    pub fn own_elements(&self, value: Value) -> Option<i64> {
        let sizes = self.axes(value).into_iter().zip(value.ty().shape());
        sizes
            .filter(|(axis, _)| axis.is_none())
            .try_fold(1i64, |count, (_, size)| count.checked_mul(size?))
    }

    /// The position of the mask in the state of a loop that has one.
    ///
    /// Such a loop goes on while any element of the mask is true. The mask is a function of the
    /// rest of the state, and a step changes nothing there where the mask is false. So a member
    /// whose part of the mask is false stays as it is, and may stop before the others.
    pub fn mask(op: Op) -> Option<usize> {
        let position = usize::try_from(op.attr(MASK)?.as_int()?).ok()?;
        let state = op.body(0).args();
        (state.get(position)?.ty().element().is_bool() && op.body(0).yielded()[1..] == state)
            .then_some(position)
    }

    /// Vouches that the state at `position` is a [mask](Self::mask).
    pub fn set_mask(op: Op, position: usize) {
        op.set_attr(MASK, op.ctx().i64_attr(position as i64));
    }
}

fn rank(value: Value) -> usize {
    if value.ty().is_tensor() {
        value.ty().rank()
    } else {
        0
    }
}

/// A dimension of a tensor, or a loop of a generic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Dim(Value, usize),
    Loop(Op, usize),
}

/// A union-find forest.
struct Classes {
    outermost: Op,
    numbers: Map<Node, usize>,
    parents: Vec<usize>,
    pinned: Vec<usize>,
}

impl Classes {
    fn new(outermost: Op) -> Self {
        Self {
            outermost,
            numbers: Map::default(),
            parents: Vec::new(),
            pinned: Vec::new(),
        }
    }

    /// The class of each dimension, and the classes that are no axes.
    fn finish(mut self) -> (Map<(Value, usize), usize>, Set<usize>) {
        let pinned = std::mem::take(&mut self.pinned).into_iter();
        let mut pinned: Set<_> = pinned.map(|number| self.root(number)).collect();
        let (mut class_of, mut seen) = (Map::default(), Set::default());
        for (node, number) in std::mem::take(&mut self.numbers) {
            if let Node::Dim(tensor, dim) = node {
                let class = self.root(number);
                class_of.insert((tensor, dim), class);
                if !seen.insert((tensor, class)) {
                    pinned.insert(class);
                }
            }
        }
        (class_of, pinned)
    }

    fn op(&mut self, op: Op) {
        match op.name() {
            "scf.while" => self.while_loop(op),
            "scf.if" => {
                for arm in op.blocks() {
                    self.block(arm);
                    self.join_all(&arm.yielded(), &op.results());
                }
            }
            _ if let Some(generic) = Generic::read(op) => self.generic(op, &generic),
            "tenon.reshape" => self.reshape(op.operand(0), op.result(0)),
            "tensor.extract_slice" => self.slice(op, op.result(0), op.operand(0)),
            "tensor.insert_slice" => {
                self.join_all(&[op.operand(1)], &op.results());
                self.slice(op, op.operand(0), op.result(0));
            }
            "tensor.concat" => {
                let along = op.attr("dim").and_then(|dim| dim.as_int());
                for part in op.operands() {
                    self.join_where(part, 0, op.result(0), |dim| along != Some(dim as i64));
                }
            }
            "tensor.pad" => {
                let Pad { low, high, .. } = Pad::read(op);
                let is_unpadded = |dim: usize| [low[dim], high[dim]] == [Size::Static(0); 2];
                self.join_where(op.operand(0), 0, op.result(0), is_unpadded);
            }
            "tenon.scatter" if op.result_count() == 1 => self.scatter(op),
            "arith.constant" | "tensor.empty" => {}
            _ => [op.inputs(), op.results()]
                .concat()
                .into_iter()
                .for_each(|it| self.pin_all(it)),
        }
    }

    fn block(&mut self, block: Block) {
        block.inner_ops().into_iter().for_each(|op| self.op(op));
    }

    fn while_loop(&mut self, op: Op) {
        let (condition, body) = (op.body(0), op.body(1));
        let passed = condition.yielded().split_off(1);
        self.join_all(&op.operands(), &condition.args());
        self.join_all(&body.yielded(), &condition.args());
        self.join_all(&passed, &body.args());
        self.join_all(&op.results(), &body.args());
        if Batch::mask(op).is_none() {
            self.block(condition);
        }
        self.block(body);
    }

    fn generic(&mut self, op: Op, generic: &Generic) {
        for at in generic.loops_of(Loop::Reduction) {
            self.pin(Node::Loop(op, at));
        }
        let results = op.results().into_iter().zip(&generic.outputs);
        let results = results.map(|(result, (_, map))| (result, map));
        let operands = generic.operands().map(|(tensor, map)| (*tensor, map));
        for (tensor, map) in operands.chain(results) {
            for (dim, index) in map.results.iter().enumerate() {
                match index.as_dim() {
                    Some(at) => self.join(Node::Dim(tensor, dim), Node::Loop(op, at)),
                    None => {
                        self.pin(Node::Dim(tensor, dim));
                        for at in (0..map.dims).filter(|&at| index.uses(at)) {
                            self.pin(Node::Loop(op, at));
                        }
                    }
                }
            }
        }
        for read in op.find_all("tensor.extract") {
            for (dim, index) in read.operands().into_iter().skip(1).enumerate() {
                let node = Node::Dim(read.operand(0), dim);
                let counter = index.produced_by("linalg.index");
                match counter.and_then(|counter| counter.attr("dim")?.as_int()) {
                    Some(at) => self.join(node, Node::Loop(op, at as usize)),
                    None => self.pin(node),
                }
            }
        }
    }

    /// A dimension survives if it has the same size, and as many elements lie outside it.
    fn reshape(&mut self, source: Value, result: Value) {
        if !self.outermost.encloses(source) {
            return;
        }
        let span = |tensor: Value, dim: usize| {
            let shape = tensor.ty().shape();
            let outside = &shape[..dim];
            let dynamic = outside.iter().filter(|size| size.is_none()).count();
            (
                dynamic,
                outside.iter().flatten().product::<i64>(),
                shape[dim],
            )
        };
        for (tensor, other) in [(source, result), (result, source)] {
            for dim in 0..rank(tensor) {
                let wanted = span(tensor, dim);
                match (0..rank(other)).find(|&at| span(other, at) == wanted) {
                    Some(at) => self.join(Node::Dim(tensor, dim), Node::Dim(other, at)),
                    None => self.pin(Node::Dim(tensor, dim)),
                }
            }
        }
    }

    fn slice(&mut self, op: Op, part: Value, whole: Value) {
        if !self.outermost.encloses(whole) {
            return;
        }
        let Slice {
            offsets, strides, ..
        } = Slice::read(op);
        self.join_where(part, 0, whole, |dim| {
            [offsets[dim], strides[dim]] == [0.into(), 1.into()]
        });
    }

    fn scatter(&mut self, op: Op) {
        let Scatter {
            destinations,
            indices,
            updates,
            dims,
        } = Scatter::read(op);
        self.join_all(&destinations, &op.results());
        self.join_where(updates[0], 1, op.result(0), |dim| !dims.contains(&dim));
        self.pin(Node::Dim(updates[0], 0));
        op.captures()
            .into_iter()
            .chain([indices])
            .for_each(|it| self.pin_all(it));
    }

    /// Joins the dimensions of `part` from `first` on with those of `whole`, where their sizes
    /// agree and they are `in_step`. It pins the others.
    fn join_where(
        &mut self,
        part: Value,
        first: usize,
        whole: Value,
        in_step: impl Fn(usize) -> bool,
    ) {
        let sizes = part
            .ty()
            .shape()
            .into_iter()
            .skip(first)
            .zip(whole.ty().shape());
        for (dim, (size, whole_size)) in sizes.enumerate() {
            let nodes = [Node::Dim(part, first + dim), Node::Dim(whole, dim)];
            if size == whole_size && in_step(dim) {
                self.join(nodes[0], nodes[1]);
            } else {
                nodes.into_iter().for_each(|node| self.pin(node));
            }
        }
    }

    fn join_all(&mut self, values: &[Value], others: &[Value]) {
        for (&value, &other) in values.iter().zip(others) {
            for dim in 0..rank(value) {
                self.join(Node::Dim(value, dim), Node::Dim(other, dim));
            }
        }
    }

    fn join(&mut self, first: Node, second: Node) {
        if let (Some(first), Some(second)) = (self.number(first), self.number(second)) {
            let (first, second) = (self.root(first), self.root(second));
            self.parents[first] = second;
        }
    }

    fn pin_all(&mut self, value: Value) {
        (0..rank(value)).for_each(|dim| self.pin(Node::Dim(value, dim)));
    }

    fn pin(&mut self, node: Node) {
        let number = self.number(node);
        self.pinned.extend(number);
    }

    /// A tensor from outside has none.
    fn number(&mut self, node: Node) -> Option<usize> {
        if matches!(node, Node::Dim(tensor, _) if !self.outermost.encloses(tensor)) {
            return None;
        }
        Some(*self.numbers.entry(node).or_insert_with(|| {
            self.parents.push(self.parents.len());
            self.parents.len() - 1
        }))
    }

    fn root(&mut self, mut number: usize) -> usize {
        while self.parents[number] != number {
            self.parents[number] = self.parents[self.parents[number]];
            number = self.parents[number];
        }
        number
    }
}
