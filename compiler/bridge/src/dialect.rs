//! Dialects whose ops are parsed, printed and verified by callbacks.

use crate::Context;
use std::ffi::c_void;
use tenon_mlir::sys::*;
use tenon_mlir::{Attr, Loc, Op, from_string_ref, string_ref};
use tenon_plugin::abi::{TenonParser, TenonParserTable, TenonPrinter, TenonPrinterTable};

unsafe extern "C" {
    fn tenon_bridge_load_dialect(context: MlirContext, dialect: *const BridgeDialect);
    safe fn tenon_bridge_parser_table() -> *const TenonParserTable;
    safe fn tenon_bridge_printer_table() -> *const TenonPrinterTable;
}

/// The behaviour of one op. A method that fails emits its error, and none may panic.
pub trait OpHooks: Sync + 'static {
    fn name(&self) -> &str;
    /// `TENON_TRAIT_` bits.
    fn traits(&self) -> u32;
    fn attributes(&self) -> &[String];
    fn parse(&self, parser: *mut TenonParser, loc: Loc) -> bool;
    fn print(&self, op: Op, printer: *mut TenonPrinter);
    fn verify(&self, op: Op) -> bool;
}

/// The behaviour of one dialect, under the same rules.
pub trait DialectHooks: Sync + 'static {
    type Op: OpHooks;
    fn name(&self) -> &str;
    fn ops(&self) -> &[Self::Op];
    /// The normal form of the text of an attribute or a type.
    fn normalize(&self, is_type: bool, text: &str, loc: Loc) -> Option<String>;
}

impl Context {
    /// Loads a dialect. MLIR aborts if the context has another of this name.
    pub fn load_dialect<D: DialectHooks>(&self, dialect: &'static D) {
        const {
            assert!(
                align_of::<D>() >= 8 && align_of::<D::Op>() >= 8,
                "an address serves as a TypeID"
            )
        };
        let names = |op: &D::Op| {
            op.attributes()
                .iter()
                .map(|name| string_ref(name))
                .collect()
        };
        let attributes: Vec<Vec<_>> = dialect.ops().iter().map(names).collect();
        let table = |(op, attributes): (&D::Op, &Vec<MlirStringRef>)| BridgeOp {
            name: string_ref(op.name()),
            traits: op.traits(),
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len(),
            data: (&raw const *op).cast(),
            parse: parse::<D::Op>,
            print: print::<D::Op>,
            verify: verify::<D::Op>,
        };
        let ops: Vec<_> = dialect.ops().iter().zip(&attributes).map(table).collect();
        let table = BridgeDialect {
            name: string_ref(dialect.name()),
            ops: ops.as_ptr(),
            op_count: ops.len(),
            data: (&raw const *dialect).cast(),
            normalize: normalize::<D>,
        };
        ffi!(tenon_bridge_load_dialect(self.ctx().raw(), &table));
    }
}

/// The functions of MLIR's parser, as plugins call them.
pub fn parser_table() -> *const TenonParserTable {
    tenon_bridge_parser_table()
}

/// The same for its printer.
pub fn printer_table() -> *const TenonPrinterTable {
    tenon_bridge_printer_table()
}

#[repr(C)]
struct BridgeOp {
    name: MlirStringRef,
    traits: u32,
    attributes: *const MlirStringRef,
    attribute_count: usize,
    data: *const c_void,
    parse: unsafe extern "C" fn(*const c_void, *mut TenonParser, MlirLocation) -> bool,
    print: unsafe extern "C" fn(*const c_void, MlirOperation, *mut TenonPrinter),
    verify: unsafe extern "C" fn(*const c_void, MlirOperation) -> bool,
}

#[repr(C)]
struct BridgeDialect {
    name: MlirStringRef,
    ops: *const BridgeOp,
    op_count: usize,
    data: *const c_void,
    normalize:
        unsafe extern "C" fn(*const c_void, bool, MlirStringRef, MlirLocation) -> MlirAttribute,
}

unsafe extern "C" fn parse<O: OpHooks>(
    data: *const c_void,
    parser: *mut TenonParser,
    at: MlirLocation,
) -> bool {
    // SAFETY: `data` is the static op of the table, and the handles are live.
    unsafe { (*data.cast::<O>()).parse(parser, Loc::from_raw(at)) }
}

unsafe extern "C" fn print<O: OpHooks>(
    data: *const c_void,
    op: MlirOperation,
    printer: *mut TenonPrinter,
) {
    // SAFETY: as in `parse`.
    unsafe { (*data.cast::<O>()).print(Op::from_raw(op), printer) }
}

unsafe extern "C" fn verify<O: OpHooks>(data: *const c_void, op: MlirOperation) -> bool {
    // SAFETY: as in `parse`.
    unsafe { (*data.cast::<O>()).verify(Op::from_raw(op)) }
}

unsafe extern "C" fn normalize<D: DialectHooks>(
    data: *const c_void,
    is_type: bool,
    text: MlirStringRef,
    at: MlirLocation,
) -> MlirAttribute {
    // SAFETY: `data` is the static dialect of the table, and the text and the location are live.
    let (dialect, text, loc) =
        unsafe { (&*data.cast::<D>(), from_string_ref(text), Loc::from_raw(at)) };
    let normal = dialect
        .normalize(is_type, text, loc)
        .map(|text| loc.ctx().string_attr(&text));
    normal.map_or(
        MlirAttribute {
            ptr: std::ptr::null(),
        },
        Attr::raw,
    )
}
