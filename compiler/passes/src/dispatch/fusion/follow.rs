//! Following a kernel's indices from an op that it has taken in to the ops before that.

use super::reach::{Reach, around, point_in};
use super::{MOST_OPS, Planner};
use crate::dispatch::role::Role;
use tenon_index::{Index, Space};
use tenon_ir::{Attention, Generic, Loop};
use tenon_mlir::{Op, Set, Value};

impl Planner<'_> {
    /// Notes what `op` reads at one of its reaches.
    pub(super) fn follow(&mut self, op: Op, reach: &Reach) {
        let mut inner = Reach {
            loops: around(reach, &reach.point).to_vec(),
            ..reach.clone()
        };
        if let Some(generic) = Generic::read(op) {
            let (mut loops, outer) = (reach.point.clone(), inner.clone());
            inner
                .loops
                .extend(self.space.open_loops(&generic, Loop::Reduction, &mut loops));
            inner.in_contraction |= self.profiles[&op].role == Role::Contraction;
            for (at, (tensor, map)) in generic.operands().enumerate() {
                let is_read = op.body(0).arg(at).is_used()
                    || (at >= generic.inputs.len() && generic.reduces());
                let around = if at < generic.inputs.len() {
                    &inner
                } else {
                    &outer
                };
                // An operand that only gives a size is not worth fusing, unless it is made of
                // nothing.
                let mut own = Reach {
                    is_irregular: around.is_irregular || !is_read,
                    ..around.clone()
                };
                let index = Space::apply(map, &loops);
                if at == 0 && Attention::is(op) {
                    own.enter_scores(&index);
                }
                self.reach(*tensor, &index, own);
            }
        }
        for read in self.space.reads(op, &reach.point).unwrap_or_default() {
            let mut own = inner.clone();
            if !read.checked.is_empty() {
                own.is_irregular = true;
                own.guards = (self.guards + 1..).take(own.guards.len()).collect();
                self.guards += own.guards.len();
            }
            self.reach(read.tensor, &read.index, own);
        }
        self.follow_scalars(op, &inner);
    }

    pub(super) fn follow_ordered(&mut self, op: Op, updates: usize, reach: Reach) {
        let mut sources: Vec<_> = op
            .operands()
            .into_iter()
            .filter(|operand| operand.ty().is_tensor())
            .collect();
        let destinations: Vec<_> = if op.is("tensor.insert_slice") {
            sources.split_off(1)
        } else {
            sources.drain(..updates).collect()
        };
        destinations
            .iter()
            .for_each(|&destination| self.store(destination, op));
        for source in sources {
            // An update that reads its destination is stored first, so that the destination need
            // not be copied.
            if self.depends(source, &destinations) {
                self.store(source, op);
            } else if op.is("tensor.insert_slice") {
                self.reach(source, &reach.point, reach.clone());
            } else {
                let sizes = self.space.sizes(source);
                let (point, loops) = self.space.point(&sizes);
                self.reach(
                    source,
                    &point,
                    Reach {
                        loops,
                        is_irregular: true,
                        ..reach.clone()
                    },
                );
            }
        }
        self.follow_scalars(op, &reach);
    }

    /// Notes the elements that `op` reads with `tensor.extract`: in its body, and in the scalars
    /// that it uses.
    fn follow_scalars(&mut self, op: Op, reach: &Reach) {
        let gathered = op
            .captures()
            .into_iter()
            .filter(|value| value.ty().is_tensor());
        let mut read: Vec<_> = gathered
            .map(|tensor| (tensor, reach.loops.clone()))
            .collect();
        let mut pending = op.inputs();
        while let Some(scalar) = pending.pop() {
            if let Some(op) = scalar
                .producer()
                .filter(|_| !scalar.ty().is_tensor() && !self.on_host.is_passed(scalar))
                && self.groups[reach.group].members.insert(op)
            {
                read.extend(op.is("tensor.extract").then(|| (op.operand(0), Vec::new())));
                pending.extend(op.operands());
            }
        }
        for (tensor, mut loops) in read {
            // Data may change at every step of the loops, which a last loop of one step stands for.
            let anywhere = self.space.counter(1);
            loops.push(anywhere.clone());
            let point = vec![anywhere.index(); tensor.ty().rank()];
            self.reach(
                tensor,
                &point,
                Reach {
                    loops,
                    is_irregular: true,
                    ..reach.clone()
                },
            );
        }
    }

    fn reach(&mut self, tensor: Value, index: &[Index], reach: Reach) {
        let Some(op) = tensor
            .producer()
            .filter(|op| self.profiles[op].role != Role::Host)
        else {
            return;
        };
        let (point, known) = (point_in(tensor, index), self.reaches.entry(op).or_default());
        let known = known.entry(reach.group).or_default();
        match known.iter_mut().find(|own| own.point == point) {
            Some(same) => same.merge(reach),
            None => known.push(Reach { point, ..reach }),
        }
    }

    /// Whether `tensor` is computed from one of `others` by ops that might be fused with it.
    fn depends(&self, tensor: Value, others: &[Value]) -> bool {
        let source = |value: Value| {
            value
                .produced_by("tenon.reshape")
                .map_or(value, |op| op.operand(0))
        };
        let (mut pending, mut seen) = (vec![tensor], Set::default());
        while let Some(value) = pending.pop().filter(|_| seen.len() < MOST_OPS) {
            if others.iter().any(|&other| source(other) == source(value)) {
                return true;
            }
            let fusable = |op: &Op| {
                matches!(
                    self.profiles[op].role,
                    Role::View | Role::Guarded | Role::Elementwise
                )
            };
            if let Some(op) = value
                .producer()
                .filter(|op| value.ty().is_tensor() && fusable(op) && seen.insert(*op))
            {
                pending.extend(op.inputs());
            }
        }
        false
    }
}
