//! Reading bytecode that may be damaged.
//!
//! MLIR's reader makes the IR, and it trusts the counts, sizes and indices in a file. So they are
//! checked first: those of the file's structure by a walk over its bytes, and those of each builtin
//! attribute and type just before MLIR reads it.

mod builtin;
mod cursor;
mod operations;
mod outline;

use crate::{Context, Module, emit_error};
use outline::Outline;
use std::cell::Cell;
use std::ffi::c_void;
use std::rc::Rc;
use tenon_mlir::sys::*;
use tenon_mlir::{Attr, ErrorKind, Loc, Type, from_string_ref, string_ref};
use tenon_plugin::abi::{self, TenonEntry, TenonReader, TenonReaderTable};
use tenon_plugin::{ReadError, ReadResult, Reader};

type Callback = unsafe extern "C" fn(
    *mut c_void,
    u32,
    MlirStringRef,
    *mut TenonReader,
    *mut MlirAttribute,
) -> bool;

unsafe extern "C" {
    safe fn tenon_bridge_reader_table() -> &'static TenonReaderTable;
    fn tenon_bridge_read_bytecode(
        context: MlirContext,
        name: MlirStringRef,
        bytes: MlirStringRef,
        decode: Callback,
        data: *mut c_void,
    ) -> MlirOperation;
}

/// The functions of MLIR's reader of bytecode, as plugins call them.
pub fn reader_table() -> *const TenonReaderTable {
    tenon_bridge_reader_table()
}

/// A file whose structure is sound.
pub struct Bytecode<'a> {
    bytes: &'a [u8],
    outline: Outline<'a>,
}

/// What came of an entry.
pub enum Decoded {
    /// An attribute, a type attribute or a dictionary of properties.
    Value(Attr),
    /// MLIR reads it.
    Upstream,
    /// An error has been emitted, or the reader has stopped.
    Failed,
}

impl<'a> Bytecode<'a> {
    /// What every file starts with.
    pub const MAGIC: &'static [u8] = b"ML\xefR";

    /// Checks the structure. An error says what is wrong, and where.
    pub fn check(bytes: &'a [u8]) -> Result<Self, String> {
        Ok(Self {
            bytes,
            outline: Outline::read(bytes)?,
        })
    }

    /// What says that it wrote the file.
    pub fn producer(&self) -> &str {
        &self.outline.producer
    }

    /// The names of the dialects that it uses.
    pub fn dialects(&self) -> &[&'a str] {
        &self.outline.dialects
    }

    /// The attributes and types that are stored as text, and so go to MLIR's parser.
    pub fn texts(&self) -> &[&'a [u8]] {
        &self.outline.texts
    }

    /// The names of the ops that have properties, which only a dialect that knows the op can read.
    pub fn ops_with_properties(&self) -> impl Iterator<Item = &str> {
        self.outline
            .ops
            .iter()
            .filter(|op| op.is_registered && op.properties.is_some())
            .map(|op| op.name.as_str())
    }

    /// Makes the module, without verifying it. `decode` gets each entry of a dialect other than the
    /// builtin one, with the dialect's name, and must not panic.
    pub fn read(
        &self,
        context: &Rc<Context>,
        name: &str,
        decode: &dyn Fn(&str, &TenonEntry, *mut TenonReader) -> Decoded,
    ) -> Option<Module> {
        // MLIR finds the padding before aligned data by its address.
        let (mut bytes, alignment) = (self.bytes, self.outline.alignment);
        let mut copy = Vec::<u8>::new();
        if bytes.as_ptr().align_offset(alignment) != 0 {
            copy.reserve_exact(bytes.len() + alignment);
            let start = copy.as_ptr().align_offset(alignment);
            copy.resize(start, 0);
            copy.extend_from_slice(bytes);
            bytes = &copy[start..];
        }
        let file = Loc::file(context.ctx(), name, 0, 0);
        let mut reading = Reading {
            outline: &self.outline,
            decode,
            file,
            attempts: Cell::new(0),
        };
        let (bytes, data) = (
            MlirStringRef {
                data: bytes.as_ptr().cast(),
                length: bytes.len(),
            },
            &raw mut reading,
        );
        let raw = ffi!(tenon_bridge_read_bytecode(
            context.ctx().raw(),
            string_ref(name),
            bytes,
            callback,
            data.cast()
        ));
        (!raw.ptr.is_null()).then(|| Module::from_raw(context, raw))
    }
}

/// Entries refer to entries, so MLIR calls back into this while a call is under way.
struct Reading<'a> {
    outline: &'a Outline<'a>,
    decode: &'a dyn Fn(&str, &TenonEntry, *mut TenonReader) -> Decoded,
    file: Loc,
    /// The entries that were started since one was finished.
    attempts: Cell<usize>,
}

impl Reading<'_> {
    fn entry(&self, kind: u32, name: &str, raw: *mut TenonReader) -> Decoded {
        // MLIR puts off an entry that lies deep in others, and would try a cycle forever. Between
        // two that it finishes it starts each one only a few times.
        const ATTEMPTS_PER_ENTRY: usize = 64;
        const SPARE_ATTEMPTS: usize = 4096;
        let limit = ATTEMPTS_PER_ENTRY * self.outline.entry_count + SPARE_ATTEMPTS;
        if self.attempts.replace(self.attempts.get() + 1) > limit {
            return self.fail("an attribute or a type contains itself");
        }
        let ctx = self.file.ctx();
        // SAFETY: the bridge gave the reader for this call.
        let mut reader = unsafe { Reader::from_raw(tenon_bridge_reader_table(), raw, ctx) };
        let is_properties = kind == abi::TENON_ENTRY_PROPERTIES;
        let op = is_properties
            .then(|| self.outline.ops.iter().find(|op| op.name == name))
            .flatten();
        let decoded = match op {
            // A writer that did not know the op has stored a dictionary.
            Some(op) if !op.is_registered => self.outcome(reader.attr().map(Some)),
            _ if name == "quant" && kind == abi::TENON_ENTRY_TYPE => {
                self.outcome(builtin::quantized(&mut reader).map(|ty| Some(ty.attr())))
            }
            _ if name != "builtin" => {
                let (size, length) = (
                    size_of::<TenonEntry>(),
                    op.and_then(|op| op.properties).unwrap_or_default(),
                );
                let entry = TenonEntry {
                    size,
                    kind,
                    context: ctx.raw(),
                    op: string_ref(name),
                    length,
                };
                (self.decode)(name.split('.').next().unwrap_or(name), &entry, raw)
            }
            _ if kind == abi::TENON_ENTRY_TYPE => {
                self.outcome(builtin::ty(&mut reader).map(|ty| ty.map(Type::attr)))
            }
            _ => self.outcome(builtin::attribute(&mut reader)),
        };
        if matches!(decoded, Decoded::Value(_))
            || (name == "builtin" && matches!(decoded, Decoded::Upstream))
        {
            self.attempts.set(0);
        }
        decoded
    }

    fn outcome(&self, read: ReadResult<Option<Attr>>) -> Decoded {
        match read {
            Ok(value) => value.map_or(Decoded::Upstream, Decoded::Value),
            Err(ReadError::Stopped) => Decoded::Failed,
            Err(ReadError::Invalid(why)) => self.fail(&why),
        }
    }

    fn fail(&self, why: &str) -> Decoded {
        emit_error(ErrorKind::Invalid, self.file, why);
        Decoded::Failed
    }
}

unsafe extern "C" fn callback(
    data: *mut c_void,
    kind: u32,
    name: MlirStringRef,
    reader: *mut TenonReader,
    value: *mut MlirAttribute,
) -> bool {
    // SAFETY: `data` is the `Reading` of `Bytecode::read`, and the rest is live during the call.
    let (reading, name, value) =
        unsafe { (&*data.cast::<Reading>(), from_string_ref(name), &mut *value) };
    match reading.entry(kind, name, reader) {
        Decoded::Value(attr) => *value = attr.raw(),
        Decoded::Upstream => {}
        Decoded::Failed => return false,
    }
    true
}
