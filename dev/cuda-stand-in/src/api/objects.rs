//! Memory and modules.

use super::*;
use std::ffi::{CStr, c_void};
use std::slice;

/// What a block may have without asking.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Code {
    in_context("cuMemGetInfo", |state| {
        free.write(state.settings.memory - state.context().used_bytes);
        give(total, state.settings.memory)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, bytes: usize) -> Code {
    in_context("cuMemAlloc", |state| {
        require(bytes > 0, "an allocation cannot be empty");
        if bytes > state.settings.memory - state.context().used_bytes {
            return Err(OUT_OF_MEMORY);
        }
        state.context().used_bytes += bytes;
        give(address, state.context().global.allocate(bytes))
    })
}

/// It need not wait for the streams, so it does not.
#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Code {
    in_context("cuMemFree", |state| {
        let context = state.context();
        require(
            context.mapped.values().all(|&mapped| mapped != address),
            "cuMemFree is not for the host's memory",
        );
        context.used_bytes -= live(context.global.free(address), "allocation");
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(pointer: Out<*mut u8>, bytes: usize, flags: u32) -> Code {
    in_context("cuMemHostAlloc", |state| {
        require(
            bytes > 0 && flags == 2,
            "only CU_MEMHOSTALLOC_DEVICEMAP is imitated",
        );
        let context = state.context();
        let address = context.global.allocate(bytes);
        let host = live(context.global.range(address, bytes).ok(), "allocation").as_mut_ptr();
        context.mapped.insert(host as usize, address);
        give(pointer, host)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(address: Out<u64>, host: usize, flags: u32) -> Code {
    in_context("cuMemHostGetDevicePointer", |state| {
        require(
            flags == 0,
            "the flags of cuMemHostGetDevicePointer must be 0",
        );
        give(
            address,
            *live(state.context().mapped.get(&host), "allocation"),
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(host: usize) -> Code {
    in_context("cuMemFreeHost", |state| {
        let context = state.context();
        context
            .global
            .free(live(context.mapped.remove(&host), "allocation"));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle>,
    image: *const c_char,
    count: u32,
    options: *const u32,
    values: *mut *mut c_void,
) -> Code {
    // SAFETY: see the top of the module.
    let (text, options, values) = unsafe {
        let count = count as usize;
        (
            CStr::from_ptr(image),
            slice::from_raw_parts(options, count),
            slice::from_raw_parts(values, count),
        )
    };
    require(
        options == [5, 6],
        "the only options that are imitated are the error log and its size",
    );
    let parsed = crate::ptx::parse(&text.to_string_lossy());
    in_context("cuModuleLoadDataEx", |state| {
        let capability = state.settings.capability as u32;
        let parsed = parsed.and_then(|module| match module {
            _ if module.target > capability => {
                Err(format!("sm_{} is newer than the device", module.target))
            }
            _ if module
                .kernels
                .iter()
                .any(|kernel| kernel.shared_bytes > DEFAULT_SHARED_BYTES) =>
            {
                Err("too much static shared memory".into())
            }
            _ => Ok(module),
        });
        let parsed = parsed.map_err(|why| {
            // SAFETY: see the top of the module.
            unsafe { give_text(values[0].cast(), values[1] as usize, &why) };
            INVALID_PTX
        })?;
        // CUDA 12.N reads PTX up to 8.N.
        if parsed.version as i32
            > (state.settings.version / 1000 - 4) * 10 + state.settings.version % 1000 / 10
        {
            return Err(222);
        }
        let mut functions = Vec::new();
        for kernel in parsed.kernels {
            let (handle, dynamic_shared_limit) = (
                state.new_handle(),
                DEFAULT_SHARED_BYTES - kernel.shared_bytes,
            );
            state.context().functions.insert(
                handle,
                Function {
                    kernel: Arc::new(kernel),
                    dynamic_shared_limit,
                },
            );
            functions.push(handle);
        }
        let handle = state.new_handle();
        state.context().modules.insert(handle, functions);
        give(module, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Handle) -> Code {
    in_context("cuModuleUnload", |state| {
        let context = state.context();
        for handle in live(context.modules.remove(&module), "module") {
            let function = live(context.functions.remove(&handle), "function");
            require(
                Arc::strong_count(&function.kernel) == 1,
                "a module was unloaded while a stream or a graph needs it",
            );
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: Out<Handle>,
    module: Handle,
    name: *const c_char,
) -> Code {
    // SAFETY: see the top of the module.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    in_context("cuModuleGetFunction", |state| {
        let context = state.context();
        let mut handles = live(context.modules.get(&module), "module").iter();
        give(
            function,
            *handles
                .find(|&handle| context.functions[handle].kernel.name == name)
                .ok_or(NOT_FOUND)?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) -> Code {
    in_context("cuFuncSetAttribute", |state| {
        require(
            attribute == 8,
            "only CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES is imitated",
        );
        let most = state.settings.shared_bytes() as usize;
        let function = live(state.context().functions.get_mut(&function), "function");
        require(
            value as usize + function.kernel.shared_bytes <= most,
            "the device has not that much shared memory",
        );
        function.dynamic_shared_limit = value as usize;
        Ok(())
    })
}
