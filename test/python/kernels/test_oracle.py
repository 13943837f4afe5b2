"""The NumPy oracle agrees with ONNX Runtime, so it does not merely share qkit's mistakes."""

import numpy as np
import pytest

from support import oracle
from support.checks import assert_close, assert_same, run_onnxruntime
from support.graphs import (
    codes,
    floats,
    integers,
    random_codes,
    random_convolution,
    random_pool,
    single_op,
)


def test_fma_rounds_once():
    # The exact result is just below a tie. In float64 it is that tie, which then rounds up.
    a, b, c = np.float32([[1 + 2**-23], [2**-24 - 2**-47], [1 + 2**-23]])
    assert np.float32(a.astype(np.float64) * b + c) == 1 + 2**-22
    assert oracle.fma(a, b, c) == 1 + 2**-23


@pytest.mark.parametrize("case", range(10))
def test_float_convolution(rng, case):
    x_shape, w_shape, attributes = random_convolution(rng)
    x, weights, bias = floats(rng, *x_shape), floats(rng, *w_shape), floats(rng, w_shape[0])
    [expected] = run_onnxruntime(single_op("Conv", x, weights, bias, **attributes), {"x": x})
    assert_close(oracle.conv_floats(x, weights, bias, **attributes), expected)


@pytest.mark.parametrize("case", range(10))
def test_integer_convolution(rng, case):
    x_shape, w_shape, attributes = random_convolution(rng)
    channels = w_shape[0]
    x, weights = integers(rng, np.uint8, *x_shape), integers(rng, np.uint8, *w_shape)
    bias = integers(rng, np.int16, channels).astype(np.int32)
    x_codes, y_codes = random_codes(rng, np.uint8), codes(10, 128)
    w_codes = codes(rng.uniform(0.01, 0.1, channels), [120] * channels)
    model = single_op("QLinearConv", x, *x_codes, weights, *w_codes, *y_codes, bias, **attributes)

    sums = oracle.conv_sums(x, x_codes, weights, w_codes, bias, **attributes)
    [expected] = run_onnxruntime(model, {"x": x})
    assert_same(oracle.requantize_sums(sums, x_codes, w_codes, y_codes, axis=1), expected)


@pytest.mark.parametrize("case", range(10))
def test_pools(rng, case):
    shape, attributes = random_pool(rng)
    x = floats(rng, *shape)
    [largest] = run_onnxruntime(single_op("MaxPool", x, opset=22, **attributes), {"x": x})
    assert_same(oracle.max_pool(x, **attributes), largest)

    attributes["count_include_pad"] = case % 2
    [mean] = run_onnxruntime(single_op("AveragePool", x, opset=22, **attributes), {"x": x})
    assert_close(oracle.avg_pool_floats(x, **attributes), mean)


@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(rng, axis):
    x = floats(rng, 5, 77) * 30
    [expected] = run_onnxruntime(single_op("Softmax", x, axis=axis), {"x": x})
    np.testing.assert_allclose(oracle.softmax_floats(x, axis), expected, rtol=1e-5, atol=1e-37)
