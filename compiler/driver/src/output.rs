//! The outcome of a compilation, and writing it.

use crate::invocation::{Invocation, Stop};
use crate::{Diagnostic, Error, Source};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::rc::Rc;
use tenon_bridge::{Context, Module, Printing, on_large_stack};
use tenon_module::{Address, BlobId, Buffer, Function, Instruction};

/// A module or IR, ready to be written. It borrows its constants from the compilation, so large
/// ones are not copied.
pub struct Compiled {
    product: Product,
    printing: Printing,
    warnings: Vec<Diagnostic>,
    context: Rc<Context>,
}

pub(crate) enum Product {
    Nothing,
    Text(Module),
    Bytecode(Module),
    Module(Assembly),
}

impl Compiled {
    pub(crate) fn new(
        invocation: &Invocation,
        outcome: Result<Product, Stop>,
    ) -> Result<Self, Error> {
        let (product, warnings) = invocation.finish(outcome)?;
        Ok(Self {
            product,
            printing: invocation.printing.clone(),
            warnings,
            context: invocation.context.clone(),
        })
    }

    pub(crate) fn with_remarks(mut self, remarks: Vec<Diagnostic>) -> Self {
        self.warnings.extend(remarks);
        self
    }

    /// The warnings and remarks of the compilation. `--explain` adds a remark for each kernel.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Whether it is a `.tnm` module, and not IR.
    pub fn is_module(&self) -> bool {
        matches!(self.product, Product::Module(_))
    }

    /// Streams it to `output`. If a plugin's printer fails, the error holds an [`Error`].
    pub fn write(&self, output: impl Write) -> io::Result<()> {
        on_large_stack(|| self.write_product(output))
    }

    fn write_product(&self, mut output: impl Write) -> io::Result<()> {
        match &self.product {
            Product::Nothing => {}
            Product::Text(module) => module.write_text(&mut output, &self.printing)?,
            Product::Bytecode(module) => module.write_bytecode(&mut output)?,
            Product::Module(assembly) => {
                let blobs: Vec<&[u8]> = assembly.blobs.iter().map(|blob| &***blob).collect();
                tenon_module::write(output, &assembly.module, &blobs)?;
            }
        }
        let nowhere = Source::from_bytes("", "");
        let reports = self
            .context
            .take_reports()
            .into_iter()
            .map(|report| Diagnostic::from_report(report, &nowhere));
        match reports
            .into_iter()
            .find(|diagnostic| diagnostic.kind().is_some())
        {
            Some(diagnostic) => Err(io::Error::other(Error::from(diagnostic))),
            None => Ok(()),
        }
    }

    /// What [`Self::write`] writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).map_err(|error| {
            error
                .downcast()
                .unwrap_or_else(|other| Error::invalid(other.to_string()))
        })?;
        Ok(bytes)
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        on_large_stack(|| self.product = Product::Nothing);
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("is_module", &self.is_module())
            .field("warnings", &self.warnings)
            .finish()
    }
}

/// A module that grows by one target at a time. Equal blobs are stored once.
#[derive(Default)]
pub(crate) struct Assembly {
    pub module: tenon_module::Module,
    blobs: Vec<Rc<Cow<'static, [u8]>>>,
    /// Comparing, unlike hashing, tells weights apart without reading them whole.
    ids: BTreeMap<Rc<Cow<'static, [u8]>>, BlobId>,
}

impl Assembly {
    pub fn add_blob(&mut self, bytes: Cow<'static, [u8]>) -> BlobId {
        *self.ids.entry(Rc::new(bytes)).or_insert_with_key(|bytes| {
            self.blobs.push(bytes.clone());
            BlobId(self.blobs.len() as u32 - 1)
        })
    }

    /// Stores a target's constants, and gives its functions their ids in the module.
    pub fn add_constants(
        &mut self,
        constants: Vec<Cow<'static, [u8]>>,
        functions: &mut [Function],
    ) {
        let ids: Vec<_> = constants
            .into_iter()
            .map(|bytes| self.add_blob(bytes))
            .collect();
        for address in functions
            .iter_mut()
            .flat_map(|function| &mut function.instructions)
            .flat_map(addresses)
        {
            if let Buffer::Constant(id) = &mut address.buffer {
                *id = ids[id.0 as usize];
            }
        }
    }
}

fn addresses(instruction: &mut Instruction) -> Vec<&mut Address> {
    match instruction {
        Instruction::Dispatch { bindings, .. } => bindings
            .iter_mut()
            .map(|binding| &mut binding.address)
            .collect(),
        Instruction::Copy { from, to, .. } => vec![from, to],
        Instruction::Read { from, .. } => vec![from],
        Instruction::External {
            arguments, results, ..
        } => arguments
            .iter_mut()
            .chain(results)
            .map(|tensor| &mut tensor.address)
            .collect(),
        Instruction::Allocate { .. }
        | Instruction::Move { .. }
        | Instruction::Compute { .. }
        | Instruction::Jump { .. }
        | Instruction::JumpIfZero { .. }
        | Instruction::Assert { .. }
        | Instruction::Return { .. } => Vec::new(),
    }
}
