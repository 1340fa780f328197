"""Decompositions of random ops, which leave only draws that depend on no tensor's elements."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def is_random(op: Any) -> bool:
    """Attention has the tag for its dropout, which the kernel for the CPU does not take."""
    is_attention = "scaled_dot_product" in str(op)
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ()) and not is_attention


def _dropout(x: Tensor, chance: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False or chance == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    mask = aten.bernoulli.p(torch.empty_like(x), 1 - chance)
    return x * mask * (0.0 if chance == 1 else 1 / (1 - chance)), mask != 0


def _bernoulli(x: Tensor, chance: Tensor, generator: Any = None) -> Any:
    if generator is not None:
        return NotImplemented
    return (torch.rand(x.shape, dtype=torch.promote_types(chance.dtype, torch.float32)) < chance).to(x.dtype)


def _multinomial(weights: Tensor, count: int, replacement: bool = False, *, generator: Any = None) -> Any:
    """Each class gets an exponential waiting time with its weight as the rate, and the first to arrive are drawn."""
    if generator is not None or (replacement and count != 1):
        return NotImplemented
    is_valid = ((weights >= 0) & ~weights.isinf()).all() & (weights.sum(-1) > 0).all()
    aten._assert_async.msg(is_valid, "the weights of multinomial are finite, not negative, and not all zero")
    times = -torch.rand(weights.shape, dtype=torch.float64).log()
    return (weights / times).topk(count).indices


def _normal(mean: Any, deviation: Any = 1.0, *, generator: Any = None) -> Any:
    if generator is not None:
        return NotImplemented
    like = mean + deviation
    return mean + deviation * torch.randn(like.shape, dtype=like.dtype)


RULES: dict[Any, Callable[..., Any]] = {
    aten.native_dropout.default: _dropout,
    aten.bernoulli.default: lambda chance, generator=None: _bernoulli(chance, chance, generator),
    aten.bernoulli.Tensor: _bernoulli,
    aten.multinomial.default: _multinomial,
    aten.normal.Tensor_Tensor: _normal,
    aten.normal.Tensor_float: _normal,
    aten.normal.float_Tensor: _normal,
}
