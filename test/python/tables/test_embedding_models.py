"""Quantizing, running and examining models that have tables."""

import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qkit
from qkit._summary import summary
from support.bag_graphs import (
    ROWS,
    WIDTH,
    bag_model,
    random_bags,
    recommender,
    recommender_feeds,
    reduces,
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
from support.graphs import REPOSITORY, Graph, classifier, floats


@pytest.fixture
def batches(rng):
    return [recommender_feeds(rng, count) for count in (100, 1, 250, 70)]


def precisions(model):
    steps = model._handle.steps()
    return {step.node: step.precision for step in steps if step.op.endswith(("_reduce", "matmul"))}


@pytest.mark.parametrize(("bits", "name"), [(8, "byte"), (4, "4bit"), (2, "2bit")])
def test_tables_alone_give_pytorchs_bits(rng, bits, name):
    torch = pytest.importorskip("torch")
    table, feeds = floats(rng, ROWS, WIDTH), random_bags(rng, 500)
    packed = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(torch.from_numpy(table))
    pool = getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")
    expected = pool(packed, *map(torch.from_numpy, feeds.values())).numpy()

    small = qkit.quantize(bag_model(table), embedding_bits=bits)
    assert [step.precision for step in small._handle.steps()] == [f"int{bits}"]
    assert_same(run_everywhere(small, feeds)[0], expected)


def test_without_data_the_layers_stay_in_float(rng):
    assert precisions(qkit.quantize(recommender(rng), None)) == {
        "bags": "int8",
        "users": "int8",
        "hidden": "float",
        "last": "float",
    }


@pytest.mark.parametrize(
    ("bits", "precision", "least_sqnr"), [(None, "float", 30), (8, "int8", 30), (4, "int4", 18)]
)
def test_tables_and_layers_together(rng, batches, tmp_path, bits, precision, least_sqnr):
    proto = recommender(rng)
    small = qkit.quantize(proto, batches, embedding_bits=bits)
    expected = {"bags": precision, "users": precision, "hidden": "int8", "last": "int8"}
    assert precisions(small) == expected

    feeds = recommender_feeds(rng, 1000)
    [actual] = run_everywhere(small, feeds)
    assert sqnr(actual, run_onnxruntime(proto, feeds)[0]) > least_sqnr
    small.save(tmp_path / "small.qkit")
    assert_same(run(tmp_path / "small.qkit", feeds)[0], actual)


def test_any_counts_of_bags_and_indices(rng):
    proto = recommender(rng)
    session = qkit.Session(proto)
    for count in (1, 2, 63, 64, 65, 5000, 7):
        feeds = recommender_feeds(rng, count)
        assert_close(session.run(None, feeds)[0], run_onnxruntime(proto, feeds)[0])
    assert session.run(None, recommender_feeds(rng, 0))[0].shape == (0, 3)


def test_counts_are_not_compiled_in(rng, batches):
    """Only dimensions that this pass fixes make a Session compile again."""
    small = qkit.quantize(recommender(rng), batches, embedding_bits=4)
    command = [sys.executable, "-m", "qkit", "opt", "--qkit-specialize-shapes=shapes=17,5,5,5x4"]
    result = subprocess.run(command, input=str(small), capture_output=True, text=True, check=True)
    types = re.findall(r"%arg\d: tensor<(.*?)>", result.stdout)
    assert types == ["?xi64", "?xi64", "?xi32", "?x4xf32"]


@pytest.mark.parametrize("with_data", [False, True])
def test_a_table_can_be_excluded(rng, batches, with_data):
    data = batches if with_data else None
    small = qkit.quantize(recommender(rng), data, embedding_bits=4, exclude="users")
    assert {step.node: step.precision for step in reduces(small)} == {
        "bags": "int4",
        "users": "float",
    }


def test_the_search_lowers_the_error(rng):
    table = floats(rng, ROWS, 64)
    every_row = {"indices": np.arange(ROWS), "offsets": np.arange(ROWS)}
    plain, searched = (
        run(qkit.quantize(bag_model(table), embedding_bits=2, embedding_search=search), every_row)
        for search in (False, True)
    )
    assert sqnr(searched[0], table) > sqnr(plain[0], table) + 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embedding_bits": 3}, "embedding_bits must be one of 8, 4, 2, but is 3"),
        ({"embedding_bits": None}, "nothing to quantize"),
        ({"embedding_search": True}, "embedding_bits must be 4 or 2 with embedding_search"),
        ({"min_sqnr": 20}, "min_sqnr and metric need data"),
        ({"exclude": "nothing"}, "nothing"),
    ],
)
def test_bad_options(rng, options, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.quantize(recommender(rng), **options)


def test_packed_tables_cannot_get_fewer_bits(rng):
    small = qkit.quantize(recommender(rng))
    with pytest.raises(qkit.Error, match=r"'(bags|users)'.*has 8 bits already.*to get 4"):
        qkit.quantize(small, embedding_bits=4)


def test_a_budget_that_tables_miss_names_their_bits(rng):
    batches = [recommender_feeds(rng, 20) for _ in range(4)]
    with pytest.raises(qkit.Error, match=r"cannot meet the budget.*larger embedding_bits"):
        qkit.quantize(recommender(rng), batches, embedding_bits=2, min_sqnr=40)


def test_a_model_without_tables_needs_data(rng):
    with pytest.raises(qkit.Error, match="table"):
        qkit.quantize(classifier(rng))


def test_a_dict_or_a_file_is_one_batch(rng, tmp_path):
    model, feeds = qkit.load(recommender(rng)), recommender_feeds(rng, 40)
    statistics = qkit.calibrate(model, [feeds])
    assert statistics.samples == 40
    pooled = qkit.trace(model, feeds)["pooled_bags"]
    assert statistics.ranges["pooled_bags"] == (pooled.min(), pooled.max())

    np.savez(tmp_path / "batch.npz", **feeds)
    other_types = {
        **feeds,
        "indices": feeds["indices"].astype("u1"),
        "user": feeds["user"].tolist(),
    }
    expected = saved_bytes(statistics, tmp_path)
    for data in (feeds, tmp_path / "batch.npz", other_types):
        assert saved_bytes(qkit.calibrate(model, data), tmp_path) == expected


def test_calibrating_on_workers(rng, batches, tmp_path):
    model = qkit.load(recommender(rng))
    with ThreadPoolExecutor(2) as executor:
        spread = qkit.calibrate(model, batches, executor)
    assert saved_bytes(spread, tmp_path) == saved_bytes(qkit.calibrate(model, batches), tmp_path)


@pytest.mark.parametrize(
    ("user", "message"),
    [([2**31], "takes int32, but the data holds 2147483648"), ([1.0], "the data is float64")],
)
def test_indices_that_do_not_fit(rng, user, message):
    with pytest.raises(qkit.Error, match=f"input 'user' .*{message}"):
        qkit.calibrate(recommender(rng), {**recommender_feeds(rng, 1), "user": user})


def test_examining_a_model(rng, batches, tmp_path):
    model = qkit.load(recommender(rng))
    small = qkit.quantize(model, batches, embedding_bits=4)
    assert "sparse_lengths_reduce  int4" in summary(small)

    exact, rounded = (
        np.concatenate([qkit.trace(version, feeds)["pooled_bags"] for feeds in batches])
        for version in (model, small)
    )
    report = qkit.compare(model, small, batches)
    [layer] = [layer for layer in report.layers if layer.node == "bags"]
    assert (report.samples, layer.precision) == (len(exact), "int4")
    assert layer.own.sqnr == pytest.approx(sqnr(rounded, exact), abs=0.1)
    assert {advice.change: advice.gain for advice in report.advice}["embedding_bits=8"] > 1
    report.save(tmp_path / "report.html")
    assert "int4" in (tmp_path / "report.html").read_text()


def test_the_example(monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(REPOSITORY / "examples")
    monkeypatch.setattr(sys, "argv", ["recommender.py", "--events", "10000"])
    runpy.run_path(str(REPOSITORY / "examples" / "recommender.py"), run_name="__main__")
    before, after = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
    assert after[:2] == ["4-bit", "int8"]
    assert float(after[2]) < float(before[2]) / 3
    assert float(after[4]) > float(before[4]) - 0.01 > 0.6


def lookup_model(table, weights):
    graph = Graph()
    rows = graph.op("Gather", table, graph.input("ids", ["N", 3], np.int64), name="rows")
    return graph.model(graph.op("MatMul", rows, weights))


@pytest.mark.parametrize(
    ("gain", "bits", "promote", "precision"),
    [
        (1, 8, True, "int8"),
        (1, 2, True, "int2"),
        (30, 4, True, "int8"),
        (1000, 8, True, "float"),
        (1000, 4, True, "float"),
        (1000, 8, False, "int8"),
    ],
)
def test_without_data_a_table_is_packed_as_far_as_its_columns_allow(
    rng, gain, bits, promote, precision
):
    table = floats(rng, 300, 32)
    table[:, 5] *= gain
    other = floats(rng, 300, 32)
    graph = Graph()
    ids = graph.input("ids", ["N"], np.int64)
    source = graph.model(
        graph.op("Gather", table, ids, name="rows"), graph.op("Gather", other, ids)
    )
    small = qkit.quantize(source, embedding_bits=bits, promote=promote)
    step = next(step for step in small._handle.steps() if step.op == "gather_reduce")
    assert step.precision == precision
    assert bool(step.reason) == (precision != f"int{bits}")


@pytest.mark.parametrize(("weight", "precision"), [(1e-3, "float"), (1, "int8")])
def test_with_data_a_table_is_judged_by_the_output(rng, weight, precision):
    """One wide column leaves the others no codes, which matters only if they count."""
    table, weights = floats(rng, 300, 32), floats(rng, 32, 6)
    table[:, 5] *= 1000
    weights[5] *= weight
    source, feeds = lookup_model(table, weights), {"ids": rng.integers(0, 300, (200, 3))}
    small = qkit.quantize(source, rng.integers(0, 300, (100, 3)))
    assert precisions(small)["rows"] == precision
    assert sqnr(run(small, feeds)[0], run_onnxruntime(source, feeds)[0]) > 20


def test_two_bits_are_kept_when_asked_for_and_the_quality_says_their_price(rng):
    source = lookup_model(floats(rng, 300, 32), floats(rng, 32, 6))
    small = qkit.quantize(source, rng.integers(0, 300, (100, 3)), embedding_bits=2)
    assert set(precisions(small).values()) == {"int2", "int8"}
    feeds = {"ids": rng.integers(0, 300, (500, 3))}
    measured = sqnr(run(small, feeds)[0], run_onnxruntime(source, feeds)[0])
    assert [it.sqnr for it in small.quality.values()] == [pytest.approx(measured, abs=1)]


def test_a_table_that_must_stay_in_float_is_named(rng):
    table = floats(rng, 300, 32)
    table[:, 5] *= 1000
    small = qkit.quantize(lookup_model(table, floats(rng, 32, 6)))
    assert "rows is float: its columns differ too much in range for 8 bits" in summary(small)
