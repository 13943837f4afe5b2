"""Another batch than the file's gives what the file gives for each sample, or is refused."""

import numpy as np
import pytest

import qkit
from support.checks import assert_close, run, run_onnxruntime
from support.graphs import Graph, floats
from support.litert import run_runtime
from support.tflite_graphs import Graph as TfliteGraph


def reshape(graph, x, *sizes):
    return graph.op("Reshape", x, np.int64(sizes))


def transposed(graph, x):
    return graph.op("Transpose", x, perm=[1, 0, 2, 3])


def view_by_size(graph, x):
    sizes = graph.op("Concat", graph.op("Shape", x, end=1), np.int64([4, -1]), axis=0)
    return graph.op("Reshape", x, sizes)


# Each takes a tensor of [batch, 4, 3, 3], and that batch.
KEEP_APART = {
    "head": lambda g, x, batch: reshape(g, x, batch, 4, -1),
    "whole": lambda g, x, batch: reshape(g, x, batch, 36),
    "copied": lambda g, x, batch: reshape(g, x, 0, 4, -1),
    "folded": lambda g, x, batch: reshape(g, x, batch * 4, -1),
    "unfolded": lambda g, x, batch: reshape(g, reshape(g, x, -1, 3), batch, -1, 3),
    "read": lambda g, x, batch: view_by_size(g, x),
    "moved": lambda g, x, batch: transposed(g, reshape(g, transposed(g, x), 4, batch, -1, 1)),
    "resized": lambda g, x, batch: g.op("Resize", x, "", "", np.int64([batch, 4, 6, 6])),
    "sliced": lambda g, x, batch: g.op("Slice", x, np.int64([0, 1]), np.int64([batch, 3])),
}
MIX = {
    "Gather": lambda g, x: g.op("Gather", x, np.int64(0)),
    "Concat": lambda g, x: g.op("Concat", x, x, axis=0),
    "ReduceMax": lambda g, x: g.op("ReduceMax", x),
    "Squeeze": lambda g, x: g.op("Squeeze", x, np.int64([0])),
    "Reshape": lambda g, x: reshape(g, transposed(g, x), 2, -1),
}


@pytest.mark.parametrize("batch", ["N", 6])
@pytest.mark.parametrize("stated", [1, 2])
@pytest.mark.parametrize("kind", KEEP_APART)
def test_each_sample_gets_what_the_file_gives_it(rng, kind, stated, batch):
    graph, x = Graph(), floats(rng, 6, 4, 3, 3)
    y = graph.op("Relu", graph.input("x", [stated, 4, 3, 3]))
    proto = graph.model(KEEP_APART[kind](graph, y, stated))
    parts = [run_onnxruntime(proto, {"x": part})[0] for part in np.split(x, 6 // stated)]
    model = qkit.load(proto, shapes={"x": [batch, 4, 3, 3]})
    assert_close(run(model, {"x": x}, "reference")[0], np.concatenate(parts))


@pytest.mark.parametrize("batch", ["N", 6])
@pytest.mark.parametrize("op_type", MIX)
def test_work_across_a_batch_that_was_1_is_refused(op_type, batch):
    graph = Graph()
    proto = graph.model(MIX[op_type](graph, graph.input("x", [1, 4, 3, 3])))
    with pytest.raises(qkit.Error, match=f"{op_type} with a batch other than the file's 1"):
        qkit.load(proto, shapes={"x": [batch, 4, 3, 3]})


def test_a_first_axis_that_the_file_sums_over_may_be_freed(rng):
    graph, x = Graph(), floats(rng, 5, 3)
    proto = graph.model(graph.op("ReduceSum", graph.input("x", [8, 3]), np.int64([0])))
    model = qkit.load(proto, shapes={"x": ["points", 3]})
    assert_close(run(model, {"x": x}, "reference")[0], x.sum(0, keepdims=True))


def test_a_tflite_reshape_grows_with_the_batch(rng, tmp_path):
    graph, path, x = TfliteGraph(), tmp_path / "model.tflite", floats(rng, 3, 2, 2, 4)
    content = graph.content(graph.op("RESHAPE", graph.input("x", [1, 2, 2, 4]), [1, -1, 4]))
    path.write_bytes(content)
    [y] = run(qkit.load(path, shapes={"x": ["N", 2, 2, 4]}), {"x": x}, "reference")
    assert_close(y, np.concatenate([run_runtime(content, part) for part in np.split(x, 3)]))
