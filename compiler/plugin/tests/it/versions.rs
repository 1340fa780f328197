//! A plugin in a compiler of another version.

use std::ptr;
use tenon_plugin::abi::{TenonCall, TenonHost};
use tenon_plugin::mlir::from_string_ref;
use tenon_plugin::mlir::sys::{MlirLocation, MlirStringRef};
use tenon_plugin::{Options, Plugin, library};

struct Empty;

impl Plugin for Empty {
    const ID: &str = "empty";
    const VERSION: &str = "1";

    fn activate(_: &Options) -> Result<Self, String> {
        Ok(Self)
    }
}

/// The table of a host whose last field is `fail`.
#[repr(C)]
struct OlderHost {
    size: usize,
    tables: [*const u8; 2],
    fail: unsafe extern "C" fn(*mut TenonCall, u32, MlirLocation, MlirStringRef) -> bool,
}

unsafe extern "C" fn fail(
    call: *mut TenonCall,
    _: u32,
    _: MlirLocation,
    message: MlirStringRef,
) -> bool {
    // SAFETY: the call is the test's string, and the message is live.
    unsafe { *call.cast::<String>() = from_string_ref(message).into() };
    false
}

#[test]
fn rule_20_a_plugin_refuses_a_host_whose_tables_are_shorter() {
    let host = OlderHost {
        size: size_of::<OlderHost>(),
        tables: [ptr::null(); 2],
        fail,
    };
    let (register, mut message) = (
        library!(Empty).info().register_plugins.unwrap(),
        String::new(),
    );
    // SAFETY: the table says how long it is.
    assert!(!unsafe {
        register(
            (&raw const host).cast::<TenonHost>(),
            (&raw mut message).cast(),
        )
    });
    assert!(message.ends_with("and this compiler is older"), "{message}");
}
