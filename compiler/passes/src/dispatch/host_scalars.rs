//! Which scalars the host computes: conditions, sizes and loop counters. Any other is computed by each kernel that uses
//! it.

use crate::host::can_compute;
use crate::outer_ops;
use tenon_ir::{Slice, Tensors, dynamic_sizes};
use tenon_mlir::{Builder, Error, Op, Result, Set, Value};

pub struct HostScalars(Set<Value>);

/// Finds them, and moves to the device those of their ops that the host cannot run.
pub fn settle(function: Op) -> Result<HostScalars> {
    let mut pending: Vec<_> = outer_ops(function).into_iter().flat_map(host_operands).collect();
    let mut found = Set::default();
    while let Some(scalar) = pending.pop() {
        if scalar.ty().is_tensor() || found.contains(&scalar) {
            continue;
        }
        if scalar.ty().is_complex() {
            return Err(Error::unsupported(scalar, "control flow cannot carry a complex scalar; put it in a tensor"));
        }
        match scalar.producer() {
            Some(op) if op.dialect() != "scf" && !can_compute(op) => {
                let uses: Vec<_> = scalar.uses().collect();
                let b = Builder::after(op);
                let read = b.extract(b.splat(scalar, &[]), &[]).value;
                uses.into_iter().for_each(|own| own.op.set_operand(own.position, read));
                pending.iter_mut().filter(|other| **other == scalar).for_each(|other| *other = read);
                found.insert(read);
                continue;
            }
            Some(op) => pending.extend(op.operands()),
            None => {}
        }
        found.insert(scalar);
    }
    Ok(HostScalars(found))
}

/// The operands of an op that the host needs.
fn host_operands(op: Op) -> Vec<Value> {
    match op.name() {
        "tensor.extract_slice" | "tensor.insert_slice" => dynamic_sizes(&Slice::read(op).sizes),
        "tensor.empty" | "tensor.pad" | "tenon.reshape" | "tenon.external" | "tenon.assert" => op.operands(),
        _ if op.dialect() == "scf" => op.operands(),
        _ => Vec::new(),
    }
}

impl HostScalars {
    pub fn contains(&self, scalar: Value) -> bool {
        self.0.contains(&scalar)
    }

    /// Whether a kernel gets this scalar from the host. It repeats sums and products of sizes itself, so that code
    /// generation sees how they are related.
    pub fn is_passed(&self, scalar: Value) -> bool {
        scalar.producer().is_none_or(|op| match op.name() {
            "arith.constant" => false,
            "arith.addi" | "arith.subi" | "arith.muli" if scalar.ty().is_index() => false,
            name => name == "tensor.dim" || op.dialect() == "scf" || self.contains(scalar),
        })
    }
}
