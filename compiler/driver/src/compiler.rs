//! The plugin manager: what happens once a process.

use crate::diagnostic::{DYNAMIC_TAG, PLUGIN_TAG};
use crate::plugins::{self, Fault, Origin, PluginInfo};
use crate::{Diagnostic, Error, FlagGroup, FlagInfo, Flags, Session, Severity, builtin};
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use tenon_mlir::ErrorKind;
use tenon_plugin::Library;
use tenon_plugin::abi::TenonPluginInfo;

/// The environment variable that holds a comma list of libraries to load.
const LOAD_VARIABLE: &str = "IREE_LOAD_PLUGINS";

/// MLIR's registries are global and have no undo, so a process has one compiler.
static COMPILER: OnceLock<Result<Compiler, Error>> = OnceLock::new();

/// The plugins that the compiler starts with.
#[derive(Clone, Default)]
#[must_use]
pub struct Setup {
    linked: Vec<Library>,
    paths: Vec<PathBuf>,
    pass_plugins: Vec<PathBuf>,
    dialect_plugins: Vec<PathBuf>,
    read_environment: bool,
    tolerate_failures: bool,
    default_device: Option<String>,
    reserved_flags: Vec<String>,
}

impl Setup {
    /// No plugins, and the environment is not read.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a library that is linked into this program.
    pub fn link(mut self, library: Library) -> Self {
        self.linked.push(library);
        self
    }

    /// Adds a library to load, as `--iree-load-plugin` does.
    pub fn load(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Adds one of MLIR's own pass plugins, as `--load-pass-plugin` does.
    pub fn load_pass_plugin(mut self, path: impl Into<PathBuf>) -> Self {
        self.pass_plugins.push(path.into());
        self
    }

    /// Adds one of MLIR's own dialect plugins, as `--load-dialect-plugin` does.
    pub fn load_dialect_plugin(mut self, path: impl Into<PathBuf>) -> Self {
        self.dialect_plugins.push(path.into());
        self
    }

    /// Also loads the libraries that the variable `IREE_LOAD_PLUGINS` names.
    pub fn read_environment(self, read_environment: bool) -> Self {
        Self {
            read_environment,
            ..self
        }
    }

    /// Goes on without a library that fails to load. The failure is then among
    /// [`Compiler::warnings`].
    pub fn tolerate_failures(self, tolerate_failures: bool) -> Self {
        Self {
            tolerate_failures,
            ..self
        }
    }

    /// The device of a session that names no target. Without this, it is the first device that is
    /// active.
    pub fn default_device(self, name: &str) -> Self {
        Self {
            default_device: Some(name.into()),
            ..self
        }
    }

    /// Flags of the program around the compiler, which no plugin may declare.
    pub fn reserve_flags(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.reserved_flags
            .extend(names.into_iter().map(Into::into));
        self
    }

    /// Registers the plugins. Only a process's first call does: a later one gives the same outcome
    /// again.
    pub fn start(self) -> Result<&'static Compiler, Error> {
        COMPILER
            .get_or_init(|| Compiler::new(self))
            .as_ref()
            .map_err(Error::clone)
    }
}

/// The registered plugins. It makes sessions, on any thread.
pub struct Compiler {
    /// The core is first.
    pub(crate) plugins: Vec<&'static PluginInfo>,
    pub(crate) default_device: Option<String>,
    flags: Vec<FlagInfo>,
    reserved_flags: Vec<String>,
    /// Each library that was loaded, with the flag that loads its kind.
    loaded: Vec<(&'static str, PathBuf)>,
    warnings: Vec<Diagnostic>,
}

impl Compiler {
    /// The default value of every flag.
    pub fn flags(&'static self) -> Flags {
        Flags::new(self)
    }

    /// Activates the plugins that the flags ask for.
    pub fn session(&'static self, flags: Flags) -> Result<Session, Error> {
        for name in [
            "iree-load-plugin",
            "load-pass-plugin",
            "load-dialect-plugin",
        ] {
            flags
                .verbatim(name)
                .iter()
                .try_for_each(|path| self.check_loaded(name, path.as_ref()))?;
        }
        Session::start(flags)
    }

    /// In the order of their registration.
    pub fn plugins(&self) -> &[&'static PluginInfo] {
        &self.plugins[1..]
    }

    /// The name and the summary of each pass and pipeline of the core and the plugins.
    pub fn passes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.plugins.iter().flat_map(|plugin| plugin.passes())
    }

    /// Whether a pass or a pipeline has this name, MLIR's own included.
    pub fn has_pass(&self, name: &str) -> bool {
        tenon_bridge::has_pass(name)
    }

    /// Prints every pass, MLIR's own included, to standard output.
    pub fn print_passes(&self) {
        tenon_bridge::list_passes();
    }

    /// Every flag: the compiler's own, and then the plugins'.
    pub fn flag_infos(&self) -> &[FlagInfo] {
        &self.flags
    }

    /// About the plugins that were skipped.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The compiler, for the core's passes, which run only once it has started.
    pub(crate) fn get() -> &'static Self {
        COMPILER
            .get()
            .and_then(|outcome| outcome.as_ref().ok())
            .expect("the compiler has started")
    }

    fn new(mut setup: Setup) -> Result<Self, Error> {
        let mut compiler = Self {
            plugins: Vec::new(),
            default_device: setup.default_device.take(),
            flags: crate::flags::core_flags(),
            reserved_flags: std::mem::take(&mut setup.reserved_flags),
            loaded: Vec::new(),
            warnings: Vec::new(),
        };
        // MLIR's plugins come first, so that a name which they take is an error in ours and not an
        // abort in MLIR.
        let mut failures = compiler.load_mlir_plugins(&setup);
        compiler.link(builtin::LIBRARY, Origin::Core)?;
        for (position, library) in setup.linked.iter().enumerate() {
            let hook =
                |library: &Library| library.info().register_plugins.map(|hook| hook as usize);
            if !setup.linked[..position]
                .iter()
                .any(|earlier| hook(earlier) == hook(library))
            {
                compiler.link(*library, Origin::Linked)?;
            }
        }

        if let Some(list) = env::var_os(LOAD_VARIABLE).filter(|_| setup.read_environment) {
            let entries = list
                .as_bytes()
                .split(|&byte| byte == b',')
                .map(<[u8]>::trim_ascii);
            setup.paths.extend(
                entries
                    .filter(|entry| !entry.is_empty())
                    .map(|entry| OsStr::from_bytes(entry).into()),
            );
        }
        for path in distinct(&setup.paths) {
            let errors = compiler.load(path).err().unwrap_or_default();
            failures.extend(
                errors
                    .into_iter()
                    .map(|why| Diagnostic::error(ErrorKind::Invalid, why).tagged(DYNAMIC_TAG)),
            );
        }
        if !failures.is_empty() && !setup.tolerate_failures {
            return Err(Error {
                diagnostics: [compiler.warnings, failures].concat(),
            });
        }
        compiler.warnings.extend(failures);
        Ok(compiler)
    }

    fn load_mlir_plugins(&mut self, setup: &Setup) -> Vec<Diagnostic> {
        type Load = fn(&Path) -> Result<(), String>;
        let kinds: [(_, _, Load); 2] = [
            (
                "load-dialect-plugin",
                &setup.dialect_plugins,
                plugins::load_dialect_plugin,
            ),
            (
                "load-pass-plugin",
                &setup.pass_plugins,
                plugins::load_pass_plugin,
            ),
        ];
        let mut failures = Vec::new();
        for (flag, paths, load) in kinds {
            for path in distinct(paths) {
                let outcome = if path.as_os_str().is_empty() {
                    Err("the path is empty".into())
                } else {
                    load(path)
                };
                match outcome {
                    Ok(()) => self.loaded.push((flag, plugins::resolve_path(path))),
                    Err(why) => {
                        failures.push(Diagnostic::error(
                            ErrorKind::Invalid,
                            format!("--{flag}={}: {why}", path.display()),
                        ));
                    }
                }
            }
        }
        failures
    }

    /// A plugin that panics is skipped. One that fails stops the compiler.
    fn link(&mut self, library: Library, origin: Origin) -> Result<(), Error> {
        let stop = |why: String| Diagnostic::error(ErrorKind::Invalid, why).tagged(PLUGIN_TAG);
        for staged in self.stage(library.info(), origin.clone()).map_err(stop)? {
            match staged {
                Ok(plugin) => self.commit(vec![plugin]).map_err(stop)?,
                Err(fault) if origin == Origin::Core => return Err(fault.diagnostic().into()),
                Err(fault) if fault.panicked() => {
                    self.warnings.push(Diagnostic::new(
                        Severity::Warning,
                        format!("{fault}; it is skipped"),
                    ));
                }
                Err(fault) => return Err(stop(fault.to_string()).into()),
            }
        }
        Ok(())
    }

    /// Registers all of a library's plugins, or none.
    fn load(&mut self, path: &Path) -> Result<(), Vec<String>> {
        if path.as_os_str().is_empty() {
            return Err(vec!["--iree-load-plugin has an empty path".into()]);
        }
        // Scripts look for one line an error.
        let named = |why: String| format!("{}: {}", path.display(), why.replace('\n', " "));
        let staged = plugins::load_library(path)
            .and_then(|info| self.stage(info, Origin::Loaded(path.into())));
        let (mut staged_plugins, mut errors) = (Vec::new(), Vec::new());
        for staged in staged.map_err(|why| vec![named(why)])? {
            match staged {
                Ok(plugin) => staged_plugins.push(plugin),
                Err(fault) => errors.push(named(fault.to_string())),
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        self.commit(staged_plugins)
            .map_err(|why| vec![named(why)])?;
        self.loaded
            .push(("iree-load-plugin", plugins::resolve_path(path)));
        Ok(())
    }

    fn stage(
        &self,
        info: *const TenonPluginInfo,
        origin: Origin,
    ) -> Result<Vec<Result<PluginInfo, Fault>>, String> {
        let taken = |id: &str| {
            self.plugins
                .iter()
                .find(|plugin| plugin.id() == id)
                .map(|plugin| plugin.origin().clone())
        };
        // SAFETY: a linked library's table is made by `tenon_plugin`, and whoever loads one trusts
        // it.
        unsafe { plugins::stage_library(info, origin, taken) }
    }

    /// Gives the plugins' passes to MLIR, unless a name that is global is taken.
    fn commit(&mut self, staged: Vec<PluginInfo>) -> Result<(), String> {
        let mut names: Vec<(&str, &PluginInfo)> = Vec::new();
        for plugin in self.plugins.iter().copied().chain(&staged) {
            let is_new = staged.iter().any(|new| new.id() == plugin.id());
            // Each pass is also a flag of `tenon opt`.
            for name in plugin
                .passes()
                .map(|pass| pass.0)
                .chain(plugin.flags.iter().map(|flag| &*flag.name))
            {
                let owner = &plugin.owner;
                if let Some((_, other)) = names.iter().find(|(taken, _)| is_new && *taken == name) {
                    return Err(format!(
                        "both {} and {owner} declare a pass or a flag '{name}'",
                        other.owner
                    ));
                }
                let is_own_flag = |flag: &FlagInfo| {
                    flag.name == name && !matches!(flag.group, FlagGroup::Plugin(_))
                };
                let is_reserved = || self.reserved_flags.iter().any(|taken| taken == name);
                if is_new
                    && (self.has_pass(name) || self.flags.iter().any(is_own_flag) || is_reserved())
                {
                    return Err(format!(
                        "{owner} declares a pass or a flag '{name}', which the compiler has already"
                    ));
                }
                names.push((name, plugin));
            }
        }
        for plugin in staged {
            let plugin: &'static PluginInfo = Box::leak(Box::new(plugin));
            plugin.passes.iter().for_each(tenon_bridge::register_pass);
            self.flags.extend(plugin.flags.iter().cloned());
            self.plugins.push(plugin);
        }
        Ok(())
    }

    fn check_loaded(&self, flag: &str, path: &Path) -> Result<(), Error> {
        if self.loaded.contains(&(flag, plugins::resolve_path(path))) {
            return Ok(());
        }
        let remedy = if flag == "iree-load-plugin" {
            format!(", or name it in {LOAD_VARIABLE}")
        } else {
            String::new()
        };
        let message = format!(
            "{}: --{flag} names a file that was not loaded when the compiler started; load it then{remedy}",
            path.display()
        );
        Err(Diagnostic::error(ErrorKind::Invalid, message)
            .tagged(DYNAMIC_TAG)
            .into())
    }
}

/// The first name of each file.
fn distinct(paths: &[PathBuf]) -> Vec<&Path> {
    let mut seen = std::collections::HashSet::new();
    paths
        .iter()
        .map(PathBuf::as_path)
        .filter(|path| seen.insert(plugins::resolve_path(path)))
        .collect()
}
