"""The ops of linalg and tensor, with static and with dynamic sizes, against plain loops."""

import itertools
import math
import operator
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from program import Number, Program, options, tensor

Index = tuple[int, ...]
# Hidden sizes are constants that the types call dynamic.
Sizes = Literal["static", "dynamic", "hidden"]
STRIDE, DILATION = 2, 3


def points(shape: Sequence[int]) -> Iterator[Index]:
    return itertools.product(*map(range, shape))


@dataclass
class Tensor:
    name: str
    type: str
    shape: Sequence[int]
    at: dict[Index, Number]


class Cases(Program):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, self.dynamic, self.random = sizes, sizes != "static", random.Random(1)

    def stated(self, shape: Sequence[int]) -> Sequence[int | str]:
        return ["?"] * len(shape) if self.dynamic else shape

    def type(self, shape: Sequence[int], element: str = "f32") -> str:
        return tensor(self.stated(shape), element)

    def input(self, shape: Sequence[int], element: str = "f32", pool: Sequence[Number] = range(-4, 5)) -> Tensor:
        at = {index: self.random.choice(pool) for index in points(shape)}
        name, ty = self.argument(element, shape, list(at.values()), self.sizes == "dynamic"), self.type(shape, element)
        if self.sizes == "hidden":
            name = self.op(f"tensor.cast {name} : {tensor(shape, element)} to {ty}")
        return Tensor(name, ty, shape, at)

    def index(self, value: int) -> str:
        """An index that the compiler cannot know, where sizes are dynamic."""
        if self.sizes != "dynamic":
            return self.constant(value, "index")
        return self.op(f"tensor.extract {self.argument('index', [], [value])}[] : tensor<index>")

    def case(
        self, text: str, shape: Sequence[int], at: Callable[..., Number], element: str = "f32", ulps: float = 0
    ) -> None:
        """In `text`, RESULT stands for the result's type."""
        name = self.op(text.replace("RESULT", self.type(shape, element)))
        self.expect(text[:120], name, self.stated(shape), element, [at(*index) for index in points(shape)], ulps)


def operands(inputs: Sequence[Tensor], output: Tensor) -> str:
    names, types = ", ".join(x.name for x in inputs), ", ".join(x.type for x in inputs)
    return f"ins({names} : {types}) outs({output.name} : {output.type})"


# Each letter is a loop. A capital one is a window's place: its lower case times the stride, plus its tap times the
# dilation.
TAPS = {"D": "r", "H": "s", "W": "t"}
SIZES = dict(zip("bcdfghijkmnpqrstuw", [2, 3, 2, 2, 2, 2, 2, 3, 4, 2, 2, 2, 3, 2, 2, 2, 2, 3], strict=True))
PRODUCTS = {
    "dot": "k,k,",
    "matvec": "ik,k,i",
    "vecmat": "k,kj,j",
    "matmul": "ik,kj,ij",
    "batch_matvec": "bik,bk,bi",
    "batch_vecmat": "bk,bkj,bj",
    "batch_matmul": "bik,bkj,bij",
    "batch_reduce_matmul": "bik,bkj,ij",
    "mmt4d": "ikpu,jkqu,ijpq",
    "batch_mmt4d": "bikpu,bjkqu,bijpq",
    "quantized_matmul": "ik,kj,ij",
    "quantized_batch_matmul": "bik,bkj,bij",
    "contract": "kbi,jkb,ibj",
    "conv_1d": "W,t,w",
    "conv_2d": "HW,st,hw",
    "conv_3d": "DHW,rst,dhw",
}
WINDOWS = [
    "conv_1d_ncw_fcw",
    "conv_1d_nwc_wcf",
    "conv_2d_nchw_fchw",
    "conv_2d_nchw_fchw_q",
    "conv_2d_ngchw_fgchw",
    "conv_2d_ngchw_gfchw",
    "conv_2d_ngchw_gfchw_q",
    "conv_2d_nhwc_fhwc",
    "conv_2d_nhwc_fhwc_q",
    "conv_2d_nhwc_hwcf",
    "conv_2d_nhwc_hwcf_q",
    "conv_2d_nhwgc_gfhwc",
    "conv_2d_nhwgc_gfhwc_q",
    "conv_3d_ncdhw_fcdhw",
    "conv_3d_ndhwc_dhwcf",
    "conv_3d_ndhwc_dhwcf_q",
    "depthwise_conv_1d_ncw_cw",
    "depthwise_conv_1d_nwc_wc",
    "depthwise_conv_1d_nwc_wcm",
    "depthwise_conv_2d_nchw_chw",
    "depthwise_conv_2d_nhwc_hwc",
    "depthwise_conv_2d_nhwc_hwc_q",
    "depthwise_conv_2d_nhwc_hwcm",
    "depthwise_conv_2d_nhwc_hwcm_q",
    "depthwise_conv_3d_ncdhw_cdhw",
    "depthwise_conv_3d_ndhwc_dhwc",
    "depthwise_conv_3d_ndhwc_dhwcm",
    "pooling_nchw_max",
    "pooling_nchw_sum",
    "pooling_ncw_max",
    "pooling_ncw_sum",
    "pooling_ndhwc_max",
    "pooling_ndhwc_min",
    "pooling_ndhwc_sum",
    "pooling_nhwc_max",
    "pooling_nhwc_max_unsigned",
    "pooling_nhwc_min",
    "pooling_nhwc_min_unsigned",
    "pooling_nhwc_sum",
    "pooling_nwc_max",
    "pooling_nwc_max_unsigned",
    "pooling_nwc_min",
    "pooling_nwc_min_unsigned",
    "pooling_nwc_sum",
]
REDUCTIONS = [*PRODUCTS, *WINDOWS]


def window_formula(name: str) -> str:
    """The name of a convolution or a pooling spells its operands' layouts."""
    image, filters = re.findall(r"_(n[a-z]+)_([a-z]+)", name)[0]
    if name.startswith("pooling"):
        filters = "".join(letter for letter in image if letter in "dhw")
    result = image.replace("c", "f") if name.startswith("conv") else image + "m" * ("m" in filters)
    return ",".join(
        [image.translate(str.maketrans("dhw", "DHW")), filters.translate(str.maketrans("dhw", "rst")), result]
    )


def reduction(cases: Cases, name: str) -> None:
    layouts = (PRODUCTS.get(name) or window_formula(name)).split(",")
    stride, dilation = (1, 1) if name in PRODUCTS else (STRIDE, DILATION)
    is_quantized = name.endswith("_q") or name.startswith("quantized")
    element = "i32" if is_quantized or name.endswith("unsigned") else "f32"

    def place(layout: str, loops: dict[str, int]) -> Index:
        return tuple(loops[x.lower()] * stride + loops[TAPS[x]] * dilation if x in TAPS else loops[x] for x in layout)

    last = {letter: size - 1 for letter, size in SIZES.items()}
    left, right, init = (cases.input([at + 1 for at in place(layout, last)], element) for layout in layouts)
    zeros = [1, -2] if is_quantized else [0, 0]
    as_stored = (lambda x: x % 2**32) if name.endswith("unsigned") else float
    letters, result = sorted(set("".join(layouts).lower())), dict(init.at)
    for point in points([SIZES[letter] for letter in letters]):
        x, y, at = (place(layout, dict(zip(letters, point, strict=True))) for layout in layouts)
        if "_max" in name or "_min" in name:
            result[at] = (max if "_max" in name else min)(result[at], left.at[x], key=as_stored)
        else:
            result[at] += left.at[x] if "_sum" in name else (left.at[x] - zeros[0]) * (right.at[y] - zeros[1])

    attributes, shape = "", tensor([sum(x in TAPS for x in layouts[0])], "i64")
    if name in WINDOWS:
        attributes = f"{{strides = dense<{stride}> : {shape}, dilations = dense<{dilation}> : {shape}}}"
    if name == "contract":
        maps = (f"affine_map<({', '.join(letters)}) -> ({', '.join(layout)})>" for layout in layouts)
        attributes = f"indexing_maps = [{', '.join(maps)}]"
    inputs = [left, right] + [Tensor(cases.constant(zero, "i32"), "i32", [], {}) for zero in zeros if is_quantized]
    text = f"linalg.{name} {attributes} {operands(inputs, init)} -> RESULT"
    cases.case(text, init.shape, lambda *index: result[index], element)


UNARY: dict[str, Callable[..., Number]] = {
    **{name: getattr(math, name) for name in ("ceil", "erf", "exp", "floor", "log", "sqrt", "tanh")},
    "abs": abs,
    "copy": float,
    "negf": operator.neg,
    "reciprocal": lambda x: 1 / x,
    "round": lambda x: math.floor(x + 0.5),
    "rsqrt": lambda x: x**-0.5,
    "square": lambda x: x * x,
}
BINARY: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "powf": operator.pow,
    "min": min,
    "max": max,
    "elementwise kind=#linalg.elementwise_kind<sub>": operator.sub,
}


def elementwise(cases: Cases) -> None:
    shape = [2, 5]
    x, y = (cases.input(shape, pool=[0.25, 0.5, 1.5, 2.5, 3.75]) for _ in range(2))
    for name, unary in UNARY.items():
        cases.case(f"linalg.{name} {operands([x], y)} -> RESULT", shape, lambda *i, f=unary: f(x.at[i]), ulps=3)
    for name, binary in BINARY.items():
        text = f"linalg.{name} {operands([x, y], y)} -> RESULT"
        cases.case(text, shape, lambda *i, f=binary: f(x.at[i], y.at[i]), ulps=3)
    mask, m, n = cases.input(shape, "i1", [0, 1]), cases.input(shape, "i32"), cases.input(shape, "i32", [2, -3])
    cases.case(f"linalg.select {operands([mask, x, y], y)} -> RESULT", shape, lambda *i: (x if mask.at[i] else y).at[i])
    text = f"linalg.div_unsigned {operands([m, n], n)} -> RESULT"
    cases.case(text, shape, lambda *i: m.at[i] % 2**32 // (n.at[i] % 2**32), "i32")
    text = f"linalg.copy {{cast = #linalg.type_fn<cast_unsigned>}} {operands([m], y)} -> RESULT"
    cases.case(text, shape, lambda *i: float(m.at[i] % 2**32))
    truth = cases.op(f"arith.cmpi eq, {cases.index(1)}, {cases.index(2)} : index")
    cases.case(f"arith.select {truth}, {x.name}, {y.name} : RESULT", shape, lambda *i: y.at[i])


def scaling(cases: Cases) -> None:
    """A scale is 2 to the power of its bits less 127. In f8E5M2 the bits 0x3e, 0xc5 and 0x48 are 1.5, -5 and 8."""
    numbers, shape = {0x3E: 1.5, 0xC5: -5.0, 0x48: 8.0}, [8]
    bits, exponents = cases.input(shape, "i8", list(numbers)), cases.input(shape, "i8", [124, 127, 129])
    narrow, scale = (
        Tensor(
            cases.op(f"arith.bitcast {x.name} : {x.type} to {cases.type(shape, ty)}"), cases.type(shape, ty), shape, {}
        )
        for x, ty in ((bits, "f8E5M2"), (exponents, "f8E8M0FNU"))
    )
    text = f"arith.scaling_extf {narrow.name}, {scale.name} : {narrow.type}, {scale.type} to RESULT"
    cases.case(text, shape, lambda *i: numbers[bits.at[i]] * 2.0 ** (exponents.at[i] - 127))
    wide = cases.input(shape)
    text = f"arith.scaling_truncf {wide.name}, {scale.name} : {wide.type}, {scale.type} to RESULT"
    cases.case(text, shape, lambda *i: wide.at[i] / 2.0 ** (exponents.at[i] - 127), "bf16")


def other_linalg(cases: Cases) -> None:
    x, seven = cases.input([2, 3, 4]), cases.constant(7, "f32")
    cases.case(f"linalg.fill ins({seven} : f32) outs({x.name} : {x.type}) -> RESULT", x.shape, lambda *_: 7)
    text = f"linalg.transpose {operands([x], cases.input([4, 2, 3]))} permutation = [2, 0, 1]"
    cases.case(text, [4, 2, 3], lambda k, i, j: x.at[i, j, k])
    init = cases.input([2, 4])
    cases.case(f"linalg.broadcast {operands([init], x)} dimensions = [1]", x.shape, lambda i, _, k: init.at[i, k])
    text = f"linalg.reduce {{ arith.addf }} {operands([x], init)} dimensions = [1]"
    cases.case(text, [2, 4], lambda i, k: init.at[i, k] + sum(x.at[i, j, k] for j in range(3)))
    cases.case(f"linalg.map {{ math.absf }} {operands([x], x)}", x.shape, lambda *i: abs(x.at[i]))

    def uniform(i: int, j: int) -> float:
        """Two steps of the linear congruential generator that its definition gives, scaled to [0, 7)."""
        state = ((i + 5) * 1103515245 + 12345 + j) * 1103515245 + 12345
        return (((state + 2**31) % 2**32 - 2**31) * 2.3283064e-10 + 0.5) * 7

    bounds = ", ".join([cases.constant(0, "f64"), cases.constant(7, "f64"), cases.constant(5, "i32")])
    text = f"linalg.fill_rng_2d ins({bounds} : f64, f64, i32) outs({init.name} : {init.type}) -> RESULT"
    cases.case(text, init.shape, uniform, ulps=1)

    for element, shape, dim in (("f32", [2, 3, 4], 1), ("bf16", [1, 600], 1), ("f64", [5], 0)):
        scores = cases.input(shape, element, [-1000, 1000, 996] if element == "f32" else range(-2, 3))

        def share(*index: int, scores: Tensor = scores, dim: int = dim) -> float:
            row = [scores.at[*index[:dim], at, *index[dim + 1 :]] for at in range(scores.shape[dim])]
            return math.exp(scores.at[index] - max(row)) / math.fsum(math.exp(score - max(row)) for score in row)

        cases.case(f"linalg.softmax dimension({dim}) {operands([scores], scores)} -> RESULT", shape, share, element, 3)


def relayout(cases: Cases, shape: list[int], tiles: dict[int, int], order: list[int]) -> None:
    outer = [-(-size // tiles.get(dim, 1)) for dim, size in enumerate(shape)]
    plain, packed = cases.input(shape), cases.input([*(outer[dim] for dim in order), *tiles.values()])

    def place(index: Index) -> Index:
        return (*(index[dim] // tiles.get(dim, 1) for dim in order), *(index[dim] % tiles[dim] for dim in tiles))

    sizes = ", ".join(cases.index(size) if cases.dynamic else str(size) for size in tiles.values())
    layout = f"outer_dims_perm = {order} " * (order != sorted(order))
    layout += f"inner_dims_pos = {list(tiles)} inner_tiles = [{sizes}]"
    padding = f"padding_value({cases.constant(9, 'f32')} : f32)" * (len(packed.at) > len(plain.at))
    moved = {place(index): value for index, value in plain.at.items()}
    text = f"linalg.pack {plain.name} {padding} {layout} into {packed.name} : {plain.type} -> RESULT"
    cases.case(text, packed.shape, lambda *index: moved.get(index, 9))
    text = f"linalg.unpack {packed.name} {layout} into {plain.name} : {packed.type} -> RESULT"
    cases.case(text, shape, lambda *index: packed.at[place(index)])


def tensor_dialect(cases: Cases) -> None:
    x, y, seven = cases.input([4, 6]), cases.input([2, 6]), cases.constant(7, "f32")
    zero, one, two, three = (cases.index(value) for value in range(4))

    def sizes(*shape: int) -> str:
        return ", ".join(cases.index(size) for size in shape) if cases.dynamic else ""

    def amounts(*values: int) -> str:
        return f"[{sizes(*values)}]" if cases.dynamic else str(list(values))

    def scalar(text: str, value: Number, element: str = "f32") -> None:
        name = cases.op(f"tensor.from_elements {cases.op(text)} : {tensor([], element)}")
        cases.expect(text, name, [], element, [value])

    def flat(position: int) -> Number:
        return x.at[divmod(position, 6)]

    bits = cases.op(f"tensor.bitcast {x.name} : {x.type} to {cases.type(x.shape, 'i32')}")
    cases.case(f"tensor.bitcast {bits} : {cases.type(x.shape, 'i32')} to RESULT", x.shape, lambda *i: x.at[i])
    halfway = cases.op(f"tensor.cast {x.name} : {x.type} to tensor<?x6xf32>")
    cases.case(f"tensor.cast {halfway} : tensor<?x6xf32> to RESULT", x.shape, lambda *i: x.at[i])
    cases.case(f"tensor.collapse_shape {x.name} [[0, 1]] : {x.type} into RESULT", [24], flat)
    text = f"tensor.expand_shape {x.name} [[0], [1, 2]] output_shape {amounts(4, 2, 3)} : {x.type} into RESULT"
    cases.case(text, [4, 2, 3], lambda i, j, k: x.at[i, 3 * j + k])
    shape = cases.argument("i64", [2], [3, 8])
    text = f"tensor.reshape {x.name}({shape}) : ({x.type}, tensor<2xi64>) -> RESULT"
    cases.case(text, [3, 8], lambda i, j: flat(8 * i + j))
    text = f"tensor.concat dim(0) {y.name}, {x.name} : ({y.type}, {x.type}) -> RESULT"
    cases.case(text, [6, 6], lambda i, j: y.at[i, j] if i < 2 else x.at[i - 2, j])
    text = f"tensor.extract_slice {x.name}[{one}, {zero}] [1, {sizes(3) or 3}] [1, {two}] : {x.type} to RESULT"
    cases.case(text, [3], lambda j: x.at[1, 2 * j])
    text = f"tensor.insert_slice {y.name} into {x.name}[{one}, 0] {amounts(2, 6)} [{two}, 1] : {y.type} into RESULT"
    cases.case(text, x.shape, lambda i, j: y.at[i // 2, j] if i % 2 else x.at[i, j])
    text = f"tensor.insert {seven} into {x.name}[{three}, {two}] : RESULT"
    cases.case(text, x.shape, lambda *i: 7 if i == (3, 2) else x.at[i])
    cases.case(f"tensor.splat {seven}{f'[{sizes(5)}]' * cases.dynamic} : RESULT", [5], lambda _: 7)
    cases.case(f"tensor.empty({sizes(5)}) : RESULT", [5], lambda _: None)
    scalar(f"tensor.extract {x.name}[{three}, {one}] : {x.type}", x.at[3, 1])
    scalar(f"tensor.dim {x.name}, {one} : {x.type}", 6, "index")
    scalar(f"tensor.rank {x.name} : {x.type}", 2, "index")
    scalar("ub.poison : f32", None)
    cases.expect("ub.poison", cases.op("ub.poison : tensor<3xf32>"), [3], "f32", [None] * 3)

    head = "^bb0(%i: index, %j: index):\n"
    row = "%n = arith.index_cast %i : index to i32\n %row = arith.sitofp %n : i32 to f32\n"
    for body, fill in ((f"tensor.yield {seven}", lambda _: 7), (f"{row} tensor.yield %row", float)):
        text = (
            f"tensor.pad {y.name} low{amounts(1, 0)} high{amounts(2, 1)} {{ {head}{body} : f32 }} : {y.type} to RESULT"
        )
        cases.case(text, [5, 7], lambda i, j, fill=fill: y.at.get((i - 1, j), fill(i)))
    # A body that has a size, a table of its own, and its counter inside a loop.
    body = f"""
        %size = tensor.dim {x.name}, %i : {x.type}
        %table = arith.constant dense<[10, 20, 30]> : tensor<3xindex>
        %entry = tensor.extract %table[%j] : tensor<3xindex>
        %sum = scf.for %step = {zero} to %size step {one} iter_args(%so_far = %entry) -> index {{
          %next = arith.addi %so_far, %j : index
          scf.yield %next : index
        }}
        tensor.yield %sum : index"""
    text = f"tensor.generate {sizes(2, 3)} {{ {head}{body} }} : RESULT"
    cases.case(text, [2, 3], lambda i, j: 10 * (j + 1) + x.shape[i] * j, "index")


def build(sizes: Sizes, reductions: Sequence[str]) -> Cases:
    cases = Cases(sizes)
    for name in reductions:
        reduction(cases, name)
    scaling(cases)
    other_linalg(cases)
    relayout(cases, [4, 6], {0: 2, 1: 3}, [0, 1])
    relayout(cases, [5, 2, 7], {2: 4, 0: 2}, [1, 2, 0])
    tensor_dialect(cases)
    return cases


def main() -> None:
    given = options()
    for sizes in get_args(Sizes):
        is_whole = given.thorough or (sizes == "static" and not given.brief)
        cases = build(sizes, REDUCTIONS if is_whole else REDUCTIONS[3::17])
        if is_whole:
            elementwise(cases)
        cases.check(given)


if __name__ == "__main__":
    main()
