"""Each ONNX op is imported with the meaning that its opset gives it."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import qkit
from support.checks import (
    assert_close,
    assert_like_onnxruntime,
    assert_same,
    run,
    run_everywhere,
    run_onnxruntime,
)
from support.graphs import Graph, codes, floats, integers, single_op

f32 = np.float32
IMAGES = (2, 4, 6, 5)
SIGNALS = (2, 4, 9)


def case(op_type, shape, *constants, **attributes):
    """A constant that is a tuple stands for random floats of that shape."""
    name = " ".join([op_type, *(f"{key}={value}" for key, value in attributes.items())])
    return pytest.param(op_type, shape, constants, attributes, id=name)


@pytest.mark.parametrize(
    ("op_type", "shape", "constants", "attributes"),
    [
        case("Conv", IMAGES, (3, 4, 2, 3)),
        case("Conv", IMAGES, (6, 2, 3, 3), (6,), group=2, pads=[0, 1, 2, 3], dilations=[2, 1]),
        case("Conv", IMAGES, (3, 4, 3, 3), auto_pad="VALID", kernel_shape=[3, 3], opset=7),
        case("Conv", IMAGES, (3, 4, 2, 4), auto_pad="SAME_UPPER", strides=[2, 2]),
        case("Conv", IMAGES, (3, 4, 2, 4), auto_pad="SAME_LOWER", strides=[1, 3]),
        case("MaxPool", IMAGES, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
        case("MaxPool", IMAGES, kernel_shape=[2, 2], auto_pad="SAME_LOWER", dilations=[1, 1]),
        case("MaxPool", IMAGES, kernel_shape=[2, 2], opset=7),
        case("AveragePool", IMAGES, kernel_shape=[3, 3], auto_pad="SAME_UPPER", strides=[2, 2]),
        case("AveragePool", IMAGES, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
        case("Conv", SIGNALS, (3, 4, 3)),
        case("Conv", SIGNALS, (6, 2, 3), (6,), group=2, pads=[1, 3], dilations=[2], strides=[2]),
        case("Conv", SIGNALS, (3, 4, 4), auto_pad="SAME_LOWER", strides=[2], kernel_shape=[4]),
        case("MaxPool", SIGNALS, kernel_shape=[2], strides=[2], ceil_mode=1, dilations=[1]),
        case("AveragePool", SIGNALS, kernel_shape=[3], pads=[2, 1], count_include_pad=1),
        case("AveragePool", SIGNALS, kernel_shape=[2], auto_pad="SAME_UPPER"),
        case("GlobalAveragePool", SIGNALS),
        case("GlobalMaxPool", SIGNALS),
        case("ReduceMean", SIGNALS, axes=[1], keepdims=0),
        case("ReduceMean", SIGNALS, axes=[-1]),
        case("ReduceMean", IMAGES, axes=[2], keepdims=0),
        case("ReduceMean", IMAGES, noop_with_empty_axes=1, opset=18),
        case("ReduceMax", SIGNALS, axes=[1]),
        case("ReduceMax", SIGNALS, axes=[2], keepdims=0),
        case("ReduceMax", IMAGES, axes=[3], keepdims=0),
        case("ReduceMax", IMAGES, axes=[2, 1], keepdims=0),
        case("ReduceMax", IMAGES, [2, 3], opset=18),
        case("DepthToSpace", (2, 18, 3, 4), blocksize=3, opset=7),
        case("DepthToSpace", (2, 18, 3, 4), blocksize=3, mode="CRD"),
        case("SpaceToDepth", (2, 3, 4, 6), blocksize=2),
        case("HardSigmoid", IMAGES),
        case("HardSigmoid", IMAGES, alpha=-2.0, beta=0.25),
        case("Sum", IMAGES, (5,), (4, 1, 1)),
        case("Mean", IMAGES, (5,), (4, 1, 1)),
        case("Min", (5,), IMAGES, (4, 1, 1)),
        case("Expand", IMAGES, [1, 5]),
        case("GlobalAveragePool", IMAGES),
        case("GlobalMaxPool", IMAGES),
        case("ReduceMean", IMAGES, axes=[2, 3]),
        case("ReduceMean", IMAGES, axes=[1, 2], keepdims=0),
        case("ReduceMean", IMAGES, [-1, -2], keepdims=0, opset=18),
        case("BatchNormalization", IMAGES, (4,), (4,), (4,), f32([1, 2, 3, 0.1]), epsilon=0.5),
        case("BatchNormalization", (3, 2), (2,), (2,), (2,), f32([1, 2]), spatial=1, opset=7),
        case("Relu", IMAGES),
        case("Sigmoid", IMAGES),
        case("Clip", IMAGES, min=-0.5, max=0.25, opset=10),
        case("Clip", IMAGES, max=0.25, opset=10),
        case("Clip", IMAGES, f32(-0.5)),
        case("Clip", IMAGES, "", f32(0.25)),
        case("Clip", IMAGES, f32(1), f32(-1)),
        case("Add", IMAGES, (4, 1, 1)),
        case("Mul", (5,), (3, 1)),
        case("Sub", IMAGES, (4, 1, 1)),
        case("Neg", IMAGES),
        case("Div", (3, 2), f32([3, -0.1])),
        case("Sign", IMAGES),
        case("CastLike", IMAGES, f32(0)),
        case("Softmax", IMAGES),
        case("Softmax", IMAGES, axis=-3),
        case("Softmax", IMAGES, opset=11),
        case("Softmax", IMAGES, axis=-2, opset=11),
        case("Softmax", IMAGES, axis=0, opset=9),
        case("Reshape", IMAGES, [0, -1, 3]),
        case("Reshape", IMAGES, [8, 30], allowzero=1),
        case("Flatten", IMAGES),
        case("Flatten", IMAGES, axis=0),
        case("Flatten", IMAGES, axis=-1),
        case("Flatten", IMAGES, axis=4),
        case("Squeeze", (1, 3, 1, 2)),
        case("Squeeze", (1, 3, 1, 2), [-2]),
        case("Squeeze", (1, 3, 1, 2), axes=[0], opset=11),
        case("Unsqueeze", (3, 2), [-1, 0]),
        case("Unsqueeze", (3, 2), axes=[3, 1], opset=11),
        case("Transpose", IMAGES),
        case("Concat", (2, 3), (2, 4), axis=-1),
        case("Concat", (2, 3), (2, 0), axis=1),
        case("Gemm", (3, 4), (4, 5)),
        case("Gemm", (4, 3), (5, 4), (5,), transA=1, transB=1),
        case("Gemm", (3, 4), (4, 5), (5,), alpha=0.5, beta=-2.0),
        case("Gemm", (3, 4), (4, 5), (5,), beta=0.0),
        case("Gemm", (3, 4), (4, 5), ()),
        case("Gemm", (3, 4), (4, 5), (3, 1)),
        case("Gemm", (3, 4), (4, 5), (1, 5)),
        case("Gemm", (3, 4), (4, 5), (3, 5)),
        case("MatMul", (4,), (4, 5)),
        case("MatMul", IMAGES, (5, 3)),
        case("Identity", IMAGES),
        case("Dropout", IMAGES, ratio=0.5, opset=10),
        case("Dropout", IMAGES, f32(0.5), False),
        case("Cast", IMAGES, to=TensorProto.FLOAT),
    ],
)
def test_like_onnxruntime(rng, op_type, shape, constants, attributes):
    x = floats(rng, *shape)
    operands = [floats(rng, *value) if isinstance(value, tuple) else value for value in constants]
    assert_like_onnxruntime(single_op(op_type, x, *operands, **attributes), {"x": x})


@pytest.mark.parametrize(("opset", "probability"), [(11, 0.25), (13, 0.5)])
def test_softmax_changed_meaning_in_opset_13(opset, probability):
    x = np.zeros((1, 2, 2), f32)
    [y] = run_everywhere(single_op("Softmax", x, axis=1, opset=opset), {"x": x})
    assert_same(y, np.full_like(x, probability))


@pytest.mark.parametrize(("auto_pad", "expected"), [("SAME_UPPER", [6, 7]), ("SAME_LOWER", [3, 9])])
def test_auto_pad(auto_pad, expected):
    x, ones = f32([[[[1, 2, 3, 4]]]]), np.ones((1, 1, 1, 3), f32)
    model = single_op("Conv", x, ones, auto_pad=auto_pad, strides=[1, 2])
    assert run_everywhere(model, {"x": x})[0].ravel().tolist() == expected


@pytest.mark.parametrize(("auto_pad", "pads"), [("SAME_UPPER", [1, 2]), ("SAME_LOWER", [2, 1])])
def test_auto_pad_counts_the_dilation(rng, auto_pad, pads):
    """ONNX Runtime refuses the two together, so it gets the pads spelled out."""
    x, weights = floats(rng, *SIGNALS), floats(rng, 3, 4, 2)
    [y] = run_everywhere(single_op("Conv", x, weights, dilations=[3], auto_pad=auto_pad), {"x": x})
    spelled_out = single_op("Conv", x, weights, dilations=[3], pads=pads)
    assert_close(y, run_onnxruntime(spelled_out, {"x": x})[0])


def test_an_overhang_is_not_counted_as_padding():
    x = f32([[[1, 2, 3, 4]]])
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1]}
    model = single_op("AveragePool", x, ceil_mode=1, count_include_pad=1, **window)
    assert run_everywhere(model, {"x": x})[0].ravel().tolist() == [1, 3, 2]


def test_hard_swish_on_both_sides_of_its_bends():
    x = f32([-9, -3, -1.5, 0, 1.5, 3, 9])
    [y] = run_everywhere(single_op("HardSwish", x), {"x": x})
    assert_close(y, f32([0, 0, -0.375, 0, 1.125, 3, 9]))


def test_a_nan_passes_a_constant_limit():
    graph = Graph()
    model = graph.model(graph.op("Min", f32(1), graph.input("x", [3])))
    np.testing.assert_equal(run(model, {"x": f32([0, 2, np.nan])})[0], [0, 1, np.nan])


@pytest.mark.parametrize(
    "value",
    [
        {"value": numpy_helper.from_array(f32([1, 2]))},
        {"value_floats": [1.0, 2.0]},
        {"value_float": 3.0},
    ],
    ids=lambda value: next(iter(value)),
)
def test_constant(rng, value):
    graph = Graph()
    y = graph.op("Add", graph.input("x", [2]), graph.op("Constant", **value))
    assert_like_onnxruntime(graph.model(y), {"x": floats(rng, 2)})


def test_gemm_with_a_computed_offset(rng):
    graph = Graph()
    y = graph.op("Gemm", graph.input("x", [3, 4]), floats(rng, 4, 5), graph.input("c", [5]))
    assert_like_onnxruntime(graph.model(y), {"x": floats(rng, 3, 4), "c": floats(rng, 5)})


def test_weights_that_are_rearranged_first(rng):
    graph = Graph()
    weights = graph.op("Transpose", graph.op("Reshape", floats(rng, 5, 2, 2), [0, -1]))
    y = graph.op("MatMul", graph.input("x", [3, 4]), graph.op("Identity", weights))
    assert_like_onnxruntime(graph.model(y), {"x": floats(rng, 3, 4)})


def test_weights_that_are_quantized_first(rng):
    graph, meaning = Graph(), codes(0.25, 3, np.int8)
    weights = graph.dequantize(graph.quantize(floats(rng, 5, 4), meaning), meaning)
    y = graph.op("MatMul", graph.input("x", [3, 4]), graph.op("Transpose", weights))
    assert_like_onnxruntime(graph.model(y), {"x": floats(rng, 3, 4)})


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_quantizing_a_constant_per_axis(rng, axis):
    graph, meaning = Graph(), codes([0.5, 0.01, 0.1], [0, 100, -7], np.int8)
    stored = graph.quantize(floats(rng, 3, 3, 3), meaning, axis=axis)
    y = graph.op("Add", graph.input("x", [3]), graph.dequantize(stored, meaning, axis=axis))
    assert_like_onnxruntime(graph.model(y), {"x": floats(rng, 3)})


def test_weights_that_are_quantized_per_channel_first_run_as_integers(rng):
    graph, x = Graph(), floats(rng, *IMAGES)

    def rounded(tensor, meaning, **axis):
        return graph.dequantize(graph.quantize(tensor, meaning, **axis), meaning, **axis)

    weights = rounded(
        floats(rng, 3, 4, 2, 2), codes([2**-5, 2**-4, 2**-3], [0] * 3, np.int8), axis=0
    )
    y = graph.op("Conv", rounded(graph.input("x", IMAGES), codes(2**-5, 128)), weights)
    model = graph.model(rounded(y, codes(2**-3, 128)))
    assert qkit.load(model).int8_share == 1
    assert_like_onnxruntime(model, {"x": x})


def test_codes_per_axis_may_take_other_scales(rng):
    graph = Graph()
    stored = graph.quantize(floats(rng, 2, 2) * 9, codes([1, 2], [50, 50]))
    y = graph.op("Add", graph.input("x", [2]), graph.dequantize(stored, codes([2, 1], [0, 0])))
    assert_like_onnxruntime(graph.model(y), {"x": floats(rng, 2)})


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_dequantizing_a_constant_per_axis(rng, axis):
    graph, meaning = Graph(), codes([0.5, 0.25, 2], [0, 100, 255])
    offsets = graph.dequantize(integers(rng, np.uint8, 3, 3, 3), meaning, axis=axis)
    y = graph.op("Add", graph.input("x", [3]), offsets)
    assert_like_onnxruntime(graph.model(y), {"x": floats(rng, 3)})


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [({}, np.uint8([0, 4])), ({"output_dtype": TensorProto.INT8}, np.int8([-2, 4]))],
)
def test_quantizing_without_a_zero_point(attributes, expected):
    x = f32([-1, 2])
    model = single_op("QuantizeLinear", x, f32(0.5), opset=21, **attributes)
    assert_same(run(model, {"x": x}, "reference")[0], expected)


def test_ops_on_integers_ignore_the_meaning_of_codes(rng):
    x = floats(rng, 2, 9)
    graph = Graph()
    source = graph.input("x", x.shape)
    a, b = (graph.quantize(source, codes(scale, -7, np.int8)) for scale in (0.02, 0.1))
    model = graph.model(
        graph.op("Relu", a),
        graph.op("Clip", a, np.int8(-20), np.int8(30)),
        graph.op("Concat", a, b, axis=0),
    )
    outputs = run_everywhere(model, {"x": x})
    for actual, expected in zip(outputs, run_onnxruntime(model, {"x": x}), strict=True):
        assert_same(actual, expected)
