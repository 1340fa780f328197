"""Math functions on arguments that are hard for them."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax

import tenon


def test_repeated_trigonometry_takes_angles_of_any_size(run):
    def each(x):
        return sum(jnp.sin(x * scale) * scale + jnp.cos(x * scale) for scale in (1, 2, 4, 8))

    rng = np.random.default_rng(0)
    x = (rng.standard_normal(1003) * 10.0 ** rng.integers(-3, 30, 1003)).astype(np.float32)
    wide = x.astype(float)
    want = sum(np.sin(wide * scale) * scale + np.cos(wide * scale) for scale in (1, 2, 4, 8))
    np.testing.assert_allclose(run(each, x), want, atol=4e-6)


def special_triples(dtype):
    info = np.finfo(dtype)
    magnitudes = np.array([0, info.tiny, 1, info.max, np.inf, np.nan], dtype)
    return np.array(list(itertools.product(np.concatenate([magnitudes, -magnitudes]), repeat=3)))


def extreme(best, numbers):
    """Their `max` or `min`, in which a NaN spreads and -0 is below +0."""
    return np.nan if np.isnan(numbers).any() else best(numbers, key=lambda x: (x, np.copysign(1, x)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1])
def test_running_extremes_mind_nans_and_zeros_of_either_sign(run, dtype, axis):
    """Each line is one sequence of three special values."""
    lines = special_triples(dtype)
    with jax.enable_x64():
        x = np.moveaxis(lines, 1, axis).copy()
        results = run(lambda x: (lax.cummax(x, axis), lax.cummin(x, axis)), x)

    for got, best in zip(results, (max, min), strict=True):
        starts = [[line[:count] for count in (1, 2, 3)] for line in lines]
        want = np.array([[extreme(best, it) for it in row] for row in starts])
        got = np.moveaxis(got, axis, 1)
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("axis", [0, 1])
def test_extremes_mind_nans_and_zeros_of_either_sign(run, dtype, axis):
    """Each line repeats three special values."""
    lines = special_triples(dtype)
    results = run(lambda x: (x.max(axis), x.min(axis)), np.moveaxis(lines.repeat(13, 1), 1, axis).copy())
    for got, best in zip(results, (max, min), strict=True):
        want = [extreme(best, it) for it in lines]
        assert str(got.tolist()) == str(np.array(want, dtype).tolist())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "sinh", "cosh", "erfc", "power"])
def test_exponentials_have_the_same_bits_in_vectors_of_any_width(name, dtype):
    """The widest vectors of AVX-512 end in an instruction of their own. Results reach both infinity and the subnormals."""
    info = np.finfo(dtype)
    reach = -1.1 * np.log(float(info.smallest_subnormal))
    special = [0, -0.0, np.inf, -np.inf, np.nan, info.max, -info.max, info.tiny]
    x = np.concatenate([special, np.linspace(-reach, reach, 4088)]).astype(dtype)
    function, reference = {
        "erfc": (lambda x: lax.erfc(x / 4), lambda x: scipy.special.erfc(x / 4)),
        "power": (lambda x: dtype(2.5) ** x, lambda x: 2.5**x),
    }.get(name) or (getattr(jnp, name), getattr(np, name))

    def from_text(x):
        with jax.enable_x64():
            return tenon.compile(jax.jit(function).lower(x).as_text()).main

    wide, narrow = from_text(x)(x), from_text(x[:4])
    np.testing.assert_array_equal(wide, np.concatenate([narrow(part) for part in x.reshape(-1, 4)]))
    with np.errstate(over="ignore"):
        want = reference(x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(wide, want, rtol=300 * info.eps if name == "erfc" else 3 * info.eps, atol=info.tiny)


@pytest.mark.parametrize("signs", [[1], [-1], [1] * 40 + [-1]])
def test_zeta_takes_the_branch_of_each_lane(device, signs):
    """JAX's text keeps the op, where an export would spell it out."""
    rng = np.random.default_rng(0)
    q = (np.resize(signs, 1003) * (rng.integers(0, 9, 1003) + rng.uniform(0.1, 0.9, 1003))).astype(np.float32)
    s = rng.choice([2, 4, 6], 1003).astype(np.float32)
    main = tenon.compile(jax.jit(lax.zeta).lower(s, q).as_text(), device).main
    np.testing.assert_allclose(main(s, q), scipy.special.zeta(s.astype(float), q.astype(float)), rtol=2e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, jnp.bfloat16])
def test_a_choice_between_a_number_and_zero_keeps_its_sign(device, dtype):
    def choices(xp, x):
        zeros = [np.array(zero, dtype) for zero in (0.0, -0.0)]
        conditions = [condition for zero in zeros for condition in (x < zero, x <= zero, zero < x, zero <= x)]
        pairs = [(x.astype(to), zero.astype(to)) for zero in zeros for to in (np.float32, np.float16, jnp.bfloat16)]
        return [xp.where(it, *arms) for it in conditions for pair in pairs for arms in (pair, pair[::-1])]

    x = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan] * 5, dtype)
    results = tenon.compile(jax.export.export(jax.jit(lambda x: choices(jnp, x)))(x), device).main(x)
    with np.errstate(invalid="ignore"):
        for result, expected in zip(results, choices(np, x), strict=True):
            assert str(np.float32(result).tolist()) == str(np.float32(expected).tolist())
