"""One packed convolution or matmul gives exact integer sums, on every target."""

import numpy as np
import pytest

import qkit
from support.binary_graphs import BELOW, binarize, binary_layer, signs
from support.checks import assert_close, assert_same, run_everywhere, run_onnxruntime
from support.graphs import Graph, between, codes, floats, pick
from support.oracle import conv_sums

f32 = np.float32
each_levels = pytest.mark.parametrize("levels", BELOW)


def run_packed(proto, x, threads=2, **options):
    packed = qkit.quantize(proto, **options)
    assert packed.binary_share == 1
    return run_everywhere(packed, {"x": f32(x)}, threads)[0]


def values(x, levels):
    return np.where(x > 0, 1, BELOW[levels])


def convolved(x, weights, levels, **window):
    plain, bias = codes(1, 0, np.int8), np.zeros(len(weights), np.int64)
    return f32(conv_sums(values(x, levels), plain, weights, plain, bias, **window))


def random_channels(rng):
    return pick(rng, between(rng, 1, 9), between(rng, 10, 300), 8 * between(rng, 1, 32))


@each_levels
@pytest.mark.parametrize("draw", range(12))
def test_random_convolutions(rng, levels, draw):
    kernel = pick(rng, [1, 1], [3, 3], between(rng, 1, 5, 2))
    window = {
        "strides": pick(rng, [1, 1], between(rng, 1, 3, 2)),
        "dilations": pick(rng, [1, 1], between(rng, 1, 3, 2)),
        "pads": pick(rng, [1] * 4, between(rng, 0, 3, 4), between(rng, 0, 3, 4)),
    }
    image = [
        max(1, (kernel[axis] - 1) * window["dilations"][axis] + 1 - sum(window["pads"][axis::2]))
        + between(rng, 0, 9)
        for axis in range(2)
    ]
    x = floats(rng, between(rng, 1, 3), random_channels(rng), *image)
    weights = signs(rng, between(rng, 1, 70), x.shape[1], *kernel)
    shape = [pick(rng, "N", len(x)), *x.shape[1:]]
    y = run_packed(binary_layer("Conv", shape, weights, levels, **window), x, between(rng, 1, 4))
    assert_same(y, convolved(x, weights, levels, **window))


@each_levels
@pytest.mark.parametrize(
    ("auto_pad", "pads"),
    [("SAME_UPPER", [0, 1, 1, 2]), ("SAME_LOWER", [1, 2, 0, 1]), ("VALID", [0, 0, 0, 0])],
)
def test_auto_pad_with_a_symbolic_image(rng, levels, auto_pad, pads):
    x, weights = floats(rng, 2, 11, 6, 7), signs(rng, 5, 11, 3, 4)
    shape = ["N", 11, "H", "W"]
    proto = binary_layer("Conv", shape, weights, levels, auto_pad=auto_pad, strides=[2, 1])
    assert_same(run_packed(proto, x), convolved(x, weights, levels, strides=[2, 1], pads=pads))


@each_levels
@pytest.mark.parametrize("draw", range(6))
def test_random_matmuls(rng, levels, draw):
    x = floats(rng, *between(rng, 1, 9, between(rng, 1, 3)), random_channels(rng))
    weights = signs(rng, x.shape[-1], between(rng, 1, 100))
    proto = binary_layer("MatMul", ["N", *x.shape[1:]], weights, levels)
    y = run_packed(proto, x, between(rng, 1, 4))
    assert_same(y, f32(values(x, levels) @ weights.astype(np.int64)))


@each_levels
@pytest.mark.parametrize("terms", [255, 256, 2048, 70_001])
def test_rows_of_equal_and_of_different_bits(rng, levels, terms):
    """The most that a counter of 8 or 16 bits can be asked to hold."""
    mixed = signs(rng, terms)
    x = f32([np.ones(terms), -np.ones(terms), mixed, -mixed])
    y = run_packed(binary_layer("MatMul", x.shape, x.T, levels), x)
    assert y[0, :2].tolist() == [terms, -terms]
    assert_same(y, f32(values(x, levels) @ x.T.astype(np.int64)))


@each_levels
def test_a_window_of_more_than_65535_terms(rng, levels):
    weights = f32([np.ones((7300, 3, 3)), -np.ones((7300, 3, 3)), signs(rng, 7300, 3, 3)])
    y = run_packed(binary_layer("Conv", weights.shape, weights, levels, pads=[1] * 4), weights)
    assert y.max() == 65_700
    assert_same(y, convolved(weights, weights, levels, pads=[1] * 4))


@each_levels
def test_scales_thresholds_and_a_bias(rng, levels):
    """A negative threshold would turn padding into ones, if that came first."""
    graph, x = Graph(), floats(rng, 2, 13, 5, 5)
    y = binarize(graph, graph.input("x", x.shape), levels, floats(rng, 13, 1, 1), scale=0.3)
    weights = signs(rng, 7, 13, 3, 3) * floats(rng, 7, 1, 1, 1)
    proto = graph.model(graph.op("Conv", y, weights, floats(rng, 7), pads=[1] * 4))
    assert_close(run_packed(proto, x), run_onnxruntime(proto, {"x": x})[0])


@pytest.mark.parametrize("threshold", [0, 1, -np.inf, np.inf, np.nan])
@pytest.mark.parametrize("comparison", ["Greater", "GreaterOrEqual", "Less", "LessOrEqual"])
def test_packing_keeps_ties_and_nan(comparison, threshold):
    x = f32([-np.inf, -1, -1e-45, -0.0, 0, 1e-45, 1, np.inf, np.nan]).reshape(-1, 1)
    graph = Graph()
    condition = graph.op(comparison, graph.input("x", x.shape), f32(threshold))
    y = graph.op("MatMul", graph.op("Where", condition, f32(1), f32(-1)), f32([[1]]))
    assert_same(run_packed(graph.model(y), x), run_onnxruntime(graph.model(y), {"x": x})[0])


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ("zero_one", [[[3, 4, 3], [0, -1, -1], [0, -1, -2]], [[-1, 2, 1], [0, 3, 1], [2, 1, 2]]]),
        (
            "plus_minus_one",
            [[[0, 0, 0], [-4, -6, -4], [0, -2, -4]], [[-4, 2, 2], [-2, 2, 0], [4, 2, 4]]],
        ),
    ],
)
def test_a_known_convolution(levels, expected):
    x = f32([[[[0, 1, 1], [0, 1, 1], [1, 0, 0]], [[1, 0, 1], [0, 0, 0], [0, 0, 0]]]])
    bits = [
        [[[0, 0, 0], [1, 1, 1], [0, 1, 1]], [[0, 0, 1], [1, 1, 0], [1, 1, 1]]],
        [[[1, 1, 1], [0, 1, 0], [1, 1, 1]], [[1, 0, 0], [0, 0, 1], [1, 0, 1]]],
    ]
    proto = binary_layer("Conv", x.shape, 2 * f32(bits) - 1, levels, pads=[1] * 4)
    assert_same(run_packed(proto, x), f32([expected]))


def test_padding_is_zero_and_not_minus_one():
    ones = np.ones((1, 33, 3, 3), f32)
    y = run_packed(binary_layer("Conv", ones.shape, ones, pads=[1] * 4), ones)
    assert y[0, 0].tolist() == [[132, 198, 132], [198, 297, 198], [132, 198, 132]]


def test_the_sign_of_zero_is_zero_unless_asked():
    graph, x = Graph(), f32([[0, 1, -1, 1]])
    y = graph.op("Sign", graph.input("x", x.shape))
    proto = graph.model(graph.op("MatMul", y, np.ones((4, 1), f32)))

    kept = qkit.quantize(proto, x)
    assert kept.binary_share == 0
    assert run_everywhere(kept, {"x": x})[0].item() == pytest.approx(1, abs=0.02)
    assert run_everywhere(proto, {"x": x})[0].item() == 1
    assert run_packed(proto, x, sign_of_zero=1).item() == 2
    assert run_packed(proto, x, sign_of_zero=-1).item() == 0
