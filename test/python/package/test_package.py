"""The package as a whole: its version, its imports, and how its objects show."""

import subprocess
import sys
import tomllib

import pytest

import qkit
from support.graphs import FASHION_RESNET, REPOSITORY


def test_the_version_is_that_of_the_distribution():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    assert qkit.__version__ == settings["project"]["version"]


def test_a_saved_model_opens_without_the_readers_of_other_files(tmp_path):
    path = tmp_path / "model.qkit"
    qkit.load(FASHION_RESNET).save(path)
    script = "import sys, qkit; qkit.Session(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert {"onnx", "tflite", "PIL"}.isdisjoint(modules)


def test_pytorch_is_optional():
    script = "import sys, qkit; assert 'torch' not in sys.modules; sys.modules['torch'] = None\n"
    script += "try: import qkit.torch\nexcept ImportError as error: print(error)"
    assert "qkit-mlir[torch]" in subprocess.check_output([sys.executable, "-c", script], text=True)
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    assert "torch" in settings["project"]["optional-dependencies"]


def test_a_model_shows_its_signature_and_prints_its_mlir():
    model = qkit.load(FASHION_RESNET)
    assert repr(model) == (
        "<qkit.Model ('image': float32[batch, 1, 28, 28]) -> ('logits': float32[batch, 10]), "
        "0% int8>"
    )
    assert "qkit.conv" in str(model)
    assert qkit.load(model) is model


@pytest.mark.parametrize("kind", [qkit.Model, qkit.Statistics])
def test_a_constructor_points_to_the_right_function(kind):
    with pytest.raises(qkit.Error, match=r"made by qkit\."):
        kind("model.onnx")
