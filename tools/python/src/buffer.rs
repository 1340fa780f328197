//! Tensors that stay on a device between calls.

use crate::{
    array_like::ArrayLike,
    arrays::{self, Dense},
    devices, dlpack_export,
    errors::from_runtime,
};
use numpy::PyArrayDescr;
use pyo3::{
    exceptions::{PyBufferError, PyTypeError, PyValueError},
    prelude::*,
    types::{IntoPyDict, PyTuple},
};
use tenon_runtime::Argument;

/// A tensor in a device's memory, which any function on that device takes with no copy.
///
/// It reads as a NumPy array does, and cannot be written.
#[pyclass(frozen, extends = ArrayLike, module = "tenon")]
pub struct Buffer {
    buffer: tenon_runtime::Buffer,
    is_kept: bool,
}

/// Copies an array to a device, which by default is the CPU.
#[pyfunction]
#[pyo3(signature = (array, device = None))]
pub fn to_device<'py>(
    array: &Bound<'py, PyAny>,
    device: Option<&str>,
) -> PyResult<Bound<'py, Buffer>> {
    let (py, array) = (array.py(), Dense::of(array, None)?);
    let tensor = array.view()?;
    let buffer = py.detach(|| devices::open(device)?.buffer(tensor));
    Buffer::wrap(py, buffer.map_err(from_runtime)?)
}

#[pymethods]
impl Buffer {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.buffer.shape())
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        arrays::dtype(py, self.buffer.element())
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.buffer.shape().len()
    }

    #[getter]
    fn size(&self) -> u64 {
        // The product wraps only on its way to a size of zero.
        self.buffer
            .shape()
            .iter()
            .fold(1, |count: u64, &size| count.wrapping_mul(size))
    }

    /// The device that holds it.
    #[getter]
    fn device(&self) -> String {
        devices::name(self.buffer.device())
    }

    /// Whether the call that computes it has ended.
    fn is_ready(&self) -> bool {
        self.buffer.ready().is_ready()
    }

    /// Waits for the call that computes it, raises that call's error if it failed, and gives the
    /// buffer.
    fn block_until_ready(slf: Bound<Self>) -> PyResult<Bound<Self>> {
        let event = slf.get().buffer.ready();
        slf.py().detach(|| event.wait()).map_err(from_runtime)?;
        Ok(slf)
    }

    /// Whether a call has consumed it. Any use of its elements is then an error.
    fn is_donated(&self) -> bool {
        self.buffer.is_donated()
    }

    /// The same buffer, as an argument that no call consumes. A function that donates it updates a
    /// copy.
    fn kept<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Self>> {
        let buffer = self.buffer.clone();
        Self {
            buffer,
            is_kept: true,
        }
        .into_object(py)
    }

    /// Read-only, and on the CPU the buffer's own memory, unless a copy is asked for.
    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.check_copy(copy).map_err(PyValueError::new_err)?;
        let array = if copy == Some(true) {
            arrays::from_tensor(self.to_host(py)?, &self.dtype(py)?)?
        } else {
            arrays::from_mapping(py, self.map(py)?)?
        };
        let Some(dtype) = dtype else { return Ok(array) };
        let options = [("copy", copy.filter(|&copy| !copy))].into_py_dict(py)?;
        py.import("numpy")?
            .call_method("asarray", (array, dtype), Some(&options))
    }

    /// The elements in the host's memory, as for `__array__`.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if stream.is_some() || dl_device.is_some_and(|device| device != dlpack_export::HOST) {
            let why = "a buffer is exported only in the host's memory, with no stream";
            return Err(PyBufferError::new_err(why));
        }
        self.check_copy(copy).map_err(PyBufferError::new_err)?;
        let elements = if copy == Some(true) || !self.buffer.maps_in_place() {
            dlpack_export::Elements::Copy(self.to_host(py)?)
        } else {
            dlpack_export::Elements::Shared(self.map(py)?)
        };
        let is_versioned = max_version.is_some_and(|(major, _)| major >= 1);
        dlpack_export::capsule(py, elements, is_versioned)
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack_export::HOST
    }

    fn __len__(&self) -> PyResult<usize> {
        let length = self.buffer.shape().first().map(|&size| size as usize);
        length.ok_or_else(|| PyTypeError::new_err("a buffer of rank 0 has no length"))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let to_device = py.import("tenon")?.getattr("to_device")?;
        (to_device, (self.__array__(py, None, None)?, self.device())).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        let sizes = self.buffer.shape().iter().map(|size| format!("{size}x"));
        let (sizes, element) = (sizes.collect::<String>(), self.buffer.element());
        let state = if self.is_donated() { ", donated" } else { "" };
        format!(
            "<tenon.Buffer {sizes}{element} on {}{state}>",
            self.device()
        )
    }
}

impl Buffer {
    pub fn wrap(py: Python, buffer: tenon_runtime::Buffer) -> PyResult<Bound<Self>> {
        Self {
            buffer,
            is_kept: false,
        }
        .into_object(py)
    }

    pub fn as_argument(&self) -> Argument<'_> {
        if self.is_kept {
            Argument::Kept(&self.buffer)
        } else {
            Argument::Buffer(&self.buffer)
        }
    }

    fn into_object(self, py: Python) -> PyResult<Bound<Self>> {
        Bound::new(py, PyClassInitializer::from(ArrayLike).add_subclass(self))
    }

    fn check_copy(&self, copy: Option<bool>) -> Result<(), String> {
        if copy == Some(false) && !self.buffer.maps_in_place() {
            return Err(format!("{} cannot be read without a copy", self.__repr__()));
        }
        Ok(())
    }

    fn map(&self, py: Python) -> PyResult<tenon_runtime::BufferView> {
        py.detach(|| self.buffer.map()).map_err(from_runtime)
    }

    fn to_host(&self, py: Python) -> PyResult<tenon_runtime::Tensor> {
        py.detach(|| self.buffer.to_host()).map_err(from_runtime)
    }
}
