"""Whole networks: inference with pretrained weights, and training steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from huggingface_hub import hf_hub_download
from jax import Array, lax
from safetensors.numpy import load_file
from tokenizers import CompiledTokenizer, Tokenizer
from workload import Arrays, Workload, integers, normals

RESNET = "timm/resnet18.a1_in1k"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "distilbert/distilgpt2"
LAYERS, HEADS = 6, 12  # The same in MiniLM and distilgpt2.

SENTENCES = (
    "A man is playing a guitar on the stage.",
    "Someone performs music on a guitar in front of an audience.",
    "Interest rates rose sharply last quarter.",
)
PASSAGE = (
    "The lighthouse stood at the end of a narrow road, a mile from the nearest "
    "village. Every evening the keeper climbed the stairs, cleaned the great lens "
    "and lit the lamp, so that the fishing boats could find their way home. One "
    "night in November a storm came in from the west, and the waves broke over the "
    "harbour wall. He stayed awake until morning and counted the boats as they came."
)
PROMPT = "Scientists at the university announced on Monday that they had"

Weights = dict[str, Array]
Cache = list[tuple[Array, Array]]


def checkpoint(repo: str) -> dict[str, np.ndarray]:
    """A model's weights, without its counters and stored attention masks."""
    tensors = load_file(hf_hub_download(repo, "model.safetensors"))
    return {
        name.removeprefix("transformer."): tensor
        for name, tensor in sorted(tensors.items())
        if tensor.dtype == np.float32 and not name.endswith(".attn.bias")
    }


def tokenizer(repo: str) -> CompiledTokenizer:
    """A model's tokenizer. MiniLM's pads every text to 128 tokens with zeros."""
    return Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json")).compile()


def flatten(fn: Callable[..., Any], *args: Any) -> tuple[Callable, tuple]:
    """Turn a function of pytrees and its arguments into their flat equivalents."""
    leaves, tree = jax.tree.flatten(args)

    def flat_fn(*arrays: Array) -> Arrays:
        return tuple(jax.tree.leaves(fn(*tree.unflatten(arrays))))

    return flat_fn, tuple(np.asarray(leaf) for leaf in leaves)


def layer_norm(w: Weights, name: str, x: Array, epsilon: float) -> Array:
    """The checkpoint's layer normalisation called `name`."""
    x = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + epsilon)
    return x * w[f"{name}.weight"] + w[f"{name}.bias"]


def attend(q: Array, k: Array, v: Array, mask: Array) -> Array:
    """Multi-head attention on `[..., tokens, width]` arrays."""
    qh, kh, vh = (x.reshape(*x.shape[:-1], HEADS, -1) for x in (q, k, v))
    scores = jnp.einsum("...qhd,...khd->...hqk", qh, kh) / qh.shape[-1] ** 0.5
    weights = jax.nn.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min))
    return jnp.einsum("...hqk,...khd->...qhd", weights, vh).reshape(q.shape)


def resnet18() -> Workload:
    """ImageNet logits for one NCHW image, with the weights as constants."""
    w = jax.device_put(checkpoint(RESNET))

    def conv_bn(x: Array, conv: str, norm: str, stride: int = 1) -> Array:
        kernel = w[f"{conv}.weight"]
        padding = [(size // 2, size // 2) for size in kernel.shape[2:]]
        x = lax.conv_general_dilated(x, kernel, (stride, stride), padding)
        mean, variance, scale, bias = (
            w[f"{norm}.{field}"][:, None, None] for field in ("running_mean", "running_var", "weight", "bias")
        )
        return (x - mean) * lax.rsqrt(variance + 1e-5) * scale + bias

    def block(x: Array, name: str) -> Array:
        stride = 2 if f"{name}.downsample.0.weight" in w else 1
        y = jax.nn.relu(conv_bn(x, f"{name}.conv1", f"{name}.bn1", stride))
        if stride == 2:
            x = conv_bn(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return jax.nn.relu(x + conv_bn(y, f"{name}.conv2", f"{name}.bn2"))

    def fn(image: Array) -> Arrays:
        x = jax.nn.relu(conv_bn(image, "conv1", "bn1", stride=2))
        padding = ((0, 0), (0, 0), (1, 1), (1, 1))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), padding)
        for stage in range(1, 5):
            x = block(block(x, f"layer{stage}.0"), f"layer{stage}.1")
        return (x.mean((2, 3)) @ w["fc.weight"].T + w["fc.bias"],)

    return Workload("model", fn, normals((1, 3, 224, 224)), 3_628_146_688, atol=1e-4)


def minilm(texts: tuple[str, ...], length: int, dynamic: bool = False) -> Workload:
    """Unit-length embeddings of padded sentences, with the weights as constants."""
    w = jax.device_put(checkpoint(MINILM))

    def dense(name: str, x: Array) -> Array:
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def add_norm(name: str, x: Array, y: Array) -> Array:
        return layer_norm(w, f"{name}.LayerNorm", x + dense(f"{name}.dense", y), 1e-12)

    def fn(ids: Array, mask: Array) -> Arrays:
        x = w["embeddings.word_embeddings.weight"][ids]
        x += w["embeddings.position_embeddings.weight"][jnp.arange(ids.shape[1])]
        x += w["embeddings.token_type_embeddings.weight"][0]
        x = layer_norm(w, "embeddings.LayerNorm", x, 1e-12)
        for index in range(LAYERS):
            layer = f"encoder.layer.{index}"
            roles = ("query", "key", "value")
            q, k, v = (dense(f"{layer}.attention.self.{role}", x) for role in roles)
            y = attend(q, k, v, mask[:, None, None, :])
            x = add_norm(f"{layer}.attention.output", x, y)
            y = jax.nn.gelu(dense(f"{layer}.intermediate.dense", x), approximate=False)
            x = add_norm(f"{layer}.output", x, y)
        pooled = x.mean(1, where=mask[..., None])
        return (pooled / jnp.linalg.norm(pooled, axis=-1, keepdims=True),)

    encoder = tokenizer(MINILM)
    ids = np.array([encoder.encode(text).ids[:length] for text in texts], np.int32)
    flops = ids.size * LAYERS * (24 * 384**2 + 4 * length * 384)
    shapes = ("batch, length",) * 2 if dynamic else None
    return Workload("model", fn, (ids, ids != 0), flops, atol=5e-6, shapes=shapes)


def gpt2_cache(capacity: int) -> Cache:
    """Empty keys and values for each layer."""
    return [(jnp.zeros((capacity, 768)),) * 2] * LAYERS


def gpt2(w: Weights, ids: Array, start: Array | int, cache: Cache) -> tuple:
    """Feed tokens in at position `start`; give the last one's logits and the cache."""

    def dense(name: str, x: Array) -> Array:
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    positions = start + jnp.arange(len(ids))
    x = w["wte.weight"][ids] + w["wpe.weight"][positions]
    updated = []
    for index, (keys, values) in enumerate(cache):
        layer = f"h.{index}"
        y = layer_norm(w, f"{layer}.ln_1", x, 1e-5)
        q, k, v = jnp.split(dense(f"{layer}.attn.c_attn", y), 3, axis=-1)
        keys = lax.dynamic_update_slice_in_dim(keys, k, start, axis=0)
        values = lax.dynamic_update_slice_in_dim(values, v, start, axis=0)
        updated.append((keys, values))
        causal = jnp.arange(len(keys)) <= positions[:, None]
        x += dense(f"{layer}.attn.c_proj", attend(q, keys, values, causal))
        y = dense(f"{layer}.mlp.c_fc", layer_norm(w, f"{layer}.ln_2", x, 1e-5))
        x += dense(f"{layer}.mlp.c_proj", jax.nn.gelu(y))
    return w["wte.weight"] @ layer_norm(w, "ln_f", x[-1], 1e-5), updated


def gpt2_flops(tokens: int, logit_rows: int) -> int:
    """The work to feed `tokens` through a cache of that size."""
    layers = tokens * LAYERS * (24 * 768**2 + 4 * tokens * 768)
    return layers + logit_rows * 2 * 768 * 50_257


def gpt2_prefill() -> Workload:
    """Next-token logits after 64 tokens, with the weights as arguments."""

    def prefill(ids: Array, w: Weights) -> Array:
        return gpt2(w, ids, 0, gpt2_cache(len(ids)))[0]

    ids = np.array(tokenizer(GPT2).encode(PASSAGE).ids[:64], np.int32)
    fn, args = flatten(prefill, ids, checkpoint(GPT2))
    return Workload("model", fn, args, gpt2_flops(64, 1), atol=1e-4)


def gpt2_generate(count: int = 16) -> Workload:
    """Greedy tokens and their logits, with the weights as arguments."""

    def generate(prompt: Array, w: Weights) -> Arrays:
        def record(index: Array | int, logits: Array, ids: Array, best: Array) -> tuple:
            return ids.at[index].set(logits.argmax()), best.at[index].set(logits.max())

        def step(index: Array, state: tuple) -> tuple:
            cache, ids, best = state
            last = index - 1
            logits, cache = gpt2(w, ids[last][None], len(prompt) + last, cache)
            return cache, *record(index, logits, ids, best)

        logits, cache = gpt2(w, prompt, 0, gpt2_cache(len(prompt) + count - 1))
        first = record(0, logits, jnp.zeros(count, int), jnp.zeros(count))
        return lax.fori_loop(1, count, step, (cache, *first))[1:]

    prompt = np.array(tokenizer(GPT2).encode(PROMPT).ids, np.int32)
    fn, args = flatten(generate, prompt, checkpoint(GPT2))
    flops = gpt2_flops(len(prompt) + count - 1, count)
    return Workload("model", fn, args, flops, atol=1e-4)


def cross_entropy(logits: Array, labels: Array) -> Array:
    """The mean classification loss over a batch."""
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def mlp_train() -> Workload:
    """One Adam step of a 784-512-512-10 classifier on a batch of 128."""
    optimizer = optax.adam(1e-3)

    def loss(params: list, x: Array, labels: Array) -> Array:
        for weight, bias in params[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        weight, bias = params[-1]
        return cross_entropy(x @ weight + bias, labels)

    def step(params: list, state: optax.OptState, x: Array, labels: Array) -> tuple:
        value, grads = jax.value_and_grad(loss)(params, x, labels)
        updates, state = optimizer.update(grads, state)
        return value, optax.apply_updates(params, updates), state

    # This seed keeps every ReLU input 2e-5 from zero, where the gradient jumps.
    x, *weights = normals((128, 784), (784, 512), (512, 512), (512, 10), seed=8)
    params = [(w / len(w) ** 0.5, np.zeros_like(w[0])) for w in weights]
    # Start in mid-training: the very first Adam step is sign(gradient), which
    # rounding flips wherever the gradient is close to zero.
    mu, nu = (optax.tree.full_like(params, moment) for moment in (1e-4, 1e-5))
    state = optax.tree.set(optimizer.init(params), count=np.int32(100), mu=mu, nu=nu)
    fn, args = flatten(step, params, state, x, integers(10, (128,)))
    flops = 2 * 128 * (3 * sum(w.size for w in weights) - weights[0].size)
    return Workload("model", fn, args, flops, atol=2e-7)


class ConvNet(nn.Module):
    """Two stages of convolution, batch norm and max pooling, then a classifier."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for features in (16, 32):
            x = nn.Conv(features, (3, 3), use_bias=False)(x)
            x = nn.relu(nn.BatchNorm(use_running_average=False, momentum=0.9)(x))
            x = nn.max_pool(x, (2, 2), strides=(2, 2))
        return nn.Dense(10)(x.reshape(len(x), -1))


def cnn_train() -> Workload:
    """One SGD step of `ConvNet` on 16 images of 32x32."""
    net = ConvNet()

    def step(params: dict, stats: dict, images: Array, labels: Array) -> tuple:
        def loss(params: dict) -> tuple[Array, dict]:
            variables = {"params": params, "batch_stats": stats}
            logits, updated = net.apply(variables, images, mutable="batch_stats")
            return cross_entropy(logits, labels), updated["batch_stats"]

        (value, new_stats), grads = jax.value_and_grad(loss, has_aux=True)(params)
        return value, jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), new_stats

    # This seed keeps every pooling winner 3e-5 from zero and from its runner-up.
    (images,) = normals((16, 32, 32, 3), seed=25)
    variables = net.init(jax.random.key(0), images)
    params, stats = variables["params"], variables["batch_stats"]
    fn, args = flatten(step, params, stats, images, integers(10, (16,)))
    flops = 2 * 16 * (2 * 32**2 * 27 * 16 + 3 * 16**2 * 144 * 32 + 3 * 2048 * 10)
    return Workload("model", fn, args, flops, atol=5e-6)


def lstm() -> Workload:
    """A 256-wide LSTM scanned over 100 steps of a batch of 8."""

    def fn(inputs: Array, w_input: Array, w_hidden: Array, bias: Array) -> Arrays:
        def step(state: Arrays, x: Array) -> tuple[Arrays, Array]:
            hidden, cell = state
            i, f, g, o = jnp.split(x @ w_input + hidden @ w_hidden + bias, 4, axis=-1)
            cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
            hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
            return (hidden, cell), hidden

        (_, cell), outputs = lax.scan(step, (jnp.zeros((8, 256)),) * 2, inputs)
        return outputs, cell

    inputs, *params = normals((100, 8, 256), (256, 1024), (256, 1024), (1024,))
    args = (inputs, *(param / 16 for param in params))
    return Workload("model", fn, args, 2 * 100 * 8 * 512 * 1024)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "resnet18": resnet18,
    "minilm": partial(minilm, (PASSAGE,), 128),
    "minilm_dynamic": partial(minilm, SENTENCES, 19, dynamic=True),
    "gpt2_prefill": gpt2_prefill,
    "gpt2_generate": gpt2_generate,
    "mlp_train": mlp_train,
    "cnn_train": cnn_train,
    "lstm": lstm,
}
