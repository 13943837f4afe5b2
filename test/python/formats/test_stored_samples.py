"""Files that an earlier qkit stored, one for each version of each format. They never change."""

from pathlib import Path

import numpy as np
import pytest

import qkit
from support.checks import assert_same, run

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("target", ["reference", "generic", "cpu", "cuda"])
def test_a_model_of_version_1_gives_the_bytes_that_it_gave(target):
    with np.load(SAMPLES / "run.npz") as stored:
        [actual] = run(qkit.load(SAMPLES / "model-1.qkit"), {"x": stored["x"]}, target)
        assert_same(actual, stored["logits"])


@pytest.mark.parametrize("target", ["reference", "generic", "cpu", "cuda"])
@pytest.mark.parametrize("kind", ["attention", "binary", "lookup"])
def test_other_kinds_of_model_of_version_1_give_the_bytes_that_they_gave(kind, target):
    with np.load(SAMPLES / f"{kind}-run.npz") as stored:
        [actual] = run(qkit.load(SAMPLES / f"{kind}-1.qkit"), {"x": stored["x"]}, target)
        assert_same(actual, stored["y"])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_statistics_of_each_version_open_whole(version):
    statistics = qkit.Statistics.load(SAMPLES / f"statistics-{version}.qstats")
    with np.load(SAMPLES / "run.npz") as stored:
        x = stored["x"]
    assert (statistics.samples, statistics.ranges["x"]) == (len(x), (x.min(), x.max()))
    assert qkit.quantize(SAMPLES / "float-1.qkit", statistics).int8_share == 1


@pytest.mark.parametrize("mmap", [True, False])
def test_a_table_of_version_1_holds_the_rows_that_it_held(mmap):
    table = qkit.Table.load(SAMPLES / "table-1.qtable", mmap=mmap)
    assert table.bits == 4
    assert_same(table.dequantize(), np.float32([[0, 1, 7, 14, 15], [-2, 5.5, 0, 0.5, 3]]))


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("model-1.qkit", qkit.load),
        ("statistics-3.qstats", qkit.Statistics.load),
        ("table-1.qtable", qkit.Table.load),
    ],
)
def test_a_newer_version_is_refused_by_name(name, load, tmp_path):
    content, path = bytearray((SAMPLES / name).read_bytes()), tmp_path / name
    version = int.from_bytes(content[8:16], "little")
    content[8] += 1
    path.write_bytes(content)
    message = f"{name}' has format version {version + 1}, but .* up to version {version}"
    with pytest.raises(qkit.Error, match=message):
        load(path)
