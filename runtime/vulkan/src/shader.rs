//! Fits a unit of SPIR-V to a device. A unit cannot carry controls of floats that a device may
//! lack, since that device would refuse it, so they are added here.

use spirv::{Capability, Decoration, ExecutionMode, FPFastMathMode, Op};

const HEADER_WORDS: usize = 5;
/// The word of the header that is above every id.
const BOUND: usize = 3;

pub(crate) struct Shader {
    header: Vec<u32>,
    instructions: Vec<Vec<u32>>,
    entry_point: u32,
}

impl Shader {
    /// `None` if the bytes are not SPIR-V with an entry point.
    pub(crate) fn read(unit: &[u8]) -> Option<Self> {
        let (unit, []) = unit.as_chunks() else {
            return None;
        };
        let unit: Vec<_> = unit.iter().map(|&word| u32::from_le_bytes(word)).collect();
        let (header, mut rest) = unit
            .split_at_checked(HEADER_WORDS)
            .filter(|_| unit[0] == spirv::MAGIC_NUMBER)?;
        let mut instructions = Vec::new();
        while let Some(opening) = rest.first() {
            instructions.push(rest.split_off(..(opening >> 16).max(1) as usize)?.to_vec());
        }
        let mode = instructions.iter().find(|it| is(it, Op::ExecutionMode))?;
        Some(Self {
            header: header.to_vec(),
            entry_point: *mode.get(1)?,
            instructions,
        })
    }

    pub(crate) fn has(&self, capability: Capability) -> bool {
        let declaration = instruction(Op::Capability, &[capability as u32]);
        self.instructions.contains(&declaration)
    }

    /// Sets `DenormPreserve` or `RoundingModeRTE` for floats of this `width`.
    pub(crate) fn add_float_control(&mut self, mode: ExecutionMode, width: u32) {
        self.need(match mode {
            ExecutionMode::DenormPreserve => Capability::DenormPreserve,
            _ => Capability::RoundingModeRTE,
        });
        let control = instruction(Op::ExecutionMode, &[self.entry_point, mode as u32, width]);
        self.insert_before(Op::ExecutionMode, [control]);
    }

    /// Forbids fast math in every instruction, which takes `shaderFloatControls2`. The unit's own
    /// controls leave out `Fma` and the roundings to whole numbers.
    ///
    /// It is the default of each type that is set, and not the mode of only those instructions.
    /// Once a shader has the capability, NVIDIA's driver ignores the older controls.
    pub(crate) fn forbid_fast_math(&mut self) {
        let declared = |op| self.instructions.iter().filter(move |it| is(it, op));
        let floats: Vec<u32> = declared(Op::TypeFloat)
            .filter_map(|words| words.get(1).copied())
            .collect();
        let word = declared(Op::TypeInt).find(|words| words.get(2) == Some(&32));
        let Some(word) = word.filter(|_| !floats.is_empty()).map(|words| words[1]) else {
            return;
        };
        let nothing_allowed = self.header[BOUND];
        self.header[BOUND] = nothing_allowed.wrapping_add(1);
        let flags = [word, nothing_allowed, FPFastMathMode::NONE.bits()];
        self.insert_before(Op::Function, [instruction(Op::Constant, &flags)]);
        let (entry_point, mode) = (self.entry_point, ExecutionMode::FPFastMathDefault as u32);
        let default = |&float| {
            let operands = [entry_point, mode, float, nothing_allowed];
            instruction(Op::ExecutionModeId, &operands)
        };
        self.insert_before(Op::ExecutionMode, floats.iter().map(default));
        // The default says what these do, and they may not stand with it.
        self.instructions.retain(|words| match words[1..] {
            [_, it] if is(words, Op::Decorate) => it != Decoration::NoContraction as u32,
            [_, it, _] if is(words, Op::ExecutionMode) => {
                it != ExecutionMode::SignedZeroInfNanPreserve as u32
            }
            _ => true,
        });
        self.need(Capability::FloatControls2);
        let (name, _) = b"SPV_KHR_float_controls2\0".as_chunks();
        let name: Vec<_> = name.iter().map(|&word| u32::from_le_bytes(word)).collect();
        self.insert_before(Op::ExtInstImport, [instruction(Op::Extension, &name)]);
    }

    pub(crate) fn words(&self) -> Vec<u32> {
        [self.header.clone(), self.instructions.concat()].concat()
    }

    fn need(&mut self, capability: Capability) {
        if !self.has(capability) {
            let declaration = instruction(Op::Capability, &[capability as u32]);
            self.instructions.insert(0, declaration);
        }
    }

    /// Every kernel has each op that this is asked for.
    fn insert_before(&mut self, op: Op, new: impl IntoIterator<Item = Vec<u32>>) {
        if let Some(at) = self.instructions.iter().position(|words| is(words, op)) {
            self.instructions.splice(at..at, new);
        }
    }
}

fn instruction(op: Op, operands: &[u32]) -> Vec<u32> {
    [&[(operands.len() as u32 + 1) << 16 | op as u32], operands].concat()
}

fn is(instruction: &[u32], op: Op) -> bool {
    instruction[0] & 0xffff == op as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_for_each_float_replaces_the_older_controls() {
        let [main, word, single, double, sum, bound] = [1, 2, 3, 4, 5, 6];
        let size = instruction(
            Op::ExecutionMode,
            &[main, ExecutionMode::LocalSize as u32, 1, 1, 1],
        );
        let preserve = ExecutionMode::SignedZeroInfNanPreserve as u32;
        let types = [
            instruction(Op::TypeInt, &[word, 32, 0]),
            instruction(Op::TypeFloat, &[single, 32]),
            instruction(Op::TypeFloat, &[double, 64]),
        ];
        let unit = [
            vec![spirv::MAGIC_NUMBER, 0, 0, bound, 0],
            size.clone(),
            instruction(Op::ExecutionMode, &[main, preserve, 32]),
            instruction(Op::Decorate, &[sum, Decoration::NoContraction as u32]),
            types.concat(),
            instruction(Op::Function, &[]),
        ];
        let bytes: Vec<_> = unit
            .concat()
            .into_iter()
            .flat_map(u32::to_le_bytes)
            .collect();
        let mut shader = Shader::read(&bytes).unwrap();
        shader.forbid_fast_math();

        let default = |float| {
            let mode = ExecutionMode::FPFastMathDefault as u32;
            instruction(Op::ExecutionModeId, &[main, mode, float, bound])
        };
        let expected = [
            vec![spirv::MAGIC_NUMBER, 0, 0, bound + 1, 0],
            instruction(Op::Capability, &[Capability::FloatControls2 as u32]),
            default(single),
            default(double),
            size,
            types.concat(),
            instruction(Op::Constant, &[word, bound, 0]),
            instruction(Op::Function, &[]),
        ];
        assert_eq!(shader.words(), expected.concat());
    }
}
