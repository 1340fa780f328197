//! The hooks of a dialect's encoding.

use crate::abi::{self, TenonCall, TenonEntry, TenonReader};
use crate::call::{Call, Failure, host};
use crate::{Dialect, Encoding, ReadError, Reader};
use std::ffi::c_void;
use tenon_mlir::sys::{MlirAttribute, MlirOperation};
use tenon_mlir::{Ctx, Rights, Type, from_string_ref};

pub unsafe extern "C" fn decode(
    data: *mut c_void,
    call: *mut TenonCall,
    entry: *const TenonEntry,
    reader: *mut TenonReader,
    value: *mut MlirAttribute,
) -> bool {
    // SAFETY: see the parent module. A host that calls this hook has the reader's table.
    let (dialect, entry, op, mut reader, value) = unsafe {
        let reader = Reader::from_raw(&*host().reader, reader, Ctx::from_raw((*entry).context));
        (
            &*data.cast::<Dialect>(),
            &*entry,
            from_string_ref((*entry).op),
            reader,
            &mut *value,
        )
    };
    Call(call).guard(|_| {
        let (encoding, ctx) = (encoding(dialect), reader.ctx());
        let read = match entry.kind {
            abi::TENON_ENTRY_ATTRIBUTE => encoding.attribute(&mut reader),
            abi::TENON_ENTRY_TYPE => encoding.ty(&mut reader).map(Type::attr),
            abi::TENON_ENTRY_PROPERTIES => encoding
                .properties(op, entry.length, &mut reader)
                .map(|attrs| ctx.dictionary_attr(&attrs)),
            kind => Err(format!("the plugin is older than entries of the kind {kind}").into()),
        };
        *value = match read {
            Ok(attr) => attr.raw(),
            Err(ReadError::Stopped) => return Err(Failure::Reported),
            Err(ReadError::Invalid(why)) => return Err(why.into()),
        };
        Ok(())
    })
}

pub unsafe extern "C" fn upgrade(
    data: *mut c_void,
    call: *mut TenonCall,
    module: MlirOperation,
) -> bool {
    // SAFETY: see the parent module.
    unsafe {
        let dialect = &*data.cast::<Dialect>();
        Call(call).guard_on(module, Rights::Inside, |_, module| {
            Ok(encoding(dialect).upgrade(module)?)
        })
    }
}

fn encoding(dialect: &Dialect) -> &'static dyn Encoding {
    dialect
        .encoding
        .expect("the table names only hooks that exist")
}
