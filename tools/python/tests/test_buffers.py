"""Buffers: between calls, and as other libraries see them."""

import copy
import ctypes
import gc
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

A = np.arange(6, dtype=np.float32).reshape(2, 3)
NEGATE = """func.func @main(%a: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.negate %a : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}"""


class OldProtocol:
    """Exports as a library does that knows no versions of DLPack."""

    def __init__(self, buffer):
        self.buffer, self.__dlpack_device__ = buffer, buffer.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.buffer.__dlpack__()


def test_a_result_is_the_argument_of_any_module_on_its_device(program, device):
    subtract, negate = tenon.compile(program, device).main, tenon.compile(NEGATE, device, threads=1).main
    result = negate(subtract(tenon.to_device(A, device), A * 3))
    assert (type(result), result.shape, result.dtype, result.device) == (tenon.Buffer, (2, 3), np.float32, device)
    assert result.block_until_ready() is result
    assert result.is_ready()
    assert repr(result) == f"<tenon.Buffer 2x3xf32 on {device}>"
    del subtract, negate
    gc.collect()
    assert_array_equal(np.asarray(result), A * 2)
    assert_array_equal(np.from_dlpack(result), A * 2)


def test_execute_gives_buffers_for_arrays(module):
    negated, same = module["save"].execute(np.int32([1, 2]), 3)
    assert (type(negated), type(same)) == (tenon.Buffer, tenon.Buffer)
    assert (negated.tolist(), same.shape, int(same)) == ([-1, -2], (), 3)
    assert module.nothing.execute() is None


def test_threads_chain_calls_on_a_shared_buffer(program, device):
    subtract = tenon.compile(program, device).main
    step = tenon.to_device(A, device)

    def chain(start):
        value = np.full_like(A, start)
        for _ in range(20):
            value = subtract(value, step)
        return np.asarray(value)

    with ThreadPoolExecutor(4) as threads:
        for start, value in enumerate(threads.map(chain, range(8))):
            assert_array_equal(value, start - 20 * A)


def test_a_buffer_of_another_device_or_type_is_refused(program, device):
    subtract = tenon.compile(program, device).main
    with pytest.raises(ValueError, match=f"argument 1 of @main: the buffer is on local-sync://0, .* on {device}://0"):
        subtract(A, tenon.to_device(A, "local-sync"))
    with pytest.raises(TypeError, match="argument 0 of @main is 2x3xi32, and must be 2x3xf32"):
        subtract(tenon.to_device(A.astype(np.int32), device), A)
    with pytest.raises(ValueError, match="argument 0 of @main is 3x2xf32"):
        subtract(tenon.to_device(A.T, device), A)
    assert_array_equal(subtract(tenon.to_device(tenon.to_device(A, "local-sync"), device), A * 3), A * -2)


def test_what_is_no_array_or_no_device_is_refused():
    with pytest.raises(TypeError, match="a str is not an array"):
        tenon.to_device("text")
    with pytest.raises(tenon.DeviceError, match="local-task://7"):
        tenon.to_device(A, "local-task://7")


def test_a_buffer_is_a_copy_and_its_views_are_not():
    array = A.copy()
    buffer = tenon.to_device(array)
    array[:] = 0
    views = [np.asarray(buffer), np.array(buffer, copy=False), np.from_dlpack(buffer)]
    views += [np.from_dlpack(OldProtocol(buffer)), np.asarray(jax.dlpack.from_dlpack(buffer))]
    copies = [np.array(buffer), np.from_dlpack(buffer, copy=True)]
    del buffer
    for view in views:
        assert view.ctypes.data == views[0].ctypes.data
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True
    for own in copies:
        own += 1
        assert_array_equal(own, A + 1)
    assert_array_equal(views, [A] * len(views))


def test_a_gpus_buffer_is_not_read_without_a_copy(program, gpu):
    buffer = tenon.compile(program, gpu).main.execute(A, A)
    with pytest.raises(ValueError, match="cannot be read without a copy"):
        np.array(buffer, copy=False)
    with pytest.raises(BufferError, match="cannot be read without a copy"):
        buffer.__dlpack__(copy=False)


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 1, 2)])
@pytest.mark.parametrize("dtype", [bool, np.uint16, np.complex64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_dlpack_carries_each_type(dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    for exported in (jax.dlpack.from_dlpack(tenon.to_device(array)), tenon.to_device(array)):
        assert_array_equal(np.asarray(exported), array, strict=True)


def test_what_dlpack_lacks_is_refused_and_numpy_takes():
    array = np.array([-8, 7], ml_dtypes.int4)
    with pytest.raises(BufferError, match="DLPack has no type for i4"):
        tenon.to_device(array).__dlpack__()
    with pytest.raises(BufferError, match="only in the host's memory"):
        tenon.to_device(A).__dlpack__(dl_device=(2, 0))
    assert np.asarray(tenon.to_device(array)).tolist() == [-8, 7]


def test_an_export_holds_the_memory_until_it_is_dropped():
    is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_IsValid", ctypes.pythonapi)
    )
    gc.collect()
    before = tenon.memory_use().in_use
    buffers = [tenon.to_device(np.zeros(1 << 20, np.uint8)) for _ in range(4)]
    exports = [buffers[0].__dlpack__(), buffers[1].__dlpack__(max_version=(1, 0))]
    exports += [np.from_dlpack(buffers[2]), np.from_dlpack(OldProtocol(buffers[3]))]
    assert is_named(exports[0], b"dltensor") and is_named(exports[1], b"dltensor_versioned")
    del buffers
    assert tenon.memory_use().in_use >= before + (4 << 20)
    del exports
    assert tenon.memory_use().in_use == before


def test_it_reads_as_an_array():
    array = np.int32([[1, 2], [3, 4]])
    buffer, loss = tenon.to_device(array), tenon.to_device(np.float32(0.25))
    names = "add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor lt le eq ne"
    for name in names.split():
        apply, other = getattr(operator, name), array.T.tolist()
        assert_array_equal(apply(buffer, other), apply(array, other), strict=True)
        assert_array_equal(apply(other, buffer), apply(other, array), strict=True)
    assert_array_equal([-buffer, ~buffer, abs(buffer), buffer.T], [-array, ~array, array, array.T])
    assert (len(buffer), buffer.ndim, buffer.size, buffer[1, 0], np.sum(buffer), buffer.max()) == (2, 2, 4, 3, 10, 4)
    assert [row.tolist() for row in buffer] == array.tolist()
    assert (f"{loss:.1e} {loss}", float(loss), bool(loss), np.mean([loss, loss])) == ("2.5e-01 0.25", 0.25, True, 0.25)
    assert np.asarray(buffer, np.float64).dtype == np.float64
    assert jax.jit(lambda x: (x * buffer).sum())(jnp.asarray(buffer)) == 30
    for twin in (copy.deepcopy(buffer), pickle.loads(pickle.dumps(buffer))):
        assert (type(twin), twin.tolist()) == (tenon.Buffer, array.tolist())
    with pytest.raises(TypeError, match="assignment"):
        buffer[0] = 0
    with pytest.raises(ValueError, match="read-only"):
        buffer.fill(0)
    with pytest.raises(AttributeError, match="'Buffer' object has no attribute 'absent'"):
        _ = buffer.absent


def test_jit_gives_buffers_for_buffers_with_no_new_compilation(compilations):
    fast = tenon.jit(lambda x, y: {"sum": x + y}, cache=False)
    assert type(fast(jnp.asarray(A), 1.0)["sum"]) is np.ndarray
    result = fast(tenon.to_device(A), 1.0)["sum"]
    assert type(result) is tenon.Buffer
    assert_array_equal(result, A + 1)
    assert_array_equal(fast(tenon.to_device(A.astype(np.float64)), 1.0)["sum"], A + 1)
    assert len(compilations) == 1
    assert jax.grad(lambda y: fast(result, y)["sum"].sum())(1.0) == 6


def test_many_shapes_keep_the_memory_of_the_largest():
    fast = tenon.jit(lambda x: x - x.mean(0))
    gc.collect()
    tenon.free_idle_memory()
    assert tenon.memory_use().idle == 0
    for rows in range(1024, 1032):
        assert not fast(np.ones((rows, 256), np.float32)).any()
    assert 1 << 20 <= tenon.memory_use("local-task").idle < 2 << 20
    tenon.free_idle_memory("local-task")
    assert tenon.memory_use().idle == 0
