//! Brings the normal forms to one spelling, so that later passes see constants, static sizes and
//! plain loops.
//!
//! It stands in for MLIR's `canonicalize`, whose hundreds of patterns and folders cannot be chosen
//! one by one, and are not all right. Each rule here holds for every value of its operands, and
//! takes no licence from a fast-math or an overflow flag. Sizes that must be equal have been
//! asserted to be, so a rule may take them as equal.
//!
//! A round goes forwards once, since most rules need only the operands to be simplified, and then
//! backwards once, to remove what that left unused.

mod control;
mod scalars;
mod sizes;
mod tensors;
mod unused;

use crate::functions;
use tenon_mlir::{Attr, Block, Builder, Map, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-canonicalize",
    "Propagate constants and static sizes, and simplify control flow",
    |module, _| {
        functions(module).into_iter().for_each(canonicalize);
        Ok(())
    },
);

/// Another round follows only where control flow has lost a value. More rounds would let time grow
/// quadratically.
const MAX_ROUNDS: usize = 8;

fn canonicalize(function: Op) {
    let entry = function.body(0);
    unused::remove(entry);
    for _ in 0..MAX_ROUNDS {
        Simplifier {
            entry,
            constants: Map::default(),
        }
        .block(entry);
        if !unused::remove(entry).changed_control_flow {
            break;
        }
    }
    sizes::casts_to_reshapes(function);
}

struct Simplifier {
    entry: Block,
    /// The one op for each constant. It stands at the start of the function, so equal constants are
    /// equal values.
    constants: Map<Attr, Op>,
}

impl Simplifier {
    /// What a rule builds is offered to the rules in turn. That ends, since each leaves less than
    /// it found: fewer ops, dynamic sizes or carried values.
    fn block(&mut self, block: Block) {
        let mut done: Option<Op> = None;
        while let Some(op) = done.map_or_else(|| block.first_op(), Op::next) {
            if self.visit(op) == Visit::Stays {
                done = Some(op);
            }
        }
    }

    fn visit(&mut self, op: Op) -> Visit {
        if op.is("arith.constant") {
            return self.share_constant(op);
        }
        // A branch that is never taken needs no visit, and one that is gets it once it is inlined.
        let replacement = control::decided(op).or_else(|| {
            op.blocks().into_iter().for_each(|inner| self.block(inner));
            simplify(&Builder::before(op), op)
        });
        let Some(results) = replacement else {
            return Visit::Stays;
        };
        op.replace(&results);
        Visit::Gone
    }

    fn share_constant(&mut self, op: Op) -> Visit {
        let value = op.attr("value").expect("a constant has a value");
        match self.constants.get(&value) {
            Some(&shared) if shared == op => return Visit::Stays,
            Some(&shared) => op.replace(&shared.results()),
            None => {
                self.constants.insert(value, op);
                self.entry
                    .first_op()
                    .filter(|&first| first != op)
                    .into_iter()
                    .for_each(|first| op.move_before(first));
            }
        }
        Visit::Gone
    }
}

#[derive(PartialEq)]
enum Visit {
    Stays,
    Gone,
}

fn simplify(b: &Builder, op: Op) -> Option<Vec<Value>> {
    match op.dialect() {
        "arith" | "math" | "complex" => scalars::simplify(b, op).map(|result| vec![result]),
        "scf" => control::simplify(b, op),
        _ => tensors::simplify(b, op).or_else(|| sizes::make_static(b, op)),
    }
}
