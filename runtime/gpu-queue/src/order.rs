//! Which commands must wait for which, from the memory that they touch.

use crate::run::Access;
use std::collections::BTreeMap;
use tenon_hal::DeviceAddress;

/// For each command, the last writers of what it touches and the readers of what it overwrites.
pub(crate) fn dependencies<'a>(commands: impl Iterator<Item = &'a [Access]>) -> Vec<Vec<usize>> {
    // Each piece of memory reaches from its key to the next.
    let mut pieces = BTreeMap::from([(0, Users::default())]);
    let needs = |(command, accesses): (usize, &[Access])| {
        let mut needs = Vec::new();
        for &Access {
            start,
            bytes,
            written,
        } in accesses
        {
            cut(&mut pieces, start);
            cut(&mut pieces, start + bytes);
            for (_, users) in pieces.range_mut(start..start + bytes) {
                needs.extend(users.writer);
                if written {
                    needs.append(&mut users.readers);
                    users.writer = Some(command);
                } else {
                    users.readers.push(command);
                }
            }
        }
        needs.retain(|&other| other != command);
        needs.sort_unstable();
        needs.dedup();
        needs
    };
    commands.enumerate().map(needs).collect()
}

/// Puts each command in the first wave that follows all that it needs.
pub(crate) fn waves(dependencies: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let (mut wave_of, mut waves) = (Vec::<usize>::new(), Vec::<Vec<usize>>::new());
    for (command, needs) in dependencies.iter().enumerate() {
        let wave = needs
            .iter()
            .map(|&other| wave_of[other] + 1)
            .max()
            .unwrap_or(0);
        waves.resize_with(waves.len().max(wave + 1), Vec::new);
        waves[wave].push(command);
        wave_of.push(wave);
    }
    waves
}

#[derive(Clone, Default)]
struct Users {
    writer: Option<usize>,
    /// Those since the writer.
    readers: Vec<usize>,
}

fn cut(pieces: &mut BTreeMap<DeviceAddress, Users>, at: DeviceAddress) {
    let (&start, users) = pieces
        .range(..=at)
        .next_back()
        .expect("a piece starts at zero");
    if start != at {
        pieces.insert(at, users.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command is in the wave after the last one that conflicts with it, as comparing all
    /// pairs finds them.
    #[test]
    fn waves_are_those_of_all_conflicts() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let mut access = || Access {
                start: random.u64(..100),
                bytes: random.u64(1..20),
                written: random.bool(),
            };
            let commands: Vec<_> = (0..20).map(|_| [access(), access()]).collect();
            let conflict = |a: &Access, b: &Access| {
                (a.written || b.written)
                    && a.start < b.start + b.bytes
                    && b.start < a.start + a.bytes
            };
            let conflicts = |later: usize| {
                let meets = |&earlier: &usize| {
                    commands[earlier]
                        .iter()
                        .any(|a| commands[later].iter().any(|b| conflict(a, b)))
                };
                (0..later).filter(meets).collect()
            };
            let all: Vec<Vec<usize>> = (0..commands.len()).map(conflicts).collect();
            assert_eq!(
                waves(&dependencies(commands.iter().map(|accesses| &accesses[..]))),
                waves(&all)
            );
        }
    }
}
