//! Memory of the device, and page-locked memory of the host that kernels can address.

use crate::api::{self, Api, receive};
use crate::context::{Context, Owned};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use tenon_gpu_queue::Mapped;
use tenon_hal::{Allocation, DeviceAddress, Error, ErrorKind, Result};

/// A kernel may read this much of a buffer that is shorter.
const READ_AHEAD: usize = 16;

pub fn on_device(context: &Arc<Context>, bytes: usize) -> Result<Box<dyn Allocation>> {
    // SAFETY: it writes one address, and no queue uses an allocation that is dropped.
    let outcome = unsafe {
        context.create(
            |api, address| api.allocate(address, bytes.saturating_add(READ_AHEAD)),
            Api::free,
        )
    };
    match outcome {
        Ok(memory) => Ok(Box::new(memory)),
        Err(error) if error.kind() == ErrorKind::OutOfMemory => {
            let (mut free, mut total) = (0, 0);
            // SAFETY: it writes two integers.
            context.with(|api| unsafe { api.memory_info(&mut free, &mut total) })?;
            let name = &context.properties.name;
            let message = format_args!(
                "too little device memory for {bytes} bytes: {name} has {free} of {total} free"
            );
            Err(Error::new(ErrorKind::OutOfMemory, message))
        }
        Err(error) => Err(error),
    }
}

impl Allocation for Owned<DeviceAddress> {
    fn address(&self) -> DeviceAddress {
        self.raw
    }
}

pub fn mapped(context: &Arc<Context>, bytes: usize) -> Result<Mapped> {
    let place = |error: Error| {
        error.at(format_args!(
            "cannot lock {bytes} bytes of the host's memory"
        ))
    };
    // SAFETY: each call writes one value. The memory is the host's to use until it is freed, when
    // no queue uses it.
    unsafe {
        let allocate =
            |api: &Api, pointer| api.allocate_host(pointer, bytes, api::CU_MEMHOSTALLOC_DEVICEMAP);
        let memory = context.create(allocate, Api::free_host).map_err(place)?;
        let address =
            context.with(|api| receive(|address| api.host_address(address, memory.raw, 0)))?;
        let host = NonNull::new(memory.raw.cast()).expect("the allocation succeeded");
        Ok(Mapped::new(
            Box::new(Locked {
                address,
                _memory: memory,
            }),
            host,
        ))
    }
}

struct Locked {
    address: DeviceAddress,
    _memory: Owned<*mut c_void>,
}

// SAFETY: the pointer is only freed, which any thread may do.
unsafe impl Send for Locked {}
// SAFETY: nothing reaches the pointer through a reference.
unsafe impl Sync for Locked {}

impl Allocation for Locked {
    fn address(&self) -> DeviceAddress {
        self.address
    }
}
