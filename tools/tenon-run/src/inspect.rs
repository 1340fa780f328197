//! `inspect`: what a module holds, read without loading its code.

use crate::{ModuleFlags, Tool, print};
use clap::Args;
use std::{
    collections::BTreeSet,
    io::{self, Write},
};
use tenon_cli::Failure;
use tenon_runtime::{
    ModuleFile,
    module::{Address, Buffer, FORMAT_VERSION, Function, Instruction, LocalExecutable, Target},
};

#[derive(Args, Debug)]
pub struct InspectFlags {
    #[command(flatten)]
    pub module: ModuleFlags,
    /// Also list the instructions of each host program
    #[arg(long)]
    instructions: bool,
}

impl Tool<'_> {
    pub fn inspect(&self, flags: &InspectFlags) -> Result<(), Failure> {
        let file = self.open(&flags.module)?;
        print(|out| {
            writeln!(out, "module: format version {FORMAT_VERSION}, {}", show_bytes(file.bytes().len() as u64))?;
            for signature in &file.module().signatures {
                writeln!(out, "function {signature}")?;
                for (what, tensors) in [("argument", &signature.arguments), ("result", &signature.results)] {
                    for (position, tensor) in tensors.iter().enumerate().filter(|(_, t)| t.stored != t.declared) {
                        writeln!(out, "  {what} {position} is stored as {}", tensor.stored)?;
                    }
                }
            }
            file.module().targets.iter().try_for_each(|target| write_target(out, &file, target, flags))
        })
    }
}

fn write_target(out: &mut dyn Write, file: &ModuleFile, target: &Target, flags: &InspectFlags) -> io::Result<()> {
    let code = file.blob(target.executable);
    writeln!(out, "target {}, by {}", target.device, target.backend)?;
    if let Ok(LocalExecutable { architecture, features, .. }) = LocalExecutable::decode(code) {
        writeln!(out, "  architecture: {architecture}")?;
        writeln!(out, "  features: {}", if features.is_empty() { "none".into() } else { features.join(" ") })?;
    }
    let addresses = target.functions.iter().flat_map(|function| &function.instructions).flat_map(read_addresses);
    let constants: BTreeSet<_> = addresses
        .filter_map(|address| {
            if let Buffer::Constant(blob) = address.buffer { Some((blob.0, file.blob(blob).len())) } else { None }
        })
        .collect();
    writeln!(out, "  executable: {}", show_bytes(code.len() as u64))?;
    writeln!(out, "  constants: {}", show_bytes(constants.iter().map(|&(_, size)| size as u64).sum()))?;
    for (function, signature) in target.functions.iter().zip(&file.module().signatures) {
        let Function { instructions, arena_bytes, .. } = function;
        let dispatches = instructions.iter().filter(|step| matches!(step, Instruction::Dispatch { .. })).count();
        let (name, arena) = (&signature.name, show_bytes(*arena_bytes));
        writeln!(out, "  @{name}: arena {arena}, instructions {}, dispatches {dispatches}", instructions.len())?;
        for (position, instruction) in instructions.iter().enumerate().filter(|_| flags.instructions) {
            writeln!(out, "    {position}: {}", instruction.display(&target.kernels))?;
        }
    }
    writeln!(out, "  kernels: {}", target.kernels.len())?;
    for kernel in &target.kernels {
        writeln!(out, "{}", format!("    {}  {}", kernel.name, kernel.sources.join(", ")).trim_end())?;
    }
    Ok(())
}

/// Those that may be constants.
fn read_addresses(instruction: &Instruction) -> Vec<Address> {
    match instruction {
        Instruction::Dispatch { bindings, .. } => bindings.iter().map(|binding| binding.address).collect(),
        Instruction::External { arguments, .. } => arguments.iter().map(|tensor| tensor.address).collect(),
        Instruction::Copy { from, .. } | Instruction::Read { from, .. } => vec![*from],
        _ => Vec::new(),
    }
}

fn show_bytes(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}
