"""A C program with a model's CUDA library gives the interpreter's bytes."""

import numpy as np
import pytest

import qkit
from qkit._check_models import CASES
from support import gpus
from support.checks import run
from support.libraries import CudaProgram
from support.plans import call


@pytest.mark.parametrize("case", CASES)
def test_each_family_of_kernels(rng, tmp_path, case):
    model, feed = CASES[case](rng)
    program = CudaProgram(model, tmp_path / "model.o", "--target=cuda")
    for part in feed, {"x": feed["x"][:1]}:
        assert program.check(part, run(model, part, "reference")) == "cuda"


@pytest.mark.parametrize("name", ["libmodel.a", "libmodel.so"])
def test_the_best_target_is_picked(rng, tmp_path, name):
    model, feed = CASES["int8"](rng)
    program = CudaProgram(model, tmp_path / name, "--target=cuda,cuda-sm90")
    assert program.check(feed, run(model, feed, "reference")) == gpus.list_targets()[-1]


def test_one_library_takes_any_length(rng, tmp_path):
    model, feed = CASES["attention"](rng)
    program = CudaProgram(model, tmp_path / "model.o", "--target=cuda")
    for length in 1, 17:
        part = {"x": feed["x"][:, :length]}
        program.check(part, run(model, part, "reference"))


def test_statuses(rng, tmp_path, monkeypatch):
    model, feed = CASES["table"](rng)
    program, expected = CudaProgram(model, tmp_path / "model.so", "--target=cuda"), run(model, feed)
    assert "cuda" not in call("readelf", "--dynamic", program.library).replace(str(tmp_path), "")
    with pytest.raises(qkit.Error, match=r"^6: .*index"):
        program.check({"x": np.full_like(feed["x"], 300)}, expected)
    with pytest.raises(qkit.Error, match=r"^4: .*size"):
        program.check({"x": feed["x"][1:]}, expected)
    monkeypatch.setenv(gpus.VARIABLE, "absent.so")
    with pytest.raises(qkit.Error, match=r"^9: .*driver"):
        program.check(feed, expected)
