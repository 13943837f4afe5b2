"""Files as they come: misnamed, oddly named inside, or with their data elsewhere."""

import gzip
import io
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import qkit
from support import tflite_graphs
from support.checks import assert_like_onnxruntime, assert_same, run
from support.graphs import Graph, classifier, floats, single_op

ONNX = single_op("Relu", np.float32([1])).SerializeToString()
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"
ODD_NAMES = ['a "b" \\0A', "line\nbreak\t%0 {0} %s", "模型/é:0", "nul\0after", " ", "../up", "<b>&"]


def tflite_content():
    graph = tflite_graphs.Graph()
    return graph.content(graph.op("RELU", graph.input("x", [1])))


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("models/model.onnx", content)
    return buffer.getvalue()


def failure(path, content=None):
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(qkit.Error) as caught:
        qkit.load(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("a Git LFS pointer", LFS),
        ("a Git LFS pointer", LFS.replace(b"\n", b"\r\n")),
        ("an HTML page", b'\n\n\n\n\n\n<!DOCTYPE html>\n<html lang="en">\n<head></head></html>'),
        ("an HTML page", b"\xef\xbb\xbf<html><body>Not found</body></html>"),
        ("a gzip archive", gzip.compress(ONNX)),
        ("a zip archive", zipped(ONNX)),
        ("an HDF5 file", b"\x89HDF\r\n\x1a\n" + bytes(64)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named(tmp_path, name, kind, content):
    assert f"the file is {kind}" in failure(tmp_path / name, content)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pytorch_checkpoint_is_named(tmp_path, is_zip):
    torch = pytest.importorskip("torch")
    path = tmp_path / "model.onnx"
    torch.save({"weight": torch.ones(2)}, path, _use_new_zipfile_serialization=is_zip)
    assert "the file is a PyTorch checkpoint, not an ONNX model" in failure(path)


def test_a_model_under_the_other_formats_name(tmp_path):
    assert failure(tmp_path / "a.onnx", tflite_content()).endswith("end its name in .tflite")
    assert failure(tmp_path / "a.tflite", ONNX).endswith("end its name in .onnx")
    assert "cut short" in failure(tmp_path / "a.onnx", ONNX[:10])


def test_a_model_that_starts_like_another_kind_loads(tmp_path):
    model, path = onnx.load_from_string(ONNX), tmp_path / "model.onnx"
    model.producer_name = "TFL3"
    onnx.save(model, path)
    assert path.read_bytes()[4:8] == b"TFL3"
    assert_same(run(path, {"x": np.float32([-1])}, "reference")[0], np.float32([0]))


@pytest.mark.parametrize("count", [4, 2**22], ids=["read", "mapped"])
@pytest.mark.parametrize("way", ["parent", "absolute", "link", "linked folder"])
def test_external_data_outside_the_folder_is_refused(tmp_path, way, count):
    folder, outside = tmp_path / "model", tmp_path / "weights.bin"
    folder.mkdir()
    for path in (outside, folder / "inside.bin"):
        with path.open("wb") as file:
            file.truncate(4 * count)
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)

    def write(location):
        graph = Graph()
        table = TensorProto(name="table", dims=[count // 4, 4], data_type=TensorProto.FLOAT)
        table.data_location = TensorProto.EXTERNAL
        table.external_data.add(key="location", value=location)
        graph.initializers.append(table)
        model = graph.model(graph.op("Gather", "table", graph.input("x", [1], np.int64)))
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"

    qkit.load(write("inside.bin"))
    location = {
        "parent": "../weights.bin",
        "absolute": str(outside),
        "link": "link.bin",
        "linked folder": "up/weights.bin",
    }[way]
    message = failure(write(location))
    assert f"{location!r}, which is outside the model's folder" in message
    assert ("replace the symbolic link" in message) == way.startswith("link")


def test_a_model_and_its_data_may_be_links_into_one_folder(rng, tmp_path):
    proto = single_op("MatMul", x := floats(rng, 1, 32), floats(rng, 32, 32))
    [expected] = run(qkit.load(proto), {"x": x})
    store, view = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    for folder in store, view:
        folder.mkdir(parents=True)
    onnx.save(proto, view / "m.onnx", save_as_external_data=True, location="m.data")
    for index, path in enumerate([view / "m.onnx", view / "m.data"]):
        path.rename(store / str(index))
        path.symlink_to(f"../../blobs/{index}")
    assert_same(run(qkit.load(view / "m.onnx"), {"x": x})[0], expected)

    (store / "1").rename(tmp_path / "elsewhere")
    (store / "1").symlink_to("../elsewhere")
    assert "outside the model's folder" in failure(view / "m.onnx")


def test_weights_in_half_precision(rng):
    graph = Graph()
    weights, bias = (
        graph.op("Cast", np.float16(values), to=TensorProto.FLOAT)
        for values in (floats(rng, 3, 2, 2, 2), floats(rng, 3))
    )
    model = graph.model(graph.op("Conv", graph.input("x", ["N", 2, 4, 4]), weights, bias))
    x = floats(rng, 4, 2, 4, 4)
    assert_like_onnxruntime(model, {"x": x})
    assert qkit.quantize(model, x).int8_share == 1


@pytest.mark.parametrize("name", ["", "layer"])
def test_nodes_without_a_name_of_their_own_can_be_told_apart(rng, name):
    model, x = classifier(rng), floats(rng, 4, 3, 8, 8)
    [expected] = run(model, {"x": x}, "reference")
    for node in model.graph.node:
        node.name = name
    assert_same(run(model, {"x": x}, "reference")[0], expected)

    def layers(source):
        return [step for step in source._handle.steps() if step.op in ("conv", "matmul")]

    names = [step.node for step in layers(qkit.load(model))]
    assert len(set(names)) == 3
    assert all(names)
    mixed = qkit.quantize(model, x, exclude=names[1])
    assert [step.precision for step in layers(mixed)] == ["int8", "float", "int8"]


@pytest.mark.parametrize("name", ODD_NAMES, ids=ascii)
def test_any_characters_in_names(rng, tmp_path, name):
    graph, x = Graph(), floats(rng, 4, 3)
    source, weights = graph.input(f"{name}x", [name, 3]), floats(rng, 3, 2)
    hidden = graph.op("MatMul", source, weights, name=name, output=f"{name}h")
    model = qkit.load(graph.model(graph.op("Relu", hidden, output=f"{name}y")))
    feeds = {source: x}
    np.testing.assert_allclose(qkit.trace(model, feeds)[hidden], x @ weights, atol=1e-5)

    qkit.quantize(model, feeds).save(tmp_path / "model.qkit")
    (tmp_path / "model.mlir").write_text(str(model), encoding="utf-8")
    for path in (tmp_path / "model.qkit", tmp_path / "model.mlir"):
        session = qkit.Session(path, "reference")
        assert [(port.name, port.shape) for port in session.get_inputs()] == [(source, [name, 3])]
        [y] = session.run([f"{name}y"], feeds)
        np.testing.assert_allclose(y, np.maximum(x @ weights, 0), atol=0.1)
    assert name in [step.node for step in qkit.load(tmp_path / "model.qkit")._handle.steps()]


def test_a_name_that_is_not_utf8(tmp_path):
    content = single_op("Relu", np.float32([1]), output="résultat").SerializeToString()
    path = tmp_path / "model.onnx"
    path.write_bytes(content.replace("é".encode(), b"\xe9\xe9"))
    [y] = qkit.Session(path, "reference").run([r"r\xe9\xe9sultat"], {"x": np.float32([2])})
    assert_same(y, np.float32([2]))


@pytest.mark.parametrize("fault", ["is missing", "is a Git LFS pointer", "has hard links"])
def test_a_bad_file_of_external_data_is_named(rng, tmp_path, fault):
    proto = single_op("MatMul", floats(rng, 1, 32), floats(rng, 32, 32))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    data = tmp_path / "m.data"
    if fault == "has hard links":
        (tmp_path / "twin").hardlink_to(data)
    elif fault == "is missing":
        data.unlink()
    else:
        data.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(qkit.Error, match=f"is in 'm.data', which {fault}"):
        qkit.load(tmp_path / "m.onnx")
