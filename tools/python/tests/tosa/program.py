"""One use of an op with its expected results, the programs that hold it, and the comparison."""

from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

ELEMENTS = {
    "i1": np.bool_,
    "i4": ml_dtypes.int4,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
}

FORMS = {
    "arguments": "Every operand is an argument, zero points and shifts too. The results' shapes are left to be inferred.",
    "constants": "Every operand is a constant.",
    "weights": "The first operand is an argument, and the others are constants.",
    "batch": "The same, and the first size of that argument and of the results is dynamic.",
    "dynamic": "Every operand but the `Fixed` ones is an argument whose sizes are all dynamic.",
}


@dataclass
class Fixed:
    """An operand, such as a zero point, whose sizes must be static."""

    array: np.ndarray


@dataclass
class Known:
    """An operand that is a constant in every form, such as one of 48 bits, which no signature can hold."""

    array: np.ndarray
    # Where NumPy has no type for it.
    element: str | None = None


@dataclass
class Case:
    op: str
    # Arrays, the two classes above, and lists of numbers for `!tosa.shape`s. The first may come again.
    operands: list
    # The results' element type, and their values before they are rounded or wrapped to it.
    element: str
    expected: np.ndarray | list
    attributes: dict = field(default_factory=dict)
    # A float may be off by so many units in its last place, and by `slack` more.
    ulps: float = 0
    slack: np.ndarray | float = 0
    any_sign_of_zero: bool = False

    def results(self):
        return [np.asarray(x) for x in (self.expected if isinstance(self.expected, list) else [self.expected])]


def element_of(array):
    return next(name for name, dtype in ELEMENTS.items() if array.dtype == dtype)


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def stated_shape(array, form):
    dynamic_dims = {"batch": 1, "dynamic": array.ndim}.get(form, 0)
    return ["?" if dim < dynamic_dims else size for dim, size in enumerate(array.shape)]


def literal(array):
    if array.dtype.kind in "biu" or array.dtype == ml_dtypes.int4:
        return str(array.tolist()).lower()
    return f'"0x{array.tobytes().hex()}"'


def attribute(value):
    if isinstance(value, list | tuple):
        return f"array<i64: {', '.join(map(str, value))}>"
    return str(value).lower() if isinstance(value, bool) else value


def function(name, case, form):
    """The text of a function that applies the op, and the arguments to call it with."""
    parameters, arguments, lines, names, types = [], [], [], [], []
    for position, operand in enumerate(case.operands):
        if position > 0 and operand is case.operands[0]:
            names.append(names[0])
            types.append(types[0])
            continue
        names.append(value := f"%x{position}")
        if isinstance(operand, list):
            types.append(f"!tosa.shape<{len(operand)}>")
            numbers = f"dense<{operand or ''}> : tensor<{len(operand)}xindex>"
            lines.append(f"{value} = tosa.const_shape {{values = {numbers}}} : () -> {types[-1]}")
            continue
        array = operand.array if isinstance(operand, Fixed | Known) else np.asarray(operand)
        is_weight = form in ("weights", "batch") and position > 0
        is_constant = form == "constants" or is_weight or isinstance(operand, Known)
        shape = array.shape if is_constant or isinstance(operand, Fixed) else stated_shape(array, form)
        element = getattr(operand, "element", None) or element_of(array)
        types.append(tensor(shape, element))
        if is_constant:
            lines.append(
                f'{value} = "tosa.const"() {{values = dense<{literal(array)}> : {types[-1]}}} : () -> {types[-1]}'
            )
        else:
            parameters.append(f"{value}: {types[-1]}")
            arguments.append(array)

    # MLIR's verifier wants a rank from these.
    is_inferred = form == "arguments" and case.op not in ("equal", "apply_scale")
    shapes = ["*" if is_inferred else stated_shape(x, form) for x in case.results()]
    stated = [tensor(shape, case.element) for shape in shapes]
    operands = ", ".join(names)
    attributes = ", ".join(f"{key} = {attribute(value)}" for key, value in case.attributes.items())
    lines.append(
        f'%y:{len(stated)} = "tosa.{case.op}"({operands}) {{{attributes}}} : ({", ".join(types)}) -> ({", ".join(stated)})'
    )
    results, returned = [f"%y#{position}" for position in range(len(stated))], stated
    if case.element == "i48":
        results, returned = ["%wide"], [tensor(shapes[0], "i64")]
        lines.append(f"%wide = tosa.cast %y#0 : ({stated[0]}) -> {returned[0]}")
    lines.append(f"return {', '.join(results)} : {', '.join(returned)}")
    body = "".join(f"  {line}\n" for line in lines)
    return f"func.func @{name}({', '.join(parameters)}) -> ({', '.join(returned)}) {{\n{body}}}\n", arguments


def wrong_elements(case, got, exact):
    """Where `got` is not what the specification allows."""
    rounded = exact.astype(got.dtype)
    if not case.element.startswith(("f", "bf")):
        return got != rounded
    limits = ml_dtypes.finfo(got.dtype)
    got, exact, rounded = got.astype(np.float64), exact.astype(np.float64), rounded.astype(np.float64)
    is_right = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    if case.ulps:
        ulp = np.exp2(np.floor(np.log2(np.maximum(abs(exact), float(limits.smallest_normal)))) - limits.nmant)
        is_right |= np.isfinite(exact) & (abs(got - exact) <= case.ulps * ulp + case.slack)
    if not case.any_sign_of_zero:
        is_right &= (exact != 0) | (got != 0) | (np.signbit(got) == np.signbit(exact))
    return ~is_right


def mismatch(case, results):
    """A description of the first wrong result, if there is one."""
    dtype = ELEMENTS["i64" if case.element == "i48" else case.element]
    for got, exact in zip(results if isinstance(results, tuple) else [results], case.results(), strict=True):
        if (got.shape, got.dtype) != (exact.shape, dtype):
            return f"gives a {got.shape} of {got.dtype}, and not a {exact.shape} of {case.element}"
        if len(wrong := np.argwhere(wrong_elements(case, got, exact))):
            at = tuple(wrong[0].tolist())
            return f"gives {got[at]} at {at}, and not {exact[at]}; {len(wrong)} of {got.size} are wrong"
    return None
