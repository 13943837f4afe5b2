"""Pieces of binary networks in standard ONNX, which ONNX Runtime runs too."""

import numpy as np

from support.graphs import Graph, floats

f32 = np.float32
BELOW = {"zero_one": 0, "plus_minus_one": -1}  # What a bit of 0 stands for, by the levels.


def signs(rng, *shape):
    return rng.choice(f32([-1, 1]), shape)


def binarize(graph, x, levels="plus_minus_one", threshold=0, scale=1, **names):
    condition = graph.op("Greater", x, f32(threshold))
    return graph.op("Where", condition, f32(scale), f32(BELOW[levels] * scale), **names)


def batch_norm(graph, rng, x, gains):
    """The means lie between integers, so that no rounding decides a sign."""
    count = len(gains)
    offsets = np.where(np.equal(gains, 0), signs(rng, count), f32(0))
    means = rng.integers(-4, 4, count).astype(f32) + f32(0.4)
    variances = rng.uniform(5, 50, count).astype(f32)
    return graph.op("BatchNormalization", x, f32(gains), offsets, means, variances)


def binary_layer(op_type, shape, weights, levels="plus_minus_one", **attributes):
    """Returns a model that binarizes its input "x" for one layer."""
    graph = Graph()
    x = binarize(graph, graph.input("x", shape), levels)
    return graph.model(graph.op(op_type, x, f32(weights), name="layer", **attributes))


def sign_then_dense(rng):
    """Returns a model whose layer "dense" is binary but for the zeros of a Sign."""
    graph = Graph()
    x = graph.op("Sign", graph.input("x", ["N", 16]), name="sign")
    x = graph.op("MatMul", x, signs(rng, 16, 8), name="dense")
    return graph.model(graph.op("MatMul", x, floats(rng, 8, 4), name="last", output="y"))


def binary_classifier(rng):
    """Returns a network with float layers "first" and "last", and three binary ones between."""
    graph = Graph()
    x = graph.input("x", ["N", 3, 8, 8])
    x = graph.op("Conv", x, floats(rng, 16, 3, 3, 3), name="first", pads=[1] * 4)
    for name, inputs, outputs in [("conv1", 16, 19), ("conv2", 19, 24)]:
        weights = signs(rng, outputs, inputs, 3, 3)
        x = graph.op("Conv", binarize(graph, x), weights, name=name, pads=[1] * 4)
        x = graph.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        x = batch_norm(graph, rng, x, floats(rng, outputs))
    x = graph.op("Flatten", binarize(graph, x))
    x = graph.op("MatMul", x, signs(rng, 96, 20), name="dense")
    x = batch_norm(graph, rng, x, floats(rng, 20))
    graph.op("Gemm", x, floats(rng, 20, 5), floats(rng, 5), name="last", output="logits")
    return graph.model("logits")


def precisions(model):
    """Returns the precision of each convolution and matmul, by node."""
    return {step.node: step.precision for step in model._handle.steps() if step.multiplies}


def ops(model):
    return [step.op for step in model._handle.steps()]
