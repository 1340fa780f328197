//! NumPy's arrays as tensors, and tensors as NumPy's arrays, with no copy.

use crate::errors::from_runtime;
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
use tenon_runtime::{BufferView, ElementType, Tensor, TensorView, module::ElementKind};

/// What an array's elements lie in. It serves a later call once no array uses it.
#[pyclass(frozen, module = "tenon._native")]
struct Memory {
    _owner: Owner,
}

#[expect(dead_code, reason = "they are only kept")]
enum Owner {
    Tensor(Tensor),
    Mapping(BufferView),
}

/// A C-contiguous array. The shape is a copy, since another thread may assign to the array's while
/// it is read.
pub struct Dense<'py> {
    array: Bound<'py, PyUntypedArray>,
    element: ElementType,
    shape: SmallVec<[u64; 6]>,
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
    let shape = sizes(tensor.view())?;
    let layout = Layout {
        data: tensor.bytes_mut().as_mut_ptr(),
        shape: &shape,
        strides: None,
        writable: true,
    };
    let owner = Bound::new(
        dtype.py(),
        Memory {
            _owner: Owner::Tensor(tensor),
        },
    )?;
    // SAFETY: the tensor's elements stay where they are when it moves, and nothing else can reach
    // them.
    unsafe { view(&layout, dtype, owner.into_any()) }
}

/// A read-only array. NumPy lets nobody make it writable, since its base exports no buffer.
pub fn from_mapping(py: Python, mapping: BufferView) -> PyResult<Bound<PyAny>> {
    let tensor = mapping.view();
    let (shape, dtype) = (sizes(tensor)?, dtype(py, tensor.element())?);
    let layout = Layout {
        data: tensor.bytes().as_ptr().cast_mut(),
        shape: &shape,
        strides: None,
        writable: false,
    };
    let owner = Bound::new(
        py,
        Memory {
            _owner: Owner::Mapping(mapping),
        },
    )?;
    // SAFETY: the elements stay where and as they are while the mapping lives.
    unsafe { view(&layout, &dtype, owner.into_any()) }
}

#[inline]
fn sizes(tensor: TensorView) -> PyResult<SmallVec<[npy_intp; 6]>> {
    let sizes = tensor.shape().iter().map(|&size| npy_intp::try_from(size));
    sizes
        .collect::<Result<_, _>>()
        .map_err(|_| PyValueError::new_err("a size is too large"))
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

impl<'py> Dense<'py> {
    /// `value` itself, if it is a C-contiguous array of `dtype`, which is that of `element`.
    #[inline]
    pub fn as_it_is(
        value: &Bound<'py, PyAny>,
        dtype: &Bound<'py, PyArrayDescr>,
        element: ElementType,
    ) -> Option<Self> {
        let array = value.cast_exact::<PyUntypedArray>().ok()?;
        let given = array.dtype();
        let fits =
            array.is_c_contiguous() && given.num() == dtype.num() && given.is_equiv_to(dtype);
        fits.then(|| Self::new(array.clone(), element))
    }

    /// Takes any kind of array. Only Python's own numbers take on the dtype that is wanted.
    pub fn of(
        value: &Bound<'py, PyAny>,
        wanted: Option<&Bound<'py, PyArrayDescr>>,
    ) -> PyResult<Self> {
        static TO_DENSE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let array = TO_DENSE
            .import(value.py(), "tenon._arrays", "to_dense")?
            .call1((value, wanted))?
            .cast_into::<PyUntypedArray>()?;
        let dtype = array.dtype();
        let element = element_of(&dtype)?
            .filter(|element| element.bytes() == dtype.itemsize() && array.is_c_contiguous())
            .ok_or_else(|| PyTypeError::new_err(format!("no tensor has the dtype {dtype}")))?;
        Ok(Self::new(array, element))
    }

    #[inline]
    fn new(array: Bound<'py, PyUntypedArray>, element: ElementType) -> Self {
        let shape = array.shape().iter().map(|&size| size as u64).collect();
        Self {
            array,
            element,
            shape,
        }
    }

    /// What keeps its elements alive.
    pub fn owner(&self) -> Py<PyAny> {
        self.array.clone().into_any().unbind()
    }

    #[inline]
    pub fn view(&self) -> PyResult<TensorView<'_>> {
        let bytes = match self.array.len() * self.element.bytes() {
            0 => &[],
            // SAFETY: that many bytes follow the start of a dense array, which `self` keeps alive.
            // As for any of NumPy's own functions, the user does not write it meanwhile.
            size => unsafe {
                let data = (*npyffi::_PyArray_GET_ITEM_DATA(self.array.as_array_ptr())).data;
                slice::from_raw_parts(data.cast(), size)
            },
        };
        TensorView::new(self.element, &self.shape, bytes).map_err(from_runtime)
    }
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
