"""Single operations and short fusions, with all their data as arguments."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from workload import Arrays, Workload, integers, normals


def matmul(m: int, k: int, n: int, batch: tuple[int, ...] = ()) -> Workload:
    """An f32 matrix product, scaled so that results have unit variance."""
    a, b = normals((*batch, m, k), (*batch, k, n))
    flops = 2 * math.prod(batch) * m * k * n
    return Workload("kernel", lambda a, b: (a @ b,), (a, b / k**0.5), flops, atol=5e-5)


def matmul_bf16() -> Workload:
    """A product of bf16 operands that accumulates in f32."""

    def fn(a: Array, b: Array) -> Arrays:
        a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
        return (jnp.matmul(a, b, preferred_element_type=jnp.float32),)

    a, b = normals((1024, 1024), (1024, 1024))
    return Workload("kernel", fn, (a, b / 32), 2 * 1024**3, atol=5e-5)


def convolution(size: int, channels: int, groups: int = 1) -> Workload:
    """A 3x3 NHWC convolution that keeps the image size and the channel count."""

    def fn(image: Array, kernel: Array) -> Arrays:
        options = {
            "dimension_numbers": ("NHWC", "HWIO", "NHWC"),
            "feature_group_count": groups,
        }
        return (lax.conv_general_dilated(image, kernel, (1, 1), "SAME", **options),)

    depth = channels // groups
    image, kernel = normals((1, size, size, channels), (3, 3, depth, channels))
    args = (image, kernel / (9 * depth) ** 0.5)
    return Workload("kernel", fn, args, 2 * size**2 * kernel.size, atol=5e-5)


def softmax() -> Workload:
    """Row-wise softmax; exp overflows unless the row maximum is subtracted."""
    (x,) = normals((1024, 1024))
    return Workload("kernel", lambda x: (jax.nn.softmax(x),), (3 * x + 90,), atol=1e-9)


def layernorm() -> Workload:
    """Layer normalisation with a learned scale and bias."""

    def fn(x: Array, scale: Array, bias: Array) -> Arrays:
        centred = x - x.mean(-1, keepdims=True)
        return (centred * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias,)

    return Workload("kernel", fn, normals((2048, 768), (768,), (768,)))


def gelu_chain() -> Workload:
    """A bias followed by the exact GELU."""

    def fn(x: Array, bias: Array) -> Arrays:
        return (jax.nn.gelu(x + bias, approximate=False),)

    return Workload("kernel", fn, normals((2048, 1024), (1024,)))


def reduce_columns() -> Workload:
    """A sum along the strided axis."""
    return Workload("kernel", lambda x: (x.sum(0),), normals((4096, 1024)), atol=2e-3)


def transpose() -> Workload:
    """Pure data movement."""
    return Workload("kernel", lambda x: (x.T,), normals((2048, 2048)), rtol=0, atol=0)


def attention() -> Workload:
    """Causal attention over 512 tokens with 12 heads, each 64 wide."""

    def fn(q: Array, k: Array, v: Array) -> Arrays:
        return (jax.nn.dot_product_attention(q, k, v, is_causal=True),)

    shape = (1, 512, 12, 64)
    return Workload("kernel", fn, normals(shape, shape, shape), 4 * 12 * 512**2 * 64)


def sort() -> Workload:
    """An ascending sort of one long vector."""
    args = normals((100_000,))
    return Workload("kernel", lambda x: (jnp.sort(x),), args, rtol=0, atol=0)


def embedding_grad() -> Workload:
    """The gradient of an embedding lookup: a scatter-add with repeated indices."""

    def fn(ids: Array, rows: Array) -> Arrays:
        return (jnp.zeros((10_000, 256)).at[ids].add(rows),)

    return Workload("kernel", fn, (integers(10_000, (8192,)), *normals((8192, 256))))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "matmul_256": partial(matmul, 256, 256, 256),
    "matmul_1024": partial(matmul, 1024, 1024, 1024),
    "matmul_odd": partial(matmul, 383, 511, 769),
    "matvec": partial(matmul, 1, 4096, 4096),
    "batch_matmul": partial(matmul, 256, 64, 256, batch=(12,)),
    "matmul_bf16": matmul_bf16,
    "conv3x3": partial(convolution, 56, 64),
    "depthwise": partial(convolution, 112, 32, groups=32),
    "softmax": softmax,
    "layernorm": layernorm,
    "gelu_chain": gelu_chain,
    "reduce_columns": reduce_columns,
    "transpose": transpose,
    "attention": attention,
    "sort": sort,
    "embedding_grad": embedding_grad,
}
