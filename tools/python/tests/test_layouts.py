"""Copies whose loads need masks, shuffles or squares, against NumPy."""

import jax.numpy as jnp
import numpy as np
import pytest

rng = np.random.default_rng(0)


def numbers(shape, dtype):
    real, imaginary = rng.integers(1, 100, (2, *shape))
    return (real + 1j * imaginary if dtype == np.complex64 else real).astype(dtype)


COPIES = {
    "reversed": lambda xp, x: xp.pad(x[:, ::-1], ((0, 0), (3, 20))),
    "every_second": lambda xp, x: xp.pad(x, ((1, 0), (3, 2)))[:, ::2],
    "every_third": lambda xp, x: xp.concatenate([x[:, 1::3], x[:, ::3]], 1),
    "every_fourth": lambda xp, x: xp.pad(x[:, ::4], 5),
    "rolled": lambda xp, x: xp.roll(x, 1, 1) + xp.roll(x, -1, 0),
    "far_apart": lambda xp, x: xp.pad(x.ravel(), (5000, 7001)),
}


@pytest.mark.parametrize("shapes", [None, "n, _"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex64])
def test_loads_under_a_condition(run, dtype, shapes):
    x = numbers((3, 133), dtype)
    results = run(lambda x: [copy(jnp, x) for copy in COPIES.values()], x, shapes=shapes)
    for (name, copy), result in zip(COPIES.items(), results, strict=True):
        np.testing.assert_array_equal(result, copy(np, x), err_msg=name)


@pytest.mark.parametrize("shape", [(16, 8), (45, 19), (128, 96), (70, 3, 11)])
def test_transposes_of_complex_numbers(run, shape):
    def each(z):
        return z.T, z.T.conj() * 2, z.real.T - 2 * z.imag.T, z.imag.T

    z = numbers(shape, np.complex64)
    for result, expected in zip(run(each, z), each(z), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_skewed_rows_and_butterflies(run):
    def each(xp, x):
        skewed = xp.pad(x, ((0, 0), (1, 0))).reshape(-1, len(x))[1:]
        for step in range(4):
            pairs = x.reshape(len(x), -1, 2, 2**step)
            x = xp.stack([pairs[:, :, 0] + pairs[:, :, 1], pairs[:, :, 0] - pairs[:, :, 1]], 2).reshape(x.shape)
        return skewed, x

    x = numbers((48, 48), np.float32)
    for result, expected in zip(run(lambda x: each(jnp, x), x), each(np, x), strict=True):
        np.testing.assert_array_equal(result, expected)
