//! Calls of a compiled function, from Python's arguments to Python's results.

use crate::{arrays, errors::from_runtime, signals};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::{
    exceptions::{PyOverflowError, PyTypeError, PyValueError},
    prelude::*,
    types::PyTuple,
};
use smallvec::SmallVec;
use std::sync::Arc;
use tenon_runtime::{ElementType, Program, Signature, TensorType, TensorView};

/// A function of a module. Several threads may call it at once.
///
/// It takes NumPy arrays, anything with DLPack, and Python's numbers. It gives a NumPy array for
/// one result, a tuple for several, and None for none.
#[pyclass(frozen, module = "tenon")]
pub struct Function {
    program: Arc<Program>,
    index: usize,
    argument_dtypes: Vec<Py<PyArrayDescr>>,
    result_dtypes: Vec<Py<PyArrayDescr>>,
}

/// A dense array. The shape is a copy, since another thread may assign to the array's during the
/// call.
struct Argument<'py> {
    array: Bound<'py, PyUntypedArray>,
    element: ElementType,
    shape: SmallVec<[u64; 6]>,
}

#[pymethods]
impl Function {
    #[pyo3(signature = (*values))]
    fn __call__<'py>(&self, values: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let py = values.py();
        if values.len() != self.argument_dtypes.len() {
            let (name, count) = (self.name(), self.argument_dtypes.len());
            let plural = if count == 1 { "" } else { "s" };
            let why = format!(
                "@{name} takes {count} argument{plural}, and got {}",
                values.len()
            );
            return Err(PyTypeError::new_err(self.with_signature(&why)));
        }
        let mut arguments = SmallVec::<[Argument; 4]>::with_capacity(values.len());
        for (position, value) in values.iter().enumerate() {
            arguments.push(self.argument(position, value)?);
        }
        let mut views = SmallVec::<[TensorView; 4]>::with_capacity(values.len());
        for Argument {
            array,
            element,
            shape,
        } in &arguments
        {
            // SAFETY: the array is dense, and its elements are of that type. As for any of NumPy's
            // own functions, the user does not write it during the call.
            let bytes = unsafe { arrays::bytes(array, *element) };
            views.push(TensorView::new(*element, shape, bytes).map_err(from_runtime)?);
        }

        let function = self.function();
        let results = py.detach(|| signals::call(function, &views))?;
        let results = results.into_iter().zip(&self.result_dtypes);
        let mut results =
            results.map(|(tensor, dtype)| arrays::from_tensor(tensor, dtype.bind(py)));
        if self.result_dtypes.len() <= 1 {
            return results
                .next()
                .unwrap_or_else(|| Ok(py.None().into_bound(py)));
        }
        Ok(PyTuple::new(py, results.collect::<PyResult<Vec<_>>>()?)?.into_any())
    }

    #[getter]
    fn name(&self) -> &str {
        &self.signature().name
    }

    /// The driver of the device that runs it.
    #[getter]
    fn device(&self) -> &str {
        self.program.device().driver()
    }

    /// The shape and the dtype of each argument. A size that is None is free.
    #[getter]
    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        describe(py, &self.signature().arguments, &self.argument_dtypes)
    }

    /// The same for each result.
    #[getter]
    fn results<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        describe(py, &self.signature().results, &self.result_dtypes)
    }

    fn __repr__(&self) -> String {
        format!("<tenon.Function {} on {}>", self.signature(), self.device())
    }
}

impl Function {
    pub fn new(py: Python, program: Arc<Program>, index: usize) -> PyResult<Self> {
        let signature = program.functions()[index].signature();
        let dtypes = |types: &[TensorType]| -> PyResult<Vec<_>> {
            types
                .iter()
                .map(|tensor| Ok(arrays::dtype(py, tensor.declared)?.unbind()))
                .collect()
        };
        let (argument_dtypes, result_dtypes) =
            (dtypes(&signature.arguments)?, dtypes(&signature.results)?);
        Ok(Self {
            program,
            index,
            argument_dtypes,
            result_dtypes,
        })
    }

    fn function(&self) -> &tenon_runtime::Function {
        &self.program.functions()[self.index]
    }

    fn signature(&self) -> &Signature {
        self.function().signature()
    }

    fn argument<'py>(&self, position: usize, value: Bound<'py, PyAny>) -> PyResult<Argument<'py>> {
        let wanted = self.argument_dtypes[position].bind(value.py());
        let is_ready = |array: &Bound<PyUntypedArray>| {
            let dtype = array.dtype();
            array.is_c_contiguous() && dtype.num() == wanted.num() && dtype.is_equiv_to(wanted)
        };
        let (array, element) = match value.cast_exact::<PyUntypedArray>() {
            Ok(array) if is_ready(array) => {
                (array.clone(), self.signature().arguments[position].declared)
            }
            _ => arrays::prepare(&value, wanted)
                .map_err(|error| self.refuse(value.py(), position, error))?,
        };
        let shape = array.shape().iter().map(|&size| size as u64).collect();
        Ok(Argument {
            array,
            element,
            shape,
        })
    }

    /// Adds the argument's position and the signature to the reason why a value is no tensor.
    #[cold]
    fn refuse(&self, py: Python, position: usize, error: PyErr) -> PyErr {
        let message = self.with_signature(&format!(
            "argument {position} of @{}: {}",
            self.name(),
            error.value(py)
        ));
        if error.is_instance_of::<PyTypeError>(py) {
            PyTypeError::new_err(message)
        } else if error.is_instance_of::<PyValueError>(py)
            || error.is_instance_of::<PyOverflowError>(py)
        {
            PyValueError::new_err(message)
        } else {
            error
        }
    }

    fn with_signature(&self, why: &str) -> String {
        format!("{why}\n  signature: {}", self.signature())
    }
}

fn describe<'py>(
    py: Python<'py>,
    types: &[TensorType],
    dtypes: &[Py<PyArrayDescr>],
) -> PyResult<Bound<'py, PyTuple>> {
    let class = py.import("tenon._arrays")?.getattr("TensorType")?;
    let each = types
        .iter()
        .zip(dtypes)
        .map(|(tensor, dtype)| class.call1((PyTuple::new(py, &tensor.shape)?, dtype)));
    PyTuple::new(py, each.collect::<PyResult<Vec<_>>>()?)
}
