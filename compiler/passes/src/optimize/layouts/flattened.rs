//! Reshapes that join dimensions which no longer lie together, as that before a group norm does.
//!
//! Such a tensor is also known with those dimensions apart, and the ops on it get a loop for each. So
//! the order goes on through them, up to the reshape that parts the dimensions again.
//!
//! ```text
//! before    a = reshape(x)              x: 16 × 9 × 9 with its channels innermost, a: 8 × 162
//!           m[g] = Σ a[g, i]
//! after     b = reshape(x)              b: 8 × 2 × 9 × 9, in the order of x
//!           m[g] = Σ b[g, c, h, w]
//! ```

use super::Layouts;
use super::strides::{Stride, Strides};
use crate::optimize::{broadcast_source, has_plain_indices, has_result_for_each_step};
use tenon_ir::{Generic, Size, Tensors};
use tenon_mlir::{Affine, AffineMap, Builder, Op, Value};

/// For each dimension or loop, the sizes of its parts if it has several.
type Parts = Vec<Option<Vec<Size>>>;

impl Layouts {
    /// The result of a `reshape`, from `tensor` by way of the dimensions that both shapes have.
    pub(super) fn flatten(&mut self, b: &Builder, reshape: Op, tensor: Value) -> Option<Value> {
        let sizes = &b.sizes(reshape.result(0));
        let strides = Strides::of(&mut self.sizes, &b.sizes(tensor), sizes)
            .filter(|strides| self.is_for_processor() && strides.are_visible_to(reshape))?;
        let mut parts = Vec::new();
        for (ends, &size) in strides.new.windows(2).zip(sizes) {
            let is_within = |cut: &&Stride| {
                !ends.contains(cut) && cut.divides(&ends[0]) && ends[1].divides(cut)
            };
            let mut cuts: Vec<_> = strides.old.iter().filter(is_within).collect();
            cuts.dedup();
            if cuts.is_empty() {
                parts.push(size);
                continue;
            }
            for pair in [&[&ends[0]], &cuts[..], &[&ends[1]]].concat().windows(2) {
                parts.push(strides.size(b, &pair[0].over(pair[1])?));
            }
        }
        let in_parts = self.reshape_in_order(b, tensor, &parts)?;
        Some(b.reshape(in_parts, sizes))
    }

    /// The tensor in another order whose dimensions `flat` joins, and the parts that they are.
    pub(super) fn in_parts(&mut self, b: &Builder, flat: Value) -> Option<(Value, Parts)> {
        let tensor = flat.produced_by("tenon.reshape")?.operand(0);
        self.reordered(tensor).filter(|_| self.is_for_processor())?;
        let sizes = b.sizes(tensor);
        let Strides { old, new, .. } = Strides::of(&mut self.sizes, &sizes, &b.sizes(flat))?;
        let (mut parts, mut first) = (Vec::new(), 0);
        for stride in &new[1..] {
            let end = (first + 1..old.len()).find(|&at| old[at] == *stride)?;
            parts.push((end > first + 1).then(|| sizes[first..end].to_vec()));
            first = end;
        }
        (first == sizes.len()).then_some((tensor, parts))
    }

    /// A map or a reduction of a flattened tensor, with a loop for each part.
    pub(super) fn generic_in_parts(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let whole = Generic::read(op)?;
        let loop_parts = self.parts_of_loops(b, op, &whole)?;
        let (mut loops, mut new_loops) = (Vec::new(), Vec::new());
        for (&kind, parts) in whole.loops.iter().zip(&loop_parts) {
            let first = loops.len();
            loops.resize(first + parts.as_ref().map_or(1, Vec::len), kind);
            new_loops.push(first..loops.len());
        }
        let parts_of = |map: &AffineMap| -> Vec<_> {
            let of_index = |index: &Affine| loop_parts[index.as_dim()?].clone();
            map.results.iter().map(of_index).collect()
        };
        let mut in_parts = |(tensor, map): (Value, AffineMap)| {
            let indices = map.results.iter().flat_map(|index| match index.as_dim() {
                Some(at) => new_loops[at].clone().map(Affine::Dim).collect(),
                None => vec![index.clone()],
            });
            let parts = parts_of(&map);
            let sizes = || sizes_in_parts(&b.sizes(tensor), &parts);
            let tensor = match self.in_parts(b, tensor) {
                Some((in_parts, own)) if own == parts => in_parts,
                _ if parts.iter().all(Option::is_none) => tensor,
                _ if tensor.produced_by("tensor.empty").is_some() => {
                    b.empty(tensor.ty().element(), &sizes())
                }
                _ => b.reshape(tensor, &sizes()),
            };
            (tensor, AffineMap::new(loops.len(), indices))
        };
        let inputs = whole.inputs.iter().cloned().map(broadcast_source);
        let generic = Generic {
            inputs: inputs.map(&mut in_parts).collect(),
            outputs: whole.outputs.iter().cloned().map(in_parts).collect(),
            loops,
        };

        let new_op = generic.build_around(b, op.regions()[0].take());
        let reordered = self.generic(b, new_op).inspect(|_| new_op.erase());
        let results = reordered.unwrap_or_else(|| new_op.results());
        let flatten = |(result, (output, _)): (Value, &(Value, AffineMap))| match result.ty()
            == output.ty()
        {
            true => result,
            false => b.reshape(result, &b.sizes(*output)),
        };
        Some(
            results
                .into_iter()
                .zip(&whole.outputs)
                .map(flatten)
                .collect(),
        )
    }

    /// The parts of each loop, as the first flattened input has them.
    fn parts_of_loops(&mut self, b: &Builder, op: Op, generic: &Generic) -> Option<Parts> {
        let mut inputs = generic.inputs.iter();
        let (parts, map) =
            inputs.find_map(|(input, map)| Some((self.in_parts(b, *input)?.1, map)))?;
        // A product has its own plan for the order of its operands.
        let is_product = generic.reduces() && generic.inputs.len() > 1;
        let is_plain = generic.operands().all(|(_, map)| has_plain_indices(map));
        if is_product
            || !is_plain
            || !has_result_for_each_step(generic)
            || !op.find_all("linalg.index").is_empty()
        {
            return None;
        }
        let mut loop_parts = vec![None; generic.loops.len()];
        for (index, parts) in map.results.iter().zip(parts) {
            if parts.is_some() {
                loop_parts[index.as_dim()?] = parts;
            }
        }
        Some(loop_parts)
    }
}

fn sizes_in_parts(sizes: &[Size], parts: &Parts) -> Vec<Size> {
    let of_dim = |(&size, parts): (&Size, &Option<Vec<Size>>)| parts.clone().unwrap_or(vec![size]);
    sizes.iter().zip(parts).flat_map(of_dim).collect()
}
