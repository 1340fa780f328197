//! Files that appear whole or not at all. Every file that Tenon writes for its user goes through
//! here.

use rustix::fs::{AtFlags, CWD, OFlags, linkat};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};

/// A file without a name can be given one only through its entry here.
const DESCRIPTORS: &str = "/proc/self/fd";

/// Replaces the file at `path` with these bytes, or leaves it as it was.
pub fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut file = WholeFile::create(path)?;
    file.write_all(bytes.as_ref())?;
    file.commit()
}

/// A file that takes its name only at [`commit`](Self::commit).
///
/// Until then it has none, so nothing is left of it even if the process is killed. A file system
/// that has no such files, as NFS, gets a hidden one beside the destination instead, which only a
/// drop removes. Devices and pipes cannot be replaced, and are written as they are.
pub struct WholeFile {
    /// `None` once it is closed.
    writer: Option<BufWriter<File>>,
    /// `None` for what is written as it is.
    destination: Option<PathBuf>,
    hidden_name: Option<TempPath>,
}

impl WholeFile {
    /// Starts a file that will replace `path`. A link stays, and the file that it names is
    /// replaced.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let existing = fs::metadata(path).ok();
        // A name such as /dev/stdout stands for an open file, even when that is a regular one.
        if existing
            .as_ref()
            .is_some_and(|metadata| !metadata.is_file() || names_descriptor(path))
        {
            let file = File::options().append(true).open(path)?;
            return Ok(Self {
                writer: Some(BufWriter::new(file)),
                destination: None,
                hidden_name: None,
            });
        }
        let destination = if existing.is_some() {
            path.canonicalize()?
        } else {
            std::path::absolute(path)?
        };
        let mut options = File::options();
        options
            .write(true)
            .mode(existing.map_or(0o666, |metadata| metadata.permissions().mode()));
        let unnamed = || {
            options
                .clone()
                .custom_flags(OFlags::TMPFILE.bits() as i32)
                .open(folder(&destination))
                .ok()
        };
        let (file, hidden_name) = match Path::new(DESCRIPTORS).exists().then(unnamed).flatten() {
            Some(file) => (file, None),
            None => {
                let (file, name) =
                    hidden(&destination, |name| options.create_new(true).open(name))?.into_parts();
                (file, Some(name))
            }
        };
        Ok(Self {
            writer: Some(BufWriter::new(file)),
            destination: Some(destination),
            hidden_name,
        })
    }

    /// The same, and it starts with what `path` holds now, if anything.
    pub fn extend(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut file = Self::create(path)?;
        if let Some(destination) = file
            .destination
            .as_ref()
            .filter(|destination| destination.exists())
        {
            io::copy(&mut File::open(destination)?, &mut file)?;
        }
        Ok(file)
    }

    /// Ends the writing and gives up the descriptor, so that any number of files can wait to be
    /// committed. From here on it has a hidden name.
    pub fn close(&mut self) -> io::Result<()> {
        let Some(writer) = &mut self.writer else {
            return Ok(());
        };
        writer.flush()?;
        if let (Some(destination), None) = (&self.destination, &self.hidden_name) {
            let entry = format!("{DESCRIPTORS}/{}", writer.get_ref().as_raw_fd());
            let link = |name: &Path| Ok(linkat(CWD, &entry, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            self.hidden_name = Some(hidden(destination, link)?.into_temp_path());
        }
        self.writer = None;
        Ok(())
    }

    /// Gives the file its name, in one step.
    pub fn commit(mut self) -> io::Result<()> {
        self.close()?;
        match self.hidden_name.zip(self.destination) {
            Some((name, destination)) => name.persist(destination).map_err(|failure| failure.error),
            None => Ok(()),
        }
    }
}

impl Write for WholeFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer
            .as_mut()
            .ok_or_else(|| io::Error::other("the file is closed"))?
            .write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.as_mut().map_or(Ok(()), Write::flush)
    }
}

fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", DESCRIPTORS]
        .iter()
        .any(|prefix| path.starts_with(prefix))
}

fn folder(destination: &Path) -> &Path {
    destination.parent().unwrap_or(Path::new("/"))
}

/// Calls `make` with a free name beside `destination`. Unlike tempfile's own, its errors do not
/// mention that name.
fn hidden<T>(
    destination: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new()
        .prefix(".tenon-")
        .make_in(folder(destination), make)
}
