"""Math functions on arguments that are hard for them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def test_repeated_trigonometry_takes_angles_of_any_size(run):
    def each(x):
        return sum(jnp.sin(x * scale) * scale + jnp.cos(x * scale) for scale in (1, 2, 4, 8))

    rng = np.random.default_rng(0)
    x = (rng.standard_normal(1003) * 10.0 ** rng.integers(-3, 30, 1003)).astype(np.float32)
    wide = x.astype(float)
    want = sum(np.sin(wide * scale) * scale + np.cos(wide * scale) for scale in (1, 2, 4, 8))
    np.testing.assert_allclose(run(each, x), want, atol=4e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1])
def test_running_extremes_mind_nans_and_zeros_of_either_sign(run, dtype, axis):
    """Each line is one sequence of three special values."""
    info = np.finfo(dtype)
    magnitudes = np.array([0, info.tiny, 1, info.max, np.inf, np.nan], dtype)
    lines = np.array(list(itertools.product(np.concatenate([magnitudes, -magnitudes]), repeat=3)))
    with jax.enable_x64():
        x = np.moveaxis(lines, 1, axis).copy()
        results = run(lambda x: (lax.cummax(x, axis), lax.cummin(x, axis)), x)

    def order(number):
        return number, np.copysign(1, number)

    for got, best in zip(results, (max, min), strict=True):
        starts = [[line[:count] for count in (1, 2, 3)] for line in lines]
        want = np.array([[np.nan if np.isnan(it).any() else best(it, key=order) for it in row] for row in starts])
        got = np.moveaxis(got, axis, 1)
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
