//! The numbers and sections that bytecode is made of.

pub(super) type Checked<T = ()> = Result<T, String>;

/// No writer asks for more than a page, and a copy of the file is padded by this much.
const MOST_ALIGNMENT: u64 = 1 << 16;

/// A part of the file, which is consumed from its start.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub rest: &'a [u8],
    /// Where `rest` starts in the file.
    offset: usize,
}

pub(super) struct Section<'a> {
    pub id: u8,
    pub alignment: usize,
    pub content: Cursor<'a>,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self {
            rest: file,
            offset: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn damaged(&self, what: impl std::fmt::Display) -> String {
        format!("the bytecode is damaged at byte {}: {what}", self.offset)
    }

    pub fn take(&mut self, length: u64) -> Checked<Self> {
        let parts = usize::try_from(length)
            .ok()
            .and_then(|length| self.rest.split_at_checked(length));
        let short = || {
            self.damaged(format_args!(
                "it is cut short, with {} of {length} bytes",
                self.rest.len()
            ))
        };
        let (taken, rest) = parts.ok_or_else(short)?;
        let taken = Self {
            rest: taken,
            offset: self.offset,
        };
        *self = Self {
            rest,
            offset: self.offset + taken.rest.len(),
        };
        Ok(taken)
    }

    pub fn byte(&mut self) -> Checked<u8> {
        Ok(self.take(1)?.rest[0])
    }

    /// The zeros at the low end of the first byte count the bytes that follow.
    pub fn varint(&mut self) -> Checked<u64> {
        let first = self.byte()?;
        let more = first.trailing_zeros();
        let high = self
            .take(more.into())?
            .rest
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte));
        Ok(if more == 8 {
            high
        } else {
            (high << 8 | u64::from(first)) >> (more + 1)
        })
    }

    /// A varint whose lowest bit is a flag.
    pub fn flagged(&mut self) -> Checked<(u64, bool)> {
        self.varint().map(|value| (value >> 1, value & 1 == 1))
    }

    /// A count of things that follow.
    pub fn count(&mut self) -> Checked<usize> {
        let count = self.varint()?;
        self.fitting(count)
    }

    /// `count`, if the rest has a byte for each.
    pub fn fitting(&self, count: u64) -> Checked<usize> {
        let fitting = usize::try_from(count)
            .ok()
            .filter(|&count| count <= self.rest.len());
        fitting.ok_or_else(|| {
            self.damaged(format_args!(
                "{count} items cannot lie in {} bytes",
                self.rest.len()
            ))
        })
    }

    /// `index`, if it is that of one of `count` things.
    pub fn among(&self, index: u64, count: usize, what: &str) -> Checked<usize> {
        let valid = usize::try_from(index).ok().filter(|&index| index < count);
        valid.ok_or_else(|| self.damaged(format_args!("it names {what} {index} of {count}")))
    }

    pub fn index(&mut self, count: usize, what: &str) -> Checked<usize> {
        let index = self.varint()?;
        self.among(index, count, what)
    }

    pub fn section(&mut self) -> Checked<Section<'a>> {
        let (id, length) = (self.byte()?, self.varint()?);
        let alignment = if id & 0x80 != 0 { self.align()? } else { 1 };
        Ok(Section {
            id: id & 0x7f,
            alignment,
            content: self.take(length)?,
        })
    }

    pub fn alignment(&mut self) -> Checked<usize> {
        match self.varint()? {
            alignment if alignment.is_power_of_two() && alignment <= MOST_ALIGNMENT => {
                Ok(alignment as usize)
            }
            alignment => Err(self.damaged(format_args!("{alignment} cannot be an alignment"))),
        }
    }

    fn align(&mut self) -> Checked<usize> {
        let alignment = self.alignment()?;
        self.take((self.offset.next_multiple_of(alignment) - self.offset) as u64)?;
        Ok(alignment)
    }
}
