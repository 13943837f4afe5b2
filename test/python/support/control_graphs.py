"""Models with branches, loops, and sizes that depend on values."""

import numpy as np

from support.graphs import Graph, floats


def layer(rng, graph, x, name, width=16):
    weights = floats(rng, width, width) / np.float32(width**0.5)
    return graph.op("MatMul", x, weights, name=name, output=f"{name}.y")


def branches(rng):
    """Takes rows "x" through the layer "high" if their sum is positive, and else through "low"."""
    graph = Graph()
    x = graph.input("x", ["N", 16])
    is_high = graph.op("Greater", graph.op("ReduceSum", x, keepdims=0), np.float32(0))
    first, sides = graph.op("Relu", layer(rng, graph, x, "first")), {}
    for side, name in ("then_branch", "high"), ("else_branch", "low"):
        inner = graph.inner()
        sides[side] = inner.proto(layer(rng, inner, first, name))
    graph.op("If", is_high, name="choice", output="y", **sides)
    return graph.model("y")


def loop(graph, count, enters, carried, take_turn, scans=0, name="loop"):
    """`carried` maps names to types. `take_turn(body, turn, *carried)` gives the outputs."""
    body = graph.inner()
    turn = body.input(f"{body.prefix}turn", [], np.int64)
    flag = body.input(f"{body.prefix}flag", [], bool)
    given = [body.input(f"{body.prefix}in.{name}", None, dtype) for name, dtype in carried.items()]
    goes_on, *results = take_turn(body, turn, *given)
    proto = body.proto(goes_on or body.op("Identity", flag), *results)
    outputs = len(carried) + scans
    return graph.ops("Loop", count, enters, *carried, outputs=outputs, body=proto, name=name)


def turning(rng):
    """Multiplies "x" by a rotation, as many times as "turns" says."""
    graph, rotation = Graph(), np.linalg.qr(floats(rng, 16, 16))[0]
    carried = {graph.input("x", ["N", 16]): np.float32}

    def take_turn(body, turn, x):
        return None, body.op("MatMul", x, rotation, name="turn", output="turned")

    return graph.model(*loop(graph, graph.input("turns", [], np.int64), "", carried, take_turn))


def detector(rng):
    """Gives the scores of the boxes that it keeps, of 40 with 3 classes."""
    graph = Graph()
    x, corners = graph.input("x", [1, 40, 16]), rng.random((1, 40, 2), np.float32)
    boxes = np.concatenate([corners, corners + np.float32(0.3)], 2)
    logits = graph.op("MatMul", x, floats(rng, 16, 3) / 4, name="head")
    scores = graph.op("Transpose", graph.op("Sigmoid", logits), perm=[0, 2, 1])
    limits = np.int64([10]), np.float32([0.4]), np.float32([0.6])
    kept = graph.op("NonMaxSuppression", boxes, scores, *limits, name="suppress", output="kept")
    return graph.model(graph.op("GatherND", scores, kept, output="scores"), kept)
