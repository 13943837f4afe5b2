"""Cross-layer equalization keeps a model's function, and levels its ranges."""

import numpy as np
import pytest

import qkit
from support.checks import assert_close, run, run_everywhere, run_onnxruntime
from support.graphs import Graph, floats, gains

RELU6 = ("Clip", np.float32(0), np.float32(6))


def stored(model, x, tensor):
    """Returns a tensor as the model holds it, with equalization left in."""
    return qkit.trace(model, {"x": x}, dequantize=False)[tensor]


def pair(first, second, activation=("Relu",), bias=()):
    graph = Graph()
    x = graph.input("x", ["N", first.shape[1], "H", "W"])
    y = graph.op("Conv", x, first, *bias, output="hidden")
    if activation:
        y = graph.op(activation[0], y, *activation[1:])
    return graph.model(graph.op("Conv", y, second))


def test_two_convolutions_meet_at_the_geometric_mean():
    ones = np.ones((2, 2, 3, 3), np.float32)
    by_output, by_input = gains(0.25, 0.75), gains(0.75, 0.25).swapaxes(0, 1)
    level = qkit.equalize(pair(ones * by_output, ones * by_input, activation=None))

    x = np.ones((1, 2, 10, 10), np.float32)
    np.testing.assert_allclose(stored(level, x, "hidden") / 18, 0.4330127018922193, atol=1e-5)
    [y] = run_everywhere(level, {"x": x})
    assert y.shape == (1, 2, 6, 6)
    assert np.abs(y - 60.75).max() < 1e-5


def test_ranges_become_level(rng):
    first = floats(rng, 6, 4, 1, 1) * gains(*10 ** rng.uniform(-2, 2, 6))
    second = floats(rng, 5, 6, 1, 1)
    level = qkit.equalize(pair(first, second, activation=None))

    # Each sample picks out the weights of one input channel.
    weights = stored(level, np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1), "hidden").reshape(4, 6)
    expected = np.sqrt(np.abs(first).max(axis=(1, 2, 3)) * np.abs(second).max(axis=(0, 2, 3)))
    np.testing.assert_allclose(np.abs(weights).max(axis=0), expected, rtol=1e-5)


@pytest.mark.parametrize("activation", [("Relu",), RELU6, ("Sigmoid",)], ids=lambda op: op[0])
def test_a_chain_keeps_its_outputs(rng, activation):
    def conv(x, *shape, **attributes):
        weights = floats(rng, *shape) * gains(*10 ** rng.uniform(-1.5, 0.5, shape[0]))
        y = graph.op("Conv", x, weights, floats(rng, shape[0]), **attributes)
        return graph.op(activation[0], y, *activation[1:])

    graph = Graph()
    y = conv(graph.input("x", ["N", 3, 8, 8]), 6, 3, 3, 3, pads=[1] * 4)
    y = conv(graph.op("MaxPool", y, kernel_shape=[2, 2]), 6, 1, 3, 3, group=6, pads=[1] * 4)
    shared = conv(y, 4, 6, 1, 1)
    y = graph.op("Add", conv(conv(shared, 8, 4, 1, 1), 4, 8, 1, 1), shared)
    exposed = conv(y, 5, 4, 1, 1)
    y = graph.op("Flatten", graph.op("GlobalAveragePool", conv(exposed, 7, 5, 1, 1)))
    proto = graph.model(graph.op("Gemm", y, floats(rng, 7, 3)), exposed)

    feeds = {"x": floats(rng, 4, 3, 8, 8) * 3}
    outputs = run_everywhere(qkit.equalize(proto), feeds)
    for actual, expected in zip(outputs, run_onnxruntime(proto, feeds), strict=True):
        assert_close(actual, expected)


def test_relu6_keeps_its_limit():
    level = qkit.equalize(pair(gains(100, 0.01), np.ones((1, 2, 1, 1), np.float32), RELU6))
    x = np.ones((1, 1, 1, 1), np.float32)
    assert stored(level, x, "hidden").ravel() == pytest.approx([10, 0.1])
    assert run_everywhere(level, {"x": x})[0].item() == pytest.approx(6.01)


def test_empty_ranges_make_no_nan(rng):
    first, second = floats(rng, 3, 2, 1, 1), floats(rng, 2, 3, 1, 1)
    first[0] = second[:, 1] = 0
    proto = pair(first, second, bias=[np.float32([1.5, 1, 1])])
    feeds = {"x": floats(rng, 2, 2, 3, 3)}
    assert_close(run(qkit.equalize(proto), feeds)[0], run_onnxruntime(proto, feeds)[0])


def test_a_trace_undoes_equalization():
    level = qkit.equalize(pair(gains(100, 0.01), np.ones((1, 2, 1, 1), np.float32)))
    hidden = qkit.trace(level, {"x": np.ones((1, 1, 1, 1), np.float32)})["hidden"]
    assert hidden.ravel() == pytest.approx([100, 0.01])


@pytest.mark.parametrize("threshold", [0, -1, np.nan, "small", None])
def test_a_wrong_threshold(threshold):
    with pytest.raises(qkit.Error, match="threshold must be"):
        qkit.equalize(pair(gains(1), gains(1)), threshold)
