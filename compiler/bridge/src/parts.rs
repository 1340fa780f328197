//! Attributes, types and locations as one kind of tree.

use std::ffi::c_void;
use tenon_mlir::sys::{MlirAttribute, mlirLocationGetAttribute};
use tenon_mlir::{Attr, Loc};

type Visit = unsafe extern "C" fn(MlirAttribute, *mut c_void);

unsafe extern "C" {
    fn tenon_bridge_parts(whole: MlirAttribute, visit: Visit, data: *mut c_void);
}

/// The attributes and types directly inside an attribute. A type is a type attribute, on both
/// sides.
pub fn parts(whole: Attr) -> Vec<Attr> {
    unsafe extern "C" fn push(part: MlirAttribute, data: *mut c_void) {
        // SAFETY: `data` is the vector below, and MLIR leaves out the parts that are null.
        unsafe { (*data.cast::<Vec<Attr>>()).push(Attr::from_raw(part)) }
    }
    let mut parts = Vec::<Attr>::new();
    ffi!(tenon_bridge_parts(
        whole.raw(),
        push,
        (&raw mut parts).cast()
    ));
    parts
}

/// The attribute that a location is.
pub fn location_attr(loc: Loc) -> Attr {
    // SAFETY: the location is live, and so is its attribute.
    unsafe { Attr::from_raw(mlirLocationGetAttribute(loc.raw())) }
}
