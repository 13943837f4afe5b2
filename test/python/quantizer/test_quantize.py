"""Quantizing float models: the options, and the ranges that break naive quantizers."""

import numpy as np
import pytest

import qkit
from support.checks import (
    PLAIN,
    assert_same,
    output_sqnr,
    run,
    run_everywhere,
    run_onnxruntime,
    sqnr,
)
from support.graphs import Graph, classifier, floats, single_op, unlike_channels

# The multiplies of each layer of `classifier`.
CONV1, CONV2, LINEAR = 64 * 8 * 27, 64 * 8 * 72, 8 * 5


@pytest.fixture
def proto(rng):
    return classifier(rng)


@pytest.fixture
def samples(rng):
    return floats(rng, 16, 3, 8, 8)


def test_the_result_is_close_and_the_source_unchanged(proto, samples):
    model = qkit.load(proto)
    before = str(model)
    quantized = qkit.quantize(model, samples)

    assert (model.int8_share, quantized.int8_share) == (0, 1)
    assert str(model) == before
    assert qkit.Session(quantized).get_inputs() == qkit.Session(model).get_inputs()
    assert qkit.Session(quantized).get_outputs() == qkit.Session(model).get_outputs()
    [actual] = run_everywhere(quantized, {"x": samples})
    assert sqnr(actual, run_onnxruntime(proto, {"x": samples})[0]) > 30


@pytest.mark.parametrize(
    ("exclude", "float_multiplies"),
    [
        ("conv1", CONV1),
        (["c2"], CONV2),
        (["Gemm"], LINEAR),
        (["conv?"], CONV1 + CONV2),
        (iter(["linear", "*v1"]), CONV1 + LINEAR),
        ("*", CONV1 + CONV2 + LINEAR),
    ],
)
def test_exclude(proto, samples, exclude, float_multiplies):
    model = qkit.quantize(proto, samples, exclude=exclude)
    assert model.int8_share == pytest.approx(1 - float_multiplies / (CONV1 + CONV2 + LINEAR))
    [actual] = run_everywhere(model, {"x": samples})
    assert sqnr(actual, run_onnxruntime(proto, {"x": samples})[0]) > 30


@pytest.mark.parametrize(
    ("options", "int8_multiplies"),
    [
        ({"include": "conv2"}, CONV2),
        ({"include": ["c1", "Gemm"]}, CONV1 + LINEAR),
        ({"include": "Conv", "exclude": "conv1"}, CONV2),
    ],
)
def test_include(proto, samples, options, int8_multiplies):
    model = qkit.quantize(proto, samples, **options)
    assert model.int8_share == pytest.approx(int8_multiplies / (CONV1 + CONV2 + LINEAR))
    assert output_sqnr(model, proto, samples) > 30


def test_an_unnamed_node_is_excluded_by_its_made_up_name(proto, samples):
    proto.graph.node[2].name = ""
    model = qkit.quantize(proto, samples, exclude="Conv_2")
    assert model.int8_share == pytest.approx(1 - CONV2 / (CONV1 + CONV2 + LINEAR))


@pytest.mark.parametrize("option", ["include", "exclude"])
@pytest.mark.parametrize(
    ("patterns", "message"),
    [(["conv1", "conv3"], "conv3"), ([3], "strings, but got 3"), (None, "strings, but got None")],
)
def test_a_wrong_pattern(proto, samples, option, patterns, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.quantize(proto, samples, **{option: patterns})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation_bits": 4}, "activation_bits must be one of 8, 16, but is 4"),
        ({"activation_bits": "8"}, "activation_bits must be one of"),
        ({"weight_bits": 8.0}, "weight_bits must be one of"),
        ({"weight_bits": 10**5000}, "weight_bits .* but is a huge int"),
        ({"clip": "median"}, "clip must be one of 'auto', .* but is 'median'"),
        ({"clip": np.zeros(2)}, "clip must be one of"),
        ({"equalize": "no"}, "equalize must be True or False"),
        ({"power_of_two": None}, "power_of_two must be True or False"),
        ({"exclude": "\ud800"}, "exclude must be valid Unicode"),
        ({"include": np.array(3)}, "include takes strings"),
        ({"min_sqnr": "30"}, "min_sqnr must be a finite number"),
        ({"min_sqnr": np.nan}, "min_sqnr must be a finite number"),
        ({"min_sqnr": 10**400}, "min_sqnr must be a finite number"),
        ({"metric": len}, "metric and max_drop go together"),
        ({"max_drop": 1}, "metric and max_drop go together"),
        ({"metric": "top1", "max_drop": 1}, "metric must be a function"),
        ({"metric": len, "max_drop": -1}, "max_drop must be zero or more"),
    ],
)
def test_a_wrong_option_is_refused_before_the_data_is_read(proto, samples, options, message):
    stream = iter(samples)
    with pytest.raises(qkit.Error, match=message):
        qkit.quantize(proto, stream, **options)
    assert len(list(stream)) == len(samples)


def test_only_a_scale_for_each_channel_keeps_small_weights():
    # The large weight meets only zeros, so it widens no range but that of the weights.
    samples = np.float32([[0, 0], [0, 500], [0, 1000]])
    model = single_op("MatMul", samples, np.float32([[1000, 0], [0, 0.001]]))
    [fine] = run(qkit.quantize(model, samples, **PLAIN), {"x": samples})
    [coarse] = run(qkit.quantize(model, samples, per_channel=False, **PLAIN), {"x": samples})
    np.testing.assert_allclose(fine[:, 1], [0, 0.5, 1], atol=0.01)
    assert coarse[:, 1].tolist() == [0, 0, 0]


@pytest.mark.parametrize("per_channel", [True, False])
def test_a_bias_too_large_for_the_weights_scale(rng, per_channel):
    samples = rng.uniform(0, 255, (4, 3, 5, 5)).astype(np.float32)
    biases = np.float32([5, -4.5])
    model = single_op("Conv", samples, np.full((2, 3, 3, 3), 1e-7, np.float32), biases)
    quantized = qkit.quantize(model, samples, per_channel=per_channel)

    assert quantized.int8_share == 1
    [y] = run_everywhere(quantized, {"x": samples})
    assert np.abs(y - biases[:, None, None]).max() <= 9.5 / 255


def test_a_filter_of_zeros_keeps_its_bias(rng):
    samples, weights = floats(rng, 4, 3, 5, 5), floats(rng, 2, 3, 1, 1)
    weights[1] = 0
    model = single_op("Conv", samples, weights, np.float32([0, 1.5]))
    [y] = run_everywhere(qkit.quantize(model, samples), {"x": samples})
    assert np.abs(y[:, 1] - 1.5).max() <= np.ptp(y) / 255


def test_an_activation_that_is_always_zero(rng):
    samples = np.abs(floats(rng, 4, 2, 3, 3))
    graph = Graph()
    negative = graph.op("Conv", graph.input("x", samples.shape), -np.ones((2, 2, 1, 1), np.float32))
    biases = np.float32([0.25, -2])
    model = graph.model(
        graph.op("Conv", graph.op("Relu", negative), floats(rng, 2, 2, 1, 1), biases)
    )
    [y] = run_everywhere(qkit.quantize(model, samples), {"x": samples})
    assert np.abs(y - biases[:, None, None]).max() <= 2.25 / 255


def test_a_concat_of_boxes_and_scores_keeps_the_scores(rng):
    graph = Graph()
    x = graph.input("x", ["N", 2, 4, 4])
    boxes = graph.op("Conv", x, np.float32([640, 0]).reshape(1, 2, 1, 1))
    logits = graph.op("Conv", x, np.float32([0, 8]).reshape(1, 2, 1, 1), np.float32([-4]))
    proto = graph.model(graph.op("Concat", boxes, graph.op("Sigmoid", logits), axis=1))
    samples = rng.random((16, 2, 4, 4), np.float32)
    samples[0, :, 0, 0] = 0.5, (np.log(9) + 4) / 8

    [y] = run_everywhere(qkit.quantize(proto, samples), {"x": samples})
    assert y[0, 0, 0, 0] == pytest.approx(320, abs=3)
    assert y[0, 1, 0, 0] == pytest.approx(0.9, abs=0.02)


def channel_sqnrs(quantized, proto, samples):
    [actual], [expected] = run(quantized, {"x": samples}), run_onnxruntime(proto, {"x": samples})
    return [sqnr(actual[:, channel], expected[:, channel]) for channel in range(actual.shape[1])]


@pytest.mark.parametrize("per_channel", [True, False])
def test_channels_far_apart_survive_a_relu(rng, per_channel):
    proto, samples = unlike_channels("Relu"), floats(rng, 16, 2, 4, 4)
    quantized = qkit.quantize(proto, samples, per_channel=per_channel)
    assert quantized.int8_share == 1
    assert min(channel_sqnrs(quantized, proto, samples)) > 25


def test_channels_far_apart_survive_a_silu_or_are_reported(rng):
    proto, samples = unlike_channels("SiLU"), floats(rng, 16, 2, 4, 4)
    quantized = qkit.quantize(proto, samples)
    lost = str(qkit.compare(proto, quantized, samples)).partition("Lost channels:")[2]
    is_named = "wide: channel 1" in lost or "spread_out: channel 1" in lost
    assert min(channel_sqnrs(quantized, proto, samples)) > 15 or is_named


def test_a_node_that_becomes_several_ops_gives_each_its_own_range(rng):
    feeds = {"x": floats(rng, 6, 8), "c": floats(rng, 6, 4) / 1000}
    graph = Graph()
    x, c = graph.input("x", ["N", 8]), graph.input("c", ["N", 4])
    model = graph.model(graph.op("Gemm", x, floats(rng, 8, 4), c, alpha=0.001, beta=0.5))
    [actual] = run_everywhere(qkit.quantize(model, feeds), feeds)
    assert sqnr(actual, run_onnxruntime(model, feeds)[0]) > 25


def test_no_one_shape_is_assumed(rng):
    proto = classifier(rng, ("N", 3, "H", "W"))
    batches = [floats(rng, 4, 3, 32, 32), floats(rng, 1, 3, 48, 40)]
    session = qkit.Session(qkit.quantize(proto, batches))
    for shape in [(1, 3, 48, 40), (3, 3, 32, 32), (17, 3, 40, 36)]:
        feeds = {"x": floats(rng, *shape)}
        assert sqnr(session.run(None, feeds)[0], run_onnxruntime(proto, feeds)[0]) > 25


@pytest.mark.parametrize("quantized", [False, True])
def test_neither_the_batch_nor_the_threads_change_a_bit(proto, samples, quantized):
    model = qkit.quantize(proto, samples) if quantized else qkit.load(proto)
    [alone] = run(model, {"x": samples[5:6]}, threads=1)
    [together] = run(model, {"x": samples[:7]}, threads=8)
    assert_same(together[5:6], alone)


def test_paths_that_part_and_meet_are_promoted_once(rng):
    graph = Graph()
    rolled = x = graph.input("x", ["N", 8])
    for _ in range(40):
        parts = [graph.op("Slice", rolled, [a], [b], [1]) for a, b in [(3, 8), (0, 3)]]
        rolled = graph.op("Concat", *parts, axis=1)
    outputs = [graph.op("MatMul", y, floats(rng, 8, 8)) for y in (x, rolled)]
    model = qkit.quantize(graph.model(*outputs), floats(rng, 8, 8), activation_bits=16)
    assert str(model).count('qkit.reason = "activation_bits is 16"') == 2
