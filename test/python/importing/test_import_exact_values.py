"""Values that ONNX fixes, and that a near miss would change: quotients, tails, NaNs and pixels."""

import math
from fractions import Fraction

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import qkit
from support.checks import assert_close, assert_same, run, run_everywhere, run_onnxruntime
from support.graphs import Graph, codes, floats, single_op


@pytest.mark.parametrize("divisor", [41, 255, -0.1, 8, 2.0**127, 1e-45, 0, [3, 4, 7, 49]])
def test_division_by_a_constant_has_every_bit(rng, divisor):
    divisor = np.float32(divisor)
    x = np.concatenate([floats(rng, 50, 4), np.float32(np.arange(1, 201).reshape(50, 4) * 41)])
    with np.errstate(all="ignore"):
        assert_same(run_everywhere(single_op("Div", x, divisor), {"x": x})[0], x / divisor)


@pytest.mark.parametrize("goes_on", [False, True])
def test_the_quotient_of_a_layer_is_exact_where_it_is_rounded(goes_on):
    graph, eye = Graph(), np.eye(8, dtype=np.float32)
    y = graph.op("Div", graph.op("MatMul", graph.input("x", [1, 8]), eye), np.float32(41))
    y = graph.op("Floor", graph.op("Clip", y, np.float32(0), np.float32(9)))
    model = graph.model(graph.op("MatMul", y, eye) if goes_on else y)
    whole = np.arange(8, dtype=np.float32).reshape(1, 8)
    assert_same(run(model, {"x": whole * 41}, "reference")[0], whole)


def test_a_quotient_is_exact_where_a_layer_passes_it_on_to_be_rounded():
    graph, whole = Graph(), np.arange(8, dtype=np.float32).reshape(1, 8)
    y = graph.op("Div", graph.input("x", [1, 8]), np.float32(41))
    model = graph.model(graph.op("Floor", graph.op("MatMul", y, np.eye(8, dtype=np.float32))))
    assert_same(run(model, {"x": whole * 41}, "reference")[0], whole)


def test_softplus_is_accurate_down_its_tail():
    x = np.linspace(-85, 100, 3701, dtype=np.float32)
    [y] = run_everywhere(single_op("Softplus", x), {"x": x})
    np.testing.assert_allclose(y, np.logaddexp(0, x.astype(np.float64)), rtol=1e-6)


@pytest.mark.parametrize(("op_type", "function"), [("Max", np.maximum), ("Min", np.minimum)])
@pytest.mark.parametrize("constant", [None, "a", "b"])
def test_a_nan_passes_from_either_operand(op_type, function, constant):
    values = np.float32([np.nan, -np.inf, -2, 3, np.inf])
    feeds = {"a": values.repeat(5), "b": np.tile(values, 5)}
    expected = function(*feeds.values())
    graph = Graph()
    operands = [feeds.pop(it) if it == constant else graph.input(it, [25]) for it in "ab"]
    assert_same(run_everywhere(graph.model(graph.op(op_type, *operands)), feeds)[0], expected)


@pytest.mark.parametrize(
    "op_type",
    [
        *("Abs", "Ceil", "Celu", "Clip", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid"),
        *("HardSwish", "LeakyRelu", "Log", "LogSoftmax", "Mish", "Reciprocal", "ReduceMax"),
        *("ReduceMin", "Relu", "Round", "Selu", "Sigmoid", "Sign", "Softmax", "Softplus"),
        *("Softsign", "Sqrt", "Tanh"),
    ],
)
def test_a_nan_passes_as_in_the_reference_of_onnx(op_type):
    x = np.float32([[1, np.nan, 2], [1, 3, 2]])
    model = single_op(op_type, x, opset=20)
    with np.errstate(all="ignore"):
        [expected] = ReferenceEvaluator(model).run(None, {"x": x})
    assert_same(np.isnan(run(model, {"x": x}, "reference")[0]), np.isnan(expected))


HALF = Fraction(1, 2)
PLACES = {
    "half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF,
    "pytorch_half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF if m > 1 else 0,
    "tf_half_pixel_for_nn": lambda i, n, m: (i + HALF) * n / m,
    "align_corners": lambda i, n, m: Fraction(i * (n - 1), max(m - 1, 1)),
    "asymmetric": lambda i, n, m: Fraction(i * n, m),
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", PLACES)
def test_a_nearest_resize_takes_the_pixel_of_exact_fractions(coordinates, rounding):
    graph, sizes = Graph(opset=11), [1, 9, 19, 22, 32, 46]
    x, empty = graph.input("x", ["n"]), np.float32([])
    modes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    outputs = [graph.op("Resize", x, empty, empty, np.int64([m]), **modes) for m in sizes]
    session = qkit.Session(graph.model(*outputs), "reference")
    for n in range(1, 30):
        for m, y in zip(sizes, session.run(None, {"x": np.float32(range(n))}), strict=True):
            pixels = [ROUNDINGS[rounding](PLACES[coordinates](i, n, m)) for i in range(m)]
            assert y.tolist() == np.clip(pixels, 0, n - 1).tolist(), (n, m)


@pytest.mark.parametrize("policy", ["stretch", "not_larger"])
def test_a_nearest_resize_of_a_fixed_size_is_exact_on_every_target(policy):
    x = np.float32(range(14))
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model = single_op(
        "Resize", x, "", "", np.int64([32]), opset=18, keep_aspect_ratio_policy=policy, **modes
    )
    assert_same(run_everywhere(model, {"x": x})[0], np.float32(np.arange(32) * 14 // 32))


@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize("op_type", ["Gemm", "Conv"])
@pytest.mark.parametrize("bias_scale", [None, 0.01])
def test_a_bias_between_two_units_keeps_its_value(rng, op_type, is_rounded, bias_scale):
    graph, unit, quarter = Graph(), codes(1, 0, np.int8), codes(0.25, 0, np.int8)
    image = [3, 3] if op_type == "Conv" else []
    x = graph.dequantize(graph.quantize(graph.input("x", [5, 4, *image]), unit), unit)
    weights = graph.dequantize(rng.integers(-1, 2, [4, 4, *image], np.int8), quarter)
    bias = np.float32([0.1, -0.11, 0.37, 0.12])
    if bias_scale:
        bias = graph.dequantize(np.int32([10, -11, 37, 12]), codes(bias_scale, 0, np.int32))
    y = graph.op(op_type, x, weights, bias)
    if is_rounded:
        y = graph.dequantize(graph.quantize(y, codes(0.07, 128)), codes(0.07, 128))
    model, feeds = graph.model(y), {"x": np.float32(rng.integers(0, 2, [5, 4, *image]))}
    assert_close(run_everywhere(model, feeds)[0], run_onnxruntime(model, feeds)[0])
    assert qkit.load(model).int8_share == 1
