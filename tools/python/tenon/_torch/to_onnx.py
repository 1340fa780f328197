"""From a graph of ATen ops to an ONNX file."""

import contextlib
import operator
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import InlinePass, NameFixPass, RemoveUnusedNodesPass
from onnxscript import version_converter
from torch._prims_common import is_contiguous_or_false
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import is_concrete_int, statically_known_true
from torch.onnx._internal.exporter import _constants, _core, _dispatching, _errors, _fx_passes, _ir_passes

from . import onnx_rules
from .graphs import add, all_nodes, is_view, memory_order, refusal, value_of
from .tensors import to_array

aten = torch.ops.aten

_ASSERTIONS = (aten._assert_scalar.default, aten._assert_async.default, aten._assert_async.msg)
_ARITHMETIC = {
    operator.add: aten.add.Tensor,
    operator.sub: aten.sub.Tensor,
    operator.mul: aten.mul.Tensor,
    operator.truediv: aten.div.Tensor,
    operator.pow: aten.pow.Tensor_Tensor,
    operator.neg: aten.neg.default,
}
_AVERAGES = (aten.avg_pool2d.default, aten.avg_pool3d.default)
# The exporter keeps what it is recording in a global.
_TRANSLATING = threading.Lock()


@contextlib.contextmanager
def as_file(
    module: GraphModule, names: Mapping[Node, str], constants: Mapping[Node, torch.Tensor], result_names: Sequence[str]
) -> Iterator[Path]:
    """A temporary file of the model, with its weights beside it. The graph is changed.

    Its arguments are the placeholders in `names`, in that order. Any other that is read must be in `constants`.
    """
    with _TRANSLATING:
        messages = _prepare(module)
        model = _translate(module)
    _add_checks(model.graph, messages)
    _set_signature(model.graph, names, constants, result_names)
    _ir_passes.add_opset_imports(model)
    InlinePass()(model)
    RemoveUnusedNodesPass()(model)
    NameFixPass()(model)
    version_converter.convert_version(model, onnx_rules.OPSET)
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        path = Path(folder, "model.onnx")
        ir.save(model, path, external_data="weights")
        yield path


def _prepare(module: GraphModule) -> list[str]:
    """Leaves only what the exporter translates rightly. Gives the messages of the conditions that became results."""
    messages = _return_assertions(module.graph)
    _fx_passes.remove_assertion_nodes(module)
    for part in module.modules():
        part.graph.eliminate_dead_code()
    for node in list(all_nodes(module)):
        with node.graph.inserting_before(node):
            if node.target is operator.floordiv:
                _round_down(node)
            elif node.target is aten.as_strided.default:
                _read_in_memory_order(node)
            elif node.target is aten.scalar_tensor.default:
                _compute_in_double(node)
    if problems := [(node, problem) for node in all_nodes(module) if (problem := _problem(node))]:
        raise refusal(problems)
    _fx_passes.insert_type_promotion_nodes(module)
    for node in all_nodes(module):
        # The exporter warns of each node without it.
        node.meta.setdefault("nn_module_stack", {})
    return messages


def _return_assertions(graph: Graph) -> list[str]:
    """The exporter would drop them."""
    assertions = [node for node in graph.nodes if node.target in _ASSERTIONS and isinstance(node.args[0], Node)]
    output = graph.output_node()
    output.args = ((*output.args[0], *(node.args[0] for node in assertions)),)
    return [node.args[1] if len(node.args) > 1 else "an assertion" for node in assertions]


def _round_down(node: Node) -> None:
    """The exporter's division of Python's integers rounds towards zero."""
    dividend, divisor = node.args
    values = torch.fx.node.map_arg(node.args, value_of)
    if not all(statically_known_true(value >= 0) for value in values):
        remainder = add(node.graph, operator.mod, dividend, divisor)
        node.update_arg(0, add(node.graph, operator.sub, dividend, remainder))


def _read_in_memory_order(node: Node) -> None:
    """The exporter's `as_strided` indexes its operand's elements row by row, where PyTorch's indexes the memory."""
    viewed, sizes, strides, *rest = node.args
    base = viewed
    while is_view(base):
        base = base.args[0]
    given = rest[0] if rest else node.kwargs.get("storage_offset")
    start = value_of(base).storage_offset()
    offset = value_of(viewed).storage_offset() - start if given is None else given
    base = add(node.graph, aten.permute.default, base, memory_order(value_of(base)))
    is_placed = not isinstance(offset, torch.SymInt) and (given is None or statically_known_true(start == 0))
    if not (is_placed and is_contiguous_or_false(value_of(base))):
        raise refusal([(node, f"Tenon cannot compile {node.target} of a tensor that is only a part of its memory")])
    node.args, node.kwargs = (base, sizes, strides, offset), {}


def _compute_in_double(node: Node) -> None:
    """The exporter holds Python's floats in 32 bits, so a tensor that is made of one is computed from tensors."""
    graph, double = node.graph, torch.float64

    def as_tensor(number: Any) -> Node:
        target = getattr(number, "target", None)
        if target is aten._local_scalar_dense.default:
            return add(graph, aten._to_copy.default, add(graph, aten.view.default, number.args[0], []), dtype=double)
        if target is torch.sym_float:
            return as_tensor(number.args[0])
        if target in _ARITHMETIC and isinstance(value_of(number), torch.SymFloat):
            return add(graph, _ARITHMETIC[target], *map(as_tensor, number.args))
        with value_of(node).fake_mode:
            return add(graph, aten.scalar_tensor.default, number, dtype=double)

    if isinstance(number := node.args[0], Node) and isinstance(value_of(number), torch.SymFloat):
        node.target, node.args, node.kwargs = (
            aten._to_copy.default,
            (as_tensor(number),),
            {"dtype": value_of(node).dtype},
        )


def _problem(node: Node) -> str | None:
    if node.op != "call_function":
        return None
    if node.target is operator.getitem:
        source, position = node.args
        is_attention = source.target is aten._scaled_dot_product_flash_attention_for_cpu.default
        return f"Tenon cannot compile the logsumexp of {source.target}" if is_attention and position else None
    if node.target in _AVERAGES and (node.args[6:] or [node.kwargs.get("divisor_override")])[0] is not None:
        return f"Tenon cannot compile {node.target} with divisor_override: PyTorch's ONNX exporter ignores it"
    is_double = getattr(value_of(node), "dtype", None) in (torch.float64, torch.complex128)
    if is_double and any(map(_is_rounded, node.all_input_nodes)):
        return f"Tenon cannot compile {node.target} of float64 and a computed float, which the exporter would round"
    if not _dispatching.dispatch(node, onnx_rules.registry())[0]:
        kind = " on these types" if onnx_rules.registry().is_registered(node.target) else ""
        return f"Tenon cannot compile {node.target}{kind}: PyTorch's ONNX exporter has no rule for it"
    return None


def _is_rounded(node: Node) -> bool:
    """Whether it is a float of Python's that may not fit the 32 bits in which the exporter holds it."""
    is_narrow = node.target is aten._local_scalar_dense.default and value_of(node.args[0]).dtype != torch.float64
    return isinstance(value_of(node), torch.SymFloat) and not is_narrow


def _translate(module: GraphModule) -> ir.Model:
    model = ir.Model(ir.Graph([], [], nodes=[], name="main"), ir_version=_constants.ONNX_IR_VERSION)

    def translate(part: GraphModule, path: str, into: ir.Graph | ir.Function) -> None:
        bodies = {}
        for name, child in part.named_children():
            body = ir.Graph([], [], nodes=[])
            bodies[name] = ir.Function(_constants.LOCAL_FUNCTION_DOMAIN, path + name, graph=body, attributes=())
            model.functions[bodies[name].identifier()] = bodies[name]
            translate(child, f"{path}{name}__", bodies[name])
        rules = onnx_rules.registry()
        try:
            _core._translate_fx_graph(
                part.graph, model, graph_like=into, owned_graphs=bodies, lower="at_conversion", registry=rules
            )
        except _errors.ConversionError as error:
            node = next(node for node in part.graph.nodes if node.format_node() in str(error))
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            message = f"Tenon cannot compile {node.target}: PyTorch's ONNX exporter fails on it: {cause!r}"
            raise refusal([(node, message)]) from error

    translate(module, "", model.graph)
    return model


def _add_checks(graph: ir.Graph, messages: Sequence[str]) -> None:
    """Takes the conditions off the results, and makes a false one fail the call.

    ONNX has no assertion, but an index out of range fails, and Tenon's error has the name of that node. The first
    result reads the node, so that it is not dropped.
    """

    def append(op: str, *inputs: ir.Value, name: str | None = None, **attributes: object) -> ir.Value:
        graph.append(node := ir.node(op, inputs, attributes, name=name))
        return node.outputs[0]

    for message in reversed(messages):
        fails = append("Not", append("Cast", graph.outputs.pop(), to=ir.DataType.BOOL))
        index = append("Squeeze", append("Cast", fails, to=ir.DataType.INT64))
        holds = append("Gather", append("Constant", value=ir.tensor(np.ones(1, bool))), index, name=f"check: {message}")
        first = graph.outputs[0]
        graph.outputs[0] = append("Where", holds, first, first)
        graph.outputs[0].type, graph.outputs[0].shape = first.type, first.shape


def _set_signature(
    graph: ir.Graph, names: Mapping[Node, str], constants: Mapping[Node, torch.Tensor], result_names: Sequence[str]
) -> None:
    values = {value.meta["node"]: value for value in graph.inputs}
    graph.inputs.clear()
    for node, name in names.items():
        values[node].name = name
        if isinstance(tensor := value_of(node), torch.Tensor):
            # The exporter takes a symbol that a guard has fixed for a dynamic size, whose name is a number.
            sizes = (torch.view_as_real(tensor) if tensor.is_complex() else tensor).shape
            values[node].shape = ir.Shape([int(size) if is_concrete_int(size) else str(size) for size in sizes])
        graph.inputs.append(values[node])
    for node, tensor in constants.items():
        values[node].const_value = ir.Tensor(to_array(tensor), name=node.name)
        graph.register_initializer(values[node])
    # A value may be several results, or an argument too, and each needs a name of its own.
    for position, (value, name) in enumerate(zip(list(graph.outputs), result_names, strict=True)):
        result = ir.Value(name=name, type=value.type, shape=value.shape)
        graph.append(ir.node("Identity", [value], outputs=[result]))
        graph.outputs[position] = result
