//! Real and complex numbers as one term or two, and tensors of them.

use crate::Gpu;
use crate::stages::Stages;
use tenon_codegen::formula::{Access, Formula, Reduction, Store, Term};
use tenon_index::{Index, Var, flatten, product};
use tenon_mlir::Type;

/// A real part, and an imaginary one if it is complex.
pub type Number = Vec<Term>;

/// A buffer of numbers, in row-major order.
#[derive(Clone)]
pub struct Tensor {
    pub buffer: usize,
    /// 1 for real numbers, and 2 for complex ones.
    pub parts: usize,
    pub sizes: Vec<Index>,
}

impl Tensor {
    pub fn scratch(s: &mut Stages, part: Type, parts: usize, sizes: Vec<Index>) -> Self {
        Self {
            buffer: s.scratch(part, product(&sizes) * parts as i64),
            parts,
            sizes,
        }
    }

    /// The same with all but its last `rank` dimensions as one.
    pub fn batched(&self, rank: usize) -> Self {
        let (batch, kept) = self.sizes.split_at(self.sizes.len() - rank);
        Self {
            sizes: [&[product(batch)], kept].concat(),
            ..*self
        }
    }

    pub fn part(&self, f: &Formula) -> Type {
        f.buffers[self.buffer].element
    }

    pub fn load(&self, f: &mut Formula, index: &[Index]) -> Number {
        self.load_if(f, Term::TRUE, index)
    }

    /// Where `guard` is false, the index may be anything, and so may the number.
    pub fn load_if(&self, f: &mut Formula, guard: Term, index: &[Index]) -> Number {
        self.places(index)
            .map(|access| f.load(Access { guard, ..access }))
            .collect()
    }

    /// A real tensor takes the real part.
    pub fn stores(&self, index: &[Index], number: &[Term]) -> Vec<Store> {
        self.places(index)
            .zip(number)
            .map(|(to, &value)| Store { to, value })
            .collect()
    }

    fn places(&self, index: &[Index]) -> impl Iterator<Item = Access> {
        let first = flatten(index, &self.sizes) * self.parts as i64;
        (0..self.parts as i64).map(move |part| Access::new(self.buffer, &first + part))
    }
}

/// A real constant, with as many `parts` as it needs.
pub fn constant(f: &mut Formula, part: Type, parts: usize, value: f64) -> Number {
    [value, 0.0][..parts]
        .iter()
        .map(|&value| f.constant(part.float_attr(value)))
        .collect()
}

/// An op of `arith` on each part.
pub fn each(f: &mut Formula, name: &'static str, x: &[Term], y: &[Term]) -> Number {
    x.iter()
        .zip(y.iter().cycle())
        .map(|(&x, &y)| f.call(name, vec![x, y]))
        .collect()
}

pub fn negated(f: &mut Formula, x: &[Term]) -> Number {
    x.iter()
        .map(|&part| f.call("arith.negf", vec![part]))
        .collect()
}

pub fn conjugate(f: &mut Formula, x: &[Term]) -> Number {
    [&x[..1], &negated(f, &x[1..])].concat()
}

pub fn times(f: &mut Formula, gpu: Gpu, x: &[Term], y: &[Term]) -> Number {
    let first = each(f, "arith.mulf", x, &y[..1]);
    imaginary_products(f, gpu, x, y, first)
}

/// `sum + x * y`.
pub fn plus_product(f: &mut Formula, gpu: Gpu, sum: &[Term], x: &[Term], y: &[Term]) -> Number {
    let first = x
        .iter()
        .zip(sum)
        .map(|(&part, &sum)| f.multiply_add(gpu.fused_multiply_add, [part, y[0], sum]))
        .collect();
    imaginary_products(f, gpu, x, y, first)
}

/// Adds the product of `x` with the imaginary part of `y`.
fn imaginary_products(f: &mut Formula, gpu: Gpu, x: &[Term], y: &[Term], sum: Number) -> Number {
    let (&[real, imaginary], &[_, factor]) = (x, y) else {
        return sum;
    };
    let turned = [negated(f, &[imaginary])[0], real];
    turned
        .into_iter()
        .zip(sum)
        .map(|(part, sum)| f.multiply_add(gpu.fused_multiply_add, [part, factor, sum]))
        .collect()
}

pub fn quotient(f: &mut Formula, gpu: Gpu, x: &[Term], y: &[Term]) -> Number {
    if y.len() == 1 {
        return each(f, "arith.divf", x, y);
    }
    // The divisor is scaled first, so that its square neither overflows nor vanishes.
    let magnitudes = y
        .iter()
        .map(|&part| f.call("math.absf", vec![part]))
        .collect();
    let scale = [f.call("arith.maximumf", magnitudes)];
    let scaled = each(f, "arith.divf", y, &scale);
    let conjugated = conjugate(f, &scaled);
    let [numerator, denominator] = [x, y].map(|number| times(f, gpu, number, &conjugated));
    each(f, "arith.divf", &numerator, &denominator[..1])
}

/// `start` less the sum of `x * y` along `depth`, as a reduction.
pub fn less_products(
    f: &mut Formula,
    gpu: Gpu,
    start: Number,
    depth: Var,
    x: &[Term],
    y: &[Term],
) -> Number {
    let accumulators: Vec<_> = start.iter().map(|&part| f.slot(f.ty(part))).collect();
    let x = negated(f, x);
    let product = times(f, gpu, &x, y);
    let next = each(f, "arith.addf", &accumulators, &product);
    f.reduce(Reduction {
        counters: vec![depth],
        accumulators,
        inits: start,
        next,
    })
}
