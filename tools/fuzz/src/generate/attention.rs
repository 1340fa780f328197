//! The rule for attention, with the masks whose hidden keys a kernel skips.

use super::reduction::useful;
use super::{Generator, I32};
use crate::tensor::{Element, Range, Tensor};

const MINUS_INFINITY: &str = "0xFF800000";

/// softmax(x kᵀ / 8) v, with a bias, masks or neither.
pub fn attention(g: &mut Generator, x: &Tensor) -> Option<Tensor> {
    let shape = [&[1, 2][..], &[9, 16, 17, 33, 40, 97], &[4, 8, 13]].map(|sizes| g.one_size_of(sizes));
    let suits = x.rank() >= 2 && x.element == Element::F32 && (x.shape[x.rank() - 2] >= 8 || g.one_in(4));
    let x = &if suits { x.clone() } else { g.operand(&shape, Element::F32) };
    let rows = x.rank() - 2;
    let (batch, heads) = ((0..rows).collect::<Vec<_>>(), x.shape[..rows].iter().product::<usize>());
    let keys = match g.below(4) {
        0 => g.size_beside(heads * x.shape[rows].max(x.shape[rows + 1])),
        1 => x.shape[rows],
        _ => g.one_size_of(&[8, 13, 24, 65, 144, 150, 257]),
    };
    let width = if g.one_in(4) { g.size_beside(heads * keys) } else { g.one_size_of(&[4, 5, 8, 17]) };
    if keys == 0 || heads * x.shape[rows] * keys > 500_000 {
        return None;
    }
    let [k, v] =
        [x.shape[rows + 1], width].map(|last| g.operand(&[&x.shape[..rows], &[keys, last]].concat(), x.element));
    let range = useful(x.range.times(k.range).summed(x.element, x.shape[rows + 1]))?;
    Some(g.together(|g| {
        let scores = g.dot([(x, &batch, &[rows + 1]), (&k, &batch, &[rows + 1])], x.element, range);
        let scale = g.constant(&scores.shape, x.element, "0.125", 1);
        let mut scores = g.map("multiply", &[&scores, &scale], range);
        if g.one_in(4) {
            let bias = g.input(&scores.shape, x.element);
            scores = g.map("add", &[&scores, &bias], range.plus(bias.range).rounded(x.element, 1));
        }
        for _ in 0..g.pick(&[0, 1, 1, 1, 2]) {
            scores = g.masked(&scores);
        }
        let weights = g.softmax(&scores, rows + 1);
        // The weights sum to one, and their errors are relative.
        let range = weights.range.times(v.range).rounded(x.element, keys + 1);
        g.dot([(&weights, &batch, &[rows + 1]), (&v, &batch, &[rows])], x.element, range)
    }))
}

impl Generator {
    /// Scores of which some are replaced by a very low number, or have one added.
    fn masked(&mut self, scores: &Tensor) -> Tensor {
        let (shape, rank) = (&scores.shape, scores.rank());
        let [query, key] = [rank - 2, rank - 1].map(|dim| self.iota(shape, dim));
        let (is_causal, is_inverted) = (self.one_in(3), self.one_in(4));
        // Under any but the causal mask, a query may see no key at all.
        let last = match self.below(3) {
            _ if is_causal => query,
            0 => {
                let shift = self.pick(&[-20, -3, 5, 80]);
                let shift = self.splat(shape, I32, shift);
                self.map("add", &[&query, &shift], Range::default())
            }
            kind => {
                let dims: Vec<_> = (0..rank - kind).collect();
                let lengths = self.input(&shape[..rank - kind], I32);
                self.broadcast(&lengths, shape, &dims)
            }
        };
        let condition = self.compare(if is_inverted { "GT" } else { "LE" }, &key, &last);
        // An added number must absorb a score, or leave it as it is, however that was rounded. Two may not overflow.
        let (is_added, lowest) = match is_causal {
            true => self.pick(&[(true, MINUS_INFINITY), (false, MINUS_INFINITY), (false, "-3.0e38"), (true, "-1.0e9")]),
            false => self.pick(&[(true, "-1.0e38"), (false, "-1.0e38"), (false, "-1.0e9"), (false, "-1.0e4")]),
        };
        let hidden = self.constant(shape, scores.element, lowest, 0);
        let shown = if is_added { self.splat(shape, scores.element, 0) } else { scores.clone() };
        let [then, otherwise] = if is_inverted { [&hidden, &shown] } else { [&shown, &hidden] };
        let chosen = self.map("select", &[&condition, then, otherwise], scores.range);
        if is_added { self.map("add", &[scores, &chosen], scores.range) } else { chosen }
    }
}
