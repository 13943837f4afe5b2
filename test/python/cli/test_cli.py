"""The `qkit` command."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import qkit
from qkit._cli import main
from support.binary_graphs import sign_then_dense
from support.graphs import FASHION_RESNET, Graph, classifier, floats, single_op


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


def test_a_flag_cannot_be_abbreviated(folder, capsys):
    assert main(["inspect", "model.onnx", "--ml"]) == 1
    assert "unrecognized arguments: --ml" in capsys.readouterr().err


def test_inspect_mlir(folder, capsys):
    assert main(["inspect", "model.onnx", "--mlir"]) == 0
    assert capsys.readouterr().out.strip() == str(qkit.load("model.onnx")).strip()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--per-tensor", {"per_channel": False}),
        ("--exclude conv1 --exclude Gemm", {"exclude": ["conv1", "Gemm"]}),
        ("--include conv2 --no-equalize", {"include": "conv2", "equalize": False}),
        ("--activation-bits 16 --power-of-two", {"activation_bits": 16, "power_of_two": True}),
        ("--activation-bits 16 --weight-bits 16", {"activation_bits": 16, "weight_bits": 16}),
        ("--clip average --no-bias-correction", {"clip": "average", "bias_correction": False}),
        ("--min-sqnr 55 --no-error-feedback", {"min_sqnr": 55, "error_feedback": False}),
    ],
)
def test_quantize(folder, capsys, flags, options):
    assert main(f"quantize model.onnx samples.npy -o out.qkit {flags}".split()) == 0
    assert capsys.readouterr().out.startswith("wrote out.qkit: ")
    qkit.quantize("model.onnx", "samples.npy", **options).save("expected.qkit")
    assert (folder / "out.qkit").read_bytes() == (folder / "expected.qkit").read_bytes()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--embedding-bits 4", {"embedding_bits": 4}),
        ("--embedding-bits 2 --embedding-search", {"embedding_bits": 2, "embedding_search": True}),
        ("ids.npy", {"data": "ids.npy"}),
        ("--embedding-bits float ids.npy", {"data": "ids.npy", "embedding_bits": None}),
    ],
)
def test_quantize_a_model_with_a_table(rng, folder, flags, options):
    graph = Graph()
    rows = graph.op("Gather", floats(rng, 500, 16), graph.input("ids", ["N", 3], np.int64))
    sums = graph.op("ReduceSum", rows, np.int64([1]), keepdims=0)
    onnx.save(graph.model(graph.op("MatMul", sums, floats(rng, 16, 4))), "model.onnx")
    np.save("ids.npy", rng.integers(0, 500, (20, 3)))

    assert main(f"quantize model.onnx -o out.qkit {flags}".split()) == 0
    qkit.quantize("model.onnx", **options).save("expected.qkit")
    assert (folder / "out.qkit").read_bytes() == (folder / "expected.qkit").read_bytes()


@pytest.mark.parametrize("sign", [1, -1])
def test_quantize_a_binary_model_without_data(rng, folder, capsys, sign):
    onnx.save(sign_then_dense(rng), "model.onnx")
    assert main(f"quantize model.onnx -o out.qkit --sign-of-zero {sign}".split()) == 0
    totals, left = capsys.readouterr().out.splitlines()
    assert totals.endswith("(80.0% binary, 0.0% in int8)")
    assert left == "without DATA, these layers stay in float: 'last'"
    qkit.quantize("model.onnx", sign_of_zero=sign).save("expected.qkit")
    assert (folder / "out.qkit").read_bytes() == (folder / "expected.qkit").read_bytes()

    assert main(["inspect", "out.qkit"]) == 0
    rows = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert ["dense", "binary_matmul", "binary"] in rows


def test_why_a_layer_was_not_packed(rng, folder, capsys):
    onnx.save(sign_then_dense(rng), "model.onnx")
    np.save("samples.npy", floats(rng, 4, 16))
    for command in ["quantize model.onnx samples.npy -o out.qkit", "inspect out.qkit"]:
        assert main(command.split()) == 0
        assert "\ndense is not binary: its Sign may give 0" in capsys.readouterr().out


def test_inspect_shows_precisions(folder, capsys):
    qkit.quantize("model.onnx", "samples.npy", exclude="conv1").save("small.qkit")
    assert main(["inspect", "small.qkit"]) == 0
    rows = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert ["conv1", "conv", "float"] in rows
    assert ["conv2", "conv", "int8"] in rows


def test_a_folder_of_pictures(rng, folder):
    (folder / "pictures" / "cats").mkdir(parents=True)
    for index in range(3):
        pixels = rng.integers(0, 256, (12, 15, 3), np.uint8)
        Image.fromarray(pixels).save(folder / "pictures" / "cats" / f"{index}.png")
    flags = "--size 10,12 --crop 8 --divisor 255 --offset -1 --mean .1,.2,.3 --deviation 2"
    command = f"quantize model.onnx pictures -o out.qkit {flags} --channels bgr --recursive"
    assert main(command.split()) == 0

    scaling = {"divisor": 255, "offset": -1, "mean": (0.1, 0.2, 0.3), "deviation": 2}
    data = qkit.pictures(
        "pictures", size=(10, 12), crop=8, channels="bgr", recursive=True, **scaling
    )
    qkit.quantize("model.onnx", data).save("expected.qkit")
    assert (folder / "out.qkit").read_bytes() == (folder / "expected.qkit").read_bytes()


def test_a_folder_of_arrays(folder):
    (folder / "data").mkdir()
    for index, sample in enumerate(np.load("samples.npy")):
        np.save(f"data/{index}.npy", sample)
    assert main(["quantize", "model.onnx", "data", "-o", "out.qkit"]) == 0
    assert str(qkit.load("out.qkit")) == str(qkit.quantize("model.onnx", "samples.npy"))


def test_compare(folder, capsys):
    qkit.quantize("model.onnx", "samples.npy").save("small.qkit")
    files = ["model.onnx", "small.qkit", "samples.npy"]
    assert main(["compare", *files, "-o", "report.json", "-o", "report.html"]) == 0

    sqnr = qkit.compare(*files).outputs["logits"].sqnr
    assert f"logits: {sqnr:.1f} dB" in capsys.readouterr().out
    assert f"{sqnr:.1f} dB" in (folder / "report.html").read_text()
    assert json.loads((folder / "report.json").read_text())["outputs"]["logits"]["sqnr"] == sqnr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required: COMMAND"),
        ("frobnicate", "invalid choice: 'frobnicate'"),
        ("inspect absent.onnx", "absent.onnx"),
        ("quantize model.onnx samples.npy", "--output"),
        ("quantize model.onnx -o out.qkit", "without calibration data"),
        ("quantize model.onnx -o out.qkit --embedding-bits 4", "table"),
        ("quantize model.onnx -o out.qkit --embedding-bits 3", "--embedding-bits"),
        ("quantize model.onnx -o out.qkit --embedding-bits 4 --size 8", "there is no DATA"),
        ("quantize model.onnx -o out.qkit --sign-of-zero 0", "--sign-of-zero"),
        ("quantize model.onnx absent.npy -o out.qkit", "absent.npy"),
        ("quantize model.onnx samples.npy -o out.qkit --exclude nothing", "nothing"),
        ("quantize model.onnx samples.npy -o absent/out.qkit", "absent/out.qkit"),
        ("quantize model.onnx samples.npy -o out.qkit --clip median", "median"),
        ("quantize model.onnx samples.npy -o out.qkit --min-sqnr nan", "finite"),
        ("quantize model.onnx samples.npy -o out.qkit --divisor 255", "--divisor is for a folder"),
        ("quantize model.onnx . -o out.qkit --size big", "--size"),
        ("quantize model.onnx . -o out.qkit --divisor 255", "has no pictures"),
        ("table absent.npy -o out.qtable", "absent.npy"),
        ("table model.onnx -o out.qtable", "cannot read model.onnx"),
        ("inspect absent.qtable", "absent.qtable"),
        ("compare model.onnx model.onnx", "required: DATA"),
        ("compare model.onnx absent.qkit samples.npy", "absent.qkit"),
        ("compare model.onnx model.onnx samples.npy -o a.json -o b.pdf", "b.pdf"),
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


def run_tool(*arguments):
    """A tool can run only once in a process, since LLVM's command line is global."""
    command = [sys.executable, "-m", "qkit", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_opt_is_handed_its_arguments(folder):
    (folder / "model.mlir").write_text(str(qkit.load("model.onnx")))
    result = run_tool("opt", "model.mlir", "--canonicalize")
    assert result.returncode == 0
    assert "qkit.conv" in result.stdout


def test_run_and_compile_import_a_model(folder):
    ran = run_tool("run", "model.onnx", "--input", "samples.npy", "--output", "y.npy")
    assert (ran.returncode, ran.stderr) == (0, "")
    [expected] = qkit.Session("model.onnx").run(None, {"x": np.load("samples.npy")})
    assert np.load("y.npy").tobytes() == expected.tobytes()
    assert "model_run" in run_tool("compile", "model.onnx", "--emit=llvm", "-o", "-").stdout
    assert run_tool("run", "absent.onnx").stderr.startswith("qkit-run: error: cannot read absent")


@pytest.mark.parametrize("values", [[True, False], np.uint32([4e9]), np.uint64([2**63 + 5])])
def test_run_reads_and_writes_the_stated_type(folder, values):
    np.save("x.npy", x := np.asarray(values))
    qkit.load(single_op("Identity", x)).save("m.qkit")
    subprocess.run(["qkit-run", "m.qkit", "--input=x.npy", "--output=y.npy"], check=True)
    np.testing.assert_array_equal(np.load("y.npy"), x, strict=True)
    printed = subprocess.check_output(["qkit-run", "m.qkit", "--input=x.npy"], text=True)
    assert f"{x.dtype}[{len(x)}] = {int(x[0])}" in printed


def test_compile_writes_ptx(folder):
    qkit.load("model.onnx").save("model.qkit")
    result = run_tool("compile", "--target=cuda", "--emit=ptx", "model.qkit", "-o", "-")
    assert result.returncode == 0
    assert ".target sm_80" in result.stdout


@pytest.mark.parametrize("tool", ["opt", "run", "compile --target=cuda --emit=ptx -o -"])
def test_the_failure_of_a_tool_is_passed_on(folder, tool):
    result = run_tool(*tool.split(), "absent.mlir")
    assert result.returncode == 1
    assert "absent.mlir" in result.stderr


def test_a_closed_pipe_is_quiet():
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    command = [sys.executable, "-m", "qkit", "inspect", FASHION_RESNET]
    result = subprocess.run(command, stdout=writing_end, stderr=subprocess.PIPE, check=False)
    os.close(writing_end)
    assert (result.returncode, result.stderr) == (141, b"")
