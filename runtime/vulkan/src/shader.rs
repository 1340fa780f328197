//! Fits a unit of SPIR-V to a device.

use spirv::{Capability, ExecutionMode, Op};

const HEADER_WORDS: usize = 5;

pub(crate) struct Shader {
    pub words: Vec<u32>,
    pub uses_subgroups: bool,
}

impl Shader {
    /// Adds `float_controls`, which a unit cannot carry itself, since a device that lacks one would
    /// refuse it. `None` if the bytes are not SPIR-V with an entry point.
    pub(crate) fn new(unit: &[u8], float_controls: &[(ExecutionMode, u32)]) -> Option<Self> {
        let (unit, []) = unit.as_chunks() else {
            return None;
        };
        let unit: Vec<_> = unit.iter().map(|&word| u32::from_le_bytes(word)).collect();
        let (header, mut rest) = unit
            .split_at_checked(HEADER_WORDS)
            .filter(|_| unit[0] == spirv::MAGIC_NUMBER)?;
        let opening = |op: Op, words: u32| words << 16 | op as u32;

        let mut shader = Self {
            words: header.to_vec(),
            uses_subgroups: false,
        };
        for (mode, capability) in [
            (ExecutionMode::DenormPreserve, Capability::DenormPreserve),
            (ExecutionMode::RoundingModeRTE, Capability::RoundingModeRTE),
        ] {
            if float_controls.iter().any(|control| control.0 == mode) {
                shader
                    .words
                    .extend([opening(Op::Capability, 2), capability as u32]);
            }
        }
        loop {
            let instruction;
            (instruction, rest) = rest.split_at_checked((*rest.first()? >> 16).max(1) as usize)?;
            shader.words.extend(instruction);
            shader.uses_subgroups |= instruction
                == [
                    opening(Op::Capability, 2),
                    Capability::GroupNonUniform as u32,
                ];
            if instruction[0] & 0xffff == Op::ExecutionMode as u32 {
                for &(mode, width) in float_controls {
                    shader.words.extend([
                        opening(Op::ExecutionMode, 4),
                        *instruction.get(1)?,
                        mode as u32,
                        width,
                    ]);
                }
                shader.words.extend(rest);
                return Some(shader);
            }
        }
    }
}
