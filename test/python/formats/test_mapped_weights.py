"""The weights of a .qkit file are mapped, shared and checked."""

import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

import qkit
from support.checks import assert_same, run
from support.graphs import Graph, floats
from support.memory import in_new_process, read_megabytes

ROWS = np.int64([0, 3, 1])


def lookups(*tables):
    """Returns a model that gives some rows of each table."""
    graph = Graph()
    rows = graph.input("rows", ["N"], np.int64)
    return qkit.load(graph.model(*(graph.op("Gather", table, rows) for table in tables)))


def assert_holds(model, tables, target="cpu"):
    for actual, table in zip(run(model, {"rows": ROWS}, target), tables, strict=True):
        assert_same(actual, table[ROWS])


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.fixture
def tables(rng):
    """Only the first is large enough to be mapped. Neither ends at a multiple of 64 bytes."""
    return floats(rng, 25001, 3), floats(rng, 37, 3)


@pytest.fixture
def path(tables, tmp_path):
    lookups(*tables).save(tmp_path / "model.qkit")
    return tmp_path / "model.qkit"


def test_the_layout_is_as_documented(path, tables):
    content = path.read_bytes()
    version, length = struct.unpack_from("<QQ", content, 8)
    [count], at, end, blobs = struct.unpack_from("<Q", content, 64), 72, 64 + length, set()
    for _ in range(count):
        size, _, _, name_length = struct.unpack_from("<QQQQ", content, at)
        at, end = at + 32 + name_length, end + -end % 64 + size
        blobs.add(content[end - size : end])
    assert (version, content[at : at + 4], end) == (2, b"ML\xefR", len(content))
    assert blobs == {table.tobytes() for table in tables}


def test_a_file_is_mapped_for_as_long_as_its_model_lives(path, tables):
    model = qkit.load(path)
    assert is_mapped(path)
    copy = pickle.loads(pickle.dumps(model))
    del model
    assert not is_mapped(path)
    assert_holds(copy, tables)


def test_a_small_model_does_not_need_its_file(path, tables):
    lookups(tables[1]).save(path)
    model = qkit.load(path)
    path.write_bytes(b"")
    assert_holds(model, tables[1:])


def load_and_save(path):
    before = read_megabytes("VmRSS")
    qkit.load(path).save(path)
    return read_megabytes("VmHWM") - before


def test_loading_and_saving_copy_no_weights(path):
    lookups(np.ones((1 << 18, 64), np.float32)).save(path)
    # The pages of the file count too.
    assert in_new_process(load_and_save, path) < 1.5 * 64


@pytest.mark.parametrize("fate", ["saved over", "replaced", "removed", "touched"])
def test_a_model_outlives_its_file(path, tables, fate):
    model, content = qkit.load(path), path.read_bytes()
    match fate:
        case "saved over":
            model.save(path)
        case "replaced":
            lookups(tables[1]).save(path)
        case "removed":
            path.unlink()
        case "touched":
            os.utime(path, (1, 1))
    assert_holds(model, tables)
    model.save(path)
    assert path.read_bytes() == content


JOBS = {
    "compile": lambda model, folder: run(model, {"rows": ROWS}),
    "interpret": lambda model, folder: run(model, {"rows": ROWS}, "reference"),
    "quantize": lambda model, folder: qkit.quantize(model),
    "save": lambda model, folder: model.save(folder / "copy.qkit"),
    "export": lambda model, folder: model.export_onnx(folder / "copy.onnx"),
    "pickle": lambda model, folder: pickle.dumps(model),
    "print": lambda model, folder: str(model),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("is_shorter", [False, True])
def test_a_file_that_is_written_in_place_gives_an_error(path, tables, job, is_shorter):
    # A coarse clock might give both writes one time.
    os.utime(path, (1, 1))
    model = qkit.load(path)
    session = qkit.Session(model)
    session.run(None, {"rows": ROWS})
    path.write_bytes(bytes(1 if is_shorter else path.stat().st_size))

    with pytest.raises(qkit.Error, match=r"model\.qkit' was overwritten"):
        JOBS[job](model, path.parent)
    assert_same(session.run(None, {"rows": ROWS})[0], tables[0][ROWS])


def test_damage_to_the_weights_is_noticed(path, tables):
    content = path.read_bytes()
    starts = [content.index(table.tobytes()) for table in tables]
    # The first byte of each blob, the padding before the second, and the file's last byte.
    for offset in (*starts, max(starts) - 1, len(content) - 1):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        with pytest.raises(qkit.Error, match=r"model\.qkit' is damaged"):
            qkit.load(path)
        path.write_bytes(content[:offset])
        with pytest.raises(qkit.Error, match=r"model\.qkit' is cut short"):
            qkit.load(path)
    path.write_bytes(content + b"\0")
    with pytest.raises(qkit.Error, match=r"model\.qkit' is damaged"):
        qkit.load(path)
