"""Convolution and matmul on 16-bit codes are exact, however large the sums."""

import numpy as np
import oracle
import pytest
from checks import assert_same, run_everywhere
from graphs import between, codes, pick, random_convolution


def quantized(meaning, axis=None, limits=""):
    storage = {"int8": "i8", "uint8": "u8", "int16": "i16"}[meaning.dtype.name] + limits
    if meaning.scale.ndim:
        scales = ", ".join(f"{scale:.17e}" for scale in meaning.scale.tolist())
        return f"!quant.uniform<{storage}:f32:{axis}, {{{scales}}}>"
    return f"!quant.uniform<{storage}:f32, {meaning.scale.item():.17e}:{meaning.zero_point}>"


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def layer_text(op, x, x_codes, weights, w_codes, bias, y_shape, y_codes, attributes=""):
    """Returns a model of one layer, which writes floats if `y_codes` is None."""

    def dense(array):
        stored = tensor(array.shape, f"i{8 * array.itemsize}")
        return f'dense<"0x{array.tobytes().hex()}"> : {stored}'

    limits = "<-32767:32767>" if weights.dtype == np.int16 else ""
    x_type = tensor(["?", *x.shape[1:]], quantized(x_codes))
    w_type = tensor(weights.shape, quantized(w_codes, 0 if op == "conv" else 1, limits))
    b_type = tensor(bias.shape, f"i{8 * bias.itemsize}")
    y_type = tensor(["?", *y_shape[1:]], quantized(y_codes) if y_codes else "f32")
    return f"""
        func.func @main(%x: {x_type} {{qkit.name = "x"}}) -> {y_type} {{
          %w = qkit.constant {dense(weights)} as {w_type}
          %b = qkit.constant {dense(bias)}
          %y = qkit.{op} %x, %w, %b {attributes} : ({x_type}, {w_type}, {b_type}) -> {y_type}
          return %y : {y_type}
        }}"""


def random_values(rng, least, most, shape, dtype):
    """Runs of one extreme make the largest sums, and mixed extremes the largest pairs."""
    uniform = rng.integers(least, most, shape, endpoint=True)
    constant = np.full(shape, pick(rng, least, most))
    return pick(rng, uniform, uniform, rng.choice([least, most], shape), constant).astype(dtype)


def random_operands(rng, x_shape, w_shape, w_dtype):
    """The weights have their output channels first."""
    x = random_values(rng, -32768, 32767, x_shape, np.int16)
    zero_point = pick(rng, 0, -32768, 32767, between(rng, -32768, 32767))
    x_codes = codes(rng.uniform(1e-4, 1e-3), zero_point, np.int16)

    least, most = (-32767, 32767) if w_dtype == np.int16 else (-128, 127)
    weights = random_values(rng, least, most, w_shape, w_dtype)
    channels = pick(rng, (), (w_shape[0],))
    w_codes = codes(rng.uniform(0.001, 0.01, channels), np.zeros(channels), w_dtype)

    reach, b_dtype = pick(rng, (5000, np.int32), (2**31 - 1, np.int32), (2**36, np.int64))
    return x, x_codes, weights, w_codes, rng.integers(-reach, reach, w_shape[0], b_dtype)


def random_result(rng, sums, x_codes, w_codes):
    """Returns the codes of the result, or None for floats, and its values. Channels are last."""
    dtype = pick(rng, None, np.int16, np.int16, np.uint8)
    if dtype is None:
        return None, sums.astype(np.float32) * (x_codes.scale * w_codes.scale)
    zero_point, steps = (between(rng, -99, 99), 30_000) if dtype == np.int16 else (128, 100)
    reach = np.quantile(np.abs(sums), 0.9) + 1
    y_codes = codes(reach * x_codes.scale * w_codes.scale.mean() / steps, zero_point, dtype)
    return y_codes, oracle.requantize_sums(sums, x_codes, w_codes, y_codes, axis=-1)


def channels_last(array):
    return np.ascontiguousarray(array.transpose(0, 2, 3, 1))


def assert_exact_convolution(rng, load_mlir, x_shape, w_shape, attributes, w_dtype):
    x, x_codes, weights, w_codes, bias = random_operands(rng, x_shape, w_shape, w_dtype)
    sums = channels_last(oracle.conv_sums(x, x_codes, weights, w_codes, bias, **attributes))
    y_codes, expected = random_result(rng, sums, x_codes, w_codes)

    arrays = [
        f"{name} = array<i64: {', '.join(map(str, attributes[name]))}>"
        for name in ("strides", "pads", "dilations")
    ]
    settings = f"{{{', '.join(arrays)}, groups = {attributes['group']}}}"
    x, weights = channels_last(x), channels_last(weights)
    text = layer_text("conv", x, x_codes, weights, w_codes, bias, sums.shape, y_codes, settings)
    assert_same(run_everywhere(load_mlir(text), {"x": x}, between(rng, 1, 4))[0], expected)


@pytest.mark.parametrize("w_dtype", [np.int8, np.int16])
@pytest.mark.parametrize("case", range(12))
def test_convolution(rng, load_mlir, w_dtype, case):
    assert_exact_convolution(rng, load_mlir, *random_convolution(rng), w_dtype)


@pytest.mark.parametrize("w_dtype", [np.int8, np.int16])
@pytest.mark.parametrize("channels", [3, 16, 37])
def test_depthwise_convolution(rng, load_mlir, w_dtype, channels):
    size, strides = pick(rng, 3, 5), between(rng, 1, 2, 2)
    attributes = {"strides": strides, "pads": [1] * 4, "dilations": [1, 1], "group": channels}
    shapes = [2, channels, 9, 11], [channels, 1, size, size]
    assert_exact_convolution(rng, load_mlir, *shapes, attributes, w_dtype)


@pytest.mark.parametrize("w_dtype", [np.int8, np.int16])
@pytest.mark.parametrize("depth", [1, 2, 33, 300, 1025, 5000])
def test_matmul(rng, load_mlir, w_dtype, depth):
    shapes = [*between(rng, 1, 7, between(rng, 1, 2)), depth], [between(rng, 1, 40), depth]
    x, x_codes, weights, w_codes, bias = random_operands(rng, *shapes, w_dtype)
    sums = oracle.matmul_sums(x, x_codes, weights.T, w_codes, bias)
    y_codes, expected = random_result(rng, sums, x_codes, w_codes)
    text = layer_text("matmul", x, x_codes, weights.T, w_codes, bias, sums.shape, y_codes)
    assert_same(run_everywhere(load_mlir(text), {"x": x}, between(rng, 1, 4))[0], expected)


def test_a_sum_beyond_32_bits(load_mlir):
    x, weights = np.full((1, 3, 3, 64), 32767, np.int16), np.full((2, 3, 3, 64), 127, np.int8)
    # A float cannot hold the sum's last bits, so the second channel subtracts the rest.
    bias = np.int64([0, -2_396_971_000])
    operands = x, codes(1, 0, np.int16), weights, codes(1, 0, np.int8), bias
    [y] = run_everywhere(load_mlir(layer_text("conv", *operands, [1, 1, 1, 2], None)), {"x": x})
    assert_same(y.ravel(), np.float32([2_396_971_584, 584]))
