"""The backend of `torch.compile`. AOTAutograd makes graphs without mutation, and one for the gradients if needed."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule

from .. import _cache, _native
from .._compile import compile_file, flag_name, with_target
from .._module import Module
from .._parameters import Parameters
from .._sources import Program
from . import decompositions
from .freezing import Frozen, weight_name
from .graphs import SYMBOLIC, all_nodes, value_of
from .split import Split
from .tensors import numpy_dtype, to_array

_SIGNATURE_FLAGS = ("bind", "parameters", "external-parameters", "donate")


@dataclasses.dataclass(frozen=True)
class Options:
    """What `torch.compile` takes as `options`."""

    device: str | None = None
    flags: Sequence[str] = ()
    threads: int | None = None
    cache: bool = True
    freezing: bool = False

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "Options":
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := [name for name in given if name not in known]:
            raise ValueError(f"Tenon has no option {unknown[0]!r}; its options are: {', '.join(known)}")
        options = cls(**given)
        flags = with_target(options.flags, options.device)
        if refused := [name for name in map(flag_name, flags) if name in _SIGNATURE_FLAGS]:
            raise ValueError(f"--{refused[0]} would change the arguments of a graph, which torch.compile chooses")
        return dataclasses.replace(options, flags=flags)


def backend(
    module: GraphModule, examples: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    if mode is not None:
        raise ValueError(f"Tenon has no mode {mode!r}: leave it out, or use options")
    settings = Options.read(options or {})

    def for_inference(graph: GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
        return make_boxed_func(_compile(graph, settings, _weights() if settings.freezing else ()))

    def for_forward(graph: GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
        return make_boxed_func(_compile(graph, settings, ()))

    def for_backward(graph: GraphModule, _examples: Sequence[Any]) -> Callable[..., Any]:
        # With dynamic sizes PyTorch asks at once, though many callers never want the gradients.
        compiled, lock = functools.cache(lambda: _compile(graph, settings, ())), threading.Lock()

        def run(*args: Any) -> Any:
            with lock:
                function = compiled()
            return function(*args)

        return make_boxed_func(run)

    return aot_autograd(
        inference_compiler=for_inference,
        fw_compiler=for_forward,
        bw_compiler=for_backward,
        decompositions=decompositions.table(),
        partition_fn=min_cut_rematerialization_partition,
    )(module, examples)


def _weights() -> set[int]:
    """The positions of the parameters and buffers that the graph which is being compiled does not change."""
    facts = TracingContext.get().fw_metadata
    return set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)


def _compile(graph: GraphModule, options: Options, weights: Collection[int]) -> Callable[..., Any]:
    split = Split(graph, weights)
    if not split.results:
        return split.outer(lambda *_: ())
    file = _module_file(split, options)
    if split.weights:
        call: Callable[..., Any] = Frozen(file, options.device, options.threads, split.weights)
    else:
        main = Module(file, options.device, options.threads).main

        def call(*tensors: torch.Tensor) -> Any:
            return main(*map(to_array, tensors))

    results = split.results

    def run(*tensors: torch.Tensor) -> list[Any]:
        arrays = call(*tensors)
        arrays = [arrays] if len(results) == 1 else arrays
        return [result.convert(array) for result, array in zip(results, arrays, strict=True)]

    return split.outer(run)


def _module_file(split: Split, options: Options) -> _native.ModuleFile:
    """It holds no weights, so the graph alone is its key in the cache."""

    def compile() -> _native.ModuleFile:
        from . import to_onnx

        arguments = split.inner.graph.find_nodes(op="placeholder")
        names = {node: node.name for node in arguments}
        stand_ins = {}
        for position in split.weights:
            weight = value_of(arguments[position])
            weight = torch.view_as_real(weight) if weight.is_complex() else weight
            names[arguments[position]] = weight_name(position)
            stand_ins[weight_name(position)] = np.zeros(weight.shape, numpy_dtype(weight.dtype))
        result_names = [f"result{position}" for position in range(len(split.results))]
        with (
            to_onnx.as_file(split.inner, names, {}, result_names) as path,
            Parameters.read(stand_ins).as_flags() as weight_flags,
        ):
            external = ["--external-parameters"] if stand_ins else []
            return compile_file(Program(path, "<torch.compile>"), [*options.flags, *weight_flags, *external])

    if not options.cache:
        return compile()
    key = repr((_describe(split.inner), split.weights, _translator()))
    return _cache.fetch(hashlib.sha256(key.encode()).hexdigest(), options.flags, options.device, compile)


def _describe(module: GraphModule) -> list[Any]:
    """All that the translation reads of a graph."""

    def describe(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.dtype, value.shape, value.stride(), value.storage_offset()
        if isinstance(value, torch.SymInt):
            return value, value.node.shape_env.bound_sympy(value.node.expr).lower >= 0
        return (type(value), value) if isinstance(value, SYMBOLIC) else None

    return [
        (node.name, str(node.target), node.args, node.kwargs, describe(value_of(node))) for node in all_nodes(module)
    ]


@functools.cache
def _translator() -> list[Any]:
    """What makes ONNX of a graph. Builds from source share a version, so this package's text counts."""
    sources = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = [importlib.metadata.version(name) for name in ("onnx", "onnx_ir", "onnxscript")]
    return [torch.__version__, torch.version.git_version, *versions, *sources]
