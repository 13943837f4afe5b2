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


def tree(combine, x, axis, partials=32):
    """Combines an axis in the order of softmax's sum, and keeps it with size 1."""
    rows = np.moveaxis(x, axis, 0)
    partial = np.full((partials, *rows.shape[1:]), combine.identity, x.dtype)
    for index, row in enumerate(rows):
        partial[index % partials] = combine(partial[index % partials], row)
    while len(partial) > 1:
        partial = combine(*np.split(partial, 2))
    return np.moveaxis(partial, 0, axis)


def attention_floats(q, k, v, scale, biases=()):
    """Takes `[B, tokens, H, channels]`, and works in float64."""
    q, k, v = (x.astype(np.float64) for x in _by_head(q, k, v))
    scores = q @ k.mT * scale + sum(biases)
    powers = np.exp(scores - scores.max(3, keepdims=True))
    return (powers / powers.sum(3, keepdims=True) @ v).swapaxes(1, 2)


def attention_codes(q, k, v, scale, biases=(), lengths=np.inf):
    (q, q_steps), (k, k_steps), (v, v_steps) = map(_round_rows, _by_head(q, k, v))
    scores = (q @ k.mT).astype(f32) * k_steps.mT * (q_steps * scale)
    for bias in biases:
        scores += bias
    is_visible = np.arange(k.shape[2]) < lengths
    top = scores.max(3, keepdims=True, where=is_visible, initial=np.finfo(f32).min)
    d = np.where(is_visible, scores - top, f32(-99))
    n = np.rint(d * np.float64(f32(1.44269502))).astype(f32)
    series = f32(0.0550089292)
    for coefficient in f32([0.242210969, 0.693282962, 1]):
        series = fma(series, fma(d, f32(1.44269502), -n), coefficient)
    powers = np.where(d < -20, f32(0), np.ldexp(series, n.astype(np.int32)))

    steps = np.where(d < -20, f32(0), v_steps.mT)
    most = steps.max(3, keepdims=True, initial=2.0**-70)
    weights = np.rint(powers.astype(np.float64) * (steps * (32767 / most)))
    mass = np.rint(powers * np.float64(2**20)).sum(3, keepdims=True).astype(f32) / 2**20
    return ((weights @ v).astype(f32) * (most * f32(1 / 32767) / mass.clip(1))).swapaxes(1, 2)


def round_rows(x):
    codes, steps = _round_rows(x)
    return np.concatenate([codes.astype(np.int8).view(np.uint8), steps.view(np.uint8)], -1)


def block_matmul(x, codes, scales, zeros):
    """`x` has an axis of blocks. `codes` is `[O, K]`, and the others `[O, blocks]`."""
    (x, steps), result = _round_rows(x), f32(0)
    for block, own in enumerate(np.split(codes, x.shape[-2], 1)):
        row = x[..., block, :]
        sums = fma(-zeros[:, block].astype(f32), row.sum(-1, keepdims=True), row @ own.T)
        result = fma(sums, steps[..., block, :] * scales[:, block], result)
    return result


def _by_head(*parts):
    return [x.repeat(parts[0].shape[2] // x.shape[2], 2).swapaxes(1, 2) for x in parts]


def _round_rows(x):
    top = np.abs(x).max(-1, keepdims=True, initial=2.0**-60)
    return np.rint(x.astype(np.float64) * (127 / top)), top * f32(1 / 127)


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
