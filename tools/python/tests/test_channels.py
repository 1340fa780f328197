"""Programs that only move the channels of pixels, against NumPy."""

import jax.numpy as jnp
import numpy as np
import pytest


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("shapes", [None, ("n, _",)])
@pytest.mark.parametrize(("count", "picks"), [(3, [2, 1, 0]), (4, [3, 1, 2]), (3, [1, 2, 2, 1]), (2, [1, 0])])
def test_channels_change_places(run, dtype, shapes, count, picks):
    pixels = np.random.default_rng(0).integers(0, 2 if dtype is np.bool_ else 255, (1003, count)).astype(dtype)
    got = run(lambda x: jnp.stack([x[:, pick] for pick in picks], 1), pixels, shapes=shapes)
    np.testing.assert_array_equal(got, pixels[:, picks])
