"""Sizes of one name are checked where the model relies on them, and may differ elsewhere."""

import pickle

import numpy as np
import pytest

import qkit
from support.checks import assert_close, assert_like_onnxruntime, run, run_onnxruntime
from support.graphs import Graph, floats


def two_sequences(rng, first, second):
    graph = Graph()
    x, z = graph.input("x", ["N", "S"]), graph.input("z", ["N", "S"])
    return graph, x, z, {"x": floats(rng, 2, first), "z": floats(rng, 2, second)}


def size(graph, x, axis):
    return graph.op("Shape", x, start=axis, end=axis + 1)


def test_a_size_is_read_from_the_tensor_that_the_model_asks(rng):
    graph, x, z, feeds = two_sequences(rng, 3, 5)
    means = [
        graph.op(
            "Div",
            graph.op("ReduceSum", each, np.int64([1])),
            graph.op("Cast", size(graph, each, 1), to=1),
        )
        for each in (x, z)
    ]
    assert_like_onnxruntime(graph.model(graph.op("Add", *means)), feeds)


def test_each_input_may_be_reshaped_by_its_own_sizes(rng):
    graph, x, z, feeds = two_sequences(rng, 3, 5)
    outputs = [
        graph.op("Reshape", it, graph.op("Concat", graph.op("Shape", it), np.int64([1]), axis=0))
        for it in (x, z)
    ]
    assert_like_onnxruntime(graph.model(*outputs), feeds)


def test_a_size_of_1_broadcasts_against_its_namesake(rng):
    graph, x, z, feeds = two_sequences(rng, 1, 5)
    total = graph.op("Add", x, z)
    length = graph.op("Cast", size(graph, total, 1), to=1)
    assert_like_onnxruntime(graph.model(graph.op("Mul", total, length)), feeds)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_sizes_that_the_model_relies_on_are_checked(rng, target):
    graph, x, z, feeds = two_sequences(rng, 4, 4)
    proto = graph.model(graph.op("Slice", z, np.int64([0]), size(graph, x, 1), np.int64([1])))
    session = qkit.Session(pickle.loads(pickle.dumps(qkit.load(proto))), target)
    assert_close(session.run(None, feeds)[0], run_onnxruntime(proto, feeds)[0])
    feeds["z"] = floats(rng, 2, 6)
    with pytest.raises(qkit.Error, match="input 'z' has S = 6, but input 'x' has 4"):
        session.run(None, feeds)
    with pytest.raises(qkit.Error, match="input 'z' has S = 6, but input 'x' has 4"):
        qkit.calibrate(proto, feeds)

    renamed = qkit.load(proto, shapes={"z": ["N", "T"]})
    assert_close(run(renamed, feeds, target)[0], run_onnxruntime(proto, feeds)[0])


def test_a_batch_is_checked_against_another_axis_of_its_name(rng):
    graph = Graph()
    x, state = graph.input("x", ["N", 3]), graph.input("state", [1, "N"])
    session = qkit.Session(graph.model(graph.op("Slice", x, np.int64([0]), size(graph, state, 1))))
    feeds = {"x": floats(rng, 2, 3), "state": floats(rng, 1, 2)}
    assert_close(session.run(None, feeds)[0], feeds["x"])
    with pytest.raises(qkit.Error, match="input 'state' has N = 2, but input 'x' has 4"):
        session.run(None, feeds | {"x": floats(rng, 4, 3)})
