"""Packs each kind of case into an archive of the bundle for GPUs, which `bundle_case.py` reads."""

import base64
import io
import json
import math
import re
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist
from typing import Any

import jax
import jax.extend
import ml_dtypes
import numpy as np
from bundle_case import TYPES, seeded
from workload import Arrays, Workload, integers, normals

# A model or a program keeps its data up to this size, compressed, since some depend on their own seeds.
KEPT_BYTES = 4 << 20
LARGE_BYTES = 64 << 10
SAMPLE = 16_384
PRODUCTS = ("dot_general", "conv_general_dilated")
QUANTILES = np.array([NormalDist().inv_cdf((level + 0.5) / 256) for level in range(256)])


def compile_source(compiler: list[str], name: str, source: str) -> tuple[bytes, str]:
    """The module, and what the compiler has said."""
    with tempfile.TemporaryDirectory() as scratch:
        path, module = Path(scratch, f"{name}.mlir"), Path(scratch, "module.tnm")
        path.write_text(source)
        done = subprocess.run([*compiler, path, "-o", module], stderr=subprocess.PIPE, text=True, check=False)
        if done.returncode:
            sys.exit(f"{done.stderr}error: {name} does not compile")
        return module.read_bytes(), done.stderr


def lift_weights(fn: Callable[..., Arrays], specs: tuple) -> tuple[Callable[..., Arrays], tuple[np.ndarray, ...]]:
    """A function that takes its large constants as further arguments, and those constants."""
    closed = jax.make_jaxpr(fn)(*specs)
    large = [at for at, const in enumerate(closed.consts) if const.nbytes > LARGE_BYTES]

    def lifted(*args: jax.Array) -> Arrays:
        given = dict(zip(large, args[len(specs) :], strict=True))
        consts = [given.get(at, const) for at, const in enumerate(closed.consts)]
        return tuple(jax.core.eval_jaxpr(closed.jaxpr, consts, *args[: len(specs)]))

    return lifted, tuple(np.asarray(closed.consts[at]) for at in large)


def export(fn: Callable[..., Arrays], specs: tuple, target: str) -> str:
    lifted, weights = lift_weights(fn, specs)
    jitted = jax.jit(lifted, keep_unused=True)
    return str(jax.export.export(jitted, platforms=[target])(*specs, *weights).mlir_module())


def describe(array: np.ndarray) -> dict:
    (name,) = (name for name, dtype in TYPES.items() if dtype == array.dtype.name)
    return {"shape": array.shape, "type": name}


def levels(array: np.ndarray) -> bytes:
    """256 values that stand for an array's: any byte, or floats of its mean and deviation."""
    if array.itemsize == 1:
        return bytes(range(256))
    wide = array.astype(np.float32, copy=False)
    return bytes((wide.mean() + wide.std() * QUANTILES).astype(array.dtype).tobytes())


def pack_arguments(workload: Workload, files: zipfile.ZipFile) -> tuple[list[np.ndarray], list[dict]]:
    """Stores each argument or its levels, and gives the arguments as `check.py` will have them."""
    is_small = workload.group != "kernel" and sum(arg.nbytes for arg in workload.args) < 4 * KEPT_BYTES
    keeps_all = is_small and sum(len(zlib.compress(arg.tobytes(), 1)) for arg in workload.args) <= KEPT_BYTES
    arguments, records = [], []
    for index, array in enumerate(workload.args):
        records.append(describe(array))
        if keeps_all or array.nbytes <= LARGE_BYTES or array.dtype in (np.int32, np.bool_):
            files.writestr(f"input{index}.bin", array.tobytes())
        else:
            values = levels(array)
            files.writestr(f"levels{index}.bin", values)
            array = np.frombuffer(seeded(array.size, index, values), array.dtype).reshape(array.shape)
        arguments.append(array)
    return arguments, records


def magnitude(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(array, dtype=np.float64)))) if array.size else 0.0


def least(array: np.ndarray) -> float:
    return float(np.abs(array.astype(np.float64)).min()) if array.size else 0.0


def pack_results(results: Arrays, originals: Arrays, workload: Workload, files: zipfile.ZipFile) -> list[dict]:
    """Stores a sample of each, at a stride that meets every row and column.

    The tolerance is meant for the `originals`, from the workload's own data. So the least that it allows any of those
    keeps its proportion to the results. That is more than `atol` if all lie far from zero, as GPT-2's logits do.
    """
    records = []
    for index, array in enumerate(map(np.asarray, results)):
        stride = max(1, array.size // SAMPLE)
        while array.size and math.gcd(stride, array.size) != 1:
            stride += 1
        files.writestr(f"expected{index}.bin", array.ravel()[::stride].tobytes())
        original = magnitude(np.asarray(originals[index]))
        scale = magnitude(array) / original if original else 1.0
        lost_offset = max(0.0, scale * least(np.asarray(originals[index])) - least(array))
        atol = workload.atol * scale + workload.rtol * lost_offset
        records.append(describe(array) | {"stride": stride, "atol": atol})
    return records


def pack_data(workload: Workload, files: zipfile.ZipFile, **meta: Any) -> None:
    lifted, weights = lift_weights(workload.fn, workload.args)
    given = (*workload.args, *weights)
    arguments, inputs = pack_arguments(replace(workload, args=given), files)
    jitted = jax.jit(lifted)
    outputs = pack_results(jitted(*arguments), jitted(*given), workload, files)
    meta |= {"group": workload.group, "rtol": workload.rtol, "inputs": inputs, "outputs": outputs}
    files.writestr("meta.json", json.dumps(meta))


def pack_workload(workload: Workload, archive: Path, compiler: list[str], sanitize: bool) -> None:
    fn, args = workload.fn, workload.args
    specs = jax.export.symbolic_args_specs(args, workload.shapes) if workload.shapes else args
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("module.tnm", compile_source(compiler, archive.stem, export(fn, specs, "cpu"))[0])
        for peer, precision in (("xla", None), ("xla-f32", "highest")):
            with jax.default_matmul_precision(precision):
                for target in ("cpu", "cuda"):
                    files.writestr(f"{peer}.{target}.mlir", export(fn, args, target))
        pack_data(workload, files, sanitize=sanitize)


def equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def products_of(workload: Workload) -> Iterator[Workload]:
    """Each product and convolution as a program of its own, whose arguments are only described."""
    for equation in equations(jax.make_jaxpr(workload.fn)(*workload.args).jaxpr):
        operands = [variable.aval for variable in equation.invars]
        if equation.primitive.name in PRODUCTS and all(it.dtype.name in TYPES.values() for it in operands):
            yield alone(equation, operands)


def alone(equation: Any, operands: list[Any]) -> Workload:
    is_float = jax.numpy.issubdtype(operands[0].dtype, jax.numpy.floating)
    params = equation.params | {"preferred_element_type": np.dtype(np.float32 if is_float else np.int32)}
    if equation.primitive.name == "dot_general":
        depth = math.prod(operands[0].shape[dim] for dim in params["dimension_numbers"][0][0])
    else:
        depth = operands[1].size // operands[1].shape[params["dimension_numbers"].rhs_spec[0]]
    specs = tuple(jax.ShapeDtypeStruct(it.shape, it.dtype) for it in operands)
    flops = 2 * depth * equation.outvars[0].aval.size
    # The factors have unit variance. A program's `algorithm` may round them to 8 bits.
    atol = depth**0.5 * (2e-2 if isinstance(params["precision"], jax.lax.DotAlgorithmPreset) else 5e-5)
    return Workload("kernel", lambda x, y: (equation.primitive.bind(x, y, **params),), specs, flops, atol=atol)


def tilings(product: Workload, compiler: list[str], count: int) -> Iterator[tuple[bytes, list[list[str]]]]:
    """A module for each rank of tiling, and its row of the table of tilings for each target that tiles it."""
    source = export(product.fn, product.args, "cpu")
    for rank in range(count):
        module, said = compile_source([*compiler, "--explain", f"--gpu-tiling-rank={rank}"], "product", source)
        rows = re.findall(r"^  row +(.*(?:\n   .*)*)", said, re.MULTILINE)
        yield module, [" ".join(row.split()).split(" | ") for row in rows]


def pack_product(product: Workload, archive: Path, modules: list[tuple[bytes, list[list[str]]]]) -> None:
    def draw(seed: int, spec: Any) -> np.ndarray:
        is_float = jax.numpy.issubdtype(spec.dtype, jax.numpy.floating)
        return (normals(spec.shape, seed=seed)[0] if is_float else integers(256, spec.shape, seed)).astype(spec.dtype)

    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        for rank, (module, _) in enumerate(modules):
            files.writestr(f"tiling{rank}.tnm", module)
        args = tuple(draw(seed, spec) for seed, spec in enumerate(product.args))
        pack_data(replace(product, args=args), files, tilings=[rows for _, rows in modules], flops=product.flops)


def has_comparable_results(case: dict) -> bool:
    """A case returns the floats that NumPy lacks as their bits, which `tenon-run` would compare as integers."""
    return not any(re.match("bf16|f[468]E", expected["element"]) for expected in case["expected"])


def pack_conformance(case: dict, archive: Path, compiler: list[str]) -> None:
    """A case of StableHLO's suite, with the flags by which `tenon-run` checks it."""
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("module.tnm", compile_source(compiler, archive.stem, case["program"])[0])
        flags = ["--function=main"]
        for index, data in enumerate(case["inputs"]):
            files.writestr(f"input{index}.npy", base64.b64decode(data))
            flags.append(f"--input=@input{index}.npy")
        for index, expected in enumerate(case["expected"]):
            files.writestr(f"expected{index}.npy", base64.b64decode(expected["npy"]))
            flags.append(f"--expected_output=@expected{index}.npy")
        rtol, atol = np.max([(0.0, 0.0), *map(tolerances, case["expected"])], axis=0)
        flags += [f"--expected_{element}_threshold={atol}" for element in ("f64", "f32", "f16")]
        files.writestr("meta.json", json.dumps({"name": case["name"], "flags": [*flags, f"--expected_rtol={rtol}"]}))


def tolerances(expected: dict) -> tuple[float, float]:
    """Relative and absolute: the case's own limit, or rounding noise at the size of a typical result."""
    values = np.load(io.BytesIO(base64.b64decode(expected["npy"])))
    if values.dtype.kind not in "fc" or expected["check"] == "equal":
        return 0.0, 0.0
    eps = float(ml_dtypes.finfo(values.dtype).eps)
    noise = (2 if values.itemsize <= 2 else 32) * eps
    sizes = np.abs(values.astype(np.complex128))
    typical = float(np.median(sizes[np.isfinite(sizes)])) if np.isfinite(sizes).any() else 0.0
    if expected["check"] == "ulp":
        return max(noise, expected["limit"] * eps), noise * typical
    return noise, max(noise * typical, expected["limit"])
