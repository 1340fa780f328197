//! ONNX Runtime's kinds of attention.

use super::fused::plus;
use crate::ops::attention::{Attention, after_past, angles_at, merge_heads, rotate, split_heads};
use crate::ops::indexing::write_slots;
use crate::ops::prelude::*;
use crate::ops::{quantized, slicing};

fn refuse_flags(n: &Node, names: &[&str]) -> Result<()> {
    match names.iter().find(|name| n.flag(name)) {
        Some(name) => unsupported!("'{name}' is not supported"),
        None => Ok(()),
    }
}

/// Attention with the node's `scale`, where 0 stands for the default.
fn scaled<'g>(n: &Node<'g>, tensors: [Tensor<'g>; 3]) -> Attention<'g> {
    let scale = n.real("scale").filter(|&scale| scale != 0.0);
    Attention {
        scale,
        ..Attention::new(tensors)
    }
}

/// Attention with a mask of padding and a bias from these inputs, and the node's `unidirectional`.
fn masked<'g>(
    n: &Node<'g>,
    tensors: [Tensor<'g>; 3],
    past: Dim<'g>,
    mask: usize,
    bias: Option<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    let (mut attention, [queries, keys, _]) = (scaled(n, tensors), tensors);
    if let Some(mask) = n.optional_ranked(mask, 1..=3)? {
        let (batch, positions) = (queries.size(0), n.b.iota(keys.size(2)));
        let is_visible = match mask.rank() {
            // The end of each sequence, and perhaps then its start.
            1 if mask.size(0) == batch * 2 && !batch.is(0) => {
                let [ends, starts] = mask.to(I64).chunks(0).map(|it| it.along(0, 4));
                positions.lt(ends) & positions.ge(starts)
            }
            1 => {
                mask.size(0).agree_or(
                    batch,
                    "a mask of {0} lengths is not supported for a batch of {1}",
                );
                positions.lt(mask.to(I64).along(0, 4))
            }
            2 => mask.gt(0).unsqueeze(1).unsqueeze(1),
            _ => mask.gt(0).unsqueeze(1),
        };
        let real = queries.widened();
        attention
            .add_bias(is_visible.select(real.like(0), n.real_or("mask_filter_value", -10000.0)));
    }
    bias.into_iter().for_each(|bias| attention.add_bias(bias));
    if n.flag("unidirectional") {
        // One query is the last of its sequence, wherever the keys come from.
        let (count, total) = (queries.size(2), keys.size(2));
        let offset = count.if_equal(1, total, past);
        let message = "with 'unidirectional', more new keys than queries are not supported";
        total.require_at_most(count.if_equal(1, total, past + count), message);
        attention.restrict(attention.distances(offset.to_tensor()).ge(0));
    }
    Ok(merge_heads(attention.compute().0))
}

/// Self-attention on the queries, keys and values in one tensor, with both pasts in one too.
fn packed<'g>(
    n: &Node<'g>,
    all: Tensor<'g>,
    mask: usize,
    past: usize,
    bias: Option<Tensor<'g>>,
) -> Result<Vec<Tensor<'g>>> {
    refuse_flags(n, &["do_rotary", "past_present_share_buffer"])?;
    let parts = match n.ints("qkv_hidden_sizes") {
        Some(sizes @ [_, _, _]) => slicing::parts(all, 2, &n.b.dims(sizes)),
        Some(_) => invalid!("'qkv_hidden_sizes' must have 3 entries"),
        None => all.chunks::<3>(2).into(),
    };
    let (heads, past) = (n.count("num_heads", None)?, n.optional_ranked(past, 5..=5)?);
    let [keys, values] = [0, 1].map(|at| {
        after_past(
            past.map(|it| it.at(0, at as i64)),
            split_heads(parts[1 + at], heads),
        )
    });
    let earlier = past.map_or(n.b.dim(0), |past| past.size(3));
    let mut results = vec![masked(
        n,
        [split_heads(parts[0], heads), keys, values],
        earlier,
        mask,
        bias,
    )?];
    results.extend(n.wants(1).then(|| Tensor::stack(&[keys, values], 0)));
    Ok(results)
}

pub fn attention<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let all = plus(
        n.ranked(0, 3..=3)?.matmul(n.ranked(1, 2..=2)?),
        n.optional(2),
    );
    packed(n, all, 3, 4, n.optional_ranked(5, 4..=4)?)
}

pub fn quantized<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let sums = quantized::product(
        [n.ranked(0, 3..=3)?, n.ranked(1, 2..=2)?],
        [n.optional(6), n.optional(7)],
    )?;
    let scale = n.scalar(3)? * n.ranked(4, 0..=1)?;
    packed(
        n,
        plus(sums.to(scale.element()) * scale, n.optional(2)),
        5,
        8,
        None,
    )
}

pub fn multi_head<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let (query, heads) = (n.input(0)?, n.count("num_heads", None)?);
    let unpack = |all: Tensor<'g>, at: i64| all.at(3, at).merge(2..4);
    let given = match (query.rank(), n.optional(1).map(Tensor::rank)) {
        (5, None) => [0, 1, 2].map(|at| unpack(query, at)),
        (3, Some(5)) => [query, unpack(n.input(1)?, 0), unpack(n.input(1)?, 1)],
        _ => [
            n.ranked(0, 3..=3)?,
            n.ranked(1, 3..=4)?,
            n.ranked(2, 3..=4)?,
        ],
    };
    let width = |x: Tensor<'g>| {
        if x.rank() == 3 {
            x.size(2)
        } else {
            x.size(1) * x.size(3)
        }
    };
    let biases = n
        .optional_ranked(3, 1..=1)?
        .map(|bias| slicing::parts(bias, 0, &given.map(width)));
    // Keys and values that come by head are those of an earlier call, and have their bias.
    let [queries, keys, values] = [0, 1, 2].map(|at| match given[at].rank() {
        3 => split_heads(plus(given[at], biases.as_ref().map(|all| all[at])), heads),
        _ => given[at],
    });
    let past = n.optional_ranked(6, 4..=4)?;
    let (keys, values) = (
        after_past(past, keys),
        after_past(n.optional_ranked(7, 4..=4)?, values),
    );
    let earlier = past.map_or(n.b.dim(0), |past| past.size(2));
    Ok(vec![
        masked(
            n,
            [queries, keys, values],
            earlier,
            4,
            n.optional_ranked(5, 4..=4)?,
        )?,
        keys,
        values,
    ])
}

/// The cache either grows by the new tokens, or has room for them already. Each sequence of the
/// batch has its own length in it.
pub fn group_query<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let (b, query) = (n.b, n.ranked(0, 3..=3)?);
    // ONNX Runtime writes the defaults of these into the models that it saves.
    n.choice("k_quant_type", &["NONE"])?;
    n.choice("v_quant_type", &["NONE"])?;
    refuse_flags(n, &["qk_output", "sliding_window_cache"])?;
    let (heads, key_heads) = (n.count("num_heads", None)?, n.count("kv_num_heads", None)?);
    let mut new = match n.optional_ranked(1, 3..=3)? {
        Some(key) => vec![
            split_heads(query, heads),
            split_heads(key, key_heads),
            split_heads(n.ranked(2, 3..=3)?, key_heads),
        ],
        None => slicing::parts(
            split_heads(query, heads + 2 * key_heads),
            1,
            &b.dims(&[heads, key_heads, key_heads]),
        ),
    };
    let (count, total) = (query.size(1), n.scalar(6)?.to_dim().as_size());
    let lengths = n.input(5)?.to(I64).reshape(&[query.size(0), b.dim(1)]) + 1;
    // A first prompt starts at 0, and a shorter sequence in it is padded at its end.
    let is_first = count.to_tensor().eq(total);
    let starts = is_first
        .select(lengths.like(0), lengths - count)
        .broadcast_to(&lengths.shape());
    let slots = starts + b.iota(count);
    if n.flag("do_rotary") {
        let given = n.optional_ranked(9, 2..=2)?.map(|given| {
            let first = given.to(I64).slice(0, 0, 1).slice(1, 0, 1);
            is_first.select(first + b.iota(count), given.to(I64))
        });
        let angles = angles_at(
            [n.ranked(7, 2..=2)?, n.ranked(8, 2..=2)?],
            given.unwrap_or(slots),
        );
        (0..2).for_each(|at| new[at] = rotate(new[at], angles, n.flag("rotary_interleaved")));
    }
    let cached = |position: usize, new: Tensor<'g>| {
        let past = n
            .optional_ranked(position, 4..=4)?
            .unwrap_or(new.slice(2, 0, 0));
        let cache = past.resize_axis(2, past.size(2).max(total), 0);
        slots.require_within(b.dim(0), cache.size(2));
        Ok(write_slots(cache, 2, slots, new))
    };
    let (keys, values) = (cached(3, new[1])?, cached(4, new[2])?);

    let mut attention = scaled(n, [new[0], keys, values]);
    attention.cap = n.real_or("softcap", 0.0);
    attention.restrict(b.iota(keys.size(2)).lt(lengths.along(0, 4)));
    let distances = attention.distances(starts.along(0, 4));
    if n.flag_or_true("causal") {
        attention.restrict(distances.ge(0));
    }
    if let Some(window @ 0..) = n.int("local_window_size") {
        attention.restrict(distances.lt(window));
    }
    if let Some(bias) = n.optional_ranked(10, 4..=4)? {
        attention.add_bias(bias.resize_axis(3, keys.size(2), 0));
    }
    let smooth = (n.int("smooth_softmax") == Some(1)).then(|| query.like(0).unsqueeze(0));
    attention.sink = n.optional_ranked(11, 1..=1)?.or(smooth);
    Ok(vec![merge_heads(attention.compute().0), keys, values])
}

pub fn rotary_embedding<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (input, tables) = (
        n.ranked(0, 3..=4)?,
        [n.ranked(2, 2..=2)?, n.ranked(3, 2..=2)?],
    );
    if n.flag("is_packed_batching") || n.real_or("scale", 1.0) != 1.0 {
        unsupported!("'is_packed_batching' and 'scale' are not supported");
    }
    let x = match input.rank() {
        4 => input,
        _ if n.flag("num_heads") => split_heads(input, n.count("num_heads", None)?),
        _ => input.split_by(2, tables[0].size(1) * 2).move_axis(2, 1),
    };
    // One position is that of the first token.
    let positions = match n.ranked(1, 0..=2)?.to(I64) {
        given if given.rank() == 2 => given,
        first => (first.reshape(&[]) + n.b.iota(x.size(2))).unsqueeze(0),
    };
    let width = n.int("rotary_embedding_dim").filter(|&width| width != 0);
    let pairs = width.map_or(x.size(3), |width| n.b.dim(width)).floor_div(2);
    let angles = angles_at(tables, positions).map(|it| it.slice(2, 0, pairs));
    let turned = rotate(x, angles, n.flag("interleaved"));
    Ok(if input.rank() == 3 {
        merge_heads(turned)
    } else {
        turned
    })
}
