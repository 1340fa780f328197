//! Output files that appear whole or not at all.

use crate::Failure;
use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use tempfile::TempPath;

/// Writes beside the destination, which [`commit`](Self::commit) then replaces. Dropped before, it leaves nothing.
///
/// Standard output (`-`), devices and pipes cannot be replaced, and are written as they are.
pub struct OutputFile {
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The temporary file, and the name that it will take.
    rename: Option<(TempPath, PathBuf)>,
    place: String,
}

impl OutputFile {
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Failure> {
        let path = path.as_ref();
        if path == Path::new("-") {
            let writer = BufWriter::new(Box::new(io::stdout()) as _);
            return Ok(Self { writer, rename: None, place: "standard output".into() });
        }
        Self::open(path).map_err(|error| Failure::writing(path.display(), error))
    }

    /// The failure to report for an error in writing to this file.
    pub fn failure(&self, error: io::Error) -> Failure {
        Failure::writing(&self.place, error)
    }

    /// Ends the writing and gives up the descriptor, so that any number of files can wait to be committed.
    pub fn close(mut self) -> Result<Self, Failure> {
        self.writer.flush().map_err(|error| self.failure(error))?;
        Ok(Self { writer: BufWriter::with_capacity(0, Box::new(io::Cursor::new([]))), ..self })
    }

    pub fn commit(self) -> Result<(), Failure> {
        let mut file = self.close()?;
        match file.rename.take() {
            Some((temporary, destination)) => temporary.persist(destination).map_err(|error| file.failure(error.error)),
            None => Ok(()),
        }
    }

    fn open(path: &Path) -> io::Result<Self> {
        let place = path.display().to_string();
        let existing = fs::metadata(path).ok();
        // A name such as /dev/stdout stands for an open file, even when that is a regular one.
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file() || names_descriptor(path)) {
            let file = File::options().append(true).open(path)?;
            return Ok(Self { writer: BufWriter::new(Box::new(file)), rename: None, place });
        }
        // A link stays, and the file that it names is replaced.
        let destination = if existing.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
        let permissions = existing.map_or(Permissions::from_mode(0o666), |metadata| metadata.permissions());
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".tenon-")
            .make_in(destination.parent().unwrap_or(Path::new("/")), |path| create_new(path, &permissions))?
            .into_parts();
        Ok(Self { writer: BufWriter::new(Box::new(file)), rename: Some((temporary, destination)), place })
    }
}

fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|prefix| path.starts_with(prefix))
}

/// Unlike tempfile's own, its errors do not mention the temporary name.
fn create_new(path: &Path, permissions: &Permissions) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    File::options().write(true).create_new(true).mode(permissions.mode()).open(path)
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
