//! The hooks of a session and of its backends.

use crate::abi::{self, TenonBackend, TenonCall, TenonSettings};
use crate::call::Call;
use crate::{Backend, BackendInfo, Hook, Options, Phase, Plugin, Settings};
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use tenon_mlir::sys::{MlirAttribute, MlirContext, MlirOperation, MlirStringRef};
use tenon_mlir::{Ctx, Rights, from_string_ref, string_ref};

pub unsafe extern "C" fn activate<P: Plugin>(
    _: *mut c_void,
    call: *mut TenonCall,
    session: *mut *mut c_void,
) -> bool {
    Call(call).guard(|call| {
        let plugin = Box::new(P::activate(&Options(call))?);
        // SAFETY: see the parent module.
        unsafe { *session = Box::into_raw(plugin).cast() };
        Ok(())
    })
}

/// Drops a session or a backend.
pub unsafe extern "C" fn destroy<T>(boxed: *mut c_void, call: *mut TenonCall) -> bool {
    // SAFETY: the host gives the box back once, and does not use it again.
    let boxed = unsafe { Box::from_raw(boxed.cast::<T>()) };
    Call(call).guard(|_| {
        drop(boxed);
        Ok(())
    })
}

pub unsafe extern "C" fn device_backends<P: Plugin>(
    session: *mut c_void,
    call: *mut TenonCall,
    device: MlirStringRef,
) -> bool {
    // SAFETY: see the parent module.
    let (plugin, device) = unsafe { (&*session.cast::<P>(), from_string_ref(device)) };
    reply_with(call, || plugin.device_backends(device))
}

pub unsafe extern "C" fn check_source<P: Plugin>(
    session: *mut c_void,
    call: *mut TenonCall,
    bytes: MlirStringRef,
) -> bool {
    // SAFETY: see the parent module.
    let (plugin, bytes) = unsafe { (&*session.cast::<P>(), crate::reader::bytes(bytes)) };
    Call(call).guard(|_| Ok(plugin.check_source(bytes)?))
}

pub unsafe extern "C" fn detect_input_types<P: Plugin>(
    session: *mut c_void,
    call: *mut TenonCall,
    module: MlirOperation,
) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        let plugin = &*session.cast::<P>();
        Call(call).guard_on(module, Rights::Inside, |call, module| {
            plugin
                .detect_input_types(module)
                .into_iter()
                .for_each(|name| call.reply(name));
            Ok(())
        })
    }
}

pub unsafe extern "C" fn input_pipeline<P: Plugin>(
    session: *mut c_void,
    call: *mut TenonCall,
    input_type: MlirStringRef,
    settings: *const TenonSettings,
) -> bool {
    // SAFETY: see the parent module.
    let (plugin, input_type, settings) = unsafe {
        (
            &*session.cast::<P>(),
            from_string_ref(input_type),
            read(settings),
        )
    };
    reply_with(call, || [plugin.input_pipeline(input_type, &settings)])
}

pub unsafe extern "C" fn extend_pipeline<P: Plugin>(
    session: *mut c_void,
    call: *mut TenonCall,
    position: u32,
    phase: MlirStringRef,
    settings: *const TenonSettings,
) -> bool {
    // SAFETY: see the parent module.
    let (plugin, phase, settings) = unsafe {
        (
            &*session.cast::<P>(),
            from_string_ref(phase),
            read(settings),
        )
    };
    let hook = match (position, Phase::named(phase)) {
        (abi::TENON_HOOK_BEFORE, Some(phase)) => Hook::Before(phase),
        (abi::TENON_HOOK_WITHIN, Some(Phase::Preprocessing)) => Hook::Preprocessing,
        (abi::TENON_HOOK_AFTER, Some(phase)) => Hook::After(phase),
        // A newer host may have more places.
        _ => return true,
    };
    reply_with(call, || plugin.extend(hook, &settings))
}

pub fn backend_table<P: Plugin>(info: &BackendInfo, dialects: &[MlirStringRef]) -> TenonBackend {
    TenonBackend {
        size: size_of::<TenonBackend>(),
        name: string_ref(info.name),
        device: string_ref(info.device),
        dialects: dialects.as_ptr(),
        dialect_count: dialects.len(),
        create: Some(create::<P>),
        target: Some(target),
        pipeline: Some(pipeline),
        serialize: Some(serialize),
        destroy: Some(destroy::<Box<dyn Backend>>),
    }
}

unsafe extern "C" fn create<P: Plugin>(
    session: *mut c_void,
    call: *mut TenonCall,
    name: MlirStringRef,
    backend: *mut *mut c_void,
) -> bool {
    // SAFETY: see the parent module.
    let (plugin, name, backend) =
        unsafe { (&*session.cast::<P>(), from_string_ref(name), &mut *backend) };
    Call(call).guard(|_| {
        *backend = Box::into_raw(Box::new(plugin.backend(name)?)).cast();
        Ok(())
    })
}

unsafe extern "C" fn target(
    backend: *mut c_void,
    call: *mut TenonCall,
    context: MlirContext,
    settings: *const TenonSettings,
    description: *mut MlirAttribute,
) -> bool {
    // SAFETY: see the parent module.
    let (backend, ctx, settings, description) = unsafe {
        (
            &*backend.cast::<Box<dyn Backend>>(),
            Ctx::from_raw(context),
            read(settings),
            &mut *description,
        )
    };
    Call(call).guard(|_| {
        *description = backend.target(ctx, &settings)?.raw();
        Ok(())
    })
}

unsafe extern "C" fn pipeline(
    backend: *mut c_void,
    call: *mut TenonCall,
    settings: *const TenonSettings,
) -> bool {
    // SAFETY: see the parent module.
    let (backend, settings) = unsafe { (&*backend.cast::<Box<dyn Backend>>(), read(settings)) };
    reply_with(call, || [backend.pipeline(&settings)])
}

unsafe extern "C" fn serialize(
    backend: *mut c_void,
    call: *mut TenonCall,
    module: MlirOperation,
    settings: *const TenonSettings,
) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        let (backend, settings) = (&*backend.cast::<Box<dyn Backend>>(), read(settings));
        Call(call).guard_on(module, Rights::Inside, |call, module| {
            call.reply(backend.serialize(module, &settings)?);
            Ok(())
        })
    }
}

fn reply_with<I: IntoIterator<Item: AsRef<[u8]>>>(
    call: *mut TenonCall,
    answer: impl FnOnce() -> I,
) -> bool {
    Call(call).guard(|call| {
        answer().into_iter().for_each(|item| call.reply(item));
        Ok(())
    })
}

unsafe fn read(settings: *const TenonSettings) -> Settings {
    // SAFETY: the caller passes the host's settings, and every host has these fields.
    let (settings, directory) =
        unsafe { (&*settings, crate::reader::bytes((*settings).dump_directory)) };
    Settings {
        opt_level: settings.opt_level,
        threading: settings.threading,
        dump_directory: (!directory.is_empty()).then(|| OsStr::from_bytes(directory).into()),
    }
}
