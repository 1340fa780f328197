"""Measure the peak memory of compiling a model whose weights are constants, or are bound with --bind.

    constants.py --tenon target/release/tenon [--layers N]

Each module's result is checked. The temporary folder needs room for the weights six times.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from growth import WIDTH, Bench, safetensors_header, write_permutations
from weights import program

MATRIX = f"tensor<{WIDTH}x{WIDTH}xf32>"


def matrices(folder: Path, layers: int) -> np.ndarray:
    start = len(safetensors_header(layers))
    return np.memmap(folder / "weights.safetensors", np.float32, "r", start, (layers, WIDTH, WIDTH))


def with_constants(weights: np.ndarray, as_resources: bool) -> Iterator[str]:
    """The text of the chain of products, in pieces."""
    rows = f"tensor<4x{WIDTH}xf32>"
    yield f"func.func @main(%x0: {rows}) -> {rows} {{\n"
    for at, matrix in enumerate(weights):
        value = f"dense_resource<w{at}>" if as_resources else f'dense<"0x{matrix.data.hex()}">'
        yield f"  %w{at} = stablehlo.constant {value} : {MATRIX}\n"
    yield program(len(weights)).partition("\n")[2]
    if as_resources:
        yield "{-# dialect_resources: {builtin: {\n"
        for at, matrix in enumerate(weights):
            # A resource starts with its alignment.
            yield f'{"," if at else ""}w{at}: "0x04000000{matrix.data.hex()}"\n'
        yield "}} #-}\n"


def forms(bench: Bench, layers: int) -> Iterator[tuple[str, list[str]]]:
    """Writes each form's files, and gives its title and its flags."""
    weights = matrices(bench.folder, layers)
    (bench.folder / "model.mlir").write_text(program(layers))
    for at, matrix in enumerate(weights):
        np.save(bench.folder / f"{at}.npy", matrix)
    for kind, place in [("safetensors", "weights.safetensors:{}"), (".npy", "{}.npy")]:
        yield f"`--bind` of {kind}", ["model.mlir", *(f"--bind={at + 1}=@{place.format(at)}" for at in range(layers))]
    for kind in ["dense", "dense_resource"]:
        with open(bench.folder / "model.mlir", "w") as file:
            file.writelines(with_constants(weights, kind == "dense_resource"))
        yield f"`{kind}` in text", ["model.mlir"]
        bench.call("opt", ["model.mlir", "--emit-bytecode", "-o", "model.mlirbc"])
        yield f"`{kind}` in bytecode", ["model.mlirbc"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tenon", type=Path, required=True, help="the command to measure")
    parser.add_argument("--layers", type=int, default=16, help="each has 67 MB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.tenon.resolve(), Path(folder))
        expected = write_permutations(bench.folder, options.layers)
        print(f"{options.layers * 4 * WIDTH**2 / 1e6:,.0f} MB of weights\n\n| | peak in MB | seconds |\n|---|---|---|")
        for title, flags in forms(bench, options.layers):
            start = time.perf_counter()
            _, megabytes = bench.call("compile", [*flags, "-o", "model.tnm"])
            print(f"| {title} | {megabytes:,.0f} | {time.perf_counter() - start:.1f} |", flush=True)
            bench.call("run", ["model.tnm", "--input=@input.npy", "--output=@output.npy"])
            np.testing.assert_array_equal(np.load(bench.folder / "output.npy"), expected)


if __name__ == "__main__":
    main()
