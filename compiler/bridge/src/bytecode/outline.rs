//! The header and the tables of a bytecode file.

use super::cursor::{Checked, Cursor};
use super::{Bytecode, operations};

/// The versions of the format that changed its structure.
pub(super) mod since {
    pub const DIALECT_VERSIONS: u64 = 1;
    pub const NESTED_SECTIONS: u64 = 2;
    pub const USE_ORDERS: u64 = 3;
    pub const OPTIONAL_LOCATIONS: u64 = 4;
    pub const PROPERTIES: u64 = 5;
}

const NEWEST_VERSION: u64 = 6;

/// The sections, by id.
const SECTIONS: [&str; 9] = [
    "strings",
    "dialects",
    "entries",
    "entry sizes",
    "ops",
    "resources",
    "resource sizes",
    "versions",
    "properties",
];

#[derive(Default)]
pub(super) struct Outline<'a> {
    pub version: u64,
    pub producer: String,
    /// The largest that a section asks for.
    pub alignment: usize,
    pub dialects: Vec<&'a str>,
    pub ops: Vec<OpName>,
    /// Of attributes and types.
    pub entry_count: usize,
    /// Those of them that are stored as text.
    pub texts: Vec<&'a [u8]>,
    pub properties: Vec<Cursor<'a>>,
}

pub(super) struct OpName {
    pub name: String,
    /// Whether the writer knew the op.
    pub is_registered: bool,
    /// How many varints its properties take, if it has any.
    pub properties: Option<usize>,
}

impl<'a> Outline<'a> {
    pub fn read(bytes: &'a [u8]) -> Checked<Self> {
        let mut file = Cursor::new(bytes);
        file.take(Bytecode::MAGIC.len() as u64)?;
        let version = file.varint()?;
        let length = file
            .rest
            .iter()
            .position(|&byte| byte == 0)
            .unwrap_or(file.rest.len());
        /// The name is quoted in messages, and that of a damaged file may have any length.
        const MAX_PRODUCER_CHARS: usize = 80;
        let producer: String = file.take(length as u64 + 1)?.rest[..length]
            .escape_ascii()
            .take(MAX_PRODUCER_CHARS)
            .map(char::from)
            .collect();
        if version > NEWEST_VERSION {
            return Err(format!(
                "this is MLIR bytecode of version {version}, from '{producer}', and this build reads up to version \
                 {NEWEST_VERSION}; write the program as text"
            ));
        }

        let mut outline = Self {
            version,
            producer,
            alignment: 1,
            ..Self::default()
        };
        let mut sections = [None; SECTIONS.len()];
        while !file.is_empty() {
            let section = file.section()?;
            let id = section
                .content
                .among(section.id.into(), SECTIONS.len(), "section")?;
            if sections[id].replace(section.content).is_some() {
                return Err(section
                    .content
                    .damaged(format_args!("it has a second section of {}", SECTIONS[id])));
            }
            outline.alignment = outline.alignment.max(section.alignment);
        }
        let section = |name: &str| {
            let found = SECTIONS
                .iter()
                .zip(sections)
                .find_map(|(section_name, section)| section.filter(|_| *section_name == name));
            found.ok_or_else(|| {
                file.damaged(format_args!(
                    "it is cut short, and has no section of {name}"
                ))
            })
        };
        outline.read_names(section("dialects")?, &strings(section("strings")?)?)?;
        outline.read_entry_sizes(section("entry sizes")?, section("entries")?)?;
        if let Some(mut table) = section("properties").ok().filter(|table| !table.is_empty()) {
            for _ in 0..table.count()? {
                let length = table.varint()?;
                outline.properties.push(table.take(length)?);
            }
        }
        operations::check(section("ops")?, &mut outline)?;
        Ok(outline)
    }

    fn read_names(&mut self, mut table: Cursor<'a>, strings: &[&'a [u8]]) -> Checked {
        let name = |table: &mut Cursor, has_flag: bool| {
            let (index, flag) = if has_flag {
                table.flagged()?
            } else {
                (table.varint()?, false)
            };
            let name = str::from_utf8(strings[table.among(index, strings.len(), "string")?])
                .unwrap_or_default();
            let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic());
            if is_name {
                Ok((name, flag))
            } else {
                Err(table.damaged("a dialect or an op has no proper name"))
            }
        };
        for _ in 0..table.count()? {
            let (dialect, has_version) = name(&mut table, self.version >= since::DIALECT_VERSIONS)?;
            if has_version {
                table.section()?;
            }
            self.dialects.push(dialect);
        }
        if self.version >= since::OPTIONAL_LOCATIONS {
            table.count()?;
        }
        while !table.is_empty() {
            let dialect = self.dialects[table.index(self.dialects.len(), "dialect")?];
            for _ in 0..table.count()? {
                let (op, is_registered) = name(&mut table, self.version >= since::PROPERTIES)?;
                self.ops.push(OpName {
                    name: format!("{dialect}.{op}"),
                    is_registered,
                    properties: None,
                });
            }
        }
        Ok(())
    }

    /// The sizes come in groups by dialect: those of the attributes, and then those of the types.
    fn read_entry_sizes(&mut self, mut table: Cursor, mut entries: Cursor<'a>) -> Checked {
        for count in [table.count()?, table.count()?] {
            self.entry_count += count;
            let mut left = count;
            while left > 0 {
                table.index(self.dialects.len(), "dialect")?;
                let group = table.count()?;
                left = left
                    .checked_sub(group)
                    .ok_or_else(|| table.damaged("it has more entries than it says"))?;
                for _ in 0..group {
                    let (length, is_encoded) = table.flagged()?;
                    self.texts
                        .extend(Some(entries.take(length)?.rest).filter(|_| !is_encoded));
                }
            }
        }
        Ok(())
    }
}

/// The lengths come first and in reverse, and each counts a zero at the end.
fn strings<'a>(mut table: Cursor<'a>) -> Checked<Vec<&'a [u8]>> {
    let lengths = (0..table.count()?)
        .map(|_| table.varint())
        .collect::<Checked<Vec<_>>>()?;
    let mut string = |length| {
        let string = table.take(length)?;
        Ok(string
            .rest
            .split_last()
            .ok_or_else(|| string.damaged("a string has no end"))?
            .1)
    };
    lengths.into_iter().rev().map(&mut string).collect()
}
