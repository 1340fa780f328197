//! `TfIdfVectorizer` on integers: counting the n-grams of a pool in each row.

use super::creation::{ints_of, reals_of};
use super::prelude::*;

/// Each pair of a length and a distance is a comparison of its own.
const MAX_SKIP: i64 = 64;

pub fn vectorize<'g>(n: &Node<'g>) -> Result<Tensor<'g>> {
    let (b, x) = (n.b, n.ranked(0, 1..=2)?.to(I64));
    let [Some(pool), Some(starts), Some(places)] =
        ["pool_int64s", "ngram_counts", "ngram_indexes"].map(|name| n.ints(name))
    else {
        invalid!("it needs 'pool_int64s', 'ngram_counts' and 'ngram_indexes'");
    };
    let lengths = n.count("min_gram_length", None)?..=n.count("max_gram_length", None)?;
    let skips = n.int("max_skip_count").unwrap_or(0);
    if !(0..=MAX_SKIP).contains(&skips) {
        unsupported!("'max_skip_count' must be from 0 to {MAX_SKIP}");
    }

    let rows = x.along(2 - x.rank(), 2);
    let mut counts = vec![b.zeros(F32, &[b.dim(0), rows.size(0)])];
    let ends = starts.iter().skip(1).copied().chain([pool.len() as i64]);
    for (length, (&start, end)) in (1..).zip(starts.iter().zip(ends)) {
        let grams = pool.get(start as usize..end as usize);
        let Some(grams) = grams.filter(|grams| grams.len() as i64 % length == 0) else {
            invalid!("'ngram_counts' does not fit the pool");
        };
        let grams = ints_of(n, grams, &[grams.len() as i64 / length, 1, 1, length])?;
        let mut found = b.zeros(F32, &[grams.size(0), rows.size(0)]);
        let distances = 1..=if length == 1 { 1 } else { skips + 1 };
        for distance in distances.filter(|_| lengths.contains(&length)) {
            let windows = (rows.size(1) - (length - 1) * distance).max(0);
            let places = b.iota(windows).unsqueeze(1) + b.iota(b.dim(length)) * distance;
            let matches = rows.take(1, places).eq(grams).reduce(Combiner::Min, &[3]);
            found = found + matches.to(F32).reduce(Combiner::Add, &[2]);
        }
        counts.push(found);
    }

    ensure!(
        places.iter().all(|&place| place >= 0),
        "'ngram_indexes' cannot be negative"
    );
    let width = b.dim(places.iter().copied().max().unwrap_or(-1)) + 1;
    let places = ints_of(n, places, &[places.len() as i64, 1])?;
    let zeros = b.zeros(F32, &[width, rows.size(0)]);
    let counts = zeros.scatter(1, places, Tensor::concat(&counts, 0), Combiner::Add);
    let counts = counts
        .move_axis(0, 1)
        .reshape(&x.shape_with(x.rank() - 1, width));
    let weights = n
        .reals("weights")
        .map_or(Ok(counts.like(1)), |it| reals_of(n, it))?;
    Ok(match n.choice("mode", &["TF", "IDF", "TFIDF"])? {
        "TF" => counts,
        "IDF" => counts.min(1) * weights,
        _ => counts * weights,
    })
}
