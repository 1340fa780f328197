//! Batch normalisation, by the specification's formulas. Narrow floats are computed in `f32`.

use crate::dialect::OpAttrs;
use crate::lower::lowering::Lowering;
use tenon_ir::{Generic, Loop, Size, Tensors};
use tenon_mlir::{AffineMap, Op, Result, Scalar, Type, Value};

pub fn inference(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (norm, [x, scale, offset, mean, variance]) = Normalisation::read(l, op)?;
    Ok(norm.finish([norm.normalise(x, scale, offset, mean, variance)]))
}

pub fn training(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (norm, [x, scale, offset]) = Normalisation::read(l, op)?;
    let mean = norm.average(norm.sum(x));
    let variance = norm.average(norm.sum(norm.map([x, mean], |[x, mean]| (x - mean) * (x - mean))));
    Ok(norm.finish([
        norm.normalise(x, scale, offset, mean, variance),
        mean,
        variance,
    ]))
}

pub fn gradient(l: &Lowering, op: Op) -> Result<Vec<Value>> {
    let (norm, [x, scale, mean, variance, grad]) = Normalisation::read(l, op)?;
    let centred = norm.map([x, mean], |[x, mean]| x - mean);
    let variance = norm.map([variance], |[variance]| variance + norm.epsilon);
    let (sum, weighted) = (
        norm.sum(grad),
        norm.sum(norm.map([grad, centred], |[grad, centred]| grad * centred)),
    );
    let inputs = [
        grad,
        centred,
        scale,
        variance,
        norm.average(sum),
        norm.average(weighted),
    ];
    let of_operand = norm.map(
        inputs,
        |[grad, centred, scale, variance, mean_grad, mean_weighted]| {
            scale / variance.sqrt() * (grad - mean_grad - centred * mean_weighted / variance)
        },
    );
    Ok(norm.finish([
        of_operand,
        norm.map([weighted, variance], |[weighted, variance]| {
            weighted / variance.sqrt()
        }),
        sum,
    ]))
}

/// Each of its tensors has either the operand's shape or one element for each feature.
struct Normalisation<'l> {
    l: &'l Lowering<'l>,
    sizes: Vec<Size>,
    feature: usize,
    epsilon: f64,
    wide: Type,
    result: Type,
}

impl<'l> Normalisation<'l> {
    fn read<const N: usize>(l: &'l Lowering, op: Op) -> Result<(Self, [Value; N])> {
        let result = op.result(0).ty().element();
        let wide = if result.bits() < Some(32) {
            l.b.f32()
        } else {
            result
        };
        let operands: [Value; N] = std::array::from_fn(|at| l.tensor_of(op.operand(at), wide));
        let (sizes, feature) = (l.b.sizes(operands[0]), op.dim("feature_index")?);
        for operand in operands {
            match operand.ty().rank() {
                1 => _ = l.agree(op, sizes[feature], l.b.size(operand, 0))?,
                _ => _ = l.common_sizes(op, &[operands[0], operand])?,
            }
        }
        Ok((
            Self {
                l,
                sizes,
                feature,
                epsilon: op.float("epsilon")?,
                wide,
                result,
            },
            operands,
        ))
    }

    fn normalise(
        &self,
        x: Value,
        scale: Value,
        offset: Value,
        mean: Value,
        variance: Value,
    ) -> Value {
        let factor = self.map([scale, variance], |[scale, variance]| {
            scale / (variance + self.epsilon).sqrt()
        });
        self.map([x, mean, factor, offset], |[x, mean, factor, offset]| {
            (x - mean) * factor + offset
        })
    }

    fn map<const N: usize>(
        &self,
        inputs: [Value; N],
        formula: impl FnOnce([Scalar<'l>; N]) -> Scalar<'l>,
    ) -> Value {
        let (b, rank) = (
            self.l.b,
            inputs
                .iter()
                .map(|input| input.ty().rank())
                .max()
                .unwrap_or(1),
        );
        let sizes = if rank == 1 {
            &self.sizes[self.feature..=self.feature]
        } else {
            &self.sizes[..]
        };
        let map = |operand_rank| {
            if operand_rank == rank {
                AffineMap::identity(rank)
            } else {
                AffineMap::select(rank, [self.feature])
            }
        };
        let inputs = inputs
            .iter()
            .map(|&input| (input, map(input.ty().rank())))
            .collect();
        b.compute(inputs, sizes, &[self.wide], |x| {
            vec![formula(std::array::from_fn(|at| b.scalar(x[at]))).value]
        })[0]
    }

    /// The sum for each feature.
    fn sum(&self, tensor: Value) -> Value {
        let (b, rank) = (self.l.b, self.sizes.len());
        let zeros = b.splat(
            b.float_of(self.wide, 0.0).value,
            &[self.sizes[self.feature]],
        );
        let generic = Generic {
            loops: (0..rank)
                .map(|dim| {
                    if dim == self.feature {
                        Loop::Parallel
                    } else {
                        Loop::Reduction
                    }
                })
                .collect(),
            inputs: vec![(tensor, AffineMap::identity(rank))],
            outputs: vec![(zeros, AffineMap::select(rank, [self.feature]))],
        };
        generic.build(b, |x, sum| vec![(b.scalar(sum[0]) + x[0]).value])[0]
    }

    fn average(&self, sum: Value) -> Value {
        let (b, mut others) = (self.l.b, self.sizes.clone());
        others.remove(self.feature);
        let count = Size::product(b, &others);
        self.map([sum], |[sum]| sum / count.scalar(b).to(self.wide))
    }

    fn finish<const N: usize>(&self, results: [Value; N]) -> Vec<Value> {
        let (b, ty) = (self.l.b, self.result);
        results
            .map(|wide| {
                if ty == self.wide {
                    wide
                } else {
                    b.map(&[wide], ty, |x| b.scalar(x[0]).to(ty).value)
                }
            })
            .to_vec()
    }
}
