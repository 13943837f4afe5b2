"""Integer convolution and matmul are exact, whatever the shapes, codes and weights."""

import numpy as np
import pytest

import qkit
from support import oracle
from support.checks import assert_same, run_everywhere
from support.graphs import (
    Graph,
    between,
    codes,
    integers,
    pick,
    random_codes,
    random_convolution,
    single_op,
)


def lone_extremes(rng, shape):
    """Gives each output channel one weight of each sign, so that any pairing is safe."""
    rows = np.zeros((shape[0], np.prod(shape[1:])), np.int8)
    rows[:, 0], rows[:, -1] = -128, 127
    return rng.permuted(rows, axis=1).reshape(shape)


# The `pairs` algorithm adds two products in 16 bits, which holds them only for small weights.
WEIGHTS = {
    "pair_safe": lambda rng, shape: rng.integers(-64, 65, shape, np.int8),
    "pair_safe_extremes": lone_extremes,
    "full_range": lambda rng, shape: integers(rng, np.int8, *shape),
    "extremes": lambda rng, shape: rng.choice(np.int8([-128, 127]), shape),
    "unsigned": lambda rng, shape: integers(rng, np.uint8, *shape),
}


def random_weights(rng, kind, shape):
    """Returns weights with the output channels first, and their codes."""
    weights = WEIGHTS[kind](rng, shape)
    channels = pick(rng, (), (shape[0],))
    is_symmetric = kind.startswith("pair_safe") or rng.random() < 0.5
    zero_points = np.zeros(channels) if is_symmetric else integers(rng, weights.dtype, *channels)
    return weights, codes(rng.uniform(0.001, 0.01, channels), zero_points, weights.dtype)


def random_activations(rng, shape):
    dtype = pick(rng, np.uint8, np.int8)
    limits = np.iinfo(dtype)
    extremes = rng.choice(np.array([limits.min, limits.max], dtype), shape)
    return pick(rng, integers(rng, dtype, *shape), extremes), random_codes(rng, dtype)


def random_bias(rng, channels):
    return rng.integers(-5000, 5000, channels, np.int32)


def fitting_codes(rng, sums, x_codes, w_codes):
    """Lets a few results saturate, but not so many that a wrong sum could hide."""
    reach = np.quantile(np.abs(sums), 0.9) + 1
    dtype = pick(rng, np.uint8, np.int8)
    zero_point = np.iinfo(dtype).min + between(rng, 100, 156)
    return codes(reach * x_codes.scale * w_codes.scale.mean() / 100, zero_point, dtype)


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("case", range(14))
def test_convolution(rng, kind, case):
    x_shape, w_shape, attributes = random_convolution(rng)
    x, x_codes = random_activations(rng, x_shape)
    weights, w_codes = random_weights(rng, kind, w_shape)
    bias = random_bias(rng, len(weights))
    sums = oracle.conv_sums(x, x_codes, weights, w_codes, bias, **attributes)
    y_codes = fitting_codes(rng, sums, x_codes, w_codes)

    graph = Graph()
    source = graph.input("x", [pick(rng, "N", len(x)), *x_shape[1:]], x.dtype)
    y = graph.op("QLinearConv", source, *x_codes, weights, *w_codes, *y_codes, bias, **attributes)

    [actual] = run_everywhere(graph.model(y), {"x": x}, threads=between(rng, 1, 4))
    assert_same(actual, oracle.requantize_sums(sums, x_codes, w_codes, y_codes, axis=1))


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("form", ["Gemm", "Gemm transposed", "MatMul", "MatMul rank 3"])
def test_matmul(rng, kind, form):
    depth, channels = between(rng, 1, 300), between(rng, 1, 70)
    leading = between(rng, 1, 9, 2 if form == "MatMul rank 3" else 1)
    x, x_codes = random_activations(rng, [*leading, depth])
    weights, w_codes = random_weights(rng, kind, [channels, depth])
    bias = random_bias(rng, channels) if form.startswith("Gemm") else 0
    sums = oracle.matmul_sums(x, x_codes, weights.T, w_codes, bias)
    y_codes = fitting_codes(rng, sums, x_codes, w_codes)

    graph = Graph()
    rows = graph.dequantize(graph.input("x", ["N", *x.shape[1:]], x.dtype), x_codes)
    transposed = form == "Gemm transposed"
    matrix = graph.dequantize(weights if transposed else weights.T, w_codes, axis=1 - transposed)
    if form.startswith("Gemm"):
        offsets = graph.op("DequantizeLinear", bias, x_codes.scale * w_codes.scale, axis=0)
        product = graph.op("Gemm", rows, matrix, offsets, transB=int(transposed))
    else:
        product = graph.op("MatMul", rows, matrix)
    model = qkit.load(graph.model(graph.quantize(product, y_codes)))

    assert model.int8_share == 1
    [actual] = run_everywhere(model, {"x": x}, threads=between(rng, 1, 4))
    assert_same(actual, oracle.requantize_sums(sums, x_codes, w_codes, y_codes, axis=-1))


@pytest.mark.parametrize("case", range(4))
def test_convolution_between_dequantize_and_quantize(rng, case):
    x_shape, w_shape, attributes = random_convolution(rng)
    x, x_codes = random_activations(rng, x_shape)
    weights, w_codes = random_weights(rng, "full_range", w_shape)
    bias = random_bias(rng, len(weights))
    sums = oracle.conv_sums(x, x_codes, weights, w_codes, bias, **attributes)
    y_codes = fitting_codes(rng, sums, x_codes, w_codes)

    graph = Graph()
    y = graph.op(
        "Conv",
        graph.dequantize(graph.input("x", x.shape, x.dtype), x_codes),
        graph.dequantize(weights, w_codes, axis=0),
        graph.op("DequantizeLinear", bias, x_codes.scale * w_codes.scale, axis=0),
        **attributes,
    )
    model = qkit.load(graph.model(graph.quantize(y, y_codes)))

    assert model.int8_share == 1
    [actual] = run_everywhere(model, {"x": x})
    assert_same(actual, oracle.requantize_sums(sums, x_codes, w_codes, y_codes, axis=1))


def dot(x, weights, multiplier):
    """Returns the code of one dot product, computed as a 1x1 convolution."""
    x, weights = np.uint8(x).reshape(1, -1, 1, 1), np.int8(weights).reshape(1, -1, 1, 1)
    operands = *codes(multiplier), weights, *codes(1, 0, np.int8), *codes(1)
    return run_everywhere(single_op("QLinearConv", x, *operands), {"x": x})[0].item()


def test_pairs_of_products_do_not_saturate():
    assert dot([255] * 64, [127] * 64, 2**-14) == 127  # The sum is 2,072,640.


def test_a_sum_beyond_32_bits_does_not_wrap():
    assert dot([255] * 70_000, [127] * 70_000, 2**-24) == 135  # The sum is 2,266,950,000.


def test_a_sum_is_rounded_once():
    # 7984 times the multiplier is 11.499. A fixed-point multiply makes that 11.5, and then 12.
    assert dot([200, 184], [39, 1], 1583594044 * 2**-40) == 11


def test_padding_is_the_zero_point():
    x, weights = np.full((1, 1, 3, 3), 129, np.uint8), np.ones((1, 1, 3, 3), np.int8)
    operands = *codes(1, 128), weights, *codes(1, 0, np.int8), *codes(1)
    [y] = run_everywhere(single_op("QLinearConv", x, *operands, pads=[1] * 4), {"x": x})
    assert y[0, 0].tolist() == [[4, 6, 4], [6, 9, 6], [4, 6, 4]]
