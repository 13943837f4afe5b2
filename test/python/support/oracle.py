"""The formulas of the dialect's ops, in NumPy. Images are NCHW, and attributes are ONNX's."""

import itertools
import math

import numpy as np

f32 = np.float32


def fma(a, b, c):
    """Rounds a * b + c once, by first rounding it to odd in float64."""
    product, addend = np.multiply(a, b, dtype=np.float64), np.asarray(c, np.float64)
    total = product + addend
    share = total - product
    error = (product - (total - share)) + (addend - share)
    needs_step = (error != 0) & (total.view(np.int64) % 2 == 0)
    return np.where(needs_step, np.nextafter(total, np.copysign(np.inf, error)), total).astype(f32)


def centered(q, codes):
    return q.astype(np.int64) - codes.zero_point


def store(v, codes):
    limits = np.iinfo(codes.dtype)
    rounded = np.rint(np.nan_to_num(v)).astype(np.float64) + codes.zero_point
    return rounded.clip(limits.min, limits.max).astype(codes.dtype)


def quantize(x, codes):
    return store(x / codes.scale, codes)


def dequantize(q, codes):
    return centered(q, codes).astype(f32) * codes.scale


def add_codes(a, a_codes, b, b_codes, codes):
    left = centered(a, a_codes).astype(f32) * (a_codes.scale / codes.scale)
    right = centered(b, b_codes).astype(f32) * (b_codes.scale / codes.scale)
    return store(left + right, codes)


def conv_floats(x, weights, bias, **attributes):
    result = bias[:, None, None]
    for taps, factors in _conv_taps(x, weights, **attributes):
        result = fma(taps, factors, result)
    return result


def conv_sums(x, x_codes, weights, w_codes, bias, **attributes):
    weights = weights.astype(np.int64) - w_codes.zero_point.reshape(-1, 1, 1, 1)
    pairs = _conv_taps(centered(x, x_codes), weights, **attributes)
    return bias[:, None, None] + sum(taps * factors for taps, factors in pairs)


def matmul_floats(x, weights, bias):
    result = bias
    for k, row in enumerate(weights):
        result = fma(x[..., k, None], row, result)
    return result


def matmul_sums(x, x_codes, weights, w_codes, bias):
    return centered(x, x_codes) @ centered(weights, w_codes) + bias


def requantize_sums(sums, x_codes, w_codes, codes, axis):
    """`axis` is that of the output channels."""
    multipliers = (x_codes.scale * w_codes.scale) / codes.scale
    channels_last = np.moveaxis(sums, axis, -1).astype(f32)
    return np.moveaxis(store(channels_last * multipliers, codes), -1, axis)


def max_pool(x, **attributes):
    return _pool(x, lambda window, padded_size: window.max(axis=(2, 3)), **attributes)


def avg_pool_floats(x, count_include_pad=0, **attributes):
    def mean(window, padded_size):
        # Unlike `sum`, `cumsum` adds in order.
        total = window.cumsum(axis=3)[..., -1].cumsum(axis=2)[..., -1]
        return total / f32(padded_size if count_include_pad else window[0, 0].size)

    return _pool(x, mean, **attributes)


def avg_pool_codes(q, x_codes, codes, count_include_pad=0, **attributes):
    def mean(window, padded_size):
        total = window.sum(axis=(2, 3)).astype(f32)
        count = f32(padded_size if count_include_pad else window[0, 0].size)
        return store(total * (x_codes.scale / codes.scale) / count, codes)

    return _pool(centered(q, x_codes), mean, **attributes)


def softmax_floats(x, axis):
    return _normalized_exp(x - x.max(axis, keepdims=True), axis)


def softmax_codes(q, x_codes, codes, axis):
    steps = q.astype(np.int64) - q.max(axis, keepdims=True)
    return quantize(_normalized_exp(steps.astype(f32) * x_codes.scale, axis), codes)


def exp(d):
    n = np.rint(d * f32(1.44269502))
    r = fma(n, f32(2.12194440e-4), fma(n, f32(-0.693359375), d))
    series = f32(1 / math.factorial(7))
    for k in reversed(range(7)):
        series = fma(series, r, f32(1 / math.factorial(k)))
    return np.where(d < -87, f32(0), np.ldexp(series, n.astype(np.int32)))


def tree(combine, x, axis):
    """Combines an axis in the order of softmax's sum, and keeps it with size 1."""
    rows = np.moveaxis(x, axis, 0)
    partial = np.full((32, *rows.shape[1:]), combine.identity, x.dtype)
    for index, row in enumerate(rows):
        partial[index % 32] = combine(partial[index % 32], row)
    while len(partial) > 1:
        partial = combine(*np.split(partial, 2))
    return np.moveaxis(partial, 0, axis)


def _conv_taps(x, weights, strides=(1, 1), pads=(0, 0, 0, 0), dilations=(1, 1), group=1):
    """Yields, in the order of the sum, each tap of every output and its weight."""
    outputs, inputs, *kernel = weights.shape
    padded = np.pad(x, [(0, 0), (0, 0), pads[0::2], pads[1::2]])
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    first_inputs = np.arange(outputs) // (outputs // group) * inputs
    for row, column, channel in itertools.product(*map(range, [*kernel, inputs])):
        taps = windows[..., row, column][:, first_inputs + channel]
        yield taps, weights[:, channel, row, column, None, None]


def _pool(x, reduce, kernel_shape, strides=(1, 1), pads=(0, 0, 0, 0), ceil_mode=0):
    def windows(axis):
        """Yields each window's part of the image, and its size within the padded image."""
        size, kernel, stride = x.shape[2 + axis], kernel_shape[axis], strides[axis]
        before, after = pads[axis::2]
        overhang = stride - 1 if ceil_mode else 0
        for start in range(-before, min(size, size + after - kernel + overhang + 1), stride):
            yield slice(max(start, 0), start + kernel), min(start + kernel, size + after) - start

    lines = [
        [reduce(x[:, :, rows, columns], height * width) for columns, width in windows(1)]
        for rows, height in windows(0)
    ]
    return np.array(lines).transpose(2, 3, 0, 1)


def _normalized_exp(d, axis):
    powers = exp(d)
    return powers / tree(np.add, powers, axis)
