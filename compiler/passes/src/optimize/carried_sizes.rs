//! Finds the dynamic sizes that a loop or a branch hands on unchanged.
//!
//! A loop that fills in a tensor of `n` elements asks for its size at every step, and asserts that
//! the update fits. If each step yields the size that it was given, then by induction that is the
//! size of the initial value. What depends on it can then leave the loop.

use crate::dead_code::erase_dead_ops;
use crate::{functions, is_control_flow, loops, outer_ops};
use tenon_ir::{Size, Tensors};
use tenon_mlir::{Builder, Map, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-settle-sizes",
    "Take the sizes that control flow does not change from before it",
    |module, _| {
        for function in functions(module) {
            let mut settled = Settled::default();
            settled.visit(function);
            if settled.0.is_empty() {
                continue;
            }
            for op in outer_ops(function)
                .into_iter()
                .filter(|op| op.is("tensor.dim"))
            {
                let asked = Origin::of(op.result(0).into());
                let origin = settled.resolve(asked);
                if origin != asked {
                    op.replace(&[origin.build(&Builder::before(op))]);
                }
            }
            erase_dead_ops(function);
        }
        Ok(())
    },
);

/// A size, in a form that is the same whichever op asks for it.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Dim(Value, usize),
    Other(Size),
}

impl Origin {
    fn of(size: Size) -> Self {
        let dim = |scalar: Value| {
            let op = scalar.produced_by("tensor.dim")?;
            Some(Self::Dim(
                op.operand(0),
                op.operand(1).constant_int()? as usize,
            ))
        };
        match size {
            Size::Dynamic(scalar) => dim(scalar).unwrap_or(Self::Other(size)),
            Size::Static(_) => Self::Other(size),
        }
    }

    fn is_inside(self, op: Op) -> bool {
        matches!(self, Self::Dim(value, _) | Self::Other(Size::Dynamic(value)) if op.encloses(value))
    }

    fn build(self, b: &Builder) -> Value {
        match self {
            Self::Dim(tensor, dim) => b.size(tensor, dim).scalar(b).value,
            Self::Other(size) => size.scalar(b).value,
        }
    }
}

/// For a dimension of what control flow carries or gives, an equal size from before it.
#[derive(Default)]
struct Settled(Map<(Value, usize), Origin>);

impl Settled {
    /// Inner control flow comes first, since a step may consist of it.
    fn visit(&mut self, parent: Op) {
        let ops = parent.blocks().into_iter().flat_map(|block| block.ops());
        for op in ops.filter(|&op| is_control_flow(op)) {
            self.visit(op);
            match op.name() {
                "scf.if" if op.result_count() > 0 => self.branch(op),
                "scf.for" => {
                    for (at, result) in op.results().into_iter().enumerate() {
                        let names = [op.body(0).arg(1 + at), result];
                        self.carried(op, op.operand(3 + at), &names, at);
                    }
                }
                "scf.while" => {
                    for (passed, at) in loops::forwarded(op).into_iter().enumerate() {
                        let Some(at) = at else { continue };
                        let names = [
                            op.body(1).arg(passed),
                            op.body(0).arg(at),
                            op.result(passed),
                        ];
                        self.carried(op, op.operand(at), &names, at);
                    }
                }
                _ => {}
            }
        }
    }

    fn branch(&mut self, op: Op) {
        for result in op.results() {
            for dim in dynamic_dims(result) {
                let [then, otherwise] = [0, 1].map(|arm| {
                    let end = op.body(arm).terminator().expect("an arm yields");
                    self.size(end, end.operand(result.position()), dim)
                });
                if then == otherwise && !then.is_inside(op) {
                    self.0.insert((result, dim), then);
                }
            }
        }
    }

    /// `names` are all that a loop calls the state at `position`, first the body's argument.
    fn carried(&mut self, op: Op, initial: Value, names: &[Value], position: usize) {
        for dim in dynamic_dims(initial) {
            let end = names[0].block().terminator().expect("a body yields");
            let first = self.size(op, initial, dim);
            let next = self.size(end, end.operand(position), dim);
            if next == first || next == Origin::Dim(names[0], dim) {
                self.0
                    .extend(names.iter().map(|&name| ((name, dim), first)));
            }
        }
    }

    fn size(&self, user: Op, tensor: Value, dim: usize) -> Origin {
        self.resolve(Origin::of(Builder::before(user).size(tensor, dim)))
    }

    fn resolve(&self, mut origin: Origin) -> Origin {
        while let Origin::Dim(tensor, dim) = origin
            && let Some(&earlier) = self.0.get(&(tensor, dim))
        {
            origin = earlier;
        }
        origin
    }
}

fn dynamic_dims(value: Value) -> Vec<usize> {
    let shape = if value.ty().is_tensor() {
        value.ty().shape()
    } else {
        Vec::new()
    };
    (0..shape.len())
        .filter(|&dim| shape[dim].is_none())
        .collect()
}
