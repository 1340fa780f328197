"""Python's functions as the targets of custom calls."""

import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

pytestmark = pytest.mark.filterwarnings("error::tenon.CompileWarning")

X = np.float32([3, 1, 2])


def calling(function, **options):
    """`2 * function(x + 1)`, so that kernels come before and after it."""
    tenon.register_function("tested", function)
    return tenon.jit(lambda x: 2 * jax.ffi.ffi_call("tested", jax.typeof(x))(x + 1), **options)


def test_ffi_call_reaches_it_with_several_tensors_and_its_attributes(device):
    def rank(x, offset, config):
        assert (offset.dtype, config) == (np.uint32, b'{order = "up"}')
        return np.sort(x), np.argsort(x).astype(np.uint32) + offset

    tenon.register_function("rank", rank)
    types = [jax.ShapeDtypeStruct((3,), dtype) for dtype in (np.float32, np.uint32)]
    fast = tenon.jit(lambda x, offset: jax.ffi.ffi_call("rank", types)(-x, offset, order="up"), device=device)
    values, order = fast(X, np.uint32(1 << 31))
    assert (values.tolist(), (order - (1 << 31)).tolist()) == ([-3, -2, -1], [0, 2, 1])


def test_it_may_keep_and_change_its_arrays(device):
    kept = []

    def keep(x):
        kept.append(x)
        x *= 10
        return x

    fast = calling(keep, device=device)
    assert_array_equal([fast(X * factor) for factor in range(3)], [20 * (X * factor + 1) for factor in range(3)])
    del fast
    tenon.free_idle_memory()
    assert_array_equal(kept, [10 * (X * factor + 1) for factor in range(3)])


def test_it_runs_on_several_threads_and_may_call_tenon(device):
    inner = tenon.jit(jnp.negative, device=device)
    fast = calling(inner, device=device)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda number: fast(X + number), range(60)))
    assert_array_equal(results, [-2 * (X + number + 1) for number in range(60)])


def test_its_exception_is_the_cause_and_the_program_can_be_called_again(device):
    def picky(x):
        if x[0] > 4:
            raise KeyError("too large")
        return x

    fast = calling(picky, device=device)
    with pytest.raises(
        tenon.ExecutionError, match="the host function 'tested' failed: KeyError: 'too large'"
    ) as caught:
        fast(X + 1)
    assert type(caught.value.__cause__) is KeyError
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].name == "picky"
    assert_array_equal(fast(X), 2 * X + 2)


def test_ctrl_c_in_it_is_no_error_of_the_program():
    with pytest.raises(KeyboardInterrupt):
        calling(lambda x: signal.default_int_handler(signal.SIGINT, None))(X)


def test_the_interpreter_may_exit_while_a_daemon_thread_is_in_it():
    source = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = stablehlo.custom_call @endless(%x) : (tensor<f32>) -> tensor<f32>
      return %y : tensor<f32>
    }"""
    script = """if True:
        import sys, threading, time, tenon
        entered = threading.Event()
        def endless(x):
            entered.set()
            while True:
                time.sleep(0.0001)
        tenon.register_function("endless", endless)
        threading.Thread(target=tenon.compile(sys.argv[1]).main, args=[1.0], daemon=True).start()
        entered.wait()
    """
    subprocess.run([sys.executable, "-c", script, source], check=True, timeout=60)


def test_a_wrong_result_is_named_and_a_new_function_replaces_the_old():
    fast = calling(np.sort)
    for function, why in [
        (lambda x: x.astype(np.float64), "its result 0 is 3xf64, and must be 3xf32"),
        (lambda x: x[:2], "its result 0 is 2xf32, and must be 3xf32"),
        (lambda x: None, "the number of its results is 0, and must be 1"),
        (lambda x: "text", "a str is not an array"),
    ]:
        tenon.register_function("tested", function)
        with pytest.raises(tenon.ExecutionError, match=f"the host function 'tested' failed: .*{why}"):
            fast(X)
    tenon.register_function("tested", lambda x: x[::-1])
    assert_array_equal(fast(X), 2 * X[::-1] + 2)
    with pytest.raises(TypeError, match="a str cannot be called"):
        tenon.register_function(np.sort, "tested")


def test_one_that_is_not_registered_is_named_and_can_be_registered_then():
    fast = tenon.jit(lambda x: jax.ffi.ffi_call("late", jax.typeof(x))(x))
    with pytest.warns(tenon.CompileWarning, match="'late'"), pytest.raises(tenon.DeviceError, match="'late'"):
        fast(X)
    tenon.register_function("late", np.sort)
    assert fast(X).tolist() == [1, 2, 3]


def test_after_a_failure_a_donated_buffer_is_whole_or_lost(device):
    tenon.register_function("checked", lambda x: x if x.min() >= 0 else None)

    @tenon.jit(donate_argnums=0, device=device)
    def step(state, first):
        state = jax.lax.dynamic_update_slice(state, first[None], [0])
        return state, jax.ffi.ffi_call("checked", jax.typeof(state))(state)

    state, _ = step(X, np.float32(0))
    with pytest.raises(tenon.ExecutionError, match="'checked'"):
        step(state.kept(), np.float32(-1))
    assert state.tolist() == [0, 1, 2]
    with pytest.raises(tenon.ExecutionError, match="'checked'"):
        step(state, np.float32(-1))
    with pytest.raises(ValueError, match="the buffer is lost: it was donated to a call of @main, which failed"):
        np.asarray(state)
    assert step(X, np.float32(5))[0].tolist() == [5, 1, 2]
