"""Saving and loading, and files that are missing, cut or damaged."""

import pickle
import re

import numpy as np
import onnx
import pytest

import qkit
from support.checks import assert_same, run, saved_bytes
from support.graphs import classifier, floats


@pytest.fixture
def samples(rng):
    return floats(rng, 4, 3, 8, 8)


@pytest.fixture
def proto(rng):
    return classifier(rng)


@pytest.fixture(params=["model", "statistics"])
def savable(request, proto, samples):
    """Something with a `save`, and the function that loads it."""
    if request.param == "model":
        return qkit.quantize(proto, samples), qkit.load
    return qkit.calibrate(proto, samples), qkit.Statistics.load


def offsets(content):
    """Returns every offset near the ends, where headers are, and a hundred between."""
    size = len(content)
    return sorted({*range(48), *range(0, size, size // 100 + 1), *range(size - 16, size)})


def flipped(content, offset, mask):
    return content[:offset] + bytes([content[offset] ^ mask]) + content[offset + 1 :]


def naming(path):
    return pytest.raises(qkit.Error, match=re.escape(path.name))


@pytest.mark.parametrize("quantized", [False, True])
def test_a_model_comes_back_the_same(proto, samples, tmp_path, quantized):
    model = qkit.quantize(proto, samples) if quantized else qkit.load(proto)
    model.save(tmp_path / "modèle 1.qkit")
    (tmp_path / "model.mlir").write_text(str(model))

    [expected] = run(model, {"x": samples}, "reference")
    for name in ("modèle 1.qkit", "model.mlir"):
        loaded = qkit.load(str(tmp_path / name))
        assert repr(loaded) == repr(model)
        assert_same(run(loaded, {"x": samples}, "reference")[0], expected)


def test_pickling(savable, tmp_path):
    original = savable[0]
    copy = pickle.loads(pickle.dumps(original))
    assert type(copy) is type(original)
    assert saved_bytes(copy, tmp_path) == saved_bytes(original, tmp_path)


@pytest.mark.parametrize("name", ["\ud800.qkit", "a\0.qkit"], ids=["surrogate", "null"])
def test_a_name_that_no_file_can_have(name):
    with pytest.raises(qkit.Error, match="no file can have the name"):
        qkit.load(name)


def test_quantizing_twice_saves_the_same_bytes(proto, samples, tmp_path):
    paths = [tmp_path / "first.qkit", tmp_path / "second.qkit"]
    for path in paths:
        qkit.quantize(proto, samples).save(path)
    assert paths[0].read_bytes() == paths[1].read_bytes()


@pytest.mark.parametrize("name", ["absent/saved.qkit", "folder.qkit"])
def test_saving_to_an_impossible_place(savable, tmp_path, name):
    (tmp_path / "folder.qkit").mkdir()
    with naming(tmp_path / name):
        savable[0].save(tmp_path / name)
    assert [path.name for path in tmp_path.rglob("*")] == ["folder.qkit"]


def test_saving_under_the_name_of_another_format(proto, tmp_path):
    with pytest.raises(qkit.Error, match=r"the format is \.qkit, not \.onnx"):
        qkit.load(proto).save(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".onnx", ".qkit", ".mlir", ".pt"])
@pytest.mark.parametrize("kind", ["missing", "folder", "empty", "text"])
def test_a_file_that_is_no_model(tmp_path, suffix, kind):
    path = tmp_path / f"model{suffix}"
    if kind == "folder":
        path.mkdir()
    elif kind != "missing":
        path.write_text("<html>Not found</html>" if kind == "text" else "")
    with naming(path):
        qkit.load(path)


def test_every_cut_and_every_flip_of_a_saved_file_is_noticed(savable, tmp_path):
    saved, load = savable
    path = tmp_path / "saved.qkit"
    saved.save(path)
    content = path.read_bytes()
    for offset in offsets(content):
        for damaged in (content[:offset], flipped(content, offset, 0x10)):
            path.write_bytes(damaged)
            with naming(path):
                load(path)


def test_every_cut_of_an_onnx_file_is_noticed(proto, tmp_path):
    path, content = tmp_path / "model.onnx", proto.SerializeToString()
    for offset in offsets(content):
        path.write_bytes(content[:offset])
        with naming(path):
            qkit.load(path)


def test_a_damaged_onnx_file_loads_or_gives_an_error(proto, tmp_path):
    # ONNX has no checksum, so many flips give another valid model.
    path, content = tmp_path / "model.onnx", proto.SerializeToString()
    first_weights = content.index(proto.graph.initializer[0].raw_data)
    messages = []
    for offset in [*range(first_weights), *range(len(content) - 80, len(content))]:
        path.write_bytes(flipped(content, offset, 1 << offset % 8))
        try:
            qkit.load(path)
        except qkit.Error as error:
            messages.append(str(error))
    assert len(messages) > 100
    assert [message for message in messages if path.name not in message] == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda tensor: setattr(tensor, "raw_data", tensor.raw_data[:-4]),
        lambda tensor: setattr(tensor, "raw_data", tensor.raw_data + b"\0"),
        lambda tensor: tensor.ClearField("raw_data"),
        lambda tensor: tensor.dims.append(-1),
        lambda tensor: tensor.dims.append(2**60),
        lambda tensor: setattr(tensor, "data_type", 999),
    ],
    ids=["short", "long", "no data", "negative size", "huge size", "unknown type"],
)
def test_a_damaged_tensor_is_named(proto, damage):
    damage(proto.graph.initializer[0])
    with pytest.raises(qkit.Error, match="tensor 'constant0'"):
        qkit.load(proto)


def test_external_data(proto, samples, tmp_path):
    [expected] = run(proto, {"x": samples}, "reference")
    path, weights = tmp_path / "model.onnx", tmp_path / "weights.bin"
    onnx.save(proto, path, save_as_external_data=True, location=weights.name, size_threshold=0)
    assert_same(run(path, {"x": samples}, "reference")[0], expected)

    with pytest.raises(qkit.Error, match="load the model by its path"):
        qkit.load(onnx.load(path, load_external_data=False))
    weights.write_bytes(weights.read_bytes()[:-1])
    with naming(path):
        qkit.load(path)
    weights.unlink()
    with naming(weights):
        qkit.load(path)


@pytest.mark.parametrize("source", [None, 3, np.zeros(3)], ids=repr)
def test_something_that_is_no_model(source):
    with pytest.raises(qkit.Error, match=f"but got {type(source).__name__}"):
        qkit.load(source)
