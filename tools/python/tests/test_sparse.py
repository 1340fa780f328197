"""Programs that touch a few rows of a large tensor, or compute on weights alone, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

rng = np.random.default_rng(0)
SHAPE = (300, 16)


def floats(*shape):
    return rng.standard_normal(shape, np.float32)


def assert_same_bits(got, expected):
    np.testing.assert_array_equal(np.asarray(got).view(np.int32), expected.view(np.int32))


def scattered(ids, rows):
    """Rows outside the table are dropped."""
    table, is_inside = np.zeros(SHAPE, np.float32), ids < SHAPE[0]
    np.add.at(table, ids[is_inside], rows[is_inside])
    return table


def scatter(ids, rows):
    return jnp.zeros(SHAPE).at[ids].add(rows)


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize(
    "combine",
    [lambda t, s: t + s, lambda t, s: t - s, lambda t, s: t + s * -0.5, lambda t, s: t - s * -0.5, lambda t, s: s - t],
)
def test_a_scatter_into_zeros_keeps_signs_and_roundings(run, combine, count):
    # At most two rows meet, so their own sum has no order.
    ids, rows, table = np.int32([7, 299, 7, 300, 0, 2**31 - 1])[:count], floats(count, 16), floats(*SHAPE) * 100
    table[::7, ::2] = rows[:, ::4] = -0.0
    got = run(lambda table, ids, rows: combine(table, scatter(ids, rows)), table, ids, rows)
    assert_same_bits(got, combine(table, scattered(ids, rows)))


@pytest.mark.parametrize("start", [0.0, -0.0])
@pytest.mark.parametrize("steps", [0, 5])
def test_a_loop_adds_rows_to_a_total(run, start, steps):
    def function(ids, rows, steps):
        def step(i, total):
            total += lax.dynamic_update_slice(jnp.zeros(SHAPE), rows[i], (ids[i, 0], 0))
            return total + scatter(ids[i], rows[i])

        return lax.fori_loop(0, steps, step, jnp.full(SHAPE, start, jnp.float32))

    ids, rows = np.int32([[3, 3], [3, 4], [299, 400], [4, 4], [0, 3]]), floats(5, 2, 16)
    rows[..., 0] = -0.0
    expected = np.full(SHAPE, start, np.float32)
    for step_ids, step_rows in zip(ids[:steps], rows[:steps], strict=True):
        window = np.zeros(SHAPE, np.float32)
        window[min(step_ids[0], 298) :][:2] = step_rows
        expected = expected + window + scattered(step_ids, step_rows)
    assert_same_bits(run(function, ids, rows, np.int32(steps)), expected)


@pytest.mark.parametrize("starts", [[0, 2, 3, 4, 298, 0], [5, 5, 5, 5, 5, 5]])
def test_a_sum_of_pads(run, starts):
    def total(pad, parts):
        first, *others = [pad(part, ((start, 298 - start), (0, 0))) for start, part in zip(starts, parts, strict=True)]
        return sum(others, first)

    parts = floats(6, 2, 16)
    parts[..., 0] = -0.0
    assert_same_bits(run(lambda parts: total(jnp.pad, parts), parts), total(np.pad, parts))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_gather_from_a_product(run, axis):
    def table(xp, a, w):
        product = a @ w + xp.arange(40)[:, None] - xp.arange(48)
        return product * product - product.max(1 - axis, keepdims=True)

    a, w = rng.integers(-9, 9, (40, 5), np.int32), rng.integers(-9, 9, (5, 48), np.int32)
    ids = np.int32([[3, 39, 3], [1000, 0, 17]])
    got = run(lambda a, w, ids: jnp.take(table(jnp, a, w), ids, axis, mode="clip"), a, w, ids)
    np.testing.assert_array_equal(got, np.take(table(np, a, w), ids, axis, mode="clip"))


def test_a_gather_from_an_elementwise_op(run):
    table, ids = floats(*SHAPE), np.int32([5, -1, 5, 1000])
    got = run(lambda table, ids: jax.nn.sigmoid(table)[ids], table, ids)
    np.testing.assert_allclose(got, 1 / (1 + np.exp(-table[[5, 299, 5, 299]])), rtol=1e-6)


def test_what_depends_only_on_weights(run):
    w, left, right, x = floats(140, 140) / 100, floats(140, 4), floats(4, 140), floats(2, 140)

    def function(xp, x):
        merged = xp.exp(w) + xp.matmul(left, right)
        return x @ (merged / xp.linalg.norm(merged, axis=0)) + x @ xp.linalg.inv(xp.eye(140) + w)

    np.testing.assert_allclose(run(lambda x: function(jnp, x), x), function(np, x), atol=2e-5)


@pytest.mark.parametrize(("places", "count", "window"), [(1001, 4500, (136,)), (9001, 2049, (16,)), (5, 300, (3, 90))])
@pytest.mark.parametrize("reach", [1.0, 0.1])
def test_a_large_scatter_keeps_the_order_at_each_place(run, places, count, window, reach):
    ids = rng.integers(0, 1 + int(places * reach), count, np.int32)
    ids[:4] = 0, places - 1, places, 2**31 - 1
    table, rows = floats(places, *window), rng.integers(-99, 99, (count, *window)).astype(np.float32)
    last, sums = table.copy(), np.zeros_like(table)
    for place, row in zip(ids[ids < places], rows[ids < places], strict=True):
        last[place] = row
        sums[place] += row
    assert_same_bits(run(lambda table, ids, rows: table.at[ids].set(rows), table, ids, rows), last)
    assert_same_bits(run(lambda ids, rows: jax.ops.segment_sum(rows, ids, places), ids, rows), sums)


@pytest.mark.parametrize("start", [-(2**31), -1, 0, 3, 14, 15, 2**31 - 1])
def test_one_window_in_a_constant_of_dynamic_size(run, start):
    numbers = lax.ScatterDimensionNumbers((0, 1), (), (1,))
    part, expected = floats(37, 2), np.full((37, 16), 3, np.float32)
    if 0 <= start <= 14:
        expected[:, start : start + 2] -= part

    def function(part, start):
        return lax.scatter_sub(jnp.full((part.shape[0], 16), 3.0), start, part, numbers)

    assert_same_bits(run(function, part, np.int32([start]), shapes=("n, _", "_")), expected)


def test_the_gradient_of_slices_of_dynamic_size(run):
    x, expected = floats(20, 33), np.zeros((20, 33), np.float32)
    expected[1:] += 2
    expected[:, :-2] -= 1
    expected[-1, 5] += 4
    slope = jax.grad(lambda x: 2 * x[1:].sum() - x[:, :-2].sum() + 4 * x[-1, 5])
    np.testing.assert_array_equal(run(slope, x, shapes=("n + 2, m + 6",)), expected)
