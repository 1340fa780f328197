//! Reading, copying and writing modules.

use crate::{Context, booleans};
use std::ffi::c_void;
use std::io::{self, Write};
use std::rc::Rc;
use tenon_mlir::sys::*;
use tenon_mlir::{Attr, Loc, Op, string_ref};

unsafe extern "C" {
    fn tenon_bridge_parse(
        context: MlirContext,
        name: MlirStringRef,
        text: MlirStringRef,
        locate: bool,
    ) -> MlirOperation;
    fn tenon_bridge_is_registered(op: MlirOperation) -> bool;
    fn tenon_bridge_resource_bytes(attribute: MlirAttribute) -> MlirStringRef;
    fn tenon_bridge_free_resource(attribute: MlirAttribute);
}

/// The last version of MLIR's bytecode that stores every op's attributes as a dictionary. Later
/// ones store them in a form of each op's own, which another implementation of the same dialect
/// would not share.
const BYTECODE_VERSION: i64 = 4;

/// A module, which keeps its context alive.
pub struct Module {
    op: Op,
    context: Rc<Context>,
}

impl Module {
    /// Reads text, without verifying it. The last byte of `source` is a zero that is no part of it.
    ///
    /// With `locate`, each location that the text gives becomes a fusion of the op's place in the
    /// text and itself.
    pub fn parse(context: &Rc<Context>, name: &str, source: &[u8], locate: bool) -> Option<Self> {
        assert_eq!(source.last(), Some(&0));
        let source = booleans::with_packed_bits(source);
        let text = MlirStringRef {
            data: source.as_ptr().cast(),
            length: source.len() - 1,
        };
        let raw = ffi!(tenon_bridge_parse(
            context.ctx().raw(),
            string_ref(name),
            text,
            locate
        ));
        (!raw.ptr.is_null()).then(|| Self::from_raw(context, raw))
    }

    /// A module with no ops.
    pub fn empty(context: &Rc<Context>, loc: Loc) -> Self {
        let module = ffi!(mlirModuleCreateEmpty(loc.raw()));
        Self::from_raw(context, ffi!(mlirModuleGetOperation(module)))
    }

    /// A copy of `module`, which is in the same context as this one.
    pub fn copy_of(&self, module: Op) -> Self {
        assert!(module.is("builtin.module") && module.ctx() == self.op.ctx());
        Self::from_raw(&self.context, ffi!(mlirOperationClone(module.raw())))
    }

    /// Puts a copy of `other` at the end of this module.
    pub fn append(&self, other: &Self) -> Op {
        assert!(other.op.ctx() == self.op.ctx());
        let copy = ffi!(mlirOperationClone(other.op.raw()));
        ffi!(mlirBlockAppendOwnedOperation(self.op.body(0).raw(), copy));
        // SAFETY: this module now owns the copy.
        unsafe { Op::from_raw(copy) }
    }

    /// The `builtin.module` itself.
    pub fn op(&self) -> Op {
        self.op
    }

    /// Prints it.
    pub fn write_text(&self, output: &mut dyn Write, printing: &Printing) -> io::Result<()> {
        let output = &mut booleans::WithLists::new(output);
        printing.with_flags(|flags| {
            write_with(output, |write, data| {
                ffi!(mlirOperationPrintWithFlags(
                    self.op.raw(),
                    flags,
                    write,
                    data
                ))
            })
        })?;
        output.flush()
    }

    /// Writes it as MLIR's bytecode, which every implementation of its dialects reads.
    pub fn write_bytecode(&self, output: &mut dyn Write) -> io::Result<()> {
        let config = ffi!(mlirBytecodeWriterConfigCreate());
        ffi!(mlirBytecodeWriterConfigDesiredEmitVersion(
            config,
            BYTECODE_VERSION
        ));
        let mut status = MlirLogicalResult { value: 0 };
        let result = write_with(output, |write, data| {
            status = ffi!(mlirOperationWriteBytecodeWithConfig(
                self.op.raw(),
                config,
                write,
                data
            ));
        });
        ffi!(mlirBytecodeWriterConfigDestroy(config));
        if status.value == 0 {
            Err(io::Error::other(
                "MLIR cannot write this module as bytecode",
            ))
        } else {
            result
        }
    }

    pub(crate) fn from_raw(context: &Rc<Context>, raw: MlirOperation) -> Self {
        Self {
            // SAFETY: each caller has just made this op.
            op: unsafe { Op::from_raw(raw) },
            context: context.clone(),
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        ffi!(mlirOperationDestroy(self.op.raw()));
    }
}

/// How IR is printed.
#[derive(Clone, Debug, Default)]
pub struct Printing {
    pub generic: bool,
    pub locations: bool,
    /// Without aliases.
    pub local_scope: bool,
    /// Leaves out constants of more elements than this.
    pub element_limit: Option<u32>,
}

impl Printing {
    pub(crate) fn with_flags<T>(&self, body: impl FnOnce(MlirOpPrintingFlags) -> T) -> T {
        let flags = ffi!(mlirOpPrintingFlagsCreate());
        ffi!(mlirOpPrintingFlagsEnableDebugInfo(
            flags,
            self.locations,
            false
        ));
        if self.generic {
            ffi!(mlirOpPrintingFlagsPrintGenericOpForm(flags));
        }
        if self.local_scope {
            ffi!(mlirOpPrintingFlagsUseLocalScope(flags));
        }
        if let Some(limit) = self.element_limit {
            ffi!(mlirOpPrintingFlagsElideLargeElementsAttrs(
                flags,
                limit as isize
            ));
        }
        let result = body(flags);
        ffi!(mlirOpPrintingFlagsDestroy(flags));
        result
    }
}

/// Whether a loaded dialect defines this op.
pub fn is_registered(op: Op) -> bool {
    ffi!(tenon_bridge_is_registered(op.raw()))
}

/// For a `dense_resource`, its bytes, or `Some(None)` if the source left them out.
pub fn resource_bytes(attr: Attr) -> Option<Option<&'static [u8]>> {
    ffi!(mlirAttributeIsADenseResourceElements(attr.raw())).then(|| {
        let bytes = ffi!(tenon_bridge_resource_bytes(attr.raw()));
        // SAFETY: the context keeps a resource for as long as any handle is good, or until
        // `free_resource`.
        (!bytes.data.is_null())
            .then(|| unsafe { std::slice::from_raw_parts(bytes.data.cast(), bytes.length) })
    })
}

/// Frees the bytes of a `dense_resource`. It is then as if the source had left them out.
///
/// # Safety
///
/// `attr` is one, and what [`resource_bytes`] has given for its resource is not used again.
pub unsafe fn free_resource(attr: Attr) {
    ffi!(tenon_bridge_free_resource(attr.raw()));
}

/// Sends what MLIR writes through a string callback to `output`, up to the first error.
fn write_with(
    output: &mut dyn Write,
    write: impl FnOnce(MlirStringCallback, *mut c_void),
) -> io::Result<()> {
    type Sink<'a> = (&'a mut dyn Write, io::Result<()>);
    unsafe extern "C" fn forward(bytes: MlirStringRef, data: *mut c_void) {
        // SAFETY: `data` is the sink below.
        let (output, result) = unsafe { &mut *data.cast::<Sink>() };
        if result.is_ok() && bytes.length > 0 {
            // SAFETY: MLIR keeps the bytes during the callback.
            *result = output
                .write_all(unsafe { std::slice::from_raw_parts(bytes.data.cast(), bytes.length) });
        }
    }
    let mut sink: Sink = (output, Ok(()));
    write(Some(forward), (&raw mut sink).cast());
    sink.1
}
