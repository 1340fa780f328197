//! Reading ops on scalars into terms.

use super::read::{Parts, Reader, parts_of};
use super::{Node, Term};
use tenon_index::Index;
use tenon_ir::{ROUNDS_ONCE, SHARED_PRODUCT};
use tenon_mlir::{Block, Error, Map, Op, Result, Value};

/// Where a body is read.
struct Frame<'a> {
    values: Map<Value, Parts>,
    loops: &'a [Index],
    guard: Term,
}

impl Reader {
    /// What a body yields for `args`, with `loops` for `linalg.index`.
    pub(super) fn body(
        &mut self,
        body: Block,
        args: Vec<Parts>,
        loops: &[Index],
        guard: Term,
    ) -> Result<Vec<Parts>> {
        self.block(
            body,
            &mut Frame {
                values: body.args().into_iter().zip(args).collect(),
                loops,
                guard,
            },
        )
    }

    /// A scalar that stands outside any body.
    pub(super) fn scalar(&mut self, value: Value) -> Result<Parts> {
        if !self.scalars.contains_key(&value) {
            let op = value
                .producer()
                .ok_or_else(|| Error::unsupported(value, "padding must be the same everywhere"))?;
            let results = self.op(
                op,
                &mut Frame {
                    values: Map::default(),
                    loops: &[],
                    guard: Term::TRUE,
                },
            )?;
            self.scalars.extend(op.results().into_iter().zip(results));
        }
        Ok(self.scalars[&value].clone())
    }

    fn block(&mut self, block: Block, frame: &mut Frame) -> Result<Vec<Parts>> {
        for op in block.inner_ops().into_iter().filter(|op| op.is_used()) {
            let results = self.op(op, frame)?;
            frame.values.extend(op.results().into_iter().zip(results));
        }
        self.values(&block.yielded(), frame)
    }

    fn values(&mut self, values: &[Value], frame: &Frame) -> Result<Vec<Parts>> {
        values
            .iter()
            .map(|value| {
                frame
                    .values
                    .get(value)
                    .cloned()
                    .map_or_else(|| self.scalar(*value), Ok)
            })
            .collect()
    }

    fn op(&mut self, op: Op, frame: &mut Frame) -> Result<Vec<Parts>> {
        if op.is("scf.if") {
            return self.branches(op, frame);
        }
        if op.is("tensor.extract") {
            let index = self.values(&op.operands()[1..], frame)?.concat();
            let index: Vec<_> = index.into_iter().map(|term| self.f.index(term)).collect();
            return Ok(vec![self.element(op.operand(0), &index, frame.guard)?]);
        }
        if op.inputs().iter().any(|input| input.ty().is_tensor()) {
            return Err(Error::unsupported(
                op,
                format!("{} on a tensor is not supported inside a body", op.name()),
            ));
        }

        let args = self.values(&op.inputs(), frame)?;
        let attr = |name| {
            op.attr(name)
                .ok_or_else(|| Error::invalid(op, format!("{} needs `{name}`", op.name())))
        };
        Ok(vec![match op.name() {
            "arith.constant" => vec![self.f.constant(attr("value")?)],
            "complex.constant" => attr("value")?
                .as_array()
                .into_iter()
                .flatten()
                .map(|part| self.f.constant(part))
                .collect(),
            "linalg.index" => vec![
                self.f
                    .integer(frame.loops[attr("dim")?.as_int().unwrap_or(0) as usize].clone()),
            ],
            "complex.create" => args.concat(),
            "complex.re" => vec![args[0][0]],
            "complex.im" => vec![args[0][1]],
            "arith.select" => self.choose(args[0][0], &args[1], &args[2]),
            "ub.poison" => {
                vec![self.f.undefined(op.result(0).ty().real()); parts_of(op.result(0).ty())]
            }
            name if matches!(op.dialect(), "arith" | "math") && op.result_count() == 1 => {
                // Flags that allow other results, such as fast-math, are dropped.
                let kept = ["predicate", SHARED_PRODUCT, ROUNDS_ONCE];
                let attrs = op
                    .attrs()
                    .into_iter()
                    .filter(|(name, _)| kept.contains(name));
                vec![
                    self.f
                        .apply(name, attrs.collect(), args.concat(), op.result(0).ty()),
                ]
            }
            _ => return self.opaque(op, args.concat()),
        }])
    }

    /// Both branches are computed, each with its loads guarded.
    fn branches(&mut self, op: Op, frame: &mut Frame) -> Result<Vec<Parts>> {
        let (condition, outer) = (self.values(&op.operands(), frame)?[0][0], frame.guard);
        if op
            .nested()
            .iter()
            .any(|inner| inner.is("scf.while") || inner.is("scf.for"))
        {
            // A loop may not end where the condition does not hold.
            let inputs = self.values(&op.inputs(), frame)?;
            return self.opaque(op, inputs.concat());
        }
        frame.guard = self.f.and(outer, condition);
        let then = self.block(op.body(0), frame)?;
        let opposite = self.f.not(condition);
        frame.guard = self.f.and(outer, opposite);
        let otherwise = self.block(op.body(1), frame)?;
        frame.guard = outer;
        Ok(then
            .iter()
            .zip(&otherwise)
            .map(|(then, otherwise)| self.choose(condition, then, otherwise))
            .collect())
    }

    fn opaque(&mut self, op: Op, inputs: Vec<Term>) -> Result<Vec<Parts>> {
        let portable =
            |op: &Op| matches!(op.dialect(), "arith" | "math" | "scf" | "complex" | "ub");
        if let Some(other) = op.nested().into_iter().chain([op]).find(|op| !portable(op)) {
            return Err(Error::unsupported(
                other,
                format!("{} is not supported at this place in a body", other.name()),
            ));
        }
        let whole = self.f.intern(Node::Opaque(op, inputs), self.f.ctx.index());
        let mut position = 0..;
        let parts = |ty| {
            position
                .by_ref()
                .take(parts_of(ty))
                .map(|at| self.f.intern(Node::Part(whole, at), ty.real()))
                .collect()
        };
        Ok(op.result_types().into_iter().map(parts).collect())
    }
}

/// Whether the op of a [`Node::Opaque`] can be built for vectors. Its loops must have constant
/// bounds and unused counters, so that all lanes take the same steps, and all else must be
/// arithmetic on real numbers.
pub fn has_lanes(op: Op) -> bool {
    let are_numbers = |values: &[Value]| {
        let mut types = values.iter().map(|value| value.ty());
        types.all(|ty| !ty.is_index() && !ty.is_complex())
    };
    op.nested()
        .into_iter()
        .chain([op])
        .all(|op| match op.name() {
            "arith.constant" => true,
            "scf.for" => {
                let is_fixed = (0..3).all(|at| op.operand(at).constant().is_some());
                is_fixed && !op.body(0).arg(0).is_used() && are_numbers(&op.results())
            }
            "scf.if" => op.result_count() > 0 && are_numbers(&op.results()),
            "scf.yield" => true,
            _ => {
                matches!(op.dialect(), "arith" | "math")
                    && are_numbers(&[op.operands(), op.results()].concat())
            }
        })
}
