"""The exporter's rules, with replacements for those that are missing or that differ from PyTorch."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from onnxscript import opset23 as op
from torch.onnx._internal.exporter._registration import ONNXRegistry

# Importing this defines `prims.fma`, which some of PyTorch's decompositions use.
importlib.import_module("torch._inductor.inductor_prims")
aten, prims = torch.ops.aten, torch.ops.prims

# The first that has `Attention`.
OPSET = 23
_RULES: dict[Any, Callable[..., Any]] = {}


@functools.cache
def registry() -> ONNXRegistry:
    rules = ONNXRegistry.from_torchlib(OPSET)
    for target, rule in _RULES.items():
        rules.register_op(target, rule)
    return rules


def _rule(*targets: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        _RULES.update(dict.fromkeys(targets, rule))
        return rule

    return register


def _like(number: float, x: Any) -> Any:
    return op.CastLike(op.Constant(value_float=number), x)


@_rule(aten.copy.default)
def _copy(x: Any, source: Any, non_blocking: bool = False) -> Any:
    """The exporter does not broadcast."""
    return op.Expand(op.CastLike(source, x), op.Shape(x))


@_rule(prims.fma.default)
def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    return op.Add(op.Mul(a, b), c)


@_rule(aten.embedding.default)
def _embedding(weight: Any, indices: Any, *_of_the_gradient: Any, **_by_name: Any) -> Any:
    """A negative token is out of range, where `Gather` would count it from the end."""
    rows = op.CastLike(op.Squeeze(op.Shape(weight, start=0, end=1)), indices)
    return op.Gather(weight, op.Where(op.Less(indices, _like(0.0, indices)), op.Sub(indices, rows), indices))


@_rule(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: float | None = None,
) -> tuple[Any, Any]:
    if attn_mask is not None:
        # `Attention` would pad a mask with one column, where PyTorch broadcasts it.
        attn_mask = op.Expand(attn_mask, op.Shape(key, start=2, end=3))
    scaled = {} if scale is None else {"scale": scale}
    result = op.Attention(query, key, value, attn_mask, is_causal=int(is_causal), **scaled)[0]
    # This stands in for the logsumexp. `to_onnx` refuses a graph that reads it.
    return result, op.Identity(query)


def _scatter(x: Any, axis: int, indices: Any, source: Any, reduction: str) -> Any:
    """PyTorch's source may be larger than the indices."""
    starts = op.Constant(value_ints=[0] * len(indices.shape))
    part = op.Slice(source, starts, op.Shape(indices)) if len(source.shape) else op.Expand(source, op.Shape(indices))
    return op.ScatterElements(x, indices, part, axis=axis, reduction=reduction)


@_rule(aten.scatter.src)
def _scatter_over(x: Any, dim: int, index: Any, src: Any) -> Any:
    return _scatter(x, dim, index, src, "none")


@_rule(aten.scatter_add.default)
def _scatter_add(x: Any, dim: int, index: Any, src: Any) -> Any:
    return _scatter(x, dim, index, src, "add")


@_rule(aten.scatter_reduce.two)
def _scatter_reduce(x: Any, dim: int, index: Any, src: Any, reduce: str, include_self: bool = True) -> Any:
    """`corrections` has turned a mean into sums."""
    reduction = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}[reduce]
    if not include_self and reduction in ("max", "min"):
        # Any one of its updates is as good a start for an element as the identity.
        x = _scatter(x, dim, index, src, "none")
    elif not include_self:
        identity = op.Expand(_like(float(reduction == "mul"), x), op.Shape(index))
        x = op.ScatterElements(x, index, identity, axis=dim)
    return _scatter(x, dim, index, src, reduction)
