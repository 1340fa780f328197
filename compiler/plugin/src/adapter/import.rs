//! The hook that imports a source.

use crate::abi::{self, TenonCall, TenonSource, TenonWeight};
use crate::call::{Call, Failure, bytes_ref};
use crate::{ImportSource, Plugin, Weight, WeightBytes, reader};
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tenon_mlir::string_ref;

pub unsafe extern "C" fn import_source<P: Plugin>(
    session: *mut c_void,
    call: *mut TenonCall,
    source: *const TenonSource,
) -> bool {
    // SAFETY: see the parent module.
    let (plugin, source) = unsafe {
        let (bytes, path) = (
            reader::bytes((*source).bytes),
            reader::bytes((*source).path),
        );
        let path = (!path.is_empty()).then(|| Path::new(OsStr::from_bytes(path)));
        let source = ImportSource::new(bytes, path, (*source).is_requested);
        (&*session.cast::<P>(), source)
    };
    Call(call).guard(|call| match plugin.import(&source) {
        Ok(None) => Ok(()),
        Ok(Some(imported)) => {
            call.reply(imported.program);
            // Each is dropped as soon as the host has its copy.
            for weight in imported.weights {
                host!(add_weight(call.0, &weight_table(&weight)));
            }
            Ok(())
        }
        Err(errors) => {
            for error in errors {
                call.fail(error.kind, &error.message);
            }
            Err(Failure::Reported)
        }
    })
}

/// It points into `weight`.
fn weight_table(weight: &Weight) -> TenonWeight {
    let empty = TenonWeight {
        size: size_of::<TenonWeight>(),
        name: string_ref(&weight.name),
        kind: abi::TENON_WEIGHT_IN_MEMORY,
        path: string_ref(""),
        offset: 0,
        length: 0,
        bytes: string_ref(""),
    };
    match &weight.bytes {
        WeightBytes::InSource(range) => TenonWeight {
            kind: abi::TENON_WEIGHT_IN_SOURCE,
            offset: range.start as u64,
            length: range.len() as u64,
            ..empty
        },
        WeightBytes::InFile {
            path,
            offset,
            length,
        } => TenonWeight {
            kind: abi::TENON_WEIGHT_IN_FILE,
            path: bytes_ref(path.as_os_str().as_bytes()),
            offset: *offset,
            length: *length,
            ..empty
        },
        WeightBytes::Owned(bytes) => TenonWeight {
            bytes: bytes_ref(bytes),
            ..empty
        },
    }
}
