//! A function on buffers as a list of instructions.

use super::{Tables, element_type};
use crate::dialect::{invoked_types, sizes_of_all};
use crate::stream::ARENA_BYTES;
use tenon_ir::{Assert, External, Size};
use tenon_mlir::{Attr, Block, Error, Map, Op, Result, TypeKind, Value};
use tenon_module::{
    Access, Address, Binding, Buffer, ExternalTensor, Function, Instruction, Operand, Operation,
    Register,
};

pub struct Assembler<'a> {
    function: Function,
    tables: &'a mut Tables,
    scalars: Map<Value, Operand>,
    addresses: Map<Value, Address>,
}

pub fn translate(function: Op, tables: &mut Tables) -> Result<Function> {
    let mut assembler = Assembler {
        function: Function::default(),
        tables,
        scalars: Map::default(),
        addresses: Map::default(),
    };
    assembler.function.arena_bytes = function
        .attr(ARENA_BYTES)
        .and_then(Attr::as_int)
        .unwrap_or(0) as u64;
    let body = function.body(0);
    let (buffers, sizes): (Vec<_>, Vec<_>) = body
        .args()
        .into_iter()
        .partition(|arg| arg.ty().kind() == TypeKind::MemRef);
    let argument = |buffer: Value| {
        (
            buffer,
            Address {
                buffer: Buffer::Argument(buffer.position() as u32),
                offset: 0,
            },
        )
    };
    assembler
        .addresses
        .extend(buffers.into_iter().map(argument));
    assembler.variables(&sizes);
    let sizes = assembler.block(body)?;
    assembler.push(Instruction::Return { sizes });
    Ok(assembler.function)
}

impl Assembler<'_> {
    /// Translates a block but for its terminator, and gives that one's operands.
    fn block(&mut self, block: Block) -> Result<Vec<Operand>> {
        for op in block.inner_ops() {
            match op.name() {
                "scf.if" => self.branch(op)?,
                "scf.for" => self.counted_loop(op)?,
                "scf.while" => self.while_loop(op)?,
                "tenon.invoke" => self.invoke(op)?,
                _ => self.plain(op).ok_or_else(|| {
                    Error::invalid(op, format!("the host cannot run this {}", op.name()))
                })?,
            }
        }
        Ok(self.operands(&block.yielded()))
    }

    fn plain(&mut self, op: Op) -> Option<()> {
        let address = |at: usize| self.addresses.get(&op.operand(at)).copied();
        let instruction = match op.name() {
            "tenon.allocate" => return self.allocate(op),
            "tenon.constant" => {
                let buffer = Buffer::Constant(self.tables.blob(op.attr("value")?.as_dense()?));
                self.addresses
                    .insert(op.result(0), Address { buffer, offset: 0 });
                return Some(());
            }
            "tenon.parameter" => {
                let buffer = self.tables.parameters.buffer(op)?;
                self.addresses
                    .insert(op.result(0), Address { buffer, offset: 0 });
                return Some(());
            }
            "tenon.resize" => Instruction::Allocate {
                buffer: address(0)?.buffer,
                bytes: self.operand(op.operand(1)),
            },
            "tenon.copy" => Instruction::Copy {
                from: address(0)?,
                to: address(1)?,
                bytes: self.operand(op.operand(2)),
            },
            "tenon.launch" => self.launch(op)?,
            "tenon.assert" => {
                let Assert {
                    condition,
                    message,
                    arguments,
                } = Assert::read(op);
                Instruction::Assert {
                    value: self.operand(condition),
                    message: message.into(),
                    arguments: self.operands(&arguments),
                }
            }
            "tenon.read" => {
                let mut from = address(0)?;
                let ty = op.result(0).ty();
                from.offset += op.attr("offset")?.as_int()? as u64;
                let result = self.register();
                self.push(Instruction::Read {
                    result,
                    from,
                    bytes: ty.bytes() as u8,
                });
                let stored = Operand::Register(result);
                let value = if ty.is_bool() {
                    // Any byte but zero is true, as it is for kernels.
                    self.compute(Operation::LessUnsigned, Operand::Constant(0), stored)
                } else {
                    self.wrapped(stored, ty)
                };
                self.scalars.insert(op.result(0), value);
                return Some(());
            }
            _ => {
                let value = self.arithmetic(op)?;
                self.scalars.insert(op.result(0), value);
                return Some(());
            }
        };
        self.push(instruction);
        Some(())
    }

    fn allocate(&mut self, op: Op) -> Option<()> {
        let number = |name| op.attr(name).and_then(Attr::as_int);
        let (buffer, offset) = match (number("result"), number("temporary")) {
            (Some(result), _) => (Buffer::Result(result as u32), 0),
            (_, Some(temporary)) => {
                self.function.temporaries = self.function.temporaries.max(temporary as u32 + 1);
                (Buffer::Temporary(temporary as u32), 0)
            }
            _ => (Buffer::Arena, number("offset")? as u64),
        };
        if let (Buffer::Result(_), Some(bytes)) = (buffer, number("bytes")) {
            self.push(Instruction::Allocate {
                buffer,
                bytes: Operand::Constant(bytes),
            });
        }
        self.addresses
            .insert(op.result(0), Address { buffer, offset });
        Some(())
    }

    fn launch(&mut self, op: Op) -> Option<Instruction> {
        let &(number, kernel) = self.tables.kernels.get(op.attr("kernel")?.as_symbol()?)?;
        let launch = kernel.launch()?;
        let writes = op.attr("writes")?.as_ints()?;
        // The buffers, then the bytes of each, then the scalars.
        let operands = op.operands();
        let updates = op
            .attr("updates")
            .and_then(Attr::as_ints)
            .unwrap_or_default();
        let binding = |(at, &written): (usize, &i64)| {
            let bytes = self.operand(operands[writes.len() + at]);
            let write = if updates.contains(&(at as i64)) {
                Access::Update
            } else {
                Access::Write
            };
            let access = if written == 0 { Access::Read } else { write };
            Some(Binding {
                address: *self.addresses.get(&operands[at])?,
                bytes,
                access,
            })
        };
        let bindings = writes
            .iter()
            .enumerate()
            .map(binding)
            .collect::<Option<_>>()?;
        let scalars = self.operands(&operands[2 * writes.len()..]);
        let [x, y, z] = launch.grid.map(|count| self.affine(&count, &scalars));
        let scratch_bytes = self.affine(&launch.scratch_bytes, &scalars)?;
        Some(Instruction::Dispatch {
            kernel: number,
            bindings,
            scalars,
            grid: [x?, y?, z?],
            scratch_bytes,
        })
    }

    fn invoke(&mut self, op: Op) -> Result<()> {
        let ([arguments, results], operands) = (invoked_types(op), op.operands());
        let types = [&arguments[..], &results].concat();
        let size = |size| match size {
            Size::Static(size) => Operand::Constant(size),
            Size::Dynamic(value) => self.operand(value),
        };
        let unsigned = op
            .attr("unsigned")
            .and_then(Attr::as_ints)
            .unwrap_or_default();
        let mut tensors = Vec::new();
        for ((ty, buffer), sizes) in types
            .iter()
            .zip(&operands)
            .zip(sizes_of_all(&types, &operands[types.len()..]))
        {
            let shape = sizes.into_iter().map(size).collect();
            let element = match ty.element().bits() {
                Some(bits)
                    if ty.element().is_integer() && unsigned.contains(&(tensors.len() as i64)) =>
                {
                    op.ctx().uint(bits)
                }
                _ => ty.element(),
            };
            tensors.push(ExternalTensor {
                address: self.addresses[buffer],
                element: element_type(op, element)?,
                shape,
            });
        }
        let External {
            name, parameters, ..
        } = External::read(op);
        let results = tensors.split_off(arguments.len());
        self.push(Instruction::External {
            name: name.into(),
            parameters,
            arguments: tensors,
            results,
        });
        Ok(())
    }

    fn branch(&mut self, op: Op) -> Result<()> {
        let results = self.variables(&op.results());
        let mut jump = self.jump_if_zero(self.operand(op.operand(0)));
        for (at, block) in op.blocks().into_iter().enumerate() {
            if at > 0 {
                let past = self.push(Instruction::Jump { to: 0 });
                self.land(std::mem::replace(&mut jump, past));
            }
            let yielded = self.block(block)?;
            self.assign(&results, &yielded);
        }
        self.land(jump);
        Ok(())
    }

    fn counted_loop(&mut self, op: Op) -> Result<()> {
        let operands = self.operands(&op.operands());
        let body = op.body(0);
        let state = self.variables(&body.args());
        self.assign(&state, &[&operands[..1], &operands[3..]].concat());
        let start = self.function.instructions.len() as u32;
        let counter = Operand::Register(state[0]);
        let less = if op.attr("unsignedCmp").is_some() {
            Operation::LessUnsigned
        } else {
            Operation::Less
        };
        let goes_on = self.compute(less, counter, operands[1]);
        let exit = self.jump_if_zero(goes_on);
        let mut next = self.block(body)?;
        next.insert(0, self.compute(Operation::Add, counter, operands[2]));
        self.assign(&state, &next);
        self.push(Instruction::Jump { to: start });
        self.land(exit);
        self.scalars.extend(
            op.results()
                .into_iter()
                .zip(state[1..].iter().copied().map(Operand::Register)),
        );
        Ok(())
    }

    fn while_loop(&mut self, op: Op) -> Result<()> {
        let state = self.variables(&op.body(0).args());
        self.assign(&state, &self.operands(&op.operands()));
        let start = self.function.instructions.len() as u32;
        let passed = self.block(op.body(0))?;
        let exit = self.jump_if_zero(passed[0]);
        for values in [op.body(1).args(), op.results()] {
            self.scalars
                .extend(values.into_iter().zip(passed[1..].iter().copied()));
        }
        let next = self.block(op.body(1))?;
        self.assign(&state, &next);
        self.push(Instruction::Jump { to: start });
        self.land(exit);
        Ok(())
    }

    pub(super) fn operand(&self, value: Value) -> Operand {
        self.scalars[&value]
    }

    fn operands(&self, values: &[Value]) -> Vec<Operand> {
        values.iter().map(|&value| self.operand(value)).collect()
    }

    fn register(&mut self) -> Register {
        self.function.registers += 1;
        Register(self.function.registers - 1)
    }

    /// A register for each of `values`.
    fn variables(&mut self, values: &[Value]) -> Vec<Register> {
        let registers: Vec<_> = values.iter().map(|_| self.register()).collect();
        self.scalars.extend(
            values
                .iter()
                .copied()
                .zip(registers.iter().copied().map(Operand::Register)),
        );
        registers
    }

    /// Sets all `registers`, which are in ascending order, at once.
    fn assign(&mut self, registers: &[Register], values: &[Operand]) {
        let mut values = values.to_vec();
        for (at, value) in values.iter_mut().enumerate() {
            // A register that an earlier move overwrites is saved first.
            if let Operand::Register(source) = value
                && registers[..at]
                    .binary_search_by_key(&source.0, |earlier| earlier.0)
                    .is_ok()
            {
                let result = self.register();
                self.push(Instruction::Move {
                    result,
                    value: std::mem::replace(value, Operand::Register(result)),
                });
            }
        }
        for (&result, value) in registers.iter().zip(values) {
            self.push(Instruction::Move { result, value });
        }
    }

    /// An operation, which is done here if it is a shift by a constant of nothing or of a constant.
    pub(super) fn compute(
        &mut self,
        operation: Operation,
        left: Operand,
        right: Operand,
    ) -> Operand {
        use Operation::{ShiftLeft, ShiftRight, ShiftRightUnsigned};
        match (operation, left, right) {
            (ShiftLeft | ShiftRight | ShiftRightUnsigned, _, Operand::Constant(0)) => left,
            (ShiftLeft, Operand::Constant(x), Operand::Constant(by @ 0..64)) => {
                Operand::Constant(x << by)
            }
            (ShiftRight, Operand::Constant(x), Operand::Constant(by @ 0..64)) => {
                Operand::Constant(x >> by)
            }
            (ShiftRightUnsigned, Operand::Constant(x), Operand::Constant(by @ 0..64)) => {
                Operand::Constant((x as u64 >> by) as i64)
            }
            _ => {
                let result = self.register();
                self.push(Instruction::Compute {
                    result,
                    operation,
                    left,
                    right,
                });
                Operand::Register(result)
            }
        }
    }

    fn push(&mut self, instruction: Instruction) -> usize {
        self.function.instructions.push(instruction);
        self.function.instructions.len() - 1
    }

    fn jump_if_zero(&mut self, value: Operand) -> usize {
        self.push(Instruction::JumpIfZero { value, to: 0 })
    }

    /// Makes the jump at `jump` go to the next instruction.
    fn land(&mut self, jump: usize) {
        let here = self.function.instructions.len() as u32;
        if let Instruction::Jump { to } | Instruction::JumpIfZero { to, .. } =
            &mut self.function.instructions[jump]
        {
            *to = here;
        }
    }
}
