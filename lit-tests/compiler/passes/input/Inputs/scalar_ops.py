"""Every op of arith, math and complex, in each form that takes another way through the compiler.

A constant operand is what a folder acts on: Tenon's own, and MLIR's in the conversion to LLVM.
"""

import cmath
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from program import (
    Number,
    Program,
    decode,
    encode,
    is_integer,
    is_nan,
    literal,
    options,
    part,
    rounded,
    signed,
    tensor,
    unsigned,
    width,
)

INF, NAN = math.inf, math.nan
# The documented errors are below these, in units of the last place.
REAL_ULPS, COMPLEX_ULPS = 3, 16


@dataclass
class Case:
    name: str
    operands: list[str]
    results: list[str]
    reference: Callable[..., Number]
    ulps: float = 0
    attributes: str = ""

    def text(self, names: list[str], shape: list[int] | None = None) -> str:
        operands, results = (
            ", ".join(ty if shape is None else tensor(shape, ty) for ty in types)
            for types in (self.operands, self.results)
        )
        return f'"{self.name}"({", ".join(names)}) {{{self.attributes}}} : ({operands}) -> ({results})'

    def values(self, operands: tuple[Number, ...]) -> tuple[Number, ...]:
        try:
            result = self.reference(*operands)
        except (ArithmeticError, ValueError):
            result = None
        return result if isinstance(result, tuple) else (result,) * len(self.results)

    def label(self, form: str) -> str:
        return f"{self.name} {self.attributes} of {' '.join(self.operands)} to {self.results[0]}, {form}"


def samples(element: str) -> list[Number]:
    if element != part(element):
        return [0.5 + 0.25j, -1.5 + 2j, 0.75 - 1.25j]
    if is_integer(element):
        top = 1 << width(element) - 1
        return sorted({signed(value, element) for value in (0, 1, -1, 3, -7, top, top - 1)})
    return [rounded(value, element) for value in (0.0, -0.0, 1.0, -0.3, -2.5, 7.25, INF, -INF, NAN)]


def quotient(x: int, y: int) -> int:
    return int(Fraction(x, y))


def integer_cases(ty: str) -> Iterator[Case]:
    bits = width(ty)

    def plain(function: Callable[..., Number]) -> Callable[..., Number]:
        return lambda *operands: function(*(unsigned(x, ty) for x in operands))

    def division(function: Callable[..., int]) -> Callable[..., Number]:
        return lambda x, y: None if (x, y) == (-1 << bits - 1, -1) else function(x, y)

    def shift(function: Callable[..., int]) -> Callable[..., Number]:
        return lambda x, y: function(x, unsigned(y, ty)) if unsigned(y, ty) < bits else None

    binary: dict[str, Callable[..., Number]] = {
        "addi": operator.add,
        "subi": operator.sub,
        "muli": operator.mul,
        "andi": operator.and_,
        "ori": operator.or_,
        "xori": operator.xor,
        "minsi": min,
        "maxsi": max,
        "minui": plain(min),
        "maxui": plain(max),
        "divsi": division(quotient),
        "remsi": division(lambda x, y: x - quotient(x, y) * y),
        "floordivsi": division(operator.floordiv),
        "ceildivsi": division(lambda x, y: -(-x // y)),
        "divui": plain(operator.floordiv),
        "remui": plain(operator.mod),
        "ceildivui": plain(lambda x, y: -(-x // y)),
        "shli": shift(operator.lshift),
        "shrsi": shift(operator.rshift),
        "shrui": shift(plain(operator.rshift)),
    }
    yield from (Case(f"arith.{name}", [ty, ty], [ty], reference) for name, reference in binary.items())
    orders = [operator.lt, operator.le, operator.gt, operator.ge]
    for number, test in enumerate([operator.eq, operator.ne, *orders, *map(plain, orders)]):
        yield Case("arith.cmpi", [ty, ty], ["i1"], test, attributes=f"predicate = {number}")
    yield Case("arith.select", ["i1", ty, ty], [ty], lambda condition, x, y: x if condition else y)
    yield Case("arith.addui_extended", [ty, ty], [ty, "i1"], plain(lambda x, y: (x + y, x + y >> bits)))
    yield Case("arith.mului_extended", [ty, ty], [ty, ty], plain(lambda x, y: (x * y, x * y >> bits)))
    yield Case("arith.mulsi_extended", [ty, ty], [ty, ty], lambda x, y: (x * y, x * y >> bits))
    yield Case("math.absi", [ty], [ty], abs)
    yield Case("math.ctpop", [ty], [ty], plain(int.bit_count))
    yield Case("math.ctlz", [ty], [ty], plain(lambda x: bits - x.bit_length()))
    yield Case("math.cttz", [ty], [ty], plain(lambda x: (x & -x).bit_length() - 1 if x else bits))
    if ty != "index":
        power = lambda x, n: pow(x, n, 1 << bits) if n >= 0 else quotient(1, x ** (2 - n % 2))
        yield Case("math.ipowi", [ty, ty], [ty], power)


def divide(x: float, y: float) -> float:
    return x / y if y else x * math.copysign(INF, y)


def extreme(choose: Callable[..., float], spreads_nan: bool) -> Callable[..., Number]:
    def reference(x: float, y: float) -> Number:
        if math.isnan(x) or math.isnan(y):
            return NAN if spreads_nan else y if math.isnan(x) else x
        return None if x == y == 0 and not spreads_nan else choose(x, y, key=lambda z: (z, math.copysign(1, z)))

    return reference


def whole(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


def fma(x: float, y: float, z: float) -> float:
    exact = all(map(math.isfinite, (x, y, z))) and Fraction(x) * Fraction(y) + Fraction(z)
    return float(exact) if exact else x * y + z


def float_cases(ty: str) -> Iterator[Case]:
    minimum, maximum = extreme(min, True), extreme(max, True)
    exact: dict[str, tuple[int, Callable[..., Number]]] = {
        "arith.addf": (2, operator.add),
        "arith.subf": (2, operator.sub),
        "arith.mulf": (2, operator.mul),
        "arith.divf": (2, divide),
        "arith.remf": (2, lambda x, y: math.fmod(x, y) if y and not math.isinf(x) else NAN),
        "arith.minimumf": (2, minimum),
        "arith.maximumf": (2, maximum),
        "arith.minnumf": (2, extreme(min, False)),
        "arith.maxnumf": (2, extreme(max, False)),
        "arith.negf": (1, operator.neg),
        "math.absf": (1, abs),
        "math.copysign": (2, math.copysign),
        "math.sqrt": (1, lambda x: NAN if x < 0 else math.sqrt(x)),
        "math.floor": (1, whole(math.floor)),
        "math.ceil": (1, whole(math.ceil)),
        "math.trunc": (1, whole(math.trunc)),
        "math.roundeven": (1, whole(round)),
        "math.round": (1, whole(lambda x: math.floor(abs(x) + 0.5))),
        "math.fma": (3, fma),
        # MLIR defines it by a formula that is no clamp, so only its name says what it is.
        "math.clampf": (3, lambda x, low, high: maximum(minimum(x, high), low) if low <= high else None),
    }
    yield from (Case(name, [ty] * count, [ty], reference) for name, (count, reference) in exact.items())
    names = (
        "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 sin sinh tan tanh"
    )
    yield from (Case(f"math.{name}", [ty], [ty], getattr(math, name), REAL_ULPS) for name in names.split())
    yield Case("math.rsqrt", [ty], [ty], lambda x: divide(1, math.sqrt(x)), REAL_ULPS)
    yield Case("math.atan2", [ty, ty], [ty], math.atan2, REAL_ULPS)
    yield Case("math.powf", [ty, ty], [ty], math.pow, REAL_ULPS)
    yield Case("math.fpowi", [ty, "i8"], [ty], lambda x, n: math.pow(x, n) if abs(n) < 4 else None, REAL_ULPS)
    yield Case("math.sincos", [ty], [ty, ty], lambda x: (math.sin(x), math.cos(x)), REAL_ULPS)
    yield from (Case(f"math.{name}", [ty], ["i1"], getattr(math, name)) for name in ("isfinite", "isinf", "isnan"))
    yield Case("math.isnormal", [ty], ["i1"], lambda x: math.isfinite(x) and x != 0)
    # Whether each predicate holds for operands that are less, equal, greater and unordered.
    for number, truths in enumerate(
        [
            "----",
            "-e--",
            "--g-",
            "-eg-",
            "l---",
            "le--",
            "l-g-",
            "leg-",
            "-e-u",
            "--gu",
            "-egu",
            "l--u",
            "le-u",
            "l-gu",
            "---u",
            "legu",
        ]
    ):
        test = lambda x, y, truths=truths: truths[[x < y, x == y, x > y, True].index(True)] != "-"
        yield Case("arith.cmpf", [ty, ty], ["i1"], test, attributes=f"predicate = {number}")
    yield Case("arith.select", ["i1", ty, ty], [ty], lambda condition, x, y: x if condition else y)


def reinterpreted(source: str, target: str) -> Callable[[Number], Number]:
    return lambda x: None if is_nan(x) else decode(encode(x, source), target)


def conversions(source: str, target: str) -> Iterator[Case]:
    def case(name: str, reference: Callable[[Number], Number] = lambda x: x) -> Case:
        return Case(f"arith.{name}", [source], [target], reference)

    plain, grows = (lambda x: unsigned(x, source)), width(target) - width(source)
    match is_integer(source), is_integer(target):
        case _ if "index" in (source, target):
            if is_integer(source) and is_integer(target) and source != target:
                yield from [case("index_cast"), case("index_castui", plain)]
            return
        case True, True:
            yield from [case("extsi"), case("extui", plain)] if grows > 0 else [case("trunci")] * (grows < 0)
        case True, False:
            yield from [case("sitofp", float), case("uitofp", lambda x: float(plain(x)))]
        case False, True:
            yield case("fptosi", lambda x: int(x) if signed(int(x), target) == int(x) else None)
            yield case("fptoui", lambda x: int(x) if unsigned(int(x), target) == int(x) else None)
        case _ if grows:
            yield case("extf" if grows > 0 else "truncf")
    if not grows and source != target:
        yield case("bitcast", reinterpreted(source, target))


def complex_cases(real: str) -> Iterator[Case]:
    ty = f"complex<{real}>"
    unary: dict[str, Callable[[complex], complex]] = {
        **{name: getattr(cmath, name) for name in ("cos", "exp", "log", "sin", "sqrt", "tan", "tanh")},
        "conj": complex.conjugate,
        "neg": operator.neg,
        "expm1": lambda z: cmath.exp(z) - 1,
        "log1p": lambda z: cmath.log(1 + z),
        "rsqrt": lambda z: 1 / cmath.sqrt(z),
        "sign": lambda z: z / abs(z),
    }
    binary: dict[str, Callable[..., complex]] = {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "div": operator.truediv,
        "pow": operator.pow,
        "atan2": lambda y, x: -1j * cmath.log((x + 1j * y) / cmath.sqrt(x * x + y * y)),
    }
    parts: dict[str, Callable[[complex], float]] = {
        "abs": abs,
        "angle": cmath.phase,
        "re": lambda z: z.real,
        "im": lambda z: z.imag,
    }
    yield from (Case(f"complex.{name}", [ty], [ty], function, COMPLEX_ULPS) for name, function in unary.items())
    yield from (Case(f"complex.{name}", [ty, ty], [ty], function, COMPLEX_ULPS) for name, function in binary.items())
    yield from (Case(f"complex.{name}", [ty], [real], function, COMPLEX_ULPS) for name, function in parts.items())
    yield Case("complex.powi", [ty, "i8"], [ty], lambda z, n: z**n if abs(n) < 4 else None, COMPLEX_ULPS)
    yield Case("complex.eq", [ty, ty], ["i1"], operator.eq)
    yield Case("complex.neq", [ty, ty], ["i1"], operator.ne)
    yield Case("complex.create", [real, real], [ty], complex)
    if real == "f32":
        yield Case("complex.bitcast", [ty], ["i64"], reinterpreted(ty, "i64"))
        yield Case("complex.bitcast", ["f64"], [ty], reinterpreted("f64", ty))


def grid(case: Case) -> list[tuple[Number, ...]]:
    return list(itertools.product(*map(samples, case.operands)))


def on_tensors(program: Program, case: Case, constant: bool) -> None:
    points = grid(case)
    if constant:
        points = [point for point in points if all(x is not None and not is_nan(x) for x in case.values(point))]
    shape, names = [len(points)], []
    for ty, column in zip(case.operands, zip(*points, strict=True), strict=True):
        dense = f"arith.constant dense<[{', '.join(literal(x, ty) for x in column)}]> : {tensor(shape, ty)}"
        names.append(program.op(dense) if constant else program.argument(ty, shape, column))
    if case.name.startswith("complex."):
        [ty], scalars = case.results, [f"%x{at}" for at in range(len(names))]
        empty, types = program.op(f"tensor.empty() : {tensor(shape, ty)}"), [tensor(shape, x) for x in case.operands]
        arguments = ", ".join(f"{name}: {element}" for name, element in zip(scalars, case.operands, strict=True))
        results = program.op(
            f"linalg.map ins({', '.join(names)} : {', '.join(types)}) outs({empty} : {tensor(shape, ty)})"
            f" ({arguments}, %old: {ty}) {{ %r = {case.text(scalars)}\n linalg.yield %r : {ty} }}"
        )
    else:
        results = program.op(case.text(names, shape), len(case.results))
    for at, ty in enumerate(case.results):
        values = [case.values(point)[at] for point in points]
        program.expect(
            case.label("on constants" if constant else "on tensors"), f"{results}#{at}", shape, ty, values, case.ulps
        )


def on_scalars(program: Program, case: Case, constant: bool) -> None:
    """Between ops on tensors. What Tenon cannot fold is compiled once for each point, so that gets few."""
    points = [point for point in grid(case) if None not in case.values(point)]
    if not (constant and case.name.startswith("arith.")):
        points = points[len(points) * 3 // 5 :][:1]
    results = []
    for point in points:
        names = [
            program.constant(x, ty)
            if constant
            else program.op(f"tensor.extract {program.argument(ty, [], [x])}[] : {tensor([], ty)}")
            for x, ty in zip(point, case.operands, strict=True)
        ]
        results.append(program.op(case.text(names), len(case.results)))
    for at, ty in enumerate(case.results if points else []):
        scalars = ", ".join(f"{result}#{at}" for result in results)
        name = program.op(f"tensor.from_elements {scalars} : {tensor([len(points)], ty)}")
        label = case.label("on constant scalars" if constant else "on scalars")
        program.expect(label, name, [len(points)], ty, [case.values(point)[at] for point in points], case.ulps)


def beside_constants(program: Program, case: Case) -> None:
    """A binary op of each element with each constant, on either side, and with itself. A row's index picks the case."""
    ty, xs = case.operands[0], samples(case.operands[0])
    source, constants = program.argument(ty, [len(xs)], xs), [program.constant(x, ty) for x in xs]
    rows: list[tuple[list[str], list[tuple[Number, ...]]]] = [(["%x", "%x"], [(x, x) for x in xs])]
    for name, constant in zip(constants, xs, strict=True):
        rows += [(["%x", name], [(x, constant) for x in xs]), ([name, "%x"], [(constant, x) for x in xs])]
    shape = [len(rows), len(xs)]
    for at, result in enumerate(case.results):
        body, chosen = [f"%x = tensor.extract {source}[%column] : {tensor([len(xs)], ty)}"], f"%r0#{at}"
        for row, (names, _) in enumerate(rows):
            body.append(f"%r{row}:{len(case.results)} = {case.text(names)}")
            body.append(f"%here{row} = arith.cmpi eq, %row, {program.constant(row, 'index')} : index")
            body.append(f"%chosen{row} = arith.select %here{row}, %r{row}#{at}, {chosen} : {result}")
            chosen = f"%chosen{row}"
        lines = "\n".join(["^bb0(%row: index, %column: index):", *body, f"tensor.yield {chosen} : {result}"])
        name = program.op(f"tensor.generate {{\n{lines}\n}} : {tensor(shape, result)}")
        values = [case.values(point)[at] for _, points in rows for point in points]
        program.expect(case.label("beside constants"), name, shape, result, values, case.ulps)


def in_a_row(program: Program, firsts: list[Case], seconds: list[Case]) -> None:
    """Each conversion of the result of each other one, in one body."""
    source, xs = firsts[0].operands[0], samples(firsts[0].operands[0])
    pairs = [(first, second) for first in firsts for second in seconds if first.results == second.operands]
    types = [second.results[0] for _, second in pairs]
    shape, body = [len(xs)], []
    for at, (first, second) in enumerate(pairs):
        body += [f"%m{at} = {first.text(['%x'])}", f"%r{at} = {second.text([f'%m{at}'])}"]
    argument, empties = (
        program.argument(source, shape, xs),
        [program.op(f"tensor.empty() : {tensor(shape, ty)}") for ty in types],
    )
    maps, tensors = (
        ", ".join(["affine_map<(i) -> (i)>"] * (1 + len(pairs))),
        ", ".join(tensor(shape, ty) for ty in types),
    )
    olds, news = (
        ", ".join(f"%old{at}: {ty}" for at, ty in enumerate(types)),
        ", ".join(f"%r{at}" for at in range(len(types))),
    )
    lines = "\n".join([f"^bb0(%x: {source}, {olds}):", *body, f"linalg.yield {news} : {', '.join(types)}"])
    results = program.op(
        f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}'
        f" ins({argument} : {tensor(shape, source)}) outs({', '.join(empties)} : {tensors}) {{\n{lines}\n}} -> ({tensors})",
        len(pairs),
    )
    for at, (first, second) in enumerate(pairs):
        middles = [first.values((x,))[0] for x in xs]
        values = [None if x is None else second.values((rounded(x, first.results[0]),))[0] for x in middles]
        program.expect(first.label("and then " + second.label("in a row")), f"{results}#{at}", shape, types[at], values)


def conversions_among(types: list[str]) -> list[Case]:
    return [case for source, target in itertools.product(types, types) for case in conversions(source, target)]


def usual_cases() -> list[Case]:
    """Every op at least once."""
    casts = {case.name: case for case in conversions_among(["i8", "i32", "index", "f32", "f64"])}
    doubles = [case for case in float_cases("f64") if case.name in ("math.trunc", "math.roundeven", "math.ceil")]
    return [*integer_cases("i32"), *float_cases("f32"), *doubles, *complex_cases("f32"), *casts.values()]


def main() -> None:
    given = options()
    integers, floats = ["i1", "i4", "i8", "i16", "i32", "i64", "index"], ["bf16", "f16", "f32", "f64"]
    groups, chained = [usual_cases()], ["i1", "i32", "index", "f32"]
    if given.thorough:
        chained = integers + floats
        groups = [list(integer_cases(ty)) for ty in integers] + [list(float_cases(ty)) for ty in floats]
        groups += [list(complex_cases("f32")), list(complex_cases("f64")), conversions_among(chained)]
    for cases in groups:
        program = Program()
        for case in cases:
            is_arith = case.name.startswith("arith.")
            on_tensors(program, case, constant=False)
            if is_arith or given.thorough:
                on_tensors(program, case, constant=True)
                on_scalars(program, case, constant=True)
            if len(case.results) > 1 or given.thorough:
                on_scalars(program, case, constant=False)
            if is_arith and case.operands == [case.operands[0]] * 2 and (given.thorough or not case.attributes):
                beside_constants(program, case)
        program.check(given)

    casts = conversions_among(chained)
    for sources in [[ty] for ty in chained] if given.thorough else [chained]:
        program = Program()
        for source in sources:
            in_a_row(program, [case for case in casts if case.operands == [source]], casts)
        program.check(given)


if __name__ == "__main__":
    main()
