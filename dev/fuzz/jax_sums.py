"""Single ops that add up an axis of up to a million elements, or that meet huge or special floats.

A step takes `x` of shape (length, columns), and gives its result and that result's tolerance. XLA computes both in
float64. The tolerance comes from the bound on a sum, and not from XLA's own error, which can be that of a running sum.
"""

import math
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_cases import Allowed, Array, Case, Draw, Problem, Steps, first_argument, is_integer

# A sum is within this fraction of the sum of its terms' magnitudes.
SUM_ERROR = 1e-5
SHORT_LENGTHS = (2, 3, 4, 33, 64, 200, 1025)
LONG_LENGTHS = (20_000, 160_000, 1_000_000, 1_000_003)
STEPS = Steps()


def draw_case(seed: int, rng: Random) -> Case:
    steps, dtype = STEPS.draw(rng, 1), rng.choice(("float32", "float32", "float32", "bfloat16"))
    values, is_long = rng.choice(("constant", "constant", "large", "normal", "special")), rng.random() < 0.7
    match steps[0][0]:
        case "softmax" | "attention":
            values, is_long = rng.choice((("huge", False), ("huge", False), ("normal", is_long), ("constant", is_long)))
        case "running_logsumexp":
            values, dtype = rng.choice(("constant", "normal")), rng.choice(("float32", "bfloat16"))
        case "mean" if rng.random() < 0.6:
            values, dtype = rng.choice(("constant", "large")), rng.choice(("int8", "int16", "int32"))
    length = rng.choice(LONG_LENGTHS if is_long and dtype != "bfloat16" else SHORT_LENGTHS)
    shape = (length, rng.choice((1, 2, 4, 8)))
    return Case(seed, "sums", shape, dtype, values, rng.choice(("plain", "plain", "symbolic")), steps)


def problem_of(case: Case) -> Problem:
    step, further = STEPS.chain(case)
    arguments = [first_argument(case), *further]
    x, *given = (argument if is_integer(argument.dtype) else argument.astype(np.float64) for argument in arguments)
    # Op by op: compiled whole, XLA fuses a product into only one of its uses, and a softmax of huge scores is NaN.
    truth, tolerance = map(np.asarray, step(jnp.asarray(x), [jnp.asarray(argument) for argument in given]))
    return Problem(lambda x, *given: [step(x, list(given))[0]], arguments, [Allowed(truth, tolerance)])


def roundoff(draw: Draw) -> float:
    """The relative error of one rounding. Integers are averaged in float64, and held to the bound of float32."""
    return 2.0**-8 if draw.case.dtype == "bfloat16" else 2.0**-24


def sum_error(draw: Draw) -> float:
    """bfloat16 cannot reach `SUM_ERROR`, and is held to a pairwise sum of rounded terms that is rounded once more."""
    return max(SUM_ERROR, (math.ceil(math.log2(draw.case.shape[0])) + 2) * roundoff(draw))


def oriented(draw: Draw, x: Array) -> tuple[Array, int]:
    """`x` with its length first or last, and that axis."""
    return (x, 0) if draw.rng.random() < 0.6 else (x.T, 1)


@STEPS.add
def total(draw: Draw, x: Array) -> tuple[Array, Array]:
    axis = draw.rng.choice((0, 0, None))
    return x.sum(axis), sum_error(draw) * jnp.abs(x).sum(axis)


@STEPS.add
def mean(draw: Draw, x: Array) -> tuple[Array, Array]:
    return x.sum(0) / x.shape[0], (sum_error(draw) + 2 * roundoff(draw)) * jnp.abs(x).sum(0) / x.shape[0]


@STEPS.add
def deviation(draw: Draw, x: Array) -> tuple[Array, Array]:
    """An error d in the mean adds d² to the variance, and so at most d to its root."""
    return x.std(0), sum_error(draw) * (jnp.abs(x).mean(0) + x.std(0))


@STEPS.add
def gram(draw: Draw, x: Array) -> tuple[Array, Array]:
    other = draw.rng.choice((x, x, x[:, 0]))
    return x.T @ other, sum_error(draw) * jnp.abs(x).T @ jnp.abs(other)


@STEPS.add
def running_sum(draw: Draw, x: Array) -> tuple[Array, Array]:
    (x, axis), reverse = oriented(draw, x), draw.rng.random() < 0.3
    return lax.cumsum(x, axis, reverse), sum_error(draw) * lax.cumsum(jnp.abs(x), axis, reverse)


@STEPS.add
def running_logsumexp(draw: Draw, x: Array) -> tuple[Array, Array]:
    """No partial result is larger than `magnitude`, and each combination rounds about twice."""
    x, axis = oriented(draw, x)
    magnitude = 1 + jnp.abs(x).max() + math.log(draw.case.shape[0])
    return lax.cumlogsumexp(x, axis), 2 * sum_error(draw) * magnitude


@STEPS.add
def window(draw: Draw, x: Array) -> tuple[Array, Array]:
    size = max(1, draw.case.shape[0] // draw.rng.choice((1, 2, 7)))

    def pool(terms: Array) -> Array:
        return lax.reduce_window(terms, np.zeros((), terms.dtype), lax.add, (size, 1), (size, 1), "VALID")

    return pool(x), sum_error(draw) * pool(jnp.abs(x))


@STEPS.add
def segments(draw: Draw, x: Array) -> tuple[Array, Array]:
    count = draw.rng.choice((1, 3, 50))
    segment = jnp.arange(x.shape[0]) % count
    return jax.ops.segment_sum(x, segment, count), sum_error(draw) * jax.ops.segment_sum(jnp.abs(x), segment, count)


def weight_error(draw: Draw, magnitudes: Array) -> Array:
    """The logarithm of the factor by which a softmax may be off, for scores that are rounded at these magnitudes."""
    return sum_error(draw) + roundoff(draw) * (32 + 8 * magnitudes.max())


@STEPS.add
def softmax(draw: Draw, x: Array) -> tuple[Array, Array]:
    """Rounding can change which of two huge scores is larger, but every weight stays between 0 and 1."""
    scores, axis = oriented(draw, x * 0.7)
    weights, error = jax.nn.softmax(scores, axis), weight_error(draw, jnp.abs(scores))
    return weights, jnp.where(error < 1, weights * jnp.expm1(error) + np.finfo(np.float32).tiny, 1 + roundoff(draw))


@STEPS.add
def attention(draw: Draw, x: Array) -> tuple[Array, Array]:
    """`x` holds the values. The keys are made from positions, so that their number may be symbolic."""
    queries = draw.weight((draw.rng.choice((1, 4, 16)) if draw.case.shape[0] in SHORT_LENGTHS else 4, 4))
    keys = (((jnp.arange(x.shape[0])[:, None] * jnp.arange(3, 11, 2)) % 16 - 8) / 16).astype(x.dtype)
    weights, error = jax.nn.softmax(queries @ keys.T), weight_error(draw, jnp.abs(queries) @ jnp.abs(keys).T)
    return weights @ x, jnp.expm1(error + sum_error(draw)) * (weights @ jnp.abs(x))
