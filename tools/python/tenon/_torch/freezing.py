"""The option `freezing`: weights are packed when a module is loaded, and again when PyTorch knows of a change."""

import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import _native
from .tensors import to_array


def weight_name(position: int) -> str:
    return f"weight{position}"


class _Packed(NamedTuple):
    main: _native.Function
    versions: list[tuple[int, int]]
    weights: list[torch.Tensor]
    """Holding their memory keeps any other tensor from getting the same address."""
    watchers: list[weakref.ref[torch.Tensor]]


def _forget_stepped(packed: dict[tuple[int, ...], _Packed], optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """A fused optimizer changes weights without counting that in their versions."""
    stepped = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
    for owners in list(packed):
        if not stepped.isdisjoint(owners):
            packed.pop(owners, None)


class Frozen:
    """A function of tensors, some of which are the external parameters of its module.

    All instances of a class share a graph, so each set of weights has a loaded module, for as long as they all live.
    """

    def __init__(self, file: _native.ModuleFile, device: str | None, threads: int | None, weights: Sequence[int]):
        self._file, self._device, self._threads = file, device, threads
        self._weights, self._is_weight = weights, frozenset(weights).__contains__
        self._packed: dict[tuple[int, ...], _Packed] = {}
        self._packing = threading.Lock()
        hook = register_optimizer_step_post_hook(functools.partial(_forget_stepped, self._packed))
        weakref.finalize(self, hook.remove)

    def __call__(self, *tensors: torch.Tensor) -> Any:
        # A weight whose axes are out of order comes as a new view in each call.
        weights = [tensors[position] for position in self._weights]
        owners = [weight if weight._base is None else weight._base for weight in weights]
        key = tuple(map(id, owners))
        versions = [(weight.data_ptr(), 0 if weight.is_inference() else weight._version) for weight in weights]
        with self._packing:
            packed = self._packed.get(key)
            if packed is None or packed.versions != versions:
                watchers = [weakref.ref(owner, lambda _: self._packed.pop(key, None)) for owner in owners]
                detached = [weight.detach() for weight in weights]
                packed = self._packed[key] = _Packed(self._load(detached), versions, detached, watchers)
        return packed.main(*(to_array(one) for position, one in enumerate(tensors) if not self._is_weight(position)))

    def _load(self, weights: Sequence[torch.Tensor]) -> _native.Function:
        arrays = dict(zip(map(weight_name, self._weights), map(to_array, weights), strict=True))
        (main,) = self._file.load(self._device, self._threads, [], arrays)
        return main
