"""Arguments and results of a module's functions."""

import gc
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = A * A
SIGNATURE = "\n  signature: @main(2x3xf32, 2x3xf32) -> (2x3xf32)"


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self):
        return self.array.__dlpack__()


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_the_number_of_results_chooses_their_form(module):
    assert_array_equal(module.main(A, B), A - B, strict=True)
    negated, same = module["save"](np.int32([1, 2, 3]), np.int8(7))
    assert_array_equal(negated, np.int32([-1, -2, -3]), strict=True)
    assert_array_equal(same, np.array(7, np.int8), strict=True)
    assert module["save"](np.int32([]), True)[0].shape == (0,)
    assert module.nothing() is None


def test_a_function_describes_itself(module):
    function = module["save"]
    assert (function.name, function.device) == ("save", "local-task")
    assert function.arguments == function.results == (((None,), np.int32), ((), np.int8))
    assert function.arguments[0].shape == (None,)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        read_only,
        memoryview,
        jnp.asarray,
        OnlyDLPack,
        OldDLPack,
        lambda a: OnlyDLPack(read_only(a)),
        lambda a: OnlyDLPack(a[::-1].T.copy().T[::-1]),
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(">f4"),
        lambda a: np.frombuffer(b"x" + a.tobytes(), np.float32, offset=1).reshape(2, 3),
        lambda a: a.view(type("Subclass", (np.ndarray,), {})),
    ],
)
def test_an_array_may_lie_in_memory_in_any_way(module, form):
    assert_array_equal(module.main(form(A), form(B)), A - B, strict=True)


def test_a_broadcast_array_is_expanded(module):
    assert_array_equal(module.main(A, np.broadcast_to(np.float32(1), (2, 3))), A - 1)


TYPES = {
    "i1": np.bool_,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
    **{f"i{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f8E3M4": ml_dtypes.float8_e3m4,
    "f8E4M3": ml_dtypes.float8_e4m3,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
}


@pytest.fixture(scope="module")
def conversions():
    template = """func.func @"{0}"(%x: tensor<2x{0}>) -> (tensor<2xf32>, tensor<2x{0}>) {{
      %0 = stablehlo.convert %x : (tensor<2x{0}>) -> tensor<2xf32>
      %1 = stablehlo.reverse %x, dims = [0] : tensor<2x{0}>
      return %0, %1 : tensor<2xf32>, tensor<2x{0}>
    }}"""
    return tenon.compile("\n".join(map(template.format, TYPES)), flags=["--iree-input-demote-i64-to-i32=false"])


@pytest.mark.parametrize("name", TYPES)
def test_every_element_type_keeps_its_values(conversions, name):
    values = [0, 1] if name == "i1" else [2, 1] if name.startswith(("ui", "f8E8")) else [-2, 1]
    x = np.array(values).astype(TYPES[name])
    for argument in (x, np.repeat(x, 2)[::2]):
        as_floats, reversed = conversions[name](argument)
        assert as_floats.tolist() == values
        assert reversed.dtype == x.dtype
        assert reversed.tolist() == x[::-1].tolist()
        assert (reversed == x[::-1]).all()


@pytest.mark.parametrize("name", ["i1", "ui16", "f16", "bf16", "f8E4M3FN", "f8E5M2", "complex<f32>"])
def test_dlpack_brings_types_that_numpy_would_refuse(conversions, name):
    x = OnlyDLPack(jnp.asarray(np.array([0, 1]).astype(TYPES[name])))
    assert conversions[name](x)[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((A,), TypeError, "@main takes 2 arguments, and got 1"),
        ((A, B, A), TypeError, "@main takes 2 arguments, and got 3"),
        ((A, B.astype(float)), TypeError, "argument 1 of @main is 2x3xf64, and must be 2x3xf32"),
        ((A.view(np.int32), B), TypeError, "argument 0 of @main is 2x3xi32, and must be 2x3xf32"),
        ((A.astype("bfloat16"), B), TypeError, "argument 0 of @main is 2x3xbf16, and must be 2x3xf32"),
        ((A.T, B), ValueError, "argument 0 of @main is 3x2xf32, and must be 2x3xf32"),
        ((1.0, B), ValueError, "argument 0 of @main is f32, and must be 2x3xf32"),
        ((A, None), TypeError, "argument 1 of @main: a NoneType is not an array or a number"),
        ((A.tolist(), B), TypeError, "argument 0 of @main: a list is not an array or a number"),
        ((A.astype(object), B), TypeError, "argument 0 of @main: no tensor has the dtype object"),
        ((A.astype("U1"), B), TypeError, "argument 0 of @main: no tensor has the dtype <U1"),
        (
            (np.ma.masked_less(A, 2), B),
            TypeError,
            "argument 0 of @main: a masked array would lose its mask: pass array.filled(...)",
        ),
    ],
)
def test_a_wrong_argument_is_refused_with_the_signature(module, arguments, error, message):
    with pytest.raises(error) as caught:
        module.main(*arguments)
    assert str(caught.value) == message + SIGNATURE


def test_a_number_takes_the_signatures_type_only_if_it_fits(module):
    none = np.int32([])
    assert module["save"](none, -128)[1] == -128
    with pytest.raises(ValueError, match="argument 1 of @save: .*128 out of bounds"):
        module["save"](none, 128)
    with pytest.raises(TypeError, match="1.5 is a float, and must be int8"):
        module["save"](none, 1.5)


def test_a_result_is_the_callers_own(program):
    module = tenon.compile(program)
    first = module.main(A, B)[1]
    first += 1
    module.main(B, A)
    del module
    gc.collect()
    assert_array_equal(first, (A - B + 1)[1])


def test_nothing_is_copied_or_kept(module):
    x = np.ones(1 << 20, np.int32)
    function, alive = module["save"], weakref.ref(x)
    for argument in (x, OnlyDLPack(x)):
        tracemalloc.start()
        result, _ = function(argument, 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes / 8
    address, references = result.ctypes.data, sys.getrefcount(result.dtype)
    del result
    assert function(x, 0)[0].ctypes.data == address
    for _ in range(100):
        function(x[:1], 0)
    assert sys.getrefcount(x.dtype) <= references
    del x, argument
    assert alive() is None


def test_threads_may_call_at_once(module):
    def work(seed):
        x = np.arange(seed, seed + 50_000, dtype=np.int32)
        return all(np.array_equal(module["save"](x, 0)[0], -x) for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_a_call_releases_the_interpreters_lock(module):
    x, function = np.ones(1 << 20, np.int32), module["save"]
    zero, may_run, has_run = np.zeros((), np.int8), threading.Event(), []
    other = threading.Thread(target=lambda: may_run.wait() and has_run.append(True))
    interval = sys.getswitchinterval()
    # The other thread now gets the lock only where this one gives it up.
    sys.setswitchinterval(1000)
    try:
        other.start()
        may_run.set()
        assert any(function(x, zero) and has_run for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
