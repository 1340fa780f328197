//! Ops that terms cannot express, such as a loop inside an elementwise op.
//!
//! For one point such an op is copied as it is. If all points take the same steps through it, it is
//! also built for vectors: each op inside gets vectors in place of its scalars, and a branch is
//! taken if any lane takes it.

use super::{Emitter, widened};
use crate::formula::Term;
use tenon_mlir::{Block, Mapping, Op, Value};

impl Emitter<'_> {
    /// Builds `op` on the values of `inputs`, and gives the parts of its results.
    pub(super) fn opaque(&mut self, op: Op, inputs: &[Term], width: i64) -> Vec<Value> {
        let b = self.b;
        let parts: Vec<_> = inputs.iter().map(|&input| self.value(input)).collect();
        let mut parts = parts.into_iter().map(|part| b.scalar(part));
        let mut next = || parts.next().expect("a term for each part");
        let mut mapping = Mapping::default();
        for input in op.inputs() {
            let value = match input.ty().is_complex() {
                true => next().with_imag(next()),
                false => next(),
            };
            mapping.set(input, value.value);
        }
        if width > 1 {
            return self.op_in_lanes(op, &mapping, width);
        }
        let results = b.copy(op, &mut mapping).results().into_iter();
        results
            .map(|result| b.scalar(result))
            .flat_map(|x| match x.is_complex() {
                true => vec![x.real().value, x.imag().value],
                false => vec![x.value],
            })
            .collect()
    }

    /// The results of an op that [has lanes](crate::formula::has_lanes). Only constants stay scalars.
    fn op_in_lanes(&self, op: Op, known: &Mapping, width: i64) -> Vec<Value> {
        let b = self.b;
        let vectors = |values: &[Value]| self.mapped_vectors(values, known, width);
        match op.name() {
            "arith.constant" => b.copy(op, &mut Mapping::default()).results(),
            "scf.for" => {
                let bounds = [0, 1, 2].map(|at| known.get(op.operand(at)));
                b.for_loop(bounds, &vectors(&op.operands()[3..]), |counter, carried| {
                    let args = [&[counter], carried].concat();
                    self.block_in_lanes(op.body(0), &args, known, width)
                })
            }
            "scf.if" => {
                let holds = b.scalar(vectors(&op.operands())[0]);
                let branch = |at: usize, lanes: Value| {
                    let types = op.result_types().into_iter();
                    let unused = |ty| b.op("ub.poison").value(widened(ty, width));
                    b.if_else(
                        self.any_lane(lanes),
                        || self.block_in_lanes(op.body(at), &[], known, width),
                        || types.map(unused).collect(),
                    )
                };
                let (then, otherwise) = (branch(0, holds.value), branch(1, (!holds).value));
                (then.into_iter().zip(otherwise))
                    .map(|(then, otherwise)| holds.select(b.scalar(then), otherwise).value)
                    .collect()
            }
            name => {
                let types = op.result_types().into_iter();
                let types: Vec<_> = types.map(|ty| widened(ty, width)).collect();
                let built = b.op(name).operands(&vectors(&op.operands()));
                built.attrs(&op.attrs()).results(&types).build().results()
            }
        }
    }

    fn block_in_lanes(
        &self,
        block: Block,
        args: &[Value],
        outer: &Mapping,
        width: i64,
    ) -> Vec<Value> {
        let mut known = outer.clone();
        known.set_all(&block.args(), args);
        for op in block.inner_ops() {
            let results = self.op_in_lanes(op, &known, width);
            known.set_all(&op.results(), &results);
        }
        self.mapped_vectors(&block.yielded(), &known, width)
    }

    fn mapped_vectors(&self, values: &[Value], known: &Mapping, width: i64) -> Vec<Value> {
        let mapped = known.get_all(values).into_iter();
        mapped.map(|value| self.broadcast(value, width)).collect()
    }
}
