"""An element of fewer than eight bits takes a byte, whose other bits may be anything."""

import json

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from numpy.testing import assert_array_equal

import tenon

# Every byte, and zeros between them. The size leaves a part of a vector.
BYTES = np.resize(np.stack([np.arange(256), np.zeros(256)], 1).astype(np.uint8), (131, 129))
TRUTHS, CLEAN = BYTES.view(bool), BYTES != 0


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def uses(x):
    return x.astype(jnp.int32), ~x, x.T ^ x.T[::-1], x[:, ::2].sum(1), x.reshape(-1)[:8192].astype(jnp.float32)


def assert_all_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result, wanted)


def test_a_boolean_argument_is_true_unless_its_byte_is_zero(device):
    main, given = tenon.jit(uses, device=device).compile(CLEAN).main, TRUTHS.copy()
    for argument in [given, OnlyDLPack(given), tenon.to_device(given, device)]:
        assert_all_equal(main(argument), uses(CLEAN))
    assert_array_equal(given.view(np.uint8), BYTES)


def test_so_is_a_condition_that_the_host_reads(device):
    choose = tenon.jit(lambda flag, x: jax.lax.cond(flag, jnp.sort, jnp.negative, x), device=device)
    x = np.arange(5000, 0, -1, dtype=np.float32)
    for byte in [0, 1, 2, 128, 254]:
        assert_array_equal(choose(np.array(byte, np.uint8).view(bool), x), np.sort(x) if byte else -x)


def test_so_is_the_result_of_a_host_function(device):
    tenon.register_function("truths", lambda _: TRUTHS)
    call = jax.ffi.ffi_call("truths", jax.typeof(CLEAN))
    assert_array_equal(tenon.jit(lambda x: x + call(x), device=device)(np.int32(0)), CLEAN)


def test_so_is_a_weight(tmp_path):
    header = json.dumps({"mask": {"dtype": "BOOL", "shape": BYTES.shape, "data_offsets": [0, BYTES.size]}}).encode()
    (archive := tmp_path / "mask.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + BYTES.tobytes())
    np.save(tmp_path / "mask.npy", TRUTHS)
    exported = jax.export.export(jax.jit(lambda mask, x: x + mask))(CLEAN, np.int32(0))
    options = [{"flags": [f"--bind=0=@{path}"]} for path in (archive, tmp_path / "mask.npy")]
    for flags in [[], ["--external-parameters"]]:
        options += [{"flags": flags, "parameters": given} for given in (archive, {"mask": TRUTHS})]
    for chosen in options:
        assert_array_equal(tenon.compile(exported, **chosen).main(np.int32(0)), CLEAN)


def test_any_other_element_is_its_low_bits(device):
    """So ml_dtypes reads its integers. Of a float it takes any higher bit for the sign, where XLA ignores it."""
    integers = [ml_dtypes.int2, ml_dtypes.uint2, ml_dtypes.int4, ml_dtypes.uint4]
    floats = [ml_dtypes.float4_e2m1fn, ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn]
    given = [BYTES.view(dtype) for dtype in integers + floats]
    low_bits = [(BYTES % (1 << ml_dtypes.finfo(dtype).bits)).view(dtype) for dtype in floats]
    widen = tenon.jit(lambda arrays: [x.astype(jnp.float32) for x in arrays], device=device)
    assert_all_equal(widen(given), [x.astype(np.float32) for x in given[: len(integers)] + low_bits])
