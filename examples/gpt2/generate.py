"""Continue a text with DistilGPT2, written in JAX and compiled by Tenon, and check the outcome against JAX's own.

pip install jax huggingface_hub safetensors "tokenizers>=1.0"
python generate.py "The meaning of life is"
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from jax import Array, lax
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import tenon

MODEL, LAYERS, HEADS, WIDTH, CONTEXT = "distilbert/distilgpt2", 6, 12, 768, 1024

Weights = dict[str, Any]
Cache = list[tuple[Array, Array]]


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a text with DistilGPT2.")
    parser.add_argument("prompt", nargs="?", default="The best way to learn a new language is")
    parser.add_argument("--tokens", type=int, default=32, help="how many to add")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 always takes the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    prompt = np.array(tokenizer.encode(options.prompt).ids, np.int32)
    if not (len(prompt) > 0 and 0 < options.tokens <= CONTEXT - len(prompt)):
        parser.error(f"the prompt and --tokens need one token each, and may have {CONTEXT} together")
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {name.removeprefix("transformer."): jnp.asarray(array) for name, array in stored.items()}
    arguments = (weights, prompt, jax.random.key(options.seed), options.temperature, options.tokens)

    # The two differ only in the name.
    tokens, scores = measure("Tenon", tenon.jit(generate, static_argnames="count"), arguments)
    jax_tokens, jax_scores = measure("JAX", jax.jit(generate, static_argnames="count"), arguments)

    print(f"\n{tokenizer.decode([*prompt.tolist(), *tokens.tolist()])}\n")
    if not np.array_equal(tokens, jax_tokens):
        sys.exit(f"JAX chose other tokens: {tokenizer.decode(jax_tokens.tolist())!r}")
    np.testing.assert_allclose(scores, jax_scores, rtol=0, atol=1e-3)
    print(f"JAX chose the same tokens. Their log-probabilities differ by at most {abs(scores - jax_scores).max():.1e}.")


def measure(name: str, function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[np.ndarray]:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        results = [np.asarray(result) for result in function(*arguments)]
        seconds.append(time.perf_counter() - start)
    print(f"{name:6} first call {seconds[0]:.2f} s, then {len(results[0]) / seconds[1]:.0f} tokens a second")
    return results


def generate(w: Weights, prompt: Array, key: Array, temperature: Array, count: int) -> tuple[Array, Array]:
    """`count` more tokens, and the log-probability of each. The whole loop is one compiled program."""

    def choose(logits: Array, position: Array | int) -> tuple[Array, Array]:
        # The largest of the logits plus Gumbel noise is a sample of their softmax.
        token = jnp.argmax(logits + temperature * jax.random.gumbel(jax.random.fold_in(key, position), logits.shape))
        return token, jax.nn.log_softmax(logits)[token]

    def step(state: tuple[Array, Cache], position: Array) -> tuple[tuple[Array, Cache], tuple[Array, Array]]:
        logits, cache = forward(w, state[0][None], position, state[1])
        token, score = choose(logits, position + 1)
        return (token, cache), (token, score)

    empty = jnp.zeros((HEADS, len(prompt) + count, WIDTH // HEADS))
    logits, cache = forward(w, prompt, 0, [(empty, empty)] * LAYERS)
    first, score = choose(logits, len(prompt))
    _, (tokens, scores) = lax.scan(step, (first, cache), len(prompt) + jnp.arange(count - 1))
    return jnp.append(first, tokens), jnp.append(score, scores)


def forward(w: Weights, tokens: Array, start: Array | int, cache: Cache) -> tuple[Array, Cache]:
    """Feeds tokens in from position `start`. Gives the logits after the last, and the keys and values so far."""

    def dense(name: str, x: Array) -> Array:
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(name: str, x: Array) -> Array:
        x = x - x.mean(-1, keepdims=True)
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    positions = start + jnp.arange(len(tokens))
    x, updated = w["wte.weight"][tokens] + w["wpe.weight"][positions], []
    for layer, (keys, values) in enumerate(cache):
        qkv = dense(f"h.{layer}.attn.c_attn", norm(f"h.{layer}.ln_1", x))
        q, k, v = qkv.reshape(len(tokens), 3, HEADS, -1).transpose(1, 2, 0, 3)
        keys = lax.dynamic_update_slice_in_dim(keys, k, start, axis=1)
        values = lax.dynamic_update_slice_in_dim(values, v, start, axis=1)
        updated.append((keys, values))
        visible = jnp.arange(keys.shape[1]) <= positions[:, None]
        attention = jax.nn.softmax(jnp.where(visible, q @ keys.mT / q.shape[-1] ** 0.5, -jnp.inf))
        x += dense(f"h.{layer}.attn.c_proj", (attention @ values).transpose(1, 0, 2).reshape(x.shape))
        x += dense(f"h.{layer}.mlp.c_proj", jax.nn.gelu(dense(f"h.{layer}.mlp.c_fc", norm(f"h.{layer}.ln_2", x))))
    return w["wte.weight"] @ norm("ln_f", x[-1]), updated


if __name__ == "__main__":
    main()
