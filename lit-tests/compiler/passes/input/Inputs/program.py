"""One function that holds many cases, each with the result that plain Python gives. It needs no package."""

import argparse
import cmath
import math
import shlex
import struct
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# An int, a float or a complex. None is a result that the op leaves open.
Number = Any

FLOAT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}
EPSILON = {"bf16": 2.0**-7, "f16": 2.0**-10, "f32": 2.0**-23, "f64": 2.0**-52}


def part(element: str) -> str:
    return element.removeprefix("complex<").removesuffix(">")


def width(element: str) -> int:
    if element != part(element):
        return 2 * width(part(element))
    return 64 if element == "index" else int(element.lstrip("bfi"))


def is_integer(element: str) -> bool:
    return element.startswith("i")


def is_nan(value: Number) -> bool:
    return cmath.isnan(value)


def unsigned(value: int, element: str) -> int:
    return value & (1 << width(element)) - 1


def signed(value: int, element: str) -> int:
    half = 1 << width(element) - 1
    return unsigned(value + half, element) - half


def encode(value: Number, element: str) -> bytes:
    """Integers wrap, and floats round to nearest."""
    if element != part(element):
        return encode(value.real, part(element)) + encode(value.imag, part(element))
    if is_integer(element):
        return unsigned(int(value), element).to_bytes((width(element) + 7) // 8, "little")
    if element == "bf16":
        if math.isfinite(value):
            unit = 2.0 ** max(math.frexp(value)[1] - 8, -133)
            value = math.copysign(round(value / unit) * unit, value)
        return encode(value, "f32")[2:]
    try:
        return struct.pack(FLOAT_CODES[element], value)
    except OverflowError:
        return struct.pack(FLOAT_CODES[element], math.copysign(math.inf, value))


def decode(data: bytes, element: str) -> Number:
    if element != part(element):
        half = len(data) // 2
        return complex(decode(data[:half], part(element)), decode(data[half:], part(element)))
    if is_integer(element):
        return signed(int.from_bytes(data, "little"), element)
    return decode(bytes(2) + data, "f32") if element == "bf16" else struct.unpack(FLOAT_CODES[element], data)[0]


def rounded(value: Number, element: str) -> Number:
    return decode(encode(value, element), element)


def literal(value: Number, element: str) -> str:
    """As MLIR writes an element of a dense constant."""
    if element != part(element):
        return f"({literal(value.real, part(element))}, {literal(value.imag, part(element))})"
    if element == "i1":
        return "true" if value else "false"
    return str(signed(value, element)) if is_integer(element) else "0x" + encode(value, element)[::-1].hex()


def tensor(shape: Sequence[int | str], element: str) -> str:
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


@dataclass
class Result:
    label: str
    name: str
    type: str
    element: str
    values: Sequence[Number]
    ulps: float

    def agrees(self, got: Number, wanted: Number) -> bool:
        if wanted is None:
            return True
        wanted = rounded(wanted, self.element)
        if encode(got, self.element) == encode(wanted, self.element) or (is_nan(got) and is_nan(wanted)):
            return True
        if not self.ulps or not math.isfinite(abs(wanted)):
            return False
        return bool(abs(got - wanted) <= self.ulps * EPSILON[part(self.element)] * abs(wanted))


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--compile", type=shlex.split, required=True, help="the command that compiles")
    parser.add_argument("--run", type=shlex.split, required=True, help="the command that runs")
    parser.add_argument("--thorough", action="store_true", help="take minutes, for every type or many seeds")
    parser.add_argument("--brief", action="store_true", help="take only some of the ops that all become a generic")
    return parser.parse_args()


class Program:
    def __init__(self) -> None:
        self.arguments: list[tuple[str, str, bytes]] = []
        self.lines: list[str] = []
        self.results: list[Result] = []

    def argument(self, element: str, shape: Sequence[int], values: Sequence[Number], dynamic: bool = False) -> str:
        name, stated = f"%arg{len(self.arguments)}", ["?"] * len(shape) if dynamic else [*map(str, shape)]
        stored = "i64" if element == "index" else element
        data = b"".join(encode(value, stored) for value in values)
        self.arguments.append((f"{name}: {tensor(stated, stored)}", tensor(shape, stored)[7:-1], data))
        if stored == element:
            return name
        return self.op(f"arith.index_cast {name} : {tensor(stated, stored)} to {tensor(stated, element)}")

    def op(self, text: str, results: int = 1) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name}:{results} = {text}")
        return name

    def constant(self, value: Number, element: str) -> str:
        if element != part(element):
            parts = [f"{literal(x, part(element))} : {part(element)}" for x in (value.real, value.imag)]
            return self.op(f"complex.constant [{', '.join(parts)}] : {element}")
        return self.op(f"arith.constant {literal(value, element)}" + ("" if element == "i1" else f" : {element}"))

    def expect(
        self, label: str, name: str, shape: Sequence[int | str], element: str, values: Sequence[Number], ulps: float = 0
    ) -> None:
        if element == "index":
            element = "i64"
            name = self.op(f"arith.index_cast {name} : {tensor(shape, 'index')} to {tensor(shape, element)}")
        self.results.append(Result(label, name, tensor(shape, element), element, values, ulps))

    def check(self, options: argparse.Namespace) -> None:
        """Compiles it, runs it, and exits with a message if any result is wrong."""
        folder = options.folder
        folder.mkdir(parents=True, exist_ok=True)
        names, types = (", ".join(getattr(result, field) for result in self.results) for field in ("name", "type"))
        head = f"func.func @main({', '.join(argument[0] for argument in self.arguments)}) -> ({types}) {{"
        (folder / "model.mlir").write_text("\n".join([head, *self.lines, f"return {names} : {types}", "}"]))
        (folder / "in.bin").write_bytes(b"".join(argument[2] for argument in self.arguments))
        flags = [f"--input={argument[1]}=+{folder}/in.bin" for argument in self.arguments]
        flags += [f"--output=@{folder}/{at}.bin" for at in range(len(self.results))]
        subprocess.run([*options.compile, folder / "model.mlir", "-o", folder / "model.tnm"], check=True)
        if subprocess.run([*options.run, folder / "model.tnm", *flags], check=False).returncode:
            sys.exit("the call failed")

        faults = []
        for at, result in enumerate(self.results):
            data, size = (folder / f"{at}.bin").read_bytes(), (width(result.element) + 7) // 8
            values = [decode(data[start : start + size], result.element) for start in range(0, len(data), size)]
            for place, (got, wanted) in enumerate(zip(values, result.values, strict=True)):
                if not result.agrees(got, wanted):
                    faults.append(f"{result.label}: element {place} is {got}, and not {wanted}")
                    break
        if faults:
            sys.exit("\n".join(faults))
        print(len(self.results), "results are right")
