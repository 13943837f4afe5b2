"""Symbolic dimensions, and the shape arithmetic of exporters."""

import numpy as np
import pytest
from checks import assert_close, assert_like_onnxruntime, run_onnxruntime
from graphs import Graph, floats
from onnx import TensorProto

import qkit


def size(graph, x, axis):
    """Adds what PyTorch exports for `x.size(axis)`."""
    index = graph.op("Constant", value_int=axis)
    return graph.op("Unsqueeze", graph.op("Gather", graph.op("Shape", x), index), [0])


def view(graph, x, *sizes):
    parts = [part if isinstance(part, str) else [part] for part in sizes]
    return graph.op("Reshape", x, graph.op("Concat", *parts, axis=0), name="view")


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), ("N", 3, 4, 5), ("N", 3, "H", "W")])
def test_flattening_by_the_batch_of_an_earlier_tensor(rng, shape):
    graph = Graph()
    x = graph.input("x", shape)
    y = graph.op("Relu", graph.op("Conv", x, floats(rng, 3, 3, 1, 1)))
    y = graph.op("MaxPool", graph.op("Add", y, floats(rng, 3, 1, 1)), kernel_shape=[2, 2])
    model = graph.model(view(graph, y, size(graph, x, 0), -1))
    assert_like_onnxruntime(model, {"x": floats(rng, 2, 3, 4, 5)})


def test_a_dimension_is_followed_through_a_transpose(rng):
    graph = Graph()
    x = graph.input("x", ["A", "B", "C", 2])
    y = graph.op("Transpose", x, perm=[1, 0, 2, 3])
    model = graph.model(view(graph, y, size(graph, x, 1), size(graph, x, 0), -1))
    assert_like_onnxruntime(model, {"x": floats(rng, 3, 4, 5, 2)})


def test_one_dimension_may_move(rng):
    graph = Graph()
    x = graph.input("x", ["N", 6])
    model = graph.model(view(graph, x, 2, size(graph, x, 0), 3))
    assert_like_onnxruntime(model, {"x": floats(rng, 5, 6)})


def test_inputs_share_a_batch_of_one_name(rng):
    graph = Graph()
    a, b = graph.input("a", ["N", 2, 3]), graph.input("b", ["N", 2, 3])
    model = graph.model(view(graph, graph.op("Add", a, b), size(graph, b, 0), -1))
    assert_like_onnxruntime(model, {"a": floats(rng, 4, 2, 3), "b": floats(rng, 4, 2, 3)})


@pytest.mark.parametrize(
    ("opset", "leading"),
    [
        (9, lambda graph, x: graph.op("Slice", graph.op("Shape", x), starts=[0], ends=[2])),
        (13, lambda graph, x: graph.op("Slice", graph.op("Shape", x), [-9], [-2], [0], [1])),
        (13, lambda graph, x: graph.op("Gather", graph.op("Shape", x), [0, -3])),
        (15, lambda graph, x: graph.op("Shape", x, end=-2)),
    ],
    ids=["slice by attributes", "slice by inputs", "gather", "shape"],
)
def test_ways_to_take_the_leading_dimensions(rng, opset, leading):
    graph = Graph(opset)
    x = graph.input("x", ["N", "C", "H", 2])
    narrow = graph.op("Cast", leading(graph, x), to=TensorProto.INT32)
    sizes = graph.op("Concat", narrow, np.int32([-1]), axis=0)
    model = graph.model(graph.op("Reshape", x, graph.op("Cast", sizes, to=TensorProto.INT64)))
    assert_like_onnxruntime(model, {"x": floats(rng, 3, 4, 5, 2)})


def test_two_dimensions_that_move_are_refused():
    graph = Graph()
    x = graph.input("x", ["A", "B"])
    model = graph.model(view(graph, x, size(graph, x, 1), size(graph, x, 0)))
    with pytest.raises(qkit.Error, match=r"Reshape with more than one symbolic .*: 'view'"):
        qkit.load(model)


def test_a_shape_is_refused_as_data():
    graph = Graph()
    shape = graph.op("Shape", graph.input("x", ["N", 2]))
    model = graph.model(graph.op("Cast", shape, to=TensorProto.FLOAT, name="cast"))
    with pytest.raises(qkit.Error, match="Cast with a conversion from int64 to float32: 'cast'"):
        qkit.load(model)


def test_auto_pad_follows_each_image_size(rng, tmp_path):
    graph = Graph()
    x = graph.input("x", ["N", 3, "H", "W"])
    y = graph.op("Conv", x, floats(rng, 4, 3, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2])
    model = graph.model(graph.op("Flatten", y))
    qkit.load(model).save(tmp_path / "model.qkit")

    session = qkit.Session(tmp_path / "model.qkit")
    for shape in [(1, 3, 8, 7), (2, 3, 5, 10), (3, 3, 8, 7)]:
        feeds = {"x": floats(rng, *shape)}
        assert_close(session.run(None, feeds)[0], run_onnxruntime(model, feeds)[0])
