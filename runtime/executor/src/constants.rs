//! What a program reads and never writes: its constants, its parameters, and what its initializers
//! compute from those.

use crate::{
    Device, Error, ErrorKind, ModuleFile, Result,
    memory::{Block, Region},
};
use std::{collections::HashMap, sync::Arc};
use tenon_hal::Queue;
use tenon_module::Buffer;

/// Where each is on the device, by the name that host programs have for it.
pub(crate) struct Constants {
    /// Holds those that a device reads in place.
    file: Arc<ModuleFile>,
    placed: HashMap<Buffer, Placed>,
    prepared: u32,
}

struct Placed {
    region: Region,
    _memory: Option<Block>,
}

impl Constants {
    pub(crate) fn new(file: Arc<ModuleFile>) -> Self {
        Self {
            file,
            placed: HashMap::new(),
            prepared: 0,
        }
    }

    /// Brings one to the device, unless it is there, and says where it is.
    pub(crate) fn place(
        &mut self,
        name: Buffer,
        device: &Device,
        queue: &mut dyn Queue,
    ) -> Result<Region> {
        if let Some(placed) = self.placed.get(&name) {
            return Ok(placed.region);
        }
        let blob = match name {
            Buffer::Constant(blob) => blob,
            Buffer::Parameter(position) => {
                let parameter = &self.file.module().parameters[position as usize];
                let missing = || {
                    Error::new(
                        ErrorKind::InvalidArgument,
                        format_args!("the parameter {parameter} is not given"),
                    )
                };
                parameter.blob.ok_or_else(missing)?
            }
            _ => unreachable!("validation says that the initializer of {name} has run"),
        };
        let bytes = self.file.blob(blob);
        let placed = if device.shares_host_memory() {
            Placed {
                region: Region::of(bytes),
                _memory: None,
            }
        } else {
            let block = Block::upload(device, queue, bytes)?;
            Placed {
                region: block.region(bytes.len()),
                _memory: Some(block),
            }
        };
        Ok(self.placed.entry(name).or_insert(placed).region)
    }

    /// Keeps the next result of an initializer, which has `bytes`.
    pub(crate) fn add_prepared(&mut self, memory: Block, bytes: usize) {
        let placed = Placed {
            region: memory.region(bytes),
            _memory: Some(memory),
        };
        self.placed.insert(Buffer::Prepared(self.prepared), placed);
        self.prepared += 1;
    }
}
