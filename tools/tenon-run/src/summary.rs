//! What a target needs and holds, and the memory that each of its instructions touches.

use std::collections::BTreeSet;
use tenon_module::gpu::GpuExecutable;
use tenon_runtime::{
    ModuleFile,
    module::{
        Access, Address, Buffer, ExternalTensor, Instruction, LocalExecutable, Operand, Target,
    },
};

pub(crate) struct TargetSummary<'a> {
    /// The architecture and the features, if the executable is in a known format.
    pub needs: Option<(&'a str, Vec<&'a str>)>,
    pub routines: Vec<&'a str>,
    /// Those that the embedder must register.
    pub host_functions: Vec<&'a str>,
    pub executable_bytes: u64,
    pub constant_bytes: u64,
}

impl<'a> TargetSummary<'a> {
    pub fn of(file: &'a ModuleFile, target: &'a Target) -> Self {
        let code = file.blob(target.executable);
        let local = LocalExecutable::decode(code).map(|it| (it.architecture, it.features));
        let needs = local
            .or_else(|_| GpuExecutable::decode(code).map(|it| (it.architecture, it.features)))
            .ok();
        let (mut constants, mut routines) = (BTreeSet::new(), BTreeSet::new());
        let mut host_functions = BTreeSet::new();
        for instruction in target
            .functions
            .iter()
            .chain(target.initializers.iter().map(|it| &it.function))
            .flat_map(|function| &function.instructions)
        {
            if let Instruction::External { name, .. } = instruction {
                match name.strip_prefix(Instruction::HOST_FUNCTION_PREFIX) {
                    Some(name) => host_functions.insert(name),
                    None => routines.insert(name.as_str()),
                };
            }
            for used in uses(instruction) {
                if let Buffer::Constant(blob) = used.address.buffer {
                    constants.insert((blob.0, file.blob(blob).len() as u64));
                }
            }
        }
        let constant_bytes = constants.iter().map(|&(_, size)| size).sum();
        Self {
            needs,
            routines: routines.into_iter().collect(),
            host_functions: host_functions.into_iter().collect(),
            executable_bytes: code.len() as u64,
            constant_bytes,
        }
    }
}

/// What an instruction does with a range of a buffer.
#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub address: Address,
    /// `None` for a dynamic size.
    pub bytes: Option<u64>,
    pub access: Access,
}

pub(crate) fn uses(instruction: &Instruction) -> Vec<Use> {
    let known = |operand| {
        if let Operand::Constant(size) = operand {
            u64::try_from(size).ok()
        } else {
            None
        }
    };
    let of = |address, bytes, access| Use {
        address,
        bytes: known(bytes),
        access,
    };
    let tensor = |tensor: &ExternalTensor, access| {
        let bytes = tensor
            .shape
            .iter()
            .try_fold(tensor.element.bytes() as u64, |bytes, &size| {
                bytes.checked_mul(known(size)?)
            });
        Use {
            address: tensor.address,
            bytes,
            access,
        }
    };
    match *instruction {
        Instruction::Dispatch { ref bindings, .. } => bindings
            .iter()
            .map(|it| of(it.address, it.bytes, it.access))
            .collect(),
        Instruction::External {
            ref arguments,
            ref results,
            ..
        } => arguments
            .iter()
            .map(|it| tensor(it, Access::Read))
            .chain(results.iter().map(|it| tensor(it, Access::Write)))
            .collect(),
        Instruction::Copy { from, to, bytes } => {
            vec![of(from, bytes, Access::Read), of(to, bytes, Access::Write)]
        }
        Instruction::Read { from, bytes, .. } => {
            vec![of(from, Operand::Constant(bytes.into()), Access::Read)]
        }
        _ => Vec::new(),
    }
}
