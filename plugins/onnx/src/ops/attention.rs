//! Attention, and the rotation of queries and keys by their positions.

use super::activation::softmax_of;
use super::prelude::*;

/// Attention on tensors of the shape `[batch, heads, length, features]`. Several heads of queries
/// may share one of keys and values.
pub struct Attention<'g> {
    pub queries: Tensor<'g>,
    pub keys: Tensor<'g>,
    pub values: Tensor<'g>,
    /// By default, the inverse of the root of the number of features.
    pub scale: Option<f64>,
    /// Scores are squashed to within this, unless it is zero.
    pub cap: f64,
    /// Added to the scores.
    pub bias: Option<Tensor<'g>>,
    /// Which keys each query sees. One that sees none gives zeros.
    pub visible: Option<Tensor<'g>>,
    /// A score for each head that takes part in the softmax and has no value.
    pub sink: Option<Tensor<'g>>,
}

impl<'g> Attention<'g> {
    pub fn new([queries, keys, values]: [Tensor<'g>; 3]) -> Self {
        Self {
            queries,
            keys,
            values,
            scale: None,
            cap: 0.0,
            bias: None,
            visible: None,
            sink: None,
        }
    }

    pub fn restrict(&mut self, visible: Tensor<'g>) {
        self.visible = Some(self.visible.map_or(visible, |earlier| earlier & visible));
    }

    pub fn add_bias(&mut self, bias: Tensor<'g>) {
        self.bias = Some(
            self.bias
                .map_or(bias.widened(), |earlier| earlier + bias.widened()),
        );
    }

    /// How far each key is behind each query, when the first query is at `offset`.
    pub fn distances(&self, offset: Tensor<'g>) -> Tensor<'g> {
        self.queries.positions(2) + offset - self.keys.builder().iota(self.keys.size(2))
    }

    /// The result, and the scores: as they are, capped, masked, and after the softmax.
    pub fn compute(&self) -> (Tensor<'g>, [Tensor<'g>; 4]) {
        let (element, heads) = (self.queries.element(), self.keys.size(1));
        self.values.size(1).agree(heads);
        let product = |left: Tensor<'g>, right: Tensor<'g>, depth: usize| {
            let (grouped, right) = (left.split(1, heads), right.to(left.element()));
            grouped
                .dot(right, &[[0, 0], [1, 1]], &[[4, depth]], left.element())
                .merge(1..3)
        };
        let raw = product(self.queries.widened(), self.keys, 3);
        let raw = raw
            * self
                .scale
                .map_or(1.0 / raw.like(self.queries.size(3)).sqrt(), |it| {
                    raw.like(it)
                });
        let capped = if self.cap > 0.0 {
            (raw / self.cap).tanh() * self.cap
        } else {
            raw
        };

        let fitted = |x: Tensor<'g>| x.broadcast_to(&raw.shape());
        let (mut masked, mut counts) = (capped, raw.builder().scalar(I1, 1.0));
        if let Some(bias) = self.bias {
            (masked, counts) = (
                masked + fitted(bias.to(raw.element())),
                bias.ne(-f64::INFINITY),
            );
        }
        if let Some(visible) = self.visible {
            (masked, counts) = (
                fitted(visible).select(masked, -f64::INFINITY),
                counts & visible,
            );
        }
        let weights = match self.sink {
            None => softmax_of(masked, &[3]),
            Some(sink) => {
                let sink = sink.to(raw.element()).along(1, 4);
                let greatest = masked.reduce_keeping(Combiner::Max, &[3]).max(sink);
                let weights = (masked - greatest).exp();
                weights / (weights.reduce_keeping(Combiner::Add, &[3]) + (sink - greatest).exp())
            }
        };
        // Rows with no key are cleared last, so that the compiler sees plain attention.
        let has_key = counts.along(4, 4).reduce_keeping(Combiner::Max, &[3]);
        let cleared = |x: Tensor<'g>| has_key.broadcast_to(&x.shape()).select(x, 0);
        let stages = [raw, capped, masked, cleared(weights)];
        (
            cleared(product(weights, self.values, 2)).to(element),
            stages.map(|scores| scores.to(element)),
        )
    }
}

/// From `[batch, length, heads * features]` to `[batch, heads, length, features]`.
pub fn split_heads(x: Tensor, heads: i64) -> Tensor {
    x.split(2, heads).move_axis(2, 1)
}

pub fn merge_heads(x: Tensor) -> Tensor {
    x.move_axis(1, 2).merge(2..4)
}

/// The keys or values of earlier calls, followed by the new ones.
pub fn after_past<'g>(past: Option<Tensor<'g>>, new: Tensor<'g>) -> Tensor<'g> {
    past.map_or(new, |past| Tensor::concat(&[past, new], 2))
}

pub fn attention<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let by_head = |position, heads| match n.ranked(position, 3..=4)? {
        x if x.rank() == 3 => Ok(split_heads(x, n.count(heads, None)?)),
        x => Ok(x),
    };
    let (queries, past) = (by_head(0, "q_num_heads")?, n.optional_ranked(4, 4..=4)?);
    let keys = after_past(past, by_head(1, "kv_num_heads")?);
    let values = after_past(n.optional_ranked(5, 4..=4)?, by_head(2, "kv_num_heads")?);
    let mut attention = Attention::new([queries, keys, values]);
    (attention.scale, attention.cap) = (n.real("scale"), n.real_or("softcap", 0.0));
    if n.element("softmax_precision")? == Some(F64) {
        attention.queries = queries.to(F64);
    }

    if let Some(mask) = n.optional_ranked(3, 1..=4)? {
        let (last, total) = (mask.rank() - 1, keys.size(2));
        mask.size(last)
            .require_at_most(total, "the mask is for {0} keys, and there are {1}");
        match mask.element() {
            I1 => attention.restrict(mask.resize_axis(last, total, 0)),
            _ => attention.add_bias(mask.resize_axis(last, total, -f64::INFINITY)),
        }
    }
    let mut offset = past.map_or(n.b.dim(0), |past| past.size(2)).to_tensor();
    if let Some(lengths) = n
        .optional_ranked(6, 1..=1)?
        .map(|it| it.to(I64).along(0, 4))
    {
        attention.restrict(n.b.iota(keys.size(2)).lt(lengths));
        offset = if past.is_some() {
            offset
        } else {
            lengths - queries.size(2)
        };
    }
    let distances = attention.distances(offset);
    let ahead = if n.flag("is_causal") {
        Some(0)
    } else {
        n.int("right_window_size")
    };
    if let Some(ahead @ 0..) = ahead {
        attention.restrict(distances.ge(-ahead));
    }
    if let Some(behind @ 0..) = n.int("left_window_size") {
        attention.restrict(distances.le(behind));
    }

    let (result, stages) = attention.compute();
    let Some(scores) = stages.get(n.int("qk_matmul_output_mode").unwrap_or(0) as usize) else {
        invalid!("'qk_matmul_output_mode' must be from 0 to 3");
    };
    let result = if n.input(0)?.rank() == 3 {
        merge_heads(result)
    } else {
        result
    };
    Ok(vec![
        result.to(queries.element()),
        keys,
        values,
        scores.to(queries.element()),
    ])
}

/// Turns pairs of the first features of `x`, `[batch, heads, length, features]`, by angles whose
/// cosines and sines are `[batch, length, pairs]`. A pair is neighbours, or half the features
/// apart.
pub fn rotate<'g>(x: Tensor<'g>, angles: [Tensor<'g>; 2], is_interleaved: bool) -> Tensor<'g> {
    let [cos, sin] = angles.map(|it| it.widened().unsqueeze(1));
    let width = cos.size(3) * 2;
    let pair_axis = if is_interleaved { 4 } else { 3 };
    x.widely(|x| {
        let turned = x.slice(3, 0, width);
        let pairs = if is_interleaved {
            turned.split_by(3, 2)
        } else {
            turned.split(3, 2)
        };
        let [first, second] = [0, 1].map(|at| pairs.at(pair_axis, at));
        let [cos, sin] = [cos, sin].map(|it| it.broadcast_to(&first.shape()));
        let pairs = Tensor::stack(
            &[first * cos - second * sin, first * sin + second * cos],
            pair_axis,
        );
        Tensor::concat(&[pairs.merge(3..5), x.slice(3, width, x.size(3))], 3)
    })
}

/// The rows of the tables of cosines and sines at these positions, `[batch, length]`.
pub fn angles_at<'g>(tables: [Tensor<'g>; 2], positions: Tensor<'g>) -> [Tensor<'g>; 2] {
    let rows = tables[1].size(0).agree(tables[0].size(0));
    positions.require_within(positions.builder().dim(0), rows);
    tables.map(|table| table.take(0, positions))
}

pub fn rotary_embedding<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let input = n.ranked(0, 3..=4)?;
    let x = if input.rank() == 3 {
        split_heads(input, n.count("num_heads", None)?)
    } else {
        input
    };
    let angles = match n.optional_ranked(3, 2..=2)? {
        Some(positions) => angles_at([n.ranked(1, 2..=2)?, n.ranked(2, 2..=2)?], positions),
        None => [n.ranked(1, 3..=3)?, n.ranked(2, 3..=3)?],
    };
    let width = n.int("rotary_embedding_dim").filter(|&width| width != 0);
    let pairs = width.map_or(x.size(3), |width| n.b.dim(width)).floor_div(2);
    let turned = rotate(
        x,
        angles.map(|it| it.slice(2, 0, pairs)),
        n.flag("interleaved"),
    );
    Ok(if input.rank() == 3 {
        merge_heads(turned)
    } else {
        turned
    })
}
