//! `tenon plugins new` and `tenon plugins c-flags`: what the author of a plugin needs to start.

use crate::api_source;
use std::path::{Path, PathBuf};
use std::{env, fs};
use tenon_driver::{LLVM_HEADERS, LLVM_LIBRARIES, LLVM_PREFIX};
use tenon_plugin::abi::TENON_ABI_HASH;
use tenon_run::cli::Failure;

/// The folder of a new crate that holds its copy of the API, where it has no checkout to depend on.
const COPY: &str = "tenon";
const TEMPLATE: &str = include_str!("../template/lib.rs");

/// Writes a crate into a new or empty folder, and gives the commands that build and load it.
pub fn new_crate(folder: &Path, checkout: Option<&Path>) -> Result<String, Failure> {
    let absolute =
        std::path::absolute(folder).map_err(|error| Failure::writing(folder.display(), error))?;
    let name = absolute
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase()
        .replace('_', "-");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        let rule = "the folder names the plugin, so it starts with a letter and holds only letters, digits, - and _";
        return Err(Failure::usage(format!("{}: {rule}", folder.display())));
    }
    if fs::read_dir(folder).map_or(folder.exists(), |mut entries| entries.next().is_some()) {
        return Err(Failure::refused(format!(
            "{} exists, and is not an empty folder",
            folder.display()
        )));
    }
    let api = match checkout.map(PathBuf::from).or_else(api_source::checkout) {
        Some(checkout) => checkout
            .join(api_source::CRATE)
            .canonicalize()
            .map_err(|error| {
                Failure::refused(format!(
                    "{} is not a checkout of Tenon: {error}",
                    checkout.display()
                ))
            })?,
        None => {
            api_source::FILES
                .iter()
                .try_for_each(|(file, bytes)| write(&folder.join(COPY).join(file), bytes))?;
            Path::new(COPY).join(api_source::CRATE)
        }
    };
    // The dependencies start at the versions that this program was built with.
    write(&folder.join("Cargo.lock"), api_source::file("Cargo.lock"))?;

    let id = name.replace('-', "_");
    let files = [
        ("Cargo.toml", manifest(&name, &api)),
        (".cargo/config.toml", cargo_configuration()),
        (".gitignore", "/target\n".into()),
        (
            "src/lib.rs",
            TEMPLATE
                .replace("PLUGIN_ID", &id)
                .replace("PLUGIN-NAME", &name),
        ),
    ];
    for (file, text) in files {
        write(&folder.join(file), text.as_bytes())?;
    }
    if !Path::new(LLVM_HEADERS).join("mlir-c").exists() {
        crate::say(format_args!(
            "warning: {}, or name its place in .cargo/config.toml",
            no_mlir()
        ));
    }
    let folder = folder.display();
    Ok(format!(
        "Made the plugin '{id}'. Build it and load it with:\n  cd {folder}\n  cargo build\n  \
         tenon compile --iree-load-plugin=target/debug/lib{id}.so model.mlir\n"
    ))
}

fn manifest(name: &str, api: &Path) -> String {
    format!(
        r#"[package]
name = "{name}"
version = "0.1.0"
edition = "2024"

[lib]
# A cdylib to load, and an rlib to link into a `tenon` of your own.
crate-type = ["cdylib", "rlib"]

[features]
# Leaves out the C entry point, for a program that links several plugins.
static = []

[dependencies]
tenon-plugin = {{ path = {api:?} }}

[profile.dev]
debug = "line-tables-only"

[profile.dev.package."*"]
debug = false

[workspace]
exclude = ["{COPY}"]
"#
    )
}

fn cargo_configuration() -> String {
    format!(
        r#"# A plugin links the same shared MLIR as the compiler that loads it.
[env]
MLIR_SYS_LINK_SHARED = "1"
MLIR_SYS_220_PREFIX = "{LLVM_PREFIX}"
TABLEGEN_220_PREFIX = "{LLVM_PREFIX}"
LIBCLANG_PATH = "{LLVM_LIBRARIES}"

[build]
rustdocflags = ["-Clink-arg=-Wl,-rpath,{LLVM_LIBRARIES}"]

[target.'cfg(target_os = "linux")']
rustflags = ["-Clink-arg=-Wl,-rpath,{LLVM_LIBRARIES}"]
"#
    )
}

/// The flags that compile and link a plugin in C or C++. They go after its source files.
pub fn c_flags() -> Result<String, Failure> {
    let unreadable = |error| {
        Failure::refused(format!(
            "cannot read {LLVM_LIBRARIES}: {error}; {}",
            no_mlir()
        ))
    };
    // The shared MLIR does not export the C API, which is thin and comes as archives.
    let names = fs::read_dir(LLVM_LIBRARIES)
        .map_err(unreadable)?
        .flatten()
        .map(|entry| entry.file_name());
    let archive = |name: &str| {
        Some(format!(
            "-lMLIRCAPI{}",
            name.strip_prefix("libMLIRCAPI")?.strip_suffix(".a")?
        ))
    };
    let mut archives: Vec<_> = names.filter_map(|name| archive(name.to_str()?)).collect();
    archives.retain(|archive| !archive.contains("ExecutionEngine"));
    archives.sort();
    Ok(format!(
        "-shared -fPIC -I{} -I{LLVM_HEADERS} -L{LLVM_LIBRARIES} -Wl,-rpath,{LLVM_LIBRARIES} -Wl,--exclude-libs,ALL \
         -Wl,--start-group {} -Wl,--end-group -lMLIR -lLLVM -lstdc++\n",
        header_folder()?.display(),
        archives.join(" ")
    ))
}

fn no_mlir() -> String {
    format!("building a plugin needs MLIR's headers and libraries in {LLVM_PREFIX}: install it")
}

/// The checkout's own folder while that has this header, and otherwise a copy in the user's cache.
fn header_folder() -> Result<PathBuf, Failure> {
    let include = format!("{}/include", api_source::CRATE);
    let header = api_source::file(&format!("{include}/tenon_plugin.h"));
    let is_current = |folder: &Path| {
        fs::read(folder.join("tenon_plugin.h")).is_ok_and(|written| written == header)
    };
    if let Some(folder) = api_source::checkout()
        .map(|root| root.join(include))
        .filter(|folder| is_current(folder))
    {
        return Ok(folder);
    }
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache
        .ok_or_else(|| Failure::refused("there is no folder for the header: set XDG_CACHE_HOME"))?;
    let folder = cache.join(format!(
        "tenon/{}-{TENON_ABI_HASH:x}/include",
        env!("CARGO_PKG_VERSION")
    ));
    if !is_current(&folder) {
        write(&folder.join("tenon_plugin.h"), header)?;
    }
    Ok(folder)
}

/// Writes a file, and makes the folders above it.
fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| tenon_module::whole_file::write(path, bytes));
    written.map_err(|error| Failure::writing(path.display(), error))
}
