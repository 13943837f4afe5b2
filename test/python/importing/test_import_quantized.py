"""Quantized ONNX files run as integers, each layer within one step of ONNX Runtime's."""

import copy

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime import quantization

import qkit
from support.checks import assert_close, run, run_everywhere
from support.code_steps import assert_within_a_step, compare_layers, float_steps, run_exact_mode
from support.graphs import Graph, classifier, codes, floats, integers, single_op

IMAGES = (2, 4, 7, 6)
BYTES = [np.int8, np.uint8]
MICROSOFT = "com.microsoft"


def meaning(dtype, scale, offset=0):
    """The zero point is `offset` from the middle of the range."""
    return codes(scale, offset + (128 if dtype == np.uint8 else 0), dtype)


def microsoft(op_type, x, *constants, **attributes):
    graph = Graph()
    source = graph.input("x", x.shape, x.dtype)
    y = graph.op(op_type, source, *constants, name="node", domain=MICROSOFT, **attributes)
    return with_microsoft(graph.model(y))


def with_microsoft(model):
    model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return model


def check(model, x, in_float=False):
    [expected] = run_exact_mode(model, {"x": x})
    assert len(np.unique(expected)) > 4, "the scales must leave something to compare"
    assert_within_a_step(run(model, {"x": x}, "reference")[0], expected)
    assert in_float or float_steps(model) == []


def weights(rng, dtype, count):
    """Returns the meaning of weights, with one scale or one for each of `count` columns."""
    if count is None:
        return meaning(dtype, 0.002, -9 * (dtype == np.uint8))
    return meaning(dtype, rng.uniform(0.001, 0.003, count), np.zeros(count))


def test_qlinear_conv_in_one_dimension(rng):
    x, w = integers(rng, np.uint8, 2, 4, 11), integers(rng, np.int8, 6, 2, 3)
    meanings = *weights(rng, np.int8, 6), *meaning(np.uint8, 0.02, 5)
    operands = *meaning(np.uint8, 0.03, -20), w, *meanings, np.int32(range(0, 6000, 1000))
    check(single_op("QLinearConv", x, *operands, pads=[2, 1], strides=[2], group=2), x)


@pytest.mark.parametrize("types", [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)])
@pytest.mark.parametrize(("shape", "columns"), [((16,), None), ((3, 16), 9), ((2, 3, 16), None)])
def test_qlinear_matmul(rng, types, shape, columns):
    x, w = integers(rng, types[0], *shape), integers(rng, types[1], 16, 9)
    meanings = *weights(rng, types[1], columns), *meaning(types[0], 0.04, 5)
    check(single_op("QLinearMatMul", x, *meaning(types[0], 0.03, -20), w, *meanings), x)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("bias_shape", "columns", "attributes"),
    [
        ((9,), 9, {"transB": 1}),
        ((1, 9), None, {"alpha": 0.6}),
        ((), 9, {"transA": 1}),
        (None, None, {}),
    ],
)
def test_qgemm(rng, dtype, bias_shape, columns, attributes):
    x = integers(rng, dtype, *((16, 3) if "transA" in attributes else (3, 16)))
    w = integers(rng, np.int8, *((9, 16) if "transB" in attributes else (16, 9)))
    bias = "" if bias_shape is None else rng.integers(5000, 20000, bias_shape, np.int32)
    operands = *meaning(dtype, 0.03, -20), w, *weights(rng, np.int8, columns), bias
    check(microsoft("QGemm", x, *operands, *meaning(dtype, 0.04, 5), **attributes), x)

    unrounded = microsoft("QGemm", x, *operands, **attributes)
    assert qkit.load(unrounded).int8_share == 1
    assert_close(run(unrounded, {"x": x}, "reference")[0], run_exact_mode(unrounded, {"x": x})[0])


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("shape", [IMAGES, (4, 1, 1), ()])
def test_binary_ops(rng, dtype, op_type, shape):
    x, other = integers(rng, dtype, *IMAGES), integers(rng, dtype, *shape)
    operands = *meaning(dtype, 0.03, -20), other, *meaning(dtype, 0.02, 9), *meaning(dtype, 0.05, 3)
    check(microsoft(op_type, x, *operands), x, in_float=op_type == "QLinearMul")


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearSoftmax", {"opset": 13}),
        ("QLinearSoftmax", {"opset": 13, "axis": 1}),
        ("QLinearSoftmax", {"opset": 11, "axis": 2}),
        ("QLinearGlobalAveragePool", {}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"pads": [1, 0, 2, 1]}),
        ("QLinearAveragePool", {"pads": [1, 1, 1, 1], "count_include_pad": 1}),
        ("QLinearAveragePool", {"strides": [3, 3], "ceil_mode": 1}),
        ("QLinearAveragePool", {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ("QLinearAveragePool", {"strides": [1, 2], "channels_last": 1}),
    ],
)
def test_unary_ops(rng, dtype, op_type, attributes):
    x = integers(rng, dtype, *IMAGES)
    result = meaning(dtype, 0.02, 7) if "Pool" in op_type else meaning(dtype, 2**-8, -128)
    if op_type == "QLinearAveragePool":
        attributes = attributes | {"kernel_shape": [3, 2]}
    model = microsoft(op_type, x, *meaning(dtype, 0.03, -20), *result, **attributes)
    check(model, x, in_float=op_type == "QLinearSigmoid")


@pytest.mark.parametrize("dtype", BYTES)
def test_zero_points_may_be_left_out(rng, dtype):
    x, scale = integers(rng, dtype, 40), np.float32(0.03)
    zero = dtype(0)
    stated = microsoft("QLinearAdd", x, scale, zero, x[::-1], scale / 2, zero, scale * 2, zero)
    bare = microsoft("QLinearAdd", x, scale, "", x[::-1], scale / 2, "", scale * 2)
    assert_within_a_step(run(bare, {"x": x}, "reference")[0], run_exact_mode(stated, {"x": x})[0])


@pytest.mark.parametrize("dtype", BYTES)
def test_qlinear_concat(rng, dtype):
    graph, x, result = Graph(), integers(rng, dtype, *IMAGES), meaning(dtype, 0.04, 3)
    source = graph.input("x", IMAGES, dtype)
    parts = source, *meaning(dtype, 0.03, -20), source, *result, x[:, :1], *meaning(dtype, 0.05)
    y = graph.op("QLinearConcat", *result, *parts, axis=-3, domain=MICROSOFT)
    check(with_microsoft(graph.model(y)), x)


BYTE_IMAGES, UNIT = np.zeros(IMAGES, np.uint8), codes(1)
MATRIX = np.zeros((2, 2), np.uint8)
FACTORS = (*UNIT, MATRIX, *UNIT)


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (microsoft("QGemm", MATRIX, *FACTORS, alpha=-1.0), "with alpha = -1.0"),
        (microsoft("QGemm", MATRIX, *FACTORS, np.int32(MATRIX)), "with a bias for each row"),
        (microsoft("QGemm", MATRIX, *FACTORS, np.float32([1, 2])), "biases must be int32"),
        (microsoft("QGemm", MATRIX, *FACTORS, "", UNIT.scale), "no y_zero_point"),
        (microsoft("QGemm", BYTE_IMAGES, *FACTORS), "it takes matrices"),
        (microsoft("QLinearAdd", MATRIX, *UNIT), "cannot have 3 inputs"),
        (microsoft("QLinearConcat", UNIT.scale, UNIT.zero_point, MATRIX, axis=0), "needs a scale"),
        (microsoft("QLinearSoftmax", MATRIX, *UNIT, *UNIT), "'opset' is missing"),
        (microsoft("QLinearSigmoid", MATRIX, *UNIT, *UNIT, gain=2), "the attribute 'gain'"),
        (
            microsoft(
                "QLinearAveragePool",
                BYTE_IMAGES,
                *UNIT,
                *UNIT,
                kernel_shape=[2, 2],
                ceil_mode=1,
                count_include_pad=1,
            ),
            "both ceil_mode and count_include_pad",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_imported_is_named(model, problem):
    with pytest.raises(qkit.Error, match="'node'") as caught:
        qkit.load(model)
    assert problem in str(caught.value)


def network(rng):
    """Returns a float model with every op that ONNX Runtime has a supported QOperator for."""
    graph = Graph()
    x = graph.input("x", ["N", 3, 8, 8])
    a = graph.op("Conv", x, floats(rng, 8, 3, 3, 3) / 4, floats(rng, 8), pads=[1] * 4)
    a = graph.op("Relu", a)
    b = graph.op("Conv", a, floats(rng, 8, 1, 3, 3) / 4, floats(rng, 8), pads=[1] * 4, group=8)
    gated = graph.op("Mul", b, graph.op("Sigmoid", b))
    y = graph.op("Concat", graph.op("Add", a, gated), b, axis=1)
    y = graph.op("GlobalAveragePool", graph.op("AveragePool", y, kernel_shape=[2, 2]))
    y = graph.op("MatMul", graph.op("Flatten", y), floats(rng, 16, 12) / 4)
    y = graph.op("Gemm", y, floats(rng, 5, 12) / 4, floats(rng, 5), transB=1)
    model = graph.model(graph.op("Softmax", y, output="y"))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, ["N", 5]))
    return model


class Reader(quantization.CalibrationDataReader):
    def __init__(self, *feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("form", "activations", "options", "precision"),
    [
        ("QOperator", "QUInt8", {}, "int8"),
        ("QDQ", "QInt8", {}, "int8"),
        ("QDQ", "QUInt8", {"UseQDQContribOps": True}, "int8"),
        ("QDQ", "QInt16", {"UseQDQContribOps": True}, "int16/int8"),
    ],
    ids=["operators", "int8", "microsoft", "int16"],
)
def test_what_onnxruntime_quantized(rng, tmp_path, form, activations, options, precision):
    path, feeds = tmp_path / "model.onnx", {"x": floats(rng, 3, 3, 8, 8)}
    quantization.quantize_static(
        network(rng),
        path,
        Reader(feeds),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=True,
        extra_options=options,
    )
    layers = [step for step in qkit.load(path)._handle.steps() if step.op in ("conv", "matmul")]
    assert [step.precision for step in layers] == [precision] * 4
    assert_layers_within_a_step(onnx.load(path), feeds, 12, run_everywhere)


@pytest.mark.parametrize("form", ["QOperator", "QDQ"])
def test_compare_finds_the_layers_that_onnxruntime_renamed(rng, tmp_path, form):
    path, feeds, source = tmp_path / "model.onnx", {"x": floats(rng, 3, 3, 8, 8)}, classifier(rng)
    quantization.quantize_static(
        copy.deepcopy(source), path, Reader(feeds), quant_format=quantization.QuantFormat[form]
    )
    layers = [layer for layer in qkit.compare(source, path, feeds).layers if layer.multiplies]
    assert [layer.tensor for layer in layers] == ["r1", "r2", "logits"]
    assert min(layer.total.sqnr for layer in layers) > 25


def assert_layers_within_a_step(model, feeds, least_count, run_model):
    pairs = compare_layers(model, feeds, run_model)
    assert len(pairs) >= least_count
    for name, (actual, expected) in pairs.items():
        assert_within_a_step(actual, expected, name)


@pytest.mark.parametrize(
    ("name", "archive", "shape"),
    [
        ("resnet8_qdq.onnx", "cifar10_test_1000.npz", (1, 32, 32, 3)),
        ("kws_dscnn_qdq.onnx", "kws_mfcc.npz", (1, 490)),
    ],
)
def test_real_qdq_models(data_folder, name, archive, shape):
    with np.load(data_folder / "mlperf_tiny" / archive) as arrays:
        feeds = {"input_1": np.float32(arrays["x"][0]).reshape(shape)}
    assert_layers_within_a_step(onnx.load(data_folder / "wild" / name), feeds, 12, run)
