//! `LinearAttention`: a matrix of state for each head, which each token decays and adds to.

use super::prelude::*;
use crate::build::Step;

pub fn linear_attention<'g>(n: &Node<'g>) -> Result<Vec<Tensor<'g>>> {
    let (b, query) = (n.b, n.ranked(0, 3..=3)?);
    let (query_heads, key_heads) = (
        n.count("q_num_heads", None)?,
        n.count("kv_num_heads", None)?,
    );
    let heads = if n.flag("v_num_heads") {
        n.count("v_num_heads", None)?
    } else {
        key_heads
    };
    let result_heads = heads.max(query_heads);
    let divides =
        heads % key_heads == 0 && result_heads % heads == 0 && result_heads % query_heads == 0;
    ensure!(divides, "its numbers of heads do not divide each other");
    // Each has the shape `[batch, time, heads, features]`.
    let by_head = |x: Tensor<'g>, own: i64, wanted: i64| {
        x.widened().split(2, own).repeat_each(2, wanted / own)
    };
    let queries = by_head(query, query_heads, result_heads);
    let (keys, values) = (
        by_head(n.ranked(1, 3..=3)?, key_heads, heads),
        by_head(n.ranked(2, 3..=3)?, heads, heads),
    );
    let decay = n
        .optional_ranked(4, 3..=3)?
        .map(|decay| by_head(decay, heads, heads).exp());
    let rate = n
        .optional_ranked(5, 3..=3)?
        .map(|rate| rate.widened().unsqueeze(3));
    let rule = n.choice("update_rule", &["gated_delta", "linear", "gated", "delta"])?;
    let has_inputs =
        decay.is_some() == rule.contains("gated") && rate.is_some() == rule.contains("delta");
    ensure!(
        has_inputs,
        "the rule '{rule}' needs other inputs for the decay and beta"
    );
    for other in [keys, values].into_iter().chain(decay).chain(rate) {
        (0..2).for_each(|axis| _ = other.size(axis).agree(queries.size(axis)));
    }

    let past = n.optional_ranked(3, 4..=4)?;
    let shape = [queries.size(0), b.dim(heads), keys.size(3), values.size(3)];
    let initial = past
        .unwrap_or(query.like(0))
        .to(queries.element())
        .broadcast_to(&shape);
    let state_element = past.unwrap_or(query).element();
    let (last, outputs) = b.repeat(
        queries.size(1),
        b.scalar(I1, 1.0),
        &[initial],
        |time, state| {
            let read = |x: Tensor<'g>, state: Tensor<'g>| {
                x.dot(state, &[[0, 0], [1, 1]], &[[x.rank() - 1, 2]], x.element())
            };
            let (key, value) = (keys.at(1, time), values.at(1, time));
            let kept = decay.map_or(state[0], |decay| state[0] * decay.at(1, time).unsqueeze(3));
            let update = rate.map_or(value, |rate| rate.at(1, time) * (value - read(key, kept)));
            let next = kept + key.unsqueeze(3) * update.unsqueeze(2);
            let mut outputs = vec![read(queries.at(1, time).split(1, heads), next)];
            outputs.extend(n.wants(2).then(|| next.to(state_element)));
            Ok(Step::counted(b, vec![next], outputs))
        },
    )?;
    let sums = outputs[0].move_axis(0, 1).merge(2..5);
    let scale = n.real("scale").filter(|&scale| scale != 0.0);
    let scale = scale.map_or(1.0 / sums.like(keys.size(3)).sqrt(), |scale| {
        sums.like(scale)
    });
    let mut results = vec![
        (sums * scale).to(query.element()),
        last[0].to(state_element),
    ];
    results.extend(outputs.get(1).map(|states| states.move_axis(0, 1)));
    Ok(results)
}
