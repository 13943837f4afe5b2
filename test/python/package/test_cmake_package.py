"""What `cmake --install` writes serves another MLIR project."""

import subprocess
from pathlib import Path

import qkit
from support.graphs import REPOSITORY, classifier

PROJECT = Path(__file__).parent / "outside_project"


def call(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_an_outside_pass_builds_and_runs(tmp_path, rng):
    prefix, build, model = (tmp_path / name for name in ("moved", "build", "model.mlir"))
    call("cmake", "--install", REPOSITORY / "build" / "dev", "--prefix", tmp_path / "installed")
    (tmp_path / "installed").rename(prefix)
    settings = "".join(path.read_text() for path in prefix.rglob("*.cmake"))
    assert f"{REPOSITORY}/" not in settings

    call("cmake", "-S", PROJECT, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", build)
    model.write_text(str(qkit.load(classifier(rng))))
    assert call(build / "count-layers", model) == "layers: 3\n"
    assert "qkit.conv" in call(prefix / "bin" / "qkit-opt", model)
