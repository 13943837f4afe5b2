"""Importing reductions and normalizations. The interpreter runs them."""

import numpy as np
import pytest

import qkit
from support.checks import (
    assert_close,
    assert_like_onnxruntime,
    assert_same,
    run,
    run_everywhere,
    run_onnxruntime,
)
from support.graphs import Graph, floats, integers, single_op

KINDS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


def ops(model):
    return [step.op for step in qkit.load(model)._handle.steps()]


@pytest.mark.parametrize("kind", KINDS)
def test_any_axes_of_symbolic_sizes(rng, kind):
    graph = Graph(18)
    x = graph.input("x", ["N", 3, "H", "W"])
    results = [
        graph.op(f"Reduce{kind}", x, np.int64(axes), keepdims=keeps)
        for axes in ([0], [1], [2], [-1], [3, 1], [2, 3], [0, 1, 2], [])
        for keeps in (0, 1)
    ]
    assert_like_onnxruntime(graph.model(*results), {"x": np.exp(floats(rng, 2, 3, 4, 5) / 4)})


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_integers(rng, dtype):
    x = integers(rng, dtype, 4, 9)
    x[1, 2], x[2, 3] = np.iinfo(dtype).min, np.iinfo(dtype).max
    for op_type, expected in {
        "ReduceSum": x.sum(1, dtype),
        "ReduceProd": x.prod(1, dtype),
        "ReduceMax": x.max(1),
        "ReduceMin": x.min(1),
    }.items():
        model = single_op(op_type, x, [1], opset=18, keepdims=0)
        assert_same(run(model, {"x": x}, "reference")[0], expected, op_type)
    for op_type, expected in {"ArgMax": x.argmax(1), "ArgMin": x.argmin(1)}.items():
        model = single_op(op_type, x, axis=1, keepdims=0)
        assert_same(run(model, {"x": x}, "reference")[0], expected, op_type)


def test_the_class_of_each_pixel_with_ties(rng):
    graph = Graph()
    x = graph.input("x", ["N", 5, "H", "W"])
    indices = [
        graph.op(op_type, x, axis=1, keepdims=0, select_last_index=last)
        for op_type in ("ArgMax", "ArgMin")
        for last in (0, 1)
    ]
    model, feeds = graph.model(*indices), {"x": np.rint(floats(rng, 2, 5, 6, 7))}
    for pair in zip(run_everywhere(model, feeds), run_onnxruntime(model, feeds), strict=True):
        assert_same(*pair)


def test_large_logits_do_not_overflow():
    x = np.float32([[1000, 1001], [-np.inf, -np.inf], [np.inf, 0], [-np.inf, 3]])
    [y] = run(single_op("ReduceLogSumExp", x, axes=[1], keepdims=0), {"x": x}, "reference")
    np.testing.assert_allclose(y, np.logaddexp(*x.T), rtol=1e-6)


@pytest.mark.parametrize("opset", [11, 13])
def test_log_softmax_has_the_meaning_of_its_opset(rng, opset):
    x = floats(rng, 2, 3, 4) * 100
    assert_like_onnxruntime(single_op("LogSoftmax", x, opset=opset, axis=1), {"x": x})


def test_the_maximum_of_an_empty_sequence():
    graph = Graph()
    model = graph.model(graph.op("ReduceMax", graph.input("x", ["N", "T", 3]), axes=[1]))
    (largest,) = run_everywhere(model, {"x": np.zeros((2, 0, 3), np.float32)})
    assert_same(largest, np.full((2, 1, 3), -np.inf, np.float32))


def test_features_are_reduced_and_images_are_pooled():
    tokens, images = np.zeros((2, 3, 4), np.float32), np.zeros((2, 3, 4, 5), np.float32)
    assert ops(single_op("ReduceMean", tokens, axes=[-1])) == ["reduce"]
    assert "avg_pool" in ops(single_op("ReduceMean", images, axes=[2, 3]))


@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("InstanceNormalization", {}), ("GroupNormalization", {"num_groups": 2})],
)
def test_a_norm_between_convolutions_keeps_their_layout(rng, op_type, attributes, rank):
    graph, kernel = Graph(21), [3] * (rank - 2)
    x = graph.op("Conv", graph.input("x", ["N", 3, "H", "W"][:rank]), floats(rng, 6, 3, *kernel))
    x = graph.op(op_type, x, floats(rng, 6), floats(rng, 6), epsilon=0.01, **attributes)
    model = graph.model(graph.op("Conv", x, floats(rng, 4, 6, *kernel)))
    assert_like_onnxruntime(model, {"x": floats(rng, *[2, 3, 9, 8][:rank])})
    steps = qkit.load(model)._handle.steps()
    first, last = (index for index, step in enumerate(steps) if step.op == "conv")
    assert not any(
        step.op == "transpose" and step.shape.count(None) > 1 for step in steps[first:last]
    )


def test_a_layer_norm_of_values_far_from_zero(rng):
    x, scale, bias = floats(rng, 2, 5, 70) + 100, floats(rng, 70), floats(rng, 70)
    graph = Graph()
    y = graph.op("LayerNormalization", graph.input("x", ["N", "T", 70]), scale, bias)
    centred = x - x.mean(-1, np.float64, keepdims=True)
    expected = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5) * scale + bias
    assert_close(run_everywhere(graph.model(y), {"x": x})[0], np.float32(expected))


def test_invalid_norms():
    x, three = np.zeros((1, 6, 2, 2), np.float32), np.ones(3, np.float32)
    with pytest.raises(qkit.Error, match=r"6 channels, but parameters of shape \[3\]"):
        qkit.load(single_op("InstanceNormalization", x, three, three))
    with pytest.raises(qkit.Error, match="cannot split 6 channels into 4 groups"):
        qkit.load(single_op("GroupNormalization", x, three, three, opset=21, num_groups=4))
