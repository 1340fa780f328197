//! Making several moves at once, one after another.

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
    let writers: Map<_, _> = moves
        .iter()
        .enumerate()
        .map(|(at, &(_, to))| (to, at))
        .collect();
    // The move that waits for each one, and the number that each one waits for.
    let mut blocks: Vec<_> = moves
        .iter()
        .map(|(from, _)| writers.get(from).copied())
        .collect();
    let mut readers = vec![0; moves.len()];
    blocks
        .iter()
        .flatten()
        .for_each(|&writer| readers[writer] += 1);
    let (mut ready, mut waiting): (BTreeSet<_>, BTreeSet<_>) =
        (0..moves.len()).partition(|&at| readers[at] == 0);

    let mut steps = Vec::new();
    while let Some(step) = ready
        .pop_first()
        .map(Step::Move)
        .or(waiting.first().copied().map(Step::SetAside))
    {
        let (Step::Move(at) | Step::SetAside(at)) = step;
        if let Some(writer) = blocks[at].take() {
            readers[writer] -= 1;
            ready.extend(
                (readers[writer] == 0)
                    .then(|| waiting.take(&writer))
                    .flatten(),
            );
        }
        steps.push(step);
    }
    steps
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
