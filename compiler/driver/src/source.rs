//! The text or bytecode that is compiled.

use crate::Error;
use encoding_rs::Encoding;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;
use std::sync::Arc;
use tenon_module::MappedFile;

/// Every page size is a multiple of this.
const PAGE_BYTES: u64 = 4096;

/// A program, and the name that messages give it. Text is UTF-8, or what its byte order mark says.
pub struct Source {
    name: String,
    /// They end with one more byte, a zero, which MLIR's lexer needs.
    bytes: Bytes,
}

enum Bytes {
    /// Its length is no multiple of a page, so the zero is the first byte of the rest of its last
    /// page.
    Mapped(Arc<MappedFile>),
    Owned(Vec<u8>),
}

impl Bytes {
    fn terminate(mut bytes: Vec<u8>) -> Self {
        bytes.reserve_exact(1);
        bytes.push(0);
        Self::Owned(bytes)
    }
}

impl Source {
    /// Maps a file or reads it. Afterwards the file may be changed or deleted.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let failed = |error: io::Error| Error::invalid(format!("cannot read {name}: {error}"));
        let file = File::open(path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        if metadata.is_file() && metadata.len() % PAGE_BYTES != 0 {
            // A file of the kernel's, as in /proc, may have fewer bytes than it says.
            if let Ok(mapped) = MappedFile::open(&file)
                && !(mapped.len() as u64).is_multiple_of(PAGE_BYTES)
            {
                return Ok(Self {
                    name,
                    bytes: Bytes::Mapped(mapped),
                }
                .decoded());
            }
        }
        Self::read(name, file)
    }

    /// Reads a stream to its end.
    pub fn read(name: impl Into<String>, mut reader: impl Read) -> Result<Self, Error> {
        let (name, mut bytes) = (name.into(), Vec::new());
        reader
            .read_to_end(&mut bytes)
            .map_err(|error| Error::invalid(format!("cannot read {name}: {error}")))?;
        Ok(Self::from_bytes(name, bytes))
    }

    /// A program in memory.
    pub fn from_bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            bytes: Bytes::terminate(bytes.into()),
        }
        .decoded()
    }

    fn decoded(self) -> Self {
        let Some((encoding, _)) = Encoding::for_bom(self.bytes()) else {
            return self;
        };
        Self {
            bytes: Bytes::terminate(encoding.decode(self.bytes()).0.into_owned().into_bytes()),
            ..self
        }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bytecode, or the text as UTF-8.
    pub fn bytes(&self) -> &[u8] {
        let terminated = self.terminated();
        &terminated[..terminated.len() - 1]
    }

    /// The parts between lines that are `// -----`. Each keeps its line numbers.
    pub fn split(&self) -> Vec<Self> {
        let mut parts = vec![Vec::new()];
        for (number, line) in self
            .bytes()
            .split_inclusive(|&byte| byte == b'\n')
            .enumerate()
        {
            if line.trim_ascii() == b"// -----" {
                parts.push(vec![b'\n'; number + 1]);
            } else if let Some(part) = parts.last_mut() {
                part.extend(line);
            }
        }
        parts
            .into_iter()
            .map(|part| Self::from_bytes(&self.name, part))
            .collect()
    }

    pub(crate) fn terminated(&self) -> &[u8] {
        match &self.bytes {
            // SAFETY: a mapping has whole pages, and what follows the file's bytes in the last one
            // is zero.
            Bytes::Mapped(mapped) => unsafe {
                std::slice::from_raw_parts(mapped.as_ptr(), mapped.len() + 1)
            },
            Bytes::Owned(bytes) => bytes,
        }
    }

    pub(crate) fn is_bytecode(&self) -> bool {
        self.bytes().starts_with(tenon_bridge::Bytecode::MAGIC)
    }

    /// A line of text, counted from 1.
    pub(crate) fn line(&self, number: u32) -> Option<&[u8]> {
        let mut rest = Some(self.bytes()).filter(|_| !self.is_bytecode())?;
        for _ in 0..number.checked_sub(1)? {
            rest.skip_until(b'\n').ok()?;
        }
        let line = rest;
        let line = &line[..rest.skip_until(b'\n').ok()?];
        Some(line.strip_suffix(b"\n").unwrap_or(line))
    }
}
