//! Lets MLIR's `cse` tell ops apart by their regions.
//!
//! It hashes an op without them, so it compares all fills of one shape, or all branches on one
//! condition, pair by pair. The attribute that this pass gives such ops is part of that hash, and
//! is the same for any two that `cse` would join.

use crate::{functions, outer_ops};
use std::hash::{BuildHasher, Hash, RandomState};
use tenon_mlir::{Map, Op, Pass, PassOption, PassOptions, Result, Value};

pub const PASS: Pass = Pass::new(
    "tenon-number-regions",
    "Number ops by what their regions yield, for cse",
    run,
)
.with_options(&[PassOption {
    name: "erase",
    help: "Take the numbers off again",
    default: "false",
}]);

const NUMBER: &str = "tenon.regions";

fn run(module: Op, options: &PassOptions) -> Result<()> {
    for function in functions(module) {
        let marked = outer_ops(function)
            .into_iter()
            .filter(|op| !op.regions().is_empty());
        if options.flag("erase") {
            marked.for_each(|op| op.remove_attr(NUMBER));
            continue;
        }
        let hashes = Hashes::of(function);
        let mut numbers = Map::default();
        for op in marked {
            let next = numbers.len() as i64;
            op.set_attr(
                NUMBER,
                op.ctx()
                    .i64_attr(*numbers.entry(hashes.ops[&op]).or_insert(next)),
            );
        }
    }
    Ok(())
}

/// A hash of each op that follows from what it computes, and not from which of two equal values it
/// uses.
#[derive(Default)]
struct Hashes {
    state: RandomState,
    ops: Map<Op, u64>,
}

impl Hashes {
    fn of(function: Op) -> Self {
        let mut hashes = Self::default();
        for op in function.nested() {
            // A sum, so that it holds whether or not `cse` minds the order of a commutative op's
            // operands.
            let operands = op
                .operands()
                .into_iter()
                .map(|operand| hashes.value(operand))
                .fold(0, u64::wrapping_add);
            let ends: Vec<_> = op
                .blocks()
                .into_iter()
                .map(|block| hashes.ops.get(&block.terminator()?))
                .collect();
            // Reading attributes is slow, and these are what tells most ops on the same operands
            // apart.
            let attr = match op.name() {
                "arith.constant" => op.attr("value"),
                "tensor.extract_slice" => op.attr("static_offsets"),
                _ => None,
            };
            hashes
                .ops
                .insert(op, hashes.hash((op.name(), operands, ends, attr)));
        }
        hashes
    }

    fn value(&self, value: Value) -> u64 {
        self.hash((
            value.producer().map(|op| self.ops.get(&op)),
            value.position(),
        ))
    }

    fn hash(&self, parts: impl Hash) -> u64 {
        self.state.hash_one(parts)
    }
}
