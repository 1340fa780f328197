"""Uses of every TOSA op, in families. Each family draws its data from the generator that it is given.

The data holds infinities, NaN, both zeros and the ends of each range wherever the specification defines the result.
Integers that overflow wrap around, as `docs/using/tosa.md` says.
"""

import itertools
import math

import ml_dtypes
import numpy as np

from . import reference
from .program import ELEMENTS, Case, Fixed, Known
from .reference import wide

FLOATS = ["f32", "f16", "bf16"]
SMALL_FLOATS = ["f8E4M3FN", "f8E5M2"]
INTEGERS = ["i8", "i16", "i32"]
NAN_MODES = ["PROPAGATE", "IGNORE"]

# What `docs/numerics.md` states for the least accurate of TOSA's functions, rounded up.
FUNCTION_ULPS = 3
# The error of a sum in `f32`, as a share of the sum of its terms' magnitudes.
SUM_ERROR = 1e-6


def is_float(element):
    return element.startswith(("f", "bf"))


def edges(element):
    """The values that most often go wrong."""
    dtype = ELEMENTS[element]
    if element == "i1":
        return np.array([False, True])
    if not is_float(element):
        limits = ml_dtypes.iinfo(dtype)
        numbers = {limits.min, limits.min + 1, limits.max - 1, limits.max, 0, 1, 2, max(-1, limits.min)}
        return np.array(sorted(numbers)).astype(dtype)
    limits = ml_dtypes.finfo(dtype)
    positive = [0.0, float(limits.smallest_subnormal), 0.5, 1.0, 2.5, float(limits.max), np.inf]
    numbers = np.array([*positive, *np.negative(positive), np.nan]).astype(dtype)
    # The bits just above infinity are a signalling NaN.
    signalling = (numbers[6:7].view(f"u{numbers.itemsize}") + (limits.bits > 8)).view(dtype)
    return np.concatenate([numbers, signalling])


def ordinary(rng, element, *shape):
    """Integers from all of their range, or floats of moderate size."""
    if element == "i1":
        return rng.random(shape) < 0.5
    if is_float(element):
        return (3 * rng.standard_normal(shape)).astype(ELEMENTS[element])
    limits = ml_dtypes.iinfo(ELEMENTS[element])
    return rng.integers(limits.min, limits.max, shape, endpoint=True).astype(ELEMENTS[element])


def mixed(rng, element, *shape, share=0.3):
    """Ordinary values, of which a share are edges."""
    data = ordinary(rng, element, *shape)
    chosen = rng.random(shape) < share
    data[chosen] = rng.choice(edges(element), chosen.sum())
    return data


def line(rng, element):
    """Every edge, and ordinary values up to a length that is no multiple of a vector's."""
    return np.concatenate([edges(element), ordinary(rng, element, 37 - len(edges(element)))])


def pair(rng, element):
    """A column and a row, which broadcast to every pair of edges."""
    return line(rng, element)[:19, None], line(rng, element)[None, :]


def one(number, element):
    return Fixed(np.array([number]).astype(ELEMENTS[element]))


def zero_point(rng, element):
    """Only `i8` may have one."""
    return one(rng.choice([-128, 127, -5, 3]) if element == "i8" else 0, element)


def nan_modes(elements):
    """Pairs of an element and a mode, with the attribute that says it."""
    for element in elements:
        for mode in NAN_MODES if is_float(element) else NAN_MODES[:1]:
            yield element, mode, {"nan_mode": f"#tosa.nan_mode<{mode}>"}


def summed(op, operands, element, compute, terms, attributes):
    """The case of an op that `compute`s sums from `terms`, and is linear in each of them."""
    case = Case(op, operands, element, compute(*terms), attributes)
    if is_float(element):
        case.ulps, case.slack, case.any_sign_of_zero = 0.5, SUM_ERROR * compute(*map(abs, terms)), True
    return case


def summable(rng, element, *shape):
    """Terms of a sum: integers with their edges, or floats with an infinity and a NaN, but none that overflows."""
    if not is_float(element):
        return mixed(rng, element, *shape)
    data = ordinary(rng, element, *shape)
    if data.size > 16:
        data.flat[[0, 1, -1]] = np.array([np.inf, -0.0, np.nan]).astype(data.dtype)
    return data


def float_functions(rng):
    exact = {"abs": abs, "ceil": np.ceil, "floor": np.floor, "reciprocal": np.reciprocal}
    approximate = {
        "cos": np.cos,
        "erf": np.vectorize(math.erf),
        "exp": np.exp,
        "log": np.log,
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "sin": np.sin,
        "tanh": np.tanh,
    }
    for element in [*FLOATS, "f64"]:
        x, ulps = line(rng, element), FUNCTION_ULPS if element in ("f32", "f64") else 1
        for op, function in exact.items():
            yield Case(op, [x], element, function(wide(x)))
        for op, function in approximate.items():
            yield Case(op, [x], element, function(wide(x)), ulps=ulps)
        yield Case("negate", [x, one(0, element), one(0, element)], element, -wide(x))
        x, y = pair(rng, element)
        # IEEE 754 makes NaN of a signalling NaN to the power of 0, and of 1 to the power of one.
        x, y = (np.where(np.isnan(wide(z)), np.nan, wide(z)).astype(z.dtype) for z in (x, y))
        yield Case("pow", [x, y], element, wide(x) ** wide(y), ulps=ulps)


def arithmetic(rng):
    for element in [*FLOATS, "f64", "i32", "i64"]:
        x, y = pair(rng, element)
        yield Case("add", [x, y], element, wide(x) + wide(y))
        yield Case("sub", [x, y], element, wide(x) - wide(y))
        yield Case("mul", [x, y, one(0, "i8")], element, wide(x) * wide(y))
        for op, compare in [("equal", np.equal), ("greater", np.greater), ("greater_equal", np.greater_equal)]:
            yield Case(op, [x, y], "i1", compare(wide(x), wide(y)))
    for element in ["i8", "i16"]:
        x, y = pair(rng, element)
        yield Case("mul", [x, y, one(0, "i8")], "i32", wide(x) * wide(y))
    x, y = pair(rng, "i32")
    for shift in [1, 31, 32, 63]:
        product = (x.astype(object) * y.astype(object) + 2 ** (shift - 1)) >> shift
        yield Case("mul", [x, y, one(shift, "i8")], "i32", product.astype(np.int64))
    for numerators, divisors in [(x, y[y != -1][None]), (x[x > -(2**31)][:, None], y)]:
        divisors = divisors[divisors != 0][None]
        yield Case("intdiv", [numerators, divisors], "i32", np.trunc(wide(numerators) / wide(divisors)).astype(int))
    yield Case("abs", [y], "i32", abs(wide(y)))
    for element in ["i8", *INTEGERS]:
        x, before, after = line(rng, element), zero_point(rng, element), zero_point(rng, element)
        negated = wide(after.array) - (wide(x) - wide(before.array))
        yield Case("negate", [x, before, after], element, reference.saturate(negated, x.dtype))


def identities(rng):
    """Operands that invite a shortcut: a zero, a one, the same tensor twice, a repeated number, a tie."""
    x, integers = line(rng, "f32"), line(rng, "i32")
    for number in [0.0, -0.0, 1.0]:
        y = np.full(1, number, np.float32)
        yield Case("add", [x, Known(y)], "f32", wide(x) + number)
        yield Case("sub", [x, Known(y)], "f32", wide(x) - number)
        yield Case("sub", [Known(y), x], "f32", number - wide(x))
        yield Case("mul", [x, Known(y), one(0, "i8")], "f32", wide(x) * number)
    for number, shift in [(1, 1), (4, 2), (-1, 0)]:
        y = np.full(1, number, np.int32)
        yield Case("mul", [integers, Known(y), one(shift, "i8")], "i32", reference.scale(integers, y, np.array(shift)))
    for element, number, result in [("i1", True, "f32"), ("i1", True, "i32"), ("f32", 2.5, "i8"), ("f32", 1e9, "i16")]:
        repeated = np.full(3, number, ELEMENTS[element])
        yield Case("cast", [repeated], result, reference.cast(repeated, ELEMENTS[result]))
    for element in ["f32", "f64"]:
        yield Case("cast", [np.array([0.5, 1.5, 2.5, -3.5], ELEMENTS[element])], "i32", np.array([0, 2, 2, -4]))
    for element, number in [("i32", 256), ("f32", 0.25), ("f32", np.nan)]:
        yield Case("cast", [np.full(3, number, ELEMENTS[element])], "i1", np.full(3, True))
    nans, lowest = np.full(3, np.nan, np.float32), np.full((1, 2, 2, 1), -np.inf, np.float32)
    yield Case("equal", [nans, nans], "i1", np.full(3, False))
    yield Case("equal", [x, x], "i1", ~np.isnan(x))
    yield Case("sub", [x, x], "f32", wide(x) - wide(x))
    yield Case("reduce_max", [lowest], "f32", lowest[:, :1], {"axis": "1 : i32"})
    yield Case("reduce_min", [-lowest], "f32", -lowest[:, :1], {"axis": "1 : i32"})
    yield Case("max_pool2d", [lowest], "f32", lowest[:, :1, :1], {"kernel": [2, 2], "pad": [0] * 4, "stride": [1, 1]})
    bounds = {"min_val": "0xFF800000 : f32", "max_val": "0x7F800000 : f32", "nan_mode": "#tosa.nan_mode<IGNORE>"}
    yield Case("clamp", [x], "f32", np.fmax(wide(x) + 0, -np.inf), bounds, any_sign_of_zero=True)


def broadcasts(rng):
    for shapes in [[(), ()], [(2, 3, 9), (2, 3, 9)], [(2, 1, 9), (1, 3, 1)], [(1, 1, 1), (2, 3, 9)]]:
        x, y = (ordinary(rng, "f32", *shape) for shape in shapes)
        yield Case("sub", [np.asarray(x), np.asarray(y)], "f32", wide(x) - wide(y))
    for element in ["i1", "i8", "i32", "f32", "bf16"]:
        condition, (x, y) = ordinary(rng, "i1", 2, 1, 37), (z[None] for z in pair(rng, element))
        yield Case("select", [condition, x, y], element, np.where(condition, x, y))


def bits(rng):
    for element in INTEGERS:
        x, y = pair(rng, element)
        for op, function in [("and", np.bitwise_and), ("or", np.bitwise_or), ("xor", np.bitwise_xor)]:
            yield Case(f"bitwise_{op}", [x, y], element, function(x, y))
        yield Case("bitwise_not", [y], element, ~y)
        yield Case("clz", [y], element, reference.leading_zeros(y))
        amounts = np.arange(8 * x.itemsize, dtype=x.dtype)[None]
        yield Case("logical_left_shift", [x, amounts], element, wide(x) << amounts)
        yield Case("logical_right_shift", [x, amounts], element, wide(x.view(f"u{x.itemsize}")) >> amounts)
        for rounds in [False, True]:
            shifted = reference.arithmetic_right_shift(x, amounts, rounds)
            yield Case("arithmetic_right_shift", [x, amounts], element, shifted, {"round": rounds})
    x, y = pair(rng, "i1")
    for op, function in [("and", np.logical_and), ("or", np.logical_or), ("xor", np.logical_xor)]:
        yield Case(f"logical_{op}", [x, y], "i1", function(x, y))
    yield Case("logical_not", [y], "i1", ~y)


def quiet(x):
    """`x`, wide and with no signalling NaN, which NumPy's `fmax` does not always ignore."""
    return np.where(np.isnan(wide(x)), np.nan, wide(x)) if wide(x).dtype.kind == "f" else wide(x)


def extremes(rng):
    for element, mode, attributes in nan_modes([*FLOATS, "i8", "i32"]):
        (x, y), greater, lesser = pair(rng, element), reference.maximum(mode), reference.minimum(mode)
        yield Case("maximum", [x, y], element, greater(quiet(x), quiet(y)), attributes, any_sign_of_zero=True)
        yield Case("minimum", [x, y], element, lesser(quiet(x), quiet(y)), attributes, any_sign_of_zero=True)
        low, high = (-1.5, 6.0) if is_float(element) else (-100, 127)
        bounds = {"min_val": f"{low} : {element}", "max_val": f"{high} : {element}", **attributes}
        yield Case("clamp", [y], element, lesser(greater(quiet(y), low), high), bounds, any_sign_of_zero=True)


def casts(rng):
    pairs = [
        *itertools.permutations(["i1", *INTEGERS], 2),
        *itertools.product(["i1", *INTEGERS], FLOATS),
        *itertools.product(FLOATS, ["i1", *INTEGERS]),
        *itertools.permutations(FLOATS, 2),
        *itertools.product(["f32", "f16"], SMALL_FLOATS),
        *itertools.product(SMALL_FLOATS, ["f32", "bf16"]),
        *[("f32", "i64"), ("i64", "f32"), ("f64", "i32"), ("i32", "i64")],
        *[("ui8", "f32"), ("ui8", "i32"), ("ui32", "f32"), ("i8", "ui16"), ("f32", "ui8"), ("f32", "ui32")],
    ]
    for source, element in pairs:
        x = line(rng, source)
        if is_float(source):
            near_ends = [
                1.5,
                -0.5,
                127.5,
                -128.5,
                255.5,
                32767.5,
                -32768.5,
                2.0**31,
                -(2.0**31),
                2.0**31 - 128,
                464,
                465,
            ]
            x = np.concatenate([x, np.array(near_ends).astype(x.dtype)])
            # The specification leaves open which integer a NaN becomes.
            x = x if is_float(element) or element == "i1" else x[~np.isnan(wide(x))]
        # NumPy rounds twice on the way from a wide integer to a narrow float.
        ulps = 0.5 if source in ("i32", "i64") else 0
        yield Case("cast", [x], element, reference.cast(x, ELEMENTS[element]), ulps=ulps)


def rescale(rng, source, element, rounding, multiplier_type, channels):
    """Its shifts keep every scaled value within 32 bits, as the specification requires."""
    x = mixed(rng, "i32" if source == "i48" else source, 9, 11)
    x = wide(x) << 16 if source == "i48" else x
    zeros = {"i8": rng.choice([-128, 127, 3]), "ui8": rng.choice([0, 128, 255]), "ui16": 32768}
    before, after = one(zeros.get(source, 0), "i64" if source == "i48" else source), one(zeros.get(element, 0), element)
    multiplier_bits = int(multiplier_type[1:]) - 1
    multipliers = rng.integers(2 ** (multiplier_bits - 1), 2**multiplier_bits, channels)
    multipliers[-1] = 2**multiplier_bits - 1
    narrowing = int(source.lstrip("ui")) - int(element.lstrip("ui"))
    shifts = multiplier_bits + max(narrowing, -8) + rng.integers(1 if element == "i32" else -1, 5, channels)
    scaled = reference.scale(wide(x) - wide(before.array), multipliers, shifts, rounding == "DOUBLE_ROUND")
    scaling = [multipliers.astype(ELEMENTS[multiplier_type]), shifts.astype(np.int8)]
    operands = [x, *(scaling if channels > 1 else map(Fixed, scaling)), before, after]
    if source == "i48":
        operands[0], operands[3] = Known(x, "i48"), Known(before.array, "i48")
    attributes = {
        "scale32": multiplier_type == "i32",
        "rounding_mode": f"#tosa.rounding_mode<{rounding}>",
        "per_channel": channels > 1,
        "input_unsigned": source.startswith("u"),
        "output_unsigned": element.startswith("u"),
    }
    return Case("rescale", operands, element, reference.saturate(scaled + after.array, ELEMENTS[element]), attributes)


def fixed_point(rng):
    unsigned = [("ui8", "i8"), ("i8", "ui8"), ("ui8", "i16"), ("ui16", "i16"), ("i16", "ui16")]
    for source, element in [*itertools.product(INTEGERS, INTEGERS), *unsigned]:
        yield rescale(rng, source, element, "SINGLE_ROUND", "i32", rng.choice([1, 11]).item())
    for element in INTEGERS:
        yield rescale(rng, "i32", element, "DOUBLE_ROUND", "i32", 11)
        yield rescale(rng, "i16", element, "SINGLE_ROUND", "i16", 11)
        yield rescale(rng, "i48", element, "SINGLE_ROUND", "i16", 1)
    yield rescale(rng, "i32", "i8", "INEXACT_ROUND", "i32", 1)

    for rounding in ["SINGLE_ROUND", "DOUBLE_ROUND"]:
        # The two differ where the first rounding makes a tie.
        x = np.concatenate([edges("i32"), np.arange(-30, 31, dtype=np.int32)])
        multipliers, shifts = np.full(x.shape, 2**30, np.int32), rng.choice([31, 32, 33, 62], x.shape).astype(np.int8)
        scaled = reference.scale(x, multipliers, shifts, rounding == "DOUBLE_ROUND")
        yield Case(
            "apply_scale",
            [x, multipliers, shifts],
            "i32",
            scaled,
            {"rounding_mode": f"#tosa.rounding_mode<{rounding}>"},
        )

    x, entries = np.arange(-128, 128, dtype=np.int8), mixed(rng, "i8", 256)
    yield Case("table", [x, entries], "i8", reference.table(x, entries))
    x, entries = line(rng, "i16"), mixed(rng, "i16", 513)
    yield Case("table", [x, entries], "i32", reference.table(x, entries))


def with_uniform_lines(x, element, axis):
    """`x`, with lines that repeat one edge, and for floats lines of only NaN and one infinity."""
    lines = np.moveaxis(x, axis, -1)
    special = edges(element)
    for place, number in zip(np.ndindex(*lines.shape[:-1]), special, strict=False):
        lines[place] = number
    if is_float(element):
        for place, infinity in [((-1, -1), -np.inf), ((-1, -2), np.inf)]:
            lines[place] = np.array(infinity).astype(x.dtype)
            lines[place][0] = np.array(np.nan).astype(x.dtype)
    return x


def reductions(rng):
    for element, mode, attributes in nan_modes([*FLOATS, "f8E4M3FN", *INTEGERS]):
        axis = rng.integers(3).item()
        x = with_uniform_lines(mixed(rng, element, 5, 6, 19, share=0.2), element, axis)
        attributes = {"axis": f"{axis} : i32", **attributes}
        yield Case("argmax", [x], "i32", reference.argmax(x, axis, mode), attributes)
        for op, extreme in [("reduce_max", reference.maximum(mode)), ("reduce_min", reference.minimum(mode))]:
            yield Case(
                op, [x], element, extreme.reduce(quiet(x), axis, keepdims=True), attributes, any_sign_of_zero=True
            )
    yield Case("argmax", [np.array([1, 7, 7], np.int8)], "i32", np.array(1), {"axis": "0 : i32"})

    for element, axis in zip([*FLOATS, "f32", "i32"], [2, 2, 1, 0, 2], strict=True):
        x, attributes = summable(rng, element, 3, 5, 70), {"axis": f"{axis} : i32"}
        yield summed("reduce_sum", [x], element, lambda x, axis=axis: x.sum(axis, keepdims=True), [wide(x)], attributes)
        if is_float(element):
            x = summable(rng, element, 3, 5, 4)
            # Each product of `f32` may be off by half a unit.
            ulps = x.shape[axis] if element == "f32" else 1
            yield Case("reduce_product", [x], element, wide(x).prod(axis, keepdims=True), attributes, ulps=ulps)
    for axis in [0, 1]:
        x, attributes = rng.random((19, 21)) < 0.05, {"axis": f"{axis} : i32"}
        yield Case("reduce_any", [x], "i1", x.any(axis, keepdims=True), attributes)
        yield Case("reduce_all", [~x], "i1", (~x).all(axis, keepdims=True), attributes)


# The input's, the weights', the result's and the accumulator's.
PRODUCT_TYPES = [
    ("f32", "f32", "f32", "f32"),
    ("i8", "i8", "i32", "i32"),
    ("f16", "f16", "f16", "f16"),
    ("bf16", "bf16", "bf16", "f32"),
    ("i8", "i4", "i32", "i32"),
    ("i16", "i8", "i48", "i48"),
    ("f8E5M2", "f8E5M2", "f16", "f16"),
]


def centered(x, zero):
    return wide(x) - wide(zero.array)


def matmuls(rng):
    types = [
        *((name, name) for name in FLOATS),
        ("f16", "f32"),
        ("i8", "i32"),
        ("i16", "i48"),
        ("f8E4M3FN", "f16"),
        ("i8", "f32"),
    ]
    for (source, element), (rows, depth, columns) in [
        *((each, (5, 6, 19)) for each in types),
        (("i8", "i32"), (1, 1, 1)),
    ]:
        x, y = summable(rng, source, 2, rows, depth), summable(rng, source, 2, depth, columns)
        zeros = [zero_point(rng, source), zero_point(rng, source)]
        terms = [centered(x, zeros[0]), centered(y, zeros[1])]
        yield summed("matmul", [x, y, *zeros], element, lambda x, y: (x[..., None] * y[:, None]).sum(2), terms, {})


def convolution(rng, op, types, input_shape, weight_shape, bias_size, **geometry):
    """The weights are finite, since the specification leaves open whether they meet the padding."""
    source, weight_type, element, accumulator = types
    x = summable(rng, source, *input_shape)
    weights = (ordinary if is_float(weight_type) else mixed)(rng, weight_type, *weight_shape)
    bias = (
        ordinary(rng, element, bias_size) if is_float(element) else rng.integers(-(2**30), 2**30, bias_size, np.int32)
    )
    zeros = [zero_point(rng, source), zero_point(rng, weight_type)]
    compute = {
        "depthwise_conv2d": reference.depthwise_convolution,
        "transpose_conv2d": reference.transposed_convolution,
    }.get(op, reference.convolution)
    operands = [x, weights, Known(bias, "i48") if element == "i48" else bias, *zeros]
    terms = [centered(x, zeros[0]), centered(weights, zeros[1]), wide(bias)]
    attributes = {"acc_type": accumulator, **geometry}
    return summed(op, operands, element, lambda *terms: compute(*terms, **geometry), terms, attributes)


def window(rng, taps):
    """Random attributes for a window, and the sizes of an image that it crosses in whole steps."""
    stride, dilation = rng.integers(1, 4, len(taps)), rng.integers(1, 3, len(taps))
    pad = rng.integers(0, 3, 2 * len(taps))
    sizes = (np.array(taps) - 1) * dilation + 1 - pad[::2] - pad[1::2] + stride * rng.integers(1, 4, len(taps))
    while (sizes < 1).any():
        sizes += stride * (sizes < 1)
    return sizes.tolist(), {"pad": pad.tolist(), "stride": stride.tolist(), "dilation": dilation.tolist()}


def convolutions(rng):
    for types, bias_size in zip(PRODUCT_TYPES, itertools.cycle([9, 9, 1])):
        image, geometry = window(rng, (3, 2))
        yield convolution(rng, "conv2d", types, (2, *image, 4), (9, 3, 2, 4), bias_size, **geometry)
    for types in PRODUCT_TYPES[:2]:
        image, geometry = window(rng, (2, 1, 2))
        yield convolution(rng, "conv3d", types, (1, *image, 3), (5, 2, 1, 2, 3), 5, **geometry)
        one_tap = {"pad": [1, 0, 2, 1], "stride": [1, 1], "dilation": [1, 1]}
        yield convolution(rng, "conv2d", types, (1, 3, 2, 6), (5, 1, 1, 6), 5, **one_tap)


def depthwise_convolutions(rng):
    for types, multiplier in zip([*PRODUCT_TYPES[:2], *PRODUCT_TYPES], itertools.cycle([1, 1, 2, 3, 1])):
        image, geometry = window(rng, (2, 3))
        yield convolution(
            rng, "depthwise_conv2d", types, (2, *image, 9), (2, 3, 9, multiplier), 9 * multiplier, **geometry
        )
    for types, multiplier in itertools.product(PRODUCT_TYPES[:2], [1, 2]):
        one_tap = {"pad": [1, 0, 2, 1], "stride": [1, 1], "dilation": [1, 1]}
        yield convolution(rng, "depthwise_conv2d", types, (1, 3, 2, 3), (1, 1, 3, multiplier), 1, **one_tap)


def transposed_convolutions(rng):
    geometries = [([1, 1], [0, 0, 0, 0]), ([2, 2], [0, 0, 0, 0]), ([2, 3], [-2, 1, 2, -1])]
    drawn = [(rng.integers(1, 4, 2).tolist(), rng.integers(-1, 3, 4).tolist()) for _ in PRODUCT_TYPES[2:]]
    for types, (stride, out_pad) in [
        *itertools.product(PRODUCT_TYPES[:2], geometries),
        *zip(PRODUCT_TYPES[2:], drawn, strict=True),
    ]:
        yield convolution(rng, "transpose_conv2d", types, (2, 3, 4, 2), (5, 3, 2, 2), 5, out_pad=out_pad, stride=stride)


def pools(rng):
    padded = {"kernel": [3, 3], "pad": [1, 2, 0, 1], "stride": [2, 1]}
    geometries = itertools.cycle([padded, {"kernel": [2, 3], "pad": [0, 0, 0, 0], "stride": [2, 2]}, padded])
    for (element, mode, attributes), geometry in zip(
        nan_modes([*FLOATS, *SMALL_FLOATS, "i8", "i16"]), geometries, strict=False
    ):
        x = mixed(rng, element, 2, 6, 7, 9, share=0.2)
        special = edges(element)
        x[0, :, :, 0], x[0, :, :, 1] = special[[-3, -2] if is_float(element) else [0, -1]]
        maxima = reference.pool(quiet(x), reference.maximum(mode).reduce, **geometry)
        yield Case("max_pool2d", [x], element, maxima, {**geometry, **attributes}, any_sign_of_zero=True)

    whole_image = {"kernel": [6, 7], "pad": [0, 0, 0, 0], "stride": [1, 1]}
    one_tap = {"kernel": [1, 1], "pad": [0, 0, 0, 0], "stride": [1, 1]}
    uses = [
        *itertools.product(["f32", "i8"], [whole_image, one_tap]),
        *((name, padded) for name in [*FLOATS, "f8E5M2", "i8", "i16"]),
    ]
    for element, geometry in uses:
        x, zeros = summable(rng, element, 2, 6, 7, 9), [zero_point(rng, element), zero_point(rng, element)]
        accumulator = "f16" if element in SMALL_FLOATS else "f32" if is_float(element) else "i32"
        attributes = {"acc_type": accumulator, **geometry}
        if is_float(element):

            def mean(x, geometry=geometry):
                return reference.pool(x, lambda pixels: pixels.mean(0), **geometry)

            yield summed("avg_pool2d", [x, *zeros], element, mean, [wide(x)], attributes)
        else:
            means = reference.pool(centered(x, zeros[0]), reference.integer_mean, **geometry)
            yield Case(
                "avg_pool2d", [x, *zeros], element, reference.saturate(means + zeros[1].array, x.dtype), attributes
            )


def resizes(rng):
    # The image, the scale, the offset and the border.
    geometries = [
        ((3, 4), [4, 2, 4, 2], [-1, -1], [1, 1]),
        ((7, 4), [2, 3, 7, 3], [1, 0], [-2, 3]),
        ((1, 1), [4, 2, 6, 2], [-1, -2], [1, 2]),
        ((1, 3), [2, 1, 2048, 1024], [-2, 0], [1, 0]),
    ]
    types = [("f32", "f32"), ("i8", "i32")]
    uses = [
        *itertools.product(types, geometries),
        *zip([("f16", "f16"), ("bf16", "bf16"), ("i16", "i48")], geometries, strict=False),
    ]
    for (source, element), (image, *geometry) in uses:
        attributes = {"mode": "#tosa.resize_mode<NEAREST_NEIGHBOR>"}
        x = mixed(rng, source, 2, *image, 3)
        yield Case("resize", [x, *geometry], source, reference.resize(x, *geometry, "NEAREST_NEIGHBOR"), attributes)

        def bilinear(x, geometry=geometry):
            return reference.resize(x, *geometry, "BILINEAR")

        x = summable(rng, source, 2, *image, 3)
        yield summed("resize", [x, *geometry], element, bilinear, [wide(x)], {"mode": "#tosa.resize_mode<BILINEAR>"})


def fourier_transforms(rng):
    for shape in [(2, 4, 8), (1, 1, 1), (2, 8, 1)]:
        real, imaginary = ordinary(rng, "f32", *shape), ordinary(rng, "f32", *shape)
        slack = SUM_ERROR * (abs(real) + abs(imaginary)).sum((1, 2), keepdims=True)
        accuracy = {"ulps": 0.5, "slack": slack, "any_sign_of_zero": True}
        for inverse in [False, True]:
            spectrum = reference.fourier(wide(real) + 1j * wide(imaginary), inverse)
            yield Case(
                "fft2d", [real, imaginary], "f32", [spectrum.real, spectrum.imag], {"inverse": inverse}, **accuracy
            )
        spectrum = reference.fourier(wide(real))[..., : shape[2] // 2 + 1]
        yield Case("rfft2d", [real], "f32", [spectrum.real, spectrum.imag], **accuracy)


def layouts(rng):
    for element in ["f32", "i8", "i1", "bf16"]:
        x, other, fill = mixed(rng, element, 2, 3, 5), mixed(rng, element, 2, 4, 5), edges(element)[-1:]
        yield Case("concat", [x, other, x], element, np.concatenate([x, other, x], 1), {"axis": "1 : i32"})
        yield Case("identity", [x], element, x)
        padded = np.full((3, 5, 10), fill[0])
        padded[1:, :3, 2:7] = x
        yield Case("pad", [x, [1, 0, 0, 2, 2, 3], Fixed(fill)], element, padded)
        yield Case("reshape", [x, [5, -1, 2]], element, x.reshape(5, 3, 2))
        axis = rng.integers(3).item()
        yield Case("reverse", [x], element, np.flip(x, axis), {"axis": f"{axis} : i32"})
        yield Case("slice", [x, [1, 0, 2], [1, 3, 2]], element, x[1:, :, 2:4])
        yield Case("tile", [x, [2, 1, 3]], element, np.tile(x, (2, 1, 3)))
        yield Case("transpose", [x], element, x.transpose(2, 0, 1), {"perms": "array<i32: 2, 0, 1>"})
    x = mixed(rng, "f32", 2, 3, 5)
    yield Case("reshape", [x, [6, 5]], "f32", x.reshape(6, 5))
    yield Case("reshape", [x[:1, :1, :1], []], "f32", x[0, 0, 0])
    yield Case("slice", [x, [0, 1, 2], [-1, -1, 2]], "f32", x[:, 1:, 2:4])
    yield Case("concat", [x] * 6, "f32", np.concatenate([x] * 6, 2), {"axis": "2 : i32"})


def indexing(rng):
    for element, index_type in [("f32", np.int32), ("i8", np.int32), ("f16", np.int64)]:
        values, updates = mixed(rng, element, 2, 7, 9), mixed(rng, element, 2, 4, 9)
        indices = np.array([[6, 0, 3, 2], rng.permutation(7)[:4]], index_type)
        yield Case("gather", [values, indices], element, np.take_along_axis(values, indices[..., None], 1))
        yield Case("scatter", [values, indices, updates], element, reference.scatter(values, indices, updates))


FAMILIES = [
    float_functions,
    arithmetic,
    identities,
    broadcasts,
    bits,
    extremes,
    casts,
    fixed_point,
    reductions,
    matmuls,
    convolutions,
    depthwise_convolutions,
    transposed_convolutions,
    pools,
    resizes,
    fourier_transforms,
    layouts,
    indexing,
]
