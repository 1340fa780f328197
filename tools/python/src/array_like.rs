//! NumPy's operators and methods for a buffer, so that code which only reads an array takes either.

#![expect(
    unsafe_op_in_unsafe_fn,
    reason = "what PyO3 generates inside another macro counts as this crate's code"
)]

use numpy::PyUntypedArray;
use pyo3::{exceptions::PyAttributeError, intern, prelude::*, pyclass::CompareOp, types::PyString};

type Object<'py> = Bound<'py, PyAny>;

/// Hands what it does not know to the array that its subclass's `__array__` gives.
#[pyclass(frozen, subclass, module = "tenon._native")]
pub struct ArrayLike;

fn array<'py>(object: &Bound<'py, ArrayLike>) -> PyResult<Object<'py>> {
    object.call_method0(intern!(object.py(), "__array__"))
}

/// PyO3 takes one block of methods for a class, so the macro writes all of it.
macro_rules! methods {
    (
        binary: $(($forward:ident, $reflected:ident, $operation:ident)),*;
        unary: $($unary:ident),*;
    ) => {
        #[pymethods]
        impl ArrayLike {
            $(
                fn $forward<'py>(slf: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    array(slf)?.$operation(other)
                }

                fn $reflected<'py>(slf: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    other.$operation(array(slf)?)
                }
            )*

            $(
                fn $unary<'py>(slf: &Bound<'py, Self>) -> PyResult<Object<'py>> {
                    array(slf)?.call_method0(stringify!($unary))
                }
            )*

            fn __pow__<'py>(
                slf: &Bound<'py, Self>,
                exponent: &Object<'py>,
                modulus: Option<&Object<'py>>,
            ) -> PyResult<Object<'py>> {
                array(slf)?.pow(exponent, modulus)
            }

            fn __rpow__<'py>(
                slf: &Bound<'py, Self>,
                base: &Object<'py>,
                modulus: Option<&Object<'py>>,
            ) -> PyResult<Object<'py>> {
                base.pow(array(slf)?, modulus)
            }

            fn __richcmp__<'py>(
                slf: &Bound<'py, Self>,
                other: &Object<'py>,
                comparison: CompareOp,
            ) -> PyResult<Object<'py>> {
                array(slf)?.rich_compare(other, comparison)
            }

            fn __bool__(slf: &Bound<Self>) -> PyResult<bool> {
                array(slf)?.is_truthy()
            }

            fn __getitem__<'py>(slf: &Bound<'py, Self>, index: &Object<'py>) -> PyResult<Object<'py>> {
                array(slf)?.get_item(index)
            }

            fn __format__<'py>(slf: &Bound<'py, Self>, format: &Object<'py>) -> PyResult<Object<'py>> {
                array(slf)?.call_method1("__format__", (format,))
            }

            fn __getattr__<'py>(slf: &Bound<'py, Self>, name: &Bound<'py, PyString>) -> PyResult<Object<'py>> {
                attribute(slf, name)
            }
        }
    };
}

methods! {
    binary:
        (__add__, __radd__, add),
        (__sub__, __rsub__, sub),
        (__mul__, __rmul__, mul),
        (__matmul__, __rmatmul__, matmul),
        (__truediv__, __rtruediv__, div),
        (__floordiv__, __rfloordiv__, floor_div),
        (__mod__, __rmod__, rem),
        (__divmod__, __rdivmod__, divmod),
        (__lshift__, __rlshift__, lshift),
        (__rshift__, __rrshift__, rshift),
        (__and__, __rand__, bitand),
        (__or__, __ror__, bitor),
        (__xor__, __rxor__, bitxor);
    unary:
        __neg__, __pos__, __abs__, __invert__, __int__, __float__, __complex__, __index__, __iter__,
        __str__;
}

/// Only the public names of an array are passed on. `__array_interface__`, for one, would give an
/// address that nothing keeps alive.
fn attribute<'py>(
    object: &Bound<'py, ArrayLike>,
    name: &Bound<'py, PyString>,
) -> PyResult<Object<'py>> {
    let is_public = !name.to_str()?.starts_with('_');
    if is_public && object.py().get_type::<PyUntypedArray>().hasattr(name)? {
        return array(object)?.getattr(name);
    }
    let class = object.get_type().name()?;
    Err(PyAttributeError::new_err(format!(
        "'{class}' object has no attribute '{name}'"
    )))
}
