//! A command's output: a file that appears whole or not at all, or standard output.

use crate::cli::Failure;
use std::{
    io::{self, BufWriter, Stdout, Write},
    path::Path,
};
use tenon_module::whole_file::WholeFile;

/// A [`WholeFile`], or standard output for `-`, whose errors are a command's failures.
pub struct OutputFile {
    sink: Sink,
    place: String,
}

enum Sink {
    File(WholeFile),
    Standard(BufWriter<Stdout>),
}

impl OutputFile {
    /// Starts the output. Dropped before [`commit`](Self::commit), a file leaves nothing.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Failure> {
        Self::start(path.as_ref(), |path| WholeFile::create(path))
    }

    /// The same, and what is written follows what the file holds now.
    pub fn extend(path: impl AsRef<Path>) -> Result<Self, Failure> {
        Self::start(path.as_ref(), |path| WholeFile::extend(path))
    }

    fn start(path: &Path, open: fn(&Path) -> io::Result<WholeFile>) -> Result<Self, Failure> {
        if path == Path::new("-") {
            return Ok(Self {
                sink: Sink::Standard(BufWriter::new(io::stdout())),
                place: "standard output".into(),
            });
        }
        let file = open(path).map_err(|error| Failure::writing(path.display(), error))?;
        Ok(Self {
            sink: Sink::File(file),
            place: path.display().to_string(),
        })
    }

    /// The failure to report for an error in writing to this file.
    pub fn failure(&self, error: io::Error) -> Failure {
        Failure::writing(&self.place, error)
    }

    /// Ends the writing and gives up the descriptor, so that any number of files can wait to be
    /// committed.
    pub fn close(mut self) -> Result<Self, Failure> {
        let closed = match &mut self.sink {
            Sink::File(file) => file.close(),
            Sink::Standard(output) => output.flush(),
        };
        closed.map_err(|error| self.failure(error)).map(|()| self)
    }

    /// Ends the writing, and gives a file its name.
    pub fn commit(self) -> Result<(), Failure> {
        let committed = match self.sink {
            Sink::File(file) => file.commit(),
            Sink::Standard(mut output) => output.flush(),
        };
        committed.map_err(|error| Failure::writing(self.place, error))
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.sink {
            Sink::File(file) => file,
            Sink::Standard(output) => output,
        }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
