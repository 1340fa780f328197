"""Writes the ONNX model that a file of Python states: `encode.py FILE > MODEL`.

`x = input("x", "batch", 8)` declares an input of floats, and `output("y", value)` an output. Any other function is an op,
whose keywords are attributes of integers. A number or a list of integers among its inputs is an initializer.
"""

import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

FLOAT, INT64 = 1, 7
graph: list[bytes] = []


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, *values: int | str | bytes) -> bytes:
    """A field of a protocol buffer, once for each value."""

    def encode(value: int | str | bytes) -> bytes:
        if isinstance(value, int):
            return varint(tag << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(tag << 3 | 2) + varint(len(data)) + data

    return b"".join(map(encode, values))


def declare_input(name: str, *sizes: int | str, has_rank: bool = True) -> str:
    shape = field(1, *(field(1 if isinstance(size, int) else 2, size) for size in sizes))
    tensor_type = field(1, FLOAT) + (field(2, shape) if has_rank else b"")
    graph.append(field(11, field(1, name) + field(2, field(1, tensor_type))))
    return name


def declare_output(name: str, value: str) -> None:
    graph.append(field(1, field(1, value) + field(2, name) + field(4, "Identity")) + field(12, field(1, name)))


def name_of(value: str | float | list[int]) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        elements = field(1, len(value)) + field(2, INT64) + field(7, *value)
    elif isinstance(value, int):
        elements = field(2, INT64) + field(7, value)
    else:
        elements = field(2, FLOAT) + field(9, struct.pack("<f", value))
    name = f"constant{len(graph)}"
    graph.append(field(5, field(8, name) + elements))
    return name


def attribute(name: str, value: int | list[int]) -> bytes:
    return field(1, name) + (
        field(8, *value) + field(20, 7) if isinstance(value, list) else field(3, value) + field(20, 2)
    )


class Names(dict[str, Any]):
    def __missing__(self, op: str) -> Callable[..., str]:
        def add_node(*values: str | float | list[int], **attributes: int | list[int]) -> str:
            inputs, name = field(1, *map(name_of, values)), f"value{len(graph)}"
            listed = field(5, *(attribute(*pair) for pair in attributes.items()))
            graph.append(field(1, inputs + field(2, name) + field(4, op) + listed))
            return name

        return add_node


exec(Path(sys.argv[1]).read_text(), {}, Names(input=declare_input, output=declare_output))  # noqa: S102
sys.stdout.buffer.write(field(1, 10) + field(7, b"".join(graph)) + field(8, field(2, 21)))
