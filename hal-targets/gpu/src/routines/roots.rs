//! The roots of unity that an FFT multiplies by, its *twiddle factors*. They are computed in double
//! precision when compiling, and reach the kernel as a constant table.

use super::number::{Number, Tensor, times};
use crate::Gpu;
use crate::sizes::{div_ceil, round_up};
use std::f64::consts::TAU;
use tenon_codegen::formula::{Buffer, Formula};
use tenon_index::Index;
use tenon_mlir::{Dense, Map, Type};

/// More roots than this are products from two tables, which keeps the module small.
const MAX_TABLE_LEN: i64 = 4096;
/// The table's length is known only once all stages are built. It is far below this, which still
/// lets addresses have 32 bits.
const TABLE_LEN_BOUND: i64 = 1 << 29;

/// `exp(-2πi power / order)`, exact where it lies on an axis.
pub fn root(power: i64, order: i64) -> [f64; 2] {
    let quarter_turns = (8 * power + order) / (2 * order);
    let remaining_angle = TAU * (4 * power - quarter_turns * order) as f64 / (4 * order) as f64;
    let (sine, cosine) = remaining_angle.sin_cos();
    match quarter_turns % 4 {
        0 => [cosine, -sine],
        1 => [-sine, -cosine],
        2 => [-cosine, sine],
        _ => [sine, cosine],
    }
}

/// The powers `0, step, 2 * step, ...` of the root of an `order`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Powers {
    pub order: i64,
    pub step: i64,
    pub count: i64,
}

/// The table, as it is being filled.
pub struct Roots {
    /// The type of a real or an imaginary part.
    pub part: Type,
    tensor: Tensor,
    values: Vec<f64>,
    starts: Map<Powers, i64>,
}

impl Roots {
    /// It is the formula's next binding.
    pub fn new(f: &mut Formula, part: Type) -> Self {
        f.buffers.push(Buffer {
            element: part,
            len: (2 * TABLE_LEN_BOUND).into(),
            offset: None,
        });
        Self {
            part,
            tensor: Tensor {
                buffer: f.buffers.len() - 1,
                parts: 2,
                sizes: vec![TABLE_LEN_BOUND.into()],
            },
            values: vec![1.0, 0.0],
            starts: Map::default(),
        }
    }

    /// `exp(-2πi power / order)`, for a power below the order.
    pub fn at(&mut self, f: &mut Formula, gpu: Gpu, power: Index, order: i64) -> Number {
        let powers = |step, count| Powers { order, step, count };
        if order <= MAX_TABLE_LEN {
            return self.load(f, power, powers(1, order));
        }
        let step = round_up(order.isqrt());
        let (high, low) = power.div_mod(step);
        let coarse = self.load(f, high, powers(step, div_ceil(order, step)));
        let fine = self.load(f, low, powers(1, step));
        times(f, gpu, &coarse, &fine)
    }

    /// One of some powers. They lie side by side, so neighbouring threads read together.
    pub fn load(&mut self, f: &mut Formula, number: Index, powers: Powers) -> Number {
        let Powers { order, step, count } = powers;
        let start = *self.starts.entry(powers).or_insert_with(|| {
            let start = self.values.len() as i64 / 2;
            self.values
                .extend((0..count).flat_map(|number| root(number * step, order)));
            start
        });
        self.tensor.load(f, &[number + start])
    }

    pub fn table(self) -> Dense {
        let values = self.values.iter();
        let bytes: Vec<_> = match self.part.bytes() {
            4 => values
                .flat_map(|&value| (value as f32).to_le_bytes())
                .collect(),
            _ => values.flat_map(|value| value.to_le_bytes()).collect(),
        };
        Dense::from_bytes(self.part.static_tensor(&[self.values.len() as i64]), &bytes)
    }
}
