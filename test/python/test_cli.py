"""The `qkit` command."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from graphs import FASHION_RESNET, classifier, floats, single_op

import qkit
from qkit._cli import main


@pytest.fixture
def folder(rng, tmp_path, monkeypatch):
    """The working folder, which holds model.onnx and samples.npy."""
    onnx.save(classifier(rng), tmp_path / "model.onnx")
    np.save(tmp_path / "samples.npy", floats(rng, 4, 3, 8, 8))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def words_by_line(text):
    return {words[0]: words[1:] for words in map(str.split, text.splitlines()) if words}


def test_inspect(folder, capsys):
    assert main(["inspect", "model.onnx"]) == 0
    text = capsys.readouterr().out
    lines = words_by_line(text)
    assert lines["input"] == ["x", "float32[N,", "3,", "8,", "8]"]
    assert lines["output"][0] == "logits"
    assert {"float", "36,864"} <= set(lines["conv2"])
    assert text.endswith("50,728 multiplies (0.0% in int8)\n")


def test_inspect_mlir(folder, capsys):
    assert main(["inspect", "model.onnx", "--mlir"]) == 0
    assert capsys.readouterr().out.strip() == str(qkit.load("model.onnx")).strip()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--per-tensor", {"per_channel": False}),
        ("--exclude conv1 --exclude Gemm", {"exclude": ["conv1", "Gemm"]}),
    ],
)
def test_quantize(folder, capsys, flags, options):
    assert main(f"quantize model.onnx samples.npy -o out.qkit {flags}".split()) == 0
    assert capsys.readouterr().out.startswith("wrote out.qkit: ")
    qkit.quantize("model.onnx", "samples.npy", **options).save("expected.qkit")
    assert (folder / "out.qkit").read_bytes() == (folder / "expected.qkit").read_bytes()

    assert main(["inspect", "out.qkit"]) == 0
    assert "integer" in words_by_line(capsys.readouterr().out)["conv2"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND"),
        ("frobnicate", "invalid choice: 'frobnicate'"),
        ("inspect absent.onnx", "absent.onnx"),
        ("quantize model.onnx samples.npy", "--output"),
        ("quantize model.onnx absent.npy -o out.qkit", "absent.npy"),
        ("quantize model.onnx samples.npy -o out.qkit --exclude nothing", "nothing"),
        ("quantize model.onnx samples.npy -o absent/out.qkit", "absent/out.qkit"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(folder, capfd, command, message):
    assert main(command.split()) == 1
    out, err = capfd.readouterr()
    [line] = err.splitlines()
    assert line.startswith("qkit: error: ")
    assert message in line
    assert not out
    assert sorted(path.name for path in folder.iterdir()) == ["model.onnx", "samples.npy"]


@pytest.mark.parametrize(("op_type", "status"), [("Relu", 0), ("Erase\x1b[2J", 1)])
def test_names_cannot_drive_the_terminal(folder, capsys, op_type, status):
    model = single_op(op_type, np.float32([1]), output="y\x9b\x07")
    model.graph.node[0].name = "\x1b[2J\r"
    onnx.save(model, "model.onnx")
    assert main(["inspect", "model.onnx"]) == status
    text = "".join(capsys.readouterr())
    assert r"\x1b[2J" in text
    assert text.replace("\n", "").isprintable()


def test_opt_is_handed_its_arguments(folder, capfd):
    (folder / "model.mlir").write_text(str(qkit.load("model.onnx")))
    assert main(["opt", "model.mlir", "--canonicalize"]) == 0
    assert "qkit.conv" in capfd.readouterr().out


@pytest.mark.parametrize("tool", ["opt", "run"])
def test_the_failure_of_a_tool_is_passed_on(folder, capfd, tool):
    assert main([tool, "absent.mlir"]) == 1
    assert "absent.mlir" in capfd.readouterr().err


def test_a_closed_pipe_is_quiet():
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    command = [sys.executable, "-m", "qkit", "inspect", FASHION_RESNET]
    result = subprocess.run(command, stdout=writing_end, stderr=subprocess.PIPE, check=False)
    os.close(writing_end)
    assert (result.returncode, result.stderr) == (141, b"")
