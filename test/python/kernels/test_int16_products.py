"""Convolution and matmul on 16-bit codes are exact, however large the sums."""

import numpy as np
import pytest

from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import between, codes, pick, random_convolution
from support.layer_texts import channels_last, layer_text, window_text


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


def assert_exact_convolution(rng, load_mlir, x_shape, w_shape, attributes, w_dtype):
    x, x_codes, weights, w_codes, bias = random_operands(rng, x_shape, w_shape, w_dtype)
    sums = channels_last(oracle.conv_sums(x, x_codes, weights, w_codes, bias, **attributes))
    y_codes, expected = random_result(rng, sums, x_codes, w_codes)

    settings = f"{{{window_text(attributes)}, groups = {attributes['group']}}}"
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
