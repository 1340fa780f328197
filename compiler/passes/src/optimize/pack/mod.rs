//! Packs the weights of contractions into the panels that their kernels read: constants and
//! [parameters](crate::parameters) before any call, and what a loop does not change before that
//! loop.
//!
//! A panel is a few vectors of columns wide and has all of the depth, so a kernel reads it as one
//! stream. With panels of 16 columns:
//!
//! ```text
//! before    y[m,n] += x[m,k] * w[k,n]                        w: 64 × 40
//! after     y[m,n] += x[m,k] * packed[n / 16, k, n % 16]     packed: 3 × 64 × 16
//! ```
//!
//! The operand's map changes with its layout, so the op reads the same elements as before, and is
//! right for any backend. The last panel is filled up with zeros, which no result depends on.
//!
//! Where a matrix instruction takes the weights, the steps of the depth that
//! share one of its [words](super::words) lie side by side: `packed[n / 16, k / 4, n % 16, k % 4]`.

mod shared;

use super::words::Words;
use super::{MAX_VIEWS, distinct_loops, rewrite, transposed};
use crate::describe::describe;
use crate::parameters::{MAX_SMALL_ELEMENTS, Origin, Parameter, Step};
use shared::PackedWeights;
use tenon_ir::{
    Combiner, Generic, Loop, MatrixInstruction, Product, Target, Tensors, static_sizes,
};
use tenon_mlir::{Affine, AffineMap, Attr, Builder, Dense, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-pack-weights",
    "Pack constant and loop-invariant operands of contractions",
    |module, _| {
        let target = Target::around(module);
        let instructions = MatrixInstruction::around(module)?;
        let mut packed_weights = PackedWeights::default();

        rewrite(module, |b, op| {
            let contraction = Contraction::read(op, &instructions)?;
            let weights = contraction.weights(op, &target);
            let packed = weights.and_then(|weights| Ok((weights.pack(b, op)?, weights)));
            let (packed, weights) = packed
                .inspect_err(|reason| {
                    tracing::debug!("{} packs no weights: {reason}", describe(op))
                })
                .ok()?;
            tracing::debug!(
                "{} packs {} as {}",
                describe(op),
                weights.tensor.ty(),
                packed.ty()
            );
            packed_weights.note(weights.tensor, packed, &weights.packing);
            let mut generic = contraction.generic;
            let map = weights
                .packing
                .packed_map(&weights.loops, generic.loops.len());
            generic.inputs[weights.input] = (packed, map);
            Some(generic.build_around(b, op.regions()[0].take()).results())
        })?;
        packed_weights.share_with_initializers(module);
        Ok(())
    },
);

/// With fewer rows a kernel streams its weights as they are, and a packed copy would only take
/// memory. A dynamic number of rows is taken to be enough.
const MIN_ROWS: i64 = 4;
/// Narrower floats are summed in `f32`, and it is the sums that fill a panel's vectors.
const MIN_FLOAT_SUM_BYTES: usize = 4;

/// Why weights stay as they are, for the log.
type Refusal = &'static str;

/// A reduction of two inputs.
struct Contraction {
    generic: Generic,
    /// A loop is its position, and an operand its position among the inputs.
    product: Product<usize, usize>,
    /// The loop over the results' innermost dimension.
    column: usize,
    words: Option<Words>,
}

impl Contraction {
    fn read(op: Op, instructions: &[MatrixInstruction]) -> Option<Self> {
        let generic =
            Generic::read(op).filter(|generic| generic.inputs.len() == 2 && generic.reduces())?;
        let reads_both = op.body(0).args()[..2].iter().all(|arg| arg.is_used());
        Combiner::read_all(op.body(0)).filter(|_| reads_both)?;

        let extents = generic.extents();
        let result_loops = generic.outputs[0].1.selected()?;
        let column = *result_loops.iter().rfind(|&&at| extents[at] != Some(1))?;
        let product = Product::read(
            [&result_loops, &generic.loops_of(Loop::Reduction)],
            &column,
            &[0, 1],
            |&input: &usize, &at| generic.inputs[input].1.uses(at),
            |&at| extents[at].unwrap_or(MIN_ROWS),
        );
        let words = Words::of(op, &generic, instructions);
        Some(Self {
            words: words.filter(|words| words.missing() == 0 && !product.left.is_empty()),
            generic,
            product,
            column,
        })
    }

    /// The right operand that can be packed. Of two, the second is the filter as a rule.
    fn weights(&self, op: Op, target: &Target) -> Result<Weights, Refusal> {
        let mut weights = Err("no operand has the columns");
        for &input in self.product.right.iter().rev() {
            weights = weights.or_else(|_| self.weights_at(input, op, target));
        }
        weights
    }

    fn weights_at(&self, input: usize, op: Op, target: &Target) -> Result<Weights, Refusal> {
        let (tensor, map) = before_transposes(self.generic.inputs[input].clone());
        let other_map = &self.generic.inputs[1 - input].1;
        let shape = tensor
            .ty()
            .static_shape()
            .ok_or("they have a dynamic size")?;
        let loops = distinct_loops(&map).ok_or("their index is not a plain list of loops")?;
        let column_dim = loops.iter().position(|&at| at == self.column);
        let column_dim = column_dim.expect("a right operand depends on the column");

        let sum = op.result(0).ty().element();
        if sum.is_complex() || target.panel_vectors == 0 {
            return Err("the target has no panels for their type");
        }
        let panel_width = if !self.product.left.is_empty() {
            let sum_bytes = if sum.is_float() {
                sum.bytes().max(MIN_FLOAT_SUM_BYTES)
            } else {
                sum.bytes()
            };
            target.panel_vectors * target.lanes(sum_bytes)
        } else if other_map.selected().is_none() {
            // In a depthwise convolution both operands have the columns, which are all one panel.
            shape[column_dim]
        } else {
            return Err("both operands have the columns, so no panel would be used twice");
        };
        if 2 * shape[column_dim] <= panel_width {
            return Err("their columns fill no more than half a panel");
        }

        // First the batch, then the panel's number, then the depth. That has the other operand's
        // order, since the other is read where it lies.
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.sort_by_key(|&dim| {
            let is_depth = self.product.depth.contains(&loops[dim]);
            let place_in_other = other_map
                .results
                .iter()
                .position(|index| index.uses(loops[dim]));
            (
                is_depth,
                dim == column_dim,
                place_in_other.filter(|_| is_depth),
            )
        });
        let extents = self.generic.extents();
        let rows = self
            .product
            .rows
            .iter()
            .map(|&at| extents[at].unwrap_or(MIN_ROWS));
        let word = self.words.and_then(|words| {
            let dim = loops.iter().position(|&at| at == words.along)?;
            Some((dim, words.len))
        });
        Ok(Weights {
            input,
            tensor,
            loops,
            rows: rows.fold(1, i64::saturating_mul),
            packing: Packing {
                shape,
                order,
                column_dim,
                panel_width,
                word,
            },
        })
    }
}

/// An operand as it is before any transposes, which packing does at no further cost.
pub fn before_transposes((mut tensor, mut map): (Value, AffineMap)) -> (Value, AffineMap) {
    for _ in 0..MAX_VIEWS {
        let Some((source, to_source)) = transposed(tensor) else {
            break;
        };
        tensor = source;
        map = to_source.after(&map);
    }
    (tensor, map)
}

/// The operand of a contraction that is to be packed.
struct Weights {
    /// Its position among the inputs.
    input: usize,
    tensor: Value,
    /// The loop of each dimension.
    loops: Vec<usize>,
    /// How many results use each element.
    rows: i64,
    packing: Packing,
}

impl Weights {
    /// The packed tensor, if it can be made less often than `user` runs.
    fn pack(&self, b: &Builder, user: Op) -> Result<Value, Refusal> {
        let reshape = self.tensor.produced_by("tenon.reshape");
        let source = reshape.map_or(self.tensor, |reshape| reshape.operand(0));
        let dense = source.constant().and_then(Attr::as_dense);
        let parameter = match (dense, Parameter::of(source)) {
            (Some(dense), _) if dense.is_splat() => return Err("they are all one number"),
            (Some(dense), _) => Parameter::new(Origin::Constant(dense), dense.ty()),
            (None, Some(parameter)) => parameter,
            (None, None) => return self.pack_before_loop(user),
        };
        let packed = self
            .packing
            .steps_after(parameter)
            .ok_or("they cannot be rearranged")?;
        // A small constant stays a plain one.
        Ok(
            match dense.filter(|dense| dense.len() as i64 <= MAX_SMALL_ELEMENTS) {
                Some(dense) => b.constant(
                    Dense::from_bytes(packed.ty(), &packed.arrange(dense.bytes())).attr(),
                ),
                None => packed.build(b),
            },
        )
    }

    fn pack_before_loop(&self, user: Op) -> Result<Value, Refusal> {
        let packing = &self.packing;
        let around_user_only = user.ancestors().take_while(|op| !op.encloses(self.tensor));
        let loops = around_user_only.filter(|op| op.is("scf.while") || op.is("scf.for"));
        let outermost = loops
            .last()
            .ok_or("they are neither constant nor the same throughout a loop")?;
        if self.rows < MIN_ROWS {
            return Err("too few rows use them");
        }
        if packing.panels() == 1 || packing.columns() % packing.panel_width != 0 {
            return Err("their columns are not several whole panels");
        }
        let b = Builder::before(outermost);
        b.set_loc(user.loc());
        Ok(b.rearrange(
            self.tensor,
            packing.source_map(),
            &static_sizes(&packing.packed_shape()),
        ))
    }
}

/// How a tensor is laid out in panels. The packed tensor ends with one more dimension for the
/// place in a panel, and maybe one for the place in a word.
struct Packing {
    /// Before packing.
    shape: Vec<i64>,
    /// The dimensions in their packed order, where the column's stands for the panel's number.
    order: Vec<usize>,
    column_dim: usize,
    panel_width: i64,
    /// The dimension that is cut into words, and the elements of each.
    word: Option<(usize, i64)>,
}

impl Packing {
    fn columns(&self) -> i64 {
        self.shape[self.column_dim]
    }

    fn panels(&self) -> i64 {
        (self.columns() + self.panel_width - 1) / self.panel_width
    }

    /// Where a dimension is among those of the packed tensor.
    fn packed_dim(&self, dim: usize) -> usize {
        self.order
            .iter()
            .position(|&other| other == dim)
            .expect("it is a permutation")
    }

    /// The dimensions that are cut in two, each with the size of its inner part, in the order of
    /// those parts.
    fn cuts(&self) -> impl Iterator<Item = (usize, i64)> {
        std::iter::once((self.column_dim, self.panel_width)).chain(self.word)
    }

    fn inner_size(&self, dim: usize) -> Option<i64> {
        self.cuts().find(|cut| cut.0 == dim).map(|cut| cut.1)
    }

    fn packed_shape(&self) -> Vec<i64> {
        let outer = self.order.iter().map(|&dim| {
            let size = self.inner_size(dim).unwrap_or(1);
            (self.shape[dim] + size - 1) / size
        });
        outer.chain(self.cuts().map(|(_, size)| size)).collect()
    }

    /// The map by which a generic of so many loops reads the packed tensor, if it has `loops` for
    /// the dimensions of the source.
    fn packed_map(&self, loops: &[usize], loop_count: usize) -> AffineMap {
        let counter = |dim: usize| Affine::Dim(loops[dim]);
        let outer = self.order.iter().map(|&dim| match self.inner_size(dim) {
            Some(size) => counter(dim).floor_div(size),
            None => counter(dim),
        });
        let inner = self.cuts().map(|(dim, size)| counter(dim).modulo(size));
        AffineMap::new(loop_count, outer.chain(inner))
    }

    /// The map from an index of the packed tensor to one of the source.
    fn source_map(&self) -> AffineMap {
        let rank = self.shape.len();
        let index = |dim| {
            let outer = Affine::Dim(self.packed_dim(dim));
            match self.cuts().enumerate().find(|(_, cut)| cut.0 == dim) {
                Some((inner, (_, size))) => outer * size + Affine::Dim(rank + inner),
                None => outer,
            }
        };
        AffineMap::new(rank + self.cuts().count(), (0..rank).map(index))
    }

    /// `parameter`, which has as many elements as the source, in panels.
    fn steps_after(&self, parameter: Parameter) -> Option<Parameter> {
        let mut parameter = parameter.reshaped(self.shape.clone())?;
        let mut whole_panels = self.shape.clone();
        whole_panels[self.column_dim] = self.panels() * self.panel_width;
        if whole_panels != self.shape {
            parameter = parameter.then(Step::Pad(whole_panels))?;
        }
        parameter.gathered(&self.source_map(), &self.packed_shape())
    }
}
