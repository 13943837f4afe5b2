"""The figures of a comparison, against NumPy's."""

import numpy as np
import pytest

import qkit
from support.checks import PLAIN, output_sqnr, run, run_onnxruntime, sqnr
from support.graphs import Graph, classifier, floats, single_op, unlike_channels


@pytest.fixture(scope="module")
def proto():
    return classifier(np.random.default_rng(1))


@pytest.fixture(scope="module")
def samples():
    return floats(np.random.default_rng(2), 16, 3, 8, 8)


@pytest.fixture(scope="module")
def quantized(proto, samples):
    return qkit.quantize(proto, samples[:4], **PLAIN)


@pytest.fixture(scope="module")
def report(proto, quantized, samples):
    return qkit.compare(proto, quantized, samples)


def assert_describes(deviation, actual, expected):
    errors = np.abs(actual.astype(np.float64) - expected)
    assert deviation.sqnr == pytest.approx(sqnr(actual, expected), abs=0.01)
    figures = deviation.least, deviation.mean, deviation.largest
    assert figures == pytest.approx((errors.min(), errors.mean(), errors.max()), abs=1e-5)
    channel = ..., deviation.worst_channel
    wanted = sqnr(actual[channel], expected[channel])
    assert deviation.worst_channel_sqnr == pytest.approx(wanted, abs=0.01)


def test_outputs(report, proto, quantized, samples):
    assert (report.samples, list(report.outputs)) == (16, ["logits"])
    [actual], [expected] = run(quantized, {"x": samples}), run_onnxruntime(proto, {"x": samples})
    assert_describes(report.outputs["logits"], actual, expected)


def test_total_error_and_clipping(report, proto, quantized, samples):
    actual, expected = (qkit.trace(model, {"x": samples})["r2"] for model in (quantized, proto))
    [layer] = [layer for layer in report.layers if layer.tensor == "r2"]
    assert_describes(layer.total, actual, expected)

    calibrated = expected[:4].max()
    assert layer.clip_range == pytest.approx((0, calibrated), rel=1e-4)
    assert layer.clipped == pytest.approx(np.mean(expected > calibrated), abs=2 / expected.size)
    assert sum(layer.histogram) == expected.size


def test_own_error_leaves_out_what_is_inherited(proto, samples):
    quantized = qkit.quantize(proto, samples, include="conv1", **PLAIN)
    last = qkit.compare(proto, quantized, samples).layers[-1]
    assert last.own.sqnr > 100 > last.total.sqnr


def test_layers_say_how_they_run(proto, samples):
    report = qkit.compare(proto, qkit.quantize(proto, samples, exclude="conv2"), samples)
    first, second, linear = (layer for layer in report.layers if layer.multiplies)
    assert [first.multiplies, second.multiplies, linear.multiplies] == [13_824, 36_864, 40]
    assert [first.precision, second.precision, linear.precision] == ["int8", "float", "int8"]
    assert (first.reason, second.headroom) == ("", None)
    assert "exclude" in second.reason
    assert first.kernel
    assert first.seconds > 0
    # Its 27 products are each at most 255 * 127, and the bias is small.
    assert 30 - np.log2(27 * 255 * 127) < first.headroom < 31 - np.log2(127 * 127)


def test_a_model_equals_itself(proto, samples):
    report = qkit.compare(proto, proto, samples)
    assert (report.outputs["logits"].sqnr, report.outputs["logits"].largest) == (np.inf, 0)
    assert "Worst layers" not in str(report)


def test_a_handwritten_nchw_layer_has_no_headroom(tmp_path):
    path = tmp_path / "nchw.mlir"
    path.write_text("""
        !x = tensor<1x1x1x64x!quant.uniform<u8:f32, 0.5>>
        !w = tensor<2x1x1x1x!quant.uniform<i8:f32, 0.5>>
        !y = tensor<1x2x1x64xf32>
        func.func @main(%x: !x) -> tensor<1x128xf32> {
          %w = qkit.constant dense<1> : tensor<2x1x1x1xi8> as !w
          %b = qkit.constant dense<0> : tensor<2xi32>
          %y = qkit.conv %x, %w, %b {layout = #qkit.layout<nchw>} : (!x, !w, tensor<2xi32>) -> !y
          %row = qkit.reshape %y {shape = array<i64: 1, 128>} : (!y) -> tensor<1x128xf32>
          %z = qkit.sigmoid %row : tensor<1x128xf32>
          return %z : tensor<1x128xf32>
        }
    """)
    (layer,) = qkit.compare(path, path, np.ones((1, 1, 1, 64), np.uint8)).layers
    assert (layer.ops, layer.headroom) == ("conv+sigmoid", None)


def test_a_lost_channel_is_named(rng):
    proto, samples = unlike_channels("Relu"), floats(rng, 16, 2, 4, 4)
    report = qkit.compare(proto, qkit.quantize(proto, samples, **PLAIN), samples)
    assert "wide: channel 1 is at 0.0 dB" in str(report).partition("Lost channels:")[2]


def test_unlike_models_are_refused(proto, samples):
    with pytest.raises(qkit.Error, match=r"inputs|outputs"):
        qkit.compare(proto, single_op("Relu", samples), samples)


def test_no_samples(proto, quantized):
    with pytest.raises(qkit.Error, match="no samples"):
        qkit.compare(proto, quantized, [])


def test_causal_attention_may_mask_with_infinities(rng):
    graph = Graph()
    x = graph.input("x", ["N", 6, 8])
    queries, keys = (graph.op("MatMul", x, floats(rng, 8, 8) / 4) for _ in range(2))
    scores = graph.op("MatMul", queries, graph.op("Transpose", keys, perm=[0, 2, 1]))
    mask = graph.op("Trilu", np.full((6, 6), -np.inf, np.float32), np.array(1))
    weights = graph.op("Softmax", graph.op("Add", scores, mask))
    proto, samples = graph.model(graph.op("MatMul", weights, x)), floats(rng, 32, 6, 8)
    quantized = qkit.quantize(proto, samples)
    (output,) = qkit.compare(proto, quantized, samples).outputs.values()
    assert output.sqnr == pytest.approx(output_sqnr(quantized, proto, samples), abs=0.01)
    assert output.sqnr > 25
