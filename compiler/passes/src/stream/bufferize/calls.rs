//! Calls of kernels and of external routines, which write their results to buffers that they are
//! passed.

use super::buffers::Placed;
use super::{Translator, carried_types};
use crate::describe::describe;
use crate::stream::lifetime::{origin, updates};
use tenon_ir::{External, Size, dynamic_sizes};
use tenon_mlir::{Op, Value, types_of};

impl Translator<'_> {
    /// A `tenon.dispatch` becomes a `tenon.launch`. That binds the tensor operands, of which the
    /// first are updated, and then the other results.
    pub(super) fn dispatch(&mut self, op: Op) {
        let b = self.b;
        let update_count = updates(op);
        let (tensors, mut scalars): (Vec<_>, Vec<_>) = op
            .operands()
            .into_iter()
            .partition(|operand| operand.ty().is_tensor());
        // The last scalars are the results' sizes, which the kernel is not passed.
        scalars.truncate(scalars.len() - carried_types(b, &op.result_types()).len());

        let mut bindings: Vec<_> = tensors
            .iter()
            .map(|tensor| self.tensors[tensor].clone())
            .collect();
        for (position, sizes) in self.result_sizes(op).into_iter().enumerate() {
            if position < update_count {
                bindings[position] = self.place_update(op, position, sizes);
            } else {
                bindings.push(self.place_result(op.result(position), sizes, op));
            }
        }

        let buffers: Vec<_> = bindings.iter().map(|placed| placed.buffer).collect();
        let bytes: Vec<_> = bindings.iter().map(|placed| self.bytes(placed)).collect();
        let is_written = |position| position < update_count || position >= tensors.len();
        let writes: Vec<_> = (0..bindings.len()).map(is_written).collect();
        // These are written, and yet their old elements matter.
        let updated: Vec<_> = (0..update_count)
            .filter(|&position| has_elements(tensors[position]))
            .map(|position| position as i64)
            .collect();

        let mut attrs = Vec::from_iter(op.attr("kernel").map(|name| ("kernel", name)));
        attrs.push(("writes", b.bools_attr(&writes)));
        if !updated.is_empty() {
            attrs.push(("updates", b.i64s_attr(&updated)));
        }
        b.op("tenon.launch")
            .operands(&buffers)
            .operands(&bytes)
            .operands(&self.scalars.get_all(&scalars))
            .attrs(&attrs)
            .build();
    }

    /// Gives the result `position` of a dispatch a buffer that holds the elements of the operand
    /// that it updates: that operand's own, or a copy.
    fn place_update(&mut self, op: Op, position: usize, sizes: Vec<Size>) -> Placed {
        let destination = op.operand(position);
        let old = self.tensors[&destination].clone();
        let Err(reason) = self.may_overwrite(op, position) else {
            tracing::debug!("{} updates {} in place", describe(op), old.ty);
            self.place(op.result(position), old.clone());
            return old;
        };
        let new = self.place_result(op.result(position), sizes, op);
        if has_elements(destination) {
            tracing::debug!("{} updates a copy of {}: {reason}", describe(op), old.ty);
            self.b
                .effect("tenon.copy", &[old.buffer, new.buffer, self.bytes(&old)]);
        }
        new
    }

    /// A `tenon.external` becomes a `tenon.invoke`, which takes the buffers of the arguments and of
    /// the results, and then their dynamic sizes.
    pub(super) fn external(&mut self, op: Op) {
        let b = self.b;
        let arguments = External::read(op).arguments;
        let mut bindings: Vec<_> = arguments
            .iter()
            .map(|argument| self.tensors[argument].clone())
            .collect();
        for (result, sizes) in op.results().into_iter().zip(self.result_sizes(op)) {
            bindings.push(self.place_result(result, sizes, op));
        }
        let buffers: Vec<_> = bindings.iter().map(|placed| placed.buffer).collect();
        let sizes: Vec<_> = bindings
            .iter()
            .flat_map(|placed| dynamic_sizes(&placed.sizes))
            .collect();
        let signature = b.function(&types_of(&arguments), &op.result_types());
        b.op("tenon.invoke")
            .operands(&buffers)
            .operands(&sizes)
            .attrs(&op.attrs())
            .attr("types", signature.attr())
            .build();
    }
}

/// Whether a tensor's elements are defined, and so worth keeping.
fn has_elements(tensor: Value) -> bool {
    origin(tensor).produced_by("tensor.empty").is_none()
}
