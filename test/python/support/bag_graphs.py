"""ONNX models that pool the rows of tables, and data for them."""

import numpy as np
from onnx import TensorProto, helper

from support.graphs import Graph, floats

ROWS, WIDTH = 50, 16


def bag_loop(graph, table, indices, offsets, reduce="ReduceSum", name="bags", output=None):
    """Adds what PyTorch's TorchScript exporter writes for an EmbeddingBag."""
    zero, one = graph.constant([0]), graph.constant([1])
    boundaries = graph.op("Concat", offsets, graph.op("Shape", indices), axis=0)
    ends = graph.op("Slice", boundaries, one, [2**63 - 1], zero, one)
    count = graph.op("Gather", graph.op("Shape", ends), 0)
    axes = ([zero], {}) if reduce == "ReduceSum" else ([], {"axes": [0]})
    node = helper.make_node
    nodes = [
        node("Gather", [boundaries, "i"], ["first"]),
        node("Gather", [ends, "i"], ["last"]),
        node("Unsqueeze", ["first", zero], ["start"]),
        node("Unsqueeze", ["last", zero], ["end"]),
        node("Slice", [indices, "start", "end", zero], ["picked"]),
        node("Gather", [graph.constant(table), "picked"], ["rows"]),
        node(reduce, ["rows", *axes[0]], ["pooled"], keepdims=0, **axes[1]),
        node("Identity", ["going"], ["goes_on"]),
    ]
    info = helper.make_tensor_value_info
    body = helper.make_graph(
        nodes,
        "body",
        [info("i", TensorProto.INT64, []), info("going", TensorProto.BOOL, [])],
        [info("goes_on", TensorProto.BOOL, []), info("pooled", TensorProto.FLOAT, table.shape[1:])],
    )
    return graph.op("Loop", count, True, body=body, name=name, output=output)


def bag_model(table, reduce="ReduceSum"):
    graph = Graph()
    indices = graph.input("indices", ["listed"], np.int64)
    offsets = graph.input("offsets", ["N"], np.int64)
    return graph.model(bag_loop(graph, table, indices, offsets, reduce, output="y"))


def random_bags(rng, count, longest=6):
    lengths = rng.integers(longest, size=count, endpoint=True)
    indices = rng.integers(ROWS, size=lengths.sum())
    return {"indices": indices, "offsets": np.cumsum(lengths) - lengths}


def recommender(rng):
    """Returns a network of two tables, "bags" and "users", with dense features and two layers."""
    graph = Graph()
    indices = graph.input("indices", ["listed"], np.int64)
    offsets = graph.input("offsets", ["N"], np.int64)
    user = graph.input("user", ["N"], np.int32)
    parts = [
        graph.input("dense", ["N", 4]),
        bag_loop(graph, floats(rng, ROWS, WIDTH) / 2, indices, offsets, output="pooled_bags"),
        graph.op("Gather", floats(rng, ROWS, WIDTH), user, name="users", output="user_rows"),
    ]
    x = graph.op("Concat", *parts, axis=1)
    x = graph.op("Gemm", x, floats(rng, 4 + 2 * WIDTH, 32) / 6, floats(rng, 32), name="hidden")
    x = graph.op("Gemm", graph.op("Relu", x), floats(rng, 32, 3) / 6, name="last", output="y")
    return graph.model(x)


def recommender_feeds(rng, count):
    user = rng.integers(ROWS, size=count, dtype=np.int32)
    return {**random_bags(rng, count), "user": user, "dense": floats(rng, count, 4)}


def reduces(model):
    return [step for step in model._handle.steps() if step.op.endswith("_reduce")]
