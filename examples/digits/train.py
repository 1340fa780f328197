"""Train a small convolutional network on handwritten digits, and export it with some inputs and JAX's results.

Needs jax and scikit-learn, and takes a few seconds. It writes the other files of this folder.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, export, lax
from sklearn.datasets import load_digits

Layer = tuple[Array, Array]

FOLDER = Path(__file__).parent
SHAPES = [(3, 3, 1, 16), (3, 3, 16, 32), (128, 10)]
HELD_OUT, EXPORTED = 360, 64
STEPS, BATCH, RATE, MOMENTUM = 1000, 64, 0.03, 0.9


def logits(layers: list[Layer], images: Array) -> Array:
    """Two rounds of convolution, ReLU and pooling, and a dense layer."""
    x = images[..., None] / 16
    for weights, bias in layers[:-1]:
        x = lax.conv_general_dilated(x, weights, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = lax.reduce_window(jax.nn.relu(x + bias), -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    weights, bias = layers[-1]
    return x.reshape(len(x), -1) @ weights + bias


def train(images: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> list[Layer]:
    def loss(layers: list[Layer], x: Array, y: Array) -> Array:
        return -(jax.nn.log_softmax(logits(layers, x)) * jax.nn.one_hot(y, 10)).sum(1).mean()

    @jax.jit
    def step(layers: list[Layer], velocity: list[Layer], x: Array, y: Array) -> tuple[list[Layer], list[Layer]]:
        velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, velocity, jax.grad(loss)(layers, x, y))
        return jax.tree.map(lambda w, v: w - RATE * v, layers, velocity), velocity

    weights = (random.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape) for shape in SHAPES)
    layers = [(jnp.asarray(w, jnp.float32), jnp.zeros(w.shape[-1])) for w in weights]
    velocity = jax.tree.map(jnp.zeros_like, layers)
    for batch in random.integers(len(images), size=(STEPS, BATCH)):
        layers, velocity = step(layers, velocity, images[batch], labels[batch])
    return layers


def main() -> None:
    # Locations name this file as the repository does.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", r"^.*/(?=examples/digits/)")
    data, random = load_digits(), np.random.default_rng(0)
    order = random.permutation(len(data.images))
    images, labels = data.images[order].astype(np.float32), data.target[order]
    layers = train(images[HELD_OUT:], labels[HELD_OUT:], random)

    @jax.jit
    def classify(images: Array) -> tuple[Array, Array]:
        scores = logits(layers, images)
        return scores.argmax(1), jax.nn.softmax(scores)

    right = (classify(images[:HELD_OUT])[0] == labels[:HELD_OUT]).sum()
    print(f"{right} of {HELD_OUT} held-out images are read right")

    exported = export.export(classify)(jax.ShapeDtypeStruct((EXPORTED, 8, 8), jnp.float32))
    (FOLDER / "model.mlir").write_text(exported.mlir_module())
    digits, probabilities = classify(images[:EXPORTED])
    for name, array in {"images": images[:EXPORTED], "digits": digits, "probabilities": probabilities}.items():
        np.save(FOLDER / f"{name}.npy", array)


if __name__ == "__main__":
    main()
