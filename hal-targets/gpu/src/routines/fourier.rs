//! The four Fourier transforms of a tensor, as complex forward transforms of lines, a dimension at
//! a time.

use super::fft::Lines;
use super::number::{Tensor, conjugate, constant, each};
use super::roots::Roots;
use crate::stages::Stages;
use crate::thread::{choose, wide};
use tenon_codegen::formula::Term;
use tenon_index::{Index, Var, product};
use tenon_mlir::Type;

pub struct Transform {
    is_inverse: bool,
    /// The lengths of the transformed dimensions, on the real side if there is one.
    lengths: Vec<i64>,
}

impl Transform {
    /// There is none unless the types fit and the lengths are static.
    pub fn read(name: &str, dims: i64, from: Type, to: Type) -> Option<Self> {
        let (is_inverse, complex) = match name {
            "fft" => (false, [true, true]),
            "ifft" => (true, [true, true]),
            "rfft" => (false, [false, true]),
            "irfft" => (true, [true, false]),
            _ => return None,
        };
        let first = from
            .rank()
            .checked_sub(usize::try_from(dims).ok().filter(|&dims| dims > 0)?)?;
        let sizes = |ty: Type| {
            ty.shape()
                .get(first..)?
                .iter()
                .copied()
                .collect::<Option<Vec<_>>>()
        };
        let (signal, spectrum) = if is_inverse {
            (sizes(to)?, sizes(from)?)
        } else {
            (sizes(from)?, sizes(to)?)
        };
        let mut expected = signal.clone();
        if let Some(last) = expected
            .last_mut()
            .filter(|last| complex != [true; 2] && **last > 0)
        {
            *last = *last / 2 + 1;
        }
        let has_types = [from, to].map(|ty| ty.element().is_complex()) == complex
            && from.element().real() == to.element().real();
        (has_types && spectrum == expected).then_some(Self {
            is_inverse,
            lengths: signal,
        })
    }

    pub fn build(&self, s: &mut Stages, roots: &mut Roots, from: &Tensor, to: &Tensor) {
        let (rank, part) = (self.lengths.len(), from.part(&s.f));
        let (mut from, to) = (from.batched(rank), to.batched(rank));
        if product(&to.sizes).is(0) {
            return;
        }
        // The real side's dimension is the first that is transformed, or else the last.
        let order: Vec<_> = if self.is_inverse {
            (1..=rank).collect()
        } else {
            (1..=rank).rev().collect()
        };
        let spectrum = if self.is_inverse {
            from.sizes.clone()
        } else {
            to.sizes.clone()
        };
        for (turn, &dim) in order.iter().enumerate() {
            let next = if turn + 1 == rank {
                to.clone()
            } else {
                Tensor::scratch(s, part, 2, spectrum.clone())
            };
            self.along(s, &from, &next, dim).transform(s, roots);
            from = next;
        }
    }

    /// An inverse transform is a forward one with both parts exchanged, before and after.
    fn along(&self, s: &mut Stages, from: &Tensor, to: &Tensor, dim: usize) -> Lines {
        let f = &mut s.f;
        let len = self.lengths[dim - 1];
        let part = from.part(f);
        let position = f.space.counter(len);
        let frequency = f.space.counter(len);
        let lines: Vec<_> = (0..from.sizes.len())
            .filter(|&other| other != dim)
            .map(|other| f.space.counter(&from.sizes[other]))
            .collect();
        let place = |at: Index| {
            let mut place: Vec<_> = lines.iter().map(Var::index).collect();
            place.insert(dim, at);
            place
        };

        let zero = constant(f, part, 1, 0.0)[0];
        let mut input = if to.parts == 1 {
            // The other half of a real signal's spectrum is the conjugate, and where both meet it
            // is real.
            let is_given = f.within(position.index(), from.sizes[dim].clone());
            let source = f.min(position.index(), Index::from(len) - &position);
            let given = from.load(f, &place(source));
            let mirrored = conjugate(f, &given);
            let is_real = f.equal(&(&position * 2).div_mod(len).1, 0);
            let number = choose(f, is_given, &given, &mirrored);
            vec![number[0], f.select(is_real, zero, number[1])]
        } else {
            from.load(f, &place(position.index()))
        };
        input.resize(2, zero);

        let results: Vec<Term> = (0..2).map(|_| f.slot(part)).collect();
        let mut output = results.clone();
        if self.is_inverse {
            input.reverse();
            let scale = constant(f, part, 1, 1.0 / len as f64);
            output = each(f, "arith.mulf", &[results[1], results[0]], &scale);
        }
        let is_kept = f.within(frequency.index(), to.sizes[dim].clone());
        let stores = wide::only_if(f, is_kept, to.stores(&place(frequency.index()), &output));
        Lines {
            is_across: dim < self.lengths.len(),
            lines,
            position,
            input,
            frequency,
            results,
            stores,
        }
    }
}
