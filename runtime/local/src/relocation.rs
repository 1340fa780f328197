//! The arithmetic of ELF relocations, as the x86-64 and AArch64 processor supplements define it.

use object::elf::*;

/// The room for one stub, which jumps to a function that a call could not reach.
pub(crate) const STUB_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Machine {
    X86_64,
    Aarch64,
}

/// The terms of a relocation's formula.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    pub symbol: i64,
    pub addend: i64,
    /// The address that is patched.
    pub place: i64,
    /// The global offset table.
    pub table: i64,
    /// The symbol's entry in that table, for a relocation that [needs one](Machine::needs_entry).
    pub entry: i64,
}

/// Where a relocation's value goes.
enum Field {
    Bits64,
    Bits32,
    /// `width` bits at `position` of an instruction hold the signed value, without its `scale` low
    /// bits.
    Immediate {
        position: u32,
        width: u32,
        scale: u32,
    },
    /// The 21 bits of `adr` and `adrp`, in two pieces.
    Adr,
}

impl Machine {
    pub(crate) const HOST: Self = if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else {
        Self::X86_64
    };

    pub(crate) fn elf_number(self) -> u16 {
        match self {
            Self::X86_64 => EM_X86_64,
            Self::Aarch64 => EM_AARCH64,
        }
    }

    pub(crate) fn stub(self, target: u64) -> [u8; STUB_BYTES] {
        let jump: u64 = match self {
            // jmp *2(%rip); int3; int3
            Self::X86_64 => 0xcccc_0000_0002_25ff,
            // ldr x16, .+8; br x16
            Self::Aarch64 => 0xd61f_0200_5800_0050,
        };
        (u128::from(target) << 64 | u128::from(jump)).to_le_bytes()
    }

    pub(crate) fn needs_entry(self, kind: u32) -> bool {
        match self {
            Self::X86_64 => {
                matches!(
                    kind,
                    R_X86_64_GOTPCREL
                        | R_X86_64_GOTPCRELX
                        | R_X86_64_REX_GOTPCRELX
                        | R_X86_64_GOT64
                )
            }
            Self::Aarch64 => matches!(kind, R_AARCH64_ADR_GOT_PAGE | R_AARCH64_LD64_GOT_LO12_NC),
        }
    }

    /// Patches the bytes at the start of `code`.
    pub(crate) fn apply(
        self,
        kind: u32,
        terms: Terms,
        code: &mut [u8],
    ) -> Result<(), &'static str> {
        let (value, field) = match self {
            _ if kind == 0 => return Ok(()),
            Self::X86_64 => x86_64(kind, terms)?,
            Self::Aarch64 => aarch64(kind, terms)?,
        };
        const OUTSIDE: &str = "it lies outside its section";
        let signed = |value: i64, width: u32| match value >> (width - 1) {
            0 | -1 => Ok(value as u32 & u32::MAX >> (32 - width)),
            _ => Err("its target is out of reach"),
        };
        let (mask, bits) = match field {
            Field::Bits64 => {
                *code.first_chunk_mut().ok_or(OUTSIDE)? = value.to_le_bytes();
                return Ok(());
            }
            Field::Bits32 => (u32::MAX, signed(value, 32)?),
            Field::Immediate { scale, .. } if value & ((1 << scale) - 1) != 0 => {
                return Err("its target is misaligned");
            }
            Field::Immediate {
                position,
                width,
                scale,
            } => (
                ((1 << width) - 1) << position,
                signed(value >> scale, width)? << position,
            ),
            Field::Adr => signed(value, 21)
                .map(|value| (0x60ff_ffe0, (value & 3) << 29 | (value >> 2) << 5))?,
        };
        let word = code.first_chunk_mut().ok_or(OUTSIDE)?;
        *word = (u32::from_le_bytes(*word) & !mask | bits).to_le_bytes();
        Ok(())
    }
}

const UNSUPPORTED: &str =
    "its type is not supported; compile with -fPIC and without thread-local storage";

fn x86_64(
    kind: u32,
    Terms {
        symbol,
        addend,
        place,
        table,
        entry,
    }: Terms,
) -> Result<(i64, Field), &'static str> {
    let (value, field) = match kind {
        R_X86_64_64 => (symbol, Field::Bits64),
        R_X86_64_PC64 => (symbol.wrapping_sub(place), Field::Bits64),
        R_X86_64_PC32 | R_X86_64_PLT32 => (symbol.wrapping_sub(place), Field::Bits32),
        R_X86_64_GOTPCREL | R_X86_64_GOTPCRELX | R_X86_64_REX_GOTPCRELX => {
            (entry - place, Field::Bits32)
        }
        R_X86_64_GOTPC32 => (table - place, Field::Bits32),
        R_X86_64_GOTPC64 => (table - place, Field::Bits64),
        R_X86_64_GOT64 => (entry - table, Field::Bits64),
        R_X86_64_GOTOFF64 | R_X86_64_PLTOFF64 => (symbol.wrapping_sub(table), Field::Bits64),
        _ => return Err(UNSUPPORTED),
    };
    Ok((value.wrapping_add(addend), field))
}

fn aarch64(
    kind: u32,
    Terms {
        symbol,
        addend,
        place,
        entry,
        ..
    }: Terms,
) -> Result<(i64, Field), &'static str> {
    let target = symbol.wrapping_add(addend);
    let distance = target.wrapping_sub(place);
    let pages = |address: i64| ((address >> 12) - (place >> 12), Field::Adr);
    let words = |position, width| {
        (
            distance,
            Field::Immediate {
                position,
                width,
                scale: 2,
            },
        )
    };
    // These two take some bits of an address, so the value is wrapped into the field's signed
    // range.
    let in_page = |address: i64, scale| match scale {
        0 => (
            address << 52 >> 52,
            Field::Immediate {
                position: 10,
                width: 12,
                scale,
            },
        ),
        _ => (
            address & 0xfff,
            Field::Immediate {
                position: 10,
                width: 12,
                scale,
            },
        ),
    };
    let quarter = |n: u32| {
        (
            i64::from((target >> (16 * n)) as i16),
            Field::Immediate {
                position: 5,
                width: 16,
                scale: 0,
            },
        )
    };
    Ok(match kind {
        R_AARCH64_ABS64 => (target, Field::Bits64),
        R_AARCH64_PREL64 => (distance, Field::Bits64),
        R_AARCH64_PREL32 => (distance, Field::Bits32),
        R_AARCH64_CALL26 | R_AARCH64_JUMP26 => words(0, 26),
        R_AARCH64_CONDBR19 | R_AARCH64_LD_PREL_LO19 => words(5, 19),
        R_AARCH64_TSTBR14 => words(5, 14),
        R_AARCH64_ADR_PREL_LO21 => (distance, Field::Adr),
        R_AARCH64_ADR_PREL_PG_HI21 | R_AARCH64_ADR_PREL_PG_HI21_NC => pages(target),
        R_AARCH64_ADD_ABS_LO12_NC | R_AARCH64_LDST8_ABS_LO12_NC => in_page(target, 0),
        R_AARCH64_LDST16_ABS_LO12_NC => in_page(target, 1),
        R_AARCH64_LDST32_ABS_LO12_NC => in_page(target, 2),
        R_AARCH64_LDST64_ABS_LO12_NC => in_page(target, 3),
        R_AARCH64_LDST128_ABS_LO12_NC => in_page(target, 4),
        R_AARCH64_ADR_GOT_PAGE | R_AARCH64_LD64_GOT_LO12_NC if addend != 0 => {
            return Err("it has an addend");
        }
        R_AARCH64_ADR_GOT_PAGE => pages(entry),
        R_AARCH64_LD64_GOT_LO12_NC => in_page(entry, 3),
        R_AARCH64_MOVW_UABS_G0_NC => quarter(0),
        R_AARCH64_MOVW_UABS_G1_NC => quarter(1),
        R_AARCH64_MOVW_UABS_G2_NC => quarter(2),
        R_AARCH64_MOVW_UABS_G3 => quarter(3),
        _ => return Err(UNSUPPORTED),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The instructions lie one after another, and the results are what `ld.lld` makes of them.
    #[test]
    fn aarch64_instructions_are_patched_as_a_linker_does() {
        let cases: [(u32, u32, u32); 17] = [
            (R_AARCH64_CALL26, 0x9400_0000, 0x97ff_f2ac),
            (R_AARCH64_JUMP26, 0x1400_0000, 0x17ff_f2ab),
            (R_AARCH64_CONDBR19, 0x5400_0000, 0x54fe_5540),
            (R_AARCH64_LD_PREL_LO19, 0x5800_0000, 0x58fe_5520),
            (R_AARCH64_TSTBR14, 0x3608_0000, 0x360e_5500),
            (R_AARCH64_ADR_PREL_LO21, 0x1000_0001, 0x10fe_54e1),
            (R_AARCH64_ADR_PREL_PG_HI21, 0x9000_0002, 0x90ff_ffe2),
            (R_AARCH64_ADD_ABS_LO12_NC, 0x9100_0042, 0x912a_c042),
            (R_AARCH64_LDST8_ABS_LO12_NC, 0x3940_0040, 0x396a_c040),
            (R_AARCH64_LDST16_ABS_LO12_NC, 0x7940_0040, 0x7955_6040),
            (R_AARCH64_LDST32_ABS_LO12_NC, 0xbd40_0040, 0xbd4a_b040),
            (R_AARCH64_LDST64_ABS_LO12_NC, 0xf940_0040, 0xf945_5840),
            (R_AARCH64_LDST128_ABS_LO12_NC, 0x3dc0_0040, 0x3dc2_ac40),
            (R_AARCH64_MOVW_UABS_G0_NC, 0xf280_0000, 0xf297_5600),
            (R_AARCH64_MOVW_UABS_G1_NC, 0xf2a0_0000, 0xf2b3_0ec0),
            (R_AARCH64_MOVW_UABS_G2_NC, 0xf2c0_0000, 0xf2cf_e240),
            (R_AARCH64_MOVW_UABS_G3, 0xd2e0_0000, 0xd2e0_0000),
        ];
        for (place, (kind, before, after)) in (0x7f12_9876_f000..).step_by(4).zip(cases) {
            let mut code = before.to_le_bytes();
            let terms = Terms {
                symbol: 0x7f12_9876_ba00,
                addend: 0xb0,
                place,
                ..Terms::default()
            };
            Machine::Aarch64.apply(kind, terms, &mut code).unwrap();
            assert_eq!(u32::from_le_bytes(code), after, "type {kind}");
        }
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        let apply = |machine: Machine, kind, symbol| {
            machine.apply(
                kind,
                Terms {
                    symbol,
                    ..Terms::default()
                },
                &mut [0; 4],
            )
        };
        assert_eq!(
            apply(Machine::Aarch64, R_AARCH64_CALL26, 1 << 27),
            Err("its target is out of reach")
        );
        assert_eq!(
            apply(Machine::Aarch64, R_AARCH64_LDST128_ABS_LO12_NC, 8),
            Err("its target is misaligned")
        );
        assert_eq!(
            apply(Machine::X86_64, R_X86_64_PC32, 1 << 31),
            Err("its target is out of reach")
        );
        assert_eq!(
            apply(Machine::X86_64, R_X86_64_64, 0),
            Err("it lies outside its section")
        );
    }
}
