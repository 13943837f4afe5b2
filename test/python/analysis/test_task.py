"""What `compare` says of the task and of single samples, and the advice that it tries."""

import numpy as np
import pytest

import qkit
from qkit._report.samples import measure_sqnr
from support.checks import PLAIN, run
from support.graphs import Graph, classifier, floats


def sqnr(expected, actual, axis=None):
    noise = np.square(np.float64(expected) - actual).sum(axis)
    return 10 * np.log10(np.square(np.float64(expected)).sum(axis) / noise)


@pytest.fixture(scope="module")
def models():
    rng = np.random.default_rng(0)
    model = qkit.load(classifier(rng))
    return model, qkit.quantize(model, floats(rng, 8, 3, 8, 8), **PLAIN)


@pytest.fixture
def x(rng):
    samples = floats(rng, 20, 3, 8, 8)
    samples[13] *= 30  # Far past the calibrated range.
    return samples


def test_accuracy_and_the_worst_samples(models, x):
    expected, actual = (run(model, {"x": x})[0] for model in models)
    labels = expected.argmax(1)
    labels[:4] = (labels[:4] + 1) % 5
    labels[19] = -1
    report = qkit.compare(*models, x, labels=labels, metric=lambda it: it.int8_share, advice=False)

    accuracy, metric = report.scores
    assert (accuracy.name, accuracy.original) == ("accuracy", 15 / 19)
    assert accuracy.quantized == (actual.argmax(1) == labels).sum() / 19
    assert (metric.original, metric.quantized) == (0, 1)
    each = sqnr(expected, actual, axis=1)
    assert [sample.index for sample in report.worst_samples] == np.argsort(each)[:5].tolist()
    worst = report.worst_samples[0]
    assert (worst.index, worst.label, worst.quantized) == (13, labels[13], actual[13].argmax())
    assert worst.sqnr == pytest.approx(each[13])
    assert "accuracy: 78.95% in float" in str(report)
    assert report.advice == []


def test_each_form_of_labels(models, x, tmp_path):
    labels = run(models[0], {"x": x})[0].argmax(1)
    np.save(tmp_path / "labels.npy", labels)
    (tmp_path / "labels.csv").write_text("name,label\n" + "".join(f"a,{it}\n" for it in labels))
    forms = [(x, tmp_path / "labels.npy"), (x, str(tmp_path / "labels.csv")), ((x, labels), True)]
    np.savez(tmp_path / "all.npz", x=x, labels=labels)
    forms += [(tmp_path / "all.npz", True), (zip(x, labels, labels * 0, strict=True), True)]
    np.savez(tmp_path / "unnamed.npz", labels)
    (folder := tmp_path / "numbered").mkdir()
    for number, sample in enumerate(x):
        np.save(folder / f"{number}.npy", sample)
    forms += [(folder, tmp_path / "unnamed.npz"), ({"x": x, "target": labels}, True)]
    for data, given in *forms, (zip(x, labels, strict=True), True):
        assert qkit.compare(*models, data, labels=given, advice=False).scores[0].original == 1


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0] * 19, "19 labels for 20 samples"),
        ([0] * 21, "21 labels for 20 samples"),
        ([10] * 20, "run from 0 to 4"),
        ([0.5] * 20, "the number of each sample's class"),
        (np.eye(5)[[0] * 20], "pass a metric"),
        (True, "pairs"),
    ],
)
def test_wrong_labels(models, x, labels, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.compare(*models, x, labels=labels, advice=False)


def test_the_repeats_that_fill_a_fixed_batch_do_not_count(rng):
    model, x = qkit.load(classifier(rng, (4, 3, 8, 8))), floats(rng, 6, 3, 8, 8)
    labels = [*run(model, {"x": x[:4]})[0].argmax(1), *run(model, {"x": x[2:]})[0].argmax(1)[2:]]
    small = qkit.quantize(model, x / 4, **PLAIN)
    assert qkit.compare(model, small, x, labels=labels, advice=False).scores[0].original == 1
    with pytest.raises(qkit.Error, match="5 labels for 6 samples"):
        qkit.compare(model, small, x, labels=labels[1:], advice=False)
    report = qkit.compare(model, small, x[:5], advice=False)
    assert report.samples == 5
    assert sorted(sample.index for sample in report.worst_samples) == [*range(5)]


def test_an_output_of_another_shape_is_not_exact():
    boxes = np.ones((5, 4))
    assert measure_sqnr([([boxes], [boxes[:0]])]) == -np.inf
    assert measure_sqnr([([boxes], [boxes[:0]]), ([boxes], [boxes * 1.1])]) == pytest.approx(20)


def test_advice_passes_over_silence(models, x):
    silent = np.concatenate([np.zeros((32, 3, 8, 8), np.float32), x[:4]])
    changes = [advice.change for advice in qkit.compare(*models, silent).advice]
    assert any(change.startswith("quantizing again") for change in changes)


def test_advice_gains_what_it_says(rng):
    """The first layer's one large weight takes all the codes, and meets only zeros."""
    graph, weights = Graph(), floats(rng, 16, 16)
    weights[0] = 500
    y = graph.op("MatMul", graph.input("x", ["N", 16]), weights, name="coarse")
    model = graph.model(graph.op("MatMul", graph.op("Relu", y), floats(rng, 16, 4), name="fine"))
    x = floats(rng, 32, 16) * (np.arange(16) > 0)
    report = qkit.compare(model, qkit.quantize(model, x, **PLAIN), x)

    def measure(**options):
        small = qkit.quantize(model, x[::2], promote=False, **options)
        return sqnr(*(run(it, {"x": x[1::2]})[0] for it in (model, small)))

    gains = {advice.change: advice.gain for advice in report.advice}
    assert gains["exclude='coarse'"] == pytest.approx(measure(exclude="coarse") - measure())
    assert gains["exclude='fine'"] == pytest.approx(measure(exclude="fine") - measure())
    assert gains["exclude='coarse'"] > 10 > 1 > gains["exclude='fine'"]
    text = " ".join(str(report).split())
    assert "exclude='coarse': {:+.1f} dB, with 20% of".format(gains["exclude='coarse'"]) in text
    assert "exclude='fine':" not in text
