//! Making several moves at once, one after another: the problem of parallel copies.
//!
//! A loop that yields `(b, a)` for its state `(a, b)` must not write `a` before it has read it. It
//! copies one of them aside, moves the other, and then moves the copy.

use std::collections::BTreeSet;
use std::hash::Hash;
use tenon_mlir::Map;

/// What to do next with the move at a position.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Move(usize),
    /// Copies its source to a new place, from which it is moved later.
    SetAside(usize),
}

/// The steps for moves from one place to another, of which no two write the same place.
///
/// A place is written once no other move reads it. In a cycle, one source is first set aside.
pub fn in_order<Place: Copy + Eq + Hash>(moves: &[(Place, Place)]) -> Vec<Step> {
    let move_into: Map<_, _> = moves
        .iter()
        .enumerate()
        .map(|(at, &(_, to))| (to, at))
        .collect();
    // For each move, the one that overwrites its source, and so must wait for it.
    let mut overwriter: Vec<_> = moves
        .iter()
        .map(|(from, _)| move_into.get(from).copied())
        .collect();
    // For each move, how many have yet to read the place that it writes.
    let mut pending_readers = vec![0; moves.len()];
    for &writer in overwriter.iter().flatten() {
        pending_readers[writer] += 1;
    }
    let (mut ready, mut waiting): (BTreeSet<_>, BTreeSet<_>) =
        (0..moves.len()).partition(|&at| pending_readers[at] == 0);

    let mut steps = Vec::new();
    loop {
        let (step, at) = match (ready.pop_first(), waiting.first()) {
            (Some(at), _) => (Step::Move(at), at),
            (None, Some(&at)) => (Step::SetAside(at), at),
            (None, None) => return steps,
        };
        steps.push(step);
        // Either step has read the source.
        if let Some(writer) = overwriter[at].take() {
            pending_readers[writer] -= 1;
            if pending_readers[writer] == 0 && waiting.remove(&writer) {
                ready.insert(writer);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Step, in_order};

    #[test]
    fn four_places_get_what_any_of_five_held() {
        for number in 0..5usize.pow(4) {
            let wanted = [0, 1, 2, 3].map(|digit| number / 5usize.pow(digit) % 5);
            let mut moves: Vec<_> = wanted
                .into_iter()
                .zip(0..)
                .filter(|(from, to)| from != to)
                .collect();
            let mut places: Vec<_> = (0..5).collect();
            for step in in_order(&moves) {
                match step {
                    Step::Move(at) => places[moves[at].1] = places[moves[at].0],
                    Step::SetAside(at) => {
                        places.push(places[moves[at].0]);
                        moves[at].0 = places.len() - 1;
                    }
                }
            }
            assert_eq!(places[..4], wanted);
        }
    }
}
