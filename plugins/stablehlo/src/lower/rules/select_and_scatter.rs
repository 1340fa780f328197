//! `select_and_scatter`: each window picks one of its places, which then gets that window's element
//! of the source.

use super::pad::{Padding, padded};
use super::reduce::accumulate;
use super::reduce_window::window_loops;
use super::scatter::vouch_for_few_collisions;
use super::window::Sliding;
use crate::dialect::Window;
use crate::lower::lowering::Lowering;
use crate::lower::scalar::convert;
use tenon_ir::{Scatter, Size, Tensors};
use tenon_mlir::{AffineMap, Op, Result, Scalar, Value};

/// So many gradients that meet in one place are added up accurately enough as they come.
const SMALL_WINDOW: i64 = 64;

pub fn select_and_scatter(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (b, [operand], result) = (l.b, l.operands(op), op.result(0).ty().element());
    let (sizes, window) = (
        b.sizes(operand),
        Sliding::all(&Window::of(op)?, |_| 1.into()),
    );
    let source = l.tensor_of(op.operand(1), result);
    window
        .iter()
        .zip(&sizes)
        .try_for_each(|(sliding, &size)| sliding.check(l, op, size))?;
    let position = |(dim, size): (usize, Size)| {
        l.agree(op, window[dim].positions(l, size), b.size(source, dim))
    };
    let positions = sizes
        .iter()
        .copied()
        .enumerate()
        .map(position)
        .collect::<Result<Vec<_>>>()?;
    if positions.contains(&0.into()) {
        return Ok(vec![l.fill(op.operand(2), result, &sizes)]);
    }
    let picks = Picks {
        l,
        op,
        window,
        sizes,
        positions,
    };
    let tiles = |sliding: &Sliding| {
        sliding.size == sliding.stride.into() && sliding.padding == Padding::NONE
    };
    Ok(vec![if picks.window.iter().all(tiles) {
        picks.spread(source)
    } else {
        picks.scatter(source)
    }])
}

struct Picks<'l> {
    l: &'l Lowering<'l>,
    op: Op,
    window: Vec<Sliding>,
    /// Of the operand and the result.
    sizes: Vec<Size>,
    /// The sizes of the source.
    positions: Vec<Size>,
}

impl<'l> Picks<'l> {
    /// Where windows tile the operand, each element of the result looks only at its own window.
    fn spread(&self, source: Value) -> Value {
        let (l, op, b, rank) = (self.l, self.op, self.l.b, self.sizes.len());
        let tile: Vec<_> = self.window.iter().map(|sliding| sliding.size).collect();
        let picked = self.pick(&tile, |_, inside| inside);
        // A dimension becomes its positions, and then the inside of a window unless that is a
        // single element.
        let (mut split, mut position_loops) = (Vec::new(), Vec::new());
        for (&positions, &size) in self.positions.iter().zip(&tile) {
            position_loops.push(split.len());
            split.extend(
                [Some(positions), (size != 1.into()).then_some(size)]
                    .into_iter()
                    .flatten(),
            );
        }
        let (map, init) = (
            AffineMap::select(split.len(), position_loops.clone()),
            self.init(),
        );
        let tiles = b.compute(
            vec![(picked, map.clone()), (source, map)],
            &split,
            &[init.ty()],
            |elements| {
                let inside = |dim: usize| {
                    if tile[dim] == 1.into() {
                        b.idx(0)
                    } else {
                        b.loop_index(position_loops[dim] + 1)
                    }
                };
                let linear_index = self
                    .linear(&tile, (0..rank).map(inside))
                    .to(elements[0].ty());
                let combined = l.body(op.body(1), &[init.value, elements[1]])[0];
                vec![
                    linear_index
                        .eq(elements[0])
                        .select(b.scalar(combined), init)
                        .value,
                ]
            },
        );
        let covered: Vec<_> = (0..rank)
            .map(|dim| self.positions[dim].times(b, tile[dim]))
            .collect();
        let rest = |dim: usize| Padding {
            high: self.sizes[dim].minus(b, covered[dim]),
            ..Padding::NONE
        };
        padded(
            l,
            b.reshape(tiles[0], &covered),
            init.value,
            &(0..rank).map(rest).collect::<Vec<_>>(),
        )
    }

    fn scatter(&self, source: Value) -> Value {
        let (l, op, b) = (self.l, self.op, self.l.b);
        let picked = self.pick(&self.sizes, |place, _| place);
        let rows = [Size::product(b, &self.positions), 1.into()];
        let scatter = Scatter {
            destinations: vec![b.splat(self.init().value, &[Size::product(b, &self.sizes)])],
            indices: b.reshape(picked, &rows),
            updates: vec![b.reshape(source, &rows)],
            dims: vec![0],
        };
        let result = scatter.build(b, |old, new| l.body(op.body(1), &[old, new].concat()))[0];
        // A place is in no more windows than a window has places.
        let window: Vec<_> = self.window.iter().map(|sliding| sliding.size).collect();
        if Size::product(b, &window)
            .as_static()
            .is_some_and(|places| places <= SMALL_WINDOW)
        {
            vouch_for_few_collisions(result);
        }
        b.reshape(result, &self.sizes)
    }

    /// The row-major position in `sizes` that each window picks, or -1 if it is all padding.
    /// `coordinate` chooses between an element's index in the operand and in its window.
    fn pick(&self, sizes: &[Size], coordinate: fn(Scalar<'l>, Scalar<'l>) -> Scalar<'l>) -> Value {
        let (l, op, b, rank) = (self.l, self.op, self.l.b, self.sizes.len());
        let [operand] = l.operands(op);
        let zero = b.int_of(operand.ty().element(), 0).value;
        let fits_32_bits = Size::product(b, sizes)
            .as_static()
            .is_some_and(|count| count <= i32::MAX.into());
        let none = b.int_of(b.int(if fits_32_bits { 32 } else { 64 }), -1);
        let paddings: Vec<_> = self.window.iter().map(|sliding| sliding.padding).collect();
        let (map, extent) = window_loops(l, &self.window);
        let inputs = [(padded(l, operand, zero, &paddings), map)]
            .into_iter()
            .chain(extent)
            .collect();
        let initial = vec![
            b.splat(zero, &self.positions),
            b.splat(none.value, &self.positions),
        ];
        accumulate(b, inputs, initial, |elements, best| {
            let (mut loops, mut coordinates) = (rank.., Vec::new());
            let mut takes =
                b.scalar(best[1]).lt(0) | !b.scalar(l.body(op.body(0), &[best[0], elements[0]])[0]);
            for (dim, sliding) in self.window.iter().enumerate() {
                let inside = (sliding.size != 1.into()).then(|| loops.next()).flatten();
                let inside = inside.map_or_else(|| b.idx(0), |at| b.loop_index(at));
                let place =
                    b.loop_index(dim) * sliding.stride + inside - sliding.padding.low.scalar(b);
                if sliding.padding != Padding::NONE {
                    takes = takes & place.unsigned().lt(self.sizes[dim].scalar(b));
                }
                coordinates.push(coordinate(place, inside));
            }
            let linear_index = self.linear(sizes, coordinates.into_iter()).to(none.ty());
            vec![
                takes.select(b.scalar(elements[0]), best[0]).value,
                takes.select(linear_index, best[1]).value,
            ]
        })[1]
    }

    fn linear(&self, sizes: &[Size], index: impl Iterator<Item = Scalar<'l>>) -> Scalar<'l> {
        let b = self.l.b;
        index
            .zip(sizes)
            .fold(Size::Static(0), |sum, (at, &size)| {
                sum.times(b, size).plus(b, at)
            })
            .scalar(b)
    }

    fn init(&self) -> Scalar<'l> {
        convert(
            self.l.scalar(self.op.operand(2)),
            self.op.result(0).ty().element(),
        )
    }
}
