"""PyTorch's tensors as NumPy's arrays and back, on the same memory.

As in PyTorch's ONNX exporter, a complex tensor is a real one with a last size of 2.
"""

from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.dlpack import to_dlpack

from .. import _native


def to_array(tensor: torch.Tensor) -> NDArray[Any]:
    """`Tensor.numpy` would refuse bfloat16 and a parameter, and forbid resizing the tensor from then on."""
    if tensor.is_neg() or tensor.is_conj():
        tensor = tensor.resolve_conj().resolve_neg()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor)
    return _native.from_dlpack(to_dlpack(tensor))


def to_tensor(array: NDArray[Any], dtype: torch.dtype, axes: tuple[int, ...] | None = None) -> torch.Tensor:
    """With its axes permuted, if any are given. Autograd does not see it as a view, so it may be changed in place."""
    if dtype.is_complex:
        array = array.view(numpy_dtype(dtype))[..., 0]
    if axes:
        array = array.transpose(axes)
    if array.dtype.type.__module__ == "numpy":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(dtype)


def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    name = str(dtype).removeprefix("torch.")
    return np.dtype(getattr(ml_dtypes, name, name))
