//! Reading a loop over small tensors: each of their elements is a term of its own.
//!
//! A state of 2 by 2 numbers is four slots, and one step is four terms over them, so the whole loop
//! runs in registers. Reading such a tensor at an index that is data becomes a chain of selects.
//!
//! What terms cannot say is a [`Statement`]: a loop, a branch, or a store to one of the large
//! tensors, which stay in memory. Terms are built only when they are needed, so the loads of those
//! tensors get their place in two ways. Each comes after the *fence* that follows the last store,
//! and a statement builds it before the next.
//!
//! If the loop has a [`Batch`], all this describes one member. Its position is a counter for each
//! axis, which stands in the addresses.

use super::read::{Parts, Reader};
use super::work::stores_of;
use super::{Access, Node, Store, Term};
use std::rc::Rc;
use tenon_index::{Index, Var, flatten, unflatten};
use tenon_ir::{Batch, Scatter, SerialLoop, Slice};
use tenon_mlir::{Block, Error, Map, Op, Result, Value};

/// Statements that run one after another, at each value of some counters.
pub struct Serial {
    /// The axes of the batch, if there is one. The last is to run along the lanes.
    pub counters: Vec<Var>,
    pub statements: Vec<Statement>,
}

pub enum Statement {
    /// Gives slots the values of terms. What is computed from the slots is not built any earlier.
    Copy {
        slots: Vec<Term>,
        values: Vec<Term>,
    },
    /// Builds loads, before their buffers change.
    Load(Vec<Term>),
    Store(Vec<Store>),
    /// Gives its value to the slot that later loads come after.
    Fence(Term),
    Branch {
        condition: Term,
        arms: [Sequence; 2],
        results: Vec<Carried>,
    },
    /// As an `scf.while`. The first that `test` yields is whether to go on, for any lane.
    Loop {
        inits: Vec<Term>,
        test: Sequence,
        body: Sequence,
        results: Vec<Carried>,
    },
}

/// A block of a branch or a loop.
pub struct Sequence {
    pub args: Vec<Carried>,
    pub statements: Vec<Statement>,
    pub yielded: Vec<Term>,
}

/// A slot that control flow gives a value.
#[derive(Clone, Copy)]
pub struct Carried {
    pub slot: Term,
    /// Whether it differs along the last counter.
    pub has_lanes: bool,
}

/// The loop that is being read.
pub(super) struct Inside {
    op: Op,
    batch: Batch,
    counters: Vec<Var>,
    /// The elements that a member has of each small tensor.
    tables: Map<Value, Rc<[Parts]>>,
    /// The buffer of each tensor that is in memory.
    buffers: Map<Value, usize>,
    /// Those of the innermost block so far.
    statements: Vec<Statement>,
    fence: Term,
    /// The loads since the fence.
    loads: Vec<Term>,
}

/// One element of an update.
struct Write {
    place: Vec<Index>,
    guard: Term,
    value: Parts,
}

impl Reader {
    pub(super) fn serial(&mut self, op: Op, outputs: &[(Value, usize)]) -> Result<Serial> {
        let updates = SerialLoop::read(op).ok_or_else(|| malformed(op))?.updates;
        if outputs.iter().map(|&(output, _)| output).ne(op.results())
            || op.body(0).yielded()[1..] != op.body(0).args()
        {
            return Err(malformed(op));
        }
        // The tensors in memory are the kernel's first bindings, so their positions are buffers.
        let buffers = SerialLoop::buffers(op, &Vec::from_iter(0..updates));
        let buffers = buffers.ok_or_else(|| malformed(op))?;
        let batch = Batch::read(op);
        let counter = |&(position, dim): &(usize, usize)| {
            let size = self.f.space.sizes(op.operand(position)).swap_remove(dim);
            self.f.space.counter(size)
        };
        let counters: Vec<_> = batch.places.iter().map(counter).collect();
        let sizes: Vec<_> = (0..updates)
            .map(|at| self.f.space.sizes(op.operand(at)))
            .collect();
        for (&version, &buffer) in &buffers {
            self.f.space.set_sizes(version, sizes[buffer].clone());
        }
        self.inside = Some(Inside {
            op,
            batch,
            counters: counters.clone(),
            tables: Map::default(),
            buffers,
            statements: Vec::new(),
            fence: Term::TRUE,
            loads: Vec::new(),
        });

        // The results are outside the loop, and so have no axes. The body's arguments stand in.
        let state = op.body(1).args();
        let (inits, test, body) = self.steps(op)?;
        let results = self.carry(&state)?;
        self.add(Statement::Loop {
            inits,
            test,
            body,
            results,
        });
        let mut stores = Vec::new();
        for (&tensor, &(_, buffer)) in state.iter().zip(outputs).skip(updates) {
            stores.extend(self.stores_of_result(tensor, buffer)?);
        }
        self.add(Statement::Store(stores));
        let statements = std::mem::take(&mut self.inside().statements);
        Ok(Serial {
            counters,
            statements,
        })
    }

    fn inside(&mut self) -> &mut Inside {
        self.inside.as_mut().expect("a loop is being read")
    }

    /// Whether `op` is in a loop, where its reductions are unrolled.
    pub(super) fn is_inside(&self, op: Op) -> bool {
        let inside = self.inside.as_ref();
        inside.is_some_and(|inside| op.ancestors().any(|outer| outer == inside.op))
    }

    /// Whether this member is to store `tensor`. What members share, such as a count of steps, is
    /// stored by the first of them.
    fn is_owner(&mut self, tensor: Value) -> Term {
        let axes = self.inside().batch.axes(tensor);
        let mut guard = Term::TRUE;
        for (axis, counter) in self.inside().counters.clone().into_iter().enumerate() {
            if !axes.contains(&Some(axis)) {
                let is_first = self.f.equal(&counter.index(), 0);
                guard = self.f.and(guard, is_first);
            }
        }
        guard
    }

    fn stores_of_result(&mut self, tensor: Value, buffer: usize) -> Result<Vec<Store>> {
        let (axes, guard) = (self.inside().batch.axes(tensor), self.is_owner(tensor));
        let (sizes, mut stores) = (self.f.space.sizes(tensor), Vec::new());
        for point in self.points(tensor, &axes)? {
            let to = Access {
                guard,
                ..Access::new(buffer, flatten(&point, &sizes))
            };
            stores.extend(stores_of(to, self.element(tensor, &point, Term::TRUE)?));
        }
        Ok(stores)
    }

    /// Adds a statement that may store, with what keeps loads on their side of it.
    fn add(&mut self, statement: Statement) {
        self.flush_loads();
        self.inside().statements.push(statement);
        self.renew_fence();
    }

    fn flush_loads(&mut self) {
        let inside = self.inside();
        let loads = std::mem::take(&mut inside.loads);
        inside.statements.push(Statement::Load(loads));
    }

    fn renew_fence(&mut self) {
        let fence = self.f.slot(self.f.ctx.index());
        self.inside().fence = fence;
        self.inside().statements.push(Statement::Fence(fence));
    }

    /// Reads a block of control flow. `read` adds its statements, and gives what it yields.
    fn sequence(
        &mut self,
        block: Block,
        read: impl FnOnce(&mut Self) -> Result<Vec<Term>>,
    ) -> Result<Sequence> {
        self.flush_loads();
        let outer = std::mem::take(&mut self.inside().statements);
        self.renew_fence();
        let args = self.carry(&block.args())?;
        let yielded = read(self)?;
        // No store follows in this block.
        self.inside().loads.clear();
        let statements = std::mem::replace(&mut self.inside().statements, outer);
        Ok(Sequence {
            args,
            statements,
            yielded,
        })
    }

    /// The first state of an `scf.while`, its test and its body.
    fn steps(&mut self, op: Op) -> Result<(Vec<Term>, Sequence, Sequence)> {
        let (condition, body) = (op.body(0), op.body(1));
        let inits = self.handed_on(&op.operands(), &condition.args())?;
        let test = self.sequence(condition, |this| {
            let goes_on = match Batch::mask(op) {
                Some(position) => {
                    let mask = condition.arg(position);
                    let truths = this.table(mask, mask)?.into_iter().flatten();
                    truths
                        .reduce(|any, truth| this.f.call("arith.ori", vec![any, truth]))
                        .unwrap_or(Term::FALSE)
                }
                None => {
                    this.ops(condition)?;
                    this.scalar(condition.yielded()[0])?[0]
                }
            };
            let passed = this.handed_on(&condition.yielded()[1..], &body.args())?;
            Ok([vec![goes_on], passed].concat())
        })?;
        let body = self.sequence(body, |this| {
            this.ops(body)?;
            this.handed_on(&body.yielded(), &condition.args())
        })?;
        Ok((inits, test, body))
    }

    fn branch(&mut self, op: Op) -> Result<Statement> {
        let condition = self.scalar(op.operand(0))?[0];
        let captures = op.captures();
        let mut arm = |block: Block| {
            self.sequence(block, |this| {
                let originals = this.copy_tables(&captures);
                this.ops(block)?;
                let yielded = this.handed_on(&block.yielded(), &op.results());
                this.inside().tables.extend(originals);
                yielded
            })
        };
        Ok(Statement::Branch {
            condition,
            arms: [arm(op.body(0))?, arm(op.body(1))?],
            results: self.carry(&op.results())?,
        })
    }

    /// Gives small tensors slots of this block, and returns the tables that they had. A term is
    /// built as far out as its slots allow, so without these an arm would run whether or not it is
    /// taken.
    fn copy_tables(&mut self, tensors: &[Value]) -> Vec<(Value, Rc<[Parts]>)> {
        let (mut originals, mut slots, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for &tensor in tensors {
            let Some(table) = self.inside().tables.get(&tensor).cloned() else {
                continue;
            };
            let mut copy = table.to_vec();
            for term in copy.iter_mut().flatten() {
                if !matches!(self.f.node(*term), Node::Constant(_) | Node::Integer(_)) {
                    values.push(*term);
                    *term = self.f.slot(self.f.ty(*term));
                    slots.push(*term);
                }
            }
            self.inside().tables.insert(tensor, copy.into());
            originals.push((tensor, table));
        }
        self.inside()
            .statements
            .push(Statement::Copy { slots, values });
        originals
    }

    /// Reads every op in its turn, but for large views of the kernel's inputs. So nothing recurses
    /// far, an offset is known to be data before an address holds it, and a load gets the fence of
    /// its place.
    fn ops(&mut self, block: Block) -> Result<()> {
        for op in block.inner_ops() {
            let tensors = op.results().into_iter().filter(|it| it.ty().is_tensor());
            tensors.for_each(|tensor| self.state_sizes(tensor));
            if op.is("tensor.extract_slice") || op.is("tensor.insert_slice") {
                let Slice {
                    offsets, strides, ..
                } = Slice::read(op);
                for amount in offsets.into_iter().chain(strides) {
                    self.f.space.offset(amount);
                }
                self.define_symbols()?;
            }
            match (op.name(), SerialLoop::destination(op)) {
                ("scf.if", _) => {
                    let branch = self.branch(op)?;
                    self.add(branch);
                }
                ("scf.while", _) => {
                    let (inits, test, body) = self.steps(op)?;
                    let results = self.carry(&op.results())?;
                    self.add(Statement::Loop {
                        inits,
                        test,
                        body,
                        results,
                    });
                }
                (_, Some(old)) => match self.inside().buffers.get(&old) {
                    Some(&buffer) => self.update_memory(op, old, buffer)?,
                    None => self.update_table(op, old)?,
                },
                _ => {
                    for result in op.results() {
                        if !result.ty().is_tensor() {
                            self.scalar(result)?;
                        } else if self.inside().batch.own_elements(result)
                            <= Some(SerialLoop::SMALL)
                        {
                            let table = self.table(result, result)?;
                            self.inside().tables.insert(result, table.into());
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives new slots to those of `values` that are not in memory.
    fn carry(&mut self, values: &[Value]) -> Result<Vec<Carried>> {
        let mut carried = Vec::new();
        for &value in values {
            let inside = self.inside();
            if inside.buffers.contains_key(&value) {
                continue;
            }
            let axes = inside.batch.axes(value);
            let last = inside.counters.len().checked_sub(1);
            let has_lanes = last.is_some() && axes.contains(&last);
            let slots = if value.ty().is_tensor() {
                self.state_sizes(value);
                let count = self.points(value, &axes)?.len();
                let table: Rc<[_]> = (0..count)
                    .map(|_| self.slots(value.ty().element()))
                    .collect();
                self.inside().tables.insert(value, table.clone());
                table.concat()
            } else {
                let slots = self.slots(value.ty());
                self.scalars.insert(value, slots.clone());
                slots
            };
            carried.extend(slots.into_iter().map(|slot| Carried { slot, has_lanes }));
        }
        Ok(carried)
    }

    /// The terms of `values` for the slots that [`Self::carry`] gives to `receivers`.
    fn handed_on(&mut self, values: &[Value], receivers: &[Value]) -> Result<Vec<Term>> {
        let mut terms = Vec::new();
        for (&value, &receiver) in values.iter().zip(receivers) {
            if !value.ty().is_tensor() {
                terms.extend(self.scalar(value)?);
            } else if !self.inside().buffers.contains_key(&receiver) {
                terms.extend(self.table(value, receiver)?.concat());
            }
        }
        Ok(terms)
    }

    /// An element of one of the loop's own tensors.
    pub(super) fn carried(&mut self, tensor: Value, index: &[Index], guard: Term) -> Option<Parts> {
        let inside = self.inside.as_ref()?;
        if let Some(&buffer) = inside.buffers.get(&tensor) {
            let after = Some(inside.fence);
            let address = flatten(index, &self.f.space.sizes(tensor));
            let element = self.load(
                Access {
                    buffer,
                    address,
                    guard,
                    after,
                },
                tensor.ty(),
            );
            self.inside().loads.extend(&element);
            return Some(element);
        }
        let table = inside.tables.get(&tensor)?.clone();
        let address = self.position_in_table(tensor, index);
        let mut element = self.undefined(tensor.ty().element());
        if let Some(position) = address.as_constant() {
            let found = usize::try_from(position).ok().and_then(|at| table.get(at));
            return Some(found.cloned().unwrap_or(element));
        }
        for (position, candidate) in table.iter().enumerate() {
            let is_here = if position == 0 {
                Term::TRUE
            } else {
                self.f.equal(&address, position as i64)
            };
            element = self.choose(is_here, candidate, &element);
        }
        Some(element)
    }

    /// A member reads a tensor only at its own place on each axis, so those are left out.
    fn position_in_table(&mut self, tensor: Value, index: &[Index]) -> Index {
        let axes = self.inside().batch.axes(tensor);
        let dims = index
            .iter()
            .cloned()
            .zip(self.f.space.sizes(tensor))
            .zip(axes);
        let (index, sizes): (Vec<_>, Vec<_>) = dims
            .filter_map(|(dim, axis)| axis.is_none().then_some(dim))
            .unzip();
        flatten(&index, &sizes)
    }

    /// Gives `tensor` the sizes of its axes, if it has no other dynamic ones.
    fn state_sizes(&mut self, tensor: Value) {
        let inside = self.inside();
        let dims = inside
            .batch
            .axes(tensor)
            .into_iter()
            .zip(tensor.ty().shape());
        let sizes: Option<Vec<_>> = dims
            .map(|(axis, size)| {
                size.map(Index::from)
                    .or(axis.map(|at| inside.counters[at].extent()))
            })
            .collect();
        if let Some(sizes) = sizes {
            self.f.space.set_sizes(tensor, sizes);
        }
    }

    /// The indices of a member's elements of a tensor with these axes, in order.
    fn points(&mut self, tensor: Value, axes: &[Option<usize>]) -> Result<Vec<Vec<Index>>> {
        let dims = tensor.ty().shape().into_iter().zip(axes);
        let sizes: Option<Vec<_>> = dims
            .map(|(size, axis)| axis.map_or(size, |_| Some(1)))
            .collect();
        let sizes = sizes.ok_or_else(|| Error::invalid(tensor, "its size must be static"))?;
        let count = sizes.iter().product();
        let sizes: Vec<_> = sizes.into_iter().map(Index::from).collect();
        let counters = &self.inside().counters;
        let point = |position: i64| {
            let own = unflatten(&position.into(), &sizes).into_iter().zip(axes);
            own.map(|(at, axis)| axis.map_or(at, |axis| counters[axis].index()))
                .collect()
        };
        Ok((0..count).map(point).collect())
    }

    /// A member's elements of `tensor`, which may be from outside the loop. It has the axes of
    /// `like`.
    fn table(&mut self, tensor: Value, like: Value) -> Result<Vec<Parts>> {
        let axes = self.inside().batch.axes(like);
        let points = self.points(tensor, &axes)?.into_iter();
        points
            .map(|point| self.element(tensor, &point, Term::TRUE))
            .collect()
    }

    fn update_table(&mut self, op: Op, old: Value) -> Result<()> {
        let new = op.result(0);
        let mut table = self.table(old, new)?;
        for Write {
            place,
            guard,
            value,
        } in self.windows(op)?.into_iter().flatten()
        {
            let address = self.position_in_table(new, &place);
            for (position, element) in table.iter_mut().enumerate() {
                let is_here = self.f.equal(&address, position as i64);
                let is_here = self.f.and(guard, is_here);
                if is_here != Term::FALSE {
                    let updated = self.combined(op, element.clone(), value.clone(), is_here)?;
                    *element = self.choose(is_here, &updated, element);
                }
            }
        }
        self.inside().tables.insert(new, table.into());
        Ok(())
    }

    /// Windows may overlap, so each is a statement of its own.
    fn update_memory(&mut self, op: Op, old: Value, buffer: usize) -> Result<()> {
        let (sizes, is_owner) = (self.f.space.sizes(old), self.is_owner(old));
        for window in self.windows(op)? {
            let mut stores = Vec::new();
            for Write {
                place,
                guard,
                mut value,
            } in window
            {
                if op.is("tenon.scatter") {
                    let element = self.element(old, &place, guard)?;
                    value = self.combined(op, element, value, guard)?;
                }
                let to = Access {
                    guard: self.f.and(is_owner, guard),
                    ..Access::new(buffer, flatten(&place, &sizes))
                };
                stores.extend(stores_of(to, value));
            }
            self.add(Statement::Store(stores));
        }
        Ok(())
    }

    /// What an update leaves where it brings `new` to `old`.
    fn combined(&mut self, op: Op, old: Parts, new: Parts, guard: Term) -> Result<Parts> {
        if !op.is("tenon.scatter") {
            return Ok(new);
        }
        Ok(self.body(op.body(0), vec![old, new], &[], guard)?.concat())
    }

    /// What a slice or a scatter brings, window by window.
    fn windows(&mut self, op: Op) -> Result<Vec<Vec<Write>>> {
        let axes = self.inside().batch.axes(op.result(0));
        let scatter = op.is("tenon.scatter").then(|| Scatter::read(op));
        let (source, axes) = match &scatter {
            Some(scatter) => (scatter.updates[0], [vec![None], axes].concat()),
            None => (op.operand(0), axes),
        };
        let points = self.points(source, &axes)?;
        let mut windows = Vec::new();
        for points in points.chunk_by(|one, next| scatter.is_none() || one[0] == next[0]) {
            let mut window = Vec::new();
            for point in points {
                let (place, guard) = match &scatter {
                    Some(scatter) => self.scattered(scatter, &point[0], &point[1..])?,
                    None => (self.f.space.in_whole(op, point), Term::TRUE),
                };
                let value = self.element(source, point, Term::TRUE)?;
                window.push(Write {
                    place,
                    guard,
                    value,
                });
            }
            windows.push(window);
        }
        Ok(windows)
    }
}

fn malformed(op: Op) -> Error {
    Error::invalid(
        op,
        "this loop does not have the form of one that is a kernel",
    )
}
