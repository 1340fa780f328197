//! Complex forward FFTs of lines, of any length.
//!
//! - A line that fits workgroup memory takes one launch of `stockham` passes.
//! - A longer one is a matrix, whose columns and then rows are transformed.
//! - One with a large prime factor is a convolution with a chirp (Bluestein), through transforms of
//!   a power of two.

use super::butterfly::radices;
use super::number::{Number, Tensor, conjugate, constant, each, times};
use super::roots::Roots;
use super::stockham;
use crate::sizes::{round_down, round_up};
use crate::stages::Stages;
use crate::thread::{choose, clamp, extents, wide};
use tenon_codegen::formula::{Formula, Rewrite, Store};
use tenon_index::{Index, Var};
use tenon_mlir::Type;

/// The numbers that a thread holds between two passes: one butterfly of the largest even radix.
const NUMBERS_PER_THREAD: i64 = 8;

/// Lines, each of which is transformed.
#[derive(Clone)]
pub struct Lines {
    pub lines: Vec<Var>,
    /// Whether neighbouring lines lie side by side in memory.
    pub is_across: bool,
    pub position: Var,
    /// The number at `position`.
    pub input: Number,
    pub frequency: Var,
    /// Slots for the result at `frequency`, and what is stored for it.
    pub results: Number,
    pub stores: Vec<Store>,
}

impl Lines {
    pub fn transform(&self, s: &mut Stages, roots: &mut Roots) {
        let len = self.position.extent().constant();
        let number_bytes = 2 * roots.part.bytes() as i64;
        let capacity =
            round_down(s.gpu.shared_bytes / number_bytes).min(NUMBERS_PER_THREAD * s.threads());
        let Some(radices) = radices(len) else {
            s.explain("why", || {
                format!("{len} has a large prime factor, so it takes Bluestein's convolution")
            });
            return self.by_chirp(s, roots);
        };
        if len <= capacity {
            s.explain("schedule", || {
                format!("FFT of {len}, in passes of radix {radices:?}")
            });
            return stockham::build(s, self, roots, &radices, capacity);
        }
        // The matrix is about square, and a column fits a workgroup.
        let mut rows = 1;
        for radix in radices.into_iter().rev() {
            if rows * radix <= capacity && rows * rows < len {
                rows *= radix;
            }
        }
        s.explain("why", || {
            format!("{len} numbers do not fit a workgroup, so they are a matrix of {rows} rows")
        });
        self.as_matrix(s, roots, rows);
    }

    /// A buffer with `len` numbers for each line.
    fn scratch(&self, s: &mut Stages, part: Type, len: i64) -> Tensor {
        Tensor::scratch(
            s,
            part,
            2,
            [extents(&self.lines), vec![len.into()]].concat(),
        )
    }

    /// The place of one of those.
    fn place(&self, position: Index) -> Vec<Index> {
        self.lines
            .iter()
            .map(Var::index)
            .chain([position])
            .collect()
    }

    /// With `n = row * columns + column` and `k = high * rows + low`, the sum over `n` is one over
    /// the row, a twiddle factor for `low * column`, and one over the column.
    fn as_matrix(&self, s: &mut Stages, roots: &mut Roots, rows: i64) {
        let len = self.position.extent().constant();
        let columns = len / rows;
        let [row, low, column, high] =
            [rows, rows, columns, columns].map(|extent| s.f.space.counter(extent));
        let middle = self.scratch(s, roots.part, len);
        let place = self.place(&column * rows + &low);
        let lines_and = |counter: &Var| [&self.lines[..], std::slice::from_ref(counter)].concat();

        let input = Rewrite::of(&[(self.position.clone(), &row * columns + &column)])
            .terms(&mut s.f, &self.input);
        let twiddle = roots.at(&mut s.f, s.gpu, &low * &column, len);
        let down_columns = Self {
            lines: lines_and(&column),
            is_across: true,
            position: row,
            input,
            frequency: low.clone(),
            results: self.results.clone(),
            stores: middle.stores(&place, &times(&mut s.f, s.gpu, &self.results, &twiddle)),
        };
        down_columns.transform(s, roots);

        let stores = Rewrite::of(&[(self.frequency.clone(), &high * rows + &low)])
            .stores(&mut s.f, &self.stores);
        let along_rows = Self {
            lines: lines_and(&low),
            is_across: true,
            position: column,
            input: middle.load(&mut s.f, &place),
            frequency: high,
            results: self.results.clone(),
            stores,
        };
        along_rows.transform(s, roots);
    }

    /// `n k = (n² + k² - (k - n)²) / 2`, so the transform is a product with a chirp, a convolution
    /// with its conjugate, and another such product.
    fn by_chirp(&self, s: &mut Stages, roots: &mut Roots) {
        let (gpu, part) = (s.gpu, roots.part);
        let len = self.position.extent().constant();
        let padded_len = round_up(2 * len - 1);
        let position = s.f.space.counter(padded_len);
        let frequency = s.f.space.counter(padded_len);
        let filter = Tensor::scratch(s, part, 2, vec![padded_len.into()]);
        let spectrum = self.scratch(s, part, padded_len);
        let padded = |lines: &[Var], input, stores| Self {
            lines: lines.to_vec(),
            is_across: false,
            position: position.clone(),
            input,
            frequency: frequency.clone(),
            results: self.results.clone(),
            stores,
        };
        let f = &mut s.f;
        let mut chirp =
            |f: &mut Formula, n: &Index| roots.at(f, gpu, (n * n).div_mod(2 * len).1, 2 * len);
        let zero = constant(f, part, 2, 0.0);
        let scale = constant(f, part, 1, 1.0 / padded_len as f64);

        // The filter's spectrum, which also takes the scale of the way back.
        let distance = f.min(position.index(), Index::from(padded_len) - &position);
        let tap = chirp(f, &distance);
        let has_tap = f.within(distance, len.into());
        let tap = conjugate(f, &tap);
        let tap = choose(f, has_tap, &tap, &zero);
        let scaled = each(f, "arith.mulf", &self.results, &scale);
        let of_filter = padded(&[], tap, filter.stores(&[frequency.index()], &scaled));

        // The spectrum of each line times the chirp, times that of the filter.
        let (clamped, has_input) = clamp(f, position.index(), &len.into());
        let factor = chirp(f, &clamped);
        let input = Rewrite::of(&[(self.position.clone(), clamped)]).terms(f, &self.input);
        let input = times(f, gpu, &input, &factor);
        let input = choose(f, has_input, &input, &zero);
        let response = filter.load(f, &[frequency.index()]);
        let filtered = times(f, gpu, &self.results, &response);
        let stores = spectrum.stores(&self.place(frequency.index()), &filtered);
        let forward = padded(&self.lines, input, stores);

        // The way back is a forward transform with both parts exchanged.
        let mut exchanged = spectrum.load(f, &self.place(position.index()));
        exchanged.reverse();
        let (clamped, has_result) = clamp(f, frequency.index(), &len.into());
        let factor = chirp(f, &clamped);
        let result = times(f, gpu, &[self.results[1], self.results[0]], &factor);
        let stores = Rewrite::of(&[(self.frequency.clone(), clamped)])
            .replacing(&self.results, &result)
            .stores(f, &self.stores);
        let backward = padded(&self.lines, exchanged, wide::only_if(f, has_result, stores));

        for lines in [of_filter, forward, backward] {
            lines.transform(s, roots);
        }
    }
}
