"""Programs that take a small part of what they compute, with dynamic sizes, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tenon

rng = np.random.default_rng(0)
WEIGHTS, PLACES = rng.integers(-3, 4, (12, 12), np.int32), rng.integers(-9, 9, (40, 12), np.int32)
PARTS = {
    "first": lambda y: y[:, 0],
    "last": lambda y: y[:, -1],
    "last two": lambda y: y[:, -2:, 3:5],
    "both ends": lambda y: y[:, 0] - y[:, -1],
    "twice": lambda y: y[:, 1] * y[:, 1, :1],
    "neighbours": lambda y: y[:, 1] - y[:, 2],
    "slice of a slice": lambda y: y[:, 1:][:, -1],
    "one of the batch": lambda y: y[-1, :, 2],
}


def layer(xp, x):
    """Its rows depend on their position, on each other, and on a table that is longer than they are."""
    batch, length, _ = x.shape
    x = x @ WEIGHTS + xp.arange(length)[:, None] + xp.asarray(PLACES)[:length]
    heads = x.reshape(batch, length, 3, 4)
    mixed = xp.einsum("bhqk,bkhd->bqhd", xp.einsum("bqhd,bkhd->bhqk", heads, heads) % 5, heads)
    x = x + mixed.reshape(x.shape)
    return xp.concatenate([x - x.max(-1, keepdims=True), x[..., :3] * 2], -1)


def compiled(function, shapes, *arguments):
    specs = jax.export.symbolic_args_specs(arguments, shapes, constraints=["n >= 3", "n <= 40"] * ("n" in shapes[0]))
    return tenon.compile(jax.export.export(jax.jit(function))(*specs)).main


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize(("shape", "sizes"), [("b, n, _", [(1, 3), (5, 40)]), ("b, _, _", [(1, 40), (5, 40)])])
def test_a_part_of_a_layer(part, shape, sizes):
    main = compiled(lambda x: PARTS[part](layer(jnp, x)), (shape,), np.zeros((5, 40, 12), np.int32))
    for batch, length in sizes:
        x = rng.integers(-5, 5, (batch, length, 12), np.int32)
        np.testing.assert_array_equal(main(x), PARTS[part](layer(np, x)))


def test_a_part_at_a_place_that_is_data():
    x = rng.integers(-5, 5, (2, 17, 12), np.int32)

    def function(x, at):
        return lax.dynamic_slice_in_dim(layer(jnp, x), at, 2, 1), layer(jnp, -x)[:, at]

    main = compiled(function, ("b, n, _", ""), x, np.int32(0))
    for at in [0, 9, 16, 2**31 - 1]:
        pair, single = main(x, np.int32(at))
        np.testing.assert_array_equal(pair, layer(np, x)[:, min(at, 15) :][:, :2])
        np.testing.assert_array_equal(single, layer(np, -x)[:, min(at, 16)])


@pytest.mark.parametrize("taken", [slice(0, 3), slice(4, 7), slice(9, 12), slice(29, 30)])
def test_a_part_of_a_concatenation(run, taken):
    def function(xp, x):
        return xp.concatenate([x[:5] * 2, xp.sort(x, 0)[:0], x[:4] + 1, xp.cumsum(x, 0)])[taken]

    x = rng.integers(-5, 5, (21, 4), np.int32)
    np.testing.assert_array_equal(run(lambda x: function(jnp, x), x), function(np, x))
