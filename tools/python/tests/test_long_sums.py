"""Sums of any length are within 1e-5 of NumPy's in float64, relative to the sum of magnitudes.

Equal terms are the hard case: their roundings all go the same way.
"""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

BOUND = 1e-5


def tenths(*shape):
    return np.full(shape, 0.1, np.float32)


def assert_close(got, expected, bound=BOUND):
    np.testing.assert_allclose(got.astype(np.complex128), expected, rtol=bound)


def dynamic(is_dynamic, *shapes):
    return shapes if is_dynamic else None


static_and_dynamic = pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])


@static_and_dynamic
def test_deviation_around_a_large_mean(run, is_dynamic):
    x = np.random.default_rng(0).normal(1013.25, 1, (1_000_003, 8)).astype(np.float32)
    assert_close(run(lambda x: x.std(0), x, shapes=dynamic(is_dynamic, "n, 8")), x.astype(np.float64).std(0))


@static_and_dynamic
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3_000_017,), 0), ((3, 500_009), 1), ((40_009, 67), 0), ((1009, 5, 211), (0, 2)), ((100_003, 2, 3), (0, 2))],
)
def test_sums_along_any_axes(run, shape, axes, is_dynamic):
    x = tenths(*shape)
    shapes = dynamic(is_dynamic, ", ".join("abc"[: len(shape)]))
    assert_close(run(lambda x: x.sum(axes), x, shapes=shapes), x.astype(np.float64).sum(axes))


@static_and_dynamic
@pytest.mark.parametrize(
    ("depth", "rows", "columns"),
    [(2_000_003, 4, 4), (40_009, 9, 24), (20_011, 1, 300), (9001, 20, 70), (1001, 40, 48)],
)
def test_products(run, depth, rows, columns, is_dynamic):
    x, y = tenths(depth, rows), tenths(depth, columns)
    expected = x.astype(np.float64).T @ y.astype(np.float64)
    assert_close(run(lambda x, y: x.T @ y, x, y, shapes=dynamic(is_dynamic, "k, _", "k, _")), expected)
    assert_close(
        run(lambda x, y: x @ y.T, x.T.copy(), y.T.copy(), shapes=dynamic(is_dynamic, "_, k", "_, k")), expected
    )


def test_a_filters_gradient_and_a_long_window(run):
    def both(image, filters):
        convolve = lambda filters: jax.lax.conv(image, filters, (1, 1), "VALID").sum() * 0.1
        return jax.grad(convolve)(filters), jax.lax.reduce_window(
            image, 0.0, jax.lax.add, (1, 1, 200, 199), (1,) * 4, "VALID"
        )

    gradient, windows = run(both, tenths(4, 3, 200, 200), tenths(16, 3, 3, 3))
    assert_close(gradient, np.full((16, 3, 3, 3), 4 * 198 * 198 * 0.01))
    assert_close(windows, np.full((4, 3, 1, 2), 200 * 199 * 0.1))


def test_a_sum_beside_another_reduction(run):
    def sum_and_last(x):
        step = lambda a, b: (a[0] + b[0], jnp.where(a[1] > b[1], a[1], b[1]))
        return jax.lax.reduce((x, x), (np.float32(0), np.float32(0)), step, (0,))

    total, highest = run(sum_and_last, tenths(200_003))
    assert_close(total, 20000.3)
    assert highest == np.float32(0.1)


def test_complex_and_double_sums(run):
    assert_close(run(jnp.sum, np.full(1_000_003, 0.1 + 0.3j, np.complex64)), 1_000_003 * (0.1 + 0.3j))
    assert_close(run(jnp.cumsum, np.full(100_003, 0.1 + 0.3j, np.complex64)), np.arange(1, 100_004) * (0.1 + 0.3j))
    with jax.enable_x64():
        assert_close(run(lambda x: x.sum(0), np.full((1_000_003, 4), 0.1)), np.full(4, 100_000.3), 2e-14)


@static_and_dynamic
def test_infinities_and_nan_survive_compensation(run, is_dynamic):
    x = tenths(100_003, 8)
    x[5, 0], x[5, 1], x[7, 2], x[[5, 90_000], 3], x[:, 4] = np.inf, -np.inf, np.nan, [np.inf, -np.inf], 1e34
    got = run(lambda x: x.sum(0), x, shapes=dynamic(is_dynamic, "n, 8"))
    assert_close(got, [np.inf, -np.inf, np.nan, np.nan, np.inf, *[10000.3] * 3])


@static_and_dynamic
@pytest.mark.parametrize(("shape", "axis"), [((1_000_003,), 0), ((100_003, 11), 0), ((3, 100_003), 1)])
def test_running_sums(run, shape, axis, is_dynamic):
    x, shapes = tenths(*shape), dynamic(is_dynamic, ", ".join("ab"[: len(shape)]))
    forwards, backwards = run(lambda x: (x.cumsum(axis), jax.lax.cumsum(x, axis, reverse=True)), x, shapes=shapes)
    assert_close(forwards, x.astype(np.float64).cumsum(axis))
    assert_close(np.flip(backwards, axis), x.astype(np.float64).cumsum(axis))


def test_a_running_count_goes_beyond_the_last_exact_integer(run):
    assert run(lambda x: x.astype(jnp.float32).cumsum()[-1], np.ones(20_000_000, np.int8)) == 2e7


def test_sums_of_logarithms(run):
    def both(x):
        return jax.lax.cumlogsumexp(x), jax.lax.reduce(x, -np.inf, jnp.logaddexp, (0,))

    running, total = run(both, np.ones(100_000, np.float32))
    assert_close(running, 1 + np.log(np.arange(1, 100_001)))
    assert_close(total, 1 + np.log(100_000))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_narrow_floats_are_rounded_once(run, dtype):
    def each(zeros, factors, ones):
        product = jax.lax.reduce(factors, np.ones((), dtype), jax.lax.mul, (0,))
        counts = jnp.zeros(3, dtype).at[jnp.arange(len(ones)) % 2].add(ones)
        return jax.lax.cumlogsumexp(zeros), jnp.cumprod(factors), product, ones.cumsum(), counts

    got = run(each, np.zeros(200, dtype), np.full(200, 1 + 2**-7, dtype), np.ones(6000, dtype))
    powers = (1 + 2**-7) ** np.arange(1, 201)
    expected = np.log(np.arange(1, 201)), powers, powers[-1], np.arange(1.0, 6001), [3000.0, 3000, 0]
    for result, exact in zip(got, expected, strict=True):
        assert_close(result, np.array(exact), float(ml_dtypes.finfo(dtype).eps) / 2 + BOUND)


@static_and_dynamic
def test_sums_by_segments(run, is_dynamic):
    x, segments = tenths(200_000), np.arange(200_000, dtype=np.int32) % 2
    got = run(
        lambda x, segments: jax.ops.segment_sum(x, segments, 3), x, segments, shapes=dynamic(is_dynamic, "n", "n")
    )
    assert_close(got, np.array([10000.0, 10000, 0]))


@static_and_dynamic
@pytest.mark.parametrize("crowded", [10, 30_000], ids=["spread", "crowded"])
def test_many_updates_of_one_place_among_many(run, crowded, is_dynamic):
    def each(table, rows, at):
        return table.at[at].add(rows), table.at[at].subtract(rows), (table * 1j).at[at].add(rows * 1j)

    at = np.concatenate([np.full(crowded, 7), np.arange(30_000 - crowded)]).astype(np.int32)
    got = run(each, tenths(40_000, 2), tenths(30_000, 2), at, shapes=dynamic(is_dynamic, "p, 2", "n, 2", "n"))
    counts = np.bincount(at, minlength=40_000)[:, None].repeat(2, 1)
    assert_close(np.array(got), np.array([1 + counts, 1 - counts, (1 + counts) * 1j]) * 0.1)


def test_many_windows_over_one_place(run):
    def overlap(x, windows, starts):
        return jax.lax.scatter_add(x, starts, windows, jax.lax.ScatterDimensionNumbers((1,), (), (0,)))

    got = run(overlap, np.zeros(10_000, np.float32), tenths(4000, 100), np.arange(4000, dtype=np.int32)[:, None] % 50)
    assert_close(got[49:100], np.full(51, 400.0))


def test_narrow_counts_in_a_large_table(run):
    ones = np.ones(5000, ml_dtypes.bfloat16)
    got = run(lambda table, at: (table.at[at].add(1), table.at[at].subtract(1)), ones, np.zeros(4095, np.int32))
    assert (got[0][0], got[1][0]) == (4096, -4096)


def test_long_products_and_other_chains(run):
    if run.device == "vulkan":
        pytest.skip("a GPU need have no wider float")
    x = (1 - np.random.default_rng(0).uniform(0, 2e-6, (300_000, 4))).astype(np.float32)
    running, total, logarithm = run(
        lambda x: (x.cumprod(0), x.prod(0), jax.lax.reduce_window(x, -np.inf, jnp.logaddexp, x.shape, (1, 1), "VALID")),
        x,
    )
    x = x.astype(np.float64)
    assert_close(running, x.cumprod(0))
    assert_close(total, x.prod(0))
    assert_close(logarithm, np.log(np.exp(x).sum(keepdims=True)))


def test_long_chains_that_must_stay_in_order(run):
    """A GPU takes these in several launches, since a device may stop a thread that runs for long."""

    def both(z, steps):
        return z.prod(), jnp.zeros(2, jnp.int32).at[steps].apply(lambda count: count + 1)

    product, counts = run(both, np.full(300_001, 1j, np.complex64), np.ones(100_000, np.int32))
    assert product == 1j
    assert list(counts) == [0, 100_000]
