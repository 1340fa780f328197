"""`tenon.compile` of an `ExportedProgram`, of its `.pt2` file, or of an `nn.Module` with example arguments."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch._guards import detect_fake_mode
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Graph, Node
from torch.utils._sympy.numbers import int_oo

from .._compile import compile_cached, compile_file
from .._sources import Program
from . import decompositions, to_onnx
from .graphs import add, add_formula, symbolic_sizes, value_of
from .module import Constant, Interface, TorchModule, Variable

aten = torch.ops.aten

_MUTATIONS = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def export(
    source: Any, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
) -> ExportedProgram:
    if not isinstance(source, torch.nn.Module):
        return source if isinstance(source, ExportedProgram) else torch.export.load(os.fspath(source))
    if args is None and kwargs is None:
        raise TypeError("a PyTorch module needs example arguments, as in tenon.compile(model, args=(x,))")
    if not isinstance(args, tuple | list | None):
        raise TypeError(f"args is a tuple of the example arguments, not a {type(args).__name__}")
    # Or a dynamic size that is 1 in the example would be fixed.
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        return torch.export.export(source, tuple(args or ()), dict(kwargs or {}), dynamic_shapes=dynamic_shapes)


def compile(
    exported: ExportedProgram, device: str | None, flags: Sequence[str], threads: int | None, cache: bool
) -> TorchModule:
    """Its function takes the user's arguments and the state, and gives the results and what it has changed."""
    _restore_symbols(exported)
    program = _decompose(exported)
    signature, graph = program.graph_signature, program.graph
    tensors = program.state_dict | program.constants
    outputs = list(zip(signature.output_specs, graph.output_node().args[0], strict=True))
    placeholders = list(zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True))
    next_state = {spec.target: node for spec, node in outputs if spec.kind in _MUTATIONS}
    changed = {spec.target: node for spec, node in outputs if spec.kind == OutputKind.USER_INPUT_MUTATION}
    returned = [node for spec, node in outputs if spec.kind == OutputKind.USER_OUTPUT]

    names: dict[Node, str] = {}
    constants: dict[Node, torch.Tensor] = {}
    leaves: list[Constant | Variable] = []
    for spec, node in placeholders:
        if isinstance(spec.arg, ConstantArgument):
            leaves.append(Constant(spec.arg.value, node.name))
        elif spec.kind == InputKind.USER_INPUT:
            names[node] = node.name
            leaves.append(_variable(node))
        elif not isinstance(tensors.get(spec.target), torch.Tensor):
            raise TypeError(
                f"Tenon cannot compile a model that needs {spec.target or spec.kind.name}, which is no tensor"
            )
        elif spec.target not in next_state:
            constants[node] = tensors[spec.target].detach().cpu()
    arguments = list(names)
    state = {spec.target: node for spec, node in placeholders if spec.target in next_state}
    names |= {node: name for name, node in state.items()}

    computed = [node for node in returned if isinstance(node, Node)]
    results = {f"result{position}": node for position, node in enumerate(computed)}
    results |= {f"new.{name}": node for name, node in changed.items()}
    results |= {f"new.{name}": next_state[name] for name in state}
    if not results:
        raise ValueError("the model gives no tensor and changes none")
    graph.output_node().args = (tuple(results.values()),)
    _assert_sizes(graph, arguments, program.range_constraints)

    interface = Interface(
        names=_argument_names(exported),
        argument_tree=exported.call_spec.in_spec,
        arguments=leaves,
        result_tree=exported.call_spec.out_spec,
        results=[_variable(node) if isinstance(node, Node) else Constant(node, "") for node in returned],
        changed=list(changed),
    )
    # The state is last, among both the arguments and the results.
    donations = [f"--donate={len(arguments) + at}:{len(results) - len(state) + at}" for at in range(len(state))]
    with to_onnx.as_file(program.graph_module, names, constants, list(results)) as path:
        source, flags = Program(path, "<torch.export>"), [*flags, *donations]
        file = compile_cached(source, flags, device) if cache else compile_file(source, flags)
    return TorchModule(file, device, threads, interface, {name: tensors[name] for name in state})


def _restore_symbols(exported: ExportedProgram) -> None:
    """Puts what is known of the sizes of an export that was loaded from a file into the form that a new one has."""
    placeholders = zip(exported.graph_signature.input_specs, exported.graph.find_nodes(op="placeholder"), strict=True)
    values = [value_of(node) for spec, node in placeholders if spec.kind == InputKind.USER_INPUT]
    if not (mode := detect_fake_mode(values)) or not (known := mode.shape_env):
        return
    # Loading gives a range to a formula such as `length + 1` too, on which PyTorch's tracing then fails.
    known.var_to_range = {size: bounds for size, bounds in known.var_to_range.items() if size.is_Symbol}
    # A file keeps the guards only as Python. Running that on the symbols records them again.
    if exported._guards_code and not known.guards and (check := getattr(exported.module(), "_guards_fn", None)):
        check(*values)


def _decompose(exported: ExportedProgram) -> ExportedProgram:
    """A copy that has no mutation, and only the ops that `to_onnx` takes."""
    # These add the composite ops such as `linear`, which `torch.compile` decomposes unasked.
    usual = torch.export.default_decompositions().items()
    rules = {op: rule for op, rule in usual if decompositions.may_decompose(op)} | decompositions.table()
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        return exported.run_decompositions(rules)


def _variable(node: Node) -> Variable:
    value = value_of(node)
    return Variable(value.dtype if isinstance(value, torch.Tensor) else None, node.name)


def _argument_names(exported: ExportedProgram) -> list[str | None]:
    positional, keywords = exported.call_spec.in_spec.children()
    names = exported.module_call_graph[0].signature.forward_arg_names or [None] * positional.num_children
    return [*names[: positional.num_children], *keywords.context]


def _assert_sizes(graph: Graph, arguments: Sequence[Node], ranges: Mapping[sympy.Expr, Any]) -> None:
    """Adds assertions of what the export assumed of the dynamic sizes, on which the model may have branched."""
    symbols: dict[sympy.Symbol, Node] = {}
    labels: dict[sympy.Symbol, sympy.Symbol] = {}
    sizes: list[tuple[sympy.Expr, Node, str]] = []
    with graph.inserting_before(graph.output_node()):
        for argument in arguments:
            if isinstance(value := value_of(argument), torch.SymInt):
                sizes.append((value.node.expr, argument, argument.name))
            for axis, size in symbolic_sizes(value):
                sizes.append((size, add(graph, aten.sym_size.int, argument, axis), f"{argument.name}.shape[{axis}]"))

        conditions: list[sympy.Basic] = []
        for size, node, label in sizes:
            # A size that is a formula of others gets a symbol of its own, which must equal that formula.
            symbol = size if size.is_Symbol else sympy.Symbol(label, integer=True)
            symbols.setdefault(symbol, node)
            labels.setdefault(symbol, sympy.Symbol(label))
            conditions.append(sympy.Eq(symbol, size))
            if bounds := ranges.get(size):
                # PyTorch assumes at least 2 of every dynamic size, and runs the program on 0 and 1 all the same.
                conditions += [symbol >= bounds.lower] if bounds.lower > 2 else []
                conditions += [symbol <= bounds.upper] if bounds.upper != int_oo else []
        environments = {value_of(node).node.shape_env for node in symbols.values()}
        conditions += [one.simplify(guard.expr) for one in environments for guard in one.guards]

        for condition in dict.fromkeys(conditions):
            if condition.free_symbols and condition.free_symbols <= symbols.keys():
                message = f"the model was exported for {condition.xreplace(labels)}"
                graph.call_function(aten._assert_scalar.default, (add_formula(graph, condition, symbols), message))
