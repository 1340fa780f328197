//! Making buffers, putting tensors in them, and deciding when one may be written again.

use super::Translator;
use tenon_ir::Size;
use tenon_mlir::{Op, Type, Value};

/// Where a tensor is. A size is dynamic exactly where its type says so.
#[derive(Clone)]
pub struct Placed {
    pub buffer: Value,
    pub ty: Type,
    pub sizes: Vec<Size>,
}

impl Translator<'_> {
    /// Whether `op` may write over its operand `position`, by the four conditions of
    /// [`crate::stream::lifetime`]. If not, it says why.
    pub(super) fn may_overwrite(&self, op: Op, position: usize) -> Result<(), &'static str> {
        let tensor = op.operand(position);
        if self.tensors[&tensor]
            .buffer
            .produced_by("tenon.allocate")
            .is_none()
        {
            Err("it is an argument or a constant")
        } else if !self.lifetimes.ends_at(tensor, op, Some(position)) {
            Err("its old elements may still be read")
        } else {
            Ok(())
        }
    }

    /// The slot that a result of `op` must end up in if that is free, and else a new buffer.
    pub(super) fn buffer_for(&self, tensor: Value, op: Op) -> Value {
        let preferred = self.preferred_slots.get(&tensor).copied();
        let free_slot = preferred.filter(|&slot| self.is_free(slot, op));
        free_slot.unwrap_or_else(|| self.allocate(tensor.ty()))
    }

    /// Gives memory to a result of `op`.
    pub(super) fn place_result(&mut self, tensor: Value, sizes: Vec<Size>, op: Op) -> Placed {
        let placed = Placed {
            buffer: self.buffer_for(tensor, op),
            ty: tensor.ty(),
            sizes,
        };
        self.resize_for(placed.buffer, &placed);
        self.place(tensor, placed.clone());
        placed
    }

    /// Whether `op` may put a result in `slot`: neither it nor any later op reads what is there,
    /// and that is not another of its results.
    fn is_free(&self, slot: Value, op: Op) -> bool {
        self.occupants.get(&slot).is_none_or(|&occupant| {
            self.lifetimes.ends_at(occupant, op, None) && occupant.producer() != Some(op)
        })
    }

    /// Notes that `tensor` is now what its buffer holds.
    pub(super) fn place(&mut self, tensor: Value, placed: Placed) {
        self.occupants.insert(placed.buffer, tensor);
        self.tensors.insert(tensor, placed);
    }

    /// A buffer for tensors of type `ty`. If their size is dynamic, it is empty until it is
    /// resized.
    pub(super) fn allocate(&self, ty: Type) -> Value {
        let mut allocation = self.b.op("tenon.allocate");
        if let Some(count) = ty.element_count() {
            allocation = allocation.attr(
                "bytes",
                self.b.i64_attr(count * ty.element().bytes() as i64),
            );
        }
        allocation.value(self.b.int(8).buffer())
    }

    /// Copies a tensor to a buffer, which is first resized if its size is dynamic.
    pub(super) fn copy(&self, from: &Placed, to: Value) {
        self.resize_for(to, from);
        self.b
            .effect("tenon.copy", &[from.buffer, to, self.bytes(from)]);
    }

    fn resize_for(&self, buffer: Value, contents: &Placed) {
        if static_size(buffer).is_none() {
            self.b
                .effect("tenon.resize", &[buffer, self.bytes(contents)]);
        }
    }

    /// The size of a tensor in bytes, as an `index`.
    pub(super) fn bytes(&self, placed: &Placed) -> Value {
        let elements = Size::product(self.b, &placed.sizes);
        elements
            .times(self.b, placed.ty.element().bytes() as i64)
            .scalar(self.b)
            .value
    }
}

/// Whether this function has allocated `buffer`, and any tensor of type `ty` fits it, exactly or
/// once it is resized.
pub fn can_hold(buffer: Value, ty: Type) -> bool {
    let bytes = ty
        .element_count()
        .map(|count| count * ty.element().bytes() as i64);
    buffer.produced_by("tenon.allocate").is_some()
        && static_size(buffer).is_none_or(|size| Some(size) == bytes)
}

fn static_size(buffer: Value) -> Option<i64> {
    buffer
        .produced_by("tenon.allocate")?
        .attr("bytes")?
        .as_int()
}
