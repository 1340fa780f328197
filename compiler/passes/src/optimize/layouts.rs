//! Chooses the order of dimensions across a whole network.
//!
//! A convolution is fastest with its output features innermost. Where a program has them elsewhere,
//! the convolution is given that order and a transpose back. Each op after it then takes the
//! transpose in and puts one after itself, until it reaches the next convolution, and is gone.

use super::{rewrite, transposed};
use tenon_ir::{Generic, Loop, Pad, Target, Tensors};
use tenon_mlir::{AffineMap, Builder, Op, Pass, Set, Value};

pub const PASS: Pass = Pass::new(
    "tenon-choose-layouts",
    "Make the features of convolutions their innermost dimension",
    |module, _| {
        let mut layouts = Layouts {
            restoring: Set::default(),
        };
        let has_vectors = Target::around(module).vector_bytes > 0;
        rewrite(module, |b, op| match op.name() {
            "linalg.generic" if has_vectors => layouts.generic(b, op),
            "tensor.pad" => layouts.pad(b, op),
            "tenon.reshape" => layouts.reshape(b, op),
            "tensor.concat" => layouts.concat(b, op),
            _ => None,
        })
    },
);

struct Layouts {
    /// The transposes that this pass has made.
    restoring: Set<Value>,
}

impl Layouts {
    /// The tensor that `tensor` restores, and for each of its dimensions which of `tensor`'s that
    /// is.
    fn reordered(&self, tensor: Value) -> Option<(Value, AffineMap)> {
        transposed(tensor).filter(|_| self.restoring.contains(&tensor))
    }

    /// `tensor`, whose dimensions are in `order`, back in the program's order.
    fn restore(&mut self, b: &Builder, tensor: Value, order: &[usize]) -> Value {
        let back: Vec<_> = (0..order.len())
            .filter_map(|dim| order.iter().position(|&own| own == dim))
            .collect();
        let restored = b.transpose(tensor, &back);
        self.restoring.insert(restored);
        restored
    }

    fn generic(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let mut generic = Generic::read(op)?;
        let mut leader = None;
        for (input, map) in &mut generic.inputs {
            if let Some((source, to_source)) = self.reordered(*input) {
                (*input, *map) = (source, to_source.after(map));
                leader.get_or_insert(map.clone());
            }
        }

        let loops = generic.outputs[0].1.selected().filter(|_| {
            generic
                .outputs
                .iter()
                .all(|own| own.1 == generic.outputs[0].1)
        })?;
        let (mut order, extents): (Vec<_>, _) = ((0..loops.len()).collect(), generic.extents());
        match (features(&generic), &leader) {
            (Some(features), _) => order.sort_by_key(|&dim| loops[dim] == features),
            (None, Some(map))
                if loops
                    .iter()
                    .all(|&at| map.uses(at) || extents[at] == Some(1))
                    && !copies(op) =>
            {
                order.sort_by_key(|&dim| {
                    map.results.iter().position(|index| index.uses(loops[dim]))
                });
            }
            _ => {}
        }
        if leader.is_none() && order.is_sorted() {
            return None;
        }

        for (output, map) in &mut generic.outputs {
            *map = AffineMap::select(map.dims, order.iter().map(|&dim| loops[dim]));
            *output = match output.produced_by("tensor.empty") {
                Some(_) => b.empty(
                    output.ty().element(),
                    &order
                        .iter()
                        .map(|&dim| b.size(*output, dim))
                        .collect::<Vec<_>>(),
                ),
                None => b.transpose(*output, &order),
            };
        }
        let results = generic.build_around(b, op.regions()[0].take()).results();
        Some(
            results
                .into_iter()
                .map(|result| {
                    if order.is_sorted() {
                        result
                    } else {
                        self.restore(b, result, &order)
                    }
                })
                .collect(),
        )
    }

    fn pad(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let Pad {
            source,
            fill,
            low,
            high,
        } = Pad::read(op);
        let (source, to_source) = self.reordered(source).filter(|_| !op.encloses(fill))?;
        let order = to_source.selected()?;
        let [low, high] =
            [low, high].map(|amounts| order.iter().map(|&dim| amounts[dim]).collect());
        let padded = self.restore(
            b,
            Pad {
                source,
                fill,
                low,
                high,
            }
            .build(b),
            &order,
        );
        (padded.ty() == op.result(0).ty()).then(|| vec![padded])
    }

    fn concat(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let order = op
            .operands()
            .into_iter()
            .find_map(|part| self.reordered(part))?
            .1
            .selected()?;
        let in_order = |part| match self.reordered(part) {
            Some((source, map)) if map.selected().as_ref() == Some(&order) => source,
            _ => b.transpose(part, &order),
        };
        let parts: Vec<_> = op.operands().into_iter().map(in_order).collect();
        let dim = op.attr("dim")?.as_int()? as usize;
        let joined = self.restore(
            b,
            b.concat(&parts, order.iter().position(|&own| own == dim)?),
            &order,
        );
        (joined.ty() == op.result(0).ty()).then(|| vec![joined])
    }

    /// A reshape that splits dimensions, or joins those that still lie together, as around a
    /// grouped convolution.
    fn reshape(&mut self, b: &Builder, op: Op) -> Option<Vec<Value>> {
        let (source, to_source) = self.reordered(op.operand(0))?;
        let (from, to) = (
            op.operand(0).ty().static_shape()?,
            op.result(0).ty().static_shape()?,
        );
        // A dimension is known by the range of strides that it has in the program's order.
        let span = |shape: &[i64], dim: usize| {
            (
                shape[dim + 1..].iter().product::<i64>(),
                shape[dim..].iter().product::<i64>(),
            )
        };
        let mut runs: Vec<(i64, i64)> = Vec::new();
        for (low, high) in to_source
            .selected()?
            .into_iter()
            .filter(|&dim| from[dim] > 1)
            .map(|dim| span(&from, dim))
        {
            match runs.last_mut() {
                Some(run) if run.0 == high => run.0 = low,
                _ => runs.push((low, high)),
            }
        }
        let run_of = |dim| match span(&to, dim) {
            _ if to[dim] == 1 => Some(None),
            (low, high) => runs
                .iter()
                .position(|run| {
                    run.0 <= low && high <= run.1 && low % run.0 == 0 && run.1 % high == 0
                })
                .map(Some),
        };
        let places: Vec<_> = (0..to.len())
            .map(run_of)
            .collect::<Option<_>>()
            .filter(|_| !to.contains(&0))?;
        let mut order: Vec<_> = (0..to.len()).collect();
        order.sort_by_key(|&dim| places[dim]);
        let reshaped = b.reshape(
            source,
            &order.iter().map(|&dim| to[dim].into()).collect::<Vec<_>>(),
        );
        Some(vec![if order.is_sorted() {
            reshaped
        } else {
            self.restore(b, reshaped, &order)
        }])
    }
}

/// Whether a generic only moves elements: the program asked for that order.
fn copies(op: Op) -> bool {
    op.body(0).inner_ops().is_empty()
        && op
            .body(0)
            .yielded()
            .iter()
            .all(|value| value.producer().is_none())
}

/// The loop over a convolution's output features: the one that its filter has and its image has
/// not.
fn features(generic: &Generic) -> Option<usize> {
    let [(_, image), (_, filter)] = &generic.inputs[..] else {
        return None;
    };
    let slides = generic.reduces() && image.selected().is_none();
    let extents = generic.extents();
    let mut own = generic
        .loops_of(Loop::Parallel)
        .into_iter()
        .filter(|&at| filter.uses(at) && !image.uses(at));
    own.rfind(|&at| slides && extents[at].is_none_or(|extent| extent >= 4))
}
