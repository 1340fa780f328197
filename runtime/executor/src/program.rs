//! A module that is loaded on a device.

use crate::{
    Device, Error, ErrorKind, Function, Result,
    memory::{Block, Region},
    plan::Plan,
};
use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};
use tenon_hal::Executable;
use tenon_module::{BlobId, Kernel, ModuleFile, Target};

/// A module that is ready to be called, from any number of threads.
pub struct Program {
    loaded: Arc<Loaded>,
    functions: Vec<Function>,
}

/// What all functions of a program share.
pub(crate) struct Loaded {
    pub device: Device,
    pub executable: Arc<dyn Executable>,
    pub kernels: Vec<Kernel>,
    pub constants: HashMap<BlobId, Region>,
    /// What every empty binding points to.
    pub nothing: Block,
    /// Holds the constants, on a device with memory of its own.
    _uploaded: Vec<Block>,
    /// Holds them on any other.
    _file: Arc<ModuleFile>,
}

impl Program {
    pub(crate) fn new(device: Device, file: Arc<ModuleFile>, target: &Target) -> Result<Self> {
        let executable = device
            .hal
            .load(file.blob(target.executable), &target.kernels)?;
        let signatures = &file.module().signatures;
        let plans = target
            .functions
            .iter()
            .zip(signatures)
            .map(|(function, signature)| Plan::new(function, signature));
        let plans = plans.collect::<Result<Vec<_>>>()?;

        let (mut constants, mut uploaded) = (HashMap::new(), Vec::new());
        let mut queue = executable.clone().queue()?;
        for &blob in plans.iter().flat_map(|plan| &plan.constants) {
            let (Entry::Vacant(entry), bytes) = (constants.entry(blob), file.blob(blob)) else {
                continue;
            };
            if device.shares_host_memory() {
                entry.insert(Region::of(bytes));
            } else {
                let block = Block::upload(&device, &mut *queue, bytes)?;
                entry.insert(block.region(bytes.len()));
                uploaded.push(block);
            }
        }

        let loaded = Arc::new(Loaded {
            nothing: Block::on_device(&device, tenon_hal::ALIGNMENT)?,
            device,
            executable,
            kernels: target.kernels.clone(),
            constants,
            _uploaded: uploaded,
            _file: file.clone(),
        });
        let functions = plans.into_iter().zip(signatures);
        let functions = functions
            .map(|(plan, signature)| Function::new(loaded.clone(), signature.clone(), plan));
        Ok(Self {
            functions: functions.collect(),
            loaded,
        })
    }

    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.loaded.device
    }

    /// The kernels of the target that was loaded.
    pub fn kernels(&self) -> &[Kernel] {
        &self.loaded.kernels
    }

    /// Its public functions, in the order of the module's signatures.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The function of that name, which has no `@`.
    pub fn function(&self, name: &str) -> Result<&Function> {
        let found = self
            .functions
            .iter()
            .find(|function| function.signature().name == name);
        found.ok_or_else(|| self.lacking(format_args!("the module has no function @{name}")))
    }

    /// The only function, or the one named `main`.
    pub fn default_function(&self) -> Result<&Function> {
        match &self.functions[..] {
            [only] => Ok(only),
            _ => self
                .function("main")
                .map_err(|_| self.lacking(format_args!("a function must be named"))),
        }
    }

    fn lacking(&self, what: std::fmt::Arguments) -> Error {
        let names: Vec<_> = self
            .functions
            .iter()
            .map(|function| format!("@{}", function.signature().name))
            .collect();
        let names = if names.is_empty() {
            "none".into()
        } else {
            names.join(", ")
        };
        Error::new(
            ErrorKind::InvalidArgument,
            format_args!("{what}; the public functions are: {names}"),
        )
    }
}
