"""Calibration and its statistics."""

import resource
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import qkit
from support.checks import run, run_onnxruntime, saved_bytes, sqnr
from support.graphs import Graph, classifier, floats, single_op


@pytest.fixture
def model(rng):
    return qkit.load(classifier(rng))


@pytest.fixture
def samples(rng):
    return floats(rng, 9, 3, 8, 8)


@pytest.mark.parametrize("is_projected", [False, True])
def test_a_past_that_is_empty_in_every_sample(rng, is_projected):
    graph = Graph()

    def dense(x):
        return graph.op("MatMul", x, floats(rng, 16, 16) / 4)

    x, past = graph.input("x", ["N", "T", 16]), graph.input("past", ["N", "P", 16])
    present = graph.op("Concat", dense(past) if is_projected else past, dense(x), axis=1)
    model = graph.model(dense(present), present)
    prompts = [{"x": floats(rng, 2, 9, 16), "past": floats(rng, 2, 0, 16)} for _ in range(12)]
    if is_projected:
        with pytest.raises(qkit.Error, match="'past' has no range; some calibration sample must"):
            qkit.quantize(model, prompts)
        return
    small = qkit.quantize(model, prompts)
    feeds = {"x": floats(rng, 2, 3, 16), "past": floats(rng, 2, 5, 16)}
    assert small.int8_share == 1
    assert sqnr(run(small, feeds)[0], run_onnxruntime(model, feeds)[0]) > 25


def test_ranges_are_those_of_the_source_tensors(rng, samples):
    proto = classifier(rng)
    ranges = qkit.calibrate(proto, samples).ranges

    proto.graph.output.add(name="r1")
    logits, hidden = run_onnxruntime(proto, {"x": samples})
    for name, values in {"x": samples, "r1": hidden, "logits": logits}.items():
        assert ranges[name] == pytest.approx((values.min(), values.max()), rel=1e-4)


def test_statistics_come_back_the_same(model, samples, tmp_path):
    statistics = qkit.calibrate(model, samples)
    statistics.save(tmp_path / "statistics", samples=True)
    loaded = qkit.Statistics.load(tmp_path / "statistics")
    assert (loaded.samples, loaded.ranges) == (9, statistics.ranges)
    assert str(qkit.quantize(model, loaded)) == str(qkit.quantize(model, samples))


def test_statistics_without_inputs_take_them_from_samples(model, samples, tmp_path):
    qkit.calibrate(model, samples[:5]).save(tmp_path / "part")
    merged = qkit.Statistics.load(tmp_path / "part").merge(qkit.calibrate(model, samples[5:]))
    with pytest.raises(qkit.Error, match=r"hold no inputs.*samples="):
        qkit.quantize(model, merged)
    assert str(qkit.quantize(model, merged, samples=samples)) == str(qkit.quantize(model, samples))


@pytest.mark.parametrize("parts", [2, 3, 17])
def test_any_split_merges_to_the_same_bytes(rng, model, tmp_path, parts):
    # Sums of unlike magnitudes depend on their order unless they are exact.
    samples = floats(rng, 300, 3, 8, 8) * 10 ** rng.uniform(-4, 4, (300, 1, 1, 1))
    samples[200:220] = samples[:20]
    cuts = np.sort(rng.choice(np.arange(1, 300), parts - 1, replace=False))
    pieces = np.split(rng.permutation(samples), cuts)
    statistics = [qkit.calibrate(model, piece) for piece in pieces]

    whole = saved_bytes(qkit.calibrate(model, samples), tmp_path)
    for order in (statistics, statistics[::-1]):
        assert saved_bytes(reduce(qkit.Statistics.merge, order), tmp_path) == whole
    assert [part.samples for part in statistics] == [len(piece) for piece in pieces]


def test_only_statistics_merge(model, samples):
    with pytest.raises(qkit.Error, match="but got ndarray"):
        qkit.calibrate(model, samples).merge(samples)


def test_statistics_of_another_model_are_refused(model, samples):
    foreign = qkit.calibrate(single_op("Relu", samples), samples)
    with pytest.raises(qkit.Error, match="statistics"):
        qkit.quantize(model, foreign)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_value_that_is_not_finite_is_traced_to_its_sample(model, samples, value):
    samples = samples[:3].astype(np.float64)
    samples[1, 2, 3, 4] = value
    with pytest.raises(qkit.Error, match="'x'") as caught:
        qkit.calibrate(model, samples)
    assert "sample 1" in str(caught.value)


def test_an_overflow_inside_the_model_is_traced_to_its_tensor():
    graph = Graph()
    x = graph.input("x", ["N", 1])
    graph.op("Mul", x, x, output="square")
    with pytest.raises(qkit.Error, match="'square'") as caught:
        qkit.calibrate(graph.model("square"), np.float32([[1], [2], [1e30]]))
    assert "sample 2" in str(caught.value)


@pytest.mark.parametrize("data", [[], iter(()), np.zeros((0, 3, 8, 8), np.float32)])
def test_no_samples(model, data):
    with pytest.raises(qkit.Error, match="no samples"):
        qkit.quantize(model, data)


def test_memory_does_not_grow_with_the_samples(rng):
    sample = floats(rng, 3, 96, 96)  # 2,000 of these are 221 MB.
    resident_bytes = {}

    # By the first reading, the inputs that the statistics keep have reached their bound.
    def stream():
        for count in range(1, 2001):
            yield sample + count
            if count in (200, 2000):
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                resident_bytes[count] = pages * resource.getpagesize()

    model = single_op("Conv", sample[np.newaxis], floats(rng, 4, 3, 1, 1))
    assert qkit.calibrate(model, stream()).samples == 2000
    assert resident_bytes[2000] - resident_bytes[200] < 16e6
