"""Compares Tenon, under its default flags, with XLA on random JAX functions. `cargo xtask fuzz --jax` runs it.

Each family of functions is a module that draws a case, and says what XLA allows for its results.
"""

import argparse
import itertools
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import jax
import jax.numpy as jnp
import jax_exact
import jax_layers
import jax_sums
import numpy as np
from jax import export
from jax_cases import Array, Case, Problem

FAMILIES = {"layers": jax_layers, "exact": jax_exact, "sums": jax_sums}
# A command that takes this many seconds has hung.
PATIENCE = 60
# Shrinking tries these in place of a larger size. Each is just over a vector's width or a block's length.
SMALLER_SIZES = (1, 3, 9, 33, 1025, 32_769)


@dataclass
class Failure:
    # Shrinking keeps this the same.
    stage: str
    detail: str


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path)
    parser.add_argument("--seed", type=int, default=int(time.time()))
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--seconds", type=int)
    parser.add_argument("--family", choices=FAMILIES)
    parser.add_argument("--keep", type=Path, default=Path("target/fuzz"))
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--compile-flag", action="append", default=[])
    parser.add_argument("--judge", type=Path)
    options = parser.parse_args()
    if options.judge:
        fault = first_fault(options.judge)
        print(fault or "the results are right")
        return int(fault is not None)
    if not options.tenon:
        parser.error("--tenon or --judge is needed")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)

    cases = (case for case in map(generate, itertools.count(options.seed)) if options.family in (None, case.family))
    start, tried, failed = time.monotonic(), 0, 0
    while time.monotonic() - start < options.seconds if options.seconds else tried < options.cases:
        case = next(cases)
        try:
            failed += not passes(case, options)
            tried += 1
        except jax.errors.JaxRuntimeError as error:
            print(f"seed {case.seed} is passed over, since XLA fails: {str(error).splitlines()[0]}", flush=True)
    print(f"{tried - failed} passed, {failed} failed, from seed {options.seed}")
    return int(failed > 0)


def generate(seed: int) -> Case:
    rng = Random(seed)
    case: Case = rng.choice(list(FAMILIES.values())).draw_case(seed, rng)
    return case


def passes(case: Case, options: argparse.Namespace) -> bool:
    """If the case fails, it is shrunk, reported and kept."""

    def failure_of(candidate: Case) -> Failure | None:
        with tempfile.TemporaryDirectory() as folder:
            return attempt(candidate, Path(folder), options)

    if not (first := failure_of(case)):
        return True

    def fails_alike(candidate: Case) -> bool:
        try:
            return (failure := failure_of(candidate)) is not None and failure.stage == first.stage
        except jax.errors.JaxRuntimeError:
            return False

    while not options.no_shrink and (smaller := next(filter(fails_alike, simpler(case)), None)):
        case = smaller
    folder = options.keep / f"jax-{case.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    failure, names = attempt(case, folder, options) or first, ", ".join(name for name, _ in case.steps)
    what = f"{case.transform} of {names} on {case.values} {case.dtype}{list(case.shape)}"
    print(f"{folder / 'program.mlir'}: {what}: {failure.stage}: {failure.detail}", flush=True)
    return False


def simpler(case: Case) -> Iterator[Case]:
    for steps in itertools.combinations(case.steps, len(case.steps) - 1):
        if steps:
            yield replace(case, steps=steps)
    if case.transform != "plain":
        for transform in ("plain", *case.transform.split("_")):
            if transform != case.transform:
                yield replace(case, transform=transform)
    for axis, size in enumerate(case.shape):
        for smaller in SMALLER_SIZES:
            if smaller < size:
                yield replace(case, shape=(*case.shape[:axis], smaller, *case.shape[axis + 1 :]))


def attempt(case: Case, folder: Path, options: argparse.Namespace) -> Failure | None:
    """What went wrong, if anything did. The files and a script that repeats it stay in `folder`."""
    problem: Problem = FAMILIES[case.family].problem_of(case)
    write_files(problem, "symbolic" in case.transform, folder)
    jax.clear_caches()

    run = ["run", "program.tnm"]
    run += [f"--input=@input{index}.npy" for index in range(len(problem.arguments))]
    run += [f"--output=@result{index}.npy" for index in range(len(problem.allowed))]
    commands = [["compile", "program.mlir", *options.compile_flag, "-o", "program.tnm"], run]
    write_script(commands, options.tenon.resolve(), folder)
    for command in commands:
        guarded = ["env", "TENON_GUARD_PAGES=1", str(options.tenon.resolve()), *command]
        try:
            done = subprocess.run(guarded, cwd=folder, capture_output=True, text=True, timeout=PATIENCE, check=False)
        except subprocess.TimeoutExpired:
            return Failure(f"{command[0]} hangs", f"no answer in {PATIENCE} s")
        if done.returncode:
            message = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr)
            return Failure(f"{command[0]} (exit status: {done.returncode})", message[:300])
    fault = first_fault(folder)
    return Failure("wrong result", fault) if fault else None


def write_files(problem: Problem, is_symbolic: bool, folder: Path) -> None:
    types = [jax.ShapeDtypeStruct(argument.shape, argument.dtype) for argument in problem.arguments]
    if is_symbolic:
        types[0] = jax.ShapeDtypeStruct((*export.symbolic_shape("n"), *types[0].shape[1:]), types[0].dtype)
    exported = export.export(jax.jit(problem.function, keep_unused=True))(*types)
    (folder / "program.mlir").write_text(exported.mlir_module())
    for index, argument in enumerate(problem.arguments):
        np.save(folder / f"input{index}.npy", argument)
    for index, allowed in enumerate(problem.allowed):
        np.savez(folder / f"allowed{index}.npz", truth=allowed.truth, tolerance=allowed.tolerance)


def write_script(commands: list[list[str]], tenon: Path, folder: Path) -> None:
    """`repro.sh` fails as long as the fault is there."""
    lines = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', "export TENON_GUARD_PAGES=1"]
    lines.append(f'[ -n "$TENON" ] || TENON={shlex.quote(str(tenon))}')
    lines += [f'"$TENON" {shlex.join(command)}' for command in commands]
    lines.append(shlex.join([sys.executable, "-B", str(Path(__file__).resolve()), "--judge", "."]))
    (folder / "repro.sh").write_text("\n".join(lines) + "\n")


def first_fault(folder: Path) -> str | None:
    """Describes the first element of the results in `folder` that is not allowed."""
    for index in itertools.count():
        if index > 0 and not (folder / f"allowed{index}.npz").exists():
            break
        with np.load(folder / f"allowed{index}.npz") as allowed:
            fault = compare(np.load(folder / f"result{index}.npy"), allowed["truth"], allowed["tolerance"])
        if fault:
            return f"result {index}{fault}"
    return None


def compare(result: Array, truth: Array, tolerance: Array) -> str | None:
    if result.shape != truth.shape:
        return f" has shape {result.shape}, and not {truth.shape}"
    # NumPy has no bfloat16, and reads it as two raw bytes.
    if result.dtype.kind == "V":
        result = result.view(jnp.bfloat16).astype(np.float32)
    tolerance = np.broadcast_to(tolerance, truth.shape)
    is_right = result == truth
    if truth.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            is_close = (np.abs(result - truth) <= tolerance) | ~np.isfinite(tolerance)
        is_right |= np.where(np.isfinite(truth), is_close, np.isnan(truth) & np.isnan(result))
    if is_right.all():
        return None
    at = int(np.argmin(is_right))
    return f", element {at}, is {result.flat[at]} and should be {truth.flat[at]} within {tolerance.flat[at]:.1e}"


if __name__ == "__main__":
    sys.exit(main())
