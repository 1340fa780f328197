//! A library of plugins, as it is linked in or loaded.

use crate::abi::{TENON_ABI_HASH, TENON_ERROR_INVALID, TenonCall, TenonHost, TenonPluginInfo};
use crate::call::{Call, connect};
use crate::{Plugin, adapter};
use std::ptr;
use tenon_mlir::string_ref;
use tenon_mlir::sys::{MlirLocation, MlirStringRef};

/// Makes a crate a library of these plugins.
///
/// It defines `pub const LIBRARY: Library`, for a `tenon` that links the crate, and the entry point
/// `tenon_get_plugin_info`, for one that loads it as a `cdylib`. A program can hold only one such
/// symbol, so the entry point is left out when the crate has a feature named `static` and that is
/// on.
#[macro_export]
macro_rules! export {
    ($($plugin:ty),+ $(,)?) => {
        /// This crate's plugins, for a `tenon` that links them.
        pub const LIBRARY: $crate::Library = $crate::library!($($plugin),+);

        #[allow(unexpected_cfgs)]
        const _: () = {
            #[cfg(panic = "abort")]
            compile_error!("a plugin must unwind on a panic, so that the compiler can report it");

            #[cfg(not(feature = "static"))]
            #[unsafe(no_mangle)]
            extern "C" fn tenon_get_plugin_info() -> *const $crate::abi::TenonPluginInfo {
                static EXPORTED: $crate::Library = LIBRARY;
                EXPORTED.info()
            }
        };
    };
}

/// A [`Library`] of these plugins, with no entry point.
#[macro_export]
macro_rules! library {
    ($first:ty $(, $other:ty)* $(,)?) => {{
        struct Plugins;
        impl $crate::Plugins for Plugins {
            const ID: &'static str = <$first as $crate::Plugin>::ID;
            fn register(registrar: &$crate::Registrar) {
                registrar.add::<$first>();
                $(registrar.add::<$other>();)*
            }
        }
        $crate::Library::of::<Plugins>()
    }};
}

/// The table that a library's entry point returns.
#[derive(Clone, Copy)]
pub struct Library(TenonPluginInfo);

// SAFETY: the table points only to static text and code.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    #[doc(hidden)]
    pub const fn of<L: Plugins>() -> Self {
        Self(TenonPluginInfo {
            abi_hash: TENON_ABI_HASH,
            size: size_of::<TenonPluginInfo>(),
            id: MlirStringRef {
                data: L::ID.as_ptr().cast(),
                length: L::ID.len(),
            },
            register_plugins: Some(register::<L>),
        })
    }

    /// The table, as the compiler reads it.
    pub fn info(&self) -> &TenonPluginInfo {
        &self.0
    }
}

unsafe extern "C" fn register<L: Plugins>(host: *const TenonHost, call: *mut TenonCall) -> bool {
    // SAFETY: the host's table and those that it points to are good until the process ends, and
    // every host has `fail`.
    unsafe {
        // No later call checks a size.
        if !(is_whole(host)
            && is_whole((*host).parser)
            && is_whole((*host).printer)
            && is_whole((*host).reader))
        {
            let why = concat!(
                "it was built for Tenon ",
                env!("CARGO_PKG_VERSION"),
                ", and this compiler is older"
            );
            return ((*host).fail)(
                call,
                TENON_ERROR_INVALID,
                MlirLocation { ptr: ptr::null() },
                string_ref(why),
            );
        }
        connect(host);
    }
    Call(call).guard(|call| {
        L::register(&Registrar(call));
        Ok(())
    })
}

/// Whether a table of the host's has every field that this crate knows.
///
/// # Safety
/// `table` is live, and starts with its size.
unsafe fn is_whole<T>(table: *const T) -> bool {
    // SAFETY: the caller's promise.
    unsafe { table.cast::<usize>().read() >= size_of::<T>() }
}

/// What [`library!`] expands to.
#[doc(hidden)]
pub trait Plugins {
    const ID: &'static str;
    fn register(registrar: &Registrar);
}

#[doc(hidden)]
pub struct Registrar(Call);

impl Registrar {
    pub fn add<P: Plugin>(&self) {
        host!(add_plugin(self.0.0, &adapter::plugin_table::<P>()));
    }
}
