//! Loads, stores, atomics and asynchronous copies. Each must be aligned to its size and lie within
//! its memory.

use super::block::{Transfer, Warp};
use super::decode::{Operand, Statement, Width};
use super::{Action, LANES, LOCAL_WINDOW, Lanes, Register, SHARED_WINDOW, TABLE_WINDOW};
use crate::memory::Fault;

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Parameter,
    Table,
}

pub fn decode(s: &Statement) -> Option<Action> {
    let step = |step| Some(Action::Lanes(step));
    match (&s.words[..], &s.operands[..]) {
        (["trap"], []) => step(Box::new(|_| Err(Fault::other("trap")))),
        // One warp runs at a time, and sees all earlier writes.
        (["membar" | "fence", ..], []) => step(Box::new(|_| Ok(()))),
        (["cvta", space, "u64"], _) => {
            window(space).and_then(|base| s.map(move |[a]| a.wrapping_add(base)))
        }
        (["cvta", "to", space, "u64"], _) => {
            window(space).and_then(|base| s.map(move |[a]| a.wrapping_sub(base)))
        }
        (["ld", modifiers @ .., ty], [to, from]) => {
            load(Place::new(modifiers, from)?, Width::named(ty)?, to.list()?)
        }
        (["st", modifiers @ .., ty], [to, from]) => {
            store(Place::new(modifiers, to)?, Width::named(ty)?, from.list()?)
        }
        (["atom", modifiers @ .., name, ty], [to, place, inputs @ ..]) if !ty.starts_with('f') => {
            let inputs = inputs.iter().map(Operand::one).collect::<Option<_>>()?;
            atomic(
                Place::new(modifiers, place)?,
                name,
                Width::named(ty)?,
                to.one()?,
                inputs,
            )
        }
        (["cp", "async", "commit_group"], []) => step(Box::new(|warp| {
            warp.lanes().for_each(|lane| warp.groups[lane] += 1);
            Ok(())
        })),
        (["cp", "async", "wait_group"], &[Operand::One(left)]) => step(Box::new(move |warp| {
            let left = warp.registers[left][0];
            land(warp, |warp, copy| {
                copy.group + left < warp.groups[copy.lane]
            })
        })),
        (["cp", "async", "wait_all"], []) => step(Box::new(|warp| land(warp, |_, _| true))),
        (
            ["cp", "async", cache @ ("ca" | "cg"), "shared", "global"],
            [to, from, size, given @ ..],
        ) => {
            let (to, from) = (Place::new(&["shared"], to)?, Place::new(&["global"], from)?);
            let given = given.first().unwrap_or(size).one()?;
            copy(
                to,
                from,
                size.one()?,
                given,
                if *cache == "cg" { &[16] } else { &[4, 8, 16] },
            )
        }
        _ => None,
    }
}

fn window(space: &str) -> Option<u64> {
    [
        ("global", 0),
        ("const", 0),
        ("shared", SHARED_WINDOW),
        ("local", LOCAL_WINDOW),
    ]
    .into_iter()
    .find_map(|(name, base)| (name == space).then_some(base))
}

/// An address operand in a state space.
#[derive(Clone, Copy)]
pub struct Place {
    space: Space,
    base: Register,
    offset: u64,
}

impl Place {
    pub fn new(modifiers: &[&str], operand: &Operand) -> Option<Self> {
        let (&Operand::Address(base, offset), mut space) = (operand, Space::Generic) else {
            return None;
        };
        for &modifier in modifiers {
            match modifier {
                "global" | "const" => space = Space::Global,
                "shared" | "shared::cta" => space = Space::Shared,
                "local" => space = Space::Local,
                "param" => space = Space::Parameter,
                "nc" | "volatile" | "relaxed" | "gpu" | "cta" | "sys" | "v2" | "v4" => {}
                _ => return None,
            }
        }
        Some(Self {
            space,
            base,
            offset,
        })
    }

    /// The space that the `active` lanes address, and their addresses in it.
    pub fn resolve(
        self,
        warp: &mut Warp,
        active: u32,
        bytes: usize,
    ) -> Result<(Space, Lanes), Fault> {
        let mut addresses = warp.registers[self.base].map(|base| base.wrapping_add(self.offset));
        let first = addresses[active.trailing_zeros() as usize];
        let (space, base) = match (self.space, first & 0xff << 56) {
            (Space::Generic, SHARED_WINDOW) => (Space::Shared, SHARED_WINDOW),
            (Space::Generic, LOCAL_WINDOW) => (Space::Local, LOCAL_WINDOW),
            (Space::Generic | Space::Global, TABLE_WINDOW) => (Space::Table, TABLE_WINDOW),
            (Space::Generic, _) => (Space::Global, 0),
            (space, _) => (space, 0),
        };
        addresses
            .iter_mut()
            .for_each(|address| *address = address.wrapping_sub(base));
        if let Some(lane) = (0..LANES)
            .find(|&lane| active >> lane & 1 == 1 && addresses[lane] & (bytes as u64 - 1) != 0)
        {
            return Err(Fault(
                716,
                format!("{bytes} bytes at {:#x} are misaligned", addresses[lane]),
            ));
        }
        if let Some(traffic) = warp.traffic.as_deref_mut() {
            traffic.count(space, &addresses, active, bytes);
        }
        Ok((space, addresses))
    }
}

/// The bytes that each lane moves.
type Data = [[u8; 24]; LANES];

fn part(memory: &[u8], address: u64, bytes: usize) -> Result<std::ops::Range<usize>, Fault> {
    let is_within = address.saturating_add(bytes as u64) <= memory.len() as u64;
    let beyond = || {
        Fault::address(format!(
            "{bytes} bytes at {address:#x} are beyond their state space"
        ))
    };
    is_within
        .then(|| address as usize..address as usize + bytes)
        .ok_or_else(beyond)
}

/// Calls `visit` with the global memory of each active lane.
#[inline(always)]
fn each_global(
    warp: &mut Warp,
    at: &Lanes,
    bytes: usize,
    mut visit: impl FnMut(usize, &mut [u8]),
) -> Result<(), Fault> {
    let (mut start, mut all): (u64, &mut [u8]) = (0, &mut []);
    for lane in warp.lanes() {
        if at[lane].wrapping_sub(start).saturating_add(bytes as u64) > all.len() as u64 {
            (start, all) = warp.global.around(at[lane], bytes)?;
        }
        visit(lane, &mut all[(at[lane] - start) as usize..][..bytes]);
    }
    Ok(())
}

#[inline(always)]
fn read(warp: &mut Warp, space: Space, at: &Lanes, bytes: usize) -> Result<Data, Fault> {
    let mut data = Data::default();
    if space == Space::Global {
        each_global(warp, at, bytes, |lane, memory| {
            data[lane][..bytes].copy_from_slice(memory)
        })?;
        return Ok(data);
    }
    for lane in warp.lanes() {
        let memory = match space {
            Space::Local => &warp.local[lane],
            Space::Parameter => warp.parameters,
            Space::Table => warp.tables,
            _ => {
                data[lane][..bytes].copy_from_slice(warp.shared.read(
                    warp.first_thread + lane,
                    at[lane],
                    bytes,
                )?);
                continue;
            }
        };
        data[lane][..bytes].copy_from_slice(&memory[part(memory, at[lane], bytes)?]);
    }
    Ok(data)
}

#[inline(always)]
fn write(
    warp: &mut Warp,
    space: Space,
    at: &Lanes,
    bytes: usize,
    data: &Data,
) -> Result<(), Fault> {
    match space {
        Space::Global => each_global(warp, at, bytes, |lane, memory| {
            memory.copy_from_slice(&data[lane][..bytes])
        }),
        Space::Shared => {
            for lane in warp.lanes() {
                warp.shared
                    .write(warp.first_thread + lane, at[lane], &data[lane][..bytes])?;
            }
            Ok(())
        }
        Space::Local => warp.lanes().try_for_each(|lane| {
            let range = part(&warp.local[lane], at[lane], bytes)?;
            warp.local[lane][range].copy_from_slice(&data[lane][..bytes]);
            Ok(())
        }),
        _ => Err(Fault::address("a store to memory that is only read".into())),
    }
}

/// Compiles a call once for each common size, so that its copies and checks are single
/// instructions.
macro_rules! with_constant {
    ($bytes:ident, $call:expr) => {
        match $bytes {
            $bytes @ 4 => $call,
            $bytes @ 8 => $call,
            $bytes @ 16 => $call,
            _ => $call,
        }
    };
}

fn word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().expect("the data is padded"))
}

fn load(place: Place, t: Width, to: Vec<Register>) -> Option<Action> {
    let bytes = Some(t.bytes() * to.len()).filter(|&bytes| bytes <= 16)?;
    Some(Action::Lanes(Box::new(move |warp| {
        let (space, addresses) = place.resolve(warp, warp.active, bytes)?;
        let data = with_constant!(bytes, read(warp, space, &addresses, bytes))?;
        for (at, &register) in to.iter().enumerate() {
            let (offset, mut values) = ((at * t.bytes()).min(16), [0; LANES]);
            values
                .iter_mut()
                .zip(&data)
                .for_each(|(value, data)| *value = t.extend(word(&data[offset..])));
            warp.set(register, &values);
        }
        Ok(())
    })))
}

fn store(place: Place, t: Width, from: Vec<Register>) -> Option<Action> {
    let bytes = Some(t.bytes() * from.len()).filter(|&bytes| bytes <= 16)?;
    Some(Action::Lanes(Box::new(move |warp| {
        let (space, addresses) = place.resolve(warp, warp.active, bytes)?;
        let mut data = Data::default();
        for (at, &register) in from.iter().enumerate() {
            for (data, value) in data.iter_mut().zip(&warp.registers[register]) {
                data[at * t.bytes()..][..8].copy_from_slice(&value.to_le_bytes());
            }
        }
        with_constant!(bytes, write(warp, space, &addresses, bytes, &data))
    })))
}

/// On global memory, and on integers only: the order of the lanes must not matter.
fn atomic(
    place: Place,
    name: &str,
    t: Width,
    to: Register,
    inputs: Vec<Register>,
) -> Option<Action> {
    let combine: fn(i128, i128, i128) -> i128 = match name {
        "add" => |old, a, _| old + a,
        "min" => |old, a, _| old.min(a),
        "max" => |old, a, _| old.max(a),
        "and" => |old, a, _| old & a,
        "or" => |old, a, _| old | a,
        "xor" => |old, a, _| old ^ a,
        "exch" => |_, a, _| a,
        "cas" => |old, a, b| if old == a { b } else { old },
        _ => return None,
    };
    let inputs = [*inputs.first()?, *inputs.last()?];
    matches!(place.space, Space::Global | Space::Generic).then_some(Action::Lanes(Box::new(
        move |warp| {
            let (_, addresses) = place.resolve(warp, warp.active, t.bytes())?;
            for lane in warp.lanes().rev() {
                let (memory, mut old) = (warp.global.range(addresses[lane], t.bytes())?, [0; 8]);
                old[..t.bytes()].copy_from_slice(memory);
                let [a, b] = inputs.map(|register| t.number(warp.registers[register][lane]));
                memory.copy_from_slice(
                    &combine(t.number(word(&old)), a, b).to_le_bytes()[..t.bytes()],
                );
                warp.registers[to][lane] = word(&old);
            }
            Ok(())
        },
    )))
}

/// Copies `given` bytes and fills up to `size` with zeros, but not before the thread waits for it.
fn copy(
    to: Place,
    from: Place,
    size: Register,
    given: Register,
    sizes: &'static [usize],
) -> Option<Action> {
    Some(Action::Lanes(Box::new(move |warp| {
        let bytes = warp.registers[size][0] as usize;
        if !sizes.contains(&bytes) {
            return Err(Fault::other(format!("a copy cannot have {bytes} bytes")));
        }
        let ((_, to), (_, from)) = (
            to.resolve(warp, warp.active, bytes)?,
            from.resolve(warp, warp.active, bytes)?,
        );
        for lane in warp.lanes() {
            let (given, mut data) = (warp.registers[given][lane] as u32 as usize, [0; 16]);
            if given > bytes {
                return Err(Fault::other("a copy's source is larger than the copy"));
            }
            // Nothing says that the address may be wild when no byte is read.
            data[..given].copy_from_slice(warp.global.range(from[lane], given)?);
            warp.shared
                .reserve(warp.first_thread + lane, to[lane], bytes)?;
            warp.transfers.push(Transfer {
                lane,
                group: warp.groups[lane],
                to: to[lane],
                bytes,
                data,
            });
        }
        Ok(())
    })))
}

fn land(warp: &mut Warp, is_due: impl Fn(&Warp, &Transfer) -> bool) -> Result<(), Fault> {
    let mut transfers = std::mem::take(warp.transfers);
    transfers.retain(|copy| {
        let lands = warp.active >> copy.lane & 1 == 1 && is_due(warp, copy);
        if lands {
            warp.shared.land(
                warp.first_thread + copy.lane,
                copy.to,
                &copy.data[..copy.bytes],
            );
        }
        !lands
    });
    *warp.transfers = transfers;
    Ok(())
}
