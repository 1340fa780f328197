"""Arguments that are not dense NumPy arrays already."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native

# A number may stand for an element of its own kind, or of a later one.
_RANKS = {bool: 0, int: 1, float: 2, complex: 3}
NUMBERS = frozenset(_RANKS)


class _ShapeAndDtype(NamedTuple):
    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class TensorType(_ShapeAndDtype):
    """The type of an argument or a result. A size that is None is known only at run time.

    It unpacks and compares as the pair of its shape and its dtype.
    """

    name: str | None = None
    """What the source calls the argument or the result."""
    size_names: tuple[str | None, ...] = ()
    """What it calls each size, such as "batch"."""

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        size_names = f", size_names={self.size_names!r}" if any(self.size_names) else ""
        return f"TensorType(shape={self.shape!r}, dtype={self.dtype!r}{name}{size_names})"


def to_dense(value: Any, wanted: np.dtype[Any] | None) -> NDArray[Any]:
    """A C-contiguous array in the machine's byte order. Only Python's own numbers take on the wanted dtype."""
    if type(value) in NUMBERS:
        if wanted is not None and _RANKS[type(value)] > _rank(wanted):
            raise TypeError(f"{value!r} is a {type(value).__name__}, and must be {wanted}")
        return np.asarray(value, wanted)
    array = to_numpy(value)
    return np.asarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")


def to_numpy(value: Any) -> NDArray[Any]:
    """An array on the same memory, where the value's library allows that."""
    if isinstance(value, np.ndarray | np.generic | _native.Buffer):
        if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask: pass array.filled(...)")
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        if hasattr(value, "__array__") or isinstance(value, memoryview):
            return np.asarray(value)
        raise TypeError(f"a {type(value).__name__} is not an array or a number")
    try:
        # PyTorch negates some views lazily, and leaves that out of DLPack.
        return _native.from_dlpack(_capsule(value.resolve_neg() if hasattr(value, "resolve_neg") else value))
    except (BufferError, RuntimeError, TypeError) as refusal:
        # DLPack lacks some types, and its memory may be a GPU's. Some libraries can copy then.
        if hasattr(value, "__array__"):
            try:
                return np.asarray(value)
            except (RuntimeError, TypeError):
                pass
        raise TypeError(f"the {type(value).__name__} cannot be read: {refusal}") from refusal


def _capsule(value: Any) -> object:
    try:
        return value.__dlpack__(max_version=(1, 0))
    except TypeError:
        return value.__dlpack__()


def _rank(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "biufc":
        return {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}[dtype.kind]
    # The types of ml_dtypes have no kind of their own.
    return 1 if "int" in dtype.name else 2
