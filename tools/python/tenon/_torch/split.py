"""Divides a graph of `torch.compile` into the part that Tenon compiles, and the few steps around it.

Tenon's tensors are dense and have memory of their own, and its sizes come from its arguments' shapes. PyTorch's graph
promises more, so the outer graph, which PyTorch runs, does this:

- It permutes each argument into the order of its memory, and the inner graph permutes it back. Results go the other
  way. So neither is copied, and results have the strides that later code was traced with.
- It makes the results that are views, so that they share memory with just the tensors that they would in eager mode.
- It draws the random numbers, so that they follow `torch.manual_seed`.
"""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from numpy.typing import NDArray
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from .draws import is_random
from .graphs import SYMBOLIC, add, add_formula, all_nodes, is_view, memory_order, refusal, symbolic_sizes, value_of
from .tensors import to_tensor

aten = torch.ops.aten

# The random ops that read only the shape and the type of their tensor.
_DRAWS_LIKE = {aten.bernoulli.p} | {
    getattr(packet, overload)
    for packet in (
        *(aten.rand_like, aten.randn_like, aten.randint_like, aten.random, aten.uniform),
        *(aten.normal_functional, aten.exponential, aten.cauchy, aten.geometric, aten.log_normal),
    )
    for overload in packet.overloads()
}


class Result(NamedTuple):
    """How an array of the inner graph becomes a value of the outer one."""

    dtype: torch.dtype | None
    """None for a number."""
    axes: tuple[int, ...] | None

    def convert(self, array: NDArray[Any]) -> Any:
        return array.item() if self.dtype is None else to_tensor(array, self.dtype, self.axes)


class Split:
    """`inner` takes tensors and gives what `results` describes. `weights` are positions among its arguments."""

    def __init__(self, module: GraphModule, weights: Collection[int]) -> None:
        self._module = module
        self._outer, self._inner = Graph(), Graph()
        # What each node of the given graph is in either new one.
        self._in_outer: dict[Node, Any] = {}
        self._in_inner: dict[Node, Any] = {}
        # For each placeholder of the inner graph, the node of the outer one that is passed for it.
        self._passed: dict[Node, Node] = {}
        # Where each symbol is found: a placeholder of the given graph, and an axis unless it is a number.
        self._sources: dict[sympy.Symbol, tuple[Node, int | None]] = {}
        self._inner_formulas: dict[sympy.Basic, Any] = {}
        self._computed: list[Node] = []
        self.results: list[Result] = []

        placeholders = module.graph.find_nodes(op="placeholder")
        for node in placeholders:
            self._declare(node)
        self._weights = {placeholders[position] for position in weights}
        self._weight_placeholders: set[Node] = set()
        for node in module.graph.nodes:
            if node.op != "output":
                self._in_inner[node] = self._to_inner(node)

        self._call = self._outer.call_function(print)
        self._outer.output(map_arg(module.graph.output_node().args[0], self._outer_value))
        self._inner.output(tuple(self._computed))
        self.inner = GraphModule(module, self._inner)
        self._inner.eliminate_dead_code()
        for node in self._inner.find_nodes(op="placeholder"):
            if not node.users:
                self._inner.erase_node(node)
        arguments = self._inner.find_nodes(op="placeholder")
        self._call.args = tuple(self._passed[node] for node in arguments)
        self.weights = [position for position, node in enumerate(arguments) if node in self._weight_placeholders]

    def outer(self, run: Callable[..., Sequence[Any]]) -> Callable[..., Any]:
        """The function of the whole graph, given that of the inner one."""
        self._call.target = run
        return GraphModule(self._module, self._outer).forward

    def _declare(self, node: Node) -> None:
        self._in_outer[node] = self._outer.node_copy(node)
        value = value_of(node)
        if isinstance(value, torch.SymInt) and value.node.expr.is_Symbol:
            self._sources.setdefault(value.node.expr, (node, None))
        for axis, size in symbolic_sizes(value):
            # A tensor is the better source, since Tenon then knows that the number is its size.
            if size.is_Symbol and self._sources.get(size, (node, None))[1] is None:
                self._sources[size] = node, axis

    def _is_formula(self, value: Any) -> bool:
        """Whether it is an integer that the arguments determine."""
        return isinstance(value, torch.SymInt) and value.node.expr.free_symbols <= self._sources.keys()

    def _is_float_formula(self, operand: Any) -> bool:
        """Whether it is a float that the arguments determine. The exporter would round it to 32 bits."""
        value = value_of(operand) if isinstance(operand, Node) else None
        return isinstance(value, torch.SymFloat) and value.node.expr.free_symbols <= self._sources.keys()

    # The inner graph.

    def _to_inner(self, node: Node) -> Any:
        value = value_of(node)
        if self._is_formula(value):
            return self._inner_formula(value.node.expr)
        if isinstance(value, int | float):
            return value
        if node in self._in_inner:
            return self._in_inner[node]
        if node.op == "placeholder":
            return self._pass(node)
        if node.op == "get_attr" and isinstance(operator.attrgetter(node.target)(self._module), torch.Tensor):
            self._in_outer[node] = self._outer.node_copy(node)
            return self._pass(node)
        if is_random(node.target):
            self._in_outer[node] = self._draw(node)
            return self._pass(node)
        if node.target is aten.scalar_tensor.default and self._is_float_formula(node.args[0]):
            self._in_outer[node] = self._outer.node_copy(node, lambda number: self._outer_formula(value_of(number)))
            return self._pass(node)
        return self._inner.node_copy(node, self._in_inner.__getitem__)

    def _placeholder(self, value: Any, passed: Node) -> Node:
        placeholder = self._inner.placeholder(f"argument{len(self._passed)}")
        if self._passed:
            next(reversed(self._passed)).append(placeholder)
        placeholder.meta["val"] = value
        self._passed[placeholder] = passed
        return placeholder

    def _pass(self, node: Node) -> Node | None:
        """Brings a value of the outer graph into the inner one."""
        value, passed = value_of(node), self._in_outer[node]
        if isinstance(value, SYMBOLIC):
            dtype = {torch.SymInt: torch.int64, torch.SymFloat: torch.float32, torch.SymBool: torch.bool}[type(value)]
            return self._placeholder(value, self._outer.call_function(torch.tensor, (passed,), {"dtype": dtype}))
        if not isinstance(value, torch.Tensor):
            if node.users and value is not None:
                raise refusal([(node, f"Tenon cannot take a {type(value).__name__} as an argument")])
            return None
        if value.device.type != "cpu" or value.layout != torch.strided:
            message = f"Tenon takes dense tensors on the CPU, not one of {value.layout} on {value.device}"
            raise refusal([(node, message)])
        order = memory_order(value)
        if order == sorted(order):
            placeholder = restored = self._placeholder(value, passed)
        else:
            with enable_python_dispatcher():
                permuted = value.permute(order)
            placeholder = self._placeholder(permuted, self._outer.call_method("permute", (passed, order)))
            restored = add(self._inner, aten.permute.default, placeholder, list(_inverse(order)))
        if node in self._weights:
            self._weight_placeholders.add(placeholder)
        return restored

    def _inner_formula(self, formula: sympy.Basic) -> Any:
        if formula not in self._inner_formulas:
            if formula.is_Symbol:
                self._inner_formulas[formula] = self._inner_symbol(formula)
            else:
                symbols = {symbol: self._inner_formula(symbol) for symbol in sorted(formula.free_symbols, key=str)}
                self._inner_formulas[formula] = add_formula(self._inner, formula, symbols)
        return self._inner_formulas[formula]

    def _inner_symbol(self, symbol: sympy.Symbol) -> Node | None:
        source, axis = self._sources[symbol]
        if axis is not None:
            self._in_inner[source] = self._to_inner(source)
            return add(self._inner, aten.sym_size.int, self._in_inner[source], axis)
        tensors = (value_of(node) for node in all_nodes(self._module))
        sized = next((one for one in tensors if any(size.has(symbol) for _, size in symbolic_sizes(one))), None)
        if sized is None or not value_of(source).node.shape_env.bound_sympy(symbol).lower >= 0:
            return self._pass(source)
        # A number that sets a size comes as the size of a tensor without elements.
        with enable_python_dispatcher():
            carrier = sized.new_empty([value_of(source), 0], dtype=torch.uint8)
        passed = self._outer.call_function(torch.empty, (self._in_outer[source], 0), {"dtype": torch.uint8})
        return add(self._inner, aten.sym_size.int, self._placeholder(carrier, passed), 0)

    # The outer graph.

    def _outer_formula(self, number: int | torch.SymInt | torch.SymFloat) -> Any:
        if isinstance(number, int):
            return number
        symbols = {}
        for symbol in number.node.expr.free_symbols:
            source, axis = self._sources[symbol]
            passed = self._in_outer[source]
            symbols[symbol] = passed if axis is None else add(self._outer, aten.sym_size.int, passed, axis)
        return add_formula(self._outer, number.node.expr, symbols)

    def _draw(self, node: Node) -> Node:
        def operand(source: Node) -> Any:
            value = value_of(source)
            if self._is_formula(value):
                return self._outer_formula(value)
            if isinstance(value, torch.Tensor) and node.target in _DRAWS_LIKE and source is node.args[0]:
                if all(isinstance(size, int) or self._is_formula(size) for size in value.shape):
                    sizes = [self._outer_formula(size) for size in value.shape]
                    order = memory_order(value)
                    return self._outer.call_function(torch.empty_permuted, (sizes, order), {"dtype": value.dtype})
            elif source in self._in_outer:
                return self._in_outer[source]
            raise refusal([(node, f"Tenon cannot compile {node.target} with a size or an operand that it computes")])

        return self._outer.node_copy(node, operand)

    def _outer_value(self, node: Node) -> Any:
        if node not in self._in_outer:
            if self._is_formula(value_of(node)):
                self._in_outer[node] = self._outer_formula(value_of(node))
            elif not isinstance(self._in_inner[node], Node):
                self._in_outer[node] = self._in_inner[node]
            elif is_view(node) or _is_float_arithmetic(node):
                self._in_outer[node] = self._outer.node_copy(node, self._outer_value)
            else:
                self._in_outer[node] = self._fetch(node)
        return self._in_outer[node]

    def _fetch(self, node: Node) -> Node:
        """Makes a value of the inner graph one of its results."""
        value, computed = value_of(node), self._in_inner[node]
        if node.target is aten._local_scalar_dense.default:
            computed = computed.args[0]
        if not isinstance(value, torch.Tensor):
            self.results.append(Result(None, None))
        elif (order := memory_order(value)) == sorted(order):
            self.results.append(Result(value.dtype, None))
        else:
            computed = add(self._inner, aten.permute.default, computed, order)
            self.results.append(Result(value.dtype, _inverse(order)))
        self._computed.append(computed)
        return self._outer.call_function(operator.getitem, (self._call, len(self._computed) - 1))


def _is_float_arithmetic(node: Node) -> bool:
    """The exporter computes with Python's floats in 32 bits."""
    return isinstance(value_of(node), torch.SymFloat) and not isinstance(node.target, torch._ops.OpOverload)


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(order.index(axis) for axis in range(len(order)))
