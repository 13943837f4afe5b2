"""Gather on a table, and the pooling that follows it, against ONNX Runtime."""

import os

import numpy as np
import pytest
from onnx import TensorProto

import qkit
from support.bag_graphs import ROWS, WIDTH, reduces
from support.checks import assert_close, assert_same, run, run_everywhere, run_onnxruntime
from support.graphs import Graph, floats


def check(proto, feeds):
    model = qkit.load(proto)
    assert [step.op for step in reduces(model)] == ["gather_reduce"]
    assert_close(run_everywhere(model, feeds)[0], run_onnxruntime(proto, feeds)[0])
    return model


def indices(rng, *shape, dtype=np.int64):
    return rng.integers(-ROWS, ROWS, shape, dtype)


def lookup(rng, shape, dtype=np.int64, table_type=np.float32, opset=18):
    graph = Graph(opset)
    table = floats(rng, ROWS, WIDTH).astype(table_type)
    return graph, graph.op("Gather", table, graph.input("i", shape, dtype), name="lookup")


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("declared", "shape"), [([], []), (["N"], [300]), (["N", "L"], [3, 5]), ([2, 3, 4], [2, 3, 4])]
)
def test_plain_lookup(rng, dtype, declared, shape):
    graph, rows = lookup(rng, declared, dtype)
    check(graph.model(rows), {"i": indices(rng, *shape, dtype=dtype)})


@pytest.mark.parametrize("op_type", ["ReduceSum", "ReduceMean"])
@pytest.mark.parametrize(("axis", "keepdims"), [(2, 0), (-2, 1), (1, 0), (1, 1), (0, 0)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_pooling_is_one_reduce(rng, op_type, axis, keepdims, is_weighted):
    shape = ["N" if axis else 7, 3, 5]
    graph, rows = lookup(rng, shape)
    feeds = {"i": indices(rng, 7, 3, 5)}
    if is_weighted:
        rows = graph.op("Mul", graph.op("Unsqueeze", graph.input("w", shape), [-1]), rows)
        feeds["w"] = floats(rng, 7, 3, 5)
    model = check(graph.model(graph.op(op_type, rows, [axis], keepdims=keepdims)), feeds)
    assert reduces(model)[0].node == "lookup"


def test_axes_as_an_attribute(rng):
    graph, rows = lookup(rng, ["N", "L"], opset=11)
    check(graph.model(graph.op("ReduceSum", rows, axes=[1])), {"i": indices(rng, 4, 9)})


def test_rows_of_a_float16_table(rng):
    graph, rows = lookup(rng, ["N", 5], table_type=np.float16)
    check(graph.model(rows), {"i": indices(rng, 4, 5)})
    pooled = graph.op("ReduceSum", graph.op("Cast", rows, to=TensorProto.FLOAT), [1])
    model = check(graph.model(pooled), {"i": indices(rng, 4, 5)})
    assert reduces(model)[0].constant_bytes == ROWS * WIDTH * 2


def test_rows_that_are_also_used_alone(rng):
    graph, rows = lookup(rng, ["N", 5])
    proto = graph.model(graph.op("ReduceMean", rows, [1]), graph.op("Relu", rows))
    feeds = {"i": indices(rng, 4, 5)}
    for actual, expected in zip(run(proto, feeds), run_onnxruntime(proto, feeds), strict=True):
        assert_close(actual, expected)


def test_a_shared_table_is_held_once(rng, tmp_path):
    graph = Graph()
    table = graph.constant(floats(rng, 1000, WIDTH))
    parts = [graph.op("Gather", table, graph.input(name, ["N"], np.int64)) for name in "ab"]
    qkit.load(graph.model(graph.op("Add", *parts))).save(tmp_path / "model.qkit")
    assert (tmp_path / "model.qkit").stat().st_size < 1.5 * 1000 * WIDTH * 4


@pytest.mark.parametrize(
    ("dtype", "to"), [(np.int32, TensorProto.INT64), (np.int64, TensorProto.INT32)]
)
def test_cast_indices(rng, dtype, to):
    graph = Graph()
    cast = graph.op("Unsqueeze", graph.op("Cast", graph.input("i", ["N"], dtype), to=to), [1])
    rows = graph.op("Gather", floats(rng, ROWS, WIDTH), cast)
    check(graph.model(rows), {"i": indices(rng, 9, dtype=dtype)})


def test_clipped_and_offset_fields_of_one_input(rng):
    graph = Graph()
    fields = graph.op("Slice", graph.input("i", ["N", 4], np.int64), [1], [4], [1])
    buckets = graph.op("Clip", graph.op("Mod", fields, 13), 1, 9)
    rows = graph.op("Gather", floats(rng, 30, WIDTH), graph.op("Add", buckets, [0, 10, 20]))
    check(
        graph.model(graph.op("ReduceSum", rows, [1])), {"i": rng.integers(-(2**60), 2**60, (5, 4))}
    )


def test_a_mean_that_leaves_out_padding(rng):
    graph, rows = lookup(rng, ["N", "L"])
    is_real = graph.op("Not", graph.op("Equal", "i", 0))
    mask = graph.op("Unsqueeze", graph.op("Cast", is_real, to=TensorProto.FLOAT), [-1])
    total = graph.op("ReduceSum", graph.op("Mul", rows, mask), [1], keepdims=0)
    count = graph.op("Clip", graph.op("ReduceSum", mask, [1], keepdims=0), np.float32(1e-9))
    feeds = {"i": indices(rng, 6, 5) * (np.arange(5) < np.arange(6)[:, np.newaxis])}
    model = check(graph.model(graph.op("Div", total, count)), feeds)
    assert reduces(model)[0].shape == [None, WIDTH]


@pytest.mark.parametrize("target", ["reference", "generic", "cpu", "cuda"])
@pytest.mark.parametrize("index", [ROWS, -ROWS - 1, 2**32 + 1])
def test_an_index_out_of_range(rng, target, index):
    graph, rows = lookup(rng, ["N", 4])
    model = graph.model(graph.op("ReduceSum", rows, [1], name="pool"))
    feeds = {"i": indices(rng, 5, 4)}
    feeds["i"].flat[13] = index
    with pytest.raises(qkit.Error, match="lookup") as failure:
        run(model, feeds, target)
    assert str(index) in str(failure.value)
    assert "13" in str(failure.value)


@pytest.mark.parametrize(
    "follow",
    [
        lambda graph, rows: graph.op("ReduceSum", rows, [2]),
        lambda graph, rows: graph.op("ReduceSum", rows),
        lambda graph, rows: graph.op("ReduceMax", rows, [1]),
        lambda graph, rows: graph.op("ReduceSum", graph.op("Mul", rows, rows), [1]),
    ],
)
def test_reductions_that_no_lookup_makes(rng, follow):
    graph, rows = lookup(rng, ["N", "L"])
    check(graph.model(follow(graph, rows)), {"i": indices(rng, 3, 4)})


def external_table(folder, rows, location="table.bin", offset=4096):
    """Writes a model whose table is a sparse file, and returns the only row that is not zero."""
    graph = Graph()
    table = TensorProto(name="table", dims=[rows, 64], data_type=TensorProto.FLOAT)
    table.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": rows * 256}.items():
        table.external_data.add(key=key, value=str(value))
    graph.initializers.append(table)
    model = graph.model(graph.op("Gather", "table", graph.input("i", ["N"], np.int64)))
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    last_row = np.arange(64, dtype=np.float32)
    with (folder / location).open("wb") as file:
        file.seek(offset + (rows - 1) * 256)
        file.write(last_row.tobytes())
    return last_row


@pytest.mark.parametrize("rows", [70_000, 9_000_000])
def test_a_mapped_table(tmp_path, monkeypatch, rows):
    if rows * 256 > 2**31 and not os.environ.get("QKIT_LARGE"):
        pytest.skip("set QKIT_LARGE to load a table over 2 GB, which takes up to 10 GB of memory")
    last_row = external_table(tmp_path / "model", rows)
    monkeypatch.chdir(tmp_path)
    [found] = run("model/model.onnx", {"i": np.int64([rows - 1, 0, -1])})
    assert_same(found, np.stack([last_row, np.zeros_like(last_row), last_row]))


def test_a_table_that_is_cut_short(tmp_path):
    external_table(tmp_path / "model", 9_000_000)
    with (tmp_path / "model" / "table.bin").open("r+b") as file:
        file.truncate(2**31)
    with pytest.raises(qkit.Error, match=r"'table'.*table\.bin is cut short: it has 2,147,483,648"):
        qkit.load(tmp_path / "model" / "model.onnx")


def test_a_mapped_table_may_be_unaligned(tmp_path):
    last_row = external_table(tmp_path / "model", 70_000, offset=3)
    assert_same(run(tmp_path / "model" / "model.onnx", {"i": np.int64([-1])})[0][0], last_row)


def test_a_mapped_table_must_be_in_the_models_folder(tmp_path):
    external_table(tmp_path / "model", 70_000, location="../outside.bin")
    with pytest.raises(qkit.Error, match=r"'table'.*outside\.bin.* outside the model's folder"):
        qkit.load(tmp_path / "model" / "model.onnx")
