"""The programs that only the bundle for GPUs has: one for each path through tensor cores, a step of a decoder, and three
that a driver's own compiler has got wrong.

Each takes a `size`, which scales its longest dimensions. They need JAX alone, so the tests can bundle small ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from workload import Arrays, Workload, integers, normals

FULL_SIZE, SMALL_SIZE = 1024, 64
# The compiler's flags for a program, beside those of all.
FLAGS = {"product_tf32": ["--gpu-round-operands=tf32"]}


def product(dtype: Any, atol: float, size: int) -> Workload:
    """Two products with sums of unit variance, which between them have each operand in both layouts."""

    def fn(a: Array, b: Array) -> Arrays:
        return tuple(jnp.matmul(x, y, preferred_element_type=jnp.float32) for x, y in ((a, b), (a.T, b.T)))

    a, b = normals((size, size), (size, size))
    return Workload("kernel", fn, (a.astype(dtype), (b / size**0.5).astype(dtype)), atol=atol)


def product_int8(size: int) -> Workload:
    """Signed bytes by signed ones, and unsigned ones by signed ones that lie the other way."""

    def fn(signed: Array, unsigned: Array, w: Array) -> Arrays:
        dot = partial(lax.dot, preferred_element_type=jnp.int32)
        return dot(signed, w), dot(unsigned.astype(jnp.int32), w.T.astype(jnp.int32))

    types = (np.int8, np.uint8, np.int8)
    args = tuple(integers(256, (size, size), seed).astype(dtype) for seed, dtype in enumerate(types))
    return Workload("kernel", fn, args, rtol=0, atol=0)


def narrow_weights(size: int) -> Workload:
    """Activations of bf16 by bytes with a scale for each column."""

    def fn(x: Array, codes: Array, scales: Array) -> Arrays:
        return (jnp.matmul(x, codes.astype(x.dtype), preferred_element_type=jnp.float32) * scales,)

    x, scales = normals((size // 4, size), (2 * size,))
    codes = integers(256, (size, 2 * size)).astype(np.int8)
    return Workload("kernel", fn, (x.astype(jnp.bfloat16), codes, scales / (74 * size**0.5)), atol=1e-4)


def attend(q: Array, k: Array, v: Array, start: Array | int) -> Array:
    """Causal attention on `[heads, tokens, depth]`, where groups of heads may share keys and values."""
    groups = q.reshape(len(k), -1, *q.shape[1:])
    scores = jnp.einsum("ghqd,gkd->ghqk", groups, k, preferred_element_type=jnp.float32) / q.shape[-1] ** 0.5
    is_seen = jnp.arange(k.shape[1]) <= start + jnp.arange(q.shape[1])[:, None]
    weights = jax.nn.softmax(jnp.where(is_seen, scores, -1e9)).astype(v.dtype)
    return jnp.einsum("ghqk,gkd->ghqd", weights, v, preferred_element_type=jnp.float32).reshape(q.shape)


def attention(dtype: Any, size: int) -> Workload:
    """A weight may be rounded to the next number of its type, in any engine."""
    args = tuple(x.astype(dtype) for x in normals(*[(max(2, size // 64), size, 64)] * 3))
    return Workload("kernel", lambda q, k, v: (attend(q, k, v, 0),), args, atol=2 * float(jnp.finfo(dtype).eps))


def attention_gradient(size: int) -> Workload:
    """Its results are bf16, and come from factors that each engine may round to that."""

    def fn(q: Array, k: Array, v: Array, given: Array) -> Arrays:
        gradients = jax.vjp(partial(jax.nn.dot_product_attention, is_causal=True), q, k, v)[1](given)
        return tuple(gradient.astype(jnp.float32) for gradient in gradients)

    args = tuple(x.astype(jnp.bfloat16) for x in normals(*[(1, size // 2, max(1, size // 128), 64)] * 4))
    return Workload("kernel", fn, args, rtol=2**-6, atol=2**-5)


def decode_step(size: int) -> Workload:
    """The logits of one token, from layers like SmolLM2-135M's and a cache that is two thirds full."""
    layers, slots, width, hidden = max(1, size // 128), 6 * min(size, 341), 576, 3 * size // 2
    position = 2 * slots // 3

    def norm(x: Array) -> Array:
        return x * lax.rsqrt(jnp.mean(x * x) + 1e-5)

    def fn(x: Array, at: Array, output: Array, *others: Array) -> Arrays:
        for layer in range(layers):
            keys, values, qkv, mix, gate_and_up, down = others[6 * layer : 6 * layer + 6]
            q, k, v = jnp.split((norm(x) @ qkv).reshape(15, 1, 64), [9, 12])
            keys, values = (lax.dynamic_update_slice_in_dim(*pair, at, 1) for pair in ((keys, k), (values, v)))
            x += attend(q, keys, values, at).reshape(width) @ mix
            gate, up = jnp.split(norm(x) @ gate_and_up, 2)
            x += (jax.nn.silu(gate) * up) @ down
        return (norm(x) @ output,)

    matrices = [(width, 15 * 64), (width, width), (width, 2 * hidden), (hidden, width)]
    x, *others = normals((width,), (width, 8 * size), *[(3, slots, 64), (3, slots, 64), *matrices] * layers)
    scaled = (array / len(array) ** 0.5 if array.ndim == 2 else array for array in others)
    return Workload("model", fn, (x, np.array(position, np.int32), *scaled), atol=5e-5)


def special_values(size: int) -> Workload:
    """Where the NaNs are, after functions that clamp. A clamp that becomes a minimum loses them."""

    def fn(x: Array) -> Arrays:
        results = (jnp.tanh(x), jnp.exp(x), jnp.round(jnp.clip(x, -8, 7)), jax.nn.relu(jnp.sin(x)))
        return tuple(map(jnp.isnan, results))

    (x,) = normals((size,))
    x[::3], x[1::7], x[2::7] = np.nan, np.inf, -np.inf
    return Workload("call", fn, (x,))


def negated_integers(size: int) -> Workload:
    """An instruction for the largest of three numbers may not take the sign of one."""

    def fn(a: Array, b: Array, c: Array) -> Arrays:
        return jnp.maximum(jnp.maximum(a, -b), c), jnp.abs(a.astype(jnp.int16) << 14).astype(jnp.int32)

    return Workload("call", fn, tuple(integers(200, (size,), seed) - 100 for seed in range(3)), rtol=0, atol=0)


def dynamic_rows(size: int) -> Workload:
    """Threads divide several indices of 64 bits, by a constant and by a size, and multiply a size by 0 or 1."""

    def fn(column: Array, fixed: Array, x: Array, row: Array, pair: Array) -> Arrays:
        return column * fixed, x + row, pair.sort()

    args = normals((size, 1), (37,), (size, 3), (3,), (2, size))
    return Workload("call", fn, args, shapes=("n, 1", "37", "n, m", "m", "2, n"))


PROGRAMS: dict[str, Callable[[int], Workload]] = {
    "product_f16": partial(product, jnp.float16, 5e-5),
    "product_bf16": partial(product, jnp.bfloat16, 5e-5),
    # Rounding both factors to 11 bits leaves such a sum off by 3e-4, as one deviation.
    "product_tf32": partial(product, jnp.float32, 3e-3),
    "product_int8": product_int8,
    "narrow_weights": narrow_weights,
    "attention_f16": partial(attention, jnp.float16),
    "attention_bf16": partial(attention, jnp.bfloat16),
    "attention_gradient": attention_gradient,
    "decode_step": decode_step,
    "special_values": special_values,
    "negated_integers": negated_integers,
    "dynamic_rows": dynamic_rows,
}
