//! MLIR's parser and printer of custom syntax, which its C API lacks.

use std::ffi::c_char;
use tenon_mlir::sys::{
    MlirAttribute, MlirLocation, MlirOperation, MlirRegion, MlirStringRef, MlirType, MlirValue,
};

/// The parser, and the op that it is making.
pub struct TenonParser {
    _opaque: (),
}

/// The printer, standing at an op.
pub struct TenonPrinter {
    _opaque: (),
}

/// The next token is something else, and nothing was consumed.
pub const TENON_PARSED_NOTHING: u32 = 0;
pub const TENON_PARSED_OK: u32 = 1;
/// The parser has reported an error.
pub const TENON_PARSED_ERROR: u32 = 2;

/// A name such as `%x#1`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenonOperand {
    pub position: *const c_char,
    pub name: MlirStringRef,
    pub number: u32,
}

/// An argument of a region's first block.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TenonArgument {
    pub name: TenonOperand,
    pub type_: MlirType,
    /// May be null.
    pub location: MlirLocation,
}

/// The functions that return `uint32_t` return a `TENON_PARSED_` value. A position points into the
/// source text, which ends with a zero byte.
#[repr(C)]
pub struct TenonParserTable {
    pub size: usize,
    /// The position of the next token.
    pub position: unsafe extern "C" fn(parser: *mut TenonParser) -> *const c_char,
    /// The position of the op's name.
    pub start: unsafe extern "C" fn(parser: *mut TenonParser) -> *const c_char,
    pub locate:
        unsafe extern "C" fn(parser: *mut TenonParser, position: *const c_char) -> MlirLocation,
    pub error: unsafe extern "C" fn(
        parser: *mut TenonParser,
        position: *const c_char,
        message: MlirStringRef,
    ),
    /// Consumes this keyword or punctuation if it is next.
    pub token: unsafe extern "C" fn(parser: *mut TenonParser, text: MlirStringRef) -> bool,
    pub keyword: unsafe extern "C" fn(parser: *mut TenonParser, keyword: *mut MlirStringRef) -> u32,
    pub integer: unsafe extern "C" fn(parser: *mut TenonParser, value: *mut i64) -> u32,
    /// A float must be next.
    pub float_: unsafe extern "C" fn(parser: *mut TenonParser, value: *mut f64) -> u32,
    /// Gives a string attribute.
    pub string: unsafe extern "C" fn(parser: *mut TenonParser, string: *mut MlirAttribute) -> u32,
    /// Gives the name in `@name` as a string attribute.
    pub symbol: unsafe extern "C" fn(parser: *mut TenonParser, name: *mut MlirAttribute) -> u32,
    /// An attribute must be next. If `type_` is not null, it has that type and the text does not
    /// spell it.
    pub attribute: unsafe extern "C" fn(
        parser: *mut TenonParser,
        type_: MlirType,
        attribute: *mut MlirAttribute,
    ) -> u32,
    pub type_: unsafe extern "C" fn(parser: *mut TenonParser, type_: *mut MlirType) -> u32,
    /// Gives `{name = value, ...}` as a dictionary attribute.
    pub dictionary:
        unsafe extern "C" fn(parser: *mut TenonParser, dictionary: *mut MlirAttribute) -> u32,
    /// Reads `loc(...)`. The result is good only as the location of an op or an argument.
    pub location:
        unsafe extern "C" fn(parser: *mut TenonParser, location: *mut MlirLocation) -> u32,
    pub operand: unsafe extern "C" fn(parser: *mut TenonParser, operand: *mut TenonOperand) -> u32,
    /// Adds to the op the value of this name, which must have this type.
    pub add_operand: unsafe extern "C" fn(
        parser: *mut TenonParser,
        operand: TenonOperand,
        type_: MlirType,
    ) -> u32,
    pub add_result: unsafe extern "C" fn(parser: *mut TenonParser, type_: MlirType),
    /// Fails if the op has this attribute already.
    pub add_attribute: unsafe extern "C" fn(
        parser: *mut TenonParser,
        name: MlirStringRef,
        value: MlirAttribute,
    ) -> u32,
    /// Adds an empty region to the op.
    pub add_region: unsafe extern "C" fn(parser: *mut TenonParser) -> MlirRegion,
    /// Reads `{ ... }`, which must be next, into a region from `add_region`.
    pub region: unsafe extern "C" fn(
        parser: *mut TenonParser,
        region: MlirRegion,
        arguments: *const TenonArgument,
        count: usize,
    ) -> u32,
}

/// What an op's `print` hook may call.
#[repr(C)]
pub struct TenonPrinterTable {
    pub size: usize,
    /// Prints the op's name, which starts its custom syntax.
    pub op_name: unsafe extern "C" fn(printer: *mut TenonPrinter, op: MlirOperation),
    /// Prints the whole op in generic syntax.
    pub generic: unsafe extern "C" fn(printer: *mut TenonPrinter, op: MlirOperation),
    pub text: unsafe extern "C" fn(printer: *mut TenonPrinter, text: MlirStringRef),
    pub newline: unsafe extern "C" fn(printer: *mut TenonPrinter),
    /// Prints a string in quotes.
    pub string: unsafe extern "C" fn(printer: *mut TenonPrinter, text: MlirStringRef),
    pub symbol: unsafe extern "C" fn(printer: *mut TenonPrinter, name: MlirStringRef),
    pub value: unsafe extern "C" fn(printer: *mut TenonPrinter, value: MlirValue),
    pub type_: unsafe extern "C" fn(printer: *mut TenonPrinter, type_: MlirType),
    pub attribute:
        unsafe extern "C" fn(printer: *mut TenonPrinter, attribute: MlirAttribute, with_type: bool),
    /// Prints a space and the op's attributes in braces, without those named, unless that leaves
    /// none.
    pub attributes: unsafe extern "C" fn(
        printer: *mut TenonPrinter,
        op: MlirOperation,
        omitted: *const MlirStringRef,
        count: usize,
        with_keyword: bool,
    ),
    /// Prints a space and `loc(...)`, if locations are being printed.
    pub location: unsafe extern "C" fn(printer: *mut TenonPrinter, location: MlirLocation),
    /// Prints a block's argument with its type and location.
    pub argument: unsafe extern "C" fn(printer: *mut TenonPrinter, argument: MlirValue),
    pub region:
        unsafe extern "C" fn(printer: *mut TenonPrinter, region: MlirRegion, with_arguments: bool),
}
