"""Small, valid models of many kinds, for `mutations` to damage."""

from functools import cache

import numpy as np
import onnx

from support import control_graphs, recurrent_graphs, tflite_graphs
from support.bag_graphs import recommender
from support.binary_graphs import binary_classifier
from support.encoders import encoder
from support.graphs import between, codes, floats, integers, pick
from support.networks import small_residual
from support.node_cases import as_in_a_model, collect, listed_ops, on_constants
from support.random_networks import RandomNetwork
from support.random_sequences import RandomSequenceNetwork
from support.random_streams import RandomStreamNetwork
from support.tflite_graphs import quantized, window

cases_of = cache(collect)


def one_node(rng):
    """Returns one of the `onnx` package's own tests of an op that qkit lists."""
    # A damaged loop may never end.
    case = pick(rng, *cases_of(pick(rng, *(it for it in listed_ops() if it != "Loop"))))
    return pick(rng, as_in_a_model, as_in_a_model, as_in_a_model, on_constants)(case).model


def random_network(rng):
    return RandomNetwork(rng, has_steps=True).model


def random_sequences(rng):
    return pick(rng, RandomSequenceNetwork, RandomStreamNetwork)(rng).model


def onnx_model(rng) -> onnx.ModelProto:
    networks = random_network, random_network, small_residual, recommender, binary_classifier
    networks += control_graphs.branches, control_graphs.detector, recurrent_graphs.detector
    networks += random_sequences, random_sequences, encoder
    return one_node(rng) if rng.random() < 0.7 else pick(rng, *networks)(rng)


def tflite_graph(rng):
    """Returns a graph of floats or of codes, and its output. Each op takes the input's shape."""
    graph, shape = tflite_graphs.Graph(), [-1, 4, 4, 2]
    meaning = pick(rng, None, codes(0.05, 3, np.int8), codes(0.05, 131), codes(0.001, 0, np.int16))
    x = graph.input("x", shape, **quantized(meaning))

    def weights(*sizes):
        if meaning is None:
            return floats(rng, *sizes)
        dtype = np.uint8 if meaning.dtype == np.uint8 else np.int8
        return graph.constant(integers(rng, dtype, *sizes), **quantized(codes(0.01, 0, dtype)))

    def biases(count):
        if meaning is None:
            return floats(rng, count)
        wide = codes(meaning.scale / 100, 0, np.int64 if meaning.dtype == np.int16 else np.int32)
        return graph.constant(rng.integers(-99, 99, count, wide.dtype), **quantized(wide))

    def op(op_type, *inputs, **options):
        return graph.op(op_type, *inputs, codes=meaning, **options)

    same, pool = window("SAME", activation="RELU6"), {"FilterHeight": 2, "FilterWidth": 3}
    pads = [[0, 0], [1, 0], [1, 2], [0, 0]]
    keep_shape = [
        lambda x: op("CONV_2D", x, weights(2, 3, 3, 2), biases(2), **same, DilationHFactor=1),
        lambda x: op("DEPTHWISE_CONV_2D", x, weights(1, 3, 3, 2), biases(2), **same),
        lambda x: op(pick(rng, "MAX_POOL_2D", "AVERAGE_POOL_2D"), x, **same, **pool),
        lambda x: op(pick(rng, "ADD", "SUB", "MUL"), x, x, FusedActivationFunction="RELU"),
        lambda x: op(pick(rng, "LOGISTIC", "TANH", "HARD_SWISH", "RELU", "RELU6"), x),
        lambda x: op("LEAKY_RELU", x, Alpha=0.2),
        lambda x: op("PRELU", x, weights(1, 1, 2)),
        lambda x: op("SOFTMAX", x, Beta=1.0),
        lambda x: op("TRANSPOSE", x, [0, 2, 1, 3]),
    ]
    change_shape = [
        lambda x: op("FULLY_CONNECTED", x, weights(3, 32), biases(3), KeepNumDims=False),
        lambda x: op("TRANSPOSE_CONV", [1, 4, 4, 3], weights(3, 2, 2, 2), x, **window("SAME")),
        lambda x: op("BATCH_MATMUL", x, x, AdjX=False, AdjY=True),
        lambda x: op("CONCATENATION", x, x, Axis=3),
        lambda x: op("MEAN", x, [1, 2], KeepDims=True),
        lambda x: op("RESHAPE", x, [-1, 8, 4]),
        lambda x: op("RESHAPE", x, NewShape=np.int32([-1, 32])),
        lambda x: op("SQUEEZE", op("RESHAPE", x, [-1, 1, 32]), SqueezeDims=np.int32([1])),
        lambda x: op("PAD", x, pads),
        lambda x: op("MIRROR_PAD", x, pads, Mode=0),
        lambda x: op("SLICE", x, [0, 1, 0, 0], [-1, 2, 3, 1]),
        lambda x: op("STRIDED_SLICE", x, [0, 3], [0, 0], [1, -2], BeginMask=1, EndMask=1),
        lambda x: op("RESIZE_BILINEAR", x, [8, 6], HalfPixelCenters=True),
        lambda x: op("RESIZE_NEAREST_NEIGHBOR", x, [3, 8], AlignCorners=False),
        lambda x: graph.split("SPLIT", np.int32(1), x, count=2, codes=meaning)[1],
        lambda x: graph.split("SPLIT_V", x, [1, -1], np.int32(2), count=2, codes=meaning)[1],
    ]
    for _ in range(between(rng, 0, 2)):
        x = pick(rng, *keep_shape)(x)
    return graph, pick(rng, *change_shape)(x)
