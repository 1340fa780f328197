//! Packs the weights of contractions into the panels that their kernels read: constants at compile
//! time, and what a loop does not change before that loop.
//!
//! A panel is a few vectors of columns wide and has all of the depth, so a kernel reads it as one
//! stream.

use super::strided::{self, Layout};
use super::{MOST_VIEWS, rewrite, transposed};
use tenon_ir::{Combiner, Generic, Loop, Target, Tensors, static_sizes};
use tenon_mlir::{Affine, AffineMap, Builder, Dense, Map, Op, Pass, Value};

pub const PASS: Pass = Pass::new(
    "tenon-pack-weights",
    "Pack constant and loop-invariant operands of contractions",
    |module, _| {
        let (target, mut packed) = (Target::around(module), Map::default());
        rewrite(module, |b, op| {
            let mut generic = Generic::read(op)
                .filter(|generic| generic.inputs.len() == 2 && generic.reduces())?;
            let (at, weights) = [1, 0]
                .into_iter()
                .find_map(|at| Some((at, Weights::read(op, &generic, at, &target)?)))?;
            generic.inputs[at] = (
                weights.pack(b, op, &mut packed)?,
                weights.packed_map(generic.loops.len()),
            );
            Some(generic.build_around(b, op.regions()[0].take()).results())
        })
    },
);

/// With fewer rows a kernel streams its weights as they are, and a packed copy would only take
/// memory.
const FEWEST_ROWS: i64 = 4;

/// A constant, with the shape, the order, the column and the panel of [`Weights`]. Steps that share
/// it pack it once.
type Packing = (Dense, Vec<i64>, Vec<usize>, usize, i64);

struct Weights {
    tensor: Value,
    shape: Vec<i64>,
    /// The loop of each dimension.
    loops: Vec<usize>,
    /// The dimensions in their packed order, where the column's stands for the panel's number.
    order: Vec<usize>,
    column: usize,
    panel: i64,
    rows: i64,
}

impl Weights {
    fn read(op: Op, generic: &Generic, at: usize, target: &Target) -> Option<Self> {
        Combiner::read_all(op.body(0))
            .filter(|_| op.body(0).args()[..2].iter().all(|arg| arg.is_used()))?;
        let ((mut tensor, mut map), other) =
            (generic.inputs[at].clone(), &generic.inputs[1 - at].1);
        for _ in 0..MOST_VIEWS {
            let Some((source, to_source)) = transposed(tensor) else {
                break;
            };
            (tensor, map) = (source, to_source.after(&map));
        }
        let (shape, loops, extents) = (
            tensor.ty().static_shape()?,
            map.selected()?,
            generic.extents(),
        );

        // The columns are the results' innermost dimension.
        let results = generic.outputs[0].1.selected()?;
        let columns = *results.iter().rfind(|&&own| extents[own] != Some(1))?;
        let column = loops.iter().position(|&own| own == columns)?;
        let rows = results
            .iter()
            .filter(|&&own| !map.uses(own))
            .map(|&own| extents[own].unwrap_or(FEWEST_ROWS))
            .product();

        // The depth has the other operand's order, since that is read where it lies.
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.sort_by_key(|&dim| match generic.loops[loops[dim]] {
            Loop::Parallel => (usize::from(dim == column), None),
            Loop::Reduction => (
                2,
                other
                    .results
                    .iter()
                    .position(|index| index.uses(loops[dim])),
            ),
        });
        let sum = op.result(0).ty().element();
        let panel = target.panel_vectors
            * target.lanes(sum.bytes().max(if sum.is_float() { 4 } else { 1 }));
        // Where both operands have the columns, as in a depthwise convolution, they are all one
        // panel.
        let is_depthwise = other.uses(columns) && other.selected().is_none();
        let panel = if is_depthwise && panel > 0 {
            shape[column]
        } else {
            panel
        };
        let is_plain = (0..loops.len()).all(|dim| !loops[..dim].contains(&loops[dim]))
            && !sum.is_complex()
            && (is_depthwise || !other.uses(columns));
        (panel > 0 && 2 * shape[column] > panel && is_plain).then_some(Self {
            tensor,
            shape,
            loops,
            order,
            column,
            panel,
            rows,
        })
    }

    fn panels(&self) -> i64 {
        (self.shape[self.column] + self.panel - 1) / self.panel
    }

    fn packed_shape(&self) -> Vec<i64> {
        let size = |&dim: &usize| {
            if dim == self.column {
                self.panels()
            } else {
                self.shape[dim]
            }
        };
        self.order.iter().map(size).chain([self.panel]).collect()
    }

    fn packed_map(&self, loops: usize) -> AffineMap {
        let own = |dim: usize| Affine::Dim(self.loops[dim]);
        let index = |&dim: &usize| {
            if dim == self.column {
                own(dim).floor_div(self.panel)
            } else {
                own(dim)
            }
        };
        AffineMap::new(
            loops,
            self.order
                .iter()
                .map(index)
                .chain([own(self.column).modulo(self.panel)]),
        )
    }

    fn pack(&self, b: &Builder, user: Op, packed: &mut Map<Packing, Dense>) -> Option<Value> {
        let source = self
            .tensor
            .produced_by("tenon.reshape")
            .map_or(self.tensor, |reshape| reshape.operand(0));
        if let Some(dense) = source.constant().and_then(|value| value.as_dense()) {
            let key = (
                dense,
                self.shape.clone(),
                self.order.clone(),
                self.column,
                self.panel,
            );
            let entry = (!dense.is_splat()).then(|| packed.entry(key))?;
            return Some(b.constant(entry.or_insert_with(|| self.pack_constant(dense)).attr()));
        }
        let is_loop = |op: &Op| op.is("scf.while") || op.is("scf.for");
        let outermost = user
            .ancestors()
            .take_while(|op| !op.encloses(self.tensor))
            .filter(is_loop)
            .last()?;
        if self.rows < FEWEST_ROWS
            || self.panels() == 1
            || self.shape[self.column] % self.panel != 0
        {
            return None;
        }
        let place = |dim| {
            self.order
                .iter()
                .position(|&own| own == dim)
                .map(Affine::Dim)
                .expect("it is a permutation")
        };
        let index = |dim| {
            if dim == self.column {
                place(dim) * self.panel + Affine::Dim(self.order.len())
            } else {
                place(dim)
            }
        };
        let map = AffineMap::new(self.order.len() + 1, (0..self.shape.len()).map(index));
        let before = Builder::before(outermost);
        before.set_loc(user.loc());
        Some(before.rearrange(self.tensor, map, &static_sizes(&self.packed_shape())))
    }

    /// The last panel is filled up with zeros.
    fn pack_constant(&self, dense: Dense) -> Dense {
        let (element, source, packed) = (dense.ty().element(), dense.bytes(), self.packed_shape());
        let mut bytes = vec![0; packed.iter().product::<i64>() as usize * element.bytes()];
        let strides = Layout::row_major(&self.shape).strides;
        let stride = |&dim: &usize| strides[dim] * if dim == self.column { self.panel } else { 1 };
        let mut from = Layout {
            start: 0,
            strides: self
                .order
                .iter()
                .map(stride)
                .chain([strides[self.column]])
                .collect(),
        };
        let mut to = Layout::row_major(&packed);

        let (at, columns) = (
            self.order
                .iter()
                .position(|&dim| dim == self.column)
                .unwrap_or(0),
            self.shape[self.column],
        );
        for (panels, width) in [
            (columns / self.panel, self.panel),
            (1, columns % self.panel),
        ] {
            let mut part = packed.clone();
            (part[at], part[self.order.len()]) = (panels, width);
            strided::copy(&part, element.bytes(), (&source, &from), (&mut bytes, &to));
            from.start += panels * from.strides[at];
            to.start += panels * to.strides[at];
        }
        Dense::from_bytes(element.static_tensor(&packed), &bytes)
    }
}
