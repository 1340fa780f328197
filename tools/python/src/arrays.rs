//! NumPy's arrays as tensors, and tensors as NumPy's arrays, with no copy.

use numpy::{
    PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
    npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, npy_intp},
};
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    intern,
    prelude::*,
    sync::PyOnceLock,
};
use smallvec::SmallVec;
use std::{ffi::c_int, ptr, slice};
use tenon_runtime::{ElementType, Tensor, module::ElementKind};

/// The memory of a result, which serves a later call once no array uses it.
#[pyclass(frozen, module = "tenon._native")]
struct Memory {
    _tensor: Tensor,
}

/// Where the elements of an array lie.
pub struct Layout<'a> {
    pub data: *mut u8,
    pub shape: &'a [npy_intp],
    /// In bytes. With none, the array is dense.
    pub strides: Option<&'a [npy_intp]>,
    pub writable: bool,
}

pub fn from_tensor<'py>(
    mut tensor: Tensor,
    dtype: &Bound<'py, PyArrayDescr>,
) -> PyResult<Bound<'py, PyAny>> {
    let shape = tensor
        .view()
        .shape()
        .iter()
        .map(|&size| npy_intp::try_from(size));
    let shape = shape
        .collect::<Result<SmallVec<[_; 6]>, _>>()
        .map_err(|_| PyValueError::new_err("a size is too large"))?;
    let layout = Layout {
        data: tensor.bytes_mut().as_mut_ptr(),
        shape: &shape,
        strides: None,
        writable: true,
    };
    let owner = Bound::new(dtype.py(), Memory { _tensor: tensor })?;
    // SAFETY: the tensor's elements stay where they are when it moves, and nothing else can reach
    // them.
    unsafe { view(&layout, dtype, owner.into_any()) }
}

/// An array on memory that `owner` keeps alive.
///
/// # Safety
///
/// The layout describes elements of that type, and has as many strides as sizes.
pub unsafe fn view<'py>(
    layout: &Layout,
    dtype: &Bound<'py, PyArrayDescr>,
    owner: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    // SAFETY: NumPy copies the sizes and the strides, and takes over the references to the dtype
    // and the owner.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.clone().into_dtype_ptr(),
            layout.shape.len() as c_int,
            layout.shape.as_ptr().cast_mut(),
            layout.strides.map_or(ptr::null(), <[_]>::as_ptr).cast_mut(),
            layout.data.cast(),
            if layout.writable {
                NPY_ARRAY_WRITEABLE
            } else {
                0
            },
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// The elements of an array.
///
/// # Safety
///
/// It is C-contiguous, has elements of that type, and is not written while the slice lives.
pub unsafe fn bytes<'a>(array: &'a Bound<PyUntypedArray>, element: ElementType) -> &'a [u8] {
    match array.len() * element.bytes() {
        0 => &[],
        // SAFETY: that many bytes follow the array's start, and the borrow keeps them alive.
        size => unsafe {
            slice::from_raw_parts(
                (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()))
                    .data
                    .cast(),
                size,
            )
        },
    }
}

/// Makes a C-contiguous array of any other argument. Only Python's own numbers take on the dtype
/// that is wanted.
pub fn prepare<'py>(
    value: &Bound<'py, PyAny>,
    wanted: &Bound<'py, PyArrayDescr>,
) -> PyResult<(Bound<'py, PyUntypedArray>, ElementType)> {
    static TO_DENSE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    let array = TO_DENSE
        .import(py, "tenon._arrays", "to_dense")?
        .call1((value, wanted))?;
    let (array, dtype) = array
        .cast_into::<PyUntypedArray>()
        .map(|array| (array.clone(), array.dtype()))?;
    let element = element_of(&dtype)?
        .filter(|element| element.bytes() == dtype.itemsize() && array.is_c_contiguous());
    Ok((
        array,
        element.ok_or_else(|| PyTypeError::new_err(format!("no tensor has the dtype {dtype}")))?,
    ))
}

pub fn dtype(py: Python<'_>, element: ElementType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static DTYPES: [PyOnceLock<Py<PyArrayDescr>>; ElementType::ALL.len()] =
        [const { PyOnceLock::new() }; _];
    let find = || {
        let name = dtype_name(element);
        // Importing ml_dtypes teaches NumPy the names of the narrow types.
        let dtype = PyArrayDescr::new(py, &name).or_else(|_| {
            py.import("ml_dtypes")
                .and_then(|_| PyArrayDescr::new(py, &name))
        });
        dtype.map(Bound::unbind)
    };
    Ok(DTYPES[element as usize]
        .get_or_try_init(py, find)?
        .bind(py)
        .clone())
}

fn element_of(dtype: &Bound<PyArrayDescr>) -> PyResult<Option<ElementType>> {
    let kind = match dtype.kind() {
        b'b' => Some(ElementKind::Boolean),
        b'i' => Some(ElementKind::Signed),
        b'u' => Some(ElementKind::Unsigned),
        b'f' => Some(ElementKind::Float),
        b'c' => Some(ElementKind::Complex),
        _ => None,
    };
    let mut all = ElementType::ALL.iter().copied();
    // A dtype's name takes microseconds to get, and NumPy's own types can do without.
    if dtype.num() < npyffi::NPY_TYPES::NPY_USERDEF as c_int {
        let is_numpys = |element: &ElementType| match element.kind() {
            ElementKind::Float => matches!(
                element,
                ElementType::F16 | ElementType::F32 | ElementType::F64
            ),
            ElementKind::Boolean => true,
            _ => element.bits() >= 8,
        };
        return Ok(all.filter(is_numpys).find(|candidate| {
            Some(candidate.kind()) == kind && candidate.bytes() == dtype.itemsize()
        }));
    }
    let name: String = dtype.getattr(intern!(dtype.py(), "name"))?.extract()?;
    Ok(all.find(|&element| dtype_name(element) == name))
}

/// What NumPy or ml_dtypes calls a type.
fn dtype_name(element: ElementType) -> String {
    let bits = element.bits();
    match element.kind() {
        ElementKind::Boolean => "bool".into(),
        ElementKind::Signed => format!("int{bits}"),
        ElementKind::Unsigned => format!("uint{bits}"),
        ElementKind::Complex => format!("complex{bits}"),
        ElementKind::Float if element == ElementType::BF16 => "bfloat16".into(),
        ElementKind::Float => match element.name().split_once('E') {
            Some((_, format)) => format!("float{bits}_e{}", format.to_lowercase()),
            None => format!("float{bits}"),
        },
    }
}
