//! Fourier transforms over the last dimensions, one dimension at a time.

mod batched;
mod single;
mod stockham;

use crate::{Argument, ForEach, Output, real_part};
use batched::Batched;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rustfft::{FftNum, num_traits::Float};
use single::Single;
use std::{
    any::Any,
    sync::{Arc, Mutex},
};
use tenon_module::{ElementKind, ElementType};

pub(crate) struct Transform {
    kind: Kind,
    rank: usize,
    /// The last call's [`Plan`].
    plan: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Forward,
    Inverse,
    FromReal,
    ToReal,
}

/// For each dimension, the way to take many lines if its length has one, and the way to take
/// any.
struct Plan<T> {
    lengths: Vec<usize>,
    dimensions: Vec<(Option<Batched<T>>, Single<T>)>,
}

/// `f32` or `f64`.
trait Real: FftNum + Float + Pod {}

impl<T: FftNum + Float + Pod> Real for T {}

impl Kind {
    fn is_forward(self) -> bool {
        matches!(self, Self::Forward | Self::FromReal)
    }

    /// What it does along any dimension but the last.
    fn complex(self) -> Self {
        if self.is_forward() {
            Self::Forward
        } else {
            Self::Inverse
        }
    }

    /// The real numbers in a line of the input and of the output, for a signal of this `length`.
    fn line_sizes(self, length: usize) -> [usize; 2] {
        let half_spectrum = 2 * (length / 2 + 1);
        match self {
            Self::Forward | Self::Inverse => [2 * length; 2],
            Self::FromReal => [length, half_spectrum],
            Self::ToReal => [half_spectrum, length],
        }
    }
}

impl Transform {
    pub(crate) fn new(name: &str, parameters: &[i64]) -> Option<Self> {
        let kind = match name {
            "fft" => Kind::Forward,
            "ifft" => Kind::Inverse,
            "rfft" => Kind::FromReal,
            "irfft" => Kind::ToReal,
            _ => return None,
        };
        let &[rank @ 1..=i64::MAX] = parameters else {
            return None;
        };
        Some(Self {
            kind,
            rank: rank as usize,
            plan: Mutex::default(),
        })
    }

    /// `None` if the tensors do not fit.
    pub(crate) fn call(
        &self,
        arguments: &[Argument],
        results: &mut [Output],
        for_each: ForEach,
    ) -> Option<()> {
        let ([input], [output]) = (arguments, results) else {
            return None;
        };
        let (from, to) = ((input.element, input.shape), (output.element, output.shape));
        let ((signal, shape), (spectrum, spectrum_shape)) = if self.kind == Kind::ToReal {
            (to, from)
        } else {
            (from, to)
        };
        let (real, (&length, leading)) = (
            matches!(self.kind, Kind::FromReal | Kind::ToReal),
            shape.split_last()?,
        );
        let bins = if real && length > 0 {
            length / 2 + 1
        } else {
            length
        };
        let fits = spectrum.kind() == ElementKind::Complex
            && signal == if real { real_part(spectrum) } else { spectrum }
            && spectrum_shape.split_last() == Some((&bins, leading));
        let lengths = &shape[shape.len().checked_sub(self.rank).filter(|_| fits)?..];
        match spectrum {
            _ if output.bytes.is_empty() => {}
            ElementType::ComplexF32 => {
                self.run::<f32>(lengths, input.bytes, output.bytes, for_each)
            }
            _ => self.run::<f64>(lengths, input.bytes, output.bytes, for_each),
        }
        Some(())
    }

    /// Generously: two copies of the spectrum to turn its leading dimensions, and for each length
    /// the tables and the scratch of Bluestein's method, which pads a line to as much as four times
    /// its length.
    pub(crate) fn workspace_bytes(&self, input: &Argument, output: &Output) -> usize {
        let (spectrum, element) = (
            input.bytes.len().max(output.bytes.len()),
            2 * real_part(input.element).bytes(),
        );
        let sizes = input
            .shape
            .iter()
            .zip(output.shape)
            .rev()
            .take(self.rank)
            .map(|(&a, &b)| a.max(b) as usize);
        let tables = sizes
            .map(|size| size.saturating_mul(element * if size.is_power_of_two() { 4 } else { 16 }));
        tables.fold(
            if self.rank > 1 { 2 * spectrum } else { 0 },
            usize::saturating_add,
        )
    }

    fn run<T: Real>(&self, lengths: &[u64], input: &[u8], output: &mut [u8], for_each: ForEach) {
        let plan = self.plan::<T>(lengths);
        let (input, output) = (cast_slice(input), cast_slice_mut(output));
        let [input_size, output_size] = self.kind.line_sizes(plan.lengths[self.rank - 1]);
        let divisor = (!self.kind.is_forward())
            .then(|| T::from_u64(lengths.iter().product()))
            .flatten();
        let lines = input.len() / input_size;
        if self.kind == Kind::ToReal && self.rank > 1 {
            let mut copy = input.to_vec();
            plan.transform_leading(&mut copy, input_size, for_each);
            plan.transform_last(lines, &copy, output, divisor, for_each);
        } else {
            plan.transform_last(lines, input, output, divisor, for_each);
            plan.transform_leading(output, output_size, for_each);
        }
    }

    fn plan<T: Real>(&self, lengths: &[u64]) -> Arc<Plan<T>> {
        let lengths = lengths.iter().map(|&length| length as usize);
        // Nothing waits for the lock, which a `fork` may have left taken.
        let kept = self
            .plan
            .try_lock()
            .ok()
            .and_then(|kept| kept.clone()?.downcast::<Plan<T>>().ok());
        kept.filter(|plan| lengths.clone().eq(plan.lengths.iter().copied()))
            .unwrap_or_else(|| {
                let plan = Arc::new(Plan::new(self.kind, lengths.collect()));
                if let Ok(mut kept) = self.plan.try_lock() {
                    *kept = Some(plan.clone());
                }
                plan
            })
    }
}

impl<T: Real> Plan<T> {
    fn new(kind: Kind, lengths: Vec<usize>) -> Self {
        let dimensions = lengths.iter().enumerate().map(|(at, &length)| {
            let is_last = at + 1 == lengths.len();
            let kind = if is_last { kind } else { kind.complex() };
            (Batched::new(kind, length), Single::new(kind, length))
        });
        Self {
            dimensions: dimensions.collect(),
            lengths,
        }
    }

    fn transform_last(
        &self,
        lines: usize,
        input: &[T],
        output: &mut [T],
        divisor: Option<T>,
        for_each: ForEach,
    ) {
        match &self.dimensions[self.lengths.len() - 1] {
            (Some(batched), _) if batched.suits_rows(lines) => {
                batched.rows(input, output, divisor, for_each);
            }
            (_, single) => single.rows(input, output, divisor, for_each),
        }
    }

    /// `data` is complex, and its last dimension has `stride` real numbers.
    fn transform_leading(&self, data: &mut [T], mut stride: usize, for_each: ForEach) {
        for (ways, length) in self.dimensions.iter().zip(&self.lengths).rev().skip(1) {
            match ways {
                (Some(batched), _) if batched.suits_columns(stride / 2) => {
                    batched.columns(data, stride, for_each);
                }
                (_, single) => single.columns(cast_slice_mut(data), stride / 2, for_each),
            }
            stride *= length;
        }
    }
}
