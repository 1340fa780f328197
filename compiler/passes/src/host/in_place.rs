//! Whether a result may start where its donated argument does.
//!
//! # Why it is right
//!
//! A host program never writes an argument. So if the result lies over it, the only difference is
//! that a write of the result now changes the argument too. Nothing can tell if no instruction
//! reads the argument during or after such a write, along any path of jumps. A copy from the
//! argument to the result is then no write, since each byte keeps its value.
//!
//! Each pair is decided alone. Arguments do not overlap one another when they are donated, so only
//! its own result can change one. In `f(a, b) = (b, a)`, the first copy overwrites what the second
//! reads: the first result gets memory of its own, and the second lies over its argument.
//!
//! It reads the finished instructions, so it holds whatever any pass has done.

use tenon_mlir::{Map, Set};
use tenon_module::{Buffer, Donation, InPlace, Instruction};

pub fn pairs(instructions: &[Instruction], donations: &[Donation]) -> Vec<InPlace> {
    if donations.is_empty() {
        return Vec::new();
    }
    let program = Program::new(instructions);
    let pair = |donation: &Donation| {
        Some(InPlace {
            argument: donation.argument,
            result: donation.result?,
        })
    };
    let is_safe = |pair: &InPlace| {
        let is_safe = !program.reads_after_write(*pair);
        if !is_safe {
            tracing::debug!(
                "result {} is not in place: argument {} is read once it is being written",
                pair.result,
                pair.argument
            );
        }
        is_safe
    };
    donations.iter().filter_map(pair).filter(is_safe).collect()
}

/// Each list holds positions of instructions, in ascending order.
struct Program<'a> {
    instructions: &'a [Instruction],
    reads: Map<Buffer, Vec<usize>>,
    writes: Map<Buffer, Vec<usize>>,
    jumps: Vec<usize>,
}

impl<'a> Program<'a> {
    fn new(instructions: &'a [Instruction]) -> Self {
        let mut program = Self {
            instructions,
            reads: Map::default(),
            writes: Map::default(),
            jumps: Vec::new(),
        };
        for (position, instruction) in instructions.iter().enumerate() {
            let mut note = |buffer, is_written| {
                let lists = if is_written {
                    &mut program.writes
                } else {
                    &mut program.reads
                };
                lists.entry(buffer).or_default().push(position);
            };
            match instruction {
                Instruction::Dispatch { bindings, .. } => {
                    for binding in bindings {
                        note(binding.address.buffer, binding.access.writes());
                    }
                }
                Instruction::Copy { from, to, .. } => {
                    note(from.buffer, false);
                    note(to.buffer, true);
                }
                Instruction::Read { from, .. } => note(from.buffer, false),
                Instruction::External {
                    arguments, results, ..
                } => {
                    for (tensors, is_written) in [(arguments, false), (results, true)] {
                        for tensor in tensors {
                            note(tensor.address.buffer, is_written);
                        }
                    }
                }
                Instruction::Jump { .. } | Instruction::JumpIfZero { .. } => {
                    program.jumps.push(position);
                }
                Instruction::Allocate { .. }
                | Instruction::Move { .. }
                | Instruction::Compute { .. }
                | Instruction::Assert { .. }
                | Instruction::Return { .. } => {}
            }
        }
        program
    }

    fn reads_after_write(&self, pair: InPlace) -> bool {
        let argument = Buffer::Argument(pair.argument);
        let (Some(reads), Some(writes)) = (
            self.reads.get(&argument),
            self.writes.get(&Buffer::Result(pair.result)),
        ) else {
            return false;
        };
        let changes_bytes = |&position: &usize| match self.instructions[position] {
            Instruction::Copy { from, to, .. } => {
                from.buffer != argument || from.offset != to.offset
            }
            _ => true,
        };

        // From each write, the program is followed a straight run at a time.
        let mut starts: Vec<_> = writes.iter().copied().filter(changes_bytes).collect();
        let mut followed_jumps = Set::default();
        while let Some(start) = starts.pop() {
            let jump = first_from(&self.jumps, start);
            if first_from(reads, start).is_some_and(|read| jump.is_none_or(|jump| read < jump)) {
                return true;
            }
            if let Some(jump) = jump.filter(|&jump| followed_jumps.insert(jump)) {
                match self.instructions[jump] {
                    Instruction::Jump { to } => starts.push(to as usize),
                    Instruction::JumpIfZero { to, .. } => starts.extend([to as usize, jump + 1]),
                    _ => unreachable!("it is a jump"),
                }
            }
        }
        false
    }
}

/// The first of the ascending `positions` that is not before `start`.
fn first_from(positions: &[usize], start: usize) -> Option<usize> {
    let index = positions.partition_point(|&position| position < start);
    positions.get(index).copied()
}
