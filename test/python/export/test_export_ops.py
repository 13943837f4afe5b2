"""The ONNX form of each op, as ONNX Runtime computes it."""

import numpy as np
import onnx
import pytest

import qkit
from support.binary_graphs import binary_classifier, sign_then_dense
from support.checks import PLAIN, assert_close, assert_same, run, run_onnxruntime, sqnr
from support.exports import count_ops, export, run_optimized
from support.graphs import (
    Graph,
    classifier,
    codes,
    floats,
    gains,
    integers,
    random_convolution,
    random_pool,
    single_op,
)
from support.layer_texts import layer_text
from support.random_networks import RandomNetwork


def assert_like_the_source(source, feeds, folder):
    """Returns the export of a float model. qkit runs neither of the two."""
    path = export(qkit.load(source), folder)
    results = run_onnxruntime(path, feeds), run_onnxruntime(source, feeds)
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)
    return path


@pytest.mark.parametrize("case", range(12))
def test_float_networks(rng, tmp_path, case):
    network = RandomNetwork(rng)
    assert_like_the_source(network.model, {"x": network.samples}, tmp_path)


@pytest.mark.parametrize("case", range(12))
def test_quantized_networks(rng, tmp_path, case):
    network = RandomNetwork(rng)
    options = [{}, {"per_channel": False}, {"power_of_two": True}][case % 3]
    feeds = {"x": network.samples}
    statistics = qkit.calibrate(network.model, feeds)
    for profile, promote in ("default", True), ("tensorrt", False):
        model = qkit.quantize(network.model, statistics, clip="minmax", promote=promote, **options)
        expected = run(model, feeds, "reference")
        path = export(model, tmp_path, profile=profile)
        # ONNX Runtime's fused product of two signed activations may saturate.
        is_exact = profile == "default" or "MatMul" not in count_ops(path)
        outputs = run_optimized(path, feeds)[0] if is_exact else run_onnxruntime(path, feeds)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert actual.shape == wanted.shape
            assert sqnr(actual, wanted) > 25


@pytest.mark.parametrize("case", range(8))
def test_convolutions(rng, tmp_path, case):
    shape, weights, attributes = random_convolution(rng)
    x = floats(rng, *shape)
    source = single_op("Conv", x, floats(rng, *weights), floats(rng, weights[0]), **attributes)
    assert set(count_ops(assert_like_the_source(source, {"x": x}, tmp_path))) == {"Conv"}


@pytest.mark.parametrize("case", range(12))
def test_pools(rng, tmp_path, case):
    shape, attributes = random_pool(rng)
    x = floats(rng, *shape)
    if case % 3:
        attributes["count_include_pad"] = case % 2
    source = single_op("AveragePool" if case % 3 else "MaxPool", x, opset=22, **attributes)
    assert_like_the_source(source, {"x": x}, tmp_path)


def test_ceil_mode_that_drops_a_window_along_one_axis(rng, tmp_path):
    x = floats(rng, 1, 2, 5, 4)
    window = {"kernel_shape": [2, 1], "strides": [2, 2], "ceil_mode": 1}
    assert_like_the_source(single_op("MaxPool", x, opset=22, **window), {"x": x}, tmp_path)


@pytest.mark.parametrize("image", [(7, 8), ("H", "W")])
@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_auto_pad(rng, tmp_path, image, auto_pad, stride):
    graph = Graph()
    window = {"auto_pad": auto_pad, "strides": [stride] * 2}
    y = graph.op("Conv", graph.input("x", ["N", 2, *image]), floats(rng, 3, 2, 4, 3), **window)
    assert_like_the_source(graph.model(y), {"x": floats(rng, 2, 2, 7, 8)}, tmp_path)


@pytest.mark.parametrize("shape", [[0, -1], [0, 0, -1], [-1, 5], [0, 1, 4, 15], [0, 5, 3, 4]])
def test_reshapes_of_an_image(rng, tmp_path, shape):
    graph = Graph()
    y = graph.op("Conv", graph.input("x", ["N", 2, 3, 5]), floats(rng, 4, 2, 1, 1))
    source = graph.model(graph.op("Softmax", graph.op("Reshape", y, np.int64(shape)), axis=1))
    path = assert_like_the_source(source, {"x": floats(rng, 2, 2, 3, 5)}, tmp_path)
    assert count_ops(path) == {"Conv": 1, "Reshape": 1, "Softmax": 1}


def test_a_gate_and_a_softmax_over_channels_need_no_transpose(rng, tmp_path):
    graph = Graph()
    y = graph.op("Conv", graph.input("x", ["N", 1, 3, 5]), floats(rng, 4, 1, 1, 1))
    gate = graph.op("Conv", graph.op("GlobalAveragePool", y), floats(rng, 4, 4, 1, 1))
    y = graph.op("Softmax", graph.op("Mul", graph.op("Sigmoid", gate), y), axis=1)
    path = assert_like_the_source(graph.model(y), {"x": floats(rng, 2, 1, 3, 5)}, tmp_path)
    assert not {"Transpose", "Reshape"} & set(count_ops(path))


def test_channels_last_inputs_and_outputs(rng, tmp_path):
    graph = Graph()
    y = graph.op("Transpose", graph.input("x", ["N", 5, 6, 3]), perm=[0, 3, 1, 2])
    y = graph.op("Conv", graph.op("Conv", y, floats(rng, 4, 3, 2, 2)), floats(rng, 2, 4, 1, 1))
    source = graph.model(graph.op("Transpose", y, perm=[0, 2, 3, 1]))
    path = assert_like_the_source(source, {"x": floats(rng, 2, 5, 6, 3)}, tmp_path)
    assert count_ops(path) == {"Transpose": 2, "Conv": 2}


def test_binary_networks_before_packing(rng, tmp_path):
    assert_like_the_source(binary_classifier(rng), {"x": floats(rng, 3, 3, 8, 8)}, tmp_path)
    assert_like_the_source(sign_then_dense(rng), {"x": floats(rng, 3, 16).round()}, tmp_path)


@pytest.mark.parametrize("comparison", ["Greater", "GreaterOrEqual"])
def test_a_step_at_its_threshold(tmp_path, comparison):
    graph = Graph()
    condition = graph.op(comparison, graph.input("x", [3]), np.float32(1))
    source = graph.model(graph.op("Where", condition, np.float32(5), np.float32(-2)))
    assert_like_the_source(source, {"x": np.float32([0, 1, 2])}, tmp_path)


def test_limits_by_channel(rng, tmp_path):
    graph = Graph()
    y = graph.input("x", ["N", 3, 8, 8])
    for _ in range(3):
        y = graph.op("Conv", y, floats(rng, 3, 3, 3, 3) * gains(1, 0.1, 3), floats(rng, 3))
        y = graph.op("Clip", y, np.float32(0), np.float32(6))
    feeds = {"x": floats(rng, 16, 3, 8, 8)}
    model = qkit.quantize(graph.model(y), feeds, per_channel=False)
    path = export(model, tmp_path)
    assert count_ops(path)["Min"]
    assert sqnr(run_optimized(path, feeds)[0][0], run(model, feeds, "reference")[0]) > 50


def test_products_of_a_batch_of_matrices(rng, tmp_path):
    graph = Graph()
    y = graph.op("MatMul", graph.input("x", ["N", 3, 8]), floats(rng, 8, 6))
    y = graph.op("MatMul", graph.op("Add", y, floats(rng, 6)), floats(rng, 6, 4))
    feeds = {"x": floats(rng, 8, 3, 8)}
    model = qkit.quantize(graph.model(y), feeds)
    (actual,), kernels = run_optimized(export(model, tmp_path), feeds)
    assert not kernels["MatMul"]
    assert sqnr(actual, run(model, feeds, "reference")[0]) > 50


@pytest.mark.parametrize(
    ("options", "opset"),
    [
        ({"activation_bits": 16}, 21),
        ({"weight_bits": 16}, 21),
        ({"activation_bits": 16, "weight_bits": 16}, 21),
        ({"exclude": "conv2"}, 13),
    ],
)
def test_other_precisions(rng, tmp_path, options, opset):
    feeds = {"x": floats(rng, 8, 3, 8, 8)}
    model = qkit.quantize(classifier(rng), feeds, **PLAIN, **options)
    path = export(model, tmp_path)
    assert onnx.load(path).opset_import[0].version == opset
    assert sqnr(run_optimized(path, feeds)[0][0], run(model, feeds, "reference")[0]) > 60


@pytest.mark.parametrize(("op", "rows"), [("matmul", [4]), ("matmul", [4, 3]), ("conv", [4, 3, 5])])
def test_a_bias_of_more_than_32_bits(rng, tmp_path, load_mlir, op, rows):
    x, matrix = integers(rng, np.int16, *rows, 8), rng.integers(-9999, 9999, (8, 2), np.int16)
    weights = matrix.T.reshape(2, 1, 1, 8) if op == "conv" else matrix
    bias, unit = np.int64([2**33, -(2**34)]), codes(2**-15, 0, np.int16)
    result = codes(2**-10, 0, np.int16)
    model = load_mlir(layer_text(op, x, unit, weights, unit, bias, (*rows, 2), result))
    (actual,), _ = run_optimized(export(model, tmp_path), {"x": x})
    assert actual.dtype == np.int16
    np.testing.assert_allclose(actual, (x.astype(np.int64) @ matrix + bias) / 2**20, atol=0.51)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integer_inputs_and_outputs(rng, tmp_path, dtype):
    graph, x = Graph(), integers(rng, dtype, 2, 3, 5, 5)
    operands = [graph.input("x", x.shape, dtype), *codes(1 / 16, 7, dtype)]
    operands += [rng.integers(-60, 60, (4, 3, 2, 2), np.int8), *codes(1 / 64, 0, np.int8)]
    y = graph.op("QLinearConv", *operands, *codes(1 / 4, 20, dtype))
    # The second reader gives the same codes another meaning.
    source = graph.model(y, graph.dequantize(y, codes(3, 9, dtype)))
    outputs = run_onnxruntime(export(qkit.load(source), tmp_path), {"x": x})
    for actual, expected in zip(outputs, run(source, {"x": x}, "reference"), strict=True):
        assert_same(actual, expected)


def test_a_range_narrower_than_its_integer(tmp_path, load_mlir):
    narrow = "tensor<3x!quant.uniform<i8<-7:7>:f32, 0.5>>"
    model = load_mlir(f"""
        func.func @main(%x: tensor<3xf32> {{qkit.name = "x"}}) -> tensor<3xf32> {{
          %codes = qkit.quantize %x : tensor<3xf32> to {narrow}
          %y = qkit.dequantize %codes : {narrow} to tensor<3xf32>
          return %y : tensor<3xf32>
        }}""")
    (actual,) = run_onnxruntime(export(model, tmp_path), {"x": np.float32([-9, 1, 9])})
    assert_same(actual, np.float32([-3.5, 1, 3.5]))
