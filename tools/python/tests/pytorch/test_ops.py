"""The ops that the ONNX exporter's own rules get wrong, or cannot take."""

import math

import pytest
import torch
from torch._dynamo.exc import BackendCompilerFailed
from torch.nn import functional

from .common import assert_same, compiled


def test_functions_are_exact_near_zero_and_at_special_values():
    def function(x, whole):
        return x.expm1(), x.log1p(), torch.atan2(x[:, None], x), x.sign(), x.signbit(), whole.floor(), whole.sign()

    x = torch.tensor([0.0, -0.0, math.nan, math.inf, -math.inf, 1e-10, -1e-10, 0.3, -0.7, -1, 2.5, 80, -100])
    args = x, torch.tensor([-3, 0, 2**40 + 1])
    assert_same(compiled(function)(*args), function(*args), atol=0, rtol=1.3e-6)


def test_reductions_and_layouts():
    def function(x, ties):
        filled = torch.empty_like(x)
        filled[:] = x[0]
        return (
            *(filled, x.amax(), x.argmax(keepdim=True), x.var(1), torch.var_mean(x, 0, correction=0)),
            *(x.squeeze(0) + 1, x[:1].squeeze() + 1, ties.sort(descending=True, stable=True)),
            *(x.diagonal_scatter(x[:, 0], 1), x.diagonal_scatter(x[0, :3], -1)),
        )

    args = torch.randn(4, 6), torch.randint(3, (40,))
    assert_same(compiled(function)(*args), function(*args))


def test_scatters():
    def function(x, index, source):
        kinds = [(kind, own) for kind in ("sum", "prod", "mean", "amax", "amin") for own in (False, True)]
        reduced = [x.scatter_reduce(0, index, source, kind, include_self=own) for kind, own in kinds]
        return x.scatter(0, index[:1], source), x.scatter_add(0, index, source), reduced

    args = torch.randn(4, 6), torch.randint(4, (3, 5)), torch.randn(5, 6)
    assert_same(compiled(function)(*args), function(*args))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: functional.avg_pool2d(x, 2, divisor_override=3), "divisor_override"),
        (lambda x: x.erfc(), "erfc"),
        (lambda x: x.as_strided((2,), (1,), 0) + 1, "as_strided"),
    ],
)
def test_what_the_exporter_would_get_wrong_is_refused(function, name):
    with pytest.raises(BackendCompilerFailed, match=f"Tenon cannot compile .*{name}"):
        compiled(function)(torch.ones(2, 4, 4)[1:])


@torch.no_grad()
def test_the_fused_layers_of_a_transformer():
    def layer(**keywords):
        return torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **keywords).eval()

    after, before = layer(), layer(norm_first=True, activation="gelu")

    def function(x, padding, future):
        attended = after.self_attn(x, x, x, key_padding_mask=padding)
        return after(x, src_key_padding_mask=padding), before(x, future), attended

    args = torch.randn(2, 3, 8), torch.tensor([[0, 0, 1], [0, 0, 0]]).bool(), torch.ones(3, 3).triu(1).bool()
    assert_same(compiled(function)(*args), function(*args))


def test_chunks_of_a_dynamic_size_and_a_fused_product():
    def function(x):
        first, second = x.chunk(2, 1)
        return first.addcmul(first, second, value=0.5)

    x = torch.randn(4, 6)
    assert_same(compiled(function, dynamic=True)(x), function(x))
