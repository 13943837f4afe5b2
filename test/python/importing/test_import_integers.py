"""The ops that give integer sums, dynamic quantization, and less usual products of codes."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization

import qkit
from support.checks import assert_same, run, run_everywhere, run_onnxruntime, sqnr
from support.code_steps import assert_within_a_step, ops_of
from support.graphs import Graph, codes, floats, integers, single_op


def operand(graph, feeds, array, is_computed):
    if not is_computed:
        return array
    name = f"input{len(feeds)}"
    feeds[name] = np.asarray(array)
    return graph.input(name, array.shape, array.dtype)


@pytest.mark.parametrize("is_computed", [False, True])
def test_padding_is_the_zero_point_and_not_code_0(is_computed):
    graph, feeds = Graph(), {}
    x = operand(graph, feeds, np.full((1, 1, 3, 3), 129, np.uint8), True)
    zero_point = operand(graph, feeds, np.uint8(128), is_computed)
    y = graph.op("ConvInteger", x, np.ones((1, 1, 3, 3), np.uint8), zero_point, pads=[1] * 4)
    assert_same(
        run_everywhere(graph.model(y), feeds)[0], np.int32([[[[4, 6, 4], [6, 9, 6], [4, 6, 4]]]])
    )


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize(
    ("image", "kernel", "attributes"),
    [
        ((7, 6), (3, 2), {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}),
        ((7, 6), (3, 3), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        ((7, 6), (1, 1), {}),
        ((9,), (3,), {"pads": [2, 1]}),
    ],
)
def test_conv_integer(rng, image, kernel, attributes, is_computed):
    graph, feeds = Graph(), {}
    x = operand(graph, feeds, integers(rng, np.uint8, 2, 4, *image), True)
    zero_points = operand(graph, feeds, np.uint8(77), is_computed), np.uint8(130)
    weights = integers(rng, np.uint8, 6, 2, *kernel)
    model = graph.model(graph.op("ConvInteger", x, weights, *zero_points, group=2, **attributes))
    assert_same(run(model, feeds, "reference")[0], run_onnxruntime(model, feeds)[0])


@pytest.mark.parametrize("computed", ["", "a_zero", "b", "b a_zero b_zero"])
@pytest.mark.parametrize(
    ("b_shape", "a_zeros", "b_zeros"),
    [((700, 5), (), ()), ((700, 5), (3,), (5,)), ((2, 700, 5), (), ())],
)
def test_matmul_integer(rng, computed, b_shape, a_zeros, b_zeros):
    """The sums are too large for float32."""
    arrays = {
        "a": rng.integers(220, 256, (2, 3, 700), np.uint8),
        "b": rng.integers(-128, -100, b_shape, np.int8),
        "a_zero": np.asarray(rng.integers(0, 20, a_zeros, np.uint8)),
        "b_zero": np.asarray(rng.integers(100, 128, b_zeros, np.int8)),
    }
    graph, feeds = Graph(), {}
    operands = [
        operand(graph, feeds, x, name in ("a", *computed.split())) for name, x in arrays.items()
    ]
    a, b, a_zero, b_zero = (x.astype(np.int32) for x in arrays.values())
    [actual] = run(graph.model(graph.op("MatMulInteger", *operands)), feeds, "reference")
    assert_same(actual, (a - a_zero.reshape(-1, 1)) @ (b - b_zero))


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1, 9), (3, -20), (0, 0)])
def test_dynamic_quantization(rng, gain, offset):
    graph, outputs = Graph(), ["y", "scale", "zero_point"]
    x = graph.input("x", ["N", 5, "T"])
    graph.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], outputs))
    model, feeds = graph.model(*outputs), {"x": floats(rng, 3, 5, 7) * gain + offset}
    for actual, expected in zip(
        run(model, feeds, "reference"), run_onnxruntime(model, feeds), strict=True
    ):
        assert_same(actual, expected)


def test_what_onnxruntime_quantized_dynamically(rng, tmp_path):
    graph, path = Graph(), tmp_path / "model.onnx"
    x = graph.op("Gather", floats(rng, 30, 16), graph.input("words", ["N", "T"], np.int64))
    x = graph.op(
        "Relu", graph.op("Add", graph.op("MatMul", x, floats(rng, 16, 24)), floats(rng, 24))
    )
    x = graph.op("Transpose", x, perm=[0, 2, 1])
    proto = graph.model(graph.op("Conv", x, floats(rng, 8, 24, 3), floats(rng, 8), pads=[1, 1]))
    proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    quantization.quantize_dynamic(proto, path, weight_type=quantization.QuantType.QUInt8)
    model, feeds = qkit.load(path), {"words": rng.integers(0, 30, (3, 6))}
    assert model.int8_share == 1
    assert sqnr(run_everywhere(model, feeds)[0], run_onnxruntime(path, feeds)[0]) > 60


@pytest.mark.parametrize(
    ("b_shape", "is_computed"), [((2, 6, 5), False), ((2, 6, 5), True), ((6, 5), True)]
)
def test_qlinear_matmul_of_any_second_factor(rng, b_shape, is_computed):
    graph, feeds = Graph(), {}
    a = operand(graph, feeds, integers(rng, np.uint8, 2, 4, 6), True)
    b = operand(graph, feeds, integers(rng, np.uint8, *b_shape), is_computed)
    y = graph.op("QLinearMatMul", a, *codes(0.02, 120), b, *codes(0.01, 133), *codes(0.06, 128))
    model = graph.model(y)
    assert_within_a_step(run(model, feeds, "reference")[0], run_onnxruntime(model, feeds)[0])
    assert "dequantize" not in ops_of(model)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_int16_weights_stay_integer(rng, dtype):
    graph, feeds = Graph(21), {"x": integers(rng, dtype, 2, 4, 5, 5)}
    x = graph.dequantize(
        graph.input("x", [2, 4, 5, 5], dtype), codes(1 / np.iinfo(dtype).max, 0, dtype)
    )
    w_codes = codes(rng.uniform(1e-5, 2e-5, 3), [0] * 3, np.int16)
    w = graph.dequantize(integers(rng, np.int16, 3, 4, 3, 3).clip(min=-32767), w_codes, axis=0)
    model = graph.model(graph.quantize(graph.op("Conv", x, w), codes(0.02, 128)))
    assert_within_a_step(run(model, feeds, "reference")[0], run_onnxruntime(model, feeds)[0])
    [layer] = [step for step in qkit.load(model)._handle.steps() if step.op == "conv"]
    assert layer.precision.endswith("int16")


@pytest.mark.parametrize(
    ("op_type", "constants", "message"),
    [
        ("MatMulInteger", (np.ones((3, 3), np.int32),), "takes int8 or uint8, but got int32"),
        ("MatMulInteger", (np.ones((3, 3), np.int8), np.int8(0)), "must be uint8 like its codes"),
        ("MatMulInteger", (np.ones((2, 4, 3), np.int8),), "cannot multiply"),
        ("ConvInteger", (np.ones((1, 2, 1, 1), np.int8), np.uint8([1, 2])), "one zero point"),
    ],
)
def test_an_invalid_node_is_named(op_type, constants, message):
    with pytest.raises(qkit.Error, match=f"'node'.*{message}"):
        qkit.load(single_op(op_type, np.ones((1, 2, 3, 3), np.uint8), *constants))
