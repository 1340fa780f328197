"""Training through `torch.compile`."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import tenon

from .common import Block, assert_same, compiled


def assert_same_training(model, batches, loss, **options):
    theirs = copy.deepcopy(model)
    fast = compiled(model, **options)
    optimizers = [torch.optim.SGD(one.parameters(), lr=0.1) for one in (model, theirs)]
    for batch in batches:
        for one, optimizer in zip((fast, theirs), optimizers, strict=True):
            optimizer.zero_grad()
            loss(one(batch)).backward()
            optimizer.step()
        assert_same([one.grad for one in model.parameters()], [one.grad for one in theirs.parameters()])
        assert_same(model.state_dict(), theirs.state_dict())


def test_a_transformer_trains_on_any_size(compilations):
    batches = [torch.randint(20, shape) for shape in [(2, 5), (3, 7)]]
    assert_same_training(Block(), batches, lambda y: y.square().mean(), dynamic=True)
    assert len(compilations) == 2


def test_a_convolutional_network_trains():
    layers = [nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    labels = torch.tensor([0, 2, 1])
    assert_same_training(model, torch.randn(2, 3, 2, 8, 8), lambda y: functional.cross_entropy(y, labels))


def test_the_gradients_that_tenon_defines():
    def function(x, kernel, bias, query, key):
        mask = torch.arange(5) < torch.arange(3)[:, None]
        return (
            functional.conv2d(x, kernel, bias, stride=(2, 3), padding=(1, 0), dilation=(1, 2), groups=2),
            functional.conv_transpose2d(x, kernel, bias, stride=2, padding=1, output_padding=1, groups=2),
            functional.conv1d(x[0], kernel[..., 0].repeat(1, 4, 1)[:, :7], stride=3),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            functional.adaptive_avg_pool2d(x, (3, 5)),
            functional.scaled_dot_product_attention(query, key, key * 2, mask, scale=0.3, enable_gqa=True),
        )

    shapes = [(2, 4, 7, 8), (4, 2, 3, 2), (4,), (1, 4, 3, 8), (1, 2, 5, 8)]
    args = [torch.randn(shape, requires_grad=True) for shape in shapes]
    got, expected = compiled(function)(*args), function(*args)
    assert_same(got, expected)
    weights = [torch.randn_like(result) / 4 for result in expected]
    assert_same(torch.autograd.grad(got, args, weights), torch.autograd.grad(expected, args, weights))


def test_a_gradient_is_compiled_only_when_needed_and_is_refused_by_name():
    x = torch.rand(3, 3, requires_grad=True)
    result = compiled(lambda x: functional.avg_pool3d(x.expand(1, 2, -1, -1), 2), dynamic=True)(x)
    assert_same(result, functional.avg_pool3d(x.expand(1, 2, -1, -1), 2))
    with pytest.raises(tenon.CompileError, match="avg_pool3d_backward"):
        result.sum().backward()
