//! Running a grid: one block at a time, and in it one warp at a time from barrier to barrier.

use super::traffic::Traffic;
use super::{Action, Kernel, LANES, Lanes, Register, Start};
use crate::memory::{Fault, Global, Shared, UNWRITTEN};
use std::sync::Arc;

pub const MOST_THREADS: usize = 1024;

#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: usize,
    pub parameters: Vec<u8>,
}

/// All that an instruction can touch.
pub struct Warp<'a> {
    pub registers: &'a mut [Lanes],
    /// The lanes that run the instruction. There is at least one.
    pub active: u32,
    pub first_thread: usize,
    pub global: &'a mut Global,
    pub shared: &'a mut Shared,
    pub local: &'a mut [Vec<u8>],
    pub parameters: &'a [u8],
    pub tables: &'a [u8],
    pub transfers: &'a mut Vec<Transfer>,
    /// How many groups of asynchronous copies each lane has committed.
    pub groups: &'a mut Lanes,
    pub traffic: Option<&'a mut Traffic>,
}

/// An asynchronous copy on its way.
pub struct Transfer {
    pub lane: usize,
    pub group: u64,
    pub to: u64,
    pub bytes: usize,
    pub data: [u8; 16],
}

/// What a warp keeps between barriers.
#[derive(Default)]
struct Saved {
    registers: Vec<Lanes>,
    local: Vec<Vec<u8>>,
    transfers: Vec<Transfer>,
    groups: Lanes,
    /// Empty when all lanes have exited.
    paths: Vec<Path>,
}

/// Lanes that are at the same instruction.
#[derive(Clone, Copy)]
struct Path {
    at: usize,
    lanes: u32,
    /// For the other lanes, at a barrier or a collective instruction.
    waits: bool,
}

impl Launch {
    /// Runs every block. With `counted`, it returns the counts of their traffic.
    pub fn run(&self, global: &mut Global, counted: bool) -> Result<Option<String>, Fault> {
        let (threads, mut traffic) = (
            self.block.iter().product::<u32>() as usize,
            counted.then(Traffic::default),
        );
        let mut warps: Vec<_> = (0..threads)
            .step_by(LANES)
            .map(|first| self.new_warp(first))
            .collect();
        let starts = self.kernel.registers.iter().enumerate();
        let block_registers: Vec<_> = starts
            .filter_map(|(at, start)| {
                if let Start::Block(axis) = start {
                    Some((at, *axis))
                } else {
                    None
                }
            })
            .collect();
        for number in (0..self.grid.iter().map(|&size| u64::from(size)).product()).rev() {
            let block = coordinates(number, self.grid);
            for (at, warp) in warps.iter_mut().enumerate() {
                block_registers
                    .iter()
                    .for_each(|&(register, axis)| warp.registers[register] = [block[axis]; LANES]);
                let lanes = u32::MAX >> (LANES - (threads - at * LANES).min(LANES));
                warp.paths.push(Path {
                    at: 0,
                    lanes,
                    waits: false,
                });
                warp.transfers.clear();
            }
            let place = |Fault(code, why)| {
                Fault(
                    code,
                    format!("{}, block {block:?}, {why}", self.kernel.name),
                )
            };
            self.run_block(&mut warps, global, traffic.as_mut())
                .map_err(place)?;
        }
        Ok(traffic.map(|traffic| traffic.to_string()))
    }

    fn new_warp(&self, first_thread: usize) -> Saved {
        let value = |start: Start, lane: usize| match start {
            Start::Arbitrary | Start::Block(_) => 0xdead_beef_ffff_ffff,
            Start::Constant(value) => value,
            Start::Thread(axis) => coordinates((first_thread + lane) as u64, self.block)[axis],
            Start::BlockSize(axis) => self.block[axis].into(),
            Start::GridSize(axis) => self.grid[axis].into(),
            Start::Lane => lane as u64,
        };
        let registers = self
            .kernel
            .registers
            .iter()
            .map(|&start| std::array::from_fn(|lane| value(start, lane)));
        let local = vec![vec![UNWRITTEN; self.kernel.local_bytes]; LANES];
        Saved {
            registers: registers.collect(),
            local,
            ..Saved::default()
        }
    }

    fn run_block(
        &self,
        warps: &mut [Saved],
        global: &mut Global,
        mut traffic: Option<&mut Traffic>,
    ) -> Result<(), Fault> {
        let Kernel {
            shared_bytes,
            ref tables,
            ..
        } = *self.kernel;
        let dynamic = self.dynamic_shared_bytes;
        let mut shared = Shared::new(if dynamic == 0 {
            shared_bytes
        } else {
            shared_bytes.next_multiple_of(16) + dynamic
        });
        loop {
            for (
                at,
                Saved {
                    registers,
                    local,
                    transfers,
                    groups,
                    paths,
                },
            ) in warps.iter_mut().enumerate().rev()
            {
                let mut warp = Warp {
                    active: 0,
                    first_thread: at * LANES,
                    shared: &mut shared,
                    parameters: &self.parameters,
                    traffic: traffic.as_deref_mut(),
                    registers,
                    global,
                    local,
                    tables,
                    transfers,
                    groups,
                };
                self.run_warp(&mut warp, paths)?;
            }
            let all: Vec<_> = warps.iter_mut().flat_map(|warp| &mut warp.paths).collect();
            let Some(at) = all.first().map(|path| path.at) else {
                return Ok(());
            };
            // Every thread of the block has to be at the same barrier.
            let arrived: u32 = all
                .iter()
                .filter(|path| path.at == at)
                .map(|path| path.lanes.count_ones())
                .sum();
            let instruction = &self.kernel.code[at];
            if !matches!(instruction.action, Action::Barrier)
                || arrived != self.block.iter().product()
            {
                return Err(Fault::other(format!(
                    "line {}: not all threads that must arrive here do",
                    instruction.line
                )));
            }
            all.into_iter().for_each(|path| {
                *path = Path {
                    at: at + 1,
                    lanes: path.lanes,
                    waits: false,
                }
            });
            shared.barrier();
        }
    }

    /// Runs until every lane waits or has exited. The earliest path goes first, so that paths join
    /// where they can.
    fn run_warp(&self, warp: &mut Warp, paths: &mut Vec<Path>) -> Result<(), Fault> {
        while let Some(next) = (0..paths.len())
            .filter(|&at| !paths[at].waits)
            .min_by_key(|&at| paths[at].at)
        {
            let Path { mut at, lanes, .. } = paths.swap_remove(next);
            let meeting = paths
                .iter()
                .map(|path| path.at)
                .filter(|&other| other > at)
                .min();
            let mut go = |at, lanes, waits| match paths.iter_mut().find(|path| path.at == at) {
                _ if lanes == 0 => {}
                Some(path) => {
                    *path = Path {
                        at,
                        lanes: path.lanes | lanes,
                        waits,
                    }
                }
                None => paths.push(Path { at, lanes, waits }),
            };
            loop {
                let instruction = self
                    .kernel
                    .code
                    .get(at)
                    .ok_or_else(|| Fault::other("it runs past its end"))?;
                warp.active = instruction.guard.map_or(lanes, |(register, wanted)| {
                    lanes & warp.truth(register, wanted)
                });
                if let Some(traffic) = &mut warp.traffic {
                    traffic.instructions += 1;
                }
                match &instruction.action {
                    _ if warp.active == 0 => {}
                    Action::Collective(_) if warp.active != u32::MAX => break go(at, lanes, true),
                    Action::Barrier => break go(at, lanes, true),
                    Action::Exit => break go(at + 1, lanes & !warp.active, false),
                    Action::Branch(target) => {
                        go(*target, warp.active, false);
                        break go(at + 1, lanes & !warp.active, false);
                    }
                    Action::Lanes(step) | Action::Collective(step) => {
                        step(warp).map_err(|Fault(code, why)| {
                            Fault(
                                code,
                                format!(
                                    "warp {}, line {}: {why}",
                                    warp.first_thread / LANES,
                                    instruction.line
                                ),
                            )
                        })?
                    }
                }
                at += 1;
                if Some(at) == meeting {
                    break go(at, lanes, false);
                }
            }
        }
        Ok(())
    }
}

/// The first axis runs fastest.
fn coordinates(number: u64, sizes: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [number % x, number / x % y, number / x / y]
}

impl Warp<'_> {
    pub fn lanes(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let active = self.active;
        (0..LANES).filter(move |lane| active >> lane & 1 == 1)
    }

    /// Writes the active lanes.
    pub fn set(&mut self, register: Register, values: &Lanes) {
        if self.active == u32::MAX {
            self.registers[register] = *values;
        } else {
            self.lanes()
                .for_each(|lane| self.registers[register][lane] = values[lane]);
        }
    }

    fn truth(&self, predicate: Register, wanted: bool) -> u32 {
        let set: u32 = (0..LANES)
            .map(|lane| (self.registers[predicate][lane] as u32 & 1) << lane)
            .sum();
        if wanted { set } else { !set }
    }
}
