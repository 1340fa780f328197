//! Compiling, without the interpreter's lock.

use crate::{errors, module::ModuleFile};
use pyo3::{exceptions::PyValueError, prelude::*, pybacked::PyBackedBytes};
use std::{ffi::OsString, path::PathBuf};
use tenon_driver::{Diagnostic, Error, Setup, Source};

/// The program itself, or its file.
#[derive(FromPyObject)]
pub enum Input {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

/// A source, and the name by which messages call it if it is bytes.
type Labelled = (Input, String);

/// Gives the module and the warnings. Without `functions` there is one source, which keeps all its
/// functions. Else each source gives one, of the name at its position.
#[pyfunction]
pub fn compile<'py>(
    py: Python<'py>,
    inputs: Vec<Labelled>,
    functions: Option<Vec<String>>,
    flags: Vec<OsString>,
) -> PyResult<(ModuleFile, Vec<Bound<'py, PyAny>>)> {
    let outcome = py.detach(|| {
        tenon_plugin::catch_panic(|| compile_here(&inputs, functions.as_deref(), &flags))
    });
    let bug =
        |panic| format!("Tenon panicked: {panic}\nnote: this is a bug in Tenon; please report it");
    let outcome = outcome.map_err(|panic| errors::compile_error(py, &bug(panic), "bug", &[]))?;
    let (bytes, warnings) = outcome.map_err(|error| errors::from_compiler(py, &error))?;
    let bytes = bytes.ok_or_else(|| {
        PyValueError::new_err(
            "these flags stop before a module is made: use the command `tenon compile` to see IR",
        )
    })?;
    Ok((
        ModuleFile::from_bytes(py, &bytes)?,
        errors::diagnostics(py, &warnings)?,
    ))
}

/// There are no bytes if the flags ask for IR.
fn compile_here(
    inputs: &[Labelled],
    functions: Option<&[String]>,
    flags: &[OsString],
) -> Result<(Option<Vec<u8>>, Vec<Diagnostic>), Error> {
    let setup = Setup::new().read_environment(true).default_device("local");
    let compiler = tenon::BUILT_IN
        .iter()
        .copied()
        .fold(setup, Setup::link)
        .start()?;
    let session = compiler.session(compiler.flags().with(flags)?)?;
    let open = |(input, label): &Labelled| match input {
        Input::Bytes(bytes) => Ok(Source::from_bytes(label, &**bytes)),
        Input::Path(path) => Source::open(path),
    };
    let sources = inputs.iter().map(open).collect::<Result<Vec<_>, _>>()?;
    let outcome = {
        let compiled = match (functions, &sources[..]) {
            (None, [only]) => session.compile(only)?,
            _ => {
                let names = functions.unwrap_or_default().iter().map(String::as_str);
                session.compile_all(&names.zip(&sources).collect::<Vec<_>>())?
            }
        };
        let bytes = compiled
            .is_module()
            .then(|| compiled.to_bytes())
            .transpose()?;
        (bytes, [compiler.warnings(), compiled.warnings()].concat())
    };
    session.close().map(|()| outcome)
}
