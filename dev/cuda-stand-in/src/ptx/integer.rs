//! Instructions on integers, bits and predicates.

use super::decode::{Operand, Statement, Width};
use super::{Action, LANES};

/// What a division by zero gives is unspecified, so it is nothing that a kernel could want.
const UNSPECIFIED: u64 = 0x5a5a_5a5a_5a5a_5a5a;

pub fn decode(s: &Statement) -> Option<Action> {
    let (last, words) = s.words.split_last()?;
    let t = Width::named(last)?;
    let bits = u64::from(t.bits);
    let amount = |value: u64| u64::from(value as u32);
    let wide = move |a, b| t.extend(a).wrapping_mul(t.extend(b));
    let high = move |a, b| (t.number(a).wrapping_mul(t.number(b)) >> bits) as u64;
    match *words {
        ["mov"] => s.map(|[a]| a).or_else(|| repack(s, t)),
        ["selp"] => s.map(|[a, b, p]| if p & 1 == 1 { a } else { b }),
        ["add"] => s.map(|[a, b]| a.wrapping_add(b)),
        ["sub"] => s.map(|[a, b]| a.wrapping_sub(b)),
        ["neg"] => s.map(|[a]| a.wrapping_neg()),
        ["abs"] => s.map(move |[a]| t.number(a).unsigned_abs() as u64),
        ["mul", "lo"] => s.map(|[a, b]| a.wrapping_mul(b)),
        ["mul", "wide"] => s.map(move |[a, b]| wide(a, b)),
        ["mul", "hi"] => s.map(move |[a, b]| high(a, b)),
        ["mad", "lo"] => s.map(|[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        ["mad", "wide"] => s.map(move |[a, b, c]| wide(a, b).wrapping_add(c)),
        ["div"] => s.map(move |[a, b]| {
            t.number(a)
                .checked_div(t.number(b))
                .map_or(UNSPECIFIED, |d| d as u64)
        }),
        ["rem"] => s.map(move |[a, b]| {
            t.number(a)
                .checked_rem(t.number(b))
                .map_or(UNSPECIFIED, |d| d as u64)
        }),
        ["min"] => s.map(move |[a, b]| t.number(a).min(t.number(b)) as u64),
        ["max"] => s.map(move |[a, b]| t.number(a).max(t.number(b)) as u64),
        ["and"] => s.map(|[a, b]| a & b),
        ["or"] => s.map(|[a, b]| a | b),
        ["xor"] => s.map(|[a, b]| a ^ b),
        ["not"] => s.map(|[a]| !a),
        // A shift by more than the width is one by the width.
        ["shl"] => s.map(move |[a, b]| if amount(b) < bits { a << amount(b) } else { 0 }),
        ["shr"] => s.map(move |[a, b]| (t.number(a) >> amount(b).min(bits)) as u64),
        ["shf", direction @ ("l" | "r"), mode @ ("clamp" | "wrap")] => {
            let (left, clamp) = (direction == "l", mode == "clamp");
            s.map(move |[a, b, c]| {
                let (both, by) = (
                    b << 32 | amount(a),
                    if clamp { amount(c).min(32) } else { c & 31 },
                );
                if left { both << by >> 32 } else { both >> by }
            })
        }
        ["popc"] => s.map(move |[a]| t.unsigned(a).count_ones().into()),
        ["clz"] => s.map(move |[a]| u64::from(t.unsigned(a).leading_zeros()) - (64 - bits)),
        ["brev"] => s.map(move |[a]| a.reverse_bits() >> (64 - bits)),
        ["bfe"] => s.map(move |[a, start, len]| {
            let field = Width {
                bits: (len & 0xff).min(bits) as u32,
                ..t
            };
            if field.bits == 0 {
                0
            } else {
                field.extend((t.number(a) >> (start & 0xff).min(bits)) as u64)
            }
        }),
        ["bfi"] => s.map(move |[a, b, start, len]| {
            let (start, len) = ((start & 0xff).min(bits), (len & 0xff).min(bits));
            let field = (((1u128 << len) - 1) << start) as u64;
            b & !field | (u128::from(a) << start) as u64 & field
        }),
        ["prmt"] => s.map(move |[a, b, c]| {
            let bytes = (b << 32 | amount(a)).to_le_bytes();
            let pick = |choice: u64| match bytes[choice as usize & 7] {
                byte if choice & 8 == 0 => byte,
                byte => (byte as i8 >> 7) as u8,
            };
            u32::from_le_bytes([0, 4, 8, 12].map(|shift| pick(c >> shift))).into()
        }),
        ["setp", relation] => {
            let holds = relation_holds(relation)?;
            s.map(move |[a, b]| holds[(t.number(a).cmp(&t.number(b)) as i8 + 1) as usize].into())
        }
        ["cvt", to] => Width::named(to).and_then(|to| s.map(move |[a]| to.extend(t.extend(a)))),
        ["cvt", "sat", to] => {
            Width::named(to).and_then(|to| s.map(move |[a]| to.saturate(t.number(a))))
        }
        _ => None,
    }
}

/// Whether a comparison holds if its first operand is less, equal and greater.
pub fn relation_holds(name: &str) -> Option<[bool; 3]> {
    Some(match name {
        "eq" => [false, true, false],
        "ne" => [true, false, true],
        "lt" => [true, false, false],
        "le" => [true, true, false],
        "gt" => [false, false, true],
        "ge" => [false, true, true],
        _ => return None,
    })
}

/// `mov d, {a, b}` and `mov {a, b}, d`. The first part has the low bits.
fn repack(s: &Statement, whole: Width) -> Option<Action> {
    let (parts, all, is_packing) = match &s.operands[..] {
        [Operand::One(all), Operand::List(parts)] => (parts.clone(), *all, true),
        [Operand::List(parts), Operand::One(all)] => (parts.clone(), *all, false),
        _ => return None,
    };
    let part = Width {
        bits: whole.bits / parts.len() as u32,
        signed: false,
    };
    Some(Action::Lanes(Box::new(move |warp| {
        let (before, mut packed) = (warp.registers[all], [0; LANES]);
        for (at, &register) in parts.iter().enumerate() {
            let shift = at as u32 * part.bits;
            if is_packing {
                packed
                    .iter_mut()
                    .zip(warp.registers[register])
                    .for_each(|(all, lane_value)| *all |= part.unsigned(lane_value) << shift);
            } else {
                warp.set(register, &before.map(|all| all >> shift));
            }
        }
        if is_packing {
            warp.set(all, &packed);
        }
        Ok(())
    })))
}
