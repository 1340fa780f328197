"""Chains of ops that do not round, on extreme values: every result must equal XLA's.

Integers have up to 64 bits and wrap. Floats are only moved, compared and converted to integers. Indices and windows
are often partly outside their array, in each of JAX's modes for that. Every step keeps the rank at 2.
"""

from collections.abc import Callable
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_cases import SIZES, Allowed, Array, Case, Draw, Problem, Steps, first_argument, is_integer

INTEGERS = ("int64", "int64", "int64", "uint64", "int32", "uint32", "int16", "int8", "uint8")
STEPS = Steps()


def draw_case(seed: int, rng: Random) -> Case:
    shape, dtype = (rng.choice(SIZES), rng.choice(SIZES)), rng.choice((*INTEGERS, "float32", "float32", "float64"))
    values, transform = rng.choice(("normal", "large", "large", "extreme")), rng.choice(("plain", "vmap", "symbolic"))
    return Case(seed, "exact", shape, dtype, values, transform, STEPS.draw(rng, rng.randint(1, 5)))


def problem_of(case: Case) -> Problem:
    chain, further = STEPS.chain(case)
    batch = () if case.transform == "plain" else (1 + case.seed % 5,)

    def function(x: Array, *given: Array) -> list[Array]:
        return [(jax.vmap(chain, in_axes=(0, None)) if batch else chain)(x, list(given))]

    arguments = [first_argument(case, batch), *further]
    return Problem(function, arguments, [Allowed(np.asarray(truth), 0) for truth in jax.jit(function)(*arguments)])


def other(draw: Draw, shape: tuple[int, ...], like: Array) -> Array:
    return draw.argument(shape, like.dtype, draw.case.values)


def positions(draw: Draw, shape: tuple[int, ...]) -> Array:
    """Small numbers of either sign, and now and then huge ones."""
    dtype = draw.rng.choice(("int32", "int64", "int64", "uint32"))
    return draw.argument(shape, dtype, "extreme" if draw.rng.random() < 0.15 else "normal")


@STEPS.add
def arithmetic(draw: Draw, x: Array) -> Array:
    operations: list[Callable[[Array, Array], Array]] = [jnp.maximum, jnp.minimum, lambda x, y: jnp.where(x < y, -x, y)]
    if is_integer(x.dtype):
        operations += [jnp.add, jnp.subtract, jnp.multiply, jnp.multiply, jnp.floor_divide, jnp.remainder]
        operations += [jnp.bitwise_xor, lambda x, y: x << (y & 7), lambda x, y: x >> (y & 63), lambda x, y: x * x + y]
    return draw.rng.choice(operations)(x, other(draw, x.shape[draw.rng.randrange(2) :], x))


@STEPS.add
def convert(draw: Draw, x: Array) -> Array:
    return x.astype(draw.rng.choice((*INTEGERS, "float32", "float64") if is_integer(x.dtype) else INTEGERS))


@STEPS.add
def reduce(draw: Draw, x: Array) -> Array:
    functions: list[Callable[..., Array]] = [jnp.max, jnp.min, jnp.argmax, jnp.argmin]
    if is_integer(x.dtype):
        functions += [jnp.sum, jnp.sum, jnp.sum, jnp.prod]
    return draw.rng.choice(functions)(x, axis=draw.axis(x), keepdims=True)


@STEPS.add
def cumulative(draw: Draw, x: Array) -> Array:
    function = draw.rng.choice(
        (lax.cumsum, lax.cumsum, lax.cumprod, lax.cummin) if is_integer(x.dtype) else (lax.cummax,)
    )
    return function(x, draw.axis(x), reverse=draw.rng.random() < 0.3)


@STEPS.add
def product(draw: Draw, x: Array) -> Array:
    return x @ other(draw, (x.shape[1], draw.size()), x) if is_integer(x.dtype) else x.T


@STEPS.add
def order(draw: Draw, x: Array) -> Array:
    function = draw.rng.choice((jnp.sort, jnp.argsort))
    return function(x, axis=draw.axis(x), descending=draw.rng.random() < 0.3)


@STEPS.add
def take(draw: Draw, x: Array) -> Array:
    return jnp.take(x, positions(draw, (draw.size(),)), draw.axis(x), mode=draw.rng.choice(("clip", "fill", "wrap")))


def update(draw: Draw, places: Array, updates: Array) -> Array:
    """Applies one of the methods of `x.at[...]`."""
    method = draw.rng.choice(
        ("set", "max", "min", "add", "add") if is_integer(updates.dtype) else ("set", "max", "min")
    )
    return getattr(places, method)(updates, mode=draw.rng.choice(("drop", "drop", "clip")))


@STEPS.add
def scatter_rows(draw: Draw, x: Array) -> Array:
    count = draw.size()
    return update(draw, x.at[positions(draw, (count,))], other(draw, (count, x.shape[1]), x))


@STEPS.add
def scatter_window(draw: Draw, x: Array) -> Array:
    length = draw.rng.randint(1, x.shape[0])
    start = positions(draw, ()) % (x.shape[0] + 1)
    return update(draw, x.at[jax.ds(start, length)], other(draw, (length, x.shape[1]), x))


@STEPS.add
def scatter_blocks(draw: Draw, x: Array) -> Array:
    count, window = draw.size(), tuple(draw.rng.randint(1, size) for size in x.shape)
    scatter = draw.rng.choice((lax.scatter_max, lax.scatter_add if is_integer(x.dtype) else lax.scatter_min))
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    mode = draw.rng.choice(("drop", "drop", "clip"))
    return scatter(x, positions(draw, (count, 2)), other(draw, (count, *window), x), numbers, mode=mode)


@STEPS.add
def move_window(draw: Draw, x: Array) -> Array:
    source, target = positions(draw, (2,)), positions(draw, (2,))
    window = lax.dynamic_slice(x, list(source), [draw.rng.randint(1, size) for size in x.shape])
    return lax.dynamic_update_slice(x, window, list(target))


@STEPS.add
def accumulate(draw: Draw, x: Array) -> Array:
    """A loop whose sums outgrow 32 bits only through the number of its trips, which is an argument."""
    if not is_integer(x.dtype):
        return jnp.floor(x)
    trips = draw.argument((), "int32", draw.rng.choice(("normal", "constant")))
    return lax.fori_loop(0, trips, lambda trip, total: total + x + trip.astype(x.dtype), x)
