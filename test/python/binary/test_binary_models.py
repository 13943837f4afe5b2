"""Whole networks with binary layers, from `quantize` to the file and the report."""

import numpy as np
import pytest

import qkit
from support.binary_graphs import (
    BELOW,
    batch_norm,
    binarize,
    binary_classifier,
    ops,
    precisions,
    sign_then_dense,
    signs,
)
from support.checks import (
    assert_close,
    assert_same,
    run,
    run_everywhere,
    run_onnxruntime,
    saved_bytes,
    sqnr,
)
from support.graphs import FASHION_RESNET, Graph, floats

f32 = np.float32
BINARY_LAYERS = dict.fromkeys(["conv1", "conv2", "dense"], "binary")
each_levels = pytest.mark.parametrize("levels", BELOW)


def packed_like_onnxruntime(proto, x):
    """Returns the model, having checked that all its layers are packed and its results right."""
    packed = qkit.quantize(proto)
    assert packed.binary_share == 1
    outputs = run_everywhere(packed, {"x": x})
    for actual, expected in zip(outputs, run_onnxruntime(proto, {"x": x}), strict=True):
        assert_close(actual, expected)
    return packed


def floats_between_binary_layers(model):
    steps = model._handle.steps()
    first, *_, last = [index for index, step in enumerate(steps) if step.op.startswith("binary_")]
    return [step.op for step in steps[first:last] if step.dtype == "float32"]


def conv(graph, rng, x, inputs, outputs):
    return graph.op("Conv", x, signs(rng, outputs, inputs, 3, 3), pads=[1] * 4)


def mixed_gains(rng, count):
    return f32([-1, 0, 0, 1, *floats(rng, count - 4)])


def max_pool(graph, x):
    return graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


@each_levels
@pytest.mark.parametrize("pool", [None, "sums", "normalized", "bits"])
def test_batch_norm_and_a_pool_between_binary_layers(rng, levels, pool):
    graph = Graph()
    y = conv(graph, rng, binarize(graph, graph.input("x", ["N", 9, 7, 6]), levels), 9, 21)
    y = batch_norm(graph, rng, max_pool(graph, y) if pool == "sums" else y, mixed_gains(rng, 21))
    y = binarize(graph, max_pool(graph, y) if pool == "normalized" else y, levels)
    y = conv(graph, rng, max_pool(graph, y) if pool == "bits" else y, 21, 5)
    packed = packed_like_onnxruntime(graph.model(y), floats(rng, 3, 9, 7, 6))
    if pool is None:
        assert floats_between_binary_layers(packed) == []


@each_levels
@pytest.mark.parametrize("channels", [16, 13])
def test_a_flatten_between_binary_layers(rng, levels, channels):
    graph = Graph()
    y = conv(graph, rng, binarize(graph, graph.input("x", ["N", 8, 3, 2]), levels), 8, channels)
    y = binarize(graph, batch_norm(graph, rng, y, mixed_gains(rng, channels)), levels)
    y = graph.op("Gemm", graph.op("Flatten", y), signs(rng, 7, channels * 6), transB=1)
    packed = packed_like_onnxruntime(graph.model(y), floats(rng, 3, 8, 3, 2))
    if channels % 8 == 0:
        assert floats_between_binary_layers(packed) == []


def test_bits_flow_between_int8_layers(rng):
    graph, x = Graph(), floats(rng, 8, 3, 5, 5)
    y = graph.op("Conv", graph.input("x", x.shape), floats(rng, 10, 3, 3, 3))
    for _ in range(3):
        y = batch_norm(graph, rng, conv(graph, rng, binarize(graph, y), 10, 10), floats(rng, 10))
    small = qkit.quantize(graph.model(graph.op("Conv", y, floats(rng, 2, 10, 1, 1))), x)
    assert list(precisions(small).values()) == ["int8", "binary", "binary", "binary", "int8"]
    assert floats_between_binary_layers(small) == []
    assert np.ptp(run_everywhere(small, {"x": x})[0]) > 0


def test_a_negative_gain_flips_the_test_and_a_zero_gain_fixes_the_bit():
    x = f32([[1, 1, 1], [1, 1, -1], [1, -1, -1], [-1, -1, -1]])  # Their sums are 3, 1, -1 and -3.
    graph = Graph()
    y = graph.op("MatMul", binarize(graph, graph.input("x", x.shape)), np.ones((3, 4), f32))
    gains, offsets = f32([1, -1, 0, 0]), f32([0, 0, 1, -1])
    y = graph.op("BatchNormalization", y, gains, offsets, np.full(4, 2, f32), np.ones(4, f32))
    y = graph.op("MatMul", binarize(graph, y), np.ones((4, 1), f32))
    packed = packed_like_onnxruntime(graph.model(y), x)
    assert floats_between_binary_layers(packed) == []
    tensors = qkit.trace(packed, {"x": x}).values()
    bits = [array for array in tensors if array.dtype == np.uint8][-1]
    assert bits.tolist() == [[1, 0, 1, 0], [0, 1, 1, 0], [0, 1, 1, 0], [0, 1, 1, 0]]


@each_levels
def test_residuals(rng, levels):
    graph = Graph()
    y = graph.input("x", ["N", 12, 5, 5])
    for _ in range(3):
        branch = conv(graph, rng, binarize(graph, y, levels), 12, 12)
        y = graph.op("Add", y, batch_norm(graph, rng, branch, mixed_gains(rng, 12)))
    packed_like_onnxruntime(graph.model(y), floats(rng, 2, 12, 5, 5))


def test_shared_bits_and_sums_that_are_outputs_too(rng):
    graph = Graph()
    bits = binarize(graph, graph.input("x", ["N", 10, 4, 4]))
    sums = conv(graph, rng, bits, 10, 6)
    deep = binarize(graph, batch_norm(graph, rng, sums, mixed_gains(rng, 6)))
    beside = graph.op("Conv", bits, signs(rng, 3, 10, 1, 1), strides=[2, 2])
    proto = graph.model(bits, sums, conv(graph, rng, deep, 6, 4), beside)
    packed_like_onnxruntime(proto, floats(rng, 2, 10, 4, 4))


@pytest.mark.parametrize(("terms", "precision"), [(15, "binary"), (16, "float")])
def test_a_sign_is_packed_where_no_sum_is_zero(rng, terms, precision):
    graph, x = Graph(), floats(rng, 50, terms)
    y = graph.op("MatMul", binarize(graph, graph.input("x", x.shape)), signs(rng, terms, 9))
    proto = graph.model(graph.op("MatMul", graph.op("Sign", y), signs(rng, 9, 3), name="second"))
    packed = qkit.quantize(proto)
    assert precisions(packed)["second"] == precision
    assert_close(run(packed, {"x": x})[0], run_onnxruntime(proto, {"x": x})[0])


@pytest.mark.parametrize("flaw", ["two magnitudes", "a zero weight", "uneven levels", "groups"])
def test_a_layer_that_is_not_binary_stays_as_it_is(rng, flaw):
    graph, x, groups = Graph(), floats(rng, 2, 8, 4, 4), 2 if flaw == "groups" else 1
    y = binarize(graph, conv(graph, rng, binarize(graph, graph.input("x", x.shape)), 8, 8))
    y = graph.op("Add", y, f32(0.5)) if flaw == "uneven levels" else y
    weights = signs(rng, 4, 8 // groups, 3, 3)
    weights[1, 1, 1, 1] = {"two magnitudes": 1.001, "a zero weight": 0}.get(flaw, 1)
    proto = graph.model(graph.op("Conv", y, weights, name="odd", group=groups, pads=[1] * 4))
    packed = qkit.quantize(proto)
    assert precisions(packed)["odd"] == "float"
    assert_close(run(packed, {"x": x})[0], run_onnxruntime(proto, {"x": x})[0])


def test_without_data_the_other_layers_stay_in_float(rng):
    proto, feeds = binary_classifier(rng), {"x": floats(rng, 4, 3, 8, 8)}
    packed = qkit.quantize(proto)
    assert precisions(packed) == {"first": "float", **BINARY_LAYERS, "last": "float"}
    assert repr(packed).endswith(f"{packed.binary_share:.0%} binary, 0% int8>")
    assert_close(run_everywhere(packed, feeds)[0], run_onnxruntime(proto, feeds)[0])


def test_without_data_a_float_model_is_refused():
    with pytest.raises(qkit.Error, match="nothing to quantize without calibration data"):
        qkit.quantize(FASHION_RESNET)


def test_with_data_the_other_layers_become_int8(rng, tmp_path):
    proto, x = binary_classifier(rng), floats(rng, 32, 3, 8, 8)
    small = qkit.quantize(proto, x)
    assert precisions(small) == {"first": "int8", **BINARY_LAYERS, "last": "int8"}
    assert small.binary_share + small.int8_share == pytest.approx(1)

    small.save(tmp_path / "small.qkit")
    loaded = qkit.load(tmp_path / "small.qkit")
    assert saved_bytes(loaded, tmp_path) == saved_bytes(small, tmp_path)
    assert_same(run_everywhere(loaded, {"x": x})[0], run(small, {"x": x})[0])


def test_int8_layers_around_a_binary_one_are_accurate(rng):
    """The first layer's rounding cannot flip a bit here, as its results keep away from zero."""
    graph, x = Graph(), signs(rng, 64, 9)
    y = graph.op("MatMul", graph.input("x", ["N", 9]), signs(rng, 9, 32) * f32(0.7), name="first")
    y = graph.op("MatMul", binarize(graph, y), signs(rng, 32, 24), name="middle")
    proto = graph.model(graph.op("MatMul", y, floats(rng, 24, 5), name="last"))
    small = qkit.quantize(proto, x)
    assert precisions(small) == {"first": "int8", "middle": "binary", "last": "int8"}
    assert sqnr(run_everywhere(small, {"x": x})[0], run_onnxruntime(proto, {"x": x})[0]) > 30


@pytest.mark.parametrize("has_data", [False, True])
def test_exclude(rng, has_data):
    proto, x = binary_classifier(rng), floats(rng, 4, 3, 8, 8)
    small = qkit.quantize(proto, x if has_data else None, exclude=["conv2", "first", "last"])
    in_float = dict.fromkeys(["conv2", "first", "last"], "float")
    assert precisions(small) == BINARY_LAYERS | in_float
    assert_close(run(small, {"x": x})[0], run_onnxruntime(proto, {"x": x})[0])


def test_an_exclude_that_matches_nothing_is_an_error(rng):
    with pytest.raises(qkit.Error, match="absent"):
        qkit.quantize(binary_classifier(rng), exclude="absent")


@pytest.mark.parametrize("value", [0, 2, True, 1.0, "1"])
def test_a_wrong_sign_of_zero(rng, value):
    with pytest.raises(qkit.Error, match="sign_of_zero must be 1, -1 or None"):
        qkit.quantize(sign_then_dense(rng), sign_of_zero=value)


def test_trace_gives_bits_as_bytes(rng):
    packed, feeds = qkit.quantize(binary_classifier(rng)), {"x": floats(rng, 2, 3, 8, 8)}
    tensors = qkit.trace(packed, feeds)
    assert_same(tensors["logits"], run(packed, feeds)[0])
    bits = [tensors[step.tensor] for step in packed._handle.steps() if step.op == "pack_bits"]
    assert [(array.dtype, np.unique(array).tolist()) for array in bits] == [(np.uint8, [0, 1])] * 3
    for name, expected in qkit.trace(packed, feeds, target="reference").items():
        assert_same(tensors[name], expected, name)


def test_compare_shows_binary_layers(rng, tmp_path):
    proto, x = binary_classifier(rng), floats(rng, 4, 3, 8, 8)
    packed = qkit.quantize(proto)
    report = qkit.compare(proto, packed, x)
    assert min(layer.total.sqnr for layer in report.layers) > 100
    assert "Worst layers" not in str(report)
    in_bits = sum(layer.multiplies for layer in report.layers if layer.precision == "binary")
    assert in_bits / sum(layer.multiplies for layer in report.layers) == packed.binary_share
    report.save(tmp_path / "report.html")
    assert "Binary multiplies" in (tmp_path / "report.html").read_text()


def test_the_reason_for_not_packing_is_shown(rng):
    proto, x = sign_then_dense(rng), floats(rng, 8, 16)
    report = qkit.compare(proto, qkit.quantize(proto, x), x)
    [dense] = [layer for layer in report.layers if layer.node == "dense"]
    assert "sign_of_zero" in dense.reason
    assert "Not packed:\n  dense: " in str(report)
    with pytest.raises(qkit.Error, match="sign_of_zero"):
        qkit.quantize(proto)


def test_tfc(data_folder, tmp_path):
    qkit.quantize(data_folder / "binarized" / "TFC_1W1A.onnx").save(tmp_path / "tfc.qkit")
    assert (tmp_path / "tfc.qkit").stat().st_size < 25_000
    packed = qkit.load(tmp_path / "tfc.qkit")
    assert (packed.binary_share, ops(packed).count("binary_matmul")) == (1, 4)
    assert floats_between_binary_layers(packed) == []

    with np.load(data_folder / "mnist" / "mnist_test_3000.npz") as digits:
        pictures, labels = digits["x"].reshape(-1, 1, 1, 28, 28) / f32(255), digits["y"]
    session = qkit.Session(packed, threads=1)
    guesses = [session.run(None, {"0": picture})[0].argmax() for picture in pictures]
    assert 100 * np.mean(guesses == labels) == pytest.approx(90.47, abs=0.1)
    assert run_everywhere(packed, {"0": pictures[0]})[0].argmax() == guesses[0]


def test_nothing_is_rounded_on_the_way_to_a_threshold(rng):
    graph = Graph()
    x = graph.input("x", ["N", 16])
    side = graph.op("MatMul", x, floats(rng, 16, 4), name="side")
    for _ in range(3):
        sums = graph.op("MatMul", binarize(graph, x), signs(rng, 16, 16) / 8)
        x = graph.op("Add", x, sums)
    last = graph.op("MatMul", x, floats(rng, 16, 4), name="last")
    proto, feeds = graph.model(sums, side, last), {"x": floats(rng, 300, 16)}

    small = qkit.quantize(proto, floats(rng, 100, 16))
    assert [precisions(small)[name] for name in ("side", "last")] == ["int8"] * 2
    assert_close(run(small, feeds)[0], run_onnxruntime(proto, feeds)[0])


@pytest.mark.parametrize("sign_of_zero", [None, 1])
@pytest.mark.parametrize("order", [("Sign", "Relu"), ("Relu", "Sign")])
def test_a_sign_next_to_a_relu_has_two_values(rng, order, sign_of_zero):
    graph = Graph()
    x = graph.op(order[1], graph.op(order[0], graph.input("x", ["N", 16])))
    proto = graph.model(graph.op("MatMul", x, signs(rng, 16, 8), name="dense"))
    feeds = {"x": rng.integers(-1, 2, (20, 16)).astype(f32)}

    packed = qkit.quantize(proto, sign_of_zero=sign_of_zero)
    assert precisions(packed) == {"dense": "binary"}
    np.testing.assert_array_equal(run(packed, feeds)[0], run_onnxruntime(proto, feeds)[0])


def test_sign_of_zero_changes_only_the_packed_layer(rng):
    graph, weights = Graph(), signs(rng, 16, 8)
    sign = graph.op("Sign", graph.input("x", ["N", 16]))
    layers = [graph.op("MatMul", sign, weights, name=name) for name in ("packed", "kept")]
    x = rng.integers(-1, 2, (20, 16)).astype(f32)

    model = qkit.quantize(graph.model(*layers), sign_of_zero=1, exclude="kept")
    packed, kept = run(model, {"x": x})
    np.testing.assert_array_equal(packed, np.where(x < 0, -1, 1) @ weights)
    np.testing.assert_array_equal(kept, x @ weights)
    assert not any(step.reason for step in qkit.quantize(model, sign_of_zero=1)._handle.steps())
