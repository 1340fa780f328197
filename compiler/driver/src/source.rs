//! What is compiled: text, bytecode, or a format that a plugin imports.

use crate::Error;
use encoding_rs::Encoding;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;
use tenon_module::MappedFile;

/// Every page size is a multiple of this.
const PAGE_BYTES: usize = 4096;
/// A smaller source is less than the compiler takes itself, and so stays in memory while it is
/// read.
const MIN_RELEASED_BYTES: usize = 128 << 20;
/// In this time, the quickest pass over a text gets through some tens of megabytes.
const RELEASE_PERIOD: Duration = Duration::from_millis(10);

/// A program, and the name that messages give it. Text is UTF-8, or what its byte order mark says.
pub struct Source {
    name: String,
    path: Option<PathBuf>,
    contents: Arc<Contents>,
    /// A copy for MLIR's lexer, if that cannot read the contents as they are.
    text: OnceLock<Vec<u8>>,
}

/// Bytes as they were given.
pub(crate) enum Contents {
    Mapped(Arc<MappedFile>),
    /// They end with one more byte, a zero, which MLIR's lexer needs.
    Owned(Vec<u8>),
}

impl Contents {
    pub fn owned(bytes: Vec<u8>) -> Self {
        Self::Owned(terminate(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(mapped) => mapped,
            Self::Owned(terminated) => &terminated[..terminated.len() - 1],
        }
    }

    /// Takes a part of a mapped file out of memory, until it is read again.
    pub fn release(&self, range: Range<usize>) {
        if let Self::Mapped(mapped) = self {
            mapped.release(range);
        }
    }

    /// Fails if what has been read of a mapped file may not be what it held when it was opened.
    pub fn check_unchanged(&self) -> Result<(), String> {
        match self {
            Self::Mapped(mapped) if mapped.has_changed() => {
                Err("another user has rewritten the source since it was opened".into())
            }
            _ => Ok(()),
        }
    }

    /// Runs `read`, and keeps a large mapped file from piling up in memory beside its constants.
    ///
    /// The checks, MLIR's lexer and its table of lines each go through the whole file, and MLIR
    /// tells nobody how far it has got. So a thread releases all pages every so often, and the few
    /// that are in use come back from the system's cache.
    pub fn read_releasing<T>(&self, read: impl FnOnce() -> T) -> T {
        let bytes = self.bytes().len();
        if bytes < MIN_RELEASED_BYTES {
            return read();
        }
        let (reading, ended) = mpsc::channel::<()>();
        let release = move || {
            while ended.recv_timeout(RELEASE_PERIOD) == Err(RecvTimeoutError::Timeout) {
                self.release(0..bytes);
            }
            self.release(0..bytes);
        };
        thread::scope(|scope| {
            // If the system refuses a thread, the pages stay.
            _ = thread::Builder::new().spawn_scoped(scope, release);
            let _reading = reading;
            read()
        })
    }
}

fn terminate(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.reserve_exact(1);
    bytes.push(0);
    bytes
}

impl Source {
    /// Maps a file or reads it. Afterwards the file may be changed or deleted.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let failed = |error: io::Error| Error::invalid(format!("cannot read {name}: {error}"));
        let file = File::open(&path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        // A file of the kernel's, as in /proc, may have more or fewer bytes than it says.
        let may_map = metadata.is_file() && metadata.len() > 0;
        let source = match may_map.then(|| MappedFile::open(&file)) {
            Some(Ok(mapped)) => Self::new(name, Arc::new(Contents::Mapped(mapped))),
            _ => Self::read(name, file)?,
        };
        Ok(Self {
            path: metadata.is_file().then(|| path.as_ref().into()),
            ..source
        })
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
        Self::new(name.into(), Arc::new(Contents::owned(bytes.into())))
    }

    fn new(name: String, contents: Arc<Contents>) -> Self {
        Self {
            name,
            path: None,
            contents,
            text: OnceLock::new(),
        }
    }

    /// The same, under another name in messages and profiles.
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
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
        if parts.len() == 1 {
            // It may be a file for an importer, which needs the bytes and the path as they are.
            return vec![Self {
                path: self.path.clone(),
                ..Self::new(self.name.clone(), self.contents.clone())
            }];
        }
        parts
            .into_iter()
            .map(|part| Self::from_bytes(&self.name, part))
            .collect()
    }

    /// The regular file that it was read from.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Its bytes undecoded, since a binary format may start as a byte order mark does.
    pub(crate) fn contents(&self) -> &Arc<Contents> {
        &self.contents
    }

    /// [`Self::bytes`], and then a zero.
    pub(crate) fn terminated(&self) -> &[u8] {
        let bytes = self.contents.bytes();
        match (&*self.contents, Encoding::for_bom(bytes)) {
            (_, Some((encoding, _))) => self
                .text
                .get_or_init(|| terminate(encoding.decode(bytes).0.into_owned().into_bytes())),
            (Contents::Owned(terminated), None) => terminated,
            (Contents::Mapped(_), None) if bytes.len().is_multiple_of(PAGE_BYTES) => {
                self.text.get_or_init(|| terminate(bytes.into()))
            }
            // SAFETY: a mapping has whole pages, the bytes do not fill the last, and what follows
            // them there is zero.
            (Contents::Mapped(_), None) => unsafe {
                std::slice::from_raw_parts(bytes.as_ptr(), bytes.len() + 1)
            },
        }
    }

    pub(crate) fn is_bytecode(&self) -> bool {
        self.contents
            .bytes()
            .starts_with(tenon_bridge::Bytecode::MAGIC)
    }

    /// A line of text, counted from 1.
    pub(crate) fn line(&self, number: u32) -> Option<&[u8]> {
        let lines_before = number.checked_sub(1).filter(|_| !self.is_bytecode())?;
        let mut rest = self.bytes();
        for _ in 0..lines_before {
            rest.skip_until(b'\n').ok()?;
        }
        let line = rest;
        let line = &line[..rest.skip_until(b'\n').ok()?];
        Some(line.strip_suffix(b"\n").unwrap_or(line))
    }
}
