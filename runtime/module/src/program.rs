//! The host program: a short list of instructions that the runtime interprets for any device.

use crate::{BlobId, ElementType};
use serde::{Deserialize, Serialize};

/// The host program of one public function.
///
/// On entry, the first registers hold the dynamic sizes of the arguments, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub registers: u32,
    /// The size of [`Buffer::Arena`].
    pub arena_bytes: u64,
    /// The number of [`Buffer::Temporary`] buffers.
    pub temporaries: u32,
    pub instructions: Vec<Instruction>,
    /// The results that may lie in the memory of a donated argument.
    #[serde(skip)]
    pub in_place: Vec<InPlace>,
}

/// A promise that a host program is right whether a result has memory of its own or starts where an
/// argument does.
///
/// Typically the program copies the argument to the result, and then reads and updates only the
/// result. In place, that copy has the same two ends and is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InPlace {
    pub argument: u32,
    pub result: u32,
}

/// Holds one `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Register(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operand {
    Constant(i64),
    Register(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Buffer {
    /// Never written.
    Argument(u32),
    /// Never written.
    Constant(BlobId),
    /// Holds the intermediate tensors of static size.
    Arena,
    /// An intermediate tensor of dynamic size. [`Instruction::Allocate`] sizes it.
    Temporary(u32),
    /// Goes to the caller. [`Instruction::Allocate`] sizes it.
    Result(u32),
    /// One of the module's parameters. Never written.
    Parameter(u32),
    /// A result of one of the target's [initializers](crate::Initializer). Never written.
    Prepared(u32),
}

/// Where a tensor starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub buffer: Buffer,
    /// In bytes.
    pub offset: u64,
}

/// A tensor that a kernel uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub address: Address,
    pub bytes: Operand,
    pub access: Access,
}

/// What a kernel does with a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    /// A write that is known to build on what the binding holds. It runs as any other write does.
    Update,
}

impl Access {
    /// Whether the binding may change.
    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

/// A tensor that an external routine uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExternalTensor {
    pub address: Address,
    /// Integers are given as signed.
    pub element: ElementType,
    pub shape: Vec<Operand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Instruction {
    /// Gives a temporary or a result room for `bytes`. What it held is lost.
    Allocate {
        buffer: Buffer,
        bytes: Operand,
    },
    /// Runs a kernel once for each tile of the grid. Each running tile has `scratch_bytes` to
    /// itself.
    Dispatch {
        kernel: u32,
        bindings: Vec<Binding>,
        scalars: Vec<Operand>,
        grid: [Operand; 3],
        scratch_bytes: Operand,
    },
    /// The two ranges do not overlap.
    Copy {
        from: Address,
        to: Address,
        bytes: Operand,
    },
    /// Waits for the device, and reads an integer of 1, 2, 4 or 8 bytes, extended by its sign.
    Read {
        result: Register,
        from: Address,
        bytes: u8,
    },
    Move {
        result: Register,
        value: Operand,
    },
    Compute {
        result: Register,
        operation: Operation,
        left: Operand,
        right: Operand,
    },
    /// Continues at the instruction with this position.
    Jump {
        to: u32,
    },
    JumpIfZero {
        value: Operand,
        to: u32,
    },
    /// Fails the call if `value` is zero. In the message, `{0}` stands for the first of
    /// `arguments`, and so on.
    Assert {
        value: Operand,
        message: String,
        arguments: Vec<Operand>,
    },
    /// Calls a routine of the runtime, such as an FFT. No result overlaps an argument.
    External {
        name: String,
        parameters: Vec<i64>,
        arguments: Vec<ExternalTensor>,
        results: Vec<ExternalTensor>,
    },
    /// Ends the call, with the dynamic sizes of the results, in order.
    Return {
        sizes: Vec<Operand>,
    },
}

impl Instruction {
    /// What starts the name of an [`Instruction::External`] that calls one of the embedder's
    /// functions, and no routine of the runtime. Its parameters are then the bytes of the call's
    /// configuration.
    pub const HOST_FUNCTION_PREFIX: &str = "host.";
}

/// Arithmetic on `i64`. It wraps, a shift counts modulo 64, and a comparison gives 0 or 1. Division
/// by zero fails the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    DivideUnsigned,
    RemainderUnsigned,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    Equal,
    Less,
    LessUnsigned,
}
