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

/// Refuses an output that is one of the files of `--parameters`: one that is named, a shard, or a
/// folder's index.
pub fn check_spares_parameters<'a>(
    output: &Path,
    parameters: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Failure> {
    let Ok(target) = output.canonicalize() else {
        return Ok(());
    };
    let is_target = |path: &Path| path.canonicalize().is_ok_and(|path| path == target);
    for path in parameters {
        let mut checkpoint = tenon_tensors::Checkpoint::default();
        // Whoever reads the parameters reports a file that cannot be read.
        _ = checkpoint.add_path(path);
        let mut tensors = checkpoint.names().filter_map(|name| checkpoint.get(name));
        let is_index = |name: &std::ffi::OsStr| {
            name.as_encoded_bytes().ends_with(b".index.json") && is_target(&path.join(name))
        };
        if is_target(path)
            || output.file_name().is_some_and(is_index)
            || tensors.any(|tensor| is_target(tensor.path()))
        {
            return Err(Failure::refused(format_args!(
                "{}: the output would replace a file of --parameters",
                output.display()
            )));
        }
    }
    Ok(())
}
