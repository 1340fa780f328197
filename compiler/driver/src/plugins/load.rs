//! Opening libraries: Tenon's plugins, and MLIR's own. None is ever closed.
//!
//! Opening a library runs its code, so it deserves the trust that one gives a program. Each
//! `unsafe` block here rests on that trust, and on the entry point having the type that its name
//! promises.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{c_char, c_void};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use tenon_plugin::abi::TenonPluginInfo;

/// The version of `PassPluginLibraryInfo` and `DialectPluginLibraryInfo`.
const MLIR_PLUGIN_API_VERSION: u32 = 1;

/// What both of MLIR's entry points return.
#[repr(C)]
struct MlirPluginInfo<Callback> {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    callback: Option<Callback>,
}

/// One name for each file. A bare name that is no file here is left to the dynamic linker's search.
pub fn resolve_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Opens a library of Tenon's plugins, and calls its entry point.
pub fn load_library(path: &Path) -> Result<*const TenonPluginInfo, String> {
    call_entry(path, "tenon_get_plugin_info")
}

pub fn load_pass_plugin(path: &Path) -> Result<(), String> {
    let register: unsafe extern "C" fn() = mlir_callback(path, "mlirGetPassPluginInfo")?;
    // SAFETY: see the top of the file.
    unsafe { register() };
    Ok(())
}

pub fn load_dialect_plugin(path: &Path) -> Result<(), String> {
    let register: unsafe extern "C" fn(*mut c_void) =
        mlir_callback(path, "mlirGetDialectPluginInfo")?;
    // SAFETY: see the top of the file.
    unsafe { tenon_bridge::add_registry_callback(register) };
    Ok(())
}

fn mlir_callback<Callback>(path: &Path, entry: &str) -> Result<Callback, String> {
    let info: MlirPluginInfo<Callback> = call_entry(path, entry)?;
    if info.api_version != MLIR_PLUGIN_API_VERSION {
        let version = info.api_version;
        return Err(format!(
            "it has the plugin API version {version}, and this MLIR has {MLIR_PLUGIN_API_VERSION}"
        ));
    }
    info.callback
        .ok_or_else(|| format!("{entry} returned a null callback"))
}

fn call_entry<T>(path: &Path, entry: &str) -> Result<T, String> {
    let resolved = resolve_path(path);
    if is_cut_short(&resolved) == Some(true) {
        return Err("cannot be loaded: the file is cut short".into());
    }
    // SAFETY: see the top of the file.
    let library =
        unsafe { Library::open(Some(&resolved), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| {
            let (error, prefix) = (error.to_string(), format!("{}: ", resolved.display()));
            format!(
                "cannot be loaded: {}",
                error.strip_prefix(&prefix).unwrap_or(&error)
            )
        })?;
    let library = ManuallyDrop::new(library);
    // SAFETY: see the top of the file.
    let function = unsafe { library.get::<unsafe extern "C" fn() -> T>(entry.as_bytes()) };
    let function = function.map_err(|_| format!("it has no entry point {entry}"))?;
    // SAFETY: see the top of the file.
    Ok(unsafe { function() })
}

/// Whether a segment of a 64-bit ELF file lies beyond its end. The dynamic linker would die of
/// `SIGBUS` on it.
fn is_cut_short(path: &Path) -> Option<bool> {
    let file = File::open(path).ok()?;
    let number = |offset: u64, size: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..size], offset)
            .ok()
            .map(|()| u64::from_le_bytes(bytes))
    };
    number(0, 6).filter(|magic| magic.to_le_bytes().starts_with(b"\x7fELF\x02\x01"))?;
    let (table, stride, count) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    let end = |header: u64| {
        number(header.checked_add(8)?, 8)?.checked_add(number(header.checked_add(32)?, 8)?)
    };
    let length = file.metadata().ok()?.len();
    Some((0..count).any(|at| {
        table
            .checked_add(at * stride)
            .and_then(end)
            .is_none_or(|end| end > length)
    }))
}
