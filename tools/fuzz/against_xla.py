"""Compares Tenon with XLA on random JAX functions, plain and under `grad`, `vmap` and symbolic sizes.

`cargo xtask fuzz --jax` runs it. XLA's result in float64 is the truth, and its own error in float32 sets the tolerance.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from jax_steps import SIZES, STEPS, Array, Draw

TRANSFORMS = ("plain", "grad", "grad", "vmap", "vmap_grad", "grad_vmap", "symbolic", "grad_symbolic")


@dataclass(frozen=True)
class Case:
    """Each step is a name and a seed, and suits any shape, so a case with fewer steps is still valid."""

    seed: int
    shape: tuple[int, ...]
    transform: str
    steps: tuple[tuple[str, int], ...]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=int(time.time()))
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--seconds", type=int)
    parser.add_argument("--keep", type=Path, default=Path("target/fuzz"))
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--compile-flag", action="append", default=[])
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)

    start, tried, failed = time.monotonic(), 0, 0
    while time.monotonic() - start < options.seconds if options.seconds else tried < options.cases:
        failed += not passes(generate(options.seed + tried), options)
        tried += 1
    print(f"{tried - failed} passed, {failed} failed, from seed {options.seed}")
    return int(failed > 0)


def generate(seed: int) -> Case:
    rng = Random(seed)
    shape = tuple(rng.choice(SIZES) for _ in range(rng.choice((2, 2, 3, 3))))
    steps = tuple((rng.choice(list(STEPS)), rng.getrandbits(32)) for _ in range(rng.randint(1, 6)))
    return Case(seed, shape, rng.choice(TRANSFORMS), steps)


def passes(case: Case, options: argparse.Namespace) -> bool:
    """If the case fails, it is shrunk, reported and kept."""

    def fails(candidate: Case) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            return attempt(candidate, Path(folder), options) is not None

    if not fails(case):
        return True
    while not options.no_shrink and (smaller := next(filter(fails, simpler(case)), None)):
        case = smaller
    folder = options.keep / f"jax-{case.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    names = ", ".join(name for name, _ in case.steps)
    print(f"{folder / 'program.mlir'}: {case.transform} of {names}: {attempt(case, folder, options)}", flush=True)
    return False


def simpler(case: Case) -> Iterator[Case]:
    for steps in itertools.combinations(case.steps, len(case.steps) - 1):
        if steps:
            yield replace(case, steps=steps)
    if case.transform != "plain":
        for transform in ("plain", *case.transform.split("_")):
            if transform != case.transform:
                yield replace(case, transform=transform)


def function_of(case: Case) -> tuple[Callable[..., Any], list[Array]]:
    """The transformed function of an input and of weights, and its arguments in float32."""
    rng = np.random.default_rng(case.seed)
    weights: list[Array] = []

    def chain(x: Array, take: Callable[[tuple[int, ...]], Array]) -> Array:
        earlier = [x]
        for name, seed in case.steps:
            earlier.append(STEPS[name](Draw(Random(seed), take, earlier), earlier[-1]))
        return earlier[-1]

    def make_weight(shape: tuple[int, ...]) -> Array:
        weights.append(rng.standard_normal(shape, np.float32))
        return weights[-1]

    jax.eval_shape(lambda x: chain(x, make_weight), jax.ShapeDtypeStruct(case.shape, np.float32))

    def plain(x: Array, given: list[Array]) -> Array:
        rest = iter(given)
        return chain(x, lambda _: next(rest))

    def with_gradient(inner: Callable[..., Array]) -> Callable[..., Any]:
        return jax.value_and_grad(lambda x, given: jnp.sin(inner(x, given)).mean(), argnums=(0, 1))

    function: Callable[..., Any] = plain
    shape = case.shape
    for transform in reversed(case.transform.split("_")):
        if transform == "grad":
            function = with_gradient(function)
        elif transform != "plain":
            function, shape = jax.vmap(function, in_axes=(0, None)), (int(rng.integers(1, 6)), *shape)
    return lambda x, *given: jax.tree.leaves(function(x, list(given))), [
        rng.standard_normal(shape, np.float32),
        *weights,
    ]


def attempt(case: Case, folder: Path, options: argparse.Namespace) -> str | None:
    """What went wrong, if anything did. The files and the commands stay in `folder`."""
    function, arguments = function_of(case)
    jitted = jax.jit(function, keep_unused=True)
    types = [jax.ShapeDtypeStruct(argument.shape, argument.dtype) for argument in arguments]
    if "symbolic" in case.transform:
        types[0] = jax.ShapeDtypeStruct((*export.symbolic_shape("b"), *case.shape), np.float32)
    (folder / "program.mlir").write_text(export.export(jitted)(*types).mlir_module())
    single, double = jitted(*arguments), jitted(*(argument.astype(np.float64) for argument in arguments))
    jax.clear_caches()

    run = ["run", "program.tnm"]
    for index, argument in enumerate(arguments):
        np.save(folder / f"input{index}.npy", argument)
        run.append(f"--input=@input{index}.npy")
    run += [f"--output=@output{index}.npy" for index in range(len(single))]
    steps = [["compile", "program.mlir", *options.compile_flag, "-o", "program.tnm"], run]
    commands = [["env", "TENON_GUARD_PAGES=1", str(options.tenon.resolve()), *step] for step in steps]
    (folder / "repro.sh").write_text("".join(" ".join(command) + "\n" for command in commands))
    for (name, *_), command in zip(steps, commands, strict=True):
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60, check=False)
        except subprocess.TimeoutExpired:
            return f"{name}: no answer in 60 s"
        if done.returncode:
            message = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr)
            return f"{name}: status {done.returncode}: {message[:200]}"

    for index, (near, truth) in enumerate(zip(map(np.asarray, single), map(np.asarray, double), strict=True)):
        np.save(folder / f"expected{index}.npy", near)
        got = np.load(folder / f"output{index}.npy")
        if got.shape != truth.shape:
            return f"result {index} has shape {got.shape}, not {truth.shape}"
        tolerance = 16 * np.abs(near - truth).max() + 1e-4 * np.abs(truth).max() + 1e-6
        if np.isfinite(tolerance) and not (error := np.abs(got - truth).max()) <= tolerance:
            return f"result {index} is off by {error:.1e} (tolerance {tolerance:.1e})"
    return None


if __name__ == "__main__":
    sys.exit(main())
