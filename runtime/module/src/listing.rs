//! Instructions as text, for people to read.

use crate::{
    Access, Address, Binding, Buffer, ExternalTensor, Instruction, Kernel, Operand, Register,
};
use std::fmt::{self, Display, Formatter};

impl Instruction {
    /// One line, which names a kernel by its name among `kernels`.
    pub fn display(&self, kernels: &[Kernel]) -> impl Display {
        fmt::from_fn(move |f| match self {
            Self::Allocate { buffer, bytes } => write!(f, "allocate {buffer}, {bytes}"),
            Self::Dispatch {
                kernel,
                bindings,
                scalars,
                grid,
                scratch_bytes,
            } => {
                let name = kernels
                    .get(*kernel as usize)
                    .map_or("?", |kernel| &kernel.name);
                let (bindings, scalars, grid) = (list(bindings), list(scalars), list(grid));
                write!(
                    f,
                    "dispatch {name}({bindings}) scalars [{scalars}] grid [{grid}] scratch {scratch_bytes}"
                )
            }
            Self::Copy { from, to, bytes } => write!(f, "copy {from} to {to}, {bytes}"),
            Self::Read {
                result,
                from,
                bytes,
            } => write!(f, "{result} = read {from}, {bytes}"),
            Self::Move { result, value } => write!(f, "{result} = {value}"),
            Self::Compute {
                result,
                operation,
                left,
                right,
            } => write!(f, "{result} = {operation:?}({left}, {right})"),
            Self::Jump { to } => write!(f, "jump to {to}"),
            Self::JumpIfZero { value, to } => write!(f, "jump to {to} if {value} is zero"),
            Self::Assert {
                value,
                message,
                arguments,
            } => {
                write!(f, "assert {value}, {message:?} [{}]", list(arguments))
            }
            Self::External {
                name,
                parameters,
                arguments,
                results,
            } => {
                write!(
                    f,
                    "external {name}{parameters:?}({}) -> ({})",
                    list(arguments),
                    list(results)
                )
            }
            Self::Return { sizes } => write!(f, "return [{}]", list(sizes)),
        })
    }
}

fn list(items: &[impl Display]) -> String {
    items
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

impl Display for Register {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Constant(constant) => constant.fmt(f),
            Self::Register(register) => register.fmt(f),
        }
    }
}

impl Display for Buffer {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Argument(position) => write!(f, "argument{position}"),
            Self::Constant(blob) => write!(f, "blob{}", blob.0),
            Self::Arena => f.write_str("arena"),
            Self::Temporary(position) => write!(f, "temporary{position}"),
            Self::Result(position) => write!(f, "result{position}"),
            Self::Parameter(position) => write!(f, "parameter{position}"),
            Self::Prepared(position) => write!(f, "prepared{position}"),
        }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.offset == 0 {
            self.buffer.fmt(f)
        } else {
            write!(f, "{}+{}", self.buffer, self.offset)
        }
    }
}

impl Display for Binding {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let access = match self.access {
            Access::Read => "",
            Access::Write => "out ",
            Access::Update => "inout ",
        };
        write!(f, "{access}{}:{}", self.address, self.bytes)
    }
}

impl Display for ExternalTensor {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(
            f,
            "{}:{}[{}]",
            self.address,
            self.element,
            list(&self.shape)
        )
    }
}
