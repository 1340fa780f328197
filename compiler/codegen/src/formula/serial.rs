//! Reading a loop over small tensors: each of their elements is a term of its own.
//!
//! A state of 2 by 2 numbers is four slots, and one step is four terms over them, so the whole loop
//! runs in registers. Reading such a tensor at an index that is data becomes a chain of selects.
//! The loop may also carry large tensors, which it only slices and updates: those stay in memory,
//! and a step's stores come after all its loads.

use super::read::{Parts, Reader};
use super::work::stores_of;
use super::{Access, Store, Term};
use std::rc::Rc;
use tenon_index::{Index, flatten, unflatten};
use tenon_ir::{Scatter, SerialLoop, Slice};
use tenon_mlir::{Error, Map, Op, Result, Value};

/// Steps that run one after another, while a condition holds.
pub struct Serial {
    /// A slot for each number of the small tensors, and the values that they start with.
    pub state: Vec<Term>,
    pub inits: Vec<Term>,
    /// What loads of the large tensors come after. It stands for the start of each step.
    pub fence: Term,
    pub condition: Term,
    pub next: Vec<Term>,
    /// The updates of the large tensors, which end a step.
    pub stores: Vec<Store>,
    /// They store the last state.
    pub results: Vec<Store>,
}

/// The tensors of the loop that is being read.
pub(super) struct Inside {
    op: Op,
    fence: Term,
    small: Map<Value, Rc<[Parts]>>,
    /// The buffer of each large tensor, as it is at the start of a step.
    large: Map<Value, usize>,
}

/// One element of an update.
struct Write {
    place: Vec<Index>,
    guard: Term,
    value: Parts,
}

impl Reader {
    pub(super) fn serial(&mut self, op: Op, outputs: &[(Value, usize)]) -> Result<Serial> {
        let malformed = || {
            Error::invalid(
                op,
                "this loop does not have the form of one that is a kernel",
            )
        };
        let (args, updates) = (
            op.body(1).args(),
            SerialLoop::read(op).ok_or_else(malformed)?.updates,
        );
        if outputs.iter().map(|&(output, _)| output).ne(op.results())
            || op.body(0).yielded()[1..] != op.body(0).args()
        {
            return Err(malformed());
        }
        let fence = self.f.slot(self.f.ctx.index());
        let mut inside = Inside {
            op,
            fence,
            small: Map::default(),
            large: Map::default(),
        };
        let (mut state, mut inits, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for (at, &(output, buffer)) in outputs.iter().enumerate() {
            let names = [op.body(0).arg(at), args[at]];
            if at < updates {
                inside.large.extend(names.map(|name| (name, buffer)));
                continue;
            }
            let points = self.points(output)?;
            let slots: Rc<[_]> = points
                .iter()
                .map(|_| self.slots(output.ty().element()))
                .collect();
            for (position, point) in points.iter().enumerate() {
                inits.extend(self.element(op.operand(at), point, Term::TRUE)?);
                results.extend(stores_of(
                    Access::new(buffer, (position as i64).into()),
                    slots[position].clone(),
                ));
            }
            state.extend(slots.concat());
            inside.small.extend(names.map(|name| (name, slots.clone())));
        }
        self.inside = Some(inside);

        // In order, so that nothing recurses far, and an offset is known to be data before an
        // address holds it.
        for inner in op.blocks().into_iter().flat_map(|block| block.inner_ops()) {
            if inner.is("tensor.extract_slice") || inner.is("tensor.insert_slice") {
                let Slice {
                    offsets, strides, ..
                } = Slice::read(inner);
                offsets
                    .into_iter()
                    .chain(strides)
                    .for_each(|amount| _ = self.f.space.offset(amount));
                self.define_symbols()?;
            }
            let is_small = |value: &Value| {
                value.ty().is_tensor() && value.ty().element_count() <= Some(SerialLoop::SMALL)
            };
            for result in inner.results().into_iter().filter(is_small) {
                let table = self.table(inner, result)?;
                self.inside
                    .as_mut()
                    .expect("it was just set")
                    .small
                    .insert(result, table.into());
            }
        }

        let (yielded, mut stores, mut next) = (op.body(1).yielded(), Vec::new(), Vec::new());
        for at in 0..updates {
            let sizes = self.f.space.sizes(args[at]);
            for update in SerialLoop::chain(args[at], yielded[at]).ok_or_else(malformed)? {
                for Write {
                    place,
                    guard,
                    mut value,
                } in self.writes(update)?
                {
                    if update.is("tenon.scatter") {
                        let old = self.element(args[at], &place, guard)?;
                        value = self
                            .body(update.body(0), vec![old, value], &[], guard)?
                            .concat();
                    }
                    stores.extend(stores_of(
                        Access {
                            guard,
                            ..Access::new(outputs[at].1, flatten(&place, &sizes))
                        },
                        value,
                    ));
                }
            }
        }
        for &tensor in &yielded[updates..] {
            for point in self.points(tensor)? {
                next.extend(self.element(tensor, &point, Term::TRUE)?);
            }
        }
        let condition = self.scalar(op.body(0).yielded()[0])?[0];
        Ok(Serial {
            state,
            inits,
            fence,
            condition,
            next,
            stores,
            results,
        })
    }

    /// Whether `op` is in a loop, where its reductions are unrolled.
    pub(super) fn is_inside(&self, op: Op) -> bool {
        self.inside
            .as_ref()
            .is_some_and(|inside| op.parent() == Some(inside.op))
    }

    /// An element of one of the loop's own tensors.
    pub(super) fn carried(&mut self, tensor: Value, index: &[Index], guard: Term) -> Option<Parts> {
        let inside = self.inside.as_ref()?;
        let (small, large, fence) = (
            inside.small.get(&tensor).cloned(),
            inside.large.get(&tensor).copied(),
            inside.fence,
        );
        let mut address = || flatten(index, &self.f.space.sizes(tensor));
        let Some(table) = small else {
            let (buffer, address) = (large?, address());
            return Some(self.load(
                Access {
                    buffer,
                    address,
                    guard,
                    after: Some(fence),
                },
                tensor.ty(),
            ));
        };
        let (address, mut element) = (address(), self.undefined(tensor.ty().element()));
        if let Some(position) = address.as_constant() {
            return Some(
                usize::try_from(position)
                    .ok()
                    .and_then(|at| table.get(at).cloned())
                    .unwrap_or(element),
            );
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

    /// The indices of all elements of a tensor, in order.
    fn points(&mut self, tensor: Value) -> Result<Vec<Vec<Index>>> {
        let count = tensor
            .ty()
            .element_count()
            .ok_or_else(|| Error::invalid(tensor, "its size must be static"))?;
        let sizes = self.f.space.sizes(tensor);
        Ok((0..count)
            .map(|position| unflatten(&position.into(), &sizes))
            .collect())
    }

    /// All elements of a small result of `op`.
    fn table(&mut self, op: Op, tensor: Value) -> Result<Vec<Parts>> {
        let is_update = op.is("tensor.insert_slice") || op.is("tenon.scatter");
        let source = if is_update {
            op.operand(op.is("tensor.insert_slice").into())
        } else {
            tensor
        };
        let elements = self
            .points(tensor)?
            .into_iter()
            .map(|point| self.element(source, &point, Term::TRUE));
        let mut table = elements.collect::<Result<Vec<_>>>()?;
        let (sizes, writes) = (
            self.f.space.sizes(tensor),
            if is_update {
                self.writes(op)?
            } else {
                Vec::new()
            },
        );
        for Write {
            place,
            guard,
            value,
        } in writes
        {
            for (position, old) in table.iter_mut().enumerate() {
                let is_here = self.f.equal(&flatten(&place, &sizes), position as i64);
                let is_here = self.f.and(guard, is_here);
                let new = match op.is("tenon.scatter") && is_here != Term::FALSE {
                    true => self
                        .body(op.body(0), vec![old.clone(), value.clone()], &[], is_here)?
                        .concat(),
                    false => value.clone(),
                };
                *old = self.choose(is_here, &new, old);
            }
        }
        Ok(table)
    }

    /// What a slice or a scatter brings, in order.
    fn writes(&mut self, op: Op) -> Result<Vec<Write>> {
        let scatter = op.is("tenon.scatter").then(|| Scatter::read(op));
        let source = scatter
            .as_ref()
            .map_or(op.operand(0), |scatter| scatter.updates[0]);
        let points = self.points(source)?;
        let write = |point: Vec<Index>| {
            let (place, guard) = match &scatter {
                Some(scatter) => self.scattered(scatter, &point[0], &point[1..])?,
                None => (self.f.space.in_whole(&Slice::read(op), &point), Term::TRUE),
            };
            Ok(Write {
                place,
                guard,
                value: self.element(source, &point, Term::TRUE)?,
            })
        };
        points.into_iter().map(write).collect()
    }
}
