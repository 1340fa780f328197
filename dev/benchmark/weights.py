"""Measure the peak memory of compiling and of running a model with 4.3 GB of weights in a safetensors file.

    weights.py --tenon target/release/tenon [--layers N]

The weights stay outside the module first, and are then stored in it. Each result is checked. The status is 1 if a
compilation peaks over 600 MB, or a run over 1.15 times the weights plus the arena. The temporary folder needs room for
the weights twice.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from growth import WIDTH, Bench, write_permutations

MOST_COMPILING_MEGABYTES = 600
MOST_RUNNING_RATIO = 1.15


def program(layers: int) -> str:
    """A chain of products, whose weights have the names that JAX gives the items of a list."""
    rows, matrix = f"tensor<4x{WIDTH}xf32>", f"tensor<{WIDTH}x{WIDTH}xf32>"
    weights = "".join(f', %w{at}: {matrix} loc("weights[{at}]")' for at in range(layers))
    product = f"contracting_dims = [1] x [0] : ({rows}, {matrix}) -> {rows}"
    body = "".join(f"  %x{at + 1} = stablehlo.dot_general %x{at}, %w{at}, {product}\n" for at in range(layers))
    return f'func.func @main(%x0: {rows} loc("x"){weights}) -> {rows} {{\n{body}  return %x{layers} : {rows}\n}}\n'


def measure(bench: Bench, title: str, command: str, flags: list[str], most_megabytes: float) -> bool:
    """Prints a row, and says whether the peak is within the limit."""
    start = time.perf_counter()
    _, megabytes = bench.call(command, flags)
    print(f"| {title} | {megabytes:,.0f} | {most_megabytes:,.0f} | {time.perf_counter() - start:.1f} |", flush=True)
    return megabytes <= most_megabytes


def arena_megabytes(bench: Bench) -> float:
    inspect = [str(bench.tenon), "inspect", "model.tnm", "--json"]
    module = json.loads(subprocess.check_output(inspect, cwd=bench.folder))
    return float(module["targets"][0]["functions"][0]["arena_bytes"]) / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tenon", type=Path, required=True, help="the command to measure")
    parser.add_argument("--layers", type=int, default=64, help="each has 67 MB")
    options = parser.parse_args()
    weight_megabytes = options.layers * 4 * WIDTH**2 / 1e6
    files = ["--parameters=weights.safetensors"]
    within = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.tenon.resolve(), Path(folder))
        expected = write_permutations(bench.folder, options.layers)
        (bench.folder / "model.mlir").write_text(program(options.layers))
        print(f"{weight_megabytes:,.0f} MB of weights\n\n| | peak in MB | limit | seconds |\n|---|---|---|---|")
        for kind, at_compile, at_load in [("external", ["--external-parameters"], files), ("stored", [], [])]:
            flags = ["model.mlir", *files, *at_compile]
            within.append(measure(bench, f"Compiling, {kind}", "compile", flags, MOST_COMPILING_MEGABYTES))
            flags = ["model.tnm", "--input=@input.npy", "--output=@output.npy", *at_load]
            limit = MOST_RUNNING_RATIO * weight_megabytes + arena_megabytes(bench)
            within.append(measure(bench, f"Loading and one call, {kind}", "run", flags, limit))
            np.testing.assert_array_equal(np.load(bench.folder / "output.npy"), expected)
    return 0 if all(within) else 1


if __name__ == "__main__":
    sys.exit(main())
