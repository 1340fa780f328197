//! Attention: a softmax and the sum that it weights, as one reduction with a running maximum.
//!
//! It is a plain `linalg.generic`, so any backend computes it rightly. Its mark only tells fusion what it is.

use crate::{Generic, Loop, Size, Tensors};
use tenon_mlir::{AffineMap, Builder, Op, Type, Value};

const MARK: &str = "tenon.attention";

/// The sum over keys of `softmax(scores) * values`. The loops are the result's dimensions and then the key.
#[derive(Clone, Debug)]
pub struct Attention {
    pub scores: (Value, AffineMap),
    pub values: (Value, AffineMap),
    pub sizes: Vec<Size>,
    /// An `i1` that holds if there are no keys, where the result must then be 0 and not 0 / 0.
    pub is_empty: Option<Value>,
}

impl Attention {
    /// Whether `op` is the reduction that [`Self::build`] makes. Its first input is the scores.
    pub fn is(op: Op) -> bool {
        op.attr(MARK).is_some()
    }

    /// It is computed in `f32` or wider, and rounded to `element` at the end.
    pub fn build(self, b: &Builder, element: Type) -> Value {
        let is_double = [self.scores.0.ty().element(), self.values.0.ty().element(), element].contains(&b.f64());
        // The maximum starts finite, so that scores of -∞ give weights of 0 and not NaN.
        let (wide, lowest) = if is_double { (b.f64(), f64::MIN) } else { (b.f32(), f32::MIN.into()) };
        let rank = self.sizes.len();
        let start = |value| (b.splat(b.float_of(wide, value).value, &self.sizes), AffineMap::select(rank + 1, 0..rank));
        let generic = Generic {
            loops: [vec![Loop::Parallel; rank], vec![Loop::Reduction]].concat(),
            inputs: vec![self.scores, self.values],
            outputs: [lowest, 0.0, 0.0].map(start).into(),
        };
        let results = generic.build(b, |inputs, so_far| {
            let [score, value] = [0, 1].map(|at| b.scalar(inputs[at]).to(wide));
            let [maximum, total, sum] = [0, 1, 2].map(|at| b.scalar(so_far[at]));
            let next = maximum.call("arith.maximumf", &[score.value]);
            let (fade, weight) = ((maximum - next).exp(), (score - next).exp());
            vec![next.value, total.fma(fade, weight).value, sum.fma(fade, weight * value).value]
        });
        results[0].producer().expect("a generic's result").set_attr(MARK, b.unit_attr());
        b.map(&results[1..], element, |x| {
            let mean = b.scalar(x[1]) / x[0];
            self.is_empty.map_or(mean, |is_empty| b.scalar(is_empty).select(b.scalar(x[1]), mean)).to(element).value
        })
    }
}
