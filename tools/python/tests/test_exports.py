"""What JAX writes for linear algebra on each platform, and for constants, against JAX's own results on a CPU.

Each function returns only what is unique: a factor that is defined up to a sign goes through a product or `abs`.
"""

import io
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import jax.scipy.linalg as scipy_linalg
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse
from jax.extend.mlir import ir
from jax.interpreters import mlir
from numpy.testing import assert_allclose, assert_array_equal

import tenon


def adjoint(a):
    return a.conj().mT


def random(dtype, *shape):
    real, imaginary = np.random.default_rng(sum(shape)).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def factorisations(tall):
    square, definite = tall[:3], adjoint(tall) @ tall
    w, v = lax.linalg.eigh(definite, lower=False)[::-1]
    return jnp.linalg.cholesky(definite), lax.linalg.lu(tall), jnp.linalg.qr(tall), jnp.linalg.inv(square), w, abs(v)


def singular_values(tall):
    results = [jnp.linalg.norm(tall, 2), abs(jnp.linalg.svd(2 * tall)[2]), abs(jnp.linalg.svd(3 * tall)[0][:, :2])]
    for a, algorithm, full in [(tall, None, True), (tall.T, lax.linalg.SvdAlgorithm.QR, False)]:
        u, s, vh = lax.linalg.svd(a, full_matrices=full, algorithm=algorithm)
        results += [s, u[:, :3] * s @ vh, adjoint(u) @ u]
    return results


def eigenvectors(tall):
    a = tall[:3]
    w, left, right = lax.linalg.eig(a)
    return (
        jnp.sort(w.real + 0.1 * w.imag),
        right * w @ jnp.linalg.inv(right),
        jnp.linalg.solve(left.T, (left * w.conj()).T),
    )


def reflectors(tall):
    pivoted = scipy_linalg.qr(tall, pivoting=True)
    multiplied = scipy_linalg.qr_multiply(tall, tall.T), scipy_linalg.qr_multiply(tall, tall[:3], mode="left")
    return pivoted, multiplied, lax.linalg.tridiagonal(tall[:3]), lax.linalg.tridiagonal(tall[:3], lower=False)


def tridiagonal_solves(tall):
    diagonals = tall[:, 0].at[0].set(0), tall[:, 1], tall[:, 2].at[-1].set(0)
    return [lax.linalg.tridiagonal_solve(*diagonals, tall, perturb_singular=perturb) for perturb in (False, True)]


def on_every_platform(tall):
    return [part(tall) for part in (factorisations, singular_values, eigenvectors, reflectors, tridiagonal_solves)]


def only_on_a_cpu(tall):
    a = tall[:3]
    t, z = scipy_linalg.schur(a)
    matrix = sparse.BCSR.fromdense(jnp.where(tall.real > 0, tall, 0), nse=12)
    return z @ t @ adjoint(z), scipy_linalg.hessenberg(a, calc_q=True), matrix @ a, matrix @ a[0]


def only_for_real_numbers(tall):
    product = lax.linalg.symmetric_product(tall.T, tall[:3], alpha=2.0, beta=3.0)
    updated = lax.linalg.cholesky_update(scipy_linalg.cholesky(tall.T @ tall), tall[0])
    return jnp.tril(product), jnp.triu(updated), lax.scan(lambda total, row: (total + row, total), tall[0], tall)


def assert_all_close(got, want):
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = 200 * np.finfo(ours.dtype).eps if ours.dtype.kind in "fc" else 0
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * np.abs(theirs).max())


def run_export(function, platforms, argument, specification=None, device=None):
    any_custom_call = jax.export.DisabledSafetyCheck.custom_call("ALL")
    export = jax.export.export(jax.jit(function), platforms=platforms, disabled_checks=[any_custom_call])
    return tenon.compile(export(argument if specification is None else specification), device).main(argument)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_jit_serves_all_of_linear_algebra(dtype):
    def everything(tall):
        return on_every_platform(tall), only_on_a_cpu(tall)

    with jax.enable_x64(dtype == np.complex128):
        tall = random(dtype, 5, 3)
        assert_all_close(tenon.jit(everything)(tall), jax.jit(everything)(tall))


def test_an_export_for_cuda_takes_any_batch():
    batched, tall = jax.vmap(on_every_platform), random(np.complex64, 2, 5, 3)
    specification = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 5, 3"), tall.dtype)
    assert_all_close(run_export(batched, ["cuda"], tall, specification), jax.jit(batched)(tall))


@pytest.mark.parametrize(
    ("function", "platforms"),
    [
        (only_for_real_numbers, ["cuda"]),
        (eigenvectors, ["rocm"]),
        (factorisations, ["tpu"]),
        (factorisations, ["cuda", "cpu"]),
    ],
)
def test_exports_for_other_platforms(function, platforms):
    tall = random(np.float32, 5, 3)
    assert_all_close(run_export(function, platforms, tall), jax.jit(function)(tall))


def test_routines_serve_a_gpu():
    if not tenon._native.devices("vulkan"):
        pytest.skip("there is no vulkan device")
    tall = random(np.float32, 5, 3)
    assert_all_close(run_export(only_on_a_cpu, ["cpu"], tall, device="vulkan"), jax.jit(only_on_a_cpu)(tall))


def test_factors_that_nothing_uses_take_no_memory():
    def small_parts(x):
        return jnp.linalg.norm(x, 2), abs(jnp.linalg.svd(x)[2]), abs(jnp.linalg.svd(x.T)[2][:2])

    # A full factor would take 360 GB.
    x = random(np.float32, 300_000, 3) * np.float32([1, 2, 3])
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    assert_all_close(tenon.jit(small_parts)(x), (s[0], abs(vh), abs(u.T[:2])))


def test_a_custom_call_of_another_runtime_is_refused_by_name():
    with pytest.raises(tenon.CompileError, match="cudnn_unheard_of"):
        tenon.jit(lambda x: jax.ffi.ffi_call("cudnn_unheard_of", x)(x))(np.ones(2, np.float32))


@pytest.mark.parametrize("form", ["text", "bytecode", "artifact"])
def test_narrow_constants_go_to_tenon_and_back(form):
    constants = [np.arange(count) % step == 0 for count in (3, 8, 101, 9000) for step in (1, 3)]
    constants += [(np.arange(101) % 3 - 1).astype(dtype) for dtype in (jnp.int4, jnp.uint2, jnp.float4_e2m1fn)]
    function = jax.jit(lambda: [jnp.asarray(constant) for constant in constants])
    lowered, bytecode = function.lower(), io.BytesIO()
    lowered.compiler_ir().operation.write_bytecode(bytecode)
    source = {
        "text": lowered.as_text().encode(),
        "bytecode": bytecode.getvalue(),
        "artifact": jax.export.export(function)().mlir_module_serialized,
    }[form]
    for got, want in zip(tenon.compile(source).main(), constants, strict=True):
        assert_array_equal(got, want)

    def values(module):
        ops = module.body.operations[0].regions[0].blocks[0].operations
        return [str(op.attributes["value"]) for op in ops if "value" in op.attributes]

    command = Path(tenon._native.__file__).resolve().with_name("tenon")
    printed = subprocess.run([command, "opt", "-"], input=source, capture_output=True, check=True).stdout
    with mlir.make_ir_context():
        assert values(ir.Module.parse(printed)) == values(lowered.compiler_ir())
