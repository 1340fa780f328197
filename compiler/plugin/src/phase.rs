//! The phases of a compilation, the places between them, and the settings that they run under.

use std::path::PathBuf;
use std::{fmt, io};

/// A part of the pipeline, after which it can be cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Converts the input to core IR.
    Input,
    /// Runs the plugins' passes on core IR. Each later phase runs once for each target.
    Preprocessing,
    /// Inlines, simplifies, folds constants and chooses layouts.
    GlobalOptimization,
    /// Fuses ops into kernels.
    DispatchCreation,
    /// Moves the host program onto buffers.
    Stream,
    /// Lowers the kernels with the backend.
    ExecutableTargets,
    /// Writes the module.
    End,
}

impl Phase {
    /// In the order in which they run.
    pub const ALL: [Self; 7] = [
        Self::Input,
        Self::Preprocessing,
        Self::GlobalOptimization,
        Self::DispatchCreation,
        Self::Stream,
        Self::ExecutableTargets,
        Self::End,
    ];

    /// Its name in `--compile-to`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Preprocessing => "preprocessing",
            Self::GlobalOptimization => "global-optimization",
            Self::DispatchCreation => "dispatch-creation",
            Self::Stream => "stream",
            Self::ExecutableTargets => "executable-targets",
            Self::End => "end",
        }
    }

    /// The phase with this [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|phase| phase.name() == name)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A place where a plugin may add passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hook {
    /// `Before(Phase::Input)` comes before the input type is detected.
    Before(Phase),
    /// The body of [`Phase::Preprocessing`].
    Preprocessing,
    /// Comes before the phase's check of what may remain. `After(Phase::End)` sees the IR that was
    /// serialised.
    After(Phase),
}

/// The compiler's own flags that bear on a plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// 0 to 3, from `--iree-opt-level`.
    pub opt_level: u32,
    /// False under `--mlir-disable-threading`.
    pub threading: bool,
    /// An existing folder, from `--iree-hal-dump-executable-files-to`.
    pub dump_directory: Option<PathBuf>,
}

impl Settings {
    /// The stack of each thread that works on kernels, where code recurses over chains of ops. A
    /// backend that starts threads of its own gives them as much.
    pub const STACK_BYTES: usize = 64 << 20;

    /// Writes a file into [`Self::dump_directory`], whole or not at all. Without that, `contents`
    /// is not called.
    ///
    /// An error names the file.
    pub fn dump<B: AsRef<[u8]>>(&self, name: &str, contents: impl FnOnce() -> B) -> io::Result<()> {
        let Some(folder) = &self.dump_directory else {
            return Ok(());
        };
        if name.contains('/') {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{name:?} cannot name a file"),
            ));
        }
        let path = folder.join(name);
        tenon_module::whole_file::write(&path, contents()).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot write {}: {error}", path.display()),
            )
        })
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            opt_level: 3,
            threading: true,
            dump_directory: None,
        }
    }
}
