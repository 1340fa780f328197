//! The part of the input phase's check that depends on where an op stands: between tensors, or in a
//! body on scalars.
//!
//! A function's ops stand wherever it is called, so this follows the calls from each public
//! function.

use crate::legality::call_without_body;
use crate::{functions, is_public};
use tenon_mlir::{Error, Map, Op, Result, Set};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// The host runs it.
    Outside,
    Body,
    /// In a loop of a body, or in a branch that holds one. A kernel has those as they are, and they
    /// reach no tensor.
    LoopInBody,
}

pub fn check(module: Op) -> Result<()> {
    let functions = functions(module);
    let by_name = functions
        .iter()
        .filter_map(|&function| Some((function.symbol()?, function)))
        .collect();
    let mut checker = Checker {
        functions: by_name,
        visited: Set::default(),
        has_loop: Map::default(),
    };
    functions
        .into_iter()
        .filter(|&function| is_public(function))
        .try_for_each(|function| checker.inside(function, Place::Outside))
}

struct Checker {
    functions: Map<&'static str, Op>,
    visited: Set<(Op, Place)>,
    has_loop: Map<Op, bool>,
}

impl Checker {
    fn inside(&mut self, op: Op, place: Place) -> Result<()> {
        op.blocks()
            .into_iter()
            .flat_map(|block| block.ops())
            .try_for_each(|inner| self.op(inner, place))
    }

    fn op(&mut self, op: Op, place: Place) -> Result<()> {
        let refuse = |what: &str| Err(Error::unsupported(op, format!("{} {what}", op.name())));
        if op.is("func.call") {
            let Some(callee) = self.callee(op) else {
                return Err(call_without_body(op));
            };
            return if self.visited.insert((callee, place)) {
                self.inside(callee, place)
            } else {
                Ok(())
            };
        }
        let is_control_flow = op.dialect() == "scf";
        if place == Place::Outside {
            if is_control_flow
                && op
                    .operands()
                    .iter()
                    .chain(&op.results())
                    .any(|value| value.ty().is_complex())
            {
                return refuse("cannot carry a complex scalar; put it in a tensor");
            }
            return self.inside(
                op,
                if is_control_flow {
                    Place::Outside
                } else {
                    Place::Body
                },
            );
        }
        if matches!(
            op.name(),
            "tenon.assert" | "tenon.effect" | "tenon.external"
        ) {
            return refuse("is not supported inside a body");
        }
        if !op.is("arith.constant") && op.result_types().iter().any(|ty| ty.is_tensor()) {
            return refuse("on a tensor is not supported inside a body");
        }
        if op.is("tensor.extract") && place == Place::LoopInBody {
            return refuse(
                "is not supported inside a loop of a body, or in a branch that holds a loop",
            );
        }
        let inner = if is_control_flow && self.has_loop(op) {
            Place::LoopInBody
        } else {
            place
        };
        self.inside(op, inner)
    }

    fn callee(&self, call: Op) -> Option<Op> {
        self.functions
            .get(call.attr("callee")?.as_symbol()?)
            .copied()
    }

    /// Whether `op` is a loop or holds one, once its calls are inlined.
    fn has_loop(&mut self, op: Op) -> bool {
        if op.is("func.call") {
            return self.callee(op).is_some_and(|callee| self.has_loop(callee));
        }
        if op.regions().is_empty() {
            return false;
        }
        // The first entry ends a recursion, which another check refuses.
        if let Some(known) = self.has_loop.insert(op, false) {
            self.has_loop.insert(op, known);
            return known;
        }
        let mut inner = op.blocks().into_iter().flat_map(|block| block.ops());
        let found =
            matches!(op.name(), "scf.for" | "scf.while") || inner.any(|inner| self.has_loop(inner));
        self.has_loop.insert(op, found);
        found
    }
}
