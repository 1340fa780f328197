//! Taking a reshape past a transpose.

use super::Layouts;
use super::strides::{Stride, Strides};
use tenon_ir::{Size, Tensors};
use tenon_mlir::{Builder, Op, Value};

impl Layouts {
    pub(super) fn reshape(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let in_parts = self.in_parts(b, op.operand(0));
        let tensor = in_parts.map_or(op.operand(0), |(tensor, _)| tensor);
        self.reordered(tensor)?;
        let sizes = b.sizes(op.result(0));
        let reshaped = self.reshape_in_order(b, tensor, &sizes);
        Some(vec![reshaped.or_else(|| self.flatten(b, op, tensor))?])
    }

    /// A reshape that splits dimensions, or joins those that still lie together, as around a
    /// grouped convolution.
    pub(super) fn reshape_in_order(
        &mut self,
        b: &Builder,
        tensor: Value,
        new_shape: &[Size],
    ) -> Option<Value> {
        let (source, to_source) = self.reordered(tensor)?;
        let Strides { old, new, .. } = Strides::of(&mut self.sizes, &b.sizes(tensor), new_shape)?;

        // The runs of dimensions that are neighbours in both orders, as they lie in `source`: the
        // stride outside each, and that of its innermost.
        let mut runs: Vec<[&Stride; 2]> = Vec::new();
        let dims = to_source.selected()?.into_iter();
        for dim in dims.filter(|&dim| old[dim] != old[dim + 1]) {
            match runs.last_mut() {
                Some([_, innermost]) if **innermost == old[dim] => *innermost = &old[dim + 1],
                _ => runs.push([&old[dim], &old[dim + 1]]),
            }
        }
        // Each new dimension must lie within one run, unless it has the size 1.
        let mut run_of_dim = vec![None; new_shape.len()];
        for dim in (0..new_shape.len()).filter(|&dim| new[dim] != new[dim + 1]) {
            let has_it = |[outside, innermost]: &[&Stride; 2]| {
                new[dim].divides(outside) && innermost.divides(&new[dim + 1])
            };
            run_of_dim[dim] = Some(runs.iter().position(has_it)?);
        }

        let mut order: Vec<_> = (0..new_shape.len()).collect();
        order.sort_by_key(|&dim| run_of_dim[dim]);
        let sizes: Vec<_> = order.iter().map(|&dim| new_shape[dim]).collect();
        let reshaped = b.reshape(source, &sizes);
        Some(self.restore_if_reordered(b, reshaped, &order))
    }
}
