"""Programs whose results are ruined where an optimisation rounds in another place than the program does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def test_all_uses_of_a_product_see_the_same_value(run):
    got = run(lambda x: jax.nn.softmax(x * 0.7, axis=0), np.array([[1e10, 1e10], [0, 0]], np.float32))
    np.testing.assert_array_equal(got, [[1, 1], [0, 0]])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_fused_sum_is_the_same_in_each_kernel_that_repeats_it(run, axis):
    def each(x, bias):
        scaled = [x * 0.7, x * 0.3 + bias, bias - x * 0.9, (x * 1.1).T.T]
        return [jax.nn.softmax(y, axis) for y in scaled], x * 0.7 - (x * 0.7).max(axis, keepdims=True)

    x, bias = np.random.default_rng(0).uniform(-1e12, 1e12, (2, 37, 21)).astype(np.float32)
    *got, shifted = run(each, x, bias)
    x, bias = x.astype(np.float64), bias.astype(np.float64)
    np.testing.assert_array_equal(got, [softmax(y, axis) for y in (x, x * 0.3 + bias, bias - x * 0.9, x)])
    assert (shifted.max(axis) == 0).all()


def test_a_product_that_is_spelled_twice(run):
    def both(x):
        return jnp.exp(x * 0.7 - (0.7 * x).max(0)), jnp.exp(x * 0.3 - (x.T * 0.3).max(1))

    np.testing.assert_array_equal(run(both, np.array([[1e10, 1e10], [0, 0]], np.float32)), [[[1, 1], [0, 0]]] * 2)


def test_a_product_that_is_summed_and_used_is_rounded_in_the_sum(run):
    def both(x, y):
        product = x * y
        return product.sum(0), product

    x = np.array([[1e10] * 8, [-1e10] * 8], np.float32)
    total, _ = run(both, x, np.full((2, 8), 0.7, np.float32))
    np.testing.assert_array_equal(total, np.zeros(8))


def attention(q, k, v):
    return jax.nn.softmax(q @ k.T) @ v


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("keys", "value"), [(64, 1e37), (1000, -3e38), (300, 1e-30), (100_003, 0.1)])
def test_attention_of_equal_values_is_that_value(run, keys, value, is_dynamic):
    q, k = np.zeros((16, 8), np.float32), np.zeros((keys, 8), np.float32)
    shapes = ("_, 8", "n, 8", "n, 8") if is_dynamic else None
    got = run(attention, q, k, np.full((keys, 8), value, np.float32), shapes=shapes)
    np.testing.assert_allclose(got, np.full((16, 8), value), rtol=1e-5)


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
def test_attention_over_many_keys_of_which_some_are_hidden(run, is_dynamic):
    def masked(q, k, v, seen):
        return jax.nn.softmax(jnp.where(seen, q @ k.T, -1e9)) @ v

    random, keys = np.random.default_rng(1), 50_021
    q, k, v = (random.normal(mean, 1, (rows, 8)).astype(np.float32) for mean, rows in [(0, 9), (0, keys), (100, keys)])
    ranges = [(0, keys), (0, 0), (0, 1), (keys - 1, keys), (20_000, 20_100), (0, 9000), (9000, keys), (5, 6), (1, keys)]
    seen = np.array([(start <= np.arange(keys)) & (np.arange(keys) < end) for start, end in ranges])
    got = run(masked, q, k, v, seen, shapes=("_, 8", "n, 8", "n, 8", "_, n") if is_dynamic else None)
    scores = np.where(seen, q.astype(np.float64) @ k.T, -1e9)
    np.testing.assert_allclose(got, softmax(scores, 1) @ v, rtol=1e-5)
