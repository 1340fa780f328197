"""Small models from ONNX's text syntax, and their comparison with ONNX Runtime."""

import ast
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tenon

onnxruntime.set_default_logger_severity(4)

FIRST, LAST = -(2**63), 2**63 - 1
# The inputs of a node, and one of them that is a number or a list.
CALL = re.compile(r"(?<=[\w>])\([^()]*\)")
LITERAL = re.compile(r"\[[^\[\]]*\]|(?<![\w.])-?\d[\d.]*")
# The values of a model's named sizes, in the order in which they first appear.
PLAIN_SIZES = [(2, 3, 4, 5, 6), (7, 5, 2, 3, 4)]
SIZES_OF_ONE = [(1, 1, 1, 1, 1), (3, 1, 2, 1, 2)]
EMPTY_SIZES = [(0, 2, 3, 2, 3), (2, 0, 3, 2, 3), (2, 3, 0, 0, 0)]


def parse(inputs, body, opset=21, functions="", **weights):
    """A model whose outputs are the values that have a name such as `y` or `y2`.

    A number or a list among a node's inputs is an initializer of `int64` or `float`. So is each of `weights`, and each
    input whose name is a capital letter, which gets random elements.
    """

    def name_literal(match):
        value, name = np.array(ast.literal_eval(match[0])), f"literal{len(weights)}"
        weights[name] = value.astype(np.float32 if "." in match[0] else np.int64)
        return name

    body = CALL.sub(lambda call: LITERAL.sub(name_literal, call[0]), body.replace("ms.", "com.microsoft."))
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\d*\b", body)))
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>
        model ({inputs}) => ({outputs}) {{ {body} }} {functions}""")
    random = np.random.default_rng(1)
    for value in [value for value in model.graph.input if re.fullmatch(r"[A-Z]\d*", value.name)]:
        weights[value.name] = draw(value, {}, random)
        model.graph.input.remove(value)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    return model


def draw(value, sizes, random, make=None):
    """Elements for an input. `make` gives them from the generator, the shape and the named sizes."""
    dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    shape = [sizes[size.dim_param] if size.dim_param else size.dim_value for size in value.type.tensor_type.shape.dim]
    if make:
        elements = np.broadcast_to(make(random, shape, sizes), shape)
    elif dtype.kind == "f":
        elements = random.standard_normal(shape)
    else:
        least, end = {"bool": (0, 2), "uint8": (0, 256), "int8": (-63, 64)}.get(dtype.name, (-3, 4))
        elements = random.integers(least, end, shape)
    return np.array(elements).astype(dtype)


def between(least, end):
    """Integers for `draw`. An end may be a formula of the named sizes."""
    return lambda random, shape, sizes: random.integers(eval(str(least), {}, sizes), eval(str(end), {}, sizes), shape)


def uniform(least, end):
    return lambda random, shape, sizes: random.uniform(least, end, shape)


def formula(text):
    return lambda random, shape, sizes: eval(text, {"np": np}, sizes)


def arguments(model, values, **makers):
    names = [size.dim_param for value in model.graph.input for size in value.type.tensor_type.shape.dim]
    sizes = dict(zip(dict.fromkeys(filter(None, names)), values, strict=False))
    random = np.random.default_rng(list(values))
    return {value.name: draw(value, sizes, random, makers.get(value.name)) for value in model.graph.input}


def session(model, optimized=None):
    """ONNX Runtime with each node as it is written, unless it is to save an optimised model at this path."""
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if optimized else levels.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(optimized or "")
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def compiled(model, device="local-task", flags=()):
    if not any(name.startswith(device) for name in tenon.devices()):
        pytest.skip(f"there is no device {device}")
    return tenon.compile(model.SerializeToString(), device, flags).main


def results(main, given):
    values = main(**given)
    return [np.asarray(value) for value in (values if isinstance(values, tuple) else [values])]


def assert_agree(model, given, actual, expected, steps=0):
    """Floats agree to within their rounding in a short sum, and integers to within `steps`."""
    for output, got, want in zip(model.graph.output, actual, expected, strict=True):
        place = f"{output.name} of { ({name: value.shape for name, value in given.items()}) }"
        assert (got.shape, got.dtype) == (want.shape, want.dtype), place
        if want.dtype.kind == "f":
            error = 4e-3 if want.dtype == np.float16 else 2e-5
            scale = np.abs(want[np.isfinite(want)]).max(initial=1)
            np.testing.assert_allclose(got, want, error, error * scale, err_msg=place)
        elif steps:
            np.testing.assert_allclose(got.astype(int), want.astype(int), 0, steps, err_msg=place)
        else:
            np.testing.assert_array_equal(got, want, err_msg=place)


class Case:
    """A model that one module must get right for each of several sizes.

    `least` is the least size at which the model is valid, and at which ONNX Runtime takes it. `sizes` replaces the
    usual ones. `by_reference` is for ops that only ONNX's reference has. Other keywords are weights, or functions
    that make an input's elements.
    """

    def __init__(self, inputs, body, *, opset=21, least=0, sizes=None, steps=0, by_reference=False, **values):
        self.makers = {name: value for name, value in values.items() if callable(value)}
        others = {name: value for name, value in values.items() if not callable(value)}
        self.model = lambda: parse(inputs, body, opset, **others)
        usual = PLAIN_SIZES + SIZES_OF_ONE + EMPTY_SIZES
        self.sizes = sizes or [values for values in usual if min(values) >= least]
        self.steps, self.by_reference = steps, by_reference

    def check(self, device="local-task", model=None, reference=None):
        model = model or self.model()
        reference = reference or (ReferenceEvaluator(model) if self.by_reference else session(model))
        main = compiled(model, device)
        for values in self.sizes:
            given = arguments(model, values, **self.makers)
            expected = [np.asarray(value) for value in reference.run(None, given)]
            assert_agree(model, given, results(main, given), expected, self.steps)
