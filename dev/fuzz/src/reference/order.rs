//! Sorting and searching among values whose order may be open.

use super::{Comparison, Value};

/// `payload` in the order of a stable sort of `keys`. Where the keys leave the order of some
/// elements open, each of their places may hold any of them. A key that may be NaN leaves all of it
/// open.
pub fn sorted_by(keys: &[Value], payload: &[Value], is_descending: bool) -> Vec<Value> {
    let mut order: Vec<_> = (0..keys.len()).collect();
    let runs_of_open_order = if keys.iter().all(|key| key.integer().is_some()) {
        order.sort_by_key(|&at| {
            keys[at]
                .integer()
                .map(|key| if is_descending { -key } else { key })
        });
        Vec::new()
    } else if keys.iter().any(|key| key.real().may_be_nan) {
        vec![(0, keys.len())]
    } else {
        let key = |at: usize| {
            if is_descending {
                keys[at].real().negated()
            } else {
                keys[at].real()
            }
        };
        // Adding zero makes the two zeros one key.
        order.sort_by(|&first, &second| (key(first).low + 0.0).total_cmp(&(key(second).low + 0.0)));
        let (mut runs, mut start) = (Vec::new(), 0);
        while start < order.len() {
            let (mut end, mut span) = (start + 1, key(order[start]));
            while end < order.len() && key(order[end]).low <= span.high {
                span = span.or(key(order[end]));
                end += 1;
            }
            // Integers beyond 2^53 that are near each other are not points, so they stay open here.
            if span.point().is_none() {
                runs.push((start, end));
            }
            start = end;
        }
        runs
    };
    let mut sorted: Vec<_> = order.iter().map(|&at| payload[at]).collect();
    for (start, end) in runs_of_open_order {
        let any_of_them = sorted[start..end].iter().copied().reduce(Value::or);
        sorted[start..end].fill(any_of_them.unwrap_or(Value::AnyInteger));
    }
    sorted
}

/// The position of the first of the largest values, if they all agree on it and none may be NaN.
pub fn first_largest(values: &[Value]) -> Option<usize> {
    let is_certain = |comparison: Comparison, x, y| comparison.apply(x, y).integer() == Some(1);
    let mut best = 0;
    for (at, &value) in values.iter().enumerate() {
        if is_certain(Comparison::Greater, value, values[best]) {
            best = at;
        }
    }
    let largest = *values.get(best)?;
    let beats_earlier = values[..best]
        .iter()
        .all(|&value| is_certain(Comparison::Greater, largest, value));
    let matches_later = values[best + 1..]
        .iter()
        .all(|&value| is_certain(Comparison::GreaterOrEqual, largest, value));
    (beats_earlier && matches_later).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::list;
    use crate::reference::Real;

    #[test]
    fn only_overlapping_keys_leave_their_order_open() {
        let keys = [(5.0, 6.0), (0.0, 0.0), (5.5, 7.0), (-0.0, -0.0), (2.0, 3.0)];
        let keys = keys.map(|(low, high)| Value::Real(Real::between(low, high)));
        let positions = [0, 1, 2, 3, 4].map(Value::Integer);
        assert_eq!(
            list(sorted_by(&keys, &positions, false)),
            "1, 3, 4, any, any"
        );
        assert_eq!(
            list(sorted_by(&keys, &positions, true)),
            "any, any, 4, 1, 3"
        );
        assert_eq!(first_largest(&keys), None);
        assert_eq!(first_largest(&keys[1..]), Some(1));
    }
}
