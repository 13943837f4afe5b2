"""All commands spell a shape and take data alike, and `qkit bench`."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import qkit
from qkit._cli import main
from support.graphs import classifier, floats, sum_and_positive


@pytest.fixture(autouse=True)
def folder(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(classifier(rng), "model.onnx")
    onnx.save(sum_and_positive(), "two.onnx")
    np.save("x.npy", floats(rng, 6, 3, 8, 8))


def tool(*words):
    """A tool parses its options once in a process."""
    return subprocess.run([sys.executable, "-m", "qkit", *words], capture_output=True, text=True)


@pytest.mark.parametrize("shape", ["2x3x8x8", "2,3,8,8", "x=2x3x8x8", "x=2, 3, 8, 8", "x=N,3,8,8"])
def test_each_spelling_of_a_shape(shape, capsys):
    assert main(["inspect", "model.onnx", "--shape", shape]) == 0
    assert f"float32[{'N' if 'N' in shape else 2}, 3, 8, 8]" in capsys.readouterr().out
    batch = 1 if "N" in shape else 2
    assert f"float32[{batch}, 5]" in tool("run", "model.onnx", "--shape", shape).stdout
    assert tool("compile", "model.onnx", "--shape", shape, "-o", "a.ptx").returncode == 0


def test_minus_one_is_a_free_size(capsys):
    assert main(["inspect", "model.onnx", "--shape=?x3x8x8"]) == 0
    expected = capsys.readouterr().out
    assert main(["inspect", "model.onnx", "--shape=-1x3x8x8"]) == 0
    assert capsys.readouterr().out == expected
    assert "float32[1, 5]" in tool("run", "model.onnx", "--shape=-1x3x8x8").stdout
    assert "only a batch may be free" in tool("run", "model.onnx", "--shape=2x3x-1x8").stderr


def test_inputs_by_name_and_from_data(tmp_path):
    named = tool("run", "two.onnx", "--input=b=1x3=10", "--input=a=1x3=1,-2,3").stdout
    assert "sum: float32[1, 3] = 11 8 13" in named
    (tmp_path / "rows.csv").write_text("a,a,a,b,b,b\n1,-2,3,10,10,10\n0,0,0,0,0,0\n")
    assert tool("run", "two.onnx", "--data", "rows.csv").stdout == named
    assert "input 'b' has no --input" in tool("run", "two.onnx", "--input=a=1x3").stderr
    assert "names no input" in tool("run", "two.onnx", "--shape=a=1x3", "--shape=c=1x3").stderr
    assert "cannot read absent.csv" in tool("run", "two.onnx", "--data=absent.csv").stderr


def test_statistics_as_data(tmp_path):
    assert main(["calibrate", "model.onnx", "x.npy", "-o", "a.qstats", "--samples"]) == 0
    assert main(["calibrate", "model.onnx", "x.npy", "-o", "b.qstats"]) == 0
    forms = ["x.npy"], ["a.qstats"], ["b.qstats", "--samples", "x.npy"]
    for number, data in enumerate(forms):
        assert main(["quantize", "model.onnx", *data, "-o", f"{number}.qkit"]) == 0
    assert len({path.read_bytes() for path in tmp_path.glob("*.qkit")}) == 1


def test_compare_with_labels_and_a_metric(tmp_path, capsys):
    x = np.load("x.npy")
    qkit.quantize("model.onnx", x).save("small.qkit")
    np.save("labels.npy", qkit.Session("model.onnx").run(None, {"x": x})[0].argmax(1))
    (tmp_path / "mine.py").write_text("def share(model):\n    return model.int8_share\n")
    flags = "--labels=labels.npy", "--metric=mine.py:share", "--no-advice"
    assert main(["compare", "model.onnx", "small.qkit", "x.npy", *flags]) == 0
    text = capsys.readouterr().out
    assert "accuracy: 100.00% in float" in text
    assert "metric: 0 in float, 1 quantized" in text


def test_bench(capsys, monkeypatch):
    qkit.quantize("model.onnx", np.load("x.npy")).save("small.qkit")
    monkeypatch.setattr("qkit._race._ROUNDS", 1)
    assert main(["bench", "model.onnx", "small.qkit", "--data", "x.npy"]) == 0
    head, _, _, *rows = capsys.readouterr().out.splitlines()
    assert head.endswith("x [1, 3, 8, 8]")
    assert [row.split()[:2] for row in rows] == [
        [name, runtime] for name in ("model.onnx", "small.qkit") for runtime in ("qkit,", "ONNX")
    ]
    exact, near, ours, _ = (row.split()[-1] for row in rows)
    assert exact == "exact"
    assert float(near) > 100 > float(ours) > 20
    assert min(float(row.split()[-2]) for row in rows) == 1
