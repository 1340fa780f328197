"""What lies between the convolutions of a network, whose channels Tenon moves innermost.

The programs are on small whole numbers, so that they must agree exactly with NumPy or XLA.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tenon

rng = np.random.default_rng(0)


def numbers(*shape):
    return rng.integers(-3, 4, shape).astype(np.float32)


def convolve(x, w, stride=1, padding=0, dilation=1, groups=1):
    return lax.conv_general_dilated(
        x, w, (stride, stride), [(padding, padding)] * 2, rhs_dilation=(dilation, dilation), feature_group_count=groups
    )


def by_definition(x, w, stride=1, padding=0, dilation=1, groups=1):
    """Multiplies the padding too, so an infinite weight gives NaN there."""
    x = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    height, width = ((size - dilation * (w.shape[2] - 1) - 1) // stride + 1 for size in x.shape[2:])
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    total = 0
    with np.errstate(invalid="ignore"):
        for row, column in itertools.product(range(w.shape[3]), repeat=2):
            window = x[..., row * dilation :: stride, column * dilation :: stride][..., :height, :width]
            total = total + np.einsum("ngchw,gfc->ngfhw", window, w[..., row, column])
    return total.reshape(len(x), -1, height, width)


@pytest.fixture(params=[[], ["--iree-llvmcpu-target-cpu=generic"]], ids=["host", "generic"])
def compiled(request):
    """Compiles for this processor, and for the oldest of its kind, whose vectors are narrow."""

    def compiled(function, *arguments, shapes=None):
        specs = jax.export.symbolic_args_specs(
            arguments, shapes, constraints=["h >= 3", "w >= 3"] * ("h" in str(shapes))
        )
        return tenon.compile(jax.export.export(jax.jit(function))(*specs), flags=request.param).main

    return compiled


@pytest.mark.parametrize("shapes", [None, "n, _, h, w"])
@pytest.mark.parametrize(
    ("groups", "channels", "features", "side", "options"),
    [
        (6, 4, 4, 3, {"padding": 1}),
        (13, 8, 8, 3, {"padding": 1, "stride": 2}),
        (3, 16, 16, 3, {"padding": 2, "dilation": 2}),
        (5, 7, 4, 5, {"padding": 2}),
        (4, 8, 8, 2, {"stride": 2}),
        (3, 12, 12, 3, {"padding": 1}),
    ],
)
def test_groups_of_few_features(compiled, shapes, groups, channels, features, side, options):
    first, second = numbers(groups * channels, 5, 1, 1), numbers(groups * features, channels, side, side)
    second[1, 0, 0, 0] = np.inf
    x = numbers(2, 5, 9, 37)
    main = compiled(lambda x: convolve(convolve(x, first), second, groups=groups, **options) + 1, x, shapes=shapes)
    for image in [x, numbers(1, 5, 3, 3)] if shapes else [x]:
        np.testing.assert_array_equal(
            main(image), by_definition(by_definition(image, first), second, groups=groups, **options) + 1
        )


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(("dilation", "stride", "padding"), [(9, 1, 9), (25, 1, 25), (14, 2, 16), (30, 1, 24)])
def test_a_convolution_that_mostly_meets_its_padding(compiled, is_constant, dilation, stride, padding):
    x, w = numbers(2, 96, 20, 23), numbers(128, 96, 3, 3)
    w[3, 5, 0, 2], w[7, 1, 1, 1], w[9, 0, 2, 1] = np.inf, -np.inf, np.nan
    function = lambda x, given: convolve(x, w if is_constant else given, stride, padding, dilation)
    result = compiled(function, x, w, shapes=("n, ...", None))(x, w)
    np.testing.assert_array_equal(result, by_definition(x, w, stride, padding, dilation))


def in_groups(groups, y):
    """A group norm as ONNX spells it, with statistics that are exact."""
    flat = y.reshape(y.shape[0], groups, -1)
    centred = flat - flat.max(2, keepdims=True)
    return (centred * (centred.sum(2, keepdims=True) % 5)).reshape(y.shape)


BETWEEN = {
    "one_group": lambda y: in_groups(1, y),
    "groups_of_two": lambda y: in_groups(24, y),
    "groups_of_sixteen": lambda y: in_groups(3, y),
    "best_of_groups": lambda y: y * y.reshape(y.shape[0], 4, -1).argmax(2).repeat(12, 1)[..., None, None],
    "flattened": lambda y: y + y.reshape(y.shape[0], -1).sum(1)[:, None, None, None] % 3,
    "groups_in_branches": lambda y: (
        lax.cond(y[0, 0, 0, 0] > 3, lambda: in_groups(3, y), lambda: in_groups(6, y)) + in_groups(2, y)
    ),
    "halves": lambda y: jnp.concatenate([y[:, 24:] * 2, y[:, :24]], 1),
    "reflected": lambda y: y[:, :, jnp.abs(jnp.arange(y.shape[2]) - 2)],
    "shuffled": lambda y: y.reshape(y.shape[0], 6, 8, *y.shape[2:]).swapaxes(1, 2).reshape(y.shape),
}


@pytest.mark.parametrize("shapes", [None, "n, ...", "n, _, h, w"])
@pytest.mark.parametrize("between", BETWEEN)
def test_between_two_convolutions(compiled, between, shapes):
    first, depthwise, last = numbers(48, 3, 3, 3), numbers(48, 1, 3, 3), numbers(3, 48, 3, 3)

    def network(x):
        y = convolve(convolve(x, first, padding=1), depthwise, padding=1, groups=48) % 7
        return convolve(BETWEEN[between](y), last, padding=1)

    x = numbers(2, 3, 9, 14)
    np.testing.assert_array_equal(compiled(network, x, shapes=shapes)(x), jax.jit(network)(x))


@pytest.mark.parametrize("shapes", [None, "n, ...", "n, h, w, ..."])
@pytest.mark.parametrize(("side", "groups", "channels"), [(7, 8, 2), (12, 5, 10), (9, 3, 32), (150, 4, 8)])
def test_statistics_of_groups_that_are_innermost(compiled, shapes, side, groups, channels):
    def function(x):
        centred = x - x.min((1, 2, 4), keepdims=True)
        return centred * 2 + centred.sum((1, 2, 4), keepdims=True)

    x = numbers(2, side, side, groups, channels) + np.arange(groups, dtype=np.float32)[:, None]
    np.testing.assert_array_equal(compiled(function, x, shapes=shapes)(x), function(x))
