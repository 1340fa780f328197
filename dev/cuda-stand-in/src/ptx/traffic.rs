//! Counts of what a launch does, which show uncoalesced accesses and bank conflicts without a GPU.

use super::access::Space;
use super::{LANES, Lanes};
use std::collections::BTreeSet;
use std::fmt;

#[derive(Default)]
pub struct Traffic {
    /// Each counts once for a warp.
    pub instructions: u64,
    /// The 32-byte sectors of global memory that were touched, and the fewest that hold as many
    /// bytes.
    sectors: [u64; 2],
    /// The turns that the 32 banks of shared memory took, and those without conflicts.
    turns: [u64; 2],
}

impl Traffic {
    pub fn count(&mut self, space: Space, addresses: &Lanes, active: u32, bytes: usize) {
        let units = |lanes: std::ops::Range<usize>, unit: u64| -> BTreeSet<u64> {
            let starts = lanes
                .filter(|lane| active >> lane & 1 == 1)
                .map(|lane| addresses[lane] & 0xffff_ffff);
            starts
                .flat_map(|start| start / unit..=(start + bytes as u64 - 1) / unit)
                .collect()
        };
        if space == Space::Global {
            self.sectors[0] += units(0..LANES, 32).len() as u64;
            self.sectors[1] += (units(0..LANES, bytes as u64).len() * bytes).div_ceil(32) as u64;
        } else if space == Space::Shared {
            // The lanes are served 128 bytes' worth at a time.
            let together = 128 / bytes.max(4);
            for first in (0..LANES).step_by(together) {
                let words = units(first..first + together, 4);
                let deepest = (0..32)
                    .map(|bank| words.iter().filter(|&word| word % 32 == bank).count())
                    .max();
                self.turns[0] += deepest.unwrap_or(0) as u64;
                self.turns[1] += u64::from(!words.is_empty());
            }
        }
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            instructions,
            sectors: [sectors, fewest],
            turns: [turns, ideal],
        } = self;
        write!(
            f,
            "{instructions} instructions, {sectors} sectors ({} wasted), ",
            sectors - fewest
        )?;
        write!(f, "{turns} shared turns ({} for conflicts)", turns - ideal)
    }
}
