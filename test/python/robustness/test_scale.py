"""Large jobs are not refused, and take memory only for what they need at one time."""

import numpy as np
import pytest

import qkit
from bench import memory
from support.checks import PLAIN, assert_same, run
from support.graphs import Graph, floats, single_op


def measure_peak(prepare):
    """Returns the megabytes that the job adds, which `prepare` returns."""
    job = prepare(np.random.default_rng(0))
    run(single_op("Relu", x := np.ones(1, np.float32)), {"x": x})
    memory.reset_peak()
    before = memory.resident_megabytes()
    job()
    return memory.peak_megabytes() - before


def share_weights(rng):
    graph = Graph()
    x, weights = graph.input("x", ["N", 1024]), graph.constant(floats(rng, 1024, 1024) / 32)
    for _ in range(48):
        x = graph.op("Tanh", graph.op("MatMul", x, weights))
    model, feed = qkit.load(graph.model(x)), {"x": floats(rng, 1, 1024)}
    return lambda: assert_same(run(model, feed)[0], run(model, feed, "generic")[0])


def deep_network(rng, layers):
    graph = Graph()
    x = first = graph.input("x", ["N", 8, 512, 512])
    for _ in range(layers):
        x = graph.op("Relu", graph.op("Conv", x, floats(rng, 8, 8, 1, 1) / 2))
    return qkit.load(graph.model(graph.op("Add", x, graph.op("Neg", first), output="y")))


def calibrate_deep_network(rng):
    model, x = deep_network(rng, 48), floats(rng, 1, 8, 512, 512)
    return lambda: qkit.calibrate(model, x)


def keep_results(_):
    x = np.ones(270_000, np.float32)  # Just over half a huge page.
    session = qkit.Session(single_op("Relu", x))
    session.run(None, {"x": x})
    return lambda: [session.run(None, {"x": x}) for _ in range(100)]


def refuse_huge_constant(_):
    graph = Graph()
    part = graph.op("Expand", np.ones(1, np.uint8), np.int64([2**22]))
    most = graph.op("ReduceMax", graph.op("Concat", *[part] * 80, axis=0))
    model = graph.model(graph.op("Add", graph.input("x", [1], np.uint8), most))

    def job():
        with pytest.raises(qkit.Error, match="as large as"):
            qkit.load(model)

    return job


@pytest.mark.parametrize(
    ("prepare", "megabytes"),
    [
        (share_weights, 100),
        (calibrate_deep_network, 200),
        (keep_results, 140),
        (refuse_huge_constant, 100),
    ],
)
def test_peak_memory(prepare, megabytes):
    assert memory.in_new_process(measure_peak, prepare) < megabytes


def test_tensors_that_are_observed_early_have_their_true_ranges(rng):
    model, x = deep_network(rng, 12), floats(rng, 1, 8, 512, 512)
    ranges, tensors = qkit.calibrate(model, x).ranges, qkit.trace(model, {"x": x})
    common = ranges.keys() & tensors.keys()
    assert len(common) > 12
    for name in common:
        assert ranges[name] == (tensors[name].min(), tensors[name].max())


def test_the_mean_of_twelve_megapixels(rng):
    x = floats(rng, 1, 1, 3000, 4000) + 1
    graph = Graph()
    image = graph.op("Conv", graph.input("x", x.shape), np.ones((1, 1, 1, 1), np.float32))
    proto = graph.model(graph.op("GlobalAveragePool", image))
    for model, error in (proto, 1e-5), (qkit.quantize(proto, x, **PLAIN), 1e-2):
        assert run(model, {"x": x})[0].item() == pytest.approx(x.mean(dtype=float), error)
