"""TOSA's ops in NumPy, written from the specification, version 1.0.

Floats are computed in `float64` and integers in `int64`, and nothing is rounded to the op's own type here. Windows are
walked pixel by pixel, with no padded copy, so that little is shared with the way Tenon computes them.
"""

import itertools

import numpy as np


def wide(x):
    """`x` as `int64` or `float64`."""
    return x.astype(np.int64 if x.dtype.kind in "biu" or x.dtype.name == "int4" else np.float64)


def maximum(nan_mode):
    return np.fmax if nan_mode == "IGNORE" else np.maximum


def minimum(nan_mode):
    return np.fmin if nan_mode == "IGNORE" else np.minimum


def argmax(x, axis, nan_mode):
    def first_greatest(line):
        missing = np.isnan(line)
        if missing.all() or (missing.any() and nan_mode == "PROPAGATE"):
            return np.flatnonzero(missing)[0]
        return np.flatnonzero(line == line[~missing].max())[0]

    return np.apply_along_axis(first_greatest, axis, wide(x))


def cast(x, dtype):
    dtype, x = np.dtype(dtype), wide(x)
    if dtype.kind == "b":
        return x != 0
    if dtype.kind in "iu" and x.dtype.kind == "f":
        limits = np.iinfo(dtype)
        whole = [round(min(max(float(number), limits.min), limits.max)) for number in x.flat]
        return np.array(whole, dtype).reshape(x.shape)
    return x


def leading_zeros(x):
    bits = 8 * x.itemsize
    return np.vectorize(lambda number: bits - (int(number) % 2**bits).bit_length())(x)


def arithmetic_right_shift(x, amount, rounds):
    x, amount = wide(x), wide(amount)
    half = (1 << amount) // 2 if rounds else 0
    return (x + half) // (1 << amount)


def scale(value, multiplier, shift, double_round=False):
    value, multiplier, shift = wide(value), wide(multiplier), wide(shift)
    rounding = (1 << shift) // 2
    if double_round:
        rounding = rounding + (shift > 31) * np.where(value >= 0, 2**30, -(2**30))
    return (value * multiplier + rounding) >> shift


def saturate(x, dtype):
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max)


def table(x, entries):
    if x.dtype == np.int8:
        return entries[wide(x) + 128]
    index, fraction = np.divmod(wide(x) + 32768, 128)
    return wide(entries)[index] * (128 - fraction) + wide(entries)[index + 1] * fraction


def windows(image, taps, pad, stride, dilation):
    """The result's spatial sizes, and for each of its pixels the pairs of a tap and the input pixel under it."""
    sizes = []
    for dim, size in enumerate(image):
        steps, rest = divmod(size - 1 + pad[2 * dim] + pad[2 * dim + 1] - (taps[dim] - 1) * dilation[dim], stride[dim])
        assert rest == 0 and steps >= 0
        sizes.append(steps + 1)
    pairs = {}
    for output in np.ndindex(*sizes):
        start = np.multiply(output, stride) - pad[::2]
        places = ((tap, tuple(start + np.multiply(tap, dilation))) for tap in np.ndindex(*taps))
        pairs[output] = [(tap, at) for tap, at in places if all(0 <= i < n for i, n in zip(at, image, strict=True))]
    return sizes, pairs


def convolution(x, weights, bias, pad, stride, dilation):
    """The zero points have been subtracted, here and in the other convolutions."""
    sizes, pairs = windows(x.shape[1:-1], weights.shape[1:-1], pad, stride, dilation)
    result = np.zeros((len(x), *sizes, len(weights)), x.dtype)
    for output, window in pairs.items():
        for tap, at in window:
            result[:, *output] += (x[:, *at, None, :] * weights[:, *tap]).sum(-1)
    return result + bias


def depthwise_convolution(x, weights, bias, pad, stride, dilation):
    sizes, pairs = windows(x.shape[1:-1], weights.shape[:2], pad, stride, dilation)
    result = np.zeros((len(x), *sizes, *weights.shape[2:]), x.dtype)
    for output, window in pairs.items():
        for tap, at in window:
            result[:, *output] += x[:, *at, :, None] * weights[tap]
    return result.reshape(len(x), *sizes, -1) + bias


def transposed_convolution(x, weights, bias, out_pad, stride):
    """Each input pixel adds a whole window to the result."""
    image, taps = x.shape[1:3], weights.shape[1:3]
    sizes = [(image[dim] - 1) * stride[dim] + out_pad[2 * dim] + out_pad[2 * dim + 1] + taps[dim] for dim in (0, 1)]
    result = np.zeros((len(x), *sizes, len(weights)), x.dtype)
    for at, tap in itertools.product(np.ndindex(*image), np.ndindex(*taps)):
        row, column = np.multiply(at, stride) + out_pad[::2] + tap
        if 0 <= row < sizes[0] and 0 <= column < sizes[1]:
            result[:, row, column] += (x[:, *at, None, :] * weights[:, *tap]).sum(-1)
    return result + bias


def pool(x, reduce, kernel, pad, stride):
    """`reduce` gets the pixels of one window along its first axis."""
    sizes, pairs = windows(x.shape[1:3], kernel, pad, stride, (1, 1))
    result = np.zeros((len(x), *sizes, x.shape[3]), x.dtype)
    for output, window in pairs.items():
        result[:, *output] = reduce(np.stack([x[:, *at] for _, at in window]))
    return result


def integer_mean(pixels):
    count = len(pixels)
    k = (count - 1).bit_length()
    return scale(pixels.sum(0), np.array(((2**30 + 1) << k) // count), np.array(30 + k))


def resize(x, scales, offset, border, mode):
    """One axis after the other, which gives the same as the specification's sum of four."""
    x = wide(x)
    for dim in (0, 1):
        numerator, denominator, size = scales[2 * dim], scales[2 * dim + 1], x.shape[1 + dim]
        steps, rest = divmod((size - 1) * numerator - offset[dim] + border[dim], denominator)
        assert rest == 0
        before, remainder = np.divmod(np.arange(steps + 1) * denominator + offset[dim], numerator)
        first, second = (
            np.take(x, np.maximum(before, 0), 1 + dim),
            np.take(x, np.minimum(before + 1, size - 1), 1 + dim),
        )
        remainder = remainder.reshape(-1, *[1] * (2 - dim))
        if mode == "NEAREST_NEIGHBOR":
            x = np.where(2 * remainder >= numerator, second, first)
        else:
            x = first * (numerator - remainder) + second * remainder
            x = x / numerator if x.dtype.kind == "f" else x
    return x


def fourier(x, inverse=False):
    """The plain double sum, which in neither direction divides by the number of points."""
    rows, columns = (
        np.exp((1 if inverse else -1) * 2j * np.pi * np.outer(range(n), range(n)) / n) for n in x.shape[1:]
    )
    return rows @ x @ columns


def scatter(values, indices, updates):
    result = values.copy()
    for batch, at in np.ndindex(*indices.shape):
        result[batch, indices[batch, at]] = updates[batch, at]
    return result
