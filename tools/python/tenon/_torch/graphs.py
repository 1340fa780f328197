"""Reading and extending FX graphs, whose nodes carry a fake tensor or a symbolic number as their value."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.fx.node import map_arg
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from .._errors import CompileError, Diagnostic, Place

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# Strides are only compared, so any size above 1 serves for one that depends on data.
_SOME_SIZE = 64


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def all_nodes(module: GraphModule) -> Iterator[Node]:
    """Also those in the bodies of `cond` and its kin."""
    for part in module.modules():
        yield from part.graph.nodes


def add(graph: Graph, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
    """A new node, with its value."""
    node = graph.call_function(target, args, kwargs)
    with enable_python_dispatcher():
        node.meta["val"] = target(*map_arg(args, value_of), **kwargs)
    return node


def add_formula(graph: Graph, formula: sympy.Basic, symbols: Mapping[sympy.Symbol, Node]) -> Any:
    """The node that computes a formula of sizes, or the number that it is."""
    tracer = GraphAppendingTracer(graph)
    proxies = {symbol: Proxy(symbols[symbol], tracer) for symbol in formula.free_symbols}
    outcome = sympy_interp(PythonReferenceAnalysis, proxies, formula)
    if not isinstance(outcome, Proxy):
        return outcome

    def evaluate(node: Node) -> Any:
        if "val" not in node.meta:
            node.meta["val"] = node.target(*map_arg(node.args, evaluate))
        return value_of(node)

    evaluate(outcome.node)
    return outcome.node


def symbolic_sizes(value: Any) -> Iterator[tuple[int, sympy.Expr]]:
    """The axis and the formula of each size that is not fixed, if the value is a tensor."""
    if isinstance(value, torch.Tensor):
        for axis, size in enumerate(value.shape):
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols:
                yield axis, size.node.expr


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the largest stride to the smallest. Those whose stride says nothing keep their places."""
    sizes, strides = list(map(_example, tensor.shape)), list(map(_example, tensor.stride()))
    telling = [axis for axis in range(tensor.ndim) if sizes[axis] > 1 and strides[axis] > 0]
    moves = dict(zip(telling, sorted(telling, key=lambda axis: -strides[axis]), strict=True))
    return [moves.get(axis, axis) for axis in range(tensor.ndim)]


def _example(size: int | torch.SymInt) -> int:
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return size.node.hint
    return int(size.node.expr.xreplace(dict.fromkeys(size.node.expr.free_symbols, sympy.Integer(_SOME_SIZE))))


def is_view(node: Node) -> bool:
    """Whether its value lies in the memory of its first argument."""
    if getattr(node.target, "__name__", None) == "getitem":
        return is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def refusal(problems: Sequence[tuple[Node, str]]) -> CompileError:
    """An error that gives each problem once, with the line of Python that made its first node."""
    diagnostics: dict[str, Diagnostic] = {}
    for node, message in problems:
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        own = [Place(file, int(line), 0) for file, line in frames if not file.startswith(torch.__path__[0])]
        diagnostics.setdefault(message, Diagnostic("error", message, None, own[-1] if own else None, message))
    return CompileError("\n".join(diagnostics), "unsupported", list(diagnostics.values()))
