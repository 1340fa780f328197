//! Reading what a dialect has encoded in bytecode in its own way.

use crate::abi::{TenonReader, TenonReaderTable};
use std::mem::MaybeUninit;
use tenon_mlir::sys::MlirStringRef;
use tenon_mlir::{Attr, Ctx, Dim, Op, QuantizedParts, Type};

/// Calls a function of the reader's table, and gives the value that it wrote.
macro_rules! read {
    ($reader:ident.$function:ident($($argument:expr),*), $wrap:expr) => {{
        let mut value = MaybeUninit::uninit();
        // SAFETY: a `Reader` exists only during its hook. On success the function has written a
        // live value.
        let read = unsafe {
            ($reader.table.$function)($reader.raw, $($argument,)* value.as_mut_ptr()).then(|| $wrap(value.assume_init()))
        };
        read.ok_or(ReadError::Stopped)
    }};
}

/// How a dialect's attributes, types and ops are stored in bytecode. Without one they are stored as
/// text and dictionaries, which is also how `tenon opt` writes them.
///
/// A file may be damaged, so a method checks all that it reads. It may be called again for the same
/// entry.
#[allow(unused_variables)]
pub trait Encoding: Sync + 'static {
    /// Reads an attribute of the dialect.
    fn attribute(&self, reader: &mut Reader) -> ReadResult<Attr> {
        Err("the dialect has no attributes in an encoding of its own".into())
    }

    /// Reads a type of the dialect.
    fn ty(&self, reader: &mut Reader) -> ReadResult<Type> {
        Err("the dialect has no types in an encoding of its own".into())
    }

    /// The inherent attributes of an op. They take `length` varints, which tells the versions of an
    /// op apart.
    fn properties(
        &self,
        op: &str,
        length: usize,
        reader: &mut Reader,
    ) -> ReadResult<Vec<(&'static str, Attr)>> {
        Err("the dialect has no properties in an encoding of its own".into())
    }

    /// Brings a module that names the dialect into today's form. Nothing in it has been verified.
    fn upgrade(&self, module: Op) -> tenon_mlir::Result<()> {
        Ok(())
    }
}

/// MLIR's reader of bytecode, standing in one entry.
pub struct Reader<'a> {
    table: &'a TenonReaderTable,
    raw: *mut TenonReader,
    ctx: Ctx,
}

/// Why an entry was not read.
#[derive(Debug)]
pub enum ReadError {
    /// The reader has reported an error, or will come back to this entry. Pass it on.
    Stopped,
    /// What is wrong with the entry.
    Invalid(String),
}

/// What reading gives.
pub type ReadResult<T> = Result<T, ReadError>;

impl<T: Into<String>> From<T> for ReadError {
    fn from(message: T) -> Self {
        Self::Invalid(message.into())
    }
}

impl<'a> Reader<'a> {
    /// # Safety
    /// `raw` is a reader of `table`, reads into `ctx`, and lives for `'a`.
    #[doc(hidden)]
    pub unsafe fn from_raw(table: &'a TenonReaderTable, raw: *mut TenonReader, ctx: Ctx) -> Self {
        Self { table, raw, ctx }
    }

    /// The context that is read into.
    pub fn ctx(&self) -> Ctx {
        self.ctx
    }

    /// An unsigned number of one to nine bytes.
    pub fn varint(&mut self) -> ReadResult<u64> {
        read!(self.varint(), |value| value)
    }

    /// A signed varint, whose lowest bit is the sign.
    pub fn signed(&mut self) -> ReadResult<i64> {
        self.varint()
            .map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
    }

    /// The bits of an integer or a float of this width.
    pub fn bits(&mut self, width: u32) -> ReadResult<u64> {
        if !(1..=64).contains(&width) {
            return Err(format!("a number has {width} bits").into());
        }
        read!(self.bits(width), |value| value)
    }

    /// A byte that is zero or not.
    pub fn bool(&mut self) -> ReadResult<bool> {
        Ok(self.bits(8)? != 0)
    }

    /// A float of 64 bits.
    pub fn f64(&mut self) -> ReadResult<f64> {
        self.bits(64).map(f64::from_bits)
    }

    /// An entry of the file's table of strings.
    pub fn string(&mut self) -> ReadResult<&'a [u8]> {
        read!(self.string(), bytes)
    }

    /// A length, and so many bytes.
    pub fn blob(&mut self) -> ReadResult<&'a [u8]> {
        read!(self.blob(), bytes)
    }

    /// A reference to an attribute.
    pub fn attr(&mut self) -> ReadResult<Attr> {
        read!(self.attribute(false), Attr::from_raw)
    }

    /// A reference to an attribute, or to none.
    pub fn optional_attr(&mut self) -> ReadResult<Option<Attr>> {
        read!(
            self.attribute(true),
            |raw: tenon_mlir::sys::MlirAttribute| (!raw.ptr.is_null()).then(|| Attr::from_raw(raw))
        )
    }

    /// A reference to a type.
    pub fn ty(&mut self) -> ReadResult<Type> {
        read!(self.type_(), Type::from_raw)
    }

    /// A count, and so many items.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> ReadResult<T>,
    ) -> ReadResult<Vec<T>> {
        // The count is not trusted with an allocation.
        let mut items = Vec::new();
        for _ in 0..self.varint()? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list of sizes.
    pub fn shape(&mut self) -> ReadResult<Vec<Dim>> {
        self.list(|reader| match reader.signed()? {
            i64::MIN => Ok(None),
            size if size >= 0 => Ok(Some(size)),
            size => Err(format!("a dimension has the size {size}").into()),
        })
    }

    /// A type and a blob, as a `dense<...>`.
    pub fn dense(&mut self) -> ReadResult<Attr> {
        let (ty, bytes) = (self.ty()?, self.blob()?);
        Attr::checked_dense(ty, bytes)
            .ok_or_else(|| format!("a constant of {ty} has {} bytes", bytes.len()).into())
    }

    /// The parts of a `!quant.uniform<...>`, in the order of MLIR's own encoding.
    pub fn quantized(&mut self, is_per_axis: bool) -> ReadResult<Type> {
        let (signed, storage, expressed) = (self.varint()? & 1 == 1, self.ty()?, self.ty()?);
        let (axis, range, scales, zero_points);
        if is_per_axis {
            (axis, range) = (
                Some(i32::try_from(self.varint()?).unwrap_or(-1)),
                (self.signed()?, self.signed()?),
            );
            (scales, zero_points) = (self.list(Self::f64)?, self.list(Self::signed)?);
        } else {
            (scales, zero_points) = (vec![self.f64()?], vec![self.signed()?]);
            (axis, range) = (None, (self.signed()?, self.signed()?));
        }
        let parts = QuantizedParts {
            signed,
            storage,
            expressed,
            range,
            axis,
            scales,
            zero_points,
        };
        Ok(parts
            .checked_type()
            .ok_or("a quantized type is not valid")?)
    }
}

/// # Safety
/// The bytes live for `'a`.
pub(crate) unsafe fn bytes<'a>(raw: MlirStringRef) -> &'a [u8] {
    if raw.length == 0 {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(raw.data.cast(), raw.length) }
    }
}
