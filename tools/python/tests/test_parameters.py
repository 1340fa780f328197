"""Weights by name, and modules of several sources and processors that share them."""

import json
import pickle
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

EXTERNAL = ["--external-parameters"]
# Small whole numbers, so that every sum is exact.
RANDOM = np.random.default_rng(0)
KERNEL, BIAS, X = (RANDOM.integers(-4, 5, shape).astype(np.float32) for shape in [(256, 256), (256,), (3, 256)])
WEIGHTS = {"dense.kernel": KERNEL, "dense.bias": BIAS}


def export(x=X, platforms=("cpu",)):
    def layer(params, x):
        return x @ params["dense"]["kernel"] + params["dense"]["bias"]

    return jax.export.export(jax.jit(layer), platforms=platforms)({"dense": {"kernel": KERNEL, "bias": BIAS}}, x)


def save(path, arrays):
    header, start = {}, 0
    for name, array in arrays.items():
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [start, start := start + array.nbytes]}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + b"".join(array.tobytes() for array in arrays.values()))
    return path


@pytest.fixture(scope="module")
def weightless():
    return bytes(tenon.compile(export(), flags=EXTERNAL, parameters=WEIGHTS))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flags", [[], EXTERNAL])
def test_compiling_binds_files_and_arrays_by_name(device, flags, tmp_path):
    given = [save(tmp_path / "kernel.safetensors", {"dense.kernel": KERNEL}), {"dense.bias": BIAS}]
    module = tenon.compile(export(), device, flags, parameters=given)
    assert (len(bytes(module)) > KERNEL.nbytes) == (not flags)
    for each in (module, pickle.loads(pickle.dumps(module))):
        assert_array_equal(each.main(X), X @ KERNEL + BIAS)


def test_an_export_for_several_platforms_keeps_its_names():
    assert_array_equal(tenon.compile(export(X, ["cuda", "cpu"]), parameters=WEIGHTS).main(X), X @ KERNEL + BIAS)


def test_loading_takes_other_weights_in_any_form(weightless, tmp_path):
    other = {"dense.kernel": KERNEL.T, "dense.bias": -BIAS}
    shards = {name: save(tmp_path / f"{name}.safetensors", {name: array}) for name, array in other.items()}
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {name: path.name for name, path in shards.items()}}))
    converted = [
        {name: convert(array) for name, array in other.items()} for convert in (jax.numpy.array, tenon.to_device)
    ]
    for given in [other, *converted, index, str(tmp_path), shards.values()]:
        assert_array_equal(tenon.load(weightless, parameters=given).main(X), X @ KERNEL.T - BIAS)


def test_an_array_may_change_once_it_is_given(weightless):
    arrays = {name: array.copy() for name, array in WEIGHTS.items()}
    module = tenon.load(weightless, parameters=arrays)
    for array in arrays.values():
        array[:] = 0
    assert_array_equal(module.main(X), X @ KERNEL + BIAS)


def test_bad_parameters_are_named(weightless, tmp_path):
    for given, kind, why in [
        (None, ValueError, "the parameter dense.* is not given"),
        ({"dense.kernel": KERNEL}, ValueError, "the parameter dense.bias.* is not given"),
        (WEIGHTS | {"dense.bias": BIAS.astype(np.float64)}, ValueError, "dense.bias.*256xf32.* is given as .*256xf64"),
        (WEIGHTS | {"dense.bias": "text"}, TypeError, "the parameter dense.bias: a str is not an array"),
        (WEIGHTS | {"dense.bias": np.array(["text"])}, TypeError, "the parameter dense.bias: no tensor has the dtype"),
        (tmp_path / "absent.safetensors", FileNotFoundError, "absent.safetensors"),
        (__file__, ValueError, "test_parameters.py"),
        ([KERNEL], TypeError, "parameters are paths and dicts of arrays, not a ndarray"),
    ]:
        with pytest.raises(kind, match=why):
            tenon.load(weightless, parameters=given)
    with pytest.raises(tenon.CompileError, match="dense.bias"):
        tenon.compile(export(), parameters=WEIGHTS | {"dense.bias": BIAS[:3]})
    with pytest.raises(ValueError, match="--parameters would change the function's arguments"):
        tenon.jit(abs, flags=["--parameters=model.safetensors"])


def test_several_sources_share_their_weights_and_their_callers(device):
    module = tenon.compile({"prefill": export(), "decode": export(X[:1])}, device, parameters=WEIGHTS)
    assert list(module) == ["prefill", "decode"]
    assert len(bytes(module)) < 1.5 * KERNEL.nbytes
    with ThreadPoolExecutor(4) as threads:
        prefilled, decoded = threads.map(module.prefill, [X] * 8), threads.map(module.decode, X[:, None])
    assert_array_equal(list(prefilled), [X @ KERNEL + BIAS] * 8)
    assert_array_equal(np.concatenate(list(decoded)), X @ KERNEL + BIAS)


def test_bad_sources_are_named(program):
    with pytest.raises(tenon.CompileError, match="no source is given"):
        tenon.compile({})
    with pytest.raises(tenon.CompileError, match="<decode>:1"):
        tenon.compile({"prefill": program, "decode": "module { nonsense }"})


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the processors are x86's")
def test_several_processors_share_their_weights():
    module = tenon.compile(export(), flags=["--iree-llvmcpu-target-cpu=x86-64-v4,x86-64"], parameters=WEIGHTS)
    assert len(bytes(module)) < 1.5 * KERNEL.nbytes
    assert_array_equal(module.main(X), X @ KERNEL + BIAS)


def test_an_export_with_a_symbolic_size_keeps_its_names():
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 256"), np.float32)
    assert_array_equal(tenon.compile(export(x), parameters=WEIGHTS).main(X), X @ KERNEL + BIAS)


def test_a_donated_argument_is_no_parameter():
    step = jax.jit(lambda state, x: {"w": state["w"] - x}, donate_argnums=0)
    with pytest.raises(tenon.CompileError, match="is donated, so it is state"):
        tenon.compile(jax.export.export(step)({"w": BIAS}, BIAS), parameters={"w": BIAS})


def test_a_file_that_has_changed_is_not_loaded_in_its_place(tmp_path):
    path = save(tmp_path / "weights.safetensors", WEIGHTS)
    module = tenon.compile(export(), flags=EXTERNAL, parameters=path)
    save(path, {**WEIGHTS, "dense.bias": BIAS + 1, "more": BIAS})
    with pytest.raises(ValueError, match="has changed since it was given"):
        module.main(X)


def test_the_copy_of_an_array_leaves_memory_once_it_is_packed():
    kernel = RANDOM.integers(-4, 5, (256, 2048)).astype(np.float32)
    exported, expected = jax.export.export(jax.jit(lambda kernel, x: x @ kernel))(kernel, X), X @ kernel
    file = bytes(tenon.compile(exported, flags=EXTERNAL, parameters={"kernel": kernel}))
    module = tenon.load(file, parameters={"kernel": kernel})
    kernel[:] = 0
    assert_array_equal(module.main(X), expected)
    copy = module._parameters.arrays["kernel"].ctypes.data
    assert re.search(rf"(?ms)^{copy:x}-.*?^Rss: *(\d+)", Path("/proc/self/smaps").read_text())[1] == "0"
    assert_array_equal(pickle.loads(pickle.dumps(module)).main(X), expected)


def test_bind_takes_large_files_of_any_layout_and_stores_equal_ones_once(tmp_path):
    first, second = RANDOM.integers(-4, 5, (2, 256, 1024)).astype(np.float32)
    archive = save(tmp_path / "both.safetensors", {"first": first, "second": second})
    for name, array in [("plain", first), ("columns", np.asfortranarray(second)), ("swapped", second.astype(">f4"))]:
        np.save(tmp_path / name, array)
    exported = jax.export.export(jax.jit(lambda a, b, x: (x @ a, x @ b)))(first, second, X)

    def bound(*places):
        return tenon.compile(exported, flags=[f"--bind={at}=@{tmp_path / place}" for at, place in enumerate(places)])

    for place in [f"{archive}:second", "columns.npy", "swapped.npy"]:
        assert_array_equal(bound("plain.npy", place).main(X), [X @ first, X @ second])
    twice = bound("plain.npy", f"{archive}:first")
    assert len(bytes(twice)) < 1.5 * first.nbytes
    assert_array_equal(twice.main(X), [X @ first] * 2)

    np.save(tmp_path / "long.npy", np.ones((257, 1024), np.float32))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "long.npy").read_bytes()[:-1])
    for place, why in [
        ("long.npy", "it is 257x1024xf32"),
        ("cut.npy", "truncated"),
        (f"{archive}:no", "no tensor 'no'"),
    ]:
        with pytest.raises(tenon.CompileError, match=why):
            bound(place)
