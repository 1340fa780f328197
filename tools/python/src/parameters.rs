//! Weights by name, from files and from arrays.

use crate::{arrays::Dense, errors::from_runtime};
use pyo3::{exceptions::PyValueError, prelude::*};
use std::{collections::BTreeMap, path::PathBuf};
use tenon_runtime::Parameters;

pub type Arrays<'py> = BTreeMap<String, Bound<'py, PyAny>>;

/// The elements of an array that nobody writes.
struct Held {
    bytes: *const [u8],
    _array: Py<PyAny>,
}

// SAFETY: the bytes are only read, and `Py` may be dropped on any thread.
unsafe impl Send for Held {}
// SAFETY: as above.
unsafe impl Sync for Held {}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the array keeps them.
        unsafe { &*self.bytes }
    }
}

/// The arrays are used where they lie, so they must be read-only.
pub fn gather(py: Python, paths: &[PathBuf], arrays: &Arrays) -> PyResult<Parameters> {
    let mut parameters = Parameters::new();
    py.detach(|| paths.iter().try_for_each(|path| parameters.add_path(path)))
        .map_err(from_runtime)?;
    for (name, array) in arrays {
        let array = dense(name, array)?;
        let tensor = array.view()?;
        let held = Held {
            bytes: tensor.bytes(),
            _array: array.owner(),
        };
        parameters
            .insert(name, tensor.element(), tensor.shape(), held)
            .map_err(from_runtime)?;
    }
    Ok(parameters)
}

/// Writes a safetensors file, which is how the compiler takes weights.
#[pyfunction]
pub fn write_parameters(py: Python, path: PathBuf, arrays: Arrays) -> PyResult<()> {
    let dense = arrays.iter().map(|(name, array)| dense(name, array));
    let dense = dense.collect::<PyResult<Vec<_>>>()?;
    let mut tensors = Vec::new();
    for (name, array) in arrays.keys().zip(&dense) {
        let tensor = array.view()?;
        tensors.push((
            name.as_str(),
            tensor.element(),
            tensor.shape(),
            tensor.bytes(),
        ));
    }
    py.detach(|| tenon_tensors::write_safetensors(&path, &tensors))
        .map_err(PyValueError::new_err)
}

fn dense<'py>(name: &str, array: &Bound<'py, PyAny>) -> PyResult<Dense<'py>> {
    Dense::of(array, None).map_err(|error| {
        let py = array.py();
        PyErr::from_type(
            error.get_type(py),
            format!("the parameter {name}: {}", error.value(py)),
        )
    })
}
