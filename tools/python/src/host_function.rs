//! Python's functions as the targets of `custom_call`.
//!
//! A function gets copies of its arguments, and its results are copied in turn. The program's own
//! memory serves the next step at once, and nothing could take an array on it back from Python.

use crate::{
    arrays::{self, Dense},
    devices,
    errors::from_runtime,
};
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::{PyBytes, PyList, PyTuple},
};
use std::cell::Cell;
use tenon_runtime::{HostCall, Tensor, TensorView, TensorViewMut};

thread_local! {
    /// The runtime's errors are only words. A host function runs on the thread that called the
    /// program, so its exception waits here until that call has failed.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// `function` takes the call's configuration, and then an array for each argument.
#[pyfunction]
pub fn register_function(py: Python, name: &str, function: Py<PyAny>) {
    py.detach(|| {
        devices::runtime(None).register(name, move |call| {
            Python::attach(|py| {
                run(function.bind(py), call).map_err(|error| {
                    let why = error.to_string();
                    RAISED.set(Some(error));
                    why.into()
                })
            })
        });
    });
}

/// The exception of the host function that has just failed a call on this thread.
pub fn take_exception() -> Option<PyErr> {
    RAISED.take()
}

fn run(function: &Bound<PyAny>, call: HostCall) -> PyResult<()> {
    let py = function.py();
    let mut arguments = vec![PyBytes::new(py, call.config).into_any()];
    for &argument in call.arguments {
        arguments.push(copy_of(py, argument)?);
    }
    let returned = function.call1(PyTuple::new(py, arguments)?)?;
    let values = if returned.is_none() {
        Vec::new()
    } else if returned.is_instance_of::<PyTuple>() || returned.is_instance_of::<PyList>() {
        returned.extract()?
    } else {
        vec![returned]
    };
    let (given, count) = (values.len(), call.results.len());
    if given != count {
        let why = format!("the number of its results is {given}, and must be {count}");
        return Err(PyTypeError::new_err(why));
    }
    for (position, (value, result)) in values.iter().zip(call.results).enumerate() {
        store(position, value, result)?;
    }
    Ok(())
}

fn copy_of<'py>(py: Python<'py>, tensor: TensorView) -> PyResult<Bound<'py, PyAny>> {
    let mut copy = Tensor::zeros(tensor.element(), tensor.shape()).map_err(from_runtime)?;
    copy.bytes_mut().copy_from_slice(tensor.bytes());
    arrays::from_tensor(copy, &arrays::dtype(py, tensor.element())?)
}

fn store(position: usize, value: &Bound<PyAny>, result: &mut TensorViewMut) -> PyResult<()> {
    let (element, shape) = (result.element(), result.shape());
    let array = Dense::of(value, Some(&arrays::dtype(value.py(), element)?))?;
    let given = array.view()?;
    if (given.element(), given.shape()) != (element, shape) {
        let wanted = TensorView::new(element, shape, result.bytes_mut()).map_err(from_runtime)?;
        let why = format!("its result {position} is {given}, and must be {wanted}");
        return Err(if given.element() == element {
            PyValueError::new_err(why)
        } else {
            PyTypeError::new_err(why)
        });
    }
    result.bytes_mut().copy_from_slice(given.bytes());
    Ok(())
}
