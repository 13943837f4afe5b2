"""By default, the quantizer returns no ruined model, and refuses no sound one."""

import numpy as np
import onnx
import pytest

import qkit
from support.checks import assert_same, run, run_onnxruntime, saved_bytes, sqnr
from support.graphs import Graph, floats


def hidden_layer(rng, graph, x, bias=0.0, width=24):
    weights = floats(rng, 12, width) / 3
    return graph.op("Relu", graph.op("Gemm", x, weights, np.full(width, bias, np.float32)))


def perceptron(rng):
    graph = Graph()
    hidden = hidden_layer(rng, graph, graph.input("x", ["N", 12]))
    return graph.model(graph.op("MatMul", hidden, floats(rng, 24, 6) / 4))


def measure(source, calibration, unseen):
    small, feeds = qkit.quantize(source, calibration), {"x": unseen}
    return sqnr(run(small, feeds)[0], run_onnxruntime(source, feeds)[0])


def test_an_ordinary_model_stays_in_int8(rng):
    assert qkit.quantize(perceptron(rng), floats(rng, 100, 12)).int8_share == 1


def test_an_outlier_does_not_supply_the_signal(rng):
    x = floats(rng, 100, 12)
    x[17, 4] = 5000
    assert measure(perceptron(rng), x, floats(rng, 50, 12)) > 20


def test_a_rare_input_is_not_clipped_away(rng):
    """Two of 1,500 pictures have a bright spot, and only 128 pictures are kept."""
    first, second = floats(rng, 12, 2, 1, 1) / 2, floats(rng, 1, 12, 1, 1) / 20
    first[:, 0], first[0], second[0, 0] = 0, [[[1]], [[0]]], 0.4
    graph = Graph()
    hidden = graph.op("Relu", graph.op("Conv", graph.input("x", ["N", 2, 40, 40]), first))
    source = graph.model(graph.op("Sigmoid", graph.op("Conv", hidden, second, np.float32([-7]))))
    x = floats(rng, 1501, 2, 40, 40)
    x[::750, 0, 9, 9] = 25
    feeds = {"x": x[-1:]}
    expected = run_onnxruntime(source, feeds)[0][0, 0, 9, 9]
    assert expected > 0.9
    actual = run(qkit.quantize(source, x[:-1]), feeds)[0][0, 0, 9, 9]
    assert actual == pytest.approx(expected, abs=0.05)


def test_a_logarithm_stays_finite(rng):
    graph = Graph()
    x = graph.input("x", ["N", 12])
    bands = graph.op("MatMul", graph.op("Mul", x, x), np.eye(4, dtype=np.float32).repeat(3, 0))
    source = graph.model(graph.op("Log", graph.op("Add", bands, np.float32(1e-7))))
    loudness = np.float32(0.1 ** rng.uniform(0, 2, (200, 1)))
    assert measure(source, floats(rng, 200, 12) * loudness, floats(rng, 200, 12) * loudness) > 20


@pytest.mark.parametrize("decision", ["ArgMax", "Softmax", "Greater"])
def test_scores_are_judged_before_a_decision(rng, decision):
    """A large bias takes the codes of the hidden layer, and the next layer takes it off again."""
    graph, weights = Graph(), floats(rng, 24, 6) / 4
    hidden = hidden_layer(rng, graph, graph.input("x", ["N", 12]), bias=200)
    offset = 0 if decision == "Greater" else 80
    scores = graph.op("Gemm", hidden, weights, np.float32(offset - 200 * weights.sum(0)))
    if decision == "Greater":
        source = graph.model(graph.op(decision, scores, np.float32(0)))
    else:
        source = graph.model(graph.op(decision, scores, axis=1))
    x, feeds = floats(rng, 100, 12), {"x": floats(rng, 500, 12)}
    (expected,) = run_onnxruntime(source, feeds)

    def agreement(**options):
        (actual,) = run(qkit.quantize(source, x, **options), feeds)
        return np.isclose(actual.astype(float), expected, rtol=0, atol=0.03).mean()

    assert agreement(promote=False) < 0.97 < agreement()


def test_a_state_passes_through_whole(rng):
    graph = Graph()
    step = graph.op("MatMul", graph.input("x", ["N", 12]), np.zeros((12, 8), np.float32))
    state = graph.op("Add", graph.input("state", ["N", 8]), step)
    source = graph.model(state, graph.op("MatMul", state, floats(rng, 8, 3)))
    feeds = {"x": floats(rng, 50, 12), "state": floats(rng, 50, 8)}
    small = qkit.quantize(source, feeds)
    assert small.int8_share == 1
    assert_same(run(small, feeds)[0], feeds["state"])


def test_a_channel_that_calibration_always_saw_high_may_fall(rng):
    graph, weights = Graph(), floats(rng, 12, 24) / 3
    weights[0], weights[0, :3] = 0, 15
    hidden = graph.op("Relu", graph.op("MatMul", graph.input("x", ["N", 12]), weights))
    source = graph.model(graph.op("MatMul", hidden, floats(rng, 24, 6) / 4))
    x = rng.random((1500, 12), np.float32)
    x[:, 0] = 1
    assert measure(source, x, x[:100] * np.float32(np.arange(12) > 0)) > 10


@pytest.mark.parametrize("keeps_points", [False, True])
def test_a_first_axis_that_the_model_mixes_is_not_cut(rng, keeps_points):
    graph = Graph()
    hidden = hidden_layer(rng, graph, graph.input("x", ["points", 12]))
    pooled = graph.op("ReduceSum", hidden, np.int64([0]))
    features = graph.op("Add", hidden, pooled) if keeps_points else pooled
    source = graph.model(graph.op("MatMul", features, floats(rng, 24, 6)))
    clouds = list(floats(rng, 20, 40, 12))
    assert qkit.quantize(source, clouds).int8_share == 1
    assert measure(source, clouds, clouds[3]) > 20
    clouds[0][1] = clouds[0][0]
    for data in clouds, np.stack(clouds), clouds[0], {"x": clouds[0]}:
        assert measure(source, data, clouds[0]) > 20


def test_a_first_axis_that_a_window_slides_over_is_not_cut(rng):
    graph = Graph()
    frames = graph.op("Transpose", graph.input("x", ["time", 12]), perm=[1, 0])
    frames = graph.op("Unsqueeze", frames, np.int64([0]))
    source = graph.model(graph.op("Conv", frames, floats(rng, 4, 12, 9)))
    assert measure(source, list(floats(rng, 5, 20, 12)), floats(rng, 20, 12)) > 20


def test_a_final_sum_over_the_batch_leaves_the_samples_apart(rng):
    graph = Graph()
    y = graph.op(
        "MatMul", hidden_layer(rng, graph, graph.input("x", ["N", 12])), floats(rng, 24, 6)
    )
    source = graph.model(y, graph.op("ReduceSum", y))
    assert qkit.quantize(source, floats(rng, 100, 12), min_sqnr=20).int8_share == 1


@pytest.mark.parametrize("ending", ["labels", "integers"])
def test_integer_outputs_can_be_held_to_a_budget(rng, ending):
    graph = Graph()
    y = graph.op(
        "MatMul", hidden_layer(rng, graph, graph.input("x", ["N", 12])), floats(rng, 24, 30)
    )
    if ending == "labels":
        y = graph.op("Gather", np.arange(30) * 7, graph.op("ArgMax", y, axis=1, keepdims=0))
    else:
        y = graph.op("Cast", y, to=onnx.TensorProto.INT64)
    source, feeds = graph.model(y), {"x": floats(rng, 2000, 12)}
    (expected,) = run_onnxruntime(source, feeds)

    def agreement(model):
        return float(np.mean(run(model, feeds)[0] == expected))

    assert agreement(qkit.quantize(source, feeds)) < 0.995
    assert agreement(qkit.quantize(source, feeds, metric=agreement, max_drop=0.005)) >= 0.995


def test_a_class_token_leaves_the_samples_apart(rng):
    graph = Graph()
    x = graph.input("x", ["N", 2, 6, 6])
    patches = graph.op("Conv", x, floats(rng, 16, 2, 3, 3), strides=[3, 3])
    patches = graph.op(
        "Transpose", graph.op("Reshape", patches, np.int64([-1, 16, 4])), perm=[0, 2, 1]
    )
    shape = graph.op("Concat", graph.op("Shape", x, end=1), np.int64([1, 16]), axis=0)
    tokens = graph.op("Concat", graph.op("Expand", floats(rng, 1, 1, 16), shape), patches, axis=1)
    tokens = graph.op("Add", tokens, floats(rng, 1, 5, 16))
    normal = graph.op("LayerNormalization", tokens, np.exp(floats(rng, 16)), floats(rng, 16))
    source = graph.model(graph.op("MatMul", normal, floats(rng, 16, 4)))
    x = floats(rng, 40, 2, 6, 6)
    assert qkit.calibrate(source, x).samples == 40
    assert measure(source, x, floats(rng, 10, 2, 6, 6)) > 20


def test_a_branch_that_is_not_chosen_may_be_infinite(rng):
    graph = Graph()
    x = graph.input("x", ["N", 12])
    roots = graph.op("Where", graph.op("Greater", x, np.float32(0)), graph.op("Sqrt", x), x)
    source = graph.model(graph.op("MatMul", roots, floats(rng, 12, 5)))
    assert measure(source, floats(rng, 100, 12), floats(rng, 20, 12)) > 20


def test_statistics_know_their_weights(rng, tmp_path):
    trained, retrained, x = perceptron(rng), perceptron(rng), floats(rng, 20, 12)
    qkit.calibrate(trained, x).save(tmp_path / "old.qstats", samples=True)
    statistics = qkit.Statistics.load(tmp_path / "old.qstats")
    with pytest.raises(qkit.Error, match="of another model: other weights computed"):
        qkit.quantize(retrained, statistics)
    with pytest.raises(qkit.Error, match="cannot merge statistics of different weights"):
        statistics.merge(qkit.calibrate(retrained, x))
    direct = saved_bytes(qkit.quantize(trained, x), tmp_path)
    assert saved_bytes(qkit.quantize(trained, statistics), tmp_path) == direct


def test_a_residual_stream_is_added_whole(rng):
    graph, weights = Graph(), floats(rng, 12, 12)
    stream = graph.op(
        "Tanh", graph.op("MatMul", graph.input("x", ["N", 12]), weights, name="first")
    )
    nothing = graph.op("MatMul", stream, np.zeros((12, 12), np.float32))
    source = graph.model(graph.op("Add", stream, nothing))
    feeds = {"x": floats(rng, 50, 12)}
    small = qkit.quantize(source, feeds, exclude="first")
    assert small.int8_share == 0.5
    assert sqnr(run(small, feeds)[0], run_onnxruntime(source, feeds)[0]) > 100


@pytest.mark.parametrize("batch", [1, "N"])
def test_a_border_that_a_pool_never_picks_may_be_infinite(rng, batch):
    graph = Graph()
    features = graph.op("Conv", graph.input("x", [batch, 2, 6, 6]), floats(rng, 8, 2, 1, 1))
    framed = graph.op("Pad", features, np.int64([0, 0, 1, 1, 0, 0, 1, 1]), np.float32(-np.inf))
    pooled = graph.op("MaxPool", framed, kernel_shape=[3, 3])
    source = graph.model(graph.op("Conv", pooled, floats(rng, 4, 8, 1, 1)))
    x = floats(rng, 30, 2, 6, 6)
    assert qkit.quantize(source, x).int8_share == 1
    assert measure(source, x, floats(rng, 1, 2, 6, 6)) > 30
    assert qkit.compare(source, qkit.quantize(source, x), x).samples == 30


def test_a_channel_that_is_mostly_quiet_has_room_to_wake_up(rng):
    """Each channel of a gated activation is loud in one picture of sixty."""
    graph, channels = Graph(), 64
    x = graph.input("x", ["N", channels, 6, 6])
    gated = graph.op("Mul", x, graph.op("Sigmoid", x))
    source = graph.model(graph.op("Conv", gated, floats(rng, channels, 1, 1, 1), group=channels))

    def draw(count):
        is_loud = rng.random((count, channels, 1, 1)) < 1 / 60
        return np.float32(floats(rng, count, channels, 6, 6) / 4 + 20 * is_loud)

    assert measure(source, draw(40), draw(200)) > 30


def test_samples_that_all_differ_in_length_are_judged(rng):
    graph = Graph()
    hidden = graph.op("MatMul", graph.input("x", [1, "time", 12]), floats(rng, 12, 24))
    source = graph.model(graph.op("MatMul", graph.op("Relu", hidden), floats(rng, 24, 6)))
    sequences = [floats(rng, 1, length, 12) for length in range(2, 16)]
    sequences[0][0, 0, 3] = 5000
    small, feeds = qkit.quantize(source, sequences), {"x": floats(rng, 1, 40, 12)}
    assert sqnr(run(small, feeds)[0], run_onnxruntime(source, feeds)[0]) > 20
    assert not any(quality.optimistic for quality in small.quality.values())


DECISIONS = {
    "labels": lambda graph, u, v: graph.op(
        "Concat", graph.op("ArgMax", u, axis=1), graph.op("ArgMax", v, axis=1), axis=1
    ),
    "greater": lambda graph, u, v: graph.op("Greater", u, v),
    "both": lambda graph, *pair: graph.op(
        "And", *(graph.op("Greater", it, np.float32(0)) for it in pair)
    ),
    "sign": lambda graph, u, v: graph.op("Sign", graph.op("Add", u, v)),
    "round": lambda graph, u, v: graph.op("Round", graph.op("Add", u, v)),
}


@pytest.mark.parametrize("decision", DECISIONS)
def test_all_that_a_decision_reads_is_judged(rng, decision):
    graph = Graph()
    hidden = hidden_layer(rng, graph, graph.input("x", ["N", 12]))
    heads = (graph.op("MatMul", hidden, floats(rng, 24, 6) / 4) for _ in range(2))
    source = graph.model(DECISIONS[decision](graph, *heads))
    x, feeds = floats(rng, 100, 12), {"x": floats(rng, 300, 12)}
    assert qkit.quantize(source, x).int8_share == 1
    x[17, 4] = 5000
    (actual,), (expected,) = run(qkit.quantize(source, x), feeds), run_onnxruntime(source, feeds)
    assert np.mean(actual == expected) > 0.9


def test_a_branch_beside_a_binary_layer_is_promoted(rng):
    graph, one = Graph(), np.float32(1)
    x = graph.input("x", ["N", 12])
    signs = graph.op("Where", graph.op("Greater", x, np.float32(0)), one, -one)
    beside = graph.op("MatMul", hidden_layer(rng, graph, x), floats(rng, 24, 6))
    source = graph.model(beside, graph.op("MatMul", signs, np.sign(floats(rng, 12, 8))))
    samples = floats(rng, 100, 12)
    samples[17, 4] = 5000
    assert qkit.quantize(source, samples).binary_share > 0
    assert measure(source, samples, floats(rng, 50, 12)) > 20
