//! Flattening tuples, depth first, in signatures, calls and control flow.

use crate::dialect::OpAttrs;
use crate::prepare::signature::Side;
use tenon_mlir::{Block, Builder, Error, Map, Op, Pass, Result, Type, TypeKind, Value};

pub const FLATTEN: Pass = Pass::new(
    "tenon-stablehlo-flatten-tuples",
    "Replace each tuple with its tensors",
    |module, _| flatten(module),
);

pub const REFUSE: Pass = Pass::new(
    "tenon-stablehlo-refuse-tuples",
    "Fail if the program has a tuple",
    |module, _| refuse(module),
);

/// A tuple among an op's operands and results, or in a function's signature.
pub fn shown_by(op: Op) -> Option<Type> {
    let values = op.operands().into_iter().chain(op.results()).map(Value::ty);
    let declared = Side::BOTH
        .into_iter()
        .filter(|_| op.is("func.func"))
        .flat_map(|side| side.types(op));
    values.chain(declared).find(|&ty| is_tuple(ty))
}

fn is_tuple(ty: Type) -> bool {
    ty.kind() == TypeKind::Tuple
}

fn leaves(ty: Type) -> Vec<Type> {
    if is_tuple(ty) {
        ty.members().into_iter().flat_map(leaves).collect()
    } else {
        vec![ty]
    }
}

fn refuse(module: Op) -> Result<()> {
    match module
        .find_all("func.func")
        .into_iter()
        .chain(module.nested())
        .find_map(|op| Some((op, shown_by(op)?)))
    {
        Some((op, tuple)) => Err(Error::unsupported(
            op,
            format!(
                "the input type 'stablehlo' has no tuples, such as {tuple}; use --iree-input-type=stablehlo_xla"
            ),
        )),
        None => Ok(()),
    }
}

fn flatten(module: Op) -> Result<()> {
    let mut flattener = Flattener::default();
    module
        .blocks()
        .into_iter()
        .try_for_each(|block| flattener.block(block))?;
    flattener.replaced.into_iter().rev().for_each(Op::erase);
    for (block, count) in flattener.old_arguments {
        (0..count)
            .rev()
            .for_each(|position| block.erase_arg(position));
    }
    Ok(())
}

/// Builds the flat program beside the old one, which goes when nothing uses it any more.
#[derive(Default)]
struct Flattener {
    leaves: Map<Value, Vec<Value>>,
    /// In the order of the program.
    replaced: Vec<Op>,
    /// How many arguments each block had before the flat ones were added.
    old_arguments: Vec<(Block, usize)>,
}

impl Flattener {
    fn block(&mut self, block: Block) -> Result<()> {
        let args = block.args();
        if args.iter().any(|arg| is_tuple(arg.ty())) {
            for &arg in &args {
                self.bind(
                    arg,
                    leaves(arg.ty())
                        .into_iter()
                        .map(|ty| block.add_arg(ty, arg.loc()))
                        .collect(),
                );
            }
            self.old_arguments.push((block, args.len()));
        }
        for op in block.ops() {
            let flat = if shown_by(op).is_some() {
                self.op(op)?
            } else {
                Some(op)
            };
            flat.into_iter()
                .flat_map(Op::blocks)
                .try_for_each(|block| self.block(block))?;
        }
        Ok(())
    }

    /// Gives the op that now holds this op's regions.
    fn op(&mut self, op: Op) -> Result<Option<Op>> {
        if op.is("func.func") {
            flatten_signature(op);
            return Ok(Some(op));
        }
        if !crate::is_ours(op) && op.dialect() != "func" {
            return Err(Error::unsupported(
                op,
                format!("the tuples of '{}' cannot be flattened", op.name()),
            ));
        }
        let b = Builder::before(op);
        let operands = op
            .operands()
            .into_iter()
            .map(|operand| self.flat(operand))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let types: Vec<_> = op.result_types().into_iter().flat_map(leaves).collect();
        let (flat, values) = match op.name() {
            "stablehlo.tuple" => (None, operands),
            "stablehlo.get_tuple_element" => {
                let before = op
                    .operand(0)
                    .ty()
                    .members()
                    .into_iter()
                    .take(op.dim("index")?)
                    .flat_map(leaves)
                    .count();
                (None, operands[before..].to_vec())
            }
            name => {
                // Aliases name parts of tuples, and only save memory.
                op.remove_attr("output_operand_aliases");
                let new = b
                    .op(name)
                    .operands(&operands)
                    .results(&types)
                    .attrs(&op.attrs());
                let new = op
                    .regions()
                    .into_iter()
                    .fold(new, |new, region| new.region(region.take()))
                    .build();
                (Some(new), new.results())
            }
        };
        // A member's sizes may be more or less dynamic than those of the tensor that it was made
        // from.
        let cast = |(value, ty): (Value, Type)| {
            if value.ty() == ty {
                value
            } else {
                b.apply("stablehlo.convert", &[value], ty)
            }
        };
        let mut values = values.into_iter().zip(types).map(cast);
        for result in op.results() {
            self.bind(
                result,
                values.by_ref().take(leaves(result.ty()).len()).collect(),
            );
        }
        self.replaced.push(op);
        Ok(flat)
    }

    fn bind(&mut self, old: Value, leaves: Vec<Value>) {
        if is_tuple(old.ty()) {
            self.leaves.insert(old, leaves);
        } else {
            old.replace_uses(leaves[0]);
        }
    }

    fn flat(&self, value: Value) -> Result<Vec<Value>> {
        if !is_tuple(value.ty()) {
            return Ok(vec![value]);
        }
        let leaves = self.leaves.get(&value).cloned();
        leaves.ok_or_else(|| {
            Error::unsupported(
                value,
                "a tuple that is used before its definition cannot be flattened",
            )
        })
    }
}

/// Each leaf gets the attributes of its tuple.
fn flatten_signature(function: Op) {
    for side in Side::BOTH {
        let declared = side.types(function).into_iter().zip(side.attrs(function));
        let flat = declared.flat_map(|(ty, mut attrs)| {
            // Several leaves cannot share a result, so each is left to find its own.
            if leaves(ty).len() > 1 && attrs.iter().any(|(name, _)| *name == "tf.aliasing_output") {
                attrs.retain(|(name, _)| {
                    !matches!(*name, "tf.aliasing_output" | "jax.buffer_donor")
                });
                attrs.push(("jax.buffer_donor", function.ctx().bool_attr(true)));
            }
            leaves(ty)
                .into_iter()
                .map(move |leaf| (leaf, attrs.clone()))
        });
        let (types, attrs): (Vec<_>, Vec<_>) = flat.unzip();
        side.set_types(function, &types);
        side.set_attrs(function, &attrs);
    }
}
