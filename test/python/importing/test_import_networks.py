"""Ops that the importer builds from several of the dialect's still fold, fuse and quantize."""

import numpy as np
import pytest

import qkit
from support.checks import assert_close, output_sqnr, run_everywhere, run_onnxruntime
from support.graphs import Graph, codes, floats, integers


def one_dimensional(rng):
    graph = Graph()
    x = graph.op("Conv", graph.input("x", ["N", 3, "L"]), floats(rng, 8, 3, 5), pads=[2, 2])
    x = graph.op("BatchNormalization", x, *floats(rng, 3, 8), 1 + floats(rng, 8) ** 2)
    x = graph.op("MaxPool", graph.op("Relu", x), kernel_shape=[2], strides=[2])
    y = graph.op("Conv", x, floats(rng, 8, 8, 3) / 4, pads=[1, 1])
    y = graph.op("Relu", graph.op("Add", graph.op("Add", y, floats(rng, 8, 1)), x))
    y = graph.op(
        "Concat", graph.op("Concat", x, y, axis=1), graph.op("Concat", y, x, axis=1), axis=2
    )
    y = graph.op("ReduceMean", y, axes=[2], keepdims=0)
    return graph.model(graph.op("Gemm", y, floats(rng, 16, 5))), (3, 20)


def squeeze_and_excite(rng):
    graph = Graph()
    x = graph.op("Conv", graph.input("x", ["N", 3, "H", "W"]), floats(rng, 8, 3, 3, 3))
    x = graph.op("HardSwish", x)
    gate = graph.op("Conv", graph.op("ReduceMax", x, axes=[2, 3]), floats(rng, 8, 8, 1, 1) / 16)
    y = graph.op("Mul", x, graph.op("HardSigmoid", gate))
    return graph.model(graph.op("Conv", y, floats(rng, 4, 8, 1, 1))), (3, 6, 7)


def blocks(rng):
    graph = Graph()
    x = graph.op("SpaceToDepth", graph.input("x", ["N", 3, "H", "W"]), blocksize=2)
    x = graph.op("Relu", graph.op("Conv", x, floats(rng, 16, 12, 1, 1)))
    x = graph.op("DepthToSpace", x, blocksize=2, mode="CRD")
    return graph.model(graph.op("Conv", x, floats(rng, 3, 4, 3, 3))), (3, 6, 8)


def branches(rng):
    graph = Graph()
    x = graph.input("x", ["N", 3, 5, 5])
    a, b, c = (graph.op("Conv", x, floats(rng, 8, 3, 1, 1) * gain) for gain in (1, 3, 0.5))
    least = graph.op("Min", graph.op("GlobalMaxPool", c), graph.op("Relu", a), b)
    y = graph.op("Mean", least, graph.op("Sum", a, b, c), graph.op("Min", c, floats(rng, 8, 1, 1)))
    return graph.model(graph.op("Conv", y, floats(rng, 4, 8, 1, 1))), (3, 5, 5)


@pytest.mark.parametrize("network", [one_dimensional, squeeze_and_excite, blocks, branches])
def test_float_and_int8(rng, network):
    proto, shape = network(rng)
    model, unseen = qkit.load(proto), floats(rng, 4, *shape)
    expected = run_onnxruntime(proto, {"x": unseen})[0]
    assert_close(run_everywhere(model, {"x": unseen})[0], expected)

    quantized = qkit.quantize(model, floats(rng, 64, *shape))
    assert quantized.int8_share == 1
    run_everywhere(quantized, {"x": unseen})
    assert output_sqnr(quantized, proto, unseen) > 25


def test_nothing_moves_between_one_dimensional_layers(rng):
    text = str(qkit.load(one_dimensional(rng)[0]))
    layers = text[text.index("qkit.conv") : text.index("qkit.avg_pool")]
    assert [op for op in ("reshape", "transpose", "mul") if f"qkit.{op}" in layers] == []


@pytest.mark.parametrize("scales", [2**-7, [2**-7, 2**-8, 2**-6]], ids=["one scale", "per channel"])
def test_a_quantized_one_dimensional_layer_runs_as_integers(rng, scales):
    graph, meaning = Graph(), codes(2**-4, 128)
    x = graph.dequantize(graph.quantize(graph.input("x", ["N", 4, 9]), meaning), meaning)
    of_weights = codes(scales, np.zeros_like(scales), np.int8)
    y = graph.op("Conv", x, graph.dequantize(integers(rng, np.int8, 3, 4, 2), of_weights, axis=0))
    model = graph.model(graph.dequantize(graph.quantize(y, meaning), meaning))
    assert qkit.load(model).int8_share == 1
    feeds = {"x": floats(rng, 2, 4, 9)}
    assert_close(run_everywhere(model, feeds)[0], run_onnxruntime(model, feeds)[0])
