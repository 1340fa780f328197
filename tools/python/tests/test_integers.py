"""With no flag, 64-bit integers have all their bits, and windows that leave an array are dropped."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tenon

LOWEST = np.iinfo(np.int32).min


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


@pytest.mark.filterwarnings("error")
def test_arguments_may_be_anything(run):
    product, same = run(
        lambda x, y, z: (x * y, z + 1), np.int64(100_000), np.int64(100_000), np.int64(1_700_000_000_000)
    )
    assert (product, same) == (10_000_000_000, 1_700_000_000_001)


def test_a_mean_of_a_dynamic_number_of_narrow_integers(run):
    assert run(lambda x: x.sum() / x.shape[0], np.full(160_000, 20_000, np.int16), shapes=("n",)) == 20_000


def test_a_size_that_jax_would_wrap_fails_the_call(run):
    with pytest.raises(tenon.Error, match="a size of 5000000000 does not fit"):
        run(lambda x: jnp.array(x.shape[0]), np.zeros((5_000_000_000, 0)), shapes=("n, 0",))


def test_the_ends_of_narrower_types(run):
    def each(x, y):
        x, y = x.astype(jnp.int64), y.astype(jnp.int64)
        return -x, abs(x), x - 1, jax.lax.div(x, y), x * y, x + x, ~x + 1

    assert run(each, np.int32(LOWEST), np.int8(-1)) == (2**31, 2**31, LOWEST - 1, 2**31, 2**31, -(2**32), 2**31)


def test_loops_of_any_length(run):
    def both(count, step):
        total = jax.lax.fori_loop(0, count, lambda _, total: total + 30_000, jnp.int64(0))
        step = step.astype(jnp.int64)
        return total, jax.lax.while_loop(lambda i: i < 2**31 - 1, lambda i: i + step, jnp.int64(0))

    count = 100_000 if run.device != "vulkan" else 10
    assert run(both, np.int32(count), np.int32(2**30 + 1)) == (count * 30_000, 2**31 + 2)


def test_positions_counts_and_their_products(run):
    def each(x):
        places = jnp.arange(len(x))
        return x.argmax(), (x > 0).sum(), (x > 0).cumsum()[-1], places.sum(), (places * places).max(), x.argsort()[-1]

    x = np.linspace(-1, 1, 100_000, dtype=np.float32)
    assert run(each, x) == (99_999, 50_000, 50_000, 4_999_950_000, 99_999**2, 99_999)


@pytest.mark.parametrize("start", [-2, -1, 0, 2, 3, 4, 2**40])
@pytest.mark.parametrize("is_constant", [False, True], ids=["data", "constant"])
def test_a_window_that_is_partly_outside_is_dropped(run, start, is_constant):
    def scatter(x, starts):
        starts = np.array([[1, start], [start, 0], [0, 1]]) if is_constant else starts
        dims = jax.lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
        one = jax.lax.scatter(x, starts[:1], jnp.ones((1, 3, 2), x.dtype), dims, mode="drop")
        return one, jax.lax.scatter_add(x, starts, jnp.ones((3, 3, 2), x.dtype), dims, mode="drop")

    starts, expected = np.array([[1, start], [start, 0], [0, 1]]), np.zeros((3, 5, 4), np.float32)
    for layer, (row, column) in zip(expected, starts, strict=True):
        if 0 <= row <= 2 and 0 <= column <= 2:
            layer[row : row + 3, column : column + 2] = 1
    np.testing.assert_array_equal(run(scatter, np.zeros((5, 4), np.float32), starts), [expected[0], expected.sum(0)])


def test_a_slice_that_is_partly_outside_is_dropped(run):
    got = run(lambda x: x.at[jax.ds(3, 2)].add(1.0, mode="drop"), np.zeros(4, np.float32))
    np.testing.assert_array_equal(got, np.zeros(4))
