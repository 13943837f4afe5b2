"""Layers that the importer composes of others: transposed convolutions, pools and products."""

import numpy as np
import pytest

import qkit
from support.checks import (
    assert_close,
    assert_like_onnxruntime,
    run,
    run_everywhere,
    run_onnxruntime,
    sqnr,
)
from support.code_steps import assert_within_a_step, ops_of
from support.graphs import Graph, between, codes, floats, integers, pick, single_op


def random_transposed(rng):
    """Returns the shapes of an input and its weights, and the attributes of a ConvTranspose."""
    count, groups = between(rng, 1, 2), pick(rng, 1, 1, 2, 3)
    kernel, strides, dilations = (between(rng, 1, most, count) for most in (5, 4, pick(rng, 1, 3)))
    attributes = {"strides": strides, "dilations": dilations, "group": groups}
    attributes["output_padding"] = [between(rng, 0, stride - 1) for stride in strides]
    image = between(rng, 7, 9, count)
    spans = (np.array(kernel) - 1) * dilations + 1
    match pick(rng, "pads", "pads", "size", "same"):
        case "size":
            full = (np.array(image) - 1) * strides + spans + attributes["output_padding"]
            attributes["output_shape"] = (full - between(rng, 0, 3, count)).tolist()
            attributes["auto_pad"] = pick(rng, "NOTSET", "SAME_UPPER")
        case "same" if (spans >= strides).all():
            attributes["auto_pad"] = pick(rng, "SAME_UPPER", "SAME_LOWER")
            del attributes["output_padding"]
        case _:
            attributes["pads"] = between(rng, 0, 3, 2 * count)
    channels = groups * between(rng, 1, 3)
    return [2, channels, *image], [channels, between(rng, 1, 3), *kernel], attributes


@pytest.mark.parametrize("trial", range(60))
def test_transposed_convolutions(rng, trial):
    shape, weights, attributes = random_transposed(rng)
    is_fixed = "output_shape" in attributes or trial % 2
    graph = Graph()
    x = graph.input("x", shape if is_fixed else ["N", shape[1], *"HW"[: len(shape) - 2]])
    bias = floats(rng, weights[1] * attributes["group"])
    model = graph.model(graph.op("ConvTranspose", x, floats(rng, *weights), bias, **attributes))
    assert_like_onnxruntime(model, {"x": floats(rng, *shape)})


def test_a_decoder_quantizes_and_its_batch_norm_folds(rng):
    graph = Graph()
    x = graph.input("x", ["N", 8, 6, 6])
    y = graph.op("ConvTranspose", x, floats(rng, 8, 4, 4, 4), strides=[2, 2], pads=[1] * 4)
    y = graph.op("BatchNormalization", y, *(rng.uniform(0.5, 2, 4).astype("f") for _ in range(4)))
    proto = graph.model(graph.op("Conv", graph.op("Relu", y), floats(rng, 3, 4, 1, 1)))
    assert not {"add", "mul", "batch_norm"} & set(ops_of(proto))
    feeds = {"x": floats(rng, 8, 8, 6, 6)}
    [expected] = run_onnxruntime(proto, feeds)
    assert_close(run(proto, feeds, "reference")[0], expected)
    quantized = qkit.quantize(proto, feeds)
    assert quantized.int8_share == 1
    assert sqnr(run_everywhere(quantized, feeds)[0], expected) > 28


@pytest.mark.parametrize(
    ("groups", "axis", "dtype", "is_integer"),
    [
        (1, None, np.uint8, True),
        (1, 1, np.int8, True),
        (2, 1, np.uint8, True),
        (4, 0, np.int8, True),
        (1, 0, np.int8, False),
    ],
)
@pytest.mark.parametrize("is_stored", [True, False])
def test_transposed_convolutions_of_codes(rng, groups, axis, dtype, is_integer, is_stored):
    graph, x_codes, shape = Graph(), codes(0.03, 100), (4, 3, 3, 3)
    count = () if axis is None else shape[axis]
    zero_points = rng.integers(100, 150, count) * (dtype == np.uint8)
    w_codes, along = (
        codes(rng.uniform(0.002, 0.004, count), zero_points, dtype),
        {"axis": axis or 0},
    )
    stored = (
        integers(rng, dtype, *shape)
        if is_stored
        else graph.quantize(floats(rng, *shape) / 8, w_codes, **along)
    )
    operands = [
        graph.dequantize(graph.input("x", [2, 4, 5, 5], np.uint8), x_codes),
        graph.dequantize(stored, w_codes, **along),
        graph.dequantize(np.int32(between(rng, -999, 999, 3 * groups)), codes(1e-4, 0, np.int32)),
    ]
    y = graph.op("ConvTranspose", *operands, strides=[2, 2], pads=[1, 0, 1, 1], group=groups)
    model, feeds = (
        graph.model(graph.quantize(y, codes(0.05, 128))),
        {"x": integers(rng, np.uint8, 2, 4, 5, 5)},
    )
    assert_within_a_step(run(model, feeds, "reference")[0], run_onnxruntime(model, feeds)[0])
    assert qkit.load(model).int8_share == is_integer


@pytest.mark.parametrize(
    ("weights", "attributes", "message"),
    [
        ((4, 2, 3), {}, "must have rank 4"),
        ((3, 2, 3, 3), {}, "channels"),
        ((4, 2, 3, 3), {"group": 3}, "cannot have 3 groups"),
        ((4, 2, 3, 3), {"strides": [0, 1]}, "a stride of 0"),
        ((4, 2, 3, 3), {"pads": [4, 0, 3, 0]}, "leave no output"),
        ((4, 2, 1, 1), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}, "smaller than the stride"),
    ],
)
def test_a_transposed_convolution_that_cannot_be_imported(rng, weights, attributes, message):
    with pytest.raises(qkit.Error, match="'node'") as caught:
        qkit.load(
            single_op("ConvTranspose", floats(rng, 1, 4, 5, 5), floats(rng, *weights), **attributes)
        )
    assert message in str(caught.value)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("trial", range(15))
def test_pools_with_dilation_or_of_volumes(rng, op_type, trial):
    count = 1 + trial % 3
    kernel = between(rng, 2, 3, count)
    attributes = {
        "kernel_shape": kernel,
        "strides": between(rng, 1, 3, count),
        "dilations": between(rng, 1 + (count < 3), 2, count),
        "pads": [between(rng, 0, size - 1) for size in kernel * 2],
        "ceil_mode": between(rng, 0, 1),
    }
    if op_type == "AveragePool":
        attributes["count_include_pad"] = between(rng, 0, 1 - attributes["ceil_mode"])
    x = floats(rng, 2, 3, *between(rng, 5, 8, count)) - 3
    assert_like_onnxruntime(single_op(op_type, x, opset=19, **attributes), {"x": x})


@pytest.mark.parametrize("op_type", ["GlobalMaxPool", "GlobalAveragePool"])
def test_global_pools_of_volumes(rng, op_type):
    x = floats(rng, 2, 3, 4, 5, 2)
    assert_like_onnxruntime(single_op(op_type, x), {"x": x})


@pytest.mark.parametrize("constant", [None, "a", "b"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("BMK", "BKN"),
        ("BMK", "KN"),
        ("MK", "BKN"),
        ("B1MK", "NKM"),
        ("K", "BKN"),
        ("BMK", "K"),
        ("K", "K"),
    ],
)
def test_products(rng, a, b, constant):
    graph, lengths = Graph(), {"1": 1, "B": 2, "M": 3, "K": 4, "N": 5}
    names = {"a": a, "b": b}
    feeds = {port: floats(rng, *map(lengths.get, axes)) for port, axes in names.items()}
    operands = [
        feeds.pop(port)
        if port == constant
        else graph.input(port, [1 if it == "1" else it for it in axes])
        for port, axes in names.items()
    ]
    assert_like_onnxruntime(graph.model(graph.op("MatMul", *operands)), feeds)


def test_gemm_of_computed_factors(rng):
    graph = Graph()
    a, b = graph.input("a", [4, "M"]), graph.input("b", [5, 4])
    model = graph.model(graph.op("Gemm", a, b, floats(rng, 5), transA=1, transB=1))
    assert_like_onnxruntime(model, {"a": floats(rng, 4, 3), "b": floats(rng, 5, 4)})
