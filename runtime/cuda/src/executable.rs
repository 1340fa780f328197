//! Loading a module's PTX, which NVIDIA's driver compiles for the GPU and keeps in its cache.

use crate::api::{self, Api, Handle, receive, unavailable};
use crate::context::{Context, Owned};
use crate::device::Gpu;
use crate::stream::CudaStream;
use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;
use std::{ptr, thread};
use tenon_gpu_queue::GpuQueue;
use tenon_hal::{Error, ErrorKind, Executable, Kernel, Queue, Result};
use tenon_module::gpu::{EntryPoint, GpuExecutable};

/// Copies are launches too. So a graph holds only kernels, and stays valid when memory is freed and
/// its address is given out again, which nothing promises of a node that copies.
const COPY: EntryPoint = EntryPoint {
    name: "copy",
    unit: 0,
    parameters: 3,
    threads: 256,
    shared_bytes: 0,
};

/// More shared memory than this has to be asked for.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

pub struct Kernels {
    pub gpu: Arc<Gpu>,
    pub functions: Vec<Function>,
    pub copy: Function,
    _modules: Vec<Owned>,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub handle: Handle,
    pub parameters: usize,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// The driver's own kernel.
pub struct Copier {
    function: Function,
    _module: Owned,
}

impl Copier {
    pub fn load(context: &Arc<Context>) -> Result<Self> {
        let module = load_module(context, include_bytes!("copy.ptx"))
            .map_err(|error| error.at("the kernel copy"))?;
        Ok(Self {
            function: find(context, &module, &COPY)?,
            _module: module,
        })
    }
}

impl Kernels {
    pub fn load(gpu: &Arc<Gpu>, code: &[u8], kernels: &[Kernel]) -> Result<Self> {
        let executable = GpuExecutable::decode_for(code, kernels)?;
        check_device(&gpu.context, &executable)?;
        let modules = load_modules(&gpu.context, &executable)?;
        let find = |entry: &EntryPoint| find(&gpu.context, &modules[entry.unit as usize], entry);
        Ok(Self {
            functions: executable
                .entry_points
                .iter()
                .map(find)
                .collect::<Result<_>>()?,
            _modules: modules,
            ..Self::only_copy(gpu)?
        })
    }

    pub fn only_copy(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            functions: Vec::new(),
            copy: gpu.copier()?.function,
            _modules: Vec::new(),
        })
    }
}

impl Executable for Kernels {
    fn queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(GpuQueue::new(CudaStream::new(self)?)))
    }
}

fn check_device(context: &Context, executable: &GpuExecutable) -> Result<()> {
    let (device, architecture) = (&context.properties, executable.architecture);
    let needed = architecture
        .strip_prefix("sm_")
        .and_then(|number| number.parse::<i32>().ok());
    let unknown = |what| {
        unavailable(format_args!(
            "the module needs {what}, which this runtime does not know"
        ))
    };
    let needed = needed.ok_or_else(|| unknown(architecture))?;
    // An architecture says all that the code needs, so any feature is from a later release.
    if let Some(feature) = executable.features.first() {
        return Err(unknown(feature));
    }
    /// The range of compute capabilities that the compiler has targets for. A newer device runs the
    /// code of an older one.
    const OLDEST: i32 = 60;
    const NEWEST: i32 = 90;
    let (name, capability) = (&device.name, device.capability);
    let advice = match capability {
        OLDEST.. => format!(
            "compile it with --iree-cuda-target=sm_{}",
            capability.min(NEWEST)
        ),
        _ => format!("sm_{OLDEST} is the oldest that is supported"),
    };
    if capability < needed {
        return Err(unavailable(format_args!(
            "the module is for {architecture}, but {name} is sm_{capability}: {advice}"
        )));
    }
    match executable
        .entry_points
        .iter()
        .find(|entry| entry.shared_bytes > device.shared_bytes)
    {
        Some(EntryPoint {
            name: kernel,
            shared_bytes,
            ..
        }) => Err(unavailable(format_args!(
            "{kernel} needs {shared_bytes} bytes of shared memory, but {name} has {}: {advice}",
            device.shared_bytes
        ))),
        None => Ok(()),
    }
}

/// On every core, since compiling a unit that is not in the cache takes tens of milliseconds or
/// more.
fn load_modules(context: &Arc<Context>, executable: &GpuExecutable) -> Result<Vec<Owned>> {
    let units: Vec<_> = executable.units.iter().enumerate().collect();
    let load = |&(unit, text): &(usize, &&[u8])| {
        let entry = executable
            .entry_points
            .iter()
            .find(|entry| entry.unit as usize == unit);
        let name = entry.map_or("that nothing launches", |entry| entry.name);
        load_module(context, text).map_err(|error| error.at(format_args!("the kernel {name}")))
    };
    let share = units
        .len()
        .div_ceil(thread::available_parallelism().map_or(1, usize::from))
        .max(1);
    thread::scope(|scope| {
        let threads: Vec<_> = units
            .chunks(share)
            .map(|units| scope.spawn(|| units.iter().map(load).collect()))
            .collect();
        let join = |thread: thread::ScopedJoinHandle<Vec<_>>| {
            thread.join().expect("loading does not panic")
        };
        threads.into_iter().flat_map(join).collect()
    })
}

fn load_module(context: &Arc<Context>, text: &[u8]) -> Result<Owned> {
    let (text, mut log) = (
        CString::new(text).map_err(|_| invalid("the code is not text"))?,
        [0u8; 2048],
    );
    let mut options = [
        api::CU_JIT_ERROR_LOG_BUFFER,
        api::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
    ];
    // The size stands in the place of a pointer.
    let mut values: [*mut c_void; 2] = [
        log.as_mut_ptr().cast(),
        ptr::without_provenance_mut(log.len() - 1),
    ];
    // SAFETY: the text ends in a zero, each option has its value, and whatever uses a module holds
    // its owner.
    let module = unsafe {
        let load = |api: &Api, module| {
            api.load_module(
                module,
                text.as_ptr().cast(),
                options.len() as u32,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        context.create(load, Api::unload_module)
    };
    module.map_err(|error| {
        match CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy()
            .trim()
        {
            "" => error,
            log => Error::new(error.kind(), format_args!("{error}: {log}")),
        }
    })
}

fn find(context: &Context, module: &Owned, entry: &EntryPoint) -> Result<Function> {
    let &EntryPoint {
        parameters,
        threads,
        shared_bytes,
        ..
    } = entry;
    let name = CString::new(entry.name).map_err(|_| invalid("a kernel's name is not text"))?;
    // SAFETY: the module is live, the name ends in a zero, and one handle is written.
    let handle = context.with(|api| unsafe {
        let function = receive(|function| api.function(function, module.raw, name.as_ptr()))?;
        if shared_bytes > DEFAULT_SHARED_BYTES {
            let attribute = api::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            api.set_function_attribute(function, attribute, shared_bytes as i32)?;
        }
        Ok(function)
    });
    let handle = handle.map_err(|error| error.at(format_args!("the kernel {}", entry.name)))?;
    Ok(Function {
        handle,
        parameters: parameters as usize,
        threads,
        shared_bytes,
    })
}

pub fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidModule, why)
}
