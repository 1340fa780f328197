"""Decompositions of the ops for which the ONNX exporter's rule would fail, or give another result than PyTorch.

A rule that returns NotImplemented leaves its op as it is.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

aten = torch.ops.aten

RULES: dict[Any, Callable[..., Any]] = {}
_HALVES = (torch.float16, torch.bfloat16)


def _rule(*ops: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The rule gets the op before its arguments."""

    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update({op: functools.partial(rule, op) for op in ops})
        return rule

    return register


def _float_types(*tensors: Tensor) -> tuple[torch.dtype, torch.dtype]:
    """The type to compute a function such as `exp` in, and that of its result."""
    return elementwise_dtypes(*tensors, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.INT_TO_FLOAT)


@_rule(*(op for packet in (aten.add, aten.sub, aten.mul, aten.div) for op in (packet.Tensor, packet.Scalar)))
def _with_unrounded_number(op: Any, x: Any, other: Any, **kwargs: Any) -> Any:
    """The exporter would round the number to the tensor's 16 bits, so that `x / 65536` is zero."""
    is_number = not isinstance(other, Tensor) or (other.ndim == 0 and other.dtype == torch.float32)
    if not (isinstance(x, Tensor) and x.dtype in _HALVES and is_number):
        return NotImplemented
    return op(x.float(), other, **kwargs).to(torch.result_type(x, other))


@_rule(aten.expm1.default)
def _expm1(_op: Any, x: Tensor) -> Tensor:
    """`exp(x) - 1` would cancel near zero."""
    wide, dtype = _float_types(x)
    x = x.to(wide)
    return ((x / 2).tanh() * (x.exp() + 1)).to(dtype)


@_rule(aten.log1p.default)
def _log1p(_op: Any, x: Tensor) -> Tensor:
    """`1 + x` would round a small `x` away."""
    wide, dtype = _float_types(x)
    x = x.to(wide)
    return torch.where(x.abs() < 0.5, 2 * (x / (2 + x)).atanh(), (1 + x).log()).to(dtype)


@_rule(aten.atan2.default)
def _atan2(_op: Any, y: Tensor, x: Tensor) -> Tensor:
    wide, dtype = _float_types(y, x)
    y, x = y.to(wide), x.to(wide)
    # Two zeros and two infinities have no quotient.
    slope = torch.where(y.abs() == x.abs(), (y != 0).to(wide), (y / x).abs())
    angle = torch.where(x.signbit(), math.pi - slope.atan(), slope.atan())
    return torch.where(y.signbit(), -angle, angle).to(dtype)


@_rule(aten.signbit.default)
def _signbit(_op: Any, x: Tensor) -> Tensor:
    return (x < 0) | (x.reciprocal() < 0)


@_rule(aten.sign.default)
def _sign(_op: Any, x: Tensor) -> Tensor:
    """That of NaN is zero."""
    return x.clone() if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@_rule(aten.floor.default, aten.ceil.default, aten.round.default, aten.trunc.default)
def _round(_op: Any, x: Tensor) -> Any:
    return NotImplemented if x.is_floating_point() else x.clone()


@_rule(aten.amax.default, aten.amin.default)
def _extreme(op: Any, x: Tensor, dim: list[int] | None = None, keepdim: bool = False) -> Any:
    if x.ndim == 0:
        return x.clone()
    return NotImplemented if dim else op(x, list(range(x.ndim)), keepdim)


@_rule(aten.argmax.default, aten.argmin.default)
def _place_of_extreme(op: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return op(x).reshape([1] * x.ndim) if dim is None and keepdim else NotImplemented


@_rule(aten.var_mean.correction, aten.var.correction)
def _variance(
    op: Any, x: Tensor, dim: list[int] | None = None, *, correction: float | None = None, keepdim: bool = False
) -> Any:
    if x.is_complex():
        return NotImplemented
    axes, wide = dim or list(range(x.ndim)), x.to(_float_types(x)[0])
    mean = wide.mean(axes, keepdim=True)
    variance = ((wide - mean) * (wide - mean)).mean(axes, keepdim=keepdim)
    if correction != 0:
        count = torch.ones_like(wide).sum(axes, keepdim=keepdim)
        variance = variance * count / (count - (1 if correction is None else correction)).clamp(min=0)
    if op is aten.var.correction:
        return variance.to(x.dtype)
    return variance.to(x.dtype), (mean if keepdim else mean.squeeze(axes)).to(x.dtype)


@_rule(aten.sort.stable)
def _stable_sort(_op: Any, x: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    """The other overload becomes ONNX's `TopK`, which is always stable."""
    return aten.sort.default(x, dim, descending)


@_rule(aten.squeeze.dim)
def _squeeze(_op: Any, x: Tensor, axis: int) -> Any:
    """PyTorch leaves an axis whose size is not 1."""
    return NotImplemented if x.ndim and x.shape[axis] == 1 else aten.alias(x)


@_rule(aten.squeeze.dims, aten.squeeze.default)
def _squeeze_several(_op: Any, x: Tensor, axes: list[int] | None = None) -> Tensor:
    for axis in sorted({axis % max(x.ndim, 1) for axis in (range(x.ndim) if axes is None else axes)}, reverse=True):
        x = aten.squeeze.dim(x, axis)
    return aten.alias(x)


@_rule(aten.scatter_reduce.two)
def _scatter_mean(op: Any, x: Tensor, axis: int, index: Tensor, source: Tensor, kind: str, **kwargs: Any) -> Any:
    if kind != "mean":
        return NotImplemented
    total = op(x, axis, index, source, "sum", **kwargs)
    count = op(torch.ones_like(x), axis, index, torch.ones_like(source), "sum", **kwargs)
    return total / count if x.is_floating_point() else total // count


@_rule(aten.diagonal_scatter.default)
def _diagonal_scatter(_op: Any, x: Tensor, diagonal: Tensor, offset: int = 0, rows: int = 0, columns: int = 1) -> Any:
    """PyTorch's own decomposition writes in place."""
    is_on = torch.diag_embed(torch.ones_like(diagonal, dtype=torch.bool), offset, rows, columns)
    square = torch.diag_embed(diagonal.to(x.dtype), offset, rows, columns)
    padding = [amount for axis in reversed(range(x.ndim)) for amount in (0, x.shape[axis] - square.shape[axis])]
    return torch.where(aten.constant_pad_nd(is_on, padding), aten.constant_pad_nd(square, padding), x)
