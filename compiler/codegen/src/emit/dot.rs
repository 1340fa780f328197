//! A [matrix instruction](MatrixInstruction) of one lane, across the lanes of a vector: each adds
//! the dot product of two words to its sum.

use super::Emitter;
use crate::formula::Term;
use tenon_ir::MatrixInstruction;
use tenon_mlir::{Scalar, Value};

impl<'b> Emitter<'b> {
    pub(super) fn dot(
        &mut self,
        instruction: usize,
        words: [Term; 2],
        sum: Term,
        width: i64,
    ) -> Value {
        let instruction = self.f.instructions[instruction].clone();
        let Some((name, attrs)) = &instruction.op else {
            return self.expand_dot(&instruction, words, sum, width);
        };
        let operands = [words[0], words[1], sum].map(|term| self.value_with_lanes(term, width));
        self.b
            .op(name)
            .operands(&operands)
            .attrs(attrs)
            .value(operands[2].ty())
    }

    /// The portable expansion. It widens every element and multiplies them all, and then adds up
    /// those of each word. LLVM knows that shape, and turns it into `pmaddwd` where it can.
    fn expand_dot(
        &mut self,
        instruction: &MatrixInstruction,
        words: [Term; 2],
        sum: Term,
        width: i64,
    ) -> Value {
        let (b, sum) = (self.b, self.value_with_lanes(sum, width));
        let [left, right] = [0, 1].map(|side| self.unpack(instruction, side, words[side], width));
        let products = (left * right).value;
        let depth = instruction.shape[2];
        let at_depth = |step| {
            b.scalar(self.shuffle(
                products,
                products,
                (0..width).map(|lane| lane * depth + step),
            ))
        };
        let mut steps = (0..depth).map(at_depth).collect::<Vec<_>>().into_iter();
        let first = steps.next().expect("an instruction has some depth");
        (b.scalar(sum) + steps.fold(first, |dot, product| dot + product)).value
    }

    /// The elements of each lane's word in the order of the depth, as numbers of the type of the
    /// sums.
    fn unpack(
        &mut self,
        instruction: &MatrixInstruction,
        side: usize,
        word: Term,
        width: i64,
    ) -> Scalar<'b> {
        let (b, ty) = (self.b, instruction.types[side]);
        let (per_word, depth) = (instruction.elements_per_word(side), instruction.shape[2]);
        let integer = b.int(ty.bits().expect("it is a number"));
        let words = self.value_with_lanes(word, width);
        let mut elements = b.apply(
            "vector.bitcast",
            &[words],
            integer.vector((per_word * width) as usize),
        );

        let positions = instruction.positions_by_depth(side);
        if !positions.iter().copied().eq(0..per_word) {
            let order = (0..width * depth)
                .map(|at| at / depth * per_word + positions[(at % depth) as usize]);
            elements = self.shuffle(elements, elements, order);
        }
        if ty.is_float() {
            elements = b.apply(
                "arith.bitcast",
                &[elements],
                ty.vector((depth * width) as usize),
            );
        }
        b.scalar(elements)
            .unsigned_if(ty.is_unsigned())
            .to(instruction.types[2])
            .signed()
    }
}
