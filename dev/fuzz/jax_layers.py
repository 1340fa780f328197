"""Chains of neural network layers, plain and under `grad`, `vmap` and symbolic sizes.

Each step takes an array of rank 2 or 3 and values near one, and gives another. XLA's result in float64 is the truth,
and its own error in float32 sets the tolerance.
"""

from collections.abc import Callable
from random import Random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax_cases import SIZES, Allowed, Array, Case, Draw, Problem, Steps, first_argument

TRANSFORMS = ("plain", "grad", "grad", "vmap", "vmap_grad", "grad_vmap", "symbolic", "grad_symbolic")
STEPS = Steps()


def draw_case(seed: int, rng: Random) -> Case:
    shape = tuple(rng.choice(SIZES) for _ in range(rng.choice((2, 2, 3, 3))))
    return Case(seed, "layers", shape, "float32", "normal", rng.choice(TRANSFORMS), STEPS.draw(rng, rng.randint(1, 6)))


def problem_of(case: Case) -> Problem:
    def with_gradient(inner: Callable[..., Array]) -> Callable[..., Any]:
        return jax.value_and_grad(lambda x, given: jnp.sin(inner(x, given)).mean(), argnums=(0, 1))

    transformed, weights = STEPS.chain(case)
    batch: tuple[int, ...] = ()
    for transform in reversed(case.transform.split("_")):
        if transform == "grad":
            transformed = with_gradient(transformed)
        elif transform != "plain":
            transformed, batch = jax.vmap(transformed, in_axes=(0, None)), (1 + case.seed % 5,)

    def function(x: Array, *given: Array) -> list[Array]:
        return jax.tree.leaves(transformed(x, list(given)))

    arguments = [first_argument(case, batch), *weights]
    single = jax.jit(function)(*arguments)
    double = jax.jit(function)(*(argument.astype(np.float64) for argument in arguments))
    allowed = []
    for near, truth in zip(map(np.asarray, single), map(np.asarray, double), strict=True):
        allowed.append(Allowed(truth, 16 * np.abs(near - truth).max() + 1e-4 * np.abs(truth).max() + 1e-6))
    return Problem(function, arguments, allowed)


@STEPS.add
def activation(draw: Draw, x: Array) -> Array:
    functions: list[Callable[[Array], Array]] = [
        jnp.tanh,
        jnp.sin,
        jnp.arctan,
        jnp.arcsinh,
        jax.nn.relu,
        jax.nn.gelu,
        jax.nn.silu,
        jax.nn.softplus,
        jax.nn.elu,
        lax.erf,
        lambda x: jax.nn.gelu(x, approximate=False),
        lambda x: lax.lgamma(1 + jnp.abs(x)),
        lambda x: (1 + x * x) ** -1.5,
    ]
    return draw.rng.choice(functions)(x)


@STEPS.add
def dense(draw: Draw, x: Array) -> Array:
    width = draw.size()
    return x @ draw.matrix(x.shape[-1], width) + draw.weight((width,))


@STEPS.add
def residual(draw: Draw, x: Array) -> Array:
    other = draw.rng.choice([value for value in draw.earlier if value.shape == x.shape])
    return x * jnp.tanh(other) + other


@STEPS.add
def gram(draw: Draw, x: Array) -> Array:
    return jnp.einsum("...ik,...jk->...ij", x, jnp.cos(x)) / x.shape[-1]


@STEPS.add
def normalise(draw: Draw, x: Array) -> Array:
    axis = draw.axis(x)
    return (x - x.mean(axis, keepdims=True)) * lax.rsqrt(x.var(axis, keepdims=True) + 0.1) * draw.weight(x.shape[-1:])


@STEPS.add
def softmax(draw: Draw, x: Array) -> Array:
    return (jax.nn.softmax if draw.rng.random() < 0.5 else jax.nn.log_softmax)(x, axis=draw.axis(x))


@STEPS.add
def reduce(draw: Draw, x: Array) -> Array:
    functions: list[Callable[..., Array]] = [jnp.max, jnp.min, jnp.mean, jax.nn.logsumexp]
    function, axis = draw.rng.choice(functions), draw.axis(x)
    return function(x, axis=axis) if x.ndim == 3 else x - 0.5 * function(x, axis=axis, keepdims=True)


@STEPS.add
def cumulative(draw: Draw, x: Array) -> Array:
    axis = draw.axis(x)
    function = lax.cumsum if draw.rng.random() < 0.7 else lax.cummax
    return function(x, axis, reverse=draw.rng.random() < 0.3) / x.shape[axis] ** 0.5


@STEPS.add
def attention(draw: Draw, x: Array) -> Array:
    width = draw.size()
    q, k, v = (x @ draw.matrix(x.shape[-1], width) for _ in range(3))
    scores = q @ jnp.swapaxes(k, -1, -2) / width**0.5
    if draw.rng.random() < 0.5:
        scores = jnp.where(jnp.tri(x.shape[-2], dtype=bool), scores, -1e9)
    return jax.nn.softmax(scores) @ v


@STEPS.add
def convolution(draw: Draw, x: Array) -> Array:
    spatial, channels, rng = x.ndim - 1, x.shape[-1], draw.rng
    groups = rng.choice((1, 1, channels))
    window = (*(rng.choice((1, 2, 3, 3)) for _ in range(spatial)), channels // groups)
    kernel = draw.weight((*window, groups if groups > 1 else draw.size())) / int(np.prod(window)) ** 0.5
    layouts = ("NHWC", "HWIO", "NHWC") if spatial == 2 else ("NWC", "WIO", "NWC")
    strides, dilation = [rng.choice((1, 1, 2))] * spatial, [rng.choice((1, 1, 2))] * spatial
    return lax.conv_general_dilated(x[None], kernel, strides, "SAME", None, dilation, layouts, groups)[0]


@STEPS.add
def pool(draw: Draw, x: Array) -> Array:
    window = (draw.rng.choice((2, 3)),) * (x.ndim - 1) + (1,)
    strides = (draw.rng.choice((1, 2)),) * (x.ndim - 1) + (1,)
    if draw.rng.random() < 0.5:
        # The noise breaks ties, whose gradient could go to either side.
        return lax.reduce_window(x + draw.weight(x.shape), -np.inf, lax.max, window, strides, "SAME")
    return lax.reduce_window(x, 0.0, lax.add, window, strides, "SAME") / 3


@STEPS.add
def rearrange(draw: Draw, x: Array) -> Array:
    x = jnp.transpose(x, draw.rng.sample(range(x.ndim), x.ndim))
    if draw.rng.random() < 0.5:
        return x
    if x.ndim == 3:
        return x.reshape(-1, x.shape[-1])
    return x.reshape(x.shape[0], draw.rng.choice([n for n in SIZES if x.shape[1] % n == 0]), -1)


@STEPS.add
def shift(draw: Draw, x: Array) -> Array:
    axis = draw.axis(x)
    widths = [(1, draw.rng.randrange(3)) if dim == axis else (0, 0) for dim in range(x.ndim)]
    choices: list[Callable[[], Array]] = [
        lambda: jnp.roll(x, draw.size(), axis) - x,
        lambda: jnp.pad(x, widths, mode=draw.rng.choice(("constant", "edge", "wrap"))),
        lambda: jnp.concatenate([jnp.flip(x, axis), jnp.cos(x)], axis),
        lambda: lax.slice_in_dim(x, x.shape[axis] // 3, None, 2, axis),
    ]
    return draw.rng.choice(choices)()


@STEPS.add
def take(draw: Draw, x: Array) -> Array:
    axis = draw.axis(x)
    return jnp.take(x, draw.indices(draw.size(), x.shape[axis]), axis)


@STEPS.add
def scatter(draw: Draw, x: Array) -> Array:
    rows = draw.indices(x.shape[0], x.shape[0] + 1)
    return x.at[rows].add(jnp.sin(x)) if draw.rng.random() < 0.5 else x.at[..., rows[0]].set(x[..., 0] * 2)


@STEPS.add
def order(draw: Draw, x: Array) -> Array:
    x = x + draw.weight(x.shape)
    return jnp.sort(x, draw.axis(x)) if draw.rng.random() < 0.5 else lax.top_k(x, min(3, x.shape[-1]))[0]


@STEPS.add
def recurrent(draw: Draw, x: Array) -> Array:
    matrix = draw.matrix(x.shape[-1], x.shape[-1])

    def cell(state: Array, row: Array) -> tuple[Array, Array]:
        new = jnp.tanh(0.7 * state @ matrix + row)
        return new, new - state

    last, rows = lax.scan(cell, jnp.zeros_like(x[0]), x, reverse=draw.rng.random() < 0.3)
    return rows + last


@STEPS.add
def relax(draw: Draw, x: Array) -> Array:
    def body(i: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        old, new = pair
        return new, (0.5 * (old + jnp.roll(new, 1, -1))).at[i].multiply(0.5)

    return lax.fori_loop(0, draw.rng.randint(1, 4), body, (x, jnp.cos(x)))[1]


@STEPS.add
def branch(draw: Draw, x: Array) -> Array:
    return lax.cond(x.ravel()[0] + draw.weight(()) > 0, jnp.sin, lambda x: jnp.flip(x, 0) * 0.5, x)


@STEPS.add
def spectrum(draw: Draw, x: Array) -> Array:
    axis = draw.axis(x)
    gains = jnp.exp(1j * jnp.fft.rfft(jnp.cos(x), axis=axis).real / x.shape[axis])
    return jnp.fft.irfft(jnp.fft.rfft(x, axis=axis) * gains, x.shape[axis], axis=axis)


@STEPS.add
def solve(draw: Draw, x: Array) -> Array:
    if x.shape[-2] > 40:
        return x
    matrix = x @ jnp.swapaxes(x, -1, -2) / x.shape[-1] + jnp.eye(x.shape[-2], dtype=x.dtype)
    if draw.rng.random() < 0.5:
        return jnp.linalg.solve(matrix, x)
    return lax.linalg.triangular_solve(jnp.linalg.cholesky(matrix), x, left_side=True, lower=True)
