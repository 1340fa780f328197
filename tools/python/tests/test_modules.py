"""Compiling, saving and loading."""

import os
import pickle
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

A = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_a_program_is_text_bytes_or_a_file(program, module, tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(program)
    for source in (program.encode(), path, str(path)):
        assert_array_equal(tenon.compile(source).main(A, A * 3), A * -2)
    with pytest.raises(FileNotFoundError, match="absent.mlir"):
        tenon.compile("absent.mlir")
    with pytest.raises(TypeError, match="not a function; for a JAX function, use tenon.jit"):
        tenon.compile(lambda x: x)


def test_a_program_is_the_same_however_it_was_saved(program, tmp_path):
    windows = program.replace("\n", "\r\n")
    path = tmp_path / os.fsdecode(b"caf\xe9 d\xc3\xa9j\xc3\xa0.mlir")
    path.write_bytes(windows.encode("utf-16"))
    for source in ("\ufeff" + windows, windows.encode("utf-8-sig"), windows.encode("utf-16"), path, str(path)):
        assert_array_equal(tenon.compile(source).main(A, A * 3), A * -2)


def test_deep_nesting_needs_no_stack_of_the_calling_thread(program):
    def nested(depth):
        return program.replace("%b :", "%b {test.deep = " + "[" * depth + "]" * depth + "} :", 1)

    earlier = threading.stack_size(128 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            deep, too_deep = (pool.submit(tenon.compile, nested(depth)) for depth in (4000, 1_000_000))
    finally:
        threading.stack_size(earlier)
    assert_array_equal(deep.result().main(A, A * 3), A * -2)
    with pytest.raises(tenon.CompileError, match="nested deeper than the limit"):
        too_deep.result()


@pytest.mark.parametrize("platforms", [["cpu"], ["cuda", "cpu"]])
def test_an_export_takes_every_leaf_of_its_arguments(platforms):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 3"), np.float32)
    function = jax.jit(lambda unused, pair: pair["b"].sum(0) - pair["a"])
    exported = jax.export.export(function, platforms=platforms)(A, {"b": rows, "a": A[0]})
    module = tenon.compile(exported)
    for b in (A, A[:1]):
        assert_array_equal(module.main(A, A[0], b), b.sum(0) - A[0])


def test_a_portable_artifact_is_a_program():
    artifact = jax.export.export(jax.jit(jnp.negative))(A).mlir_module_serialized
    assert_array_equal(tenon.compile(artifact).main(A), -A)


def test_another_format_is_named_with_the_way_to_stablehlo():
    with pytest.raises(tenon.CompileError, match="(?s)pickle.*StableHLO"):
        tenon.compile(pickle.dumps({"weights": A}))


def test_a_module_of_mlirs_bindings_is_a_program():
    assert_array_equal(tenon.compile(jax.jit(jnp.negative).lower(A).compiler_ir()).main(A), -A)


def test_a_failed_assertion_is_an_exception():
    even = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2 * n"), np.float32)
    module = tenon.compile(jax.export.export(jax.jit(lambda x: x.reshape(2, -1)))(even))
    with pytest.raises(tenon.ExecutionError, match="Division had remainder 1"):
        module.main(A[0])
    assert_array_equal(module.main(A.ravel()), A)


def test_a_module_survives_a_file_bytes_and_pickle(module, tmp_path):
    path = tmp_path / "model.tnm"
    module.save(path)
    copies = [tenon.load(path), tenon.load(str(path), "local-sync"), tenon.load(bytes(module), threads=1)]
    copies.append(pickle.loads(pickle.dumps(module)))
    # The loaded ones have the file mapped.
    tenon.compile("func.func @other() { return }").save(path)
    for copy in copies:
        assert list(copy) == ["main", "save", "nothing"]
        assert_array_equal(copy.main(A, A * 3), A * -2)
    assert copies[1].main.device == "local-sync"
    assert [file.name for file in tmp_path.iterdir()] == ["model.tnm"]


def test_a_module_for_another_machine_is_saved_but_not_run(program, tmp_path):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    module = tenon.compile(program, flags=[f"--iree-llvmcpu-target-triple={other}-unknown-linux-gnu"])
    module.save(tmp_path / "other.tnm")
    with pytest.raises(tenon.DeviceError, match=other):
        tenon.load(tmp_path / "other.tnm")


@pytest.mark.parametrize("device", tenon.devices())
def test_a_device_chooses_its_target(program, device):
    module = tenon.compile(program, device)
    assert module.main.device == device.partition("://")[0]
    assert_array_equal(module.main(A, A * 3), A * -2)
    assert_array_equal(tenon.load(bytes(module)).main(A, A * 3), A * -2)
    assert_array_equal(tenon.jit(lambda x: x @ x.T, device=device)(A), A @ A.T)


def test_bad_files_are_named(program, module, tmp_path):
    path, good = tmp_path / "model.tnm", bytes(module)
    with pytest.raises(FileNotFoundError, match="model.tnm"):
        tenon.load(path)
    for content, message in [
        (good[:-9], "truncated"),
        (good[:100] + bytes([good[100] ^ 1]) + good[101:], "damaged"),
        (program.encode(), "an MLIR program"),
        (b"", "empty"),
    ]:
        path.write_bytes(content)
        with pytest.raises(tenon.ModuleError, match=f"model.tnm: .*{message}"):
            tenon.load(path)
    with pytest.raises(FileNotFoundError, match="absent/model.tnm"):
        module.save(tmp_path / "absent" / "model.tnm")


def test_unknown_names_are_refused(program, module):
    with pytest.raises(AttributeError, match="no function 'predict'; its functions are: main, save, nothing"):
        module.predict(A)
    with pytest.raises(KeyError):
        module["predict"]
    with pytest.raises(tenon.DeviceError, match="local-task"):
        tenon.compile(program, "locl-task")
    with pytest.raises(tenon.CompileError, match="did you mean 'iree-opt-level'"):
        tenon.compile(program, flags=["--iree-opt-levl=O0"])
    with pytest.raises(TypeError, match="flags is a list"):
        tenon.compile(program, flags="--iree-opt-level=O0")
    with pytest.raises(ValueError, match="stop before a module"):
        tenon.compile(program, flags=["--compile-to=input"])
    with pytest.raises(ValueError, match="at least 1"):
        tenon.compile(program, threads=0)
    assert "local-task://0" in tenon.devices()


def test_an_error_carries_its_diagnostics(program):
    with pytest.raises(tenon.CompileError) as caught:
        tenon.compile(program.replace("subtract", "subtrct"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.kind, error.origin) == ("invalid", None)
    assert error.diagnostics[0].place == ("<string>", 3, 12)
    assert str(error).startswith("<string>:3:12: error: unknown op 'stablehlo.subtrct'")


def test_an_error_shows_the_line_of_python():
    def model(x):
        y = jnp.tanh(x)
        return jax.ffi.ffi_call("cu_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))(y)

    allowed = [jax.export.DisabledSafetyCheck.custom_call("cu_kernel")]
    with pytest.raises(tenon.CompileError, match="cu_kernel") as caught:
        tenon.compile(jax.export.export(jax.jit(model), disabled_checks=allowed)(A))
    assert caught.value.kind == "unsupported"
    assert caught.value.origin[:2] == (__file__, model.__code__.co_firstlineno + 2)
    assert str(caught.value).endswith('("cu_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))(y)')


def test_a_warning_blames_the_caller(tmp_path):
    """Only plugins warn, and they are loaded once in a process."""
    source = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { %0 = example.relu %x : (tensor<2xf32>) -> tensor<2xf32> return %0 : tensor<2xf32> }"
    script = tmp_path / "caller.py"
    script.write_text(
        f"import tenon\ntenon.compile({source!r}, flags=['--iree-plugin=example', '--iree-example-flag'])"
    )
    plugin = Path(tenon._native.__file__).resolve().with_name("libtenon_example.so")
    environment = {**os.environ, "IREE_LOAD_PLUGINS": str(plugin)}
    errors = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, check=True
    ).stderr
    assert errors.startswith(f"{script}:2: CompileWarning") and "the example plugin lowers" in errors


def test_narrowed_arguments_must_fit():
    source = "func.func @main(%x: tensor<i64>) -> tensor<i64> {\n%0 = stablehlo.negate %x : tensor<i64>\nreturn %0 : tensor<i64> }"
    assert tenon.compile(source).main(1 << 40) == -(1 << 40)
    with pytest.raises(ValueError, match="does not fit"):
        tenon.compile(source, flags=["--iree-input-demote-i64-to-i32"]).main(1 << 40)


def test_threads_may_compile_at_once(program, module):
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: bytes(tenon.compile(program)), range(3))) == {bytes(module)}
