"""Sorts of many short lines, which run along the lanes, against NumPy."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

rng = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.float16, np.float32])
@pytest.mark.parametrize(
    ("shape", "axis"), [((1003, 9), 1), ((2, 64), 0), ((3, 40, 21), 1), ((5, 3), 1), ((17, 255), 1)]
)
def test_equal_elements_keep_their_order(run, dtype, shape, axis):
    x = rng.integers(-4, 5, shape).astype(dtype)
    if x.dtype.kind == "f":
        x[x == 4], x[x == -4], x[x == 3] = np.nan, -np.inf, -0.0
    ordered, order = run(lambda x: (jnp.sort(x, axis), jnp.argsort(x, axis)), x)
    expected = np.argsort(x, axis, kind="stable")
    np.testing.assert_array_equal(order, expected)
    assert np.asarray(ordered).tobytes() == np.take_along_axis(x, expected, axis).tobytes()


@pytest.mark.parametrize("lines", [1, 15, 16, 5000])
def test_a_dynamic_number_of_lines_with_a_payload(run, lines):
    keys, payload = rng.integers(0, 6, (lines, 7), np.int32), rng.random((lines, 7)) < 0.5
    _, got = run(lambda *both: lax.sort(both, num_keys=1), keys, payload, shapes=("n, _", "n, _"))
    np.testing.assert_array_equal(got, np.take_along_axis(payload, np.argsort(keys, kind="stable"), 1))
