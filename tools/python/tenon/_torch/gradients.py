"""The gradients for which neither PyTorch has a decomposition nor its ONNX exporter a rule."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _each(values: Sequence[int], count: int) -> list[int]:
    """One number may stand for all the axes."""
    return list(values) * (count // len(values))


def _convolution(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    _bias_sizes: Any,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    _output_padding: list[int],
    groups: int,
    wanted: list[bool],
) -> tuple[Tensor | None, ...]:
    rank = x.ndim - 2
    stride, padding, dilation = (_each(values, rank) for values in (stride, padding, dilation))

    def convolve(image: Tensor, kernel: Tensor, stride: list[int], dilation: list[int], sizes: Sequence[int]) -> Tensor:
        whole = aten.convolution(image, kernel, None, stride, padding, dilation, False, [0] * rank, groups)
        return whole[(..., *(slice(size) for size in sizes))].contiguous()

    of_x = of_weight = None
    if wanted[0] and transposed:
        of_x = convolve(grad, weight, stride, dilation, x.shape[2:])
    elif wanted[0]:
        # The elements at the end that no window reached.
        axes = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
        rest = [(size + 2 * pad - spread * (window - 1) - 1) % step for size, window, step, pad, spread in axes]
        of_x = aten.convolution(grad, weight, None, stride, padding, dilation, True, rest, groups)
    if wanted[1]:
        # A convolution that sums over the batch, in which strides and dilations change roles.
        image, kernel = (grad, x) if transposed else (x, grad)
        image = image.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
        swapped = convolve(image, kernel.transpose(0, 1), dilation, stride, weight.shape[2:])
        of_weight = swapped.transpose(0, 1).contiguous()
    return of_x, of_weight, grad.sum([0, *range(2, x.ndim)]) if wanted[2] else None


def _attention(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _out: Tensor,
    _logsumexp: Tensor,
    _dropout: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    dtype, key_heads, sharing = query.dtype, key.shape[1], query.shape[1] // key.shape[1]
    grad, query, key, value = (one.to(torch.promote_types(dtype, torch.float32)) for one in (grad, query, key, value))
    key, value = (one.unsqueeze(2).expand(-1, -1, sharing, -1, -1).flatten(1, 2) for one in (key, value))
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale

    scores = query @ key.mT * scale
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        scores = scores.masked_fill(torch.arange(key.shape[2]) > torch.arange(query.shape[2])[:, None], -math.inf)
    weights = aten._safe_softmax(scores, -1)
    of_weights = grad @ value.mT
    of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdim=True)) * scale
    shared = (one.unflatten(1, (key_heads, sharing)).sum(2) for one in (of_scores.mT @ query, weights.mT @ grad))
    # Later views count on the kernel's layout, in which the heads of one position lie together.
    return tuple(one.to(dtype).transpose(1, 2).contiguous().transpose(1, 2) for one in (of_scores @ key, *shared))


def _spread(grad: Tensor, x: Tensor, shares: Sequence[Tensor]) -> Tensor:
    """For a pooling that is a matrix along each of the last two axes, with a row for each window."""
    rows, columns = (share.to(grad.dtype) for share in shares)
    return (rows.mT @ grad @ columns).reshape(x.shape)


def _windows(starts: Tensor, ends: Tensor, size: int) -> Tensor:
    positions = torch.arange(size)
    return ((positions >= starts[:, None]) & (positions < ends[:, None])).double()


def _average_pool(
    grad: Tensor,
    x: Tensor,
    window: list[int],
    stride: list[int],
    padding: list[int],
    _ceil_mode: bool,
    counts_padding: bool,
    _divisor: None,
) -> Tensor:
    shares = []
    settings = (_each(values, 2) for values in (window, stride or window, padding))
    for size, count, length, step, pad in zip(x.shape[-2:], grad.shape[-2:], *settings, strict=True):
        starts = torch.arange(count) * step - pad
        ends = (starts + length).clamp(max=size + pad)
        covered = _windows(starts, ends, size)
        lengths = (ends - starts)[:, None] if counts_padding else covered.sum(1, keepdim=True)
        shares.append(covered / lengths)
    return _spread(grad, x, shares)


def _adaptive_average_pool(grad: Tensor, x: Tensor) -> Tensor:
    shares = []
    for size, count in zip(x.shape[-2:], grad.shape[-2:], strict=True):
        at = torch.arange(count)
        covered = _windows(at * size // count, ((at + 1) * size + count - 1) // count, size)
        shares.append(covered / covered.sum(1, keepdim=True))
    return _spread(grad, x, shares)


RULES: dict[Any, Any] = {
    aten.convolution_backward.default: _convolution,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default: _attention,
    aten.avg_pool2d_backward.default: _average_pool,
    aten._adaptive_avg_pool2d_backward.default: _adaptive_average_pool,
}
