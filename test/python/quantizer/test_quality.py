"""The quantizer says how good its result is, and promotes no more than that needs."""

import math
import pickle

import numpy as np
import onnx
import pytest

import qkit
from qkit._cli import main
from support.checks import run, run_onnxruntime, saved_bytes, sqnr
from support.graphs import Graph, classifier, floats


def tower(rng, graph, x, depth, outputs=16):
    for _ in range(depth):
        x = graph.op("Relu", graph.op("MatMul", x, floats(rng, 32, 32) / 4))
    return graph.op("MatMul", x, floats(rng, 32, outputs) / 4)


def perceptron(rng):
    graph = Graph()
    return graph.model(tower(rng, graph, graph.input("x", ["N", 32]), 2))


def only_quality(model):
    [quality] = model.quality.values()
    return quality


def outputs_of(source, small, x):
    return run(small, {"x": x})[0], run_onnxruntime(source, {"x": x})[0]


def test_the_quality_is_near_that_on_unseen_inputs(rng):
    source = perceptron(rng)
    small = qkit.quantize(source, floats(rng, 120, 32))
    actual, expected = outputs_of(source, small, floats(rng, 500, 32))
    quality = only_quality(small)
    assert (quality.samples, quality.optimistic) == (40, False)
    assert quality.part_sqnr == quality.sqnr == pytest.approx(sqnr(actual, expected), abs=2)
    tenth = np.quantile([*map(sqnr, actual, expected)], 0.1)
    assert quality.sample_sqnr == pytest.approx(tenth, abs=2)


def test_with_few_samples_it_is_that_of_the_fitted_ones(rng):
    source, x = perceptron(rng), floats(rng, 11, 32)
    small = qkit.quantize(source, x)
    actual, expected = outputs_of(source, small, x)
    quality = only_quality(small)
    assert (quality.samples, quality.optimistic) == (11, True)
    assert quality.sqnr == pytest.approx(sqnr(actual, expected), abs=0.01)
    assert quality.sample_sqnr == pytest.approx(sorted(map(sqnr, actual, expected))[1], abs=0.01)
    assert "optimistic" in str(quality)


def test_it_is_taken_before_a_softmax_and_without_the_offset(rng):
    graph, x = Graph(), floats(rng, 8, 32)
    weights = floats(rng, 32, 10) / 20
    logits = graph.op("Gemm", graph.input("x", ["N", 32]), weights, np.full(10, 30, np.float32))
    source = graph.model(graph.op("Softmax", logits))
    small = qkit.quantize(source, x)
    logs = np.log(outputs_of(source, small, x), dtype=float)
    actual, expected = logs - logs.mean(axis=2, keepdims=True)
    assert only_quality(small).sqnr == pytest.approx(sqnr(actual, expected), abs=0.1)


def test_it_is_saved_and_printed(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    source, x = perceptron(rng), floats(rng, 30, 32)
    small = qkit.quantize(source, x)
    onnx.save(source, "m.onnx")
    np.save("x.npy", x)
    [(name, quality)] = small.quality.items()
    for command in "quantize m.onnx x.npy -o m.qkit --threads 1", "inspect m.qkit":
        assert main(command.split()) == 0
        assert f"{name}: {quality.sqnr:.1f} dB on 10 held-out samples" in capsys.readouterr().out
    (tmp_path / "m.mlir").write_text(str(small))
    for copy in qkit.load("m.qkit"), qkit.load("m.mlir"), pickle.loads(pickle.dumps(small)):
        assert copy.quality == small.quality


def test_a_model_that_was_not_measured_has_none(rng):
    source = perceptron(rng)
    partly = qkit.quantize(source, floats(rng, 30, 32), include="MatMul_0")
    assert qkit.load(source).quality == qkit.equalize(partly).quality == {}


def test_an_exact_output_has_an_infinite_one(rng, tmp_path):
    graph = Graph()
    x = graph.input("x", ["N", 32])
    small = qkit.quantize(
        graph.model(graph.op("Relu", x), tower(rng, graph, x, 0)), floats(rng, 9, 32)
    )
    (tmp_path / "m.mlir").write_text(str(small))
    exact, rounded = qkit.load(tmp_path / "m.mlir").quality.values()
    assert rounded.sqnr < exact.sqnr == math.inf


def fragile_head(rng, graph, x, offset):
    """A large bias takes the codes of a hidden layer, and the next layer takes it off again."""
    weights = floats(rng, 32, 8) / 4
    hidden = graph.op("Gemm", x, floats(rng, 32, 32) / 4, np.full(32, offset, np.float32))
    return graph.op("Gemm", graph.op("Relu", hidden), weights, -offset * weights.sum(0))


@pytest.mark.parametrize("ending", ["Identity", "Sigmoid", "Neg"])
def test_unlike_parts_of_an_output_are_judged_alone(rng, ending):
    graph = Graph()
    x = graph.input("x", ["N", 32])
    boxes = graph.op("MatMul", x, floats(rng, 32, 4) * 50)
    scores = graph.op(ending, fragile_head(rng, graph, x, 400))
    joined = graph.op("Concat", boxes, scores, axis=1)
    source = graph.model(graph.op("Neg", joined) if ending == "Neg" else joined)
    calibration, unseen = floats(rng, 100, 32), floats(rng, 200, 32)
    figures = []
    for promote in False, True:
        small = qkit.quantize(source, calibration, promote=promote)
        actual, expected = outputs_of(source, small, unseen)
        figures.append(sqnr(actual[:, 4:], expected[:, 4:]))
        assert only_quality(small).sqnr == pytest.approx(sqnr(actual, expected), abs=2)
        worst = min(figures[-1], sqnr(actual[:, :4], expected[:, :4]))
        assert only_quality(small).part_sqnr == pytest.approx(worst, abs=2)
    assert figures[0] < 17 < 20 < figures[1]


def test_promotion_is_gradual(rng):
    """Each of many heads adds a like share of the error, so any figure is within reach."""

    def measure(offset, **options):
        graph, same = Graph(), np.random.default_rng(0)
        x = graph.input("x", ["N", 32])
        source = graph.model(
            graph.op("Sum", *(fragile_head(same, graph, x, offset) for _ in range(16)))
        )
        small = qkit.quantize(source, floats(rng, 120, 32), **options)
        return sqnr(*outputs_of(source, small, floats(rng, 300, 32))), small.int8_share

    assert 17 < measure(135, promote=False)[0] < 20
    (slight, more_int8), (severe, less_int8) = measure(135), measure(190)
    assert 20 < slight < 24.5
    assert 20 < severe < 24.5
    assert 1 > more_int8 > less_int8 > 0.5


def test_of_two_like_errors_the_cheaper_is_promoted(rng):
    graph = Graph()
    x = graph.input("x", ["N", 32])

    def head(width, name):
        weights = floats(rng, width, 32) / np.float32(np.sqrt(width))
        hidden = graph.op("Gemm", x, floats(rng, 32, width) / 4, np.full(width, 115, np.float32))
        hidden = graph.op("Relu", hidden)
        return graph.op("Gemm", hidden, weights, -115 * weights.sum(0), name=name)

    source = graph.model(graph.op("Add", head(512, "wide"), head(32, "narrow")))
    steps = qkit.quantize(source, floats(rng, 120, 32))._handle.steps()
    precisions = {step.node: step.precision for step in steps if step.multiplies}
    assert precisions["wide"] == "int8" != precisions["narrow"]


@pytest.mark.parametrize("bits", [8, 16])
def test_layers_stay_in_float_if_16_bits_are_not_enough(rng, bits):
    source, x = perceptron(rng), floats(rng, 60, 32)
    x[7, 3] = 1e7
    small = qkit.quantize(source, x, activation_bits=bits, weight_bits=bits)
    assert sqnr(*outputs_of(source, small, floats(rng, 50, 32))) > 20


@pytest.mark.parametrize("options", [{}, {"min_sqnr": 55}])
def test_threads_change_no_byte(rng, tmp_path, options):
    source, x = classifier(rng), floats(rng, 24, 3, 8, 8)
    x[5, 0, 2, 2] = 1 if options else 300
    models = [qkit.quantize(source, x, threads=threads, **options) for threads in (1, 3)]
    assert models[0].int8_share < 1
    assert saved_bytes(models[0], tmp_path) == saved_bytes(models[1], tmp_path)


@pytest.mark.parametrize("function", [qkit.quantize, qkit.calibrate])
def test_a_wrong_number_of_threads(rng, function):
    with pytest.raises(qkit.Error, match="threads must be a positive integer"):
        function(perceptron(rng), floats(rng, 4, 32), threads=0)
