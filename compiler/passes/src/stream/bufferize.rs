//! Translates each function, op by op, into one on buffers.
//!
//! Every tensor gets a buffer of its own, which the arena later overlaps with others, except that:
//!
//! - an update takes its destination's buffer if nothing needs the old contents, and a copy
//!   otherwise;
//! - what a loop or a branch carries has one buffer throughout, a *slot*. The next value is
//!   computed straight into the slot if the old one has ended by then, and is copied there
//!   otherwise.

use super::lifetime::{Lifetimes, origin, updates};
use super::moves::{self, Step};
use super::{DECLARED_TYPE, STORED_TYPE};
use crate::dialect::sizes_of_all;
use crate::{functions, is_public, loops};
use tenon_ir::{DECLARED, External, Size, dynamic_sizes};
use tenon_mlir::{
    Block, Builder, Error, Map, Mapping, Op, Pass, Region, Result, Type, Value, types_of,
};

pub const PASS: Pass = Pass::new(
    "tenon-bufferize",
    "Give tensors buffers, and update in place where that is safe",
    |module, _| {
        for function in functions(module) {
            if is_public(function) {
                bufferize(function)?;
            }
            function.erase();
        }
        Ok(())
    },
);

/// Where a tensor is. A size is dynamic exactly where its type says so.
#[derive(Clone)]
struct Placed {
    buffer: Value,
    ty: Type,
    sizes: Vec<Size>,
}

struct Translator<'b> {
    b: &'b Builder,
    tensors: Map<Value, Placed>,
    scalars: Mapping,
    /// The tensor that each buffer holds now, in the order of translation.
    holds: Map<Value, Value>,
    /// The slot that a dispatch's result is headed for.
    headed_for: Map<Value, Value>,
    lifetimes: Lifetimes,
}

fn bufferize(function: Op) -> Result<()> {
    let (b, body) = (Builder::before(function), function.body(0));
    let [arguments, results] = [body.args(), body.yielded()].map(|values| types_of(&values));
    let mut inputs = vec![b.int(8).buffer(); arguments.len()];
    inputs.extend(carried_types(&b, &arguments));

    let mut outcome = Ok(());
    let new = b.func(function.symbol().unwrap_or_default(), &inputs, |args| {
        let (tensors, scalars, holds, headed_for, lifetimes) = Default::default();
        let mut translator = Translator {
            b: &b,
            tensors,
            scalars,
            holds,
            headed_for,
            lifetimes,
        };
        let (buffers, sizes) = args.split_at(arguments.len());
        translator.receive(
            &body.args(),
            &buffers.iter().copied().map(Some).collect::<Vec<_>>(),
            sizes,
        );
        outcome = translator.ops(body, &[]);
        if outcome.is_ok() {
            translator.results(&body.yielded())
        } else {
            Vec::new()
        }
    });
    let declared = |list, types: &[Type]| {
        let attrs = function
            .attr(list)
            .and_then(|list| list.as_array())
            .unwrap_or_default();
        let element = |at: usize| attrs.get(at)?.get(DECLARED)?.as_type();
        types
            .iter()
            .enumerate()
            .map(|(at, ty)| ty.with_element(element(at).unwrap_or(*ty).element()))
            .collect::<Vec<_>>()
    };
    new.set_attr(
        DECLARED_TYPE,
        b.function(
            &declared("arg_attrs", &arguments),
            &declared("res_attrs", &results),
        )
        .attr(),
    );
    new.set_attr(STORED_TYPE, b.function(&arguments, &results).attr());
    outcome
}

impl Translator<'_> {
    /// Translates a block but for its terminator, whose operands are going to `slots`.
    fn ops(&mut self, block: Block, slots: &[Option<Value>]) -> Result<()> {
        for (tensor, slot) in block.yielded().into_iter().rev().zip(slots.iter().rev()) {
            if let (Some(first), Some(slot)) = (
                self.lifetimes
                    .first_writer(tensor)
                    .filter(|first| first.block() == block),
                slot,
            ) && [tensor, first]
                .iter()
                .all(|own| own.ty().static_shape().is_some())
                && is_static(*slot)
            {
                self.headed_for.insert(first, *slot);
            }
        }
        block.inner_ops().into_iter().try_for_each(|op| self.op(op))
    }

    fn op(&mut self, op: Op) -> Result<()> {
        let b = self.b;
        b.set_loc(op.loc());
        match op.name() {
            "tenon.dispatch" => self.dispatch(op),
            "tenon.external" => self.external(op),
            "scf.if" => self.branch(op)?,
            "scf.for" => self.counted_loop(op)?,
            "scf.while" => self.while_loop(op)?,
            "tenon.reshape" => {
                let (buffer, sizes) = (
                    self.tensors[&op.operand(0)].buffer,
                    self.result_sizes(op).remove(0),
                );
                self.tensors.insert(
                    op.result(0),
                    Placed {
                        buffer,
                        ty: op.result(0).ty(),
                        sizes,
                    },
                );
            }
            "tensor.empty" => {
                let sizes = self.result_sizes(op).remove(0);
                self.place_new(op.result(0), sizes, op);
            }
            "arith.constant" if op.result(0).ty().is_tensor() => {
                let (ty, value) = (
                    op.result(0).ty(),
                    op.result(0).constant().and_then(|value| value.as_dense()),
                );
                let value = value.ok_or_else(|| {
                    Error::unsupported(op, "a constant tensor must be written as dense<...>")
                })?;
                let buffer = b
                    .op("tenon.constant")
                    .attr("value", value.attr())
                    .value(b.int(8).buffer());
                self.tensors.insert(
                    op.result(0),
                    Placed {
                        buffer,
                        ty,
                        sizes: Size::of_type(ty, &[]),
                    },
                );
            }
            "tensor.dim" => {
                let size = op
                    .operand(1)
                    .constant_int()
                    .and_then(|dim| self.tensors[&op.operand(0)].sizes.get(dim as usize));
                let size = size.ok_or_else(|| {
                    Error::unsupported(op, "tensor.dim needs a constant dimension of its tensor")
                })?;
                self.scalars.set(op.result(0), size.scalar(b).value);
            }
            "tensor.extract" => {
                let (placed, ty) = (&self.tensors[&op.operand(0)], op.result(0).ty());
                let offset = crate::host::constant_offset(op)
                    .ok_or_else(|| Error::bug(op, "the host cannot read this"))?;
                let read = b
                    .op("tenon.read")
                    .operands(&[placed.buffer])
                    .attr("offset", b.i64_attr(offset));
                self.scalars.set(op.result(0), read.value(ty));
            }
            _ => _ = b.copy(op, &mut self.scalars),
        }
        Ok(())
    }

    /// The sizes of the results of an op whose last operands are the dynamic ones.
    fn result_sizes(&self, op: Op) -> Vec<Vec<Size>> {
        let dynamic = carried_types(self.b, &op.result_types()).len();
        sizes_of_all(
            &op.result_types(),
            &self
                .scalars
                .get_all(&op.operands()[op.operand_count() - dynamic..]),
        )
    }

    fn bytes(&self, placed: &Placed) -> Value {
        Size::product(self.b, &placed.sizes)
            .times(self.b, placed.ty.element().bytes() as i64)
            .scalar(self.b)
            .value
    }

    /// A buffer for tensors of type `ty`. If their size is dynamic, it is empty until it is
    /// resized.
    fn allocate(&self, ty: Type) -> Value {
        let op = self.b.op("tenon.allocate");
        let bytes = ty.element_count().map(|count| {
            (
                "bytes",
                self.b.i64_attr(count * ty.element().bytes() as i64),
            )
        });
        op.attrs(bytes.as_slice()).value(self.b.int(8).buffer())
    }

    fn make_room(&self, placed: &Placed) {
        if !is_static(placed.buffer) {
            self.b
                .effect("tenon.resize", &[placed.buffer, self.bytes(placed)]);
        }
    }

    /// Gives memory to a result of `op`: the slot that it is headed for if that is free, and else a
    /// new buffer.
    fn place_new(&mut self, tensor: Value, sizes: Vec<Size>, op: Op) -> Placed {
        let is_free = |slot: &Value| {
            self.holds.get(slot).is_none_or(|&old| {
                self.lifetimes.ends_at(old, op, None) && old.producer() != Some(op)
            })
        };
        let buffer = self
            .headed_for
            .get(&tensor)
            .copied()
            .filter(is_free)
            .unwrap_or_else(|| self.allocate(tensor.ty()));
        let placed = Placed {
            buffer,
            ty: tensor.ty(),
            sizes,
        };
        self.make_room(&placed);
        self.place(tensor, placed)
    }

    fn place(&mut self, tensor: Value, placed: Placed) -> Placed {
        self.holds.insert(placed.buffer, tensor);
        self.tensors.insert(tensor, placed.clone());
        placed
    }

    fn copy(&self, from: &Placed, to: Value) {
        self.make_room(&Placed {
            buffer: to,
            ..from.clone()
        });
        self.b
            .effect("tenon.copy", &[from.buffer, to, self.bytes(from)]);
    }

    /// Whether operand `position` of `op` is the last use of memory that may be written.
    fn may_take(&self, op: Op, position: usize) -> bool {
        let tensor = op.operand(position);
        self.tensors[&tensor]
            .buffer
            .produced_by("tenon.allocate")
            .is_some()
            && self.lifetimes.ends_at(tensor, op, Some(position))
    }

    fn dispatch(&mut self, op: Op) {
        let (b, updates) = (self.b, updates(op));
        let (tensors, scalars): (Vec<_>, Vec<_>) = op
            .operands()
            .into_iter()
            .partition(|operand| operand.ty().is_tensor());
        let mut bindings: Vec<_> = tensors
            .iter()
            .map(|tensor| self.tensors[tensor].clone())
            .collect();
        for (result, sizes) in op.results().into_iter().zip(self.result_sizes(op)) {
            let at = result.position();
            if at >= updates {
                bindings.push(self.place_new(result, sizes, op));
            } else if self.may_take(op, at) {
                self.place(result, bindings[at].clone());
            } else {
                let old = std::mem::replace(&mut bindings[at], self.place_new(result, sizes, op));
                if origin(tensors[at]).produced_by("tensor.empty").is_none() {
                    b.effect(
                        "tenon.copy",
                        &[old.buffer, bindings[at].buffer, self.bytes(&old)],
                    );
                }
            }
        }
        let writes: Vec<_> = (0..bindings.len())
            .map(|at| at < updates || at >= tensors.len())
            .collect();
        let has_contents = |&at: &usize| origin(tensors[at]).produced_by("tensor.empty").is_none();
        let updated: Vec<_> = (0..updates)
            .filter(has_contents)
            .map(|at| at as i64)
            .collect();
        let (buffers, bytes): (Vec<_>, Vec<_>) = bindings
            .iter()
            .map(|placed| (placed.buffer, self.bytes(placed)))
            .unzip();
        let scalars = self
            .scalars
            .get_all(&scalars[..scalars.len() - carried_types(b, &op.result_types()).len()]);
        let launch = b
            .op("tenon.launch")
            .operands(&buffers)
            .operands(&bytes)
            .operands(&scalars);
        launch
            .attrs(op.attr("kernel").map(|name| ("kernel", name)).as_slice())
            .attr("writes", b.bools_attr(&writes))
            .attrs(
                (!updated.is_empty())
                    .then(|| ("updates", b.i64s_attr(&updated)))
                    .as_slice(),
            )
            .build();
    }

    fn external(&mut self, op: Op) {
        let (b, arguments) = (self.b, External::read(op).arguments);
        let mut tensors: Vec<_> = arguments
            .iter()
            .map(|argument| self.tensors[argument].clone())
            .collect();
        for (result, sizes) in op.results().into_iter().zip(self.result_sizes(op)) {
            tensors.push(self.place_new(result, sizes, op));
        }
        let buffers: Vec<_> = tensors.iter().map(|placed| placed.buffer).collect();
        let sizes: Vec<_> = tensors
            .iter()
            .flat_map(|placed| dynamic_sizes(&placed.sizes))
            .collect();
        let invoke = b
            .op("tenon.invoke")
            .operands(&buffers)
            .operands(&sizes)
            .attrs(&op.attrs());
        invoke
            .attr(
                "types",
                b.function(&types_of(&arguments), &op.result_types()).attr(),
            )
            .build();
    }

    /// Moves the tensors among `values` into their slots, all at once, and gives the scalars to
    /// carry: the others, and dynamic sizes.
    fn send(&mut self, values: &[Value], slots: &[Option<Value>]) -> Vec<Value> {
        let (mut carried, mut moves) = (Vec::new(), Vec::new());
        for (value, slot) in values.iter().zip(slots) {
            match (self.tensors.get(value), *slot) {
                (Some(placed), Some(slot)) => {
                    carried.extend(dynamic_sizes(&placed.sizes));
                    moves.extend((placed.buffer != slot).then(|| (placed.clone(), slot)));
                }
                _ => carried.push(self.scalars.get(*value)),
            }
        }
        for step in moves::in_order(
            &moves
                .iter()
                .map(|(from, slot)| (from.buffer, *slot))
                .collect::<Vec<_>>(),
        ) {
            match step {
                Step::Move(at) => self.copy(&moves[at].0, moves[at].1),
                Step::SetAside(at) => {
                    let aside = self.allocate(moves[at].0.ty);
                    self.copy(&moves[at].0, aside);
                    moves[at].0.buffer = aside;
                }
            }
        }
        carried
    }

    /// The other side of [`Self::send`].
    fn receive(&mut self, values: &[Value], slots: &[Option<Value>], mut carried: &[Value]) {
        for (&value, slot) in values.iter().zip(slots) {
            let own = carried
                .split_off(..carried_types(self.b, &[value.ty()]).len())
                .expect("all is carried");
            match *slot {
                Some(buffer) => {
                    _ = self.place(
                        value,
                        Placed {
                            buffer,
                            ty: value.ty(),
                            sizes: Size::of_type(value.ty(), own),
                        },
                    )
                }
                None => self.scalars.set(value, own[0]),
            }
        }
    }

    fn new_slots(&self, values: &[Value]) -> Vec<Option<Value>> {
        values
            .iter()
            .map(|value| value.ty().is_tensor().then(|| self.allocate(value.ty())))
            .collect()
    }

    /// The slots of a loop whose operands from `first` on are its initial state: their own buffers,
    /// where it may take them.
    fn loop_slots(&self, op: Op, first: usize) -> Vec<Option<Value>> {
        let slot = |position| {
            let placed = self.tensors.get(&op.operand(position))?;
            let keeps_size = is_static(placed.buffer) && placed.ty.static_shape().is_some();
            Some(if keeps_size && self.may_take(op, position) {
                placed.buffer
            } else {
                self.allocate(placed.ty)
            })
        };
        (first..op.operand_count()).map(slot).collect()
    }

    /// Translates a block whose last arguments come from `incoming` and whose terminator's last
    /// operands go to `outgoing`.
    fn region(
        &mut self,
        block: Block,
        incoming: &[Option<Value>],
        outgoing: &[Option<Value>],
    ) -> Result<Region> {
        let (b, args, yielded) = (self.b, block.args(), block.yielded());
        let pad =
            |slots: &[Option<Value>], len: usize| [&vec![None; len - slots.len()], slots].concat();
        let (incoming, outgoing) = (pad(incoming, args.len()), pad(outgoing, yielded.len()));
        let mut outcome = Ok(());
        let region = b.region(&carried_types(b, &types_of(&args)), |carried| {
            outgoing
                .iter()
                .flatten()
                .for_each(|slot| _ = self.holds.remove(slot));
            self.receive(&args, &incoming, carried);
            outcome = self.ops(block, &outgoing);
            if let (Ok(()), Some(terminator)) = (&outcome, block.terminator()) {
                b.effect(terminator.name(), &self.send(&yielded, &outgoing));
            }
        });
        outcome.map(|()| region)
    }

    fn finish(
        &mut self,
        op: Op,
        operands: &[Value],
        regions: Vec<Region>,
        slots: &[Option<Value>],
    ) {
        self.b.set_loc(op.loc());
        let new = self
            .b
            .op(op.name())
            .operands(operands)
            .attrs(&op.attrs())
            .results(&carried_types(self.b, &op.result_types()));
        let results = regions
            .into_iter()
            .fold(new, |new, region| new.region(region))
            .build()
            .results();
        self.receive(&op.results(), slots, &results);
    }

    fn branch(&mut self, op: Op) -> Result<()> {
        let slots = self.new_slots(&op.results());
        let mut translate = |region: Region| {
            region.entry().map_or(Ok(Region::detached()), |block| {
                self.region(block, &[], &slots)
            })
        };
        let regions = op
            .regions()
            .into_iter()
            .map(&mut translate)
            .collect::<Result<_>>()?;
        self.finish(op, &self.scalars.get_all(&op.operands()), regions, &slots);
        Ok(())
    }

    fn counted_loop(&mut self, op: Op) -> Result<()> {
        let slots = self.loop_slots(op, 3);
        let operands = self.send(&op.operands(), &[&[None; 3], &slots[..]].concat());
        let body = self.region(op.body(0), &slots, &slots)?;
        self.finish(op, &operands, vec![body], &slots);
        Ok(())
    }

    fn while_loop(&mut self, op: Op) -> Result<()> {
        let before = self.loop_slots(op, 0);
        let operands = self.send(&op.operands(), &before);
        // What the condition passes on as it came stays in its slot.
        let passed = op.body(0).yielded().split_off(1);
        let slot = |(value, at): (Value, Option<usize>)| {
            at.map_or_else(|| self.new_slots(&[value])[0], |at| before[at])
        };
        let after: Vec<_> = passed
            .into_iter()
            .zip(loops::forwarded(op))
            .map(slot)
            .collect();
        let regions = vec![
            self.region(op.body(0), &before, &after)?,
            self.region(op.body(1), &after, &before)?,
        ];
        self.finish(op, &operands, regions, &after);
        Ok(())
    }

    /// Marks the buffer of each result as the caller's, and gives the dynamic sizes. An argument, a
    /// constant, or what is returned twice is copied.
    fn results(&mut self, results: &[Value]) -> Vec<Value> {
        let mut sizes = Vec::new();
        for (position, result) in results.iter().enumerate() {
            let placed = self.tensors[result].clone();
            let own = placed
                .buffer
                .produced_by("tenon.allocate")
                .filter(|op| op.attr("result").is_none());
            let allocation = own.unwrap_or_else(|| {
                let buffer = self.allocate(placed.ty);
                self.copy(&placed, buffer);
                buffer.producer().expect("it was just allocated")
            });
            allocation.set_attr("result", self.b.i64_attr(position as i64));
            sizes.extend(dynamic_sizes(&placed.sizes));
        }
        sizes
    }
}

fn is_static(buffer: Value) -> bool {
    buffer
        .produced_by("tenon.allocate")
        .is_some_and(|op| op.attr("bytes").is_some())
}

/// What stands for values of `types` once tensors are in buffers: each scalar, and each dynamic
/// size.
fn carried_types(b: &Builder, types: &[Type]) -> Vec<Type> {
    let carried = |ty: &Type| {
        if ty.is_tensor() {
            ty.shape()
                .iter()
                .filter(|size| size.is_none())
                .map(|_| b.index())
                .collect()
        } else {
            vec![*ty]
        }
    };
    types.iter().flat_map(carried).collect()
}
