"""No command harms a file: not one of its inputs, and not an output when it fails."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import qkit
from qkit._cli import main
from support.graphs import Graph, floats


@pytest.fixture(autouse=True)
def files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = Graph()
    product = graph.op("MatMul", graph.input("x", ["N", 32]), floats(rng, 32, 32))
    model = graph.model(product, graph.op("Relu", product))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")
    qkit.load("m.onnx").save("m.qkit")
    Path("m.mlir").write_text(str(qkit.load("m.qkit")))
    Path("bad.mlir").write_text("no IR")
    Path("old.json").write_text("old")
    Path("link.json").symlink_to("m.qkit")
    Path("data").mkdir()
    Image.new("RGB", (2, 2)).save("data/a.png")
    for name in "x.npy", "data/0.npy":
        np.save(name, floats(rng, 4, 32))


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def failure(line, capfd):
    """Returns the message of a command that must fail and change nothing."""
    before, words = snapshot(), line.split()
    is_python = words[0] == "qkit"
    assert (main(words[1:]) if is_python else subprocess.call(words)) == 1
    assert snapshot() == before
    return capfd.readouterr().err


@pytest.mark.parametrize(
    "line",
    [
        "qkit export m.onnx -o ./m.onnx",
        "qkit export m.onnx -o m.data",
        "qkit quantize m.qkit x.npy -o m.qkit",
        "qkit quantize m.onnx x.npy -o data/../x.npy",
        "qkit quantize m.onnx data -o data/0.npy",
        "qkit quantize m.onnx data --divisor 1 -o data/a.png",
        "qkit compare m.onnx m.qkit x.npy -o link.json",
        "qkit table x.npy -o x.npy",
        "qkit-run m.qkit --output y.npy --output link.json",
        "qkit-run m.qkit --input x.npy --output x.npy --output y.npy",
        "qkit-compile m.qkit --emit=object -o link.json",
        "qkit-opt m.mlir -o m.mlir",
    ],
)
def test_an_input_is_not_written_over(line, capfd):
    assert "it is the input" in failure(line, capfd)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("qkit-opt bad.mlir -o old.json", "bad.mlir:1"),
        ("qkit-run m.qkit --output old.json --output absent/y.npy", "absent/y.npy"),
        ("qkit-run m.qkit --output y.npy --output ./y.npy", "two outputs"),
        ("qkit compare m.onnx m.qkit x.npy -o old.json -o absent/a.html", "absent/a.html"),
    ],
)
def test_a_failure_leaves_every_output_as_it_was(line, message, capfd):
    assert message in failure(line, capfd)


@pytest.mark.parametrize(
    "line",
    [
        "qkit quantize bad.mlir x.npy -o absent/out",
        "qkit export bad.mlir -o absent/out",
        "qkit compare bad.mlir m.qkit x.npy -o absent/out.json",
        "qkit-run bad.mlir --output absent/out",
        "qkit-compile bad.mlir -o absent/out.o",
        "qkit-opt bad.mlir -o absent/out",
    ],
)
def test_a_bad_output_is_found_before_the_model_is_read(line, capfd):
    assert "cannot write 'absent/out" in failure(line, capfd)


def test_running_out_of_memory_gives_one_line(monkeypatch, capfd):
    monkeypatch.setattr(qkit, "quantize", lambda *_, **__: np.empty(2**60, np.uint8))
    [line] = failure("qkit quantize m.onnx x.npy -o out.qkit", capfd).splitlines()
    assert line.startswith("qkit: error: not enough memory")


def test_a_full_standard_output_is_an_error():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(["qkit-run", "m.qkit"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr == b"qkit-run: error: cannot write the output: No space left on device\n"
